// One rank's NCCL communicator, with a deadline on every wait.
#pragma once

#include <stdexcept>

#include "harness/base/clock.hpp"
#include "harness/platform/nvidia/device.hpp"
#include "harness/platform/nvidia/nccl_api.hpp"

namespace gpuvet {

class NcclError : public std::runtime_error {
 public:
  /// `result` is ncclInProgress where the deadline passed.
  NcclError(const NcclApi& nccl, ncclResult_t result, const std::string& call);
  [[nodiscard]] ncclResult_t result() const { return result_; }

 private:
  ncclResult_t result_;
};

/// One rank of a non-blocking communicator. Every wait ends at the deadline with an NcclError, or early,
/// with Stopped, once the process has caught a stop signal.
class Communicator {
 public:
  struct Stopped {};

  Communicator(const NcclApi& nccl, const Device& device, Deadline deadline)
      : nccl_{nccl}, device_{device}, deadline_{deadline} {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { abort(); }

  void join(const ncclUniqueId& id, int rank, int ranks);
  /// These four queue work on the device's stream. A `slice` is one rank's share, in elements.
  void all_reduce(const void* input, void* output, std::size_t count, ncclDataType_t type);
  void all_gather(const float* input, float* output, std::size_t slice);
  void reduce_scatter(const float* input, float* output, std::size_t slice);
  void all_to_all(const float* input, float* output, std::size_t slice);
  void wait_for_stream();
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return ranks_; }
  void set_deadline(Deadline deadline) { deadline_ = deadline; }

  /// The orderly end, together with the other ranks.
  void leave();
  /// The end after trouble. This can block, so report first.
  void abort();

 private:
  void settle(ncclResult_t result, const char* call);
  [[nodiscard]] ncclResult_t state() const;

  const NcclApi& nccl_;
  const Device& device_;
  Deadline deadline_;
  ncclComm_t handle_ = nullptr;
  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace gpuvet
