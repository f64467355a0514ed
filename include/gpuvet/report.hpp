// The result model. The terminal, JSON, JUnit, HTML and Prometheus are views of it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpuvet {

enum class Status : std::uint8_t { pass, fail, inconclusive, skip };
enum class Mode : std::uint8_t { host, nv, nvccli, none, enroot, cdi };
enum class Severity : std::uint8_t { error, warning };
enum class Action : std::uint8_t { fix_job, fix_config, resume, reset, reboot, repair };
enum class Level : std::uint8_t { quick, standard, long_ };
/// Whose problem a failure is. `site` is the cluster's set-up, storage or network; `none` means that nothing
/// failed.
enum class Owner : std::uint8_t { node, site, job, none, unknown };

// Their names in a report. fmt finds these functions by itself.
constexpr std::string_view format_as(Status status) {
  return std::array{"pass", "fail", "inconclusive", "skip"}.at(static_cast<std::size_t>(status));
}
constexpr std::string_view format_as(Mode mode) {
  return std::array{"host", "nv", "nvccli", "none", "enroot", "cdi"}.at(static_cast<std::size_t>(mode));
}
constexpr std::string_view format_as(Severity severity) {
  return std::array{"error", "warning"}.at(static_cast<std::size_t>(severity));
}
constexpr std::string_view format_as(Action action) {
  return std::array{"fix-job", "fix-config", "resume", "reset", "reboot", "repair"}.at(
      static_cast<std::size_t>(action));
}
constexpr std::string_view format_as(Level level) {
  return std::array{"quick", "standard", "long"}.at(static_cast<std::size_t>(level));
}

constexpr std::string_view format_as(Owner owner) {
  return std::array{"node", "site", "job", "none", "unknown"}.at(static_cast<std::size_t>(owner));
}

/// A GPU, or a MIG instance of one.
struct Gpu {
  /// "gpu3" or "gpu3_mig1", as it stands in check names.
  std::string label;
  /// The place in PCI order among the node's NVIDIA GPUs, where that can be told.
  std::optional<int> position;
  std::string uuid;
  std::string mig_uuid;
  std::string pci;
  std::string name;
  std::uint64_t memory_bytes = 0;
  std::string vbios;
  /// These three are of the board, where the driver tells them.
  std::string serial;
  std::string part_number;
  /// Its socket on an HGX baseboard: NVML's module id.
  std::optional<int> board_position;

  /// What CUDA_VISIBLE_DEVICES and NVML call it.
  [[nodiscard]] std::string id() const { return mig_uuid.empty() ? uuid : mig_uuid; }
};

/// Any piece of hardware that a check can be run on.
struct Part {
  /// "gpu", "adapter".
  std::string kind;
  /// As it stands in check names.
  std::string label;
  /// What tells it from every other part, in any mode: a UUID or a GUID.
  std::string id;
  std::string pci;
};

struct Subject {
  std::optional<Mode> mode;
  std::optional<Gpu> gpu;
  std::optional<Gpu> peer;
  std::optional<int> link;
  std::optional<int> sm;
  /// These two only in a report that is not about one node alone. `node` may be a hostlist.
  std::string node;
  std::optional<int> rank;
  /// For a part that is no GPU.
  std::optional<Part> part;
  /// Of an adapter.
  std::optional<int> port;
  /// The unit of an SM that computed wrongly: "fp32", "shared-memory".
  std::string unit;
  /// For host.requirement: the key of the site file that is missed, such as "driver".
  std::string requirement;
  /// How many GPUs or ports are missing, or how many keys the node misses.
  std::optional<int> count;
  /// A switch of the network, by its name in Slurm's topology.
  std::string switch_name;
  /// The GPU is also wrong outside the SMs that have a finding of their own. Reports do not store this.
  bool is_apart_from_named_sms = false;
};

struct Evidence {
  /// A path, or the name of a program's output.
  std::string file;
  int line = 0;
  std::string text;
};

struct Counter {
  std::string name;
  std::uint64_t value = 0;
};

/// What is wrong, where, and what to do. `gpuvet catalogue` lists the codes.
struct Finding {
  std::string code;
  Severity severity = Severity::error;
  std::string message;
  Action action = Action::repair;
  std::string remedy;
  Subject subject;
  std::vector<Evidence> evidence;
  /// In a report: every mode in which it was seen. The subject names the first.
  std::vector<Mode> modes;
  /// Lines to put in a configuration file, each after the file's name.
  std::vector<std::string> corrections;
  /// What the driver or the kernel had counted for its part.
  std::vector<Counter> counters;
  /// For an error that the site file turns into a warning: the waiver's reason, and its last day.
  std::string waived;
  std::string waived_until;
  /// In a report: the name of the first check that found it. Reports of 0.1.0 lack it.
  std::string found_by;

  /// As opposed to one of a job or of the configuration. Only such a finding may drain a node.
  [[nodiscard]] bool is_fault_of_node() const {
    return severity == Severity::error && action != Action::fix_job && action != Action::fix_config;
  }

  Finding& on(const Gpu& gpu) {
    subject.gpu = gpu;
    return *this;
  }
  Finding& on_part(const Part& part) {
    subject.part = part;
    return *this;
  }
  Finding& between(const Gpu& gpu, const Gpu& peer) {
    subject.peer = peer;
    return on(gpu);
  }
  Finding& missing(std::size_t parts) {
    subject.count = static_cast<int>(parts);
    return *this;
  }
  /// Replaces the catalogue's advice where the cause is known more exactly.
  Finding& advising(Action needed, std::string advice) {
    action = needed;
    remedy = std::move(advice);
    return *this;
  }
  Finding& quoting(Evidence quotation) {
    evidence.push_back(std::move(quotation));
    return *this;
  }
};

/// What two speeds of one name must share, besides the GPU's model, to be compared.
struct Conditions {
  /// "NVSwitch", "4 NVLinks", "PCIe gen4 x16"; empty within a whole GPU.
  std::string topology;
  /// These two only for a collective.
  int ranks = 0;
  std::uint64_t bytes = 0;

  auto operator<=>(const Conditions&) const = default;
};

struct Measurement {
  std::string name;
  double value = 0;
  std::string unit;
  std::optional<double> max;

  /// The rest is for speeds.
  Conditions conditions;
  std::optional<double> min;
  std::optional<double> expected;
  /// Where `min` comes from: "profile", "siblings", "host", "hardware" or "site". Empty if the speed was not
  /// judged.
  std::string judged_by;
};

/// A GPU at one moment of a sustained load. A value is missing if the driver does not tell it.
struct LoadPoint {
  /// Since the load began.
  double seconds = 0;
  std::optional<double> megahertz;
  std::optional<double> watts;
  std::optional<double> celsius;
};

struct CheckResult {
  std::string name;
  Mode mode = Mode::host;
  Status status = Status::inconclusive;
  std::string reason;
  double seconds = 0;
  std::vector<Measurement> measurements;
  /// Only within a run. Read Report::findings, which gathers them.
  std::vector<Finding> findings;
  /// The name of the check whose result kept this one from running, if any.
  std::string blocked_by;
  /// It gave the GPUs work, and got to a verdict.
  bool used_gpus = false;
  /// The report was written before the run had come to it.
  bool is_unfinished = false;
  /// What a check that failed could not tell, besides.
  std::string open_question;
  std::vector<LoadPoint> timeline;
};

struct Recommendation {
  Mode flag = Mode::nv;
  std::string reason;
  std::string command;
  /// Every flag that would do.
  std::vector<Mode> working;
};

/// What a listing of many nodes' GPUs shows of one.
struct ListedNode {
  std::string node;
  std::size_t gpus = 0;
  std::string model;
};

/// A GPU or a network adapter, and where it sits in the node.
struct PlacedPart {
  Part part;
  std::optional<int> numa_node;
  /// The address of the highest PCIe switch above it, if there is one.
  std::string pcie_switch;
  /// Every bridge above it, the root port first.
  std::vector<std::string> bridges;
  /// "Gen4 x16".
  std::string pcie_link;
  /// "12 NVLinks", "InfiniBand, 200 Gb/s".
  std::string connection;
  /// Where a GPU's NVLinks lead: "NVSwitch", or the labels of other GPUs.
  std::vector<std::string> nvlinks_to;
  /// These two only for an adapter.
  std::string model;
  std::string firmware;
};

/// The line of a log at which a job failed.
struct FailedAt {
  std::string file;
  int line = 0;
  std::string text;
  std::optional<int> rank;
  std::string node;
};

/// The options of a run on which its findings depend, besides the level and the seed.
struct StoredOptions {
  /// These two are full paths.
  std::string site;
  std::string profile;
  std::string runtime;
  std::string image;
  std::vector<std::string> runtime_arguments;
  std::optional<int> expected_gpus;
  std::optional<double> duration;
  std::optional<double> pulse;
  std::optional<double> timeout;
  bool whole_node = false;

  bool operator==(const StoredOptions&) const = default;
};

struct Report {
  Status verdict = Status::inconclusive;
  std::string reason;
  std::string node;
  /// The Slurm job in which it ran, if any.
  std::string job;
  /// Set if the node is simulated. Within a run, it is that node's name.
  std::optional<std::string> simulated;
  std::optional<int> interrupted_by;
  std::string started;
  double seconds = 0;
  Level level = Level::standard;
  /// Only a run of checks has one.
  std::optional<std::uint64_t> seed;
  std::string driver_version;
  std::vector<Gpu> gpus;
  std::vector<CheckResult> checks;
  /// Root cause first.
  std::vector<Finding> findings;
  std::optional<Recommendation> recommendation;
  std::vector<ListedNode> inventory;
  /// More than 1 after --repeat.
  int runs = 1;
  /// The GPUs of the run and the adapters that serve them.
  std::vector<PlacedPart> layout;
  std::string kernel_version;
  /// These two only from `explain` and `guard`.
  std::optional<Owner> owner;
  std::optional<FailedAt> failed_at;
  /// Checks that were not selected, but that ran for those that were, and passed.
  std::vector<CheckResult> checks_below;
  /// From NVML or from the firmware, where it can be read.
  std::string chassis_serial;
  StoredOptions settings;
};

}  // namespace gpuvet
