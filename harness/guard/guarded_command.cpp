#include "harness/guard/guarded_command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "harness/base/process/proc.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/guard/inheritance.hpp"

namespace gpuvet {
namespace {

/// A program may save a checkpoint for this long before it ends.
constexpr double seconds_that_a_stop_may_take = 300;

sigset_t every_signal() {
  sigset_t all{};
  sigfillset(&all);
  return all;
}

std::pair<Descriptor, Descriptor> private_pipe(int flags) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC | flags), "cannot make a pipe");
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

[[noreturn]] void bear_witness(pid_t guard, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // `pkill gpuvet` is meant for guard, and the command does not get it.
  prctl(PR_SET_NAME, "guard-witness");
  const auto all = every_signal();
  while (getppid() == guard) {
    const int signal = sigwaitinfo(&all, nullptr);
    if (signal > 0 && write(output, &signal, sizeof signal) < 0 && errno != EAGAIN) break;
  }
  _exit(0);
}

bool has_terminal() { return Descriptor{open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)}.is_open(); }

}  // namespace

std::vector<int> SignalRelay::take_due(double now) {
  std::vector<int> due;
  std::vector<Arrival> waiting;
  for (const auto& arrival : ours_) {
    if (const auto twin = std::ranges::find(witnessed_, arrival.signal, &Arrival::signal);
        twin != witnessed_.end()) {
      witnessed_.erase(twin);
    } else if (now - arrival.time >= patience) {
      due.push_back(arrival.signal);
    } else {
      waiting.push_back(arrival);
    }
  }
  ours_ = waiting;
  std::erase_if(witnessed_, [&](const Arrival& arrival) { return now - arrival.time >= patience; });
  return due;
}

GuardedCommand::GuardedCommand(std::vector<std::string> words) {
  const auto all = every_signal();
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  signals_ = Descriptor{checked(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd")};

  const auto arguments = c_strings(words);
  auto [failure_reader, failure_writer] = private_pipe(0);
  pid_ = checked(fork(), "cannot start the command");
  if (pid_ == 0) {
    restore_inheritance();
    execvp(arguments.front(), arguments.data());
    const int cause = errno;
    [[maybe_unused]] const auto written = write(failure_writer.get(), &cause, sizeof cause);
    _exit(1);
  }
  failure_writer.reset();
  if (int cause = 0; read(failure_reader.get(), &cause, sizeof cause) > 0) {
    waitpid(pid_, nullptr, 0);
    throw UsageError{
        fmt::format("cannot run '{}': {}", words.front(), std::generic_category().message(cause))};
  }
  // After the command, so that the witness gets no signal that the command has missed.
  start_witness();
}

void GuardedCommand::start_witness() {
  try {
    auto [reader, writer] = private_pipe(O_NONBLOCK);
    const pid_t guard = getpid();
    witness_ = fork();
    if (witness_ == 0) bear_witness(guard, writer.get());
    witnessed_ = std::move(reader);
  } catch (const std::system_error&) {
    return;  // Every signal is then passed on.
  }
}

GuardedCommand::~GuardedCommand() {
  if (witness_ <= 0) return;
  kill(witness_, SIGKILL);
  waitpid(witness_, nullptr, 0);
}

void GuardedCommand::read_signals() {
  const double now = seconds_since(began_);
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    // The kernel names us as the sender of the SIGPIPE or SIGXFSZ for a write of our own.
    if (signal == SIGCHLD || static_cast<pid_t>(info.ssi_pid) == getpid()) continue;
    if (has(std::array{SIGINT, SIGTERM, SIGHUP}, signal)) asked_to_stop_ = Clock::now();
    if (has(std::array{SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}, signal)) is_asked_to_pause_ = signal != SIGCONT;
    // What the command sends to its parent or to its own group is not for it to get back.
    if (static_cast<pid_t>(info.ssi_pid) != pid_) relay_.guard_got(signal, now);
  }
  // On a busy node the witness may have the signal, and still wait for a CPU to say so.
  const bool is_witness_late =
      relay_.is_waiting() && witness_ > 0 && read_process(witness_).value_or(Process{}).state == 'R';
  for (int signal = 0; witnessed_.is_open();) {
    const auto count = read(witnessed_.get(), &signal, sizeof signal);
    if (count == 0) witnessed_.reset();
    if (count <= 0) break;
    // In our place the command would lead this group, and could not have left it, as `timeout` does.
    const bool has_missed_it = getpgrp() == getpid() && getpgid(pid_) != getpgrp();
    if (!has_missed_it) relay_.witness_got(signal, now);
  }
  if (is_witness_late) return;
  for (const int signal : relay_.take_due(now)) kill(pid_, signal);
}

void GuardedCommand::reap_children() {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == witness_) witness_ = -1;
    if (child != pid_) continue;
    status_ = WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                                  : ExitStatus{.code = WEXITSTATUS(status)};
  }
}

std::optional<ExitStatus> GuardedCommand::wait_until(Deadline deadline) {
  while (!status_ && !has_passed(deadline)) {
    std::array watched{pollfd{.fd = signals_.get(), .events = POLLIN},
                       pollfd{.fd = witnessed_.get(), .events = POLLIN}};
    const double seconds = relay_.is_waiting() ? SignalRelay::patience / 10 : -seconds_since(deadline);
    poll(watched.data(), watched.size(), std::max(static_cast<int>(seconds * 1000), 1));
    read_signals();
    reap_children();
    // After Ctrl-Z, an interactive shell waits for us to stop too.
    if (is_asked_to_pause_ && !status_ && read_process(pid_).value_or(Process{}).state == 'T') {
      is_asked_to_pause_ = false;
      if (has_terminal()) raise(SIGSTOP);
    }
  }
  return status_;
}

bool GuardedCommand::was_asked_to_stop() const {
  return asked_to_stop_ && seconds_since(*asked_to_stop_) < seconds_that_a_stop_may_take;
}

int end_like(const ExitStatus& status) {
  if (status.signal == 0) return status.code;
  // A core file of ours would take the place of the command's.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(status.signal, SIG_DFL);
  sigset_t only{};
  sigaddset(&only, status.signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(status.signal);
  return 128 + status.signal;
}

}  // namespace gpuvet
