// Runs one passive check on a snapshot that the test makes up.
#pragma once
#include <gtest/gtest.h>
#include <csignal>
#include <string>
#include <vector>
#include "harness/base/process/child.hpp"
#include "harness/model/node_view.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/report.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/run/work_order.hpp"

namespace gpuvet::test {

class InventedNode : public testing::Test {
 protected:
  /// Three sound GPUs without NVLink.
  InventedNode() {
    std::signal(SIGPIPE, SIG_IGN);
    node.kernel.module_loaded = true;
    node.cuda = {.library = {.path = "/usr/lib64/libcuda.so.580.65.06"}, .version = 13000};
    node.nvml.library.path = "/usr/lib64/libnvidia-ml.so.580.65.06";
    node.gpu_processes.running_jobs = std::vector<std::string>{"500"};
    for (int i = 0; i < 3; ++i) {
      const auto pci = fmt::format("0000:0{}:00.0", i + 1);
      const auto uuid = fmt::format("GPU-{}", i);
      node.kernel.gpus.push_back({.pci = pci, .driver = "nvidia", .uuid = uuid, .minor = i});
      node.nvml.devices.push_back(
          {.uuid = uuid, .name = "A100", .pci = pci, .minor = i, .usage = {.total_bytes = 1000}});
      node.cuda.devices.push_back({.bare_uuid = std::to_string(i), .pci = pci});
      node.files.by_minor[i] = 0;
    }
    view.host = node;
    view.owned = owned_gpus(node);
  }

  /// The status and the findings' codes, from a real worker. Warnings are in brackets.
  std::string judge(const std::string& name, int gpu = 0) {
    view.seen = node;
    Child worker{{.words = {GPUVET_PROGRAM, "helper", "worker"}}};
    worker.send(
        WorkOrder{.node = view,
                  .inputs = {.container = Container{}, .launch = Launch{}},
                  .assignments = {{.name = name, .gpus = {view.owned.at(static_cast<std::size_t>(gpu))}}}});
    while (!worker.exit_status()) Child::wait_for_news({&worker});
    std::string verdict = worker.output();
    while (const auto message = worker.receive()) {
      if (!message->contains("result")) continue;
      const auto result = message->at("result").get<CheckResult>();
      verdict = format_as(result.status);
      for (const auto& found : result.findings)
        verdict += found.severity == Severity::error ? " " + found.code : " (" + found.code + ")";
    }
    return verdict;
  }

  void withhold_last_gpu() {
    node.nvml.devices.pop_back();
    node.cuda.devices.pop_back();
  }

  void bridge(std::size_t one, std::size_t other) {
    for (int index = 0; index < 4; ++index) {
      node.nvml.devices[one].links.push_back(
          {.index = index, .active = true, .remote_pci = node.nvml.devices[other].pci});
      node.nvml.devices[other].links.push_back(
          {.index = index, .active = true, .remote_pci = node.nvml.devices[one].pci});
    }
  }

  Snapshot node;
  NodeView view;
};

}  // namespace gpuvet::test
