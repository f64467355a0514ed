#!/bin/bash
# One GPU, layer by layer: the first section that goes wrong names the layer at fault.
# Fill in whatever stands in angle brackets, or let `gpuvet sbatch sanity` do it.
#SBATCH --job-name=gpuvet-sanity
#SBATCH --account=<ACCOUNT>
#SBATCH --partition=<PARTITION>
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=10
#SBATCH --no-requeue
#SBATCH --output=gpuvet-sanity-%j.log

gpuvet=gpuvet
modules=()
runtime=''
image=''
runtime_args=()
options=()
out=gpuvet-sanity-$SLURM_JOB_ID

# Work runs as a job step, since `scancel --signal=INT` reaches only steps. srun kills its step when it gets
# SIGTERM, so it is moved out of this shell's process tree. The shell waits, since Slurm kills what outlives it.
exec 3>&1
step() {
  local status
  read -r status < <(setsid --fork sh -c 'srun --export=ALL --cpu-bind=none "$@" >&3; echo $?' sh "$@")
  return "${status:-3}"
}
trap : TERM
trap 'scancel --signal=INT "$SLURM_JOB_ID"' INT

if ((${#modules[@]} > 0)); then module load "${modules[@]}" || exit 2; fi

echo "== scheduler"
env | grep -E '^(SLURMD_NODENAME|SLURM_(JOB_(ID|PARTITION|GPUS)|GPUS_ON_NODE)|(CUDA|ROCR)_VISIBLE_DEVICES)=' | sort
scontrol show job -d "$SLURM_JOB_ID" | grep -E 'TRES=|CPU_IDs='

echo "== vendor tool"
amd_tool=$(command -v amd-smi || command -v rocm-smi)
if [[ -n $amd_tool ]] && ! timeout 60 nvidia-smi -L &>/dev/null && [[ ! -e /dev/nvidiactl ]]; then
  gpu_flag=--rocm
  if [[ $amd_tool == */amd-smi ]]; then timeout 60 amd-smi list; else timeout 60 rocm-smi; fi
  verdict=$?
  echo "${amd_tool##*/} exited with status $verdict"
  ((verdict == 0)) || verdict=1
else
  gpu_flag=--nv
  timeout 60 nvidia-smi -L && timeout 60 nvidia-smi
  echo "nvidia-smi exited with status $?"

  echo "== gpuvet"
  step "$gpuvet" run --level quick "${options[@]}" --out "$out"
  verdict=$?
  ((verdict < 128)) || exit "$verdict"
fi

echo "== pytorch"
probe='
import importlib.util, sys
if importlib.util.find_spec("torch") is None:
    print("PyTorch is not installed")
    sys.exit()
import torch
print("torch", torch.__version__, "cuda", torch.version.cuda, "hip", torch.version.hip)
print("torch.cuda.is_available():", torch.cuda.is_available())
print("device:", torch.cuda.get_device_name(0), "sum:", torch.ones(8, device="cuda").sum().item())
'
container=() launcher=()
if [[ -n $image && $runtime == podman ]]; then
  devices=(--device=/dev/kfd --device=/dev/dri)
  [[ $gpu_flag == --rocm ]] || read -ra devices < <("$gpuvet" allocated --cdi)
  if [[ $image == /* ]]; then runtime_args+=(--rootfs) image+=:O; fi
  container=(podman run --rm --entrypoint= --network=host --security-opt=label=disable "${devices[@]}"
    "${runtime_args[@]}" -- "$image")
elif [[ -n $image && $runtime == enroot && $(srun --help) == *--container-image* ]]; then
  container=(--container-image="$image") launcher=(step)
elif [[ -n $image && $runtime == enroot ]]; then
  container=(enroot start --env=CUDA_VISIBLE_DEVICES "${runtime_args[@]}" -- "$image")
elif [[ -n $image ]]; then
  container=("${runtime:-$(command -v apptainer || echo singularity)}" exec "$gpu_flag" "${runtime_args[@]}" "$image")
fi
# Only a shell that starts and finds no Python excuses this step. A container or a Python that cannot start fails it.
no_python=42
"${launcher[@]}" "${container[@]}" sh -c "command -v python3 || exit $no_python"
if (($? != no_python)); then
  step "${container[@]}" python3 -c "$probe"
  status=$?
  echo "The PyTorch probe exited with status $status"
  # Above 128 is a signal, but a container runtime that fails exits with 255.
  ((status < 128 || status == 255)) || exit "$status"
  ((status == 0)) || verdict=1
else
  echo "There is no Python, so PyTorch was not tried"
fi
exit "$verdict"
