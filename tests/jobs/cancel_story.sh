# shellcheck shell=bash
# Cancels one job of each layout, all at once. Each NAME leaves NAME.result, which says what became of it.

cat >program <<'END'
#!/usr/bin/perl
# It notes each signal, cleans up until the file NAME.hold is gone, and then reports success.
my ($name, $signal) = (@ARGV, 'INT');
sub note { open my $file, '>>', "$name.$_[0]"; print $file "$_[1]\n" }
sub pause { select undef, undef, undef, 0.2 }
my $is_signalled;
$SIG{$signal} = sub { note 'signalled', $signal; $is_signalled = 1 };
note 'started';
pause until $is_signalled;
do { pause } while -e "$name.hold";
syswrite STDOUT, "saved\n";
note 'cleaned';
END
# shellcheck disable=SC2016 # The written script expands it.
printf '%s\n' '#!/bin/bash' 'trap ": >$1.exit-trap" EXIT' './program "$1"' 'touch "$1.went-on"' >inner
# shellcheck disable=SC2016 # The written script expands it.
printf '%s\n' '#!/bin/bash' 'trap "touch $1.cleaned; exit 0" INT' 'touch "$1.started"' 'while :; do sleep 1; done' >trapping
chmod +x program inner trapping
chmod 777 .

# start NAME LINES [SBATCH OPTION]...: submits those lines with one more after them, and a job that waits for their success.
start() {
  printf '%s\n' "#!${shell:-/bin/bash}" "${2//NAME/$1}" "${last_line:-touch $1.went-on}" >"$1.sh"
  ${as:-} sbatch --parsable --output="$1.log" "${@:3}" "$1.sh" >"$1.job"
  sbatch --parsable --output=/dev/null --dependency="afterok:$(<"$1.job")" --wrap "touch $1.next-ran" >"$1.next"
  await test -e "$1.started"
}
cancel() { record "$1" gpuvet cancel "$(<"$1.job")" --grace 200; }
layout() { start "$@" && cancel "$1"; }

# stopped_by SIGNAL: gpuvet gets that signal while the program cleans up.
stopped_by() {
  touch "$1.hold"
  start "$1" "$2"
  gpuvet cancel "$(<"$1.job")" --grace 200 >"$1.out" &
  await test -e "$1.signalled"
  kill "-$1" $!
  wait $! || echo $? >"$1.status"
  [[ $1 == KILL ]] || return 0
  job_is "$(<KILL.job)" STOPPED
  cancel KILL &
  await grep -q 'an earlier call' KILL.out
  rm KILL.hold
  wait $!
}

# As a call leaves it that was killed before it sent a signal.
held_before() {
  start held 'exec ./program NAME'
  scontrol uhold "$(<held.next)"
  cancel held
}

# As for an operator, who cannot start a step in a user's job. Nothing then tells gpuvet that the program has ended.
mkdir refusing && ln -s /bin/false refusing/srun
unseen() {
  start unseen './program NAME'
  PATH=$PWD/refusing:$PATH cancel unseen &
  await test -e unseen.cleaned
  await grep -q 'cannot be seen' unseen.out
  scancel "$(<unseen.job)"
  wait $!
}

unseen_step() {
  start unseen-step 'srun ./program NAME'
  PATH=$PWD/refusing:$PATH cancel unseen-step
}

# The program does not end on SIGINT, and the operator loses patience.
unseen_and_interrupted() {
  start impatient "perl -e '\$SIG{INT} = sub {}; \$SIG{TERM} = sub { mkdir q(NAME.cleaned); exit }; mkdir q(NAME.started); sleep 1 while 1'"
  PATH=$PWD/refusing:$PATH gpuvet cancel "$(<impatient.job)" --grace 200 >impatient.out &
  await grep -qs 'cannot be seen' impatient.out
  kill -TERM $!
  wait $! || echo $? >impatient.status
  await test -e impatient.cleaned
  await job_is_over "$(<impatient.job)"
}

# scancel signals a step twice if any later job is pending, as the job that waits for each of these is.
layout srun 'srun ./program NAME' &
layout direct 'trap "echo bye" EXIT; ./program NAME' &
shell=/bin/sh layout dash './program NAME' &
layout deaf-shell "trap 'true' INT TERM; srun ./program NAME" &
layout subshell '(srun ./program NAME; touch NAME.went-on) & wait' &
layout tee './program NAME | tee NAME.copy' &
layout called './inner NAME' &
layout task-script 'srun ./inner NAME' &
layout wrapped "perl -e '\$SIG{INT} = sub {}; fork or exec @ARGV; wait' ./inner NAME" &
layout exec-script 'exec ./inner NAME' &
layout trapping 'srun ./trapping NAME' &
shell=/usr/bin/perl last_line='open F, ">driver.went-on"' layout driver 'system "srun ./program NAME";' &
as='setpriv --reuid=65534 --regid=65534 --clear-groups' layout stranger '(./program NAME; touch NAME.went-on) | cat' &
layout timeout 'timeout 600 ./program NAME' &
layout timeout-script 'timeout 600 ./inner NAME' &
layout background './program NAME TERM & wait' &
layout term-trap "trap ': >NAME.exit-trap; exit 0' TERM; srun ./program NAME" &
layout long-trap "trap 'trap \"\" TERM; echo began >>NAME.trap; sleep 1 && echo ended >>NAME.trap; exit' TERM; ./program NAME" &
layout two-parts 'srun --het-group=1 ./program NAME' -n1 : -n1 &
layout exits-0 'trap "exit 0" INT; touch NAME.started; sleep 300 & wait' &
layout exec 'exec ./program NAME' &
layout own-trap 'trap "sleep 0.5; touch NAME.cleaned; exit 1" INT; touch NAME.started; sleep 300 & wait' &
# shellcheck disable=SC2016 # The job expands it.
layout requeues 'trap "scontrol requeue $SLURM_JOB_ID; sleep 2; exit" INT; touch NAME.started; sleep 300 & wait' &
unseen &
unseen_step &
unseen_and_interrupted &
held_before &
stopped_by TERM '(./program NAME; touch NAME.went-on)' &
stopped_by KILL 'srun ./program NAME' &
wait

rm TERM.hold
await job_is_over "$(<TERM.job)"
# Slurm starts jobs in order, so any that was free to start has done so after this one.
sbatch --wait --output=/dev/null --wrap true
for script in *.job; do
  name=${script%.job}
  {
    squeue --noheader --states=all --jobs="$(<"$script")" --format=%T | sort -u
    for mark in cleaned exit-trap went-on next-ran; do [[ ! -e $name.$mark ]] || echo "$mark"; done
    [[ $(squeue --noheader --jobs="$(<"$name.next")" --format=%Q) != 0 ]] || echo next-held
  } | xargs >"$name.result"
done
