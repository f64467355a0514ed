// Two reliable queue pairs on one port, connected to each other.
#pragma once

#include <optional>
#include <system_error>

#include "harness/model/host_paths.hpp"
#include "harness/model/network.hpp"
#include "harness/platform/rdma/verbs_api.hpp"

namespace gpuvet {

/// A call of libibverbs that failed, with its errno.
class VerbsError : public std::system_error {
 public:
  VerbsError(int number, const char* call) : std::system_error{number, std::generic_category(), call} {}
};

/// A transfer that the adapter ended with an error.
class CompletionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename Object>
using VerbsObject = std::unique_ptr<Object, int (*)(Object*)>;

struct Region {
  VerbsObject<ibv_mr> handle{nullptr, nullptr};
  std::uint64_t address = 0;
  std::uint32_t bytes = 0;
};

class Loopback {
 public:
  static constexpr int queue_depth = 32;

  /// These three throw VerbsError.
  Loopback(const VerbsApi& verbs, const Adapter& adapter, const HostPaths& paths);
  [[nodiscard]] Region register_memory(std::uint64_t address, std::size_t bytes) const;
  [[nodiscard]] Region register_dma_buf(int descriptor, std::uint64_t address, std::size_t bytes) const;

  void post_write(const Region& source, const Region& target) const;
  /// A write's completion does not say that it has reached a GPU's memory. That of a later read does.
  void post_read_of_last_word(const Region& into, const Region& from) const;

  /// When the next transfer ended, if it has. In seconds on the adapter's own clock, which no stall of this
  /// process disturbs; on the host's clock where the adapter has none. Throws CompletionError.
  [[nodiscard]] std::optional<double> take_completion() const;

 private:
  void make_queue();
  [[nodiscard]] VerbsObject<ibv_qp> make_pair() const;
  void connect(ibv_qp* pair, const ibv_qp* other, const ibv_qp_attr& path) const;
  void post(ibv_wr_opcode operation, const Region& local, const Region& remote, std::uint32_t offset) const;

  const VerbsApi& verbs_;
  std::uint8_t port_;
  VerbsObject<ibv_context> context_;
  VerbsObject<ibv_pd> domain_;
  VerbsObject<ibv_cq> queue_;
  /// The same queue, if it stamps its completions.
  ibv_cq_ex* stamping_queue_ = nullptr;
  double ticks_per_second_ = 0;
  mutable std::optional<std::uint64_t> first_tick_;
  VerbsObject<ibv_qp> sender_;
  VerbsObject<ibv_qp> receiver_;
};

}  // namespace gpuvet
