#include "harness/jobs/node_steps.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "harness/base/environment.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// bash keeps its script open as descriptor 255, and dash as 10. slurmstepd cuts lines at 1024 bytes.
constexpr const char* list_job_processes = R"sh(
text_of() {
  tr '\0' '\n' <"$1/cmdline"
  for script in "$1/fd/255" "$1/fd/10"; do [ ! -f "$script" ] || head -c 65536 "$script"; done
}
scontrol listpids "$1" | while read -r pid _ step task _; do
  case $step in
  "$SLURM_STEP_ID" | "$SLURM_STEP_ID"+*) echo "$SLURMD_NODENAME|seen" && continue ;;
  batch | [0-9]*) read -r stat <"/proc/$pid/stat" || continue ;;
  *) continue ;;
  esac
  program=$(readlink "/proc/$pid/exe") script=0 pipe=0
  [ ! -p "/proc/$pid/fd/0" ] || pipe=1
  case $program in *sh | *sh93 | *"sh (deleted)" | */busybox) ;; *) false ;; esac && is_shell=1 || is_shell=
  [ "$is_shell" ] && grep -aq /slurm_script "/proc/$pid/cmdline" && script=1
  echo "$SLURMD_NODENAME|process|$step|$task|$script|$pipe|$program|$stat"
  [ "$step $task" != "batch 0" ] || sed -n "s/^ShdPnd:[[:space:]]*/$SLURMD_NODENAME|pending|/p" "/proc/$pid/status"
  if [ "$is_shell" ] && [ $script = 0 ] && text_of "/proc/$pid" | grep -aq trap; then
    text_of "/proc/$pid" | cut -b -800 | sed "s/^/$SLURMD_NODENAME|text|$pid|/"
  fi
done 2>/dev/null
true)sh";

/// A stopped shell leaves its children as zombies, so those count as ended.
constexpr const char* carry_out_orders = R"sh(
has_state() { grep -qs "^State:[[:space:]]*[$1]" "/proc/$pid/status"; }
grep -F "@$SLURMD_NODENAME " | while read -r _ order pid; do
  case $order in
  stop) while kill -STOP "$pid" && has_state RS; do sleep 0.05; done ;;
  await) while has_state RSDTt; do sleep 0.2; done ;;
  *) kill "-$order" "$pid" ;;
  esac
done 2>/dev/null
true)sh";

/// Slurm lets only its owner start a step in a job. Nothing else of root's environment goes with it.
std::vector<std::string> as_owner_of(const JobPart& part, const Slurm& slurm) {
  const auto setpriv = find_program("setpriv");
  if (geteuid() != 0 || !setpriv) return {};
  const auto lines =
      split(slurm.call({"squeue", "--noheader", "--all", "--jobs=" + part.id, "--format=%U %G"}), '\n');
  const auto ids = split(trim(lines.front()), ' ');
  if (ids.size() != 2 || ids[0] == "0") return {};
  std::vector<std::string> words{"env", "--ignore-environment", "--chdir=/"};
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS"}) {
    if (const auto value = variable(name)) words.push_back(fmt::format("{}={}", name, *value));
  }
  append(words, {*setpriv, "--reuid=" + ids[0], "--regid=" + ids[1], "--clear-groups", "--no-new-privs"});
  return words;
}

}  // namespace

void ProcessOrders::add(const std::string& order, const SeenProcess& process) {
  text_ += fmt::format("@{} {} {}\n", process.node, order, process.pid);
}

NodeSteps::NodeSteps(const Slurm& slurm, const JobPart& part) : part_{part} {
  if (!find_program("srun")) throw SlurmError{"srun is not on PATH"};
  srun_ = as_owner_of(part, slurm);
  srun_.emplace_back("srun");
}

std::string NodeSteps::list(const Slurm& slurm) const {
  auto listing = run(slurm, list_job_processes, "");
  for (const auto& node : expand_hostlist(part_.nodes)) {
    if (!contains(listing, node + "|seen\n")) throw SlurmError{"scontrol lists no process on " + node};
  }
  return listing;
}

void NodeSteps::carry_out(const Slurm& slurm, const ProcessOrders& orders) const {
  if (!orders.text().empty()) static_cast<void>(run(slurm, carry_out_orders, orders.text()));
}

std::string NodeSteps::run(const Slurm& slurm, const char* script, const std::string& input) const {
  const auto count = std::to_string(expand_hostlist(part_.nodes).size());
  // srun knows a component only by its place in the whole job: "12+1" is --jobid=12 --het-group=1.
  const auto place = split(part_.id, '+');
  auto words = srun_;
  words.push_back("--jobid=" + (place.size() > 1 ? place.front() : part_.number));
  if (place.size() > 1) words.push_back("--het-group=" + place.back());
  append(words, {"--overlap", "--nodelist=" + part_.nodes, "--nodes=" + count, "--ntasks=" + count,
                 "--ntasks-per-node=1", "--gres=none", "--mpi=none", "--wait=0", "--chdir=/",
                 "--cpu-bind=none", "--job-name=gpuvet-cancel", "/bin/sh", "-c", script, "sh", part_.number});
  return slurm.call(words, input);
}

}  // namespace gpuvet
