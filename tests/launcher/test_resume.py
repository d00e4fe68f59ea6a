"""The same command goes on, however the last one ended."""

import random
import signal
import time

import pytest
from support import FULL, choice, send

SLOW = {
    "sweep": {"epochs": 30},
    "trial": {"ranks": 2},
    "params": {"loss": choice(1, 2), "seconds": 0.05},
}


def assert_no_epoch_was_done_twice(sweep):
    assert sweep.trials("state") == ["completed"] * 2
    assert len(sweep.records("reported")) == 60
    assert sweep.metrics("age") == [f"{epoch}.0" for epoch in range(1, 31)] * 2


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM", "SIGINT"])
def test_a_signal_to_any_rank_checkpoints_and_exits_75(sweep, name):
    run = sweep.write(**SLOW).start(ranks=2)
    sweep.await_records("reported", 2)
    send(run.ranks()[1], getattr(signal, name))
    assert run.wait(75).err.count("interrupted") == 1
    assert sweep.trials("state") == ["paused"]
    status = sweep.status()
    assert (status["state"], status["reason"], status["signal"]) == ("interrupted", "signal", name)
    sweep.run(ranks=4)
    assert_no_epoch_was_done_twice(sweep)


def test_a_second_ctrl_c_does_not_wait_for_the_epoch(sweep):
    run = sweep.write(params={"seconds": 1000}).start()
    sweep.await_records("started")
    for _ in range(2):
        run.process.send_signal(signal.SIGINT)
        time.sleep(0.3)
    run.wait(75, seconds=15)
    assert sweep.trials("state") == ["paused"]


def test_the_time_limit_loses_no_epoch(sweep):
    sweep.write(**SLOW).run("--set", "sweep.time_limit=3s", ranks=2, status=75)
    assert sweep.status()["reason"] == "deadline"
    sweep.run(ranks=2)
    assert_no_epoch_was_done_twice(sweep)


def test_an_epoch_that_cannot_finish_is_not_begun(sweep):
    sweep.write(sweep={"epochs": 9, "time_limit": 5.5}, params={"seconds": 3, "loss": choice(1, 2)})
    assert "no further epoch fits" in sweep.run(status=75).err
    assert sweep.checkpoints() == ["trial0-epoch1.h5"]
    assert sweep.trials("state") == ["paused"]


def test_the_deadline_holds_against_an_epoch_that_never_ends(sweep):
    sweep.write(sweep={"time_limit": 2}, params={"fault": "hang"}).run(status=75)
    assert (sweep.status()["reason"], sweep.trials("state")) == ("deadline", ["paused"])


def test_a_signal_is_taken_back_from_a_library(sweep):
    sweep.write(sweep={"epochs": 10_000}, params={"act": "take_signal", "seconds": 0.05})
    run = sweep.start()
    sweep.await_records("reported", 10)
    run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    assert sweep.status()["reason"] == "signal"
    assert sweep.checkpoints() == [f"trial0-epoch{sweep.trials('epochs')[0]}.h5"]


def test_a_finished_sweep_prints_its_summary_and_can_grow(sweep):
    sweep.write(sweep={"trials": 3}, params={"loss": {"uniform": [0, 1]}}).run()
    before = sweep.trials()
    assert "Best trials" in sweep.run(ranks=2).out
    assert sweep.trials() == before
    sweep.run("--set", "sweep.trials=5")
    assert sweep.trials()[:3] == before
    assert len(sweep.records("started")) == 5


def test_a_resume_refuses_changes_by_name_and_touches_nothing(sweep):
    sweep.write(params={"loss": choice(1, 2)}).run()
    journal = (sweep.directory / "journal").read_bytes()
    err = sweep.run("--set", "sweep.mode=max", "--set", "params.seconds=1", ranks=2, status=2).err
    assert all(err.count(words) == 1 for words in ("sweep.mode", "params.seconds", "warm_start"))
    assert (sweep.directory / "journal").read_bytes() == journal
    assert not (sweep.directory / "lock").exists()


def test_asha_gives_the_same_verdicts_across_kills(sweep):
    params = {"loss": {"uniform": [0, 1]}, "seconds": 0.01}
    sweep.write(
        sweep={"trials": 30, "epochs": 8},
        params=params,
        scheduler={"algorithm": "asha", "reduction": 2},
    ).run()
    quiet = [(row["state"], row["epochs"], row["score"]) for row in sweep.trials()]
    sweep.directory.rename(sweep.folder / "quiet")
    for reports in (5, 25, 45):
        run = sweep.start()
        sweep.await_records("reported", reports)
        run.kill()
    sweep.run()
    assert [(row["state"], row["epochs"], row["score"]) for row in sweep.trials()] == quiet


@pytest.mark.parametrize("seed", range(10 if FULL else 1))
def test_chaos_ends_as_a_quiet_run_does(sweep, seed):
    dice = random.Random(seed)
    params = {
        "loss": {"uniform": [0, 1]},
        "seconds": 0.01,
        "state_mb": 0.1,
        "fault_epoch": 3,
        "fault": choice("none", "none", "none", "throw"),
    }
    sweep.write(
        sweep={"trials": 24, "epochs": 4, "seed": seed},
        trial={"ranks": 2},
        params=params,
        search={"algorithm": "random"},
        checkpoint={"interval": dice.choice([0, 600])},
    )

    def outcome():
        trials = [
            (row["state"], row["epochs"], row["score"], row["params_loss"])
            for row in sweep.trials()
        ]
        rows = [(row["trial"], row["epoch"], row["loss"], row["age"]) for row in sweep.metrics()]
        kept = [name.removesuffix(".h5").split("-")[:2] for name in sweep.checkpoints()]
        # A failed trial keeps the checkpoint that it has, which an interruption may have given it.
        failed = [f"trial{row['trial']}" for row in sweep.trials() if row["state"] == "failed"]
        return trials, rows, [it for it in kept if it[0] not in failed]

    sweep.run(ranks=4)
    quiet = outcome()
    sweep.directory.rename(sweep.folder / "quiet")

    for _ in range(4):
        launches = len(sweep.records("launched"))
        run = sweep.start(ranks=dice.choice([2, 3, 4, 6]))
        # Mostly while it trains, and now and then while it starts.
        if dice.random() < 0.8:
            sweep.await_records("launched", launches + 1)
        time.sleep(dice.uniform(0, 0.3))
        ranks = list(run.ranks().values())
        victims = dice.choice([[run.process.pid], ranks, ranks[:1], ranks[-1:]])
        number = dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1])
        for pid in victims:
            send(pid, number)
        run.wait(None)
        run.await_processes()
    sweep.run(ranks=4)
    assert outcome() == quiet
    endings = [fields[0] for fields in sweep.records("ended") if fields[2] != "1"]
    assert sorted(map(int, endings)) == list(range(24))
