// The functions of NCCL that gpuvet calls.
#pragma once

#include <nccl.h>

#include <string>

#include "harness/platform/library.hpp"

namespace gpuvet {

struct NcclApi {
  Library library;

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name being declared.
#define GPUVET_BIND(member, symbol) \
  decltype(&(symbol)) member = library.required<decltype(&(symbol))>(#symbol)
  GPUVET_BIND(get_version, ncclGetVersion);
  GPUVET_BIND(unique_id, ncclGetUniqueId);
  GPUVET_BIND(init_rank, ncclCommInitRankConfig);
  GPUVET_BIND(async_error, ncclCommGetAsyncError);
  GPUVET_BIND(all_reduce, ncclAllReduce);
  GPUVET_BIND(all_gather, ncclAllGather);
  GPUVET_BIND(reduce_scatter, ncclReduceScatter);
  GPUVET_BIND(send, ncclSend);
  GPUVET_BIND(receive, ncclRecv);
  GPUVET_BIND(group_start, ncclGroupStart);
  GPUVET_BIND(group_end, ncclGroupEnd);
  GPUVET_BIND(finalize, ncclCommFinalize);
  GPUVET_BIND(destroy, ncclCommDestroy);
  GPUVET_BIND(abort, ncclCommAbort);
  GPUVET_BIND(error_string, ncclGetErrorString);
#undef GPUVET_BIND
  // NOLINTEND(bugprone-macro-parentheses)

  /// "2.28.9".
  [[nodiscard]] std::string version() const;
};

}  // namespace gpuvet
