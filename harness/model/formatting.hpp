// fmt 9, which Debian 12 has, does not yet use a format_as that gives a string.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string_view>
#include "harness/model/changes.hpp"

#if FMT_VERSION < 100000
template <typename Term>
  requires std::same_as<decltype(format_as(Term{})), std::string_view>
struct fmt::formatter<Term> : fmt::formatter<std::string_view> {
  template <typename Context>
  auto format(Term term, Context& context) const {
    return formatter<std::string_view>::format(format_as(term), context);
  }
};
#endif
