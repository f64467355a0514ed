#include "harness/accept/acceptance_plan.hpp"

#include <unistd.h>

#include "harness/accept/burn_in_plan.hpp"
#include "harness/accept/hook_rules.hpp"
#include "harness/accept/job_output.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/accept/node_results.hpp"
#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"
#include "harness/site/unused_tables.hpp"

namespace gpuvet {
namespace {

/// For Slurm to kill a job at its limit, and for a slow epilog.
constexpr double seconds_past_limit = 600;

std::vector<SlurmNode> chosen_nodes(std::vector<std::string> names, const AcceptOptions& options,
                                    const SlurmNodes& known) {
  if (names.empty() && !options.nodes.empty()) throw UsageError{"--nodes names no node"};
  const auto partitions = split_list(options.site.partition.value_or(""));
  const auto is_in_partition = [&](const std::string& name) {
    return partitions.empty() || std::ranges::any_of(partitions, [&](const auto& one) {
             return has(known.at(name).partitions, one);
           });
  };
  if (const auto unknown = filtered(names, [&](const std::string& name) { return !known.contains(name); });
      !unknown.empty())
    throw UsageError{fmt::format("Slurm has no node {:.200}", compress_hostlist(unknown))};
  if (names.empty())
    names = filtered(mapped(known, [](const auto& entry) { return entry.first; }), is_in_partition);
  if (names.empty())
    throw UsageError{fmt::format("Slurm has no node in a partition '{}'", *options.site.partition)};
  std::ranges::sort(names, precedes_by_number);
  return mapped(names, [&](const std::string& name) { return known.at(name); });
}

std::optional<Reservation> reservation_for(const AcceptOptions& options, ReservationControl& slurm) {
  if (options.reservation.empty() || options.is_retest) return std::nullopt;
  auto reservation = slurm.find(options.reservation);
  if (!reservation) throw UnusableReservation{"Slurm has no reservation " + options.reservation};
  if (options.resumes) require_maintenance(*reservation);
  std::ranges::sort(reservation->nodes);
  return reservation;
}

void require_partner(const std::vector<SlurmNode>& nodes, const SlurmNodes& known) {
  if (nodes.size() > 1) return;
  const auto& node = nodes.front();
  std::string example;
  for (const auto& [name, other] : known) {
    const bool is_alike = other.nvidia_gpus == node.nvidia_gpus && other.partitions == node.partitions;
    if (example.empty() && name != node.name && is_alike && other.is_idle() && !other.is("MAINTENANCE"))
      example = fmt::format(", as in `gpuvet retest {},{}`", node.name, name);
  }
  throw UsageError{"a job between nodes needs a partner; also name a healthy node with the same GPUs" +
                   example};
}

void note_reservation(const Reservation& reservation, SeenReservation& seen) {
  if (seen.name != reservation.name || (seen.ends != reservation.ends && seen.starts != reservation.starts))
    seen = {.name = reservation.name, .starts = reservation.starts};
  seen.ends = reservation.ends;
}

class Planner {
 public:
  Planner(AcceptancePlan& plan, Journal& journal, const SlurmNodes& known, const Slurm& slurm)
      : plan_{plan}, journal_{journal}, slurm_{slurm} {
    for (const auto& [name, node] : known) drains_.add(node);
  }

  void place(const SlurmNode& node, const std::optional<Reservation>& reservation) {
    forget_drain_that_others_lifted(node);
    auto& record = recall_record(node, plan_, journal_);
    const bool is_reserved = reservation && std::ranges::binary_search(reservation->nodes, node.name);
    if (is_reserved) {
      plan_.reserved.insert(node.name);
      review_reserved_node(node, record);
    }
    review_held_back_faults(node, record);
    if (node.nvidia_gpus == 0) {
      plan_.not_to_test.push_back(
          {.node = node.name, .verdict = Status::skip, .reason = "Slurm lists no NVIDIA GPU for it"});
      if (is_reserved && node.gpus == 0 && parse_drain_reason(node.reason).texts.empty())
        plan_.without_gpus.push_back(node);
      return;
    }
    plan_.gpus_by_node[node.name] = node.nvidia_gpus;
    if (reservation && !is_reserved) {
      // A node that an earlier command has released has still passed.
      leave_untested(node, journal_.released.contains(node.name),
                     {.node = node.name,
                      .reason = fmt::format("the node is {}, and not in reservation {}",
                                            node.describe_state(), reservation->name)});
    } else if (options_.reservation.empty() && node.is("MAINTENANCE") && !options_.limits.takes_only_idle) {
      leave_untested(node, false,
                     {.node = node.name,
                      .reason = fmt::format("the node is {}; name its reservation with --reservation",
                                            node.describe_state())});
    } else {
      place_within_reach(node, record);
      if (is_reserved) recall_lifted_drain(node, record);
    }
  }

  /// The longest overdue go first, and no more wait than the window holds.
  void limit_queued_jobs() {
    std::ranges::stable_sort(plan_.to_queue, {},
                             [&](const SlurmNode& node) { return last_tested(node.name); });
    const auto room = options_.limits.jobs - std::min(options_.limits.jobs, still_queued_);
    plan_.to_queue.resize(std::min(plan_.to_queue.size(), room));
  }

  /// A node that has failed is expected to stay drained.
  void name_new_drains() {
    std::vector<std::string> names{plan_.drained_anew.begin(), plan_.drained_anew.end()};
    std::erase_if(names, [&](const std::string& name) { return has_failed_earlier(name); });
    if (names.empty()) return;
    plan_.troubles.push_back(fmt::format(
        "{}: drained for a new reason since the test began, so not resumed. When that is dealt with, use "
        "`scontrol update State=RESUME`, and run this command again",
        compress_hostlist(names)));
  }

 private:
  /// It may have failed only beside the other nodes, which its record does not know.
  [[nodiscard]] bool has_failed_earlier(const std::string& node) const {
    const auto earlier = plan_.earlier.find(node);
    return earlier != plan_.earlier.end() && earlier->second.verdict == Status::fail;
  }

  /// The manual has the same command typed again and again. That asks for no drain to be lifted which is
  /// newer than the node's test.
  void review_reserved_node(const SlurmNode& node, NodeRecord& record) {
    auto& lifted = journal_.reservation.lifted_reasons;
    // It has been put back, and may have run users' jobs since its pass.
    if (journal_.released.erase(node.name) > 0) {
      forget_pass(record);
      lifted.erase(node.name);
    }
    if (!options_.resumes) return;
    if (!node.is_out_of_service()) {
      lifted.try_emplace(node.name, record.reason_before_test.value_or(""));
      return;
    }
    const bool has_failed = has_failed_earlier(node.name);
    if (!lifted.contains(node.name) || (has_failed && options_.retries_failed)) {
      if (can_be_resumed(node)) lifted[node.name] = node.reason;
      return;
    }
    if (!has_new_words(node, record, lifted.at(node.name))) return;
    plan_.drained_anew.insert(node.name);
    forget_pass(record);
  }

  /// As `retest` does after a repair. The old reason must then not come back.
  void forget_drain_that_others_lifted(const SlurmNode& node) {
    const auto record = journal_.records.find(node.name);
    if (record == journal_.records.end() || node.is_out_of_service()) return;
    if (record->second.drain && !record->second.reason_before_test)
      journal_.reservation.lifted_reasons.erase(node.name);
  }

  /// The drain was lifted for a pass that counts no more. So it comes back, unless the node passes again.
  void recall_lifted_drain(const SlurmNode& node, NodeRecord& record) {
    if (!options_.resumes || !plan_.due.contains(node.name) || has_failed_earlier(node.name)) return;
    if (node.is_out_of_service() || record.reason_before_test) return;
    const auto& reason = journal_.reservation.lifted_reasons[node.name];
    if (!reason.empty()) record.reason_before_test = reason;
  }

  /// The cause may have been fixed while the limit held the drain back. So when there is room at last, a
  /// patrol drains the node only for what a new test finds.
  void review_held_back_faults(const SlurmNode& node, NodeRecord& record) {
    if (!journal_.held_back.contains(node.name)) return;
    const auto terms = plan_.terms_for(node.name);
    if (node.is_out_of_service() || !has(open_faults(record, terms.today), true, &Fault::calls_for_drain)) {
      journal_.held_back.erase(node.name);
      return;
    }
    if (!options_.patrols() || decide(record, node, drains_, terms).step != Step::drain) return;
    for (auto& fault : record.faults) {
      // A patrol's test cannot find the others again.
      if (!fault.needs_pair && fault.burn_in_seconds == 0) fault.is_confirmed = false;
    }
  }

  void leave_untested(const SlurmNode& node, bool keeps_pass, const NodeResult& otherwise) {
    const auto standing = standing_result(node, plan_, journal_);
    plan_.not_to_test.push_back(standing && (keeps_pass || standing->verdict == Status::fail) ? *standing
                                                                                              : otherwise);
  }

  [[nodiscard]] std::int64_t last_tested(const std::string& node) const {
    const auto& record = journal_.records.at(node);
    if (record.last_test) return record.last_test->time;
    return record.last_test_under_load == 0 ? record.known_since : record.last_test_under_load;
  }

  /// The job that a patrol has left in the queue for this node, if it has not ended.
  const QueuedJob* job_left_for(const std::string& node) {
    if (!options_.patrols() || !journal_.tests[node].is_left_queued) return nullptr;
    if (!queue_) queue_ = slurm_.jobs(fmt::format("--user={}", geteuid()), true);
    return find_by(*queue_, true, [&](const QueuedJob& job) {
      return job.name == journal_.job_name(node) && !job.is_over();
    });
  }

  /// It went down in a plain test, and now comes the burn-in that it needs.
  [[nodiscard]] bool gets_its_first_burn_in(const NodeRecord& record) const {
    const auto& known = journal_.burn_in.nodes;
    if (options_.burn_in.seconds == 0 || (known.contains(record.node) && known.at(record.node).has_failed))
      return false;
    const bool has_failed = record.last_test && !record.last_test->has_passed;
    return has_failed &&
           has(record.faults, true, [](const Fault& fault) { return fault.burn_in_seconds > 0; });
  }

  [[nodiscard]] bool is_due(const SlurmNode& node, const NodeRecord& record) const {
    const bool has_failed = has_failed_earlier(node.name);
    // The pass of a node that someone else has drained since is no reason to resume it.
    const bool is_resumed = plan_.may_resume(node) && !has_failed && !record.drain;
    return options_.is_retest || is_resumed || gets_its_first_burn_in(record) ||
           (options_.retries_failed && has_failed) ||
           decide(record, node, {}, plan_.terms_for(node.name)).is_due;
  }

  void place_within_reach(const SlurmNode& node, const NodeRecord& record) {
    const auto for_later = postponed(node.name, "the node is " + node.describe_state());
    if (const auto* job = job_left_for(node.name)) {
      journal_.jobs[node.name] = job->id;
      if (node.is_out_of_service() && job->state == "PENDING") plan_.to_cancel.push_back(job->id);
      ++still_queued_;
      return leave_untested(node, true, for_later);
    }
    const auto job = journal_.jobs.find(node.name);
    const bool has_job = job != journal_.jobs.end();
    if (has_job && job->second != journal_.tests[node.name].learned_job) return plan_.to_test.push_back(node);

    const bool due = is_due(node, record);
    const bool is_free = node.is_idle() && (!options_.reservation.empty() || !node.is("RESERVED"));
    const bool has_failed = !record.last_test || !record.last_test->has_passed;
    if (options_.limits.takes_only_idle && !is_free) {
      if (is_long_overdue(node)) plan_.to_queue.push_back(node);
      leave_untested(node, true, for_later);
    } else if (!due && (options_.patrols() || (!has_job && has_failed))) {
      leave_untested(node, true, {.node = node.name, .reason = "the node is " + node.describe_state()});
    } else {
      plan_.to_test.push_back(node);
      if (due || !has_job) plan_.due.insert(node.name);
    }
  }

  [[nodiscard]] bool is_long_overdue(const SlurmNode& node) const {
    const bool is_busy = node.is("ALLOCATED") || node.is("MIXED") || node.is("PLANNED");
    if (!is_busy || node.is_out_of_service() || node.is("RESERVED")) return false;
    // Its drain waits for this test.
    const auto& faults = journal_.records.at(node.name).faults;
    if (has(faults, true, &Fault::awaits_pass)) return true;
    if (journal_.held_back.contains(node.name) && has(faults, false, &Fault::is_confirmed)) return true;
    if (!options_.older_than_days) return false;
    return std::abs(std::time(nullptr) - last_tested(node.name)) >=
           2 * seconds_per_day * *options_.older_than_days;
  }

  AcceptancePlan& plan_;
  const AcceptOptions& options_ = plan_.options;
  Journal& journal_;
  const Slurm& slurm_;
  DrainCounts drains_;
  std::optional<std::vector<QueuedJob>> queue_;
  std::size_t still_queued_ = 0;
};

}  // namespace

SlurmNodes all_nodes(const Slurm& slurm) {
  try {
    return slurm.nodes();
  } catch (const SlurmError& error) {
    if (!error.is_denied()) throw;
    throw UsageError{
        "Slurm does not show its nodes to this user, as with PrivateData=nodes; run this as an operator or "
        "as root"};
  }
}

NodeResult postponed(const std::string& node, const std::string& why) {
  return {.node = node, .verdict = Status::skip, .reason = "not tested, since " + why};
}

bool AcceptancePlan::may_resume(const SlurmNode& node) const {
  return options.resumes && can_be_resumed(node) && !drained_anew.contains(node.name);
}

Terms AcceptancePlan::terms_for(const std::string& node) const {
  const auto today = local_day();
  // Otherwise a node that fails would take jobs when the reservation ends.
  const bool is_in_maintenance = options.resumes && reserved.contains(node);
  Terms terms{.now = std::time(nullptr),
              .today = today,
              .rules = fingerprint_of(options.site.rules.for_node(node), options.profile, today),
              .max_drained_percent = options.site.rules.max_drained_percent,
              .may_drain = options.drains_failed || is_in_maintenance,
              .reservation_start = reservation_start,
              .retries_failed = options.retries_failed,
              .has_own_profile = !options.profile.empty(),
              .has_own_site_file = options.names_site_file && options.site.rules.has_tables() &&
                                   options.site.file_with_tables != site_file_of_hooks};
  if (options.older_than_days) terms.seconds_until_due = *options.older_than_days * seconds_per_day;
  return terms;
}

AcceptancePlan plan_acceptance(AcceptOptions options, Journal& journal, const SlurmNodes& known,
                               ReservationControl& reservations, const Slurm& slurm) {
  AcceptancePlan plan{.options = std::move(options)};
  auto& limits = plan.options.limits;
  if (plan.options.is_retest) {
    plan.options.reservation = own_reservation_name(journal);
    plan.reservation_start = std::time(nullptr);
  }
  plan.earlier = earlier_results_in(plan.options.out);
  const auto nodes = chosen_nodes(expand_hostlist(plan.options.nodes), plan.options, known);
  plan.troubles = tables_that_match_no_node(plan.options.site,
                                            mapped(known, [](const auto& entry) { return entry.first; }));
  // The table may have been meant for the very nodes that would return to service.
  if (!plan.troubles.empty() && (plan.options.resumes || plan.options.releases_passed))
    throw UsageError{plan.troubles.front()};
  if (plan.options.is_retest) {
    require_no_other_retest(nodes, journal, reservations);
    if (plan.options.tries_pairs && plan.earlier.size() < 2) require_partner(nodes, known);
  }
  const auto reservation = reservation_for(plan.options, reservations);
  limits.seconds_running = (60.0 * plan.options.minutes) + seconds_past_limit;
  if (reservation) {
    note_reservation(*reservation, journal.reservation);
    plan.reservation_start = journal.reservation.starts;
    if (plan.options.resumes) limits.last_moment = deadline_in(seconds_usable(*reservation));
  }

  if (plan.options.tests_fabric) {
    const auto& partition = plan.options.site.partition;
    plan.topology = read_topology(slurm, partition ? split_list(*partition) : nodes.front().partitions);
    // It stays the same when the run is continued.
    plan.seed_of_groups =
        plan.options.seed.value_or(parse_integer<std::uint64_t>(journal.run, 16).value_or(0));
  }

  Planner planner{plan, journal, known, slurm};
  for (const auto& node : nodes) planner.place(node, reservation);
  planner.limit_queued_jobs();
  planner.name_new_drains();
  plan_burn_in(plan, journal, reservation, slurm);
  std::ranges::stable_partition(plan.to_test, [](const SlurmNode& node) { return node.is("IDLE"); });
  // A value that cannot go into a script is refused before anything changes.
  if (!plan.to_test.empty()) static_cast<void>(plan.script_for({plan.to_test.front()}, plan.options.out));
  return plan;
}

}  // namespace gpuvet
