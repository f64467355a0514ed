#include "harness/diagnose/logs/line_reader.hpp"

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

using namespace std::string_view_literals;

/// Without a line break by then, it is no log.
constexpr std::uint64_t most_bytes_unbroken = std::uint64_t{64} << 20U;

bool needs_cleaning(std::string_view text) {
  return text.find('\033') != std::string_view::npos || text.find("\u00a0") != std::string_view::npos;
}

/// Cuts blocks into lines. Most blocks have none of the rare characters, and are asked only once.
class LineCutter {
 public:
  explicit LineCutter(const std::function<void(std::uint64_t, std::string_view)>& take) : take_{take} {}

  void feed(std::string_view block) {
    const bool is_plain = block.find('\r') == std::string_view::npos && !needs_cleaning(block);
    while (!block.empty()) {
      const auto feed = std::min(block.find('\n'), block.size());
      auto line = block.substr(0, feed);
      for (auto end = is_plain ? std::string_view::npos : line.find('\r'); end != std::string_view::npos;
           end = line.find('\r')) {
        finish(line.substr(0, end), false);
        line.remove_prefix(end + 1);
      }
      if (feed == block.size()) return hold(line);
      finish(line, is_plain);
      ++number_;
      block.remove_prefix(feed + 1);
    }
  }

  void finish(std::string_view line, bool is_plain) {
    if (unbroken_ != 0 || line.size() > longest_line) {
      hold(line);
      if (std::exchange(unbroken_, 0) > longest_line) ++too_long_;
      take_(number_, without_colours(std::exchange(held_, {})));
    } else if (!is_plain && needs_cleaning(line)) {
      take_(number_, without_colours(line));
    } else if (!line.empty()) {
      take_(number_, line);
    }
  }

  [[nodiscard]] std::uint64_t unbroken() const { return unbroken_; }
  [[nodiscard]] std::size_t too_long() const { return too_long_; }

 private:
  void hold(std::string_view part) {
    unbroken_ += part.size();
    held_ += part.substr(0, longest_line - held_.size());
  }

  const std::function<void(std::uint64_t, std::string_view)>& take_;
  std::uint64_t number_ = 1;
  std::string held_;
  std::uint64_t unbroken_ = 0;
  std::size_t too_long_ = 0;
};

}  // namespace

LogFile::LogFile(std::string path, Interruption& interruption)
    // Without O_NONBLOCK, opening a named pipe would wait where no signal reaches us.
    : path_{std::move(path)},
      file_{path_ == "-" ? dup(STDIN_FILENO) : open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)},
      interruption_{interruption} {
  if (!file_.is_open()) refuse(std::strerror(errno));
}

void LogFile::refuse(const std::string& why) const { throw UsageError{fmt::format("'{}': {}", path_, why)}; }

bool LogFile::is_damaged() const { return gzip_ && !gzip_->is_whole(); }

std::size_t LogFile::read(char* bytes, std::size_t room) {
  for (;;) {
    auto count = gzip_ && !interruption_.signal() ? gzip_->unpack({bytes, room}) : 0;
    if (count == 0) {
      count = read_stored(bytes, room);
      if (!has_begun_ && !gzip_ && std::string_view{bytes, count}.starts_with("\x1f\x8b")) gzip_.emplace();
      if (gzip_ && count != 0) {
        gzip_->feed({bytes, count});
        continue;
      }
    }
    if (!std::exchange(has_begun_, true)) require_text({bytes, count});
    return count;
  }
}

std::size_t LogFile::read_stored(char* bytes, std::size_t room) {
  for (;;) {
    std::array sources{pollfd{file_.get(), POLLIN, 0}, pollfd{interruption_.descriptor(), POLLIN, 0}};
    if (!interruption_.signal()) poll(sources.data(), sources.size(), -1);
    if (interruption_.signal()) return 0;
    const auto count = ::read(file_.get(), bytes, room);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) refuse(std::strerror(errno));
    return static_cast<std::size_t>(count);
  }
}

void LogFile::require_text(std::string_view start) const {
  for (const auto& [magic, name] : {std::pair{"\x1f\x8b"sv, "gzip"},
                                    {"BZh9"sv, "bzip2"},
                                    {"\xfd"
                                     "7zXZ"sv,
                                     "xz"},
                                    {"\x28\xb5\x2f\xfd"sv, "zstd"},
                                    {"PK\x03\x04"sv, "zip"}}) {
    if (start.starts_with(magic))
      refuse(fmt::format("it is compressed with {}; unpack it, or pipe it to `-`", name));
  }
  if (start.empty() && is_damaged() && !interruption_.signal())
    refuse("it is compressed with gzip, and cut short or damaged");
  // A log that NFS or a crash has holed is still a log, so only the very start counts. One that was truncated
  // under its writer starts with a hole.
  if (const auto hole = start.find_first_not_of('\0'); hole >= 32)
    start.remove_prefix(std::min(hole, start.size()));
  if (is_binary_or_utf16(start.substr(0, 32))) refuse("it is binary or UTF-16; a log must be saved as UTF-8");
}

std::size_t LogFile::for_each_line(const std::function<void(std::uint64_t, std::string_view)>& take) {
  LineCutter cutter{take};
  std::vector<char> buffer(std::size_t{128} << 10U);
  for (bool is_first = true; const auto count = read(buffer.data(), buffer.size()); is_first = false) {
    const std::string_view block{buffer.data(), count};
    cutter.feed(is_first ? without_bom(block) : block);
    if (cutter.unbroken() > most_bytes_unbroken) refuse("it has a line of over 64 MiB");
  }
  cutter.finish({}, false);
  return cutter.too_long();
}

std::string without_colours(std::string_view text) {
  // A colour or a move of the cursor; a window's title; a character set, as `tput sgr0` chooses one.
  static const Pattern escape{R"(\x1b(?:\[[\d;:?]*[@-~]?|\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|[()][0-9AB]))"};
  static const Pattern no_break_space{R"(\xc2\xa0)"};
  std::string plain{text};
  if (contains(plain, "\033")) RE2::GlobalReplace(&plain, escape.regex(), "");
  if (contains(plain, "\u00a0")) RE2::GlobalReplace(&plain, no_break_space.regex(), " ");
  return plain;
}

}  // namespace gpuvet
