#include "harness/accept/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>
#include <random>

#include "harness/base/text.hpp"
#include "harness/base/trust.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/look.hpp"
#include "harness/record/record_files.hpp"
#include "harness/report/files.hpp"

namespace gpuvet {
namespace {

/// A release that knows no burn-in would close its faults on any pass, so it must refuse such a journal.
constexpr int journal_schema = 3;
constexpr int journal_schema_without_burn_in = 2;

/// A list of the code and the message. The first release lacks the third entry.
Fault pair_fault_of_schema_1(const Message& stored) {
  auto found = finding(finding_type(stored.at(0).get<std::string>()), stored.at(1).get<std::string>());
  if (stored.size() > 2) {
    const auto& details = stored.at(2);
    found.advising(details.at("drains") ? found.action : std::min(found.action, Action::fix_config),
                   details.at("remedy"));
    if (details.contains("adapter")) found.on_part({"adapter", details.at("adapter")});
  }
  auto fault = fault_of(found);
  fault.needs_pair = true;
  return fault;
}

/// The nodes' own results were only in their reports. The plan takes them from there.
JournalEntries journal_of_schema_1(const Message& stored) {
  JournalEntries journal{.run = stored.at("run"), .options = stored.at("options"), .jobs = stored.at("jobs")};
  stored.at("released").get_to(journal.released);
  const std::set<std::string> resumed = stored.at("on_trial");
  for (const auto& [node, reason] : stored.at("drain_reasons").get<std::map<std::string, std::string>>()) {
    if (resumed.contains(node)) {
      journal.records[node].reason_before_test = reason;
    } else {
      journal.records[node].drain = {.reason = reason};
    }
  }
  const auto rules = stored.value("site_rules", Message::object());
  for (const auto& [node, fingerprint] : rules.items()) journal.tests[node].rules = fingerprint;
  const auto blamed = stored.value("blamed_by_pairs", Message::object());
  for (const auto& [node, blame] : blamed.items())
    journal.records[node].faults.push_back(pair_fault_of_schema_1(blame));
  for (auto& [node, record] : journal.records) record.node = node;
  return journal;
}

std::string as_stored_text(const std::vector<std::string>& words) {
  return Message(words).dump(-1, ' ', false, Message::error_handler_t::replace);
}

}  // namespace

JournalEntries read_journal(const fs::path& file) {
  const auto stored = read_record_file(file);
  const int schema = stored.at("schema");
  if (schema > journal_schema) throw UsageError{file.string() + " is from a newer gpuvet"};
  if (schema == 1) return journal_of_schema_1(stored);
  static_cast<void>(stored.at("records"));
  return stored.get<JournalEntries>();
}

void require_trust_in(const fs::path& file) {
  if (geteuid() != 0 || !path_exists(file)) return;
  if (const auto danger = why_others_can_change(fs::canonical(file)))
    throw UsageError{
        fmt::format("root does not trust '{}', since {}. Give that to root with `chown root` and `chmod "
                    "go-w`, or use another --out",
                    file.string(), *danger)};
}

Journal::Journal(fs::path folder, const std::vector<std::string>& checking_options, bool writes)
    : JournalEntries{.run = fmt::format("{:08x}", std::random_device{}()), .options = checking_options},
      folder_{std::move(folder)} {
  const auto file = folder_ / journal_file_name;
  if (writes && path_exists(folder_)) lock();
  // The fleet's report decides which results are kept, and stands in for a journal that is missing.
  if (writes) require_trust_in(folder_ / json_file_name);
  if (!path_exists(file)) return;
  if (writes) require_trust_in(file);
  try {
    static_cast<JournalEntries&>(*this) = read_journal(file);
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    if (!writes) throw UsageError{fmt::format("{} is damaged: {:.200}", file.string(), error.what())};
    damage = fmt::format(
        "{} was damaged, and is now {}. It may hold the reasons of nodes that were resumed for a test; look "
        "at `sinfo -N`",
        file.string(), set_aside_as_damaged(file).filename().string());
  }
  if (as_stored_text(options) != as_stored_text(checking_options))
    throw UsageError{
        fmt::format("the run in '{}' checked with `{}`; give the same options to continue, or another --out",
                    folder_.string(), shell_line(options))};
}

void Journal::lock() {
  std::error_code error;
  // Other users' runs change nothing in Slurm that they could not change by hand.
  if (geteuid() == 0) umask(umask(0) | S_IWGRP | S_IWOTH);
  fs::create_directories(folder_, error);
  require_trust_in(folder_);
  lock_ = Descriptor{open((folder_ / ".lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)};
  if (!lock_.is_open())
    throw UsageError{fmt::format("cannot write to '{}': {}", folder_.string(),
                                 error ? error.message() : std::strerror(errno))};
  // Some shared file systems have no locks, which is no reason to refuse.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw FolderInUse{fmt::format("another `gpuvet accept` is working in '{}'", folder_.string())};
}

void Journal::save() {
  const auto file = folder_ / journal_file_name;
  if (!lock_.is_open()) {
    lock();
    if (path_exists(file))
      throw UsageError{fmt::format("another `gpuvet accept` has begun in '{}'", folder_.string())};
  }
  Message object = static_cast<const JournalEntries&>(*this);
  const bool has_burn_in =
      burn_in.seconds > 0 || has(records, true, [](const auto& entry) {
        return has(entry.second.faults, true, [](const Fault& fault) { return fault.burn_in_seconds > 0; });
      });
  object["schema"] = has_burn_in ? journal_schema : journal_schema_without_burn_in;
  write_record_file(file, object);
}

}  // namespace gpuvet
