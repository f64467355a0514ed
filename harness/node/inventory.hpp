// What one look at a node shows, from the host or from inside a container. Facts only; suites/ judges them.
// PCI addresses have sysfs's form, "0000:07:00.0". A `result` is the library's own code, where 0 is success.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/model/finding.hpp"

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
};
GPUVET_WIRE(PciGpu, pci, driver, responds, is_display, uuid, name, minor, excluded)

struct KernelView {
  /// In PCI order.
  std::vector<PciGpu> gpus;
  int nvswitches = 0;
  bool module_loaded = false;
  std::string module_version;
};
GPUVET_WIRE(KernelView, gpus, nvswitches, module_loaded, module_version)

/// What open() said about each device file: 0 or an errno.
struct DeviceFiles {
  int control = 0;
  int uvm = 0;
  std::map<int, int> by_minor;
};
GPUVET_WIRE(DeviceFiles, control, uvm, by_minor)

struct LoadedLibrary {
  std::string path;
  /// The loader's message, if it did not load.
  std::string error;
  int init_result = 0;

  [[nodiscard]] bool works() const { return !path.empty() && init_result == 0; }
};
GPUVET_WIRE(LoadedLibrary, path, error, init_result)

struct CudaDevice {
  std::string bare_uuid;
  std::string name;
  std::string pci;
  std::size_t total_bytes = 0;
};
GPUVET_WIRE(CudaDevice, bare_uuid, name, pci, total_bytes)

struct CudaView {
  LoadedLibrary library;
  /// The newest CUDA that the driver supports: 12090 for 12.9.
  int version = 0;
  std::vector<CudaDevice> devices;
};
GPUVET_WIRE(CudaView, library, version, devices)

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
GPUVET_WIRE(Usage, processes_result, compute_pids, has_graphics, memory_result, used_bytes, total_bytes,
            is_numa_memory)

struct NvLink {
  int index = 0;
  /// Not 0 if the link's state could not be read.
  int result = 0;
  bool active = false;
  bool to_switch = false;
  std::string remote_pci;
};
GPUVET_WIRE(NvLink, index, result, active, to_switch, remote_pci)

struct Fabric {
  int state = 0;
  int status = 0;
};
GPUVET_WIRE(Fabric, state, status)

struct MigInstance {
  std::string uuid;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
  Usage usage;
};
GPUVET_WIRE(MigInstance, uuid, gpu_instance, compute_instance, usage)

struct NvmlDevice {
  std::string uuid;
  std::string name;
  std::string pci;
  std::optional<int> minor;
  int compute_mode = 0;
  Usage usage;
  std::vector<NvLink> links;
  std::optional<Fabric> fabric;
  bool mig_enabled = false;
  std::vector<MigInstance> instances;
};
GPUVET_WIRE(NvmlDevice, uuid, name, pci, minor, compute_mode, usage, links, fabric, mig_enabled, instances)

struct NvmlView {
  LoadedLibrary library;
  std::string driver_version;
  std::vector<NvmlDevice> devices;
  /// One result for each device that NVML counts but cannot identify, other than for lack of permission.
  std::vector<int> unreachable;
};
GPUVET_WIRE(NvmlView, library, driver_version, devices, unreachable)

/// A process that has a GPU's device file open or mapped.
struct Holder {
  int pid = 0;
  std::string name;
  std::vector<int> minors;
  /// CUDA opens the UVM file; a program that only watches through NVML does not need it.
  bool uses_cuda = false;
  /// The Slurm job that started it, if any.
  std::string job;
};
GPUVET_WIRE(Holder, pid, name, minors, uses_cuda, job)

struct Occupants {
  std::vector<Holder> holders;
  int not_inspected = 0;
  /// The jobs that have a slurmstepd here. Unset where that cannot be told.
  std::optional<std::vector<std::string>> running_jobs;
};
GPUVET_WIRE(Occupants, holders, not_inspected, running_jobs)

struct JobEnvironment {
  std::optional<std::string> mask;
  std::string slurm_job;
  /// Under MPS or Slurm's shards, other processes on our GPUs are no fault.
  bool shares_gpus = false;
  std::map<std::string, std::string> nccl_variables;
};
GPUVET_WIRE(JobEnvironment, mask, slurm_job, shares_gpus, nccl_variables)

struct Inventory {
  JobEnvironment environment;
  KernelView kernel;
  NvmlView nvml;
  CudaView cuda;
  DeviceFiles files;
  Occupants occupants;
  /// The NCCL that this environment has of its own, if it was looked for and found.
  std::string nccl_path;
  /// Set if the survey hung or crashed. What it had not reached is then empty.
  std::optional<Setback> cut_short;
};
GPUVET_WIRE(Inventory, environment, kernel, nvml, cuda, files, occupants, nccl_path, cut_short)

}  // namespace gpuvet
