#include "harness/judge/driver.hpp"
#include <cstring>
#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/links.hpp"
#include "harness/judge/work_errors.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/cuda_result.hpp"
#include "harness/model/modes.hpp"
#include "harness/model/runtime_remedies.hpp"
#include "harness/model/runtimes.hpp"

namespace gpuvet {
namespace {

std::string cuda_version(int code) { return fmt::format("{}.{}", code / 1000, code % 1000 / 10); }

std::string how_to_get_libraries(const std::string& runtime) {
  const std::string on_host = "install the driver's libraries, and run ldconfig.";
  const auto in_container = remedy_under(runtime, codes::container_gpu_flag_missing.code);
  if (!in_container) return "If this is a container, start it with --nv or --nvccli. Otherwise " + on_host;
  return fmt::format("This is a container. {} If the host lacks them too, {}", *in_container, on_host);
}

/// nvidia-container-cli binds an image's compat libraries beside the driver's, where the image has no such
/// file.
void blame_compat_folder(Finding& mismatch, const NodeView& node) {
  const fs::path library = node.seen.cuda.library.path;
  const bool is_where_cli_binds =
      library.parent_path() == fs::path{node.seen.nvml.library.path}.parent_path();
  if (!is_where_cli_binds || library.string().ends_with(node.seen.kernel.module_version)) return;
  mismatch.message +=
      ". nvidia-container-cli binds such a file there from the image's /usr/local/cuda/compat";
  mismatch.remedy =
      "Remove /usr/local/cuda/compat from the image, or upgrade the host's driver. If the image has no such "
      "folder, remove its own copy of libcuda.";
  if (node.mode == Mode::nvccli) mismatch.remedy.insert(0, "Use --nv, which does not bind that folder. ");
}

}  // namespace

std::string why_image_got_no_driver(const JobEnvironment& environment) {
  const auto& runtime = runtime_facts(environment.runtime);
  if (!runtime.image_asks_for_driver) return {};
  if (environment.nvidia_devices.empty() || environment.nvidia_devices == "void") {
    return fmt::format(". NVIDIA_VISIBLE_DEVICES is {}, so {} gives the container no driver",
                       environment.nvidia_devices.empty() ? "not set" : "void", runtime.title);
  }
  const auto capabilities = split_list(environment.nvidia_capabilities);
  if (has(capabilities, "all") || (has(capabilities, "compute") && has(capabilities, "utility"))) return {};
  return fmt::format(
      ". NVIDIA_DRIVER_CAPABILITIES is {}, and {} needs compute in it for libcuda, and utility for NVML",
      capabilities.empty() ? "not set" : "'" + environment.nvidia_capabilities + "'", runtime.title);
}

Judgement judge_driver_response(const Snapshot& node) {
  Judgement verdict;
  return node.cut_short ? verdict.add_problem(judge_work_error(*node.cut_short)) : verdict;
}

Judgement judge_kernel_module(const Snapshot& node) {
  Judgement verdict;
  const auto& kernel = node.kernel;
  if (kernel.module_loaded || node.nvml.library.works() || node.cuda.library.works()) {
    return verdict.note(kernel.module_version.empty() ? "loaded" : "kernel module " + kernel.module_version);
  }
  if (kernel.gpus.empty()) {
    auto none = finding(codes::visibility_no_device,
                        "this node has no NVIDIA GPU on its PCI bus, and no NVIDIA driver");
    if (kernel.amd_gpus > 0)
      none.message += "; it has " + counted(static_cast<std::size_t>(kernel.amd_gpus), "AMD GPU");
    return verdict.fail(none);
  }
  const auto& rival = kernel.gpus.front().driver;
  return verdict.fail(
      finding(codes::driver_not_loaded, "the PCI bus has {}, but the nvidia module is not loaded{}",
              counted(kernel.gpus.size(), "NVIDIA GPU"), rival.empty() ? "" : "; " + rival + " has them"));
}

Judgement judge_driver_libraries(const Snapshot& node) {
  Judgement verdict;
  for (const auto& library : {node.cuda.library, node.nvml.library}) {
    // NVML's stub has no code of its own: it says that the driver is not loaded.
    const bool is_stub =
        library.init_result == cuda_result::stub_library ||
        (library.init_result == nvml_result::driver_not_loaded && contains(library.path, "/stubs/"));
    if (!library.error.empty()) {
      verdict.fail(finding(codes::driver_not_loaded,
                           "the kernel module is loaded, but a library is not: " + library.error +
                               why_image_got_no_driver(node.environment))
                       .advising(Action::fix_config, how_to_get_libraries(node.environment.runtime)));
    } else if (is_stub) {
      verdict.fail(
          finding(codes::driver_stub_library, library.path + " is the toolkit's stub, not the driver"));
    }
    verdict.note(library.path);
  }
  return verdict;
}

Judgement judge_driver_version(const NodeView& node, int built_with_cuda) {
  Judgement verdict;
  const auto& cuda = node.seen.cuda;
  const auto& nvml = node.seen.nvml;
  const bool cuda_differs = cuda.library.init_result == cuda_result::driver_mismatch ||
                            cuda.library.init_result == cuda_result::compatibility_not_supported;
  const bool nvml_differs = nvml.library.init_result == nvml_result::version_mismatch;
  if (cuda_differs || nvml_differs) {
    auto mismatch =
        finding(codes::driver_version_mismatch, "{} does not match the kernel module {}",
                (cuda_differs ? cuda.library : nvml.library).path, node.seen.kernel.module_version);
    // An upgrade that awaits its reboot breaks both libraries, and breaks them on the host.
    if (node.mode != Mode::host || !nvml_differs) {
      mismatch.advising(Action::fix_job,
                        "Take this copy off the library path, so that the driver's own is found.");
    }
    if (cuda_differs && !nvml_differs && type_of(node.mode).uses_container_cli)
      blame_compat_folder(mismatch, node);
    return verdict.fail(mismatch);
  }
  const int oldest = built_with_cuda / 1000 * 1000;
  if (cuda.version != 0 && cuda.version < oldest) {
    return verdict.fail(finding(codes::driver_too_old,
                                "the driver supports CUDA {}, and this build of gpuvet needs {}",
                                cuda_version(cuda.version), cuda_version(oldest)));
  }
  return verdict.note(fmt::format("driver {}, CUDA {}", nvml.driver_version, cuda_version(cuda.version)));
}

Judgement judge_uvm(const Snapshot& node, const HostPaths& paths) {
  Judgement verdict;
  const auto file = paths.uvm_file().string();
  if (node.cuda.library.works()) return verdict.note("CUDA started");
  if (node.files.uvm == 0) return verdict.note(file + " opens");
  if (!node.nvml.library.works() || node.nvml.devices.empty()) return verdict.skip("NVML has no GPU either");
  return verdict.fail(finding(codes::driver_uvm_missing, "{}: {}, and cuInit gave {}", file,
                              std::strerror(node.files.uvm),
                              describe_cuda_result(node.cuda.library.init_result)));
}

Judgement judge_fabric_manager(const Snapshot& node) {
  Judgement verdict;
  if (node.cuda.library.init_result == cuda_result::system_not_ready) {
    return verdict.fail(finding(codes::driver_fabric_manager,
                                "cuInit gave " + describe_cuda_result(cuda_result::system_not_ready) +
                                    ": Fabric Manager is down or still starting"));
  }
  if (!node.has_nvswitch()) return verdict.skip("this node has no NVSwitch");

  verdict.add(judge_fabric_registration(node));
  if (!node.cuda.library.works()) return verdict.skip("CUDA did not get as far as the fabric");
  return verdict.note("the fabric is ready");
}

}  // namespace gpuvet
