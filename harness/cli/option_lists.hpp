// The commands and options as they are declared, for the man page, the completion and the reference.
#pragma once
#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <string>
#include <vector>
#include "harness/base/text.hpp"

namespace gpuvet {

inline std::vector<const CLI::App*> commands_of(const CLI::App& program) {
  return program.get_subcommands([](const CLI::App*) { return true; });
}

inline std::vector<const CLI::Option*> options_of(const CLI::App& command) {
  // An option without a group is hidden.
  return command.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

/// From a type such as "TEXT:{quick,standard,long}".
inline std::vector<std::string> choices_of(const CLI::Option& option) {
  const auto type = option.get_type_name();
  const auto start = type.find('{');
  return start == std::string::npos ? std::vector<std::string>{}
                                    : split(type.substr(start + 1, type.find('}') - start - 1), ',');
}

inline bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

/// "quick|standard|long" or "FILE". Empty for a flag, and for an operand without choices.
inline std::string value_of_option(const CLI::Option& option) {
  const auto choices = choices_of(option);
  if (!choices.empty()) return fmt::to_string(fmt::join(choices, "|"));
  return option.nonpositional() && takes_value(option) ? option.get_type_name() : "";
}

/// "--level quick|standard|long".
inline std::string synopsis_of(const CLI::Option& option) {
  const auto names = option.nonpositional() ? fmt::format("--{}", fmt::join(option.get_lnames(), ", --"))
                                            : option.get_name();
  return trim(names + " " + value_of_option(option));
}

}  // namespace gpuvet
