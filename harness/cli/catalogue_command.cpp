#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/diagnose/logs/symptoms.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {

CommandBody declare_catalogue(CLI::App& command) {
  const auto code = std::make_shared<std::string>("*");
  command.add_option("CODE", *code, "A finding's code, or a layer such as peer; all if not given");
  const auto* markdown =
      command.add_flag("--markdown")->description("Print the manual's page of symptoms and causes instead");
  command.footer("Example: gpuvet catalogue peer.corruption");

  return [=](Interruption&) {
    if (markdown->count() > 0) {
      std::cout << render_symptoms();
      return 0;
    }
    const auto entries = filtered(catalogue(), [&](const FindingType& entry) {
      return glob_matches(trim(*code), std::string{entry.code});
    });
    if (entries.empty())
      throw UsageError{fmt::format("no finding has the code '{}'; `gpuvet catalogue` shows them all", *code)};
    for (const auto& entry : entries) {
      std::cout << (&entry == entries.data() ? "" : "\n") << entry.code << '\n'
                << wrap(std::string{entry.meaning}, "  ")
                << wrap(fmt::format("{}: {}", entry.action, entry.remedy), "  ");
    }
    return 0;
  };
}

}  // namespace gpuvet
