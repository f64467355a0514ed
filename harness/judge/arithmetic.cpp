#include "harness/judge/arithmetic.hpp"

#include <fmt/format.h>

#include <utility>

#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {

Judgement judge_sms(const Gpu& gpu, const SmAnswers& answers) {
  Judgement verdict;
  const auto tested = answers.tallies.size();
  const auto bad = those(answers.tallies, [](const auto& entry) { return entry.second.wrong != 0; });
  verdict.measure({.name = "sms_tested", .value = static_cast<double>(tested), .unit = "count"});
  verdict.measure({.name = "sms_wrong", .value = static_cast<double>(bad.size()), .unit = "count", .max = 0});
  if (std::cmp_less(tested, answers.multiprocessors))
    verdict.cannot_tell(
        fmt::format("only {} of {} SMs were given any work", tested, answers.multiprocessors));

  // What all SMs get wrong is no fault of one of them.
  if (bad.size() > 1 && bad.size() == tested) {
    const auto message = fmt::format("every SM of {} got wrong {} results", gpu.label, answers.kind);
    if (answers.is_proven) return verdict.fail(finding("hardware.compute", message).on(gpu));
    return verdict.cannot_tell(fmt::format(
        "{}; but this kernel is not known to have run on a sound {}, so the fault may be gpuvet's", message,
        gpu.name));
  }
  for (const auto& [id, tally] : bad) {
    auto wrong =
        finding("hardware.compute",
                fmt::format("on SM {} of {}, {} of {} threads got a wrong {} result; the seed was {}", id,
                            gpu.label, tally.wrong, tally.threads, answers.kind, answers.seed));
    wrong.subject.sm = id;
    verdict.fail(wrong.on(gpu));
  }
  return verdict.note(counted(tested, "SM") + " right");
}

}  // namespace gpuvet
