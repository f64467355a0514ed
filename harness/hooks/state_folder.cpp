#include "harness/hooks/state_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <random>

#include "harness/base/text.hpp"
#include "harness/base/trust.hpp"
#include "harness/record/look.hpp"
#include "harness/record/record_files.hpp"
#include "harness/record/remember.hpp"

namespace gpuvet {
namespace {

constexpr std::string_view note_prefix = "note-";

std::optional<HookState> state_in(const fs::path& file) {
  if (std::error_code missing; !fs::exists(fs::symlink_status(file, missing))) return std::nullopt;
  if (const auto danger = why_others_can_change(file)) throw std::runtime_error{*danger};
  return hook_state_from(read_record_file(file));
}

std::optional<HookState> state_or_set_aside(const fs::path& file,
                                            const std::function<void(const std::string&)>& warn) {
  try {
    return state_in(file);
  } catch (const std::exception& error) {
    warn(
        fmt::format("the state was set aside as '{}', and starts afresh: {:.200}; if gpuvet has drained this "
                    "node, `gpuvet retest` returns it",
                    set_aside_as_damaged(file).string(), error.what()));
    return std::nullopt;
  }
}

/// The note's drain, if the record has another one. Only Slurm can tell which of the two stands.
std::optional<Drain> rival_drain_in(const NodeRecord& note, const NodeRecord& record) {
  auto drain = note.drain_to_make ? note.drain_to_make : note.drain;
  if (!drain || !record.drain || record.drain_to_make) return std::nullopt;
  if (!drain->is_slurms && contains(record.drain->reason, drain->reason)) return std::nullopt;
  return drain;
}

void take_in(NodeRecord& record, const HookState& state_of_note) {
  note_pass_of_retest(record, state_of_note.cleared, std::time(nullptr));
  const auto& note = state_of_note.record;
  if (!state_of_note.cleared.empty()) return;
  const bool takes_drain = !record.drain && !record.drain_to_make;
  const auto rival = rival_drain_in(note, record);
  for (auto fault : note.faults) {
    const bool is_in_rival = rival && (fault.is_named || fault.is_in_change);
    if (!takes_drain) {
      fault.is_named = false;
      fault.is_in_change = is_in_rival;
    }
    const auto is_it = [&](const Fault& known) {
      return is_same_trouble(fault, known) && fault.check == known.check;
    };
    if (const auto* known = find_by(record.faults, true, is_it)) fault.first_seen = known->first_seen;
    std::erase_if(record.faults, is_it);
    record.faults.push_back(fault);
  }
  if (!note.faults.empty()) record.passes_in_a_row = 0;
  if (rival) record.drain_to_make = rival;
  if (!takes_drain) return;
  record.drain = note.drain;
  record.drain_to_make = note.drain_to_make;
  record.is_to_undrain = note.is_to_undrain;
}

}  // namespace

StateFolder::StateFolder(const fs::path& folder, std::string node, bool is_simulated)
    : folder_{trusted_folder(folder)},
      node_{std::move(node)},
      is_simulated_{is_simulated},
      file_{folder_ /
            fmt::format("{}{:011}-{:08x}.json", note_prefix, std::time(nullptr), std::random_device{}())} {}

bool StateFolder::is_ours(const NodeRecord& record) const {
  // The first release did not store the name.
  return record.node.empty() || (record.node == node_ && record.is_simulated == is_simulated_);
}

bool StateFolder::lock() {
  const auto file = folder_ / ".lock";
  lock_ = Descriptor{checked(open(file.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR),
                             "cannot write " + file.string())};
  return flock(lock_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

fs::path StateFolder::own_file() const {
  auto name = node_;
  std::ranges::replace(name, '/', '_');
  return folder_ / fmt::format("health-{}{}.json", name, is_simulated_ ? "-simulated" : "");
}

std::vector<fs::path> StateFolder::notes() const {
  return filtered(list_folder(folder_).value_or(std::vector<fs::path>{}), [](const fs::path& file) {
    return file.filename().string().starts_with(note_prefix) && file.extension() == ".json";
  });
}

HookState StateFolder::peek() const {
  auto state = state_in(path_exists(own_file()) ? own_file() : folder_ / "health.json").value_or(HookState{});
  if (!is_ours(state.record)) state = {};
  for (const auto& file : notes()) {
    if (const auto note = state_in(file); note && is_ours(note->record)) take_in(state.record, *note);
  }
  return state;
}

HookState StateFolder::read(const std::function<void(const std::string&)>& warn) {
  // A folder may be shared, or cloned with an image. Its first node keeps the plain name.
  file_ = path_exists(own_file()) ? own_file() : folder_ / "health.json";
  auto state = state_or_set_aside(file_, warn).value_or(HookState{});
  if (!is_ours(state.record)) {
    file_ = own_file();
    state = {};
  }
  take_in_notes(state, warn);
  return state;
}

void StateFolder::take_in_notes(HookState& state, const std::function<void(const std::string&)>& warn) {
  for (const auto& file : notes()) {
    const auto text = read_file(file);
    const auto note = state_or_set_aside(file, warn);
    if (!note || !is_ours(note->record)) continue;
    take_in(state.record, *note);
    notes_taken_in_[file] = text;
  }
}

void StateFolder::write(const HookState& state) {
  write_record_file(file_, stored_form_of(state));
  // A health check that is still running writes its note again when it has drained the node.
  for (const auto& [note, text] : std::exchange(notes_taken_in_, {})) {
    if (read_file(note) == text) fs::remove(note);
  }
}

}  // namespace gpuvet
