// Times as reports write them.
#pragma once

#include <fmt/chrono.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

namespace gpuvet {

inline constexpr std::int64_t seconds_per_day = 86400;

/// From "2026-10-04T09:30:00Z".
inline std::optional<std::int64_t> seconds_since_epoch(const std::string& time) {
  std::tm parts{};
  if (strptime(time.c_str(), "%FT%T", &parts) == nullptr) return std::nullopt;
  return timegm(&parts);
}

inline std::string utc_time(std::int64_t seconds) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<std::time_t>(seconds)));
}

inline std::string utc_day(std::int64_t seconds) { return utc_time(seconds).substr(0, 10); }

/// "2026-10-04", in this machine's time zone.
inline std::string local_day() {
  const auto now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  return fmt::format("{:%F}", parts);
}

}  // namespace gpuvet
