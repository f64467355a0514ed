#include "harness/platform/slurm/client.hpp"

#include <fmt/ranges.h>
#include <poll.h>
#include <sys/mman.h>

#include <array>

#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t longest_answer = std::size_t{256} << 20U;
/// The controller has dropped the request, so it is safe to send again.
constexpr const char* request_to_retry = "Rate limit exceeded";
constexpr int milliseconds_before_retry = 1000;

/// Users' preferences would filter or reshape the answers, and a job's variables would pass into the next
/// job.
bool steers_slurm(const std::string& name, const std::string& script) {
  for (const std::string choice : {"account", "partition", "qos", "reservation"}) {
    if (to_lower(name) == "sbatch_" + choice) return contains(script, "\n#SBATCH --" + choice + "=");
  }
  // These say which cluster is meant, and so which job an id names.
  if (name.starts_with("SLURM_CONF") || name == "SLURM_CLUSTERS" || name == "SLURM_JWT") return false;
  constexpr std::array prefixes{"SLURM_", "SLURMD_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SCONTROL_", "SRUN_",
                                "SINFO_", "CUDA_VISIBLE_DEVICES",
                                // Many jobs would write to the one file that these name.
                                "GTEST_OUTPUT", "XML_OUTPUT_FILE"};
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

Descriptor file_in_memory(const std::string& bytes) {
  Descriptor file{checked(memfd_create("slurm", MFD_CLOEXEC), "memfd_create")};
  write_all(file.get(), bytes);
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string complaint_in(const Finished& finished, const std::string& output) {
  auto lines = mapped(split(finished.output.empty() ? output : finished.output, '\n'), trim);
  std::erase(lines, "");
  if (lines.empty()) return finished.status->describe();
  return fmt::format("{:.600}", fmt::to_string(fmt::join(lines, "; ")));
}

}  // namespace

bool SlurmError::is_unanswered() const {
  constexpr std::array phrases{"gave no answer",          "Unable to contact slurm controller",
                               "Socket timed out",        "Zero Bytes were",
                               "temporarily unavailable", "in standby mode",
                               request_to_retry};
  return std::ranges::any_of(phrases, [&](const char* phrase) { return contains(what(), phrase); });
}

// The five reasons run from AssocGrpSubmitJobsLimit to MaxSubmitJobsPerAccount.
bool SlurmError::is_over_submit_limit() const { return contains(what(), "SubmitJob"); }

bool SlurmError::is_denied() const { return contains(what(), "Access/permission denied"); }

std::string Slurm::call(const std::vector<std::string>& words, const std::string& input) const {
  for (const auto deadline = deadline_in(seconds_);;) {
    try {
      return call_once(words, input, deadline);
    } catch (const SlurmError& error) {
      pollfd cancelled{.fd = cancel_, .events = POLLIN};
      if (!contains(error.what(), request_to_retry) || poll(&cancelled, 1, milliseconds_before_retry) > 0 ||
          has_passed(deadline))
        throw;
    }
  }
}

std::string Slurm::call_once(std::vector<std::string> words, const std::string& input,
                             Deadline deadline) const {
  const auto name = words.front();
  const auto program = find_program(name);
  if (!program) throw UsageError{name + " is not on PATH; run this where Slurm's commands are installed"};
  words.front() = *program;

  const auto given = file_in_memory(input);
  const auto answer = file_in_memory("");
  Command command{.words = words, .input = given.get(), .output = answer.get()};
  std::erase_if(command.environment, [&](const auto& entry) { return steers_slurm(entry.first, input); });
  if (name == "scontrol" || name == "sacct") command.environment["SLURM_TIME_FORMAT"] = "%s";

  const auto finished = run_to_end(command, deadline, cancel_);
  if (!finished.status) throw SlurmError{fmt::format("{} gave no answer within {:g} s", name, seconds_)};
  auto output = read_file(fmt::format("/proc/self/fd/{}", answer.get()), longest_answer).value_or("");
  if (!finished.is_success())
    throw SlurmError{fmt::format("{} failed: {}", name, complaint_in(finished, output))};
  return output;
}

SlurmNodes Slurm::nodes(const std::string& hostlist) const {
  std::vector<std::string> words{"scontrol", "--all", "show", "node"};
  if (!hostlist.empty()) words.push_back(hostlist);
  SlurmNodes nodes;
  for (const auto& node : parse_nodes(call(words))) nodes[node.name] = node;
  return nodes;
}

std::vector<QueuedJob> Slurm::jobs(const std::string& selection, bool with_names) const {
  std::vector<QueuedJob> jobs;
  // The name is free text, so it comes last.
  const auto text = call({"squeue", "--noheader", "--all", "--states=all",
                          with_names ? "--format=%i|%T|%r|%N|%j" : "--format=%i|%T|%r|%N|", selection});
  for (const auto& line : split(text, '\n')) {
    if (const auto fields = split(line, '|'); fields.size() >= 5)
      jobs.push_back({fields[0], fields[1], fields[2], fields[3], fields[4]});
  }
  return jobs;
}

Reservation Slurm::reservation(const std::string& name) const {
  return parse_reservation(call({"scontrol", "show", "reservation=" + name}));
}

std::string Slurm::submit(const std::string& script) const {
  // "ID" or "ID;cluster", after whatever a site's wrapper prints.
  const auto answer = trim(call({"sbatch", "--parsable"}, script));
  auto id = split(split(answer, '\n').back(), ';').front();
  if (!parse_integer<std::uint64_t>(id)) throw SlurmError{"sbatch gave no job id: " + answer};
  return id;
}

}  // namespace gpuvet
