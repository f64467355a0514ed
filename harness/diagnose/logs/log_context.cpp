#include "harness/diagnose/logs/log_context.hpp"

#include <fmt/format.h>

#include <sstream>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/logs/line_source.hpp"
#include "harness/diagnose/shell_prompt.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/platform/slurm/records.hpp"

namespace gpuvet {
namespace {

/// How far a line's meaning reaches.
constexpr std::uint64_t lines_of_reach = 100;
constexpr std::size_t most_listed_nodes = 50'000;
constexpr std::size_t most_holders = 1000;

std::vector<std::string> cells_of(std::string_view line) {
  std::string spaced{line};
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words{spaced};
  return {std::istream_iterator<std::string>{words}, {}};
}

/// The node that pdsh or clush has put before a line of nvidia-smi's.
std::string listing_node(std::string_view line) {
  static const Pattern prefix{line_start + R"(([a-z][\w.-]{0,252}): )"};
  std::string node;
  return prefix.in(line, &node) && could_be_node(node) ? node : "";
}

}  // namespace

/// A line from which something is to be read. What only has to be seen is a fact, under rules/.
struct LogContextReader::ContextRule {
  std::string pattern;
  bool (LogContextReader::*see)(const LogLine&, const Captures&);
};

const std::vector<LogContextReader::ContextRule>& LogContextReader::context_rules() {
  using Reader = LogContextReader;
  static const std::vector<ContextRule> all{
      {R"(\b(apptainer|singularity) (?:-\S+ )*(exec|run|shell) (.*))", &Reader::see_launch},
      {R"(\b(docker|podman) (run) (.*))", &Reader::see_launch},
      {R"(SLURM_(?:STEP|JOB)_GPUS[=:] ?(\d[\d,-]*))", &Reader::see_grant},
      {R"((?:SLURM_GPUS_ON_NODE[=:] ?|\b(?:srun|salloc) .*(?:--gres[= ]gpu:(?:[a-z][\w.]*:)?|--gpus-per-node[= ]))()(\d+))",
       &Reader::see_grant},
      {R"(\bGPU (\d+): (.{1,80}) \(UUID: GPU-([\w-]{0,36}))", &Reader::see_gpu},
      {R"(\| +(\d+) +\w.*\| +00000000:()([\w:.]{0,7}))", &Reader::see_gpu},
      {R"(NVIDIA-SMI has failed|No devices were found|(nvidia-smi\\*"?: (?:command not found|not found|No such file|executable file not found)))",
       &Reader::see_no_gpu},
      {R"(([0-9a-f]{2}:[0-9a-f]{2}\.\d) (3D|VGA compatible) controller(?: \[\w+\])?: NVIDIA Corporation)",
       &Reader::see_card},
      {R"(nvidia-smi (?:-i|--id)|(?:srun|salloc|kubectl|ssh|pdsh|clush) .*nvidia-smi|kubectl exec|driver in use: vfio-pci)",
       &Reader::see_other_place},
      {R"(Process \d+ has [\d.]+ GiB memory in use|CUDA out of memory|busy or unavailable|used_gpu_memory|Process name +(?:GPU Memory|Usage))",
       &Reader::see_holder},
      {R"(\bNODELIST(?:\s|$)|Remapped Rows|remapped_rows\.(?:pending|failure),? |remapped_rows\.(?:pending|failure)$)",
       &Reader::see_heading},
      {R"(\bNodeName=([\w.-]+) +(?:Arch|CoresPerSocket)=)", &Reader::see_node_record}};
  return all;
}

std::vector<std::string> LogContextReader::patterns() {
  return mapped(context_rules(), &ContextRule::pattern);
}

bool LogContextReader::see(std::size_t index, const RE2& regex, const LogLine& line) {
  const ContextRule& context_rule = context_rules().at(index);
  const re2::StringPiece text{line.text.data(), line.text.size()};
  if (!RE2::PartialMatch(text, regex)) return false;

  std::array<re2::StringPiece, 4> groups;
  if (const int count = regex.NumberOfCapturingGroups(); count > 0)
    regex.Match(text, 0, text.size(), RE2::UNANCHORED, groups.data(), 1 + count);
  return (this->*context_rule.see)(line,
                                   {std::string{groups[1]}, std::string{groups[2]}, std::string{groups[3]}});
}

bool LogContextReader::see_launch(const LogLine& line, const Captures& captures) {
  static const Pattern gpu_flag{
      R"((?:^| )--(?:nv|nvccli|rocm|gpus|runtime|device)\b|\\$|(?:^| )\$\{?\w*(?:opt|flag|arg))"};
  static const Pattern command_after_image{
      R"((?:\.(?:sif|simg|img)|://\S+) +(?:\S*/)?(?:(?:ba)?sh|python[\d.]*|nvidia-smi)\b)"};
  static const Pattern prose{R"(^(?:[a-z]+ ){3}|^(?:--help|-h)\b)"};
  const auto& [program, verb, arguments] = captures;
  const bool is_docker = to_lower(program) == "docker" || to_lower(program) == "podman";
  if (prose.in(arguments) && !is_docker) return false;
  // The site's default runtime may give a container of Docker's its GPUs, which indirect_causes.cpp allows
  // for.
  const bool has_flag = gpu_flag.in(arguments) || contains(line.text, "nvidia-docker");
  note(has_flag ? "launch-with-gpus" : "launch-without-gpus", line);
  known_.listings.see_container();
  if (is_docker && has_flag) note("docker-asked-for-gpus", line);
  if (!is_docker && verb == "run" && command_after_image.in(arguments)) note("run-with-command", line);
  return false;
}

bool LogContextReader::see_grant(const LogLine& line, const Captures& captures) {
  const auto& [indices, count, unused] = captures;
  note("gpu-requested", line);
  known_.listings.see_job();
  const auto gpus = count.empty() ? parse_indices(indices.substr(0, 100)).value_or(std::vector<int>{}).size()
                                  : parse_integer<std::size_t>(count).value_or(0);
  granted_ = std::max(line.order <= granted_at_ + 3 ? granted_ : 0, gpus);
  granted_at_ = line.order;
  follow_from(line);
  return false;
}

bool LogContextReader::see_gpu(const LogLine& line, const Captures& captures) {
  const auto place = parse_integer<std::size_t>(captures[0]).value_or(0);
  note("gpu-listed", line);
  if (granted_ != 0 && place == granted_ && line.order <= granted_at_ + lines_of_reach) {
    auto open = finding(codes::scheduler_devices_unconstrained,
                        "nvidia-smi lists more GPUs than the {} that the job was given", granted_);
    open.severity = Severity::warning;
    matches_.add(open, Weight::warning, line);
  }
  const auto node = listing_node(line.text);
  if (node.empty() && !rank_of_line(line.text)) {
    known_.listings.see_gpu(place, captures[2], line);
  } else {
    known_.listings.see_other_place();
  }
  if (!node.empty() && known_.inventory.size() < most_listed_nodes) {
    auto& listed = known_.inventory[node];
    listed = {node, std::max(listed.gpus, place + 1),
              captures[1].empty() ? listed.model : printable(captures[1])};
  }
  return false;
}

bool LogContextReader::see_card(const LogLine& line, const Captures& captures) {
  known_.listings.see_card(captures[0], captures[1] != "3D", line);
  return false;
}

bool LogContextReader::see_other_place(const LogLine& /*line*/, const Captures& /*captures*/) {
  known_.listings.see_other_place();
  return false;
}

// From one node among many, this is what a node without GPUs says too.
bool LogContextReader::see_no_gpu(const LogLine& line, const Captures& captures) {
  const auto node = listing_node(line.text);
  if (node.empty() && !captures[0].empty()) note("no-nvidia-smi", line);
  if (!node.empty() && known_.inventory.size() < most_listed_nodes)
    known_.inventory.try_emplace(node, ListedNode{node});
  return !node.empty();
}

bool LogContextReader::see_holder(const LogLine& line, const Captures& /*captures*/) {
  static const Pattern holder{R"(Process (\d+) has [\d.]+ GiB)"};
  re2::StringPiece rest{line.text.data(), line.text.size()};
  for (std::string pid; contains(line.text, " has ") && holders_.size() < most_holders &&
                        RE2::FindAndConsume(&rest, holder.regex(), &pid);)
    holders_.insert(pid);
  follow_from(line);
  return false;
}

bool LogContextReader::see_heading(const LogLine& line, const Captures& /*captures*/) {
  columns_ = cells_of(line.text);
  strays_ = 0;
  table_ = contains(line.text, "Remapped Rows") ? Table::remap_fields : Table::none;
  if (has(columns_, "STATE")) table_ = Table::states;
  if (has(columns_, "REASON") && !has(columns_, "STATE")) table_ = Table::reasons;
  if (has(columns_, "JOBID")) table_ = Table::none;
  if (contains(line.text, "remapped_rows.") && !contains(line.text, "--query")) table_ = Table::remaps;
  follow_from(line);
  return false;
}

bool LogContextReader::see_node_record(const LogLine& line, const Captures& captures) {
  recorded_node_ = captures[0];
  recorded_at_ = line.order;
  return false;
}

std::string LogContextReader::node_of_record(const LogLine& line) const {
  return line.order <= recorded_at_ + (lines_of_reach / 4) &&
                 (contains(line.text, "State=") || contains(line.text, "Reason="))
             ? recorded_node_
             : "";
}

void LogContextReader::follow_from(const LogLine& line) { follows_until_ = line.order + lines_of_reach; }

void LogContextReader::end_file() {
  // The next file may be another node's.
  if (!known_.listing_contradiction) known_.listing_contradiction = known_.listings.contradiction();
  known_.listings = {};
  follows_until_ = granted_ = 0;
  table_ = Table::none;
  recorded_node_.clear();
}

void LogContextReader::follow(const LogLine& line) {
  static const Pattern holder{
      R"((?:^|[ >])(\d+), .*, \d+ MiB|\| +\d+ +(?:\S+ +\S+ +)?(\d+) +C(?:\+G)? .*\d+MiB)"};
  if (contains(line.text, "ssh ")) granted_ = 0;
  if (std::string listed, tabled; contains(line.text, "MiB") &&
                                  line.text.find_first_of(",|") != std::string_view::npos &&
                                  holders_.size() < most_holders && holder.in(line.text, &listed, &tabled))
    holders_.insert(listed + tabled);
  if (contains(line.text, " PPID ")) {
    columns_ = cells_of(line.text);
    table_ = Table::processes;
    strays_ = 0;
  } else if (table_ == Table::remap_fields) {
    static const Pattern pending{R"(\sPending\s+: Yes)"};
    if (pending.in(line.text))
      matches_.add(finding(codes::hardware_row_remap, "bad memory stays in use until the GPU is reset"),
                   Weight::cause, line);
  } else if (table_ != Table::none) {
    follow_table(line);
  }
}

void LogContextReader::follow_table(const LogLine& line) {
  static const Pattern dated{R"(\S\s+\S+\s+\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\s+(?:\S+\s+)?[a-z]\S*\s*$)"};
  const auto cells = cells_of(line.text);
  if (std::ranges::all_of(
          cells, [](const std::string& cell) { return cell.find_first_not_of('>') == std::string::npos; }))
    return;
  const auto cell = [&](const char* column) {
    const auto place = static_cast<std::size_t>(std::ranges::find(columns_, column) - columns_.begin());
    return place < std::min(cells.size(), columns_.size()) ? cells[place] : "";
  };
  const bool is_row = table_ == Table::reasons ? dated.in(line.text) : cells.size() + 1 >= columns_.size();
  // Another process's output may come between two rows.
  strays_ = is_row ? 0 : strays_ + 1;
  if (strays_ > 2 || has_shell_prompt(line.text)) table_ = Table::none;
  if (!is_row || table_ == Table::none) return;
  follow_from(line);

  if (table_ == Table::processes) {
    if (cell("PPID") == "1" && holders_.contains(cell("PID"))) note("orphaned-holder", line);
  } else if (table_ == Table::remaps) {
    const auto is_set = [&](const char* column) { return cell(column) == "1" || cell(column) == "Yes"; };
    if (is_set("remapped_rows.failure")) {
      matches_.add(
          finding(codes::hardware_row_remap, "a bad memory row could not be remapped")
              .advising(Action::repair, "Drain the node, and have the GPU replaced. A reset does not help."),
          Weight::root, line);
    } else if (is_set("remapped_rows.pending")) {
      matches_.add(finding(codes::hardware_row_remap, "bad memory stays in use until the GPU is reset"),
                   Weight::root, line);
    }
  } else {
    see_node_row(line);
  }
}

void LogContextReader::see_node_row(const LogLine& line) {
  static const Pattern closed{
      R"(\s(?:drain|drng|drained|draining|down|fail|failg|failing|inval)[*~#!%$@^-]*(?:\s|$))"};
  static const Pattern reserved{R"(\s(?:maint|resv|reserved|unk|boot|plnd)\S*(?:\s|$))"};
  static const Pattern last_word{R"(\s([a-z]\S*)\s*$)"};
  if (table_ == Table::reasons || closed.in(line.text)) {
    auto out = finding(codes::scheduler_nodes_unavailable, "Slurm has taken a node out of service");
    if (columns_.back() == "NODELIST") last_word.in(line.text, &out.subject.node);
    out.remedy = "Fix what the node's reason names, then run `scontrol update NodeName=NODE State=RESUME`.";
    if (table_ != Table::reasons && !has(columns_, "REASON"))
      out.remedy.insert(0, "`sinfo -R` gives the reasons. ");
    matches_.add(out, Weight::echo, line);
    has_closed_nodes_ = true;
  } else if (reserved.in(line.text)) {
    has_closed_nodes_ = true;
  } else {
    has_idle_or_busy_nodes_ = true;
  }
  known_.facts.at("nodes-only-busy") = {};
  if (has_idle_or_busy_nodes_ && !has_closed_nodes_) note("nodes-only-busy", line);
}

}  // namespace gpuvet
