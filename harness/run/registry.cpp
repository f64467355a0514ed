#include "harness/run/registry.hpp"

#include "harness/model/check_name.hpp"

namespace gpuvet {
namespace {

std::vector<RegisteredCheck>& registry() {
  static std::vector<RegisteredCheck> checks;
  return checks;
}

}  // namespace

const std::vector<RegisteredCheck>& registered_checks() { return registry(); }

bool register_check(RegisteredCheck check) {
  registry().push_back(std::move(check));
  std::ranges::stable_sort(registry(), {}, [](const RegisteredCheck& entry) {
    return std::pair{entry.spec.stage, suite_of(entry.family)};
  });
  return true;
}

}  // namespace gpuvet
