#include "harness/diagnose/logs/explain.hpp"

#include <fmt/ranges.h>

#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/logs/dump_report.hpp"
#include "harness/diagnose/logs/first_error.hpp"
#include "harness/diagnose/logs/line_reader.hpp"
#include "harness/diagnose/logs/pattern_filter.hpp"
#include "harness/diagnose/logs/root_cause.hpp"
#include "harness/diagnose/logs/sanity_log.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/judge/xid.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/observe/dump_finder.hpp"

namespace gpuvet {
namespace {

/// After this many lines of one kind, more tell nothing new. A fleet's listing has more lines than its
/// trouble.
constexpr std::size_t most_lines_per_rule = 2'000;
constexpr std::size_t most_lines_per_clue = 100'000;
constexpr std::uint64_t lines_between_reviews = 50'000;

/// The sieve's patterns are these, then the circumstances', then the rules'.
enum Fixed : std::uint8_t { own_finding, sanity_start, dump_start, job_failure, fixed_count };

std::vector<std::string> all_patterns() {
  const auto codes =
      mapped(catalogue(), [](const FindingType& entry) { return RE2::QuoteMeta(std::string{entry.code}); });
  std::vector<std::string> patterns{
      fmt::format(R"(\b(error|warning|gpuvet:(?: SIMULATED)?) ({})(?:: | \[))", fmt::join(codes, "|")),
      SanityLog::pattern, DumpFinder::pattern,
      R"(srun: error|slurmstepd: error|Segmentation fault|core dumped|Traceback \(most recent|RuntimeError: )"};
  append(patterns, LogContextReader::patterns());
  append(patterns, mapped(log_rules(), &LogRule::pattern));
  return patterns;
}

class LogReader {
 public:
  explicit LogReader(const SiteRules& rules) : rules_{rules}, dumps_{rules} {}

  void read(const std::string& file, Interruption& interruption) {
    const auto name = file == "-" ? "standard input" : file;
    const auto layers_before = sanity_.layers().size();
    const auto order_before = order_;
    LogFile log{file, interruption};
    too_long_ += log.for_each_line(
        [&](std::uint64_t number, std::string_view text) { take({name, number, ++order_, text}); });
    if (log.is_damaged()) damaged_file_ = name;
    const auto dumps = finder_.finish();
    for (const auto& dump : dumps) dumps_.add(dump, name, order_before + 1);
    has_plain_log_ = has_plain_log_ || (dumps.empty() && sanity_.layers().size() == layers_before);
    context_.end_file();
    sanity_.end_file();
    own_column_.reset();
  }

  /// Slurm's word on the job is one more line for the rules, as scontrol writes it.
  void read(const JobToExplain& job) {
    const auto logs = job.logs.empty() ? "no log of it was found"
                                       : fmt::format("its log is {}", fmt::join(job.logs, " and "));
    const auto state = job.record ? job.record->describe() : "Slurm has forgotten job " + job.id;
    job_checks_.push_back({.name = "log.job", .status = Status::skip, .reason = state + "; " + logs});
    if (!job.record) return;
    const std::string source = "Slurm's record";
    take({source, 1, ++order_,
          fmt::format("job {} has JobState={} Reason={}", job.record->id, job.record->state,
                      job.record->reason.empty() ? "None" : job.record->reason)});
    has_job_failure_ = has_job_failure_ || job.record->state != "COMPLETED" || job.logs.empty();
  }

  [[nodiscard]] Report conclusion() const {
    const auto& known = context_.context();
    auto matches = matches_.all();
    Report report{.checks = sanity_.layers()};
    // A sanity job that got past its first section has said what it was given.
    if (!report.checks.empty() && !known.gpu_requested &&
        report.checks.at(1).status != Status::inconclusive) {
      auto& layer = report.checks.front();
      layer.status = Status::fail;
      layer.reason = "the job has no GPU in its allocation";
      matches.push_back(
          {finding(codes::scheduler_no_gpu_allocated, layer.reason).quoting(*known.job_described),
           Weight::cause});
    }
    for (auto& match : matches) {
      if (!rules_.waivers.empty() &&
          waive(match.finding, rules_.for_node(match.finding.subject.node).waivers, local_day()))
        match.weight = Weight::warning;
    }
    append(matches, dumps_.matches());
    report.findings = rank_causes(matches, known);
    report.inventory = mapped(known.inventory, [](const auto& entry) { return entry.second; });
    dumps_.fill_in(report);
    append(report.checks, job_checks_);
    std::ranges::sort(report.inventory, precedes_by_number, &ListedNode::node);
    if (sanity_.is_simulated()) report.simulated = "node";

    const auto* cause = find_by(report.findings, Severity::error, &Finding::severity);
    if (cause != nullptr) {
      report.node = cause->subject.node;
      report.checks.push_back({.name = "log.cause",
                               .status = Status::fail,
                               .reason = cause->code + ": " + cause->message,
                               .findings = {*cause}});
    } else if (has_plain_log_ || has_job_failure_) {
      // A sound sanity job or dump does not explain a failure beside it.
      report.checks.push_back(
          {.name = "log.cause",
           .reason = fmt::format("no known cause in {}{}; next, {}", counted(order_, "line"),
                                 first_error_.describe(), next_step(known))});
    }
    if (too_long_ > 0)
      report.checks.push_back(
          {.name = "log.whole",
           .reason = fmt::format("of {}, only the first 64 KiB were read", counted(too_long_, "long line"))});
    if (!damaged_file_.empty() && too_long_ == 0)
      report.checks.push_back(
          {.name = "log.whole",
           .reason = damaged_file_ + " is cut short or damaged, so only a part was read"});
    give_verdict(report);
    if (cause != nullptr) report.reason = "the cause is " + cause->code;
    if (report.verdict == Status::inconclusive)
      report.reason = find_by(report.checks, Status::inconclusive, &CheckResult::status)->reason;
    return report;
  }

 private:
  static std::string next_step(const LogContext& known) {
    if (has(known.inventory, 0U, [](const auto& entry) { return entry.second.gpus; }))
      return "run `lspci -d 10de:` on the nodes that show no GPU, to tell whether they have one";
    return "run `gpuvet run` on the node, or `gpuvet sbatch sanity --submit`, or add the node's `dmesg` to "
           "these logs";
  }

  void take(const LogLine& line) {
    if (sanity_.is_following(line)) sanity_.follow(line);
    if ((finder_.is_following() || DumpFinder::may_start_ibstat(line.text)) &&
        finder_.take(line.number, line.text))
      return;
    if (own_column_ && is_within_own_finding(line)) return;
    if (line.order <= FirstError::lines_searched) first_error_.see(line);
    if (context_.is_following(line) && followed_++ < 2 * most_lines_per_clue) context_.follow(line);
    if (see_xid(line) || is_only_more_of_the_same(line)) return;
    const auto& candidates = filter_.candidates(line.text);
    // A rule that has had its fill must still keep a later, more general one off its line.
    auto end = candidates.end();
    while (end != candidates.begin() && is_full(end[-1])) --end;
    for (auto index = candidates.begin(); index != end && !consider(*index, line);) ++index;
  }

  /// In a flood, a second sieve without the patterns that have had their fill passes most lines by.
  bool is_only_more_of_the_same(const LogLine& line) {
    if (line.order % lines_between_reviews == 0) review_patterns();
    return for_news_ && for_news_->candidates(line.text).empty();
  }

  void review_patterns() {
    const auto filled =
        filtered(lines_, [](std::size_t lines) { return lines >= most_lines_per_rule; }).size() +
        filtered(lines_, [](std::size_t lines) { return lines >= most_lines_per_clue; }).size();
    if (std::exchange(filled_, filled) == filled) return;
    std::vector<std::string> open;
    for (int index = 0; std::cmp_less(index, lines_.size()); ++index) {
      if (!is_full(index)) open.push_back(filter_.regex(index).pattern());
    }
    for_news_.emplace(open);
  }

  [[nodiscard]] bool is_full(int index) const {
    const auto place = static_cast<std::size_t>(index);
    if (place >= first_rule_)
      return lines_[place] >= most_lines_per_rule || !log_rules()[place - first_rule_].finding;
    return lines_[place] >= most_lines_per_clue;
  }

  /// Tells whether that settles the line.
  bool consider(int index, const LogLine& line) {
    const auto place = static_cast<std::size_t>(index);
    const RE2& regex = filter_.regex(index);
    const re2::StringPiece text{line.text.data(), line.text.size()};

    if (index == dump_start) return finder_.take(line.number, line.text);
    if (place < first_rule_ && lines_[place]++ >= most_lines_per_clue) return false;
    if (index == own_finding) return see_own_finding(line, regex);
    if (index == job_failure && RE2::PartialMatch(text, regex)) {
      has_job_failure_ = true;
      first_error_.see(line);
    }
    if (index == sanity_start && RE2::PartialMatch(text, regex)) sanity_.begin(line);
    if (place < first_rule_) return index >= fixed_count && context_.see(place - fixed_count, regex, line);

    if (!RE2::PartialMatch(text, regex)) return false;
    if (is_full(index)) return true;
    ++lines_[place];
    re2::StringPiece match;
    regex.Match(text, 0, text.size(), RE2::UNANCHORED, &match, 1);
    const auto& rule = log_rules()[place - first_rule_];
    auto found = *rule.finding;
    found.subject.node = context_.node_of_record(line);
    matches_.add(found, rule.weight, line, static_cast<std::size_t>(match.data() - text.data()), &rule);
    return true;
  }

  /// One kind may come by the million and hide another, so all are read.
  bool see_xid(const LogLine& line) {
    const auto xid = xid_in(line.text);
    if (!xid) return false;
    const auto found = xids_[xid->number]++ < most_lines_per_rule ? diagnose_logged_xid(*xid) : std::nullopt;
    if (!found) return true;
    // These two often come in the wake of another Xid.
    const bool may_follow = found->action == Action::fix_job || found->code == codes::hardware_reset_required;
    const Weight weight = may_follow ? Weight::cause : Weight::root;
    matches_.add(*found, found->severity == Severity::warning ? Weight::warning : weight, line, xid->start);
    return true;
  }

  /// From gpuvet's own summary, or a drain reason that it gave.
  bool see_own_finding(const LogLine& line, const RE2& regex) {
    re2::StringPiece severity;
    std::string code;
    if (!RE2::PartialMatch(re2::StringPiece{line.text.data(), line.text.size()}, regex, &severity, &code))
      return false;
    const auto& type = finding_type(to_lower(code));
    auto found = finding(type, std::string{type.meaning});
    found.subject.node = context_.node_of_record(line);
    const bool warns = to_lower(std::string{severity}) == "warning";
    if (warns) found.severity = Severity::warning;
    const auto column = static_cast<std::size_t>(severity.data() - line.text.data());
    matches_.add(found, warns ? Weight::warning : Weight::root, line, column);
    if (!to_lower(std::string{severity}).starts_with("gpuvet")) own_column_ = column;
    return true;
  }

  /// Its indented lines quote messages that it has already weighed.
  bool is_within_own_finding(const LogLine& line) {
    if (line.text.substr(std::min(*own_column_, line.text.size())).starts_with("  ")) return true;
    own_column_.reset();
    return false;
  }

  const SiteRules& rules_;
  PatternFilter filter_{all_patterns()};
  std::optional<PatternFilter> for_news_;
  std::size_t filled_ = 0;
  std::size_t first_rule_ = fixed_count + LogContextReader::patterns().size();
  std::vector<std::size_t> lines_ = std::vector<std::size_t>(first_rule_ + log_rules().size());
  std::map<int, std::size_t> xids_;
  LogMatches matches_;
  LogContextReader context_{matches_};
  FirstError first_error_;
  SanityLog sanity_;
  DumpFinder finder_;
  DumpReport dumps_;
  std::vector<CheckResult> job_checks_;
  /// A file that is neither a sanity job's log nor a dump.
  bool has_plain_log_ = false;
  bool has_job_failure_ = false;
  std::optional<std::size_t> own_column_;
  std::uint64_t order_ = 0;
  std::size_t followed_ = 0;
  std::size_t too_long_ = 0;
  std::string damaged_file_;
};

}  // namespace

Report explain_logs(const LogSources& sources, Interruption& interruption, const SiteRules& rules) {
  LogReader reader{rules};
  for (const auto& file : sources.files) reader.read(file, interruption);
  for (const auto& job : sources.jobs) reader.read(job);
  auto report = reader.conclusion();
  report.interrupted_by = interruption.signal();
  if (report.interrupted_by) give_verdict(report);
  return report;
}

}  // namespace gpuvet
