#include "harness/guard/decisions.hpp"

#include <fmt/format.h>

#include <set>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/diagnose/logs/root_cause.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {
namespace {

/// A log blames the job for these, unless a node is shown to be broken.
bool may_follow_from_bad_node(const std::string& code) {
  using namespace codes;
  return is_one_of(
      code, {runtime_application_fault, runtime_device_busy, visibility_no_device,
             visibility_fewer_than_allocated, framework_no_device, nccl_rank_behind, nccl_rank_unresponsive});
}

const Finding* first_error_among(const std::vector<Finding>& findings) {
  return find_by(findings, Severity::error, &Finding::severity);
}

/// A log may give a node's full host name.
std::string job_node_named(const std::string& name, const std::vector<std::string>& nodes) {
  for (const auto& form : {name, name.substr(0, name.find('.'))}) {
    if (has(nodes, form)) return form;
  }
  return {};
}

/// Only the driver's own word counts. A timeout or a crash is also printed by the neighbours of a bad node.
std::string node_blamed_by_log(const Report& log, const Finding& cause,
                               const std::vector<std::string>& nodes) {
  const bool is_drivers_word =
      is_in_layer_of(cause.code, codes::hardware_xid) || is_in_layer_of(cause.code, codes::driver_not_loaded);
  if (log.owner != Owner::node || !is_drivers_word) return {};
  if (!cause.subject.node.empty()) return job_node_named(cause.subject.node, nodes);
  if (nodes.size() == 1) return nodes.front();
  // The line of the failure says where the cause is only if it is the cause's own line.
  const auto& place = log.failed_at;
  const bool is_same_line = place && std::ranges::any_of(cause.evidence, [&](const Evidence& one) {
                              return one.file == place->file && one.line == place->line;
                            });
  return is_same_line ? job_node_named(place->node, nodes) : "";
}

Blame blame_of_nodes(const FailureFacts& facts, const Finding* cause_in_log) {
  Blame blame{.owner = Owner::node};
  std::set<std::string> named;
  const auto name = [&](const std::string& node, const Finding& found) {
    if (!has(facts.nodes, node)) return;
    named.insert(node);
    if (blame.code.empty()) blame.code = found.code;
  };
  for (const auto& [node, faults] : facts.faults) {
    for (const auto& found : faults) name(node, found);
  }
  for (const auto& found : facts.watched) {
    if (calls_for_another_node(found)) name(found.subject.node, found);
  }
  // One bad GPU makes its peers on other nodes print errors too. So the log decides only if nothing else
  // does.
  if (named.empty() && cause_in_log != nullptr)
    name(node_blamed_by_log(*facts.log, *cause_in_log, facts.nodes), *cause_in_log);
  blame.nodes.assign(named.begin(), named.end());
  return blame;
}

std::string why_settings_forbid_requeue(const RequeueFacts::Component& component,
                                        const std::vector<std::string>& bad_nodes) {
  const auto& job = component.settings;
  // Slurm would also requeue a job that has just been cancelled.
  if (job.state != "RUNNING") return "it is " + (job.state.empty() ? "not running" : job.state);
  if (!job.allows_requeue) return "it has --no-requeue, or the cluster's default is not to requeue";
  if (job.restarts >= most_requeues)
    return fmt::format("it has been requeued {} times already", job.restarts);
  const auto required = filtered(bad_nodes, [&](const std::string& node) { return has(job.required, node); });
  if (!required.empty()) return "its --nodelist names " + compress_hostlist(required);

  std::set<std::string> left(component.nodes_of_partition.begin(), component.nodes_of_partition.end());
  if (left.empty()) return {};
  for (const auto& node : job.excluded) left.erase(node);
  for (const auto& node : bad_nodes) left.erase(node);
  if (left.size() >= job.nodes.size()) return {};
  return fmt::format("without {}, the partition {} has too few nodes for it", compress_hostlist(bad_nodes),
                     job.partition);
}

}  // namespace

bool calls_for_another_node(const Finding& found) {
  return found.severity == Severity::error && usual_owner_of(found) == Owner::node;
}

std::optional<std::size_t> gpus_chosen_by(const std::optional<std::string>& mask, std::size_t granted) {
  const auto named = mask ? mask_entries(*mask).size() : 0;
  return named > 0 && named < granted ? std::optional{named} : std::nullopt;
}

Blame assign_blame(const FailureFacts& facts) {
  const Owner owner_by_log = facts.log ? facts.log->owner.value_or(Owner::unknown) : Owner::unknown;
  const Finding* cause = facts.log ? first_error_among(facts.log->findings) : nullptr;
  const auto code = cause == nullptr ? "" : cause->code;
  if (owner_by_log == Owner::job && !may_follow_from_bad_node(code))
    return {.owner = Owner::job, .code = code};

  if (auto blame = blame_of_nodes(facts, cause); !blame.nodes.empty()) return blame;
  // The others then wait in vain, and print timeouts that would point elsewhere.
  if (const auto* behind = find_by(facts.watched, codes::nccl_rank_behind.code, &Finding::code))
    return {.owner = Owner::job, .code = behind->code};
  if (owner_by_log == Owner::site) return {.owner = Owner::site, .code = code};
  if (const auto* error = first_error_among(facts.other_errors)) {
    const Owner owner = usual_owner_of(*error);
    if (!facts.candidates.empty() || owner == Owner::node)
      return {.owner = Owner::unknown, .code = error->code};
    if (owner_by_log != Owner::job) return {.owner = owner, .code = error->code};
  }
  if (owner_by_log == Owner::job || owner_by_log == Owner::node) return {.owner = owner_by_log, .code = code};
  const auto* seen = first_error_among(facts.watched);
  return {.owner = Owner::unknown, .code = seen == nullptr ? code : seen->code};
}

std::string why_blame_forbids_requeue(const Blame& blame) {
  if (blame.owner == Owner::job) return "it would fail in the same way on other nodes";
  if (blame.owner == Owner::site) return "other nodes would have the same problem";
  if (blame.owner != Owner::node || blame.nodes.empty()) return "no single node is shown to be at fault";
  return {};
}

RequeuePlan plan_requeue(const Blame& blame, const RequeueFacts& job) {
  if (auto why_not = why_blame_forbids_requeue(blame); !why_not.empty()) return {.why_not = why_not};
  if (!job.is_batch_job || job.components.empty())
    return {.why_not = "guard was not started by a batch script itself"};
  RequeuePlan plan;
  for (const auto& component : job.components) {
    if (auto why_not = why_settings_forbid_requeue(component, blame.nodes); !why_not.empty())
      return {.why_not = why_not};
    // Another component could be given the node next time.
    std::set<std::string> excluded(blame.nodes.begin(), blame.nodes.end());
    excluded.insert(component.settings.excluded.begin(), component.settings.excluded.end());
    plan.exclusions[component.id] = compress_hostlist({excluded.begin(), excluded.end()});
  }
  return plan;
}

}  // namespace gpuvet
