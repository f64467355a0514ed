#include "harness/judge/votes.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

bool did_the_same_work(const Voter& one, const Voter& other) {
  const auto work_of = [](const Voter& voter) {
    return std::tie(voter.gpu.name, voter.answers.unit, voter.answers.method, voter.answers.work);
  };
  return work_of(one) == work_of(other);
}

/// Mismatches that fall by chance follow Poisson's law. The share of the other SMs that have none gives their
/// mean, and a second bad SM hardly changes that.
std::vector<int> outvoted_sms(const UnitAnswers& answers) {
  const auto voters = static_cast<double>(answers.sms.size());
  const auto faultless = static_cast<double>(
      std::ranges::count_if(answers.sms, [](const auto& sm) { return sm.second.lost == 0; }));
  if (faultless == 0) return {};
  std::vector<int> ids;
  for (const auto& [id, votes] : answers.sms) {
    if (votes.lost < fewest_mismatches_to_fail) continue;
    const double mean = -std::log(faultless / (voters - 1));
    const auto lost = static_cast<double>(votes.lost);
    if (mean <= 0 ||
        std::log(voters) + (lost * std::log(mean)) - std::lgamma(lost + 1) < std::log(least_credible_chance))
      ids.push_back(id);
  }
  return ids;
}

/// A bad SM must hide no other fault, of its own GPU or of a sibling. A waiver may cover that SM alone.
Voter without_outvoted_sms(Voter voter) {
  for (const int id : outvoted_sms(voter.answers)) {
    voter.answers.sms.erase(id);
    std::erase_if(voter.answers.examples, [&](const WrongResult& wrong) { return wrong.sm == id; });
  }
  return voter;
}

/// At the last round that both have reached.
bool have_same_digest(const UnitAnswers& one, const UnitAnswers& other) {
  const auto common = std::min(one.digests.size(), other.digests.size());
  return common == 0 || one.digests[common - 1] == other.digests[common - 1];
}

Evidence evidence_of(const UnitAnswers& answers, const WrongResult& wrong) {
  auto text = fmt::format("{}{}: {} gave {:#x}, not {:#x}; {} of {} wrong",
                          wrong.sm ? fmt::format("SM {}, ", *wrong.sm) : "", wrong.place, wrong.what,
                          wrong.actual, wrong.expected, wrong.wrong, wrong.among);
  if (wrong.celsius) text += fmt::format("; the GPU was at {} C", *wrong.celsius);
  return {.file = fmt::format("unit {}, by {}", answers.unit, answers.method), .text = text};
}

/// One voter beside the others that did the same work.
class VoteJudge {
 public:
  /// `voter` is one of `all`, which are without their outvoted SMs. `whole` has those too.
  VoteJudge(const UnitAnswers& whole, const Voter& voter, const std::vector<Voter>& all, std::uint64_t seed)
      : gpu_{voter.gpu}, whole_{whole}, answers_{voter.answers}, seed_{seed} {
    for (const Voter& other : all) {
      if (&other != &voter && did_the_same_work(voter, other)) siblings_.push_back(&other.answers);
    }
    faultless_ = filtered(siblings_, [](const UnitAnswers* other) { return other->mismatches() == 0; });
  }

  Judgement verdict() const {
    const bool others_agree = answers_.mismatches() == 0;
    auto rest = others_agree ? judge_agreement() : judge_whole_gpu();
    // Most of its SMs are wrong in the same way, so the outvoted ones may be the sound ones.
    if (others_agree && rest.result().status == Status::fail) return rest;
    Judgement verdict;
    for (const int id : outvoted_sms(whole_)) {
      const auto& votes = whole_.sms.at(id);
      verdict.fail(finding_on(id, fmt::format("SM {} of {} got wrong {} results in {} of {}", id, gpu_.label,
                                              answers_.unit, votes.lost, counted(votes.cast, "round"))));
    }
    return verdict.add(rest);
  }

 private:
  [[nodiscard]] bool has_named_sms() const { return answers_.sms.size() < whole_.sms.size(); }

  [[nodiscard]] Finding finding_on(std::optional<int> sm, const std::string& what) const {
    auto found = finding(codes::hardware_compute, "{}; the seed was {}", what, seed_).on(gpu_);
    found.subject.sm = sm;
    found.subject.unit = answers_.unit;
    found.subject.is_apart_from_named_sms = !sm && has_named_sms();
    for (const auto& wrong : sm ? whole_.examples : answers_.examples) {
      if (!sm || wrong.sm == sm) found.quoting(evidence_of(answers_, wrong));
    }
    return found;
  }

  /// Among this GPU and its siblings without a mismatch.
  [[nodiscard]] bool is_in_majority(const UnitAnswers& one) const {
    std::size_t agreeing = have_same_digest(one, answers_) ? 1 : 0;
    for (const UnitAnswers* other : faultless_) agreeing += have_same_digest(one, *other) ? 1U : 0U;
    return 2 * agreeing > faultless_.size() + 1;
  }

  /// Its SMs agree with each other. They may still all be wrong in the same way.
  Judgement judge_agreement() const {
    Judgement verdict;
    const auto others =
        filtered(faultless_, [&](const UnitAnswers* other) { return !have_same_digest(answers_, *other); });
    if (is_in_majority(answers_)) return verdict;
    const auto what = fmt::format("{} got other {} results by {} than {}", gpu_.label, answers_.unit,
                                  answers_.method, counted(others.size(), "identical GPU"));
    if (std::ranges::any_of(others, [&](const UnitAnswers* other) { return is_in_majority(*other); }))
      return verdict.fail(finding_on(std::nullopt, what));
    return verdict.cannot_tell(what + ", and no majority says which is right");
  }

  Judgement judge_whole_gpu() const {
    Judgement verdict;
    const auto count = answers_.mismatches();
    const auto wrong_sms = filtered(answers_.sms, [](const auto& sm) { return sm.second.lost != 0; });
    auto what = fmt::format("{} got wrong {} results by {}, {} in all", gpu_.label, answers_.unit,
                            answers_.method, count == 1 ? "1 mismatch" : fmt::format("{} mismatches", count));
    if (!wrong_sms.empty())
      what += fmt::format(", on {} of {}", wrong_sms.size(), counted(answers_.sms.size(), "SM"));
    if (has_named_sms()) what += ", apart from the SMs that are named";
    if (answers_.contradicts_itself)
      return verdict.fail(
          finding_on(std::nullopt, what + "; the same sum was right elsewhere in the product"));

    const auto gpus = static_cast<double>(siblings_.size() + 1);
    const double chance =
        std::pow(1 - (static_cast<double>(faultless_.size()) / gpus), static_cast<double>(count - 1));
    if (chance < least_credible_chance) {
      return verdict.fail(finding_on(
          std::nullopt, fmt::format("{}; {} had none", what, counted(faultless_.size(), "identical GPU"))));
    }

    std::uint64_t scattered = count;
    for (const UnitAnswers* other : siblings_) scattered += other->mismatches();
    if (scattered >= fewest_mismatches_to_fail) {
      const auto example =
          answers_.examples.empty() ? "" : " (" + evidence_of(answers_, answers_.examples.front()).text + ")";
      return verdict.cannot_tell(what + example +
                                 "; they do not keep to one SM or GPU, so the fault may be gpuvet's");
    }
    const auto sm = wrong_sms.size() == 1 ? std::optional{wrong_sms.front().first} : std::nullopt;
    return verdict.warn(
        finding_on(sm, what + ", and no more when that was repeated")
            .advising(Action::repair,
                      "Watch this GPU. Run `gpuvet run --level long`, and see in `gpuvet history` whether "
                      "it comes again."));
  }

  const Gpu& gpu_;
  const UnitAnswers& whole_;
  const UnitAnswers& answers_;
  std::uint64_t seed_;
  std::vector<const UnitAnswers*> siblings_;
  /// Those of them without a mismatch.
  std::vector<const UnitAnswers*> faultless_;
};

bool is_wrong_result_on_gpu(const Finding* found) {
  return found->code == codes::hardware_compute && found->subject.gpu && !found->subject.unit.empty();
}

}  // namespace

Judgement judge_turnout(const UnitAnswers& answers) {
  Judgement verdict;
  if (std::cmp_less(answers.sms.size(), answers.multiprocessors))
    verdict.cannot_tell(
        fmt::format("only {} of {} SMs were given any work", answers.sms.size(), answers.multiprocessors));
  if (answers.missed_plants != 0)
    verdict.cannot_tell(fmt::format("the test of {} by {} missed an error that was planted in it",
                                    answers.unit, answers.method));
  return verdict;
}

std::vector<Judgement> judge_votes(const std::vector<Voter>& voters, std::uint64_t seed) {
  const auto rest = mapped(voters, without_outvoted_sms);
  std::vector<Judgement> verdicts;
  verdicts.reserve(voters.size());
  for (std::size_t index = 0; index < voters.size(); ++index)
    verdicts.push_back(VoteJudge{voters[index].answers, rest[index], rest, seed}.verdict());
  return verdicts;
}

void join_findings_of_one_fault(const std::vector<Finding*>& findings) {
  const auto wrong = filtered(findings, is_wrong_result_on_gpu);
  const auto for_each_cause = [&](const auto& join) {
    for (Finding* found : wrong) {
      for (const Finding* cause : wrong) {
        if (cause->severity == Severity::error && cause->subject.gpu->label == found->subject.gpu->label)
          join(*found, *cause);
      }
    }
  };
  for_each_cause([](Finding& found, const Finding& cause) {
    if (found.subject.is_apart_from_named_sms) return;
    if (!found.subject.sm && found.subject.unit == cause.subject.unit) found.subject.sm = cause.subject.sm;
  });
  for_each_cause([](Finding& found, const Finding& cause) {
    if (cause.subject.unit == "int32" && cause.subject.sm == found.subject.sm) found.subject.unit = "int32";
  });
  for_each_cause([](Finding& found, const Finding& cause) {
    if (found.evidence.empty() && found.subject.sm == cause.subject.sm &&
        found.subject.unit == cause.subject.unit)
      found.evidence = cause.evidence;
  });
}

}  // namespace gpuvet
