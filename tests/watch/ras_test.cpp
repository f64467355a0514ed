// Reading NCCL's RAS answers, and asking a service that misbehaves.
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <csignal>

#include "harness/watch/ras_client.hpp"
#include "tests/support/invented_ras.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

std::string real_ras_answer(const std::string& name) {
  return read_file(source_folder / "tests/data/nccl-ras" / name).value();
}

/// "silent 3, behind 2", by the rank in the job.
std::string suspects_in(const RasAnswer& answer) {
  std::string text;
  for (const auto& one : answer.silent) text += fmt::format("silent {}, ", one.job_rank);
  for (const auto& one : answer.behind) text += fmt::format("behind {}, ", one.job_rank);
  return text.substr(0, text.rfind(','));
}

std::string suspects_of_job(const std::vector<InventedCommunicator>& communicators) {
  return suspects_in(read_ras_in_blocks(invented_ras_json(communicators)));
}

std::string refusal_of_ras(const std::function<void()>& reading) {
  try {
    reading();
  } catch (const RasError& error) {
    return error.what();
  }
  return "it was read";
}

TEST(RasAnswers, BothFormsOfTheRealNcclNameTheSameRanks) {
  for (const auto& [form, reply] :
       Environment{{".json", "OK\n"}, {".txt", "ERROR: Unknown command set format json\n"}}) {
    for (const std::size_t block : {1U, 65536U}) {
      EXPECT_EQ(suspects_in(read_ras_in_blocks(reply + real_ras_answer("behind" + form), block)), "behind 2");
      const auto answer = read_ras_in_blocks(reply + real_ras_answer("stopped" + form), block);
      ASSERT_EQ(suspects_in(answer), "silent 3, behind 2") << form;
      EXPECT_EQ(answer.ranks, 4U);
      EXPECT_EQ(answer.silent.front().place, (RankPlace{"127.0.0.1", 140, 5}));
      const auto& behind = answer.behind.front();
      EXPECT_EQ(behind.place, (RankPlace{"127.0.0.1", 139, 6}));
      EXPECT_EQ(fmt::format("{} {} {} {}", behind.communicator, behind.operation, behind.count,
                            behind.highest_count),
                "9dab49530f1238a2 AllReduce 3 4");
    }
  }
}

TEST(RasAnswers, TheTextMayListSeveralRanksOrNone) {
  const auto with = [](const std::string& lines) {
    return read_ras_in_blocks(
        "NCCL version 2.27.5\n    0         1         2         4         8         8   RUNNING  MISMATCH\n"
        "Warnings\n========\n\n#0-0 (00000000000000ab) MISMATCH\n" +
        lines);
  };
  const std::string counts = "  Communicator ranks have different Broadcast operation counts\n";
  const auto two =
      with(counts +
           "  6 ranks have launched up to operation 1\n  2 ranks have not launched any operations\n"
           "  Rank 4 -- GPU 0 managed by process 7 on node fd00::2\n"
           "  Rank 5 -- GPU 1 managed by process 8 on node fd00::2\n");
  ASSERT_EQ(suspects_in(two), "behind 4, behind 5");
  EXPECT_EQ(two.behind.back().place, (RankPlace{"fd00::2", 8, 1}));
  const auto most =
      with(counts +
           "  7 ranks have launched up to operation 1\n"
           "  Rank 0 has launched up to operation 2 -- GPU 0 managed by process 7 on node fd00::1\n");
  EXPECT_EQ(suspects_in(most), "");
  EXPECT_EQ(most.difference,
            "in communicator ab, 7 of 8 ranks have launched 1 Broadcast call, and rank 0 has launched 2");
  const auto leaving = with(
      "  Communicator ranks have different status\n  7 ranks have status RUNNING\n"
      "  Rank 1 has status FINALIZE -- GPU 1 managed by process 8 on node fd00::1\n");
  EXPECT_EQ(leaving.mismatches + leaving.silent_count, 0U);
}

TEST(RasAnswers, ARankThatOnlyWaitsElsewhereIsNotASuspect) {
  const InventedCommunicator all{{0, 1}, {1, 1}, {2, 1}, {3, 1}};
  // Rank 2 waits for rank 3, and rank 0 for rank 2.
  EXPECT_EQ(suspects_of_job({{{2, 6}, {3, 5}}, {{0, 9}, {2, 8}}, all}), "behind 3");
  EXPECT_EQ(suspects_of_job(
                {{{2, 6}, {3, std::nullopt}}, {{0, 9}, {2, 8}}, {{0, 1}, {1, 1}, {2, 1}, {3, std::nullopt}}}),
            "silent 3");
  // Rank 1 went on to the other communicator without the others.
  EXPECT_EQ(suspects_of_job({{{0, 2}, {1, 1}, {2, 2}, {3, 2}}, {{0, 1}, {1, 2}, {2, 1}, {3, 1}}}),
            "behind 1");
  // Launches do not block, so those that wait may stand anywhere.
  EXPECT_EQ(suspects_of_job({{{0, 7}, {1, 5}, {2, 6}, {3, 9}}}), "behind 1");
}

TEST(RasAnswers, OneThatIsCutShortOrIsNoneIsRefused) {
  for (const auto* name : {"stopped.json", "stopped.txt"}) {
    const auto whole = real_ras_answer(name);
    for (std::size_t size = 0; size < std::min(whole.find("Warnings"), whole.size() - 2); size += 7)
      EXPECT_THAT(refusal_of_ras([&] { read_ras_in_blocks(whole.substr(0, size)); }), HasSubstr("cut short"))
          << size;
  }
  for (const auto& text :
       Words{"{}", "HTTP/1.1 400 Bad Request\r\n\r\n", "{\"a\":" + std::string(100000, '[')})
    EXPECT_THAT(refusal_of_ras([&] { read_ras_in_blocks(text); }), HasSubstr("cannot read"));
}

TEST(RasAnswers, AnEndlessOneIsDroppedAtItsLimit) {
  const auto endless = [](const std::string& start, const std::string& block) {
    std::size_t sent = 0;
    const auto refusal = refusal_of_ras([&] {
      read_ras_answer(
          [&]() -> std::string_view { return (sent += block.size()) == block.size() ? start : block; });
    });
    EXPECT_LT(sent, std::size_t{2} << 20U);
    return refusal;
  };
  for (const auto* start : {"O", "NCCL version 2\n", "{\"a\": \"", "{"})
    EXPECT_THAT(endless(start, std::string(4096, ' ')), HasSubstr("cannot read")) << start;
  EXPECT_THAT(endless(R"({"communicators": [{"ranks": [)", "{},"), HasSubstr("more than 65536 ranks"));
}

/// Its services run in child processes, on the loopback interface of a network namespace of its own.
class MockRasServices {
 public:
  MockRasServices() {
    checked(unshare(geteuid() == 0 ? CLONE_NEWNET : CLONE_NEWUSER | CLONE_NEWNET), "unshare");
    const Descriptor control{socket(AF_INET, SOCK_DGRAM, 0)};
    ifreq request{};
    std::string_view{"lo"}.copy(request.ifr_name, 2);
    request.ifr_flags = IFF_UP;
    checked(ioctl(control.get(), SIOCSIFFLAGS, &request), "ioctl");
  }
  MockRasServices(const MockRasServices&) = delete;
  MockRasServices& operator=(const MockRasServices&) = delete;
  ~MockRasServices() {
    for (const pid_t pid : pids_) kill(pid, SIGKILL);
  }

  /// Like NCCL, it shares its port, and accepts every connection at once.
  JobProcess start(std::uint16_t port, const std::string& answer, bool ends = true) {
    const Descriptor listener{socket(AF_INET, SOCK_STREAM, 0)};
    const int yes = 1;
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEPORT, &yes, sizeof yes);
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    checked(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    listen(listener.get(), 1000);
    const pid_t pid = checked(fork(), "fork");
    if (pid == 0) serve(listener.get(), answer, ends);
    pids_.push_back(pid);
    return {.process = {.pid = pid}, .variables = {{"NCCL_RAS_ADDR", fmt::format("localhost:{}", port)}}};
  }

 private:
  [[noreturn]] static void serve(int listener, const std::string& answer, bool ends) {
    for (std::vector<pollfd> sockets{{.fd = listener, .events = POLLIN}};;) {
      poll(sockets.data(), sockets.size(), -1);
      for (auto& client : sockets | std::views::drop(1)) {
        std::array<char, 100> request{};
        if (client.revents == 0) continue;
        if (recv(client.fd, request.data(), request.size(), 0) > 0)
          send(client.fd, answer.data(), answer.size(), MSG_NOSIGNAL);
        if (ends) close(client.fd);
        client.fd = -1;
      }
      if (sockets.front().revents != 0)
        sockets.push_back({.fd = ::accept(listener, nullptr, nullptr), .events = POLLIN});
    }
  }

  std::vector<pid_t> pids_;
};

/// Prints one line for each case.
void ask_mock_ras_services() {
  MockRasServices mocks;
  const auto ask = [](const std::vector<JobProcess>& ours, double seconds = 60) {
    const auto services = RasFinder{}.find(ours);
    if (services.found.empty()) return services.why_none;
    try {
      return suspects_in(ask_ras(services.found.begin()->second, deadline_in(seconds)));
    } catch (const RasError& error) {
      return std::string{error.what()};
    }
  };
  const auto ours = mocks.start(5000, real_ras_answer("behind.json"));
  const auto stopped = mocks.start(5000, "");
  kill(stopped.process.pid, SIGSTOP);
  mocks.start(5000, real_ras_answer("stopped.json"));
  Words answers;
  for (int count = 0; count < 20; ++count) answers.push_back(ask({stopped, ours}));
  for (const auto& one : distinct(answers)) fmt::print(stderr, "shared: {}\n", one);
  fmt::print(stderr, "foreign: {}\n", ask({{.process = {.pid = getpid()}, .variables = ours.variables}}));
  // On a busy machine, a short time can be up before the service has been reached.
  const auto endless = mocks.start(5001, "OK\n{", false);
  auto answer = ask({endless}, 0.5);
  for (int seconds = 1; seconds < 60 && answer == "accepts no connection"; seconds *= 2)
    answer = ask({endless}, seconds);
  fmt::print(stderr, "endless: {}\n", answer);
}

TEST(RasClientDeathTest, OnlyTheJobsOwnProcessIsBelievedAndOnlyUntilTheDeadline) {
  EXPECT_EXIT((ask_mock_ras_services(), _exit(0)), testing::ExitedWithCode(0),
              "^shared: behind 2\nforeign: port 5000 belongs to another job[^\n]*\nendless: did not finish "
              "its answer in time");
}

}  // namespace
}  // namespace gpuvet::test
