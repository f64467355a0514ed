#include "harness/run/supervisor.hpp"

#include <fmt/format.h>

#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/runtime_remedies.hpp"
#include "harness/observe/survey.hpp"
#include "harness/run/container_setup.hpp"
#include "harness/run/speed_review.hpp"
#include "harness/run/step_run.hpp"
#include "harness/run/vote_review.hpp"

namespace gpuvet {
namespace {

// Without persistence mode the first call into the driver initialises every GPU.
constexpr double seconds_to_survey = 120;
constexpr double seconds_to_await_another_run = 120;

}  // namespace

bool lacks_a_gpu(const Snapshot& node, const RunOptions& options) {
  if (options.has_lost_a_gpu && options.has_lost_a_gpu(node)) return true;
  auto expected = options.rules.requirements.gpus;
  // Under MIG, --expect-gpus counts instances.
  if (!expected && options.expected_gpus && !has_mig(owned_gpus(node))) expected = *options.expected_gpus;
  return seems_to_lack_a_gpu(node, expected);
}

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
    run_steps(Mode::host, [](const CheckSpec& spec) { return spec.role == Role::foundation; });
    const bool host_is_sound = std::ranges::none_of(
        plan_, [](const PlannedCheck& check) { return check.result && is_problem(check.result->status); });
    if (host_is_sound) {
      require_matches_on_this_node();
      profiles_ = profiles_for(owned_, options_);
    }
    const auto is_after_run = [](const PlannedCheck& check) { return check.spec().role == Role::after_run; };
    if (host_is_sound && std::ranges::any_of(plan_, is_after_run))
      xid_listener_.emplace(pools_.at(Mode::host), owned_, seconds_to_survey, [this] { wait(); });
    const auto is_within_run = [](const CheckSpec& spec) { return spec.role != Role::after_run; };
    run_steps(Mode::host, is_within_run);

    if (host_is_sound && !container_.folder.empty()) launch_containers();
    for (const Mode mode : options_.container_modes()) {
      if (launches_[mode].started)
        snapshots_[mode] =
            survey(mode, {.paths = options_.paths, .find_adapters = !host().network.adapters.empty()});
      run_steps(mode, is_within_run);
      pools_.erase(mode);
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
    std::optional<Command> clean_up;
    if (options_.effective_gpu_flag()) {
      container_ = setup_.emplace(options_).container();
      clean_up = setup_->clean_up();
    }
    if (!container_.folder.empty()) folders.push_back(container_.folder);
    pools_.try_emplace(Mode::host, helper_command("coordinator"), options_.paths.shared_memory(), folders,
                       clean_up);
    work();
  } catch (...) {
    error = std::current_exception();
  }
  xid_listener_.reset();
  pools_.clear();
  setup_.reset();
  claim_.release();
  // A signal counts even if it came during the clean-up, and outranks whatever was thrown.
  interrupted_by_ = interruption_.signal();
  if (error && !interrupted_by_) std::rethrow_exception(error);
}

void Supervisor::wait() {
  std::vector<Child*> coordinators;
  for (auto& [mode, pool] : pools_) coordinators.push_back(&pool.coordinator());
  if (!interruption_.signal()) Child::wait_for_news(coordinators, interruption_.descriptor());
  // The signal comes first: what it did to the workers says nothing about the node.
  if (interruption_.signal()) throw Interrupted{};
  for (auto& [mode, pool] : pools_) pool.update();
  if (xid_listener_) xid_listener_->drop_old_news();
}

void Supervisor::show(Mode mode, const std::string& doing) const {
  const auto done =
      std::ranges::count_if(plan_, [](const PlannedCheck& check) { return check.result.has_value(); });
  on_progress_({.done = static_cast<std::size_t>(done), .total = plan_.size(), .mode = mode, .doing = doing});
}

void Supervisor::survey_host() {
  snapshots_[Mode::host] = survey(Mode::host, {.paths = options_.paths,
                                               .find_gpu_processes = true,
                                               .find_nccl = setup_ && !path_exists(options_.our_nccl),
                                               .find_grant = true,
                                               .find_headroom = true,
                                               .find_adapters = true});
  owned_ = owned_gpus(snapshots_[Mode::host]);
  if (lacks_a_gpu(host(), options_)) distrust_positions(options_.rules.waivers);
  plan_ = plan_checks(options_, {owned_, host()});
}

void Supervisor::await_our_turn() {
  const bool only_looks =
      std::ranges::all_of(plan_, [](const PlannedCheck& check) { return !check.spec().uses_gpus(); });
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
  const auto& surveyor = pools_.at(mode).start("survey", task, options_.timeout.value_or(seconds_to_survey));
  show(mode, "looking at the node");
  while (!surveyor.is_over) wait();

  auto progress =
      surveyor.messages.empty() ? SurveyProgress{} : surveyor.messages.back().get<SurveyProgress>();
  progress.snapshot.cut_short = surveyor.error(progress.activity());
  return progress.snapshot;
}

void Supervisor::require_matches_on_this_node() const {
  for (const auto& glob : options_.only) {
    if (plan_matches(plan_, glob)) continue;
    throw UsageError{
        fmt::format("'{}' matches no check on this node, where we have {}", glob, labels_of(owned_))};
  }
  if (!has(plan_, true, &PlannedCheck::is_selected))
    throw UsageError{"--skip leaves out every check of this node"};
}

void Supervisor::take_last_look() {
  if (xid_listener_) {
    last_look_.snapshot =
        survey(Mode::host, {.paths = options_.paths, .find_adapters = true, .is_passive = true});
    last_look_.xids = xid_listener_->finish();
  }
  last_look_.seconds_since_start = seconds_since(began_);
  run_steps(Mode::host, [](const CheckSpec& spec) { return spec.role == Role::after_run; });
}

void Supervisor::run_steps(Mode mode, const std::function<bool(const CheckSpec&)>& is_due) {
  std::map<int, Plan> steps;
  for (const auto& check : plan_) {
    if (check.mode == mode && !check.result && is_due(check.spec())) steps[check.step()].push_back(check);
  }
  for (const auto& [number, checks] : steps) {
    const int step = number;
    // A GPU may allow only one process, and jobs need idle GPUs.
    const auto keeps_workers = [](const PlannedCheck& check) {
      return IdleWorkers::serve(check) && check.spec().on == each_gpu;
    };
    if (!std::ranges::all_of(checks, keeps_workers)) dismiss_idle_workers();

    const auto common = order_for(mode, checks);
    const auto run_checks = [&] { run_step(step, common); };
    if (checks.front().spec().work == Work::launching && xid_listener_) {
      xid_listener_->excuse_kills_during(run_checks);
    } else {
      run_checks();
    }
    review_speeds(plan_, step, common.node, profiles_, [this] { dismiss_idle_workers(); }, run_checks);
    excuse_problems(mode, step);
  }
  dismiss_idle_workers();
}

// After each step, so that a waived fault blocks no later check.
void Supervisor::excuse_problems(Mode mode, int step) {
  for (auto& check : plan_) {
    if (check.mode != mode || check.step() != step || !check.result) continue;
    for (auto& found : check.result->findings)
      fit_remedy_to(mode == Mode::host ? host().environment.runtime : container_.runtime_name, found);
    if (check.only_advises) check.soften();
    if (!any_glob_matches(options_.required, check.assignment.name))
      waive(*check.result, options_.rules.waivers, local_day());
  }
}

void Supervisor::dismiss_idle_workers() {
  idle_workers_.dismiss([this] { wait(); });
}

void Supervisor::run_step(int step, const WorkOrder& common) {
  const auto own = pools_.find(common.node.mode);
  StepRun step_run{plan_,
                   step,
                   common,
                   options_.timeout,
                   pools_.at(Mode::host),
                   own == pools_.end() ? nullptr : &own->second,
                   idle_workers_};
  while (step_run.advance()) {
    show(common.node.mode, step_run.current());
    wait();
  }
  review_votes(plan_, step, options_.seed);
}

WorkOrder Supervisor::order_for(Mode mode, const Plan& checks) const {
  WorkOrder order{
      .settings = {.node = node_name(),
                   .paths = options_.paths,
                   .is_contested = is_contested_,
                   .expected_gpus = options_.expected_gpus,
                   .level = options_.level,
                   .seed = options_.seed,
                   .duration = options_.seconds_of_load(),
                   .pulse = options_.pulse.value_or(0),
                   .profiles = profiles_,
                   .our_nccl = mode == Mode::host ? options_.our_nccl.string() : nccl_inside(container_),
                   .rendezvous = options_.rendezvous,
                   .command = options_.command,
                   .whole_node = options_.whole_node,
                   .rules = options_.rules},
      .node = {.mode = mode,
               .host = host(),
               .seen = snapshots_.contains(mode) ? snapshots_.at(mode) : Snapshot{},
               .owned = owned_,
               .runtime = mode == Mode::host ? "" : container_.runtime_name},
      .inputs = inputs_for(mode, checks)};
  for (auto& profile : order.settings.profiles) profile.figures.clear();
  return order;
}

CheckInputs Supervisor::inputs_for(Mode mode, const Plan& checks) const {
  const auto is_used = [&](Input input) {
    return std::ranges::any_of(checks,
                               [&](const PlannedCheck& check) { return has(check.spec().uses, input); });
  };
  CheckInputs inputs;
  if (is_used(Input::container)) inputs.container = container_;
  if (is_used(Input::launch)) inputs.launch = launches_.contains(mode) ? launches_.at(mode) : Launch{};
  if (is_used(Input::last_look)) inputs.last_look = last_look_;
  if (is_used(Input::earlier_results)) {
    inputs.earlier_results.emplace();
    for (const auto& check : plan_) {
      if (check.result && !check.only_advises && (check.mode == mode || check.mode == Mode::host))
        inputs.earlier_results->push_back(*check.result);
    }
  }
  return inputs;
}

}  // namespace gpuvet
