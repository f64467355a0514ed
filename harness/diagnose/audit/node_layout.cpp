#include "harness/diagnose/audit/node_layout.hpp"

#include "harness/base/hostlist.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/version.hpp"
#include "harness/platform/slurm/records.hpp"

namespace gpuvet {
namespace {

class SavedOutput {
 public:
  SavedOutput(NodeLayout& layout, const std::string& node) : layout_{layout}, node_{node} {}

  bool read(const std::string& text, const std::string& file) {
    bool is_known = false;
    for (int number = 0; const auto& line : split(text, '\n')) {
      const Evidence origin{file, ++number, trim(line.substr(0, 400))};
      is_known = read_lscpu(line) || read_gpu(line, origin) || read_node(line, origin) || is_known;
    }
    if (layout_.numa_nodes.empty()) {
      for (int numa_node = 0; numa_node < numa_count_; ++numa_node) layout_.numa_nodes.push_back(numa_node);
    }
    return is_known;
  }

 private:
  bool read_lscpu(const std::string& line) {
    static const Pattern count{
        R"(^\s*(Socket|Core|Thread|NUMA node)\(s\)(?: per (?:socket|core))?:\s*([1-9]\d{0,3})\s*$)"};
    static const Pattern numa_node{R"(^\s*NUMA node(\d{1,4}) CPU\(s\):\s*\d)"};
    std::string part;
    int number = 0;
    if (numa_node.in(line, &number) && !has(layout_.numa_nodes, number)) layout_.numa_nodes.push_back(number);
    if (!count.in(line, &part, &number)) return false;
    part = to_lower(part);
    if (part == "numa node") {
      numa_count_ = number;
      return true;
    }
    auto& hardware = layout_.hardware ? *layout_.hardware : layout_.hardware.emplace();
    if (part == "socket") hardware.sockets = number;
    if (part == "core") hardware.cores_per_socket = number;
    if (part == "thread") hardware.threads_per_core = number;
    return true;
  }

  bool read_gpu(const std::string& line, const Evidence& origin) {
    // The second form is that of its debug lines, which repeat each GPU several times.
    static const Pattern record{R"((Gres Name=gpu |GRES\[gpu\] ).*\bFile[=:](\S+))"};
    static const Pattern cores{R"(\bCores(?:=|\(\d+\):)(\d[\d,-]*))"};
    static const Pattern other{R"(Gres Name=|GPU system device\(s\) detected)"};
    std::string form;
    DetectedGpu gpu{.origin = origin};
    if (!record.in(line, &form, &gpu.file) && !other.in(line)) return false;
    auto& gpus = layout_.gpus ? *layout_.gpus : layout_.gpus.emplace();
    if (std::string list; cores.in(line, &list)) gpu.cores = parse_indices(list).value_or(std::vector<int>{});
    if (gpu.file.empty()) return true;
    auto* known = find_by(gpus, gpu.file, &DetectedGpu::file);
    (known == nullptr ? gpus.emplace_back() : *known) = gpu;
    return true;
  }

  bool read_node(const std::string& line, const Evidence& origin) {
    static const Pattern name{R"(^\s*NodeName=(\S+))"};
    static const Pattern detected{
        R"(Boards=(\d{1,2}) SocketsPerBoard=([1-9]\d{0,2}) CoresPerSocket=([1-9]\d{0,3}) ThreadsPerCore=(\d))"};
    static const Pattern version{R"(\bVersion=(\d+\.\d+\S*))"};
    static const Pattern rejection{R"((?:core specification|core affinity) (\d[\d,-]*) .*socket boundaries)"};
    std::string named;
    const bool starts_record = name.in(line, &named);
    if (starts_record) is_ours_ = node_.empty() || named == node_;
    if (starts_record && is_ours_ && (layout_.names.empty() || layout_.names.back() != named))
      layout_.names.push_back(named);
    if (!is_ours_) return starts_record;

    int boards = 0;
    if (Geometry seen;
        detected.in(line, &boards, &seen.sockets, &seen.cores_per_socket, &seen.threads_per_core))
      layout_.by_slurmd = {std::max(boards, 1) * seen.sockets, seen.cores_per_socket, seen.threads_per_core};
    version.in(line, &layout_.slurm_version);
    if (std::string list; rejection.in(line, &list))
      layout_.rejected = {"", parse_indices(list).value_or(std::vector<int>{}), origin};
    return starts_record;
  }

  NodeLayout& layout_;
  const std::string& node_;
  bool is_ours_ = true;
  int numa_count_ = 0;
};

}  // namespace

bool add_saved_output(NodeLayout& layout, const std::string& text, const std::string& file,
                      const std::string& node) {
  return SavedOutput{layout, node}.read(text, file);
}

}  // namespace gpuvet
