// The watcher that `guard` starts, with stubs for Slurm's commands.
#include "harness/watch/watcher.hpp"

#include <mutex>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Watcher : public ProgramTest {
 protected:
  void SetUp() override {
    write_script("bin/scontrol", "true");
    setenv("PATH", (folder() / "bin:/usr/bin:/bin").c_str(), 1);
  }
  void TearDown() override { setenv("PATH", path_.c_str(), 1); }

  WatchOptions watching_n1() {
    return {.job = "77", .nodes = "n1", .interval = 0.05, .say = [this](const std::string& line) {
              const std::scoped_lock lock{mutex_};
              said_.push_back(line);
            }};
  }

  bool comes_to_say(const std::string& text) {
    return poll_until(deadline_in(command_seconds), [&] { return !lines_with(text).empty(); });
  }

  /// On a slow machine it may also say that a look is late.
  Words lines_with(const std::string& text) {
    const std::scoped_lock lock{mutex_};
    return filtered(said_, [&](const std::string& line) { return contains(line, text); });
  }

 private:
  std::string path_ = variable("PATH").value_or("");
  std::mutex mutex_;
  Words said_;
};

TEST_F(Watcher, StartsItsStepAgainAndNamesAFault) {
  write_script("bin/srun", fmt::format(R"sh(
      cd {0}
      [ -e tried ] || {{ touch tried; exit 1; }}
      export SLURMD_NODENAME=n1 SLURM_JOB_ID=77 SLURM_JOB_GPUS=0,1
      # As on a node, the task is out of reach when srun is killed. Only the end of its input ends it.
      setsid --fork --wait sh -c '"$@"; touch ended' sh {1} simulate {2} --fault ecc:gpu=1 -- {1} helper watch)sh",
                                       shell_line({folder()}), program, tiny("dgx-a100", 2)));
  JobWatcher watcher{watching_n1()};
  ASSERT_TRUE(comes_to_say("hardware."));
  const auto findings = watcher.finish();
  EXPECT_THAT(lines_with("hardware."),
              testing::ElementsAre(HasSubstr("error hardware.ecc-uncorrectable on n1: gpu1")));
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings.front().subject.node, "n1");
  EXPECT_TRUE(poll_until(deadline_in(command_seconds), [&] { return path_exists(folder() / "ended"); }));
}

TEST_F(Watcher, SaysWhyItStopsIfItsStepNeverStarts) {
  write_script("bin/srun", "echo 'srun: error: Step limit reached for this job' >&2; exit 1");
  JobWatcher watcher{watching_n1()};
  ASSERT_TRUE(comes_to_say("no longer watched"));
  EXPECT_TRUE(watcher.finish().empty());
  EXPECT_EQ(lines_with("no longer watched"),
            Words{"the job is no longer watched: n1 could not be seen: srun: error: Step limit "
                  "reached for this job"});
}

}  // namespace
}  // namespace gpuvet::test
