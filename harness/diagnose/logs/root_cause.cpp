#include "harness/diagnose/logs/root_cause.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_quotations = 6;

/// Adds the causes that no one line names.
class IndirectCauses {
 public:
  IndirectCauses(std::vector<LogMatch>& matches, const LogContext& known)
      : matches_{matches}, known_{known} {}

  void make() {
    for (auto& match : matches_) {
      if (match.finding.code == codes::container_nvidia_runtime_without_driver) tell_why_no_driver(match);
    }
    tell_why_no_gpu();
    if (known_.run_with_command && known_.command_not_understood)
      add(codes::container_run_instead_of_exec,
          "`run` gave the command to the image's own program, which did not understand it",
          {known_.run_with_command, known_.command_not_understood});
    if (known_.orphaned_holder)
      add(codes::teardown_leftover_process, "a process whose parent has gone holds GPU memory",
          {known_.orphaned_holder},
          seen({codes::runtime_out_of_memory, codes::runtime_device_busy}) != nullptr);
  }

 private:
  [[nodiscard]] const LogMatch* seen(std::initializer_list<FindingType> types,
                                     Weight from = Weight::root) const {
    return find_by(matches_, true, [&](const LogMatch& one) {
      return one.weight >= from && is_one_of(one.finding.code, types);
    });
  }

  void add(const FindingType& type, const char* message, const std::vector<std::optional<Evidence>>& lines,
           bool is_error = true) {
    LogMatch deduced{finding(type, message), is_error ? Weight::cause : Weight::warning};
    if (!is_error) deduced.finding.severity = Severity::warning;
    for (const auto& line : lines) {
      if (line) deduced.finding.quoting(*line);
    }
    matches_.push_back(deduced);
  }

  /// The runtime says the same on a node that has no GPU, and on one whose driver is broken.
  void tell_why_no_driver(LogMatch& match) const {
    const auto become = [&](const FindingType& type, const char* message) {
      auto better = finding(type, message);
      better.subject = match.finding.subject;
      better.evidence = match.finding.evidence;
      match.finding = better;
    };
    if (known_.gpu_listed && known_.inventory.empty()) {
      become(codes::container_libraries_not_injected,
             "the host has a driver, but NVIDIA's container runtime does not find it");
    } else if (known_.gpu_on_bus || known_.docker_asked_for_gpus) {
      become(codes::driver_not_loaded, "a container asked for GPUs, and the node has no working driver");
    } else if (known_.nvidia_is_default_runtime) {
      match.finding.quoting(*known_.nvidia_is_default_runtime);
      match.weight = Weight::root;
    }
  }

  void tell_why_no_gpu() {
    const bool has_banner = seen({codes::container_gpu_flag_missing}, Weight::symptom) != nullptr;
    const bool lacks_driver = has_banner || seen({codes::driver_not_loaded, codes::driver_too_old,
                                                  codes::container_libraries_not_injected},
                                                 Weight::symptom) != nullptr;
    const bool lacks_device =
        seen({codes::visibility_no_device, codes::framework_no_device}, Weight::symptom) != nullptr;
    // A line that names the trouble needs no guess beside it.
    const auto is_named = [](const LogMatch& one) {
      return one.weight <= Weight::cause && (is_in_layer_of(one.finding.code, codes::driver_not_loaded) ||
                                             is_in_layer_of(one.finding.code, codes::framework_no_device));
    };
    if (std::ranges::any_of(matches_, is_named)) return;

    if (known_.launch_without_gpus && !known_.launch_with_gpus && !known_.nvidia_is_default_runtime &&
        (lacks_driver || lacks_device || known_.no_nvidia_smi)) {
      add(codes::container_gpu_flag_missing, "the container was started without a GPU flag",
          {known_.launch_without_gpus, known_.no_nvidia_smi});
    } else if (known_.job_described && !known_.gpu_requested && !known_.gpu_listed &&
               (lacks_device || lacks_driver)) {
      add(codes::scheduler_no_gpu_allocated, "the job has no GPU in its allocation", {known_.job_described});
    } else if (known_.launch_with_gpus && !known_.launch_without_gpus &&
               (has_banner || seen({codes::driver_not_loaded}, Weight::symptom) != nullptr)) {
      add(codes::container_libraries_not_injected, "the container had a GPU flag, but got no driver",
          {known_.launch_with_gpus});
    }
  }

  std::vector<LogMatch>& matches_;
  const LogContext& known_;
};

void absorb(LogMatch& kept, const LogMatch& other) {
  if (kept.finding.evidence.size() < most_quotations && !other.finding.evidence.empty())
    kept.finding.quoting(other.finding.evidence.front());
}

bool may_be_one_part(const Subject& one, const Subject& other) {
  return (one.node.empty() || other.node.empty() || one.node == other.node) &&
         (!one.gpu || !other.gpu || one.gpu->pci == other.gpu->pci) &&
         (!one.part || !other.part || (one.part->label == other.part->label && one.port == other.port));
}

/// What Slurm did, and that ranks waited in vain, blames no part and is worth telling.
bool only_follows(const LogMatch& later, const LogMatch& cause) {
  const auto& code = later.finding.code;
  if (later.weight == Weight::warning || later.weight == Weight::root) return false;
  if (code == codes::nccl_timeout ||
      (is_in_layer_of(code, codes::scheduler_time_limit) && code != codes::scheduler_gres_misconfigured))
    return false;
  if (later.weight == Weight::echo) return true;
  const bool is_same_node =
      may_be_one_part({.node = later.finding.subject.node}, {.node = cause.finding.subject.node});
  return is_same_node && (later.weight > Weight::cause || cause.weight == Weight::root);
}

}  // namespace

std::vector<Finding> rank_causes(std::vector<LogMatch> matches, const LogContext& context) {
  std::erase_if(matches, [&](const LogMatch& one) {
    const auto cleared = context.cleared_until.find(one.unless);
    return cleared != context.cleared_until.end() && one.last_order <= cleared->second;
  });
  IndirectCauses{matches, context}.make();
  std::ranges::stable_sort(matches, {},
                           [](const LogMatch& one) { return std::pair{one.weight, one.first_order}; });

  std::vector<LogMatch> kept;
  for (const auto& match : matches) {
    auto* same = find_by(kept, true, [&](const LogMatch& one) {
      return may_be_one_part(one.finding.subject, match.finding.subject) &&
             one.finding.code == match.finding.code;
    });
    if (same != nullptr) {
      auto& subject = same->finding.subject;
      if (subject.node.empty()) subject.node = match.finding.subject.node;
      if (!subject.gpu) subject.gpu = match.finding.subject.gpu;
      if (!subject.part)
        std::tie(subject.part, subject.port) =
            std::tie(match.finding.subject.part, match.finding.subject.port);
      same->ranks.insert(match.ranks.begin(), match.ranks.end());
      absorb(*same, match);
    } else if (!kept.empty() && only_follows(match, kept.front())) {
      absorb(kept.front(), match);
    } else {
      kept.push_back(match);
    }
  }
  return mapped(kept, [](const LogMatch& one) {
    auto found = one.finding;
    if (one.ranks.size() > 1) found.message += fmt::format(", on {} ranks", one.ranks.size());
    return found;
  });
}

}  // namespace gpuvet
