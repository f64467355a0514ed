#include "harness/run/plan.hpp"

#include <fmt/format.h>

#include <map>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

constexpr int most_gpus = 32;
constexpr int most_instances = 56;

bool applies_in(Modes modes, Mode mode) {
  return modes == Modes::all || (modes == Modes::host) == (mode == Mode::host);
}

bool is_planned(const CheckSpec& spec, Mode mode, const RunOptions& options) {
  if (spec.level > options.level || !applies_in(spec.modes, mode)) return false;
  if (spec.occasion == Occasion::whole_node) return options.whole_node;
  if (spec.occasion == Occasion::multinode) return !options.meeting.folder.empty();
  if (spec.occasion != Occasion::user_command) return true;
  return !options.command.words.empty() && (mode != Mode::host || options.container_modes().empty());
}

/// The circle method: each round pairs off all GPUs, or all but one.
std::vector<std::pair<std::size_t, std::size_t>> tournament(std::size_t players) {
  const std::size_t rounds = players - 1 + (players % 2);
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t round = 0; round < rounds; ++round) {
    if (rounds < players) pairs.emplace_back(round, rounds);
    for (std::size_t step = 1; step <= rounds / 2; ++step) {
      pairs.emplace_back(std::minmax((round + step) % rounds, (round + rounds - step) % rounds));
    }
  }
  return pairs;
}

Plan instances_of(const RegisteredCheck& check, Mode mode, const std::vector<Gpu>& gpus) {
  const CheckSpec& spec = check.spec;
  Plan instances;
  const auto add = [&](const std::string& part, std::vector<Gpu> own,
                       const std::string& batch) -> PlannedCheck& {
    // A site's check has a worker to itself, for its own deadline and its own crashes.
    const auto worker = spec.sites_advice ? check.family + batch : batch;
    return instances.emplace_back(
        PlannedCheck{.assignment = {check.family + (part.empty() ? "" : "/" + part), std::move(own)},
                     .mode = mode,
                     .spec = &spec,
                     .needs = spec.needs,
                     .batch = spec.work == Work::judging ? "judging" : worker});
  };
  if (spec.scope == Scope::gpu) {
    for (const auto& gpu : gpus) add(gpu.label, {gpu}, gpu.label);
  } else if (spec.scope == Scope::ordered_pair && !why_no_peers(gpus)) {
    for (const auto& [low, high] : tournament(gpus.size())) {
      const auto forward = gpus[low].label + "_" + gpus[high].label;
      add(forward, {gpus[low], gpus[high]}, forward);
      add(gpus[high].label + "_" + gpus[low].label, {gpus[high], gpus[low]}, forward);
    }
  }
  for (const auto& variant : spec.variants) {
    if (!applies_in(variant.modes, mode)) continue;
    auto& instance = add(variant.name, {}, check.family + variant.name);
    instance.variant = &variant;
    append(instance.needs, variant.needs);
  }
  // A check that has no part here still appears once, to say why.
  if (instances.empty()) add("", {}, "node");
  return instances;
}

bool is_selected(const PlannedCheck& check, const RunOptions& options) {
  const auto& name = check.assignment.name;
  if (check.spec->occasion != Occasion::on_request) {
    return options.only.empty() || any_glob_matches(options.only, name) ||
           any_glob_matches(options.required, name);
  }
  const auto requests = [&](const std::string& glob) {
    return to_lower(glob).starts_with(suite_of(name)) && glob_matches(glob, name);
  };
  return std::ranges::any_of(options.only, requests) || std::ranges::any_of(options.required, requests);
}

/// Neighbours stay together, since bridges join them.
void share_out_gpus(Plan& plan, const std::vector<Gpu>& gpus) {
  std::map<std::pair<Mode, std::string>, std::vector<PlannedCheck*>> teams;
  for (auto& check : plan) {
    if (check.is_selected && check.variant != nullptr)
      teams[{check.mode, check.variant->team}].push_back(&check);
  }
  for (const auto& [name, team] : teams) {
    if (gpus.size() < team.size() * team.front()->variant->fewest_gpus) continue;
    for (std::size_t index = 0; index < gpus.size(); ++index)
      team[index * team.size() / gpus.size()]->assignment.gpus.push_back(gpus[index]);
  }
}

bool share_a_gpu(const PlannedCheck& one, const PlannedCheck& other) {
  const auto& gpus = one.assignment.gpus;
  return gpus.empty() || other.assignment.gpus.empty() ||
         without(gpus, other.assignment.gpus).size() < gpus.size();
}

bool rests_on(const PlannedCheck& check, const PlannedCheck& lower) {
  const Stage stage = lower.spec->stage;
  // What the host's passive checks find is true in every container as well.
  // So is whatever slows the host down.
  const bool is_of_node = stage <= Stage::occupancy || (check.is_timed() && stage < check.spec->stage);
  if (lower.mode != check.mode && (lower.mode != Mode::host || !is_of_node)) return false;
  if (lower.is_timed() && (!check.is_timed() || stage == check.spec->stage)) return false;
  const Stage highest = check.spec->work == Work::judging ? Stage::visibility : Stage::kernel;
  const bool is_below = stage <= highest && (stage < check.spec->stage || lower.mode != check.mode);
  return (is_below || any_glob_matches(check.needs, lower.assignment.name)) && share_a_gpu(check, lower);
}

}  // namespace

void PlannedCheck::settle(const Setback& setback, double seconds) {
  result = {.name = assignment.name,
            .mode = mode,
            .status = setback.status,
            .reason = setback.reason,
            .seconds = seconds};
  if (setback.finding) result->findings.push_back(*setback.finding);
}

void PlannedCheck::add_sites_advice() {
  if (!spec->sites_advice || !result || result->status != Status::fail) return;
  const auto& [action, remedy] = *spec->sites_advice;
  if (result->findings.empty()) {
    auto code = to_lower(family_of(assignment.name));
    std::ranges::replace(code, '_', '-');
    auto& found = result->findings.emplace_back(
        Finding{.code = code, .message = result->reason, .action = action, .remedy = remedy});
    if (!assignment.gpus.empty()) found.on(assignment.gpus.front());
  }
  for (auto& found : result->findings) {
    if (found.code == "runtime.hang" || found.code == "runtime.crash") found.advising(action, remedy);
  }
}

void PlannedCheck::settle_as_blocked_by(const CheckResult& cause) {
  was_blocked = true;
  settle({.status = cause.status == Status::inconclusive ? Status::inconclusive : Status::skip,
          .reason = fmt::format("blocked by {} ({}): {}", cause.name, cause.mode, cause.reason)});
}

Plan plan_checks(const RunOptions& options, const std::vector<Gpu>& gpus, const std::vector<Gpu>& listed) {
  std::vector modes{Mode::host};
  append(modes, options.container_modes());
  Plan plan;
  for (const Mode mode : modes) {
    for (const auto& check : registered_checks()) {
      if (!is_planned(check.spec, mode, options)) continue;
      append(plan, instances_of(check, mode, gpus.empty() && check.spec.needs_only_nvml ? listed : gpus));
    }
  }
  for (auto& check : plan) check.is_selected = is_selected(check, options);
  // The instances of one GPU share its device file, by which the teardown checks find its holders.
  if (options.level < Level::long_ && !has_mig(gpus)) share_out_gpus(plan, gpus);

  const auto selected = those(plan, &PlannedCheck::is_selected);
  const bool gives_gpus_work = std::ranges::any_of(
      selected, [](const PlannedCheck& check) { return check.spec->work != Work::judging; });
  return those(plan, [&](const PlannedCheck& check) {
    if (check.is_selected || check.spec->stage <= Stage::visibility) return true;
    // Work that breaks a GPU must not pass, whatever was selected.
    if (check.spec->stage == Stage::last_look) return gives_gpus_work;
    return check.spec->stage <= Stage::kernel &&
           std::ranges::any_of(selected, [&](const PlannedCheck& later) { return rests_on(later, check); });
  });
}

std::optional<std::string> example_of(const std::string& glob, const RunOptions& options) {
  std::vector<Gpu> whole;
  std::vector<Gpu> instances;
  for (int position = 0; position < most_gpus; ++position) {
    whole.push_back({.label = fmt::format("gpu{}", position)});
    for (int index = 0; index < most_instances; ++index) {
      instances.push_back({.label = fmt::format("gpu{}_mig{}", position, index), .mig_uuid = "MIG"});
    }
  }
  RunOptions narrowed = options;
  narrowed.only = {glob};
  narrowed.required = {};
  const Mode container = options.container_modes().empty() ? Mode::host : Mode::nv;
  for (const auto& gpus : {whole, instances}) {
    for (const auto& check : registered_checks()) {
      for (const Mode mode : {Mode::host, container}) {
        if (!is_planned(check.spec, mode, options)) continue;
        for (const auto& instance : instances_of(check, mode, gpus)) {
          if (is_selected(instance, narrowed)) return instance.assignment.name;
        }
      }
    }
  }
  return std::nullopt;
}

void require_meaningful_globs(const RunOptions& options) {
  auto globs = options.only;
  append(globs, options.required);
  for (const auto& glob : globs) {
    if (example_of(glob, options)) continue;
    RunOptions widest = options;
    widest.level = Level::long_;
    const char* hint = "--list shows the names";
    if (example_of(glob, widest)) hint = "it needs a higher --level";
    widest.gpu_flag = GpuFlag::both;
    widest.level = options.level;
    if (example_of(glob, widest)) hint = "it needs --image or --gpu-flag";
    throw UsageError{fmt::format("'{}' matches no check; {}", glob, hint)};
  }
}

bool plan_matches(const Plan& plan, const std::string& glob) {
  return std::ranges::any_of(
      plan, [&](const PlannedCheck& check) { return glob_matches(glob, check.assignment.name); });
}

const PlannedCheck* blocker_of(const PlannedCheck& check, const Plan& plan) {
  if (check.spec->needs_only_nvml && !check.assignment.gpus.empty()) return nullptr;
  for (const auto& lower : plan) {
    if (!lower.result || lower.was_blocked || lower.result->status == Status::pass) continue;
    // A mode that --gpu-flag auto has set aside is the one skip that nothing can get past.
    if (lower.result->status == Status::skip && lower.spec->stage != Stage::container_launch) continue;
    if (rests_on(check, lower)) return &lower;
  }
  return nullptr;
}

}  // namespace gpuvet
