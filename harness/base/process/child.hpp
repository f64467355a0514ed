// Starts child processes and exchanges messages with them.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/clock.hpp"
#include "harness/base/descriptor.hpp"
#include "harness/base/environment.hpp"
#include "harness/base/process/frames.hpp"

namespace gpuvet {

struct Command {
  /// The first word is the program's path.
  std::vector<std::string> words;
  Environment environment = current_environment();
  /// Otherwise the child learns of our death from the end of its input, and can clean up.
  bool dies_with_parent = true;
  /// For a program that does not speak in messages: files to take the place of those two pipes.
  std::optional<int> input;
  std::optional<int> output;
  /// For such a program too: its standard output joins its standard error, so that the lines keep their
  /// order.
  bool joins_streams = false;
};

/// As exec takes them. They point into `strings`.
std::vector<char*> c_strings(std::vector<std::string>& strings);

/// This program again, in one of its helper roles.
Command helper_command(const std::string& role);

struct ExitStatus {
  int code = 0;
  int signal = 0;

  [[nodiscard]] bool is_success() const { return code == 0 && signal == 0; }
  /// "exited with status 3", "was killed by SIGSEGV".
  [[nodiscard]] std::string describe() const;
};
GPUVET_WIRE(ExitStatus, code, signal)

/// A process in a session of its own, with pipes for all three streams: a container runtime forwards
/// signals only when none of them is a terminal. Nothing here blocks but to wait or to kill a tree.
/// The caller must ignore SIGPIPE.
class Child {
 public:
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void send(const Message& message);
  std::optional<Message> receive();
  void signal(int number) const;
  /// Kills the process and its descendants; see end_process_tree.
  void kill_tree(const fs::path& shm_folder) const;
  /// Does that, and takes in what the process left in its pipes.
  void end(const fs::path& shm_folder);
  /// The same for a destructor. It reads no messages, since a damaged one would throw.
  void end_unread(const fs::path& shm_folder);

  /// Kills it at the deadline, or once `cancel` is readable, and then gives nothing.
  std::optional<ExitStatus> await_exit(Deadline deadline, int cancel = -1, const fs::path& shm_folder = {});

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Once this is set, every message that the process sent can be received.
  [[nodiscard]] const std::optional<ExitStatus>& exit_status() const { return exit_status_; }
  /// What the process printed besides messages: the start and the end, if it was very long.
  [[nodiscard]] const std::string& output() const { return output_; }

  /// Sleeps until a child or `also` has something to read, or for a short while; then does the children's
  /// I/O.
  static void wait_for_news(const std::vector<Child*>& children, int also = -1);

 private:
  void exchange();
  void flush();

  pid_t pid_ = -1;
  Descriptor input_;
  Descriptor messages_;
  Descriptor errors_;
  std::string unsent_;
  FrameReader reader_;
  std::deque<Message> received_;
  std::string output_;
  std::optional<ExitStatus> exit_status_;
};

struct Finished {
  /// Empty if the process had to be killed.
  std::optional<ExitStatus> status;
  std::string output;

  [[nodiscard]] bool is_success() const { return status && status->is_success(); }
};

/// Runs a program that needs no input. It is killed at the deadline, or once `cancel` is readable.
Finished run_to_end(const Command& command, Deadline deadline, int cancel = -1);

}  // namespace gpuvet
