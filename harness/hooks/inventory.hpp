// Holds a node to the parts that it has been seen to have, so that one that vanishes is found with no site
// file.
#pragma once

#include "harness/hooks/hook_state.hpp"
#include "harness/judge/judgement.hpp"
#include "harness/record/node_record.hpp"
#include "harness/run/options.hpp"

namespace gpuvet {

/// Its whole GPUs, and its adapters for jobs that have an active port.
std::vector<KnownPart> working_parts_of(const Snapshot& node);

/// A part that was replaced, or given to a virtual machine, is not missing. Until the node `has_settled`
/// after its boot, ports may still train, and MIG may still be off.
Judgement judge_inventory(const std::vector<KnownPart>& known, std::optional<int> gpus_in_slurm,
                          const Snapshot& node, bool has_settled);

/// Tells a run which GPUs the node has had. A run applies its waivers itself, so it must know beforehand.
void note_known_gpus(RunOptions& options, const HookState& state);
/// The same from the folder of --state. It may be empty, and it may hold no record.
void note_known_gpus(RunOptions& options, const std::string& state_folder, bool is_simulated);

/// The ports whose rate has fallen, as they were before. Each has an open fault.
std::vector<Adapter> ports_before_slowing(const HookState& state);

/// Whether those ports have their rate again.
Judgement judge_slowed_ports(const std::vector<Adapter>& ports, const Snapshot& node);

/// After a resume has overruled faults, the next look must not compare their ports with what they once were.
void forget_overruled_ports(HookState& state, const std::vector<Fault>& faults_before);

}  // namespace gpuvet
