// Runs the built program as a user would.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <vector>

#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet::test {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

inline const fs::path source_folder = GPUVET_SOURCE_DIR;
inline const fs::path build_folder = GPUVET_BUILD_DIR;
inline const std::string program = build_folder / "bin/gpuvet";

/// The guest, and the patches to the real NCCL, are for x86-64 alone.
#ifdef __x86_64__
inline constexpr bool is_built_for_x86 = true;
#else
inline constexpr bool is_built_for_x86 = false;
#endif

Words operator+(Words words, const Words& more);

/// Most of a quick run's time goes to its teardown scenarios, each of which starts a container of its own.
inline const Words with_one_teardown{"--only", "[!t]*", "--only", "teardown.sigint/all_reduce"};

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
  /// Null if none was written.
  json report;
  std::string junit;

  /// The codes of the findings of one severity, in order.
  [[nodiscard]] Words codes(const std::string& severity = "error") const;
  [[nodiscard]] json first_finding() const;
  /// The checks whose names start with `prefix`; in any mode if that is empty.
  [[nodiscard]] std::vector<json> checks(const std::string& prefix, const std::string& mode = "") const;
  /// Their distinct statuses, as "fail+pass".
  [[nodiscard]] std::string statuses(const std::string& prefix, const std::string& mode = "") const;
};

/// After every command this checks that no process or temporary file is left, and that the reports, if any,
/// are valid JUnit and agree with each other.
class ProgramTest : public testing::Test {
 protected:
  ProgramTest();

  Outcome run(const Words& options) {
    return execute(wrapper + Words{program, "run", "--out", out()} + options);
  }
  /// A quick run on a simulated node.
  Outcome quick(const std::string& node, const Words& options = {}) {
    return run(Words{"--simulate", node, "--level", "quick"} + options);
  }
  /// The same, after a shell command that may tamper with the node, whose folder is $NODE.
  Outcome quick_after(const std::string& shell_command, const std::string& node, const Words& options = {});
  Outcome execute(const Words& words);

  [[nodiscard]] Command command_for(const Words& words) const;
  [[nodiscard]] Command run_command(const Words& options) const {
    return command_for(Words{program, "run", "--out", out()} + options);
  }
  /// Waits for a process from command_for.
  Outcome finish(Child& child);

  /// Moves the last reports out of the way of the next command, and gives their new folder.
  std::string keep_out();

  /// A node file: the preset with these changes.
  std::string node_like(const std::string& preset, json changes);
  std::string small_dgx(int gpus = 2) { return tiny("dgx-a100", gpus); }
  /// With little memory and few SMs, for speed.
  std::string tiny(const std::string& preset, int gpus, json changes = json::object()) {
    changes.update({{"gpus", gpus}, {"memory_mib", 32}, {"sms", 8}});
    return node_like(preset, changes);
  }
  std::string write(const fs::path& name, const std::string& text);
  std::string write_script(const fs::path& name, const std::string& body);
  /// A sandbox image that the test may change.
  std::string own_image();
  /// A node's GPUs in PCI order, as a report gives them.
  json gpus_of(const std::string& node);

  void expect_valid_json_report();

  /// Without NCCL, and moved after the installation.
  fs::path install();
  /// The words that start a tree's `gpuvet` as an ordinary user, on a mount that is read-only.
  Words as_ordinary_user(const fs::path& tree = build_folder);

  void seed(unsigned number) { random_.seed(number); }
  /// Below `count`, from GPUVET_TEST_SEED and the test's name.
  int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  [[nodiscard]] fs::path folder() const { return folder_.path(); }
  [[nodiscard]] std::string out() const { return folder() / "out"; }
  [[nodiscard]] fs::path temporary() const { return folder() / "tmp"; }

  /// For "podman" or "enroot". Skips the test if that cannot run here; in CI, only for Enroot.
  void use_runtime(const std::string& name);

  Environment environment;
  double command_seconds = 280;
  /// What run() puts before its command.
  Words wrapper;

 private:
  ScratchFolder folder_{"gpuvet-test"};
  std::mt19937 random_;
  int node_files_ = 0;
  int kept_folders_ = 0;
};

/// The exit status, and the first finding's code.
MATCHER_P2(EndsWith, status, code, "") {
  *result_listener << "status " << arg.status << ", findings " << testing::PrintToString(arg.codes());
  return arg.status == status && !arg.codes().empty() && arg.codes().front() == code;
}

MATCHER(Passes, "") {
  return arg.status == 0 && arg.report.value("verdict", "") == "pass" && arg.codes().empty();
}

void PrintTo(const Outcome& outcome, std::ostream* stream);

}  // namespace gpuvet::test
