// The line that shows a run's progress on a terminal.
#pragma once

#include <cstdio>
#include <string>

namespace gpuvet {

/// One line on a terminal's standard error, redrawn in place and wiped in the end.
class ProgressLine {
 public:
  explicit ProgressLine(bool is_shown) : is_shown_{is_shown} {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { wipe(); }

  void show(const std::string& text) {
    // Short enough not to wrap, since only the last row can be redrawn.
    auto line = text.substr(0, 60);
    if (is_shown_ && line != line_) draw(std::move(line));
  }

  void wipe() noexcept {
    if (!line_.empty()) draw({});
  }

 private:
  void draw(std::string line) noexcept {
    line_ = std::move(line);
    std::fprintf(stderr, "\r%s\033[K", line_.c_str());
  }

  bool is_shown_;
  std::string line_;
};

}  // namespace gpuvet
