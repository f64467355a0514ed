// Slurm's reservations, in memory. As in the real one, each change moves a reservation's start to the
// present. The test `RealReservations` holds their nodes and flags to the real ones.
// Real Slurm marks the nodes of a new reservation only some seconds later.
#pragma once

#include <ctime>
#include <functional>

#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/platform/slurm/reservation_control.hpp"
#include "tests/record/memory_slurm.hpp"

namespace gpuvet::test {

class MemoryReservations final : public ReservationControl {
 public:
  explicit MemoryReservations(MemorySlurm& slurm) : slurm_{slurm} {}

  std::optional<Reservation> find(const std::string& name) override {
    if (!state.contains(name)) return std::nullopt;
    return state.at(name);
  }

  std::vector<Reservation> all() override {
    return mapped(state, [](const auto& entry) { return entry.second; });
  }

  void create_for_maintenance(const std::string& name, const std::vector<std::string>& nodes) override {
    change([&] {
      if (state.contains(name)) throw SlurmError{"Duplicate reservation name"};
      state[name] = {.name = name,
                     .nodes = nodes,
                     .flags = {"MAINT"},
                     .is_active = true,
                     .starts = now,
                     .ends = now + (365 * seconds_per_day)};
    });
  }

  void set_nodes(const std::string& name, const std::vector<std::string>& nodes) override {
    change([&] { updated(name).nodes = nodes; });
  }

  void set_flexible(const std::string& name, bool is_flexible) override {
    change([&] {
      auto& flags = updated(name).flags;
      std::erase(flags, "FLEX");
      if (is_flexible) flags.emplace_back("FLEX");
    });
  }

  void remove(const std::string& name) override {
    change([&] { state.erase(name); });
  }

  std::map<std::string, Reservation> state;
  /// Each change takes a second.
  std::int64_t now = std::time(nullptr) - 1000;
  /// It is called before and after each change, and may throw.
  std::function<void()> around_change = [] {};

 private:
  Reservation& updated(const std::string& name) {
    if (!state.contains(name)) throw SlurmError{"Requested reservation is invalid"};
    state.at(name).starts = now;
    return state.at(name);
  }

  void change(const std::function<void()>& work) {
    around_change();
    ++now;
    work();
    for (auto& entry : slurm_.state) {
      entry.second.is_in_maintenance =
          has(all(), true, [&](const Reservation& one) { return has(one.nodes, entry.first); });
    }
    around_change();
  }

  MemorySlurm& slurm_;
};

}  // namespace gpuvet::test
