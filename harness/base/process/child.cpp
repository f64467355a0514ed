#include "harness/base/process/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "harness/base/installation.hpp"
#include "harness/base/process/signals.hpp"
#include "harness/base/process/tree.hpp"
#include "harness/base/ranges.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t output_limit = std::size_t{512} << 10U;
constexpr int idle_milliseconds = 20;
constexpr int cannot_execute = 127;

struct Pipe {
  Descriptor reader;
  Descriptor writer;

  Pipe() {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
    reader = Descriptor{ends[0]};
    writer = Descriptor{ends[1]};
  }
};

Descriptor nonblocking(Descriptor descriptor) {
  fcntl(descriptor.get(), F_SETFL, O_NONBLOCK);
  return descriptor;
}

/// A signal to our group that came just before setsid() waits behind our mask, and was meant for the parent.
void drop_signals_not_from(pid_t parent) {
  sigset_t all{};
  sigfillset(&all);
  const timespec at_once{};
  int meant = 0;
  for (siginfo_t info{}; sigtimedwait(&all, &info, &at_once) > 0;) {
    if (info.si_pid == parent) meant = info.si_signo;
  }
  if (meant != 0) kill(getpid(), meant);
}

/// Runs between fork and exec, so it must not allocate.
void detach_from(pid_t parent, bool dies_with_parent) {
  setsid();
  drop_signals_not_from(parent);
  if (dies_with_parent) prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(cannot_execute);
  // A crash is a result, not a reason to leave a core file of a whole CUDA process.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  const sigset_t none{};
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

/// In an application that has closed its own streams, these may have each other's numbers.
void become_standard_streams(std::array<int, 3> descriptors) {
  for (int& descriptor : descriptors) {
    if (descriptor <= STDERR_FILENO) descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  }
  int stream = STDIN_FILENO;
  for (const int descriptor : descriptors) {
    if (dup2(descriptor, stream++) < 0) _exit(cannot_execute);
  }
}

std::optional<ExitStatus> reap(pid_t child) {
  int status = 0;
  const pid_t reaped = waitpid(child, &status, WNOHANG);
  if (reaped == 0) return std::nullopt;
  // An application that embeds us may reap every child itself.
  if (reaped < 0) return ExitStatus{.code = -1};
  return WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                             : ExitStatus{.code = WEXITSTATUS(status)};
}

/// What can be read without blocking, up to a bound, so that a flood cannot starve the deadlines.
std::string drain(Descriptor& descriptor) {
  std::string bytes;
  std::array<char, 16384> block{};
  while (descriptor.is_open() && bytes.size() < 4 * output_limit) {
    const auto count = read(descriptor.get(), block.data(), block.size());
    if (count < 0) break;
    if (count == 0) descriptor.reset();
    bytes.append(block.data(), static_cast<std::size_t>(count));
  }
  return bytes;
}

}  // namespace

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Command helper_command(const std::string& role) {
  return {.words = {Installation{}.program.string(), "helper", role}};
}

std::string ExitStatus::describe() const {
  return signal != 0 ? "was killed by " + signal_name(signal) : "exited with status " + std::to_string(code);
}

Child::Child(const Command& command) {
  auto words = command.words;
  auto assignments =
      mapped(command.environment, [](const auto& entry) { return entry.first + "=" + entry.second; });
  const auto arguments = c_strings(words);
  const auto environment = c_strings(assignments);
  const std::string error_text = "cannot execute " + words.front() + "\n";
  Pipe input;
  Pipe messages;
  Pipe errors;

  const pid_t parent = getpid();
  pid_ = checked(fork(), "cannot start a process");
  if (pid_ == 0) {
    detach_from(parent, command.dies_with_parent);
    become_standard_streams(
        {command.input.value_or(input.reader.get()),
         command.output.value_or((command.joins_streams ? errors : messages).writer.get()),
         errors.writer.get()});
    execve(arguments.front(), arguments.data(), environment.data());
    [[maybe_unused]] const auto written = write(STDERR_FILENO, error_text.data(), error_text.size());
    _exit(cannot_execute);
  }
  input_ = nonblocking(std::move(input.writer));
  messages_ = nonblocking(std::move(messages.reader));
  errors_ = nonblocking(std::move(errors.reader));
}

Child::~Child() {
  signal(SIGKILL);
  poll_until(deadline_in(0.2), [&] { return exit_status_ || waitpid(pid_, nullptr, WNOHANG) != 0; });
}

void Child::send(const Message& message) {
  unsent_ += encode_frame(message);
  flush();
}

std::optional<Message> Child::receive() {
  if (received_.empty()) return std::nullopt;
  auto message = std::move(received_.front());
  received_.pop_front();
  return std::make_optional(std::move(message));
}

void Child::signal(int number) const {
  if (!exit_status_) kill(pid_, number);
}

void Child::kill_tree(const fs::path& shm_folder) const {
  if (!exit_status_) end_process_tree(pid_, shm_folder);
}

void Child::end(const fs::path& shm_folder) {
  end_unread(shm_folder);
  exchange();
}

void Child::end_unread(const fs::path& shm_folder) {
  kill_tree(shm_folder);
  if (!exit_status_) exit_status_ = reap(pid_);
}

void Child::flush() {
  while (!unsent_.empty()) {
    const auto count = write(input_.get(), unsent_.data(), unsent_.size());
    if (count < 0 && errno == EAGAIN) return;
    unsent_.erase(0, count < 0 ? unsent_.size() : static_cast<std::size_t>(count));
  }
}

void Child::exchange() {
  flush();
  // Reap first: whatever a dead process wrote is then in the pipes.
  if (!exit_status_) exit_status_ = reap(pid_);
  output_ += drain(errors_);
  reader_.feed(drain(messages_));
  while (auto message = reader_.next(output_)) received_.push_back(std::move(*message));
  if (output_.size() > output_limit) output_.erase(output_limit / 2, output_.size() - output_limit);
}

void Child::wait_for_news(const std::vector<Child*>& children, int also) {
  std::vector<pollfd> watched{{.fd = also, .events = POLLIN}};
  int timeout = idle_milliseconds;
  for (const Child* child : children) {
    watched.push_back({.fd = child->messages_.get(), .events = POLLIN});
    watched.push_back({.fd = child->errors_.get(), .events = POLLIN});
    if (!child->unsent_.empty()) watched.push_back({.fd = child->input_.get(), .events = POLLOUT});
    // Closed pipes herald the exit, which no descriptor reports on older kernels.
    if (!child->errors_.is_open() && !child->exit_status_) timeout = 1;
  }
  poll(watched.data(), watched.size(), timeout);
  for (Child* child : children) child->exchange();
}

std::optional<ExitStatus> Child::await_exit(Deadline deadline, int cancel, const fs::path& shm_folder) {
  const auto is_cancelled = [&] {
    pollfd request{.fd = cancel, .events = POLLIN};
    return poll(&request, 1, 0) > 0;
  };
  while (!exit_status_ && !has_passed(deadline) && !is_cancelled()) wait_for_news({this}, cancel);
  const auto status = exit_status_;
  end(shm_folder);
  return status;
}

Finished run_to_end(const Command& command, Deadline deadline, int cancel) {
  Child child{command};
  const auto status = child.await_exit(deadline, cancel);
  return {.status = status, .output = child.output()};
}

}  // namespace gpuvet
