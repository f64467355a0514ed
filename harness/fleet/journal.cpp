#include "harness/fleet/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/base/wire.hpp"

namespace gpuvet {
namespace {

constexpr int journal_schema = 1;

std::string journal_text(const nlohmann::json& object) {
  return object.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace

Journal::Journal(const fs::path& folder, std::vector<std::string> options)
    : run{fmt::format("{:08x}", std::random_device{}())},
      file_{folder / "acceptance.json"},
      options_{std::move(options)} {
  std::error_code error;
  fs::create_directories(folder, error);
  lock_ = Descriptor{open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!lock_.is_open())
    throw UsageError{fmt::format("cannot write to '{}': {}", folder.string(),
                                 error ? error.message() : std::strerror(errno))};
  // Some shared file systems have no locks, which is no reason to refuse.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw UsageError{fmt::format("another `gpuvet accept` is working in '{}'", folder.string())};
  if (!path_exists(file_)) return;

  try {
    const auto earlier = nlohmann::json::parse(read_file(file_).value_or(""));
    if (earlier.at("schema") != journal_schema) throw UsageError{file_.string() + " is from a newer gpuvet"};
    if (const std::vector<std::string> theirs = earlier.at("options");
        journal_text(theirs) != journal_text(options_)) {
      throw UsageError{fmt::format(
          "the run in '{}' checked with `{}`; give the same options to continue, or another --out",
          folder.string(), shell_line(theirs))};
    }
    earlier.at("run").get_to(run);
    earlier.at("jobs").get_to(jobs);
    earlier.at("drain_reasons").get_to(drain_reasons);
    earlier.at("on_trial").get_to(on_trial);
    earlier.at("released").get_to(released);
    blamed_by_pairs = earlier.value("blamed_by_pairs", blamed_by_pairs);
  } catch (const nlohmann::json::exception&) {
    throw UsageError{file_.string() +
                     " is damaged. It may hold the reasons of nodes that are to be drained again"};
  }
}

void Journal::save() const {
  replace_file(file_, journal_text({{"schema", journal_schema},
                                    {"run", run},
                                    {"options", options_},
                                    {"jobs", jobs},
                                    {"drain_reasons", drain_reasons},
                                    {"on_trial", on_trial},
                                    {"released", released},
                                    {"blamed_by_pairs", blamed_by_pairs}}));
}

}  // namespace gpuvet
