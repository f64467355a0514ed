#pragma once

#include "harness/model/profile.hpp"
#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// What a sound node of this kind measures. It takes the place of the profiles for real GPUs of the same
/// name.
Profile profile_matching(const State& state);

}  // namespace gpuvet::simulator
