// Reads a log line by line, in bounded memory.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "harness/base/process/signals.hpp"
#include "harness/diagnose/logs/gzip_stream.hpp"

namespace gpuvet {

/// What is read of one line. The rest of a longer one is passed over.
inline constexpr std::size_t longest_line = std::size_t{64} << 10U;

/// A log file, or standard input for "-". gzip is unpacked. Every call throws UsageError, which names the
/// file, for one that cannot be read or is not text.
class LogFile {
 public:
  LogFile(std::string path, Interruption& interruption);

  /// Gives 0 at the end, or once a signal has come.
  std::size_t read(char* bytes, std::size_t room);

  /// Lines are numbered by their line feeds, from 1. A carriage return also ends one, as in a progress bar.
  /// They come without colour codes, and empty ones are left out. Gives the number of lines that were too
  /// long.
  std::size_t for_each_line(const std::function<void(std::uint64_t number, std::string_view text)>& take);

  /// At the end: whether it was gzip that is cut short or damaged, so that only a part was read.
  [[nodiscard]] bool is_damaged() const;

  [[noreturn]] void refuse(const std::string& why) const;

 private:
  std::size_t read_stored(char* bytes, std::size_t room);
  void require_text(std::string_view start) const;

  std::string path_;
  Descriptor file_;
  Interruption& interruption_;
  std::optional<GzipStream> gzip_;
  bool has_begun_ = false;
};

/// Also without a terminal's other escape sequences, and with plain blanks for non-breaking ones.
std::string without_colours(std::string_view text);

}  // namespace gpuvet
