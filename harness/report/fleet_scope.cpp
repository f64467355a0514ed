// What was tested, when, and with what; and what was not.
#include <fmt/ranges.h>

#include <cmath>

#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"
#include "harness/base/version.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/node_details.hpp"
#include "harness/report/fleet_sections.hpp"
#include "harness/report/fleet_wording.hpp"
#include "harness/report/grouping.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_values_of_fact = 6;
constexpr std::size_t most_reasons_on_page = 30;

Element add_fact(Element facts, const std::string& name) {
  facts.add("dt", name);
  return facts.add("dd");
}

using ValuesOfNode = std::function<std::vector<std::string>(const NodeResult&, const NodeDetails&)>;

/// Each value once, the commonest first. It names the nodes unless all tested ones have it.
void add_fact_of_nodes(Element facts, const std::string& name, const Fleet& fleet,
                       const ValuesOfNode& values_of) {
  const NodeDetails unknown;
  Alike<std::string> alike;
  for (const auto& node : fleet.nodes) {
    for (const auto& value : values_of(node, node.details ? *node.details : unknown)) {
      if (!value.empty()) alike.add(value, node.node);
    }
  }
  auto groups = alike.groups();
  if (groups.empty()) return;
  std::ranges::stable_sort(groups, std::greater{}, [](const auto& group) { return group.second.size(); });
  const auto with_report = static_cast<std::size_t>(
      std::ranges::count_if(fleet.nodes, [](const NodeResult& node) { return node.gpu_count > 0; }));
  auto entry = add_fact(facts, name);
  for (const auto& [value, nodes] : groups | std::views::take(most_values_of_fact)) {
    auto line = entry.add("p", value);
    if (groups.size() > 1 || nodes.size() < with_report)
      line.add("span", " on " + describe_nodes(nodes)).set("class", "aside");
  }
  if (groups.size() > most_values_of_fact)
    entry.add("p", fmt::format("and {} more", groups.size() - most_values_of_fact));
}

void add_period(Element facts, const Fleet& fleet) {
  std::vector<std::int64_t> times;
  std::vector<double> lengths;
  for (const auto& node : fleet.nodes) {
    const auto start = seconds_since_epoch(node.started);
    if (!start) continue;
    append(times, {*start, *start + static_cast<std::int64_t>(std::clamp(node.seconds, 0.0, 1e9))});
    lengths.push_back(node.seconds);
  }
  if (fleet.burn_in) {
    for (const auto& time : {fleet.burn_in->started, fleet.burn_in->ended}) {
      if (const auto seconds = seconds_since_epoch(time)) times.push_back(*seconds);
    }
  }
  if (const auto start = seconds_since_epoch(fleet.fabric ? fleet.fabric->started : ""))
    append(times, {*start, *start + static_cast<std::int64_t>(std::clamp(fleet.fabric->seconds, 0.0, 1e9))});
  if (times.empty()) return;
  const auto [first, last] = std::ranges::minmax(times);
  add_fact(facts, "When")
      .say(fmt::format("{} to {} UTC", describe_moment(utc_time(first)), describe_moment(utc_time(last))));
  auto length =
      add_fact(facts, "How long").say(describe_hours(static_cast<double>(last - first) / 3600) + " in all");
  if (!lengths.empty())
    length.say(fmt::format("; a node's checks took {} (median)", describe_hours(median_of(lengths) / 3600)));
}

void add_part_count(Element facts, const Fleet& fleet) {
  std::size_t gpus = 0;
  std::size_t adapters = 0;
  for (const auto& node : fleet.nodes) {
    gpus += node.gpu_count;
    if (!node.details) continue;
    for (const auto& tested : node.details->parts) adapters += tested.part.kind == "adapter" ? 1U : 0U;
  }
  add_fact(facts, "What")
      .say(fmt::format("{}, {} and {}. ", counted(fleet.nodes.size(), "node"), counted(gpus, "GPU"),
                       counted(adapters, "adapter")))
      .say("Serial numbers and GUIDs are in ")
      .add("a", "parts.csv")
      .set("href", "parts.csv");
}

void add_settings(Element facts, const Fleet& fleet) {
  add_fact_of_nodes(facts, "Level", fleet, [](const NodeResult& node, const NodeDetails& details) {
    return std::vector{
        node.details ? fmt::format("{}; modes: {}", details.level, fmt::join(details.modes, ", ")) : ""};
  });
  for (const auto& [name, member] : {std::pair{"Site file", &StoredOptions::site},
                                     {"Profile", &StoredOptions::profile},
                                     {"Image", &StoredOptions::image}}) {
    add_fact_of_nodes(facts, name, fleet, [setting = member](const NodeResult&, const NodeDetails& details) {
      return std::vector{details.settings.*setting};
    });
  }
}

void add_versions(Element facts, const Fleet& fleet) {
  add_fact_of_nodes(facts, "GPUs", fleet, [](const NodeResult& node, const NodeDetails&) {
    return std::vector{node.gpu_count == 0 ? "" : fmt::format("{} × {}", node.gpu_count, node.gpu_model)};
  });
  add_fact_of_nodes(facts, "VBIOS", fleet,
                    [](const NodeResult& node, const NodeDetails&) { return std::vector{node.vbios}; });
  add_fact_of_nodes(facts, "Driver", fleet,
                    [](const NodeResult& node, const NodeDetails&) { return std::vector{node.driver}; });
  add_fact_of_nodes(facts, "Kernel", fleet, [](const NodeResult&, const NodeDetails& details) {
    return std::vector{details.kernel};
  });
  add_fact_of_nodes(facts, "Adapters", fleet, [](const NodeResult&, const NodeDetails& details) {
    std::vector<std::string> kinds;
    for (const auto& tested : details.parts) {
      if (tested.part.kind == "adapter" && !tested.firmware.empty())
        kinds.push_back(fmt::format("{}, firmware {}", tested.model, tested.firmware));
    }
    return kinds;
  });
  add_fact(facts, "Written by").say(fmt::format("gpuvet {}", gpuvet_version));
}

struct FamilyInFleet {
  std::string family;
  std::size_t nodes_where_run = 0;
  std::vector<std::string> nodes_where_skipped;
  /// The first node's.
  std::string why_skipped;
};

/// In the order of the run.
std::vector<FamilyInFleet> families_in_fleet(const Fleet& fleet) {
  std::vector<FamilyInFleet> families;
  std::map<std::string, std::size_t> places;
  for (const auto& node : fleet.nodes) {
    if (!node.details) continue;
    for (const auto& check : node.details->checks) {
      const auto [place, is_new] = places.try_emplace(check.family, families.size());
      if (is_new) families.push_back({check.family});
      auto& known = families[place->second];
      if (check.status != Status::skip) {
        ++known.nodes_where_run;
        continue;
      }
      if (known.nodes_where_skipped.empty()) known.why_skipped = check.reason;
      known.nodes_where_skipped.push_back(node.node);
    }
  }
  return families;
}

/// By suite: how many nodes had each status as their worst.
std::map<std::string, std::map<Status, std::size_t>> nodes_by_suite(const Fleet& fleet) {
  std::map<std::string, std::map<Status, std::size_t>> counts;
  for (const auto& node : fleet.nodes) {
    if (!node.details) continue;
    std::map<std::string, Status> worst;
    for (const auto& check : node.details->checks) {
      auto& status = worst.try_emplace(suite_of(check.family), check.status).first->second;
      status = std::max(status, check.status,
                        [](Status one, Status other) { return badness_of(one) < badness_of(other); });
    }
    for (const auto& [suite, status] : worst) ++counts[suite][status];
  }
  return counts;
}

void add_upper_limits(Element section, const Fleet& fleet) {
  std::map<std::string, Measurement> highest;
  for (const auto& node : fleet.nodes) {
    if (!node.details) continue;
    for (const auto& one : node.details->bounded) {
      auto& known = highest.try_emplace(one.name, one).first->second;
      if (one.value > known.value) known = one;
    }
  }
  if (highest.empty()) return;
  section.add("h3", "Limits other than speeds");
  auto table =
      section.add_table({"figure", "at most",
                         fleet.is_simulated() ? "highest on any node (SIMULATED)" : "highest on any node"});
  for (const auto& [name, one] : highest) {
    const auto unit = one.unit == "count" ? "" : " " + one.unit;
    table.add_row({name, fmt::format("{:g}{}", *one.max, unit)})
        .add("td", one.value > *one.max ? Status::fail : Status::pass,
             fmt::format("{:g}{}", std::round(100 * one.value) / 100, unit));
  }
}

/// What a reader would take for granted, and the checks that show it.
constexpr auto expected_areas = std::to_array<std::pair<const char*, const char*>>(
    {{"The GPUs' health", check_names::health},
     {"The cells of the GPUs' memory", check_names::memory_addresses},
     {"The arithmetic of every SM", check_names::compute_integer},
     {"Copies between the GPUs of a node", check_names::peer},
     {"Collectives within a node", check_names::nccl},
     {"Transfers through the network adapters", check_names::network_verbs},
     {"Containers", check_names::container},
     {"A clean node after a job is stopped", check_names::teardown_signals}});

void add_gap(Element list, const std::string& what, const std::string& why) {
  auto item = list.add("li");
  item.add("strong", what);
  item.say(": " + why);
}

void add_nodes_without_result(Element list, const Fleet& fleet) {
  Alike<std::string> alike;
  for (const auto& node : fleet.nodes) {
    if (node.verdict == Status::skip || node.verdict == Status::inconclusive) {
      const auto* cause = finding_that_explains(node);
      alike.add(
          fmt::format("{}, {}", node.verdict, cause == nullptr ? node.reason : "because of " + cause->code),
          node.node);
    } else if (!node.details) {
      alike.add("the checks and speeds are not shown here, since the node's own report is missing",
                node.node);
    }
  }
  for (const auto& [reason, nodes] : alike.groups() | std::views::take(most_reasons_on_page))
    add_gap(list, describe_nodes(nodes), reason);
  if (alike.groups().size() > most_reasons_on_page)
    list.add("li", "More nodes have no result. report.json has their reasons.");
}

/// A merged fleet, or a continued run, may have nodes that passed without these tests.
void add_nodes_left_out(Element list, const Fleet& fleet) {
  const auto add_others = [&](const std::set<std::string>& tested, const char* why) {
    std::vector<std::string> others;
    for (const auto& node : fleet.nodes) {
      if (node.verdict == Status::pass && !tested.contains(node.node)) others.push_back(node.node);
    }
    if (!others.empty()) add_gap(list, describe_nodes(others), why);
  };
  if (fleet.burn_in) {
    std::set<std::string> burnt_in;
    for (const auto& node : fleet.burn_in->nodes) {
      if (node.has_passed) burnt_in.insert(node.node);
    }
    add_others(burnt_in, "no whole burn-in");
  }
  if (fleet.fabric) {
    std::set<std::string> in_jobs;
    for (const auto& test : fleet.fabric->tests) in_jobs.insert(test.nodes.begin(), test.nodes.end());
    add_others(in_jobs, "in no job of the fabric's test");
  }
}

void add_skipped_checks(Element list, const std::vector<FamilyInFleet>& families) {
  Alike<std::pair<std::string, std::string>> alike;
  for (const auto& one : families) {
    if (one.nodes_where_skipped.empty()) continue;
    alike.add(
        {one.nodes_where_run == 0 ? "" : " on " + describe_nodes(one.nodes_where_skipped), one.why_skipped},
        one.family);
  }
  for (const auto& [statement, names] : alike.groups())
    add_gap(list, fmt::format("{}{}", fmt::join(names, ", "), statement.first), statement.second);
}

}  // namespace

void add_test_facts(Element body, const Fleet& fleet) {
  auto facts = body.add_section("scope", "What was tested").add("dl");
  add_part_count(facts, fleet);
  add_period(facts, fleet);
  add_settings(facts, fleet);
  if (fleet.burn_in) add_fact(facts, "Burn-in").say(describe_burn_in(*fleet.burn_in));
  if (fleet.fabric) add_fact(facts, "Fabric").say(describe_fabric(*fleet.fabric));
  add_versions(facts, fleet);
}

void add_checks_that_ran(Element body, const Fleet& fleet) {
  const auto families =
      filtered(families_in_fleet(fleet), [](const FamilyInFleet& one) { return one.nodes_where_run > 0; });
  if (families.empty()) return;
  auto section = body.add_section("checks", "Checks");
  auto table = section.add_table({"suite", "checks that ran", "nodes passed", "failed", "inconclusive"});
  auto counts = nodes_by_suite(fleet);
  for (const auto& suite :
       distinct(mapped(families, [](const FamilyInFleet& one) { return suite_of(one.family); }))) {
    const auto of_suite =
        filtered(families, [&](const FamilyInFleet& one) { return suite_of(one.family) == suite; });
    const auto most = std::ranges::max(mapped(of_suite, &FamilyInFleet::nodes_where_run));
    const auto names = mapped(of_suite, [&](const FamilyInFleet& one) {
      const auto name = one.family.substr(one.family.find('.') + 1);
      return one.nodes_where_run == most ? name
                                         : fmt::format("{} ({})", name, counted(one.nodes_where_run, "node"));
    });
    auto row = table.add_row({suite, fmt::to_string(fmt::join(names, ", "))});
    for (const Status status : {Status::pass, Status::fail, Status::inconclusive}) {
      if (const auto count = counts[suite][status]; count > 0) {
        row.add("td", status, std::to_string(count));
      } else {
        row.add("td");
      }
    }
  }
  add_upper_limits(section, fleet);
}

void add_what_was_not_tested(Element body, const Fleet& fleet) {
  auto list = body.add_section("untested", "What was not tested").add("ul");
  add_nodes_without_result(list, fleet);
  add_nodes_left_out(list, fleet);
  const auto families = families_in_fleet(fleet);
  const auto has_check = [&](const char* glob) {
    return has(families, true, [&](const FamilyInFleet& one) { return glob_matches(glob, one.family); });
  };
  if (!fleet.burn_in) {
    add_gap(list, has_check(check_names::compute_sustained) ? "All nodes under load at once" : "A long load",
            "there was no burn-in");
  }
  if (fleet.fabric) {
    for (const auto& gap : fleet.fabric->not_tested) add_gap(list, "In the fabric", gap);
  } else {
    add_gap(list, fleet.pairs.empty() ? "The network between the nodes" : "The switches and their uplinks",
            "the fabric was not tested");
  }
  for (const auto& [area, glob] : expected_areas) {
    if (!families.empty() && !has_check(glob))
      add_gap(list, area, fmt::format("no such check ({}) was selected", glob));
  }
  add_skipped_checks(list, families);
  add_gap(list, "Anything else", "only the checks that this page lists have run");
}

}  // namespace gpuvet
