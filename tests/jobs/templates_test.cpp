// The job templates, submitted to real Slurm.
#include <fmt/format.h>

#include "harness/base/text.hpp"
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;

class Templates : public ClusterTest {
 protected:
  /// PyTorch as far as the sanity job uses it. With WAIT set, it stays until a signal comes.
  void install_torch() {
    environment["PYTHONPATH"] = folder() / "python";
    environment["PATH"] += ":" + fs::path{GPUVET_PYTHON}.parent_path().string();
    write("python/torch.py", R"py(
import os, signal, sys, time, types
__version__ = "2.9.0"
version = types.SimpleNamespace(cuda="12.9", hip=None)
cuda = types.SimpleNamespace(is_available=lambda: True, get_device_name=lambda index: "a GPU")
ones = lambda count, device: types.SimpleNamespace(sum=lambda: types.SimpleNamespace(item=lambda: count))
if "WAIT" in os.environ:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda got, frame: (print("handled", got, flush=True), sys.exit(128 + got)))
    print("waiting", flush=True)
    time.sleep(600)
)py");
  }
};

TEST_F(Templates, EachRunsAndWritesItsReport) {
  install_torch();
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(2), R"sh(
    submit sanity
    submit preflight
    submit node --gpus 2
    submit multinode --gpus 2
    sed "s/<ACCOUNT>/lab/; s/<PARTITION>/gpu/; s/<GPUS>/2/" "$GPUVET_BUILD/share/gpuvet/sbatch/node.sbatch" | sbatch
    await queue_is_empty
    record states squeue --noheader --states=all --format=%T
  )sh"));

  EXPECT_EQ(recorded("states").out, "COMPLETED\nCOMPLETED\nCOMPLETED\nCOMPLETED\nCOMPLETED\n");
  for (const char* job : {"sanity-1", "preflight-2", "node-3", "multinode-4", "node-5"})
    EXPECT_EQ(recorded(std::string{"gpuvet-"} + job).report.value("verdict", ""), "pass") << job;
  EXPECT_THAT(
      text_of("gpuvet-sanity-1.log"),
      ContainsRegex("^== scheduler.*SLURM_JOB_GPUS=0.*IDX:0.*== vendor tool.GPU 0: NVIDIA.*== gpuvet.*PASS"
                    ".*== pytorch.*is_available..: True.*sum: 8"));
  EXPECT_THAT(text_of("gpuvet-preflight-2.log"), HasSubstr("Use --nvccli"));
  EXPECT_EQ(recorded("gpuvet-node-3").statuses("scheduler.whole_node"), "pass");
  EXPECT_EQ(verdicts_in(recorded("gpuvet-multinode-4")), "n1 pass, n2 pass");
  EXPECT_THAT(text_of("gpuvet-multinode-4/nodes/n2/report.json"), HasSubstr("4 ranks on n[1-2] agree"));
}

TEST_F(Templates, APythonOrAContainerThatCannotStartFailsTheSanityJob) {
  write_script("broken/python3", "exit 127");
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(1), R"sh(
    PATH=$PWD/broken:$PATH submit sanity
    await queue_is_empty
    # The image is gone by the time of the last section.
    gpuvet sbatch sanity --account '' --partition gpu | sed "s|^image=.*|image=/no/such.sif|" | sbatch
    await queue_is_empty
    record states squeue --noheader --states=all --format=%T
    record explained gpuvet explain gpuvet-sanity-1.log
  )sh"));
  EXPECT_EQ(recorded("states").out, "FAILED\nFAILED\n");
  EXPECT_THAT(text_of("gpuvet-sanity-2.log"), ContainsRegex("PASS.*probe exited with status [1-9]"));
  EXPECT_THAT(recorded("explained").out, ContainsRegex("framework.sanity +fail"));
}

// A hang under --nv keeps each job inside its container until the signal comes.
TEST_F(Templates, EverySignalEndsEachInACleanTeardownAndAReport) {
  const auto image = own_image();
  ASSERT_NO_FATAL_FAILURE(play(
      small_nodes(7) + Words{"--fault", "kernel-hang:gpu=0,mode=nv", "--fault", "kernel-hang:gpu=1,mode=nv"},
      "image=" + shell_line({image}) + R"sh(
    is_in_container() { on-node "$1" sh -c 'ls -l /proc/*/exe 2>/dev/null' | grep -c /.gpuvet/bin/gpuvet | grep -qv '^[01]$'; }
    start() {
      jobs=()
      for template in sanity preflight node multinode; do
        jobs+=("$(gpuvet sbatch "$template" --account '' --partition gpu --gpus 2 --image "$image" |
          sed 's/^options=(/&--only=runtime /' | sbatch --parsable)")
      done
      for job in "${jobs[@]}"; do
        await job_is "$job" RUNNING
        for node in $(scontrol show hostnames "$(squeue -h -j "$job" -o %N)"); do await is_in_container "$node"; done
      done
    }
    start && scancel "${jobs[@]}" && await queue_is_empty
    start && scancel --signal=INT "${jobs[@]}" && await queue_is_empty
    start && scancel --batch --signal=INT "${jobs[@]}" && await queue_is_empty
    start
    for job in "${jobs[@]}"; do scontrol update JobId="$job" EndTime=now+1; done
    await queue_is_empty
    record limits squeue --noheader --states=timeout --format=%i
    record states sinfo --noheader --format=%T
    for node in n{1..7}; do on-node "$node" gpuvet holders >>holders; done
  )sh"));

  for (int job = 1; const char* signal : {"SIGTERM", "SIGINT", "SIGINT", "SIGTERM"}) {
    for (const std::string name : {"sanity", "preflight", "node", "multinode"}) {
      const auto place = fmt::format("gpuvet-{}-{}", name, job++);
      const auto folders = name == "multinode" ? list_folder(folder() / place / "nodes").value()
                                               : std::vector{folder() / place};
      EXPECT_EQ(folders.size(), name == "multinode" ? 2 : 1);
      for (const auto& reports : folders)
        EXPECT_EQ(recorded(reports).report.value("interrupted", ""), signal) << text_of(place + ".log");
    }
  }
  EXPECT_EQ(split(trim(recorded("limits").out), '\n').size(), 4);
  EXPECT_EQ(recorded("states").out, "idle\n");
  EXPECT_THAT(text_of("holders"), Not(HasSubstr("PID")));
}

TEST_F(Templates, SignalsReachTheHandlerOfSanitysPyTorchInItsContainer) {
  install_torch();
  // An image with this machine's Python.
  const auto image = own_image();
  const auto tools = fs::path{GPUVET_PYTHON}.parent_path().parent_path().string();
  if (tools == "/usr") GTEST_SKIP() << "the system's own Python cannot be bound into an image";
  write(
      "site.toml",
      fmt::format(
          "image = '{}'\nruntime_args = ['--userns', '--bind={}', '--bind={}', '--env=APPEND_PATH={}/bin']\n",
          image, tools, folder().string(), tools));
  fs::create_symlink(GPUVET_PYTHON, fs::path{image} / "usr/bin/python3");
  ASSERT_NO_FATAL_FAILURE(play({"single-h100", "single-h100", "--set", "KillWait=100"}, R"sh(
    for job in 1 2; do
      gpuvet sbatch sanity --site site.toml --account '' --partition gpu | sed 's/^options=(/&--only=container.launch /' | WAIT=1 sbatch
    done
    for job in 1 2; do await grep -qs waiting "gpuvet-sanity-$job.log"; done
    scancel --signal=INT 1
    scancel 2
    await queue_is_empty
  )sh"));
  EXPECT_THAT(text_of("gpuvet-sanity-1.log"), HasSubstr("handled 2"));
  EXPECT_THAT(text_of("gpuvet-sanity-2.log"), HasSubstr("handled 15"));
}

TEST_F(Templates, ValuesStayTextAndEachGpuSyntaxIsTaken) {
  write_script("bin/amd-smi", "cat " + shell_line({source_folder / "tests/data/formats/amd-smi-list.txt"}));
  write("odd.toml", R"toml(
    account = """a" --comment=b '$(touch hacked)' \\ #c"""
    partition = "gpu"
    modules = ["m; touch hacked", "$(touch hacked)"]
    image = "`touch hacked` it's $HOME.sif"
  )toml");
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(2) + Words{"cpu-only"}, R"sh(
    module() { printf '[%s]' "$@"; }
    export -f module
    SBATCH_PARTITION=nowhere gpuvet sbatch sanity --site odd.toml --submit
    record account squeue --noheader --jobs=1 --states=all --format='%a|%k'
    for request in gpus gpus-per-node; do
      echo "gpu_request = '$request'" >site.toml
      submit multinode --site site.toml --gpus 2
    done
    echo "gpu_type = 'h900'" >site.toml
    record refused gpuvet sbatch sanity --site site.toml --account '' --partition gpu --submit
    gpuvet sbatch sanity --account '' --partition gpu | PATH=$PWD/bin:$PATH sbatch --nodelist=n3 --gres=none --output=amd.log
    await queue_is_empty
  )sh"));

  EXPECT_FALSE(path_exists(folder() / "hacked"));
  EXPECT_EQ(recorded("account").out, "a\" --comment=b '$(touch hacked)' \\ #c|(null)\n");
  EXPECT_THAT(text_of("gpuvet-sanity-1.log"), HasSubstr("[load][m; touch hacked][$(touch hacked)]"));
  EXPECT_THAT(text_of("gpuvet-sanity-1/report.json"), HasSubstr("container.image-missing"));
  for (const char* job : {"gpuvet-multinode-2", "gpuvet-multinode-3"})
    EXPECT_EQ(verdicts_in(recorded(job)), "n1 pass, n2 pass");
  EXPECT_EQ(recorded("refused").status, 1);
  EXPECT_THAT(recorded("refused").err, HasSubstr("sbatch: error"));
  EXPECT_THAT(text_of("amd.log"),
              ContainsRegex("== vendor tool.*BDF: 0000:23.*amd-smi exited with status 0.== pytorch"));
}

TEST_F(Templates, ANodeThatFailsBelowTheAllReduceDoesNotHoldUpOrBlameItsPartner) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(2) + Words{"--fault", "kernel-wrong:gpu=1,node=n2"}, R"sh(
    await job_is "$(submit multinode --gpus 2)" FAILED
  )sh"));
  const auto fleet = recorded("gpuvet-multinode-1");
  EXPECT_EQ(verdicts_in(fleet), "n1 inconclusive, n2 fail");
  EXPECT_THAT(node_in(fleet, "n1").value("reason", ""), HasSubstr("n2 did not get as far as the all-reduce"));
}

}  // namespace
}  // namespace gpuvet::test
