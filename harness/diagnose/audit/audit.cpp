// Gathers the facts, from this machine or from a copy, and runs the checks.
#include "harness/diagnose/audit/audit.hpp"

#include <set>

#include "harness/base/pattern.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/process/proc.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/diagnose/audit/container_checks.hpp"
#include "harness/diagnose/audit/slurm_checks.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/topology.hpp"
#include "harness/observe/kernel_view.hpp"
#include "harness/observe/pci_topology.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_for_a_program = 10;

std::optional<Release> release_in(const std::string& text) {
  static const Pattern number{R"((?:^|[\s-])v?(\d{1,2})(?:\.(\d{1,2}|x))?(?:\.(\d{1,2}|x))?(?:$|[\s,~+-]))"};
  std::array<std::string, 3> parts;
  if (!number.in(text, parts.data(), &parts[1], &parts[2])) return std::nullopt;
  return Release{std::stoi(parts[0]), parse_integer<int>(parts[1]).value_or(99),
                 parse_integer<int>(parts[2]).value_or(99)};
}

std::optional<Release> release_given(const std::string& text, const char* option) {
  if (!text.empty() && !release_in(text))
    throw UsageError{fmt::format("{} '{}' is not a version such as 24.11.5 or 1.7", option, text)};
  return release_in(text);
}

/// An option's value on the command line of a running daemon.
std::string daemons_option(const std::string& daemon, const std::vector<std::string>& names) {
  for (const auto& process : all_processes()) {
    if (process.name != daemon) continue;
    const auto words = split(read_file(proc_folder(process.pid) / "cmdline").value_or(""), '\0');
    for (std::size_t place = 0; place + 1 < words.size(); ++place) {
      const auto equals = words[place].find('=');
      if (has(names, words[place].substr(0, equals)))
        return equals == std::string::npos ? words[place + 1] : words[place].substr(equals + 1);
    }
  }
  return {};
}

class Auditor {
 public:
  Auditor(const AuditOptions& options, Interruption& interruption)
      : options_{options},
        interruption_{interruption},
        tree_{options.root.empty() ? "/" : fs::weakly_canonical(fs::absolute(options.root))} {
    if (!list_folder(tree_.root))
      throw UsageError{fmt::format("--root '{}' is no folder that can be read", options.root)};
  }

  Report run() {
    const auto containers = container_facts();
    audit_slurm();
    for (const auto& [name, check] : {std::pair{"container.containerd", &audit_containerd},
                                      {"container.docker", &audit_docker},
                                      {"container.cdi", &audit_cdi},
                                      {"container.apptainer", &audit_apptainer},
                                      {"container.singularity", &audit_singularity}})
      perform(name, [&, audit = check](AuditOutcome& outcome) { audit(containers, outcome); });

    report_.node = options_.node.empty() && tree_.is_live() ? node_name() : options_.node;
    for (const auto& check : report_.checks) append(report_.findings, check.findings);
    std::ranges::stable_sort(report_.findings, {}, &Finding::severity);
    report_.interrupted_by = interruption_.signal();
    give_verdict(report_);
    return report_;
  }

 private:
  void perform(const std::string& name, const std::function<void(AuditOutcome&)>& check) {
    AuditOutcome outcome{name};
    try {
      check(outcome);
    } catch (const UsageError& error) {
      outcome.cannot_tell(error.what());
    }
    report_.checks.push_back(outcome.result());
  }

  /// Empty in a copy, or if the program is missing or fails.
  [[nodiscard]] std::string output_of(const std::string& name,
                                      const std::vector<std::string>& arguments = {}) const {
    const auto program = tree_.is_live() ? find_program(name) : std::nullopt;
    if (!program) return {};
    Command command{.words = {*program}};
    append(command.words, arguments);
    command.environment["LC_ALL"] = "C";
    const auto finished = run_to_end(command, deadline_in(seconds_for_a_program), interruption_.descriptor());
    return finished.is_success() ? finished.output : "";
  }

  [[nodiscard]] std::optional<std::vector<PciGpu>> gpus_on_bus() const {
    const HostPaths paths{tree_.root};
    const auto devices = list_folder(paths.pci_devices());
    // A copy of the links without their targets shows nothing.
    const auto is_readable = [](const fs::path& device) {
      return read_file(device / "vendor", 16) &&
             (read_file(device / "class", 16) || !contains(*read_file(device / "vendor", 16), "10de"));
    };
    if (!devices || !std::ranges::all_of(*devices, is_readable)) return std::nullopt;
    return read_kernel_view(paths).gpus;
  }

  [[nodiscard]] ContainerFacts container_facts() const {
    ContainerFacts facts{
        .tree = tree_,
        .has_slurm = find_slurm_conf(tree_).has_value(),
        .containerd_release = release_given(options_.containerd_version, "--containerd-version"),
        .docker_release = release_given(options_.docker_version, "--docker-version")};
    if (const auto gpus = gpus_on_bus()) facts.has_gpu = !gpus->empty();
    if (!tree_.is_live()) return facts;
    if (!facts.containerd_release)
      facts.containerd_release = release_in(output_of("containerd", {"--version"}));
    if (!facts.docker_release) facts.docker_release = release_in(output_of("dockerd", {"--version"}));
    facts.containerd_config = daemons_option("containerd", {"--config", "-c"});
    facts.docker_config = daemons_option("dockerd", {"--config-file"});
    facts.docker_runtime = daemons_option("dockerd", {"--default-runtime"});
    return facts;
  }

  /// The files of --topology, and those at the top of a copy that are named after the commands.
  [[nodiscard]] NodeLayout saved_layout() const {
    static const Pattern named_so{"^(?:lscpu|slurmd|scontrol|topology)"};
    NodeLayout layout;
    for (const auto& file : tree_.is_live() ? std::vector<fs::path>{}
                                            : list_folder(tree_.root).value_or(std::vector<fs::path>{})) {
      if (named_so.in(file.filename().string()) && fs::is_regular_file(file))
        add_saved_output(layout, FileTree{}.read(file), file, options_.node);
    }
    for (const auto& file : options_.topology_files) {
      if (!add_saved_output(layout, FileTree{}.read(file), file, options_.node))
        throw UsageError{fmt::format(
            "--topology '{}' is not the output of lscpu, `slurmd -C`, `slurmd -G` or `scontrol show node`",
            file)};
    }
    if (std::set(layout.names.begin(), layout.names.end()).size() > 1)
      throw UsageError{"the saved topology has several nodes; choose one with --node"};
    return layout;
  }

  /// What the tree itself shows of the node.
  void look_at_node(SlurmFacts& facts) const {
    if (!facts.layout.hardware) add_saved_output(facts.layout, output_of("lscpu"), "lscpu", "");
    if (const auto gpus = gpus_on_bus(); gpus && !gpus->empty())
      facts.layout.numa_of_gpus =
          mapped(*gpus, [&](const PciGpu& gpu) { return numa_node_of({.pci = gpu.pci}, {tree_.root}); });
    if (const auto files = list_folder(tree_.locate("/dev")); files && (tree_.is_live() || !files->empty()))
      facts.device_files = mapped(*files, [](const fs::path& file) { return file.filename().string(); });
  }

  [[nodiscard]] SlurmFacts slurm_facts(const fs::path& slurm_conf, const NodeLayout& saved) const {
    const auto named = options_.node.empty() && !saved.names.empty() ? saved.names.front() : options_.node;
    SlurmFacts facts{
        read_slurm_setup(slurm_conf, tree_, named.empty() && tree_.is_live() ? node_name() : named), saved};
    const bool is_this_node =
        tree_.is_live() && facts.setup.knows_node && (named.empty() || named == node_name());
    // On a login node or the controller, all nodes count.
    if (named.empty() && tree_.is_live() && !is_this_node)
      facts.setup = read_slurm_setup(slurm_conf, tree_, "");
    if (!named.empty() && !facts.setup.knows_node)
      throw UsageError{fmt::format("{} has no node '{}'", slurm_conf.string(), named)};
    if (facts.setup.groups.size() > 1 && (saved.hardware || saved.gpus))
      throw UsageError{
          "the GPU nodes differ, and the saved topology names none; say with --node whose it is"};
    if (is_this_node || (!tree_.is_live() && facts.setup.groups.size() == 1)) look_at_node(facts);

    const auto plugin = facts.setup.cgroup_setting("cgroupplugin");
    if (tree_.may_have("/sys/fs/cgroup/cpuset") && (is_this_node || !tree_.is_live()))
      facts.cgroup_version = 1;
    if (tree_.may_have("/sys/fs/cgroup/cgroup.controllers") && (is_this_node || !tree_.is_live()))
      facts.cgroup_version = 2;
    if (plugin.ends_with("v1") || plugin.ends_with("v2")) facts.cgroup_version = plugin.back() - '0';
    return facts;
  }

  void audit_slurm() {
    const auto given = release_given(options_.slurm_version, "--slurm-version");
    const auto saved = saved_layout();
    const auto slurm_conf = find_slurm_conf(tree_);
    std::optional<SlurmFacts> facts;
    perform("scheduler.files", [&](AuditOutcome& outcome) {
      if (!slurm_conf) return outcome.skip("there is no slurm.conf");
      facts = slurm_facts(*slurm_conf, saved);
      facts->release = given ? given
                             : release_in(saved.slurm_version.empty() ? output_of("sinfo", {"--version"})
                                                                      : saved.slurm_version);
      for (const auto& defect : facts->setup.defects) outcome.fail(defect);
      if (facts->setup.groups.empty()) return outcome.skip("no node in question has GPUs in Slurm's files");
      const auto& release = facts->release;
      outcome.note(fmt::format("{}, judged {}", slurm_conf->string(),
                               release ? fmt::format("for Slurm {}.{:02}", (*release)[0], (*release)[1])
                                       : "for Slurm 24.11, since no version is known"));
    });
    if (!facts || facts->setup.groups.empty()) return;
    for (const auto& [name, check] : {std::pair{"scheduler.gres_counts", &audit_gres_counts},
                                      {"scheduler.gres_cores", &audit_gres_cores},
                                      {"scheduler.isolation", &audit_device_isolation},
                                      {"teardown.process_tracking", &audit_process_tracking},
                                      {"teardown.kill_timeouts", &audit_kill_timeouts}})
      perform(name, [&, audit = check](AuditOutcome& outcome) { audit(*facts, outcome); });
  }

  const AuditOptions& options_;
  Interruption& interruption_;
  FileTree tree_;
  Report report_;
};

}  // namespace

Report audit(const AuditOptions& options, Interruption& interruption) {
  return Auditor{options, interruption}.run();
}

}  // namespace gpuvet
