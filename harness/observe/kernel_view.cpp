#include "harness/observe/kernel_view.hpp"

#include <fcntl.h>

#include "harness/base/descriptor.hpp"
#include "harness/base/text.hpp"
#include "harness/model/pcie.hpp"

namespace gpuvet {
namespace {

constexpr std::string_view nvidia_vendor = "0x10de";
constexpr std::string_view amd_vendor = "0x1002";
constexpr std::string_view display_class = "0x03";
constexpr std::string_view accelerator_class = "0x1200";
constexpr std::string_view vga_class = "0x0300";
constexpr std::string_view compute_class = "0x0302";
constexpr std::string_view nvswitch_class = "0x0680";

int max_lanes_of(const fs::path& port) {
  return parse_integer<int>(trim(read_file(port / "max_link_width").value_or(""))).value_or(0);
}

/// In sysfs a device lies below the ports that lead to it.
double slowest_port_above(const fs::path& device) {
  double slowest = 0;
  std::error_code missing;
  for (auto port = fs::canonical(device, missing).parent_path(); path_exists(port / "max_link_speed");
       port = port.parent_path()) {
    // "16.0 GT/s PCIe", or "Unknown".
    const auto transfers = parse_decimal(split(read_file(port / "max_link_speed").value_or(""), ' ').front());
    const double rate = pcie_gbs(transfers.value_or(0), max_lanes_of(port));
    if (rate > 0 && (slowest == 0 || rate < slowest)) slowest = rate;
  }
  return slowest;
}

PciGpu read_gpu(const HostPaths& paths, const fs::path& device) {
  PciGpu gpu{.pci = device.filename(),
             .slot_lanes = max_lanes_of(device / ".."),
             .slowest_port_gbs = slowest_port_above(device)};
  std::error_code unbound;
  gpu.driver = fs::read_symlink(device / "driver", unbound).filename();
  // The revision is read too, because a healthy virtual function has all ones for its vendor and device.
  gpu.responds = read_file(device / "config", 12) != std::string(12, '\xff');

  const auto record = read_file(paths.driver() / "gpus" / gpu.pci / "information").value_or("");
  gpu.name = value_after(record, "Model:").value_or("");
  gpu.minor = parse_integer<int>(value_after(record, "Device Minor:").value_or(""));
  gpu.excluded = value_after(record, "GPU Excluded:") == "Yes";
  // The module writes question marks for a GPU that it has not initialised.
  if (const auto uuid = value_after(record, "GPU UUID:"); uuid && !contains(*uuid, "?")) gpu.uuid = *uuid;
  return gpu;
}

/// The first word that looks like 580.65.06; the line's wording differs between the open and closed modules.
std::string module_version(const std::string& text) {
  for (const auto& word : split(value_after(text, "NVRM version:").value_or(""), ' ')) {
    if (contains(word, ".") && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  return {};
}

int try_open(const fs::path& file) {
  const Descriptor opened{open(file.c_str(), O_RDWR | O_CLOEXEC)};
  return opened.is_open() ? 0 : errno;
}

}  // namespace

KernelView read_kernel_view(const HostPaths& paths) {
  KernelView view{.module_loaded = path_exists(paths.driver()),
                  .module_version = module_version(read_file(paths.driver() / "version").value_or(""))};
  for (const auto& device : list_folder(paths.pci_devices()).value_or(std::vector<fs::path>{})) {
    view.shows_bus = true;
    const auto vendor = trim(read_file(device / "vendor").value_or(""));
    if (vendor != nvidia_vendor && vendor != amd_vendor) continue;
    const auto kind = read_file(device / "class").value_or("");
    if (vendor == amd_vendor) {
      const bool is_console = trim(read_file(device / "boot_vga").value_or("")) == "1";
      if (!is_console && (kind.starts_with(display_class) || kind.starts_with(accelerator_class)))
        ++view.amd_gpus;
      continue;
    }
    if (kind.starts_with(nvswitch_class)) ++view.nvswitches;
    if (kind.starts_with(vga_class) || kind.starts_with(compute_class)) {
      view.gpus.push_back(read_gpu(paths, device));
      view.gpus.back().is_display = kind.starts_with(vga_class);
    }
  }
  return view;
}

DeviceFiles try_device_files(const HostPaths& paths, const std::vector<int>& minors) {
  DeviceFiles files{.control = try_open(paths.control_file()), .uvm = try_open(paths.uvm_file())};
  for (const int minor : minors) files.by_minor[minor] = try_open(paths.gpu_file(minor));
  return files;
}

}  // namespace gpuvet
