// Slurm's hostlists, scontrol's output and gres.conf.
#include <gmock/gmock.h>

#include <random>

#include "harness/base/hostlist.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/platform/slurm/grant.hpp"
#include "harness/platform/slurm/process_jobs.hpp"
#include "harness/platform/slurm/records.hpp"

namespace gpuvet {
namespace {

using testing::ElementsAre;

std::string sample(const std::string& name) {
  return read_file(fs::path{GPUVET_SOURCE_DIR} / "tests/data/formats" / name).value();
}

/// A blank line separates the jobs of a sample.
std::vector<int> indices_in(const std::string& name, const std::string& job, const std::string& node) {
  const auto text = sample(name);
  const auto start = text.find("JobId=" + job);
  return parse_job_on_node(text.substr(start, text.find("\n\n", start) - start), node).value().gpu_indices;
}

TEST(JobCgroups, EveryLayoutNamesItsJobAndNoOtherCgroupDoes) {
  for (const auto& [text, job] : std::vector<std::pair<std::string, std::string>>{
           {"7:memory:/system.slice/slurmd.service\n5:devices:/slurm/uid_1000/job_81/step_0/task_3\n0::/",
            "81"},
           {"5:freezer:/slurm_n1/uid_0/job_81\n", "81"},
           {"0::/system.slice/slurmstepd.scope/job_81/step_batch/user/task_0\n", "81"},
           {"0::/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_extern/user/task_0\n",
            "sEKNKTV3WPV500"},
           {"0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0/job_7/step_0",
            "sEKNKTV3WPV500"},
           {"0::/../../../../sEKNKTV3WPV500/step_0/user/task_0\n", "sEKNKTV3WPV500"},
           {"0::/system.slice/slurmstepd.scope/system\n", ""},
           {"0::/system.slice/slurmd.service\n1:name=ci:/runner/job_81\n", ""},
           {"0::/user.slice/sEKNKTV3WPV500\n", ""}})
    EXPECT_EQ(job_in_cgroups(text), job) << text;
}

TEST(Hostlist, ExpandsRangesPaddingAndSeveralBrackets) {
  EXPECT_THAT(expand_hostlist("n[08-10,3],login r[1-2]c[1, 2]-ib\r\nn3,"),
              ElementsAre("n08", "n09", "n10", "n3", "login", "r1c1-ib", "r1c2-ib", "r2c1-ib", "r2c2-ib"));
}

TEST(Hostlist, RefusesWhatIsMalformedOrHuge) {
  for (const char* bad : {"n[1-", "n1]", "n[]", "n[3-1]", "n[a]", "n[1-2-3]", "n[[1]]", "n[1,]", "n[-1]",
                          "n[0-4000000000]", "n[1-999][1-999]"})
    EXPECT_THROW(expand_hostlist(bad), UsageError) << bad;
}

TEST(Hostlist, CompressesToWhatExpandsBack) {
  EXPECT_EQ(compress_hostlist({"n10", "n9", "gpu02", "n7", "gpu01", "login", "n"}),
            "gpu[01-02],login,n,n[7,9-10]");
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random{seed};
    std::set<std::string> names;
    for (int i = 0; i < 30; ++i)
      names.insert(std::array{"n", "n0", "r1n", "n00", "x99999999"}.at(random() % 5) +
                   std::to_string(random() % 14));
    EXPECT_THAT(expand_hostlist(compress_hostlist({names.begin(), names.end()})),
                testing::UnorderedElementsAreArray(names));
  }
}

TEST(Scontrol, GivesAJobsGpusOnOneNodeInOldAndNewForms) {
  EXPECT_THAT(indices_in("scontrol-job-old-gres-idx.txt", "73306", "heron-06"), ElementsAre(1, 3, 4, 7));
  EXPECT_THAT(indices_in("scontrol-job-node-ranges.txt", "88120", "crake05"), testing::SizeIs(8));
  const std::string typed = "scontrol-job-typed-mig-cnt.txt";
  EXPECT_THAT(indices_in(typed, "5101", "swift2"), ElementsAre(0, 1));
  EXPECT_THAT(indices_in(typed, "5101", "swift3"), ElementsAre(0, 2, 6));
  EXPECT_THAT(indices_in(typed, "5102", "ibis3"), ElementsAre(9));
  EXPECT_THAT(indices_in(typed, "5103", "tern12"), ElementsAre(3));
  EXPECT_THAT(indices_in(typed, "5104", "rail63"), ElementsAre());
  EXPECT_FALSE(parse_job_on_node(sample("scontrol-job-node-ranges.txt"), "crake03")->is_here);
  EXPECT_THAT(parse_job_on_node(" Nodes=a CPU_IDs=0 Mem=1 GRES=shard:2(0/8,2/8)", "a")->gpu_indices,
              ElementsAre(1));
  EXPECT_FALSE(parse_job_on_node(" Nodes=a CPU_IDs=0 Mem=1 GRES=gpu(CNT:2)", "a"));
}

TEST(Scontrol, GivesEachNodesGpusStateAndReason) {
  const auto gpus = [](const std::string& name) {
    std::vector<int> counts;
    for (const auto& node : parse_nodes(sample("scontrol-node-" + name + ".txt")))
      counts.push_back(node.nvidia_gpus);
    return counts;
  };
  EXPECT_THAT(gpus("17.11"), ElementsAre(8));
  EXPECT_THAT(gpus("21.08"), ElementsAre(4));
  EXPECT_THAT(gpus("oneliner"), ElementsAre(4, 4, 0));
  EXPECT_THAT(gpus("shards-and-mig"), ElementsAre(4, 8, 14));

  const auto invalid = parse_nodes(sample("scontrol-node-24.11-invalid-reg.txt")).at(0);
  EXPECT_EQ(invalid.gpus, 4);
  EXPECT_TRUE(invalid.is_out_of_service());
  EXPECT_THAT(invalid.partitions, ElementsAre("gpu", "gpu-lab"));
  EXPECT_THAT(invalid.reason, testing::EndsWith("(Socket 0 is cores 0-24)"));
  const auto reserved = parse_nodes(sample("scontrol-node-oneliner.txt")).at(0);
  EXPECT_TRUE(reserved.is("MAINTENANCE"));
  EXPECT_FALSE(reserved.is_out_of_service());

  const auto odd = parse_nodes(
                       "NodeName=a\n   Gres=gpu:mi250:8(S:0,1),gpu:t4:1\n   State=POWERED_DOWN\n"
                       "   Reason=ask a@b [State=DOWN] [root@1700000000]\n          more\n   Comment=x")
                       .at(0);
  EXPECT_EQ(odd.nvidia_gpus, 1);
  EXPECT_FALSE(odd.is_out_of_service());
  EXPECT_EQ(odd.reason, "ask a@b [State=DOWN]\nmore");
}

TEST(GresConf, SettlesTheOrderOnlyWhereItIsSpelledOut) {
  const auto lines = read_slurm_config(fs::path{GPUVET_SOURCE_DIR} / "tests/data/formats/gres.conf");
  EXPECT_THAT(gres_order(lines, "tern12").minors, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(gres_order(lines, "ibis1").minors, ElementsAre(0));
  EXPECT_THAT(gres_order(lines, "ibis3").minors, ElementsAre());
  EXPECT_EQ(gres_order(lines, "crake03").autodetect, "nvml");
}

TEST(GresConf, IsReadAsPeopleWriteIt) {
  const ScratchFolder folder{"gpuvet-test"};
  replace_file(folder.path() / "gres.conf",
               "\uFEFFAutoDetect=nvml\r\n\r\n# GPUs\r\nINCLUDE more.conf # why\r\n");
  replace_file(folder.path() / "more.conf",
               "nodename = a autodetect=OFF NAME=\"gpu\" \\ \r\n file=/dev/nvidia[2-3,0] # x=y");
  const auto lines = read_slurm_config(folder.path() / "gres.conf");
  EXPECT_THAT(gres_order(lines, "a").minors, ElementsAre(2, 3, 0));
  EXPECT_EQ(gres_order(lines, "b").autodetect, "nvml");

  replace_file(folder.path() / "more.conf", "Include gres.conf");
  EXPECT_THROW(read_slurm_config(folder.path() / "gres.conf"), UsageError);
}

}  // namespace
}  // namespace gpuvet
