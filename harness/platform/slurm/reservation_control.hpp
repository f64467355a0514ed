// What gpuvet asks of Slurm about reservations. A test can put a Slurm of its own behind it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/platform/slurm/client.hpp"

namespace gpuvet {

/// Every call throws SlurmError.
class ReservationControl {
 public:
  ReservationControl() = default;
  ReservationControl(const ReservationControl&) = delete;
  ReservationControl& operator=(const ReservationControl&) = delete;
  virtual ~ReservationControl() = default;

  virtual std::optional<Reservation> find(const std::string& name) = 0;
  virtual std::vector<Reservation> all() = 0;
  /// For this user's jobs alone, from now on and without an end.
  virtual void create_for_maintenance(const std::string& name, const std::vector<std::string>& nodes) = 0;
  /// Slurm has no reservation without nodes.
  virtual void set_nodes(const std::string& name, const std::vector<std::string>& nodes) = 0;
  /// With the flag FLEX, its jobs may take nodes outside it too.
  virtual void set_flexible(const std::string& name, bool is_flexible) = 0;
  /// It waits a while for the last jobs to leave.
  virtual void remove(const std::string& name) = 0;
};

class ScontrolReservations final : public ReservationControl {
 public:
  explicit ScontrolReservations(const Slurm& slurm) : slurm_{slurm} {}

  std::optional<Reservation> find(const std::string& name) override;
  std::vector<Reservation> all() override;
  void create_for_maintenance(const std::string& name, const std::vector<std::string>& nodes) override;
  void set_nodes(const std::string& name, const std::vector<std::string>& nodes) override;
  void set_flexible(const std::string& name, bool is_flexible) override;
  void remove(const std::string& name) override;

 private:
  Slurm slurm_;
};

}  // namespace gpuvet
