// What gets a ticket, and whether the ticket's command shows the fault again.
#include "harness/report/ticket.hpp"

#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/report/read.hpp"
#include "harness/run/registry.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Tickets : public ProgramTest {
 protected:
  std::string command_for_ticket(const std::string& source) {
    const auto ticket = execute({program, "ticket", source});
    return value_after(ticket.out, "To repeat it:").value_or(ticket.err);
  }
  /// Runs the command on a simulated node, through a shell as the vendor would.
  Outcome repeat(const std::string& command, const Words& node) {
    return execute(
        {"sh", "-c",
         program + command.substr(command.find(' ')) + " " + shell_line(node + Words{"--out", out()})});
  }
};

TEST_F(Tickets, TheCommandHasTheOptionsWithoutWhichTheNodePasses) {
  const auto node = tiny("pcie-l40s", 2);
  const auto site = write("my site.toml", R"toml([[node]]
      gpus = 2
      [[waiver]]
      code = "hardware.ecc-uncorrectable"
      until = 2999-01-01
      reason = "RMA")toml");
  const std::vector<std::tuple<std::string, Words, std::string>> cases{
      {"gpu-missing:gpu=1", {"--expect-gpus", "2"}, "hardware.gpu-missing"},
      {"gpu-missing:gpu=1", {"--site", site}, "hardware.gpu-missing"},
      {"ecc:gpu=1", {"--site", site}, "hardware.ecc-uncorrectable"}};
  for (const auto& [fault, options, code] : cases) {
    quick(node, options + Words{"--fault", fault, "--only", "health.ecc"});
    expect_valid_json_report();
    const auto command = command_for_ticket(keep_out());
    EXPECT_THAT(repeat(command, {"--simulate", node, "--fault", fault}), EndsWith(1, code)) << command;
  }
}

TEST_F(Tickets, AFaultOfADumpIsRepeatedOnTheNode) {
  const Words node{"--simulate", tiny("single-h100", 1), "--fault", "row-remap-failed:gpu=0"};
  const auto dump = write("dump.json", execute(Words{program, "snapshot"} + node).out);
  const auto command =
      command_for_ticket(write("explained.json", execute({program, "explain", "--json", dump}).out));
  EXPECT_THAT(repeat(command, node), EndsWith(1, "hardware.row-remap")) << command;
}

TEST(Ticket, WhatTheHealthCheckSawUnderAJobIsRepeatedUnderLoad) {
  const Report report{.level = Level::quick, .settings = {.timeout = 35}};
  for (const char* check : {check_names::in_use, check_names::since_last_check}) {
    auto found = finding(codes::hardware_throttled, "");
    found.found_by = check;
    EXPECT_EQ(command_that_repeats(found, report, {}), "gpuvet run --level standard");
  }
}

TEST_F(Tickets, AReleasedReportNamesTheCheckOfEachFinding) {
  const auto released = source_folder / "tests/data/released/5d0be1b";
  const auto report = std::get<Report>(read_report(released / "fail/report.json"));
  EXPECT_THAT(mapped(report.findings, &Finding::found_by),
              testing::ElementsAre("peer.integrity/gpu0_gpu1", "container.results"));
  EXPECT_THAT(command_for_ticket(released / "fail"), HasSubstr("--only peer.integrity"));
}

TEST_F(Tickets, ANodeThatOnlyOtherNodesShowUpIsTestedBesideThem) {
  auto fleet =
      json::parse(read_file(source_folder / "tests/data/released/5d0be1b/fleet/report.json").value());
  auto& blame = fleet.at("findings").at(0);
  blame["code"] = "performance.nccl-bandwidth";
  blame["subject"] = {{"node", "n2"}};
  EXPECT_EQ(command_for_ticket(write("fleet/report.json", fleet.dump())),
            "gpuvet accept --nodes 'n[1-2]' --level standard --pairs --out repeat-n2 --submit");

  // The manual names the node's own folder, where nothing tells of the pairs.
  write("fleet/nodes/n1/job.log", "");
  write("fleet/nodes/n2/job.log", "");
  EXPECT_THAT(command_for_ticket(folder() / "fleet/nodes/n2/"), HasSubstr("--pairs --out repeat-n2"));
  EXPECT_THAT(command_for_ticket(folder() / "fleet/nodes/n1"), HasSubstr("nothing to tell a vendor"));
}

TEST(Ticket, TheCommandSelectsTheContainerInWhichTheFaultShowed) {
  const Report report{
      .level = Level::long_,
      .seed = 7,
      .settings = {.profile = "/p.json", .runtime = "singularity", .image = "x", .duration = 600}};
  const auto command_in = [&](Mode mode) {
    auto found = finding(codes::hardware_memory, "");
    found.found_by = "memory.addresses/gpu1";
    found.subject.mode = mode;
    return command_that_repeats(found, report, {});
  };
  EXPECT_EQ(command_in(Mode::host),
            "gpuvet run --level long --seed 7 --only memory.addresses --profile=/p.json --duration=600");
  EXPECT_THAT(command_in(Mode::nvccli), HasSubstr("--runtime=singularity --gpu-flag nvccli --image=x"));
  EXPECT_THAT(command_in(Mode::cdi), HasSubstr("addresses --runtime podman --image=x"));
  EXPECT_THAT(command_in(Mode::enroot), HasSubstr("addresses --runtime enroot --image=x"));
}

TEST(Ticket, IsOnlyForWhatAResetDoesNotCure) {
  const auto gets_one = [](const Finding& found) {
    return !faults_for_vendor({.findings = {found}}).empty();
  };
  for (const auto& type :
       {codes::hardware_row_remap, codes::hardware_reset_required, codes::teardown_leftover_process,
        codes::runtime_hang, codes::driver_not_loaded, codes::hardware_power_limit})
    EXPECT_FALSE(gets_one(finding(type, ""))) << type.code;
  for (const auto& type : {codes::hardware_fallen_off_bus, codes::hardware_ecc_uncorrectable,
                           codes::hardware_nvlink, codes::network_port_down, codes::performance_compute})
    EXPECT_TRUE(gets_one(finding(type, ""))) << type.code;
  EXPECT_TRUE(gets_one(finding(codes::hardware_row_remap, "").advising(Action::repair, "Replace it.")));
}

TEST_F(Tickets, TheChassisHasItsSerialNumber) {
  const auto* script = R"sh(dmi=$GPUVET_SIMULATED_NODE/sys/class/dmi/id; mkdir -p "$dmi"
      echo CH4711 >"$dmi/chassis_serial"; exec "$0" run --only health.ecc --out "$1")sh";
  execute({program, "simulate", tiny("single-h100", 1), "--fault", "ecc:gpu=0", "--", "sh", "-c", script,
           program, out()});
  EXPECT_THAT(execute({program, "ticket", keep_out()}).out,
              testing::ContainsRegex("Chassis serial: +CH4711"));
}

TEST(CheckNames, AreThoseOfRegisteredChecks) {
  using namespace check_names;
  const auto families = mapped(registered_checks(), &RegisteredCheck::family);
  for (const char* name : {container_launch, runtime_kernel, compute_tensor, peer_integrity, peer_bandwidth,
                           nccl_bandwidth, nccl_between_nodes, teardown_command, driver_fabric, health_ecc,
                           health_rows, health_reset, memory_addresses, compute_integer, compute_sustained,
                           network_verbs, teardown_leftovers, teardown_memory_free})
    EXPECT_THAT(families, testing::Contains(name));
  for (const char* glob : {visibility, check_names::container, check_names::health, check_names::peer,
                           check_names::nccl, teardown_signals})
    EXPECT_TRUE(has(families, true, [&](const std::string& family) { return glob_matches(glob, family); }))
        << glob;
  const auto last = filtered(registered_checks(),
                             [](const RegisteredCheck& check) { return check.spec.role == Role::after_run; });
  EXPECT_THAT(mapped(last, &RegisteredCheck::family), testing::UnorderedElementsAreArray(after_the_run));
}

}  // namespace
}  // namespace gpuvet::test
