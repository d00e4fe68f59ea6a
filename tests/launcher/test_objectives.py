"""Several metrics, constraints, means over folds, and what a space can declare."""

import json

import h5py
import pytest
from support import choice

TWO = {"metric": ["accuracy", "latency"], "mode": ["max", "min"]}

# Accuracy, latency and memory by x. Point 3 is dominated by 2, and 5 only by 4, which is too big.
MODELS = """
    MODELS = [(0.5, 1, 10), (0.7, 2, 20), (0.8, 4, 30), (0.75, 5, 40), (0.95, 6, 900), (0.9, 7, 50),
              (0.99, float("nan"), 900)]
    class Model:
        def state_dict(self): return {"weight": 1.0}
        def load_state_dict(self, state): pass
    def train(trial):
        accuracy, latency, memory = MODELS[trial.params["x"]]
        for epoch in trial.epochs(model=Model()):
            trial.report(accuracy=accuracy, latency=latency, memory=memory, feasible=7)
"""
SMALL = {"constraints": {"memory": "<= 100"}}


def test_the_front_the_best_and_the_weights_leave_out_infeasible_trials(sweep):
    keys = {**TWO, **SMALL, "epochs": 2}
    run = sweep.python(MODELS, sweep=keys, params={"x": {"int": [0, 6]}}).run(ranks=2)
    rows = sweep.trials()
    assert sweep.table("pareto.csv") == [rows[i] for i in (5, 2, 1, 0)]
    assert [row["trial"] for row in rows if row["hpsweep_feasible"] == "false"] == ["4", "6"]
    assert set(sweep.trials("feasible")) == {"7.0"}
    assert (sweep.best()["trial"], sweep.status()["pareto"]) == (5, [5, 2, 1, 0])
    assert sweep.checkpoints() == [f"trial{i}-epoch2.h5" for i in (0, 1, 2, 5)]
    assert "Pareto front (4 trials, in pareto.csv)" in run.out
    changed = sweep.run("--set", "sweep.constraints.memory=<= 1000", status=2)
    assert "sweep.constraints (was" in changed.err


@pytest.mark.parametrize("promote", [False, True])
def test_asha_lets_the_best_by_either_metric_go_on(sweep, promote):
    sweep.python(
        MODELS,
        sweep={**TWO, **SMALL, "epochs": 2},
        params={"x": choice(2, 0, 3, 4, 5)},
        scheduler={"algorithm": "asha", "reduction": 2, "promote": promote},
    ).run()
    assert sweep.trials("epochs") == ["2", "2", "1", "1", "2"]


def test_a_misspelt_constraint_ends_the_sweep_and_can_be_corrected(sweep):
    keys = {**TWO, "epochs": 1, "constraints": {"memroy": "<= 100"}, "give_up_after": 2}
    run = sweep.python(MODELS, sweep=keys, params={"x": {"int": [0, 3]}}).run(status=1)
    assert "never reported the metric memroy" in run.err and "sweep.constraints" in run.err
    assert sweep.trials("state") == ["failed"] * 2
    sweep.run("--set", "sweep.constraints={memory = '<= 100'}")
    assert (sweep.trials("state"), len(sweep.records("reported"))) == (["completed"] * 4, 4)
    assert sweep.best()["trial"] == 2


def test_no_feasible_trial_is_said_and_has_no_best(sweep):
    keys = {**TWO, "epochs": 1, "constraints": {"memory": "< 10"}}
    run = sweep.python(MODELS, sweep=keys, params={"x": choice(1, 0, 2)}).run()
    assert "No trial meets memory < 10, so none is best. Trial 1 comes closest" in run.out
    assert not (sweep.directory / "best.toml").exists()
    assert sweep.status()["best"] is None


def test_repeats_are_feasible_by_their_means(sweep):
    source = """
        def train(trial):
            x = trial.params["x"]
            trial.report(loss=x, memory=[[90, 130], [80, 110]][x][trial.id % 2])
    """
    sweep.python(source, sweep={**SMALL, "repeats": 2}, params={"x": choice(0, 1)}).run()
    assert sweep.trials("feasible") == ["true", "false", "true", "false"]
    assert [row["feasible"] for row in sweep.table("summary.csv")] == ["false", "true"]
    assert (sweep.best()["configuration"], sweep.best()["trial"]) == (1, 2)


def test_other_metrics_are_those_of_the_best_epoch(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs():
                trial.report(accuracy=[0.1, 0.9, 0.5][epoch - 1])
                trial.report(latency=epoch)
            trial.report(memory=5)
    """
    sweep.python(source, sweep={**TWO, **SMALL, "score": "best", "epochs": 3}).run()
    assert sweep.best()["metrics"] == {"accuracy": 0.9, "latency": 2, "memory": 5}
    (row,) = sweep.trials()
    assert (row["latency"], row["score_latency"], row["feasible"]) == ("3.0", "2.0", "true")


def test_a_mean_of_some_folds_does_not_beat_a_mean_of_all(sweep):
    source = """
        def train(trial):
            for loss in [[2, 4, 9], [3, 2, 7], [1, 9, 9]][trial.params["x"]]:
                trial.report(loss=loss, size=2 * loss)
    """
    sweep.python(
        source,
        sweep={"score": "mean", "epochs": 3},
        params={"x": choice(0, 1, 2)},
        stop={"trial": {"loss": "< 2"}},
    ).run()
    assert sweep.trials("score") == ["5.0", "4.0", "1.0"]
    assert (sweep.best()["trial"], sweep.best()["metrics"]) == (1, {"loss": 4, "size": 8})


def test_none_and_derived_parameters_reach_a_function(sweep):
    source = """
        def train(trial):
            print(trial.params["depth"], repr(trial.params["width"]))
            return float(trial.params["depth"] is not None)
    """
    sweep.python(source, params={"width": {"expr": "depth == None ? 8 : round(depth * 1.5)"}})
    sweep.config.write_text(
        sweep.config.read_text().replace("[params]", "[params]\ndepth = { choice = [None, 4] }")
    )
    sweep.run()
    assert "None 8" in sweep.log(0) and "4 6" in sweep.log(1)
    assert (sweep.trials("params_depth"), sweep.trials("params_width")) == (
        ["None", "4"],
        ["8", "6"],
    )
    assert sweep.status()["best"]["params"] == {"depth": None, "width": 8}
    with h5py.File(sweep.directory / "results.h5") as file:
        assert json.loads(file.attrs["best"])["params"] == {"depth": None, "width": 8}

    # Its own table serves as a list of points.
    points = sweep.directory / "trials.csv"
    sweep.run(
        "--set",
        "sweep.name=again",
        "--set",
        "search.algorithm=list",
        "--set",
        f"search.points={points}",
    )
    assert "None 8" in (sweep.folder / "runs/again/logs/0.log").read_text()


def test_a_plugin_takes_its_fallback_for_none(sweep):
    sweep.write(params={"loss": choice({"none": True}, 2)}).run()
    assert sweep.trials("score") == ["0.0", "2.0"]


def test_a_replay_derives_from_a_changed_parameter(sweep):
    params = {"x": choice(1, 2), "loss": {"expr": "x * 10"}}
    assert "no trial has read" not in sweep.write(params=params).run().err
    sweep.command("replay", sweep.directory, 1, "--set", "params.x=5")
    assert sweep.table("replay-1/trials.csv")[0]["params_loss"] == "50"


def test_another_tuners_range_is_refused_before_and_in_a_run(sweep):
    sweep.write(params={"loss": 1, "lr": {"min": 0.1, "max": 0.5}})
    for run in (sweep.command("check", sweep.config, status=2), sweep.run(status=2)):
        assert "{ uniform = [low, high] }" in run.err and '"lr.min" = 0.1' in run.err


def test_a_warning_about_the_config_comes_before_and_in_a_run(sweep):
    sweep.write(sweep={"trials": 3}, params={"loss": choice(1, 2)}, search={"algorithm": "random"})
    for run in (sweep.command("check", sweep.config), sweep.run()):
        assert "warning: sweep.trials is 3, but the space has at most 2 points" in run.err
