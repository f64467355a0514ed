#include "tests/support/cluster.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet::test {

void ClusterTest::SetUp() {
  // In CI the cluster's own refusal fails the test.
  if (!variable("CI") && (geteuid() != 0 || !path_exists("/usr/sbin/slurmctld")))
    GTEST_SKIP() << "the test cluster needs root, and scripts/install-slurm";
  environment["GPUVET_BUILD"] = build_folder;
  if (const auto version = variable("GPUVET_TEST_SLURM")) slurm_version = *version;
  environment["GPUVET_TEST_SLURM"] = slurm_version;
  if (!variable("CI") && !slurm_version.empty() &&
      !path_exists(source_folder / ".toolchain/debian13/.complete"))
    GTEST_SKIP() << "this needs scripts/install-debian13";
}

std::string ClusterTest::script_of(const std::string& story) {
  return write("story.sh", fmt::format("cd {}\n. {}\n{}", shell_line({folder()}),
                                       shell_line({source_folder / "tests/support/cluster.sh"}), story));
}

void ClusterTest::play(const Words& cluster, const std::string& story) {
  const auto outcome = execute(Words{source_folder / "scripts/test-cluster"} + cluster +
                               Words{"--", "bash", script_of(story)});
  ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

void ClusterTest::play_in_guest(const std::string& story) {
  // Emulation is several times slower when other work shares the cores.
  command_seconds = 840;
  const auto script = script_of(fmt::format("export GPUVET_BUILD={}\nPATH=$GPUVET_BUILD/bin:$PATH\n{}",
                                            shell_line({build_folder}), story));
  const auto outcome =
      execute({"env", "--chdir", folder(), source_folder / "scripts/test-guest", "bash", script});
  ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

Outcome ClusterTest::recorded(const std::string& name) const {
  const auto report = text_of(fs::path{name} / "report.json");
  return {.status = parse_integer<int>(trim(text_of(name + ".status"))).value_or(-1),
          .out = text_of(name + ".out"),
          .err = text_of(name + ".err"),
          .report = report.empty() ? json() : json::parse(report),
          .junit = text_of(fs::path{name} / "junit.xml")};
}

std::string verdicts_in(const Outcome& fleet) {
  const auto line = [](const json& node) { return node.value("node", "") + " " + node.value("verdict", ""); };
  return fleet.report.is_null() ? fleet.err
                                : fmt::to_string(fmt::join(mapped(fleet.report.at("nodes"), line), ", "));
}

json node_in(const Outcome& fleet, const std::string& name) {
  for (const auto& node : fleet.report.at("nodes")) {
    if (node.at("node") == name) return node;
  }
  return json::object();
}

}  // namespace gpuvet::test
