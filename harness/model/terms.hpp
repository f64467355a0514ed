// The report's closed vocabularies.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gpuvet {

enum class Status : std::uint8_t { pass, fail, inconclusive, skip };
enum class Mode : std::uint8_t { host, nv, nvccli, none };
enum class Severity : std::uint8_t { error, warning };
enum class Action : std::uint8_t { fix_job, fix_config, resume, reset, reboot, repair };
enum class Level : std::uint8_t { quick, standard, long_ };

/// Whether a check with this status keeps a run from passing.
constexpr bool is_setback(Status status) { return status == Status::fail || status == Status::inconclusive; }

// fmt finds these by name.
constexpr std::string_view format_as(Status status) {
  return std::array{"pass", "fail", "inconclusive", "skip"}.at(static_cast<std::size_t>(status));
}
constexpr std::string_view format_as(Mode mode) {
  return std::array{"host", "nv", "nvccli", "none"}.at(static_cast<std::size_t>(mode));
}
constexpr std::string_view format_as(Severity severity) {
  return severity == Severity::error ? "error" : "warning";
}
constexpr std::string_view format_as(Action action) {
  return std::array{"fix-job", "fix-config", "resume", "reset", "reboot", "repair"}.at(
      static_cast<std::size_t>(action));
}
constexpr std::string_view format_as(Level level) {
  return std::array{"quick", "standard", "long"}.at(static_cast<std::size_t>(level));
}

}  // namespace gpuvet
