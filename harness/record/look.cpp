#include "harness/record/look.hpp"

#include "harness/base/ranges.hpp"
#include "harness/judge/drain.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/modes.hpp"

namespace gpuvet {
namespace {

constexpr const char* check_of_last_reason = "health.last_reason";
constexpr const char* check_of_replaced_reason = "health.replaced_reason";

template <typename Term>
Term term_written_as(const std::string& word, Term last) {
  for (int term = 0; term < static_cast<int>(last); ++term) {
    if (format_as(static_cast<Term>(term)) == word) return static_cast<Term>(term);
  }
  return last;
}

Gpu gpu_of_known_part(const KnownPart& part) {
  return {.label = part.label,
          .position = part.position,
          .uuid = part.id,
          .pci = part.pci,
          .serial = part.serial};
}

/// Reports of 0.1.0 do not say which checks gave the GPUs work.
bool gave_gpus_work(const CheckResult& check) {
  const auto suite = suite_of(check.name);
  return check.used_gpus || suite == "memory" || suite == "compute" || suite == "nccl";
}

/// A check whose only errors are waived has found nothing else.
bool has_found_nothing_else(const CheckResult& check, const Report& report) {
  if (check.status != Status::skip) return check.status == Status::pass;
  return has(report.findings, true,
             [&](const Finding& found) { return found.found_by == check.name && !found.waived.empty(); });
}

}  // namespace

bool is_fault(const Finding& found) {
  return (found.severity == Severity::error || !found.waived.empty()) && found.action != Action::fix_job;
}

KnownPart known_part_of(const Gpu& gpu) {
  return {"gpu", gpu.uuid, gpu.label.substr(0, gpu.label.find('_')), gpu.pci, gpu.serial, gpu.position};
}

Fault fault_of(const Finding& found) {
  const auto& subject = found.subject;
  auto as_error = found;
  as_error.severity = Severity::error;
  Fault fault{.code = found.code,
              .message = found.message,
              .action = fmt::to_string(found.action),
              .remedy = found.remedy,
              .link = subject.link,
              .port = subject.port,
              .requirement = subject.requirement,
              .count = subject.count,
              .check = found.found_by,
              .mode = fmt::to_string(subject.mode.value_or(Mode::host)),
              .calls_for_drain = calls_for_drain(as_error),
              .waived = found.waived,
              .waived_until = found.waived_until};
  if (subject.part) {
    fault.part = {subject.part->kind, subject.part->id, subject.part->label, subject.part->pci};
  } else if (subject.gpu) {
    fault.part = known_part_of(*subject.gpu);
  }
  if (subject.peer) fault.peer = known_part_of(*subject.peer);
  if (found.code == codes::hardware_node_failed) {
    fault.needs_load = true;
    fault.burn_in_seconds = any_burn_in;
  }
  return fault;
}

Finding finding_of(const Fault& fault) {
  Finding found{.code = fault.code,
                .message = fault.message,
                .action = term_written_as(fault.action, Action::repair),
                .remedy = fault.remedy,
                .subject = {.mode = term_written_as(fault.mode, mode_types.back().mode), .link = fault.link}};
  found.subject.port = fault.port;
  found.subject.requirement = fault.requirement;
  found.subject.count = fault.count;
  found.found_by = fault.check;
  const auto& part = fault.part;
  if (part.kind == "gpu") {
    found.on(gpu_of_known_part(part));
  } else if (!part.kind.empty()) {
    found.on_part({part.kind, part.label, part.id, part.pci});
  }
  if (!fault.peer.kind.empty()) found.subject.peer = gpu_of_known_part(fault.peer);
  return found;
}

bool follows_from_site_file(const Fault& fault) {
  return suite_of(fault.check) == "site" || fault.check == check_names::requirements ||
         (fault.code == codes::hardware_gpu_missing && fault.part.kind.empty());
}

bool is_loss_of_speed(const Fault& fault) { return is_in_layer_of(fault.code, codes::performance_compute); }

bool is_same_part(const KnownPart& one, const KnownPart& other) {
  if (one.kind != other.kind) return false;
  if (!one.id.empty() && !other.id.empty()) return one.id == other.id;
  if (!one.pci.empty() && !other.pci.empty()) return one.pci == other.pci;
  return one.label == other.label;
}

bool is_same_trouble(const Fault& one, const Fault& other) {
  if (one.code != other.code || one.link != other.link || one.port != other.port) return false;
  if (one.requirement != other.requirement || one.quoted_text != other.quoted_text) return false;
  return (is_same_part(one.part, other.part) && is_same_part(one.peer, other.peer)) ||
         (is_same_part(one.part, other.peer) && is_same_part(one.peer, other.part));
}

void add_quoted_texts(Report& report, const NodeRecord& record) {
  for (const auto& fault : filtered(record.faults, &Fault::is_quoted)) {
    report.checks.push_back({.name = fault.is_named ? check_of_last_reason : check_of_replaced_reason,
                             .status = Status::pass,
                             .reason = fault.quoted_text});
  }
}

std::vector<std::string> texts_quoted_in(const Report& report, bool was_drained) {
  const auto quotes = filtered(report.checks, [&](const CheckResult& check) {
    return check.name == check_of_replaced_reason || (was_drained && check.name == check_of_last_reason);
  });
  return mapped(quotes, &CheckResult::reason);
}

Look look_of(const Report& report) {
  Look look{.verdict = report.verdict};
  for (const auto& gpu : report.gpus) {
    if (!has(look.parts, gpu.uuid, &KnownPart::id)) look.parts.push_back(known_part_of(gpu));
  }
  auto outcomes = std::make_shared<CheckOutcomes>();
  for (const auto& check : report.checks_below) (*outcomes)[{fmt::to_string(check.mode), check.name}] = true;
  for (const auto& check : report.checks) {
    (*outcomes)[{fmt::to_string(check.mode), check.name}] = has_found_nothing_else(check, report);
    const bool has_run = check.status == Status::pass || check.status == Status::fail;
    if (has_run && gave_gpus_work(check)) look.is_under_load = true;
    if (check.name != check_names::record) continue;
    look.is_of_hook = true;
    look.has_clean_record = check.status == Status::pass;
  }
  look.checks = outcomes;

  for (const auto& found : filtered(report.findings, is_fault)) {
    const auto* check = find_by(report.checks, true, [&](const CheckResult& one) {
      return one.name == found.found_by && one.mode == found.subject.mode.value_or(Mode::host);
    });
    // Its finding only says why it could not tell.
    if (check != nullptr && check->status == Status::inconclusive && found.waived.empty()) continue;
    auto& fault = look.faults.emplace_back(fault_of(found));
    fault.needs_load = check != nullptr && gave_gpus_work(*check);
    fault.is_from_hook = look.is_of_hook;
  }
  return look;
}

}  // namespace gpuvet
