// Lines that are no finding by themselves but tell what one means: commands, tables and listings.
#pragma once

#include "harness/base/pattern.hpp"
#include "harness/diagnose/logs/gpu_listings.hpp"
#include "harness/diagnose/logs/matches.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// Each is the first line that showed it.
struct LogContext {
  std::optional<Evidence> launch_without_gpus;
  std::optional<Evidence> launch_with_gpus;
  std::optional<Evidence> docker_asked_for_gpus;
  std::optional<Evidence> run_with_command;
  std::optional<Evidence> command_not_understood;
  std::optional<Evidence> job_described;
  std::optional<Evidence> gpu_requested;
  std::optional<Evidence> gpu_listed;
  std::optional<Evidence> gpu_on_bus;
  std::optional<Evidence> no_nvidia_smi;
  std::optional<Evidence> nvidia_is_default_runtime;
  /// A process that holds GPU memory, and whose parent is gone.
  std::optional<Evidence> orphaned_holder;
  std::optional<Evidence> looks_for_gpus;
  std::optional<Evidence> uses_enroot;
  std::optional<Evidence> uses_apptainer;
  std::optional<Evidence> uses_podman;
  std::optional<Evidence> uses_docker;
  std::optional<Evidence> nccl_over_sockets;
  std::optional<Evidence> rdma_adapter;
  GpuListings listings;
  std::optional<Finding> listing_contradiction;
  /// By a rule's `unless`: up to which line of the story it clears matches.
  std::map<std::string, std::uint64_t> cleared_until;
  std::map<std::string, ListedNode> inventory;

  /// The container runtime that the log speaks of, or empty. All of the others can run Docker's images.
  [[nodiscard]] std::string_view runtime() const {
    if (uses_enroot) return "enroot";
    if (uses_apptainer) return "apptainer";
    if (uses_podman) return "podman";
    return uses_docker ? "docker" : "";
  }
};

class LogContextReader {
 public:
  explicit LogContextReader(LogMatches& matches) : matches_{matches} {}

  static std::vector<std::string> patterns();
  /// For a line that may match patterns()[index]. Tells whether the rules are to leave that line alone.
  bool see(std::size_t index, const RE2& regex, const LogLine& line);

  /// A table's rows have no words of their own, so after its heading every line must be shown to follow().
  [[nodiscard]] bool is_following(const LogLine& line) const { return line.order <= follows_until_; }
  void follow(const LogLine& line);
  void end_file();

  /// The node of the `scontrol show node` record in which this line stands, if it does.
  [[nodiscard]] std::string node_of_record(const LogLine& line) const;
  [[nodiscard]] const LogContext& context() const { return known_; }

 private:
  struct ContextRule;
  using Captures = std::array<std::string, 3>;
  static const std::vector<ContextRule>& context_rules();

  bool see_launch(const LogLine& line, const Captures& captures);
  bool see_grant(const LogLine& line, const Captures& captures);
  bool see_gpu(const LogLine& line, const Captures& captures);
  bool see_card(const LogLine& line, const Captures& captures);
  bool see_other_place(const LogLine& line, const Captures& captures);
  bool see_no_gpu(const LogLine& line, const Captures& captures);
  bool see_holder(const LogLine& line, const Captures& captures);
  bool see_heading(const LogLine& line, const Captures& captures);
  bool see_node_record(const LogLine& line, const Captures& captures);
  void follow_table(const LogLine& line);
  void follow_from(const LogLine& line);

  enum class Table : std::uint8_t { none, states, reasons, remaps, remap_fields, processes };

  LogMatches& matches_;
  LogContext known_;
  std::uint64_t follows_until_ = 0;
  Table table_ = Table::none;
  std::vector<std::string> columns_;
  int strays_ = 0;
  bool has_idle_or_busy_nodes_ = false;
  bool has_closed_nodes_ = false;
  std::size_t granted_ = 0;
  std::uint64_t granted_at_ = 0;
  std::set<std::string> holders_;
  std::string recorded_node_;
  std::uint64_t recorded_at_ = 0;
};

}  // namespace gpuvet
