// Turns the errors that a site has waived into warnings.
#pragma once

#include "harness/model/report.hpp"
#include "harness/model/site_rules.hpp"

namespace gpuvet {

/// Every field by which a waiver can name a part, under its key in a report. One that the subject lacks is
/// empty.
std::map<std::string, std::string> waivable_fields_of(const Subject& subject);

/// Tells whether a waiver covers this error on that day. One that has ended is named in the message.
bool waive(Finding& found, const std::vector<Waiver>& waivers, const std::string& today);

/// A failed check becomes a skip once all of its errors are waived.
void waive(CheckResult& check, const std::vector<Waiver>& waivers, const std::string& today);

}  // namespace gpuvet
