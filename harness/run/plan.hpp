// Which checks run, on what, and in which order.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/model/unit_answers.hpp"
#include "harness/run/options.hpp"
#include "harness/run/registry.hpp"
#include "harness/run/scopes.hpp"
#include "harness/run/work_order.hpp"

namespace gpuvet {

struct PlannedCheck {
  Assignment assignment;
  Mode mode = Mode::host;
  const RegisteredCheck* registered = nullptr;
  const Variant* variant = nullptr;
  /// Checks of one step with the same batch share a worker.
  std::string batch;
  /// Otherwise it runs only because a selected check rests on it, and is reported only if it finds something.
  bool is_selected = false;
  /// Nobody asked for it, so it has no say in the verdict.
  bool only_advises = false;

  std::optional<CheckResult> result;
  /// Until then, a timed check that passed has only been measured.
  bool was_judged = false;
  /// Those that are still to be compared with the other GPUs'. Until then, a pass is not final.
  std::vector<UnitAnswers> answers;

  [[nodiscard]] const CheckSpec& spec() const { return registered->spec; }
  [[nodiscard]] int step() const { return registered->step; }
  [[nodiscard]] bool is_timed() const { return spec().timing != Timing::none; }
  /// Its result only passes on that of a check that it needs.
  [[nodiscard]] bool was_blocked() const { return result && !result->blocked_by.empty(); }

  void settle(const Problem& problem, double seconds = 0);
  /// Gives a site's failed check its finding. Its hang or crash may be its own bug, so that gets its advice
  /// too.
  void add_site_remedy();
  /// Makes a problem a skip, and its findings warnings.
  void soften();
  void settle_as_blocked_by(const CheckResult& cause);
};

using Plan = std::vector<PlannedCheck>;

/// In running order: by mode, then by step.
Plan plan_checks(const RunOptions& options, const Hardware& hardware,
                 const std::vector<RegisteredCheck>& checks = registered_checks());

/// A check that the glob would match on a node with enough GPUs, if there is one.
std::optional<std::string> example_of(const std::string& glob, const RunOptions& options);

/// Throws UsageError for a glob that could match no check on any node.
void require_meaningful_globs(const RunOptions& options);

bool plan_matches(const Plan& plan, const std::string& glob);

/// The earlier check whose trouble keeps this one from running, or null.
const PlannedCheck* blocker_of(const PlannedCheck& check, const Plan& plan);

}  // namespace gpuvet
