"""A private, real SLURM cluster, whose nodes each claim 2 cores and 2 placeholder GPUs."""

import contextlib
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import HPSWEEP, ROOT, SANITIZED, TIMEOUT, parent_of, send, wait_until


class Cluster:
    def __init__(self, first_process, slurm_conf):
        self.first_process = first_process
        self.slurm_conf = slurm_conf

    def on_login(self, *command):
        """The command line that runs `command` on the login node, in the caller's directory."""
        enter = ["nsenter", f"--target={self.first_process}", "--net", "--mount", "--uts", "--pid"]
        return [*enter, "--wd=.", "env", f"SLURM_CONF={self.slurm_conf}", *map(str, command)]

    def output(self, *command):
        return subprocess.check_output(self.on_login(*command), text=True, timeout=TIMEOUT).strip()

    def srun(self, sweep, flags, *arguments):
        """Starts the sweep under srun."""
        return sweep.spawn(self.on_login("srun", *flags.split(), HPSWEEP, sweep.config, *arguments))

    def submit(self, sweep, env=None, flags=""):
        """Queues the script that hpsweep writes, and returns the job's number."""
        pipeline = f'"$0" sbatch "$1" | sbatch --parsable {flags}'
        run = sweep.spawn(self.on_login("sh", "-c", pipeline, HPSWEEP, sweep.config), env)
        return run.wait().out.strip()

    def job(self, number):
        fields = self.output("scontrol", "--oneliner", "show", "job", number).split()
        return dict(field.partition("=")[::2] for field in fields)

    def hurry(self, number, leave_stale_step=False):
        """Spares a requeued job its wait of two minutes."""
        job = self.await_job(number, "PENDING")["JobId"]
        time.sleep(2)  # A node refuses a job that it ended within the same second.
        # A node cannot launch a step again until it has removed the step's PMIx directory.
        spool = Path(self.slurm_conf).parent
        wait_until(lambda: not list(spool.glob(f"n*/pmix.{job}.*")))
        if leave_stale_step:
            (spool / "n1" / f"pmix.{job}.0").mkdir()
        self.output("scontrol", "update", f"JobId={number}", "StartTime=now")

    def await_job(self, number, *states):
        return wait_until(
            lambda: (job := self.job(number))["JobState"] in states and job, pause=0.2
        )


@contextlib.contextmanager
def start_cluster(nodes=2, more_conf=""):
    if SANITIZED:
        pytest.skip("the sanitizers' runs go through mpirun alone")
    process = subprocess.Popen(
        [ROOT / "tests" / "cluster" / "with-slurm", "sh", "-c", 'echo "$SLURM_CONF"; exec cat'],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "NODES": str(nodes), "MORE_CONF": more_conf},
    )
    family = [process.pid]
    try:
        assert select.select([process.stdout], [], [], TIMEOUT)[0], "the cluster does not start"
        slurm_conf = process.stdout.readline().strip()
        if not slurm_conf:
            why = process.communicate(timeout=TIMEOUT)[1]
            assert process.returncode == 77, why
            pytest.skip(why)
        for _ in ("unshare", "the cluster's first process"):
            family.append(child_of(family[-1]))
        yield Cluster(family[-1], slurm_conf)
    finally:
        send(family[-1], signal.SIGKILL)
        process.wait(TIMEOUT)


def child_of(parent):
    for path in Path("/proc").glob("[0-9]*"):
        if parent_of(path.name) == parent:
            return int(path.name)
    raise AssertionError(f"process {parent} has no child")
