# shellcheck shell=bash
# Stand-ins for sbatch, srun, squeue and scancel, which play whole runs of `accept`. Source it after
# stub_slurm.sh. A job for one node starts at once, on this machine. A job for several nodes stays pending.
# Each job is a folder, jobs/ID. The ids count from 1.
mkdir -p jobs
export STUB_JOBS=$PWD/jobs

cat >bin/sbatch <<'END'
#!/bin/bash
id=1
until mkdir "$STUB_JOBS/$id" 2>/dev/null; do ((++id < 100)) || exit 1; done
job=$STUB_JOBS/$id
cat >"$job/script"
directive() { sed -n "s/^#SBATCH --$1=//p" "$job/script"; }
echo "$(directive nodelist)|$(directive job-name)" >"$job/title"
echo "$id"
if [[ $(directive nodes) != 1 ]]; then
  echo PENDING >"$job/states"
  exit
fi
echo RUNNING >"$job/states"
# The job holds the lock until it has ended.
exec 9>"$job/lock"
flock 9
export SLURM_JOB_ID=$id SLURMD_NODENAME=$(directive nodelist)
export SLURM_JOB_GPUS=0 SLURM_GPUS_ON_NODE=1 CUDA_VISIBLE_DEVICES=0
setsid --fork bash -c '
  bash "$0/script" 9>&- && state=COMPLETED || state=FAILED
  [[ ! -e $0/cancelled ]] || state=CANCELLED
  echo $state >>"$0/states"' "$job" </dev/null >"$(directive output)" 2>&1
END

cat >bin/srun <<'END'
#!/bin/bash
job=$STUB_JOBS/$SLURM_JOB_ID
while [[ $1 == --* ]]; do shift; done
"$@" &
echo $! >"$job/step"
[[ ! -e $job/cancelled ]] || kill $!
wait $!
status=$?
rm "$job/step"
((status == 0)) || echo "srun: error: $SLURMD_NODENAME: task 0: Exited with exit code $status" >&2
exit $status
END

cat >bin/squeue <<'END'
#!/bin/bash
for job in "$STUB_JOBS"/*; do
  [[ ! -s $job/states ]] || echo "${job##*/}|$(tail -n 1 "$job/states")|None|$(<"$job/title")"
done
END

# Unlike the real one, it returns only when the jobs have ended.
cat >bin/scancel <<'END'
#!/bin/bash
for id; do
  job=$STUB_JOBS/$id
  touch "$job/cancelled"
  [[ $(tail -n 1 "$job/states") != PENDING ]] || echo CANCELLED >>"$job/states"
  kill "$(cat "$job/step")"
  flock "$job/lock" true
done 2>/dev/null
END
chmod +x bin/*

# The states of all jobs so far, on one line.
job_states() { squeue | cut -d '|' -f 2 | xargs; }
