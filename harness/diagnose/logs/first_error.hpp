// The first line of a log that reports an error, for when no rule knows the cause.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "harness/base/pattern.hpp"
#include "harness/diagnose/logs/matches.hpp"

namespace gpuvet {

class FirstError {
 public:
  /// Asking every line of a long log would take longer than all the rules together.
  static constexpr std::uint64_t lines_searched = 50'000;

  void see(const LogLine& line) {
    static const Pattern error{
        R"((?-i:\w(?:Error|Exception)(?::|$)|\bERROR\b|\bFATAL\b|NCCL WARN)|\b(?:error|fatal|panic)[:!]|\[error\]|Segmentation fault|core dumped|command not found|Permission denied|No such file|terminate called)"};
    static const Pattern harmless{
        R"((?-i:Warning\b|\bWARNING\b|\bINFO\b)|\b(?:raise|except|class|def) \w+|File ".*", line \d)"};
    static const Pattern echo{
        R"(srun: error: .*task|ChildFailedError|elastic\.multiprocessing|failed \(exitcode|CalledProcessError|exit(?:ed with)? (?:exit )?(?:code|status)|CANCELLED AT|terminate called|ProcessRaisedException|spank)"};
    if (first_ || !error.in(line.text) || harmless.in(line.text)) return;
    auto& kept = echo.in(line.text) ? first_echo_ : first_;
    if (!kept) kept = line.quote();
  }

  /// A clause with a semicolon before it, or nothing.
  [[nodiscard]] std::string describe() const {
    const auto& line = first_ ? first_ : first_echo_;
    return line ? fmt::format("; the first error is at {}:{}: `{}`", line->file, line->line, line->text) : "";
  }

 private:
  std::optional<Evidence> first_;
  /// What a launcher prints once something else has failed.
  std::optional<Evidence> first_echo_;
};

}  // namespace gpuvet
