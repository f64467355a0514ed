// The one path by which gpuvet drains nodes and returns them to service.
//
// Each change is written into the record and saved before Slurm is asked. Whatever is killed, the next call
// learns from Slurm whether the change was made, and finishes it or undoes it. Slurm cannot count and drain
// in one step, so a drain is provisional until the drains have been counted again. A change that leaves the
// reason's words as they are needs no entry, since Slurm itself shows it to the next call.
#pragma once

#include <functional>

#include "harness/platform/slurm/node_control.hpp"
#include "harness/record/decide.hpp"
#include "harness/record/look.hpp"

namespace gpuvet {

struct NodeCase {
  NodeRecord* record = nullptr;
  Terms terms;

  // What settle() made of it.
  bool was_drained = false;
  bool was_reworded = false;
  bool was_resumed = false;
  /// Set if a reboot was kept from resuming it: its reason.
  std::string held_for;
  bool may_return = false;
  bool is_in_slurm = false;
  /// Set if it has a fault and stays in service: a sentence for the administrator.
  std::string held_back;
};

/// Each function throws SlurmError. What it has done until then is in the records.
class NodeService {
 public:
  /// `save` writes the records to disk, or throws std::system_error. `back_off` waits a random moment after a
  /// drain was undone, and tells whether there is time for another try.
  NodeService(NodeControl& slurm, std::function<void()> save, std::function<bool()> back_off)
      : slurm_{slurm}, save_{std::move(save)}, back_off_{std::move(back_off)} {}

  /// Does what decide() says, until it says nothing more. If the records cannot be saved, it still drains,
  /// but it returns no node and rewords no reason, and throws at the end.
  void settle(std::vector<NodeCase>& cases);

  /// For nodes that a maintenance reservation keeps out of service. settle() ends their tests.
  void resume_for_test(const std::vector<NodeRecord*>& records, std::int64_t now);

 private:
  struct Round {
    std::map<std::string, std::vector<std::string>> drains_by_reason;
    /// Each is drained already, and its record has the new reason.
    std::vector<NodeCase*> reworded;
    /// Reasons by node.
    std::map<std::string, std::string> holds;
    std::vector<std::string> undone;
    std::vector<NodeCase*> resumed;
    bool has_news = false;

    [[nodiscard]] bool changes_nothing() const {
      return drains_by_reason.empty() && reworded.empty() && holds.empty() && undone.empty() &&
             resumed.empty();
    }
  };

  static void plan(NodeCase& one, SlurmNode& node, DrainCounts& counts, bool may_drain, Round& round);
  bool try_to_save();
  void carry_out(Round round, bool is_saved);

  NodeControl& slurm_;
  std::function<void()> save_;
  std::function<bool()> back_off_;
  std::exception_ptr trouble_;
};

}  // namespace gpuvet
