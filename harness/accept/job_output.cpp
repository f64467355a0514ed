#include "harness/accept/job_output.hpp"

#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/evidence.hpp"
#include "harness/report/files.hpp"
#include "harness/results/sources.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_for_report = 65;
/// A job that went wrong may have written nothing to wait for.
constexpr double seconds_for_report_after_trouble = 2;

void copy_if_there(const fs::path& source, const fs::path& target) {
  if (!path_exists(source)) return;
  fs::create_directories(fs::is_directory(source) ? target : target.parent_path());
  fs::copy(source, target, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
}

/// If gpuvet refused to start, its line stands above srun's.
std::string complaint_suffix(const std::string& log) {
  const auto own =
      filtered(split(log, '\n'), [](const std::string& line) { return line.starts_with("gpuvet: "); });
  return last_line_suffix(own.empty() ? log : own.back());
}

/// The name under which a node's folder is worth keeping, or nothing.
std::string name_for_copy(const fs::path& folder, const std::string& stamp) {
  if (!path_exists(folder / json_file_name)) return {};
  try {
    const auto stored = read_report(folder / json_file_name);
    const auto* report = std::get_if<Report>(&stored);
    if (report != nullptr && report->verdict == Status::inconclusive) return {};
    return report != nullptr && parse_integer<std::uint64_t>(report->job) ? report->job : stamp;
  } catch (const UsageError&) {
    return stamp;
  }
}

std::string stamp_of_now() { return fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(std::time(nullptr))); }

JobOutput report_of_job_in(const fs::path& folder, const std::string& node, const std::string& job) {
  // Listing the folder makes NFS look afresh.
  const auto file = folder / json_file_name;
  if (!has(list_folder(folder).value_or(std::vector<fs::path>{}), file)) return {.gap = "it wrote no report"};
  try {
    require_trust_in(file);
    const auto stored = read_report(file);
    const auto* report = std::get_if<Report>(&stored);
    if (report == nullptr || report->node != node || report->job != job)
      return {.gap = "the report there is not this job's"};
    const bool is_unfinished = has(report->checks, true, &CheckResult::is_unfinished);
    JobOutput output{.started = seconds_since_epoch(report->started).value_or(0),
                     .was_cut_off = is_unfinished && !report->interrupted_by,
                     .is_simulated = report->simulated.has_value()};
    if (is_unfinished && report->verdict != Status::fail) {
      output.gap = "its report is unfinished";
    } else {
      output.report = *report;
    }
    return output;
  } catch (const UsageError& error) {
    return {.gap = std::string{"its report is unusable: "} + error.what()};
  }
}

bool is_trusted_report(const fs::path& file) {
  try {
    require_trust_in(file);
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

}  // namespace

JobOutput job_output_in(const fs::path& folder, const std::string& node, const std::string& job) {
  auto output = report_of_job_in(folder, node, job);
  const auto log = read_file(folder / "job.log");
  output.has_log = log.has_value();
  output.log_tells_of_node_failure = log && contains(*log, "DUE TO NODE FAILURE");
  return output;
}

std::string why_no_result(const JobEnd& end, const std::string& gap, const fs::path& folder) {
  if (end.job.empty()) return end.trouble;
  if (!path_exists(folder / "job.log"))
    return end.trouble.empty() ? "the job left no file; does the node share the folder of --out?"
                               : end.trouble;
  return fmt::format("{}{}{}", end.trouble.empty() ? "" : end.trouble + "; ", gap,
                     complaint_suffix(read_file(folder / "job.log").value_or("")));
}

bool may_still_appear(const JobEnd& end) {
  return !end.job.empty() && !end.was_adopted &&
         end.seconds_ago < (end.trouble.empty() ? seconds_for_report : seconds_for_report_after_trouble);
}

std::map<std::string, NodeResult> earlier_results_in(const fs::path& out) {
  std::map<std::string, NodeResult> results;
  const auto file = out / json_file_name;
  try {
    const auto stored = read_report(file);
    if (!std::holds_alternative<Fleet>(stored)) return results;
    for (auto& node : nodes_of(stored, file)) {
      if (is_trusted_report(node.file)) node.reconcile();
      node.summary.is_kept = true;
      node.summary.change = {};
      results[node.summary.node] = node.summary;
    }
  } catch (const UsageError&) {
    return results;  // A node without an earlier result is simply tested.
  }
  return results;
}

EarlierReports::EarlierReports(fs::path out, const std::map<std::string, NodeResult>& earlier_results)
    : out_{std::move(out)}, earlier_results_{earlier_results}, stamp_{stamp_of_now()} {}

void EarlierReports::expect_pairs_again() {
  stamp_ = stamp_of_now();
  std::erase_if(copies_, [](const auto& entry) { return contains(entry.first, "+"); });
}

void EarlierReports::keep_fleets_report() const {
  copy_if_there(out_ / json_file_name, out_ / earlier_folder_name / "fleets" / stamp_ / json_file_name);
}

void EarlierReports::clear_folder(const std::string& key, bool is_pair, const fs::path& folder) {
  const auto earlier = out_ / earlier_folder_name;
  if (is_pair) {
    // A submission that Slurm puts off comes here again.
    if (copies_.try_emplace(key).second) copy_if_there(folder, earlier / "pairs" / key / stamp_);
  } else if (const auto name = name_for_copy(folder, stamp_); !name.empty()) {
    auto copy = folder_of_node(earlier, key) / name;
    // Job ids start again when a controller loses its state.
    if (path_exists(copy / json_file_name) &&
        read_file(copy / json_file_name) != read_file(folder / json_file_name))
      copy += "-" + stamp_;
    copy_if_there(folder, copy);
    copies_[key] = copy;
  }
  fs::create_directories(folder);
  for (const char* stale : {json_file_name, junit_file_name, html_file_name, "job.log"})
    fs::remove(folder / stale);
}

std::optional<fs::path> EarlierReports::copy_to_restore(const std::string& node) const {
  if (copies_.contains(node)) return copies_.at(node);
  // The command that made the copy may have been stopped or killed.
  const auto result = earlier_results_.find(node);
  if (result == earlier_results_.end()) return std::nullopt;
  const auto copies = list_folder(folder_of_node(out_ / earlier_folder_name, node));
  for (const auto& copy : copies.value_or(std::vector<fs::path>{})) {
    const auto report = report_of_job_in(copy, node, result->second.job).report;
    if (report && report->started == result->second.started) return copy;
  }
  return std::nullopt;
}

bool EarlierReports::restore(const std::string& node) const {
  const auto folder = folder_of_node(out_, node);
  // A job that was cancelled a moment ago may have found a fault, for the next command to read.
  if (!name_for_copy(folder, stamp_).empty()) return false;
  const auto copy = copy_to_restore(node);
  if (copy) copy_if_there(*copy, folder);
  return copy.has_value();
}

}  // namespace gpuvet
