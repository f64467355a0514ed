// The installed tree, the hardware script and `make run`.
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Installed : public ProgramTest {
 protected:
  /// `gpuvet record` on a simulated node.
  json record_on(const std::string& node) {
    return json::parse(execute({program, "simulate", node, "--", program, "record"}).out);
  }
};

TEST_F(Installed, ItLinksNoGpuLibraryAndStartsWithNothingButGlibc) {
  const auto headers =
      execute({GPUVET_OBJDUMP, "--private-headers", program, build_folder / "lib/gpuvet/libgpuvet.so"}).out;
  EXPECT_THAT(headers, HasSubstr("libgpuvet"));
  EXPECT_THAT(headers,
              Not(testing::ContainsRegex("NEEDED +lib(cuda|nvidia|nccl)|PATH +[^\n]*" GPUVET_SOURCE_DIR)));

  const auto tree = install();
  const auto inside =
      execute({fs::canonical(build_folder / "libexec/gpuvet/apptainer"), "exec", "--userns", "--containall",
               "--bind", tree.string() + ":/opt/gpuvet", tree / "share/gpuvet/minimal-image",
               "/opt/gpuvet/bin/gpuvet", "run", "--json"});
  ASSERT_EQ(inside.status, 1) << inside.err;
  EXPECT_THAT(json::parse(inside.out).at("findings").at(0).at("code"),
              testing::AnyOf("visibility.no-device", "driver.not-loaded"));
}

TEST_F(Installed, TheArchiveRunsWithABareEnvironmentAndSaysHowItWasBuilt) {
  environment["GPUVET_NCCL"] = "no";
  ASSERT_EQ(execute({GPUVET_CPACK, "--config", build_folder / "CPackConfig.cmake", "-B", folder()}).status,
            0);
  const auto tree = folder() / "shared apps";
  ASSERT_EQ(execute({"sh", "-c", R"(mkdir "$1" && tar -xf "$0"/gpuvet-*.tar.gz --strip-components=1 -C "$1")",
                     folder(), tree})
                .status,
            0);
  const Words bare{"env", "-i", "-C", "/", tree / "bin/gpuvet"};
  EXPECT_THAT(execute(bare + Words{"run", "--simulate", small_dgx(), "--level", "quick", "--out", out()}),
              Passes());
  EXPECT_THAT(
      execute(bare + Words{"--version"}).out,
      testing::ContainsRegex(
          "\ncommit: ([0-9a-f]{12}|unknown).*\nCUDA Toolkit: 1[0-9][.].*\nGPU architectures: .*sm_90 "));
  EXPECT_THAT(read_file(tree / "share/man/man1/gpuvet.1").value_or(""),
              testing::AllOf(HasSubstr(R"(\-\-level quick|standard|long)"), HasSubstr("share/doc/gpuvet")));

  const auto completions = [&](const Words& typed) {
    const auto* script =
        R"(. "$0"; COMP_WORDS=(gpuvet "$@"); COMP_CWORD=$#; _gpuvet gpuvet "${!#}"; echo "${COMPREPLY[*]}")";
    return trim(
        execute(Words{"bash", "-c", script, tree / "share/bash-completion/completions/gpuvet"} + typed).out);
  };
  EXPECT_EQ(completions({"a"}), "allocated accept audit");
  EXPECT_EQ(completions({"run", "--json", "--pro"}), "--profile --prometheus");
  EXPECT_EQ(completions({"run", "--gpu-flag", "nv"}), "nv nvccli");
  EXPECT_EQ(completions({"run", "--level", "=", "q"}), "quick");
  EXPECT_EQ(completions({"hook", "e"}), "epilog");
  EXPECT_EQ(completions({"run", "--level", "="}), "quick standard long");
  EXPECT_EQ(completions({"hook", "--drain", "h"}), "health");
  // Bash then offers files.
  EXPECT_EQ(completions({"guard", "--", "python", "--re"}), "");
  EXPECT_EQ(completions({"hook", "--site", ""}), "");
  EXPECT_EQ(completions({"run", "--image", ""}), "");
}

TEST_F(Installed, AReadOnlyTreeServesAnOrdinaryUserInThreeModes) {
  const auto tree = install();
  ASSERT_EQ(execute({"chmod", "-R", "a-w", tree}).status, 0);
  const auto outcome =
      execute(as_ordinary_user(tree) + Words{"run", "--simulate", small_dgx(), "--gpu-flag", "both",
                                             "--level", "quick", "--only", "[!t]*", "--only",
                                             "teardown.sigint/idle", "--out", out()});
  ASSERT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("teardown.", "nvccli"), "pass");
}

TEST_F(Installed, TheDefinitionFileGivesAnImageThatChecksItsOwnView) {
  const auto tree = install();
  const auto image = folder() / "image";
  environment["PATH"] +=
      ":" + fs::canonical(build_folder / "libexec/gpuvet/apptainer").parent_path().string();
  const auto built = execute({"apptainer", "build", "--sandbox", "--build-arg=BOOTSTRAP=localimage",
                              "--build-arg=BASE=" + (build_folder / "share/gpuvet/minimal-image").string(),
                              "--build-arg=TREE=" + tree.string(), image, tree / "share/gpuvet/gpuvet.def"});
  ASSERT_EQ(built.status, 0) << built.err;

  const auto inside = [&](const Words& flag) {
    return execute(Words{program, "simulate", small_dgx(), "--", "apptainer", "exec", "--userns"} + flag +
                   Words{image, "gpuvet", "run", "--level", "quick", "--out", out()});
  };
  const auto with_gpus = inside({"--nv"});
  ASSERT_THAT(with_gpus, Passes());
  EXPECT_EQ(with_gpus.statuses("nccl."), "pass");
  const auto without_flag = inside({});
  ASSERT_THAT(without_flag, EndsWith(1, "driver.not-loaded"));
  EXPECT_THAT(without_flag.first_finding().dump(), HasSubstr("Add --nv or --nvccli to `apptainer exec`"));
}

TEST_F(Installed, WithoutARuntimeItSaysSo) {
  environment["PATH"] = "/nonexistent";
  const auto outcome = execute({install() / "bin/gpuvet", "run", "--simulate", "single-h100", "--gpu-flag",
                                "auto", "--only", "driver", "--out", out()});
  ASSERT_THAT(outcome, EndsWith(1, "container.cannot-start"));
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("PATH"));
}

TEST_F(Installed, TheHardwareScriptRunsFromASmallMovedTree) {
  const auto tree = install();
  std::uintmax_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator{tree})
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  EXPECT_LT(bytes, 60'000'000);

  const auto outcome =
      execute({tree / "bin/gpuvet", "simulate", "single-h100", "--", tree / "bin/gpuvet-hardware", out()});
  ASSERT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("teardown.sigkill/kernel", "host"), "pass");
  const auto recording = json::parse(read_file(out() + "/behaviours.json").value_or(""));
  EXPECT_EQ(recording.at("simulated"), true);
  for (const char* step :
       {"two_ranks_sum", "survivor_aborts", "forked_child_pins_memory", "memory_released_after_sigkill"}) {
    EXPECT_EQ(recording.at("behaviour").at(step), true) << step;
  }
  EXPECT_EQ(execute({tree / "bin/gpuvet", "simulate", "single-h100", "--fault", "kernel-wrong:gpu=0", "--",
                     tree / "bin/gpuvet-hardware", out()})
                .status,
            1);
}

TEST_F(Installed, TheHardwareScriptSetsOurFiguresBesideTheOtherTools) {
  const auto tools =
      fs::path{
          write_script(
              "tools/nvbandwidth",
              "echo SUM host_to_device_memcpy_ce 50.00; echo SUM device_to_device_memcpy_write_ce 500.00")}
          .parent_path();
  write_script(
      "tools/all_reduce_perf",
      R"([ "$*" = "--minbytes 262144 --maxbytes 262144 --ngpus 2" ] && echo "# Avg bus bandwidth    : 199.2 ")");
  environment["PATH"] += ":" + tools.string();
  const auto outcome =
      execute({program, "simulate", tiny("dgx-a100", 2), "--", build_folder / "bin/gpuvet-hardware", out()});
  ASSERT_THAT(outcome, Passes());
  for (const char* line :
       {"host_to_device, summed: 50.0 GB/s, nvbandwidth 50.0, ratio 1.000",
        "peer_copy, summed: 480.0 GB/s, nvbandwidth 500.0, ratio 0.960", "device_to_host, summed: no figure",
        "at 262144 bytes: 199.2 GB/s, nccl-tests 199.2, ratio 1.000",
        "of_device_copy=", "unit_bf16/gpu1: 0.1049 Gop/s checked, 0.000 of cuBLAS, 0.000 of the peak"})
    EXPECT_THAT(read_file(out() + "/bench.txt").value_or(""), HasSubstr(line));
}

// With no recording under results/hardware/, the next test is all that exercises this comparison.
TEST_F(Installed, TheSimulatorRepeatsEveryRecordingOfRealHardware) {
  const auto machines = list_folder(source_folder / "results/hardware").value_or(std::vector<fs::path>{});
  const auto recorded =
      filtered(machines, [](const fs::path& machine) { return path_exists(machine / "behaviours.json"); });
  if (recorded.empty()) GTEST_SKIP() << "results/hardware/ has no recording yet";
  for (const auto& machine : recorded) {
    const auto real = json::parse(read_file(machine / "behaviours.json").value_or(""));
    EXPECT_EQ(real.at("simulated"), false) << machine;
    const auto node = path_exists(machine / "node.json") ? (machine / "node.json").string() : "single-h100";
    EXPECT_EQ(json::diff(record_on(node).at("behaviour"), real.at("behaviour")), json::array()) << machine;
  }
}

TEST_F(Installed, ARecordingRepeatsAndTellsVariantsApart) {
  const json usual = record_on("single-h100").at("behaviour");
  EXPECT_EQ(record_on("single-h100").at("behaviour"), usual);
  const json other{
      {"repeated_mask_entry", "ends-list"}, {"pids", "single"}, {"link_past_last", "invalid-argument"}};
  const auto differences =
      json::diff(usual, record_on(node_like("single-h100", {{"behaviour", other}})).at("behaviour"));
  EXPECT_THAT(mapped(differences, [](const json& change) { return change.at("path").get<std::string>(); }),
              testing::UnorderedElementsAre("/masks/0,0/devices", "/masks/0,0/result", "/nvml_pids",
                                            "/query_results/link_past_last"));
}

class MakeRun : public ProgramTest {
 protected:
  /// The script of `make run`, on a machine that is itself simulated, in a checkout that is already built.
  Outcome on(const Words& machine) {
    fs::create_directories(folder() / "checkout/scripts");
    fs::create_directories(folder() / "checkout/build");
    fs::copy(source_folder / "scripts/run-here", folder() / "checkout/scripts");
    fs::create_directory_symlink(build_folder / "bin", folder() / "checkout/build/bin");
    fs::create_directories(out());
    fs::create_directory_symlink(out(), folder() / "checkout/build/report");
    environment["MAKE"] = "true";
    Child child{command_for(Words{program, "simulate"} + machine +
                            Words{"--", folder() / "checkout/scripts/run-here", "--only", "runtime"})};
    return finish(child);
  }
};

TEST_F(MakeRun, WithoutAnNvidiaDeviceItSimulatesAndSaysSo) {
  const auto outcome = on({"cpu-only"});
  ASSERT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.checks("runtime.kernel").size(), 3 * 8);
  EXPECT_THAT(split(outcome.out, '\n').front(), HasSubstr("SIMULATED dgx-a100"));
  EXPECT_THAT(split(trim(outcome.out), '\n').back(), HasSubstr("SIMULATED dgx-a100"));
}

TEST_F(MakeRun, ABrokenDriverIsNoReasonToSimulate) {
  EXPECT_THAT(on({"pcie-l40s", "--fault", "driver-missing"}), EndsWith(1, "driver.not-loaded"));
}

}  // namespace
}  // namespace gpuvet::test
