#include "harness/base/process/parent_link.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <stdexcept>

#include "harness/base/files.hpp"

namespace gpuvet {
namespace {

bool input_is_ready(int timeout_milliseconds) {
  pollfd input{.fd = ParentLink::descriptor(), .events = POLLIN};
  return poll(&input, 1, timeout_milliseconds) > 0;
}

}  // namespace

ParentLink::ParentLink() : output_{checked(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "dup")} {
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

void ParentLink::send(const Message& message) const {
  try {
    write_all(output_.get(), encode_frame(message));
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::broken_pipe) throw;
  }
}

std::optional<Message> ParentLink::receive() {
  std::array<char, 16384> block{};
  while (!closed_ && input_is_ready(0)) {
    const auto count = TEMP_FAILURE_RETRY(read(descriptor(), block.data(), block.size()));
    closed_ = count <= 0;
    if (!closed_) reader_.feed({block.data(), static_cast<std::size_t>(count)});
  }
  std::string noise;
  return reader_.next(noise);
}

Message ParentLink::await() {
  for (;;) {
    if (auto message = receive()) return std::move(*message);
    if (closed_) throw std::runtime_error{"this helper's parent has gone"};
    input_is_ready(-1);
  }
}

}  // namespace gpuvet
