#include "harness/base/process/signals.hpp"

#include <sys/signalfd.h>

#include <atomic>
#include <map>

namespace gpuvet {
namespace {

std::atomic<int> caught{0};

void remember(int signal) { caught = signal; }

}  // namespace

std::string signal_name(int signal) {
  static const std::map<int, std::string> names{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGSEGV, "SIGSEGV"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}};
  const auto found = names.find(signal);
  return found == names.end() ? "signal " + std::to_string(signal) : found->second;
}

Interruption::Interruption() {
  sigset_t signals{};
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // A shell's background job starts with SIGINT ignored, yet must stop; under nohup SIGHUP stays ignored.
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  queue_ = Descriptor{checked(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd")};
}

std::optional<int> Interruption::signal() {
  for (signalfd_siginfo info{}; read(queue_.get(), &info, sizeof info) > 0;) {
    if (!first_) first_ = static_cast<int>(info.ssi_signo);
  }
  return first_;
}

bool Interruption::sleep_until(Deadline deadline) {
  return poll_until(deadline, [&] { return signal().has_value(); }, std::chrono::milliseconds{20});
}

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = remember;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int caught_signal() { return caught; }

}  // namespace gpuvet
