// Compares the lists of one node's GPUs that stand in a log: those of lspci and of nvidia-smi.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include "harness/diagnose/logs/matches.hpp"

namespace gpuvet {

class GpuListings {
 public:
  /// A line of lspci.
  void see_card(const std::string& address, bool is_display, const LogLine& line);
  /// A row of nvidia-smi, with the GPU's UUID or PCI address.
  void see_gpu(std::size_t index, const std::string& id, const LogLine& line);
  /// A command after which another count is no contradiction, such as srun or ssh.
  void see_other_place() { is_one_place_ = false; }
  /// A job sees only a part of its node.
  void see_job() { is_in_job_ = true; }
  /// The rows that follow are a container's.
  void see_container() { is_in_container_ = true; }

  [[nodiscard]] std::optional<Finding> contradiction() const;

 private:
  struct Listing {
    std::set<std::string> gpus;
    Evidence last_row;
    bool is_in_container = false;

    /// Listings that share no GPU are those of two machines.
    [[nodiscard]] bool is_part_of(const Listing& other) const {
      return gpus.size() < other.gpus.size() && std::ranges::includes(other.gpus, gpus);
    }
  };

  std::set<std::string> compute_cards_;
  std::set<std::string> display_cards_;
  Evidence last_card_;
  std::optional<Listing> first_;
  std::optional<Listing> last_;
  bool is_one_place_ = true;
  bool is_in_job_ = false;
  bool is_in_container_ = false;
};

}  // namespace gpuvet
