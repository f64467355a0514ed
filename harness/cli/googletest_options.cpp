#include "harness/cli/googletest_options.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/model/check_name.hpp"

namespace gpuvet {
namespace {

std::optional<std::string> xml_file_in(const std::string& setting) {
  constexpr std::string_view prefix = "xml:";
  if (setting == "xml" || setting == prefix) return "test_detail.xml";
  if (!setting.starts_with(prefix)) return std::nullopt;
  auto path = setting.substr(prefix.size());
  if (!path.ends_with('/')) return path;
  // In a folder, each run gets a file of its own.
  auto file = path + "gpuvet.xml";
  for (int number = 1; path_exists(file); ++number) file = fmt::format("{}gpuvet_{}.xml", path, number);
  return file;
}

}  // namespace

void apply_gtest_filter(const std::string& filter, RunOptions& options) {
  const auto patterns_in = [](const std::string& list) {
    return filtered(mapped(split(list, ':'), trim),
                    [](const std::string& pattern) { return !pattern.empty(); });
  };
  const auto minus = filter.find('-');
  append(options.only, patterns_in(filter.substr(0, minus)));
  if (minus != std::string::npos) append(options.skipped, patterns_in(filter.substr(minus + 1)));
}

std::string gtest_xml_file(const std::string& flag) {
  if (!flag.empty()) {
    if (const auto file = xml_file_in(flag)) return *file;
    throw UsageError{"--gtest_output must be xml or xml:PATH; for JSON, use --json or --out"};
  }
  if (const auto setting = variable("GTEST_OUTPUT").value_or(""); !setting.empty()) {
    if (const auto file = xml_file_in(setting)) return *file;
    print_error("GTEST_OUTPUT is ignored, since it does not ask for xml");
  }
  return variable("XML_OUTPUT_FILE").value_or("");
}

std::string render_gtest_list(const std::vector<std::string>& names) {
  std::string text;
  for (const auto& suite : distinct(mapped(names, suite_of))) {
    text += suite + ".\n";
    for (const auto& name : names) {
      if (suite_of(name) == suite) text += "  " + name.substr(suite.size() + 1) + '\n';
    }
  }
  return text;
}

}  // namespace gpuvet
