#include "harness/cli/reference_page.hpp"
#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/cli/option_lists.hpp"
#include "harness/cli/threshold_table.hpp"
#include "harness/run/check_spec.hpp"
#include "harness/run/registry.hpp"
#include "simulator/setup/fault_forms.hpp"

namespace gpuvet {
namespace {

std::string markdown_row(const std::vector<std::string>& cells) {
  std::string row = "|";
  for (const auto& cell : cells) row += fmt::format(" {} |", fmt::join(split(cell, '|'), "\\|"));
  return row + '\n';
}

std::string markdown_heading(const std::vector<std::string>& titles) {
  return '\n' + markdown_row(titles) + markdown_row(std::vector<std::string>(titles.size(), "---"));
}

std::string as_code(const std::vector<std::string>& words) {
  return words.empty() ? "" : fmt::format("`{}`", fmt::join(words, "`, `"));
}

std::string options_section(const CLI::App& program) {
  std::string text = "\n## Options\n" + markdown_heading({"Task", "Commands"});
  for (const auto& task : distinct(mapped(commands_of(program), &CLI::App::get_group))) {
    std::vector<std::string> links;
    for (const auto* command : commands_of(program)) {
      if (command->get_group() == task)
        links.push_back(fmt::format("[`{0}`](#gpuvet-{0})", command->get_name()));
    }
    text += markdown_row({task, fmt::to_string(fmt::join(links, ", "))});
  }
  for (const auto* command : commands_of(program)) {
    text += fmt::format("\n### gpuvet {}\n\n{}.\n", command->get_name(), command->get_description()) +
            markdown_heading({"Option", "Meaning"});
    for (const auto* option : options_of(*command)) {
      if (option != command->get_help_ptr())
        text += markdown_row({as_code({synopsis_of(*option)}), option->get_description()});
    }
  }
  return text;
}

template <typename Choice>
std::string word_for(Choice choice, std::initializer_list<const char*> words) {
  return std::data(words)[static_cast<std::size_t>(choice)];
}

std::string parts_column(const CheckSpec& spec) {
  if (spec.on == nullptr) return spec.variants.empty() ? "the node" : "each scenario";
  if (spec.on == each_gpu_pair) return "each pair";
  if (spec.on == each_adapter || spec.on == each_adapter_with_its_gpu) return "each adapter";
  return spec.on == each_gpu ? "each GPU" : "all GPUs";
}

std::string checks_section() {
  auto text =
      "\n## Checks\n\nThey stand in the order in which they run. [Checks](checks.md) describes them, and "
      "explains [the roles](checks.md#order-and-blocking). `--timeout` replaces the time limit.\n" +
      markdown_heading({"Check", "On", "From level", "Modes", "Only with", "In `hook health`", "Role",
                        "Needs", "Time limit"});
  for (const auto& check : registered_checks()) {
    const auto& spec = check.spec;
    text += markdown_row(
        {as_code({check.family}), parts_column(spec), fmt::to_string(spec.level),
         word_for(spec.modes, {"all", "host", "containers"}),
         word_for(spec.condition, {"", "`--image`, `--only` or `--require`", "`--whole-node`",
                                   "`--multinode`", "`gpuvet teardown`", "`[[node]]`", "`[[check]]`"}),
         word_for(spec.in_health_check, {"", "yes", "only there"}),
         word_for(spec.role, {"", "foundation", "before GPU work", "after the run"}), as_code(spec.needs),
         spec.work == Work::judging || spec.condition == Precondition::site_command
             ? ""
             : fmt::format("{:g} s", spec.timeout)});
  }
  return text;
}

std::string thresholds_section() {
  auto text =
      "\n## Thresholds\n\nThese are the values that the program decides by. [Checks](checks.md) says how "
      "they apply.\n" +
      markdown_heading({"Where", "When", "Result"});
  for (const auto& row : threshold_rows()) text += markdown_row({row.where, row.when, row.result});
  return text;
}

std::string faults_section() {
  auto text =
      "\n## Simulated faults\n\nWrite one as `--fault NAME:KEY=VALUE,…`. [The "
      "simulator](development.md#simulated-faults) explains the keys.\n" +
      markdown_heading({"Fault", "Needs", "Also takes", "Effect", "First finding"});
  for (const auto& form : simulator::fault_forms()) {
    text += markdown_row({as_code({std::string{form.name}}), as_code(form.required), as_code(form.optional),
                          std::string{form.effect},
                          form.finding ? as_code({std::string{form.finding->code}}) : ""});
  }
  return text;
}

}  // namespace

std::string render_reference(const CLI::App& program) {
  return "# Reference\n\n`gpuvet manual markdown` writes this page. The findings are in [Symptoms and "
         "causes](symptoms.md).\n" +
         options_section(program) + checks_section() + thresholds_section() + faults_section();
}

}  // namespace gpuvet
