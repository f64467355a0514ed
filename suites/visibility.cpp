// Are exactly the right GPUs there, and does every layer mean the same ones?
#include <cstring>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/ownership.hpp"
#include "harness/platform/nvidia/cuda_api.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"
#include "harness/run/check.hpp"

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
    return finding("visibility.fewer-than-allocated", message + ", and MIG is off")
        .advising(Action::fix_config,
                  "If the node should have MIG instances, turn MIG on and create them. Otherwise read "
                  "`dmesg` for the missing GPUs.");
  }
  return finding("hardware.gpu-missing", message);
}

std::optional<Finding> wrong_count(std::size_t expected, const Snapshot& node) {
  const auto visible = owned_gpus(node).size();
  if (visible == expected) return std::nullopt;
  const auto on_bus = node.kernel.gpus.size();
  const auto& mask = node.environment.mask;
  if (visible < expected && !mask && has_mig(listed_gpus(node))) {
    return finding("visibility.fewer-than-allocated",
                   fmt::format("{} expected, but {} visible, on a PCI bus with {}",
                               counted(expected, "MIG instance"), visible, counted(on_bus, "GPU")))
        .advising(
            Action::fix_config,
            "If a GPU is missing, read `dmesg`. Otherwise create the instances, which a reboot removes.");
  }
  return finding(visible > expected ? "visibility.more-than-allocated" : "visibility.fewer-than-allocated",
                 fmt::format("{} expected, but {} visible with {}", counted(expected, "GPU"), visible,
                             mask ? "CUDA_VISIBLE_DEVICES='" + *mask + "'" : "no mask"));
}

// Only on the host: a GPU that is missing in a container alone is no fault of the hardware.
GPUVET_CHECK(visibility, bus, .stage = Stage::bus, .modes = Modes::host) {
  const auto& on_bus = seen().kernel.gpus;
  const bool driver_says_lost = has(seen().nvml.unreachable, NVML_ERROR_GPU_IS_LOST);
  for (const auto& card : on_bus) {
    const auto gpu = gpu_at(card.pci, seen());
    if (card.is_set_aside() || (card.responds && has(seen().nvml.devices, card.pci, &NvmlDevice::pci)))
      continue;
    if (!card.responds || (driver_says_lost && is_lost_to_driver(card, seen()))) {
      fail(finding("hardware.fallen-off-bus", gpu.label + " no longer answers on the PCI bus").on(gpu));
    } else if (is_lost_to_driver(card, seen())) {
      fail(finding("hardware.gpu-missing", gpu.label + " is on the PCI bus, but the driver cannot use it")
               .on(gpu));
    } else if (seen().kernel.module_loaded && card.driver != "nvidia") {
      const auto unbound =
          finding("hardware.gpu-missing", gpu.label + " is on the PCI bus, but the driver has not taken it")
              .on(gpu);
      seen().kernel.is_console(card) ? warn(unbound) : fail(unbound);
    }
  }
  if (!has_setback() && !seen().nvml.unreachable.empty()) {
    const auto message =
        "NVML counts a GPU that it cannot reach: " + describe_nvml_result(seen().nvml.unreachable.front());
    return fail(finding(driver_says_lost ? "hardware.fallen-off-bus" : "hardware.gpu-missing", message));
  }
  if (const auto expected = situation().expected_gpus) {
    if (const auto missing = too_few_on_bus(static_cast<std::size_t>(*expected), seen()))
      return fail(*missing);
  }
  if (on_bus.empty()) GTEST_SKIP() << "no NVIDIA GPU shows on the PCI bus";
  note(counted(on_bus.size(), "GPU") + " on the PCI bus");
}

GPUVET_CHECK(visibility, cuda, .stage = Stage::cuda) {
  const auto& cuda = seen().cuda;
  const auto& nvml = seen().nvml;
  const auto& mask = seen().environment.mask;
  const auto result = describe_cuda_result(cuda.library.init_result);
  if (!cuda.devices.empty() && cuda.library.works()) {
    measure({.name = "gpus", .value = static_cast<double>(owned_gpus(seen()).size()), .unit = "count"});
    // In a container, container.gpus compares with the host, and can say more exactly what went wrong.
    if (const auto expected = situation().expected_gpus; expected && mode() == Mode::host) {
      if (const auto wrong = wrong_count(static_cast<std::size_t>(*expected), seen())) fail(*wrong);
    }
    return note(labels_of(cuda_gpus(seen())));
  }

  if (seen().files.control != 0 && !nvml.library.works()) {
    return fail(
        finding("visibility.access-lost", fmt::format("{}: {}", situation().paths.control_file().string(),
                                                      std::strerror(seen().files.control))));
  }
  const bool is_empty = has(std::array{0, 100, 101}, cuda.library.init_result);
  if (!is_empty) return fail(finding("visibility.no-device", "cuInit gave " + result));
  if (mask && !listed_gpus(seen()).empty()) {
    return fail(finding("visibility.no-device",
                        fmt::format("CUDA_VISIBLE_DEVICES='{}' leaves CUDA none of the {} here", *mask,
                                    counted(listed_gpus(seen()).size(), "GPU"))));
  }
  if (has(nvml.devices, true, &NvmlDevice::mig_enabled)) {
    return fail(finding("visibility.no-device", "MIG is on, but there is no instance that CUDA may use")
                    .advising(Action::fix_config,
                              "Create instances with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off."));
  }
  auto none = finding("visibility.no-device", "the driver is loaded, but grants this process no GPU");
  if (mode() == Mode::nvccli)
    none.remedy =
        "With --contain or --containall, --nvccli exposes only the GPUs in NVIDIA_VISIBLE_DEVICES: set it to "
        "their UUIDs.";
  fail(none);
}

// CUDA stops at the first entry of the mask that it cannot use, without a word.
GPUVET_CHECK(visibility, mask, .stage = Stage::visibility) {
  const auto& mask = seen().environment.mask;
  // CUDA may list only one MIG instance at a time, so there the instances that the mask names count too.
  const auto visible = owned_gpus(seen());
  if (!mask) {
    const auto hidden = without(listed_gpus(seen()), visible);
    if (!hidden.empty())
      fail(finding("visibility.fewer-than-allocated", "no mask is set, yet CUDA lacks " + labels_of(hidden))
               .on(hidden.front()));
    return note("no mask is set, and CUDA has every GPU that NVML lists");
  }
  const auto entries = mask_entries(*mask);
  const auto summary = fmt::format("CUDA_VISIBLE_DEVICES='{}' names {}, and CUDA has {}", *mask,
                                   counted(entries.size(), "GPU"), labels_of(visible));
  if (visible.size() < entries.size()) return fail(finding("visibility.fewer-than-allocated", summary));
  if (visible.size() > entries.size()) return fail(finding("visibility.more-than-allocated", summary));
  for (const auto& entry : entries) {
    const auto named = gpus_named_by(entry, seen());
    if (named.size() == 1 && !without(named, visible).empty())
      fail(finding("visibility.fewer-than-allocated", summary).on(named.front()));
  }
  note(summary);
}

// CUDA's order, NVML's order and the minor numbers are three numberings. Only the UUID joins them.
GPUVET_CHECK(visibility, identity, .stage = Stage::visibility) {
  if (!seen().nvml.library.works()) {
    return fail(finding("visibility.access-lost", "CUDA works, but nvmlInit gave " +
                                                      describe_nvml_result(seen().nvml.library.init_result)));
  }
  for (const auto& gpu : cuda_gpus(seen())) {
    const auto* device = nvml_device_of(gpu, seen());
    const auto* card = find_by(seen().kernel.gpus, gpu.pci, &PciGpu::pci);
    if (device == nullptr) {
      fail(finding("visibility.access-lost", fmt::format("CUDA has {}, which NVML does not list", gpu.uuid))
               .on(gpu));
    } else if (card != nullptr && !card->uuid.empty() &&
               (card->uuid != device->uuid || (device->minor && card->minor != device->minor))) {
      cannot_tell(fmt::format("the kernel module and NVML disagree about the GPU at {}", gpu.pci));
    } else if (device->minor && !seen().files.opens(*device->minor)) {
      const auto file = situation().paths.gpu_file(*device->minor).string();
      const int error = seen().files.by_minor.at(*device->minor);
      fail(finding("visibility.access-lost", fmt::format("{}: {}", file, std::strerror(error))).on(gpu));
    }
  }
  note("CUDA, NVML and the device files agree on " + labels_of(cuda_gpus(seen())));
}

}  // namespace
}  // namespace gpuvet
