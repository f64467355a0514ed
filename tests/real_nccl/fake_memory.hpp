// Device memory for a real NCCL. Each allocation is a memfd, so that other ranks can map it. These functions
// give CUDA's result codes.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace gpuvet::test {

class FakeMemory {
 public:
  struct Range {
    char* start = nullptr;
    std::size_t size = 0;
    int descriptor = -1;
  };

  static int create(std::size_t size) {
    const int descriptor = memfd_create("fake-gpu", MFD_CLOEXEC);
    return ftruncate(descriptor, static_cast<off_t>(size)) == 0 ? descriptor : -1;
  }

  /// At `*address`, or anywhere if that is null. It takes the descriptor over.
  int map(char** address, std::size_t size, int descriptor, std::size_t offset = 0) {
    constexpr int out_of_memory = 2;
    const int flags = MAP_SHARED | (*address == nullptr ? 0 : MAP_FIXED);
    void* mapped =
        mmap(*address, size, PROT_READ | PROT_WRITE, flags, descriptor, static_cast<off_t>(offset));
    if (mapped == MAP_FAILED) return out_of_memory;
    *address = static_cast<char*>(mapped);
    const std::scoped_lock lock{mutex_};
    ranges_[*address] = {*address, size, descriptor};
    return 0;
  }

  int allocate(char** address, std::size_t size) {
    *address = nullptr;
    size = std::max<std::size_t>(size, 1);
    return map(address, size, create(size));
  }

  Range range_of(char* address) {
    const std::scoped_lock lock{mutex_};
    const auto after = ranges_.upper_bound(address);
    const Range range = after == ranges_.begin() ? Range{} : std::prev(after)->second;
    return range.start != nullptr && address < range.start + range.size ? range : Range{};
  }

  int release(char* address, bool keeps_addresses) {
    const Range range = range_of(address);
    if (range.start == nullptr) return 0;
    const std::scoped_lock lock{mutex_};
    ranges_.erase(range.start);
    if (!keeps_addresses) munmap(range.start, range.size);
    return close(range.descriptor);
  }

 private:
  std::mutex mutex_;
  std::map<char*, Range> ranges_;
};

}  // namespace gpuvet::test
