// A machine that is short of something, or busy with something else: the verdict stays true, and blames no
// GPU.
#include <csignal>

#include <fmt/format.h>
#include "tests/support/watching.hpp"

namespace gpuvet::test {
namespace {

using testing::IsEmpty;

class Stress : public ProgramTest {
 protected:
  /// Runs a script, in which `gpuvet` checks a small node and `$OUT` is the folder for reports. It may mount.
  Outcome script(const std::string& text, const Words& faults = {}) {
    environment["OUT"] = out();
    const auto prologue = R"(gpuvet() { "$0" run --level quick "$@"; }; NODE=$GPUVET_SIMULATED_NODE; )";
    return execute(
        Words{"unshare", "--user", "--map-root-user", "--mount", program, "simulate", small_dgx()} + faults +
        Words{"--", "bash", "-c", prologue + text, program});
  }
};

TEST_F(Stress, AFullDiskKeepsTheEarlierReportsAndStillGivesTheVerdict) {
  // Room for the first of the three files, but not for all.
  const std::string fill = R"sh(
      disk=$HOME; mount -t tmpfs -o size=1m disk "$disk"
      gpuvet --only driver --out "$disk" >/dev/null; before=$(cat "$disk"/*)
      cat /dev/zero >"$disk/.filler" 2>/dev/null; truncate --size=-12K "$disk/.filler"
      gpuvet --out "$disk"; status=$?
      [ "$before" = "$(cat "$disk"/*)" ] || exit 99; exit $status)sh";

  const auto healthy = script(fill);
  EXPECT_EQ(healthy.status, 3);
  EXPECT_THAT(healthy.out, HasSubstr("\nPASS"));
  EXPECT_THAT(healthy.err, HasSubstr("No space left on device"));
  const auto faulty = script(fill, {"--fault", "peer-corrupt:gpu=0,peer=1"});
  EXPECT_EQ(faulty.status, 1);
  EXPECT_THAT(faulty.out, HasSubstr("peer.corruption"));
}

TEST_F(Stress, ALimitOnFileSizeIsLikeAFullDisk) {
  const auto outcome =
      script(R"(ulimit -f 1; set -o pipefail; gpuvet --only driver --out "$OUT" | tail -n 1)");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, testing::StartsWith("PASS"));
  EXPECT_TRUE(fs::is_empty(out()));
}

TEST_F(Stress, WithoutRoomInTmpOnlyTheContainersAreLeftOpen) {
  for (const std::string options : {"ro", "size=16k"}) {
    const auto outcome = script("export TMPDIR=$HOME; mount -t tmpfs -o " + options +
                                R"( tmp "$TMPDIR"; gpuvet --gpu-flag both --out "$OUT")");
    ASSERT_THAT(outcome, EndsWith(3, "container.cannot-start")) << options;
    EXPECT_THAT(outcome.first_finding().at("remedy"), HasSubstr("TMPDIR"));
    EXPECT_EQ(outcome.statuses("teardown.", "host"), "pass");
    EXPECT_EQ(outcome.statuses("", "nv"), "inconclusive");
  }
}

TEST_F(Stress, AReadOnlyOrTinyDevShmIsNamed) {
  for (const std::string options : {"ro", "size=4k"}) {
    const auto outcome =
        script("mount -t tmpfs -o " + options +
               R"( shm "$NODE/dev/shm"; trap 'umount "$NODE/dev/shm"' EXIT; gpuvet --out "$OUT")");
    EXPECT_EQ(outcome.codes(), Words{"nccl.shm-exhausted"}) << options << outcome.out;
    EXPECT_EQ(outcome.status, 1);
  }
}

TEST_F(Stress, NoLimitOnFilesBlamesAGpu) {
  for (int limit = 10; limit < 24; limit += 2) {
    const auto outcome = script(fmt::format(R"(ulimit -n {}; gpuvet --gpu-flag nv --out "$OUT")", limit));
    EXPECT_EQ(outcome.status, 3) << limit << outcome.out << outcome.err;
    EXPECT_THAT(outcome.codes(), testing::Each("runtime.limit-too-low"));
  }
  EXPECT_THAT(script(R"(ulimit -n 100; gpuvet --out "$OUT")"), EndsWith(3, "runtime.limit-too-low"));
  EXPECT_THAT(script(R"(ulimit -n 256; gpuvet --out "$OUT")"), Passes());
}

TEST_F(Stress, NoLimitOnProcessesBlamesAGpu) {
  // Root has no such limit.
  const auto under = [&](int limit) {
    return execute(Words{"prlimit", fmt::format("--nproc={}", limit)} + as_ordinary_user() +
                   Words{"run", "--simulate", small_dgx(), "--level", "quick", "--out", out()});
  };
  for (const int limit : {3, 4, 6, 9, 12}) {
    const auto outcome = under(limit);
    EXPECT_THAT(outcome.codes(), testing::Each("runtime.limit-too-low")) << limit;
    EXPECT_NE(outcome.status, 0);
  }
  const auto short_of_threads = under(200);
  if (geteuid() == 0) {
    ASSERT_THAT(short_of_threads, EndsWith(3, "runtime.limit-too-low"));
    EXPECT_EQ(short_of_threads.first_finding().at("action"), "fix-job");
  }
}

TEST_F(Stress, AClosedPipeChangesNothingButLostOutputIsNoSuccess) {
  const std::string piped = R"(set -o pipefail; gpuvet --out "$OUT" 2>&1 | true)";
  EXPECT_THAT(script(piped), Passes());
  EXPECT_THAT(script(piped, {"--fault", "kernel-wrong:gpu=1"}), EndsWith(1, "hardware.compute"));
  EXPECT_THAT(script(R"(gpuvet --only driver --out "$OUT" <&- >&- 2>&-)"), Passes());

  for (const char* command : {"gpuvet --only driver --json", "\"$0\" sbatch sanity"}) {
    const auto lost = script(command + std::string{" >/dev/full"});
    EXPECT_EQ(lost.status, 3) << command;
    EXPECT_THAT(lost.err, HasSubstr("standard output"));
  }
}

// In these two a fault holds the process where the test can find it. Whoever is stopped cannot be told from
// it.
TEST_F(Stress, AStoppedWorkerIsInconclusive) {
  Child run{run_command({"--simulate", "single-h100", "--fault", "kernel-hang:gpu=0", "--timeout", "5"})};
  const pid_t worker = await_hung_worker(run);
  ASSERT_NE(worker, 0);
  kill(worker, SIGSTOP);

  const auto outcome = finish(run);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.codes(), IsEmpty());
  EXPECT_THAT(outcome.checks("runtime.kernel").at(0).at("reason"), HasSubstr("stopped from outside"));
}

TEST_F(Stress, AStoppedRankIsInconclusive) {
  Child run{run_command({"--simulate", small_dgx(), "--only", "nccl.all_reduce", "--fault", "nccl-hang:gpu=0",
                         "--timeout", "5"})};
  const pid_t rank = await_helper(run, "rank");
  ASSERT_NE(rank, 0);
  kill(rank, SIGSTOP);

  const auto outcome = finish(run);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.codes(), IsEmpty());
}

TEST_F(Stress, ARunThatIsSuspendedPastItsDeadlinesBlamesNothing) {
  for (const char* role : {"survey", "worker", "rank"}) {
    Child run{run_command({"--simulate", small_dgx(), "--level", "quick", "--timeout", "3"})};
    // As `scontrol suspend` does. If the helper was too brief to be seen, any later moment will do.
    poll_until(deadline_in(2), [&] { return find_helper(run, role) != 0; }, std::chrono::milliseconds{1});
    run.signal(SIGSTOP);
    const auto tree = descendants_of(run.pid());
    for (const auto& process : tree) kill(process.pid, SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds{4200});
    run.signal(SIGCONT);
    for (const auto& process : tree) kill(process.pid, SIGCONT);

    const auto outcome = finish(run);
    EXPECT_THAT(outcome.status, testing::AnyOf(0, 3)) << outcome.out;
    EXPECT_THAT(outcome.codes(), IsEmpty()) << role;
  }
}

TEST_F(Stress, TwoRunsAtOnceTakeTurnsAndShareAFolder) {
  const auto outcome = script(R"sh(
      both() { "$0" run --only memory.addresses --only 'teardown.sigint/*' --out "$OUT"; }
      both & both || exit; wait $!)sh");
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(list_folder(out()).value_or(std::vector<fs::path>{}).size(), 3);
}

TEST_F(Stress, ARunThatGetsNoTurnIsInconclusiveButPassiveChecksNeedNone) {
  const auto outcome = script(R"sh(
      "$0" run --only 'teardown.sigint/*' --timeout 600 >/dev/null & first=$!
      until [ -n "$(ls "$NODE/dev/shm")" ]; do sleep 0.05; done
      gpuvet --only driver >/dev/null || exit 99
      gpuvet --timeout 2 --out "$OUT"; status=$?
      kill $first; wait; exit $status)sh",
                              {"--fault", "nccl-hang:gpu=0", "--fault", "shm-leak"});
  ASSERT_THAT(outcome, EndsWith(3, "runtime.device-busy"));
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("another run"));
}

TEST_F(Stress, TemporaryFoldersArePrivateWhateverTheUmask) {
  Child run{command_for(
      {"sh", "-c", R"(umask 0; exec "$0" run --simulate single-h100 --gpu-flag nv --fault kernel-hang:gpu=0)",
       program})};
  await_hung_worker(run);
  const auto made = list_folder(temporary()).value_or(std::vector<fs::path>{});
  EXPECT_EQ(made.size(), 2);
  for (const auto& path : made) EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all) << path;
  run.signal(SIGTERM);
  finish(run);
}

}  // namespace
}  // namespace gpuvet::test
