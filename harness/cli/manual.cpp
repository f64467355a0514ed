// `gpuvet manual`: the man page and the shell's completion, from the options as they are declared.
#include <fmt/ranges.h>

#include <iostream>

#include "harness/base/version.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/option_lists.hpp"
#include "harness/cli/options.hpp"
#include "harness/cli/reference_page.hpp"

namespace gpuvet {
namespace {

std::string as_roff(const std::string& text) {
  std::string roff = "\\&";
  for (const char letter : text) {
    static const std::map<char, std::string> escapes{
        {'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}, {'`', "\\(ga"}, {'\n', "\n.PP\n\\&"}};
    roff += escapes.contains(letter) ? escapes.at(letter) : std::string{letter};
  }
  return roff + '\n';
}

std::string man_page(const CLI::App& program) {
  auto page = fmt::format(R"(.TH GPUVET 1 "" "gpuvet {}"
.nh
.ad l
.SH NAME
gpuvet \- validate GPU nodes
.SH SYNOPSIS
.B gpuvet
.IR COMMAND " [" OPTION ]...
.SH DESCRIPTION
{}.SH EXIT STATUS
0 for a pass, 1 for a failure, 2 for bad usage or unreadable input, 3 if gpuvet could not tell, and 128+N after signal N.
guard has its command's status, or 125 if it did not start the command.
)",
                          gpuvet_version, as_roff(program.get_description()));
  std::string task;
  for (const auto* command : commands_of(program)) {
    if (command->get_group() != task) {
      task = command->get_group();
      page += fmt::format(".SH COMMANDS: {}\n", task);
    }
    page += fmt::format(".SS gpuvet {}\n{}", command->get_name(), as_roff(command->get_description() + "."));
    for (const auto* option : options_of(*command)) {
      if (option == command->get_help_ptr()) continue;
      page += ".TP\n.B\n" + as_roff(synopsis_of(*option)) + as_roff(option->get_description());
    }
    page += ".PP\n" + as_roff(command->get_footer());
  }
  return page + R"(.SH FILES
Without a package, the tree's own folder stands in the place of /usr.
.TP
.I /usr/share/gpuvet/sbatch/hooks/
The scripts prolog, epilog and health, for slurm.conf.
.TP
.I /etc/gpuvet/site.toml
The site file that those scripts read, if it is there.
.TP
.I /var/lib/gpuvet/
Their record of this node, and their reports.
.SH SEE ALSO
The manual starts at
.IR /usr/share/doc/gpuvet/README.md .
)";
}

std::string bash_completion(const CLI::App& program) {
  std::string values;
  std::string words;
  for (const auto* command : commands_of(program)) {
    std::vector<std::string> flags;
    std::vector<std::string> operands;
    for (const auto* option : options_of(*command)) {
      option->nonpositional() ? flags.push_back(option->get_name()) : append(operands, choices_of(*option));
      if (option->nonpositional() && takes_value(*option))
        values += fmt::format("    '{} {}') words='{}' ;;\n", command->get_name(), option->get_name(),
                              fmt::join(choices_of(*option), " "));
    }
    words += fmt::format("    '{} '*' -') words='{}' ;;\n", command->get_name(), fmt::join(flags, " "));
    if (!operands.empty())
      values += fmt::format("    '{0} {0}' | '{0} -'*) words='{1}' ;;\n", command->get_name(),
                            fmt::join(operands, " "));
  }
  return fmt::format(
      R"sh(# shellcheck shell=bash
_gpuvet() {{
  local words='' typed=$2 previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  # What follows -- is the user's own command.
  [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " == *' -- '* ]] && return
  # Bash splits --level=quick into three words.
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  [[ $typed == = ]] && typed=
  case "${{COMP_WORDS[1]}} $previous" in
{}  esac
  case "${{COMP_WORDS[1]}} $previous ${{typed:0:1}}" in
{}  esac
  ((COMP_CWORD == 1)) && words='{} --help --version'
  read -r -d '' -a COMPREPLY <<<"$(compgen -W "$words" -- "$typed")" || true
}}
complete -o default -F _gpuvet gpuvet
)sh",
      values, words,
      fmt::join(mapped(commands_of(program), [](const CLI::App* command) { return command->get_name(); }),
                " "));
}

}  // namespace

CommandBody declare_manual(CLI::App& command) {
  using Renderer = std::string (*)(const CLI::App&);
  const auto render = std::make_shared<Renderer>();
  add_choice<Renderer>(command, "FORM", "What to print",
                       {{"man", man_page}, {"bash", bash_completion}, {"markdown", render_reference}},
                       [=](Renderer chosen) { *render = chosen; })
      ->required();
  command.footer("Example: source <(gpuvet manual bash)");
  return [=, &command](Interruption&) {
    std::cout << (*render)(*command.get_parent());
    return 0;
  };
}

}  // namespace gpuvet
