#include "harness/diagnose/logs/sanity_log.hpp"

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

constexpr std::array layer_names{"scheduler.sanity", "driver.sanity", "runtime.sanity", "framework.sanity"};
constexpr std::uint64_t most_lines_of_sanity = 10'000;
constexpr std::size_t most_sanity_logs = 1000;

struct SectionEnd {
  std::size_t layer;
  Status status;
  Pattern pattern;
};

}  // namespace

void SanityLog::begin(const LogLine& line) {
  if (layers_.size() == most_sanity_logs * layer_names.size()) return;
  const auto earlier = layers_.size() / layer_names.size();
  for (const std::string name : layer_names)
    layers_.push_back({.name = earlier == 0 ? name : name + "/log" + std::to_string(earlier + 1),
                       .reason = "the log does not show how this ended"});
  follows_until_ = line.order + most_lines_of_sanity;
}

void SanityLog::follow(const LogLine& line) {
  using enum Status;
  // The last match counts, but nothing undoes a failure.
  static const std::array<SectionEnd, 12> outcomes{{
      {0, pass, Pattern{R"((SLURM_JOB_GPUS=\d.*|SLURM_GPUS_ON_NODE=[1-9].*|GRES=gpu\S*))"}},
      {1, pass, Pattern{R"(((?:nvidia|amd|rocm)-smi exited with status 0)\s*$)"}},
      {1, fail, Pattern{R"(((?:nvidia|amd|rocm)-smi exited with status [1-9]\d*))"}},
      {2, skip, Pattern{R"(((?:amd|rocm)-smi) exited with status)"}},
      {2, pass, Pattern{R"(\bPASS(?: on SIMULATED .* GPUs)?: (\d+ checks? passed, \d+ skipped))"}},
      {2, fail, Pattern{R"(\bFAIL(?: on SIMULATED .* GPUs)?: (\d+ checks? failed|interrupted by \w+))"}},
      {2, inconclusive, Pattern{R"(\bINCONCLUSIVE(?: on SIMULATED .* GPUs)?: (.*))"}},
      {3, pass, Pattern{R"(\b(device: .* sum: 8\.0)\s*$)"}},
      {3, fail, Pattern{R"((torch\.cuda\.is_available\(\): False))"}},
      {3, fail, Pattern{R"(\b(device: .* sum: (?:[0-79]|8[^.]|8\.[1-9]|nan).*))"}},
      {3, fail, Pattern{R"((The PyTorch probe exited with status [1-9]\d*))"}},
      {3, skip, Pattern{R"((PyTorch is not installed|There is no Python))"}},
  }};
  is_simulated_ = is_simulated_ || contains(line.text, "SIMULATED");
  for (const auto& [layer, status, form] : outcomes) {
    auto& result = layers_.at(layers_.size() - layer_names.size() + layer);
    std::string words;
    if (result.status == fail || !form.in(line.text, &words)) continue;
    result.status = status;
    result.reason =
        status == skip && layer == 2 ? "gpuvet does not check AMD's GPUs" : printable(words.substr(0, 200));
  }
}

}  // namespace gpuvet
