// A remedy is read in the output of many commands, and most of them lack the options of `run`.
#include "harness/base/pattern.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

/// Without comments, and with neighbouring strings joined.
std::string source_with_whole_strings(const fs::path& file) {
  auto text = read_file(file).value_or("");
  RE2::GlobalReplace(&text, R"((?m)^\s*(?://|#).*$)", "");
  RE2::GlobalReplace(&text, R"("\n\s*")", "");
  return text;
}

TEST(Remedies, NameTheCommandOfEachOptionThatTheyAdvise) {
  const Pattern option{
      "--(?:skip|only|require|level|seed|timeout|duration|profile|image|runtime|gpu-flag|site|expect-gpus|"
      "whole-node|burn-in|retry-failed|pairs)\\b"};
  // A remedy is whole sentences. The reason of a skip is not, and belongs to the run that gives it.
  const Pattern sentences{R"re("([^"\n]*[.])")re"};
  int with_command = 0;
  for (const char* folder : {"harness/judge", "harness/model", "harness/diagnose", "suites"}) {
    for (const auto& entry : fs::recursive_directory_iterator{source_folder / folder}) {
      if (!entry.is_regular_file()) continue;
      for (const auto& line : split(source_with_whole_strings(entry.path()), '\n')) {
        std::string remedy;
        if (!option.in(line) || !sentences.in(line, &remedy)) continue;
        with_command += RE2::GlobalReplace(&remedy, "`gpuvet [a-z]+ [^`]*`", "");
        EXPECT_FALSE(option.in(remedy)) << entry.path() << ": " << line;
      }
    }
  }
  EXPECT_GT(with_command, 10);
}

}  // namespace
}  // namespace gpuvet::test
