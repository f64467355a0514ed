#include "harness/judge/visibility.hpp"
#include <algorithm>
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/cuda_result.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {
namespace {

/// For a GPU that NVML does not list. NVML also leaves out a GPU that a device cgroup or a container
/// withholds, which is no fault.
bool is_lost_to_driver(const PciGpu& gpu, const Snapshot& node) {
  return node.nvml.library.works() && gpu.minor && node.files.permits(*gpu.minor);
}

/// This needs neither CUDA nor Fabric Manager, which both fail when a GPU is missing.
std::optional<Finding> too_few_on_bus(std::size_t expected, const Snapshot& node) {
  const auto& devices = node.nvml.devices;
  const auto on_bus = node.kernel.gpus.size();
  if (!node.kernel.shows_bus || std::max(on_bus, devices.size()) >= expected) return std::nullopt;
  // A node with no GPU and no driver was never a GPU node. Only NVML tells whether MIG multiplies the GPUs.
  const bool can_tell = on_bus == 0
                            ? devices.empty() && !node.nvml.library.path.empty()
                            : node.nvml.library.works() && !has(devices, true, &NvmlDevice::mig_enabled);
  if (!can_tell) return std::nullopt;

  const auto message = fmt::format("{} expected, but the PCI bus has {}", counted(expected, "GPU"), on_bus);
  // Few nodes lose two thirds of their GPUs, but a reboot can turn MIG off on all of them.
  constexpr std::size_t most_instances = 7;
  if (has(devices, true, &NvmlDevice::can_mig) && expected % on_bus == 0 && expected >= 3 * on_bus &&
      expected <= most_instances * on_bus) {
    return finding(codes::visibility_fewer_than_allocated, message + ", and MIG is off")
        .advising(Action::fix_config,
                  "If the node should have MIG instances, turn MIG on and create them. Otherwise read "
                  "`dmesg` for the missing GPUs.");
  }
  return finding(codes::hardware_gpu_missing, message).missing(expected - on_bus);
}

/// For a GPU that NVML cannot even identify.
std::optional<Finding> unnamed_broken_gpu(const NvmlView& nvml) {
  if (const int result = nvml.library.init_result; is_fatal_result(result))
    return fatal_result_finding(result, "starting NVML gave " + describe_nvml_result(result));
  if (nvml.unreachable.empty()) return std::nullopt;
  const int* fatal = find_by(nvml.unreachable, true, is_fatal_result);
  const int result = fatal != nullptr ? *fatal : nvml.unreachable.front();
  const auto message = "NVML counts a GPU that it cannot reach: " + describe_nvml_result(result);
  return fatal != nullptr ? fatal_result_finding(result, message)
                          : finding(codes::hardware_gpu_missing, message);
}

std::optional<Finding> wrong_count(std::size_t expected, const Snapshot& node) {
  const auto visible = owned_gpus(node).size();
  if (visible == expected) return std::nullopt;
  const auto on_bus = node.kernel.gpus.size();
  const auto& mask = node.environment.mask;
  if (visible < expected && !mask && has_mig(listed_gpus(node))) {
    return finding(codes::visibility_fewer_than_allocated,
                   "{} expected, but {} visible, on a PCI bus with {}", counted(expected, "MIG instance"),
                   visible, counted(on_bus, "GPU"))
        .advising(
            Action::fix_config,
            "If a GPU is missing, read `dmesg`. Otherwise create the instances, which a reboot removes.");
  }
  return finding(
      visible > expected ? codes::visibility_more_than_allocated : codes::visibility_fewer_than_allocated,
      fmt::format("{} expected, but {} visible with {}", counted(expected, "GPU"), visible,
                  mask ? "CUDA_VISIBLE_DEVICES='" + *mask + "'" : "no mask"));
}

Finding masked_out(const std::string& mask, const NodeView& node) {
  const auto inside = listed_gpus(node.seen).size();
  auto found =
      finding(codes::visibility_no_device, "CUDA_VISIBLE_DEVICES='{}' leaves CUDA none of the {} here", mask,
              counted(inside, "GPU"));
  const bool has_indices = mask.find_first_not_of("0123456789, ") == std::string::npos;
  if (has_indices && inside < listed_gpus(node.host).size()) {
    found.message += ". The container has only some of the host's GPUs, and numbers them from 0";
    found.remedy =
        "Set CUDA_VISIBLE_DEVICES to the job's UUIDs, as `gpuvet allocated --uuids` prints them, or unset it "
        "in the container.";
  }
  return found;
}

/// A waiver for a lost GPU must not hide that CUDA has died on the others. No mask gives error 999. A job's
/// cgroup or container can, so inside those it takes a lost GPU to blame the node.
std::optional<Finding> cuda_dead_on_host(const Snapshot& node) {
  if (node.cuda.library.init_result != cuda_result::unknown) return std::nullopt;
  auto dead = finding(codes::visibility_no_device,
                      "CUDA starts on no GPU: cuInit gave " + describe_cuda_result(cuda_result::unknown));
  if (judge_pci_bus(node, std::nullopt).has_problem())
    return dead.advising(Action::reboot,
                         "One lost GPU can stop CUDA on all of them. Drain the node and reboot it.");
  if (!node.environment.slurm_job.empty() || !node.environment.runtime.empty() || node.nvml.devices.empty())
    return std::nullopt;
  return dead.advising(Action::fix_config, "Read `dmesg`. Unload and load the module nvidia_uvm, or reboot.");
}

}  // namespace

Judgement judge_pci_bus(const Snapshot& node, std::optional<int> expected_gpus) {
  Judgement verdict;
  const auto& on_bus = node.kernel.gpus;
  if (on_bus.empty() && node.kernel.amd_gpus > 0)
    verdict.measure(
        {.name = amd_gpus_figure, .value = static_cast<double>(node.kernel.amd_gpus), .unit = "count"});
  const bool driver_says_lost = has(node.nvml.unreachable, Reading::gpu_is_lost);
  const bool driver_asks_for_reset = has(node.nvml.unreachable, Reading::reset_required);
  for (const auto& card : on_bus) {
    const auto gpu = gpu_at(card.pci, node);
    if (card.is_set_aside() || (card.responds && has(node.nvml.devices, card.pci, &NvmlDevice::pci)))
      continue;
    if (!card.responds || (driver_says_lost && is_lost_to_driver(card, node))) {
      verdict.fail(
          finding(codes::hardware_fallen_off_bus, gpu.label + " no longer answers on the PCI bus").on(gpu));
    } else if (driver_asks_for_reset && is_lost_to_driver(card, node)) {
      verdict.fail(
          finding(codes::hardware_reset_required, "the driver asks for a reset of " + gpu.label).on(gpu));
    } else if (is_lost_to_driver(card, node)) {
      verdict.fail(
          finding(codes::hardware_gpu_missing, gpu.label + " is on the PCI bus, but the driver cannot use it")
              .on(gpu));
    } else if (node.kernel.module_loaded && card.driver != "nvidia") {
      const auto unbound = finding(codes::hardware_gpu_missing,
                                   gpu.label + " is on the PCI bus, but the driver has not taken it")
                               .on(gpu);
      if (node.kernel.is_console(card)) {
        verdict.warn(unbound);
      } else {
        verdict.fail(unbound);
      }
    }
  }
  if (const auto unnamed = unnamed_broken_gpu(node.nvml); unnamed && !verdict.has_problem())
    return verdict.fail(*unnamed);
  if (const auto expected = expected_gpus) {
    if (const auto missing = too_few_on_bus(static_cast<std::size_t>(*expected), node))
      return verdict.fail(*missing);
  }
  if (on_bus.empty()) return verdict.skip("no NVIDIA GPU shows on the PCI bus");
  return verdict.note(counted(on_bus.size(), "GPU") + " on the PCI bus");
}

Judgement judge_cuda_devices(const NodeView& node, std::optional<int> expected_gpus, const HostPaths& paths) {
  Judgement verdict;
  const auto& cuda = node.seen.cuda;
  const auto& nvml = node.seen.nvml;
  const auto& mask = node.seen.environment.mask;
  const auto result = describe_cuda_result(cuda.library.init_result);
  if (!cuda.devices.empty() && cuda.library.works()) {
    verdict.measure(
        {.name = "gpus", .value = static_cast<double>(owned_gpus(node.seen).size()), .unit = "count"});
    // In a container, container.gpus compares with the host, and can say more exactly what went wrong.
    if (const auto expected = expected_gpus; expected && node.mode == Mode::host) {
      if (const auto wrong = wrong_count(static_cast<std::size_t>(*expected), node.seen))
        verdict.fail(*wrong);
    }
    return verdict.note(labels_of(cuda_gpus(node.seen)));
  }

  if (node.seen.files.control != 0 && !nvml.library.works()) {
    return verdict.fail(finding(codes::visibility_access_lost, "{}: {}", paths.control_file().string(),
                                std::strerror(node.seen.files.control)));
  }
  if (const auto dead = cuda_dead_on_host(node.seen); dead && node.mode == Mode::host)
    return verdict.fail(*dead);
  const bool is_empty =
      has(std::array{0, cuda_result::no_device, cuda_result::invalid_device}, cuda.library.init_result);
  if (!is_empty) return verdict.fail(finding(codes::visibility_no_device, "cuInit gave " + result));
  if (mask && !listed_gpus(node.seen).empty()) {
    return verdict.fail(masked_out(*mask, node));
  }
  if (has(nvml.devices, true, &NvmlDevice::mig_enabled)) {
    return verdict.fail(
        finding(codes::visibility_no_device, "MIG is on, but there is no instance that CUDA may use")
            .advising(Action::fix_config,
                      "Create instances with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off."));
  }
  auto none = finding(codes::visibility_no_device, "the driver is loaded, but grants this process no GPU");
  if (node.mode == Mode::nvccli)
    none.remedy =
        "With --contain or --containall, --nvccli exposes only the GPUs in NVIDIA_VISIBLE_DEVICES. Set both "
        "that and CUDA_VISIBLE_DEVICES to the job's UUIDs, as `gpuvet allocated --uuids` prints them.";
  return verdict.fail(none);
}

Judgement judge_mask(const Snapshot& node) {
  Judgement verdict;
  const auto& mask = node.environment.mask;
  // CUDA may list only one MIG instance at a time, so there the instances that the mask names count too.
  const auto visible = owned_gpus(node);
  if (!mask) {
    const auto hidden = without(listed_gpus(node), visible);
    if (!hidden.empty())
      verdict.fail(finding(codes::visibility_fewer_than_allocated,
                           "no mask is set, yet CUDA lacks " + labels_of(hidden))
                       .on(hidden.front()));
    return verdict.note("no mask is set, and CUDA has every GPU that NVML lists");
  }
  const auto entries = mask_entries(*mask);
  const auto summary = fmt::format("CUDA_VISIBLE_DEVICES='{}' names {}, and CUDA has {}", *mask,
                                   counted(entries.size(), "GPU"), labels_of(visible));
  if (visible.size() < entries.size())
    return verdict.fail(finding(codes::visibility_fewer_than_allocated, summary));
  if (visible.size() > entries.size())
    return verdict.fail(finding(codes::visibility_more_than_allocated, summary));
  for (const auto& entry : entries) {
    const auto named = gpus_named_by(entry, node);
    if (named.size() == 1 && !without(named, visible).empty())
      verdict.fail(finding(codes::visibility_fewer_than_allocated, summary).on(named.front()));
  }
  return verdict.note(summary);
}

Judgement judge_identities(const Snapshot& node, const HostPaths& paths) {
  Judgement verdict;
  if (!node.nvml.library.works()) {
    return verdict.fail(
        finding(codes::visibility_access_lost,
                "CUDA works, but nvmlInit gave " + describe_nvml_result(node.nvml.library.init_result)));
  }
  for (const auto& gpu : cuda_gpus(node)) {
    const auto* device = nvml_device_of(gpu, node);
    const auto* card = find_by(node.kernel.gpus, gpu.pci, &PciGpu::pci);
    if (device == nullptr) {
      verdict.fail(
          finding(codes::visibility_access_lost, "CUDA has {}, which NVML does not list", gpu.uuid).on(gpu));
    } else if (card != nullptr && !card->uuid.empty() &&
               (card->uuid != device->uuid || (device->minor && card->minor != device->minor))) {
      verdict.cannot_tell(fmt::format("the kernel module and NVML disagree about the GPU at {}", gpu.pci));
    } else if (device->minor && !node.files.opens(*device->minor)) {
      const auto file = paths.gpu_file(*device->minor).string();
      const int error = node.files.by_minor.at(*device->minor);
      verdict.fail(finding(codes::visibility_access_lost, "{}: {}", file, std::strerror(error)).on(gpu));
    }
  }
  return verdict.note("CUDA, NVML and the device files agree on " + labels_of(cuda_gpus(node)));
}

}  // namespace gpuvet
