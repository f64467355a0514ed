// Will Slurm run the hooks of gpuvet that slurm.conf names, and are they as new as this program?
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "harness/base/installation.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/audit/hook_script.hpp"
#include "harness/diagnose/audit/slurm_checks.hpp"

namespace gpuvet {
namespace {

struct HookKey {
  const char* name;
  /// The name of our script for it. Empty for a key under which none of them works.
  std::string_view script;
};

constexpr auto hook_keys = std::to_array<HookKey>({{"Prolog", "prolog"},
                                                   {"Epilog", "epilog"},
                                                   {"HealthCheckProgram", "health"},
                                                   {"PrologSlurmctld", ""},
                                                   {"EpilogSlurmctld", ""},
                                                   {"TaskProlog", ""},
                                                   {"TaskEpilog", ""}});

struct NamedHook {
  HookKey key;
  fs::path path;
  Evidence line;
  /// The site's own script, if slurm.conf names that and it calls `path`.
  fs::path caller;
  /// The caller asks whether `path` is there.
  bool is_optional = false;

  /// The subject of a sentence.
  [[nodiscard]] std::string describe() const {
    if (caller.empty()) return fmt::format("{}={}", key.name, path.string());
    return fmt::format("{}={} calls {}, which", key.name, caller.string(), path.string());
  }
};

/// Prolog and Epilog may be globs.
std::vector<fs::path> scripts_matching(const fs::path& glob, const FileTree& tree) {
  const auto name = glob.filename().string();
  if (name.find_first_of("*?[") == std::string::npos) return {glob};
  std::vector<fs::path> scripts;
  for (const auto& file : list_folder(tree.locate(glob.parent_path())).value_or(std::vector<fs::path>{})) {
    if (fnmatch(name.c_str(), file.filename().c_str(), FNM_PERIOD) == 0)
      scripts.push_back(glob.parent_path() / file.filename());
  }
  return scripts;
}

bool is_in_folder_of_hooks(const fs::path& path) {
  return path.parent_path().string().ends_with("/gpuvet/sbatch/hooks");
}

class HookAudit {
 public:
  HookAudit(const FileTree& tree, FilesShown shown, Judgement& verdict)
      : tree_{tree}, shown_{shown}, verdict_{verdict} {}

  /// False if the line has nothing to do with gpuvet.
  bool look_at_line(const HookKey& key, const ConfigLine& line) {
    bool is_ours = false;
    for (const auto& path : scripts_matching(line[to_lower(key.name)], tree_)) {
      if (look_at({key, path, line.origin})) is_ours = true;
    }
    return is_ours;
  }

 private:
  [[nodiscard]] std::optional<std::string> text_of(const fs::path& path) const {
    constexpr std::size_t longest_script = std::size_t{64} << 10U;
    std::error_code error;
    const auto file = tree_.locate(path);
    // Files under /proc have no size, and reading one may never end.
    if (!fs::is_regular_file(file, error)) return std::nullopt;
    return fs::file_size(file, error) == 0 ? "" : read_file(file, longest_script);
  }

  bool look_at(const NamedHook& hook) {
    const auto text = text_of(hook.path);
    if (const auto script = as_hook_script(text.value_or(""))) {
      look_at_our_script(hook, *text, *script);
      return true;
    }
    if (hook.key.script.empty()) return false;
    if (!text) {
      if (!contains(to_lower(hook.path.string()), "gpuvet")) return false;
      report_unread(hook);
      return true;
    }
    if (hook.path.filename() == "nhc") return follow_calls(hook, text_of("/etc/nhc/nhc.conf").value_or(""));
    if (!follow_calls(hook, *text) && !contains(*text, "gpuvet")) return false;
    check_that_it_starts(hook, *text);
    return true;
  }

  /// True if the site's own script calls a hook of ours.
  bool follow_calls(const NamedHook& caller, const std::string& callers_text) {
    bool calls_ours = false;
    for (const auto& path : paths_in_script(callers_text)) {
      const NamedHook hook{caller.key, path, caller.line, caller.path, tests_for_file(callers_text, path)};
      const auto text = text_of(path);
      if (const auto script = as_hook_script(text.value_or(""))) {
        look_at_our_script(hook, *text, *script);
        calls_ours = true;
      } else if (!text && is_in_folder_of_hooks(path)) {
        report_unread(hook);
        calls_ours = true;
      }
    }
    return calls_ours;
  }

  void check_that_it_starts(const NamedHook& hook, const std::string& text) {
    std::error_code error;
    const auto modes = fs::status(tree_.locate(hook.path), error).permissions();
    // A copy of some files may have lost their modes. A caller may hand the script to a shell.
    if ((modes & fs::perms::owner_exec) == fs::perms::none && shown_ != FilesShown::only_some &&
        hook.caller.empty())
      report_fault(hook, "is not executable", "Make it executable with `chmod +x`.");
    if (text.starts_with("#!") && text.substr(0, text.find('\n')).ends_with('\r'))
      report_fault(hook, "has Windows line ends, so it cannot start", "Save it with Unix line ends.");
  }

  void look_at_our_script(const NamedHook& hook, const std::string& text, const HookScript& script) {
    check_that_it_starts(hook, text);
    // A site's script may serve several keys, and choose among our scripts.
    if (hook.caller.empty() && !script.key.empty() && to_lower(script.key) != to_lower(hook.key.name)) {
      report_fault(hook, "is gpuvet's script for " + script.key,
                   "Name each of gpuvet's three scripts under its own key, and under no other.");
    }
    if (script.program.starts_with('/') && !contains(script.program, "$") &&
        !path_exists(tree_.locate(script.program)))
      report_absence(hook, script.program);
    if (script.program.empty() && shown_ != FilesShown::only_some && !finds_program(hook.path, script)) {
      verdict_.warn(
          finding(codes::scheduler_hook_missing, "{} finds no gpuvet here, so it checks nothing",
                  hook.describe())
              .advising(Action::fix_config, "Put the program's path after `gpuvet=` at the script's top.")
              .quoting(hook.line));
    }
    if (!script.release || *script.release >= release_of_this_program()) return;
    verdict_.warn(with_own_script(
        hook, finding(codes::scheduler_hook_outdated, "{} is from gpuvet {}, and this is {}", hook.describe(),
                      fmt::join(*script.release, "."), fmt::join(release_of_this_program(), "."))));
  }

  [[nodiscard]] bool finds_program(const fs::path& hook, const HookScript& script) const {
    // The first scripts did not search.
    if (script.usual_folders.empty()) return true;
    std::error_code error;
    const auto own_folder = fs::weakly_canonical(tree_.locate(hook), error).parent_path();
    return path_exists(own_folder / "../../../../bin/gpuvet") ||
           std::ranges::any_of(script.usual_folders, [&](const std::string& folder) {
             return path_exists(tree_.locate(folder + "/gpuvet"));
           });
  }

  void report_unread(const NamedHook& hook) {
    std::error_code error;
    if (fs::status(tree_.locate(hook.path), error).type() == fs::file_type::not_found) {
      report_absence(hook, hook.path);
    } else {
      verdict_.cannot_tell(hook.path.string() + " is no file that can be read");
    }
  }

  /// Of the hook itself, or of the program that it starts.
  void report_absence(const NamedHook& hook, const fs::path& file) {
    const auto what = hook.describe() + (file == hook.path ? "" : " starts " + file.string() + ", which");
    // Where the other hooks are, this one would be too.
    const bool is_misspelt = is_in_folder_of_hooks(file) && path_exists(tree_.locate(file.parent_path()));
    if (shown_ == FilesShown::only_some) {
      verdict_.skip(what + " is not in the copy");
    } else if (shown_ == FilesShown::of_another_machine && !is_misspelt) {
      verdict_.warn(with_own_script(
          hook,
          finding(codes::scheduler_hook_missing, "{} is not on this machine", what)
              .advising(Action::fix_config, "Only the nodes need it. Run `gpuvet audit` on one of them.")));
    } else if (hook.is_optional) {
      verdict_.warn(with_own_script(hook, finding(codes::scheduler_hook_missing, "{} is missing", what)));
    } else {
      verdict_.fail(with_own_script(hook, finding(codes::scheduler_hook_missing, "{} is missing", what)));
    }
  }

  void report_fault(const NamedHook& hook, const std::string& fault, const char* remedy) {
    auto found = finding(codes::scheduler_hook_missing, "{} {}", hook.describe(), fault);
    verdict_.fail(found.advising(Action::fix_config, remedy).quoting(hook.line));
  }

  [[nodiscard]] Finding with_own_script(const NamedHook& hook, Finding found) const {
    found.quoting(hook.line);
    const auto own = Installation{}.data() / "sbatch/hooks" / hook.key.script;
    if (hook.key.script.empty() || own == hook.path || !path_exists(tree_.locate(own))) return found;
    if (hook.caller.empty()) {
      found.corrections.push_back(fmt::format("slurm.conf: {}={}", hook.key.name, own.string()));
    } else {
      found.advising(Action::fix_config, fmt::format("Call {} there.", own.string()));
    }
    return found;
  }

  const FileTree& tree_;
  FilesShown shown_;
  Judgement& verdict_;
};

/// Whoever adds our line below the site's own turns one of the two off, and Slurm only logs that.
Finding replaced_line_finding(const HookKey& key, const ConfigLine& replaced, const ConfigLine& last) {
  return finding(codes::scheduler_hook_missing, "{}={} never runs, since a later line replaces it", key.name,
                 replaced[to_lower(key.name)])
      .advising(Action::fix_config, "Keep one line. Name your own script there, and call gpuvet's from it.")
      .quoting(replaced.origin)
      .quoting(last.origin);
}

/// True if the key runs a hook of gpuvet.
bool audit_hook_key(const HookKey& key, const SlurmFacts& facts, const FileTree& tree, FilesShown shown,
                    Judgement& verdict) {
  const auto setting = to_lower(key.name);
  const auto* last = last_setting(facts.setup.slurm_conf, setting);
  if (last == nullptr) return false;
  const bool takes_several =
      setting != "healthcheckprogram" && facts.release.value_or(assumed_slurm) >= Release{24, 11, 0};
  HookAudit hooks{tree, shown, verdict};
  bool runs_ours = (*last)[setting].starts_with('/') && hooks.look_at_line(key, *last);
  for (const auto& line : facts.setup.slurm_conf) {
    if (!line[setting].starts_with('/') || line[setting] == (*last)[setting]) continue;
    if (takes_several) {
      if (hooks.look_at_line(key, line)) runs_ours = true;
    } else if (Judgement unused; runs_ours || HookAudit{tree, shown, unused}.look_at_line(key, line)) {
      verdict.warn(replaced_line_finding(key, line, *last));
    }
  }
  return runs_ours;
}

}  // namespace

void audit_hooks(const SlurmFacts& facts, const FileTree& tree, FilesShown shown, Judgement& verdict) {
  std::vector<std::string> keys;
  for (const auto& key : hook_keys) {
    if (audit_hook_key(key, facts, tree, shown, verdict)) keys.emplace_back(key.name);
  }
  if (has(keys, "Prolog")) audit_prolog_settings(facts.setup, verdict);
  if (has(keys, "HealthCheckProgram")) audit_health_check_settings(facts.setup, verdict);
  if (keys.empty() && verdict.result().findings.empty()) {
    verdict.skip("slurm.conf names no hook of gpuvet");
  } else if (verdict.result().status == Status::pass) {
    verdict.note(fmt::format("gpuvet's hooks are in place: {}", fmt::join(keys, ", ")));
  }
}

}  // namespace gpuvet
