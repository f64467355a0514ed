// The limits by which the judges decide. `gpuvet manual markdown` prints them as the manual's table of
// thresholds, so a new one needs its row in cli/threshold_table.cpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuvet {

// Health

// Both limits are DCGM's. Below them, a GPU that has set bad memory aside is as good as new.
inline constexpr std::uint64_t most_remapped_rows = 511;
inline constexpr std::uint64_t most_retired_pages = 62;
// Below any model's own limit, which is 83 C or more for the GPU and 95 C for its memory.
inline constexpr std::uint64_t hot_gpu_celsius = 75;
inline constexpr std::uint64_t hot_memory_celsius = 85;
/// An A100 may be held at its default clock, which is 78% of its highest.
inline constexpr double least_share_of_highest_clock = 0.75;
/// An H100 may drop to 89% for tensor work, and give no reason.
inline constexpr double usual_share_of_highest_clock = 0.86;
/// A sound NVLink resends a packet now and then. A shorter time is allowed as many.
inline constexpr double most_bad_packets_in_ten_minutes = 100;
/// PCIe allows one wrong bit in 10^12, and each costs a replay. DCGM's limit is the same.
inline constexpr double gigabits_for_each_pcie_replay = 1000;

// Memory that others hold

/// An idle GPU shows a few MiB, and a context alone takes several hundred. The lower of the two counts.
inline constexpr std::uint64_t most_bytes_of_idle_gpu = std::uint64_t{256} << 20U;
inline constexpr std::uint64_t most_percent_of_idle_gpu = 2;
/// With more in use, a GPU is busy even if the driver lists no process on it.
inline constexpr std::uint64_t most_percent_of_available_gpu = 10;

// Memory and compute

/// Of the free memory.
inline constexpr double least_share_tested = 0.95;
/// What is less likely than this is not put down to chance.
inline constexpr double least_credible_chance = 1e-6;
inline constexpr std::uint64_t fewest_mismatches_to_fail = 3;

// Speeds

/// The lowest of DCGM's reference figures for a data centre GPU is 44% of its peak.
inline constexpr double least_share_of_memory_peak = 0.4;
/// Memory on the far socket can halve a copy's speed.
inline constexpr double least_share_of_pcie_peak = 0.33;
/// Healthy copies over NVLink-C2C reach about 65 to 90% of its peak.
inline constexpr double least_share_of_c2c_peak = 0.25;
/// Memory beside another Grace is reached over a link with a third of a GH200's speed.
inline constexpr double least_share_of_c2c_peak_from_any_node = 0.15;
/// Divided by the number of ranks. Eight working L40Ss without a PCIe switch reach 5% of one link.
inline constexpr double least_share_of_pcie_peak_for_all_ranks = 0.16;
/// Two GPUs with peer access reach about 60% of their link. More, behind switches, reach 30 to 80%.
inline constexpr double usual_share_of_pcie_for_two_ranks = 0.45;
inline constexpr double usual_share_of_pcie_for_more_ranks = 0.25;
/// At the power cap, sound GPUs of one model settle at different clocks. A loss of 15% must still fail.
inline constexpr double least_share_at_power_cap = 0.86;
/// The clock explains a loss if the work for each clock is at least this share of the sibling's.
inline constexpr double least_share_per_clock = 0.97;
/// Two GPUs may share one link to the CPU, as healthy L4s do. Traffic both ways then gets half.
inline constexpr double least_share_both_ways_over_pcie = 0.4;
/// Beyond this, the profile's figure is likelier to be in another unit than the GPU to be so fast.
inline constexpr double most_times_expected = 4;
/// Paths over PCIe may differ this much on a healthy node. Those of a guest with four V100s are 13% apart.
inline constexpr double least_share_of_best_pcie_path = 0.75;
/// A guest's Gen4 x16 card may hang on a hidden Gen3 x8 link. Less than that is no way to build a machine.
inline constexpr double least_share_of_expected_in_guest = 0.2;
/// The best of many healthy nodes may be well above the usual one, so there is this much more room below it.
inline constexpr double room_below_best_node = 0.1;

// The network and the host

/// QDR, the slowest InfiniBand in GPU nodes. A bad cable often leaves a link at SDR, or at one lane.
inline constexpr double least_infiniband_gbps = 40;
/// Errors come in bursts, so a short run is allowed as many as one of ten minutes.
inline constexpr double shortest_counting_seconds = 600;
/// Azure's floors for the same test are 90% to 95% of the port's rate. Ours has met no adapter, so it is
/// lower.
inline constexpr double least_share_with_gpu_memory = 0.75;
/// All adapters share the host's memory and its links to the switches.
inline constexpr double least_share_with_host_memory = 0.25;
/// The largest of the distributions' defaults with which NCCL is known to fail.
inline constexpr std::uint64_t failing_memlock_bytes = std::uint64_t{64} << 20U;
inline constexpr std::uint64_t ample_memlock_bytes = std::uint64_t{4} << 30U;

// A burn-in

/// Of a node's own earlier speed, or of that of identical nodes. Below `least_share`, it gets a warning.
inline constexpr double least_share_when_warm = 0.85;
/// The place in the rack alone makes several degrees.
inline constexpr int most_degrees_above_identical_nodes = 15;

// Between nodes

/// Published healthy rings reach over 90% of their adapters' rate, with larger messages than ours.
inline constexpr double least_share_of_direct_ring = 0.75;
/// Without GPUDirect, through a plugin, or with more adapters than GPUs, healthy figures vary widely.
inline constexpr double least_share_of_any_ring = 0.25;
/// A ring gets about this from each NVLink, and from PCIe between the GPUs of a node.
inline constexpr double ring_gbs_per_nvlink = 20;
inline constexpr double ring_gbs_over_pcie = 12;
/// With more ranks, each one's share of the message is too small for the full speed.
inline constexpr int most_ranks_at_full_speed = 32;
/// Several times what a step between two nodes takes over InfiniBand.
inline constexpr double most_seconds_per_ring_step = 20e-6;
inline constexpr double least_share_of_best_rail = 0.85;
/// Healthy hosts differ by a few microseconds, whatever the network does.
inline constexpr double least_extra_latency = 5;

// A running job

/// The power cap alone moves the clocks of healthy GPUs by about a tenth.
inline constexpr double straggling_clock_share = 0.8;
inline constexpr double straggling_use_gap = 40;

// History

inline constexpr std::size_t fewest_runs_for_drift = 5;
inline constexpr double fewest_weeks_for_drift = 2;
/// A smaller loss over the whole time is not worth anyone's attention, however sure it is.
inline constexpr double least_loss_for_drift = 0.02;
/// One or two slow runs may have had a busy neighbour.
inline constexpr std::size_t runs_after_step = 3;
inline constexpr double least_loss_for_step = 0.10;
/// The chance that noise alone gives any decline in a whole history.
inline constexpr double chance_of_false_drift = 0.01;

}  // namespace gpuvet
