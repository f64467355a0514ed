#include "harness/platform/slurm/process_jobs.hpp"

#include <unistd.h>

#include <array>

#include "harness/base/environment.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// "sEKNKTV3WPV500".
bool is_sluid(std::string_view word) {
  return word.size() == 14 && word.front() == 's' &&
         word.find_first_not_of("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 1) == std::string_view::npos;
}

std::string digits_after(const std::string& text, std::string_view prefix) {
  const auto start = text.find(prefix);
  if (start == std::string::npos) return {};
  const auto rest = text.substr(start + prefix.size());
  return rest.substr(0, rest.find_first_not_of("0123456789"));
}

/// The job in a slurmstepd's title, which is empty if the title has none that we can read. Anyone can take
/// that name, so the process must be root's or ours. In a user namespace, root is whoever owns the first
/// process.
std::optional<std::string> job_of_step(const Process& process) {
  if (process.name != "slurmstepd" ||
      !has(std::array{real_uid_of(1), real_uid_of(getpid())}, real_uid_of(process.pid)))
    return std::nullopt;
  // A child of slurmstepd may have become the job's task since we read its name. Its arguments are no title.
  const auto title = split(read_file(proc_folder(process.pid) / "cmdline").value_or(""), '\0').front();
  return contains(title, "[") ? std::optional{digits_after(title, "[")} : std::nullopt;
}

std::string job_in_cgroups_of(pid_t pid) {
  return job_in_cgroups(read_file(proc_folder(pid) / "cgroup").value_or(""));
}

}  // namespace

// The first such folder counts, since a job's owner may be allowed to make others below it.
std::string job_in_cgroups(const std::string& text) {
  for (const auto& line : split(text, '\n')) {
    const auto folders = split(line, '/');
    bool is_below_slurm = false;
    for (std::size_t index = 1; index < folders.size(); ++index) {
      const auto& folder = folders[index];
      auto job = is_sluid(folder) ? folder : digits_after("/" + folder, "/job_");
      // A cgroup namespace hides the upper folders.
      const bool has_step = index + 1 < folders.size() && folders[index + 1].starts_with("step_");
      if (!job.empty() && (is_below_slurm || has_step)) return job;
      is_below_slurm = is_below_slurm || contains(folder, "slurm");
    }
  }
  return {};
}

ProcessJobs::ProcessJobs(const std::vector<Process>& processes) {
  // By the time of the epilog, the job may have no slurmstepd left to say this.
  const auto our_id = variable("SLURM_JOB_ID");
  if (const auto our_sluid = variable("SLURM_JOB_SLUID"); our_sluid && our_id)
    ids_by_sluid_[*our_sluid] = *our_id;

  std::vector<std::string> jobs;
  for (const auto& process : processes) {
    const auto job = job_of_step(process);
    if (!job) continue;
    jobs.push_back(*job);
    if (const auto name = job_in_cgroups_of(process.pid); is_sluid(name) && !job->empty())
      ids_by_sluid_[name] = *job;
  }
  // Under hidepid, root's processes are missing from /proc, the first of all among them. And a step that we
  // cannot place may be any holder's.
  if (has(processes, 1, &Process::pid) && !has(jobs, "")) running_ = jobs;
}

// The variable comes last, since its owner can set it to anything. A process that escaped its job keeps no
// more.
std::string ProcessJobs::job_of(pid_t pid) const {
  auto by_cgroup = job_in_cgroups_of(pid);
  if (ids_by_sluid_.contains(by_cgroup)) return ids_by_sluid_.at(by_cgroup);
  if (!by_cgroup.empty() && !is_sluid(by_cgroup)) return by_cgroup;
  for (auto ancestor = read_process(pid); ancestor; ancestor = read_process(ancestor->parent)) {
    if (const auto job = job_of_step(*ancestor); job && !job->empty()) return *job;
  }
  if (!by_cgroup.empty()) return by_cgroup;
  const auto environment = '\0' + read_file(proc_folder(pid) / "environ").value_or("");
  return digits_after(environment, std::string{'\0'} + "SLURM_JOB_ID=");
}

}  // namespace gpuvet
