// A node's state as somebody saved it: the output of `nvidia-smi -q`, `nvidia-smi -q -x`, `ibstat`
// or `gpuvet snapshot`.
#pragma once

#include <string>
#include <vector>

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Virtual functions count too.
inline constexpr std::size_t most_adapters = 1024;

struct Dump {
  enum class Format : std::uint8_t { smi_text, smi_xml, snapshot, ibstat };

  Format format = Format::smi_text;
  /// The label that pdsh or srun put before its lines, or the snapshot's own name for the node.
  std::string node;
  /// Its first line in the file.
  std::uint64_t line = 0;
  Snapshot snapshot;
  bool is_simulated = false;
  /// Each is a sentence about something that it should hold and does not.
  std::vector<std::string> gaps;
};

/// None of these throws for bad input. What they cannot read becomes a gap.
Dump parse_smi_text(const std::string& text);
Dump parse_smi_xml(const std::string& text);
Dump parse_snapshot(const std::string& text);

/// results/snapshot.schema.json describes it.
std::string render_snapshot(const Snapshot& snapshot, const std::string& node, bool is_simulated);

}  // namespace gpuvet
