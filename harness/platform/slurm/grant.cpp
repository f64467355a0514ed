#include "harness/platform/slurm/grant.hpp"

#include <set>

#include "harness/base/environment.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/platform/slurm/client.hpp"

namespace gpuvet {
namespace {

/// Short, since the variables usually tell the same.
constexpr double seconds_for_controller = 10;

std::optional<std::vector<int>> indices_from(const char* name) {
  const auto text = variable(name);
  return text ? parse_indices(*text) : std::nullopt;
}

}  // namespace

GresOrder gres_order(const std::vector<ConfigLine>& gres_conf, const std::string& node) {
  GresOrder order;
  std::string for_all_nodes;
  std::set<std::string> types;
  for (const auto& line : gres_conf) {
    const bool is_named = line.has("nodename");
    if (is_named && !has(expand_hostlist(line["nodename"]), node)) continue;
    if (line.has("autodetect")) (is_named ? order.autodetect : for_all_nodes) = to_lower(line["autodetect"]);
    if (to_lower(line["name"]) != "gpu") continue;
    if (line.has("multiplefiles")) return {};
    types.insert(line["type"]);
    for (const auto& file : expand_hostlist(line["file"] + line["files"])) {
      const auto name = fs::path{file}.filename().string();
      const auto minor = name.starts_with("nvidia") ? parse_integer<int>(name.substr(6)) : std::nullopt;
      if (!minor) return {};
      order.minors.push_back(*minor);
    }
  }
  if (order.autodetect.empty()) order.autodetect = for_all_nodes;
  if (order.autodetect == "off") order.autodetect.clear();
  // slurmd sorts what it detects, and takes several types in slurm.conf's order.
  if (!order.autodetect.empty() || types.size() > 1) order.minors.clear();
  return order;
}

Grant read_grant() {
  Grant grant{.by_job_variable = indices_from("SLURM_JOB_GPUS")};
  if (variable("SLURM_STEP_ID")) grant.by_step_variable = indices_from("SLURM_STEP_GPUS");
  // A step inherits the batch script's variable, which describes the first node only.
  if (variable("SLURM_STEP_ID") && variable("SLURM_JOB_NUM_NODES").value_or("1") != "1")
    grant.by_job_variable.reset();

  try {
    if (const auto slurm_conf = find_slurm_conf())
      grant.order = gres_order(read_slurm_config(slurm_conf->parent_path() / "gres.conf"), node_name());
  } catch (const UsageError&) {
    grant.order = {};  // There is none, or slurmd cannot be running on it.
  }
  return grant;
}

void ask_controller(Grant& grant, const std::string& job) {
  try {
    const Slurm slurm{seconds_for_controller};
    const auto share =
        parse_job_on_node(slurm.call({"scontrol", "--details", "show", "job", job}), node_name());
    if (!share) throw SlurmError{"scontrol does not say which GPUs the job has"};
    if (!share->is_here) {
      // Outside slurmd's processes the host name may not be Slurm's name for this node.
      if (grant.by_job_variable || grant.by_step_variable)
        throw SlurmError{"scontrol knows this node by another name"};
      grant.is_elsewhere = true;
      return;
    }
    grant.by_controller = share->gpu_indices;
    if (share->gpu_indices.empty()) grant.has_no_gres = slurm.nodes(node_name())[node_name()].gpus == 0;
  } catch (const std::runtime_error& error) {
    grant.error_text = error.what();
  }
}

}  // namespace gpuvet
