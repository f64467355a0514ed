// The manual's generated pages and links, and the rules of its page on development.
#include <fmt/ranges.h>
#include "harness/base/files.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "simulator/setup/fault_forms.hpp"
#include "tests/support/fault_cases.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using Pages = ProgramTest;

TEST_F(Pages, TheReferenceIsCurrent) {
  EXPECT_EQ(execute({program, "manual", "markdown"}).out, read_file(source_folder / "docs/reference.md"))
      << "run `make docs`";
}

TEST_F(Pages, TheFaultsFindingsAreThoseThatTheTestsExpect) {
  for (const auto* cases : {&fault_cases, &deep_fault_cases}) {
    for (const auto& fault : *cases) {
      const auto& listed =
          find_by(simulator::fault_forms(), fault.name, &simulator::FaultForm::name)->finding;
      EXPECT_TRUE(fault.name == "xid" || listed.value().code == fault.code) << fault.name;
    }
  }
}

TEST_F(Pages, EachThresholdIsInTheTableAndDecidesSomething) {
  const auto header = read_file(source_folder / "harness/model/thresholds.hpp").value();
  const Pattern constant{R"(^inline constexpr \S+ (\w+) =)"};
  int count = 0;
  for (const auto& line : split(header, '\n')) {
    std::string name;
    if (!constant.in(line, &name)) continue;
    ++count;
    const auto files =
        split(trim(execute({"grep", "-rlw", "--include=*.cpp", name, source_folder / "harness"}).out), '\n');
    EXPECT_THAT(files, testing::Contains(testing::EndsWith("cli/threshold_table.cpp"))) << name;
    EXPECT_THAT(files, testing::Contains(Not(HasSubstr("/cli/")))) << name;
  }
  EXPECT_GT(count, 20);
}

TEST_F(Pages, TheHelpAndTheManPageListTheCommandsByTask) {
  const std::string order =
      "check a node.*run.*guard a job.*cancel.*run a cluster.*accept.*find a cause.*explain.*for "
      "developers.*simulate";
  const auto help = to_lower(execute({program, "--help"}).out);
  EXPECT_THAT(help, testing::AllOf(testing::ContainsRegex(order), Not(HasSubstr("subcommands:"))));
  EXPECT_THAT(to_lower(execute({program, "manual", "man"}).out), testing::ContainsRegex(order));
}

TEST_F(Pages, TheHelpWritesOptionsAsTheManPageDoes) {
  EXPECT_THAT(execute({program, "run", "--help"}).out,
              testing::AllOf(HasSubstr("--level quick|standard|long"), Not(HasSubstr("TEXT"))));
  const auto misspelt = execute({program, "stauts"});
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_EQ(misspelt.err, "gpuvet: 'stauts' is not a command; `gpuvet --help` lists them\n");
}

/// As GitHub makes them from headings.
Words anchors_in(const fs::path& page) {
  Words anchors;
  for (auto line : split(to_lower(read_file(page).value_or("")), '\n')) {
    if (!line.starts_with('#')) continue;
    std::erase_if(line, [](unsigned char letter) {
      return std::isalnum(letter) == 0 && letter != ' ' && letter != '-' && letter != '_';
    });
    anchors.push_back(fmt::to_string(fmt::join(split(trim(line), ' '), "-")));
  }
  return anchors;
}

TEST_F(Pages, EveryLinkLeadsSomewhere) {
  auto pages = filtered(list_folder(source_folder / "docs").value(),
                        [](const fs::path& file) { return file.extension() == ".md"; });
  pages.push_back(source_folder / "README.md");
  for (const auto& page : pages) {
    const auto text = read_file(page).value();
    for (auto start = text.find("]("); start != std::string::npos; start = text.find("](", start + 1)) {
      const auto link = split(text.substr(start + 2, text.find(')', start) - start - 2), '#');
      if (contains(link.front(), "://")) continue;
      const auto target = link.front().empty() ? page : page.parent_path() / link.front();
      EXPECT_TRUE(path_exists(target) && (link.size() == 1 || has(anchors_in(target), link.back())))
          << page << " links to " << fmt::to_string(fmt::join(link, "#"));
    }
  }
}

TEST_F(Pages, EveryPageThatTheSourcesNameExists) {
  const auto found =
      execute({"env", "--chdir", source_folder, "grep", "-rhoIE", "--exclude-dir=data",
               R"(\bdocs/[a-z-]+\.md)", "Makefile", "CMakeLists.txt", "cmake", "examples", "harness",
               "include", "packaging", "sbatch", "scripts", "simulator", "suites", "tests"});
  ASSERT_EQ(found.status, 0) << found.err;
  for (const auto& page : split(trim(found.out), '\n'))
    EXPECT_TRUE(path_exists(source_folder / page)) << page;
}

TEST_F(Pages, TheCheckOfTheStructureRefusesWhatBreaksItsRules) {
  const auto complaint_after = [&](const fs::path& file, const std::string& text) {
    remove_tree(folder() / "tree");
    for (const char* name : {"harness/model", "harness/judge", "harness/observe", "suites"})
      fs::create_directories(folder() / "tree" / name);
    fs::copy(source_folder / "harness/model/catalogue_entries.hpp", folder() / "tree/harness/model");
    write("tree" / file, text);
    const auto outcome = execute({source_folder / "scripts/check-structure", folder() / "tree"});
    return outcome.status == 0 ? "none" : outcome.err;
  };
  EXPECT_EQ(complaint_after("harness/judge/a.cpp", "#include \"harness/model/gpu.hpp\"\n"), "none");
  EXPECT_THAT(complaint_after("harness/judge/a.cpp", "#include \"harness/observe/survey.hpp\"\n"),
              HasSubstr("may not include"));
  EXPECT_THAT(complaint_after("harness/observe/a.cpp", "#include \"harness/judge/health.hpp\"\n"),
              HasSubstr("may not include"));
  EXPECT_THAT(complaint_after("suites/a.cpp", "#include \"simulator/node/state.hpp\"\n"),
              HasSubstr("simulator"));
  EXPECT_THAT(complaint_after("suites/a.cpp", "auto code = \"hardware.pcie\";\n"), HasSubstr("codes::NAME"));
  EXPECT_THAT(complaint_after("harness/judge/a.hpp", "#pragma once\n"), HasSubstr("what it is for"));
}

}  // namespace
}  // namespace gpuvet::test
