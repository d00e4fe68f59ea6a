"""Trials whose numbers of ranks follow from their parameters."""

import shutil
import signal

import pytest
from support import ROOT, choice, full_only, wait_until

NODES = 8
BY_SIZE = {"ranks": {"expr": "size"}}

# The ranks find each other by the variables, and rank 0 adds up what the others send.
MEETING = """
    import os, socket, sys, time
    def count():
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if rank == 0:
            with socket.create_server(address) as server:
                return 1 + sum(server.accept()[0].recv(1)[0] for _ in range(size - 1))
        while (link := socket.socket()).connect_ex(address):
            time.sleep(0.02)
        link.send(bytes([rank + 1]))
        return 1
    SIZE_AT_IMPORT = int(os.environ["WORLD_SIZE"])
    def train(trial):
        assert SIZE_AT_IMPORT == trial.world_size
        trial.report(loss=count())
    if __name__ == "__main__":
        print(f"hpsweep: loss={count()}")
"""


@pytest.mark.parametrize("kind", ["python", "script"])
def test_each_trial_gets_its_own_number_of_ranks(sweep, kind):
    params = {"size": choice(1, 2, 3), "copy": choice(1, 2)}
    getattr(sweep, kind)(MEETING, trial={**BY_SIZE, "combine": "first"}, params=params)
    sweep.run(ranks=4)
    assert sweep.trials("ranks") == sweep.trials("params_size")
    assert sweep.trials("score") == ["1.0", "1.0", "3.0", "3.0", "6.0", "6.0"]


def test_a_job_trains_what_it_can_hold_and_a_larger_one_the_rest(sweep):
    params = {"size": choice(1, 2, 4), "loss": choice(1, 2)}
    sweep.write(trial=BY_SIZE, params=params, slurm={"ntasks": 2})
    assert "other-ranks" in sweep.command("sbatch", sweep.config).err
    assert "other-ranks" in sweep.command("check", sweep.config, ranks=2, status=None).out
    assert "a trial of 4 ranks" in sweep.run(ranks=2, status=75).err
    assert sweep.trials("state") == ["completed"] * 4 + ["paused"] * 2
    assert sweep.status()["waiting"] == [{"ranks": 4, "trials": [4, 5]}]
    sweep.run(ranks=4)
    assert sweep.trials("state") == ["completed"] * 6


def test_a_job_that_joins_takes_the_large_trials(sweep):
    params = {"size": choice(1, 3), "seconds": {"expr": "size == 1 ? 0.2 : 0.1"}}
    first = sweep.write(sweep={"epochs": 9999}, trial=BY_SIZE, params=params).start()
    sweep.await_records("reported")
    second = sweep.start("--join", ranks=3)
    wait_until(lambda: any(fields[0] == "1" for fields in sweep.records("reported")))
    sweep.command("stop", sweep.directory)
    for run in first, second:
        run.wait(75)
    assert sweep.trials("ranks") == ["1.0", "3.0"]


def test_a_size_that_always_fails_spoils_no_other(sweep):
    params = {"size": choice(4, 1), "loss": {"int": [1, 8]}}
    params |= {"fault": "throw", "fault_epoch": {"expr": "size == 4 ? 1 : 9"}}
    sweep.write(trial=BY_SIZE, params=params).run(ranks=4)
    assert sweep.trials("state") == ["failed"] * 8 + ["completed"] * 8


def test_the_ranks_beside_one_that_hangs_go_on_in_other_slots(sweep):
    params = {"size": choice(4, 1, 2), "loss": 1, "fault_rank": 3}
    params |= {"fault": "hang", "fault_epoch": {"expr": "size == 4 ? 1 : 9"}}
    run = sweep.write(trial={**BY_SIZE, "stall_timeout": 1}, params=params).run(ranks=4)
    assert sweep.trials("state") == ["failed", "completed", "completed"]
    assert "still hangs" in run.err


def test_sizes_are_kept_over_a_pause(sweep):
    params = {"size": choice(1, 2), "loss": choice(1, 2), "seconds": 0.03}
    run = sweep.write(sweep={"epochs": 20}, trial=BY_SIZE, params=params).start(ranks=3)
    sweep.await_records("reported", 4)
    run.signal_ranks(signal.SIGUSR1)
    run.wait(75)
    sweep.run(ranks=2)
    assert sweep.trials("ranks") == ["1.0", "1.0", "2.0", "2.0"]
    assert sweep.trials("age") == ["20.0"] * 4
    assert len(sweep.records("reported")) == 80


def test_sbatch_asks_for_the_nodes_of_the_largest_trial(sweep):
    sweep.write(trial=BY_SIZE, params={"size": choice(1, 8)}, slurm={"gpus_per_node": 4})
    run = sweep.command("sbatch", sweep.config)
    assert "#SBATCH --nodes=2\n" in run.out
    assert "ranks" not in run.err


@pytest.mark.parametrize(
    ("formula", "cause"),
    [("size / 4", "whole number"), ("size - 1", "is 0.0 at"), ("sise", "size")],
)
def test_a_formula_that_gives_no_size_is_refused(sweep, formula, cause):
    sweep.write(trial={"ranks": {"expr": formula}}, params={"size": choice(1, 4)})
    assert cause in sweep.run(status=2).err


@full_only
def test_sizes_from_1_to_8_keep_16_ranks_of_slurm_busy(sweep, cluster):
    params = {"size": choice(1, 2, 4, 8), "seconds": {"uniform": [0.3, 0.9]}}
    head = {"trials": 96, "epochs": 4}
    sweep.write(sweep=head, trial=BY_SIZE, params=params, search={"algorithm": "random"})
    cluster.srun(sweep, "-N8 -n16").wait(seconds=300)
    starts = {it[0]: (float(it[1]), int(it[3])) for it in sweep.records("started")}
    ends = {it[0]: float(it[1]) for it in sweep.records("ended")}
    first, last = min(starts.values())[0], max(starts.values())[0]
    busy = sum(ranks * (min(ends[it], last) - time) for it, (time, ranks) in starts.items())
    print(f"busy for {busy / 16 / (last - first):.1%}")
    assert busy / 16 / (last - first) > 0.95


@full_only
def test_the_example_outlives_a_time_limit_of_slurm(sweep, cluster):
    for name in ("scaling.py", "fsdp.py"):
        shutil.copy(ROOT / "examples" / "python" / name, sweep.folder)
    text = (ROOT / "examples" / "python" / "scaling.toml").read_text()
    sweep.config.write_text(text + '[slurm]\nntasks_per_node = 2\ntime = "0:01:00"\n')
    job = cluster.submit(sweep)
    while (state := cluster.job(job))["JobState"] not in ("COMPLETED", "FAILED"):
        if state["JobState"] == "PENDING" and state["Reason"] == "BeginTime":
            cluster.hurry(job)
        cluster.await_job(job, "RUNNING", "COMPLETED", "FAILED")
        cluster.await_job(job, "PENDING", "COMPLETED", "FAILED")
    assert (state["ExitCode"], state["NumNodes"]) == ("0:0", "2"), sweep.job_log()
    assert int(state["Restarts"]) > 0
    assert len(sweep.records("reported")) == len(sweep.metrics()) == 5 * (4 + 8 + 16)
    winners = sweep.table("groups.csv")
    assert [(row["ranks"], row["tokens"]) for row in winners] == [
        (str(ranks), str(122_880.0 * ranks)) for ranks in (1, 2, 4)
    ]
    assert all(0.003 < float(row["params_lr"]) < 0.3 for row in winners)
