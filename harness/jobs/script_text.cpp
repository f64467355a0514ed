#include "harness/jobs/script_text.hpp"

#include <array>
#include <set>
#include <utility>

#include "harness/base/files.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

const std::string start_of_command = R"((?:^|[\n;&|({]|\b(?:then|else|do)\s)[ \t]*)";

std::string without_shell_comments(std::string script) {
  static const Pattern comment{R"((^|\s)#.*)"};
  RE2::GlobalReplace(&script, comment.regex(), R"(\1)");
  return script;
}

/// The body of the function that an action calls, or else the action itself.
std::string commands_of_trap(const std::string& action, const std::string& script) {
  static const Pattern call{R"(^\s*(\w+)[^;&|\n]*$)"};
  std::string name;
  if (!call.in(action, &name)) return action;
  // A body is on one line, or ends with a brace that starts a line.
  const Pattern definition{R"((?:\bfunction\s+)" + name + R"((?:\s*\(\))?|\b)" + name +
                           R"(\s*\(\))\s*\{(?:(.*;)\s*\}|((?s:.*?))\n[ \t]*\}))"};
  std::string one_line;
  std::string several_lines;
  return definition.in(script, &one_line, &several_lines) ? one_line + several_lines : action;
}

/// An `exit` within an `if`, or after `&&`, may not be reached.
bool works_and_then_exits(const std::string& commands) {
  static const Pattern ends_with_exit{R"([^\s;][ \t]*[;\n]\s*exit\b[^;&|\n]*[;\s]*$)"};
  return ends_with_exit.in(commands);
}

bool is_name_of(std::string_view signal, const std::string& word) {
  const auto name = to_lower(signal);
  const auto typed = to_lower(word);
  return typed == name || typed == "sig" + name || typed == (name == "int" ? "2" : "15");
}

bool starts_by_ignoring(std::string_view signal, const std::string& commands) {
  static const Pattern ignoring_trap{R"(^\s*trap[ \t]+(?:''|"")([ \w]+))"};
  std::string signals;
  const auto is_meant = [&](const std::string& word) { return is_name_of(signal, word); };
  return ignoring_trap.in(commands, &signals) && std::ranges::any_of(split(signals, ' '), is_meant);
}

}  // namespace

bool is_shell(std::string_view program) {
  constexpr auto shells = std::to_array<std::string_view>(
      {"sh", "bash", "dash", "ash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh", "fish", "busybox"});
  return has(shells, fs::path{program}.filename().string());
}

bool stays_a_shell(const std::string& script) {
  static const Pattern interpreter{R"(^#![ \t]*(?:\S*/env[ \t]+(?:-\S+[ \t]+)*)?(\S+))"};
  // `exec >log` and `exec 2>&1` only redirect.
  static const Pattern exec{start_of_command + R"(exec[ \t]+[^\s\d<>&{])"};
  std::string program;
  return interpreter.in(script, &program) && is_shell(program) && !exec.in(without_shell_comments(script));
}

bool cleans_up_and_exits_on(std::string_view signal, const std::string& script) {
  static const Pattern trap{
      start_of_command + R"re(trap[ \t]+(?:--[ \t]+)?(?:'([^']*)'|"((?:\\.|[^"\\])*)"|(\S+))([ \t\w]+))re"};
  const auto text = without_shell_comments(script);
  re2::StringPiece rest{text};
  std::string single_quoted;
  std::string double_quoted;
  std::string bare;
  std::string signals;
  bool has_trap = false;
  int ignoring_traps = 0;
  std::set<std::string> functions_that_ignore;
  while (RE2::FindAndConsume(&rest, trap.regex(), &single_quoted, &double_quoted, &bare, &signals)) {
    std::ranges::replace(signals, '\t', ' ');
    const auto is_meant = [&](const std::string& word) { return is_name_of(signal, word); };
    if (std::ranges::none_of(split(signals, ' '), is_meant)) continue;
    // `trap - INT` gives the signal its default again, as a trap often does first.
    if (bare == "-") continue;
    const auto action = single_quoted + double_quoted + bare;
    if (action.empty()) {
      ++ignoring_traps;
      continue;
    }
    const auto commands = commands_of_trap(action, text);
    if (!works_and_then_exits(commands)) return false;
    if (commands != action && starts_by_ignoring(signal, commands)) functions_that_ignore.insert(commands);
    has_trap = true;
  }
  // A trap's own function may ignore the signal. Anywhere else, that may be in force when the signal comes.
  return has_trap && std::cmp_equal(ignoring_traps, functions_that_ignore.size());
}

}  // namespace gpuvet
