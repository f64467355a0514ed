#include "harness/diagnose/logs/redact.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "harness/base/hostlist.hpp"
#include "harness/base/nesting_limit.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/base/wire.hpp"
#include "harness/diagnose/logs/line_reader.hpp"
#include "harness/diagnose/logs/private_names.hpp"

namespace gpuvet {
namespace {

/// A shorter job id is replaced only where it is called one.
constexpr std::size_t digits_of_telling_job = 5;

bool is_in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

/// "a" to "z", "aa" and so on, since a host's own digits follow.
std::string letters_for(std::size_t number) {
  return (number < 26 ? "" : letters_for((number / 26) - 1)) + static_cast<char>('a' + (number % 26));
}

class Aliases {
 public:
  /// A name that stood where only such a name can. Gives its alias, and remembers both for recall().
  std::string learn(std::string_view text, NameKind kind) {
    if (kind == NameKind::host) return learn_hostlist(text);
    if (kind == NameKind::folder) return learn_path(text);
    const std::string name{text};
    const auto [known, is_new] = by_name_.try_emplace({kind, kind == NameKind::uuid ? to_lower(name) : name});
    if (is_new) known->second = recurring_.contains(name) ? recurring_.at(name) : invent(name, kind);
    if (kind == NameKind::job ? name.size() >= digits_of_telling_job : !is_common_word(name))
      recur(name, known->second);
    return known->second;
  }

  /// Replaces each whole word that is a name from elsewhere in the text. The longest name counts.
  void recall(std::string_view text, std::string& out) const {
    for (std::size_t at = 0; at < text.size();) {
      const auto end = is_in_word(text[at])
                           ? static_cast<std::size_t>(
                                 std::find_if_not(text.begin() + at, text.end(), is_in_word) - text.begin())
                           : at + 1;
      const auto [size, alias] = longest_name(text.substr(at), end - at);
      out += size == 0 ? text.substr(at, end - at) : alias;
      at = size == 0 ? end : at + size;
    }
  }

 private:
  [[nodiscard]] std::pair<std::size_t, std::string_view> longest_name(std::string_view rest,
                                                                      std::size_t first_word) const {
    const auto sizes = is_in_word(rest.front())
                           ? sizes_by_first_word_.find(std::string{rest.substr(0, first_word)})
                           : sizes_by_first_word_.end();
    if (sizes == sizes_by_first_word_.end()) return {};
    for (const auto size : sizes->second) {
      const auto known = recurring_.find(std::string{rest.substr(0, size)});
      const bool ends_word = size >= rest.size() || !is_in_word(rest[size]) || !is_in_word(rest[size - 1]);
      if (size <= rest.size() && ends_word && known != recurring_.end()) return {size, known->second};
    }
    return {};
  }

  void recur(const std::string& name, const std::string& alias) {
    if (name.size() > 256 || !recurring_.try_emplace(name, alias).second) return;
    sizes_by_first_word_[{name.begin(), std::ranges::find_if_not(name, is_in_word)}].insert(name.size());
  }

  std::string invent(const std::string& name, NameKind kind) {
    const auto number = ++counts_[kind];
    switch (kind) {
      case NameKind::host:
        return "host-" + letters_for(number - 1);
      case NameKind::job:
        return std::to_string(9'000'000 + number);
      case NameKind::uuid:
        return fmt::format("00000000-0000-0000-0000-{:012}", number);
      // From the ranges that are set aside for documentation and tests.
      case NameKind::address:
        return contains(name, ":")
                   ? fmt::format("2001:db8::{:x}:{:x}", number >> 16U, number & 0xffffU)
                   : fmt::format("198.{}.{}.{}", 18 + (number >> 16U), (number >> 8U) & 255U, number & 255U);
      case NameKind::hardware_address:
        return fmt::format("02:00:00:{:02x}:{:02x}:{:02x}", number >> 16U, (number >> 8U) & 255U,
                           number & 255U);
      case NameKind::email:
        return fmt::format("user{}@example.org", number);
      case NameKind::serial:
        return fmt::format("{:08}", number);
      case NameKind::secret:
        return fmt::format("SECRET{}", number);
      case NameKind::folder:
        return fmt::format("dir{}", number);
      default:
        return fmt::format("{}{}", kind == NameKind::user ? "user" : "account", number);
    }
  }

  /// Only a name's stem changes, so that heron07 is still one of heron[01-08].
  std::string learn_hostlist(std::string_view text) {
    std::string aliases;
    for (const auto& entry : split_list(text)) {
      static const Pattern parts{R"(^(.*?)((?:\d|\[[\d,-]+\])*)(\.[a-z].*)?$)"};
      std::string stem;
      std::string numbers;
      std::string domain;
      parts.in(entry, &stem, &numbers, &domain);
      const auto [known, is_new] = by_name_.try_emplace({NameKind::host, stem});
      if (is_new) known->second = invent(stem, NameKind::host);
      const auto alias = known->second + numbers + (domain.empty() ? "" : ".example.org");
      aliases += (aliases.empty() ? "" : ",") + alias;
      recur_with_members(entry, alias, stem, known->second);
      if (!domain.empty()) recur_with_members(stem + numbers, known->second + numbers, stem, known->second);
    }
    return aliases;
  }

  void recur_with_members(const std::string& entry, const std::string& alias, const std::string& stem,
                          const std::string& new_stem) {
    // gpuvet's own names for GPUs.
    static const Pattern label{R"(^gpu(?:\d|[1-3]\d)$)"};
    if (recurring_.contains(entry) || label.in(entry) || (is_common_word(entry) && entry == stem)) return;
    recur(entry, alias);
    if (entry != stem && !is_common_word(stem)) recur(stem + "[", new_stem + "[");
    if (!contains(entry, "[") || !entry.ends_with(']') || recurring_.size() > most_members_) return;
    try {
      for (const auto& member : expand_hostlist(entry)) {
        if (!label.in(member)) recur(member, new_stem + member.substr(std::min(stem.size(), member.size())));
      }
    } catch (const UsageError&) {
      most_members_ /= 2;  // It is still replaced where it stands, and more of its kind are given up on soon.
    }
  }

  /// From where installed software begins, a path is the same for everyone. A file keeps its extension.
  std::string learn_path(std::string_view text) {
    static const Pattern software{
        R"(^(?:lib|lib64|bin|site-packages|dist-packages|targets|stubs|\.singularity\.d|lib\w.*\.so[\d.]*)$)"};
    static const Pattern file{R"(^(.+?)((?:\.[a-z]\w{0,5})?\.?)$)"};
    std::string path;
    bool is_software = false;
    for (const auto& step : split(text, '/')) {
      is_software = is_software || software.in(step);
      std::string stem;
      std::string extension;
      const bool stays =
          is_software || !file.in(step, &stem, &extension) || (is_common_word(stem) && !path.empty());
      if (stays) {
        path += step;
      } else {
        const auto [known, is_new] = by_name_.try_emplace({NameKind::folder, stem});
        if (is_new)
          known->second = recurring_.contains(stem) ? recurring_.at(stem) : invent(stem, NameKind::folder);
        // The first step is most often a person or a project.
        if (path.empty() && !is_common_word(stem) &&
            std::isalpha(static_cast<unsigned char>(stem.front())) != 0)
          recur(stem, known->second);
        path += known->second + extension;
      }
      path += '/';
    }
    path.pop_back();
    return path;
  }

  std::map<std::pair<NameKind, std::string>, std::string> by_name_;
  std::map<NameKind, std::size_t> counts_;
  std::unordered_map<std::string, std::string> recurring_;
  std::unordered_map<std::string, std::set<std::size_t, std::greater<>>> sizes_by_first_word_;
  std::size_t most_members_ = 500'000;
};

/// One pass over a text. A first pass only learns, so that the second knows a name that is explained late.
std::string with_aliases(std::string_view text, Aliases& aliases, bool only_learns,
                         Interruption* interruption = nullptr) {
  PrivateSpanFinder finder;
  std::string out;
  for (std::size_t lines = 1; !text.empty(); ++lines) {
    if (interruption != nullptr && lines % 1000 == 0 && interruption->signal()) return {};
    const auto line =
        text.substr(0, std::min(text.substr(0, longest_line).find_first_of("\r\n"), longest_line));
    std::size_t done = 0;
    for (const auto& [start, size, kind] : line.empty() ? std::vector<PrivateSpan>{} : finder.find(line)) {
      if (!only_learns) aliases.recall(line.substr(done, start - done), out);
      const auto alias = aliases.learn(line.substr(start, size), kind);
      if (!only_learns) out += alias;
      done = start + size;
    }
    if (!only_learns) aliases.recall(line.substr(done), out);
    text.remove_prefix(line.size());
    const auto line_break = text.substr(0, text.find_first_not_of("\r\n"));
    if (!only_learns) out += line_break;
    text.remove_prefix(line_break.size());
  }
  return out;
}

void redact_report(nlohmann::ordered_json& value, const std::string& key, Aliases& aliases,
                   bool only_learns) {
  // The report's own vocabulary, which a host may happen to share.
  static const std::set<std::string> fixed{
      "verdict", "status", "mode",          "modes",    "severity",  "action",   "code",   "findings",
      "label",   "unit",   "level",         "pci",      "peer_pci",  "driver",   "vbios",  "version",
      "started", "flag",   "working_flags", "topology", "judged_by", "property", "effect", "interrupted"};
  if (value.is_structured()) {
    for (const auto& [inner, part] : value.items())
      redact_report(part, value.is_object() ? inner : key, aliases, only_learns);
  }
  if (!value.is_string() || fixed.contains(key)) return;
  const auto text = value.get<std::string>();
  static const Pattern guid{"^(?:0x)?[0-9a-f:]{16,19}$"};
  const std::string fleet_check = "fleet.node/";
  std::string clean;
  if ((key == "node" || key == "nodes") && !text.empty()) {
    clean = aliases.learn(text, NameKind::host);
  } else if (key.ends_with("serial") || ((key == "part_id" || key == "id") && guid.in(text))) {
    clean = text.empty() ? text : aliases.learn(text, NameKind::serial);
  } else if (key == "name") {
    clean = text.starts_with(fleet_check)
                ? fleet_check + aliases.learn(text.substr(fleet_check.size()), NameKind::host)
                : text;
  } else {
    clean = key == "job" ? aliases.learn(text, NameKind::job) : with_aliases(text, aliases, only_learns);
  }
  if (!only_learns) value = clean;
}

}  // namespace

std::string redact(std::string_view text, Interruption& interruption) {
  Aliases aliases;
  const auto shallow = nesting_limit(32, "it is JSON that");
  if (auto report = nlohmann::ordered_json::parse(text, shallow, false);
      report.is_object() && report.contains("schema") && report.contains("verdict")) {
    for (const bool only_learns : {true, false}) redact_report(report, "", aliases, only_learns);
    return report.dump(2) + '\n';
  }
  const auto plain = without_colours(text);
  with_aliases(plain, aliases, true, &interruption);
  return with_aliases(plain, aliases, false, &interruption);
}

}  // namespace gpuvet
