// The simulated libnccl's ABI. Like the real one, it knows the GPU only through the driver API.
#include <cuda.h>

#include <cstdio>
#include <functional>
#include <random>

#include "harness/support/clock.hpp"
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
  if (handle == nullptr || communicator_of(handle).result() != ncclSuccess || operation != ncclSum ||
      arithmetic.add == nullptr)
    return ncclInvalidArgument;
  if (!is_device_range(input, count * arithmetic.element_bytes) ||
      !is_device_range(output, count * arithmetic.element_bytes))
    return ncclInvalidArgument;
  if (const CUresult state = cuStreamQuery(stream); state != CUDA_SUCCESS && state != CUDA_ERROR_NOT_READY)
    return ncclUnhandledCudaError;

  Communicator* communicator = &communicator_of(handle);
  communicator->expect_collective();
  cuLaunchHostFunc(stream, run_and_delete, new std::function<void()>{[=] {
                     communicator->all_reduce(static_cast<const std::byte*>(input),
                                              static_cast<std::byte*>(output), count, arithmetic);
                   }});
  return ncclSuccess;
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
