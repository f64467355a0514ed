// Verdicts on what the network adapters say of themselves.
#pragma once

#include "harness/judge/judgement.hpp"

namespace gpuvet {

inline const std::string no_adapter_reason = "this node has no RDMA adapter that carries jobs";

/// Fails, unless the node may not be meant for RDMA at all. Then it warns.
Judgement& fail_if_built_for_rdma(Judgement& verdict, const Finding& found, const Snapshot& node);

/// Whether all adapters are there and answer, and have one firmware.
Judgement judge_adapters(const Snapshot& node);

/// A port's state and rate.
Judgement judge_port(const Adapter& port, const Snapshot& node);

/// Whether a port has kept its link and its rate between two looks.
Judgement judge_port_link_changes(const Adapter& port, const Snapshot& before, const Snapshot& after);

/// That, and the growth of its error counters.
Judgement judge_port_changes(const Adapter& port, const Snapshot& before, const Snapshot& after,
                             double seconds_between);

}  // namespace gpuvet
