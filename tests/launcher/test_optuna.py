"""Optuna objectives that the config names. test_optuna_scripts.py has whole scripts."""

import json
import signal
import statistics
import sys
import textwrap

import pytest
from support import FULL, HPSWEEP, choice, full_only, wait_until

PRUNED = "from optuna import TrialPruned\n"

MODELS = """
import math

def objective(trial):
    kind = trial.suggest_categorical("kind", ["forest", "net"])
    if kind == "forest":
        loss = 1 + abs(math.log2(trial.suggest_int("depth", 2, 32, log=True)) - 3)
    else:
        layers = trial.suggest_int("layers", 1, 3)
        units = [trial.suggest_int(f"units_{i}", 8, 128, step=8) for i in range(layers)]
        lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
        loss = (math.log10(lr) + 3) ** 2 + abs(sum(units) - 128) / 256
    trial.set_user_attr("seen", trial.params)
    return loss
"""
CURVES = """
def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    for step in range(0, 40, 10):
        trial.report(x - 10 + 1 / (step + 1), step)
        trial.report(99, step)
        if trial.should_prune():
            trial.set_user_attr("pruned_at", step)
            raise TrialPruned()
    return x
"""


def write(sweep, source, trials, /, **tables):
    (sweep.folder / "tune.py").write_text(PRUNED + textwrap.dedent(source))
    tables["trial"] = {"optuna": "tune.py:objective", **tables.get("trial", {})}
    return sweep.write(sweep={"trials": trials, **tables.pop("sweep", {})}, **tables)


def params_of(row):
    return {key[7:]: value for key, value in row.items() if key.startswith("params_") and value}


def test_the_space_grows_and_the_tables_have_what_each_trial_asked_for(sweep):
    write(sweep, MODELS, 20)
    assert "the objective asks for" in sweep.command("check", sweep.config).out
    sweep.run(ranks=3)
    assert "Best parameters" in sweep.run("--set", "sweep.trials=40").out
    for row in sweep.trials():
        seen = json.loads(row["note_seen"])
        assert params_of(row).keys() == seen.keys()
        assert all(row[f"params_{name}"] == str(value) for name, value in seen.items())
    assert set(sweep.trials("params_kind")) == {"forest", "net"}
    assert sweep.best()["score"] < 0.1
    sweep.command("report", sweep.directory)

    sweep.command("add", sweep.directory, "kind=forest", "depth=8")
    sweep.run("--set", "sweep.trials=40")
    assert sweep.trials("score")[40:] == ["1.0"]
    sweep.command("replay", sweep.directory, "best")
    sweep.command("replay", sweep.directory, "--top", "2", "--repeats", "2")
    replayed = sweep.table(f"replay-{sweep.best()['trial']}/trials.csv")
    assert float(replayed[0]["score"]) == sweep.best()["score"]
    assert float(sweep.table("replay-top/summary.csv")[0]["mean"]) == sweep.best()["score"]


@pytest.mark.parametrize("algorithm", ["auto", "tpe", "cmaes"] if FULL else ["tpe"])
def test_the_searcher_learns(sweep, algorithm):
    source = """
    def objective(trial):
        return (trial.suggest_float("x", -10, 10) - 7) ** 2
    """
    write(sweep, source, 40, search={"algorithm": algorithm}).run()
    # Random search has a median of 49.
    assert statistics.median(map(float, sweep.trials("score")[20:])) < 4


@pytest.mark.parametrize("ranks", [1, 2] if FULL else [1])
def test_a_pruned_trial_is_stopped_and_the_returned_value_is_the_score(sweep, ranks):
    scheduler = {"algorithm": "asha", "reduction": 2}
    tables = {"scheduler": scheduler, "search": {"algorithm": "random"}, "trial": {"ranks": ranks}}
    write(sweep, CURVES, 12, **tables).run(ranks=2)
    done = [row for row in sweep.trials() if row["state"] == "completed"]
    pruned = [row for row in sweep.trials() if row["state"] == "stopped"]
    assert done and pruned and len(done + pruned) == 12
    for row in done:
        assert (row["score"], row["epochs"]) == (row["params_x"], "4")
        assert float(row["reported_loss"]) == pytest.approx(float(row["score"]) - 10 + 1 / 31)
    if ranks == 1:
        assert all(int(row["note_pruned_at"]) == 10 * (int(row["epochs"]) - 1) for row in pruned)
    # The pruned trials have lower values, of something else.
    assert sweep.best()["score"] == min(float(row["score"]) for row in done)


def test_without_a_scheduler_nothing_is_pruned_and_it_says_so_once(sweep):
    err = write(sweep, CURVES, 3, sweep={"epochs": 2}, scheduler={"algorithm": "fifo"}).run().err
    assert err.count("warning") == err.count("fifo prunes no trial") == 1
    assert sweep.trials("epochs") == ["4"] * 3
    assert sweep.trials("score") == sweep.trials("params_x")


def test_several_values_a_constraint_and_pruning_before_any_report(sweep):
    source = """
    def objective(trial):
        x = trial.suggest_float("x", 0, 1, step=0.1)
        if trial.number == 1:
            raise TrialPruned("no use")
        trial.set_user_attr("excess", x - 0.55)
        return x, 1 - x
    """
    goals = {"metric": ["a", "b"], "mode": ["min", "min"], "constraints": {"excess": "<= 0"}}
    write(sweep, source, 15, sweep=goals).run()
    assert sweep.trials("state") == ["completed", "stopped"] + ["completed"] * 13
    assert sweep.trials("score")[1] == ""
    assert {row["params_x"] for row in sweep.table("pareto.csv")} <= {f"0.{n}" for n in range(6)}
    assert len(sweep.table("pareto.csv")) >= 4


@pytest.mark.parametrize("algorithm", ["auto", "sobol"] if FULL else ["sobol"])
def test_ranges_that_depend_on_values_and_choices_of_any_kind(sweep, algorithm):
    source = """
    import math

    def objective(trial):
        low = trial.suggest_int("low", 0, 9)
        high = trial.suggest_int("high", low, low + 3)
        function = trial.suggest_categorical("function", [math.sin, lambda x: x, lambda x: -x])
        shape = trial.suggest_categorical("shape", [None, (1, 2), True, 1, "1", math.nan])
        assert low <= high <= low + 3 and not isinstance(shape, list)
        assert trial.suggest_int("low", 50, 60) == low
        trial.set_user_attr("type", type(shape).__name__)
        trial.set_user_attr("self", "x" * 20_000)
        return function(high)
    """
    write(sweep, source, 24, search={"algorithm": algorithm}).run()
    assert set(sweep.trials("state")) == {"completed"}
    assert set(sweep.trials("params_function")) == {"sin", "<lambda>", "<lambda>#2"}
    assert len(set(sweep.trials("note_type"))) >= 5


@full_only
def test_declared_parameters_win_and_repeats_draw_the_same_values(sweep):
    source = """
    def objective(trial):
        return trial.suggest_float("x", 0, 1) + trial.suggest_int("n", 0, 5)
    """
    params = {"n": choice(10, 20), "misspelt": choice(1, 2)}
    err = write(sweep, source, 3, params=params, sweep={"repeats": 2}).run(ranks=3).err
    assert "no trial has read params.misspelt" in err
    assert set(sweep.trials("params_n")) <= {"10", "20"}
    assert [row["std"] for row in sweep.table("summary.csv")] == ["0.0"] * 3
    assert len(set(sweep.trials("params_x"))) == 3


@full_only
def test_a_killed_trial_asks_again_and_an_edited_range_is_followed(sweep):
    source = """
    import os, time

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        while trial.number == 2 and not os.path.exists("go"):
            time.sleep(0.01)
        return x
    """
    run = write(sweep, source, 4).start()
    sweep.await_records("asked", 3)
    run.kill()
    (sweep.folder / "go").touch()
    sweep.run()
    assert len(sweep.records("asked")) == 4
    assert sweep.trials("score") == sweep.trials("params_x")
    write(sweep, source.replace("0, 1)", "5, 6)"), 12).run("--accept-changes")
    later = [float(x) for x in sweep.trials("params_x")[4:]]
    assert min(later) >= 5 and len(set(later)) > 4


@full_only
def test_what_is_asked_or_added_while_no_job_leads_reaches_the_next_leader(sweep):
    source = """
    import os, time

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        while not os.path.exists("go"):
            time.sleep(0.05)
        return x + trial.suggest_float("y", 0, 1)
    """
    leader = write(sweep, source, 6).start("--join")
    sweep.await_records("asked", 1)
    follower = sweep.start("--join")
    sweep.await_records("asked", 2)
    leader.signal_all(signal.SIGSTOP)
    (sweep.folder / "go").touch()
    adder = sweep.spawn([HPSWEEP, "add", sweep.directory, "x=0.125"])
    wait_until(lambda: "Added" in adder.out)
    leader.kill()
    assert "resume it" not in adder.wait().out
    follower.wait()
    assert sweep.trials("state") == ["completed"] * 7
    assert sweep.trials("params_x").count("0.125") == 1
    for row in sweep.trials():
        assert float(row["score"]) == float(row["params_x"]) + float(row["params_y"])


def test_a_mistake_in_the_objective_is_named(sweep):
    mistakes = {
        "1, 2": "returned 2 values",
        "None": "returned None",
        "trial.suggest_float('x', 1, 0)": "low <= high",
        "trial.suggest_int('x', 0, 2**60)": "within 2^52",
        "trial.study.enqueue_trial({})": "cannot call study.ask, add_trial or enqueue_trial",
    }
    source = f"def objective(trial): return eval({list(mistakes)}[trial.number])"
    write(sweep, source, len(mistakes)).run(status=1)
    for error, expected in zip(sweep.trials("error"), mistakes.values(), strict=True):
        assert expected in error


def test_a_config_that_cannot_work_is_refused(sweep):
    assert "sweep.trials is missing" in write(sweep, CURVES, None).run(status=2).err
    write(sweep, CURVES, 4)
    for override, expected in [
        ("search.algorithm=grid", "in advance"),
        ("scheduler={algorithm='asha', promote=true}", "needs checkpoints"),
        ("sweep.score=best", "return value is the score"),
        ("trial.python=tune.py:objective", "keep one"),
        ("trial.optuna=tuen.py:objective", "trial.optuna names"),
    ]:
        assert expected in sweep.run("--set", override, status=2).err


def test_a_whole_optuna_script_runs_without_its_own_study(sweep):
    source = """
    import optuna

    def objective(trial: optuna.Trial) -> float:
        x = trial.suggest_float("x", -1, 1)
        assert trial.study.direction == optuna.study.StudyDirection.MINIMIZE
        assert trial.distributions == {"x": optuna.distributions.FloatDistribution(-1, 1)}
        if trial.number == 2:
            raise optuna.TrialPruned()
        return x * x

    study = optuna.create_study(study_name="mine", storage="sqlite:///mine.db")
    study.optimize(objective, n_trials=10**9)
    print(study.best_params)
    """
    (sweep.folder / "search.py").write_text(
        "import optuna\ndef make(seed): return optuna.samplers.TPESampler(seed=seed)"
    )
    write(sweep, source, 6, search={"algorithm": "python", "python": "search.py:make"}).run(ranks=2)
    assert sweep.trials("state") == ["completed"] * 2 + ["stopped"] + ["completed"] * 3
    assert not (sweep.folder / "mine.db").exists()


STORAGES = """
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
def storages():
    return "sqlite:///old.db", optuna.storages.RDBStorage("sqlite:///old.db"), JournalStorage(JournalFileBackend("old.log"))
"""


def store_studies(sweep):
    """Returns a function that reads the bytes of both storages."""
    (sweep.folder / "shared.py").write_text(STORAGES)
    fill = "for it in shared.storages()[1:]: optuna.create_study(study_name='old', storage=it).optimize(lambda _: 1, 2)"
    sweep.spawn([sys.executable, "-c", f"import optuna, shared\n{fill}"]).wait()
    return lambda: [(sweep.folder / name).read_bytes() for name in ("old.db", "old.log")]


@pytest.mark.parametrize(
    ("entry", "study"),
    [
        ("tune.py:objective", "study.optimize(objective, n_trials=7)"),
        ("tune:objective", "study.tell(study.ask(), 1)"),
    ],
)
def test_a_script_never_reaches_its_storage(sweep, frameworks, entry, study):
    read_storages = store_studies(sweep)
    before = read_storages()
    source = f"""
    import joblib, optuna, shared

    def square(x): return x * x

    def objective(trial):
        optuna.load_study(study_name="old", storage="sqlite:///old.db").set_user_attr("a", 1)
        return joblib.Parallel(2)([joblib.delayed(square)(trial.suggest_int("x", 3, 3))])[0]

    def sampler(): return optuna.samplers.RandomSampler()

    for storage in shared.storages():
        optuna.load_study(study_name=None, storage=storage)
        optuna.delete_study(study_name="old", storage=storage)
        study = optuna.create_study(study_name="old", storage=storage)
    {study}
    raise SystemExit("the study has run")
    """
    search = {"algorithm": "python", "python": "tune.py:sampler"}
    write(sweep, source, 2, trial={"optuna": entry}, search=search).command("check", sweep.config)
    sweep.run()
    assert (sweep.trials("score"), read_storages()) == (["9.0"] * 2, before)


@pytest.mark.parametrize(
    "line", ["os.remove('old.db')", "open('old.log', 'w')", "shutil.rmtree('studies', True)"]
)
def test_a_script_that_would_delete_its_storages_file_is_refused(sweep, line):
    read_storages = store_studies(sweep)
    before = read_storages()
    (sweep.folder / "studies").mkdir()
    (sweep.folder / "studies" / "copy.db").write_bytes(before[0])
    write(sweep, f"import os, shutil\n{line}\ndef objective(trial): return 1", 1)
    assert "would delete the Optuna studies" in sweep.command("check", sweep.config, status=2).err
    assert read_storages() == before and (sweep.folder / "studies" / "copy.db").exists()


def test_a_script_does_not_save_the_empty_study_over_its_own(sweep):
    source = """
    import atexit, optuna, pathlib
    def objective(trial): return 1
    save = lambda: pathlib.Path("study.pkl").write_text(str(study.trials))
    atexit.register(save)
    study = optuna.create_study()
    try:
        try:
            study.optimize(objective, n_trials=5)
        finally:
            save()
    finally:
        print(study.best_params)
    """
    (sweep.folder / "study.pkl").write_text("five trials")
    write(sweep, source, 2).command("check", sweep.config)
    sweep.run()
    assert sweep.trials("state") == ["completed"] * 2
    assert (sweep.folder / "study.pkl").read_text() == "five trials"
