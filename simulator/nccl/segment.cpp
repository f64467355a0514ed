#include "simulator/nccl/segment.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <climits>

#include "harness/base/descriptor.hpp"

namespace gpuvet::simulator {

struct alignas(64) Segment::Header {
  std::atomic<int> arrived;
  std::atomic<int> generation;
  std::array<Member, most_ranks> members;
};

Segment::Segment(std::string path, int ranks, const std::atomic<bool>& aborted)
    : path_{std::move(path)},
      ranks_{ranks},
      aborted_{aborted},
      size_{sizeof(Header) + (static_cast<std::size_t>(ranks + 1) * chunk_bytes)} {
  const Descriptor file{checked(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), path_)};
  checked(ftruncate(file.get(), static_cast<off_t>(size_)), path_);
  void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  checked(memory == MAP_FAILED ? -1 : 0, path_);
  header_ = static_cast<Header*>(memory);
}

Segment::~Segment() { munmap(header_, size_); }

bool Segment::barrier() {
  // std::atomic's own wait does not work between processes.
  const int generation = header_->generation;
  if (++header_->arrived == ranks_) {
    header_->arrived = 0;
    ++header_->generation;
    syscall(SYS_futex, &header_->generation, FUTEX_WAKE, INT_MAX);
  }
  const timespec look_for_abort{.tv_nsec = 10'000'000};
  while (header_->generation == generation && !aborted_)
    syscall(SYS_futex, &header_->generation, FUTEX_WAIT, generation, &look_for_abort);
  return !aborted_;
}

void Segment::remove_file() const { unlink(path_.c_str()); }

Segment::Member& Segment::member(int rank) { return header_->members.at(static_cast<std::size_t>(rank)); }

std::span<std::byte> Segment::chunk(int index) {
  return {reinterpret_cast<std::byte*>(header_ + 1) + (static_cast<std::size_t>(index) * chunk_bytes),
          chunk_bytes};
}

}  // namespace gpuvet::simulator
