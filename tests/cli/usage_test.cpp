#include <fmt/format.h>

#include "harness/model/catalogue.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class CommandLine : public ProgramTest {
 protected:
  void expect_refusal(const Words& options, const std::string& reason) {
    const auto outcome = run(options);
    SCOPED_TRACE(shell_line(options));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1);
    EXPECT_EQ(outcome.out, "");
    EXPECT_FALSE(path_exists(out())) << "an earlier report would have been lost";
  }
};

TEST_F(CommandLine, BadFlags) {
  expect_refusal({"--frobnicate"}, "--frobnicate");
  expect_refusal({"--level", "fast"}, "quick");
  expect_refusal({"--gpu-flag", "rocm"}, "nvccli");
  expect_refusal({"--image", ""}, "empty");
  expect_refusal({"--fault", "driver-missing"}, "--simulate");
  expect_refusal({"--runtime-arg=--cleanenv"}, "--image");
  for (const char* number : {"0", "-1", "two", "1.5", "99999999999"})
    expect_refusal({"--expect-gpus", number}, "--expect-gpus");
  for (const char* seconds : {"0", "-3", "nan", "inf", "1e300", "5s"})
    expect_refusal({"--timeout", seconds}, "--timeout");
  expect_refusal({"--seed", "-1"}, "--seed");
  EXPECT_EQ(execute({program}).status, 2);
  EXPECT_EQ(execute({program, "frobnicate"}).status, 2);
}

TEST_F(CommandLine, BadNodesAndFaults) {
  expect_refusal({"--simulate", "dgx-z100"}, "dgx-a100");
  expect_refusal({"--simulate", write("broken.json", "{\"gpus\": 2,\n oops")}, "line 2");
  const auto with = [](const char* node, const char* fault) {
    return Words{"--simulate", node, "--fault", fault};
  };
  expect_refusal(with("dgx-a100", "gremlins\nsecond line"), "no such fault");
  expect_refusal(with("dgx-a100", "off-bus:gpu=8"), "from 0 to 7");
  expect_refusal(with("pcie-l40s", "fabric-down"), "no NVSwitch");
}

TEST_F(CommandLine, AFilterThatMatchesNothing) {
  // The hung driver shows that nothing was asked of it.
  const Words node{"--simulate", "dgx-a100", "--fault", "driver-hang"};
  expect_refusal(node + Words{"--only", "peer.*", "--only", "ncl.*"}, "'ncl.*' matches no check");
  expect_refusal(node + Words{"--require", "nothing"}, "matches no check");
  expect_refusal(node + Words{"--only", "teardown.sigkill*", "--level", "quick"}, "higher --level");
  expect_refusal(node + Words{"--only", "container.*"}, "--gpu-flag");

  const auto on_this_node = quick("pcie-l40s", {"--only", "runtime.kernel/gpu6"});
  EXPECT_EQ(on_this_node.status, 2);
  EXPECT_THAT(on_this_node.err, HasSubstr("on this node"));
}

TEST_F(CommandLine, AnUnwritableOut) {
  for (const std::string& path :
       {write("file", "kept"), write("file", "kept") + "/below", std::string{"/proc/gpuvet"}}) {
    const auto outcome =
        execute({program, "run", "--simulate", "dgx-a100", "--fault", "driver-hang", "--out", path});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("cannot write reports"));
  }
  EXPECT_EQ(read_file(folder() / "file"), "kept");
}

TEST_F(CommandLine, JsonPrintsTheReportAndNothingElse) {
  const auto outcome = quick("single-h100", {"--json", "--seed", "010", "--only", "runtime"});
  EXPECT_EQ(outcome.out, read_file(out() + "/report.json"));
  EXPECT_EQ(outcome.report.at("seed"), 10);
}

TEST_F(CommandLine, ASeedRepeatsThePatterns) {
  const auto message = [&](const char* seed) {
    return quick("single-h100", {"--seed", seed, "--fault", "kernel-wrong:gpu=0"})
        .first_finding()
        .at("message")
        .get<std::string>();
  };
  EXPECT_EQ(message("7"), message("7"));
  EXPECT_NE(message("7"), message("8"));
}

TEST_F(CommandLine, ListNamesWhatARunReportsWithoutTouchingAGpu) {
  const auto listed = quick("bridged-a100", {"--list", "--fault", "driver-crash:gpu=0"});
  EXPECT_EQ(listed.status, 0);
  EXPECT_TRUE(listed.report.is_null());
  EXPECT_EQ(split(trim(listed.out), '\n'), mapped(quick("bridged-a100").checks(""), [](const json& check) {
              return check.at("name").get<std::string>();
            }));
}

TEST_F(CommandLine, OddBytesLeaveTheReportsValid) {
  environment["SLURMD_NODENAME"] = "n\xff<\"&\033[31m\xef\xbf\xbe";
  const auto outcome =
      quick("single-h100", {"--only", "driver", "--image", folder() / "a\xfe\x01]]>\n<b>.sif"});
  EXPECT_THAT(outcome, EndsWith(1, "container.image-missing"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("\033")));
  expect_valid_json_report();

  const auto tenant = (build_folder / "lib/gpuvet/simulator/tenant").string();
  const auto script = fmt::format(R"sh(
      SLURM_JOB_ID=77 '{}' compute "$(printf 'x) \377\033<&')" 2>"$0" &
      until [ -s "$0" ]; do sleep 0.01; done
      "$@"; status=$?
      kill $!; wait; exit $status)sh",
                                  tenant);
  const auto named = execute({program, "simulate", "single-h100", "--", "sh", "-c", script,
                              folder() / "ready", program, "run", "--out", out()});
  ASSERT_THAT(named, EndsWith(1, "teardown.leftover-process"));
  EXPECT_THAT(named.first_finding().at("message"), HasSubstr("x) \uFFFD"));
}

TEST_F(CommandLine, ATemporaryFolderWithAnOddName) {
  const auto odd = folder() / "t é,\"m\"p";
  fs::create_directories(odd);
  environment["TMPDIR"] = odd;
  EXPECT_THAT(quick("single-h100", {"--gpu-flag", "both", "--only", "*/idle"}), Passes());
  EXPECT_TRUE(fs::is_empty(odd));
}

TEST_F(CommandLine, ASimulationRefusesATemporaryFolderThatAShellWouldChange) {
  environment["TMPDIR"] = folder() / "a$x";
  fs::create_directories(environment["TMPDIR"]);
  const auto outcome = quick("single-h100", {"--gpu-flag", "nv"});
  EXPECT_NE(outcome.status, 1) << outcome.out;
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("choose a TMPDIR without '$'"));
}

TEST_F(CommandLine, ATerminalGetsColourAndProgressUnlessNoColorIsSet) {
  const auto on_a_terminal = [&] {
    return execute({"script", "--quiet", "--return", "--command",
                    shell_line({program, "run", "--simulate", "single-h100", "--level", "quick"}),
                    "/dev/null"})
        .out;
  };
  environment["TERM"] = "xterm";
  EXPECT_THAT(on_a_terminal(),
              testing::AllOf(HasSubstr("\033[32mPASS"), HasSubstr("] host: teardown.sigint/idle")));
  environment["NO_COLOR"] = "1";
  EXPECT_THAT(on_a_terminal(), testing::AllOf(HasSubstr("PASS"), Not(HasSubstr("\033"))));
}

TEST_F(CommandLine, ClosedStreamsDoNotChangeTheVerdict) {
  EXPECT_THAT(execute({"sh", "-c", R"(exec "$@" <&- >&- 2>&-)", "sh", program, "run", "--simulate",
                       "single-h100", "--level", "quick", "--out", out()}),
              Passes());
}

TEST_F(CommandLine, TheCatalogueExplainsEveryCode) {
  const auto all = execute({program, "catalogue"});
  for (const auto& entry : catalogue()) EXPECT_THAT(all.out, HasSubstr(std::string{entry.code} + '\n'));
  const auto one = execute({program, "catalogue", "Driver.Fabric-Manager"});
  EXPECT_THAT(one.out, testing::AllOf(HasSubstr("fix-config: "), HasSubstr("nvidia-fabricmanager"),
                                      Not(HasSubstr("peer."))));
  EXPECT_EQ(execute({program, "catalogue", "driver.nonsense"}).status, 2);
}

}  // namespace
}  // namespace gpuvet::test
