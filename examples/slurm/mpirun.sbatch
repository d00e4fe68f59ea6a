#!/bin/bash
#SBATCH --job-name=mpirun
# By this comment, hpsweep status finds the job in the queue.
#SBATCH --comment=hpsweep:runs/mpirun
# Each task is an MPI rank: one for each GPU, or for each share of a GPU.
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --ntasks-per-node=4
# Before the time limit SLURM sends a warning; trials checkpoint, and the job requeues.
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=mpirun-%j.out

# A shell that srun has started passes its own binding on to the jobs that it submits.
unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}"

# The config as it was submitted. A later edit of the file does not reach this job.
config() {
  cat <<'END'
# For a site whose srun cannot start this MPI: mpirun inside the job.
# `hpsweep sbatch mpirun.toml --commented` writes mpirun.sbatch.

[sweep]
metric = "loss"
mode = "min"
trials = 64
epochs = 10

[trial]
plugin = "synthetic" # It only sleeps, to try the cluster out. Put your own trial here.
ranks = 2

[params]
loss = { uniform = [0, 1] }
seconds = 1

[slurm]
launcher = "mpirun"
nodes = 2
gpus_per_node = 4
cpus_per_task = 8
time = "12:00:00"
END
}

# Under sbatch --array, the tasks work on the sweep together.
joins=${SLURM_ARRAY_TASK_ID:-}

# Left alone, mpirun would pin each rank to one core; hpsweep divides the cores itself.
# mpirun starts its daemons by srun, which would inherit an --export=NONE of the job's.
start_ranks() {
  config | I_MPI_PIN=off SLURM_EXPORT_ENV=ALL mpirun --bind-to none \
    hpsweep run mpirun.toml ${joins:+--join} --stdin
}

# This script and hpsweep talk through two files, since not every launcher passes signals on, and
# srun exits with 1 if any process of any trial was killed for its memory.
export HPSWEEP_JOB_FILES=runs/mpirun/job-${SLURM_JOB_ID:-$$}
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

sweep() { hpsweep status runs/mpirun ${joins:+--job "${SLURM_JOB_ID:-}"} --get "$1" 2>/dev/null; }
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
