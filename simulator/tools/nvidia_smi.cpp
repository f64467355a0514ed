// The simulated nvidia-smi: -L, and --query-gpu or --query-compute-apps as CSV. Without options, the GPUs as
// CSV.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <array>
#include <cstdio>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Row = std::map<std::string, std::string>;

constexpr int bad_usage = 2;
constexpr int no_devices = 6;

template <typename Query, typename... Arguments>
std::string text_of(Query query, Arguments... arguments) {
  std::array<char, 96> text{};
  return query(arguments..., text.data(), static_cast<unsigned>(text.size())) == NVML_SUCCESS ? text.data()
                                                                                              : "[N/A]";
}

struct Request {
  bool lists = false;
  bool of_processes = false;
  bool has_header = true;
  std::string unit = " MiB";
  std::string fields = "index,name,uuid,pci.bus_id,driver_version,memory.used,memory.total";
};

void list(unsigned index, nvmlDevice_t device) {
  std::printf("GPU %u: %s (UUID: %s)\n", index, text_of(nvmlDeviceGetName, device).c_str(),
              text_of(nvmlDeviceGetUUID, device).c_str());
  nvmlDevice_t instance{};
  for (unsigned number = 0; nvmlDeviceGetMigDeviceHandleByIndex(device, number, &instance) == NVML_SUCCESS;
       ++number) {
    std::printf("  MIG 2g.10gb     Device  %u: (UUID: %s)\n", number,
                text_of(nvmlDeviceGetUUID, instance).c_str());
  }
}

std::vector<Row> rows_of(unsigned index, nvmlDevice_t device, const Request& request) {
  const auto size = [&](unsigned long long bytes) { return std::to_string(bytes >> 20U) + request.unit; };
  const auto uuid = text_of(nvmlDeviceGetUUID, device);
  if (request.of_processes) {
    std::array<nvmlProcessInfo_v2_t, 256> processes{};
    unsigned count = processes.size();
    if (nvmlDeviceGetComputeRunningProcesses_v2(device, &count, processes.data()) != NVML_SUCCESS) count = 0;
    std::vector<Row> rows;
    for (unsigned i = 0; i < count; ++i) {
      rows.push_back({{"gpu_uuid", uuid},
                      {"pid", std::to_string(processes.at(i).pid)},
                      {"used_memory", size(processes.at(i).usedGpuMemory)}});
    }
    return rows;
  }
  nvmlPciInfo_t pci{};
  nvmlDeviceGetPciInfo_v3(device, &pci);
  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  const bool has_memory = nvmlDeviceGetMemoryInfo_v2(device, &memory) == NVML_SUCCESS;
  return {Row{{"index", std::to_string(index)},
              {"name", text_of(nvmlDeviceGetName, device)},
              {"uuid", uuid},
              {"pci.bus_id", pci.busId},
              {"driver_version", text_of(nvmlSystemGetDriverVersion)},
              {"memory.used", has_memory ? size(memory.used) : "[N/A]"},
              {"memory.total", has_memory ? size(memory.total) : "[N/A]"}}};
}

/// Prints the fields' names where `row` is null.
bool print(const Row* row, const std::string& fields) {
  std::istringstream names{fields};
  std::string line;
  for (std::string name; std::getline(names, name, ',');) {
    if (row != nullptr && !row->contains(name)) {
      std::printf("Field \"%s\" is not a valid field to query.\n", name.c_str());
      return false;
    }
    line += (line.empty() ? "" : ", ") + (row == nullptr ? name : row->at(name));
  }
  return std::puts(line.c_str()) >= 0;
}

int answer(const Request& request) {
  if (const nvmlReturn_t result = nvmlInit_v2(); result != NVML_SUCCESS) {
    std::puts(result == NVML_ERROR_LIB_RM_VERSION_MISMATCH
                  ? "Failed to initialize NVML: Driver/library version mismatch"
                  : "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.");
    return result;
  }
  unsigned count = 0;
  if (nvmlDeviceGetCount_v2(&count) != NVML_SUCCESS || count == 0) {
    std::puts("No devices were found");
    return no_devices;
  }
  if (!request.lists && request.has_header) print(nullptr, request.fields);
  int status = 0;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device{};
    const nvmlReturn_t result = nvmlDeviceGetHandleByIndex_v2(index, &device);
    if (result == NVML_ERROR_NO_PERMISSION) continue;
    if (result != NVML_SUCCESS) {
      std::printf("Unable to determine the device handle for GPU%u: Unknown Error\n", index);
      status = NVML_ERROR_GPU_IS_LOST;
    } else if (request.lists) {
      list(index, device);
    } else {
      for (const Row& row : rows_of(index, device, request)) {
        if (!print(&row, request.fields)) return bad_usage;
      }
    }
  }
  return status;
}

}  // namespace

int main(int count, char** words) {
  Request request;
  for (const auto& word : std::vector<std::string>{words + 1, words + count}) {
    if (word == "-L" || word == "--list-gpus") {
      request.lists = true;
    } else if (word.starts_with("--query-gpu=") || word.starts_with("--query-compute-apps=")) {
      request.of_processes = word.starts_with("--query-compute");
      request.fields = word.substr(word.find('=') + 1);
    } else if (word.starts_with("--format=csv")) {
      request.has_header = word.find("noheader") == std::string::npos;
      if (word.find("nounits") != std::string::npos) request.unit.clear();
    } else {
      std::printf("The simulated nvidia-smi has no option %s\n", word.c_str());
      return bad_usage;
    }
  }
  return answer(request);
}
