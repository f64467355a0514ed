// What one look at a node shows, from the host or from inside a container. Facts only; judge/ judges them.
// PCI addresses have sysfs's form, "0000:07:00.0". A `result` is the library's own code, where 0 is success.
#pragma once

#include <cerrno>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/ranges.hpp"
#include "harness/base/version.hpp"
#include "harness/model/finding.hpp"
#include "harness/model/health.hpp"
#include "harness/model/host.hpp"
#include "harness/model/network.hpp"
#include "harness/model/work_error.hpp"

namespace gpuvet {

struct PciGpu {
  std::string pci;
  /// The kernel driver bound to it, if any.
  std::string driver;
  /// False if its configuration space reads as all ones.
  bool responds = true;
  bool is_display = false;
  /// From the kernel module's own records, where they can be read.
  std::string uuid;
  std::string name;
  std::optional<int> minor;
  bool excluded = false;
  /// The most lanes that the port above it has; 0 if that is not known.
  int slot_lanes = 0;
  /// What the slowest port between it and the CPU can carry at best, in GB/s; 0 if that is not known.
  double slowest_port_gbs = 0;

  [[nodiscard]] bool is_set_aside() const { return excluded || driver == "vfio-pci" || driver == "pci-stub"; }
};
GPUVET_STORED(PciGpu, pci, driver, responds, is_display, uuid, name, minor, excluded, slot_lanes,
              slowest_port_gbs)

struct KernelView {
  /// In PCI order.
  std::vector<PciGpu> gpus;
  /// False in a sandbox that hides the PCI bus.
  bool shows_bus = false;
  int nvswitches = 0;
  /// Without the one that drives the console.
  int amd_gpus = 0;
  bool module_loaded = false;
  std::string module_version;

  /// An old card for the console may stand beside the compute GPUs.
  [[nodiscard]] bool is_console(const PciGpu& card) const {
    return card.is_display && has(gpus, false, &PciGpu::is_display);
  }
};
GPUVET_STORED(KernelView, gpus, shows_bus, nvswitches, amd_gpus, module_loaded, module_version)

/// What open() said about each device file: 0 or an errno.
struct DeviceFiles {
  int control = 0;
  int uvm = 0;
  std::map<int, int> by_minor;

  /// Whether the file is there and we are let through to the driver, whatever that then says.
  [[nodiscard]] bool permits(int minor) const {
    const auto opened = by_minor.find(minor);
    return opened != by_minor.end() && opened->second != EPERM && opened->second != EACCES &&
           opened->second != ENOENT;
  }

  /// ENXIO only says that no driver has the file's number. Whether one works, its libraries tell.
  [[nodiscard]] bool opens(int minor) const {
    return by_minor.contains(minor) && (by_minor.at(minor) == 0 || by_minor.at(minor) == ENXIO);
  }
};
GPUVET_WIRE(DeviceFiles, control, uvm, by_minor)

struct LoadedLibrary {
  std::string path;
  /// The loader's message, if it did not load.
  std::string error;
  int init_result = 0;

  [[nodiscard]] bool works() const { return !path.empty() && init_result == 0; }
};
GPUVET_STORED(LoadedLibrary, path, error, init_result)

struct CudaDevice {
  std::string bare_uuid;
  std::string name;
  std::string pci;
  std::size_t total_bytes = 0;
  bool can_gpudirect = false;
  bool can_dma_buf = false;
};
GPUVET_STORED(CudaDevice, bare_uuid, name, pci, total_bytes, can_gpudirect, can_dma_buf)

struct CudaView {
  LoadedLibrary library;
  /// The newest CUDA that the driver supports: 12090 for 12.9.
  int version = 0;
  std::vector<CudaDevice> devices;
};
GPUVET_STORED(CudaView, library, version, devices)

/// Who uses a GPU or MIG instance. NVML's PIDs may belong to another namespace, so they are only ever shown.
struct Usage {
  int processes_result = 0;
  std::vector<unsigned> compute_pids;
  bool has_graphics = false;
  int memory_result = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t total_bytes = 0;
  /// Where GPU memory is a NUMA node, the kernel may go on counting pages after their process has gone.
  bool is_numa_memory = false;
};
GPUVET_STORED(Usage, processes_result, compute_pids, has_graphics, memory_result, used_bytes, total_bytes,
              is_numa_memory)

void to_json(Message& json, const Health& health);
void from_json(const Message& json, Health& health);

/// sysfs's form of an address from CUDA or NVML, which differ in letter case and in the domain's width.
std::string canonical_pci(const std::string& address);

/// "NVML error 15 (GPU is lost)".
std::string describe_nvml_result(int result);

struct NvLink {
  int index = 0;
  /// Not 0 if the link's state could not be read.
  int result = 0;
  bool active = false;
  bool to_switch = false;
  std::string remote_pci;
  /// The error counters of an active link.
  Reading bad_packets;
  Reading replays;
  Reading recoveries;
};
GPUVET_STORED(NvLink, index, result, active, to_switch, remote_pci, bad_packets, replays, recoveries)

/// A GPU's registration with the NVSwitch fabric.
struct Fabric {
  // NVML's numbers for the state.
  static constexpr int not_supported = 0;
  static constexpr int not_started = 1;
  static constexpr int in_progress = 2;
  static constexpr int completed = 3;

  int state = 0;
  /// This and the next two are known only in the state "completed".
  int status = 0;
  /// The UUID of the NVLink domain. Empty where NVLink does not reach other nodes.
  std::string cluster;
  unsigned clique = 0;
};
GPUVET_STORED(Fabric, state, status, cluster, clique)

/// For Fabric::cluster, from hexadecimal digits with or without dashes. Empty for all zeros, or for "N/A".
std::string cluster_uuid(std::string digits);

struct MigInstance {
  std::string uuid;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
  Usage usage;
};
GPUVET_STORED(MigInstance, uuid, gpu_instance, compute_instance, usage)

struct NvmlDevice {
  // NVML's numbers for the compute mode.
  static constexpr int default_mode = 0;
  static constexpr int prohibited_mode = 2;

  std::string uuid;
  std::string name;
  /// "Hopper", as nvidia-smi writes it.
  std::string architecture;
  std::string vbios;
  std::string serial;
  std::string part_number;
  /// Only the GPUs of a rack with multi-node NVLink tell it.
  std::string chassis_serial;
  std::optional<int> board_position;
  std::string pci;
  std::optional<int> minor;
  int compute_mode = 0;
  Usage usage;
  std::vector<NvLink> links;
  Health health;
  std::optional<Fabric> fabric;
  bool can_mig = false;
  bool mig_enabled = false;
  std::vector<MigInstance> instances;

  [[nodiscard]] std::vector<NvLink> active_links() const { return filtered(links, &NvLink::active); }
  [[nodiscard]] bool has_switch_link() const { return has(active_links(), true, &NvLink::to_switch); }
};
GPUVET_STORED(NvmlDevice, uuid, name, architecture, vbios, serial, part_number, chassis_serial,
              board_position, pci, minor, compute_mode, usage, links, health, fabric, can_mig, mig_enabled,
              instances)

struct NvmlView {
  LoadedLibrary library;
  std::string driver_version;
  std::vector<NvmlDevice> devices;
  /// One result for each device that NVML counts but cannot identify, other than for lack of permission.
  std::vector<int> unreachable;
};
GPUVET_STORED(NvmlView, library, driver_version, devices, unreachable)

/// The kernel cuts the name of a process to 15 bytes.
inline constexpr std::string_view mps_server_name = "nvidia-cuda-mps";

/// A process that has a GPU's device file open or mapped.
struct GpuProcess {
  int pid = 0;
  std::string name;
  std::vector<int> minors;
  /// CUDA opens the UVM file; a program that only watches through NVML does not need it.
  bool uses_cuda = false;
  /// The Slurm job that started it, if that can be told: its id, or its SLUID.
  std::string job;
  /// Only where it was asked for, since the directory service may be slow.
  std::string user;
  /// It is exiting, or sleeps in the kernel where no signal reaches it.
  bool is_blocked = false;
  /// NVML lists it as a compute process.
  bool is_computing = false;

  [[nodiscard]] bool is_mps_server() const { return name == mps_server_name; }
};
GPUVET_WIRE(GpuProcess, pid, name, minors, uses_cuda, job, user, is_blocked, is_computing)

/// "python (PID 4242)".
std::string describe(const GpuProcess& holder);

struct GpuProcesses {
  std::vector<GpuProcess> holders;
  /// Jobs' processes that are on their way out. One that is stuck closing a GPU no longer shows any file.
  std::vector<GpuProcess> exiting;
  int not_inspected = 0;
  /// The jobs that have a slurmstepd here. Unset where that cannot be told.
  std::optional<std::vector<std::string>> running_jobs;
};
GPUVET_WIRE(GpuProcesses, holders, exiting, not_inspected, running_jobs)

/// How many files a process may open, and how many more threads may start.
struct Headroom {
  int files = 0;
  int threads = 0;
};
GPUVET_WIRE(Headroom, files, threads)

/// What a job over eight GPUs and a container may need, with room to spare.
inline constexpr Headroom ample_headroom{.files = 256, .threads = 256};

struct JobEnvironment {
  std::optional<std::string> mask;
  std::string slurm_job;
  /// Under MPS or Slurm's shards, another job may start on our GPUs at any time.
  bool shares_gpus = false;
  std::map<std::string, std::string> nccl_variables;
  std::optional<Headroom> headroom;
  /// Whose container this is; see enclosing_runtime().
  std::string runtime;
  /// NVIDIA_VISIBLE_DEVICES and NVIDIA_DRIVER_CAPABILITIES, by which Enroot decides what a container gets.
  std::string nvidia_devices;
  std::string nvidia_capabilities;
};
GPUVET_WIRE(JobEnvironment, mask, slurm_job, shares_gpus, nccl_variables, headroom, runtime, nvidia_devices,
            nvidia_capabilities)

/// What gres.conf says of slurmd's list of GPUs.
struct GresOrder {
  /// "nvml" or "nvidia", where slurmd finds the GPUs by itself.
  std::string autodetect;
  /// Otherwise their minor numbers, if the file settles the order.
  std::vector<int> minors;
};
GPUVET_WIRE(GresOrder, autodetect, minors)

/// What Slurm says that it gave this job on this node, as places in slurmd's list.
struct Grant {
  std::optional<std::vector<int>> by_job_variable;
  std::optional<std::vector<int>> by_step_variable;
  std::optional<std::vector<int>> by_controller;
  /// Why the controller's word is missing.
  std::string error_text;
  /// This node is none of the job's, as in the shell that salloc opens.
  bool is_elsewhere = false;
  bool has_no_gres = false;
  GresOrder order;
  /// CUDA's bare UUIDs with the indices for its mask, where ours is another.
  std::vector<std::string> under_slurms_mask;
};
GPUVET_WIRE(Grant, by_job_variable, by_step_variable, by_controller, error_text, is_elsewhere, has_no_gres,
            order, under_slurms_mask)

struct Snapshot {
  JobEnvironment environment;
  Grant grant;
  KernelView kernel;
  NvmlView nvml;
  CudaView cuda;
  HostView host;
  NetworkView network;
  DeviceFiles files;
  GpuProcesses gpu_processes;
  /// The NCCL that this environment has of its own, if it was looked for and found.
  std::string nccl_path;
  /// Set if the survey hung or crashed. What it had not reached is then empty.
  std::optional<WorkError> cut_short;

  [[nodiscard]] bool has_nvswitch() const {
    return kernel.nvswitches > 0 || std::ranges::any_of(nvml.devices, &NvmlDevice::has_switch_link);
  }

  /// NVML's, or else the firmware's. Empty if neither tells it.
  [[nodiscard]] std::string chassis_serial() const {
    for (const auto& device : nvml.devices) {
      if (!device.chassis_serial.empty()) return device.chassis_serial;
    }
    return host.chassis_serial;
  }
};
GPUVET_WIRE(Snapshot, environment, grant, kernel, nvml, cuda, host, network, files, gpu_processes, nccl_path,
            cut_short)

}  // namespace gpuvet
