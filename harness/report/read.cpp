#include "harness/report/read.hpp"

#include <fmt/format.h>

#include <csignal>

#include "harness/process/signals.hpp"
#include "harness/report/json.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/usage_error.hpp"

namespace gpuvet {
namespace {

using nlohmann::json;

constexpr std::size_t largest_report = std::size_t{256} << 20U;
constexpr std::size_t deepest_report = 32;

/// Checked first, since a flood of brackets would cost the parser a hundred times its size.
void require_shallow(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2U : 1U;
    } else if (text[at] == '[' || text[at] == '{') {
      if (++depth > deepest_report)
        throw UsageError{fmt::format("it is nested more than {} deep", deepest_report)};
    } else if ((text[at] == ']' || text[at] == '}') && depth > 0) {
      --depth;
    }
  }
}

template <typename Term>
Term term_in(const json& word, Term last) {
  const auto& text = word.get_ref<const std::string&>();
  for (int term = 0; term <= static_cast<int>(last); ++term) {
    if (format_as(static_cast<Term>(term)) == text) return static_cast<Term>(term);
  }
  throw UsageError{fmt::format("it has the unknown word '{:.40}'", text)};
}

Mode mode_in(const json& word) { return term_in(word, Mode::none); }

Mode flag_in(const json& word) { return word == "--nv" ? Mode::nv : Mode::nvccli; }

template <typename Value>
std::optional<Value> optional_in(const json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? std::nullopt : found->get<std::optional<Value>>();
}

template <typename Read>
auto list_of(const json& object, const char* key, Read read) {
  static const json::array_t none;
  const auto found = object.find(key);
  return each(found == object.end() ? none : found->get_ref<const json::array_t&>(), read);
}

Gpu gpu_in(const json& object) {
  const auto position = optional_in<int>(object, "gpu");
  return {.label = object.value("label", position ? fmt::format("gpu{}", *position) : ""),
          .position = position,
          .uuid = object.value("uuid", ""),
          .mig_uuid = object.value("mig_uuid", ""),
          .pci = object.value("pci", ""),
          .name = object.value("name", ""),
          .memory_bytes = object.value("memory_mib", std::uint64_t{0}) << 20U,
          .vbios = object.value("vbios", "")};
}

Finding finding_in(const json& object) {
  const auto& subject = object.at("subject");
  Finding found{.code = object.at("code"),
                .severity = term_in(object.at("severity"), Severity::warning),
                .message = object.at("message"),
                .action = term_in(object.at("action"), Action::repair),
                .remedy = object.at("remedy"),
                .subject = {.link = optional_in<int>(subject, "link")},
                .evidence = object.value("evidence", std::vector<Evidence>{}),
                .modes = list_of(object, "modes", mode_in)};
  if (subject.contains("mode")) found.subject.mode = mode_in(subject.at("mode"));
  if (subject.contains("gpu")) found.subject.gpu = gpu_in(subject);
  if (subject.contains("peer")) {
    found.subject.peer = gpu_in({{"gpu", subject.at("peer")},
                                 {"uuid", subject.value("peer_uuid", "")},
                                 {"pci", subject.value("peer_pci", "")}});
  }
  return found;
}

Measurement measurement_in(const json& object) {
  return {object.at("name"), object.at("value"), object.at("unit"), optional_in<double>(object, "max")};
}

/// A check's findings are only codes in the file, and stay out.
CheckResult check_in(const json& object) {
  return {.name = object.at("name"),
          .mode = mode_in(object.at("mode")),
          .status = term_in(object.at("status"), Status::skip),
          .reason = object.value("reason", ""),
          .seconds = object.value("seconds", 0.0),
          .measurements = list_of(object, "measurements", measurement_in)};
}

std::optional<int> interruption_in(const json& object) {
  if (!object.contains("interrupted")) return std::nullopt;
  for (const int signal : {SIGINT, SIGHUP}) {
    if (object.at("interrupted") == signal_name(signal)) return signal;
  }
  return SIGTERM;
}

Report run_in(const json& object) {
  Report report{.verdict = term_in(object.at("verdict"), Status::inconclusive),
                .reason = object.value("reason", ""),
                .node = object.at("node"),
                .job = object.value("job", ""),
                .interrupted_by = interruption_in(object),
                .started = object.value("started", ""),
                .seconds = object.value("seconds", 0.0),
                .level = term_in(object.value("level", json("standard")), Level::long_),
                .seed = optional_in<std::uint64_t>(object, "seed"),
                .driver_version = object.value("driver", ""),
                .gpus = list_of(object, "gpus", gpu_in),
                .checks = list_of(object, "checks", check_in),
                .findings = list_of(object, "findings", finding_in)};
  if (object.at("simulated").get<bool>()) report.simulated = "node";
  if (const auto advice = object.find("recommendation"); advice != object.end())
    report.recommendation = {flag_in(advice->at("flag")), advice->value("reason", ""),
                             advice->value("command", ""), list_of(*advice, "working_flags", flag_in)};

  const bool is_sound = !report.interrupted_by && count_with(report.checks, Status::pass) > 0 &&
                        std::ranges::none_of(report.checks, is_setback, &CheckResult::status);
  if (report.verdict == Status::pass && !is_sound) throw UsageError{"it says pass, but its checks do not"};
  if (report.node.empty()) throw UsageError{"it names no node"};
  return report;
}

NodeResult node_in(const json& object) {
  NodeResult node{.node = object.at("node"),
                  .verdict = term_in(object.at("verdict"), Status::skip),
                  .reason = object.value("reason", ""),
                  .simulated = object.value("simulated", false),
                  .job = object.value("job", ""),
                  .started = object.value("started", ""),
                  .seconds = object.value("seconds", 0.0),
                  .gpu_model = object.value("gpu_model", ""),
                  .vbios = object.value("vbios", ""),
                  .driver = object.value("driver", ""),
                  .gpu_count = object.value("gpu_count", std::size_t{0}),
                  .memory_mib = object.value("memory_mib", std::uint64_t{0}),
                  .working_flags = list_of(object, "working_flags", flag_in),
                  .change = object.value("change", "")};
  if (object.contains("flag")) node.flag_to_use = flag_in(object.at("flag"));
  return node;
}

PairTrial pair_in(const json& object) {
  return {.one = object.at("nodes").at(0),
          .other = object.at("nodes").at(1),
          .status = term_in(object.at("status"), Status::skip),
          .reason = object.value("reason", ""),
          .busbw = object.value("busbw", 0.0)};
}

Fleet fleet_in(const json& object) {
  Fleet fleet{.verdict = term_in(object.at("verdict"), Status::inconclusive),
              .interrupted_by = interruption_in(object),
              .nodes = list_of(object, "nodes", node_in),
              .pairs = list_of(object, "pairs", pair_in)};
  std::map<std::string, NodeResult*> by_name;
  for (auto& node : fleet.nodes) by_name[node.node] = &node;
  for (const auto& found : object.at("findings")) {
    const auto owner = by_name.find(found.at("subject").at("node"));
    if (owner == by_name.end()) throw UsageError{"a finding is about a node that it does not list"};
    owner->second->findings.push_back(finding_in(found));
  }
  return fleet;
}

}  // namespace

StoredReport read_report(const fs::path& file) {
  const auto text = read_file(file, largest_report + 1);
  if (!text) throw UsageError{"it cannot be read"};
  if (text->size() > largest_report) throw UsageError{"it is larger than 256 MiB"};
  require_shallow(*text);
  try {
    const auto object = json::parse(*text);
    if (!object.contains("schema") || !object.contains("verdict"))
      throw UsageError{"it is not a gpuvet report"};
    if (object.at("schema") != report_schema)
      throw UsageError{fmt::format("its schema is {:.20}, and this gpuvet reads {}",
                                   object.at("schema").dump(), report_schema)};
    return object.contains("nodes") ? StoredReport{fleet_in(object)} : run_in(object);
  } catch (const json::parse_error& error) {
    throw UsageError{error.byte > text->size()
                         ? "it is cut short"
                         : fmt::format("it is not JSON in UTF-8, at byte {}", error.byte)};
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    throw UsageError{
        fmt::format("it is not a gpuvet report: {:.200}", message.substr(message.find(' ') + 1))};
  }
}

}  // namespace gpuvet
