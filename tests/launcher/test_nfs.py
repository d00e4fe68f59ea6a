"""Sweeps of several jobs on a real NFS. `./dev sites nfs` runs it under tests/cluster/with-nfs."""

import collections
import contextlib
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
from support import HPSWEEP, Sweep, choice, mpirun, wait_until

FAULTS = int(os.environ.get("HPSWEEP_NFS_FAULTS", "20"))
FAULTS_A_SWEEP = 10
NODES = (1, 2, 3)
SERVER = Path("/srv")
PATIENCE = 400  # The guest has one slow CPU.


class Site:
    """Each node has its own mount of /mnt/shared, host name and process numbers."""

    def __init__(self, folder):
        self.name = folder.name
        (SERVER / self.name).mkdir()
        self.sweep = Sweep(folder)
        self.sweep.directory = SERVER / self.name / "runs"
        self.directory = f"/mnt/shared/{self.name}/runs"

    def write(self, epochs, **tables):
        self.sweep.write(
            sweep={"epochs": epochs, "directory": self.directory},
            trial={"ranks": 2},
            params={"act": "shards", "seconds": 0.3, "x": choice(1, 2, 3)},
            affinity={"bind": False, "ignore": ["cpu-overlap"]},
            **tables,
        )

    def on(self, node, *command):
        own = ["unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        enter = 'hostname n$0; mount --bind /mnt/$0 /mnt/shared; mount -t tmpfs none /dev/shm; "$@"'
        return self.sweep.spawn([*own, "sh", "-c", enter, node, *command])

    def join(self, node):
        return self.on(node, *mpirun(2), HPSWEEP, self.sweep.config, "--join")

    def start_all(self):
        jobs = {}
        for node in NODES:
            jobs[node] = self.join(node)
            self.sweep.await_records("started", node)
        return jobs

    def await_training(self, jobs):
        """Until every trial has saved again. It replaces the jobs that end, as a queue would."""
        before = len(self.sweep.records("saved"))

        def all_have_saved():
            for node, job in jobs.items():
                if job.process.poll() is not None:
                    jobs[node] = self.join(node)
            return len({it[0] for it in self.sweep.records("saved")[before:]}) == 3

        wait_until(all_have_saved, PATIENCE, pause=0.5)

    def assert_whole(self):
        assert not (self.sweep.folder / "wrong").exists()
        assert self.sweep.trials("state") == ["completed"] * 3
        for trial in self.sweep.trials():
            epochs = [
                int(it["epoch"]) for it in self.sweep.metrics() if it["trial"] == trial["trial"]
            ]
            assert epochs == list(range(1, int(trial["epochs"]) + 1))
        for run in self.sweep.runs:
            assert not re.search("damaged|is missing|goes back|a bug in|cut short", run.err), (
                run.err
            )


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    for run in made.sweep.runs:
        run.kill()


@contextlib.contextmanager
def server_is_away(nodes):
    for node in nodes:
        subprocess.run(["ip", "addr", "del", f"10.9.0.{node}/32", "dev", "lo"], check=True)
    try:
        yield
    finally:
        for node in nodes:
            subprocess.run(["ip", "addr", "add", f"10.9.0.{node}/32", "dev", "lo"], check=True)


@contextlib.contextmanager
def disk_is_full():
    """No room comes free when hpsweep deletes a file, as with a quota that others fill too."""
    filler = subprocess.Popen(
        ["sh", "-c", "while :; do cat /dev/zero; sleep 0.1; done >>filler 2>&-"], cwd=SERVER
    )
    try:
        wait_until(lambda: os.statvfs(SERVER).f_bavail == 0)
        yield
    finally:
        filler.kill()
        filler.wait()
        time.sleep(0.2)
        (SERVER / "filler").unlink()


def test_stop_and_status_see_a_job_that_has_just_started(site):
    """The login node has looked before, and remembers that the files were missing."""
    site.write(10**6)
    site.on(2, HPSWEEP, "status", site.directory).wait(2)
    job = site.join(1)
    site.sweep.await_records("reported")
    assert "State: running" in site.on(2, HPSWEEP, "status", site.directory).wait().out
    assert "is stopping" in site.on(2, HPSWEEP, "stop", site.directory).wait().out
    job.wait(75)


def test_a_pause_of_the_server_changes_no_leader_and_costs_no_epoch(site):
    site.write(150, checkpoint={"interval": 5})
    jobs = site.start_all()
    with server_is_away(NODES):
        time.sleep(float(os.environ.get("HPSWEEP_NFS_PAUSE", "45")))
    for job in jobs.values():
        job.wait(seconds=PATIENCE)
    site.assert_whole()
    assert (len(site.sweep.records("started")), len(site.sweep.records("reported"))) == (3, 450)


@pytest.mark.parametrize("seed", range(-(-FAULTS // FAULTS_A_SWEEP)))
def test_kills_stalls_and_full_disks_lose_no_checkpoint(site, seed):
    dice, sweep = random.Random(f"{seed} {os.environ['NFS_VERSION']}"), site.sweep
    site.write(10**6, checkpoint={"interval": 0})
    jobs, faults = site.start_all(), collections.Counter()
    site.await_training(jobs)
    wait_until(lambda: len(sweep.trials()) == 3)  # The table follows the journal.
    for _ in range(FAULTS_A_SWEEP):
        time.sleep(dice.uniform(0, 1))
        saved = {it[0]: int(it[1]) for it in sweep.records("saved")}
        lines = len(sweep.records("reported"))
        faults[fault := dice.choice(["kill", "stall", "full disk"])] += 1
        some = dice.sample(NODES, dice.choice([1, 1, 2, 3]))
        if fault == "kill":
            for node in some:
                jobs[node].kill()
        else:
            with server_is_away(some) if fault == "stall" else disk_is_full():
                time.sleep(dice.choice([1, 2, 5] + [25] * (fault == "stall")))

        site.await_training(jobs)
        for trial, _, epoch, *_ in sweep.records("reported")[lines:]:
            assert int(epoch) > saved[trial], f"work was lost after a {fault}"
        assert len(sweep.trials()) == 3
    print(dict(faults))

    for job in jobs.values():
        job.kill()
    last = max(int(it[2]) for it in sweep.records("reported")) + 2
    (sweep.folder / "last").write_text(str(last))
    site.join(1).wait(seconds=PATIENCE)
    site.assert_whole()
