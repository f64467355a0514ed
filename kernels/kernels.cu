#include "kernels/exact.hpp"
#include "kernels/intrinsics.cuh"
#include "kernels/sweep.hpp"

namespace gpuvet::kernels {

GPUVET_KERNEL fill_pattern(const FillPattern args) {
  for (auto i = thread_index(); i < args.count; i += thread_count()) {
    const Wide pattern = pattern_at(args.seed, i);
    store(args.target + i, {pattern.low ^ args.flip, pattern.high ^ args.flip});
  }
}

GPUVET_KERNEL copy_wides(const CopyWides args) {
  for (auto i = thread_index(); i < args.count; i += thread_count()) {
    store(args.target + i, load(args.source + i));
  }
}

GPUVET_KERNEL verify_pattern(const VerifyPattern args) {
  Tally mine;
  const auto compare = [&](std::uint64_t index, std::uint64_t actual, std::uint64_t expected) {
    ++mine.checked;
    if (actual == expected) return;
    if (mine.mismatched++ == 0) mine.first_mismatch = index;
    if (actual == ~expected) ++mine.complemented;
  };
  for (auto i = thread_index(); i < args.count; i += thread_count()) {
    const Wide actual = load(args.source + i);
    const Wide expected = pattern_at(args.seed, i);
    compare(2 * i, actual.low, expected.low);
    compare((2 * i) + 1, actual.high, expected.high);
  }
  if (mine.checked != 0) atomic_add(&args.tally->checked, mine.checked);
  if (mine.mismatched == 0) return;
  atomic_add(&args.tally->mismatched, mine.mismatched);
  atomic_add(&args.tally->complemented, mine.complemented);
  atomic_min(&args.tally->first_mismatch, mine.first_mismatch);
}

GPUVET_KERNEL sweep(const Sweep args) {
  std::uint64_t checked = 0;
  const auto compare = [&](std::uint64_t index, std::uint64_t actual, std::uint64_t expected) {
    // Whoever counts the first mismatch fills in the example.
    if (actual == expected || atomic_add(&args.tally->mismatched, 1) != 0) return;
    atomic_add(&args.tally->index, index);
    atomic_add(&args.tally->expected, expected);
    atomic_add(&args.tally->actual, actual);
  };
  for (auto step = thread_index(); step < args.count; step += thread_count()) {
    const auto i = args.descends ? args.count - 1 - step : step;
    const auto index = args.first + i;
    if (args.expected.kind != Pattern::none) {
      const Wide actual = load(args.data + i);
      const Wide expected = args.expected.at(index + args.moved_by);
      compare(2 * index, actual.low, expected.low);
      compare((2 * index) + 1, actual.high, expected.high);
      checked += 2;
    }
    if (args.written.kind != Pattern::none) store(args.data + i, args.written.at(index));
  }
  if (checked != 0) atomic_add(&args.tally->checked, checked);
}

GPUVET_KERNEL compute_exactly(const ComputeExactly args) {
  const auto lane = thread_index() % exact_lanes;
  const auto sm = sm_id();
  std::uint64_t checksum = 0;
  for (std::uint64_t step = 0; step < args.steps; ++step) {
    const auto [a, b, c] = operands_of(args.kind, args.seed, (step * exact_lanes) + lane);
    if (args.kind == Arithmetic::fp32) {
      checksum =
          fold(checksum, multiply_add(static_cast<float>(a), static_cast<float>(b), -static_cast<float>(c)));
    } else if (args.kind == Arithmetic::fp64) {
      checksum = fold(checksum,
                      multiply_add(static_cast<double>(a), static_cast<double>(b), -static_cast<double>(c)));
    } else {
      checksum = fold(checksum, multiply_add(a, b, 0 - c));
    }
  }
  SmTally* tally = args.tallies + (sm % most_multiprocessors);
  atomic_add(&tally->threads, 1);
  if (checksum != load(args.answers + lane).low) atomic_add(&tally->wrong, 1);
}

GPUVET_KERNEL scramble_wides(const ScrambleWides args) {
  for (auto i = thread_index(); i < args.count; i += thread_count()) {
    const Wide value = load(args.data + i);
    store(args.data + i, {scramble(value.low), scramble(value.high)});
  }
}

GPUVET_KERNEL spin(const Spin args) {
  const auto now = clock_nanoseconds();
  const auto earlier = atomic_min(args.started_at, now);
  const auto end = (earlier < now ? earlier : now) + args.nanoseconds;
  while (clock_nanoseconds() < end) doze();
}

}  // namespace gpuvet::kernels
