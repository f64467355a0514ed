// Are the network adapters up, can programs use them, and do they carry data unharmed and fast?
#include <deque>
#include "harness/experiments/clocks.hpp"
#include "harness/experiments/rdma_writes.hpp"
#include "harness/judge/ports.hpp"
#include "harness/judge/rdma.hpp"
#include "harness/model/figures.hpp"
#include "harness/observe/network_view.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

class OnAdapter : public Check {
 protected:
  [[nodiscard]] const Adapter& adapter() const { return adapter_of(variant()); }
  [[nodiscard]] const Adapter& adapter_of(const std::string& label) const {
    return *find_by(host().network.adapters, label, &Adapter::label);
  }

  void require_what_it_needs() override {
    if (!has_part()) GTEST_SKIP() << why_no_adapter(host());
  }
};

GPUVET_CHECK(network, adapters, .modes = Modes::host, .in_health_check = InHealthCheck::too,
             .on_dumps = judge_saved_adapters) {
  EXPECT_THAT(record(judge_adapters(host(), required(), spans_nodes())), HasNoError());
}

GPUVET_CHECK_F(OnAdapter, network, ports, .on = each_adapter, .modes = Modes::host,
               .after = {"network.adapters"}, .runs_despite_other_faults = true,
               .in_health_check = InHealthCheck::too) {
  EXPECT_THAT(record(judge_port(adapter(), host(), required())), HasNoError());
}

GPUVET_CHECK(network, libraries, .modes = Modes::host, .blocks_when_skipped = true,
             .on_dumps = of_all_gpus<judge_verbs_library>) {
  EXPECT_THAT(record(judge_verbs_library(owned(), host())), HasNoError());
}

GPUVET_CHECK(network, gpudirect, .modes = Modes::host, .on_dumps = of_all_gpus<judge_gpudirect>) {
  EXPECT_THAT(record(judge_gpudirect(owned(), host())), HasNoError());
}

GPUVET_CHECK(network, container, .modes = Modes::containers, .uses = {Input::container}) {
  EXPECT_THAT(record(judge_container_adapters(node(), container().is_minimal_image, spans_nodes())),
              HasNoError());
}

class AllAdapters : public OnAdapter {
 protected:
  /// Those of this worker's checks.
  [[nodiscard]] std::vector<AdapterAndGpu> pairs() const {
    return mapped(assignments(), [&](const Assignment& one) {
      return AdapterAndGpu{adapter_of(one.suffix()), one.gpus.front()};
    });
  }

  /// The worker's first check does the work of all, so that the adapters are busy at the same time.
  const AdapterTrial& trial() {
    static const auto trials = try_all();
    return trials.at(adapter().label());
  }

  /// The SM clock of each GPU, by its id.
  static std::map<std::string, Reading>& clocks_after_writes() {
    static std::map<std::string, Reading> clocks;
    return clocks;
  }

  /// A port that has lost its link, or a part of it, since the first look explains a bad trial.
  [[nodiscard]] Judgement port_by_now() const {
    static const Snapshot now{.network =
                                  read_network_view_apart({settings().paths, host().kernel, host().host})};
    return judge_port_link_changes(adapter(), host(), now);
  }

 private:
  void require_what_it_needs() override {
    if (!has_part()) GTEST_SKIP() << "no InfiniBand or RoCE adapter for jobs is active";
  }

  std::map<std::string, AdapterTrial> try_all() {
    const RdmaSettings common{settings().paths, seed(), timeout() / 6,
                              [this](Activity step) { working_on(std::move(step)); }};
    const auto all = pairs();
    const auto tasks =
        mapped(all, [&](const AdapterAndGpu& pair) { return rdma_task_for(pair, open(pair.gpu), host()); });
    std::deque<GpuClocks> clocks;
    for (const auto& pair : all) clocks.emplace_back(pair.gpu, open(pair.gpu));
    warm_up(mapped(clocks, [](const GpuClocks& one) { return &one; }));
    const auto first = write_through_adapters(tasks, common);
    for (const auto& one : clocks) clocks_after_writes()[one.id] = one.probe.sm_megahertz();

    std::map<std::string, AdapterTrial> trials;
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      auto task = tasks[index];
      auto& trial = trials[task.adapter.label()];
      (task.uses_gpu_memory() ? trial.with_gpu_memory : trial.with_host_memory) = first[index];
      if (!task.uses_gpu_memory() || !leaves_doubt(first[index], expected_rate_of(all[index], all, host())))
        continue;
      task.route = GpuDirect::not_here;
      trial.with_host_memory = write_through_adapters({task}, common).front();
    }
    return trials;
  }
};

GPUVET_CHECK_F(AllAdapters, network, verbs, .on = each_adapter_with_its_gpu, .work = Work::on_gpus,
               .modes = Modes::host, .level = Level::standard,
               .needs = {"network.ports", "network.libraries", "host.memlock", "memory.addresses"},
               .after = {"nccl.all_reduce"}, .timed_phases = 3, .timing = Timing::together) {
  const AdapterAndGpu own{adapter(), gpu()};
  const auto& result = trial();
  if (const auto port = port_by_now(); port.result().status == Status::fail) {
    ASSERT_THAT(record(port), HasNoError());
  }
  EXPECT_THAT(record(judge_adapter_trial(own, result, expected_rate_of(own, pairs(), host()), node())),
              HasNoError());
  if (const auto clock = clocks_after_writes()[gpu().id()]; clock.is_set())
    measure(
        {.name = clock_of_figure("adapter_write"), .value = static_cast<double>(clock.value), .unit = "MHz"});
}

GPUVET_CHECK_F(OnAdapter, network, after_run, .on = each_adapter, .role = Role::after_run,
               .modes = Modes::host, .uses = {Input::last_look}, .runs_despite_other_faults = true) {
  if (!last_look().snapshot) GTEST_SKIP() << "a fault at the start kept the GPUs from working";
  EXPECT_THAT(
      record(judge_port_changes(adapter(), host(), *last_look().snapshot, last_look().seconds_since_start)),
      HasNoError());
}

}  // namespace
}  // namespace gpuvet
