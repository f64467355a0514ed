// What a check is run on. A new kind of hardware needs one function like each_gpu.
#pragma once
#include <algorithm>
#include <string>
#include <vector>
#include "harness/base/ranges.hpp"
#include "harness/base/wire.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// One check, applied to its parts of the node.
struct Assignment {
  /// "peer.integrity/gpu0_gpu3".
  std::string name;
  /// Empty for a check of the whole node. Two checks never work on one part at the same time.
  std::vector<Part> parts;
  /// Those of the parts that are GPUs.
  std::vector<Gpu> gpus;

  /// "gpu0_gpu3".
  [[nodiscard]] std::string suffix() const { return name.substr(name.find('/') + 1); }

  void add(const Gpu& gpu) {
    parts.push_back(part_of(gpu));
    gpus.push_back(gpu);
  }
};
GPUVET_WIRE(Assignment, name, parts, gpus)

struct Hardware {
  /// Those that the run owns.
  std::vector<Gpu> gpus;
  Snapshot snapshot;
};

/// Gives the check's instances. Each is named after its parts, unless it comes with a name. Null stands for
/// one instance, of the whole node.
using Scope = std::vector<Assignment> (*)(const Hardware&);

std::vector<Assignment> each_gpu(const Hardware& hardware);

/// Both directions of each pair. They come in the rounds of a tournament, so that neighbours in the list can
/// run side by side.
std::vector<Assignment> each_gpu_pair(const Hardware& hardware);

/// The ports that carry the jobs of these GPUs.
std::vector<Assignment> each_adapter(const Hardware& hardware);
/// Those of them that are active and have reliable connections.
std::vector<Assignment> each_adapter_with_its_gpu(const Hardware& hardware);

inline bool share_a_part(const std::vector<Part>& some, const std::vector<Part>& others) {
  return std::ranges::any_of(some, [&](const Part& part) { return has(others, part.id, &Part::id); });
}

}  // namespace gpuvet
