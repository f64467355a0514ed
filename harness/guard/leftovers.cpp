#include "harness/guard/leftovers.hpp"

#include <fmt/format.h>

#include <numeric>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/guard/node_tasks.hpp"
#include "harness/judge/holders.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/messages.hpp"
#include "harness/observe/holders.hpp"

namespace gpuvet {
namespace {

/// A launcher may exit just before its workers do.
constexpr double seconds_to_leave_unasked = 1;
constexpr double seconds_to_obey_signal = 5;
constexpr std::size_t gpu_minor_numbers = 255;

std::string variable_of_process(pid_t pid, const std::string& name) {
  for (const auto& entry : split(read_file(proc_folder(pid) / "environ").value_or(""), '\0')) {
    if (entry.starts_with(name + "=")) return entry.substr(name.size() + 1);
  }
  return {};
}

std::optional<double> age_of_process(pid_t pid) {
  const auto stat = read_file(proc_folder(pid) / "stat").value_or("");
  // proc(5) numbers the fields after the name from 3. The start is at 22.
  const auto fields = split(stat.substr(std::min(stat.rfind(") "), stat.size())), ' ');
  const auto ticks = fields.size() > 20 ? parse_decimal(fields[20]) : std::nullopt;
  timespec now{};
  if (!ticks || clock_gettime(CLOCK_BOOTTIME, &now) != 0) return std::nullopt;
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9) -
         (*ticks / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

std::vector<Process> processes_of_ended_steps(const std::vector<std::string>& jobs, double seconds) {
  const auto all = all_processes();
  // Each is such as "slurmstepd: [12.0]". If we see none, not even our own, then /proc hides them.
  std::string titles;
  for (const auto& process : all) {
    if (process.name == "slurmstepd") titles += read_file(proc_folder(process.pid) / "cmdline").value_or("");
  }
  if (std::ranges::none_of(jobs, [&](const std::string& job) { return contains(titles, "[" + job + "."); }))
    return {};
  return filtered(all, [&](const Process& process) {
    if (real_uid_of(process.pid) != getuid() || age_of_process(process.pid).value_or(seconds + 1) > seconds)
      return false;
    const auto step = variable_of_process(process.pid, "SLURM_STEP_ID");
    if (!parse_integer<std::uint16_t>(step) || !has(jobs, variable_of_process(process.pid, "SLURM_JOB_ID")))
      return false;
    // The components of a heterogeneous job share their steps' numbers.
    return std::ranges::none_of(jobs, [&](const std::string& job) {
      const auto title = fmt::format("[{}.{}", job, step);
      return contains(titles, title + "]") || contains(titles, title + "+") || contains(titles, title + " ");
    });
  });
}

std::vector<Finding> end_gpu_users(const std::vector<Process>& processes, const HostPaths& paths) {
  std::vector<int> minors(gpu_minor_numbers);
  std::iota(minors.begin(), minors.end(), 0);
  auto left = filtered(find_holders(processes, paths, minors).holders,
                       [](const GpuProcess& holder) { return holder.uses_cuda && !is_service(holder); });
  const auto have_gone = [&] {
    std::erase_if(left, [](const GpuProcess& holder) {
      const auto now = read_process(holder.pid);
      return !now || now->is_dead();
    });
    return left.empty();
  };
  poll_until(deadline_in(seconds_to_leave_unasked), have_gone);
  const auto named = left;
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const auto& holder : left) kill(holder.pid, signal);
    poll_until(deadline_in(seconds_to_obey_signal), have_gone);
  }
  return mapped(named, [&](const GpuProcess& holder) {
    const bool is_stuck = has(left, holder.pid, &GpuProcess::pid);
    auto found = finding(codes::teardown_leftover_process, "the command left {} on the GPUs; {}",
                         describe(holder), is_stuck ? "SIGKILL does not end it" : "it has been ended");
    found.subject.node = node_name();
    if (is_stuck) return found;
    found.severity = Severity::warning;
    return found.advising(Action::fix_job, "Make the program end its workers before it exits.");
  });
}

}  // namespace

std::vector<Finding> end_leftovers(const OwnJob& job, const HostPaths& paths, double seconds,
                                   Interruption& interruption) {
  const auto began = Clock::now();
  const auto numbers = mapped(job.components, &JobComponent::number);
  auto own = descendants_of(getpid());
  for (const auto& process : processes_of_ended_steps(numbers, seconds)) {
    if (!has(own, process.pid, &Process::pid)) own.push_back(process);
  }
  auto findings = end_gpu_users(own, paths);
  if (!job.needs_steps()) return findings;

  NodeTasks tasks{.name = "gpuvet-leftovers", .arguments = {"helper", "leftovers"}};
  const Message order{{"jobs", numbers}, {"seconds", seconds + seconds_since(began)}};
  for (const auto& component : job.components) tasks.groups.push_back({component, component.nodes, order});
  run_node_tasks(tasks, interruption, [&](std::size_t, const std::string&, const Message& message) {
    append(findings, message.at("ended").get<std::vector<Finding>>());
  });
  return findings;
}

int serve_leftovers(const HostPaths& paths) {
  const auto order = take_order_of_task().value();
  // The order has aged on its way here.
  const double seconds = order.at("seconds").get<double>() + age_of_process(getppid()).value_or(0) + 1;
  tell_starter({{"ended", end_gpu_users(processes_of_ended_steps(order.at("jobs"), seconds), paths)}});
  return 0;
}

}  // namespace gpuvet
