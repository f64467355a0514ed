// The options of the commands that run checks: run, teardown and guard.
#pragma once

#include <random>

#include "harness/cli/options.hpp"
#include "harness/cli/outputs.hpp"
#include "harness/guard/job_check.hpp"

namespace gpuvet {

struct RunRequest {
  RunOptions options{.seed = std::random_device{}()};
  NodeChoice node;
  Outputs outputs;
  bool prints_json = false;
  bool lists = false;
  bool lists_as_gtest = false;
  bool is_multinode = false;
  std::string gtest_output;
  std::string site_file;
  /// That of the health check, or empty.
  std::string state_folder;
  int runs = 1;

  /// How and where to check.
  void declare_setting_and_node(CLI::App& command);
  void declare_outputs(CLI::App& command);
  /// --site, --whole-node and --skip.
  void declare_demands(CLI::App& command);

  /// Reads the site file into the options. Throws UsageError for options that cannot be used.
  void complete_options();
  /// For `gpuvet run` on each node of the job, with the options that `command` was given. Throws UsageError.
  [[nodiscard]] JobCheckOptions for_each_node(const CLI::App& command, bool with_all_reduce) const;
};

}  // namespace gpuvet
