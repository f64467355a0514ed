// GoogleTest's flags and variables, as `gpuvet run` understands them.
#pragma once
#include <string>
#include <vector>
#include "harness/run/options.hpp"

namespace gpuvet {

/// Adds the patterns of a --gtest_filter, "A:B-C:D", to --only and --skip.
void apply_gtest_filter(const std::string& filter, RunOptions& options);

/// The XML file that --gtest_output names, or else GTEST_OUTPUT, or else XML_OUTPUT_FILE. Empty if there is
/// none. Throws UsageError if the flag asks for another format.
std::string gtest_xml_file(const std::string& flag);

/// As --gtest_list_tests prints them: each suite, and below it its checks.
std::string render_gtest_list(const std::vector<std::string>& names);

}  // namespace gpuvet
