// What a test job leaves in its folder, and how that is kept when a node is tested again.
#pragma once

#include "harness/accept/job_window.hpp"
#include "harness/model/fleet.hpp"

namespace gpuvet {

struct JobOutput {
  std::optional<Report> report;
  /// Why there is none that counts.
  std::string gap;
  /// When the run began, by the node's clock, or 0. An unfinished report tells that too.
  std::int64_t started = 0;
  /// The run neither ended nor got a signal.
  bool was_cut_off = false;
  bool is_simulated = false;
  bool has_log = false;
  bool log_tells_of_node_failure = false;
};

/// An unfinished report counts only if it has already found a fault.
JobOutput job_output_in(const fs::path& folder, const std::string& node, const std::string& job);

/// What Slurm says, then what is missing, then the job's own complaint.
std::string why_no_result(const JobEnd& end, const std::string& gap, const fs::path& folder);

/// NFS may show an old folder for a minute.
bool may_still_appear(const JobEnd& end);

/// By name, each marked as kept. Empty if the folder has no fleet's report that can be read.
std::map<std::string, NodeResult> earlier_results_in(const fs::path& out);

/// No report of a pass or a failure is deleted. It is copied to `earlier/` before a job replaces it. Each
/// function throws std::system_error if the folder cannot be written.
class EarlierReports {
 public:
  /// The results are those of earlier_results_in(), and must outlive this.
  EarlierReports(fs::path out, const std::map<std::string, NodeResult>& earlier_results);

  void keep_fleets_report() const;
  /// The jobs between nodes are to run again in this command, so their reports need new copies.
  void expect_pairs_again();
  /// Just before a job is submitted.
  void clear_folder(const std::string& key, bool is_pair, const fs::path& folder);
  /// For a node whose new job gave no result. Tells whether its folder has its earlier report again.
  bool restore(const std::string& node) const;

 private:
  [[nodiscard]] std::optional<fs::path> copy_to_restore(const std::string& node) const;

  fs::path out_;
  const std::map<std::string, NodeResult>& earlier_results_;
  /// Names this command's part of the copies.
  std::string stamp_;
  /// Where each cleared folder's files went. Empty if they were not worth keeping.
  std::map<std::string, fs::path> copies_;
};

}  // namespace gpuvet
