// Chooses the NUMA node for new memory.
#pragma once

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

namespace gpuvet {

/// Takes this thread's new pages from one NUMA node, even if the job has no core there. False where a cpuset
/// or a sandbox forbids that.
inline bool prefer_memory_of(int numa_node) {
  constexpr std::size_t bits = 8 * sizeof(unsigned long);
  const auto place = static_cast<std::size_t>(numa_node);
  std::vector<unsigned long> mask((place / bits) + 2);
  mask[place / bits] = 1UL << (place % bits);
  return syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask.data(), mask.size() * bits) == 0;
}

}  // namespace gpuvet
