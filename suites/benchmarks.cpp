#include "suites/benchmarks.hpp"

#include <fmt/format.h>

#include "harness/base/numa.hpp"
#include "harness/diagnose/nccl_errors.hpp"
#include "harness/experiments/copies.hpp"
#include "harness/experiments/cublas_product.hpp"
#include "harness/experiments/exact_work.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/job/sizes.hpp"
#include "harness/experiments/rdma_writes.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/topology.hpp"
#include "harness/observe/pci_topology.hpp"
#include "harness/platform/nvidia/contexts.hpp"

namespace gpuvet {
namespace {

class Bench {
 public:
  explicit Bench(BenchTask task) : task_{std::move(task)} {}

  BenchResult run() {
    const auto kind = family_of(task_.name);
    if (!task_.job.trials.empty()) return collective();
    if (kind == "device_copy") return copied(DeviceCopy{device(), seed()});
    if (kind == "memory_fill" || kind == "memory_verify") return sweep(kind == "memory_verify");
    if (kind == "adapter_write") return adapter_write();
    if (kind == "tensor_fp16") return tensor();
    if (kind.starts_with("peer_copy")) return peer_copy(kind == "peer_copy_both_ways");
    if (const auto numa_node = numa_node_of(task_.job.gpus.front(), task_.paths))
      prefer_memory_of(*numa_node);
    return copied(HostCopy{
        device(), kind == "host_to_device" ? HostCopy::Direction::to_device : HostCopy::Direction::to_host,
        seed()});
  }

 private:
  const Device& device(std::size_t index = 0) {
    return contexts_.open(task_.job.gpus.at(index), task_.job.gpus);
  }
  [[nodiscard]] std::uint64_t seed() const { return task_.job.seed; }

  static BenchResult timed(const Workload& work, const char* unit, const Workload* rival = nullptr) {
    const double rate = Stopwatch{*work.device}.rate_of(work, rival);
    return {work.amount / rate, {{unit, rate}}};
  }

  static void require_right(const Comparison& comparison) {
    if (comparison.mismatched != 0) throw std::runtime_error{comparison.describe("word")};
  }

  static BenchResult copied(const auto& copy, const Workload* rival = nullptr) {
    auto result = timed(copy.work(), "GB/s", rival);
    require_right(copy.verify());
    return result;
  }

  BenchResult sweep(bool verifies) {
    const DeviceCopy copy{device(), seed()};
    const double yardstick = copied(copy).counters.at("GB/s");
    const DeviceBuffer tally{device(), sizeof(kernels::Tally)};
    tally.write(kernels::Tally{});
    const kernels::Pattern pattern{kernels::Pattern::unique, seed()};
    if (!verifies) copy.clear_target();
    const auto arguments = verifies ? sweep_over(copy.target(), pattern, {}, tally.as<kernels::Tally>())
                                    : sweep_over(copy.target(), {}, pattern);
    auto result = timed(
        {&device(), [&] { device().launch(arguments); }, static_cast<double>(copy.target().size()) / 1e9},
        "GB/s");
    require_right(copy.verify());
    result.counters["of_device_copy"] = result.counters.at("GB/s") / yardstick;
    return result;
  }

  BenchResult tensor() {
    const TensorLoad load{device(), seed()};
    auto result = timed(load.work(), "TFLOPS");
    for (const auto& [sm, tally] : load.tallies()) {
      if (tally.wrong != 0) throw std::runtime_error{fmt::format("SM {} got a wrong result", sm)};
    }
    // The yardstick's trouble is none of the GPU's.
    try {
      const CublasProduct product{device(), seed()};
      result.counters["of_cublas"] =
          result.counters.at("TFLOPS") / timed(product.work(), "TFLOPS").counters.at("TFLOPS");
    } catch (const LibraryError& error) {
      result.remark = error.what();
    }
    return result;
  }

  BenchResult adapter_write() {
    const auto task = rdma_task_for({task_.adapter, task_.job.gpus.front()}, device(), task_.host);
    const auto transfer = write_through_adapters({task}, {task_.paths, seed(), task_.job.timeout}).front();
    if (transfer.trouble != RdmaTransfer::Trouble::none) return {.error = transfer.error_text};
    require_right(transfer.words);
    const double gigabytes = static_cast<double>(transfer.words.count * sizeof(std::uint64_t)) / 1e9;
    return {
        gigabytes / transfer.rate, {{"GB/s", transfer.rate}}, task.uses_gpu_memory() ? "" : "host memory"};
  }

  BenchResult peer_copy(bool both_ways) {
    const bool is_direct = device(0).can_access(device(1)) && device(1).can_access(device(0));
    if (is_direct) {
      device(0).enable_access_to(device(1));
      device(1).enable_access_to(device(0));
    }
    const DeviceCopy back{device(1), device(0), task_.is_over_pcie, ~seed()};
    const auto rival = back.work();
    auto result =
        copied(DeviceCopy{device(0), device(1), task_.is_over_pcie, seed()}, both_ways ? &rival : nullptr);
    if (!is_direct) result.remark = "no peer access: through host memory";
    return result;
  }

  [[nodiscard]] BenchResult collective() const {
    const auto& spec = task_.job;
    const auto [finished, error] = run_job(helper_command("job"), spec, task_.paths.shared_memory());
    if (error) return {.error = diagnose_work_error(*error).reason};
    if (const auto sums = judge_sums(finished, spec.gpus); sums.has_problem())
      return {.error = sums.result().reason};
    const double seconds = seconds_of_trial(finished, 0);
    const double algbw = spec.trials.front().algbw(spec.all_ranks(), seconds);
    return {
        seconds,
        {{"algbw", algbw}, {"busbw", algbw * bus_factor(spec.trials.front().collective, spec.all_ranks())}}};
  }

  BenchTask task_;
  Contexts contexts_;
};

}  // namespace

std::vector<BenchTask> bench_tasks(const JobSpec& job, const Snapshot& host, const HostPaths& paths) {
  std::vector<BenchTask> tasks;
  const auto add = [&](const std::string& name, const std::vector<Gpu>& gpus) -> BenchTask& {
    auto& task = tasks.emplace_back(BenchTask{name, job, !is_all_nvlink(gpus, host), paths});
    task.job.gpus = gpus;
    return task;
  };
  for (const char* kind :
       {"device_copy", "memory_fill", "memory_verify", "tensor_fp16", "host_to_device", "device_to_host"}) {
    for (const auto& gpu : job.gpus) add(fmt::format("{}/{}", kind, gpu.label), {gpu});
  }
  for (const auto& [adapter, gpu] : pairs_for_verbs(job.gpus, host)) {
    auto& task = add("adapter_write/" + adapter.label(), {gpu});
    task.adapter = adapter;
    task.host = host;
  }
  if (why_no_peers(job.gpus)) return tasks;
  for (const char* kind : {"peer_copy", "peer_copy_both_ways"}) {
    for (const auto& from : job.gpus) {
      for (const auto& to : filtered(job.gpus, [&](const Gpu& other) { return &other != &from; }))
        add(fmt::format("{}/{}_{}", kind, from.label, to.label), {from, to});
    }
  }
  for (const auto& trial : trials_over(job.gpus, host))
    add(fmt::format("{}/{}", trial.collective, trial.bytes), job.gpus).job.trials = {trial};
  return tasks;
}

int serve_bench(ParentLink& parent) {
  Bench bench{parent.await().get<BenchTask>()};
  for (;;) {
    parent.await();
    try {
      parent.send(bench.run());
    } catch (const std::runtime_error& error) {
      parent.send(BenchResult{.error = error.what()});
    }
  }
}

}  // namespace gpuvet
