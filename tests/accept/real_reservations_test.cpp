// Holds the reservations in memory to those of real Slurm.
#include <fmt/ranges.h>

#include "tests/accept/memory_reservations.hpp"
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

class RealReservations : public ClusterTest {
 protected:
  /// Makes a random change in memory, and gives the arguments with which scontrol makes it.
  std::string change() {
    const auto nodes =
        std::array{Words{"n1"}, Words{"n2"}, Words{"n1", "n2"}}.at(static_cast<std::size_t>(pick(3)));
    const auto listed = fmt::format("Nodes={}", fmt::join(nodes, ","));
    if (!memory.find("up")) {
      memory.create_for_maintenance("up", nodes);
      return "create reservation ReservationName=up Users=0 StartTime=now Duration=UNLIMITED "
             "Flags=MAINT,IGNORE_JOBS " +
             listed;
    }
    const int kind = pick(5);
    if (kind == 0) {
      memory.remove("up");
      return "delete ReservationName=up";
    }
    if (kind <= 2) {
      memory.set_flexible("up", kind == 1);
      return kind == 1 ? "update ReservationName=up Flags+=FLEX" : "update ReservationName=up Flags-=FLEX";
    }
    memory.set_nodes("up", nodes);
    return "update ReservationName=up " + listed;
  }

  static std::string gist_of(const Reservation& one) {
    return fmt::format("{}, maint {}, flex {}", one.nodes, has(one.flags, "MAINT"), has(one.flags, "FLEX"));
  }

  MemorySlurm slurm;
  MemoryReservations memory{slurm};
};

TEST_F(RealReservations, ThoseInMemoryChangeAsSlurmsDo) {
  slurm.state = {{"n1", {}}, {"n2", {}}};
  std::string story;
  Words expected;
  for (int step = 0; step < 20; ++step) {
    story += fmt::format("scontrol {}\n", change());
    story += fmt::format("SLURM_TIME_FORMAT=%s scontrol --oneliner show reservation >view{}\n", step);
    for (const auto& [name, node] : slurm.state)
      story += fmt::format("await node_is {} {}\n", name, node.is_in_maintenance ? "maint" : "idle");
    expected.push_back(memory.find("up") ? gist_of(memory.state.at("up")) : "none");
  }
  ASSERT_NO_FATAL_FAILURE(play({"cpu-only", "cpu-only"}, story));
  for (std::size_t step = 0; step < expected.size(); ++step) {
    const auto shown = text_of(fmt::format("view{}", step));
    ASSERT_EQ(shown.starts_with("ReservationName=") ? gist_of(parse_reservation(shown)) : "none",
              expected[step])
        << story << step;
  }
}

}  // namespace
}  // namespace gpuvet::test
