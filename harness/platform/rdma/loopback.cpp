#include "harness/platform/rdma/loopback.hpp"

#include <fmt/format.h>

#include "harness/base/clock.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

constexpr unsigned full_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
/// NCCL asks for it too. Without it, some hosts reach only a part of the port's rate.
constexpr unsigned fast_access = full_access | IBV_ACCESS_RELAXED_ORDERING;

template <typename Object>
Object* made_by(const char* call, Object* object) {
  if (object == nullptr) throw VerbsError{errno, call};
  return object;
}

void require_verbs(int result, const char* call) {
  if (result != 0) throw VerbsError{result > 0 ? result : errno, call};
}

ibv_context* open_adapter(const VerbsApi& verbs, const std::string& name) {
  const VerbsDevices devices{verbs};
  for (ibv_device* device : devices.all()) {
    if (verbs.device_name(device) == name) return made_by("ibv_open_device", verbs.open_device(device));
  }
  throw VerbsError{ENODEV, "ibv_get_device_list"};
}

/// As NCCL does, this prefers RoCE v2, and then an IPv4 address. The kernel refuses to read an unused entry.
int best_gid_index(const Adapter& adapter, int table_length, const HostPaths& paths) {
  const auto port = paths.rdma_devices() / adapter.name / "ports" / std::to_string(adapter.port);
  std::pair<int, int> best{-1, 0};
  for (int index = 0; index < table_length; ++index) {
    const auto type = read_file(port / "gid_attrs/types" / std::to_string(index));
    if (!type) continue;
    const auto gid = read_file(port / "gids" / std::to_string(index)).value_or("");
    const int merit = (contains(*type, "v2") ? 4 : 0) + (gid.starts_with("fe80") ? 0 : 1) +
                      (gid.starts_with("0000:0000:0000:0000:0000:ffff") ? 1 : 0);
    if (merit > best.first) best = {merit, index};
  }
  return best.second;
}

/// The way from a port to itself.
ibv_qp_attr own_address(const VerbsApi& verbs, ibv_context* context, const Adapter& adapter,
                        const HostPaths& paths) {
  const auto number = static_cast<std::uint8_t>(adapter.port);
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): libibverbs wants zeros.
  ibv_port_attr port{};
  require_verbs((verbs.query_port)(context, number, reinterpret_cast<_compat_ibv_port_attr*>(&port)),
                "ibv_query_port");
  ibv_qp_attr path{};
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  path.path_mtu = port.active_mtu;
  path.ah_attr.dlid = port.lid;
  path.ah_attr.port_num = number;
  const bool is_roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  if (!is_roce && (port.flags & IBV_QPF_GRH_REQUIRED) == 0) return path;

  const int index = is_roce ? best_gid_index(adapter, port.gid_tbl_len, paths) : 0;
  require_verbs(verbs.query_gid(context, number, index, &path.ah_attr.grh.dgid), "ibv_query_gid");
  path.ah_attr.is_global = 1;
  path.ah_attr.grh.sgid_index = static_cast<std::uint8_t>(index);
  path.ah_attr.grh.hop_limit = 255;
  return path;
}

/// 0 for an adapter without a clock.
double clock_rate_of(ibv_context* context) {
  // The header's own wrapper would need libibverbs at link time.
  auto* extended = verbs_get_ctx_op(context, query_device_ex);
  ibv_device_attr_ex device{};
  if (extended == nullptr || extended->query_device_ex(context, nullptr, &device, sizeof device) != 0)
    return 0;
  return device.completion_timestamp_mask == 0 ? 0 : 1e3 * static_cast<double>(device.hca_core_clock);
}

}  // namespace

Loopback::Loopback(const VerbsApi& verbs, const Adapter& adapter, const HostPaths& paths)
    : verbs_{verbs},
      port_{static_cast<std::uint8_t>(adapter.port)},
      context_{open_adapter(verbs, adapter.name), verbs.close_device},
      domain_{made_by("ibv_alloc_pd", verbs.allocate_domain(context_.get())), verbs.free_domain},
      queue_{nullptr, verbs.destroy_queue},
      sender_{nullptr, verbs.destroy_pair},
      receiver_{nullptr, verbs.destroy_pair} {
  make_queue();
  sender_ = make_pair();
  receiver_ = make_pair();
  const auto path = own_address(verbs, context_.get(), adapter, paths);
  connect(sender_.get(), receiver_.get(), path);
  connect(receiver_.get(), sender_.get(), path);
}

void Loopback::make_queue() {
  ticks_per_second_ = clock_rate_of(context_.get());
  ibv_cq_init_attr_ex stamping{.cqe = queue_depth, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  if (ticks_per_second_ > 0) stamping_queue_ = ibv_create_cq_ex(context_.get(), &stamping);
  queue_.reset(
      stamping_queue_ != nullptr
          ? ibv_cq_ex_to_cq(stamping_queue_)
          : made_by("ibv_create_cq", verbs_.create_queue(context_.get(), queue_depth, nullptr, nullptr, 0)));
}

VerbsObject<ibv_qp> Loopback::make_pair() const {
  ibv_qp_init_attr wanted{
      .send_cq = queue_.get(),
      .recv_cq = queue_.get(),
      .cap = {.max_send_wr = queue_depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  return {made_by("ibv_create_qp", verbs_.create_pair(domain_.get(), &wanted)), verbs_.destroy_pair};
}

void Loopback::connect(ibv_qp* pair, const ibv_qp* other, const ibv_qp_attr& path) const {
  auto settings = path;
  settings.port_num = port_;
  settings.qp_access_flags = full_access;
  settings.dest_qp_num = other->qp_num;
  settings.max_rd_atomic = settings.max_dest_rd_atomic = 1;
  settings.min_rnr_timer = 12;
  // Each of the eight tries waits a quarter of a second.
  settings.timeout = 16;
  settings.retry_cnt = settings.rnr_retry = 7;
  const auto move_to = [&](ibv_qp_state state, int fields) {
    settings.qp_state = state;
    require_verbs(verbs_.modify_pair(pair, &settings, IBV_QP_STATE | fields), "ibv_modify_qp");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS,
          IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

Region Loopback::register_memory(std::uint64_t address, std::size_t bytes) const {
  auto* start = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  auto* region = verbs_.register_with_options != nullptr
                     ? verbs_.register_with_options(domain_.get(), start, bytes, address, fast_access)
                     : verbs_.register_memory(domain_.get(), start, bytes, full_access);
  return {
      {made_by("ibv_reg_mr", region), verbs_.deregister_memory}, address, static_cast<std::uint32_t>(bytes)};
}

Region Loopback::register_dma_buf(int descriptor, std::uint64_t address, std::size_t bytes) const {
  if (verbs_.register_dma_buf == nullptr) throw VerbsError{EOPNOTSUPP, "ibv_reg_dmabuf_mr"};
  auto* region = verbs_.register_dma_buf(domain_.get(), 0, bytes, address, descriptor, fast_access);
  return {{made_by("ibv_reg_dmabuf_mr", region), verbs_.deregister_memory},
          address,
          static_cast<std::uint32_t>(bytes)};
}

void Loopback::post(ibv_wr_opcode operation, const Region& local, const Region& remote,
                    std::uint32_t offset) const {
  ibv_sge piece{local.address + offset, local.bytes - offset, local.handle->lkey};
  ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = operation};
  request.wr.rdma = {remote.address + offset, remote.handle->rkey};
  ibv_send_wr* refused = nullptr;
  require_verbs(ibv_post_send(sender_.get(), &request, &refused), "ibv_post_send");
}

void Loopback::post_write(const Region& source, const Region& target) const {
  post(IBV_WR_RDMA_WRITE, source, target, 0);
}

void Loopback::post_read_of_last_word(const Region& into, const Region& from) const {
  post(IBV_WR_RDMA_READ, into, from, into.bytes - std::uint32_t{sizeof(std::uint64_t)});
}

std::optional<double> Loopback::take_completion() const {
  ibv_wc done{};
  double moment = 0;
  if (stamping_queue_ == nullptr) {
    const int count = ibv_poll_cq(queue_.get(), 1, &done);
    if (count < 0) throw CompletionError{"ibv_poll_cq failed"};
    if (count == 0) return std::nullopt;
    moment = seconds_since({});
  } else {
    ibv_poll_cq_attr plain{};
    const int result = ibv_start_poll(stamping_queue_, &plain);
    if (result == ENOENT) return std::nullopt;
    if (result != 0) throw CompletionError{"ibv_start_poll failed"};
    done.status = stamping_queue_->status;
    if (done.status == IBV_WC_SUCCESS) {
      // A double cannot hold the whole count.
      const auto tick = ibv_wc_read_completion_ts(stamping_queue_);
      first_tick_ = first_tick_.value_or(tick);
      moment = static_cast<double>(tick - *first_tick_) / ticks_per_second_;
    }
    ibv_end_poll(stamping_queue_);
  }
  if (done.status != IBV_WC_SUCCESS)
    throw CompletionError{fmt::format("a transfer ended with status {} ({})", +done.status,
                                      verbs_.describe_status(done.status))};
  return moment;
}

}  // namespace gpuvet
