#include "harness/observe/kernel_log.hpp"

#include <fcntl.h>

#include <array>
#include <set>

#include "harness/base/descriptor.hpp"
#include "harness/base/pattern.hpp"

namespace gpuvet {
namespace {

/// The kernel's buffer is at most 32 MiB, unless the boot line says otherwise.
constexpr std::size_t most_bytes = std::size_t{256} << 20U;

class KernelLogReader {
 public:
  explicit KernelLogReader(std::uint64_t first_message) : news_{.next_message = first_message} {}

  /// "4,1207,86412345,-;NVRM: …". The first number is below 8 only for the kernel's own messages, so no
  /// program can plant an Xid.
  void take(std::string_view line) {
    static const Pattern record{R"(^(\d+),(\d+),[^;]*;(.*))"};
    static const Pattern xid{R"(^(NVRM: Xid \([^)]*\): \d+))"};
    int priority = 0;
    std::uint64_t number = 0;
    std::string message;
    if (!record.in(line, &priority, &number, &message) || number < news_.next_message) return;
    news_.next_message = number + 1;
    if (std::string kind; priority < 8 && xid.in(message, &kind) && kinds_.insert(kind).second)
      news_.xids.push_back(message);
  }

  [[nodiscard]] const KernelLogNews& news() const { return news_; }

 private:
  KernelLogNews news_;
  std::set<std::string> kinds_;
};

}  // namespace

std::optional<KernelLogNews> read_kernel_log(const HostPaths& paths, std::uint64_t first_message) {
  const Descriptor log{open(paths.kernel_log().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!log.is_open()) return std::nullopt;
  KernelLogReader reader{first_message};
  std::array<char, 16384> block{};
  std::string unread;
  for (std::size_t total = 0; total < most_bytes;) {
    const auto count = read(log.get(), block.data(), block.size());
    // EPIPE says that the oldest messages were overwritten meanwhile.
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;
    if (count <= 0) break;
    total += static_cast<std::size_t>(count);
    unread.append(block.data(), static_cast<std::size_t>(count));
    std::size_t start = 0;
    for (auto end = unread.find('\n'); end != std::string::npos;
         start = end + 1, end = unread.find('\n', start))
      reader.take(std::string_view{unread}.substr(start, end - start));
    unread.erase(0, start);
  }
  return reader.news();
}

}  // namespace gpuvet
