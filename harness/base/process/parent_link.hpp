// A child process's connection to the parent that started it.
#pragma once

#include <optional>

#include "harness/base/descriptor.hpp"
#include "harness/base/process/frames.hpp"

namespace gpuvet {

/// A helper's end of the pipes that Child made. Standard output is pointed at standard error, so that a
/// library that prints cannot tear a message.
class ParentLink {
 public:
  ParentLink();

  /// A message to a parent that has gone is dropped.
  void send(const Message& message) const;
  /// Never blocks.
  std::optional<Message> receive();
  /// Throws if the parent goes first.
  Message await();

  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] static int descriptor() { return STDIN_FILENO; }

 private:
  Descriptor output_;
  FrameReader reader_;
  bool closed_ = false;
};

}  // namespace gpuvet
