// Finds dumps of nvidia-smi and ibstat, and snapshots, inside a longer text.
#pragma once

#include <map>

#include "harness/observe/dump.hpp"

namespace gpuvet {

/// Picks the dumps out of a file's lines. Under pdsh or `srun --label`, several nodes' lines may be mixed.
class DumpFinder {
 public:
  /// A line that may start a dump.
  static constexpr const char* pattern = R"(==NVSMI LOG==|<nvidia_smi_log>|"format": ?"gpuvet-snapshot")";
  /// "CA 'mlx5_0'" has too few fixed characters for a pattern.
  static bool may_start_ibstat(std::string_view line) {
    const auto last = line.find_last_not_of(" \t");
    return last != std::string_view::npos && line[last] == '\'';
  }
  /// The XML of eight B200 takes under 1 MiB.
  static constexpr std::size_t most_bytes_per_dump = std::size_t{8} << 20U;

  [[nodiscard]] bool is_following() const { return !open_.empty(); }
  /// Tells whether the line belongs to a dump. Only a line that may start one needs to come here while
  /// no dump is being followed.
  bool take(std::uint64_t number, std::string_view line);
  /// At the end of a file: all of its dumps, in the order in which they began.
  std::vector<Dump> finish();

 private:
  struct OpenDump {
    Dump::Format format;
    std::uint64_t line = 0;
    /// That of its first line. Mail and Markdown indent a whole dump.
    std::size_t indentation = 0;
    std::string text;
  };

  bool take_ibstat(std::uint64_t number, std::string_view line);
  void close(const std::string& label);

  std::map<std::string, OpenDump> open_;
  std::vector<Dump> found_;
  std::uint64_t last_ibstat_line_ = 0;
};

}  // namespace gpuvet
