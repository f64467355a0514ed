// `gpuvet status` on a large cluster.
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using LargeStatus = ProgramTest;

TEST_F(LargeStatus, ItFitsOneScreenAndMakesTwoRequests) {
  std::string nodes;
  for (int number = 1; number <= 2000; ++number) {
    // The nodes of one kind make no range, and each reason differs from the others.
    const Words kinds{"IDLE\n", "IDLE+MAINTENANCE+RESERVED\n",
                      fmt::format("IDLE+DRAIN\n   Reason=ticket {} [root@1]\n", number),
                      fmt::format("IDLE+DRAIN\n   Reason=gpuvet: hardware.xid: Xid {} [root@1]\n", number)};
    nodes += fmt::format("NodeName=n{}\n   Gres=gpu:8\n   Partitions=gpu\n   State={}\n", number,
                         kinds[static_cast<std::size_t>(number) % kinds.size()]);
  }
  write("nodes", nodes);
  write("reservations", "ReservationName=up Nodes=n1 Flags=MAINT State=ACTIVE\n");
  for (const std::string name : {"scontrol", "squeue", "sinfo", "sacct"}) {
    write_script("bin/" + name, fmt::format(R"(cd {}; echo "$*" >>requests
                                               case $* in *reservation*) cat reservations;; *) cat nodes;; esac)",
                                            folder().string()));
  }
  environment["PATH"] = (folder() / "bin:/usr/bin:/bin").string();

  const auto shown = execute({program, "status"});
  EXPECT_THAT(shown.out, testing::AllOf(HasSubstr("hardware.xid"), HasSubstr("--json has"),
                                        HasSubstr("500 of 2000 nodes in service")));
  EXPECT_LE(std::ranges::count(shown.out, '\n'), 24) << shown.out;
  EXPECT_EQ(std::ranges::count(read_file(folder() / "requests").value_or(""), '\n'), 2);
}

}  // namespace
}  // namespace gpuvet::test
