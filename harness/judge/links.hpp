// Verdicts on NVLinks and on the NVSwitch fabric.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/node_view.hpp"

namespace gpuvet {

/// What a profile knows of a model's links; 0 where it does not.
struct ExpectedLinks {
  int to_switches = 0;
  /// Without switches, links are fitted this many at a time.
  int group = 0;
};

Judgement judge_links(const Gpu& gpu, const Snapshot& node, ExpectedLinks profile);

/// Fails for the GPUs that have not registered with the fabric.
Judgement judge_fabric_registration(const Snapshot& node);

/// A container must see the same links as the host.
Judgement judge_topology(const NodeView& node);

}  // namespace gpuvet
