// Every finding that gpuvet can give: its name in C++, its code, its action, what it means and its remedy.
// catalogue.hpp and catalogue.cpp include this list, each with its own GPUVET_FINDING.

GPUVET_FINDING(
    scheduler_nodes_unavailable, "scheduler.nodes-unavailable", resume,
    "The job waits for nodes that are down, drained or reserved.",
    "Read each node's reason with `sinfo -R`, fix it, then `scontrol update NodeName=NODE State=RESUME`.")
GPUVET_FINDING(scheduler_request_rejected, "scheduler.request-rejected", fix_job,
               "Slurm refused the request, or no node can ever satisfy it.",
               "Compare the GPU type, counts, account and partition with `sinfo -o '%P %G %c %m'` and your "
               "associations.")
GPUVET_FINDING(scheduler_no_gpu_allocated, "scheduler.no-gpu-allocated", fix_job,
               "The job was given no GPU. A GPU partition alone does not grant one.",
               "Ask for GPUs with --gres=gpu:N or --gpus=N.")
GPUVET_FINDING(
    scheduler_gres_socket_mismatch, "scheduler.gres-socket-mismatch", fix_config,
    "A GPU's cores do not follow the node's socket boundaries, so Slurm 24.11 and later drain the node.",
    "Give whole sockets in Cores= with AutoDetect=off, or set SlurmdParameters=numa_node_as_socket. With "
    "reserved cores, upgrade to 24.11.5 (cgroup v2) or 25.05 (cgroup v1).")
GPUVET_FINDING(
    scheduler_gres_count_low, "scheduler.gres-count-low", fix_config,
    "slurmd found fewer GPUs than slurm.conf promises.",
    "Compare `slurmd -G` with `nvidia-smi -L`. Restore the missing GPU or MIG instance, or correct Gres=.")
GPUVET_FINDING(scheduler_gres_misconfigured, "scheduler.gres-misconfigured", fix_config,
               "gres.conf and slurm.conf disagree with each other or with the node.",
               "Make the types, counts and files match `slurmd -G`, then restart slurmd.")
GPUVET_FINDING(scheduler_setting_refused, "scheduler.setting-refused", fix_config,
               "One of Slurm's files has a key with which this version of Slurm does not start.",
               "Correct the key or remove it, on every node. Slurm's release notes name what replaces it.")
GPUVET_FINDING(scheduler_devices_unconstrained, "scheduler.devices-unconstrained", fix_config,
               "Only CUDA_VISIBLE_DEVICES keeps a job from the GPUs of other jobs.",
               "Set TaskPlugin=task/cgroup in slurm.conf and ConstrainDevices=yes in cgroup.conf.")
GPUVET_FINDING(
    scheduler_kill_task_failed, "scheduler.kill-task-failed", reboot,
    "A job's process outlived SIGKILL for longer than UnkillableStepTimeout, and Slurm drained the node.",
    "Look for processes in state D. Reboot if one remains; if they did end, raise UnkillableStepTimeout and "
    "resume the node.")
GPUVET_FINDING(scheduler_prolog_failed, "scheduler.prolog-failed", resume,
               "The prolog failed, so Slurm drained the node and requeued the job.",
               "Find the script's error in the slurmd log, fix it and resume the node.")
GPUVET_FINDING(scheduler_epilog_failed, "scheduler.epilog-failed", resume,
               "The epilog failed or timed out, so Slurm drained the node.",
               "Find the script's error in the slurmd log, fix it and resume the node.")
GPUVET_FINDING(scheduler_hook_missing, "scheduler.hook-missing", fix_config,
               "slurm.conf names a hook of gpuvet that does not run.",
               "Install gpuvet on every node that reads this slurm.conf, or correct the line.")
GPUVET_FINDING(
    scheduler_hook_outdated, "scheduler.hook-outdated", fix_config,
    "slurm.conf names a hook from an older gpuvet.",
    "Name this gpuvet's own script in slurm.conf. If you changed a copy, copy the script again and "
    "fill in your settings.")
GPUVET_FINDING(scheduler_plugin_failed, "scheduler.plugin-failed", fix_config,
               "One of Slurm's plugins, or a SPANK plugin, could not be loaded or failed.",
               "Read the lines before this one in slurmd's log. Install the plugin's package or library, or "
               "build the plugin "
               "again for this version of Slurm.")
GPUVET_FINDING(
    scheduler_low_memory, "scheduler.low-memory", fix_config,
    "A node has less memory, or less of something else, than slurm.conf promises, so Slurm drains it.",
    "Compare `slurmd -C` on the node with RealMemory in slurm.conf. Lower RealMemory, or look for a failed "
    "memory module. Then resume the node.")
GPUVET_FINDING(scheduler_time_limit, "scheduler.time-limit", fix_job,
               "Slurm ended the job at its time limit.",
               "Raise --time, or write a checkpoint when --signal announces the limit.")
GPUVET_FINDING(scheduler_out_of_memory, "scheduler.out-of-memory", fix_job,
               "The job used more host memory than it asked for, and the kernel killed a process.",
               "Raise --mem, or use fewer or smaller loader processes.")

GPUVET_FINDING(container_image_missing, "container.image-missing", fix_job,
               "The image does not exist or cannot be read on this node.",
               "Check the path, its permissions, and that this node mounts its file system.")
GPUVET_FINDING(
    container_image_pull, "container.image-pull", fix_job,
    "The image could not be fetched from its registry.",
    "Check the image's name and tag, your login for the registry, and that this node can reach it.")
GPUVET_FINDING(
    container_hook_failed, "container.hook-failed", fix_config,
    "A hook that prepares the container for the GPUs failed.",
    "Read the hook's own message, which comes first. Check that the NVIDIA Container Toolkit is installed "
    "and current on this node.")
GPUVET_FINDING(
    container_stale_cdi, "container.stale-cdi", fix_config,
    "A CDI spec names a file or a GPU that the node does not have, as after a driver upgrade.",
    "Write the spec again with `nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml`, and remove older "
    "ones from /etc/cdi. Enable nvidia-cdi-refresh.service, so that this follows each upgrade.")
GPUVET_FINDING(container_gpu_flag_missing, "container.gpu-flag-missing", fix_job,
               "The container was started without a GPU flag, so it has no driver libraries.",
               "Give the container the GPUs, with its runtime's option for that: --nv, --gpus or --device.")
GPUVET_FINDING(container_run_instead_of_exec, "container.run-instead-of-exec", fix_job,
               "`run` handed the command to the image's runscript as arguments.", "Use `apptainer exec`.")
GPUVET_FINDING(
    container_nvccli_missing, "container.nvccli-missing", fix_config,
    "--nvccli needs nvidia-container-cli, and the runtime cannot find it.",
    "Use --nv, or install libnvidia-container-tools. SingularityCE also needs `nvidia-container-cli path` "
    "in singularity.conf.")
GPUVET_FINDING(
    container_nvccli_refused, "container.nvccli-refused", fix_config,
    "The runtime's install mode or the image's permissions rule out --nvccli. The GPUs are not at fault.",
    "Use --nv. For --nvccli, Apptainer needs --userns and an image whose /usr/bin you can write; "
    "SingularityCE needs a setuid install.")
GPUVET_FINDING(container_glibc_mismatch, "container.glibc-mismatch", fix_job,
               "The image's C library is older than a program or library bound into it needs.",
               "Rebuild the image on a newer base.")
GPUVET_FINDING(
    container_libraries_not_injected, "container.libraries-not-injected", fix_config,
    "The GPU flag was given, but the host's driver libraries are missing or hidden in the container.",
    "Check that `ldconfig -p` on the host lists libcuda.so.1 and libnvidia-ml.so.1, and that the image "
    "holds no copy of its own.")
GPUVET_FINDING(container_cannot_start, "container.cannot-start", fix_config,
               "The container runtime is missing, or could not start the container.",
               "Try the same launch by hand, and read the runtime's own error.")
GPUVET_FINDING(
    container_modes_differ, "container.modes-differ", fix_config,
    "A container mode is not what its flag asks for, or behaves differently from the host.",
    "Use a mode that passes. Compare apptainer.conf, nvliblist.conf and the image's own libraries with the "
    "host's.")
GPUVET_FINDING(
    container_rdma_missing, "container.rdma-missing", fix_config,
    "The container cannot use the host's network adapters, so NCCL falls back to sockets between nodes.",
    "Install rdma-core's libraries and providers in the image, and bind /dev/infiniband.")
GPUVET_FINDING(container_nvidia_runtime_without_driver, "container.nvidia-runtime-without-driver", fix_config,
               "NVIDIA's runtime is the default for containers on a node without a driver.",
               "Make runc the default runtime on nodes without GPUs, and restart containerd or Docker.")

GPUVET_FINDING(
    driver_not_loaded, "driver.not-loaded", reboot,
    "The node has NVIDIA GPUs, but the kernel module is not loaded or the driver is not fully installed.",
    "Run `modprobe nvidia` and read `dmesg`. After a kernel update, rebuild the module and reboot; check "
    "that nouveau is blocked.")
GPUVET_FINDING(
    driver_version_mismatch, "driver.version-mismatch", reboot,
    "The driver's libraries and the loaded kernel module are different versions.",
    "Reboot, so that the installed module is loaded. If the library is a cuda-compat copy, take it off the "
    "library path.")
GPUVET_FINDING(driver_too_old, "driver.too-old", fix_config,
               "The driver is older than the program's CUDA version needs.",
               "Upgrade the driver (525 for CUDA 12, 580 for CUDA 13), or use a build for an older CUDA.")
GPUVET_FINDING(driver_stub_library, "driver.stub-library", fix_job,
               "The toolkit's link-time stub was loaded in place of the driver's library.",
               "Take the stubs folder out of LD_LIBRARY_PATH and the loader's configuration.")
GPUVET_FINDING(driver_uvm_missing, "driver.uvm-missing", fix_config,
               "CUDA needs the nvidia_uvm module and /dev/nvidia-uvm. nvidia-smi works without them.",
               "Run `nvidia-modprobe -u -c 0` on the host, and load nvidia_uvm at boot.")
GPUVET_FINDING(
    driver_fabric_manager, "driver.fabric-manager", fix_config,
    "Fabric Manager has not set up the NVSwitch fabric.",
    "Run `systemctl restart nvidia-fabricmanager` and read its log. Its version must equal the driver's.")
GPUVET_FINDING(
    driver_persistence_off, "driver.persistence-off", fix_config,
    "Persistence mode is off, so jobs start slowly and the driver forgets ECC errors between jobs.",
    "Run `systemctl enable --now nvidia-persistenced`, and check that the daemon starts with "
    "--persistence-mode.")

GPUVET_FINDING(
    visibility_no_device, "visibility.no-device", fix_job, "CUDA sees no GPU.",
    "Check that this is a GPU node, that the job asked for GPUs, and what CUDA_VISIBLE_DEVICES holds.")
GPUVET_FINDING(visibility_more_than_allocated, "visibility.more-than-allocated", fix_job,
               "CUDA sees GPUs that the job was not given.",
               "Keep CUDA_VISIBLE_DEVICES intact on the way to the program, and have Slurm enforce it with "
               "ConstrainDevices=yes.")
GPUVET_FINDING(
    visibility_fewer_than_allocated, "visibility.fewer-than-allocated", fix_job,
    "CUDA sees fewer GPUs than the job was given or asked for.",
    "Compare CUDA_VISIBLE_DEVICES with `nvidia-smi -L`. Indices restart at 0 inside a device cgroup, so "
    "prefer UUIDs.")
GPUVET_FINDING(
    visibility_access_lost, "visibility.access-lost", fix_config,
    "The GPUs' device files cannot be opened from here.",
    "Check the permissions of /dev/nvidia* and the device cgroup. Restart a container that lost its GPUs to "
    "a systemd reload.")

GPUVET_FINDING(
    hardware_gpu_missing, "hardware.gpu-missing", repair,
    "A GPU is absent from the PCI bus, or is on the bus but unknown to the driver.",
    "Drain the node and read `dmesg` for NVRM and PCI errors. Power-cycle it; if the GPU stays away, reseat "
    "or replace it.")
GPUVET_FINDING(
    hardware_fallen_off_bus, "hardware.fallen-off-bus", reboot,
    "A GPU no longer answers on the PCI bus (Xid 79).",
    "Drain and power-cycle the node. If it happens again, check the GPU's power, cooling and seating.")
GPUVET_FINDING(
    hardware_ecc_uncorrectable, "hardware.ecc-uncorrectable", reset,
    "GPU memory had an error that ECC could not correct.",
    "Drain the node and reset the GPU with `nvidia-smi -r`, so that the row is remapped. Replace the GPU if "
    "errors recur.")
GPUVET_FINDING(hardware_row_remap, "hardware.row-remap", reset,
               "A memory row awaits remapping, or remapping has failed.",
               "Reset the GPU for a pending remap. Replace it after a failed one.")
GPUVET_FINDING(
    hardware_gsp_timeout, "hardware.gsp-timeout", reset,
    "The GPU's system processor stopped answering the driver (Xid 119 or 120).",
    "Reset the GPU or reboot. If it recurs, update the driver and send nvidia-bug-report.sh's output to the "
    "vendor.")
GPUVET_FINDING(hardware_reset_required, "hardware.reset-required", reset,
               "The driver asks for this GPU to be reset.",
               "Drain the node and run `nvidia-smi -r`, or reboot.")
GPUVET_FINDING(
    hardware_nvlink, "hardware.nvlink", reset, "An NVLink is down or reports errors.",
    "Drain the node and reset the GPUs. If `nvidia-smi nvlink -s` still shows the link inactive, reseat the "
    "bridge or have the board serviced.")
GPUVET_FINDING(hardware_pcie, "hardware.pcie", repair,
               "A PCIe link of a GPU, a switch or a network adapter is narrow, is slow or has errors.",
               "Drain the node, then reseat the card and its riser.")
GPUVET_FINDING(hardware_throttled, "hardware.throttled", repair,
               "Heat or the power supply is slowing a GPU down.",
               "Check airflow, fans, heat sink and power cables.")
GPUVET_FINDING(
    hardware_hot, "hardware.hot", fix_config,
    "Under load, a node's GPU runs much hotter than those of identical nodes.",
    "Watch its temperature and its speed. Compare the node's inlet temperature and fans with those of "
    "its neighbours.")
GPUVET_FINDING(hardware_power_limit, "hardware.power-limit", fix_config,
               "A GPU's power limit is below its default, so heavy jobs run more slowly.",
               "If that is not the site's policy, restore the default with `nvidia-smi -i GPU -pl WATTS`.")
GPUVET_FINDING(
    hardware_inforom, "hardware.inforom", repair,
    "A GPU's InfoROM is corrupt. It holds the ECC counts and the list of bad memory.",
    "Drain and power-cycle the node. If `nvidia-smi` still warns of the InfoROM, have the vendor reflash or "
    "replace the GPU.")
GPUVET_FINDING(hardware_memory, "hardware.memory", repair,
               "GPU memory returned something other than what was written.",
               "Drain the node, repeat the run with the same seed in `gpuvet run --seed N`, and replace the "
               "GPU if it fails again.")
GPUVET_FINDING(hardware_compute, "hardware.compute", repair, "A GPU computed a wrong answer.",
               "Drain the node, repeat the run with the same seed in `gpuvet run --seed N`, and replace the "
               "GPU if it fails again.")
GPUVET_FINDING(hardware_ecc_corrected, "hardware.ecc-corrected", repair,
               "ECC has to correct the GPU's memory again and again.",
               "Drain the node, reset the GPU so that the driver can remap the row, and test again. Replace "
               "the GPU if the count still rises.")
GPUVET_FINDING(
    hardware_clock_low, "hardware.clock-low", fix_config,
    "Under load, the GPU's clock stays far below its highest, with neither heat nor power as the reason.",
    "Undo a locked clock with `nvidia-smi --reset-gpu-clocks` and `nvidia-smi --reset-applications-clocks`. "
    "If the clock stays low, reset the GPU.")
GPUVET_FINDING(hardware_xid, "hardware.xid", reset,
               "The driver logged an Xid that points at the GPU rather than the application.",
               "Look the number up in NVIDIA's Xid catalogue. Reset the GPU and test it again.")
GPUVET_FINDING(hardware_node_failed, "hardware.node-failed", repair,
               "The node went down or rebooted under load.",
               "Read the BMC's event log, and the kernel's log of the boot before. Check the power supplies "
               "and the cooling. Then test it with `gpuvet retest --burn-in`, or with `gpuvet accept "
               "--retry-failed --burn-in`. Only a whole burn-in closes this fault.")

GPUVET_FINDING(network_adapter_missing, "network.adapter-missing", repair,
               "A network adapter that should carry jobs is gone, has no RDMA device, or is left out.",
               "Drain the node and read `dmesg` for the adapter's errors. Power-cycle it; if the adapter "
               "stays away, reseat or replace it.")
GPUVET_FINDING(network_adapter_hang, "network.adapter-hang", reboot, "A network adapter does not answer.",
               "Drain the node and read `dmesg` for the adapter's firmware errors. Reboot, and replace the "
               "adapter if it hangs again.")
GPUVET_FINDING(network_port_down, "network.port-down", repair,
               "A network port that should carry jobs is not active.",
               "Drain the node. Reseat the cable at both ends, and check the switch's port. `mlxlink -d "
               "ADAPTER` tells why a link is down.")
GPUVET_FINDING(network_port_slow, "network.port-slow", repair,
               "A network port's link has a lower rate than it should.",
               "Drain the node. Clean and reseat the cable, or replace it. Check the rate that the switch's "
               "port allows.")
GPUVET_FINDING(network_link_errors, "network.link-errors", repair,
               "A network port's error counters are growing.",
               "Drain the node. Clean and reseat the cable, or replace it. `mlxlink -d ADAPTER -c` shows the "
               "link's error rate.")
GPUVET_FINDING(network_corruption, "network.corruption", repair,
               "Data that a network adapter wrote arrived wrong, or not at all.",
               "Drain the node, repeat the run with the same seed in `gpuvet run --seed N`, and replace the "
               "adapter if it fails again.")
GPUVET_FINDING(
    network_no_rdma, "network.no-rdma", fix_config,
    "The node has RDMA adapters, but programs cannot use them, or NCCL uses sockets.",
    "Check that `ibv_devices` lists the adapters where the job runs. Look for NCCL_IB_DISABLE, NCCL_IB_HCA "
    "and NCCL_NET in the environment and in /etc/nccl.conf. EFA and Slingshot need the plugin aws-ofi-nccl.")
GPUVET_FINDING(network_gpudirect_off, "network.gpudirect-off", fix_config,
               "Data between a GPU and its network adapter does not take the direct way, so jobs over "
               "several nodes are slow.",
               "Run `modprobe nvidia_peermem`, or install the open kernel module, which has DMA-BUF. Check "
               "NCCL_NET_GDR_LEVEL, ACS and the IOMMU.")
GPUVET_FINDING(network_plugin_failed, "network.plugin-failed", fix_config,
               "NCCL's network plugin, libfabric or UCX failed.",
               "Run `fi_info` where the job runs, and the job with FI_LOG_LEVEL=warn. Check that the plugin, "
               "libfabric and "
               "the adapter's driver fit each other, and that GPUDirect's kernel module is loaded.")
GPUVET_FINDING(network_firmware_differs, "network.firmware-differs", fix_config,
               "Network adapters of one model have different firmware.",
               "Bring them to one version, as with `mlxfwmanager`.")
GPUVET_FINDING(network_switch, "network.switch", fix_config,
               "Traffic through a switch or its uplinks is slow or fails, and its nodes are not the cause.",
               "Check the state, the rate and the error counters of the switch's ports, as with `iblinkinfo` "
               "and `ibdiagnet`. Leave its nodes in service.")

GPUVET_FINDING(
    host_acs, "host.acs", fix_config,
    "ACS on a PCIe switch sends data between its devices through the CPU. That slows or hangs GPUDirect.",
    "Turn ACS off in the BIOS, or at each boot on the named ports alone: `setpci -s ADDRESS ECAP_ACS+6.w=0`. "
    "Leave it on if the node runs virtual machines.")
GPUVET_FINDING(
    host_iommu, "host.iommu", fix_config,
    "The IOMMU translates addresses between devices under one PCIe switch. That slows or hangs GPUDirect.",
    "Add iommu=pt (on Arm, iommu.passthrough=1) to the kernel's command line, and reboot.")
GPUVET_FINDING(host_memlock, "host.memlock", fix_config, "The limit on locked memory is too low for RDMA.",
               "Set memlock to unlimited in /etc/security/limits.conf, and log in again. For Docker, add "
               "`--ulimit memlock=-1`.")
GPUVET_FINDING(host_clique, "host.clique", fix_config,
               "The GPUs of one node are not all in one NVLink clique, so NCCL leaves multi-node NVLink "
               "unused for some.",
               "Compare ClusterUUID and CliqueId in `nvidia-smi -q` with the rack's NVLink partitions. Reset "
               "the GPUs after a change.")
GPUVET_FINDING(host_requirement, "host.requirement", fix_config,
               "The node does not have what the site file asks for.",
               "Give the node that version or setting, or correct its [[node]] table in the site file.")
GPUVET_FINDING(host_storage, "host.storage", fix_config,
               "A file system is full, over its quota, or does not answer.",
               "Look at the path in the message with `df -h`, `df -i` and your site's quota command.")
GPUVET_FINDING(
    host_imex, "host.imex", fix_config,
    "NVLink reaches other nodes, but there is no IMEX channel through which to share memory with them.",
    "Set SwitchType=switch/nvidia_imex in slurm.conf, or load the nvidia module with "
    "NVreg_CreateImexChannel0=1. Check the service with `nvidia-imex-ctl -N`.")

GPUVET_FINDING(peer_unavailable, "peer.unavailable", reset,
               "Two GPUs that NVLink connects cannot access each other's memory.",
               "Check Fabric Manager and `nvidia-smi topo -p2p n`, then reset the GPUs.")
GPUVET_FINDING(
    peer_corruption, "peer.corruption", repair,
    "Data sent from one GPU to another arrived wrong, or not at all.",
    "Drain the node. Over PCIe, turn off the IOMMU's translation and ACS; over NVLink, reset the GPUs and "
    "have the board serviced if it recurs.")

GPUVET_FINDING(runtime_no_kernel_image, "runtime.no-kernel-image", fix_job,
               "The program holds no code that this GPU and driver can run.",
               "Use a build for this GPU's architecture, made with a toolkit that the driver supports.")
GPUVET_FINDING(
    runtime_device_busy, "runtime.device-busy", fix_job,
    "Someone else is using the GPU, or its compute mode forbids a context.",
    "Wait for the other process, or choose a free GPU. `nvidia-smi` shows the processes and the compute "
    "mode.")
GPUVET_FINDING(runtime_out_of_memory, "runtime.out-of-memory", fix_job, "GPU memory ran out.",
               "Use less memory, or see with `nvidia-smi` who else holds some.")
GPUVET_FINDING(
    runtime_limit_too_low, "runtime.limit-too-low", fix_job,
    "Too few more files may be opened, or threads started, for a GPU job.",
    "Raise `ulimit -n` or `ulimit -u`, or the cgroup's pids.max. Slurm hands a login's limits on to its "
    "jobs.")
GPUVET_FINDING(runtime_port_in_use, "runtime.port-in-use", fix_job,
               "The port for the ranks' rendezvous is taken.",
               "Choose another MASTER_PORT, such as one made from the job's id. `ss -ltnp` shows who holds "
               "the port; it may be "
               "an earlier run of yours.")
GPUVET_FINDING(
    runtime_library_mismatch, "runtime.library-mismatch", fix_job,
    "A library or a Python module that the program needs is missing, or has the wrong version.",
    "Install that library in the version that the program was built for. Take other copies of CUDA out of "
    "LD_LIBRARY_PATH. The node is not at fault.")
GPUVET_FINDING(runtime_application_fault, "runtime.application-fault", fix_job,
               "A kernel made an illegal access or failed an assertion.",
               "Run the program under compute-sanitizer.")
GPUVET_FINDING(
    runtime_hang, "runtime.hang", reset, "Work on a GPU, or a call into the driver, did not finish in time.",
    "Read `dmesg` for Xids and reset the GPU; reboot if a process is stuck in state D. On a heavily loaded "
    "node, first try a longer limit, as with `gpuvet run --timeout 120`.")
GPUVET_FINDING(runtime_program_error, "runtime.program-error", fix_job,
               "The program stopped on an error of its own. The node is not at fault.",
               "Read the line at which it failed, and correct the program or its input.")
GPUVET_FINDING(
    runtime_crash, "runtime.crash", reset,
    "The driver crashed or reported a fatal error during work that is known to be sound.",
    "Read `dmesg` for Xids, reset the GPU and test again. If it recurs, reinstall the driver or replace the "
    "GPU.")

GPUVET_FINDING(nccl_wrong_result, "nccl.wrong-result", repair, "An all-reduce gave a wrong sum.",
               "Drain the node and repeat the run with the same seed in `gpuvet run --seed N`. If another "
               "NCCL version fails too, have the GPU serviced.")
GPUVET_FINDING(
    nccl_slow_transport, "nccl.slow-transport", fix_config,
    "NCCL moves data through shared memory, PCIe or sockets although a faster path exists.",
    "Look for NCCL_P2P_DISABLE or NCCL_P2P_LEVEL in the environment, ~/.nccl.conf and /etc/nccl.conf, and "
    "check that /sys and /dev/shm are shared with the container.")
GPUVET_FINDING(nccl_shm_exhausted, "nccl.shm-exhausted", fix_config,
               "NCCL could not get the shared memory that it needs.",
               "Give /dev/shm at least 1 GB, and remove nccl-* files that ended jobs left there.")
GPUVET_FINDING(
    nccl_memlock_limit, "nccl.memlock-limit", fix_config, "The locked-memory limit is too low for NCCL.",
    "Set memlock to unlimited for slurmd and for logins, and add PropagateResourceLimitsExcept=MEMLOCK to "
    "slurm.conf.")
GPUVET_FINDING(nccl_duplicate_gpu, "nccl.duplicate-gpu", fix_job, "Two ranks chose the same GPU.",
               "Select the GPU by local rank, and start no more ranks on a node than it has GPUs.")
GPUVET_FINDING(nccl_network, "nccl.network", fix_config, "NCCL's ranks cannot reach each other.",
               "Set NCCL_SOCKET_IFNAME to an interface that all ranks share, and check routes and firewalls.")
GPUVET_FINDING(
    nccl_nvls, "nccl.nvls", fix_config,
    "NCCL could not set up NVLink SHARP, which needs the NVSwitch fabric's multicast memory.",
    "Stop all GPU work, then run `systemctl restart nvidia-fabricmanager` and read its log. Until then, "
    "NCCL_NVLS_ENABLE=0 lets jobs run.")
GPUVET_FINDING(
    nccl_timeout, "nccl.timeout", reset, "A collective, or NCCL's start-up, did not finish in time.",
    "Read `dmesg` for Xids and reset the GPUs. On PCIe nodes check ACS and the IOMMU. On a heavily loaded "
    "node, first try a longer limit, as with `gpuvet run --timeout 120`.")
GPUVET_FINDING(nccl_library_unusable, "nccl.library-unusable", fix_job,
               "This NCCL cannot run with this driver, GPU or C library. The node is not at fault.",
               "Use an NCCL built for the driver's CUDA version and this GPU.")
GPUVET_FINDING(nccl_rank_behind, "nccl.rank-behind", fix_job,
               "A rank has started fewer collectives than the others, which wait for it.",
               "See what that process does, as with `py-spy dump --pid PID` or `gdb -p PID`. Every rank must "
               "call the same collectives in the same order.")
GPUVET_FINDING(
    nccl_rank_unresponsive, "nccl.rank-unresponsive", fix_job,
    "A rank does not answer NCCL's RAS service, and the job does not advance.",
    "Look at that process on its node. It may be stopped, dead, or stuck in the driver or in a file system.")

GPUVET_FINDING(
    teardown_leftover_process, "teardown.leftover-process", reset,
    "A process of a job that has ended still holds a GPU.",
    "End that process by its PID, never by name. Use ProctrackType=proctrack/cgroup, so that Slurm ends all "
    "of a job's processes.")
GPUVET_FINDING(
    teardown_memory_not_released, "teardown.memory-not-released", reset,
    "GPU memory stayed in use after its process had gone.",
    "Look for holders with `fuser -v /dev/nvidia*`. If there is none, drain the node and reset the GPU.")
GPUVET_FINDING(teardown_shm_left, "teardown.shm-left", fix_config,
               "Shared memory segments outlived the processes that made them.",
               "Remove nccl-* from /dev/shm in the epilog, or give each job its own /dev/shm with "
               "job_container/tmpfs.")
GPUVET_FINDING(teardown_signal_ignored, "teardown.signal-ignored", fix_job,
               "A signal did not reach the program's handler, so a cancelled job could not clean up.",
               "Make every wrapper between the scheduler and the program `exec` it or forward signals.")

GPUVET_FINDING(performance_memory_bandwidth, "performance.memory-bandwidth", repair,
               "A GPU's memory is slower than expected.",
               "Check its clocks and temperature, reset it, and replace it if it stays slow.")
GPUVET_FINDING(performance_peer_bandwidth, "performance.peer-bandwidth", repair,
               "Copies between two GPUs are slower than expected.",
               "Check the pair's NVLinks, or ACS and the link width on PCIe.")
GPUVET_FINDING(performance_host_bandwidth, "performance.host-bandwidth", repair,
               "Copies between the host and a GPU are slower than expected.",
               "Check the PCIe link's width and generation, and the job's NUMA placement.")
GPUVET_FINDING(
    performance_nccl_bandwidth, "performance.nccl-bandwidth", repair, "Collectives are slower than expected.",
    "Check the transport that NCCL chose, the NVLinks and, between nodes, the network adapters and cables.")
GPUVET_FINDING(
    performance_adapter_bandwidth, "performance.adapter-bandwidth", repair,
    "A network adapter, or its cable, carries less than expected.",
    "Check the adapter's PCIe link, temperature and firmware, and its cable. Replace it if it stays slow.")
GPUVET_FINDING(performance_compute, "performance.compute", repair,
               "A GPU computes more slowly than expected.",
               "Check its clocks, power limit and temperature under load.")
GPUVET_FINDING(performance_straggler, "performance.straggler", fix_job,
               "A GPU's clock or use stands apart from that of the job's other GPUs.",
               "If all ranks should have the same work, watch that GPU's clock and temperature, and its "
               "rank's input. A pipeline is uneven by design.")

GPUVET_FINDING(framework_cpu_only_build, "framework.cpu-only-build", fix_job,
               "The installed PyTorch was built without CUDA.",
               "Install a CUDA build of PyTorch. The node is not at fault.")
GPUVET_FINDING(
    framework_no_device, "framework.no-device", fix_job, "PyTorch does not see the GPUs that CUDA sees.",
    "Check that PyTorch's CUDA version suits the driver, and that nothing changes CUDA_VISIBLE_DEVICES as "
    "Python starts.")
GPUVET_FINDING(site_command, "site.command", fix_config, "One of the site file's commands failed.",
               "Run the command of that [[check]] table on the node, and fix what it reports.")
