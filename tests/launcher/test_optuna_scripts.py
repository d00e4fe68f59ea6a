"""Whole Optuna scripts, in the manner of each kind among Optuna's examples."""

import json
import os
import sqlite3
import sys
import textwrap

import hpsweep
import optuna
import pytest
from support import BUILD, full_only, toml

SQUARE = 'def objective(trial): return trial.suggest_float("x", -1, 1) ** 2\n'
CURVES = """
def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    for step in range(6):
        trial.report(x + 1 / (step + 1), step)
        if {asks} and trial.should_prune():
            raise optuna.TrialPruned
    return x
"""


@pytest.fixture(autouse=True)
def program_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)


def write(sweep, *parts, entry="tune.py", rest=""):
    (sweep.folder / "tune.py").write_text(
        "\n".join(["import optuna", *map(textwrap.dedent, parts)])
    )
    sweep.config.write_text(f"[trial]\noptuna = {toml(entry)}\n{rest}\n")
    return sweep


def study_of(sweep):
    return hpsweep.Sweep(sweep.config).to_optuna()


def test_a_script_with_arguments_gives_its_direction_trials_and_objective(sweep):
    source = """
    import argparse, contextlib, functools

    def objective(trial, table, rows=1):
        assert type(trial) is optuna.Trial and table["open"] and trial.study is study
        trial.set_user_attr("rows", rows)
        return rows * trial.suggest_int("n", 1, 8, log=True) + SETTINGS["shift"]

    @contextlib.contextmanager
    def database():
        table = {"open": True}
        try:
            yield table
        finally:
            table["open"] = False

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("--rows", type=int, required=True)
        SETTINGS = {"shift": 0.5}
        study = optuna.create_study(direction="maximize", storage="sqlite:///mine.db")
        study.enqueue_trial({"n": 20}, user_attrs={"memo": "baseline"})
        study.set_user_attr("data", "toy")
        with database() as table:
            study.optimize(functools.partial(objective, table=table, rows=parser.parse_args().rows), 6)
        open("after", "w")
    """
    assert "arguments are required: --rows" in write(sweep, source).run(status=2).err
    err = write(sweep, source, entry=["tune.py", "--rows", "100"]).run(ranks=2).err
    assert err.count("in place of the script's TPESampler") == 1
    assert (sweep.best()["trial"], sweep.best()["score"]) == (0, 2000.5)
    assert {"mine.db", "after"}.isdisjoint(os.listdir(sweep.folder))

    study = study_of(sweep)
    assert (len(study.trials), study.best_params, study.user_attrs) == (
        6,
        {"n": 20},
        {"data": "toy"},
    )
    assert study.best_trial.user_attrs == {"memo": "baseline", "rows": 100}
    assert study.trials[1].distributions == {"n": optuna.distributions.IntDistribution(1, 8, True)}
    assert [it.value for it in study.trials] == [100 * it.params["n"] + 0.5 for it in study.trials]

    write(sweep, source, entry="tune.py --rows 100").run("--set", "sweep.trials=7")
    sweep.command(sweep.directory / "config.toml")
    assert sweep.trials("state") == ["completed"] * 7
    assert "--rows" in write(sweep, source, entry="tune.py --rows 5").run(status=2).err


@pytest.mark.parametrize(
    ("study", "rest", "expected"),
    [
        ("create_study(direction='maximize').optimize(objective, 3)", "[sweep]\nmode='min'", "direction maximize"),
        ("create_study().optimize(objective, 3)", "[sweep]\ntrials=4", "n_trials=3"),
        ("load_study(study_name='a', storage='sqlite:///a.db').optimize(objective, 3)", "", "direction is not known"),
        ("create_study().ask()", "", "ask and tell"),
        ("create_study()", "", "without a call of study.optimize"),
        ("create_study().optimize(objective, 1)\noptuna.create_study().optimize(objective, 1)", "", "more than once"),
        ("create_study(); study.add_trial(optuna.create_trial(value=1)); study.optimize(objective, 1)", "", "add_trial"),
    ],
)  # fmt: skip
def test_what_cannot_be_honoured_is_refused_by_name(sweep, study, rest, expected):
    assert expected in write(sweep, SQUARE, f"study = optuna.{study}", rest=rest).run(status=2).err
    assert not sweep.directory.exists()


@pytest.mark.parametrize("asks", [True, False])
def test_the_sweep_prunes_at_the_scripts_steps_if_the_script_asks(sweep, asks):
    study = "optuna.create_study(sampler=optuna.samplers.RandomSampler()).optimize(objective, 12)"
    write(sweep, CURVES.format(asks=asks), study).run()
    trials = study_of(sweep).trials
    assert any(it.state.name == "PRUNED" for it in trials) == asks
    for trial in trials:
        steps = range(len(trial.intermediate_values) if trial.state.name == "PRUNED" else 6)
        assert trial.intermediate_values == {it: trial.params["x"] + 1 / (it + 1) for it in steps}
    assert sweep.metrics("progress")[:6] == sweep.metrics("step")[:6]
    assert sweep.best()["score"] == min(it.params["x"] for it in trials)


def test_a_grid_and_a_pruner_of_the_scripts_own_are_kept(sweep):
    study = """
    sampler = optuna.samplers.GridSampler({"x": [0.125, 0.25, 0.5, 0.75]})
    pruner = optuna.pruners.PercentilePruner(100.0, n_startup_trials=1)
    optuna.create_study(sampler=sampler, pruner=pruner).optimize(objective, n_trials=99)
    """
    write(sweep, CURVES.format(asks=True), study).run()
    own = {}
    exec(f"import optuna\n{CURVES.format(asks=True)}", own)
    real = optuna.create_study(pruner=optuna.pruners.PercentilePruner(100.0, n_startup_trials=1))
    for x in sweep.trials("params_x"):
        real.enqueue_trial({"x": float(x)})
    real.optimize(own["objective"], 4)
    assert sorted(sweep.trials("params_x")) == ["0.125", "0.25", "0.5", "0.75"]
    assert [it.state for it in study_of(sweep).trials] == [it.state for it in real.trials]


def test_several_directions_and_the_samplers_constraints(sweep):
    source = """
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_user_attr("limits", (0.5 - x, x - 0.9))
        return x, x * x
    sampler = optuna.samplers.NSGAIISampler(constraints_func=lambda it: it.user_attrs["limits"])
    study = optuna.create_study(directions=["minimize", "maximize"], sampler=sampler)
    study.set_metric_names(["cost", "gain"])
    study.optimize(objective, n_trials=12)
    """
    write(sweep, source).run()
    feasible = {it["trial"] for it in sweep.trials() if 0.5 <= float(it["params_x"]) <= 0.9}
    assert feasible == {it["trial"] for it in sweep.table("pareto.csv")} != set()
    assert {str(it.number) for it in study_of(sweep).best_trials} == feasible
    assert float(sweep.trials("gain")[0]) == float(sweep.trials("params_x")[0]) ** 2


def test_a_callback_keeps_its_count_sees_the_study_and_stops_it(sweep):
    source = """
    import pickle
    class StopAfter:
        def __init__(self): self.calls = 0
        def __call__(self, study, trial):
            self.calls += 1
            assert len(study.trials) == self.calls and study.best_value <= trial.value
            pickle.dump(study, open("study.pkl", "wb"))
            if self.calls == 3: study.stop()
    optuna.create_study().optimize(objective, n_trials=9, callbacks=[StopAfter()])
    """
    assert "trial 2 has stopped the study" in write(sweep, SQUARE, source).run().out
    sweep.run()
    assert sweep.trials("state") == ["completed"] * 3
    read = "import pickle; print([it.value for it in pickle.load(open('study.pkl', 'rb')).trials])"
    saved = json.loads(sweep.spawn([sys.executable, "-c", read]).wait().out)
    assert saved == [float(it) for it in sweep.trials("score")]
    sweep.run("--set", "sweep.trials=10")
    assert len(sweep.trials()) == 10


def test_callbacks_take_turns_with_state_of_any_plain_kind(sweep):
    source = """
    import collections, time, numpy as np
    class Counts:
        calls = np.int32(0)
    seen, last = set(), collections.deque(maxlen=2)
    def count(study, trial):
        calls = Counts.calls
        time.sleep(0.05)
        Counts.calls = calls + 1
        seen.add(trial.number)
        last.append(0)
        print(Counts.calls, len(seen), len(last), last.maxlen, file=open("counts", "a"))
    optuna.create_study().optimize(objective, n_trials=6, callbacks=[count])
    """
    write(sweep, SQUARE, source).run(ranks=2)
    lines = (sweep.folder / "counts").read_text().splitlines()
    assert lines == [f"{it} {it} {min(it, 2)} 2" for it in range(1, 7)]


def test_a_trial_that_is_told_to_stop_and_returns_a_value_is_complete(sweep):
    source = """
    def objective(trial):
        for step in range(6):
            trial.report(trial.number + 1 / (step + 1), step)
            if trial.should_prune(): break
        return -trial.number
    optuna.create_study().optimize(objective, n_trials=7)
    """
    write(sweep, source).run()
    assert (sweep.trials("state"), sweep.best()["score"]) == (["completed"] * 7, -6)
    assert sweep.trials("epochs")[6] != "6"


def test_a_pruner_that_spares_more_trials_than_usual_is_kept(sweep):
    source = """
    def objective(trial):
        trial.report(trial.number, 0)
        if trial.should_prune(): raise optuna.TrialPruned
        return trial.number
    pruner = optuna.pruners.MedianPruner(n_startup_trials=7)
    optuna.create_study(pruner=pruner).optimize(objective, n_trials=9)
    """
    write(sweep, source).run()
    assert sweep.trials("state") == ["completed"] * 7 + ["stopped"] * 2


def test_two_studies_through_one_function_are_refused(sweep):
    source = """
    def tune(): optuna.create_study().optimize(objective, n_trials=1)
    def again(): tune()
    tune()
    again()
    """
    assert "more than once" in write(sweep, SQUARE, source).run(status=2).err


def test_a_timeout_does_not_count_the_loading(sweep):
    source = (
        "import time; time.sleep(1.5)\noptuna.create_study().optimize(objective, 2, timeout=1.4)"
    )
    write(sweep, SQUARE, source).run()
    assert len(sweep.trials()) == 2


def test_only_an_error_that_optimize_catches_lets_the_sweep_go_on(sweep):
    source = """
    def objective(trial):
        if trial.number < 6: raise ValueError("caught")
        return 1 / (trial.number - 7)
    optuna.create_study().optimize(objective, n_trials=9, catch=ValueError)
    """
    assert "trial 7 raised ZeroDivisionError" in write(sweep, source).run(status=1).err
    assert sweep.trials("state") == ["failed"] * 6 + ["completed", "failed"]
    sweep.run()
    assert sweep.trials("state")[8:] == ["completed"]


def test_a_timeout_lets_the_running_trial_end_and_begins_no_other(sweep):
    source = """
    import time
    def objective(trial): return time.sleep(1.5) or 1
    optuna.create_study().optimize(objective, timeout=1)
    """
    write(sweep, source).run()
    sweep.run()
    assert (sweep.trials("state"), sweep.status()["state"]) == (["completed"], "done")


def test_no_process_of_the_script_opens_its_storage(sweep):
    optuna.create_study(study_name="old", storage=f"sqlite:///{sweep.folder}/old.db").ask()
    source = """
    import subprocess, sys
    def meddle():
        code = "import optuna; optuna.delete_study(study_name='old', storage='sqlite:///old.db')"
        return subprocess.run([sys.executable, "-c", code], check=True).returncode
    meddle()
    optuna.create_study().optimize(lambda trial: meddle(), n_trials=1)
    """
    write(sweep, source).run()
    assert sqlite3.connect(sweep.folder / "old.db").execute("select * from trials").fetchall()


def test_any_sweep_is_a_study(sweep):
    params = {"loss": {"loguniform": [1, 9]}, "kind": {"choice": [[1], "a"]}, "fixed": 3}
    sweep.write(sweep={"trials": 3, "epochs": 2}, params=params).run()
    trials = study_of(sweep).trials
    assert [it.value for it in trials] == [float(it) for it in sweep.trials("score")]
    assert trials[0].distributions["loss"] == optuna.distributions.FloatDistribution(1, 9, True)
    assert (trials[0].params["fixed"], list(trials[0].intermediate_values)) == (3, [1, 2])


def test_a_trial_sets_a_constraint_and_the_study_is_plotted(sweep, frameworks):
    source = """
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("large", 0.5 - x)
        return x + trial.suggest_int("n", 0, 3)
    optuna.create_study().optimize(objective, n_trials=12)
    """
    write(sweep, source).run()
    assert sweep.best()["params"]["x"] >= 0.5
    plot = """
    import hpsweep, optuna.visualization as plots
    study = hpsweep.Sweep("sweep.toml").to_optuna()
    for name in "optimization_history param_importances contour slice timeline edf".split():
        assert getattr(plots, f"plot_{name}")(study).data
    print(study.best_trial.number)
    """
    env = {"PYTHONPATH": str(BUILD / "lib" / "hpsweep" / "python")}
    out = sweep.spawn([frameworks, "-c", textwrap.dedent(plot)], env).wait().out
    assert int(out) == sweep.best()["trial"]


@pytest.mark.parametrize(
    "objective",
    [
        """
        import xgboost
        from optuna_integration import XGBoostPruningCallback
        def objective(trial):
            data = xgboost.DMatrix(x, label=y)
            params = {"eta": trial.suggest_float("eta", 1e-4, 1, log=True), "eval_metric": "rmse"}
            callback, history = XGBoostPruningCallback(trial, "train-rmse"), {}
            xgboost.train(params, data, 8, evals=[(data, "train")], evals_result=history, callbacks=[callback])
            return history["train"]["rmse"][-1]
        """,
        """
        import lightning, torch
        from optuna_integration import PyTorchLightningPruningCallback
        def objective(trial):
            lr = trial.suggest_float("lr", 1e-6, 1e-2, log=True)
            class Net(lightning.LightningModule):
                def __init__(self):
                    super().__init__()
                    self.w = torch.nn.Parameter(torch.ones(()))
                def training_step(self, batch): return self.w ** 2
                def validation_step(self, batch): self.log("loss", self.w ** 2)
                def configure_optimizers(self): return torch.optim.SGD(self.parameters(), lr)
            callback = PyTorchLightningPruningCallback(trial, "loss")
            trainer = lightning.Trainer(max_epochs=6, callbacks=[callback], logger=False, enable_checkpointing=False)
            trainer.fit(Net(), *[torch.utils.data.DataLoader(torch.ones(4))] * 2)
            callback.check_pruned()
            return trainer.callback_metrics["loss"].item()
        """,
    ],
    ids=["xgboost", "lightning"],
)
def test_optunas_pruning_callbacks_work(sweep, frameworks, objective):
    data = "from sklearn.datasets import load_iris\nx, y = load_iris(return_X_y=True)"
    study = "optuna.create_study(sampler=optuna.samplers.RandomSampler()).optimize(objective, 12)"
    write(sweep, data, objective, study).run()
    assert set(sweep.trials("state")) == {"completed", "stopped"}


def test_optuna_search_cv_is_a_script_too(sweep, frameworks):
    source = """
    from optuna_integration import OptunaSearchCV
    from sklearn import datasets, svm
    space = {"C": optuna.distributions.FloatDistribution(1e-4, 1e2, log=True)}
    OptunaSearchCV(svm.SVC(), space, n_trials=5, n_jobs=-1).fit(*datasets.load_iris(return_X_y=True))
    """
    write(sweep, source).run()
    assert sweep.best()["score"] == max(map(float, sweep.trials("note_mean_test_score"))) > 0.9


DISTRIBUTED = """
import time, torch, torch.distributed as dist
from optuna_integration import TorchDistributedTrial

def objective(single):
    trial = TorchDistributedTrial(single)
    total = torch.tensor(trial.suggest_float("x", 0, 1), dtype=torch.float64)
    dist.all_reduce(total)
    for step in range(4):
        time.sleep({seconds})
        trial.report(total.item(), step)
        if {asks} and trial.should_prune():
            raise optuna.TrialPruned
    return total.item()

if __name__ == "__main__":
    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        optuna.create_study(sampler=optuna.samplers.RandomSampler()).optimize(objective, {trials})
    else:
        for _ in range({trials}):
            try:
                objective(None)
            except optuna.TrialPruned:
                pass
"""


@full_only
@pytest.mark.parametrize("asks", [True, False])
def test_the_ranks_share_a_torch_distributed_trial(sweep, frameworks, asks):
    rest = "ranks = 2" + ("" if asks else '\n[scheduler]\nalgorithm = "median"')
    write(sweep, DISTRIBUTED.format(asks=asks, seconds=0, trials=7), rest=rest)
    sweep.start(ranks=2).wait(seconds=400)
    assert set(sweep.trials("state")) == {"completed", "stopped"}
    doubled = [2 * float(it) for it in sweep.trials("params_x")]  # Optuna broadcasts 32 bits.
    assert list(map(float, sweep.trials("score"))) == pytest.approx(doubled, rel=1e-6)


@full_only
def test_a_torch_distributed_trial_is_paused_and_starts_again(sweep, frameworks):
    write(sweep, DISTRIBUTED.format(asks=True, seconds=4, trials=1), rest="ranks = 2")
    run = sweep.start(ranks=2)
    sweep.await_records("reported")
    sweep.command("stop", sweep.directory)
    run.wait(75)
    sweep.run(ranks=2)
    assert sweep.trials("state") == ["completed"]


def test_ranks_that_each_have_a_trial_are_pruned_together(sweep):
    source = CURVES.format(asks=True).replace(
        "raise",
        'open(f"pruned-{trial.number}-{os.environ[\'RANK\']}", "w").close(); time.sleep(0.2); raise',
    )
    main = "optuna.create_study(sampler=optuna.samplers.RandomSampler()).optimize(objective, 9)"
    write(sweep, "import os, time", source, main, rest="ranks = 2").run(ranks=2)
    stopped = [it["trial"] for it in sweep.trials() if it["state"] == "stopped"]
    assert stopped and set(sweep.trials("state")) == {"completed", "stopped"}
    marks = {path.name for path in sweep.folder.glob("pruned-*")}
    assert marks == {f"pruned-{trial}-{rank}" for trial in stopped for rank in (0, 1)}


def test_a_study_with_a_timeout_is_replayed_without_it(sweep):
    write(sweep, SQUARE, "optuna.create_study().optimize(objective, timeout=0.3)").run()
    sweep.command("replay", sweep.directory, "best")
    sweep.command(
        "replay", sweep.directory, "--top", "2", "--repeats", "2", "--set", "sweep.seed=1"
    )
    assert len(sweep.table("replay-top/trials.csv")) == 4
    assert "raise stop.after" in sweep.command("add", sweep.config, "--trials", "1", status=2).err
