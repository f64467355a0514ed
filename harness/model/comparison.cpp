#include "harness/model/comparison.hpp"

#include <fmt/format.h>

namespace gpuvet {

std::string Comparison::describe(std::string_view noun) const {
  if (untouched == count) return fmt::format("none of {} {}s arrived", count, noun);
  return fmt::format("{} of {} {}s wrong; {} {} is {:#x}, not {:#x}", mismatched, count, noun, noun,
                     first_index, actual, expected);
}

}  // namespace gpuvet
