#include "harness/diagnose/logs/root_cause.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_quotations = 6;

/// Adds the causes that no one line names.
class Deductions {
 public:
  Deductions(std::vector<Sighting>& sightings, const Circumstances& known)
      : sightings_{sightings}, known_{known} {}

  void make() {
    for (auto& sighting : sightings_) {
      if (sighting.finding.code == "container.nvidia-runtime-without-driver") tell_why_no_driver(sighting);
    }
    tell_why_no_gpu();
    if (known_.run_with_command && known_.command_not_understood)
      add("container.run-instead-of-exec",
          "`run` gave the command to the image's own program, which did not understand it",
          {known_.run_with_command, known_.command_not_understood});
    if (known_.orphaned_holder)
      add("teardown.leftover-process", "a process whose parent has gone holds GPU memory",
          {known_.orphaned_holder}, seen({"runtime.out-of-memory", "runtime.device-busy"}) != nullptr);
  }

 private:
  [[nodiscard]] const Sighting* seen(const std::vector<std::string>& codes,
                                     Weight from = Weight::root) const {
    return find_by(sightings_, true,
                   [&](const Sighting& one) { return one.weight >= from && has(codes, one.finding.code); });
  }

  void add(const char* code, const char* message, const std::vector<std::optional<Evidence>>& lines,
           bool is_error = true) {
    Sighting deduced{finding(code, message), is_error ? Weight::cause : Weight::warning};
    if (!is_error) deduced.finding.severity = Severity::warning;
    for (const auto& line : lines) {
      if (line) deduced.finding.quoting(*line);
    }
    sightings_.push_back(deduced);
  }

  /// The runtime says the same on a node that has no GPU, and on one whose driver is broken.
  void tell_why_no_driver(Sighting& sighting) const {
    const auto become = [&](const char* code, const char* message) {
      auto better = finding(code, message);
      better.subject = sighting.finding.subject;
      better.evidence = sighting.finding.evidence;
      sighting.finding = better;
    };
    if (known_.gpu_listed && known_.inventory.empty()) {
      become("container.libraries-not-injected",
             "the host has a driver, but NVIDIA's container runtime does not find it");
    } else if (known_.gpu_on_bus || known_.docker_asked_for_gpus) {
      become("driver.not-loaded", "a container asked for GPUs, and the node has no working driver");
    } else if (known_.nvidia_is_default_runtime) {
      sighting.finding.quoting(*known_.nvidia_is_default_runtime);
      sighting.weight = Weight::root;
    }
  }

  void tell_why_no_gpu() {
    const bool has_banner = seen({"container.gpu-flag-missing"}, Weight::symptom) != nullptr;
    const bool lacks_driver =
        has_banner || seen({"driver.not-loaded", "driver.too-old", "container.libraries-not-injected"},
                           Weight::symptom) != nullptr;
    const bool lacks_device =
        seen({"visibility.no-device", "framework.no-device"}, Weight::symptom) != nullptr;
    // A line that names the trouble needs no guess beside it.
    const auto is_named = [](const Sighting& one) {
      return one.weight <= Weight::cause &&
             (one.finding.code.starts_with("driver.") || one.finding.code.starts_with("framework."));
    };
    if (std::ranges::any_of(sightings_, is_named)) return;

    if (known_.launch_without_gpus && !known_.launch_with_gpus && !known_.nvidia_is_default_runtime &&
        (lacks_driver || lacks_device || known_.no_nvidia_smi)) {
      add("container.gpu-flag-missing", "the container was started without a GPU flag",
          {known_.launch_without_gpus, known_.no_nvidia_smi});
    } else if (known_.job_described && !known_.gpu_requested && !known_.gpu_listed &&
               (lacks_device || lacks_driver)) {
      add("scheduler.no-gpu-allocated", "the job has no GPU in its allocation", {known_.job_described});
    } else if (known_.launch_with_gpus && !known_.launch_without_gpus &&
               (has_banner || seen({"driver.not-loaded"}, Weight::symptom) != nullptr)) {
      add("container.libraries-not-injected", "the container had a GPU flag, but got no driver",
          {known_.launch_with_gpus});
    }
  }

  std::vector<Sighting>& sightings_;
  const Circumstances& known_;
};

void absorb(Sighting& kept, const Sighting& other) {
  if (kept.finding.evidence.size() < most_quotations && !other.finding.evidence.empty())
    kept.finding.quoting(other.finding.evidence.front());
}

bool may_be_one_part(const Subject& one, const Subject& other) {
  return (one.node.empty() || other.node.empty() || one.node == other.node) &&
         (!one.gpu || !other.gpu || one.gpu->pci == other.gpu->pci);
}

/// What Slurm did, and that ranks waited in vain, blames no part and is worth telling.
bool only_follows(const Sighting& later, const Sighting& cause) {
  const auto& code = later.finding.code;
  if (later.weight == Weight::warning || later.weight == Weight::root) return false;
  if (code == "nccl.timeout" || (code.starts_with("scheduler.") && code != "scheduler.gres-misconfigured"))
    return false;
  if (later.weight == Weight::echo) return true;
  const bool is_same_node =
      may_be_one_part({.node = later.finding.subject.node}, {.node = cause.finding.subject.node});
  return is_same_node && (later.weight > Weight::cause || cause.weight == Weight::root);
}

}  // namespace

std::vector<Finding> weigh(std::vector<Sighting> sightings, const Circumstances& circumstances) {
  std::erase_if(sightings, [&](const Sighting& one) {
    const auto cleared = circumstances.cleared_until.find(one.unless);
    return cleared != circumstances.cleared_until.end() && one.last_order <= cleared->second;
  });
  Deductions{sightings, circumstances}.make();
  std::ranges::stable_sort(sightings, {},
                           [](const Sighting& one) { return std::pair{one.weight, one.first_order}; });

  std::vector<Sighting> kept;
  for (const auto& sighting : sightings) {
    auto* same = find_by(kept, true, [&](const Sighting& one) {
      return may_be_one_part(one.finding.subject, sighting.finding.subject) &&
             one.finding.code == sighting.finding.code;
    });
    if (same != nullptr) {
      auto& subject = same->finding.subject;
      if (subject.node.empty()) subject.node = sighting.finding.subject.node;
      if (!subject.gpu) subject.gpu = sighting.finding.subject.gpu;
      same->ranks.insert(sighting.ranks.begin(), sighting.ranks.end());
      absorb(*same, sighting);
    } else if (!kept.empty() && only_follows(sighting, kept.front())) {
      absorb(kept.front(), sighting);
    } else {
      kept.push_back(sighting);
    }
  }
  return each(kept, [](const Sighting& one) {
    auto found = one.finding;
    if (one.ranks.size() > 1) found.message += fmt::format(", on {} ranks", one.ranks.size());
    return found;
  });
}

}  // namespace gpuvet
