#include "harness/jobs/watched_job.hpp"

#include <fmt/format.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {

WatchedJob::WatchedJob(std::string id, Interruption& interruption, Narrator narrate)
    : id_{std::move(id)}, interruption_{interruption}, narrate_{std::move(narrate)} {}

void WatchedJob::look() {
  parts_ = parts_of_job(slurm(), id_);
  for (const auto& part : parts_) {
    for (const auto& name : expand_hostlist(part.nodes)) nodes_.insert(name);
  }
}

std::string WatchedJob::state_of(const JobPart& part) const {
  const auto* now = find_by(parts_, part.id, &JobPart::id);
  return now == nullptr ? "" : now->state;
}

bool WatchedJob::still_runs(const JobPart& part) const {
  const auto* now = find_by(parts_, part.id, &JobPart::id);
  return now != nullptr && now->is_running();
}

bool WatchedJob::is_ending() const { return std::ranges::all_of(parts_, &JobPart::is_ending); }

std::string WatchedJob::nodes() const { return compress_hostlist({nodes_.begin(), nodes_.end()}); }

std::vector<std::string> WatchedJob::steps_of(const JobPart& part) const {
  // A step's name can hold what looks like another job's step.
  return filtered(srun_steps_of(slurm(), part), [&](const std::string& step) {
    const auto job = step.substr(0, step.find('.'));
    return job == part.number || has(parts_, job, &JobPart::id);
  });
}

void WatchedJob::send(std::vector<std::string> arguments, const std::string& why,
                      const std::string& answers) {
  arguments.insert(arguments.begin(), "scancel");
  for (const auto deadline = deadline_in(longest_silence);;) {
    try {
      Slurm{}.call(arguments, answers);
      return tell(fmt::format("sent `{}`: {}", shell_line(arguments), why));
    } catch (const SlurmError& error) {
      if (!error.is_unanswered()) {
        if (has_ended_first(arguments)) return;
        throw;
      }
      if (has_passed(deadline) || interruption_.sleep_until(deadline_in(1))) throw;
      tell(fmt::format("{}; trying again", error.what()));
    }
  }
}

bool WatchedJob::has_ended_first(const std::vector<std::string>& named) {
  parts_ = parts_of_job(Slurm{}, id_);
  const auto is_named_and_ending = [&](const JobPart& part) {
    return has(named, part.id) && part.is_ending();
  };
  return is_ending() || std::ranges::any_of(parts_, is_named_and_ending);
}

// A controller that does not answer for a while is no reason to leave the job half cancelled.
bool WatchedJob::await(Deadline deadline, const std::function<bool()>& condition) {
  for (const auto start = Clock::now();;) {
    const bool is_late = has_passed(deadline);
    try {
      look();
      if (condition()) return true;
    } catch (const SlurmError& error) {
      if (!is_interrupted()) tell(error.what());
    }
    if (is_late || interruption_.sleep_until(std::min(deadline, deadline_in(polling_pause(start)))))
      return false;
  }
}

}  // namespace gpuvet
