"""A sweep spends its budget over all its jobs, and ends with the best trials' weights."""

import pytest
from support import choice

SOURCE = """
    import time
    def train(trial):
        for epoch in trial.epochs(state={}):
            time.sleep(0.05)
            trial.report(loss=trial.params["x"] + 1 / epoch)
"""
SEARCH = {"params": {"x": {"uniform": [0, 1]}}, "search": {"algorithm": "random"}}


def write(sweep, **head):
    return sweep.python(SOURCE, sweep=head, scheduler={"algorithm": "fifo"}, **SEARCH)


def seconds_held(sweep):
    """By the journal's own times, from each job's start to its end."""
    starts = [float(it[0]) - float(it[-1]) for it in sweep.records("joined")]
    return sum(float(it[0]) - start for it, start in zip(sweep.records("closed"), starts))


def test_a_budget_counts_over_all_launches_and_can_be_raised(sweep):
    run = write(sweep, budget="6s", epochs=10).start()
    sweep.await_records("ended", 1)
    sweep.command("stop", sweep.directory)
    run.wait(75)
    sweep.run()
    assert sweep.records("closed")[-1][1:3] == ["done", "budget"]
    assert 3 < seconds_held(sweep) < 6 + 2.5
    assert set(sweep.trials("state")) <= {"completed", "stopped"}
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()

    count = len(sweep.trials())
    sweep.run()
    assert len(sweep.trials()) == count
    sweep.run(f"--set=sweep.budget={seconds_held(sweep) + 4}s")
    assert len(sweep.trials()) > count


def test_trials_that_outlast_the_budget_are_stopped_with_their_weights(sweep):
    write(sweep, budget="4s", epochs=10_000).run(ranks=2)
    assert sweep.trials("state") == ["stopped"] * 2
    assert sweep.best()["checkpoint"].endswith(f"epoch{sweep.best()['epochs']}.h5")

    epochs = sweep.trials("epochs")
    sweep.run("--set=sweep.budget=9s", ranks=2)
    assert all(int(a) < int(b) for a, b in zip(epochs, sweep.trials("epochs"), strict=True))
    assert len(sweep.records("reported")) == len(sweep.metrics())


def test_a_budget_that_is_added_later_keeps_the_searcher_and_the_scheduler(sweep):
    sweep.python(SOURCE, sweep={"epochs": 1}, params={"x": choice(2, 1)}).run()
    sweep.run("--set=sweep.budget=1h")
    stored = (sweep.directory / "config.toml").read_text()
    assert 'algorithm = "grid"' in stored and 'algorithm = "fifo"' in stored
    assert sweep.trials("state") == ["completed"] * 2


def test_gpu_hours_without_a_gpu_are_refused(sweep):
    assert "core-hours" in write(sweep, budget="1 gpu-hour", epochs=1).run(status=2).err


def test_patience_ends_a_grid_that_has_stopped_improving(sweep):
    params = {"x": choice(3, 1, 2, 4, 0)}
    sweep.python(SOURCE, sweep={"epochs": 1}, stop={"patience": 2}, params=params).run()
    assert sweep.trials("score") == ["4.0", "2.0", "3.0", "5.0"]
    sweep.run("--set=stop.patience=3")
    assert sweep.best()["score"] == pytest.approx(1)


LAST_IS_LUCKY = """
    import time
    def train(trial):
        is_last = trial.id == trial.params["last"]
        for epoch in trial.epochs(state={}):
            trial.report(loss=-9 if is_last and trial.params["lucky"] else 1 + trial.id)
            time.sleep(60 * is_last)
"""


def test_a_losing_trial_does_not_hold_the_job_past_the_budget(sweep):
    params = {"x": choice(1, 2), "last": 1, "lucky": False}
    tables = {"params": params, "checkpoint": {"keep": 1}, "scheduler": {"algorithm": "fifo"}}
    sweep.python(LAST_IS_LUCKY, sweep={"epochs": 4, "budget": "3s"}, **tables).run()
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["completed", "stopped"], ["4", "1"])
    assert sweep.records("closed")[-1][1:3] == ["done", "budget"]


@pytest.mark.parametrize("key", ["window", "repeats"])
def test_a_trial_that_the_budget_has_cut_off_does_not_lend_its_luck(sweep, key):
    params = {"x": choice(1, 2), "last": 1, "lucky": True}
    tables = {"params": params, "checkpoint": {"keep": 0}, "scheduler": {"algorithm": "fifo"}}
    sweep.python(LAST_IS_LUCKY, sweep={"epochs": 4, "budget": "3s", key: 2}, **tables).run()
    assert (sweep.best()["trial"], sweep.best()["score"]) == (0, 1)
