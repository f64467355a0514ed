#include "harness/judge/work_errors.hpp"
#include <array>
#include <csignal>
#include "harness/model/catalogue.hpp"
#include "harness/model/cuda_result.hpp"
#include "harness/model/evidence.hpp"

namespace gpuvet {
namespace {

Finding finding_for(const WorkError& error, const FindingType& type) {
  auto found = finding(type, error.message);
  found.subject = {.gpu = error.activity.gpu, .peer = error.activity.peer, .part = error.activity.adapter};
  return found;
}

Problem judge_cuda_call(const WorkError& error) {
  const auto fails = [&](const FindingType& type) { return Problem::failure(finding_for(error, type)); };
  const auto cannot_tell = [&](const FindingType& type) {
    return Problem::inconclusive(finding_for(error, type));
  };
  const int result = error.cuda_result;
  switch (result) {
    case cuda_result::out_of_memory:
      return cannot_tell(codes::runtime_out_of_memory);
    case cuda_result::device_unavailable:
      return cannot_tell(codes::runtime_device_busy);
    case cuda_result::no_device:
    case cuda_result::invalid_device:
      return fails(codes::visibility_access_lost);
    case cuda_result::ecc_uncorrectable:
      return fails(codes::hardware_ecc_uncorrectable);
    case cuda_result::nvlink_uncorrectable:
      return fails(codes::hardware_nvlink);
    case cuda_result::launch_timeout:
      return fails(codes::runtime_hang);
    case cuda_result::system_not_ready:
      return fails(codes::driver_fabric_manager);
    case cuda_result::driver_mismatch:
    case cuda_result::compatibility_not_supported:
      return fails(codes::driver_version_mismatch);
    default:
      break;
  }
  // The driver cannot load or compile our kernels.
  if (has(std::array{200, 209, 218, 221, 222, 223}, result))
    return cannot_tell(codes::runtime_no_kernel_image);
  // A kernel was stopped, and the context cannot be used again.
  const bool is_fatal = result == 226 || result == 700 || (result >= 714 && result <= 721) || result == 999;
  return is_fatal ? fails(codes::runtime_crash) : Problem::inconclusive(error.message);
}

Problem judge_early_exit(const WorkError& error) {
  // Any other end came from outside, such as the out-of-memory killer, and says nothing about the GPU.
  if (!has(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}, error.signal))
    return Problem::inconclusive(error.describe());
  auto crash = finding_for(error, codes::runtime_crash);
  const auto last_line = quote_last_line("the process's output", error.output);
  return Problem::failure(last_line ? crash.quoting(*last_line) : crash);
}

}  // namespace

Problem judge_work_error(const WorkError& error) {
  using enum WorkError::Kind;
  switch (error.kind) {
    case cuda_call:
      return judge_cuda_call(error);
    case early_exit:
      return judge_early_exit(error);
    case timeout:
      return Problem::failure(
          finding_for(error, error.activity.adapter ? codes::network_adapter_hang : codes::runtime_hang));
    case wrong_result:
      return Problem::failure(finding_for(error, codes::hardware_compute));
    case nccl_library:
      return Problem::failure(finding_for(error, codes::nccl_library_unusable));
    case nccl_timeout:
      return Problem::failure(finding_for(error, codes::nccl_timeout));
    case shared_memory_full:
      return Problem::failure(finding_for(error, codes::nccl_shm_exhausted));
    case nccl_call:
    case other:
      break;
  }
  return Problem::inconclusive(error.message);
}

}  // namespace gpuvet
