#include "simulator/setup/node_file.hpp"

#include <gmock/gmock.h>

#include "harness/base/files.hpp"
#include "harness/base/usage_error.hpp"
#include "simulator/setup/faults.hpp"

namespace gpuvet::test {
namespace {

using simulator::add_fault;
using simulator::load_node;

auto refuses_with(const std::string& reason) {
  return testing::ThrowsMessage<UsageError>(testing::HasSubstr(reason));
}

std::unique_ptr<simulator::State> node_from(const std::string& text) {
  const ScratchFolder folder{"gpuvet-test"};
  replace_file(folder.path() / "node.json", text);
  return load_node(folder.path() / "node.json");
}

TEST(NodeFile, AsPeopleSaveAndTypeIt) {
  const auto node = node_from(
      "\xEF\xBB\xBF// my node\r\n\r\n{\"Preset\": \"DGX_H100\",\r\n \"GPUs\": 4, \"Compute-Mode\": "
      "\"Exclusive_Process\"}\r\n");
  EXPECT_EQ(node->gpu_count, 4);
  EXPECT_EQ(node->multiprocessors, 132);
  EXPECT_TRUE(node->is_exclusive);
}

TEST(NodeFile, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"", "not JSON"},
      {"[]", "JSON object"},
      {"{}", "'gpus'"},
      {R"({"gpus": "8"})", "whole number"},
      {R"({"gpus": 17})", "from 0 to 16"},
      {R"({"gpus": 18446744073709551615})", "from 0 to 16"},
      {R"({"gpus": 1e999})", "not JSON"},
      {R"({"gpus": 1, "gpus": 2})", "twice"},
      {R"({"gpus": 1, "GPUs": 2})", "twice"},
      {R"({"gpus": 1, "colour": 2})", "unknown key 'colour'"},
      {R"({"gpus": 2, "topology": "nvswitch"})", "'nvlinks'"},
      {R"({"gpus": 2, "granted_gpus": [2]})", "below 2"},
      {R"({"gpus": 2, "behaviour": {"pids": "odd"}})", "namespace, host"},
      {R"({"preset": "dgx-z100"})", "dgx-a100"},
      {std::string(5000, '['), "nested"},
      {std::string(70'000, ' '), "64 KiB"},
  };
  for (const auto& mistake : mistakes)
    EXPECT_THAT([&] { node_from(mistake.first); }, refuses_with(mistake.second))
        << mistake.first.substr(0, 60);
  EXPECT_THAT([] { load_node("/dev/zero"); }, refuses_with("64 KiB"));
  EXPECT_THAT([] { load_node("/"); }, refuses_with("cannot be read"));
}

TEST(FaultSpec, AsPeopleTypeIt) {
  const auto node = load_node("dgx-a100");
  add_fault(*node, " Peer-Corrupt: GPU=1, peer = 3, mode=NV,");
  EXPECT_TRUE(node->has(simulator::FaultKind::peer_corrupt, {.gpu = 1, .peer = 3, .mode = Mode::nv}));
  EXPECT_FALSE(node->has(simulator::FaultKind::peer_corrupt, {.gpu = 3, .peer = 1}));
  EXPECT_FALSE(node->has(simulator::FaultKind::peer_corrupt, {.mode = Mode::host}));
}

TEST(FaultSpec, OneThatCannotApplyIsRefused) {
  const std::vector<std::array<std::string, 3>> mistakes{
      {"dgx-a100", "off-bus", "needs gpu="},
      {"dgx-a100", "off-bus:gpu=1,gpu=2", "twice"},
      {"dgx-a100", "off-bus:gpu=-1", "from 0 to 7"},
      {"dgx-a100", "off-bus:gpu=1,mode=nv", "not one of"},
      {"dgx-a100", "kernel-hang:gpu=1,mode=docker", "host, nv, nvccli"},
      {"dgx-a100", "nvlink-down:gpu=1,link=12", "from 0 to 11"},
      {"dgx-a100", "peer-corrupt:gpu=1,peer=1", "not peers"},
      {"bridged-a100", "peer-disabled:gpu=1,peer=2", "NVLink does not join"},
      {"pcie-l40s", "nccl-off-nvlink", "no NVLink"},
      {"single-h100", "nvlink-down:gpu=0,link=0", "not connected"},
      {"single-h100", "nccl-hang:gpu=0", "two whole GPUs"},
      {"mig-a100", "nccl-wrong:gpu=0", "two whole GPUs"},
      {"cpu-only", "driver-missing", "no GPU"},
  };
  for (const auto& mistake : mistakes)
    EXPECT_THAT([&] { add_fault(*load_node(mistake[0]), mistake[1]); }, refuses_with(mistake[2]))
        << mistake[1];
}

}  // namespace
}  // namespace gpuvet::test
