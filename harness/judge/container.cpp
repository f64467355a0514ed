#include "harness/judge/container.hpp"

#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/driver.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/modes.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/runtimes.hpp"

namespace gpuvet {
namespace {

/// Such a container needs no GPU flag.
bool names_cdi_device(const Container& container) {
  return std::ranges::any_of(container.options,
                             [](const std::string& option) { return contains(option, "nvidia.com/"); });
}

Finding library_not_injected(const NodeView& node, const std::string& loader_message) {
  auto found = finding(codes::container_libraries_not_injected, "under {}: {}{}", option_of(node.mode),
                       loader_message, why_image_got_no_driver(node.seen.environment));
  if (node.mode == Mode::none) found.remedy = codes::container_stale_cdi.remedy;

  // --nvccli reads the variable from the host.
  const auto& wanted = node.host.environment.nvidia_capabilities;
  const auto capabilities = split_list(wanted);
  if (node.mode == Mode::nvccli && !capabilities.empty() &&
      (!has(capabilities, "compute") || !has(capabilities, "utility"))) {
    found.message += fmt::format(
        ". NVIDIA_DRIVER_CAPABILITIES is '{}', and --nvccli needs compute in it for libcuda, and utility for "
        "NVML",
        wanted);
    found.advising(Action::fix_job, "Unset NVIDIA_DRIVER_CAPABILITIES, or add compute,utility to it.");
  }
  return found;
}

}  // namespace

Judgement judge_container_runtime(const Container& container) {
  Judgement verdict;
  const auto& runtime = container.runtime;
  const auto& facts = runtime_facts(container.runtime_name);
  if (!container.scratch_trouble.empty()) {
    return verdict.add_problem(
        Problem::inconclusive(finding(codes::container_cannot_start,
                                      "no temporary folder can be filled: " + container.scratch_trouble)
                                  .advising(Action::fix_job, facts.no_temporary_folder)));
  }
  if (runtime.version.empty()) {
    auto unusable = finding(codes::container_cannot_start, runtime.error_text);
    if (runtime.path.empty()) unusable.remedy = facts.not_installed;
    return verdict.fail(unusable);
  }
  return verdict.note(fmt::format("{}, {}, at {}", runtime.version, runtime.install_mode, runtime.path));
}

Judgement judge_launch(Mode mode, const Container& container, const Launch& launch,
                       std::optional<Finding> cause_in_output) {
  Judgement verdict;
  verdict.measure({.name = "start_time", .value = launch.seconds, .unit = "s"});
  if (launch.started && launch.mode_used == mode) {
    verdict.note(launch.usage_line);
    if (type_of(mode).uses_container_cli && container.is_image_writable && !container.is_minimal_image)
      verdict.note("the image keeps the driver's links, and an empty file for each of its libraries");
    return verdict;
  }

  auto cause = std::move(cause_in_output)
                   .value_or(finding(codes::container_cannot_start,
                                     "the container had not started after {:.0f} s", launch.seconds));
  if (launch.started) {
    cause = finding(codes::container_modes_differ, "asked for {}, the runtime used {}", option_of(mode),
                    option_of(launch.mode_used))
                .advising(Action::fix_config, runtime_facts(container.runtime_name).other_mode_used);
  }
  if (cause.code == codes::container_cannot_start) cause.message += fmt::format(" (`{}`)", launch.usage_line);
  if (launch.is_optional)
    return verdict.warn(cause).skip(option_of(mode) + " is not available: " + cause.message);
  return verdict.add_problem(launch.started ? Problem::inconclusive(cause) : Problem::failure(cause));
}

Judgement judge_container_libraries(const NodeView& node, const Container& container,
                                    const std::optional<Finding>& cause_in_output,
                                    bool (*is_glibc_mismatch)(const std::string& loader_message)) {
  Judgement verdict;
  if (node.mode == Mode::none && !names_cdi_device(container)) {
    return verdict.fail(
        finding(codes::container_gpu_flag_missing,
                "without --nv or --nvccli the container gets none of the host's driver libraries"));
  }
  for (const auto& library : {node.seen.cuda.library, node.seen.nvml.library}) {
    if (!library.error.empty() && is_glibc_mismatch(library.error)) {
      verdict.fail(finding(codes::container_glibc_mismatch,
                           "the host's driver needs a newer C library than the image has: " + library.error));
    } else if (!library.error.empty()) {
      verdict.fail(cause_in_output.value_or(library_not_injected(node, library.error)));
    }
    verdict.note(library.path);
  }
  // An image's forward-compatibility library is a fair reason to differ, as long as it works.
  if (node.seen.cuda.library.works() && node.seen.cuda.version != node.host.cuda.version) {
    verdict.warn(finding(codes::container_modes_differ,
                         "the container uses {} for CUDA {}, and the host {} for CUDA {}",
                         node.seen.cuda.library.path, node.seen.cuda.version, node.host.cuda.library.path,
                         node.host.cuda.version));
  }
  return verdict;
}

Judgement judge_container_gpus(const NodeView& node) {
  Judgement verdict;
  const auto inside = owned_gpus(node.seen);
  const auto extra = without(inside, node.owned);
  const auto missing = without(node.owned, inside);
  if (!extra.empty()) {
    auto leak =
        finding(codes::visibility_more_than_allocated, "the container also sees {}", labels_of(extra));
    if (node.host.environment.mask && !node.seen.environment.mask) {
      leak.message += ": CUDA_VISIBLE_DEVICES was lost on the way in, as under " +
                      runtime_facts(node).what_drops_variables;
      leak.remedy = runtime_facts(node).mask_lost;
    }
    verdict.fail(leak);
  }
  if (!missing.empty())
    verdict.fail(
        finding(codes::visibility_fewer_than_allocated, "the container lacks " + labels_of(missing)));
  return verdict.note("the same as on the host: " + labels_of(inside));
}

Judgement judge_results_against_host(Mode mode, const std::vector<CheckResult>& earlier) {
  Judgement verdict;
  const auto on_host = filtered(earlier, [](const CheckResult& check) { return check.mode == Mode::host; });
  std::size_t compared = 0;
  std::vector<std::string> worse;
  for (const auto& check : earlier) {
    const auto* counterpart = find_by(on_host, check.name, &CheckResult::name);
    if (check.mode != mode || counterpart == nullptr || counterpart->status != Status::pass) continue;
    if (check.status == Status::pass || check.status == Status::fail) ++compared;
    if (check.status == Status::fail) worse.push_back(check.name);
  }
  if (!worse.empty()) {
    return verdict.fail(finding(codes::container_modes_differ,
                                "{} passed on the host and failed under {}, first {}",
                                counted(worse.size(), "check"), option_of(mode), worse.front()));
  }
  if (compared == 0) return verdict.skip("no check ran both here and on the host");
  return verdict.note(counted(compared, "check") + " passed both here and on the host");
}

}  // namespace gpuvet
