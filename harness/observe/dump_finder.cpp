#include "harness/observe/dump_finder.hpp"

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/observe/ibstat.hpp"

namespace gpuvet {
namespace {

/// Blank lines, or a warning on standard error.
constexpr std::uint64_t most_lines_within_ibstat = 4;
/// More than most_adapters take.
constexpr std::size_t most_bytes_of_ibstat = std::size_t{1} << 20U;

/// Takes off a BOM, a CI log's timestamp and a label such as "gpu017: " or " 3: ", and gives the label.
std::string take_label(std::string_view& line) {
  static const Pattern prefix{
      R"(^((?:\xef\xbb\xbf)?(?:\d{4}-\d\d-\d\dT[\d:.]+Z ?)?(?: *(\d+): ?|([a-z0-9][\w.-]*):(?: |$))?))"};
  re2::StringPiece whole;
  std::string task;
  std::string host;
  prefix.in(line, &whole, &task, &host);
  line.remove_prefix(whole.size());
  return task.empty() ? host : "task " + task;
}

std::optional<Dump::Format> format_begun_by(std::string_view line) {
  static const Pattern start{DumpFinder::pattern};
  if (!start.in(line)) return std::nullopt;
  if (contains(line, "<")) return Dump::Format::smi_xml;
  return contains(line, "\"") ? Dump::Format::snapshot : Dump::Format::smi_text;
}

/// The text has no closing line. It ends at the first line that is neither indented nor one of its own.
bool continues_text(std::string_view line, std::size_t indentation) {
  static const Pattern own{R"(^(?:GPU [0-9a-f]+:[0-9a-f:.]+\s*$|[a-z][\w ]*[ \t]+: ))"};
  const auto start = line.find_first_not_of(" \t");
  return start > indentation || own.in(line.substr(start));
}

}  // namespace

// Its lines look like labels themselves, so they are known by their keys.
bool DumpFinder::take_ibstat(std::uint64_t number, std::string_view line) {
  const auto is_ibstat = [](const auto& entry) { return entry.second.format == Dump::Format::ibstat; };
  if (number > last_ibstat_line_ + most_lines_within_ibstat) {
    for (const auto& [label, dump] : filtered(open_, is_ibstat)) close(label);
  }
  const bool may_belong = std::ranges::any_of(open_, is_ibstat) || contains(to_lower(line), "ca '");
  const auto own = may_belong ? ibstat_line(line) : std::nullopt;
  if (!own) return false;
  std::string_view prefix = own->prefix;
  const auto label = take_label(prefix);
  const auto earlier = open_.find(label);
  const bool is_open = earlier != open_.end() && is_ibstat(*earlier);
  if (own->key != "ca" && !is_open) return false;
  // A name that comes again starts the output of another call.
  if (own->key == "ca" && (!is_open || contains(earlier->second.text, "'" + own->value + "'"))) {
    close(label);
    open_.emplace(label, OpenDump{Dump::Format::ibstat, number});
  }
  if (auto& text = open_.at(label).text; text.size() <= most_bytes_of_ibstat)
    text.append(line.substr(own->prefix.size())).push_back('\n');
  last_ibstat_line_ = number;
  return true;
}

bool DumpFinder::take(std::uint64_t number, std::string_view line) {
  if (take_ibstat(number, line)) return true;
  const auto label = take_label(line);
  const auto indentation = line.find_first_not_of(" \t");
  const auto format = format_begun_by(line);
  if (format) {
    close(label);
    // A snapshot's opening brace is on the line before, unless all of it is on one line.
    const bool lacks_brace = format == Dump::Format::snapshot && line[indentation] != '{';
    open_.emplace(label, OpenDump{*format, number, indentation, lacks_brace ? "{" : ""});
  }
  const auto found = open_.find(label);
  if (found == open_.end() || found->second.format == Dump::Format::ibstat) return false;
  auto& dump = found->second;
  const bool is_first = format.has_value();
  if (dump.text.size() > most_bytes_per_dump ||
      (dump.format == Dump::Format::smi_text && !is_first && !continues_text(line, dump.indentation))) {
    close(label);
    return false;
  }
  dump.text.append(line).push_back('\n');
  const bool ends_snapshot = is_first ? line[indentation] == '{' : indentation < dump.indentation;
  if (dump.format == Dump::Format::snapshot ? ends_snapshot : contains(line, "</nvidia_smi_log>"))
    close(label);
  return true;
}

void DumpFinder::close(const std::string& label) {
  const auto entry = open_.extract(label);
  if (entry.empty()) return;
  const auto& [format, line, indentation, text] = entry.mapped();
  // `nvidia-smi -q --unit`, which a bug report also holds, has the same heading and no GPU.
  if (contains(text, "Attached Units") || contains(text, "<attached_units>")) return;
  const auto parse = std::array{parse_smi_text, parse_smi_xml, parse_snapshot, parse_ibstat}.at(
      static_cast<std::size_t>(format));
  auto& dump = found_.emplace_back(parse(text));
  dump.line = line;
  if (dump.node.empty()) dump.node = label;
  if (format == Dump::Format::ibstat && text.size() > most_bytes_of_ibstat)
    dump.gaps.emplace_back("only its first MiB was read");
  if (text.size() > most_bytes_per_dump) dump.gaps.emplace_back("only its first 8 MiB were read");
}

std::vector<Dump> DumpFinder::finish() {
  while (is_following()) close(std::string{open_.begin()->first});
  std::ranges::stable_sort(found_, {}, &Dump::line);
  return std::exchange(found_, {});
}

}  // namespace gpuvet
