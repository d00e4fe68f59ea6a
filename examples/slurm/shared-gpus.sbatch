#!/bin/bash
#SBATCH --job-name=shared-gpus
# Each task is an MPI rank: one for each GPU, or for each share of a GPU.
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=2
#SBATCH --time=04:00:00
#SBATCH --ntasks-per-node=16
# Before the time limit SLURM sends a warning; trials checkpoint, and the job requeues.
#SBATCH --signal=USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=shared-gpus-%j.out

# The config as it was submitted. A later edit of the file does not reach this job.
config() {
  cat <<'END'
# Small models on shared GPUs: 16 trials at a time, each on a quarter of a GPU.
# `hpsweep sbatch shared-gpus.toml --commented` writes shared-gpus.sbatch.

[sweep]
metric = "loss"
mode = "min"
trials = 64
epochs = 10

[trial]
plugin = "synthetic" # It only sleeps, to try the cluster out. Put your own trial here.
gpus_per_rank = 0.25

[params]
loss = { uniform = [0, 1] }
seconds = 1

[slurm]
nodes = 1
gpus_per_node = 4
cpus_per_task = 2
time = "4:00:00"
END
}

# --mpi joins the tasks into one MPI world, and --kill-on-bad-exit ends the step if one dies.
# Some SLURM versions do not hand --cpus-per-task from the job to srun, so it is repeated.
train() {
  config | srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task=2 --input=0 \
    hpsweep run shared-gpus.toml --stdin
}

sweep() { hpsweep status runs/shared-gpus --get "$1" 2>/dev/null; }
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
