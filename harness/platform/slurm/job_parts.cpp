#include "harness/platform/slurm/job_parts.hpp"

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {

std::vector<JobPart> parts_of_job(const Slurm& slurm, const std::string& job) {
  std::string answer;
  try {
    answer = slurm.call({"squeue", "--noheader", "--all", "--states=all", "--jobs=" + job,
                         "--Format=JobArrayID:|,JobID:|,State:|,BatchFlag:|,NodeList:|,Reason:|"});
  } catch (const SlurmError& error) {
    if (!contains(error.what(), "Invalid job id")) throw;
  }
  std::vector<JobPart> parts;
  for (const auto& line : split(answer, '\n')) {
    const auto fields = mapped(split(line, '|'), trim);
    if (fields.size() < 6) continue;
    parts.push_back({.id = fields[0],
                     .number = fields[1],
                     .state = fields[2],
                     .reason = fields[5],
                     .is_batch = fields[3] != "0",
                     .nodes = fields[4]});
  }
  return parts;
}

// Under enable_stepmgr the controller does not know the steps, and only scontrol asks the step manager.
std::vector<std::string> srun_steps_of(const Slurm& slurm, const JobPart& part) {
  try {
    return parse_srun_steps(slurm.call({"scontrol", "--all", "show", "step", part.number}));
  } catch (const SlurmError& error) {
    if (!contains(error.what(), "not found") && !contains(error.what(), "Invalid job id")) throw;
    return {};
  }
}

std::string batch_script_of(const Slurm& slurm, const JobPart& part) {
  return slurm.call({"scontrol", "write", "batch_script", part.number, "-"});
}

}  // namespace gpuvet
