// The faults that --fault can name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/model/catalogue.hpp"
#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

struct FaultForm {
  std::string_view name;
  FaultKind kind;
  std::vector<std::string> required;
  /// Besides node, which every fault takes.
  std::vector<std::string> optional;
  std::string_view effect;
  /// What a run should report first.
  std::optional<FindingType> finding;
};

const std::vector<FaultForm>& fault_forms();

}  // namespace gpuvet::simulator
