// What stands behind the simulated libibverbs's handles. Each begins with the struct that the caller sees.
#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <list>

#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

inline constexpr std::uint64_t adapter_clock_kilohertz = 1'000'000;

struct RdmaDevice : ibv_device {
  /// -1 for the unused port.
  int position = -1;
};

struct MemoryRegion : ibv_mr {
  unsigned access = 0;
  bool is_on_gpu = false;
};

struct CompletionQueue : ibv_cq_ex {
  struct Entry {
    ibv_wc_status status;
    std::uint64_t tick;
  };
  std::deque<Entry> entries;
  /// The modelled clock, which only transfers move.
  double seconds = 0;
};

struct QueuePair : ibv_qp {
  std::uint32_t partner = 0;
  unsigned access = 0;
  std::uint32_t depth = 0;
};

/// Like the library's other state, these expect one thread.
std::list<MemoryRegion>& memory_regions();
std::list<QueuePair>& queue_pairs();

inline int position_of(const ibv_context* context) {
  return static_cast<const RdmaDevice*>(context->device)->position;
}

// The functions that the header's inline ones call.
int post_send(ibv_qp* handle, ibv_send_wr* request, ibv_send_wr** refused);
int poll_queue(ibv_cq* handle, int most, ibv_wc* completions);
ibv_cq_ex* create_stamping_queue(ibv_context* context, ibv_cq_init_attr_ex* wanted);

}  // namespace gpuvet::simulator
