// Does the container start as asked, and is the node the same inside it?
#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/container_launch.hpp"
#include "harness/model/ownership.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

std::string flag_of(Mode mode) { return mode == Mode::none ? "no GPU flag" : fmt::format("--{}", mode); }

GPUVET_CHECK(container, runtime, .stage = Stage::container_runtime, .modes = Modes::containers) {
  if (const auto& trouble = situation().container.scratch_trouble; !trouble.empty()) {
    return report(Setback::doubt(
        finding("container.cannot-start", "no temporary folder can be filled: " + trouble)
            .advising(Action::fix_job,
                      "Point APPTAINER_TMPDIR, or else TMPDIR, at a writable folder with room.")));
  }
  const auto& runtime = situation().container.runtime;
  if (runtime.path.empty()) {
    return fail(finding("container.cannot-start", "neither apptainer nor singularity is on PATH")
                    .advising(Action::fix_config,
                              "Load the site's Apptainer or SingularityCE module, or install one."));
  }
  if (runtime.version.empty()) {
    return fail(finding("container.cannot-start",
                        fmt::format("`{} --version` failed: {}", runtime.path, runtime.complaint)));
  }
  note(fmt::format("{}, {}, at {}", runtime.version, runtime.is_setuid ? "setuid" : "in user namespaces",
                   runtime.path));
}

// The site's configuration can turn one flag into the other, so a container that starts proves too little.
GPUVET_CHECK(container, launch, .stage = Stage::container_launch, .modes = Modes::containers) {
  const auto& launch = situation().launch;
  const Mode mechanism = mechanism_in(launch.output);
  measure({.name = "start_time", .value = launch.seconds, .unit = "s"});
  if (launch.started && mechanism == mode()) return note(situation().container.usage_line(mode()));

  auto cause = diagnose_launch(launch.output);
  if (launch.started) {
    cause = finding("container.modes-differ",
                    fmt::format("asked for {}, the runtime used {}", flag_of(mode()), flag_of(mechanism)))
                .advising(
                    Action::fix_config,
                    "See `use nvidia-container-cli` and `always use nv` in the runtime's configuration, and "
                    "APPTAINER_NV and APPTAINER_NVCCLI in the environment.");
  } else if (!launch.exit_status) {
    cause = finding("container.cannot-start",
                    fmt::format("the container had not started after {:.0f} s", launch.seconds));
  }
  if (cause.code == "container.cannot-start")
    cause.message += fmt::format(" (`{}`)", situation().container.usage_line(mode()));
  if (launch.is_optional) {
    warn(cause);
    GTEST_SKIP() << flag_of(mode()) << " is not available: " << cause.message;
  }
  report(launch.started ? Setback::doubt(cause) : Setback::failure(cause));
}

GPUVET_CHECK(container, libraries, .stage = Stage::injection, .modes = Modes::containers) {
  if (mode() == Mode::none) {
    return fail(finding("container.gpu-flag-missing",
                        "without --nv or --nvccli the container gets none of the host's driver libraries"));
  }
  for (const auto& library : {seen().cuda.library, seen().nvml.library}) {
    if (is_glibc_mismatch(library.error)) {
      fail(finding("container.glibc-mismatch",
                   "the host's driver needs a newer C library than the image has: " + library.error));
    } else if (!library.error.empty()) {
      fail(finding("container.libraries-not-injected",
                   fmt::format("under {}: {}", flag_of(mode()), library.error)));
    }
    note(library.path);
  }
  // An image's forward-compatibility library is a fair reason to differ, as long as it works.
  if (seen().cuda.library.works() && seen().cuda.version != host().cuda.version) {
    warn(finding("container.modes-differ",
                 fmt::format("the container uses {} for CUDA {}, and the host {} for CUDA {}",
                             seen().cuda.library.path, seen().cuda.version, host().cuda.library.path,
                             host().cuda.version)));
  }
}

GPUVET_CHECK(container, gpus, .stage = Stage::visibility, .modes = Modes::containers) {
  const auto inside = owned_gpus(seen());
  const auto extra = without(inside, owned());
  const auto missing = without(owned(), inside);
  if (!extra.empty()) {
    auto leak = finding("visibility.more-than-allocated",
                        fmt::format("the container also sees {}", labels_of(extra)));
    if (host().environment.mask && !seen().environment.mask) {
      leak.message +=
          ": CUDA_VISIBLE_DEVICES was lost on the way in, as under --cleanenv, --containall or --compat";
      leak.remedy =
          "Hand the mask on with APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES (SINGULARITYENV_ "
          "for SingularityCE), "
          "and have Slurm enforce it with ConstrainDevices=yes.";
    }
    fail(leak);
  }
  if (!missing.empty())
    fail(finding("visibility.fewer-than-allocated", "the container lacks " + labels_of(missing)));
  note("the same as on the host: " + labels_of(inside));
}

GPUVET_CHECK(container, results, .stage = Stage::comparison, .modes = Modes::containers) {
  const auto on_host =
      those(situation().earlier, [](const CheckResult& check) { return check.mode == Mode::host; });
  std::size_t compared = 0;
  std::vector<std::string> worse;
  for (const auto& check : situation().earlier) {
    const auto* twin = find_by(on_host, check.name, &CheckResult::name);
    if (check.mode != mode() || twin == nullptr || twin->status != Status::pass) continue;
    if (check.status == Status::pass || check.status == Status::fail) ++compared;
    if (check.status == Status::fail) worse.push_back(check.name);
  }
  if (!worse.empty()) {
    return fail(finding("container.modes-differ",
                        fmt::format("{} passed on the host and failed under {}, first {}",
                                    counted(worse.size(), "check"), flag_of(mode()), worse.front())));
  }
  if (compared == 0) GTEST_SKIP() << "no check ran both here and on the host";
  note(counted(compared, "check") + " passed both here and on the host");
}

}  // namespace
}  // namespace gpuvet
