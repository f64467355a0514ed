#include "harness/judge/recommendation.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/model/check_name.hpp"

namespace gpuvet {
namespace {

/// Why a mode cannot be recommended, or nothing if it can.
std::optional<std::string> objection_to(Mode mode, const std::vector<CheckResult>& checks) {
  const auto own = those(checks, [&](const CheckResult& check) { return check.mode == mode; });
  const auto* launch = find_by(own, "container.launch", &CheckResult::name);
  if (launch == nullptr) return "was not tried";
  if (launch->status != Status::pass) return "did not start as asked";
  for (const Status status : {Status::fail, Status::inconclusive}) {
    if (const auto* check = find_by(own, status, &CheckResult::status)) return "did not pass " + check->name;
  }
  // A fault of the node may have kept every kernel from running in this mode.
  const auto kernels =
      those(own, [](const CheckResult& check) { return family_of(check.name) == "runtime.kernel"; });
  if (!kernels.empty() && !has(kernels, Status::pass, &CheckResult::status)) return "ran no kernel";
  return std::nullopt;
}

}  // namespace

std::optional<Recommendation> recommend_flag(const Container& container,
                                             const std::vector<CheckResult>& checks) {
  const auto against_nv = objection_to(Mode::nv, checks);
  const auto against_nvccli = objection_to(Mode::nvccli, checks);
  if (against_nv && against_nvccli) return std::nullopt;

  const Mode flag = against_nvccli ? Mode::nv : Mode::nvccli;
  std::string reason = "both flags passed, and --nvccli takes its list of libraries from NVIDIA's own tool";
  if (against_nv) reason = "it passed, and --nv " + *against_nv;
  if (against_nvccli) reason = "it passed, and --nvccli " + *against_nvccli;
  if (container.is_minimal_image) reason += " (with gpuvet's minimal image; try your own with --image)";
  return Recommendation{
      .flag = flag,
      .reason = reason,
      .command = container.usage_line(flag),
      .working = against_nv || against_nvccli ? std::vector{flag} : std::vector{Mode::nv, Mode::nvccli}};
}

}  // namespace gpuvet
