// What the audit says of the hooks that slurm.conf names.
#include "harness/diagnose/audit/slurm_checks.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class AuditOfHooks : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    write("root/usr/bin/gpuvet", "");
  }

  std::optional<Release> slurm;

  /// The status, and each finding's code and message.
  std::string audit_of(const std::string& lines, FilesShown shown = FilesShown::of_the_node) {
    write("root/etc/slurm/slurm.conf", "SchedulerParameters=nohold_on_prolog_fail\n" + lines + '\n');
    const FileTree tree{folder() / "root"};
    Judgement verdict;
    audit_hooks({.setup = read_slurm_setup("/etc/slurm/slurm.conf", tree, ""), .release = slurm}, tree, shown,
                verdict);
    auto said = fmt::format("{}", verdict.result().status);
    for (const auto& found : verdict.result().findings)
      said += fmt::format(" {}: {}", found.code, found.message);
    return said;
  }

  void put_hook(const std::string& path, const std::string& text) {
    fs::permissions(write("root" + path, text), fs::perms::owner_exec, fs::perm_options::add);
  }

  /// The script as it is installed, with one change.
  static std::string shipped(const std::string& name, const std::string& old = "",
                             const std::string& other = "") {
    auto text = read_file(build_folder / "share/gpuvet/sbatch/hooks" / name).value_or("");
    return text.replace(text.find(old), old.size(), other);
  }
};

TEST_F(AuditOfHooks, AMissingHookFailsOnlyWhereItMustBe) {
  const std::string line = "prolog = \"/opt/gpuvet/share/gpuvet/sbatch/hooks/prolog\"\r";
  EXPECT_EQ(audit_of(line),
            "fail scheduler.hook-missing: Prolog=/opt/gpuvet/share/gpuvet/sbatch/hooks/prolog is missing");
  EXPECT_THAT(audit_of(line, FilesShown::of_another_machine),
              testing::StartsWith("pass scheduler.hook-missing"));
  EXPECT_EQ(audit_of(line, FilesShown::only_some), "skip");
  put_hook("/opt/gpuvet/share/gpuvet/sbatch/hooks/prolog", shipped("prolog"));
  EXPECT_EQ(audit_of(line), "pass");
}

TEST_F(AuditOfHooks, AnOlderCopyIsFoundUnderAnyName) {
  put_hook("/etc/slurm/epilog.d/50-gpus", shipped("epilog", "# From gpuvet ", "# From gpuvet 0.0.9\n# "));
  EXPECT_THAT(
      audit_of("Epilog=/etc/slurm/epilog.d/*"),
      HasSubstr("pass scheduler.hook-outdated: Epilog=/etc/slurm/epilog.d/50-gpus is from gpuvet 0.0.9"));
  put_hook("/etc/slurm/first", "#!/bin/sh\n# Prolog= in slurm.conf. Keeps a job off GPUs.\ngpuvet=gpuvet\n");
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/first\nProlog=/bin/true"), HasSubstr("is from gpuvet 0.1.0"));
  put_hook("/etc/slurm/newer", shipped("prolog", "# From gpuvet ", "# From gpuvet 99.0.0\n# "));
  EXPECT_EQ(audit_of("Prolog=/etc/slurm/newer"), "pass");
}

TEST_F(AuditOfHooks, ASitesOwnScriptsAreLeftAlone) {
  put_hook("/etc/slurm/ours", "#!/bin/sh\ngpuvet hook prolog\n");
  put_hook("/usr/sbin/nhc", "#!/bin/bash\n");
  EXPECT_EQ(audit_of("Prolog=/etc/slurm/ours"), "pass");
  EXPECT_EQ(audit_of("HealthCheckProgram=/usr/sbin/nhc\nEpilog=/etc/slurm/not-here"), "skip");
}

TEST_F(AuditOfHooks, AHookThatCannotDoItsWorkIsFound) {
  write("root/etc/slurm/plain", shipped("prolog"));
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/plain"), testing::MatchesRegex("fail .* is not executable"));
  put_hook("/etc/slurm/windows", shipped("prolog", "\n", "\r\n"));
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/windows"), testing::MatchesRegex("fail .* Windows line ends.*"));
  put_hook("/etc/slurm/moved", shipped("prolog", "\ngpuvet=", "\ngpuvet=/apps/old/bin/gpuvet"));
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/moved"),
              testing::MatchesRegex("fail .* starts /apps/old/bin/gpuvet, which is missing"));
  put_hook("/etc/slurm/health", shipped("health"));
  EXPECT_THAT(audit_of("HealthCheckProgram=/etc/slurm/health"), HasSubstr("without HealthCheckInterval"));
  EXPECT_EQ(audit_of("HealthCheckProgram=/etc/slurm/health\nHealthCheckInterval=300"), "pass");
}

TEST_F(AuditOfHooks, AHookIsFollowedIntoTheSitesOwnScript) {
  const std::string ours = "/opt/gpuvet/share/gpuvet/sbatch/hooks/prolog";
  const auto audit_with = [&](const std::string& body) {
    put_hook("/etc/slurm/own", "#!/bin/sh\n" + body + '\n');
    return audit_of("Prolog=/etc/slurm/own");
  };
  EXPECT_EQ(audit_with('"' + ours + "\"||exit 1"),
            "fail scheduler.hook-missing: Prolog=/etc/slurm/own calls " + ours + ", which is missing");
  EXPECT_THAT(audit_with("[ ! -x " + ours + " ] || " + ours), testing::MatchesRegex("pass .* is missing"));
  EXPECT_EQ(audit_with("true # " + ours), "pass");
  EXPECT_EQ(audit_with("\"$APPS\"" + ours), "pass");
  EXPECT_EQ(audit_with("\"$(dirname \"$0\")\"" + ours), "pass");
  put_hook(ours, shipped("prolog"));
  EXPECT_EQ(audit_with(ours + " || exit 1"), "pass");
  put_hook("/etc/slurm/gpus", shipped("prolog", "# From gpuvet ", "# From gpuvet 0.0.9\n# "));
  EXPECT_THAT(audit_with("/etc/slurm/gpus || exit 1"), HasSubstr("which is from gpuvet 0.0.9"));
}

TEST_F(AuditOfHooks, AHookIsFollowedIntoTheRulesOfNhc) {
  put_hook("/usr/sbin/nhc", "#!/bin/bash\n");
  write("root/etc/nhc/nhc.conf", "* || /usr/share/gpuvet/sbatch/hooks/health || true\n");
  const std::string lines = "HealthCheckProgram=/usr/sbin/nhc\nHealthCheckInterval=300";
  EXPECT_THAT(audit_of(lines), testing::MatchesRegex("fail .*/health, which is missing"));
  put_hook("/usr/share/gpuvet/sbatch/hooks/health", shipped("health"));
  EXPECT_EQ(audit_of(lines), "pass");
}

TEST_F(AuditOfHooks, AScriptUnderTheWrongKeyOrAWrongNameFails) {
  const std::string hooks = "/usr/share/gpuvet/sbatch/hooks/";
  for (const char* name : {"prolog", "epilog", "health"}) put_hook(hooks + name, shipped(name));
  for (const auto& line : {"Prolog=" + hooks + "*", "Epilog=" + hooks + "prolog",
                           "PrologSlurmctld=" + hooks + "prolog", "TaskEpilog=" + hooks + "epilog"})
    EXPECT_THAT(audit_of(line), testing::MatchesRegex("fail .* is gpuvet's script for .*")) << line;
  EXPECT_THAT(audit_of("Prolog=" + hooks + "prologue", FilesShown::of_another_machine),
              testing::MatchesRegex("fail .* is missing"));
}

TEST_F(AuditOfHooks, ACopyThatFindsNoProgramIsFound) {
  fs::remove(folder() / "root/usr/bin/gpuvet");
  write("root/apps/gpuvet/bin/gpuvet", "");
  put_hook("/apps/gpuvet/share/gpuvet/sbatch/hooks/prolog", shipped("prolog"));
  EXPECT_EQ(audit_of("Prolog=/apps/gpuvet/share/gpuvet/sbatch/hooks/prolog"), "pass");
  put_hook("/etc/slurm/copy", shipped("prolog"));
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/copy"), HasSubstr("finds no gpuvet"));
  put_hook("/etc/slurm/copy", shipped("prolog", "\ngpuvet=", "\ngpuvet=/apps/gpuvet/bin/gpuvet"));
  EXPECT_EQ(audit_of("Prolog=/etc/slurm/copy"), "pass");
}

TEST_F(AuditOfHooks, ACopyFromTheSourcesIsNotTakenForTheFirstRelease) {
  put_hook("/etc/slurm/copy", read_file(source_folder / "sbatch/hooks/prolog").value_or(""));
  EXPECT_EQ(audit_of("Prolog=/etc/slurm/copy"), "pass");
}

TEST_F(AuditOfHooks, ALineThatALaterOneReplacesIsFound) {
  put_hook("/etc/slurm/gpus", shipped("prolog"));
  put_hook("/etc/slurm/health", shipped("health"));
  EXPECT_EQ(audit_of("Prolog=/etc/slurm/own\nProlog=/etc/slurm/gpus"), "pass");
  EXPECT_THAT(audit_of("HealthCheckProgram=/usr/sbin/nhc\nHealthCheckProgram=/etc/slurm/health"),
              HasSubstr("HealthCheckProgram=/usr/sbin/nhc never runs"));
  slurm = {23, 11, 0};
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/own\nProlog=/etc/slurm/gpus"), HasSubstr("own never runs"));
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/gpus\nProlog=/etc/slurm/own"), HasSubstr("gpus never runs"));
  EXPECT_EQ(audit_of("Prolog=/etc/slurm/own\nProlog=/etc/slurm/other"), "skip");
}

TEST_F(AuditOfHooks, SettingsThatHoldJobsOrKeepNodesDrainedAreFound) {
  put_hook("/etc/slurm/gpus", shipped("prolog"));
  EXPECT_THAT(audit_of("Prolog=/etc/slurm/gpus\nSchedulerParameters=bf_continue"), HasSubstr("stays held"));
  put_hook("/etc/slurm/health", shipped("health"));
  const std::string lines =
      "HealthCheckProgram=/etc/slurm/health\nHealthCheckInterval=9\nHealthCheckNodeState=";
  for (const char* states : {"ANY", "CYCLE", "Idle,CYCLE"}) EXPECT_EQ(audit_of(lines + states), "pass");
  for (const char* states : {"NONDRAINED_IDLE", "CYCLE,ALLOC,MIXED"})
    EXPECT_THAT(audit_of(lines + states), HasSubstr("never resumes"));
}

}  // namespace
}  // namespace gpuvet::test
