#!/bin/bash
#SBATCH --job-name=cpu-node
# By this comment, hpsweep status finds the job in the queue.
#SBATCH --comment=hpsweep:runs/cpu-node
# Each task is an MPI rank, and trains on its own --cpus-per-task.
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
# Before the time limit SLURM sends a warning; trials checkpoint, and the job requeues.
#SBATCH --signal=USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=cpu-node-%j.out

# A shell that srun has started passes its own binding on to the jobs that it submits.
unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}"

# The config as it was submitted. A later edit of the file does not reach this job.
config() {
  cat <<'END'
# One node without GPUs: 8 trials at a time, each on 4 cores.
# `hpsweep sbatch cpu-node.toml --commented` writes cpu-node.sbatch.

[sweep]
metric = "loss"
mode = "min"
trials = 64
epochs = 10

[trial]
plugin = "synthetic" # It only sleeps, to try the cluster out. Put your own trial here.
gpus_per_rank = 0

[params]
loss = { uniform = [0, 1] }
seconds = 1

[slurm]
nodes = 1
ntasks_per_node = 8
cpus_per_task = 4
time = "4:00:00"
END
}

# Under sbatch --array, the tasks work on the sweep together.
joins=${SLURM_ARRAY_TASK_ID:-}

# --mpi joins the tasks into one MPI world, and --kill-on-bad-exit ends the step if one dies.
# Without --export=ALL, srun would inherit an --export=NONE that the job was submitted with.
# Some SLURM versions do not hand --cpus-per-task from the job to srun, so it is repeated.
start_ranks() {
  config | srun --mpi=pmix --kill-on-bad-exit=1 --export=ALL --input=0 \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    hpsweep run cpu-node.toml ${joins:+--join} --stdin
}

# This script and hpsweep talk through two files, since not every launcher passes signals on, and
# srun exits with 1 if any process of any trial was killed for its memory.
export HPSWEEP_JOB_FILES=runs/cpu-node/job-${SLURM_JOB_ID:-$$}
rm -f "$HPSWEEP_JOB_FILES".{warning,status}
warned=0
trap 'warned=1 woken=1' USR1 USR2
set +e
train() {
  (trap '' USR1 USR2 && start_ranks) &
  local step=$! woken=1
  while ((woken)); do
    woken=0
    ((warned)) && touch "$HPSWEEP_JOB_FILES.warning" 2>/dev/null
    wait "$step"
    status=$?
  done
  launcher_status=$status
  [[ -s $HPSWEEP_JOB_FILES.status ]] && status=$(<"$HPSWEEP_JOB_FILES.status") may_retry=0
  rm -f "$HPSWEEP_JOB_FILES".{warning,status}
}

# The last task of an array has the id of the whole array.
job=${SLURM_JOB_ID:-}
[[ $job = "${SLURM_ARRAY_JOB_ID:-none}" ]] && job+=_$SLURM_ARRAY_TASK_ID

sweep() { hpsweep status runs/cpu-node ${joins:+--job "${SLURM_JOB_ID:-}"} --get "$1" 2>/dev/null; }
progress() { sweep progress || echo 0; }
# Progress is a trial ended or a checkpoint stored. Without any, trying again would never end.
need_progress() {
  (($(progress) > $1)) && return
  echo "hpsweep: not starting again, since the sweep made no progress" >&2
  exit "$status"
}
# A crash is held against its trial only at the next start, so one restart needs no progress.
may_restart() {
  (($(progress) > step_began)) && spare=1 && return
  ((spare--)) || need_progress "$step_began"
}
# When one task dies, SLURM sends the others the same SIGTERM as for scancel.
task_died() { ((launcher_status != 75)) && scontrol show job "$job" 2>&1 | grep -q JobState=RUNNING; }
preempted() { SLURM_TIME_FORMAT=standard scontrol show job "$job" 2>&1 | grep 'PreemptTime=[0-9]' >&2; }

# A requeued job reuses its step numbers, and SLURM cannot launch a step whose files are still on a
# node. So its first step gets a second try, unless hpsweep has ended that step by itself.
may_retry=${SLURM_RESTART_COUNT:-0}
job_began=$(progress) spare=1
while true; do
  step_began=$(progress)
  train
  outcome=$status:$(sweep state):$(sweep reason):$(sweep signal)
  [[ $outcome = [023]:* || $outcome = *:stop: ]] && exit "$status" # done, refused or stopped
  preempted && break
  ((may_retry)) && may_retry=0 && continue
  case $outcome in
    *:deadline:* | *:signal:SIGUSR[12]) need_progress "$job_began" && break ;; # out of time
    *:stalled:*) need_progress "$step_began" ;; # hung
    *:dead::* | *:running::*) may_restart ;; # crashed
    *:signal:SIGTERM) if task_died; then may_restart; else exit "$status"; fi ;; # crashed or cancelled
    *) exit "$status" ;; # cancelled or failed
  esac
done

# The next job resumes from the checkpoints. Where requeueing is refused, this script is
# submitted again: $0 is SLURM's copy of it.
scontrol requeue "$job" ||
  sbatch --dependency="afterany:$job" ${SLURM_ARRAY_TASK_ID:+"--array=$SLURM_ARRAY_TASK_ID"} "$0"
exit 75
