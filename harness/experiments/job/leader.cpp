#include <memory>

#include <thread>

#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/experiments/job/roles.hpp"
#include "harness/model/job.hpp"

namespace gpuvet {
namespace {

struct RankProcess {
  std::unique_ptr<Child> process;
  RankReport report;
};

void relay(std::vector<RankProcess>& ranks, std::size_t index, const JobSpec& spec,
           const ParentLink& parent) {
  RankProcess& rank = ranks[index];
  bool changed = false;
  while (const auto message = rank.process->receive()) {
    if (message->contains("nccl_id")) {
      for (const RankProcess& other : ranks) other.process->send(*message);
      if (spec.spans_nodes()) spec.rendezvous.post(spec.topic, *message);
    } else {
      rank.report = message->get<RankReport>();
      changed = true;
    }
  }
  if (rank.process->exit_status() && !rank.report.exit_status) {
    rank.report.exit_status = rank.process->exit_status();
    rank.report.output = rank.process->output();
    changed = true;
  }
  rank.report.pid = rank.process->pid();
  if (changed) parent.send({{"rank", index}, {"report", rank.report}});
}

}  // namespace

int lead_job(ParentLink& parent) {
  catch_stop_signals();
  const auto spec = parent.await().get<JobSpec>();
  parent.send({{"handled_signal", 0}});

  std::vector<RankProcess> ranks(spec.gpus.size());
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    ranks[index].process = std::make_unique<Child>(helper_command("rank"));
    ranks[index].process->send({{"spec", spec}, {"rank", index}});
  }
  const auto processes = mapped(ranks, [](const RankProcess& rank) { return rank.process.get(); });

  int forwarded = 0;
  bool awaits_id = spec.ranks_before > 0;
  while (!std::ranges::all_of(ranks,
                              [](const RankProcess& rank) { return rank.report.exit_status.has_value(); })) {
    if (forwarded == 0 && caught_signal() != 0) {
      forwarded = caught_signal();
      parent.send({{"handled_signal", forwarded}});
      for (const Child* process : processes) process->signal(forwarded);
    }
    Child::wait_for_news(processes, ParentLink::descriptor());
    for (std::size_t index = 0; index < ranks.size(); ++index) relay(ranks, index, spec, parent);
    if (const auto id = awaits_id ? spec.rendezvous.read(spec.topic, 0) : std::nullopt) {
      for (Child* process : processes) process->send(*id);
      awaits_id = false;
    }
    parent.receive();
    if (parent.is_closed()) {
      std::this_thread::sleep_for(std::chrono::duration<double>{spec.seconds_without_input});
      return 1;
    }
  }
  return forwarded == 0 ? 0 : 128 + forwarded;
}

}  // namespace gpuvet
