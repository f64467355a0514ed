#include "harness/observe/dump_finder.hpp"

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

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

bool DumpFinder::take(std::uint64_t number, std::string_view line) {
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
  if (found == open_.end()) return false;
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
  const auto parse =
      std::array{parse_smi_text, parse_smi_xml, parse_snapshot}.at(static_cast<std::size_t>(format));
  auto& dump = found_.emplace_back(parse(text));
  dump.line = line;
  if (dump.node.empty()) dump.node = label;
  if (text.size() > most_bytes_per_dump) dump.gaps.emplace_back("only its first 8 MiB were read");
}

std::vector<Dump> DumpFinder::finish() {
  while (is_following()) close(std::string{open_.begin()->first});
  std::ranges::stable_sort(found_, {}, &Dump::line);
  return std::exchange(found_, {});
}

}  // namespace gpuvet
