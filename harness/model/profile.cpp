#include "harness/model/profile.hpp"

#include <fnmatch.h>

#include "harness/base/ranges.hpp"
#include "harness/model/figures.hpp"

namespace gpuvet {
namespace {

bool fits(const std::string& glob, const std::string& text) {
  return fnmatch(glob.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
}

}  // namespace

bool Profile::is_for(const std::string& model) const {
  return std::ranges::any_of(models, [&](const std::string& glob) { return fits(glob, model); });
}

Profile profile_of(const std::string& model, const std::vector<Profile>& profiles) {
  Profile all{.models = {model}};
  for (const auto& profile : profiles) {
    if (!profile.is_for(model)) continue;
    if (all.switch_links == 0) all.switch_links = profile.switch_links;
    if (all.link_group == 0) all.link_group = profile.link_group;
    all.tensor_path_tested = all.tensor_path_tested || profile.tensor_path_tested;
    append(all.figures, profile.figures);
  }
  return all;
}

const Expectation* expectation_for(const Measurement& measurement, const CheckResult& check,
                                   const Profile& profile) {
  return find_by(profile.figures, true, [&](const Expectation& figure) {
    const auto& [topology, ranks, bytes] = figure.conditions;
    return figure.name == measurement.name && fits(topology, measurement.conditions.topology) &&
           (ranks == 0 || ranks == measurement.conditions.ranks) &&
           (bytes == 0 ? is_peak(measurement, check) : bytes == measurement.conditions.bytes);
  });
}

}  // namespace gpuvet
