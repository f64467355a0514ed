// Gathers the facts, from this machine or from a copy, and runs the checks.
#include "harness/diagnose/audit/audit.hpp"

#include <fmt/ranges.h>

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

/// Any user can give a process that name, and a daemon in a container has other files than ours.
bool is_this_machines_daemon(const Process& process, const std::string& daemon) {
  if (process.name != daemon || real_uid_of(process.pid) != 0U) return false;
  // Only root may follow these two links.
  std::error_code hidden;
  const auto program = fs::read_symlink(proc_folder(process.pid) / "exe", hidden);
  if (hidden) return true;
  return program.filename().string().starts_with(daemon) &&
         fs::equivalent(proc_folder(process.pid) / "root", "/", hidden);
}

/// An option's value on the command line of a running daemon.
std::string daemons_option(const std::string& daemon, const std::vector<std::string>& names) {
  for (const auto& process : all_processes()) {
    if (!is_this_machines_daemon(process, daemon)) continue;
    const auto words = split(read_file(proc_folder(process.pid) / "cmdline").value_or(""), '\0');
    for (std::size_t place = 0; place + 1 < words.size(); ++place) {
      const auto equals = words[place].find('=');
      if (has(names, words[place].substr(0, equals)))
        return equals == std::string::npos ? words[place + 1] : words[place].substr(equals + 1);
    }
  }
  return {};
}

std::vector<std::string> not_checked_in(const SlurmFacts& facts) {
  std::vector<std::string> parts{"misspelt keys in slurm.conf, and its settings that are not about GPUs"};
  if (!facts.release) parts.emplace_back("the rules of another Slurm than 24.11");
  if (!facts.setup.groups.empty() && !facts.layout.gpus && !facts.layout.numa_of_gpus)
    parts.emplace_back("whether the nodes have the GPUs that Slurm's files name");
  return parts;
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
      perform(name, [&, audit = check](Judgement& verdict) { audit(containers, verdict); });

    report_.node = options_.node.empty() && tree_.is_live() ? node_name() : options_.node;
    for (const auto& check : report_.checks) append(report_.findings, check.findings);
    std::ranges::stable_sort(report_.findings, {}, &Finding::severity);
    report_.interrupted_by = interruption_.signal();
    give_verdict(report_);
    if (report_.verdict == Status::pass)
      report_.reason += fmt::format(". Not checked: {}", fmt::join(not_checked(), "; "));
    return report_;
  }

 private:
  void perform(const std::string& name, const std::function<void(Judgement&)>& check) {
    Judgement verdict;
    try {
      check(verdict);
    } catch (const UsageError& error) {
      verdict.cannot_tell(error.what());
    }
    auto& result = report_.checks.emplace_back(verdict.result());
    result.name = name;
    // A check's note says that all is well, which a warning belies.
    if (result.status == Status::pass && !result.findings.empty())
      result.reason = result.findings.front().message;
  }

  [[nodiscard]] std::vector<std::string> not_checked() const {
    auto parts = not_checked_of_slurm_;
    const auto skipped =
        filtered(report_.checks, [](const CheckResult& check) { return check.status == Status::skip; });
    if (!skipped.empty())
      parts.push_back(fmt::to_string(fmt::join(mapped(skipped, &CheckResult::name), ", ")));
    parts.emplace_back("whether the GPUs work and a container starts, which `gpuvet run` tests");
    return parts;
  }

  /// Empty in a copy, or if the program is missing or fails.
  [[nodiscard]] std::string output_of(const std::string& name, const std::vector<std::string>& arguments = {},
                                      const Environment& variables = {}) const {
    const auto program = tree_.is_live() ? find_program(name) : std::nullopt;
    if (!program) return {};
    Command command{.words = {*program}};
    append(command.words, arguments);
    command.environment["LC_ALL"] = "C";
    for (const auto& [key, value] : variables) command.environment[key] = value;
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

  /// A module may put a runtime under any prefix.
  [[nodiscard]] std::map<std::string, InstallFolders> installs_on_path() const {
    std::map<std::string, InstallFolders> installs;
    for (const char* program : {"apptainer", "singularity"}) {
      // With a home that cannot be written, the runtime makes no folder there.
      const auto settings =
          output_of(program, {"buildcfg"},
                    {{"APPTAINER_CONFIGDIR", "/dev/null/none"}, {"SINGULARITY_CONFIGDIR", "/dev/null/none"}});
      const fs::path folder = value_after(settings, "SYSCONFDIR=").value_or("");
      if (!folder.is_absolute()) continue;
      // Apptainer installs a `singularity` link.
      const char* product =
          value_after(settings, "PACKAGE_NAME=") == "apptainer" ? "apptainer" : "singularity";
      installs.try_emplace(product,
                           InstallFolders{folder, value_after(settings, "LIBEXECDIR=").value_or("")});
    }
    return installs;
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
    facts.installs = installs_on_path();
    facts.has_container_cli = find_program("nvidia-container-cli") ||
                              path_exists("/usr/bin/nvidia-container-cli") ||
                              path_exists("/usr/local/bin/nvidia-container-cli");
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
    facts.is_this_node = is_this_node;
    // On a login node or the controller, all nodes count.
    if (named.empty() && tree_.is_live() && !is_this_node)
      facts.setup = read_slurm_setup(slurm_conf, tree_, "");
    if (!named.empty() && !facts.setup.knows_node)
      throw UsageError{fmt::format("{} has no node '{}'", slurm_conf.string(), named)};
    if (facts.setup.groups.size() > 1 && (saved.hardware || saved.gpus))
      throw UsageError{
          "the GPU nodes differ, and the saved topology names none; say with --node whose it is"};
    if (is_this_node || (!tree_.is_live() && facts.setup.groups.size() == 1)) look_at_node(facts);
    const bool is_copy_of_node =
        !tree_.is_live() && (!named.empty() || facts.device_files || facts.layout.numa_of_gpus);
    if (!is_this_node && !is_copy_of_node) mark_nodes_that_gres_conf_is_not_for(facts.setup);

    const auto plugin = facts.setup.cgroup_setting("cgroupplugin");
    if (tree_.may_have("/sys/fs/cgroup/cpuset") && (is_this_node || !tree_.is_live()))
      facts.cgroup_version = 1;
    if (tree_.may_have("/sys/fs/cgroup/cgroup.controllers") && (is_this_node || !tree_.is_live()))
      facts.cgroup_version = 2;
    if (plugin.ends_with("v1") || plugin.ends_with("v2")) facts.cgroup_version = plugin.back() - '0';
    return facts;
  }

  [[nodiscard]] FilesShown files_shown(const SlurmFacts& facts) const {
    if (tree_.is_live()) return facts.is_this_node ? FilesShown::of_the_node : FilesShown::of_another_machine;
    // A node's image has a shell. A copy of its configuration has none.
    return tree_.may_have("/bin/sh") ? FilesShown::of_the_node : FilesShown::only_some;
  }

  void audit_slurm() {
    const auto given = release_given(options_.slurm_version, "--slurm-version");
    const auto saved = saved_layout();
    const auto slurm_conf = find_slurm_conf(tree_);
    std::optional<SlurmFacts> facts;
    perform("scheduler.files", [&](Judgement& verdict) {
      if (!slurm_conf) {
        verdict.skip("there is no slurm.conf");
        return;
      }
      facts = slurm_facts(*slurm_conf, saved);
      facts->release = given ? given
                             : release_in(saved.slurm_version.empty() ? output_of("sinfo", {"--version"})
                                                                      : saved.slurm_version);
      for (const auto& defect : facts->setup.defects) verdict.fail(defect);
      audit_slurm_keys(*facts, verdict);
      not_checked_of_slurm_ = not_checked_in(*facts);
      if (facts->setup.groups.empty()) {
        verdict.skip("no node in question has GPUs in Slurm's files");
        return;
      }
      const auto& release = facts->release;
      verdict.note(fmt::format("{}, judged {}", slurm_conf->string(),
                               release ? fmt::format("for Slurm {}.{:02}", (*release)[0], (*release)[1])
                                       : "for Slurm 24.11, since no version is known"));
    });
    if (!facts) return;
    // A node without GPUs runs the hooks too.
    perform("scheduler.hooks",
            [&](Judgement& verdict) { audit_hooks(*facts, tree_, files_shown(*facts), verdict); });
    if (facts->setup.groups.empty()) return;
    for (const auto& [name, check] : {std::pair{"scheduler.gres_counts", &audit_gres_counts},
                                      {"scheduler.gres_cores", &audit_gres_cores},
                                      {"scheduler.isolation", &audit_device_isolation},
                                      {"teardown.process_tracking", &audit_process_tracking},
                                      {"teardown.kill_timeouts", &audit_kill_timeouts}})
      perform(name, [&, audit = check](Judgement& verdict) { audit(*facts, verdict); });
  }

  const AuditOptions& options_;
  Interruption& interruption_;
  FileTree tree_;
  Report report_;
  std::vector<std::string> not_checked_of_slurm_;
};

}  // namespace

Report audit(const AuditOptions& options, Interruption& interruption) {
  return Auditor{options, interruption}.run();
}

}  // namespace gpuvet
