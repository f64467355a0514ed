#include "harness/observe/dump_finder.hpp"

#include <algorithm>

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/observe/ibstat.hpp"

namespace gpuvet {
namespace {

/// Blank lines, or a warning on standard error. A label joins a node's lines over any distance.
constexpr std::uint64_t most_lines_within_ibstat = 4;
/// More than most_adapters take.
constexpr std::size_t most_bytes_of_ibstat = std::size_t{1} << 20U;

/// While anything is open, every line is read closely, which a long log cannot afford.
constexpr std::uint64_t reach_of_open_dump = 200'000;
constexpr std::size_t most_lines_of_title = 3;
/// After so many other lines, the file is a log, and the labels of further ones are not noted.
constexpr std::size_t most_other_lines = 10'000;

/// Takes off a BOM, a CI log's timestamp and a label such as "gpu017: " or " 3: ", and gives the label.
/// unwrap_line() would not do: here any word may be a label, and only one label comes off.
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
  static const Pattern start{R"(==NVSMI LOG==|<nvidia_smi_log>|"format": ?"gpuvet-snapshot")"};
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

bool DumpFinder::wants(std::string_view line) const {
  if (other_lines_ < most_other_lines || !of_gpus_.empty() || !of_ports_.empty()) return true;
  // "CA 'mlx5_0'" and "{" have too few fixed characters for a pattern.
  const auto last = line.find_last_not_of(" \t");
  return last != std::string_view::npos && (line[last] == '\'' || line[last] == '{');
}

// Their lines look like labels themselves, so they are known by their keys.
bool DumpFinder::take_ports(std::uint64_t number, std::string_view line) {
  static const Pattern heading{R"(ca '|hca_id:|Infiniband device ')"};
  if (number > last_unlabelled_port_line_ + most_lines_within_ibstat) close(of_ports_, "");
  const auto own = !of_ports_.empty() || heading.in(line) ? ibstat_line(line) : std::nullopt;
  if (!own) return false;
  std::string_view prefix = own->prefix;
  const auto label = take_label(prefix);
  // The same keys stand in a dump of nvidia-smi, and in a job's own sentences.
  if (!own->is_heading() &&
      (!of_ports_.contains(label) || prefix.find_first_not_of(" \t>") != std::string_view::npos))
    return false;
  if (own->is_heading()) {
    close(of_gpus_, label);
    // A name that comes again starts the output of another call.
    if (of_ports_.contains(label) && of_ports_.at(label).names.contains(own->value)) close(of_ports_, label);
    last_opening_ = number;
    of_ports_.try_emplace(label, OpenDump{Dump::Format::ibstat, number});
  }
  if (auto& dump = of_ports_.at(label); dump.text.size() <= most_bytes_of_ibstat) {
    if (own->is_heading()) dump.names.insert(own->value);
    dump.text.append(line.substr(own->prefix.size())).push_back('\n');
  }
  if (label.empty()) last_unlabelled_port_line_ = number;
  return true;
}

bool DumpFinder::take(std::uint64_t number, std::string_view line) {
  if (number > last_opening_ + reach_of_open_dump) close_forgotten(number);
  if (take_ports(number, line)) return true;
  const auto label = take_label(line);
  if (take_gpus(number, label, line)) return true;
  see_other_text(label, line);
  return false;
}

bool DumpFinder::take_gpus(std::uint64_t number, const std::string& label, std::string_view line) {
  const auto indentation = line.find_first_not_of(" \t");
  const auto format = format_begun_by(line);
  auto open = of_gpus_.find(label);
  const bool is_in_json = open != of_gpus_.end() && open->second.format == Dump::Format::snapshot;
  if (is_in_json && (!format || (format == Dump::Format::snapshot && open->second.is_in_doubt)))
    return take_json(open->second, label, line);
  if (format || trim(line) == "{") {
    close(of_gpus_, label);
    close(of_ports_, label);
    last_opening_ = number;
    open = of_gpus_
               .emplace(label,
                        OpenDump{format.value_or(Dump::Format::snapshot), number, indentation, "", !format})
               .first;
  }
  if (open == of_gpus_.end()) return false;
  auto& dump = open->second;
  if (dump.text.size() > most_bytes_per_dump ||
      (dump.format == Dump::Format::smi_text && !format && !continues_text(line, dump.indentation))) {
    close(of_gpus_, label);
    return false;
  }
  dump.text.append(line).push_back('\n');
  // Without a brace on a line of its own, all of a snapshot is on this line.
  if (format == Dump::Format::snapshot || contains(line, "</nvidia_smi_log>")) close(of_gpus_, label);
  return true;
}

bool DumpFinder::take_json(OpenDump& dump, const std::string& label, std::string_view line) {
  static const Pattern first_sorted_key{R"(^\s*\{\s*"cuda": \{)"};
  if (format_begun_by(line)) dump.is_in_doubt = false;
  dump.text.append(line).push_back('\n');
  const auto indentation = line.find_first_not_of(" \t");
  const bool has_ended = indentation <= dump.indentation;
  const bool belongs =
      (!dump.is_in_doubt || first_sorted_key.in(dump.text)) && (!has_ended || line[indentation] == '}');
  if (has_ended || dump.text.size() > most_bytes_per_dump) close(of_gpus_, label);
  return belongs;
}

void DumpFinder::see_other_text(const std::string& label, std::string_view line) {
  static const Pattern of_launcher{R"(^(?:pdsh@\S+|clush): ([\w.-]+): )"};
  static const Pattern surrounding{
      R"(^[\s=_*#~`-]*$|^\s*```\w*\s*$|^\s*<(?:\?xml|!DOCTYPE) |^(?:\(\S+\) )?(?:\[?[\w.-]+@[\w.-]+[^$#>%]{0,200})?[$#>%+](?: |$))"};
  if (surrounding.in(line)) return;
  ++other_lines_;
  has_other_text_ = has_other_text_ || other_lines_ > most_lines_of_title || !found_.empty() ||
                    has(of_gpus_, false, [](const auto& entry) { return entry.second.is_in_doubt; }) ||
                    !of_ports_.empty();
  std::string node = label;
  of_launcher.in(line, &node);
  if (!node.empty() && other_lines_ < most_other_lines) labels_of_other_text_.insert(node);
}

void DumpFinder::close(OpenDumps& open, const std::string& label) {
  const auto entry = open.extract(label);
  if (entry.empty()) return;
  const auto& closed = entry.mapped();
  const auto& text = closed.text;
  if (closed.is_in_doubt) {
    has_other_text_ = true;
    return;
  }
  // `nvidia-smi -q --unit`, which a bug report also holds, has the same heading and no GPU.
  if (contains(text, "Attached Units") || contains(text, "<attached_units>")) return;
  const auto parse = std::array{parse_smi_text, parse_smi_xml, parse_snapshot, parse_ibstat}.at(
      static_cast<std::size_t>(closed.format));
  auto& dump = found_.emplace_back(parse(text));
  dump.line = closed.line;
  if (dump.node.empty()) dump.node = label;
  if (!label.empty()) labels_of_dumps_.insert(label);
  if (closed.format == Dump::Format::ibstat && text.size() > most_bytes_of_ibstat)
    dump.gaps.emplace_back("only its first MiB was read");
  if (text.size() > most_bytes_per_dump) dump.gaps.emplace_back("only its first 8 MiB were read");
}

void DumpFinder::close_forgotten(std::uint64_t number) {
  last_opening_ = number;
  while (!of_ports_.empty()) close(of_ports_, std::string{of_ports_.begin()->first});
  if (std::erase_if(of_gpus_, [](const auto& entry) { return entry.second.is_in_doubt; }) > 0)
    has_other_text_ = true;
}

DumpsOfFile DumpFinder::finish_file() {
  for (auto* open : {&of_gpus_, &of_ports_}) {
    while (!open->empty()) close(*open, std::string{open->begin()->first});
  }
  std::ranges::stable_sort(found_, {}, &Dump::line);
  DumpsOfFile file{.dumps = std::move(found_), .has_other_text = has_other_text_};
  if (!labels_of_dumps_.empty())
    std::ranges::set_difference(labels_of_other_text_, labels_of_dumps_,
                                std::back_inserter(file.nodes_without_dump));
  *this = {};
  return file;
}

}  // namespace gpuvet
