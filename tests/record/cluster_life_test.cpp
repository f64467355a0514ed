#include "tests/record/cluster_life.hpp"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "harness/base/calendar.hpp"
#include "harness/base/environment.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"

namespace gpuvet::test {
namespace {

const std::string life_ecc{codes::hardware_ecc_uncorrectable.code};
const std::string life_link{codes::hardware_nvlink.code};
const std::string life_memory{codes::hardware_memory.code};
const std::string life_xid{codes::hardware_xid.code};
const std::string life_missing{codes::hardware_gpu_missing.code};
const std::string life_rule{codes::host_requirement.code};
const std::vector<Waiver> link_waiver{{.code = life_link, .until = "2999-01-01", .reason = "RMA"}};

bool has_text_of_folder(const std::string& reason) {
  return contains(reason, ") (after the repair, run gpuvet retest)") ||
         contains(reason, "hardware.memory: a word is wrong");
}

void add_life_check(Report& report, const std::string& name, const std::optional<Finding>& found) {
  auto& check =
      report.checks.emplace_back(CheckResult{.name = name, .status = found ? Status::fail : Status::pass});
  if (found) check.findings.push_back(*found);
}

}  // namespace

ClusterLife::ClusterLife(unsigned seed) : random_{seed} {
  keeps_old_reasons = one_in(2);
  percent_ = one_in(2) ? 10 : 40;
  for (int number = 1, count = 3 + pick(4); number <= count; ++number) {
    const auto& name = names_.emplace_back(fmt::format("n{}", number));
    state[name].booted = now_ - 1000;
    if (one_in(4)) state[name].partitions.emplace_back("big");
    machines_[name].gpus = {fmt::format("GPU-{}", ++serial_), fmt::format("GPU-{}", ++serial_)};
  }
}

std::string ClusterLife::play(int steps) {
  for (int number = 0; number < steps && broken_.empty(); ++number) {
    step();
    check_administrators_drains();
  }
  return broken_.empty() ? "" : fmt::format("{}\n{}", fmt::join(log_, "\n"), broken_);
}

void ClusterLife::tell(const std::string& line) {
  log_.push_back(fmt::format("{:4} {}{}", ++moment_, std::string(2 * callers_.size(), ' '), line));
}

void ClusterLife::require(bool holds, int promise, const std::string& what) {
  if (!holds && broken_.empty())
    broken_ = fmt::format("promise {} is broken at {}: {}", promise, moment_, what);
}

void ClusterLife::step() {
  now_ += 60 + pick(static_cast<int>(10 * seconds_per_day));
  const auto node = names_.at(static_cast<std::size_t>(pick(static_cast<int>(names_.size()))));
  const int kind = pick(100);
  if (kind < 18) return break_or_repair(node);
  if (kind < 28) return administrate(node);
  if (kind < 38) return change_the_world(node);
  if (kind < 44) return run_patrol();
  if (kind < 50) return run_maintenance();
  for (int calls = 1 + pick(3); calls > 0; --calls) run_hook(node);
}

void ClusterLife::break_or_repair(const std::string& node) {
  auto& machine = machines_.at(node);
  auto& gpu = machine.gpus.at(static_cast<std::size_t>(pick(2)));
  const int kind = pick(10);
  if (kind < 3 && !gpu.empty()) {
    const auto code = std::vector{life_ecc, life_link, life_memory}.at(static_cast<std::size_t>(kind));
    machine.defects.emplace(gpu, code);
    tell(fmt::format("{} of {} gets {}", gpu, node, code));
  } else if (kind == 3 && !gpu.empty()) {
    tell(fmt::format("{} of {} has an Xid", gpu, node));
    machine.unread_xid = gpu;
  } else if (kind == 4) {
    tell(fmt::format("{} of {} vanishes", gpu, node));
    gpu.clear();
  } else if (kind == 5) {
    tell(fmt::format("the GPUs of {} change places", node));
    std::swap(machine.gpus.front(), machine.gpus.back());
  } else if (kind == 6) {
    tell(node + " is repaired");
    machine.defects.clear();
  } else {
    tell(node + " gets new GPUs for its bad ones");
    for (auto& one : machine.gpus) {
      if (one.empty() || has(machine.defects, one, &std::pair<std::string, std::string>::first))
        one = fmt::format("GPU-{}", ++serial_);
    }
  }
}

void ClusterLife::note_resume(const std::string& node, bool is_by_reboot) {
  for (const auto& code : {life_ecc, life_link, life_memory, life_xid, life_missing, life_rule}) {
    if (!contains(state.at(node).reason, code)) continue;
    if (!is_by_reboot) shown_[{"hook", node}].may_close[code] = moment_;
    for (const char* caller : {"patrol", "accept"}) shown_[{caller, node}].lifted.insert(code);
  }
  taken_out_for_.erase(node);
  if (!waits_for_retest_.contains(node)) return;
  const bool is_named = contains(state.at(node).reason, "gpuvet retest");
  if (!waits_for_retest_.at(node) || (is_named && !is_by_reboot)) waits_for_retest_.erase(node);
}

void ClusterLife::administrate(const std::string& node) {
  auto& in_slurm = state.at(node);
  const bool is_out = view_of(node).is_out_of_service();
  if (is_out && !one_in(4)) {
    tell("an administrator resumes " + node);
    note_resume(node);
    words_.erase(node);
    return MemorySlurm::resume(node);
  }
  const auto words = fmt::format("ticket {}.", ++serial_);
  const bool appends = is_out && one_in(2);
  tell(fmt::format("an administrator {} {}: {}", appends ? "adds to the reason of" : "drains", node, words));
  // The health check cannot tell whether a reason that was replaced was read first.
  const bool waits = waits_for_retest_.contains(node);
  if (is_out && !appends) note_resume(node);
  if (waits && !appends) waits_for_retest_[node] = false;
  if (!appends) words_.erase(node);
  words_[node].insert(words);
  in_slurm.reason = appends ? in_slurm.reason + "; " + words : words;
  (one_in(5) && !is_out ? in_slurm.is_down : in_slurm.is_drained) = true;
  in_slurm.is_failing = false;
}

void ClusterLife::reboot(const std::string& node) {
  tell(node + " boots");
  ++machines_.at(node).boot;
  machines_.at(node).boot_moment = moment_;
  auto& in_slurm = state.at(node);
  if (!in_slurm.is_drained || in_slurm.is_down || one_in(4)) {
    in_slurm.booted = now_;
    return;
  }
  const bool resumes = !one_in(3);
  const bool replaces_reason = resumes && one_in(2);
  const bool is_known_to_wait = waits_for_retest_.contains(node) && waits_for_retest_.at(node);
  // The last health check may have seen that very reason left over on the resumed node.
  const bool can_be_read = !replaces_reason && !keeps_old_reasons;
  const bool must_stay = is_known_to_wait || (can_be_read && has_text_of_folder(in_slurm.reason));
  tell(fmt::format("scontrol reboot: resumes {}, with a reason {}", resumes, replaces_reason));
  if (resumes) {
    note_resume(node, true);
    words_.erase(node);
  }
  issue_reboot(node, resumes ? "RESUME" : "", replaces_reason ? "new kernel" : "");
  // slurmd runs the health check before it registers.
  const bool was_checked = !one_in(4) && run_hook(node);
  end_reboot(node, now_);
  const bool is_out = view_of(node).is_out_of_service();
  if (resumes) ++tally[is_out ? "held through a reboot" : "resumed by a reboot"];
  require(is_out || !must_stay || !was_checked, 3, "a reboot returns " + node + " without a pass");
}

void ClusterLife::change_the_world(const std::string& node) {
  const int kind = pick(7);
  if (kind < 2) {
    reboot(node);
  } else if (kind == 2) {
    now_ += (pick(80) - 50) * seconds_per_day;
    tell("the clocks jump");
  } else if (kind < 5) {
    ++rules_;
    is_rule_wrong_ = one_in(3);
    waives_links_ = one_in(3);
    tell(fmt::format("new rules: wrong {}, waiver {}", is_rule_wrong_, waives_links_));
  } else {
    is_disk_full_ = !is_disk_full_ && one_in(2);
    tell(is_disk_full_ ? "the disks are full" : "the disks have room");
  }
}

void ClusterLife::add_passive_checks(const std::string& node, const NodeRecord& record, Report& report) {
  const auto& machine = machines_.at(node);
  const auto defect = [&](const Gpu& gpu, const std::string& code) -> std::optional<Finding> {
    if (!machine.defects.contains({gpu.uuid, code})) return std::nullopt;
    return finding(finding_type(code), fmt::format("count {}", moment_)).on(gpu);
  };
  for (const auto& gpu : report.gpus) {
    add_life_check(report, "health.ecc/" + gpu.label, defect(gpu, life_ecc));
    add_life_check(report, "peer.links/" + gpu.label, defect(gpu, life_link));
    if (waives_links_) waive(report.checks.back(), link_waiver, utc_day(now_));
  }
  add_life_check(report, "host.requirements",
                 is_rule_wrong_ ? std::optional{finding(codes::host_requirement, "a typo")} : std::nullopt);
  std::optional<Finding> missing;
  for (const auto& part : record.parts) {
    if (report.gpus.size() < record.parts.size() && !has(report.gpus, part.id, &Gpu::uuid))
      missing = finding(codes::hardware_gpu_missing, "it has vanished")
                    .on({.label = part.label, .uuid = part.id, .pci = part.pci});
  }
  add_life_check(report, "health.inventory", missing);
}

Look ClusterLife::look_at(const Keeper& keeper, const NodeRecord& record, bool is_under_load) {
  const auto& [caller, node] = keeper;
  const auto& machine = machines_.at(node);
  Report report;
  for (std::size_t slot = 0; slot < machine.gpus.size(); ++slot) {
    if (machine.gpus[slot].empty()) continue;
    report.gpus.push_back({.label = fmt::format("gpu{}", report.gpus.size()),
                           .uuid = machine.gpus[slot],
                           .pci = fmt::format("slot{}", slot)});
  }
  const int scope = pick(10);
  add_life_check(report, "driver.module", std::nullopt);
  // A run that cannot tell, and one that is narrower.
  if (scope == 0) report.checks.back().status = Status::inconclusive;
  if (scope > 1 || (scope == 1 && caller == "hook")) add_passive_checks(node, record, report);
  for (const auto& gpu : is_under_load&& scope > 2 ? report.gpus : std::vector<Gpu>{}) {
    const bool is_bad = machine.defects.contains({gpu.uuid, life_memory});
    add_life_check(
        report, "memory.addresses/" + gpu.label,
        is_bad ? std::optional{finding(codes::hardware_memory, "a word is wrong").on(gpu)} : std::nullopt);
  }
  if (const auto* gpu = find_by(report.gpus, machine.unread_xid, &Gpu::uuid);
      gpu != nullptr && caller == "hook")
    add_life_check(report, "health.since_last_check", finding(codes::hardware_xid, "Xid 62").on(*gpu));
  conclude(report, {});

  auto look = look_of(report);
  look.rules = terms().rules;
  look.reservation_start = caller == "accept" ? reservation_start_ : 0;
  look.is_of_hook = caller == "hook";
  for (auto& fault : look.faults) {
    fault.is_from_hook = look.is_of_hook;
    fault.needs_load = fault.needs_load || fault.code == life_xid;
  }
  tell(fmt::format("{} looks at {}: {}, scope {}, {}", caller, node, look.verdict, scope,
                   fmt::join(mapped(look.faults, &Fault::code), " ")));
  note_what_was_shown(keeper, look);
  return look;
}

void ClusterLife::note_what_was_shown(const Keeper& keeper, const Look& look) {
  auto& shown = shown_[keeper];
  const auto has_passed = [&](const std::string& family) {
    return has(*look.checks, true,
               [&](const auto& entry) { return entry.first.second.starts_with(family) && entry.second; });
  };
  // A GPU that is missing has not passed, and neither has its replacement.
  const bool is_whole = !has(look.faults, life_missing, &Fault::code);
  for (const auto& [code, family] : std::map<std::string, std::string>{{life_ecc, "health.ecc"},
                                                                       {life_link, "peer.links"},
                                                                       {life_memory, "memory."},
                                                                       {life_missing, "health.inventory"},
                                                                       {life_rule, "host.requirements"}}) {
    if (has_passed(family) && (is_whole || code != life_missing)) shown.may_close[code] = moment_;
  }
  // A rule that has changed may have been withdrawn.
  if (look.verdict == Status::pass && keeper.first != "hook") shown.may_close[life_rule] = moment_;
  if (look.verdict != Status::pass) return;
  for (const auto& code : shown.lifted) shown.may_close[code] = moment_;
  shown.last_pass = moment_;
  shown.rules_of_pass = look.rules;
  shown.reservation_of_pass = reservation_;
}

NodeRecord ClusterLife::load(const Keeper& keeper) {
  auto record = disk_[keeper];
  if (one_in(30)) record = Message::parse(Message(record).dump()).get<NodeRecord>();
  record.node = keeper.second;
  return record;
}

void ClusterLife::save(const std::string& caller, const std::vector<NodeRecord>& records) {
  if (may_crash_ && one_in(6)) throw Killed{};
  if (is_disk_full_) throw std::system_error{ENOSPC, std::generic_category()};
  for (const auto& record : records) {
    const Keeper keeper{caller, record.node};
    auto& shown = shown_[keeper];
    for (const auto& fault : disk_[keeper].faults) {
      const auto is_it = [&](const Fault& other) {
        return other.code == fault.code && other.part.id == fault.part.id;
      };
      if (fault.is_quoted() || has(record.faults, true, is_it)) continue;
      ++tally["closed"];
      require(shown.may_close[fault.code] >= shown.last_seen[fault.code + fault.part.id], 1,
              fmt::format("{} forgot {} of {} in {}", caller, fault.code, fault.part.id, record.node));
      const bool is_still_there = has(machines_.at(record.node).gpus, fault.part.id) &&
                                  machines_.at(record.node).defects.contains({fault.part.id, fault.code});
      require(!is_still_there || has(record.closed, "resumed", &ClosedFault::how), 1,
              fmt::format("{} closed {}, which {} still has", caller, fault.code, fault.part.id));
    }
    for (const auto& fault : record.faults) {
      const auto* earlier = find_by(disk_[keeper].faults, true,
                                    [&](const Fault& other) { return is_same_trouble(fault, other); });
      if (fault.is_quoted() || (earlier != nullptr && earlier->last_seen == fault.last_seen)) continue;
      // The look came at the start of this call.
      shown.last_seen[fault.code + fault.part.id] = call_began_;
      if (fault.waived.empty()) shown.last_fault = call_began_;
      if (fault.code == life_xid) machines_.at(record.node).unread_xid.clear();
    }
    disk_[keeper] = record;
  }
}

Terms ClusterLife::terms() const {
  return {.now = now_,
          .today = utc_day(now_),
          .rules = std::to_string(rules_),
          .max_drained_percent = percent_,
          .may_drain = true};
}

void ClusterLife::review(NodeRecord& record) const {
  review_faults(record, terms().rules, waives_links_ ? link_waiver : std::vector<Waiver>{}, terms().today);
}

void ClusterLife::call(const std::string& caller, const std::function<void()>& work) {
  const bool outer_may_crash = std::exchange(may_crash_, one_in(4));
  const int outer_began = std::exchange(call_began_, moment_ + 1);
  tell(caller + " starts");
  callers_.push_back(caller);
  try {
    work();
  } catch (const Killed&) {
    ++tally["killed"];
    tell("it is killed");
  } catch (const std::runtime_error& error) {
    tell(std::string{"it gives up: "} + error.what());
  }
  callers_.pop_back();
  may_crash_ = outer_may_crash;
  call_began_ = outer_began;
}

std::vector<NodeCase> ClusterLife::settle(const std::string& caller, std::vector<NodeRecord>& records,
                                          const Terms& given) {
  std::vector<NodeCase> cases;
  for (auto& record : records) {
    cases.push_back({&record, given});
    just_taken_out_.erase(record.node);
    busy_.insert(record.node);
  }
  int tries = 0;
  const auto free_nodes = [&] {
    for (const auto& record : records) busy_.erase(record.node);
  };
  try {
    NodeService{*this, [&] { save(caller, records); }, [&] { return ++tries < 3; }}.settle(cases);
  } catch (...) {
    free_nodes();
    throw;
  }
  free_nodes();
  for (const auto& done : cases) check_outcome(caller, done);
  check_limit();
  return cases;
}

bool ClusterLife::run_hook(const std::string& node) {
  now_ += 300;
  bool has_ended = false;
  call("hook", [&] {
    std::vector records{load({"hook", node})};
    auto& record = records.front();
    note_boot(record, std::to_string(machines_.at(node).boot));
    review(record);
    note_slurms_view(record, view_of(node), now_, true);
    learn(record, look_at({"hook", node}, record, false), now_);
    auto own = terms();
    own.is_hook = own.may_resume = true;
    check_drains_of_folders(settle("hook", records, own).front());
    has_ended = true;
  });
  return has_ended;
}

void ClusterLife::run_patrol() {
  call("patrol", [&] {
    auto own = terms();
    own.seconds_until_due = 7 * seconds_per_day;
    own.ends_tests = true;
    std::vector<NodeRecord> records;
    for (const auto& node : names_) {
      auto& record = records.emplace_back(load({"patrol", node}));
      const auto view = view_of(node);
      note_slurms_view(record, view, now_, false);
      review(record);
      const bool is_free = !view.is_out_of_service() && !view.is("MAINTENANCE") && !one_in(3);
      if (is_free && decide(record, view, {}, own).is_due)
        learn(record, look_at({"patrol", node}, record, true), now_);
    }
    settle("patrol", records, own);
  });
}

void ClusterLife::run_maintenance() {
  if (reservation_ == 0) {
    tell("a maintenance begins");
    reservation_ = moment_;
    reservation_start_ = now_;
    for (auto& [name, node] : state) {
      node.is_in_maintenance = !one_in(3);
      if (node.is_in_maintenance) taken_out_for_.erase(name);
    }
  }
  call("accept", [&] {
    auto own = terms();
    own.reservation_start = reservation_start_;
    own.retries_failed = one_in(2);
    own.may_drain = one_in(2);
    own.ends_tests = true;
    std::vector<NodeRecord> records;
    for (const auto& node :
         filtered(names_, [&](const std::string& name) { return state.at(name).is_in_maintenance; })) {
      note_slurms_view(records.emplace_back(load({"accept", node})), view_of(node), now_, false);
      review(records.back());
    }
    std::vector<NodeRecord*> all;
    for (auto& record : records) all.push_back(&record);
    NodeService{*this, [&] { save("accept", records); }, [] { return false; }}.resume_for_test(all, now_);
    for (auto& record : records) {
      const auto view = view_of(record.node);
      const bool job_starts = !view.is_out_of_service() && !one_in(5);
      if (job_starts && decide(record, view, {}, own).is_due)
        learn(record, look_at({"accept", record.node}, record, true), now_);
    }
    for (const auto& done : settle("accept", records, own)) {
      if (!done.may_return || one_in(2)) continue;
      require_right_to_return({"accept", done.record->node});
      tell(done.record->node + " is released");
      ++tally["released"];
      state.at(done.record->node).is_in_maintenance = false;
    }
    if (one_in(2)) return;
    tell("the maintenance ends");
    reservation_ = 0;
    for (auto& [name, node] : state) node.is_in_maintenance = false;
  });
}

void ClusterLife::maybe_fail() {
  if (!may_crash_ || !one_in(8)) return;
  if (one_in(2)) throw Killed{};
  throw SlurmError{"scontrol gave no answer"};
}

SlurmNodes ClusterLife::nodes(const std::string& hostlist) {
  maybe_fail();
  auto shown = MemorySlurm::nodes(hostlist);
  // Other nodes' hooks run between our look at Slurm and our change.
  for (const auto& node : names_) {
    if (callers_.size() < 3 && callers_.front() == "hook" && !busy_.contains(node) && one_in(12))
      run_hook(node);
  }
  return shown;
}

void ClusterLife::drain(const std::string& hostlist, const std::string& reason) {
  maybe_fail();
  tell(fmt::format("drain {}: {}", hostlist, reason));
  for (const auto& node : expand_hostlist(hostlist)) {
    // This changes none of the reason's words.
    const auto& standing = state.at(node).reason;
    if (view_of(node).is_out_of_service() && standing != reason &&
        without_notes_of_reboot(standing) == reason)
      continue;
    const auto& written = disk_[{callers_.back(), node}].drain_to_make;
    require(is_disk_full_ || (written && written->reason == reason), 6,
            "the drain of " + node + " was not written down");
    const auto view = view_of(node);
    if (view.is_out_of_service() || view.is("MAINTENANCE")) continue;
    ++tally["drained"];
    may_be_undone_[node] = reason;
    just_taken_out_[node] = reason.substr(8, reason.find(':', 8) - 8);
  }
  MemorySlurm::drain(hostlist, reason);
  maybe_fail();
}

void ClusterLife::mark_as_failing(const std::string& node, const std::string& reason) {
  maybe_fail();
  tell(fmt::format("hold {}: {}", node, reason));
  const auto standing = without_notes_of_reboot(state.at(node).reason);
  const auto& written = disk_[{"hook", node}].drain_to_make;
  // For a new fault, the words end with the reboot, as the administrator has asked.
  const bool is_new = !contains(standing, "gpuvet: ") || (written && written->is_provisional);
  if (is_new || is_disk_full_) may_be_undone_[node] = without_notes_of_reboot(reason);
  for (const auto& words :
       split(is_new || is_disk_full_ || view_of(node).is("MAINTENANCE") ? "" : standing, ';')) {
    if (contains(words, "ticket")) require(contains(reason, trim(words)), 5, "the hold has lost" + words);
  }
  MemorySlurm::mark_as_failing(node, reason);
  maybe_fail();
}

void ClusterLife::undrain(const std::string& hostlist) {
  maybe_fail();
  tell("undrain " + hostlist);
  for (const auto& node : expand_hostlist(hostlist)) {
    const bool is_undoing = may_be_undone_[node] == state.at(node).reason;
    ++tally[is_undoing ? "undone" : "resumed"];
    require(disk_[{callers_.back(), node}].is_to_undrain || (is_undoing && is_disk_full_), 6,
            "the resume of " + node + " was not written down");
    if (!is_undoing) require_right_to_return({callers_.back(), node});
    // The command that made the drain has taken it back, and keeps the fault itself.
    if (callers_.back() != "hook") waits_for_retest_.erase(node);
    just_taken_out_.erase(node);
    taken_out_for_.erase(node);
    // Another record's faults that the reason names must keep the node drained.
    require(std::ranges::count(state.at(node).reason, ';') == 0 || is_undoing, 2,
            "others' words were lifted on " + node);
  }
  MemorySlurm::undrain(hostlist);
  maybe_fail();
}

void ClusterLife::resume(const std::string& hostlist) {
  maybe_fail();
  tell("resume for a test " + hostlist);
  for (const auto& node : expand_hostlist(hostlist)) {
    require(disk_[{"accept", node}].reason_before_test.has_value(), 6,
            "the test of " + node + " was not written down");
    note_resume(node);
  }
  MemorySlurm::resume(hostlist);
  maybe_fail();
}

void ClusterLife::require_right_to_return(const Keeper& keeper) {
  const auto& shown = shown_[keeper];
  const auto where = keeper.first + " returns " + keeper.second;
  require(shown.last_pass >= shown.last_fault, 3, where + " with no pass since its last fault");
  require(shown.last_pass > machines_.at(keeper.second).boot_moment, 3,
          where + " with no pass since its boot");
  require(shown.rules_of_pass == terms().rules, 3, where + " with no pass by the present rules");
  require(keeper.first != "accept" || shown.reservation_of_pass == reservation_, 3,
          where + " on a pass from before the reservation");
  for (const auto& fault : disk_[keeper].faults)
    require(!fault.waived.empty(), 3, where + " with the open fault " + fault.code);
}

void ClusterLife::check_outcome(const std::string& caller, const NodeCase& done) {
  const auto& record = *done.record;
  const auto view = view_of(record.node);
  const auto& stored = disk_[{caller, record.node}];
  require(!stored.drain_to_make && !stored.is_to_undrain && !stored.reason_before_test, 6,
          "a change to " + record.node + " was left unfinished");
  if (done.was_resumed && caller == "accept") {
    require_right_to_return({caller, record.node});
    words_.erase(record.node);
  }
  if (just_taken_out_.contains(record.node)) taken_out_for_[record.node] = just_taken_out_.at(record.node);
  if (view.is("DRAIN") && record.drain && contains(record.drain->own_text, may_be_undone_[record.node]))
    may_be_undone_.erase(record.node);
  const bool is_hooks_alone =
      caller == "hook" && record.drain && !record.drain->waits_for_retest && view.state == "IDLE+DRAIN" &&
      (view.reason == record.drain->own_text || view.reason == record.drain->own_text + " : reboot issued");
  require(!is_hooks_alone || !record.faults.empty() || record.passes_in_a_row < 2, 6,
          record.node + " has passed twice, and its health check leaves it drained");
  tally["held back"] += done.held_back.empty() ? 0 : 1;

  const bool is_shielded = view.is_out_of_service() || view.is("MAINTENANCE");
  for (const auto& fault : stored.faults) {
    if (!fault.waived.empty() || !fault.is_confirmed || !done.terms.may_drain || is_shielded) continue;
    require(!done.held_back.empty(), 2,
            fmt::format("{} has {}, and stays in service without a word", record.node, fault.code));
    // A text does not tell whether the driver or a rule misses the GPU.
    require(fault.code != life_ecc && (fault.code != life_missing || fault.is_quoted()), 4,
            "the limit held back " + fault.code);
  }
}

void ClusterLife::check_drains_of_folders(const NodeCase& done) {
  const auto& node = done.record->node;
  const auto view = view_of(node);
  if (view.is_out_of_service()) {
    const bool may_be_left_over = keeps_old_reasons && state.at(node).is_rebooting;
    const bool is_drained_for_it = view.is("DRAIN") && has_text_of_folder(view.reason) && !may_be_left_over;
    if (is_drained_for_it || waits_for_retest_.contains(node)) waits_for_retest_[node] = true;
  } else if (!view.is("MAINTENANCE") && waits_for_retest_.contains(node)) {
    require(!done.held_back.empty() || !waits_for_retest_.at(node), 1,
            "the health check forgot why another command had drained " + node);
    if (done.held_back.empty()) waits_for_retest_.erase(node);
  }
}

void ClusterLife::check_limit() {
  std::map<std::pair<std::string, std::string>, int> drained;
  std::map<std::string, int> members;
  for (const auto& [name, node] : state) {
    // The node no longer counts for a fault that has closed.
    if (taken_out_for_.contains(name) && !node.reason.starts_with("gpuvet: " + taken_out_for_.at(name)))
      taken_out_for_.erase(name);
    for (const auto& partition : node.partitions) {
      ++members[partition];
      if (taken_out_for_.contains(name)) ++drained[{partition, taken_out_for_.at(name)}];
    }
  }
  for (const auto& [key, count] : drained) {
    const auto& [partition, code] = key;
    const bool is_within = count == 1 || 100 * count <= percent_ * members.at(partition);
    require(is_within || code == life_ecc || code == life_missing, 4,
            fmt::format("{} nodes of {} are drained for {}", count, partition, code));
  }
}

void ClusterLife::check_administrators_drains() {
  for (const auto& [node, all_words] : std::map{words_}) {
    const auto view = view_of(node);
    const auto in_journal = disk_[{"accept", node}].reason_before_test.value_or("");
    for (const auto& words : all_words) {
      const bool stands = view.is_out_of_service() && contains(view.reason, words);
      // A test that was killed after its pass has answered the administrator's request.
      const bool was_tested = !view.is_out_of_service() && view.is("MAINTENANCE") &&
                              shown_[{"accept", node}].last_pass > 0 && in_journal.empty();
      if (was_tested) {
        words_.erase(node);
        break;
      }
      require(stands || contains(in_journal, words), 5, fmt::format("'{}' of {} is lost", words, node));
    }
  }
}

namespace {

TEST(Years, ThePromisesHoldInEveryHistory) {
  const auto number = [](const char* name, unsigned usual) {
    return parse_integer<unsigned>(variable(name).value_or("")).value_or(usual);
  };
  const unsigned first = number("GPUVET_TEST_SEED", 1);
  std::map<std::string, int> tally;
  for (unsigned seed = first; seed < first + number("GPUVET_TEST_HISTORIES", 200); ++seed) {
    ClusterLife life{seed};
    const auto broken = life.play(150);
    ASSERT_TRUE(broken.empty()) << broken << "\nGPUVET_TEST_SEED=" << seed
                                << " GPUVET_TEST_HISTORIES=1 plays it again";
    for (const auto& [event, count] : life.tally) tally[event] += count;
  }
  if (number("GPUVET_TEST_HISTORIES", 200) < 200) return;
  for (const char* event : {"closed", "killed", "drained", "undone", "resumed", "released", "held back",
                            "resumed by a reboot", "held through a reboot"})
    EXPECT_GT(tally[event], 2) << event;
}

}  // namespace
}  // namespace gpuvet::test
