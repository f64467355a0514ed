// What --out and --prometheus leave behind when a run is refused, or is not alone.
#include <sys/stat.h>

#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class OutputFiles : public ProgramTest {
 protected:
  /// Unlike out(), it is not emptied before each command.
  [[nodiscard]] std::string kept() const { return folder() / "kept"; }
  Outcome check(const Words& options = {}) {
    return execute(
        Words{program, "run", "--simulate", "single-h100", "--only", "health.ecc", "--out", kept()} +
        options);
  }
  [[nodiscard]] std::string verdict_in(const std::string& below) const {
    return json::parse(read_file(fs::path{kept()} / below / "report.json").value_or("{}"))
        .value("verdict", "none");
  }
};

TEST_F(OutputFiles, ARefusedCommandSetsAnEarlierPassAsideAndLosesNothing) {
  const std::string metrics = folder() / "gpu.prom";
  for (const auto& mistake :
       {Words{"--profile", "none.json"}, Words{"--no-such-flag"}, Words{"--only", "nothing"}}) {
    ASSERT_EQ(check({"--prometheus", metrics}).status, 0);
    const auto earlier = read_file(kept() + "/report.json");
    EXPECT_EQ(check(mistake + Words{"--prometheus", metrics}).status, 2);
    EXPECT_EQ(verdict_in(""), "none") << mistake.front();
    EXPECT_FALSE(path_exists(metrics) || path_exists(kept() + "/junit.xml"));
    EXPECT_EQ(read_file(kept() + "/report.json.earlier"), earlier);
    EXPECT_TRUE(path_exists(metrics + ".earlier"));
  }
  ASSERT_EQ(check().status, 0);
  EXPECT_EQ(execute({program, "report", folder() / "nothing", "--out", kept()}).status, 2);
  EXPECT_EQ(verdict_in(""), "none");

  ASSERT_EQ(check({"--fault", "ecc:gpu=0", "--prometheus", metrics}).status, 1);
  execute({program, "run", "--no-such-flag", "--out", kept(), "--prometheus", metrics});
  EXPECT_EQ(verdict_in(""), "fail");
  EXPECT_TRUE(path_exists(metrics));
}

TEST_F(OutputFiles, OfTwoNodesOfOneJobInOneFolderTheFailureStays) {
  for (const auto& [job, order] :
       std::map<std::string, Words>{{"71", {"good", "bad"}}, {"72", {"bad", "good"}}}) {
    environment.insert_or_assign("SLURM_JOB_ID", job);
    environment.insert_or_assign("SLURM_JOB_GPUS", "0");
    Outcome last;
    for (const auto& node : order) {
      environment["SLURMD_NODENAME"] = node;
      last = check({"--fault", "ecc:gpu=0,node=bad"});
    }
    EXPECT_THAT(last.err, HasSubstr("give each node its own --out"));
    EXPECT_EQ(verdict_in(""), "fail");
    EXPECT_EQ(verdict_in("nodes/good"), "pass");
  }
}

TEST_F(OutputFiles, ALinkOrAPipeStaysWhatItIs) {
  const auto target = write("target.prom", "old");
  fs::create_symlink(target, folder() / "link.prom");
  EXPECT_EQ(check({"--prometheus", folder() / "link.prom"}).status, 0);
  EXPECT_TRUE(fs::is_symlink(folder() / "link.prom"));
  EXPECT_THAT(read_file(target).value(), HasSubstr("gpuvet_"));
  ASSERT_EQ(mkfifo((folder() / "pipe").c_str(), 0600), 0);
  EXPECT_EQ(check({"--prometheus", folder() / "pipe"}).status, 2);
  EXPECT_TRUE(fs::is_fifo(folder() / "pipe"));
}

TEST_F(OutputFiles, ADeletedWorkingFolderIsNoObstacle) {
  EXPECT_THAT(execute({"sh", "-c", R"(mkdir "$0" && cd "$0" && rmdir "$0" && exec "$@")", folder() / "gone",
                       program, "run", "--simulate", "single-h100", "--only", "runtime", "--out", out()}),
              Passes());
}

}  // namespace
}  // namespace gpuvet::test
