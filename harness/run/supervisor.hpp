// The process that runs all checks and owns every deadline.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "harness/base/process/signals.hpp"
#include "harness/model/container.hpp"
#include "harness/observe/survey.hpp"
#include "harness/run/container_setup.hpp"
#include "harness/run/gpu_claim.hpp"
#include "harness/run/idle_workers.hpp"
#include "harness/run/plan.hpp"
#include "harness/run/worker_pool.hpp"
#include "harness/run/xid_listener.hpp"

namespace gpuvet {

/// By all that the options know of the node. If so, waivers cannot name its GPUs by their position.
bool lacks_a_gpu(const Snapshot& node, const RunOptions& options);

struct Progress {
  std::size_t done = 0;
  std::size_t total = 0;
  Mode mode = Mode::host;
  std::string doing;
};

/// Conducts one run. It never loads a GPU library: all of that happens in processes that it can lose.
class Supervisor {
 public:
  /// The options must have passed require_meaningful_globs.
  Supervisor(RunOptions options, Interruption& interruption,
             std::function<void(const Progress&)> on_progress);

  /// Returns early on a signal. No process or temporary file of the run is left when it returns or throws.
  void run();
  /// Only looks at the node, and names the checks that run() would report.
  std::vector<std::string> list();

  /// True at any moment: what has not run is inconclusive.
  [[nodiscard]] Report report() const;
  /// After a run that got as far as its checks.
  [[nodiscard]] const Snapshot& host() const { return snapshots_.at(Mode::host); }

 private:
  struct Interrupted {};

  void conduct(const std::function<void()>& work);
  void wait();
  void show(Mode mode, const std::string& doing) const;

  void survey_host();
  void await_our_turn();
  Snapshot survey(Mode mode, const SurveyTask& task);
  void require_matches_on_this_node() const;
  void launch_containers();
  void take_last_look();
  /// Runs the steps of this mode that have a check that is due and has no result yet.
  void run_steps(Mode mode, const std::function<bool(const CheckSpec&)>& is_due);
  void run_step(int step, const WorkOrder& common);
  void excuse_problems(Mode mode, int step);
  void dismiss_idle_workers();
  void add_details(Report& report) const;
  [[nodiscard]] WorkOrder order_for(Mode mode, const Plan& checks) const;
  [[nodiscard]] CheckInputs inputs_for(Mode mode, const Plan& checks) const;

  RunOptions options_;
  Interruption& interruption_;
  std::function<void(const Progress&)> on_progress_;
  std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
  Clock::time_point began_ = Clock::now();
  std::optional<int> interrupted_by_;

  Plan plan_;
  std::vector<Gpu> owned_;
  GpuClaim claim_;
  bool is_contested_ = false;
  std::vector<Profile> profiles_;
  std::optional<XidListener> xid_listener_;
  LastLook last_look_;
  std::map<Mode, Snapshot> snapshots_;
  Container container_;
  std::map<Mode, Launch> launches_;
  std::optional<ContainerSetup> setup_;
  std::map<Mode, WorkerPool> pools_;
  IdleWorkers idle_workers_;
};

}  // namespace gpuvet
