#include "harness/run/supervisor.hpp"

#include <fmt/chrono.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/diagnose/container_launch.hpp"
#include "harness/judge/recommendation.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/survey.hpp"
#include "harness/run/container_setup.hpp"
#include "harness/run/speed_review.hpp"
#include "harness/run/step_run.hpp"

namespace gpuvet {
namespace {

// Without persistence mode the first call into the driver initialises every GPU, and an image may need
// unpacking.
constexpr double seconds_to_survey = 120;
constexpr double seconds_to_launch = 120;
constexpr double seconds_to_await_another_run = 120;

}  // namespace

Supervisor::Supervisor(RunOptions options, Interruption& interruption,
                       std::function<void(const Progress&)> on_progress)
    : options_{std::move(options)},
      interruption_{interruption},
      on_progress_{std::move(on_progress)},
      plan_{plan_checks(options_, {})} {}

void Supervisor::run() {
  conduct([&] {
    survey_host();
    await_our_turn();
    run_stages(Mode::host, Stage::limits, Stage::visibility);
    const bool host_is_sound = std::ranges::none_of(
        plan_, [](const PlannedCheck& check) { return check.result && is_setback(check.result->status); });
    if (host_is_sound) {
      require_matches_on_this_node();
      profiles_ = profiles_for(owned_, options_);
    }
    run_stages(Mode::host, Stage::health, Stage::occupancy);
    if (host_is_sound &&
        has(plan_, Stage::last_look, [](const PlannedCheck& check) { return check.spec->stage; }))
      xid_listener_.emplace(crews_.at(Mode::host), owned_, seconds_to_survey, [this] { wait(); });
    run_stages(Mode::host, Stage::kernel, Stage::comparison);

    if (host_is_sound && scratch_) launch_containers();
    for (const Mode mode : options_.container_modes()) {
      if (launches_[mode].started) snapshots_[mode] = survey(mode, {.paths = options_.paths});
      run_stages(mode, Stage::container_runtime, Stage::comparison);
      crews_.erase(mode);
    }
    take_last_look();
  });
}

std::vector<std::string> Supervisor::list() {
  conduct([&] {
    survey_host();
    if (!owned_.empty()) require_matches_on_this_node();
  });
  std::vector<std::string> names;
  for (const auto& check : plan_) {
    if (check.is_selected && !has(names, check.assignment.name)) names.push_back(check.assignment.name);
  }
  return names;
}

void Supervisor::conduct(const std::function<void()>& work) {
  std::exception_ptr error;
  try {
    auto folders = options_.temporary_folders;
    if (options_.effective_gpu_flag()) container_ = make_room_for_container(options_, scratch_);
    if (scratch_) folders.push_back(scratch_->path());
    crews_.try_emplace(Mode::host, helper_command("coordinator"), options_.paths.shared_memory(), folders);
    work();
  } catch (...) {
    error = std::current_exception();
  }
  xid_listener_.reset();
  crews_.clear();
  claim_.release();
  scratch_.reset();
  // A signal counts even if it came during the clean-up, and outranks whatever was thrown.
  interrupted_by_ = interruption_.signal();
  if (error && !interrupted_by_) std::rethrow_exception(error);
}

void Supervisor::wait() {
  std::vector<Child*> coordinators;
  for (auto& [mode, crew] : crews_) coordinators.push_back(&crew.coordinator());
  if (!interruption_.signal()) Child::wait_for_news(coordinators, interruption_.descriptor());
  // The signal comes first: what it did to the workers says nothing about the node.
  if (interruption_.signal()) throw Interrupted{};
  for (auto& [mode, crew] : crews_) crew.update();
  if (xid_listener_) xid_listener_->drop_old_news();
}

void Supervisor::show(Mode mode, const std::string& doing) const {
  const auto done =
      std::ranges::count_if(plan_, [](const PlannedCheck& check) { return check.result.has_value(); });
  on_progress_({.done = static_cast<std::size_t>(done), .total = plan_.size(), .mode = mode, .doing = doing});
}

void Supervisor::survey_host() {
  snapshots_[Mode::host] = survey(Mode::host, {.paths = options_.paths,
                                               .find_occupants = true,
                                               .find_nccl = scratch_ && !path_exists(options_.our_nccl),
                                               .find_grant = true,
                                               .find_headroom = true});
  owned_ = owned_gpus(snapshots_[Mode::host]);
  plan_ = plan_checks(options_, owned_, listed_gpus(host()));
}

void Supervisor::await_our_turn() {
  const bool only_looks =
      std::ranges::all_of(plan_, [](const PlannedCheck& check) { return check.spec->work == Work::judging; });
  // The user's own command may begin with a preflight.
  if (only_looks || !options_.command.words.empty()) return;
  if (claim_.take(owned_, options_.paths)) return;

  show(Mode::host, "waiting for another run of gpuvet");
  const auto deadline = deadline_in(options_.timeout.value_or(seconds_to_await_another_run));
  do {
    wait();
    is_contested_ = !claim_.take(owned_, options_.paths);
  } while (is_contested_ && !has_passed(deadline));
  // The first look saw the other run's processes.
  survey_host();
}

Snapshot Supervisor::survey(Mode mode, const SurveyTask& task) {
  const auto& surveyor = crews_.at(mode).start("survey", task, options_.timeout.value_or(seconds_to_survey));
  show(mode, "looking at the node");
  while (!surveyor.is_over) wait();

  auto progress =
      surveyor.messages.empty() ? SurveyProgress{} : surveyor.messages.back().get<SurveyProgress>();
  progress.snapshot.cut_short = surveyor.setback(progress.activity());
  return progress.snapshot;
}

void Supervisor::require_matches_on_this_node() const {
  for (const auto& glob : options_.only) {
    if (plan_matches(plan_, glob)) continue;
    throw UsageError{
        fmt::format("'{}' matches no check on this node, where we have {}", glob, labels_of(owned_))};
  }
}

void Supervisor::launch_containers() {
  const double allowed = options_.timeout.value_or(seconds_to_launch);
  equip_container(container_, find_container_runtime(deadline_in(allowed), interruption_.descriptor()),
                  options_, host().nccl_path);
  if (container_.runtime.version.empty()) return;
  for (const Mode mode : options_.container_modes()) {
    show(mode, "starting the container");
    const auto began = Clock::now();
    const auto deadline = deadline_in(allowed);
    Crew& crew = crews_
                     .try_emplace(mode, container_.helper_command(mode, "coordinator", {}, true),
                                  options_.paths.shared_memory(), std::vector<std::string>{})
                     .first->second;
    while (!crew.is_ready() && !crew.coordinator().exit_status() && !has_passed(deadline)) wait();
    launches_[mode] = {.started = crew.is_ready(),
                       .exit_status = crew.coordinator().exit_status(),
                       .seconds = seconds_since(began),
                       .output = crew.coordinator().output()};
    if (!crew.is_ready()) crews_.erase(mode);
  }
  if (options_.effective_gpu_flag() != GpuFlag::automatic) return;
  const auto works = [&](Mode mode) {
    return launches_[mode].started && mechanism_in(launches_[mode].output) == mode;
  };
  launches_[Mode::nv].is_optional = works(Mode::nvccli);
  launches_[Mode::nvccli].is_optional = works(Mode::nv);
}

void Supervisor::take_last_look() {
  if (xid_listener_) {
    at_end_ = survey(Mode::host, {.paths = options_.paths, .is_passive = true});
    xids_ = xid_listener_->finish();
  }
  run_stages(Mode::host, Stage::last_look, Stage::last_look);
}

void Supervisor::run_stages(Mode mode, Stage first, Stage last) {
  for (Stage stage = first; stage <= last; stage = static_cast<Stage>(static_cast<int>(stage) + 1)) {
    const auto is_due = [&](const PlannedCheck& check) {
      return check.spec->stage == stage && check.mode == mode;
    };
    // A GPU may allow only one process, and the jobs that follow the pairs need idle GPUs.
    if (stage >= Stage::peer) residents_.dismiss([this] { wait(); });
    if (std::ranges::none_of(plan_, is_due)) continue;
    const auto situation = situation_for(mode, stage);
    // Killing a job raises Xids of its own.
    if (stage == Stage::teardown && xid_listener_) {
      xid_listener_->ignore_during([&] { run_stage(stage, situation); });
    } else {
      run_stage(stage, situation);
    }
    review_speeds(
        plan_, stage, situation, profiles_, [this] { residents_.dismiss([this] { wait(); }); },
        [&] { run_stage(stage, situation); });
  }
}

void Supervisor::run_stage(Stage stage, const Situation& situation) {
  const auto own = crews_.find(situation.mode);
  StageRun stage_run{plan_,
                     stage,
                     situation,
                     options_.timeout,
                     crews_.at(Mode::host),
                     own == crews_.end() ? nullptr : &own->second,
                     residents_};
  while (stage_run.advance()) {
    show(situation.mode, stage_run.current());
    wait();
  }
}

Situation Supervisor::situation_for(Mode mode, Stage stage) const {
  Situation situation{.mode = mode,
                      .node = node_name(),
                      .paths = options_.paths,
                      .host = snapshots_.at(Mode::host),
                      .seen = snapshots_.contains(mode) ? snapshots_.at(mode) : Snapshot{},
                      .owned = owned_,
                      .is_contested = is_contested_,
                      .expected_gpus = options_.expected_gpus,
                      .level = options_.level,
                      .seed = options_.seed,
                      .duration = options_.seconds_of_load(),
                      .profiles = profiles_,
                      .our_nccl = mode == Mode::host ? options_.our_nccl.string() : container_.nccl_inside(),
                      .container = container_,
                      .meeting = options_.meeting,
                      .command = options_.command};
  for (auto& profile : situation.profiles) profile.figures.clear();
  if (stage == Stage::last_look) {
    situation.at_end = at_end_;
    situation.seconds_so_far = seconds_since(began_);
    situation.xids = xids_;
  }
  if (stage == Stage::container_launch && launches_.contains(mode)) situation.launch = launches_.at(mode);
  for (const auto& check : plan_) {
    const bool is_comparable = stage == Stage::comparison && (check.mode == mode || check.mode == Mode::host);
    if (is_comparable && check.result) situation.earlier.push_back(*check.result);
  }
  return situation;
}

Report Supervisor::report() const {
  Report report{.node = node_name(),
                .job = variable("SLURM_JOB_ID").value_or(""),
                .interrupted_by = interrupted_by_,
                .started = fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(started_)),
                .seconds = seconds_since(began_),
                .level = options_.level,
                .seed = options_.seed,
                .gpus = owned_};
  const bool has_surveyed = snapshots_.contains(Mode::host);
  if (has_surveyed) report.driver_version = snapshots_.at(Mode::host).nvml.driver_version;

  const auto not_reached = interrupted_by_
                               ? "not reached: the run was interrupted by " + signal_name(*interrupted_by_)
                               : unfinished_reason;
  for (const auto& check : plan_) {
    const bool is_settled =
        check.result && (!check.is_timed() || check.was_judged || check.result->status != Status::pass);
    const auto result =
        is_settled ? *check.result
                   : CheckResult{.name = check.assignment.name, .mode = check.mode, .reason = not_reached};
    const bool found_something = !result.findings.empty() || is_setback(result.status);
    if (check.is_selected || (found_something && !check.was_blocked)) report.checks.push_back(result);
  }
  for (const auto& glob : options_.required) {
    if (!has_surveyed || plan_matches(plan_, glob)) continue;
    report.checks.push_back({.name = example_of(glob, options_).value_or(glob),
                             .status = Status::skip,
                             .reason = "we have " + labels_of(owned_)});
  }
  conclude(report, options_.required);
  report.recommendation = recommend_flag(
      container_, each(those(plan_, [](const PlannedCheck& check) { return check.result.has_value(); }),
                       [](const PlannedCheck& check) { return *check.result; }));
  if (interrupted_by_) report.recommendation.reset();
  return report;
}

}  // namespace gpuvet
