// Real Apptainer, started in the ways that go wrong on real clusters.
#include <fmt/ranges.h>

#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Containers : public ProgramTest {
 protected:
  const std::string apptainer = fs::canonical(build_folder / "libexec/gpuvet/apptainer");

  Outcome launch(const Words& options) {
    return quick(small_dgx(), Words{"--only", "container", "--only", "runtime.kernel"} + options);
  }
  std::string build_sif() {
    std::string sif = folder() / "user.sif";
    const auto tools = "PATH=/usr/bin:/bin:" + fs::path{apptainer}.parent_path().string();
    EXPECT_EQ(
        execute({"env", tools, apptainer, "build", sif, build_folder / "share/gpuvet/minimal-image"}).status,
        0);
    return sif;
  }
  void put_on_path(const std::string& name, const std::string& body) {
    environment["PATH"] =
        fs::path{write_script("bin/" + name, body)}.parent_path().string() + ":/usr/bin:/bin";
  }
};

TEST_F(Containers, AUsersSifNeedsNoRebuildAndIsCleanedUpAfterSigkill) {
  const auto sif = build_sif();
  const auto outcome = run({"--simulate", "single-h100", "--image", sif, "--only", "teardown.sig[ik]*/idle"});
  ASSERT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("teardown.", "nv"), "pass");
  EXPECT_THAT(outcome.report.at("recommendation").at("command"), HasSubstr(sif + " COMMAND"));
}

TEST_F(Containers, AnImageWithAnOddNameThatPrintsAtStartUp) {
  const auto image = own_image();
  write(fs::path{image} / ".singularity.d/env/91-banner.sh",
        "echo 'Welcome'; echo 'FATAL: not really' >&2; export LD_LIBRARY_PATH=/old\n");
  write(fs::path{image} / "old/libstdc++.so.6", "the image's own, too old for us");
  const auto outcome = launch({"--image", image});
  ASSERT_THAT(outcome, Passes());
  EXPECT_THAT(outcome.report.at("recommendation").at("command"), HasSubstr("'" + image + "' COMMAND"));
}

TEST_F(Containers, SingularityCeRunsNvAndRefusesNvccliUnlessTheImageIsWritable) {
  const auto runtime = source_folder / ".toolchain/singularityce/bin";
  if (!path_exists(runtime) && !variable("CI")) GTEST_SKIP() << "`make test` installs SingularityCE";
  environment["PATH"] = runtime.string() + ":/usr/bin:/bin";

  const auto automatic = quick(small_dgx(), Words{"--gpu-flag", "auto"} + with_one_teardown);
  ASSERT_THAT(automatic, Passes());
  EXPECT_THAT(automatic.checks("container.runtime").at(0).at("reason"), HasSubstr("singularity-ce version"));
  EXPECT_EQ(automatic.statuses("teardown.", "nv"), "pass");
  EXPECT_EQ(automatic.codes("warning"), Words{"container.nvccli-refused"});

  EXPECT_THAT(launch({"--gpu-flag", "nvccli", "--runtime-arg=--writable"}),
              EndsWith(1, "container.nvccli-missing"));

  // It looks for the CLI only where its configuration says. Only root may mount in the simulation's
  // namespace.
  if (geteuid() != 0) return;
  environment["SETTINGS"] = runtime / "../etc/singularity/singularity.conf";
  const auto writable = quick_after(
      R"sh(
      echo "nvidia-container-cli path = $NODE/bin/nvidia-container-cli" | cat "$SETTINGS" - >"$HOME/settings"
      mount --bind "$HOME/settings" "$SETTINGS")sh",
      small_dgx(), Words{"--gpu-flag", "both", "--runtime-arg=--writable"} + with_one_teardown);
  ASSERT_THAT(writable, Passes());
  EXPECT_EQ(writable.statuses("teardown.", "nvccli"), "pass");
}

TEST_F(Containers, AMissingImage) {
  const auto outcome = launch({"--image", folder() / "absent.sif"});
  EXPECT_THAT(outcome, EndsWith(1, "container.image-missing"));
  EXPECT_THAT(outcome.first_finding().at("evidence").at(0).at("text"), HasSubstr("absent.sif"));
  expect_valid_json_report();
}

TEST_F(Containers, ALibcThatIsTooOldOrAbsent) {
  const fs::path image = own_image();
  // The real loader then complains as it does of an older glibc.
  auto libc = read_file(image / "usr/lib64/libc.so.6").value_or("");
  libc.replace(libc.find("GLIBC_2.27"), 10, "GLIBC_2.2x");
  write(image / "usr/lib64/libc.so.6", libc);
  EXPECT_THAT(launch({"--image", image}), EndsWith(1, "container.glibc-mismatch"));

  for (const auto& file : list_folder(image / "usr/lib64").value_or(std::vector<fs::path>{}))
    fs::remove(file);
  EXPECT_THAT(launch({"--image", image}), EndsWith(1, "container.glibc-mismatch"));
}

TEST_F(Containers, AnUnavailableNvccliFailsBothButOnlyWarnsInAuto) {
  const std::string removal = "rm $NODE/bin/nvidia-container-cli";
  const auto node = small_dgx();
  const auto both = quick_after(removal, node, {"--gpu-flag", "both", "--only", "runtime"});
  ASSERT_THAT(both, EndsWith(1, "container.nvccli-missing"));
  EXPECT_EQ(both.first_finding().at("action"), "fix-config");

  const auto automatic = quick_after(removal, node, {"--gpu-flag", "auto", "--only", "runtime"});
  ASSERT_THAT(automatic, Passes());
  EXPECT_EQ(automatic.codes("warning"), Words{"container.nvccli-missing"});
  EXPECT_EQ(automatic.statuses("", "nvccli"), "skip");
  EXPECT_EQ(automatic.report.at("recommendation").at("flag"), "--nv");
}

TEST_F(Containers, ARefusedNvccli) {
  environment["NVIDIA_DRIVER_CAPABILITIES"] = "all";
  EXPECT_THAT(launch({"--gpu-flag", "nvccli"}), EndsWith(1, "container.nvccli-refused"));
}

TEST_F(Containers, AutoStillFailsAModeThatStartedAndRecommendsTheOther) {
  const auto outcome = launch({"--gpu-flag", "auto", "--fault", "kernel-wrong:gpu=0,mode=nvccli"});
  EXPECT_EQ(outcome.codes(), (Words{"hardware.compute", "container.modes-differ"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.report.at("recommendation").at("flag"), "--nv");
}

TEST_F(Containers, TwoFlagsThatTheSiteMakesOneMode) {
  const auto settings =
      read_file(fs::path{apptainer}.parent_path() / "../etc/apptainer/apptainer.conf").value_or("");
  const auto merged =
      write("apptainer.conf", settings.substr(0, settings.find("\nuse nvidia-container-cli")) +
                                  "\nuse nvidia-container-cli = yes\n");
  put_on_path("apptainer", fmt::format("exec '{}' --config '{}' \"$@\"", apptainer, merged));
  const auto outcome = launch({"--gpu-flag", "both"});
  EXPECT_THAT(outcome, EndsWith(3, "container.modes-differ"));
  EXPECT_EQ(outcome.statuses("runtime.", "nv"), "inconclusive");
  EXPECT_EQ(outcome.statuses("runtime.", "nvccli"), "pass");
}

TEST_F(Containers, AMaskLostToCleanenv) {
  environment["CUDA_VISIBLE_DEVICES"] = "1";
  // A context on the GPU outside the mask would crash.
  const Words options{"--gpu-flag", "both", "--runtime-arg", "--cleanenv", "--fault", "driver-crash:gpu=1"};
  const auto outcome = launch(options);
  ASSERT_EQ(outcome.codes(), Words{"visibility.more-than-allocated"});
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("--cleanenv"));

  environment["APPTAINERENV_CUDA_VISIBLE_DEVICES"] = "1";
  EXPECT_THAT(launch(options), Passes());
}

TEST_F(Containers, ContainedNvccliExposesOnlyWhatIsNamed) {
  const Words options{"--gpu-flag", "both", "--runtime-arg=--containall"};
  const auto outcome = launch(options);
  ASSERT_EQ(outcome.codes(), Words{"visibility.no-device"});
  EXPECT_THAT(outcome.first_finding().at("remedy"), HasSubstr("NVIDIA_VISIBLE_DEVICES"));
  EXPECT_EQ(outcome.statuses("runtime.", "nv"), "pass");

  environment["NVIDIA_VISIBLE_DEVICES"] = "0";
  EXPECT_THAT(launch(options), EndsWith(1, "visibility.fewer-than-allocated"));
  environment["NVIDIA_VISIBLE_DEVICES"] = "all";
  EXPECT_THAT(quick(small_dgx(), options + Words{"--only", "nccl", "--only", "*/all_reduce"}), Passes());
}

TEST_F(Containers, NvStartsEvenIfTheLoaderCacheLacksTheDriver) {
  put_on_path("ldconfig.real", "echo '0 libs found in cache'");
  EXPECT_THAT(launch({"--gpu-flag", "nv"}), EndsWith(1, "container.libraries-not-injected"));
}

TEST_F(Containers, AWrapperThatSwallowsSignals) {
  put_on_path("apptainer", fmt::format("trap : INT TERM; '{}' \"$@\"", apptainer));
  const auto outcome = quick("single-h100", {"--gpu-flag", "nv", "--only", "teardown", "--timeout", "4"});
  ASSERT_EQ(outcome.codes(), Words{"teardown.signal-ignored"});
  EXPECT_EQ(outcome.first_finding().at("subject").at("mode"), "nv");
}

TEST_F(Containers, AJobThatOutlivesSigkillOfItsLauncherOnlyWarns) {
  put_on_path("apptainer", fmt::format("'{}' \"$@\"; exit", apptainer));
  const auto outcome =
      run({"--simulate", "single-h100", "--gpu-flag", "nv", "--only", "teardown.sigkill/kernel"});
  ASSERT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.codes("warning"), Words{"teardown.leftover-process"});
  EXPECT_EQ(outcome.first_finding().at("subject").at("mode"), "nv");
}

TEST_F(Containers, ARuntimeThatIsBrokenOrHangs) {
  EXPECT_THAT(launch({"--gpu-flag", "nv", "--runtime-arg=--no-such-option"}),
              EndsWith(1, "container.cannot-start"));
  put_on_path("apptainer", "echo 'module not loaded' >&2; exit 255");
  EXPECT_THAT(launch({"--gpu-flag", "auto"}), EndsWith(1, "container.cannot-start"));
  put_on_path("apptainer", fmt::format("case $* in *exec*) sleep 100;; esac; exec '{}' \"$@\"", apptainer));
  EXPECT_THAT(launch({"--gpu-flag", "nv", "--timeout", "3"}), EndsWith(1, "container.cannot-start"));
}

TEST_F(Containers, TheImagesOwnNcclComesBeforeOurs) {
  const fs::path image = own_image();
  const Words options{"--image", image, "--gpu-flag", "nv", "--only", "nccl.all_reduce"};
  const auto library_used = [&] {
    return quick(small_dgx(), options).checks("nccl.", "nv").at(0).at("reason").get<std::string>();
  };
  EXPECT_THAT(library_used(), HasSubstr("from /.gpuvet/nccl/libnccl.so.2"));

  const auto wheel = image / "usr/lib64/python3.11/site-packages/nvidia/nccl/lib";
  fs::create_directories(wheel);
  fs::create_directory_symlink("lib64", image / "usr/lib");
  fs::copy(build_folder / "lib/gpuvet/simulator/libnccl.so.2", wheel);
  write_script(image / "usr/bin/python3", "");
  EXPECT_THAT(library_used(), HasSubstr("site-packages/nvidia/nccl"));

  fs::copy(build_folder / "lib/gpuvet/simulator/libnccl.so.2", image / "usr/lib64");
  EXPECT_THAT(library_used(), HasSubstr("from /usr/lib64/libnccl.so.2"));
}

TEST_F(Containers, ARealNcclThatCannotRunOnThisDriverIsTheJobsFault) {
  const auto real = fs::canonical(build_folder / "lib/gpuvet/nccl/libnccl.so.2").string();
  const auto outcome = quick(small_dgx(), {"--gpu-flag", "nv", "--only", "nccl",
                                           "--runtime-arg=--bind=" + real + ":/usr/lib64/libnccl.so.2",
                                           "--runtime-arg=--env=NCCL_DEBUG=VERSION"});
  ASSERT_THAT(outcome, EndsWith(1, "nccl.library-unusable"));
  EXPECT_EQ(outcome.first_finding().at("action"), "fix-job");
  EXPECT_THAT(outcome.first_finding().at("evidence").at(0).at("text"), HasSubstr("NCCL WARN"));
}

TEST_F(Containers, SimulationChangesNothingOutsideItsFolder) {
  const auto before = std::tuple{read_file("/etc/ld.so.cache"), read_file("/var/cache/ldconfig/aux-cache"),
                                 read_file("/proc/self/mountinfo")};
  EXPECT_THAT(launch({"--gpu-flag", "both"}), Passes());
  EXPECT_TRUE(before == std::tuple(read_file("/etc/ld.so.cache"), read_file("/var/cache/ldconfig/aux-cache"),
                                   read_file("/proc/self/mountinfo")));
  EXPECT_TRUE(fs::is_empty(folder() / "home"));
}

class OrdinaryUser : public Containers {
 protected:
  Outcome as_user(const Words& options) {
    return execute(as_ordinary_user() + Words{"run", "--simulate", small_dgx(), "--out", out()} + options);
  }
};

TEST_F(OrdinaryUser, FindsALeftover) {
  EXPECT_THAT(as_user({"--gpu-flag", "nv", "--fault", "leftover-process:gpu=1", "--only", "runtime"}),
              EndsWith(1, "teardown.leftover-process"));
}

TEST_F(OrdinaryUser, KilledRuntimesLeaveNoUnpackedImage) {
  const auto outcome =
      as_user({"--image", build_sif(), "--runtime-arg=--unsquash", "--only", "teardown.sigkill/idle"});
  ASSERT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("teardown.", "nvccli"), "pass");
}

TEST_F(OrdinaryUser, IsToldWhichSettingOfAHardenedSiteStopsTheContainer) {
  const auto usual = read_file(fs::path{apptainer}.parent_path() / "../etc/apptainer/apptainer.conf").value();
  for (const auto& [setting, advice] : Environment{{"allow container dir = no", "--image"},
                                                   {"limit container paths = /usr/share", "--image"},
                                                   {"user bind control = no", "IMAGE gpuvet run"}}) {
    const auto key = setting.substr(0, setting.find(" ="));
    const auto others =
        filtered(split(usual, '\n'), [&](const std::string& line) { return !line.starts_with(key); });
    environment["APPTAINER_CONFIG_FILE"] =
        write("apptainer.conf", fmt::format("{}\n{}\n", fmt::join(others, "\n"), setting));
    const auto outcome = as_user({"--gpu-flag", "nv", "--only", "container"});
    ASSERT_THAT(outcome, EndsWith(1, "container.cannot-start")) << setting;
    EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr(key));
    EXPECT_THAT(outcome.first_finding().at("remedy"), HasSubstr(advice));
  }
}

TEST_F(OrdinaryUser, IsRefusedNvccliOnAnImageThatTheyCannotWrite) {
  const fs::path image = own_image();
  fs::permissions(image / "usr/bin", fs::perms::owner_write, fs::perm_options::remove);
  const auto outcome = as_user({"--image", image, "--gpu-flag", "both", "--only", "runtime"});
  // Whoever owns the image is root inside the user namespace, and may write all the same.
  if (geteuid() == 0) {
    EXPECT_THAT(outcome, EndsWith(1, "container.nvccli-refused"));
  }
  EXPECT_EQ(outcome.statuses("runtime.", "nv"), "pass");
}

}  // namespace
}  // namespace gpuvet::test
