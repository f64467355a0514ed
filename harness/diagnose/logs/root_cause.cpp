#include "harness/diagnose/logs/root_cause.hpp"

#include <ranges>

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/model/runtime_remedies.hpp"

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
    excuse_jobs_for_cpus();
    for (auto& match : matches_) {
      if (match.finding.code == codes::container_nvidia_runtime_without_driver) tell_why_no_driver(match);
    }
    tell_why_no_gpu();
    for (auto& match : matches_) {
      if (match.finding.code == codes::driver_too_old) tell_which_driver(match);
    }
    // A job's own mask or cgroup may hide GPUs, and a line that names a lost GPU says more.
    if (const auto& found = known_.listing_contradiction;
        found && (!known_.job_described || found->code != codes::hardware_gpu_missing))
      matches_.push_back({*found, Weight::symptom});
    if (known_.nccl_over_sockets && known_.rdma_adapter) {
      add(codes::network_no_rdma, "NCCL uses sockets between nodes, although the node has an RDMA adapter",
          {known_.nccl_over_sockets, known_.rdma_adapter});
      matches_.back().weight = Weight::vague;
    }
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
      return one.weight >= from && one.weight != Weight::warning && is_one_of(one.finding.code, types);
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

  void excuse_jobs_for_cpus() {
    const auto needs_wish = [](const LogMatch& one) {
      return one.rule != nullptr && one.rule->needs_wish_for_gpu;
    };
    const auto is_other_error = [&](const LogMatch& one) {
      return !needs_wish(one) && one.weight != Weight::warning;
    };
    if (known_.gpu_requested || known_.gpu_listed || known_.gpu_on_bus || known_.launch_with_gpus ||
        known_.looks_for_gpus || std::ranges::any_of(matches_, is_other_error))
      return;
    for (auto& match : matches_ | std::views::filter(needs_wish)) {
      match.weight = Weight::warning;
      match.finding.severity = Severity::warning;
    }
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

  /// Where the message names the CUDA that it needs, the remedy names the driver for that.
  static void tell_which_driver(LogMatch& match) {
    static const Pattern needed{R"(cuda ?>= ?(\d+\.\d+))"};
    static const std::map<std::string, int> first_drivers{
        {"11.0", 450}, {"11.1", 455}, {"11.2", 460}, {"11.3", 465}, {"11.4", 470},
        {"11.5", 495}, {"11.6", 510}, {"11.7", 515}, {"11.8", 520}, {"12.0", 525},
        {"12.1", 530}, {"12.2", 535}, {"12.3", 545}, {"12.4", 550}, {"12.5", 555},
        {"12.6", 560}, {"12.8", 570}, {"12.9", 575}, {"13.0", 580}, {"13.1", 590}};
    auto& found = match.finding;
    std::string cuda;
    if (found.evidence.empty() || !needed.in(found.evidence.front().text, &cuda)) return;
    found.remedy = fmt::format(
        "The image needs CUDA {}. Upgrade the driver{}, or use an image for the CUDA that `nvidia-smi` "
        "shows.",
        cuda, first_drivers.contains(cuda) ? fmt::format(" to {} or later", first_drivers.at(cuda)) : "");
  }

  /// The log shows a container, but not how it was started. CUDA says "too old" when it finds no driver, too.
  void suspect_container() {
    const auto* symptom = find_by(matches_, true, [](const LogMatch& one) {
      return one.weight == Weight::symptom && one.rule != nullptr && !one.rule->unless.empty() &&
             is_one_of(one.finding.code, {codes::driver_too_old, codes::driver_not_loaded});
    });
    if (symptom == nullptr || known_.runtime().empty() || known_.launch_with_gpus || known_.gpu_listed ||
        contains(symptom->finding.evidence.front().text, "was detected"))
      return;
    add(codes::container_gpu_flag_missing,
        "CUDA found no driver that it can use. Likeliest first: the container was started without the GPUs; "
        "or the "
        "host's driver is missing, or older than the image's CUDA",
        {});
    auto& found = matches_.back().finding;
    fit_remedy_to(known_.runtime(), found);
    found.remedy =
        "Run `nvidia-smi` on the host and inside the container. If both work, upgrade the driver or use an "
        "image "
        "for an older CUDA. If only the host's works: " +
        found.remedy;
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
    } else {
      suspect_container();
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
      (is_in_layer_of(code, codes::scheduler_time_limit) &&
       !is_one_of(code, {codes::scheduler_gres_misconfigured, codes::scheduler_plugin_failed})))
    return false;
  if (later.weight == Weight::echo) return true;
  const bool is_same_node =
      may_be_one_part({.node = later.finding.subject.node}, {.node = cause.finding.subject.node});
  return is_same_node && (later.weight > Weight::cause || cause.weight == Weight::root);
}

}  // namespace

std::vector<Finding> rank_causes(std::vector<LogMatch> matches, const LogContext& context) {
  std::erase_if(matches, [&](const LogMatch& one) {
    const auto cleared = context.cleared_until.find(one.rule == nullptr ? "" : one.rule->unless);
    return cleared != context.cleared_until.end() && one.last_order <= cleared->second;
  });
  IndirectCauses{matches, context}.make();
  const auto codes_seen = distinct(mapped(matches, [](const LogMatch& one) { return one.finding.code; }));
  std::erase_if(matches, [&](const LogMatch& one) {
    return one.rule != nullptr && !one.rule->only_with.empty() &&
           std::ranges::none_of(one.rule->only_with,
                                [&](const std::string& code) { return has(codes_seen, code); });
  });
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
  return mapped(kept, [&](const LogMatch& one) {
    auto found = one.finding;
    fit_remedy_to(context.runtime(), found);
    if (one.ranks.size() > 1) found.message += fmt::format(", on {} ranks", one.ranks.size());
    return found;
  });
}

}  // namespace gpuvet
