"""A SLURM array on one sweep, whose tasks are killed, preempted and requeued."""

from support import full_only, wait_until
from test_jobs import assert_whole

SLURM_CONF = """PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=urgent Nodes=ALL PriorityTier=10 MaxTime=INFINITE State=UP"""


def write(sweep, array, trials, epochs):
    return sweep.write(
        sweep={"trials": trials, "epochs": epochs},
        params={"loss": {"uniform": [0, 1]}, "seconds": 0.1},
        search={"algorithm": "random"},
        checkpoint={"interval": 1},
        slurm={"array": array, "ntasks": 1, "cpus_per_task": 1, "mem": "1G", "time": "0:10:00"},
    )


def tasks(cluster, array):
    """Each task's state, by its index."""
    lines = cluster.output("squeue", "-h", "-r", "-t", "all", "-j", array, "-o", "%K %T")
    return dict(line.split() for line in lines.splitlines())


def running_jobs(sweep):
    return [job for job in sweep.status()["jobs"] if job["state"] == "running"]


def await_end(sweep, cluster, array):
    def has_ended():
        states = tasks(cluster, array)
        for task in (task for task, state in states.items() if state == "PENDING"):
            # A requeued task would wait for two minutes.
            cluster.output("sh", "-c", f"scontrol update JobId={array}_{task} StartTime=now+2 || :")
        return set(states.values()) <= {"COMPLETED", "FAILED", "CANCELLED"} and states

    states = wait_until(has_ended, seconds=240, pause=4)
    assert sweep.status()["state"] == "done"
    assert set(sweep.trials("state")) == {"completed"}
    assert_whole(sweep)
    return states


def test_an_array_shares_a_sweep_and_its_late_tasks_exit_at_once(sweep, cluster):
    array = cluster.submit(write(sweep, "0-2%2", trials=4, epochs=20))
    assert list(await_end(sweep, cluster, array).values()) == ["COMPLETED"] * 3
    assert {fields[2] for fields in sweep.records("started")} == {"0", "1"}
    assert len(sweep.records("reported")) == 80


@full_only
def test_tasks_that_are_killed_preempted_and_requeued_lose_nothing(sweep, cluster):
    array = cluster.submit(write(sweep, "0-3", trials=16, epochs=150))
    wait_until(lambda: len(sweep.records("started")) >= 4)

    (leader,) = (job["task"] for job in running_jobs(sweep) if job["leads"])
    cluster.output("scancel", "--signal=KILL", "--full", f"{array}_{leader}")
    wait_until(lambda: len(sweep.records("adopted")) >= 3, seconds=30)

    warned = running_jobs(sweep)[-1]["task"]
    cluster.output("scancel", "--signal=USR1", f"{array}_{warned}")
    wait_until(lambda: tasks(cluster, array)[warned] == "PENDING", pause=0.5)
    assert list(tasks(cluster, array).values()).count("RUNNING") == 2

    (node,) = running_jobs(sweep)[0]["nodes"]
    urgent = ["--partition=urgent", f"--nodelist={node}", "--ntasks=2", "--mem=1G", "-o/dev/null"]
    cluster.output("sbatch", "--wait", *urgent, "--wrap=sleep 3")
    assert any("SIGTERM" in fields for fields in sweep.records("left") + sweep.records("closed"))

    states = await_end(sweep, cluster, array)
    assert [task for task, state in states.items() if state != "COMPLETED"] == [leader]
    assert len(sweep.trials()) == 16
    # The task that was killed loses the epochs since its last checkpoint, and the others none.
    assert len(sweep.records("reported")) <= 16 * 150 + 15
