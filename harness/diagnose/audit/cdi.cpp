// Do NVIDIA's CDI specs still fit the installed driver and the node's GPUs?
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <map>
#include <set>

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/diagnose/audit/container_checks.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/observe/kernel_view.hpp"

namespace gpuvet {
namespace {

/// YAML's aliases can repeat a long list many times. A real spec has a few thousand entries at most.
constexpr std::size_t most_cdi_entries = 100'000;

struct CdiSpec {
  std::string file;
  std::string kind;
  std::set<std::string> devices;
  /// Each path on the host, with the first line that names it.
  std::map<std::string, int> paths;
  std::size_t entries = 0;

  std::vector<YAML::Node> list_in(const YAML::Node& parent, const char* key) {
    if (!parent.IsDefined() || !parent.IsMap() || !parent[key].IsDefined() || !parent[key].IsSequence())
      return {};
    entries += parent[key].size();
    if (entries > most_cdi_entries)
      throw UsageError{fmt::format("{} has more than {} entries", file, most_cdi_entries)};
    std::vector<YAML::Node> list;
    for (const auto& entry : parent[key]) list.push_back(entry);
    return list;
  }

  void add_edits(const YAML::Node& edits) {
    for (const char* key : {"mounts", "hooks", "deviceNodes"}) {
      for (const auto& entry : list_in(edits, key)) {
        const auto path = entry["hostPath"].IsDefined() ? entry["hostPath"] : entry["path"];
        if (path.as<std::string>("").starts_with('/')) paths.try_emplace(path.Scalar(), path.Mark().line + 1);
      }
    }
  }
};

CdiSpec read_cdi_spec(const fs::path& file, const FileTree& tree) {
  try {
    // JSON is YAML too.
    const auto root = YAML::Load(tree.read(file));
    CdiSpec spec{.file = file, .kind = root["kind"].as<std::string>("")};
    if (spec.kind.empty()) throw UsageError{spec.file + " has no kind, so it is no CDI spec"};
    spec.add_edits(root["containerEdits"]);
    for (const auto& device : spec.list_in(root, "devices")) {
      spec.devices.insert(device["name"].as<std::string>(""));
      spec.add_edits(device["containerEdits"]);
    }
    return spec;
  } catch (const YAML::Exception& error) {
    throw UsageError{fmt::format("{}:{}: not a CDI spec: {}", file.string(), error.mark.line + 1, error.msg)};
  }
}

/// A copy of a node holds only some of its folders. A file counts as gone only if its folder is there.
bool is_gone(const fs::path& path, const FileTree& tree) {
  return !tree.may_have(path) && (tree.is_live() || tree.may_have(path.parent_path()));
}

void judge_cdi_paths(const CdiSpec& spec, const FileTree& tree, const KernelView& kernel,
                     AuditOutcome& outcome) {
  static const Pattern driver_library{R"(/lib(?:cuda|nvidia-ml)\.so\.(\d{3}\.[\d.]+)$)"};
  std::vector<Evidence> gone;
  std::size_t unseen = 0;
  for (const auto& [path, line] : spec.paths) {
    if (std::string version; driver_library.in(path, &version) && !kernel.module_version.empty() &&
                             version != kernel.module_version) {
      return outcome.fail(finding(codes::container_stale_cdi,
                                  "{} was written for driver {}, and the node runs {}", spec.file, version,
                                  kernel.module_version)
                              .quoting({spec.file, line, path}));
    }
    if (is_gone(path, tree)) {
      gone.push_back({spec.file, line, path});
    } else if (!tree.may_have(path)) {
      ++unseen;
    }
  }
  if (!gone.empty()) {
    auto found = finding(codes::container_stale_cdi, "{} names {} that the node does not have, such as {}",
                         spec.file, counted(gone.size(), "file"), gone.front().text);
    if (std::ranges::all_of(gone,
                            [](const Evidence& one) { return one.text.starts_with("/dev/nvidia-uvm"); }))
      found = finding(codes::driver_uvm_missing, found.message);
    gone.resize(std::min<std::size_t>(gone.size(), 3));
    found.evidence = gone;
    outcome.fail(found);
  } else if (unseen > 0) {
    outcome.cannot_tell(
        fmt::format("the copy lacks the folders of {} that {} names", counted(unseen, "file"), spec.file));
  }
}

/// A spec that names GPUs only by their index fits any GPU.
void judge_cdi_gpus(const std::map<std::string, const CdiSpec*>& owners, const KernelView& kernel,
                    AuditOutcome& outcome) {
  const auto by_uuid = owners.lower_bound("nvidia.com/gpu=GPU-");
  if (by_uuid == owners.end() || !by_uuid->first.starts_with("nvidia.com/gpu=GPU-")) return;
  // A GPU in MIG mode is named only through its instances.
  const auto instance = owners.lower_bound("nvidia.com/gpu=MIG-");
  if (instance != owners.end() && instance->first.starts_with("nvidia.com/gpu=MIG-")) return;
  for (const auto& gpu : kernel.gpus) {
    if (gpu.uuid.empty() || gpu.excluded || owners.contains("nvidia.com/gpu=" + gpu.uuid)) continue;
    return outcome.fail(finding(codes::container_stale_cdi, "{} does not name the GPU at {}, {}",
                                by_uuid->second->file, gpu.pci, gpu.uuid));
  }
}

}  // namespace

void audit_cdi(const ContainerFacts& facts, AuditOutcome& outcome) {
  const auto& tree = facts.tree;
  std::vector<CdiSpec> specs;
  // A later folder wins. A copy may lack the link from /var/run to /run.
  for (const fs::path folder : {"/etc/cdi", tree.may_have("/var/run/cdi") ? "/var/run/cdi" : "/run/cdi"}) {
    for (const auto& file : list_folder(tree.locate(folder)).value_or(std::vector<fs::path>{})) {
      if (file.extension() != ".yaml" && file.extension() != ".json") continue;
      try {
        if (auto spec = read_cdi_spec(folder / file.filename(), tree); contains(spec.kind, "nvidia.com/"))
          specs.push_back(std::move(spec));
      } catch (const UsageError& error) {
        outcome.cannot_tell(error.what());
      }
    }
  }
  if (specs.empty()) return outcome.skip("there is no CDI spec for NVIDIA's GPUs");

  std::map<std::string, const CdiSpec*> owners;
  for (const auto& spec : specs) {
    for (const auto& device : spec.devices) {
      const auto* earlier = std::exchange(owners[spec.kind + "=" + device], &spec);
      if (earlier == nullptr || fs::path{earlier->file}.parent_path() != fs::path{spec.file}.parent_path())
        continue;
      return outcome.fail(finding(codes::container_stale_cdi,
                                  "{} and {} both have {}={}, so runtimes use neither", earlier->file,
                                  spec.file, spec.kind, device)
                              .advising(Action::fix_config, "Remove the older of the two files."));
    }
  }
  const auto kernel = read_kernel_view({tree.root});
  for (const auto& spec : specs) {
    if (std::ranges::any_of(owners, [&](const auto& owner) { return owner.second == &spec; }))
      judge_cdi_paths(spec, tree, kernel, outcome);
  }
  if (outcome.result().status != Status::fail) judge_cdi_gpus(owners, kernel, outcome);
  outcome.note(fmt::format("the node has every file that {} names", specs.back().file));
}

}  // namespace gpuvet
