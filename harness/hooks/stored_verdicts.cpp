#include "harness/hooks/stored_verdicts.hpp"

#include <set>

#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"
#include "harness/model/check_name.hpp"
#include "harness/record/look.hpp"
#include "harness/record/record_files.hpp"
#include "harness/report/files.hpp"
#include "harness/report/read.hpp"

namespace gpuvet {
namespace {

/// All that `status`, `history` and `ticket` conclude from. A count in a message may rise.
auto gist_of(const Report& report) {
  std::set<std::string> faults;
  for (const auto& fault : mapped(filtered(report.findings, is_fault), fault_of)) {
    faults.insert(fmt::format("{}|{}|{}|{}|{}|{}|{}|{}|{}", fault.code, fault.action, fault.part.pci,
                              fault.part.id, fault.link.value_or(-1), fault.requirement,
                              family_of(fault.check), fault.waived, fault.waived_until));
  }
  return std::tuple{report.verdict, look_of(report).has_clean_record, faults};
}

/// Reports are played in the order of their times, and the clock may have been set back. One that is more
/// than a day ahead is named as a mistake when it is read.
void date_after(Report& report, const Report& earlier) {
  const auto time = seconds_since_epoch(report.started).value_or(0);
  const auto least = seconds_since_epoch(earlier.started).value_or(0) + 1;
  if (time < least && least - time < seconds_per_day) report.started = utc_time(least);
}

}  // namespace

void store_if_changed(Report report, const fs::path& folder) {
  const auto own = trusted_folder(folder_of_node(trusted_folder(folder), report.node));
  // The number gives the order, whatever the clock did.
  int last_number = 0;
  fs::path last;
  for (const auto& entry : list_folder(own).value_or(std::vector<fs::path>{})) {
    const int number = parse_integer<int>(split(entry.filename().string(), '-').front()).value_or(0);
    if (number > last_number) std::tie(last_number, last) = std::tie(number, entry);
  }
  if (const auto earlier =
          last_number > 0 ? report_if_readable<Report>(last / json_file_name) : std::nullopt) {
    if (gist_of(*earlier) == gist_of(report)) return;
    date_after(report, *earlier);
  }
  auto time = report.started;
  std::erase_if(time, [](char letter) { return letter == '-' || letter == ':'; });
  write_reports(report, own / fmt::format("{:06}-{}", last_number + 1, time));
}

}  // namespace gpuvet
