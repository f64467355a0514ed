#include "harness/model/work_error.hpp"
#include <fmt/format.h>
#include "harness/model/evidence.hpp"

namespace gpuvet {
namespace {

std::string during(const std::string& event, const Activity& activity) {
  return fmt::format("{} while {}{}", event, activity.what, activity.gpu ? " on " + activity.gpu->label : "");
}

}  // namespace

WorkError WorkError::cuda_call(int result, const std::string& description, const Activity& activity) {
  return {.kind = Kind::cuda_call,
          .message = during(description, activity),
          .activity = activity,
          .cuda_result = result};
}

WorkError WorkError::timeout(double seconds, const Activity& activity) {
  return {.kind = Kind::timeout,
          .message = during(fmt::format("no end after {:g} s", seconds), activity),
          .activity = activity};
}

WorkError WorkError::early_exit(const ExitStatus& status, const std::string& output,
                                const Activity& activity) {
  return {.kind = Kind::early_exit,
          .message = during("the process " + status.describe(), activity),
          .activity = activity,
          .signal = status.signal,
          .output = output};
}

std::string WorkError::describe() const {
  return kind == Kind::early_exit ? message + last_line_suffix(output) : message;
}

}  // namespace gpuvet
