#include "harness/jobs/dependent_jobs.hpp"

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// "12" for "12_3" and for "12+1".
std::string whole_job_of(const std::string& id) { return id.substr(0, id.find_first_of("_+")); }

/// "3" for "12_3". Empty for a job that is no array.
std::string array_task_of(const std::string& id) {
  const auto mark = id.find('_');
  return mark == std::string::npos ? "" : id.substr(mark + 1);
}

bool is_range_of_tasks(const std::string& id) { return contains(id, "["); }

struct DependentJob {
  std::string id;
  std::string dependencies;
  bool is_held = false;
};

std::vector<DependentJob> dependents_among(const std::vector<std::string>& selection, const Slurm& slurm,
                                           const std::vector<JobPart>& parts) {
  std::vector<std::string> words{"squeue", "--noheader", "--all", "--states=PENDING", "--format=%i|%Q|%E"};
  append(words, selection);
  std::vector<DependentJob> jobs;
  for (const auto& line : split(slurm.call(words), '\n')) {
    const auto fields = split(line, '|');
    if (fields.size() < 3 || !contains(fields[2], "after")) continue;
    const auto is_awaited = [&](const JobPart& part) {
      return waits_for_success_of(part, fields[0], fields[2]);
    };
    // A job that is held has the priority 0.
    if (std::ranges::any_of(parts, is_awaited)) jobs.push_back({fields[0], fields[2], fields[1] == "0"});
  }
  return jobs;
}

}  // namespace

bool waits_for_success_of(const JobPart& part, const std::string& id, const std::string& dependencies) {
  // "afterok:12(unfulfilled),aftercorr:13_*(unfulfilled)"
  static const Pattern dependency{R"((afterok|aftercorr):(\d+(?:_(?:\d+|\*))?))"};
  re2::StringPiece rest{dependencies};
  std::string kind;
  std::string awaited;
  while (RE2::FindAndConsume(&rest, dependency.regex(), &kind, &awaited)) {
    const auto whole_job = whole_job_of(part.id);
    if (!has(std::vector{part.id, part.number, whole_job, whole_job + "_*"}, awaited)) continue;
    // With aftercorr, a task waits only for the task of its own number.
    const auto task = array_task_of(id);
    const auto awaited_task = array_task_of(part.id);
    if (kind == "afterok" || task.empty() || awaited_task.empty() || is_range_of_tasks(id) ||
        task == awaited_task)
      return true;
  }
  return false;
}

WaitingJobs jobs_waiting_for(const Slurm& slurm, const std::vector<JobPart>& parts) {
  WaitingJobs waiting;
  for (const auto& job : dependents_among({}, slurm, parts)) {
    if (job.is_held) {
      waiting.held_before.push_back(job.id);
    } else if (!is_range_of_tasks(job.id)) {
      waiting.to_hold.push_back(job.id);
    } else if (contains(job.dependencies, "aftercorr")) {
      for (const auto& task : dependents_among({"--array", "--jobs=" + whole_job_of(job.id)}, slurm, parts)) {
        if (!task.is_held) waiting.to_hold.push_back(task.id);
      }
    } else {
      waiting.to_hold.push_back(whole_job_of(job.id));
    }
  }
  waiting.to_hold = distinct(waiting.to_hold);
  return waiting;
}

}  // namespace gpuvet
