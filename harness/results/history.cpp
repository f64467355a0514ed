#include "harness/results/history.hpp"

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <mutex>

#include "harness/base/ranges.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/report/files.hpp"
#include "harness/results/sources.hpp"

namespace gpuvet {
namespace {

constexpr int deepest_history_search = 12;
constexpr unsigned most_readers = 8;
constexpr auto packed_endings = std::to_array<std::string_view>({".gz", ".bz2", ".xz", ".zst", ".zip"});

/// report_files() finds one verdict for each node. A history also needs the earlier results and the rounds of
/// a burn-in, and must name each place that it cannot read.
class ReportFinder {
 public:
  explicit ReportFinder(Interruption& interruption) : interruption_{interruption} {}

  void search(const fs::path& place, int depth) {
    std::error_code error;
    if (!fs::is_directory(place, error)) {
      if (depth == 0 || place.filename() == json_file_name || is_loose_report(place)) files.push_back(place);
      if (depth > 0 && place.filename().string().starts_with(std::string{json_file_name} + ".") &&
          has(packed_endings, place.extension().string()))
        unread.push_back(place.string() + ": it is packed; unpack it first");
      return;
    }
    if (interruption_.signal() || !folders_.insert(fs::canonical(place, error)).second) return;
    const auto entries = list_folder(place);
    if (!entries || depth > deepest_history_search)
      return unread.push_back(place.string() + (entries ? ": it lies too deep" : ": it cannot be read"));
    const bool is_of_accept = path_exists(place / json_file_name) || place.filename() == earlier_folder_name;
    for (const auto& entry : *entries) {
      if (!entry.filename().string().starts_with('.') && !(is_of_accept && holds_jobs_between_nodes(entry)))
        search(entry, depth + 1);
    }
  }

  std::vector<fs::path> files;
  std::vector<std::string> unread;

 private:
  Interruption& interruption_;
  /// A link may lead back to a folder above it.
  std::set<fs::path> folders_;
};

}  // namespace

PastRecords read_history(const std::vector<std::string>& sources, std::optional<std::int64_t> since,
                         Interruption& interruption,
                         const std::function<void(std::size_t, std::size_t)>& on_progress) {
  ReportFinder finder{interruption};
  for (const auto& source : sources) finder.search(source, 0);
  const auto& files = finder.files;

  HistoryBuilder builder{since};
  std::mutex turn;
  std::atomic<std::size_t> next = 0;
  const auto read_some = [&] {
    for (auto index = next++; index < files.size(); index = next++) {
      try {
        const auto stored = read_report(files[index]);
        const std::scoped_lock lock{turn};
        std::visit([&](const auto& one) { builder.add(one); }, stored);
      } catch (const UsageError& error) {
        const std::scoped_lock lock{turn};
        finder.unread.push_back(fmt::format("{}: {}", files[index].string(), error.what()));
      }
    }
  };
  std::vector<std::future<void>> readers(std::clamp(std::thread::hardware_concurrency(), 1U, most_readers));
  for (auto& reader : readers) reader = std::async(std::launch::async, read_some);
  for (auto& reader : readers) {
    while (reader.wait_for(std::chrono::milliseconds{100}) != std::future_status::ready) {
      if (interruption.signal()) next = files.size();
      on_progress(std::min(next.load(), files.size()), files.size());
    }
    reader.get();
  }

  auto past = std::move(builder).close();
  past.history.unread = finder.unread;
  std::ranges::sort(past.history.unread);
  return past;
}

}  // namespace gpuvet
