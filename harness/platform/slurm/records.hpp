// What scontrol prints. Its text is the one form that every release from 22.05 has; its JSON is not.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpuvet {

struct SlurmNode {
  std::string name;
  /// "IDLE+DRAIN".
  std::string state;
  /// Without the note of who set it, and when.
  std::string reason;
  std::vector<std::string> partitions;
  /// As configured, of all types together. Under MIG these are instances.
  int gpus = 0;
  /// Those whose type does not name another vendor's product.
  int nvidia_gpus = 0;
  /// Without a type, a GRES may be any vendor's.
  bool has_gpu_type = false;
  /// In seconds since 1970, or 0.
  std::int64_t booted = 0;
  std::int64_t reason_set = 0;
  /// What `scontrol reboot` makes of it after the boot: "RESUME", "DOWN". Empty if that leaves a drain alone.
  std::string next_state;

  [[nodiscard]] bool is(std::string_view flag) const;
  /// No job will start until an administrator acts.
  [[nodiscard]] bool is_out_of_service() const;
  /// It is rebooting, and Slurm will lift its drain when it is back.
  [[nodiscard]] bool resumes_after_reboot() const;
  /// It runs no job, is switched on, and no waiting job is planned for it. It may be in a reservation.
  [[nodiscard]] bool is_idle() const;
  /// "IDLE+DRAIN (bad fan)".
  [[nodiscard]] std::string describe_state() const;
};

/// From `scontrol show node`, with or without --oneliner.
std::vector<SlurmNode> parse_nodes(const std::string& text);

struct JobOnNode {
  /// False for a job whose nodes are all elsewhere.
  bool is_here = false;
  /// Places in slurmd's list of GPUs. A GPU of which the job has shards or an MPS share counts.
  std::vector<int> gpu_indices;
};

/// From `scontrol show job -d`. Nothing if it tells no node's share, or counts GPUs without saying which.
std::optional<JobOnNode> parse_job_on_node(const std::string& text, const std::string& node);

/// From `scontrol show step`: the steps that have a number, unlike "123.batch" and "123.extern".
std::vector<std::string> parse_srun_steps(const std::string& text);

/// In seconds since 1970, from that number or from a local time such as "2026-10-04T09:30:00". Otherwise 0.
std::int64_t parse_slurm_time(const std::string& text);

/// Its epilog has ended too.
bool has_job_ended(const std::string& state);

struct JobRecord {
  /// Each task of an array has a number of its own.
  std::string id;
  /// "FAILED".
  std::string state;
  /// Why it waits, or why it ended.
  std::string reason;
  int exit_code = 0;
  /// A hostlist.
  std::string nodes;
  /// Where it was started.
  std::string folder;
  /// Its standard output and its standard error, if Slurm tells.
  std::vector<std::string> logs;
  /// In seconds since 1970, or 0.
  std::int64_t started = 0;
  std::int64_t ended = 0;

  [[nodiscard]] bool is_over() const { return has_job_ended(state); }
  /// "job 42 is PENDING (Resources)", "job 42 ended as FAILED on n1, with exit code 1".
  [[nodiscard]] std::string describe() const;
};

/// From `scontrol show job`, and from sacct with JobIDRaw,State,ExitCode,NodeList,WorkDir. Of an array's
/// tasks, each gives the first that failed, or else the first.
std::optional<JobRecord> parse_job(const std::string& text);
std::optional<JobRecord> parse_accounted_job(const std::string& text);

struct Reservation {
  std::string name;
  std::vector<std::string> nodes;
  std::vector<std::string> flags;
  bool is_active = false;
  /// In seconds since 1970. Slurm moves the start to the present when the nodes or the flags change.
  std::int64_t starts = 0;
  std::int64_t ends = 0;
};

/// From `scontrol show reservation NAME`, under SLURM_TIME_FORMAT=%s.
Reservation parse_reservation(const std::string& text);

}  // namespace gpuvet
