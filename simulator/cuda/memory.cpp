// Allocations and the copy engine.
#include <sys/mman.h>

#include <cstring>

#include "simulator/cuda/driver.hpp"

namespace gpuvet::simulator {
namespace {

using enum FaultKind;

std::uint64_t usable_bytes() { return driver().state->device_bytes() - reserved_bytes; }

std::uint64_t free_bytes(const Context& context) {
  const auto used =
      occupancy_of(*driver().state, context.device.position, context.device.instance).used_bytes;
  return usable_bytes() - std::min(used, usable_bytes());
}

std::byte* checked_range(CUdeviceptr address, std::size_t bytes) {
  current_context();
  allocation_holding(address, bytes);
  return host_pointer(address);
}

}  // namespace

const Allocation& allocation_holding(CUdeviceptr address, std::size_t bytes) {
  for (const Allocation& allocation : driver().allocations) {
    if (allocation.holds(address, bytes)) return allocation;
  }
  throw Failure{CUDA_ERROR_INVALID_VALUE};
}

void release(const Allocation& allocation) {
  const auto start = allocation.start;
  allocation.owner->client->bytes -= allocation.size;
  munmap(host_pointer(start), allocation.size);
  std::erase_if(driver().allocations, [&](const Allocation& other) { return other.start == start; });
}

GPUVET_EXPORT cuDeviceTotalMem_v2(std::size_t* total, CUdevice device) {
  return guarded([&] {
    device_at(device);
    *total = usable_bytes();
  });
}

GPUVET_EXPORT cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return guarded([&] {
    *free = free_bytes(current_context());
    *total = usable_bytes();
  });
}

GPUVET_EXPORT cuMemAlloc_v2(CUdeviceptr* address, std::size_t bytes) {
  return guarded([&] {
    Context& context = current_context();
    demand(bytes != 0);
    demand(bytes <= free_bytes(context), CUDA_ERROR_OUT_OF_MEMORY);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    demand(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    // A forked child cannot reach device memory.
    madvise(memory, bytes, MADV_DONTFORK);
    *address = reinterpret_cast<CUdeviceptr>(memory);
    context.client->bytes += bytes;
    driver().allocations.push_back({*address, bytes, &context});
  });
}

GPUVET_EXPORT cuMemFree_v2(CUdeviceptr address) {
  return guarded([&] {
    current_context();
    const Allocation allocation = allocation_holding(address, 1);
    demand(allocation.start == address);
    for (auto& [ordinal, context] : driver().contexts) context.synchronize();
    release(allocation);
  });
}

GPUVET_EXPORT cuMemGetAddressRange_v2(CUdeviceptr* start, std::size_t* size, CUdeviceptr address) {
  return guarded([&] {
    *start = allocation_holding(address, 1).start;
    *size = allocation_holding(address, 1).size;
  });
}

GPUVET_EXPORT cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void* source, std::size_t bytes,
                                   CUstream stream) {
  return guarded([&] {
    stream_of(stream).enqueue([=, to = checked_range(target, bytes)] { std::memcpy(to, source, bytes); });
  });
}

GPUVET_EXPORT cuMemcpyDtoHAsync_v2(void* target, CUdeviceptr source, std::size_t bytes, CUstream stream) {
  return guarded([&] {
    stream_of(stream).enqueue([=, from = checked_range(source, bytes)] { std::memcpy(target, from, bytes); });
  });
}

/// The default stream does not wait for non-blocking ones.
GPUVET_EXPORT cuMemcpyDtoH_v2(void* target, CUdeviceptr source, std::size_t bytes) {
  return guarded([&] { std::memcpy(target, checked_range(source, bytes), bytes); });
}

GPUVET_EXPORT cuMemsetD8Async(CUdeviceptr target, unsigned char value, std::size_t bytes, CUstream stream) {
  return guarded([&] {
    stream_of(stream).enqueue([=, to = checked_range(target, bytes)] { std::memset(to, value, bytes); });
  });
}

GPUVET_EXPORT cuMemcpyPeerAsync(CUdeviceptr target, CUcontext target_context, CUdeviceptr source,
                                CUcontext source_context, std::size_t bytes, CUstream stream) {
  return guarded([&] {
    const Allocation to = allocation_holding(target, bytes);
    const Allocation from = allocation_holding(source, bytes);
    demand(to.owner == &context_of(target_context) && from.owner == &context_of(source_context));
    const bool is_direct = from.owner->peers.contains(to.owner) || to.owner->peers.contains(from.owner);
    demand(
        is_direct || to.owner == from.owner || driver().state->behaves("copy_without_peer_access", "staged"),
        CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);

    // A copy that is staged in host memory does not cross the faulty link.
    const Place link{
        .gpu = from.owner->device.position, .peer = to.owner->device.position, .route = Route::copy};
    const bool drops = is_direct && driver().has(peer_dropped, link);
    const bool corrupts =
        is_direct && driver().has(peer_corrupt, link) && Allocation{target, bytes}.holds(to.weak_spot(), 1);
    stream_of(stream).enqueue([=] {
      if (!drops) std::memcpy(host_pointer(target), host_pointer(source), bytes);
      if (corrupts) *host_pointer(to.weak_spot()) ^= std::byte{0x10};
    });
  });
}

}  // namespace gpuvet::simulator
