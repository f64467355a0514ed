#include "harness/watch/watch_step.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <csignal>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_for_node_look = seconds_for_ras + 10;
constexpr double seconds_for_step_to_end = 0.5;

/// The end that reads, and the end that writes.
std::pair<Descriptor, Descriptor> pipe_for_srun() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

}  // namespace

bool is_readable_within(int descriptor, double seconds) {
  const auto deadline = deadline_in(seconds);
  pollfd readable{.fd = descriptor, .events = POLLIN};
  for (;;) {
    const double left = std::max(0.0, -seconds_since(deadline));
    if (poll(&readable, 1, static_cast<int>(std::min(left, 3600.0) * 1000) + (left > 0 ? 1 : 0)) > 0)
      return true;
    if (has_passed(deadline)) return false;
  }
}

WatchStep::WatchStep(std::string job, std::vector<std::string> nodes, int cancel)
    : job_{std::move(job)}, nodes_{std::move(nodes)}, cancel_{cancel} {}

// The tasks end with their input. On SIGTERM, srun has Slurm kill those that do not.
WatchStep::~WatchStep() {
  const auto have_ended = [&] {
    std::vector<Child*> running;
    for (auto& srun : sruns_) {
      if (srun.process && !srun.process->exit_status()) running.push_back(&*srun.process);
    }
    if (running.empty()) return true;
    try {
      Child::wait_for_news(running);
    } catch (const std::exception&) {
      return true;  // What srun has printed cannot be read. ~Child kills it.
    }
    return false;
  };
  for (auto& srun : sruns_) srun.orders.reset();
  if (poll_until(deadline_in(seconds_for_step_to_end), have_ended)) return;
  for (auto& srun : sruns_) {
    if (srun.process) srun.process->signal(SIGTERM);
  }
  poll_until(deadline_in(seconds_for_step_to_end), have_ended);
}

void WatchStep::start(Srun& srun) {
  auto [input, orders] = pipe_for_srun();
  auto [looks, output] = pipe_for_srun();
  auto command = overlapping_step(job_, srun.group, "gpuvet-watch", helper_command("watch").words);
  command.input = input.get();
  command.output = output.get();
  // It must outlive us, to tell the tasks that their input has ended.
  command.dies_with_parent = false;
  srun.process.emplace(command);
  for (const auto* own : {&orders, &looks}) fcntl(own->get(), F_SETFL, O_NONBLOCK);
  srun.orders = std::move(orders);
  srun.looks = std::move(looks);
  srun.collector = {};
  alive_.insert(srun.group.nodes.begin(), srun.group.nodes.end());
  starting_.insert(srun.group.nodes.begin(), srun.group.nodes.end());
}

void WatchStep::start_missing() {
  try {
    if (sruns_.empty()) {
      auto groups = node_groups_of_job(Slurm{seconds_for_node_look, cancel_}, job_);
      if (groups.empty()) groups.push_back({nodes_});
      for (const auto& group : groups) sruns_.emplace_back().group = group;
    }
    for (auto& srun : sruns_) {
      if (!srun.process) start(srun);
    }
  } catch (const std::runtime_error& error) {
    trouble_ = printable(error.what());
  }
}

void WatchStep::note_end(Srun& srun) {
  if (!srun.process || !srun.process->exit_status()) return;
  const auto words = trim(split(trim(srun.process->output()), '\n').back());
  trouble_ = printable(words.empty() ? "the step ended" : words.substr(0, 300));
  for (const auto& node : srun.group.nodes) {
    awaited_.erase(node);
    alive_.erase(node);
    starting_.erase(node);
  }
  srun.process.reset();
  srun.orders.reset();
  srun.looks.reset();
}

void WatchStep::send(const LookOrder& order) {
  const auto line = line_of(order);
  for (auto& srun : sruns_) {
    // Half an order would spoil the next one, so such a step is started again.
    if (srun.process && write(srun.orders.get(), line.data(), line.size()) != std::ssize(line))
      srun.process->signal(SIGTERM);
  }
  awaited_ = std::exchange(alive_, {});
}

std::vector<NodeLook> WatchStep::receive(int cancel) {
  constexpr int milliseconds_per_wait = 500;
  std::vector<pollfd> watched{{.fd = cancel, .events = POLLIN}};
  for (const auto& srun : sruns_) watched.push_back({.fd = srun.looks.get(), .events = POLLIN});
  const bool is_quiet = poll(watched.data(), watched.size(), cancel < 0 ? 50 : milliseconds_per_wait) == 0;

  std::vector<NodeLook> looks;
  std::array<char, 16384> block{};
  for (auto& srun : sruns_) {
    if (!srun.process) continue;
    const auto count = read(srun.looks.get(), block.data(), block.size());
    if (count > 0) append(looks, srun.collector.feed({block.data(), static_cast<std::size_t>(count)}));
    if (count != 0 && !is_quiet) continue;
    Child::wait_for_news({&*srun.process});
    note_end(srun);
  }
  return looks;
}

std::vector<NodeLook> WatchStep::gather(Deadline deadline, int cancel) {
  std::vector<NodeLook> looks;
  // Where no node is known to be alive, any sign of life is awaited.
  const auto is_done = [&] {
    const bool runs = std::ranges::any_of(sruns_, [](const Srun& srun) { return srun.process.has_value(); });
    return !runs || (awaited_.empty() && (!looks.empty() || cancel < 0));
  };
  while (!is_done() && !has_passed(deadline) && !is_readable_within(cancel, 0)) {
    for (auto& look : receive(cancel)) {
      starting_.erase(look.node);
      if (look.number == 0) continue;
      alive_.insert(look.node);
      if (look.number == number_) awaited_.erase(look.node);
      // A late answer may still hold a fault, but its counts are of another time.
      if (look.number != number_) look.replies.clear();
      looks.push_back(std::move(look));
    }
  }
  // srun passes on no input until every task has started.
  if (!starting_.empty() && trouble_.empty())
    trouble_ = "the step has not started on " + compress_hostlist({starting_.begin(), starting_.end()});
  return looks;
}

std::vector<NodeLook> WatchStep::look(LookOrder order) {
  for (auto& srun : sruns_) {
    if (srun.process) Child::wait_for_news({&*srun.process});
    note_end(srun);
  }
  trouble_.clear();
  start_missing();
  order.number = ++number_;
  send(order);
  return gather(deadline_in(seconds_for_node_look), cancel_);
}

std::vector<NodeLook> WatchStep::look_once_more(LookOrder order, double seconds) {
  order.number = ++number_;
  send(order);
  return gather(deadline_in(seconds), -1);
}

}  // namespace gpuvet
