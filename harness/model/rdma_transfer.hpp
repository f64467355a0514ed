// What happened when an adapter wrote a pattern to itself.
#pragma once

#include <optional>
#include <string>

#include "harness/model/comparison.hpp"

namespace gpuvet {

struct RdmaTransfer {
  enum class Trouble : std::uint8_t { none, setting_up, registering, completion, silence };

  Trouble trouble = Trouble::none;
  /// "ibv_reg_mr: Cannot allocate memory".
  std::string error_text;
  int error_number = 0;
  Comparison words;
  /// In GB/s.
  double rate = 0;

  [[nodiscard]] bool is_right() const { return trouble == Trouble::none && words.mismatched == 0; }
};

struct AdapterTrial {
  /// Unset where jobs would not use GPUDirect.
  std::optional<RdmaTransfer> with_gpu_memory;
  /// Unset if GPU memory left no doubt.
  std::optional<RdmaTransfer> with_host_memory;
};

}  // namespace gpuvet
