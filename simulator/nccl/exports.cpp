// The simulated libnccl's ABI. Like the real one, it knows the GPU only through the driver API.
#include <cuda.h>

#include <cstdio>
#include <functional>
#include <random>
#include <thread>

#include "harness/base/clock.hpp"
#include "simulator/nccl/communicator.hpp"
#include "simulator/node/clients.hpp"

#define GPUVET_EXPORT extern "C" __attribute__((visibility("default")))

namespace gpuvet::simulator {
namespace {

constexpr unsigned config_magic = 0xcafebeef;
constexpr int simulated_version = 22809;
constexpr std::size_t segment_name_size = 13;

std::string segment_path(const std::string& id) {
  const auto folder = id.substr(std::min(id.size(), segment_name_size));
  return (folder.empty() ? node_folder() : folder) + "/dev/shm/" + id.substr(0, segment_name_size);
}

Communicator& communicator_of(ncclComm_t handle) { return *reinterpret_cast<Communicator*>(handle); }

std::optional<int> current_position(const State& state) {
  CUdevice device = 0;
  std::array<char, 16> address{};
  if (cuCtxGetDevice(&device) != CUDA_SUCCESS ||
      cuDeviceGetPCIBusId(address.data(), address.size(), device) != CUDA_SUCCESS)
    return std::nullopt;
  for (int position = 0; position < state.gpu_count; ++position) {
    if (strcasecmp(state.pci_address(position).c_str(), address.data()) == 0) return position;
  }
  return std::nullopt;
}

bool is_device_range(const void* pointer, std::size_t bytes) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  CUdeviceptr start = 0;
  std::size_t size = 0;
  return cuMemGetAddressRange(&start, &size, address) == CUDA_SUCCESS && address + bytes <= start + size;
}

void run_and_delete(void* work) {
  (*std::unique_ptr<std::function<void()>>{static_cast<std::function<void()>*>(work)})();
}

ncclResult_t queue(ncclComm_t handle, cudaStream_t stream, std::function<void()> collective) {
  if (const CUresult state = cuStreamQuery(stream); state != CUDA_SUCCESS && state != CUDA_ERROR_NOT_READY)
    return ncclUnhandledCudaError;
  communicator_of(handle).expect_collective();
  cuLaunchHostFunc(stream, run_and_delete, new std::function<void()>{std::move(collective)});
  return ncclSuccess;
}

bool can_carry(ncclComm_t handle, ncclDataType_t type) {
  return handle != nullptr && communicator_of(handle).result() == ncclSuccess &&
         arithmetic_of(type).add != nullptr;
}

/// Where one rank's data for each rank lies, and where each rank's data is to go.
struct Exchange {
  ncclComm_t handle = nullptr;
  cudaStream_t stream = nullptr;
  std::size_t count = 0;
  ncclDataType_t type = ncclFloat32;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;

  /// A buffer whose step is 0 serves every rank; with 1 it has a slice for each.
  [[nodiscard]] ncclResult_t start_between(const void* input, std::size_t input_step, void* output,
                                           std::size_t output_step) {
    if (!can_carry(handle, type)) return ncclInvalidArgument;
    for (std::size_t rank = 0; rank < communicator_of(handle).ranks(); ++rank) {
      const auto offset = rank * count * arithmetic_of(type).element_bytes;
      inputs.push_back(static_cast<const std::byte*>(input) + (input_step * offset));
      outputs.push_back(static_cast<std::byte*>(output) + (output_step * offset));
    }
    return start();
  }

  [[nodiscard]] ncclResult_t start() const {
    if (!can_carry(handle, type)) return ncclInvalidArgument;
    const Arithmetic arithmetic = arithmetic_of(type);
    const auto is_sound = [&](const std::byte* slice) {
      return is_device_range(slice, count * arithmetic.element_bytes);
    };
    if (inputs.size() != communicator_of(handle).ranks() || outputs.size() != inputs.size())
      return ncclInvalidUsage;
    if (!std::ranges::all_of(inputs, is_sound) || !std::ranges::all_of(outputs, is_sound))
      return ncclInvalidArgument;
    return queue(handle, stream, [*this, arithmetic] {
      communicator_of(handle).exchange(inputs, outputs, count, arithmetic);
    });
  }
};

/// The only group that is simulated has a send to each rank and a receive from each, all of one size.
std::optional<Exchange> open_group;

template <typename Slice>
ncclResult_t add_to_group(std::vector<Slice> Exchange::* side, Slice slice, int peer, const Exchange& call) {
  if (!open_group || peer < 0 || peer >= Segment::most_ranks) return ncclInvalidUsage;
  if (open_group->handle == nullptr) open_group = call;
  auto& slices = *open_group.*side;
  slices.resize(std::max(slices.size(), static_cast<std::size_t>(peer) + 1));
  slices[static_cast<std::size_t>(peer)] = call.count == open_group->count ? slice : nullptr;
  return ncclSuccess;
}

}  // namespace

GPUVET_EXPORT ncclResult_t ncclGetVersion(int* version) {
  *version = simulated_version;
  return ncclSuccess;
}

GPUVET_EXPORT const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array meanings{"no error",
                                "unhandled cuda error",
                                "unhandled system error",
                                "internal error",
                                "invalid argument",
                                "invalid usage",
                                "remote process exited or there was a network error",
                                "NCCL operation in progress"};
  return static_cast<std::size_t>(result) < meanings.size() ? meanings.at(result) : "unknown result code";
}

GPUVET_EXPORT ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  // The segment's name and, if there is room, this node's folder, where ranks of other nodes can find it.
  const auto folder = node_folder().size() + segment_name_size < sizeof id->internal ? node_folder() : "";
  std::snprintf(id->internal, sizeof id->internal, "nccl-%08x%s", std::random_device{}(), folder.c_str());
  return ncclSuccess;
}

GPUVET_EXPORT ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank,
                                                  ncclConfig_t* config) {
  if (ranks < 1 || ranks > Segment::most_ranks || rank < 0 || rank >= ranks ||
      (config != nullptr && config->magic != config_magic))
    return ncclInvalidArgument;
  const State* state = attached_state();
  const auto position = state == nullptr ? std::nullopt : current_position(*state);
  if (!position) return ncclUnhandledCudaError;
  // NCCL asks NVML about every GPU of the node, also those outside the mask.
  if (state->has(FaultKind::off_bus)) return ncclSystemError;
  std::this_thread::sleep_for(std::chrono::milliseconds{state->nccl_start_milliseconds});

  auto* communicator = new Communicator{*state,    mode_of_library(reinterpret_cast<const void*>(&cuInit)),
                                        *position, rank,
                                        ranks,     segment_path(id.internal)};
  *handle = reinterpret_cast<ncclComm_t>(communicator);
  if (config != nullptr && config->blocking == 0) return ncclInProgress;
  poll_until(Deadline::max(), [&] { return communicator->result() != ncclInProgress; });
  return communicator->result();
}

GPUVET_EXPORT ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* result) {
  if (handle == nullptr) return ncclInvalidArgument;
  *result = communicator_of(handle).result();
  return ncclSuccess;
}

GPUVET_EXPORT ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count,
                                         ncclDataType_t type, ncclRedOp_t operation, ncclComm_t handle,
                                         cudaStream_t stream) {
  const Arithmetic arithmetic = arithmetic_of(type);
  if (!can_carry(handle, type) || operation != ncclSum) return ncclInvalidArgument;
  if (!is_device_range(input, count * arithmetic.element_bytes) ||
      !is_device_range(output, count * arithmetic.element_bytes))
    return ncclInvalidArgument;
  return queue(handle, stream, [=] {
    communicator_of(handle).all_reduce(static_cast<const std::byte*>(input), static_cast<std::byte*>(output),
                                       count, arithmetic);
  });
}

GPUVET_EXPORT ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count,
                                         ncclDataType_t type, ncclComm_t handle, cudaStream_t stream) {
  return Exchange{handle, stream, count, type}.start_between(input, 0, output, 1);
}

GPUVET_EXPORT ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count,
                                             ncclDataType_t type, ncclRedOp_t operation, ncclComm_t handle,
                                             cudaStream_t stream) {
  return operation == ncclSum ? Exchange{handle, stream, count, type}.start_between(input, 1, output, 0)
                              : ncclInvalidArgument;
}

GPUVET_EXPORT ncclResult_t ncclGroupStart() {
  return std::exchange(open_group, Exchange{}) ? ncclInvalidUsage : ncclSuccess;
}

GPUVET_EXPORT ncclResult_t ncclSend(const void* input, std::size_t count, ncclDataType_t type, int peer,
                                    ncclComm_t handle, cudaStream_t stream) {
  return add_to_group(&Exchange::inputs, static_cast<const std::byte*>(input), peer,
                      {handle, stream, count, type});
}

GPUVET_EXPORT ncclResult_t ncclRecv(void* output, std::size_t count, ncclDataType_t type, int peer,
                                    ncclComm_t handle, cudaStream_t stream) {
  return add_to_group(&Exchange::outputs, static_cast<std::byte*>(output), peer,
                      {handle, stream, count, type});
}

GPUVET_EXPORT ncclResult_t ncclGroupEnd() {
  const auto group = std::exchange(open_group, std::nullopt);
  return group ? group->start() : ncclInvalidUsage;
}

GPUVET_EXPORT ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  poll_until(Deadline::max(), [&] { return !communicator_of(handle).is_busy(); });
  return ncclSuccess;
}

GPUVET_EXPORT ncclResult_t ncclCommAbort(ncclComm_t handle) {
  delete reinterpret_cast<Communicator*>(handle);
  return ncclSuccess;
}

GPUVET_EXPORT ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  ncclCommFinalize(handle);
  return ncclCommAbort(handle);
}

}  // namespace gpuvet::simulator
