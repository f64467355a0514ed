// Stories of the hooks on one simulated node, against a stand-in for scontrol.
#pragma once

#include "tests/support/program.hpp"

namespace gpuvet::test {

class Remembering : public ProgramTest {
 protected:
  /// `check` prints the hook's status and then the node's state. `on` runs a script on one simulated node.
  Words story(const std::string& script) {
    environment["RELEASED"] = source_folder / "tests/data/released";
    environment["SMALL"] = tiny("dgx-a100", 2);
    const auto outcome = execute({"bash", "-c", R"sh(
      cd "$1"; . "$2"; PATH=${0%/*}:$PATH
      hook() { gpuvet hook health --timeout 0.01 "$@" >>said 2>&1; echo "$? $(<"nodes/$SLURMD_NODENAME")"; }
      check() { hook --drain --resume --state state "$@"; }
      boot() { mkdir -p "$node/proc/sys/kernel/random"; echo "$1" >"$node/proc/sys/kernel/random/boot_id"; : >"$node/dev/kmsg"; }
      xid() { echo "4,$2,99,-;NVRM: Xid (PCI:0000:07:00): $1, pid=1" >>"$node/dev/kmsg"; }
      on() { gpuvet simulate "$SMALL" -- bash -c 'node=$GPUVET_SIMULATED_NODE; port=$node/sys/class/infiniband/mlx5_1/ports/1; boot first; '"$1"; }
      export -f hook check boot xid
      )sh" + script,
                                  program, folder(), source_folder / "tests/support/stub_slurm.sh"});
    return mapped(split(trim(outcome.out), '\n'), trim);
  }
  [[nodiscard]] std::string said() const { return read_file(folder() / "said").value_or(""); }

  static testing::Matcher<std::string> drained_for(const std::string& code) {
    return testing::StartsWith("1 IDLE+DRAIN|gpuvet: SIMULATED " + code);
  }
  const std::string sound = "0 IDLE|";
  const testing::Matcher<std::string> passes_but_drained = testing::StartsWith("0 IDLE+DRAIN|");
};

}  // namespace gpuvet::test
