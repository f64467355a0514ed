// The supervisor's view of the workers of one mode.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "harness/base/process/child.hpp"
#include "harness/judge/work_errors.hpp"
#include "harness/run/pause_watch.hpp"

namespace gpuvet {

/// What a missed deadline comes to after a pause.
WorkError excused_by_pause(const std::string& reason);

/// The supervisor's handle on one coordinator and its workers. It keeps their deadlines.
class WorkerPool {
 public:
  struct Worker {
    std::size_t id = 0;
    std::deque<Message> messages;
    bool is_over = false;
    /// It waits to be told more, and has no deadline meanwhile.
    bool is_idle = false;

    /// Why it did not end in order, if it did not.
    [[nodiscard]] std::optional<WorkError> error(const Activity& activity) const;

    double allowed_seconds = 0;
    Deadline deadline;
    bool timed_out = false;
    /// The run, or one of this pool's processes, was stopped from outside meanwhile.
    bool was_paused = false;
    /// Empty if it cannot die, or if the coordinator was lost.
    std::optional<ExitStatus> exit_status;
    std::string output;
  };

  WorkerPool(Command coordinator, fs::path shm_folder, const std::vector<std::string>& temporary_folders = {},
             const std::optional<Command>& clean_up = {});
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  /// Starts a helper. Its time starts anew with each {"began"} that it sends.
  Worker& start(const std::string& role, const Message& task, double allowed_seconds);
  /// Gives an idle worker its next task.
  void tell(Worker& worker, const Message& task, double allowed_seconds);
  /// Takes in what Child::wait_for_news has read, and stops workers that are overdue.
  void update();

  [[nodiscard]] bool is_ready() const { return is_ready_; }
  [[nodiscard]] Child& coordinator() { return coordinator_; }

 private:
  void take(const Message& message);
  void allow_for_pauses();

  Child coordinator_;
  fs::path shm_folder_;
  bool is_ready_ = false;
  bool is_lost_ = false;
  std::deque<Worker> workers_;
  PauseWatch pauses_;
};

}  // namespace gpuvet
