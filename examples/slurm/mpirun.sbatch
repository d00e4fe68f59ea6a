#!/bin/bash
#SBATCH --job-name=mpirun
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

# Left alone, mpirun would pin each rank to one core; hpsweep divides the cores itself.
# SLURM warns only this shell (B:), which passes the signal on and then waits again.
train() {
  config | mpirun --bind-to none hpsweep run mpirun.toml --stdin &
  local step=$! warned=1 status
  trap 'warned=1; kill -USR1 "$step"' USR1
  while ((warned)); do
    warned=0
    wait "$step"
    status=$?
  done
  trap : USR1
  return "$status"
}

sweep() { hpsweep status runs/mpirun --get "$1" 2>/dev/null; }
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
