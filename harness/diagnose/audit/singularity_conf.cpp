// Do the settings and the install mode of Apptainer or SingularityCE leave --nv and --nvccli as two working
// flags?
#include <map>

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/diagnose/audit/container_checks.hpp"

namespace gpuvet {
namespace {

class RuntimeConf {
 public:
  /// `product` is the name of its folders.
  RuntimeConf(const FileTree& tree, const std::string& product) {
    for (const std::string prefix : {"/usr/local", "/usr"}) {
      const auto file = fmt::format("{}/etc/{}/{}.conf", prefix == "/usr" ? "" : prefix, product, product);
      if (exists_ || !tree.may_have(file)) continue;
      exists_ = true;
      read(tree.read(file), file);
      // Without the starter's folder, as in a copy of etc/, the setting is all that tells.
      const auto starters = fmt::format("{}/libexec/{}/bin", prefix, product);
      const auto folder =
          tree.may_have(starters) ? starters : fmt::format("/usr/lib/x86_64-linux-gnu/{}/bin", product);
      if (tree.may_have(folder))
        is_setuid_ = tree.may_have(folder + "/starter-suid") && value("allow setuid") != "no";
      if (!tree.may_have(folder) && settings_.contains("allow setuid")) is_setuid_ = is_on("allow setuid");
    }
  }

  [[nodiscard]] bool exists() const { return exists_; }
  [[nodiscard]] std::optional<bool> is_setuid() const { return is_setuid_; }
  [[nodiscard]] std::string value(const std::string& key) const {
    return settings_.contains(key) ? settings_.at(key).first : "";
  }
  [[nodiscard]] bool is_on(const std::string& key) const { return value(key) == "yes"; }

  [[nodiscard]] Finding quoting(Finding found, const std::string& key) const {
    return settings_.contains(key) ? found.quoting(settings_.at(key).second) : found;
  }

 private:
  void read(const std::string& text, const std::string& file) {
    static const Pattern setting{R"(^([a-z][\w \t-]*?)\s*=\s*(.*)$)"};
    for (int number = 0; const auto& written : split(text, '\n')) {
      const auto line = trim(written);
      ++number;
      if (line.empty() || line.starts_with('#')) continue;
      std::string key;
      std::string value;
      if (!setting.in(line, &key, &value))
        throw UsageError{fmt::format("{}:{}: '{:.60}' is not KEY = VALUE", file, number, line)};
      settings_[to_lower(key)] = {to_lower(value), {file, number, line.substr(0, 400)}};
    }
  }

  bool exists_ = false;
  std::optional<bool> is_setuid_;
  std::map<std::string, std::pair<std::string, Evidence>> settings_;
};

/// A flag that is refused is a limit. If plain --nv has been turned into it, no GPU container starts at all.
void judge_flags(const RuntimeConf& conf, std::optional<Finding> refusal, AuditOutcome& outcome) {
  const std::string merging = "use nvidia-container-cli";
  if (conf.is_on(merging)) {
    outcome.warn(conf.quoting(
        finding(codes::container_modes_differ,
                "plain --nv is turned into --nvccli, so the two flags are one mode")
            .advising(Action::fix_config,
                      "Set `use nvidia-container-cli = no`, unless that is what the site wants."),
        merging));
  }
  if (refusal && conf.is_on(merging)) {
    refusal->message += ", and so plain --nv as well";
    outcome.fail(
        conf.quoting(*refusal, merging).advising(Action::fix_config, "Set `use nvidia-container-cli = no`."));
  } else if (refusal) {
    outcome.warn(*refusal);
  }
  outcome.note("nothing in the configuration merges or refuses the GPU flags");
}

}  // namespace

void audit_apptainer(const ContainerFacts& facts, AuditOutcome& outcome) {
  const RuntimeConf conf{facts.tree, "apptainer"};
  if (!conf.exists()) return outcome.skip("there is no apptainer.conf");
  const auto refusal = conf.quoting(
      finding(codes::container_nvccli_refused, "a setuid Apptainer refuses --nvccli without --userns"),
      "allow setuid");
  judge_flags(conf, conf.is_setuid() == true ? std::optional{refusal} : std::nullopt, outcome);
}

void audit_singularity(const ContainerFacts& facts, AuditOutcome& outcome) {
  const RuntimeConf conf{facts.tree, "singularity"};
  if (!conf.exists()) return outcome.skip("there is no singularity.conf");
  std::optional<Finding> refusal;
  if (conf.is_on("oci mode")) {
    refusal = conf.quoting(
        finding(codes::container_nvccli_refused, "in OCI mode SingularityCE refuses --nvccli"), "oci mode");
  } else if (conf.is_setuid() == false) {
    refusal =
        conf.quoting(finding(codes::container_nvccli_refused,
                             "without setuid SingularityCE needs --writable, and otherwise refuses --nvccli"),
                     "allow setuid");
  } else if (conf.value("nvidia-container-cli path").empty()) {
    refusal = finding(codes::container_nvccli_missing,
                      "without `nvidia-container-cli path` SingularityCE refuses --nvccli");
  }
  judge_flags(conf, refusal, outcome);
}

}  // namespace gpuvet
