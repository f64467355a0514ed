// The steps of `accept`, without jobs, against the Slurm in memory.
#pragma once

#include <memory>
#include <set>

#include "harness/accept/acceptance_plan.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/remember.hpp"
#include "harness/record/service.hpp"
#include "harness/report/files.hpp"
#include "tests/accept/memory_reservations.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {

struct KilledInAChange {};

class AcceptInMemory : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    for (const auto& node : all) slurm.state[node] = {};
    options.nodes = "n[1-3]";
    options.out = folder() / "fleet";
    start_command();
  }

  /// What the last command did not save is lost.
  void start_command() {
    journal.reset();
    journal = std::make_unique<Journal>(options.out, Words{}, true);
  }

  /// Starts a command, and saves what its plan has learned.
  AcceptancePlan plan() {
    start_command();
    auto nodes = slurm.nodes("");
    for (auto& [name, node] : nodes) {
      node.gpus = node.nvidia_gpus = 1;
      if (busy.contains(name)) node.state = "ALLOCATED";
    }
    auto made = plan_acceptance(options, *journal, nodes, reservations, Slurm{});
    journal->save();
    return made;
  }

  NodeService service() {
    return {slurm, [this] { journal->save(); }, [] { return false; }};
  }

  void resume_as_planned(const AcceptancePlan& planned) {
    const auto nodes = filtered(planned.to_test, [&](const auto& node) { return planned.may_resume(node); });
    service().resume_for_test(
        mapped(nodes, [&](const auto& node) { return &journal->records.at(node.name); }), std::time(nullptr));
  }

  /// As the job of a node that is due. The nodes in `broken` fail.
  void test_node(const std::string& node, const AcceptancePlan& planned) {
    const bool passes = !broken.contains(node);
    Look look{.verdict = passes ? Status::pass : Status::fail,
              .checks = std::make_shared<CheckOutcomes>(CheckOutcomes{{{"host", "site.disk"}, passes}}),
              .rules = planned.terms_for(node).rules,
              .reservation_start = planned.reservation_start};
    if (!passes) look.faults.emplace_back(fault_of(finding(codes::site_command, "full"))).check = "site.disk";
    learn(journal->records.at(node), look, std::time(nullptr));
    journal->jobs[node] = journal->tests[node].learned_job = "1";
    verdicts[node] = look.verdict;
  }

  /// The steps of a command, with no jobs. Gives the nodes that it tested.
  Words command() {
    const auto planned = plan();
    resume_as_planned(planned);
    Words tested;
    for (const auto& node : planned.due) {
      if (slurm.view_of(node).is_out_of_service()) continue;
      test_node(node, planned);
      tested.push_back(node);
    }
    std::vector<NodeCase> cases;
    for (auto& [name, record] : journal->records)
      cases.emplace_back(NodeCase{&record, planned.terms_for(name)}).terms.ends_tests = true;
    service().settle(cases);
    Words may_return;
    for (const auto& one : cases) {
      if (one.may_return) may_return.push_back(one.record->node);
      if (!one.held_back.empty()) journal->held_back.insert(one.record->node);
    }
    if (options.releases_passed) release_nodes(may_return, options.reservation, *journal, reservations);
    journal->save();
    Fleet fleet;
    for (const auto& [node, verdict] : verdicts) fleet.nodes.push_back({.node = node, .verdict = verdict});
    write_reports(fleet, options.out);
    return tested;
  }

  void begin_maintenance() {
    reservations.create_for_maintenance("up", all);
    slurm.drain("n[1-3]", "upgrade");
    options.reservation = "up";
    options.resumes = true;
  }

  /// Kills the work before its first change in Slurm, or after it, and starts the next command.
  void kill(int moment, const std::function<void()>& work) {
    reservations.around_change = [&moment] {
      if (moment-- == 0) throw KilledInAChange{};
    };
    EXPECT_THROW(work(), KilledInAChange);
    reservations.around_change = [] {};
    start_command();
  }

  Words drained() {
    return filtered(all, [&](const std::string& node) { return slurm.state.at(node).is_drained; });
  }
  Words reserved() { return reservations.find("up").value_or(Reservation{}).nodes; }

  const Words all{"n1", "n2", "n3"};
  MemorySlurm slurm;
  MemoryReservations reservations{slurm};
  AcceptOptions options;
  std::unique_ptr<Journal> journal;
  std::set<std::string> broken;
  std::set<std::string> busy;
  std::map<std::string, Status> verdicts;
};

}  // namespace gpuvet::test
