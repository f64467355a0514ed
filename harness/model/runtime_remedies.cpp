#include "harness/model/runtime_remedies.hpp"

#include <array>

#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

struct RuntimeRemedy {
  std::string_view runtime;
  FindingType type;
  std::string_view remedy;
};

constexpr std::string_view enroots_variables =
    "Set NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=compute,utility in the image, or with "
    "`enroot start --env`. Under Pyxis, export both, and name them in --container-env.";

constexpr auto runtime_remedies = std::to_array<RuntimeRemedy>({
    {"apptainer", codes::container_gpu_flag_missing, "Add --nv or --nvccli to `apptainer exec`."},
    {"apptainer", codes::container_cannot_start,
     "Try the same launch by hand. Load the site's Apptainer module, and check that user namespaces or a "
     "setuid install are available."},
    {"apptainer", codes::container_glibc_mismatch,
     "Rebuild the image on a newer base. If only GL libraries complain, use --nvccli or take them out of "
     "nvliblist.conf."},

    {"podman", codes::container_gpu_flag_missing,
     "Add --device=nvidia.com/gpu=UUID to `podman run`, once for each GPU. In a job, `gpuvet allocated "
     "--cdi` prints these options."},
    {"podman", codes::container_libraries_not_injected,
     "Write Podman's CDI spec again with `nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml`. Check "
     "that it lists libcuda, and that the image holds no copy of its own."},
    {"podman", codes::container_cannot_start,
     "Try the same launch by hand, with --log-level=debug. `podman info` shows whether Podman itself works "
     "for this user."},
    {"podman", codes::container_modes_differ,
     "Compare the CDI spec, containers.conf and the image's own libraries with the host's."},
    {"podman", codes::container_image_missing, "Check the name against `podman images` on this node."},
    {"podman", codes::nccl_shm_exhausted,
     "Add --ipc=host or --shm-size=1g to `podman run`. Podman's own /dev/shm has only 64 MB."},
    {"podman", codes::visibility_fewer_than_allocated,
     "Name each GPU by its UUID in Podman's --device. Check the CDI spec with `gpuvet audit`."},
    {"podman", codes::visibility_more_than_allocated,
     "Name only the job's GPUs in Podman's --device, as `gpuvet allocated --cdi` does. Run Podman as an "
     "ordinary user, since root's containers leave the job's cgroup."},
    {"podman", codes::teardown_signal_ignored,
     "Add --init to `podman run`. Without it the program is PID 1, which gets only the signals that it has a "
     "handler for. Make every wrapper `exec` the program."},

    {"enroot", codes::container_gpu_flag_missing, enroots_variables},
    {"enroot", codes::container_libraries_not_injected, enroots_variables},
    {"enroot", codes::container_nvccli_missing,
     "Install libnvidia-container-tools on the node. Enroot needs it to give a container the driver."},
    {"enroot", codes::container_cannot_start,
     "Try `enroot start` by hand on this node. Check that you can write to the folders in enroot.conf, and "
     "that user namespaces are allowed."},
    {"enroot", codes::container_modes_differ,
     "Compare Enroot's hooks, and the image's own variables and libraries, with the host's."},

    {"docker", codes::container_gpu_flag_missing, "Add --gpus to `docker run`."},
    {"docker", codes::container_cannot_start,
     "Try the same launch by hand, and read the log of the container engine with `journalctl`."},
    {"docker", codes::nccl_shm_exhausted,
     "Add --ipc=host or --shm-size=1g to `docker run`. Docker's own /dev/shm has only 64 MB."},
    {"docker", codes::visibility_more_than_allocated,
     R"sh(Start it with `docker run --gpus "\"device=$(gpuvet allocated --uuids)\""`.)sh"},
});

}  // namespace

std::optional<std::string> remedy_under(std::string_view runtime, std::string_view code) {
  for (const auto& entry : runtime_remedies) {
    if (entry.runtime == runtime && entry.type == code) return std::string{entry.remedy};
  }
  return std::nullopt;
}

void fit_remedy_to(std::string_view runtime, Finding& found) {
  if (const auto remedy = remedy_under(runtime, found.code);
      remedy && found.remedy == finding_type(found.code).remedy)
    found.remedy = *remedy;
}

}  // namespace gpuvet
