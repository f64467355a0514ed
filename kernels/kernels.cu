#include "kernels/intrinsics.cuh"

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
