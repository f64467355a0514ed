// Work requests and their completions. A transfer moves real bytes, at once, and takes modelled time.
#include <algorithm>
#include <cstring>

#include "simulator/node/adapters.hpp"
#include "simulator/verbs/objects.hpp"

namespace gpuvet::simulator {
namespace {

/// What is left of GPUDirect's speed when it goes through the CPU.
constexpr double share_through_cpu = 0.4;

CompletionQueue& queue_behind(ibv_cq* handle) {
  return *static_cast<CompletionQueue*>(reinterpret_cast<ibv_cq_ex*>(handle));
}

const MemoryRegion* region_for(std::uint32_t key, std::uint64_t address, std::size_t bytes,
                               const ibv_pd* domain, unsigned access) {
  for (const auto& region : memory_regions()) {
    const auto start = reinterpret_cast<std::uint64_t>(region.addr);
    if (region.lkey == key && region.pd == domain && (region.access & access) == access && address >= start &&
        address + bytes <= start + region.length)
      return &region;
  }
  return nullptr;
}

ibv_wc_status carry_out(const QueuePair& pair, const ibv_send_wr& request, CompletionQueue& queue) {
  using enum FaultKind;
  const State& state = *attached_state();
  const int position = position_of(pair.context);
  const auto partner = std::ranges::find(queue_pairs(), pair.partner, &QueuePair::qp_num);
  if (position < 0 || !is_port_active(state, position) || partner == queue_pairs().end() ||
      partner->partner != pair.qp_num || partner->state < IBV_QPS_RTR)
    return IBV_WC_RETRY_EXC_ERR;

  const bool writes = request.opcode == IBV_WR_RDMA_WRITE;
  const ibv_sge& piece = *request.sg_list;
  const unsigned needed = writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
  const auto* local = region_for(piece.lkey, piece.addr, piece.length, pair.pd,
                                 writes ? 0U : unsigned{IBV_ACCESS_LOCAL_WRITE});
  const auto* remote =
      region_for(request.wr.rdma.rkey, request.wr.rdma.remote_addr, piece.length, partner->pd, needed);
  if (local == nullptr) return IBV_WC_LOC_PROT_ERR;
  if (remote == nullptr || (partner->access & needed) == 0) return IBV_WC_REM_ACCESS_ERR;

  // NOLINTBEGIN(performance-no-int-to-ptr)
  auto* here = reinterpret_cast<std::byte*>(piece.addr);
  auto* there = reinterpret_cast<std::byte*>(request.wr.rdma.remote_addr);
  // NOLINTEND(performance-no-int-to-ptr)
  std::memcpy(writes ? there : here, writes ? here : there, piece.length);
  if (writes && state.has(adapter_corrupt, {position})) there[piece.length / 3] ^= std::byte{4};
  const bool takes_detour = remote->is_on_gpu && (state.has(acs_on) || state.has(iommu_on));
  queue.seconds += piece.length / adapter_rate(state, position) / (takes_detour ? share_through_cpu : 1);
  return IBV_WC_SUCCESS;
}

}  // namespace

std::list<MemoryRegion>& memory_regions() {
  static std::list<MemoryRegion> regions;
  return regions;
}

std::list<QueuePair>& queue_pairs() {
  static std::list<QueuePair> pairs;
  return pairs;
}

int post_send(ibv_qp* handle, ibv_send_wr* request, ibv_send_wr** refused) {
  auto& pair = *static_cast<QueuePair*>(handle);
  auto& queue = queue_behind(pair.send_cq);
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (pair.state < IBV_QPS_RTS || request->num_sge != 1 ||
        (request->opcode != IBV_WR_RDMA_WRITE && request->opcode != IBV_WR_RDMA_READ))
      return EINVAL;
    if (queue.entries.size() >= pair.depth) return ENOMEM;
    if (attached_state()->has(FaultKind::adapter_hang, {position_of(pair.context)})) continue;
    const auto status = pair.state == IBV_QPS_ERR ? IBV_WC_WR_FLUSH_ERR : carry_out(pair, *request, queue);
    if (status != IBV_WC_SUCCESS) pair.state = IBV_QPS_ERR;
    queue.entries.push_back(
        {status, static_cast<std::uint64_t>(queue.seconds * 1e3 * adapter_clock_kilohertz)});
  }
  return 0;
}

int poll_queue(ibv_cq* handle, int most, ibv_wc* completions) {
  auto& entries = queue_behind(handle).entries;
  int count = 0;
  for (; count < most && !entries.empty(); entries.pop_front())
    completions[count++] = {.status = entries.front().status};
  return count;
}

ibv_cq_ex* create_stamping_queue(ibv_context* context, ibv_cq_init_attr_ex* wanted) {
  auto* queue = new CompletionQueue{};
  queue->context = context;
  queue->cqe = static_cast<int>(wanted->cqe);
  queue->start_poll = [](ibv_cq_ex* self, ibv_poll_cq_attr*) {
    const auto& entries = static_cast<CompletionQueue*>(self)->entries;
    if (entries.empty()) return ENOENT;
    self->status = entries.front().status;
    return 0;
  };
  queue->read_completion_ts = [](ibv_cq_ex* self) {
    return static_cast<CompletionQueue*>(self)->entries.front().tick;
  };
  queue->end_poll = [](ibv_cq_ex* self) { static_cast<CompletionQueue*>(self)->entries.pop_front(); };
  return queue;
}

}  // namespace gpuvet::simulator
