// Does every SM get the exact answer, which the host has worked out by itself?
#include "harness/check/check.hpp"
#include "harness/driver/exact_work.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {
namespace {

class Compute : public Check {
 protected:
  void test(kernels::Arithmetic kind, const char* name) {
    working_on({"making a context", gpu()});
    const auto cuda = start_cuda({gpu().id()});
    const Device device{cuda, gpu().id()};
    // Larger GPUs are faster too, so their memory sets the amount of work.
    const auto steps = std::clamp<std::uint64_t>(gpu().memory_bytes >> 22U, 16, 32768);
    working_on({fmt::format("doing {} arithmetic", name), gpu()});
    const auto tallies = compute_on_every_sm(device, kind, seed(), steps);

    const auto bad = those(tallies, [](const auto& entry) { return entry.second.wrong != 0; });
    measure({.name = "sms_tested", .value = static_cast<double>(tallies.size()), .unit = "count"});
    measure({.name = "sms_wrong", .value = static_cast<double>(bad.size()), .unit = "count", .max = 0});
    // What all SMs get wrong is no fault of one of them.
    if (bad.size() > 1 && bad.size() == tallies.size())
      return fail(
          finding("hardware.compute", fmt::format("every SM of {} got wrong {} results", gpu().label, name))
              .on(gpu()));
    for (const auto& [id, tally] : bad) {
      auto wrong =
          finding("hardware.compute",
                  fmt::format("on SM {} of {}, {} of {} threads got a wrong {} result; the seed was {}", id,
                              gpu().label, tally.wrong, tally.threads, name, situation().seed));
      wrong.subject.sm = id;
      fail(wrong.on(gpu()));
    }
    // MPS may keep a client to some of the SMs.
    if (tallies.empty() ||
        (std::cmp_less(tallies.size(), device.multiprocessors()) && !host().environment.shares_gpus))
      cannot_tell(
          fmt::format("only {} of {} SMs were given any work", tallies.size(), device.multiprocessors()));
    note(fmt::format("{} right, with {} multiply-adds a thread", counted(tallies.size(), "SM"), steps));
  }
};

// Bad memory could spoil the known answers.
const CheckSpec compute_spec{.stage = Stage::compute,
                             .scope = Scope::gpu,
                             .work = Work::on_gpus,
                             .modes = Modes::host,
                             .level = Level::standard,
                             .needs = {"memory"}};

GPUVET_CHECK_F(Compute, compute, integer, compute_spec) { test(kernels::Arithmetic::integer, "integer"); }
GPUVET_CHECK_F(Compute, compute, fp32, compute_spec) { test(kernels::Arithmetic::fp32, "FP32"); }
GPUVET_CHECK_F(Compute, compute, fp64, compute_spec) { test(kernels::Arithmetic::fp64, "FP64"); }

}  // namespace
}  // namespace gpuvet
