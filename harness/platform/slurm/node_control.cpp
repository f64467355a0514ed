#include "harness/platform/slurm/node_control.hpp"

#include "harness/platform/slurm/client.hpp"

namespace gpuvet {

SlurmNodes ScontrolNodes::nodes(const std::string& hostlist) { return Slurm{seconds_}.nodes(hostlist); }

std::string ScontrolNodes::reasons_of(const std::string& node) {
  return Slurm{seconds_}.call({"sinfo", "--all", "--noheader", "--nodes=" + node, "--format=%E"});
}

void ScontrolNodes::take_out(const std::string& hostlist, const std::string& state,
                             const std::string& reason) const {
  // scontrol takes one pair of quotes off, if there is one.
  Slurm{seconds_}.call(
      {"scontrol", "update", "NodeName=" + hostlist, "State=" + state, "Reason=\"" + reason + '"'});
}

void ScontrolNodes::drain(const std::string& hostlist, const std::string& reason) {
  take_out(hostlist, "DRAIN", reason);
}

void ScontrolNodes::mark_as_failing(const std::string& node, const std::string& reason) {
  take_out(node, "FAIL", reason);
}

void ScontrolNodes::undrain(const std::string& hostlist) {
  Slurm{seconds_}.call({"scontrol", "update", "NodeName=" + hostlist, "State=UNDRAIN"});
}

void ScontrolNodes::resume(const std::string& hostlist) {
  Slurm{seconds_}.call({"scontrol", "update", "NodeName=" + hostlist, "State=RESUME"});
}

}  // namespace gpuvet
