// Plays a cluster's life against a Slurm in memory, and checks the six promises of docs/health-checks.md
// after each step. It keeps its own account of what is true, and of what each caller has been shown.
#pragma once

#include <random>

#include "harness/record/service.hpp"
#include "tests/record/memory_slurm.hpp"

namespace gpuvet::test {

class ClusterLife final : private MemorySlurm {
 public:
  explicit ClusterLife(unsigned seed);

  /// Empty, or the broken promise and the steps that led to it.
  std::string play(int steps);

  /// How often each kind of event happened, to show that the histories are not dull.
  std::map<std::string, int> tally;

 private:
  struct Killed {};
  struct Machine {
    /// By slot. Empty for one that has vanished.
    std::vector<std::string> gpus;
    /// Codes by GPU.
    std::set<std::pair<std::string, std::string>> defects;
    /// The GPU that had an Xid which the health check has not stored yet.
    std::string unread_xid;
    int boot = 0;
    int boot_moment = 0;
  };
  /// What one keeper of a record has been shown of one node. Moments count events, and never jump.
  struct Shown {
    /// By code, the last moment at which something allowed its faults to close.
    std::map<std::string, int> may_close;
    /// For a folder: the codes of the drains that were lifted. They may close with a pass.
    std::set<std::string> lifted;
    std::map<std::string, int> last_seen;
    int last_fault = 0;
    int last_pass = -1;
    std::string rules_of_pass;
    int reservation_of_pass = 0;
  };
  /// "hook", "patrol" or "accept", and a node.
  using Keeper = std::pair<std::string, std::string>;

  void step();
  void break_or_repair(const std::string& node);
  void administrate(const std::string& node);
  void change_the_world(const std::string& node);
  void reboot(const std::string& node);
  /// Tells whether it came to its end.
  bool run_hook(const std::string& node);
  void run_patrol();
  void run_maintenance();
  void call(const std::string& caller, const std::function<void()>& work);

  NodeRecord load(const Keeper& keeper);
  void save(const std::string& caller, const std::vector<NodeRecord>& records);
  Look look_at(const Keeper& keeper, const NodeRecord& record, bool is_under_load);
  void add_passive_checks(const std::string& node, const NodeRecord& record, Report& report);
  void note_what_was_shown(const Keeper& keeper, const Look& look);
  [[nodiscard]] Terms terms() const;
  void review(NodeRecord& record) const;
  std::vector<NodeCase> settle(const std::string& caller, std::vector<NodeRecord>& records,
                               const Terms& given);

  SlurmNodes nodes(const std::string& hostlist) override;
  void drain(const std::string& hostlist, const std::string& reason) override;
  void mark_as_failing(const std::string& node, const std::string& reason) override;
  void undrain(const std::string& hostlist) override;
  void resume(const std::string& hostlist) override;
  void maybe_fail();
  void note_resume(const std::string& node, bool is_by_reboot = false);

  void require(bool holds, int promise, const std::string& what);
  void require_right_to_return(const Keeper& keeper);
  void check_outcome(const std::string& caller, const NodeCase& done);
  void check_drains_of_folders(const NodeCase& done);
  void check_limit();
  void check_administrators_drains();

  int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
  bool one_in(int count) { return pick(count) == 0; }
  void tell(const std::string& line);

  std::mt19937 random_;
  std::vector<std::string> names_;
  std::map<std::string, Machine> machines_;
  std::map<Keeper, NodeRecord> disk_;
  std::map<Keeper, Shown> shown_;
  std::int64_t now_ = 1'800'000'000;
  int moment_ = 1;
  int serial_ = 0;
  double percent_ = 10;
  int rules_ = 0;
  bool is_rule_wrong_ = false;
  bool waives_links_ = false;
  bool is_disk_full_ = false;
  /// 0 while there is no reservation.
  int reservation_ = 0;
  std::int64_t reservation_start_ = 0;

  /// The calls that are running, the innermost last.
  std::vector<std::string> callers_;
  int call_began_ = 0;
  /// The nodes that those calls are deciding on.
  std::set<std::string> busy_;
  bool may_crash_ = false;
  /// By node: an administrator's words that must not be lost, and the code for which gpuvet took it out.
  std::map<std::string, std::set<std::string>> words_;
  std::map<std::string, std::string> taken_out_for_;
  std::map<std::string, std::string> just_taken_out_;
  /// The reason of a drain whose caller has not yet counted again.
  std::map<std::string, std::string> may_be_undone_;
  /// The nodes that a patrol or a maintenance has drained, as their health checks have seen. False while a
  /// health check has not yet seen that the reason was replaced.
  std::map<std::string, bool> waits_for_retest_;
  std::vector<std::string> log_;
  std::string broken_;
};

}  // namespace gpuvet::test
