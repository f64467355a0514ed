// Which of a job's processes `cancel` stops, signals and waits for.
#include "harness/jobs/process_roles.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "harness/jobs/signal_rounds.hpp"

namespace gpuvet::test {
namespace {

struct InventedProcess {
  int pid = 0;
  /// 9 is slurmstepd, whose children are tasks.
  int parent = 9;
  const char* name = "bash";
  const char* step = "batch";
  int group = 10;
  bool reads_script = false;
  bool reads_pipe = false;
  bool ignores_sigint = false;
  char state = 'S';
  const char* text = "";
};

constexpr InventedProcess batch_shell{.pid = 10, .reads_script = true};
constexpr InventedProcess stopped_batch_shell{.pid = 10, .reads_script = true, .state = 'T'};

std::string listing_of(const std::vector<InventedProcess>& processes) {
  std::string listing = "Welcome\nn1|seen\n";
  for (const auto& one : processes) {
    listing += fmt::format(
        "n1|process|{}|{}|{:d}|{:d}|/usr/bin/{} (deleted)|{} ({}) {} {} {} 1 0 -1 4194304 1 0 0 0 0 0 0 0 20 "
        "0 1 "
        "0 9 9 9 9 1 1 1 0 0 0 0 {} 0 0\nn1|text|{}|{}\n",
        one.step, one.parent == 9 ? "0" : "-", one.reads_script, one.reads_pipe, one.name, one.pid, one.name,
        one.state, one.parent, one.group, one.ignores_sigint ? 6 : 0, one.pid, one.text);
  }
  return listing;
}

/// "stop 11, INT 12 / await 12 / CONT 11".
std::string words_of_round(const SignalRound& round) {
  const auto words_of = [](const ProcessOrders& orders) {
    std::string words = orders.text();
    for (auto at = words.find("\n@n1"); at != std::string::npos; at = words.find("\n@n1"))
      words.replace(at, 4, ",");
    return words.empty() ? words : words.substr(4, words.size() - 5);
  };
  return fmt::format("{} / {} / {}", words_of(round.signals), words_of(round.first_wait),
                     words_of(round.second_wait));
}

std::string round_for(const std::vector<InventedProcess>& processes, const std::string& signal = "INT",
                      bool steps_first = true) {
  return words_of_round(plan_round(processes_in(listing_of(processes), false), signal, steps_first));
}

TEST(CancelRounds, AProgramGetsItsSignalWithItsGroupButItsLogFilterDoesNot) {
  EXPECT_EQ(round_for({batch_shell,
                       {11, 10, "python3"},
                       {12, 11, "a) b"},
                       {.pid = 13, .parent = 10, .name = "tee", .reads_pipe = true},
                       {.pid = 14, .parent = 10, .name = "gone", .state = 'Z'}}),
            "INT 11, INT 12 /  / await 11, await 12");
}

TEST(CancelRounds, WhatPassesTheSignalOnDoesNotMakeItTwo) {
  EXPECT_EQ(round_for({batch_shell, {11, 10, "timeout", "batch", 11}, {12, 11, "python3", "batch", 11}}),
            "INT 12 /  / await 12");
  EXPECT_EQ(round_for({batch_shell,
                       {11, 10, "timeout", "batch", 11},
                       {12, 11, "bash", "batch", 11},
                       {13, 12, "python3", "batch", 11},
                       {14, 13, "worker", "batch", 11}}),
            "stop 12, 26 12, INT 13, INT 14 /  / await 13, await 14");
  EXPECT_EQ(
      round_for({batch_shell, {11, 10, "srun"}, {20, 9, "timeout", "0", 20}, {21, 20, "python3", "0", 20}}),
      "INT 21 /  / await 21");
  EXPECT_EQ(round_for({batch_shell, {11, 10, "starter"}, {12, 11, "python3"}, {13, 11, "squashfuse"}}),
            "INT 12 /  / await 12");
  EXPECT_EQ(
      round_for({batch_shell, {11, 10, "srun"}, {20, 9, "starter", "0", 20}, {21, 20, "python3", "0", 20}}),
      "INT 20 /  / await 20");
}

TEST(CancelRounds, OneThatIgnoresSigintGetsSigterm) {
  const std::vector<InventedProcess> job{
      batch_shell, {.pid = 11, .parent = 10, .name = "python3", .ignores_sigint = true}};
  EXPECT_EQ(round_for(job), " /  / ");
  EXPECT_EQ(round_for(job, "TERM"), "TERM 11 /  / await 11");
}

TEST(CancelRounds, EveryShellIsStoppedUnlessItsTrapEndsIt) {
  const auto with_task = [](const char* text) {
    return round_for(
        {batch_shell, {.pid = 20, .step = "0", .group = 20, .text = text}, {21, 20, "train", "0", 20}});
  };
  EXPECT_EQ(with_task(""), "stop 20, 26 20, INT 21 /  / await 21");
  EXPECT_EQ(with_task("trap save INT"), "stop 20, 26 20, INT 21 /  / await 21");
  EXPECT_EQ(with_task("trap 'a | b; exit' TERM"), "stop 20, TERM 20, INT 21 /  / await 21");
  EXPECT_EQ(with_task("trap 'save; exit' INT"), "INT 20, INT 21 /  / await 20, await 21");

  const char* text = "trap 'save; exit' INT";
  EXPECT_EQ(
      round_for(
          {batch_shell, {.pid = 11, .parent = 10, .text = text}, {.pid = 12, .parent = 11, .text = text}}),
      "stop 12, 26 12, INT 11 /  / CONT 12, await 11");
}

TEST(CancelRounds, ATrapForSigtermMayBeginByIgnoringIt) {
  EXPECT_EQ(deadly_signal_for("trap 'trap \"\" TERM; save; exit' TERM"), "TERM");
  const std::string function = "stop() {\n  trap '' TERM\n  save\n  exit\n}\ntrap stop TERM\n";
  EXPECT_EQ(deadly_signal_for(function), "TERM");
  EXPECT_EQ(deadly_signal_for(function + "trap '' TERM\n"), "26");
  EXPECT_EQ(deadly_signal_for("trap 'trap \"\" TERM; save; exit' TERM\ntrap '' TERM\n"), "26");
}

TEST(CancelRounds, AShellUnderAProgramWakesOnceItsOwnProgramsHaveEnded) {
  EXPECT_EQ(round_for({batch_shell, {11, 10, "conda"}, {12, 11, "bash"}, {13, 12, "python3"}}),
            "stop 12, 26 12, INT 11, INT 13 / await 13 / CONT 12, await 11");
}

TEST(CancelRounds, AProgramThatRunsSrunWaitsForItsStepAndCannotGoOn) {
  EXPECT_EQ(round_for({{10, 9, "python3"}, {11, 10, "srun"}, {20, 9, "train", "0", 20}}),
            "stop 10, INT 20 /  / await 20");
  EXPECT_EQ(round_for({{.pid = 10, .name = "python3", .state = 'T'}}, "INT", false),
            "INT 10, CONT 10 /  / await 10");
}

TEST(CancelRounds, GuardSeesTheEndOfItsCommandOnlyAfterItsOwnSigint) {
  EXPECT_EQ(round_for({batch_shell, {11, 10, "gpuvet"}, {12, 11, "srun"}, {20, 9, "train", "0", 20}}),
            "stop 11, INT 20 /  / await 20");
  EXPECT_EQ(round_for({batch_shell, {.pid = 11, .parent = 10, .name = "gpuvet", .state = 'T'}}, "INT", false),
            "INT 11, CONT 11 /  / await 11");
}

TEST(CancelRounds, TheLastRoundEndsTheProgramsAndTheInnerShells) {
  const auto listing = listing_of({stopped_batch_shell, {11, 10, "bash"}, {12, 11, "python3"}});
  EXPECT_EQ(plan_last_round(processes_in(listing, false)).signals.text(),
            "@n1 stop 11\n@n1 26 11\n@n1 TERM 12\n@n1 CONT 11\n");
}

TEST(CancelRounds, MarksOnTheBatchScriptKeepALaterCallFromRepeatingSigint) {
  const auto listing = listing_of({stopped_batch_shell, {11, 10, "python3"}, {20, 9, "train", "0", 20}});
  const auto with_pending = [&](const std::string& mask, const std::string& signal) {
    return words_of_round(
        plan_round(processes_in(listing + "n1|pending|" + mask + "\n", false), signal, true));
  };
  EXPECT_EQ(with_pending("0000000002000000", "INT"), "21 10, 22 10, INT 11, INT 20 /  / await 11, await 20");
  EXPECT_EQ(with_pending("0000000002100000", "INT"), "21 10, 22 10, INT 11 /  / await 11, await 20");
  EXPECT_EQ(with_pending("0000000002300000", "INT"), "21 10, 22 10 /  / await 11, await 20");
  EXPECT_EQ(with_pending("0000000002300000", "TERM"), "TERM 11, TERM 20 /  / await 11, await 20");
  EXPECT_EQ(
      round_for({stopped_batch_shell, {11, 10, "python3"}, {12, 11, "srun"}, {20, 9, "train", "0", 20}}),
      "stop 11, 21 10, INT 20 /  / await 20");
}

TEST(CancelRounds, AStepBesideTheProgramDoesNotDelayItsSignal) {
  EXPECT_EQ(round_for({batch_shell, {11, 10, "srun"}, {12, 10, "python3"}, {20, 9, "monitor", "0", 20}}),
            "INT 12, INT 20 /  / await 12, await 20");
}

}  // namespace
}  // namespace gpuvet::test
