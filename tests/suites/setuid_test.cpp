// Debian's Apptainer, installed setuid as at most sites, and used by an ordinary user.
#include <unistd.h>

#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class SetuidApptainer : public ProgramTest {
 protected:
  void SetUp() override {
    if (!variable("CI") && (geteuid() != 0 || !path_exists(source_folder / ".toolchain/debian-apptainer")))
      GTEST_SKIP() << "this needs root, and the Apptainer that `make test` unpacks";
    for (const auto& path : {folder(), temporary()}) fs::permissions(path, fs::perms::all);
  }

  Outcome as_user(const Words& arguments) {
    return execute(
        Words{source_folder / "tests/support/setuid-apptainer.sh", build_folder, tiny("dgx-a100", 2)} +
        arguments);
  }
  Outcome run_as_user(const Words& options) {
    return as_user(Words{"run", "--level", "quick", "--out", out()} + options);
  }
};

TEST_F(SetuidApptainer, NvPassesAndTheRefusalOfNvccliIsNamed) {
  const auto outcome = run_as_user(Words{"--gpu-flag", "both"} + with_one_teardown);
  ASSERT_EQ(outcome.codes(), Words{"container.nvccli-refused"}) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.checks("container.runtime").at(0).at("reason"),
              HasSubstr("setuid, at /usr/bin/apptainer"));
  for (const char* suite : {"container.", "runtime.", "nccl.", "teardown."})
    EXPECT_THAT(outcome.statuses(suite, "nv"), testing::AnyOf("pass", "pass+skip")) << suite;
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("a setuid Apptainer refuses --nvccli"));
  EXPECT_THAT(outcome.first_finding().at("remedy"),
              testing::AllOf(HasSubstr("--userns"), Not(HasSubstr("Singularity"))));
  EXPECT_EQ(outcome.report.at("recommendation").at("command"), "apptainer exec --nv IMAGE.sif COMMAND");
}

TEST_F(SetuidApptainer, TheRemedyWorksAndTheAuditAgrees) {
  EXPECT_THAT(run_as_user({"--gpu-flag", "nvccli", "--runtime-arg=--userns", "--only", "runtime.kernel"}),
              Passes());
  EXPECT_THAT(as_user({"audit"}).out,
              testing::ContainsRegex("warning container.nvccli-refused.*a setuid Apptainer"));
}

}  // namespace
}  // namespace gpuvet::test
