// GoogleTest's flags and variables, and --skip and --repeat.
#include "harness/base/files.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class GoogleTestOptions : public ProgramTest {
 protected:
  Outcome gpuvet(const Words& options) {
    return execute(Words{program, "run", "--simulate", small_dgx(), "--level", "quick"} + options);
  }
  [[nodiscard]] std::string xml(const fs::path& name) const {
    return read_file(folder() / name).value_or("no such file");
  }
};

TEST_F(GoogleTestOptions, AFilterHasPositiveAndNegativePatterns) {
  EXPECT_EQ(gpuvet({"--gtest_list_tests", "--gtest_filter=peer.*:driver.uv?-*.links/*:*/gpu1_gpu0"}).out,
            "driver.\n  uvm\npeer.\n  topology\n  integrity/gpu0_gpu1\n");
  const auto all_but = gpuvet({"--list", "--gtest_filter=-teardown.*"}).out;
  EXPECT_THAT(all_but, testing::AllOf(HasSubstr("nccl.all_reduce"), Not(HasSubstr("teardown"))));
  EXPECT_EQ(gpuvet({"--gtest_filter=", "--list"}).out, gpuvet({"--list"}).out);
}

TEST_F(GoogleTestOptions, TheListCanBeJson) {
  EXPECT_EQ(json::parse(gpuvet({"--list", "--json", "--only", "runtime.kernel"}).out).at("checks"),
            (Words{"runtime.kernel/gpu0", "runtime.kernel/gpu1"}));
}

TEST_F(GoogleTestOptions, TheFlagOutranksTheVariables) {
  const Words failing{"--only", "driver", "--fault", "fabric-down"};
  environment["XML_OUTPUT_FILE"] = folder() / "bazel.xml";
  EXPECT_EQ(gpuvet(failing).status, 1);
  EXPECT_THAT(xml("bazel.xml"), HasSubstr("driver.fabric-manager"));

  environment["GTEST_OUTPUT"] = "xml:" + (folder() / "results/").string();
  gpuvet(failing);
  gpuvet({"--only", "driver"});
  EXPECT_THAT(xml("results/gpuvet.xml"), HasSubstr("<failure"));
  EXPECT_THAT(xml("results/gpuvet_1.xml"),
              testing::AllOf(HasSubstr("<testcase"), Not(HasSubstr("<failure"))));

  const auto outcome =
      gpuvet(failing + Words{"--gtest_output=xml:" + (folder() / "flag.xml").string(), "--out", out()});
  EXPECT_EQ(xml("flag.xml"), outcome.junit);
  EXPECT_FALSE(path_exists(folder() / "results/gpuvet_2.xml"));
}

TEST_F(GoogleTestOptions, ARefusedCommandLeavesNoEarlierPass) {
  environment["XML_OUTPUT_FILE"] = folder() / "test.xml";
  ASSERT_EQ(gpuvet({"--only", "driver"}).status, 0);
  EXPECT_EQ(gpuvet({"--only", "drivre"}).status, 2);
  EXPECT_FALSE(path_exists(folder() / "test.xml"));
  EXPECT_THAT(xml("test.xml.earlier"), HasSubstr("<testcase"));
}

TEST_F(GoogleTestOptions, AnotherFormatInTheVariableDoesNotStopTheRun) {
  environment["GTEST_OUTPUT"] = "json";
  const auto outcome = gpuvet({"--only", "driver"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("GTEST_OUTPUT is ignored"));
}

TEST_F(GoogleTestOptions, MistakesAreRefusedWithTheCause) {
  for (const auto& [options, cause] : std::vector<std::pair<Words, std::string>>{
           {{"--gtest_filter=nothing"}, "matches no check"},
           {{"--skip", "ncl"}, "no check to skip"},
           {{"--require", "nccl", "--skip", "nccl.*"}, "--skip leaves out"},
           {{"--skip", "*"}, "leaves out every check"},
           {{"--gtest_output=json"}, "--json"},
           {{"--gtest_repeat=-1"}, "from 1 up"},
           {{"--repeat", "0"}, "from 1 up"},
           {{"--gtest_filter=peer", "--only", "nccl"}, "excludes"}}) {
    const auto outcome = gpuvet(options);
    EXPECT_EQ(outcome.status, 2) << options.front();
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(GoogleTestOptions, SkipLeavesACheckOutButHidesNoLayerBelow) {
  const Words options{"--only", "peer", "--skip", "peer.links", "--skip", "driver", "--skip", "memory"};
  const auto outcome = quick(small_dgx(), options + Words{"--fault", "nvlink-down:gpu=0,link=1"});
  EXPECT_THAT(outcome, Passes());
  EXPECT_TRUE(outcome.checks("peer.links").empty());
  const auto broken = quick(small_dgx(), options + Words{"--fault", "fabric-down"});
  EXPECT_THAT(broken, EndsWith(1, "driver.fabric-manager"));
  EXPECT_EQ(broken.checks("peer.integrity").at(0).at("blocked_by"), "driver.fabric");
}

TEST_F(GoogleTestOptions, RepeatFindsAFaultThatOnlyALaterRunSees) {
  // The link goes down after the first run has looked at it.
  const Words options{"--only",         "peer.links", "--only",
                      "runtime.kernel", "--fault",    "nvlink-down:gpu=1,link=2,when=load"};
  const auto outcome = quick(small_dgx(), options + Words{"--gtest_repeat=3"});
  EXPECT_THAT(outcome, EndsWith(1, "hardware.nvlink"));
  EXPECT_THAT(outcome.checks("peer.links/gpu1").at(0).at("reason"),
              HasSubstr("(in 2 of 3 runs, first in run 2)"));
  EXPECT_EQ(outcome.report.at("runs"), 3);
  expect_valid_json_report();
  EXPECT_THAT(quick(small_dgx(), {"--only", "runtime.kernel", "--repeat", "2"}), Passes());
}

}  // namespace
}  // namespace gpuvet::test
