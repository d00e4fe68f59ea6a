"""Promotion, PBT, replay and repeats, under mpirun."""

import pytest
from support import choice

PBT = {"algorithm": "pbt"}
PROMOTE = {"algorithm": "asha", "reduction": 2, "promote": True}
WALKER = """
    class Walker:
        place = 0.0
        def state_dict(self): return {"place": self.place}
        def load_state_dict(self, state): self.place = state["place"]
    def train(trial):
        walker = Walker()
        for _ in trial.epochs(model=walker):
            walker.place += trial.params["lr"]
            trial.report(loss=-walker.place, used=trial.params["lr"])
"""
OWN_LOOP = """
    def train(trial):
        epoch, place = eval(trial.resume_from.read_text()) if trial.resume_from else (0, 0)
        while True:
            epoch, place = epoch + 1, place + trial.params["lr"]
            trial.report(loss=-place, used=trial.params["lr"])
            if trial.should_checkpoint:
                path = trial.dir / f"{epoch}-{place}"
                if trial.rank == 0:
                    path.write_text(repr((epoch, place)))
                trial.report(checkpoint=path)
"""


def test_promoted_trials_go_on_from_their_checkpoints(sweep):
    params = {"loss": choice(40, 60, 50, 45, 20, 44)}
    sweep.write(sweep={"epochs": 8}, trial={"ranks": 2}, params=params, scheduler=PROMOTE)
    sweep.run(ranks=2)
    assert sweep.trials("epochs") == ["4", "1", "1", "2", "8", "2"]
    assert sweep.trials("age") == [f"{epochs}.0" for epochs in sweep.trials("epochs")]
    assert len(sweep.records("reported")) == 18
    assert sweep.checkpoints() == [
        "trial0-epoch4-run3.h5",
        "trial4-epoch8-run4.h5",
        "trial5-epoch2-run2.h5",
    ]


@pytest.mark.parametrize(
    ("source", "ranks"),
    [(WALKER, 2), (WALKER, 8), (OWN_LOOP, 2)],
    ids=["1 slot", "4 slots", "own loop"],
)
def test_pbt_copies_and_a_replay_reaches_the_same_score(sweep, source, ranks):
    sweep.python(
        "import time\nif True:"
        + source.replace("trial.report(loss", "time.sleep(0.01); trial.report(loss"),
        sweep={"trials": 4, "epochs": 12},
        trial={"ranks": 2},
        params={"lr": {"uniform": [0.1, 10]}, "width": {"int": [1, 100]}},
        scheduler=PBT,
    ).run(ranks=ranks)
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["completed"] * 4, ["12"] * 4)
    assert sweep.metrics("params_lr") == sweep.metrics("used")
    assert len(set(sweep.metrics("used"))) > 4
    assert len([*sweep.checkpoints(), *sweep.directory.glob("trials/*/*")]) == 3

    copier, score = next(
        (t["trial"], t["score"])
        for t in sweep.trials()
        if t["trial"] == sweep.records("copied")[-1][0]
    )
    sweep.command("replay", sweep.directory, copier, ranks=2)
    sweep.directory /= f"replay-{copier}"
    assert sweep.trials("score") == [score]
    assert len(set(sweep.metrics("params_lr"))) > 1


def test_disk_use_levels_off_under_pbt_across_kills(sweep):
    params = {"loss": {"uniform": [0, 1]}, "seconds": 0.002}
    sweep.write(sweep={"trials": 6, "epochs": 60}, params=params, scheduler=PBT)
    for reports in (40, 120, 200):
        run = sweep.start(ranks=2)
        sweep.await_records("reported", reports)
        run.kill()
        assert len(sweep.records("saved")) - len(sweep.records("released")) <= 2 * 6
    assert "goes back" not in sweep.run(ranks=3).err
    assert sweep.trials("epochs") == ["60"] * 6
    assert len(sweep.checkpoints()) == 3


def test_replay_trains_a_stopped_trial_to_the_end_with_its_seed(sweep):
    source = """
        def train(trial):
            for _ in trial.epochs():
                trial.report(loss=trial.params["x"]["y"], seed=trial.seed)
    """
    params = {"x": choice({"y": 1}, {"y": 2})}
    sweep.python(source, sweep={"epochs": 4}, params=params, scheduler={"algorithm": "asha"}).run()
    seed = sweep.trials("seed")[1]
    assert "no trial 2" in sweep.command("replay", sweep.directory, "2", ranks=2, status=2).err
    sweep.command("replay", sweep.directory, "1", "--set", "sweep.epochs=5")
    sweep.directory /= "replay-1"
    assert [(t["epochs"], t["score"], t["seed"]) for t in sweep.trials()] == [("5", "2.0", seed)]


def test_repeats_are_summed_up_and_can_be_raised(sweep):
    source = (
        "def train(trial): return {'loss': trial.params['x'] + trial.seed % 7, 'seed': trial.seed}"
    )
    sweep.python(source, sweep={"repeats": 2}, params={"x": choice(20, 10)}).run()
    first = sweep.trials()
    assert "Best configurations" in sweep.run("--set", "sweep.repeats=3", ranks=2).out
    assert sweep.trials()[:4] == first
    seeds = {(row["repeat"], float(row["seed"])) for row in sweep.trials()}
    mean = sum(seed % 7 for _, seed in seeds) / 3
    assert len(seeds) == len({seed for _, seed in seeds}) == 3
    rows = sweep.table("summary.csv")
    assert [(row["params_x"], row["count"]) for row in rows] == [("20", "3"), ("10", "3")]
    assert float(rows[1]["mean"]) == sweep.best()["score"] == pytest.approx(10 + mean)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"scheduler": PBT}, "pass its model and optimizer to trial.epochs()"),
        (
            {"scheduler": PROMOTE, "trial": {"command": ["echo", "hpsweep: loss=1"]}},
            "trial.checkpoint",
        ),
        ({"scheduler": PBT, "trial": {"command": ["true"]}}, "Python function or a plugin"),
        ({"scheduler": {**PBT, "mutate": ["rl"]}}, "not searched"),
        ({"scheduler": {"algorithm": "median"}, "sweep": {"trials": 2, "repeats": 2}}, "use fifo"),
    ],
)
def test_a_scheduler_that_cannot_work_is_refused(sweep, tables, words):
    (sweep.folder / "train.py").write_text("def train(trial): trial.report(loss=1)")
    defaults = {"sweep": {"trials": 2, "epochs": 3}, "trial": {"python": "train.py:train"}}
    sweep.write(**{**defaults, **tables}, params={"lr": {"uniform": [0, 1]}})
    assert words in sweep.run(status=2).err


@pytest.mark.parametrize(
    "scheduler", [{"algorithm": "asha", "promote": True}, {"algorithm": "pbt"}]
)
def test_trials_that_make_no_checkpoint_end_the_sweep_only_if_none_does(sweep, scheduler):
    source = """
    def train(trial):
        if trial.id == 0 or not trial.params["saves"]:
            for epoch in range(1, 5):
                trial.report(loss=1 / epoch)
        elif trial.id == 3:
            trial.report(loss=1e9)
        else:
            for epoch in trial.epochs(state={}):
                trial.report(loss=trial.params["x"] / epoch)
    """
    sweep.python(
        source,
        sweep={"trials": 8, "epochs": 4},
        params={"x": {"uniform": [0.0, 1.0]}, "saves": True},
        search={"algorithm": "random"},
        scheduler=scheduler,
    )
    assert "trial 0 makes no checkpoint" in sweep.run().err
    ends = [(row["state"], row["epochs"]) for row in sweep.trials()]
    assert (len(ends), ends[0], ends[3]) == (8, ("completed", "4"), ("completed", "1"))

    refused = sweep.run("--fresh", "--set", "params.saves=false", status=2)
    assert "needs checkpoints, and trial 0 makes none" in refused.err
    assert sweep.trials("epochs") == ["2"] * 5


def test_a_budget_brings_auto_which_finishes_the_best_trial_also_over_a_resume(sweep):
    source = """
        import time
        def train(trial):
            for epoch in range(1, 13):
                time.sleep(0.004)
                trial.report(loss=(trial.params["x"] - 0.8) ** 2 + 1 / epoch)
    """
    for trials in (20, 40):
        settings = {"trials": trials, "budget": "10m", "epochs": 12}
        sweep.python(source, sweep=settings, params={"x": {"uniform": [0, 1]}}).run(ranks=2)
        best = sweep.trials()[sweep.best()["trial"]]
        assert (best["state"], best["epochs"]) == ("completed", "12")
        assert sweep.trials("state")[trials - 20 :].count("stopped") >= 4
    assert (
        'algorithm = "auto"'
        in (sweep.directory / "config.toml").read_text().split("[scheduler]")[1]
    )
    assert sweep.best()["score"] < 1 / 12 + 0.002
