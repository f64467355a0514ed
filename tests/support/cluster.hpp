// Runs a story on a real Slurm cluster of simulated nodes.
#pragma once

#include "tests/support/program.hpp"

namespace gpuvet::test {

/// A story is a bash script, run in the test's folder with the functions of cluster.sh. It stops at the first
/// command that fails, other than one under `record`.
class ClusterTest : public ProgramTest {
 protected:
  void SetUp() override;

  /// `cluster` has the arguments of scripts/test-cluster. Fails the test unless the story gets to its end.
  void play(const Words& cluster, const std::string& story);
  /// The same as root in the emulated machine of scripts/test-guest, without a cluster.
  void play_in_guest(const std::string& story);
  /// What `record NAME COMMAND...` saw. Its report is that in the folder NAME, if there is one.
  [[nodiscard]] Outcome recorded(const std::string& name) const;
  [[nodiscard]] std::string text_of(const fs::path& file) const {
    return read_file(folder() / file).value_or("");
  }
  /// Nodes with two GPUs each.
  Words small_nodes(std::size_t count) { return Words(count, small_dgx()); }

  /// "24.11", or empty for this machine's own Slurm.
  std::string slurm_version;

 private:
  std::string script_of(const std::string& story);
};

/// "n1 pass, n2 fail".
std::string verdicts_in(const Outcome& fleet);
json node_in(const Outcome& fleet, const std::string& name);

}  // namespace gpuvet::test
