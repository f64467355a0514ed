#include "harness/platform/nvidia/communicator.hpp"

#include <fmt/format.h>

#include "harness/base/process/signals.hpp"

namespace gpuvet {

std::string NcclApi::version() const {
  int code = 0;
  get_version(&code);
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

NcclError::NcclError(const NcclApi& nccl, ncclResult_t result, const std::string& call)
    : std::runtime_error{result == ncclInProgress
                             ? call + " did not finish in time"
                             : fmt::format("{} gave NCCL error {} ({})", call, static_cast<int>(result),
                                           nccl.error_string(result))},
      result_{result} {}

void Communicator::join(const ncclUniqueId& id, int rank, int ranks) {
  rank_ = rank;
  ranks_ = ranks;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  // NCCL binds to whichever context is current.
  static_cast<void>(device_.current());
  settle(nccl_.init_rank(&handle_, ranks, id, rank, &config), "ncclCommInitRankConfig");
}

void Communicator::all_reduce(const void* input, void* output, std::size_t count, ncclDataType_t type) {
  settle(nccl_.all_reduce(input, output, count, type, ncclSum, handle_, device_.stream()), "ncclAllReduce");
}

void Communicator::all_gather(const float* input, float* output, std::size_t slice) {
  settle(nccl_.all_gather(input, output, slice, ncclFloat32, handle_, device_.stream()), "ncclAllGather");
}

void Communicator::reduce_scatter(const float* input, float* output, std::size_t slice) {
  settle(nccl_.reduce_scatter(input, output, slice, ncclFloat32, ncclSum, handle_, device_.stream()),
         "ncclReduceScatter");
}

// NCCL has a call of its own for this only from 2.28.
void Communicator::all_to_all(const float* input, float* output, std::size_t slice) {
  // The group's end reports an error of any call within it.
  nccl_.group_start();
  for (int other = 0; other < ranks_; ++other) {
    const auto offset = static_cast<std::size_t>(other) * slice;
    nccl_.send(input + offset, slice, ncclFloat32, other, handle_, device_.stream());
    nccl_.receive(output + offset, slice, ncclFloat32, other, handle_, device_.stream());
  }
  settle(nccl_.group_end(), "ncclGroupEnd");
}

void Communicator::wait_for_stream() {
  ncclResult_t result = ncclSuccess;
  const bool ended = poll_until(deadline_, [&] {
    if (caught_signal() != 0) throw Stopped{};
    result = state();
    return result != ncclSuccess || device_.is_idle();
  });
  if (!ended || result != ncclSuccess)
    throw NcclError{nccl_, ended ? result : ncclInProgress, "the collective"};
}

void Communicator::leave() {
  settle(nccl_.finalize(handle_), "ncclCommFinalize");
  const ncclResult_t result = nccl_.destroy(std::exchange(handle_, nullptr));
  if (result != ncclSuccess && result != ncclInProgress) throw NcclError{nccl_, result, "ncclCommDestroy"};
}

void Communicator::abort() {
  if (handle_ != nullptr) nccl_.abort(std::exchange(handle_, nullptr));
}

void Communicator::settle(ncclResult_t result, const char* call) {
  if (result == ncclSuccess || result == ncclInProgress) {
    poll_until(deadline_, [&] {
      if (caught_signal() != 0) throw Stopped{};
      result = state();
      return result != ncclInProgress;
    });
  }
  if (result != ncclSuccess) throw NcclError{nccl_, result, call};
}

ncclResult_t Communicator::state() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t asked = nccl_.async_error(handle_, &state);
  return asked == ncclSuccess ? state : asked;
}

}  // namespace gpuvet
