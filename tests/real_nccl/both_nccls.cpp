// Stands in for libnccl.so.2 on a simulated node. Each call goes first to a real NCCL, whose host code runs
// and writes the log. It then goes to the simulated NCCL, which moves the data.
#include <dlfcn.h>
#include <nccl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tests/real_nccl/fake_cuda.hpp"

namespace {

void* library_named_by(const char* variable) {
  void* library = dlopen(std::getenv(variable), RTLD_NOW | RTLD_DEEPBIND);
  if (library != nullptr) return library;
  std::fprintf(stderr, "%s\n", dlerror());
  std::abort();
}

void* real_nccl() {
  static void* const library = [] {
    void* loaded = library_named_by("GPUVET_TEST_REAL_NCCL");
    link_map* map = nullptr;
    dlinfo(loaded, RTLD_DI_LINKMAP, static_cast<void*>(&map));
    gpuvet::test::redirect_cuda_runtime(*map);
    gpuvet::test::adopt_current_device();
    return loaded;
  }();
  return library;
}

void* simulated_nccl() {
  static void* const library = library_named_by("GPUVET_TEST_SIMULATED_NCCL");
  return library;
}

/// A process has one communicator.
ncclComm_t simulated_communicator;

/// Over a network, NCCL's proxy thread waits for kernels that never ran. Only an abort ends it.
bool spans_nodes() { return std::getenv("SLURM_STEP_NUM_NODES") != nullptr; }

template <typename Function, typename... Arguments>
ncclResult_t queue_on_both(const char* name, ncclComm_t communicator, cudaStream_t stream,
                           Arguments... arguments) {
  const auto result =
      reinterpret_cast<Function*>(dlsym(real_nccl(), name))(arguments..., communicator, stream);
  if (result == ncclSuccess || result == ncclInProgress)
    reinterpret_cast<Function*>(dlsym(simulated_nccl(), name))(arguments..., simulated_communicator, stream);
  return result;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a function's name.
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(real_nccl(), #name))
#define SIMULATED(name) reinterpret_cast<decltype(&name)>(dlsym(simulated_nccl(), #name))
#define ON_BOTH(name, ...) queue_on_both<decltype(name)>(#name, communicator, stream, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

ncclResult_t ncclGetVersion(int* version) { return REAL(ncclGetVersion)(version); }
const char* ncclGetErrorString(ncclResult_t result) { return REAL(ncclGetErrorString)(result); }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) { return REAL(ncclGetUniqueId)(id); }

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  // The simulated NCCL's id is the name of a segment, and the folder of the node that holds it.
  ncclUniqueId simulated_id{};
  const auto hash = static_cast<unsigned>(std::hash<std::string_view>{}({id.internal, sizeof id.internal}));
  std::snprintf(simulated_id.internal, sizeof simulated_id.internal, "nccl-%08x%s", hash,
                std::getenv("GPUVET_TEST_SHARED"));
  SIMULATED(ncclCommInitRankConfig)(&simulated_communicator, ranks, simulated_id, rank, config);
  return REAL(ncclCommInitRankConfig)(communicator, ranks, id, rank, config);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  const auto result = REAL(ncclCommGetAsyncError)(communicator, state);
  if (result == ncclSuccess && *state == ncclSuccess)
    SIMULATED(ncclCommGetAsyncError)(simulated_communicator, state);
  return result;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  return ON_BOTH(ncclAllReduce, input, output, count, type, operation);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  return ON_BOTH(ncclReduceScatter, input, output, count, type, operation);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return ON_BOTH(ncclAllGather, input, output, count, type);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return ON_BOTH(ncclSend, input, count, type, peer);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return ON_BOTH(ncclRecv, output, count, type, peer);
}

ncclResult_t ncclGroupStart() {
  SIMULATED(ncclGroupStart)();
  return REAL(ncclGroupStart)();
}

ncclResult_t ncclGroupEnd() {
  SIMULATED(ncclGroupEnd)();
  return REAL(ncclGroupEnd)();
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  SIMULATED(ncclCommFinalize)(simulated_communicator);
  return spans_nodes() ? ncclSuccess : REAL(ncclCommFinalize)(communicator);
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  SIMULATED(ncclCommDestroy)(simulated_communicator);
  if (!spans_nodes()) return REAL(ncclCommDestroy)(communicator);
  sleep(2);  // A slower rank would take our abort for a network error.
  return REAL(ncclCommAbort)(communicator);
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  SIMULATED(ncclCommAbort)(simulated_communicator);
  return REAL(ncclCommAbort)(communicator);
}
