// The error for a bad command line or bad input.
#pragma once

#include <stdexcept>

namespace gpuvet {

/// Bad usage or unreadable input. The message is one line and names the cause.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gpuvet
