#include "harness/platform/slurm/records.hpp"

#include <fmt/ranges.h>

#include <array>
#include <ctime>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

/// What follows the first `key=` that starts a word.
std::optional<std::string_view> rest_after(std::string_view record, const std::string& key) {
  for (auto at = record.find(key + "="); at != std::string_view::npos; at = record.find(key + "=", at + 1)) {
    if (at == 0 || record[at - 1] == ' ' || record[at - 1] == '\n') return record.substr(at + key.size() + 1);
  }
  return std::nullopt;
}

std::string field_of(std::string_view record, const std::string& key) {
  const auto rest = rest_after(record, key).value_or("");
  const auto value = rest.substr(0, rest.find_first_of(" \r\n"));
  return value == "(null)" ? "" : std::string{value};
}

/// A reason's first line ends with "[user@time]", and further lines are indented beyond the other fields.
std::string reason_of(std::string_view record) {
  const auto lines = split(rest_after(record, "Reason").value_or(""), '\n');
  auto reason = lines.front();
  const auto at_sign = reason.rfind('@', reason.rfind(']'));
  if (const auto stamp = reason.rfind(" [", at_sign); at_sign != std::string::npos)
    reason = reason.substr(0, stamp);
  for (std::size_t next = 1; next < lines.size() && lines[next].starts_with("       "); ++next)
    reason += "\n" + trim(lines[next]);
  return trim(reason);
}

std::int64_t time_of_reason(std::string_view record) {
  const auto line = split(rest_after(record, "Reason").value_or(""), '\n').front();
  const auto end = line.rfind(']');
  const auto at_sign = line.rfind('@', end);
  return at_sign == std::string::npos ? 0 : parse_slurm_time(line.substr(at_sign + 1, end - at_sign - 1));
}

bool names_another_vendor(const std::string& gres_type) {
  constexpr auto marks =
      std::to_array<std::string_view>({"amd", "instinct", "radeon", "gfx", "intel", "pvc", "max1", "gaudi"});
  const auto type = to_lower(gres_type);
  const bool is_instinct = type.starts_with("mi") && parse_integer<int>(type.substr(2, 2));
  return is_instinct ||
         std::ranges::any_of(marks, [&](std::string_view mark) { return contains(type, mark); });
}

SlurmNode parse_node(std::string_view record) {
  SlurmNode node{.name = field_of(record, "NodeName"),
                 .state = field_of(record, "State"),
                 .reason = reason_of(record),
                 .partitions = split_list(field_of(record, "Partitions")),
                 .booted = parse_integer<std::int64_t>(field_of(record, "BootTime")).value_or(0),
                 .reason_set = time_of_reason(record),
                 .next_state = field_of(record.substr(0, record.find(" Reason=")), "NextState")};
  // gpu, gpu:4, gpu:a100:4(S:0-1)
  for (const auto& gres : split_list(field_of(record, "Gres"))) {
    const auto parts = split(gres.substr(0, gres.find('(')), ':');
    if (parts.front() != "gpu") continue;
    const int count = parse_integer<int>(parts.back()).value_or(1);
    node.gpus += count;
    if (parts.size() > (parse_integer<int>(parts.back()) ? 2U : 1U)) node.has_gpu_type = true;
    if (parts.size() < 2 || !names_another_vendor(parts[1])) node.nvidia_gpus += count;
  }
  return node;
}

/// gpu:a100:2(IDX:0,3), gpu(CNT:2), shard:2(2/8,0/8)
std::optional<std::vector<int>> indices_in(const std::string& gres) {
  const auto name = gres.substr(0, gres.find_first_of(":("));
  if (name != "gpu" && name != "shard" && name != "mps") return std::vector<int>{};
  const auto open = gres.find('(');
  if (open == std::string::npos || !gres.ends_with(')')) return std::nullopt;
  const auto detail = gres.substr(open + 1, gres.size() - open - 2);
  if (detail == "IDX:" || detail == "IDX:N/A" || detail == "CNT:0") return std::vector<int>{};
  if (detail.starts_with("IDX:")) return parse_indices(detail.substr(4));
  if (!contains(detail, "/")) return std::nullopt;
  std::vector<int> indices;
  for (int index = 0; const auto& share : split(detail, ',')) {
    if (!share.starts_with("0/")) indices.push_back(index);
    ++index;
  }
  return indices;
}

/// For a field that has a line to itself, and may hold blanks.
std::string whole_line_of(const std::string& record, const std::string& key) {
  return value_after(record, "   " + key + "=").value_or("");
}

/// "1:0", where the second number is a signal.
int exit_code_in(const std::string& text) { return parse_integer<int>(split(text, ':').front()).value_or(0); }

std::optional<JobRecord> first_that_failed(const std::vector<JobRecord>& jobs) {
  if (jobs.empty()) return std::nullopt;
  const auto* failed =
      find_by(jobs, true, [](const JobRecord& job) { return job.is_over() && job.state != "COMPLETED"; });
  return failed == nullptr ? jobs.front() : *failed;
}

}  // namespace

std::int64_t parse_slurm_time(const std::string& text) {
  if (const auto seconds = parse_integer<std::int64_t>(text)) return *seconds;
  std::tm parts{.tm_isdst = -1};
  return strptime(text.c_str(), "%FT%T", &parts) == nullptr ? 0 : std::mktime(&parts);
}

bool has_job_ended(const std::string& state) {
  constexpr auto endings =
      std::to_array<std::string_view>({"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL",
                                       "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REVOKED"});
  return has(endings, state);
}

std::string JobRecord::describe() const {
  const auto where = nodes.empty() ? "" : " on " + nodes;
  if (is_over()) return fmt::format("job {} ended as {}{}, with exit code {}", id, state, where, exit_code);
  return fmt::format("job {} is {}{}{}", id, state, where,
                     reason.empty() || reason == "None" ? "" : " (" + reason + ")");
}

std::optional<JobRecord> parse_job(const std::string& text) {
  std::vector<JobRecord> jobs;
  for (auto start = text.find("JobId="); start != std::string::npos;) {
    const auto end = text.find("\n\nJobId=", start);
    const auto record = text.substr(start, end - start);
    // The first line ends with the job's name, which is free text.
    const auto fields = record.substr(std::min(record.find('\n'), record.size()));
    jobs.push_back({.id = field_of(record, "JobId"),
                    .state = field_of(fields, "JobState"),
                    .reason = field_of(fields, "Reason"),
                    .exit_code = exit_code_in(field_of(fields, "ExitCode")),
                    .nodes = field_of(fields, "NodeList"),
                    .folder = whole_line_of(fields, "WorkDir"),
                    .logs = {whole_line_of(fields, "StdOut"), whole_line_of(fields, "StdErr")},
                    .started = parse_slurm_time(field_of(fields, "StartTime")),
                    .ended = parse_slurm_time(field_of(fields, "EndTime"))});
    start = end == std::string::npos ? end : end + 2;
  }
  return first_that_failed(jobs);
}

std::optional<JobRecord> parse_accounted_job(const std::string& text) {
  std::vector<JobRecord> jobs;
  for (const auto& line : split(text, '\n')) {
    const auto fields = split(line, '|');
    if (fields.size() < 5) continue;
    // "CANCELLED by 1000".
    jobs.push_back({.id = fields[0],
                    .state = split(fields[1], ' ').front(),
                    .exit_code = exit_code_in(fields[2]),
                    .nodes = fields[3] == "None assigned" ? "" : fields[3],
                    .folder = fmt::to_string(fmt::join(fields | std::views::drop(4), "|"))});
  }
  return first_that_failed(jobs);
}

bool SlurmNode::is(std::string_view flag) const { return has(split(state, '+'), flag); }

bool SlurmNode::is_out_of_service() const {
  return std::ranges::any_of(std::array{"DOWN", "DRAIN", "FAIL", "FUTURE", "INVALID_REG"},
                             [&](const char* flag) { return is(flag); });
}

bool SlurmNode::resumes_after_reboot() const {
  return is("REBOOT_ISSUED") && !next_state.empty() && !next_state.starts_with("DOWN");
}

bool SlurmNode::is_idle() const {
  constexpr auto harmless = std::to_array<std::string_view>(
      {"IDLE", "CLOUD", "DYNAMIC", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "RESERVED", "MAINTENANCE"});
  return is("IDLE") &&
         std::ranges::all_of(split(state, '+'), [&](const auto& flag) { return has(harmless, flag); });
}

std::string SlurmNode::describe_state() const { return reason.empty() ? state : state + " (" + reason + ")"; }

std::vector<SlurmNode> parse_nodes(const std::string& text) {
  std::vector<SlurmNode> nodes;
  for (auto start = text.find("NodeName="); start != std::string::npos;) {
    const auto end = text.find("\nNodeName=", start);
    nodes.push_back(parse_node(std::string_view{text}.substr(start, end - start)));
    start = end == std::string::npos ? end : end + 1;
  }
  return nodes;
}

std::optional<JobOnNode> parse_job_on_node(const std::string& text, const std::string& node) {
  std::optional<JobOnNode> job;
  for (const auto& line : split(text, '\n')) {
    if (!trim(line).starts_with("Nodes=") || !contains(line, " CPU_IDs=")) continue;
    if (!job) job.emplace();
    if (!has(expand_hostlist(field_of(line, "Nodes")), node)) continue;
    job->is_here = true;
    for (const auto& gres : split_list(field_of(line, "GRES") + field_of(line, "GRES_IDX"))) {
      const auto indices = indices_in(gres);
      if (!indices) return std::nullopt;
      append(job->gpu_indices, *indices);
    }
    std::ranges::sort(job->gpu_indices);
    break;
  }
  return job;
}

std::vector<std::string> parse_srun_steps(const std::string& text) {
  std::vector<std::string> steps;
  for (const auto& line : split(text, '\n')) {
    if (!line.starts_with("StepId=")) continue;
    const auto step = field_of(line, "StepId");
    const auto dot = step.find('.');
    if (dot != std::string::npos && parse_integer<int>(step.substr(dot + 1, 1))) steps.push_back(step);
  }
  return steps;
}

Reservation parse_reservation(const std::string& text) {
  return {.name = field_of(text, "ReservationName"),
          .nodes = expand_hostlist(field_of(text, "Nodes")),
          .flags = split_list(field_of(text, "Flags")),
          .is_active = field_of(text, "State") == "ACTIVE",
          .starts = parse_integer<std::int64_t>(field_of(text, "StartTime")).value_or(0),
          .ends = parse_integer<std::int64_t>(field_of(text, "EndTime")).value_or(0)};
}

}  // namespace gpuvet
