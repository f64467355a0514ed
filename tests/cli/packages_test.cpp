// The .deb and the .rpm, with the real dpkg and rpm, in a root of the test's own.
#include "harness/base/version.hpp"
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

class Packages : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    const auto rpm_tools = source_folder / ".toolchain/rpm/bin";
    if (!variable("CI") && (!path_exists(rpm_tools) || !find_program("dpkg")))
      GTEST_SKIP() << "this needs dpkg, and the rpm that `make test` installs";
    environment.insert({{"RPM_TOOLS", rpm_tools},
                        {"CPACK", GPUVET_CPACK},
                        {"GPUVET_NCCL", "no"},
                        {"NODE", tiny("dgx-a100", 2)}});
  }

  static std::string with_functions(const std::string& story) {
    return fmt::format(". {}\n{}", shell_line({source_folder / "tests/cli/packages.sh"}), story);
  }

  void tell(const std::string& story) {
    const auto outcome =
        execute({"env", "--chdir", folder(), "bash", write("life.sh", with_functions(story))});
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }

  /// `commands` defines `format`, and the functions `put FOLDER`, `release` and `remove`.
  void expect_whole_life(const std::string& commands) {
    ASSERT_NO_FATAL_FAILURE(tell("make_root\n" + commands + R"sh(
      # A builder's umask must not reach the nodes.
      (umask 077 && pack $format first)
      (umask 002 && pack $format second -D CPACK_DEBIAN_PACKAGE_RELEASE=2 -D CPACK_RPM_PACKAGE_RELEASE=2)
      echo ClusterName=lab >root/etc/slurm/slurm.conf
      sites_files >before
      put first
      sites_files | diff before -
      odd_files() { find root/usr ! -type l \( -perm /022 -o ! -perm -004 -o ! -user root \) >>odd; }
      odd_files
      (cd root && find usr ! -type d) >installed
      dead_links >dead
      libraries_without_licence >unlicensed

      install -D -m 644 /dev/stdin root/etc/gpuvet/site.toml <<<$'[[node]]\ngpus = 2\n[[waiver]]\ncode = "hardware.ecc-uncorrectable"\nuntil = 2099-01-01\nreason = "RMA"'
      on_installed_node gpuvet run --simulate "$NODE" --level quick --out out
      on_installed_node gpuvet simulate "$NODE" --fault ecc:gpu=0 -- env SLURM_JOB_ID=1 SLURM_JOB_GPUS=0,1 sh -ec 'for hook in prolog epilog health; do /usr/share/gpuvet/sbatch/hooks/$hook; done'
      sites_files >kept
      release >releases
      put second
      release >>releases
      odd_files
      sites_files | diff kept -
      on_installed_node gpuvet --version >version
      remove
      sites_files | diff kept -
      find root -path 'root/usr/*gpuvet*' >left
    )sh"));
    EXPECT_THAT(split(text_of("installed"), '\n'),
                testing::IsSupersetOf({"usr/bin/gpuvet", "usr/share/gpuvet/sbatch/hooks/prolog",
                                       "usr/share/gpuvet/alerts.yml", "usr/share/man/man1/gpuvet.1",
                                       "usr/share/bash-completion/completions/gpuvet",
                                       "usr/share/doc/gpuvet/docs/install.md"}));
    EXPECT_EQ(text_of("odd"), "");
    EXPECT_EQ(text_of("dead"), "");
    if (path_exists(build_folder / "licenses")) {
      EXPECT_EQ(text_of("unlicensed"), "");
    }
    EXPECT_EQ(json::parse(text_of("out/report.json")).at("verdict"), "pass");
    EXPECT_THAT(text_of("kept"), HasSubstr("var/lib/gpuvet/health.json"));
    EXPECT_EQ(text_of("releases"), fmt::format("{0}-1\n{0}-2\n", gpuvet_version));
    EXPECT_THAT(text_of("version"), HasSubstr(std::string{gpuvet_version}));
    EXPECT_EQ(text_of("left"), "");
  }
};

TEST_F(Packages, TheDebIsInstalledUpgradedAndRemoved) {
  expect_whole_life(R"sh(
    format=DEB
    put() { dpkg --install "$1"/*.deb; dpkg-deb --ctrl-tarfile "$1"/*.deb | tar -t | sort | xargs >control; }
    release() { dpkg-query --root="$root" --show --showformat='${Version}\n' gpuvet; }
    remove() { dpkg --status gpuvet >status; dpkg --purge gpuvet; }
  )sh");
  // No script runs when it is installed.
  EXPECT_EQ(text_of("control"), "./control ./md5sums\n");
  EXPECT_THAT(text_of("status"), testing::ContainsRegex("Depends: libc6 .>= 2[.][0-9]+.\n"));
}

TEST_F(Packages, TheRpmIsInstalledUpgradedAndRemoved) {
  expect_whole_life(R"sh(
    format=RPM
    # This root has no package of glibc, which must be all that rpm misses.
    put() { rpm --upgrade --test "$1"/*.rpm 2>missed || rpm --upgrade --nodeps "$1"/*.rpm; }
    release() { rpm --query --queryformat '%{VERSION}-%{RELEASE}\n' gpuvet; }
    remove() { rpm --query --provides gpuvet >provided; rpm --query --scripts gpuvet >scripts; rpm --erase gpuvet; }
  )sh");
  EXPECT_THAT(text_of("missed"), testing::MatchesRegex("[^\t]*\tglibc >= 2[.][0-9]+ is needed by [^\n]*\n"));
  EXPECT_THAT(text_of("provided"), Not(HasSubstr(".so")));
  EXPECT_EQ(text_of("scripts"), "");
}

/// What stands between the fences of the first section's blocks.
Words blocks_of_first_screen() {
  const auto page = read_file(source_folder / "docs/install.md").value_or("");
  Words blocks;
  bool is_inside = false;
  for (const auto& line : split(page.substr(0, page.find("\n## ", page.find("```"))), '\n')) {
    if (line.starts_with("```")) {
      is_inside = !is_inside;
      if (is_inside) blocks.emplace_back();
    } else if (is_inside) {
      blocks.back() += line + '\n';
    }
  }
  return blocks;
}

TEST_F(Packages, TheManualsFirstScreenGivesHooksThatDrainAndResumeANode) {
  const auto blocks = blocks_of_first_screen();
  ASSERT_EQ(blocks.size(), 3);
  write("install.sh", blocks[0]);
  write("lines.conf", blocks[1]);
  write("look.sh", blocks[2]);
  // A real node has its driver whatever the environment says. Here the node's shell points at it.
  write_script("give-driver", R"sh(set -e
    own=$GPUVET_CLUSTER/$SLURMD_NODENAME
    cp /bin/sh "$own/sh"
    printf '%s\n' '#!/bin/bash' ". $own/driver" "export SLURMD_NODENAME=$SLURMD_NODENAME" "exec $own/sh \"\$@\"" >"$own/shell"
    chmod +x "$own/shell"
    mount --bind "$own/shell" /bin/sh
    mount --bind "$GPUVET_CLUSTER" /etc/slurm)sh");
  const auto story =
      write("story", fmt::format(". {}\n", shell_line({source_folder / "tests/support/cluster.sh"})) +
                         with_functions(R"sh(
    on-node n1 ./give-driver
    PATH=$GPUVET_CLUSTER/bin:/usr/bin:/usr/sbin:/sbin
    sudo() { "$@"; }
    . ./install.sh
    sed -i '/^\(Prolog\|Epilog\|SchedulerParameters\)=/d' "$SLURM_CONF"
    sed 's/nohold/batch_sched_delay=0,sched_interval=1,&/' lines.conf >>"$SLURM_CONF"
    . ./look.sh >screen
    command -v gpuvet >program

    # A GPU of n1 asks for a reset, and then gets it.
    become() { on-node n1 sh -c 'cp "$0" "$GPUVET_SIMULATED_NODE/new" && cd "$GPUVET_SIMULATED_NODE" && mv new state' "$1"; }
    on-node n1 sh -c 'cp "$GPUVET_SIMULATED_NODE/state" sound'
    SLURMD_NODENAME=n1 gpuvet simulate "$NODE" --fault reset-required:gpu=1 -- sh -c 'cp "$GPUVET_SIMULATED_NODE/state" broken'
    become broken
    sbatch --no-requeue --gres=gpu:2 --wrap 'touch started'
    await node_is n1 drained
    record by_prolog node_states
    # As slurmd would, five minutes later.
    on-node n1 env -i "$(sed -n 's/^HealthCheckProgram=//p' "$SLURM_CONF")" || true
    record drained gpuvet status --json
    become sound
    sed -i s/Interval=300/Interval=3/ "$SLURM_CONF" && scontrol reconfigure
    await node_is n1 idle
    srun --gres=gpu:2 true
    record resumed gpuvet status --json
  )sh"));
  // What dpkg writes under root/usr, the cluster sees in /usr.
  ASSERT_NO_FATAL_FAILURE(tell(fmt::format(R"sh(
    make_root && pack DEB . && mkdir upper work
    unshare --mount sh -ec 'mount -t overlay -o lowerdir=/usr,upperdir=upper,workdir=work image root/usr
      mount --bind root/usr /usr
      exec "$0" "$NODE" -- bash "$1"' {}
  )sh",
                                           shell_line({source_folder / "scripts/test-cluster", story}))));
  EXPECT_EQ(text_of("program"), "/usr/bin/gpuvet\n");
  EXPECT_THAT(text_of("screen"), HasSubstr("hooks are in place: Prolog, Epilog, HealthCheckProgram"));
  EXPECT_THAT(text_of("screen"), HasSubstr("1 of 1 node in service"));
  EXPECT_THAT(recorded("by_prolog").out, HasSubstr("Prolog error"));
  EXPECT_FALSE(path_exists(folder() / "started"));
  const auto drained = json::parse(recorded("drained").out).at("nodes");
  EXPECT_EQ(drained.at(0).at("in_service"), false);
  EXPECT_EQ(drained.at(0).at("faults").at(0).at("code"), "hardware.reset-required");
  EXPECT_EQ(json::parse(recorded("resumed").out).at("nodes").at(0).at("faults"), json::array());
}

class WidePackages : public Packages {};

TEST_F(WidePackages, NcclIsAPackageOfItsOwn) {
  environment["GPUVET_NCCL"] = "yes";
  ASSERT_NO_FATAL_FAILURE(tell(R"sh(
    make_root
    nccl=usr/lib/gpuvet/nccl/libnccl.so.2
    pack DEB debs && rm -r debs/_CPack_Packages
    dpkg --install debs/gpuvet_*.deb
    test ! -e root/$nccl
    dpkg --install debs/gpuvet-nccl_*.deb
    cmp root/$nccl "$GPUVET_BUILD/${nccl#usr/}"
    grep -q NVIDIA root/usr/share/doc/gpuvet-nccl/LICENSE.txt
    dpkg --purge gpuvet-nccl gpuvet && rm -r debs

    pack RPM rpms && rm -r rpms/_CPack_Packages
    rpm --upgrade --nodeps rpms/gpuvet-[0-9]*.rpm
    test ! -e root/$nccl
    rpm --upgrade rpms/gpuvet-nccl-*.rpm
    cmp root/$nccl "$GPUVET_BUILD/${nccl#usr/}"
    grep -q NVIDIA root/usr/share/doc/gpuvet-nccl/LICENSE.txt
    rpm --erase gpuvet-nccl gpuvet
    find root -path 'root/usr/*gpuvet*' >left
  )sh"));
  EXPECT_EQ(text_of("left"), "");
}

}  // namespace
}  // namespace gpuvet::test
