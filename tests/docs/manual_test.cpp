// Runs every command that the README, the manual and --help show, on a cluster that stands for the reader's.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

/// Each line of an `sh` block, and each after a prompt in a `console` block.
Words commands_in(const fs::path& page) {
  Words commands;
  std::string block;
  bool continues = false;
  for (const auto& line : split(read_file(page).value_or(""), '\n')) {
    if (line.starts_with("```")) {
      block = line.substr(3);
    } else if (continues) {
      commands.back() += '\n' + line;
    } else if (block == "sh" || (block == "console" && line.starts_with("$ "))) {
      commands.push_back(line.substr(block == "sh" ? 0 : 2));
    }
    continues = !block.empty() && line.ends_with('\\');
  }
  return commands;
}

/// What the reader has, and what stands for it here.
const std::vector<std::pair<std::string, std::string>> stand_ins{
    {"build/bin/", ""},
    {"/tmp/gpuvet/bin/gpuvet-hardware h100-580", "command -v gpuvet-hardware"},
    {"--only '*'", ""},
    {"sudo ", ""},
    {"gpu[001-500]", "n[1-2]"},
    {"--expect-gpus 8", "--expect-gpus 2"},
    {"/shared/upgrade", "upgrade$RANDOM"},
    {"/var/lib/prometheus/node-exporter/", ""},
    {"/etc/gpuvet/", ""},
    {"/var/lib/gpuvet", "state"},
    {"/shared/gpuvet/", ""},
    {"/shared/patrol", "patrol"},
    {"gpu017", "n2"},
    {"--repeat 20", "--repeat 2"},
    {"--only peer.integrity --", "--only peer.integrity/gpu0_gpu1 --"},
    {"--out after-upgrade", "--out accepted"},
    {"nvidia-smi -q", "cat \"$CHECKOUT/tests/data/formats/nvidia-smi-q.txt\""},
    {"cancel 3", "cancel 4242"},
    {"--contain IMAGE COMMAND", "--contain --userns pytorch.sif /usr/lib64/libc.so.6"}};

std::string as_run_here(std::string command) {
  for (const auto& [theirs, ours] : stand_ins) {
    if (const auto place = command.find(theirs); place != std::string::npos)
      command.replace(place, theirs.size(), ours);
  }
  return command;
}

const fs::path maintenance_day = source_folder / "docs/maintenance-day.md";

class Manual : public ClusterTest {
 protected:
  Words help_examples() {
    Words examples;
    const auto overview = execute({program, "--help"}).out;
    for (const auto& line : split(overview.substr(to_lower(overview).find("subcommands:")), '\n')) {
      if (!line.starts_with("  ") || line.starts_with("   ")) continue;
      const auto name = split(trim(line), ' ').front();
      const auto example = value_after(execute({program, name, "--help"}).out, "Example: ");
      EXPECT_THAT(example.value_or(""), HasSubstr("gpuvet " + name));
      examples.push_back(example.value_or("false"));
    }
    return examples;
  }
};

TEST_F(Manual, EveryCommandThatItShowsWorks) {
  Words commands = commands_in(source_folder / "README.md");
  for (const auto& page : list_folder(source_folder / "docs").value_or(std::vector<fs::path>{})) {
    if (page.extension() == ".md" && page != maintenance_day) append(commands, commands_in(page));
  }
  EXPECT_GT(commands.size(), 30);
  const auto examples = help_examples();
  EXPECT_GT(examples.size(), 15);
  append(commands, filtered(examples, [&](const std::string& example) { return !has(commands, example); }));

  std::string story = fmt::format("export CHECKOUT={}\n. \"$CHECKOUT/tests/docs/readers-cluster.sh\"\n",
                                  shell_line({source_folder}));
  for (std::size_t index = 0; index < commands.size(); ++index)
    story +=
        fmt::format("record command{} as_reader {}\n", index, shell_line({as_run_here(commands[index])}));
  environment["JQ"] = GPUVET_JQ;
  const auto node = tiny("dgx-a100", 2);
  ASSERT_NO_FATAL_FAILURE(play({node, node, "--set", "FirstJobId=4242"}, story));

  for (std::size_t index = 0; index < commands.size(); ++index) {
    const auto outcome = recorded(fmt::format("command{}", index));
    const bool reads_a_dump =
        contains(commands[index], "nvidia-smi -q") || contains(commands[index], "node7.json");
    const bool shows_a_failure = contains(commands[index], "--fault peer-corrupt") ||
                                 (contains(commands[index], "gpuvet explain") && !reads_a_dump);
    EXPECT_EQ(outcome.status, shows_a_failure ? 1 : 0) << commands[index] << '\n'
                                                       << outcome.out << outcome.err;
  }
}

TEST_F(Manual, TheMaintenanceDayWorksAsWritten) {
  const auto commands = commands_in(maintenance_day);
  ASSERT_GT(commands.size(), 7);
  const auto story =
      fmt::format("{}\nrecord states node_states\nrecord reservations scontrol show reservation\n",
                  fmt::join(commands, "\n"));
  ASSERT_NO_FATAL_FAILURE(play(Words(4, tiny("dgx-a100", 2)), story));
  EXPECT_EQ(json::parse(text_of("after/report.json")).at("pairs").size(), 2);
  EXPECT_THAT(recorded("states").out, Not(HasSubstr("drain")));
  EXPECT_THAT(recorded("reservations").out, HasSubstr("No reservations"));
}

}  // namespace
}  // namespace gpuvet::test
