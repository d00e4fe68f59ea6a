#!/bin/bash
#SBATCH --job-name=four-nodes
# Each task is an MPI rank: one for each GPU, or for each share of a GPU.
#SBATCH --nodes=4
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --time=36:00:00
#SBATCH --ntasks-per-node=2
# Before the time limit SLURM sends a warning; trials checkpoint, and the job requeues.
#SBATCH --signal=USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=four-nodes-%j.out

module load cuda

# The config as it was submitted. A later edit of the file does not reach this job.
config() {
  cat <<'END'
# Four nodes with 2 GPUs each: one trial at a time, data-parallel on all 8.
# `hpsweep sbatch four-nodes.toml --commented` writes four-nodes.sbatch.

[sweep]
metric = "loss"
mode = "min"
trials = 64
epochs = 10

[trial]
plugin = "synthetic" # It only sleeps, to try the cluster out. Put your own trial here.
ranks = 8

[params]
loss = { uniform = [0, 1] }
seconds = 1

[slurm]
nodes = 4
gpus_per_node = 2
cpus_per_task = 8
time = "36:00:00"
setup = ["module load cuda"]
END
}

# --mpi joins the tasks into one MPI world, and --kill-on-bad-exit ends the step if one dies.
# Some SLURM versions do not hand --cpus-per-task from the job to srun, so it is repeated.
train() {
  config | srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task=8 --input=0 \
    hpsweep run four-nodes.toml --stdin
}

sweep() { hpsweep status runs/four-nodes --get "$1" 2>/dev/null; }
progress() { sweep progress || echo 0; }
# Progress is a trial ended or a checkpoint stored. Without any, trying again would never end.
need_progress() {
  (($(progress) > $1)) && return
  echo "hpsweep: not starting again, since the sweep made no progress" >&2
  exit "$status"
}

job_began=$(progress)
while true; do
  step_began=$(progress)
  train
  status=$?
  case $status:$(sweep state):$(sweep reason):$(sweep signal) in
    [023]:*) exit "$status" ;; # done or refused
    *:deadline:* | *:signal:SIGUSR1) break ;; # out of time
    *:stalled:* | *:dead::* | *:running::*) need_progress "$step_began" ;; # hung or crashed
    *) exit "$status" ;; # stopped, cancelled or failed
  esac
done

need_progress "$job_began"
# The next job resumes from the checkpoints. Where requeueing is refused, this script is
# submitted again: $0 is SLURM's copy of it.
scontrol requeue "$SLURM_JOB_ID" || sbatch --dependency="afterany:$SLURM_JOB_ID" "$0"
exit 75
