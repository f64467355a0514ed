#include "harness/results/compare.hpp"

#include <fmt/format.h>

#include <set>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/figures.hpp"
#include "harness/report/fleet_wording.hpp"
#include "harness/results/joint_results.hpp"

namespace gpuvet {
namespace {

using enum Effect;

Effect effect_of(Status before, Status after) {
  if (after == Status::fail) return before == Status::fail ? neutral : regression;
  if (after == Status::pass) return before == Status::skip ? neutral : improvement;
  return before == Status::skip && after == Status::skip ? neutral : unknown;
}

/// Every other difference follows from this one.
const Finding* dead_driver_in(const NodeResult& node) {
  const auto* cause = find_by(node.findings, Severity::error, &Finding::severity);
  const bool is_dead =
      node.verdict == Status::fail && node.gpu_count == 0 && cause != nullptr &&
      (is_in_layer_of(cause->code, codes::driver_not_loaded) || cause->code == codes::runtime_hang);
  return is_dead ? cause : nullptr;
}

class NodeComparison {
 public:
  NodeComparison(std::string node, std::vector<Change>& changes)
      : node_{std::move(node)}, changes_{changes} {}

  /// Gives the number of speeds that it compared.
  std::size_t compare(const StoredNode& before, const StoredNode& after) {
    if (const auto* cause = dead_driver_in(after.summary)) {
      const bool was_dead = dead_driver_in(before.summary) != nullptr;
      add(was_dead ? neutral : regression, cause->code, fmt::to_string(before.summary.verdict),
          cause->message);
      return 0;
    }
    compare_summaries(before.summary, after.summary);
    const auto earlier = before.run();
    const auto later = after.run();
    // A node whose job never ran has not lost its GPUs.
    const bool are_parts_known =
        (earlier || before.summary.gpu_count > 0) && (later || after.summary.gpu_count > 0);
    if (are_parts_known) compare_parts(before.summary, after.summary);
    const auto burn_in_of = [](const StoredNode& one) {
      return one.burn_in_hours > 0 ? describe_hours(one.burn_in_hours) : "";
    };
    add_if_changed(neutral, "burn-in", burn_in_of(before), burn_in_of(after));
    if (!earlier || !later) {
      const auto has_run = [](const std::optional<Report>& run) { return run ? "there" : "missing"; };
      if (before.summary.verdict != Status::skip)
        add(unknown, "its own report", has_run(earlier), has_run(later));
      return 0;
    }
    compare_gpus(earlier->gpus, later->gpus);
    compare_checks(*earlier, *later);
    if (before.summary.gpu_model != after.summary.gpu_model ||
        before.summary.simulated != after.summary.simulated)
      return 0;
    for (const auto& check : earlier->checks) {
      if (const auto* counterpart = counterpart_in(*later, check)) compare_speeds(check, *counterpart);
    }
    return speeds_;
  }

 private:
  void add(Effect effect, std::string subject, std::string before, std::string after) {
    changes_.push_back({node_, effect, std::move(subject), std::move(before), std::move(after)});
  }

  void add_if_changed(Effect effect, const std::string& subject, const std::string& before,
                      const std::string& after) {
    if (before != after)
      add(effect, subject, before.empty() ? "none" : before, after.empty() ? "none" : after);
  }

  static const CheckResult* counterpart_in(const Report& report, const CheckResult& check) {
    const auto identity = [](const CheckResult& one) { return std::tie(one.mode, one.name); };
    return find_by(report.checks, identity(check), identity);
  }

  void compare_summaries(const NodeResult& before, const NodeResult& after) {
    const auto words = [](const NodeResult& node) {
      return node.verdict == Status::pass ? "pass" : fmt::format("{} ({})", node.verdict, node.reason);
    };
    if (before.verdict != after.verdict || is_problem(after.verdict)) {
      // A baseline that proved little can show little.
      const bool is_weak = before.verdict == Status::inconclusive && after.verdict == Status::pass;
      add(is_weak ? unknown : effect_of(before.verdict, after.verdict), "verdict", words(before),
          words(after));
    }
    for (const auto& found : after.findings) {
      if (!has(before.findings, found.code, &Finding::code))
        add(found.severity == Severity::error && after.verdict == Status::fail ? regression : neutral,
            found.code, "not found", found.message);
    }
    add_if_changed(neutral, "node", before.node, after.node);
  }

  void compare_parts(const NodeResult& before, const NodeResult& after) {
    add_if_changed(neutral, "driver", before.driver, after.driver);
    add_if_changed(neutral, "firmware", before.vbios, after.vbios);
    add_if_changed(after.gpu_count < before.gpu_count ? regression : neutral, "GPUs",
                   std::to_string(before.gpu_count), std::to_string(after.gpu_count));
    add_if_changed(unknown, "GPU model, so no speed is compared", before.gpu_model, after.gpu_model);
    add_if_changed(unknown, "kind of run, so no speed is compared", before.simulated ? "simulated" : "real",
                   after.simulated ? "simulated" : "real");
  }

  void compare_gpus(const std::vector<Gpu>& before, const std::vector<Gpu>& after) {
    for (const auto& gpu : before) {
      const auto* now = find_by(after, gpu.label, &Gpu::label);
      add_if_changed(neutral, gpu.label, gpu.id(), now == nullptr ? "" : now->id());
      if (now == nullptr || now->name != gpu.name || now->memory_bytes == 0 || gpu.memory_bytes == 0)
        continue;
      // What the driver reserves differs a little between versions.
      if (static_cast<double>(now->memory_bytes) < least_share * static_cast<double>(gpu.memory_bytes))
        add(regression, gpu.label + "'s memory", mebibytes(gpu.memory_bytes), mebibytes(now->memory_bytes));
    }
  }

  /// Parts of one check that changed alike make one entry.
  void compare_checks(const Report& before, const Report& after) {
    std::map<std::tuple<std::string, Mode, Status, std::optional<Status>>, std::vector<std::string>> alike;
    for (const auto& check : before.checks) {
      const auto* counterpart = counterpart_in(after, check);
      const bool is_consequence = counterpart != nullptr && !counterpart->blocked_by.empty();
      if (counterpart == nullptr ? check.status == Status::skip
                                 : counterpart->status == check.status || is_consequence)
        continue;
      alike[{family_of(check.name), check.mode, check.status,
             counterpart == nullptr ? std::nullopt : std::optional{counterpart->status}}]
          .push_back(check.name);
    }
    for (const auto& [key, names] : alike) {
      const auto& [family, mode, was, is] = key;
      // Whether these apply depends only on how the run was started.
      const bool is_of_launch = suite_of(family) == "scheduler" && is.value_or(Status::skip) == Status::skip;
      add(is_of_launch ? neutral : effect_of(was, is.value_or(Status::inconclusive)),
          fmt::format("{}{} ({})", names.front(),
                      names.size() == 1 ? "" : fmt::format(" and {} more", names.size() - 1), mode),
          fmt::to_string(was), is ? fmt::to_string(*is) : "not run");
    }
  }

  void compare_speeds(const CheckResult& before, const CheckResult& after) {
    const auto subject = [&](const Measurement& figure) {
      return fmt::format("{} ({}): {}", before.name, before.mode,
                         describe_figure(figure.name, figure.conditions));
    };
    for (const auto& figure : peaks_of(before)) {
      const auto was = describe_rate(figure.value, figure.unit);
      const auto* now = counterpart_of(figure, after);
      if (now == nullptr) {
        if (after.status == Status::pass) add(unknown, subject(figure), was, "missing");
        continue;
      }
      ++speeds_;
      const auto is = fmt::format(
          "{} ({}){}", describe_rate(now->value, now->unit), describe_share(now->value, figure.value),
          now->conditions == figure.conditions ? "" : " over " + now->conditions.topology);
      if (now->value < least_share_for(figure) * figure.value) add(regression, subject(figure), was, is);
      if (figure.value < least_share_for(figure) * now->value) add(improvement, subject(figure), was, is);
    }
    for (const auto& figure : peaks_of(after)) {
      if (before.status == Status::pass && counterpart_of(figure, before) == nullptr)
        add(unknown, subject(figure), "missing", describe_rate(figure.value, figure.unit));
    }
  }

  std::string node_;
  std::vector<Change>& changes_;
  std::size_t speeds_ = 0;
};

std::map<std::string, const StoredNode*> by_name(const std::vector<StoredNode>& nodes) {
  std::map<std::string, const StoredNode*> named;
  for (const auto& node : nodes) {
    if (!named.emplace(node.summary.node, &node).second)
      throw UsageError{fmt::format(
          "{} has more than one report on one side; name one run, or merge them with `gpuvet report`",
          node.summary.node)};
  }
  return named;
}

std::optional<FabricResult> fabric_of_nodes(const std::vector<StoredNode>& nodes) {
  Fleet all;
  std::set<const FabricResult*> seen;
  for (const auto& node : nodes) {
    if (node.fabric && seen.insert(node.fabric.get()).second)
      add_joint_results(all, {.fabric = *node.fabric});
  }
  return all.fabric;
}

void compare_jobs_of_all_nodes(const FabricResult& before, const FabricResult& after,
                               std::vector<Change>& changes) {
  const auto* earlier = find_by(before.tests, FabricStage::all_nodes, &GroupTest::stage);
  const auto* later = find_by(after.tests, FabricStage::all_nodes, &GroupTest::stage);
  if (earlier == nullptr || later == nullptr || earlier->nodes != later->nodes) return;
  for (const auto& [name, figure] : {std::pair{"all-reduce of all nodes", &GroupFigures::all_reduce},
                                     {"all-to-all of all nodes", &GroupFigures::all_to_all}}) {
    const double was = earlier->figures.*figure;
    const double is = later->figures.*figure;
    if (std::min(was, is) <= 0 || std::min(was, is) >= least_share_of_published * std::max(was, is)) continue;
    changes.push_back({"fabric", is < was ? regression : improvement, name, describe_rate(was, "GB/s"),
                       describe_rate(is, "GB/s")});
  }
}

/// A switch's fault is no node's, so no node's comparison shows it.
void compare_fabrics(const std::optional<FabricResult>& before, const std::optional<FabricResult>& after,
                     std::vector<Change>& changes) {
  if (!before && !after) return;
  const Status was = before ? before->verdict : Status::skip;
  const Status is = after ? after->verdict : Status::inconclusive;
  if (was != is || is_problem(is)) {
    changes.push_back({"fabric", effect_of(was, is), "verdict", before ? fmt::to_string(was) : "not tested",
                       after ? fmt::to_string(is) : "not tested"});
  }
  if (!after) return;
  const auto part_of_fault = [](const FabricFault& fault) {
    return trim(fault.finding.code + " " + fault.finding.subject.switch_name);
  };
  for (const auto& fault : after->faults) {
    if (before && has(before->faults, part_of_fault(fault), part_of_fault)) continue;
    changes.push_back({"fabric", fault.finding.severity == Severity::error ? regression : neutral,
                       part_of_fault(fault), "not found", fault.finding.message});
  }
  if (before) compare_jobs_of_all_nodes(*before, *after, changes);
}

}  // namespace

Changes compare_runs(const std::vector<StoredNode>& before, const std::vector<StoredNode>& after) {
  auto earlier = by_name(before);
  const auto later = by_name(after);
  if (before.size() == 1 && after.size() == 1) earlier = {{after.front().summary.node, &before.front()}};

  Changes result;
  std::size_t nodes = 0;
  std::size_t speeds = 0;
  for (const auto& [name, node] : later) {
    const auto counterpart = earlier.extract(name);
    result.is_simulated = result.is_simulated || node->summary.simulated ||
                          (counterpart && counterpart.mapped()->summary.simulated);
    if (counterpart) {
      ++nodes;
      speeds += NodeComparison{name, result.changes}.compare(*counterpart.mapped(), *node);
    } else {
      result.changes.push_back(
          {name, unknown, "verdict", "no report", fmt::to_string(node->summary.verdict)});
    }
  }
  for (const auto& [name, node] : earlier)
    result.changes.push_back({name, unknown, "verdict", fmt::to_string(node->summary.verdict), "no report"});
  compare_fabrics(fabric_of_nodes(before), fabric_of_nodes(after), result.changes);
  std::ranges::stable_sort(result.changes, {}, &Change::effect);

  const auto count = [&](Effect effect) {
    return static_cast<std::size_t>(std::ranges::count(result.changes, effect, &Change::effect));
  };
  if (count(unknown) == 0 && nodes > 0) result.verdict = Status::pass;
  if (count(regression) > 0) result.verdict = Status::fail;
  result.reason = fmt::format("{} and {} compared: {}, {} unknown, {}", counted(nodes, "node"),
                              counted(speeds, "speed"), counted(count(regression), "regression"),
                              count(unknown), counted(count(improvement), "improvement"));
  return result;
}

}  // namespace gpuvet
