#include "harness/run/plan.hpp"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <map>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/catalogue.hpp"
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

bool joins_health_check(const CheckSpec& spec, const RunOptions& options) {
  return options.is_health_check && (spec.work == Work::without_gpus || spec.role == Role::foundation ||
                                     spec.in_health_check != InHealthCheck::no);
}

bool is_planned(const CheckSpec& spec, Mode mode, const RunOptions& options) {
  if ((spec.level > options.level && !joins_health_check(spec, options)) || !applies_in(spec.modes, mode))
    return false;
  if (spec.in_health_check == InHealthCheck::only && !options.is_health_check) return false;
  if (spec.condition == Precondition::requirements) return !options.rules.requirements.is_empty();
  if (spec.condition == Precondition::whole_node) return options.whole_node;
  if (spec.condition == Precondition::multinode) return !options.rendezvous.folder.empty();
  if (spec.condition != Precondition::user_command) return true;
  return !options.command.words.empty() && (mode != Mode::host || options.container_modes().empty());
}

Plan instances_of(const RegisteredCheck& check, Mode mode, const Hardware& hardware, const NodeRules& rules) {
  const CheckSpec& spec = check.spec;
  if (spec.condition == Precondition::site_command) {
    return mapped(rules.commands, [&](const CommandCheck& command) {
      return PlannedCheck{.assignment = {command.name}, .registered = &check, .batch = command.name};
    });
  }
  Plan instances;
  const auto add = [&](Assignment assignment, const std::string& suffix,
                       const std::string& batch) -> PlannedCheck& {
    assignment.name = check.family + (suffix.empty() ? "" : "/" + suffix);
    // A site's check has a worker to itself, for its own deadline and its own crashes.
    const auto worker = spec.site_remedy ? check.family + batch : batch;
    return instances.emplace_back(PlannedCheck{.assignment = std::move(assignment),
                                               .mode = mode,
                                               .registered = &check,
                                               .batch = spec.work == Work::judging ? "judging" : worker});
  };

  for (const auto& assignment : spec.on == nullptr ? std::vector<Assignment>{} : spec.on(hardware)) {
    const auto labels = mapped(assignment.parts, &Part::label);
    // Both directions of a pair share a worker.
    const auto batch = fmt::to_string(fmt::join(std::set(labels.begin(), labels.end()), "_"));
    add(assignment, assignment.name.empty() ? fmt::to_string(fmt::join(labels, "_")) : assignment.name,
        spec.timing == Timing::together ? check.family : batch);
  }
  for (const auto& variant : spec.variants) {
    if (applies_in(variant.modes, mode))
      add({}, variant.name, check.family + variant.name).variant = &variant;
  }
  // A check that has no part here still appears once, to say why.
  if (instances.empty()) add({}, "", spec.with.empty() ? check.family : spec.with);
  return instances;
}

bool is_selected(const PlannedCheck& check, const RunOptions& options) {
  const auto& name = check.assignment.name;
  if (any_glob_matches(options.skipped, name)) return false;
  if (options.is_health_check) return joins_health_check(check.spec(), options);
  if (check.spec().condition != Precondition::on_request) {
    return options.only.empty() || any_glob_matches(options.only, name) ||
           any_glob_matches(options.required, name);
  }
  const auto requests = [&](const std::string& glob) {
    return to_lower(glob).starts_with(suite_of(name)) && glob_matches(glob, name);
  };
  return std::ranges::any_of(options.only, requests) || std::ranges::any_of(options.required, requests);
}

/// A check that nobody asked for is still tried in the user's own image.
bool is_offered(const PlannedCheck& check, const RunOptions& options) {
  const auto& name = check.assignment.name;
  return check.spec().condition == Precondition::on_request && !options.image.empty() &&
         check.mode != Mode::host && options.only.empty() && !any_glob_matches(options.skipped, name) &&
         !any_glob_matches(options.required, name);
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
      team[index * team.size() / gpus.size()]->assignment.add(gpus[index]);
  }
}

/// Whether a problem of `lower` keeps `check` from running.
bool depends_on(const PlannedCheck& check, const PlannedCheck& lower) {
  // A slow part is no reason to doubt a result, and the speeds of one step are judged together.
  if (lower.is_timed() && (!check.is_timed() || lower.step() == check.step())) return false;
  const bool is_needed = check.registered->all_needs.at(check.variant == nullptr ? "" : check.variant->name)
                             .contains(lower.registered->family);
  const auto& parts = check.assignment.parts;
  if (!parts.empty() && !lower.assignment.parts.empty() && !share_a_part(parts, lower.assignment.parts))
    return false;
  if (lower.mode == check.mode) return is_needed;
  if (lower.mode != Mode::host) return false;

  // No container is started on a host whose foundation has failed.
  if (lower.spec().role == Role::foundation) return true;
  // What the host's passive checks find is true in every container too. So is whatever slows the host down.
  const bool is_passive = lower.spec().role == Role::before_gpu_work && lower.spec().work == Work::judging;
  return is_needed && (is_passive || (check.is_timed() && lower.step() < check.step()));
}

bool runs_despite(const PlannedCheck& check, const PlannedCheck& lower) {
  const auto& findings = lower.result->findings;
  if (!is_problem(lower.result->status) || findings.empty()) return false;
  // What ECC has corrected was right, so it is no reason to doubt a later result.
  const auto was_corrected = [](const Finding& found) { return found.code == codes::hardware_ecc_corrected; };
  if (lower.result->status == Status::fail && std::ranges::all_of(findings, was_corrected)) return true;
  return has(check.spec().runs_despite_wrong_data_in, lower.registered->family) &&
         std::ranges::all_of(findings, [](const Finding& found) {
           return is_one_of(found.code,
                            {codes::hardware_memory, codes::hardware_compute, codes::hardware_ecc_corrected});
         });
}

/// More GPUs and MIG instances than any node has.
std::vector<Hardware> largest_nodes() {
  Hardware whole;
  Hardware instances;
  for (int position = 0; position < most_gpus; ++position) {
    whole.gpus.push_back({.label = fmt::format("gpu{}", position)});
    for (int index = 0; index < most_instances; ++index)
      instances.gpus.push_back({.label = fmt::format("gpu{}_mig{}", position, index), .mig_uuid = "MIG"});
  }
  return {whole, instances};
}

}  // namespace

void PlannedCheck::settle(const Problem& problem, double seconds) {
  result = {.name = assignment.name,
            .mode = mode,
            .status = problem.status,
            .reason = problem.reason,
            .seconds = seconds};
  if (problem.finding) result->findings.push_back(*problem.finding);
}

void PlannedCheck::add_site_remedy() {
  if (!spec().site_remedy || !result || result->status != Status::fail) return;
  const auto& [action, remedy] = *spec().site_remedy;
  if (result->findings.empty()) {
    auto code = to_lower(family_of(assignment.name));
    std::ranges::replace(code, '_', '-');
    auto& found = result->findings.emplace_back(
        Finding{.code = code, .message = result->reason, .action = action, .remedy = remedy});
    if (!assignment.gpus.empty()) found.on(assignment.gpus.front());
  }
  for (auto& found : result->findings) {
    if (found.code == codes::runtime_hang || found.code == codes::runtime_crash)
      found.advising(action, remedy);
  }
}

void PlannedCheck::soften() {
  if (!result || !is_problem(result->status)) return;
  result->status = Status::skip;
  for (auto& found : result->findings) found.severity = Severity::warning;
}

void PlannedCheck::settle_as_blocked_by(const CheckResult& cause) {
  settle({.status = cause.status == Status::inconclusive ? Status::inconclusive : Status::skip,
          .reason = fmt::format("blocked by {} ({}): {}", cause.name, cause.mode, cause.reason)});
  result->blocked_by = cause.name;
}

Plan plan_checks(const RunOptions& options, const Hardware& hardware,
                 const std::vector<RegisteredCheck>& checks) {
  const auto& gpus = hardware.gpus;
  const Hardware known_to_nvml{gpus.empty() ? listed_gpus(hardware.snapshot) : gpus, hardware.snapshot};
  std::vector modes{Mode::host};
  append(modes, options.container_modes());
  Plan plan;
  for (const Mode mode : modes) {
    for (const auto& check : checks) {
      if (!is_planned(check.spec, mode, options)) continue;
      append(plan, instances_of(check, mode, check.spec.runs_despite_other_faults ? known_to_nvml : hardware,
                                options.rules));
    }
  }
  for (auto& check : plan) {
    check.only_advises = is_offered(check, options);
    check.is_selected = check.only_advises || is_selected(check, options);
  }
  // The instances of one GPU share its device file, by which the teardown checks find its holders.
  if (options.level < Level::long_ && !has_mig(gpus)) share_out_gpus(plan, gpus);

  const auto selected = filtered(plan, &PlannedCheck::is_selected);
  const bool gives_gpus_work =
      std::ranges::any_of(selected, [](const PlannedCheck& check) { return check.spec().uses_gpus(); });
  return filtered(plan, [&](const PlannedCheck& check) {
    if (check.is_selected || check.spec().role == Role::foundation) return true;
    if (check.spec().condition == Precondition::requirements)
      return !any_glob_matches(options.skipped, check.assignment.name);
    // Work that breaks a GPU must not pass, whatever was selected.
    if (check.spec().role == Role::after_run) return gives_gpus_work;
    return check.spec().role == Role::before_gpu_work &&
           std::ranges::any_of(selected, [&](const PlannedCheck& later) { return depends_on(later, check); });
  });
}

std::optional<std::string> example_of(const std::string& glob, const RunOptions& options) {
  RunOptions narrowed = options;
  narrowed.only = {glob};
  narrowed.required = {};
  const Mode container = options.container_modes().empty() ? Mode::host : options.container_modes().front();
  for (const auto& hardware : largest_nodes()) {
    for (const auto& check : registered_checks()) {
      for (const Mode mode : {Mode::host, container}) {
        if (!is_planned(check.spec, mode, options)) continue;
        for (const auto& instance : instances_of(check, mode, hardware, options.rules)) {
          if (is_selected(instance, narrowed)) return instance.assignment.name;
          // The names of other parts than GPUs cannot be known before the node has been looked at.
          const bool has_other_parts =
              check.spec.on != nullptr && check.spec.on != each_gpu && check.spec.on != each_gpu_pair;
          if (has_other_parts && glob.starts_with(check.family + "/")) return glob;
        }
      }
    }
  }
  return std::nullopt;
}

void require_meaningful_globs(const RunOptions& options) {
  for (const auto& command : options.rules.commands) {
    if (has(registered_checks(), command.name, &RegisteredCheck::family))
      throw UsageError{
          fmt::format("the site file has a [[check]] {}, and this program has one too", command.name)};
  }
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
    if (example_of(glob, widest)) hint = "it needs --image or --gpu-flag, or --runtime";
    widest = options;
    widest.skipped.clear();
    if (to_lower(glob).starts_with("site") || glob == "host.requirements")
      hint = "it needs --site, with a table for this node";
    if (example_of(glob, widest)) hint = "--skip leaves out all that it names";
    throw UsageError{fmt::format("'{}' matches no check; {}", glob, hint)};
  }
  // One list of checks to skip should serve at every level, so only a name that no run has is refused.
  const RunOptions any_run{.level = Level::long_,
                           .whole_node = true,
                           .rendezvous = {.folder = "any"},
                           .rules = {.requirements = {.gpus = 1}, .commands = options.rules.commands},
                           .gpu_flag = GpuFlag::both};
  for (const auto& glob : options.skipped) {
    if (!example_of(glob, any_run))
      throw UsageError{fmt::format("'{}' matches no check to skip; --list shows the names", glob)};
  }
  if (!options.skipped.empty() && !example_of("*", options))
    throw UsageError{"--skip leaves out every check"};
}

bool plan_matches(const Plan& plan, const std::string& glob) {
  return std::ranges::any_of(
      plan, [&](const PlannedCheck& check) { return glob_matches(glob, check.assignment.name); });
}

const PlannedCheck* blocker_of(const PlannedCheck& check, const Plan& plan) {
  if (check.spec().runs_despite_other_faults && !check.assignment.parts.empty()) return nullptr;
  if (check.spec().work == Work::without_gpus && check.mode == Mode::host) return nullptr;
  for (const auto& lower : plan) {
    if (!lower.result || lower.was_blocked() || lower.result->status == Status::pass) continue;
    if (lower.result->status == Status::skip && !lower.spec().blocks_when_skipped) continue;
    if (depends_on(check, lower) && !runs_despite(check, lower)) return &lower;
  }
  return nullptr;
}

}  // namespace gpuvet
