// A lenient simulator would pass code that fails on a real driver.
#include <sys/wait.h>

#include <csignal>

#include "harness/experiments/exercises.hpp"
#include "harness/observe/cuda_view.hpp"
#include "harness/observe/nvml_view.hpp"
#include "kernels/arguments.hpp"
#include "simulator/setup/simulated_node.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using kernels::Wide;

/// CUDA starts only once in a process, so each test has its own. The body is given two GPUs' UUIDs.
void on_simulated_dgx(const std::function<void(const Words&)>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    try {
      const simulator::SimulatedNode node{"dgx-a100", {}, {}};
      // Our library path was read before the node existed. Once loaded, they are found by name.
      const Library cuda{node.folder() + "/lib/libcuda.so.1"};
      const Library nvml{node.folder() + "/lib/libnvidia-ml.so.1"};
      const auto devices = read_nvml_view().devices;
      body({devices.at(0).uuid, devices.at(1).uuid});
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

auto fails_with(CUresult result) {
  return testing::Throws<CudaError>(testing::Property(&CudaError::result, result));
}

TEST(SimulatedDriver, NeedsInitAndACurrentContext) {
  on_simulated_dgx([](const Words& ids) {
    int count = 0;
    EXPECT_EQ(CudaApi{}.device_count(&count), CUDA_ERROR_NOT_INITIALIZED);
    const auto cuda = start_cuda(ids);
    CUcontext context = nullptr;
    CUdeviceptr memory = 0;
    ASSERT_EQ(cuda.context_retain(&context, 0), CUDA_SUCCESS);
    EXPECT_EQ(cuda.memory_allocate(&memory, 16), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuda.context_retain(&context, 2), CUDA_ERROR_INVALID_DEVICE);
  });
}

TEST(SimulatedDriver, ItsNumberingsAllDiffer) {
  on_simulated_dgx([](const Words&) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("CUDA_DEVICE_ORDER");
    auto devices = read_nvml_view().devices;
    std::set orders{mapped(read_cuda_view().devices, &CudaDevice::pci), mapped(devices, &NvmlDevice::pci)};
    std::ranges::sort(devices, {}, &NvmlDevice::minor);
    orders.insert(mapped(devices, &NvmlDevice::pci));
    std::ranges::sort(devices, {}, &NvmlDevice::pci);
    orders.insert(mapped(devices, &NvmlDevice::pci));
    EXPECT_EQ(orders.size(), 4);
  });
}

TEST(SimulatedDriver, AKernelOutOfBoundsIsAStickyError) {
  on_simulated_dgx([](const Words& ids) {
    const auto cuda = start_cuda(ids);
    const Device device{cuda, ids[0]};
    const DeviceBuffer buffer{device, 4 * sizeof(Wide)};
    EXPECT_THAT([&] { buffer.set_bytes(0, buffer.size() + 1); }, fails_with(CUDA_ERROR_INVALID_VALUE));
    EXPECT_THAT([&] { DeviceBuffer(device, device.free_bytes() + 1); }, fails_with(CUDA_ERROR_OUT_OF_MEMORY));
    EXPECT_THAT(
        [&] {
          device.launch(kernels::ScrambleWides{buffer.as<Wide>(), 5});
          device.synchronize();
        },
        fails_with(CUDA_ERROR_ILLEGAL_ADDRESS));
    EXPECT_THAT([&] { return device.free_bytes(); }, fails_with(CUDA_ERROR_ILLEGAL_ADDRESS));
  });
}

TEST(SimulatedDriver, PeerAccessHasOneDirection) {
  on_simulated_dgx([](const Words& ids) {
    const auto cuda = start_cuda(ids);
    const Device one{cuda, ids[0]};
    const Device other{cuda, ids[1]};
    const DeviceBuffer source{one, 1001 * sizeof(Wide)};
    const DeviceBuffer target{other, source.size()};
    const auto copy_on = [&](const Device& device) {
      device.launch(kernels::CopyWides{target.as<Wide>(), source.as<Wide>(), 1001});
      device.synchronize();
    };
    one.enable_access_to(other);
    fill_with_pattern(source, 5);
    fill_with_complement(target, 5);
    EXPECT_EQ(verify_on_owner(target, 5).untouched, 2002);
    copy_on(one);
    EXPECT_EQ(verify_on_owner(target, 5).mismatched, 0);
    EXPECT_EQ(verify_on_owner(target, 6).mismatched, 2002);
    EXPECT_THAT([&] { copy_on(other); }, fails_with(CUDA_ERROR_ILLEGAL_ADDRESS));
  });
}

TEST(SimulatedDriver, StreamsAreAsynchronousAndAForkedChildCannotUseThem) {
  on_simulated_dgx([](const Words& ids) {
    const auto cuda = start_cuda(ids);
    const Device device{cuda, ids[0]};
    const DeviceBuffer flag{device, 8};
    start_spinning(flag, 1);
    EXPECT_FALSE(device.is_idle());
    const pid_t child = fork();
    if (child == 0) _exit(cuda.init(0));
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
    device.synchronize();
    EXPECT_TRUE(device.is_idle());
  });
}

using SimulatedTools = ProgramTest;

TEST_F(SimulatedTools, NvidiaSmiShowsTheNodeAndItsTrouble) {
  const auto smi = [&](const Words& node, const Words& options) {
    return execute(Words{program, "simulate"} + node + Words{"--", "nvidia-smi"} + options);
  };
  EXPECT_THAT(smi({"mig-a100"}, {"-L"}).out,
              testing::ContainsRegex("GPU 1: NVIDIA A100-SXM4-40GB .UUID: GPU-[0-9a-f-]{36}.\n  MIG "));
  EXPECT_EQ(smi({"single-h100", "--fault", "device-busy:gpu=0"},
                {"--query-gpu=index,memory.used", "--format=csv,noheader,nounits"})
                .out,
            "0, 32\n");
  EXPECT_EQ(smi({"single-h100", "--fault", "driver-mismatch"}, {}).status, 18);
}

}  // namespace
}  // namespace gpuvet::test
