// The simulated libibverbs's ABI. Like the real one, it refuses calls that come in the wrong order.
#include <cuda.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "simulator/node/adapters.hpp"
#include "simulator/node/clients.hpp"
#include "simulator/verbs/objects.hpp"

#undef ibv_query_port
#undef ibv_reg_mr
#define GPUVET_EXPORT extern "C" __attribute__((visibility("default")))

namespace gpuvet::simulator {
namespace {

std::nullptr_t refuse(int reason) {
  errno = reason;
  return nullptr;
}

std::vector<RdmaDevice> find_rdma_devices() {
  const State* state = attached_state();
  const Mode mode = mode_of_library(reinterpret_cast<const void*>(&cuInit));
  std::vector<RdmaDevice> devices;
  if (state == nullptr || !state->has_adapters() || state->has(FaultKind::rdma_missing, {.mode = mode}))
    return devices;
  for (int position = -1; position < state->gpu_count; ++position) {
    if (position >= 0 && state->has(FaultKind::adapter_missing, {position})) continue;
    auto& device = devices.emplace_back(RdmaDevice{{.node_type = IBV_NODE_CA}, position});
    const auto name =
        position < 0 ? "mlx5_" + std::to_string(state->gpu_count) : adapter_name(*state, position);
    name.copy(static_cast<char*>(device.name), sizeof device.name - 1);
  }
  return devices;
}

bool is_gpu_memory(const void* address) {
  CUdeviceptr start = 0;
  std::size_t size = 0;
  return cuMemGetAddressRange(&start, &size, reinterpret_cast<CUdeviceptr>(address)) == CUDA_SUCCESS;
}

ibv_mr* add_region(ibv_pd* domain, void* address, std::size_t bytes, unsigned access) {
  static std::uint32_t keys = 0;
  ++keys;
  return &memory_regions().emplace_back(
      MemoryRegion{{domain->context, domain, address, bytes, 0, keys, keys}, access, is_gpu_memory(address)});
}

/// The attributes that each step of a reliable connection must give.
const std::map<ibv_qp_state, int> required_attributes{
    {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
    {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                      IBV_QP_MIN_RNR_TIMER},
    {IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT}};

}  // namespace

GPUVET_EXPORT ibv_device** ibv_get_device_list(int* count) {
  static auto devices = find_rdma_devices();
  auto** list = new ibv_device* [devices.size() + 1] {};
  for (std::size_t index = 0; index < devices.size(); ++index) list[index] = &devices[index];
  if (count != nullptr) *count = static_cast<int>(devices.size());
  return list;
}

GPUVET_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }

GPUVET_EXPORT const char* ibv_get_device_name(ibv_device* device) {
  return static_cast<const char*>(device->name);
}

GPUVET_EXPORT ibv_context* ibv_open_device(ibv_device* device) {
  auto* extended = new verbs_context{};
  extended->sz = sizeof *extended;
  extended->create_cq_ex = create_stamping_queue;
  extended->query_device_ex = [](ibv_context*, const ibv_query_device_ex_input*, ibv_device_attr_ex* answer,
                                 std::size_t) {
    answer->completion_timestamp_mask = UINT64_MAX >> 1U;
    answer->hca_core_clock = adapter_clock_kilohertz;
    return 0;
  };
  ibv_context& context = extended->context;
  context.device = device;
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
  context.ops.post_send = post_send;
  context.ops.poll_cq = poll_queue;
  return &context;
}

GPUVET_EXPORT int ibv_close_device(ibv_context* context) {
  delete verbs_get_ctx(context);
  return 0;
}

GPUVET_EXPORT int ibv_query_port(ibv_context* context, std::uint8_t number, _compat_ibv_port_attr* answer) {
  if (number != 1) return EINVAL;
  const State& state = *attached_state();
  const int position = position_of(context);
  const bool is_roce = position < 0 || state.network == Network::roce;
  auto& port = *reinterpret_cast<ibv_port_attr*>(answer);
  port.state = position >= 0 && is_port_active(state, position) ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  port.active_mtu = IBV_MTU_4096;
  port.gid_tbl_len = 8;
  port.lid = static_cast<std::uint16_t>(is_roce ? 0 : 100 + position);
  port.link_layer = is_roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  return 0;
}

GPUVET_EXPORT int ibv_query_gid(ibv_context* context, std::uint8_t /*port*/, int /*index*/, ibv_gid* gid) {
  *gid = {{0xfe, 0x80}};
  gid->raw[15] = static_cast<std::uint8_t>(position_of(context) + 2);
  return 0;
}

GPUVET_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context}; }

GPUVET_EXPORT int ibv_dealloc_pd(ibv_pd* domain) {
  delete domain;
  return 0;
}

GPUVET_EXPORT ibv_mr* ibv_reg_mr(ibv_pd* domain, void* address, std::size_t bytes, int access) {
  const State& state = *attached_state();
  if (state.has(FaultKind::memlock_low)) return refuse(ENOMEM);
  // Without a peer memory module, the kernel finds no pages at a GPU's address.
  if (is_gpu_memory(address) && (!has_gpudirect(state) || !state.behaves("gpudirect", "peermem")))
    return refuse(EFAULT);
  return add_region(domain, address, bytes, static_cast<unsigned>(access));
}

GPUVET_EXPORT ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t bytes,
                                        std::uint64_t /*iova*/, int descriptor, int access) {
  if (attached_state()->behaves("gpudirect", "refused-dma-buf")) return refuse(EOPNOTSUPP);
  std::byte* start = nullptr;
  if (pread(descriptor, static_cast<void*>(&start), sizeof start, 0) != sizeof start) return refuse(EBADF);
  return add_region(domain, start + offset, bytes, static_cast<unsigned>(access));
}

GPUVET_EXPORT int ibv_dereg_mr(ibv_mr* handle) {
  memory_regions().remove_if([&](const MemoryRegion& region) { return &region == handle; });
  return 0;
}

GPUVET_EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* /*own*/,
                                    ibv_comp_channel* /*channel*/, int /*vector*/) {
  ibv_cq_init_attr_ex wanted{.cqe = static_cast<std::uint32_t>(entries)};
  return ibv_cq_ex_to_cq(create_stamping_queue(context, &wanted));
}

GPUVET_EXPORT int ibv_destroy_cq(ibv_cq* handle) {
  delete static_cast<CompletionQueue*>(reinterpret_cast<ibv_cq_ex*>(handle));
  return 0;
}

GPUVET_EXPORT ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  static std::uint32_t numbers = 0x100;
  if (wanted->qp_type != IBV_QPT_RC || wanted->sq_sig_all == 0) return refuse(EOPNOTSUPP);
  auto& pair = queue_pairs().emplace_back();
  pair.context = domain->context;
  pair.pd = domain;
  pair.send_cq = wanted->send_cq;
  pair.qp_num = ++numbers;
  pair.depth = wanted->cap.max_send_wr;
  return &pair;
}

GPUVET_EXPORT int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* settings, int given) {
  auto& pair = *static_cast<QueuePair*>(handle);
  const auto step = required_attributes.find(settings->qp_state);
  if (step == required_attributes.end() || settings->qp_state != pair.state + 1 ||
      given != (IBV_QP_STATE | step->second))
    return EINVAL;
  if (settings->qp_state == IBV_QPS_INIT) pair.access = settings->qp_access_flags;
  if (settings->qp_state == IBV_QPS_RTR) {
    if (attached_state()->network == Network::roce && settings->ah_attr.is_global == 0) return EINVAL;
    pair.partner = settings->dest_qp_num;
  }
  pair.state = settings->qp_state;
  return 0;
}

GPUVET_EXPORT int ibv_destroy_qp(ibv_qp* handle) {
  queue_pairs().remove_if([&](const QueuePair& pair) { return &pair == handle; });
  return 0;
}

GPUVET_EXPORT const char* ibv_wc_status_str(ibv_wc_status status) {
  return status == IBV_WC_RETRY_EXC_ERR ? "transport retry counter exceeded" : "protection or access error";
}

}  // namespace gpuvet::simulator
