#include "harness/model/profile_file.hpp"

#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/stored_json.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/figures.hpp"

namespace gpuvet {
namespace {

constexpr std::uint64_t profile_schema = 1;
constexpr std::size_t largest_profile_mib = 1;
constexpr std::uint64_t most_ranks = 4096;
constexpr std::uint64_t most_profile_links = 64;

int count_up_to(const StoredValue& object, const char* key, std::uint64_t most) {
  if (object.count(key) > most) throw UsageError{fmt::format("'{}' is above {}", key, most)};
  return static_cast<int>(object.count(key));
}

/// Reads each entry of a list, and says in which one trouble lies.
template <typename Reader>
auto each_entry(const StoredValue& list, const char* noun, Reader reader) {
  std::size_t place = 0;
  return mapped(list.entries(), [&](const StoredValue& entry) {
    ++place;
    try {
      return reader(entry);
    } catch (const UsageError& error) {
      throw UsageError{fmt::format("{} {}: {}", noun, place, error.what())};
    }
  });
}

/// A topology that no check reports would leave its figure unused, and say nothing.
void require_conditions(const FigureKind& kind, const Conditions& conditions) {
  const bool is_within_gpu = kind.name == "device_copy" || kind.unit == "TFLOPS";
  const auto topology = to_lower(conditions.topology);
  const bool is_known = contains(topology, "*") ||
                        (is_within_gpu ? topology.empty() || topology.starts_with("mig, ")
                                       : topology == "nvswitch" || topology.starts_with("pcie") ||
                                             topology.ends_with("nvlink") || topology.ends_with(" nvlinks"));
  if (!is_known)
    throw UsageError{fmt::format("{} needs a 'topology' as a report gives it, not '{:.60}'", kind.name,
                                 conditions.topology)};
  if (!kind.name.ends_with("_busbw") && (conditions.ranks != 0 || conditions.bytes != 0))
    throw UsageError{"only a collective has 'ranks' and 'bytes'"};
  if (conditions.bytes != 0 && !has(message_sizes, conditions.bytes))
    throw UsageError{fmt::format("'bytes' must be one of {}", fmt::join(message_sizes, ", "))};
}

Expectation expectation_in(const StoredValue& object) {
  object.allow_only(
      {"name", "topology", "ranks", "bytes", "nvls", "expected", "min", "warn_below", "unit", "source"});
  const auto* kind = figure_kind(spelled_with('_', trim(object.at("name").text())));
  if (kind == nullptr)
    throw UsageError{fmt::format("no figure is called '{:.60}'; they are {}", object.text("name"),
                                 fmt::join(mapped(figure_kinds(), &FigureKind::name), ", "))};
  // Letter case counts here: Gb/s is an eighth of GB/s.
  if (const auto unit = trim(object.at("unit").text()); unit != kind->unit)
    throw UsageError{fmt::format("the unit of {} is {}, not '{:.20}'", kind->name, kind->unit, unit)};

  Expectation figure{.name = std::string{kind->name},
                     .conditions = {trim(object.text("topology")), count_up_to(object, "ranks", most_ranks),
                                    object.count("bytes")},
                     .expected = object.at("expected").number(),
                     .source = object.text("source"),
                     .warn_below = object.number("warn_below"),
                     .needs_nvls = object.find("nvls") && object.at("nvls").is_true()};
  figure.min = object.find("min") ? object.number("min") : least_share * figure.expected;
  require_conditions(*kind, figure.conditions);
  if (figure.expected <= 0) throw UsageError{"'expected' must be above 0"};
  if (figure.min < 0 || figure.min > figure.expected) throw UsageError{"'min' must be from 0 to 'expected'"};
  if (figure.warn_below != 0 && (figure.warn_below < figure.min || figure.warn_below > figure.expected))
    throw UsageError{"'warn_below' must be from 'min' to 'expected'"};
  if (figure.needs_nvls && !figure.name.ends_with("_busbw")) throw UsageError{"only a collective has 'nvls'"};
  return figure;
}

CollectiveShare collective_share_in(const StoredValue& object) {
  object.allow_only({"name", "share_at_2_ranks", "share_at_8_ranks", "source"});
  CollectiveShare share{.name = spelled_with('_', trim(object.at("name").text())),
                        .at_2_ranks = object.at("share_at_2_ranks").number(),
                        .at_8_ranks = object.at("share_at_8_ranks").number(),
                        .source = object.text("source")};
  if (figure_kind(share.name) == nullptr || !share.name.ends_with("_busbw"))
    throw UsageError{
        fmt::format("'{:.60}' is not the figure of a collective, such as all_reduce_busbw", share.name)};
  for (const double value : {share.at_2_ranks, share.at_8_ranks}) {
    if (value <= 0 || value > 2) throw UsageError{"a share must be above 0 and at most 2; write 80% as 0.8"};
  }
  return share;
}

Profile profile_in(const StoredValue& object) {
  object.allow_only(
      {"models", "simulated", "switch_links", "link_group", "tensor_path_tested", "figures", "collectives"});
  const auto says = [&](const char* key) { return object.find(key) && object.at(key).is_true(); };
  Profile profile{.models = mapped(object.at("models").entries(),
                                   [](const StoredValue& model) { return trim(model.text()); }),
                  .is_simulated = says("simulated"),
                  .switch_links = count_up_to(object, "switch_links", most_profile_links),
                  .link_group = count_up_to(object, "link_group", most_profile_links),
                  .tensor_path_tested = says("tensor_path_tested"),
                  .figures = each_entry(object.at("figures"), "figure", expectation_in)};
  if (const auto list = object.find("collectives"))
    profile.collectives = each_entry(*list, "collective", collective_share_in);
  if (profile.models.empty()) throw UsageError{"'models' is empty"};
  return profile;
}

nlohmann::ordered_json expectation_json(const Expectation& figure) {
  const auto rounded = [](double value) { return std::round(value * 1000) / 1000; };
  nlohmann::ordered_json object{{"name", figure.name}};
  if (!figure.conditions.topology.empty()) object["topology"] = figure.conditions.topology;
  if (figure.conditions.ranks != 0) object["ranks"] = figure.conditions.ranks;
  if (figure.conditions.bytes != 0) object["bytes"] = figure.conditions.bytes;
  if (figure.needs_nvls) object["nvls"] = true;
  if (figure.warn_below != 0) object["warn_below"] = rounded(figure.warn_below);
  object.update({{"expected", rounded(figure.expected)},
                 {"min", rounded(figure.min)},
                 {"unit", figure_kind(figure.name)->unit},
                 {"source", figure.source}});
  return object;
}

}  // namespace

// People edit these files. nlohmann would accept a repeated key, and not name a field of the wrong type.
std::vector<Profile> read_profiles(const fs::path& file) {
  try {
    const auto object = read_json(file, largest_profile_mib);
    if (object.has("verdict"))
      throw UsageError{"it is a report; `gpuvet profile` makes a profile from reports"};
    if (object.count("schema") > profile_schema)
      throw UsageError{
          fmt::format("its schema is {}, and this gpuvet reads {}", object.count("schema"), profile_schema)};
    object.allow_only({"schema", "profiles"});
    if (object.at("schema").count() != profile_schema)
      throw UsageError{fmt::format("'schema' must be {}", profile_schema)};
    auto profiles = each_entry(object.at("profiles"), "profile", profile_in);
    if (profiles.empty()) throw UsageError{"'profiles' is empty"};
    return profiles;
  } catch (const UsageError& error) {
    throw UsageError{fmt::format("profile file '{}': {}", file.string(), error.what())};
  }
}

std::vector<Profile> read_shipped_profiles(const fs::path& folder) {
  std::vector<Profile> profiles;
  for (const auto& file : list_folder(folder).value_or(std::vector<fs::path>{}))
    append(profiles, read_profiles(file));
  for (auto& profile : profiles) {
    for (auto& figure : profile.figures) figure.is_shipped = true;
  }
  return profiles;
}

std::string render_profiles(const std::vector<Profile>& profiles) {
  using Json = nlohmann::ordered_json;
  const auto profile_json = [](const Profile& profile) {
    Json object{{"models", profile.models},
                {"simulated", profile.is_simulated},
                {"tensor_path_tested", profile.tensor_path_tested}};
    if (profile.switch_links != 0) object["switch_links"] = profile.switch_links;
    if (profile.link_group != 0) object["link_group"] = profile.link_group;
    object["figures"] = mapped(profile.figures, expectation_json);
    for (const auto& share : profile.collectives) {
      object["collectives"].push_back(Json{{"name", share.name},
                                           {"share_at_2_ranks", share.at_2_ranks},
                                           {"share_at_8_ranks", share.at_8_ranks},
                                           {"source", share.source}});
    }
    return object;
  };
  return Json{{"schema", profile_schema}, {"profiles", mapped(profiles, profile_json)}}.dump(
             2, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace gpuvet
