// Why a process did not finish its work. judge/work_errors.hpp says what that means for the node.
#pragma once
#include <optional>
#include <string>
#include "harness/base/process/child.hpp"
#include "harness/base/wire.hpp"
#include "harness/model/gpu.hpp"

namespace gpuvet {

/// What a process was doing, and on which GPUs, when it last said so.
struct Activity {
  std::string what = "starting";
  std::optional<Gpu> gpu;
  std::optional<Gpu> peer;
  std::optional<Part> adapter;
};
GPUVET_WIRE(Activity, what, gpu, peer, adapter)

struct WorkError {
  enum class Kind : std::uint8_t {
    cuda_call,
    timeout,
    early_exit,
    wrong_result,
    nccl_library,
    nccl_call,
    nccl_timeout,
    shared_memory_full,
    /// Anything that says nothing about the node.
    other,
  };

  Kind kind = Kind::other;
  std::string message;
  Activity activity;
  int cuda_result = 0;
  /// For an early exit, the signal that killed the process, if any.
  int signal = 0;
  /// What the process printed, or NCCL's log.
  std::string output;
  /// For an NCCL call: "NCCL 2.27.5 from /usr/lib64/libnccl.so.2".
  std::string library;

  static WorkError cuda_call(int result, const std::string& description, const Activity& activity);
  static WorkError timeout(double seconds, const Activity& activity);
  static WorkError early_exit(const ExitStatus& status, const std::string& output, const Activity& activity);
  static WorkError other(std::string message) { return {.message = std::move(message)}; }

  /// The message, with the last line of a process that ended early.
  [[nodiscard]] std::string describe() const;
};
GPUVET_WIRE(WorkError, kind, message, activity, cuda_result, signal, output, library)

}  // namespace gpuvet
