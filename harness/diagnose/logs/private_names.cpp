#include "harness/diagnose/logs/private_names.hpp"

#include <arpa/inet.h>
#include <re2/set.h>

#include <deque>
#include <map>
#include <set>

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/logs/line_source.hpp"
#include "harness/diagnose/logs/log_context.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

using enum NameKind;

/// Each pattern's first group is the name. Of two that overlap, the earlier form counts.
class PrivateForms {
 public:
  PrivateForms() {
    const std::string hosts = R"(((?:[a-z][\w.-]*|\[[\d,-]+\])+(?:,(?:[a-z][\w.-]*|\[[\d,-]+\])+)*))";
    const std::string name = R"(([a-z_][\w.-]*\w))";
    add(secret,
        R"((?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key|credentials?|_jwt)["]?(?:=| ?: ?| = )["']?([^\s"',;&]{6,}))");
    add(secret, R"((?:\bBearer |Authorization: \w+ |--(?:token|password|api-key) )([\w./+=~-]{6,}))");
    add(secret, R"(\b((?-i:hf_|gh[pousr]_|github_pat_|glpat-|sk-|nvapi-|xox[abp]-|AKIA|eyJ)[\w.-]{16,}))");
    add(secret, R"(://([^/\s:@]+:[^/\s@]+)@)");
    add(uuid, R"(\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b)");
    add(uuid, R"(\b(?:GPU|MIG)-([0-9a-f]{8}[0-9a-f-]*))");
    add(email, R"(([\w.+-]+@[a-z][\w-]*(?:\.[\w-]+)*\.(?:[a-z]{2}|com|org|edu|gov|net))(?:$|[\s>,;")]))");
    add(serial, R"((?:Serial(?: ?Number)?|\bS/N|\bGUID|Unique ?ID|\bPDI)["]? *[:=] *"?(\w[\w-]{4,}))");
    add(serial, R"(<serial>(\w{5,})<)");
    add(serial,
        R"((?:\b(?:part_id|guid|card_guid|id)["]: *"|\bGUID:? +|\badapter )((?:[0-9a-f]{4}:){3}[0-9a-f]{4}|0x[0-9a-f]{16})\b)");
    add(serial, R"(\(serial (\w{5,})\))");
    add(hardware_address, R"(\b([0-9a-f]{2}(?::[0-9a-f]{2}){5,})\b)");
    add(address, R"((?:^|[^\w.])(\d{1,3}(?:\.\d{1,3}){3})(?:$|[^\w.]|\.(?:$|\D)))");
    add(address, R"((?:^|[^\w:])([0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7})(?:$|[^\w:]))");
    add(folder,
        R"(/(?:home\w{0,3}|users?|u|scratch\w*|proj\w*|work\w*|lustre\w*|gpfs\w*|beegfs|nfs\w*|data\w*|mnt|srv|groups?|storage|cluster|global|fsx|net)/([\w.+@/-]+))");
    add(host,
        R"(\b(?:Node(?:Name|HostName|Addr|List|s)?|(?:Req|Exc|Sched)NodeList|BatchHost|AllocNode:Sid|host(?:name)?|SLURM\w*_(?:NODENAME|NODELIST|HOST)|MASTER_ADDR|SlurmctldHost(?:\[\d\])?|ControlMachine)=)" +
            hosts);
    add(host,
        R"((?:UnavailableNodes: ?|\bssh (?:-\w )*(?:\S+@)?|\b(?:srun|sbatch|squeue|pdsh|clush) .*?(?:-w ?'?|--nodelist[= ])|scontrol show node |srun: error: |\bhost +: |checking SIMULATED \S+ on |gpuvet [\d.]+: checking ))" +
            hosts + R"((?:$|[\s:,)'\]]))");
    add(host, R"((?:^|[ \[>(])[a-z_][\w.-]*@([a-z0-9][\w.-]*)(?: [^\]]*\][$#]|:\S*[$#]))");
    add(host,
        R"(\b([a-z][\w-]*(?:\.[a-z][\w-]*)+\.(?:com|org|edu|gov|net|local|internal|cluster|lan|ac\.\w\w|de|fr|ch|uk|eu|jp|cn))\b)");
    add(host, R"(\b(?:hostname=\W|classname=\W(?:gpuvet\.)?)([a-z][\w-]*))");
    add(user,
        R"((?:^|[ \[>(])([a-z_][\w.-]*)@(?:[a-z0-9][\w.-]*(?: [^\]]*\][$#]|:\S*[$#])|\d{4}-\d\d-\d\dT))");
    add(user,
        R"((?:\b(?:UserId|\w*USER(?:NAME)?|LOGNAME|Owner)=|\b(?:squeue|sacct|scancel|sshare) .*?(?:-u ?|--user[= ])|\bfor user '?|\bssh (?:-\w )*))" +
            name + R"((?:$|[\s(@',]))");
    add(account,
        R"((?:\b(?:GroupId|\w*ACCOUNT|WCKey|JobName|SLURM_JOB_NAME|ClusterName|SLURM_CLUSTER_NAME)=|--account[= ]|(?:#SBATCH|\bsbatch|\bsrun|\bsalloc) (?:.*? )?(?-i:-A) ?))" +
            name);
    add(serial, R"((?:\b(?:UserId|GroupId)=[\w.-]+\(|\b[ug]id[= ])(\d{4,}))");
    add(job,
        R"((?:\b(?:\w*JOB_?ID|StepId|ArrayJobId)[=:] ?|\b(?:job|step) |\bjob_?|\bslurm-|\bscancel |\bs(?:queue|acct) .*?-j ?)(\d+))");
    add(job, R"(\[(\d+)\.(?:batch|extern|interactive)\])");
    set_.Compile();
  }

  void find(std::string_view line, std::vector<PrivateSpan>& spans) const {
    const re2::StringPiece text{line.data(), line.size()};
    std::vector<int> matching;
    set_.Match(text, &matching);
    std::ranges::sort(matching);
    for (const int index : matching) {
      std::array<re2::StringPiece, 2> groups;
      const auto& [kind, pattern] = forms_.at(static_cast<std::size_t>(index));
      for (std::size_t at = 0;
           at < line.size() &&
           pattern.regex().Match(text, at, line.size(), RE2::UNANCHORED, groups.data(), 2);) {
        const auto start = static_cast<std::size_t>(groups[1].data() - text.data());
        spans.push_back({start, groups[1].size(), kind});
        at = start + std::max<std::size_t>(1, groups[1].size());
      }
    }
  }

 private:
  void add(NameKind kind, const std::string& pattern) {
    forms_.emplace_back(kind, pattern);
    set_.Add(pattern, nullptr);
  }

  std::deque<std::pair<NameKind, Pattern>> forms_;
  RE2::Set set_{pattern_options(), RE2::UNANCHORED};
};

/// Times, PCI addresses and versions look like addresses, and some names are everyone's.
bool is_private(std::string_view text, NameKind kind) {
  static const Pattern anyones{
      R"(^(?:root|slurm|nobody|localhost|all|none|null|default|unknown|SIMULATED|Unable|error|127\..*|0\.0\.0\.0|::1?|(?:.*\.)?(?:nvidia|pytorch|github|schedmd|tensorflow|python|apptainer|docker|kernel)\.(?:com|org))$)"};
  if (anyones.in(text)) return false;
  if (kind != address) return true;
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  return text.size() > 6 &&
         inet_pton(contains(text, ":") ? AF_INET6 : AF_INET, std::string{text}.c_str(), bytes.data()) == 1;
}

std::vector<std::string_view> words_in(std::string_view line) {
  std::vector<std::string_view> words;
  for (auto start = line.find_first_not_of(" \t\r"); start != std::string_view::npos;) {
    const auto end = line.find_first_of(" \t\r", start);
    words.push_back(line.substr(start, end - start));
    start = line.find_first_not_of(" \t\r", end);
  }
  return words;
}

}  // namespace

std::vector<PrivateSpan> PrivateSpanFinder::find(std::string_view line) {
  static const PrivateForms forms;
  static const Pattern listing{
      line_start + R"(([a-z][\w.-]*): (?:GPU \d+: |NVIDIA-SMI has|No devices were|.*nvidia-smi: ))"};
  if (contains(line, "PRIVATE KEY-----")) {
    is_in_key_ = contains(line, "BEGIN");
    if (!is_in_key_ || !contains(line, "-----END")) return {};
    is_in_key_ = false;
    return {{0, line.size(), secret}};
  }
  if (is_in_key_) return {{0, line.find_last_not_of('\r') + 1, secret}};

  std::vector<PrivateSpan> all;
  forms.find(line, all);
  auto nodes = nodes_of_line(line);
  if (std::string node; contains(line, ": ") && listing.in(line, &node) && could_be_node(node))
    nodes.push_back(node);
  for (const auto& node : nodes) all.push_back({line.find(node), node.size(), host});
  find_in_table(line, all);

  std::map<std::size_t, PrivateSpan> by_start;
  for (const auto& span : all) {
    const auto next = by_start.lower_bound(span.start);
    const bool overlaps =
        (next != by_start.end() && next->first < span.start + span.size) ||
        (next != by_start.begin() && std::prev(next)->first + std::prev(next)->second.size > span.start);
    if (!overlaps && is_private(line.substr(span.start, span.size), span.kind))
      by_start.emplace(span.start, span);
  }
  return mapped(by_start, [](const auto& entry) { return entry.second; });
}

// The tables of squeue, sinfo, sacct and ps. A reason has blanks in it, so the columns after one count from
// the right.
void PrivateSpanFinder::find_in_table(std::string_view line, std::vector<PrivateSpan>& spans) {
  static const std::map<std::string, NameKind> kinds{
      {"jobid", job},     {"user", user},       {"uid", user},      {"account", account},
      {"name", account},  {"jobname", account}, {"nodelist", host}, {"nodelist(reason)", host},
      {"hostnames", host}};
  static const Pattern heading{
      R"((?-i:\b(?:JOBID|JobID|NODELIST|HOSTNAMES)\s|\sNODELIST\b|\b(?:USER|UID)\s+PID\b))"};
  static const Pattern command{R"((?:^|[ \]~/]|@\S+)[$#+] [a-z./])"};
  const bool is_heading = heading.in(line);
  if (!is_heading && columns_.empty()) return;
  const auto words = words_in(line);
  if (is_heading) columns_ = mapped(words, to_lower);
  if (command.in(line) || words.size() + 1 < columns_.size()) columns_.clear();
  if (is_heading || words.size() < columns_.size()) return;

  bool is_after_reason = false;
  for (std::size_t place = 0; place < columns_.size(); ++place) {
    const auto kind = kinds.find(columns_[place]);
    auto word = words[is_after_reason ? place + words.size() - columns_.size() : place];
    is_after_reason = is_after_reason || columns_[place] == "reason";
    if (kind == kinds.end()) continue;
    if (kind->second == job) word = word.substr(0, word.find_first_not_of("0123456789"));
    if (!word.empty() && std::isalnum(static_cast<unsigned char>(word.front())) != 0)
      spans.push_back({static_cast<std::size_t>(word.data() - line.data()), word.size(), kind->second});
  }
}

bool is_common_word(std::string_view word) {
  static const auto words = [] {
    std::string text =
        "lib lib64 bin site packages dist python conda envs env venv targets linux stubs cache tmp home "
        "users scratch "
        "batch extern debug test main master head login compute admin ubuntu true false pass fail skip host "
        "nv none ";
    for (const auto& rule : log_rules()) text += rule.pattern + ' ';
    for (const auto& pattern : LogContextReader::patterns()) text += pattern + ' ';
    for (const auto& entry : catalogue()) text += std::string{entry.code} + ' ';
    // "\bdrain" holds a word too.
    RE2::GlobalReplace(&text, R"(\\[a-zA-Z]|[^a-zA-Z0-9])", " ");
    const auto all = split(to_lower(text), ' ');
    return std::set(all.begin(), all.end());
  }();
  return word.size() < 3 || words.contains(to_lower(word));
}

}  // namespace gpuvet
