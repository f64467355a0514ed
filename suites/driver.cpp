// Is there a driver, and do its parts belong together?
#include <fmt/ranges.h>

#include <cstring>

#include "harness/base/text.hpp"
#include "harness/judge/links.hpp"
#include "harness/platform/nvidia/cuda_api.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

std::string cuda_version(int code) { return fmt::format("{}.{}", code / 1000, code % 1000 / 10); }

GPUVET_CHECK(driver, responds, .stage = Stage::survey) {
  if (const auto& setback = seen().cut_short) report(*setback);
}

// A GPU node with a dead driver looks like a CPU node to every library. Only the PCI bus tells them apart.
GPUVET_CHECK(driver, module, .stage = Stage::module) {
  const auto& kernel = seen().kernel;
  if (kernel.module_loaded || seen().nvml.library.works() || seen().cuda.library.works()) {
    return note(kernel.module_version.empty() ? "loaded" : "kernel module " + kernel.module_version);
  }
  if (kernel.gpus.empty()) {
    return fail(
        finding("visibility.no-device", "this node has no NVIDIA GPU on its PCI bus, and no NVIDIA driver"));
  }
  const auto& rival = kernel.gpus.front().driver;
  fail(finding("driver.not-loaded", fmt::format("the PCI bus has {}, but the nvidia module is not loaded{}",
                                                counted(kernel.gpus.size(), "NVIDIA GPU"),
                                                rival.empty() ? "" : "; " + rival + " has them")));
}

GPUVET_CHECK(driver, libraries, .stage = Stage::libraries) {
  for (const auto& library : {seen().cuda.library, seen().nvml.library}) {
    // NVML's stub has no code of its own: it says that the driver is not loaded.
    const bool is_stub =
        library.init_result == CUDA_ERROR_STUB_LIBRARY ||
        (library.init_result == NVML_ERROR_DRIVER_NOT_LOADED && contains(library.path, "/stubs/"));
    if (!library.error.empty()) {
      fail(finding("driver.not-loaded", "the kernel module is loaded, but a library is not: " + library.error)
               .advising(Action::fix_config,
                         "If this is a container, start it with --nv or --nvccli. Otherwise install the "
                         "driver's libraries, and run ldconfig."));
    } else if (is_stub) {
      fail(finding("driver.stub-library", library.path + " is the toolkit's stub, not the driver"));
    }
    note(library.path);
  }
}

GPUVET_CHECK(driver, version, .stage = Stage::driver) {
  const auto& cuda = seen().cuda;
  const auto& nvml = seen().nvml;
  const bool cuda_differs = cuda.library.init_result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
                            cuda.library.init_result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE;
  const bool nvml_differs = nvml.library.init_result == NVML_ERROR_LIB_RM_VERSION_MISMATCH;
  if (cuda_differs || nvml_differs) {
    auto mismatch =
        finding("driver.version-mismatch",
                fmt::format("{} does not match the kernel module {}",
                            (cuda_differs ? cuda.library : nvml.library).path, seen().kernel.module_version));
    // An upgrade that awaits its reboot breaks both libraries, and breaks them on the host.
    if (mode() != Mode::host || !nvml_differs) {
      mismatch.advising(Action::fix_job,
                        "Take this copy off the library path, so that the driver's own is found.");
    }
    return fail(mismatch);
  }
  constexpr int oldest = CUDA_VERSION / 1000 * 1000;
  if (cuda.version != 0 && cuda.version < oldest) {
    return fail(finding("driver.too-old",
                        fmt::format("the driver supports CUDA {}, and this build of gpuvet needs {}",
                                    cuda_version(cuda.version), cuda_version(oldest))));
  }
  note(fmt::format("driver {}, CUDA {}", nvml.driver_version, cuda_version(cuda.version)));
}

GPUVET_CHECK(driver, uvm, .stage = Stage::driver) {
  const auto file = situation().paths.uvm_file().string();
  if (seen().cuda.library.works()) return note("CUDA started");
  if (seen().files.uvm == 0) return note(file + " opens");
  if (!seen().nvml.library.works() || seen().nvml.devices.empty()) GTEST_SKIP() << "NVML has no GPU either";
  fail(finding("driver.uvm-missing",
               fmt::format("{}: {}, and cuInit gave {}", file, std::strerror(seen().files.uvm),
                           describe_cuda_result(seen().cuda.library.init_result))));
}

// Fabric Manager is judged by its effect, not by its process, which may run in another virtual machine.
GPUVET_CHECK(driver, fabric, .stage = Stage::driver) {
  if (seen().cuda.library.init_result == CUDA_ERROR_SYSTEM_NOT_READY) {
    return fail(finding("driver.fabric-manager", "cuInit gave " +
                                                     describe_cuda_result(CUDA_ERROR_SYSTEM_NOT_READY) +
                                                     ": Fabric Manager is down or still starting"));
  }
  if (!seen().has_nvswitch()) GTEST_SKIP() << "this node has no NVSwitch";

  adopt(judge_fabric_registration(seen()));
  if (!seen().cuda.library.works()) GTEST_SKIP() << "CUDA did not get as far as the fabric";
  note("the fabric is ready");
}

}  // namespace
}  // namespace gpuvet
