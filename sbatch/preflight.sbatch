#!/bin/bash
# How must a container be started on this node? For Apptainer, with --nv or --nvccli? The log has a line to paste.
# Fill in whatever stands in angle brackets, or let `gpuvet sbatch preflight` do it.
#SBATCH --job-name=gpuvet-preflight
#SBATCH --account=<ACCOUNT>
#SBATCH --partition=<PARTITION>
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=10
#SBATCH --no-requeue
#SBATCH --output=gpuvet-preflight-%j.log

gpuvet=gpuvet
modules=()
runtime=''
image=''
options=(--gpu-flag=auto)
out=gpuvet-preflight-$SLURM_JOB_ID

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

step "$gpuvet" run --level quick "${options[@]}" --out "$out"
status=$?
((status == 0)) || exit "$status"

# Pyxis mixes the job's variables with the image's in a way of its own, so its container is checked too.
if [[ -n $image && $runtime == enroot && $(srun --help) == *--container-image* ]]; then
  echo "== srun --container-image"
  program=$(realpath "$(command -v "$gpuvet")")
  step --container-image="$image" --container-mounts="${program%/bin/*}:/.gpuvet:ro" \
    "/.gpuvet/bin/${program##*/}" run --level quick
fi
