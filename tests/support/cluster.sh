# shellcheck shell=bash
# What the stories of the cluster tests are written with.
set -eE
trap 'echo "failed: $BASH_COMMAND" >&2; squeue --states=all >&2; sinfo --Node --format="%N %T %E" >&2; tail -n 20 ./*.log >&2' ERR

# record NAME COMMAND...: keeps the command's output and status for the test to look at.
record() {
  local status=0
  "${@:2}" >"$1.out" 2>"$1.err" || status=$?
  echo "$status" >"$1.status"
}

# Waits until a command succeeds.
await() {
  local deadline=$((SECONDS + 100))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

job_is() { [[ $(squeue --noheader --states=all --jobs="$1" --format=%T) =~ ^($2)$ ]]; }
job_is_over() { job_is "$1" 'COMPLETED|CANCELLED|FAILED|TIMEOUT'; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
# Slurm's marks for a node that a waiting job may get, or that has not answered yet, come and go by its own timers.
states_now() { sinfo --noheader --Node --partition=gpu --format='%N %T %E' | sed -E 's/^([^ ]+) planned/\1 idle/; s/^([^ ]+ [a-z]+)[*-]/\1/'; }
# A patrol leaves a node alone until it has answered after its resume.
node_is() { [[ $(states_now | grep "^$1 ") == "$1 $2 "* && $(sinfo --noheader --nodes="$1" --format=%T) != *idle\** ]]; }
no_job_is_completing() { [[ -z $(squeue --noheader --states=COMPLETING) && $(states_now) != *\ completing* ]]; }
node_states() { await no_job_is_completing && states_now; }

# Prints the id of a template's job.
submit() { gpuvet sbatch "$@" --account '' --partition gpu --submit | grep -o '[0-9]*$'; }
