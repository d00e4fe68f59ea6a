"""A sweep that changes: --accept-changes, hpsweep add, and a replay of the best."""

import json
import shutil
import statistics

import h5py
import pytest
from support import HPSWEEP, choice, full_only, wait_until

TRAIN = """
def train(trial):
    state = {"sum": 0}
    for epoch in trial.epochs(state=state):
        state["sum"] += epoch
        trial.report(loss=abs(trial.params["x"] - 2) + 1 / epoch, sum=state["sum"])
"""
NOISY = """
import random

def train(trial):
    trial.note(seed=trial.seed)
    return trial.params["x"] + random.Random(trial.seed).gauss(0, trial.params["noise"])
"""


def test_a_change_needs_the_flag_once_and_keeps_the_old_trials(sweep):
    sweep.write(params={"loss": choice(1, 2), "old": "a"}).run()
    before = sweep.trials()
    sweep.write(params={"loss": choice(2, 3), "new": 1})
    assert "pass --accept-changes" in sweep.run(status=2).err
    assert "--accept-changes" in sweep.command("check", sweep.config, status=2).err
    assert "would be refused" in sweep.command("sbatch", sweep.config).err
    assert "params.loss (was" in sweep.command("check", sweep.config, "--accept-changes").err
    assert "--accept-changes" in sweep.command("sbatch", sweep.config, "--accept-changes").out
    assert sweep.records("changed") == []

    assert "3 trials by grid" in sweep.run("--accept-changes", ranks=2).out
    sweep.run("--accept-changes")
    sweep.run()
    assert len(sweep.records("changed")) == 1
    assert sweep.trials()[:2] == [{**row, "params_new": ""} for row in before]
    assert sweep.trials("params_loss") == ["1", "2", "3"]
    assert sweep.trials("params_old") == ["a", "a", ""]
    assert sweep.status()["trials"] == 3
    with h5py.File(sweep.directory / "results.h5") as file:
        assert list(file["trials/params_loss"]) == [1, 2, 3]
    sweep.command("report", sweep.directory)
    sweep.command("replay", sweep.directory, "best")

    err = sweep.run("--accept-changes", "--set", "sweep.seed=3", status=2).err
    assert "Even --accept-changes" in err and "seeds" in err


def test_a_grid_becomes_a_search_that_later_resumes_keep(sweep):
    sweep.write(params={"loss": choice(1, 2)}).run()
    sweep.write(sweep={"trials": 5}, params={"loss": {"uniform": [0, 3]}})
    assert "5 trials by auto search" in sweep.run("--accept-changes").out
    assert "6 trials by auto search" in sweep.run("--set", "sweep.trials=6").out
    assert sweep.trials("state") == ["completed"] * 6


def test_more_epochs_go_on_from_the_checkpoints(sweep):
    sweep.python(TRAIN, sweep={"epochs": 2}, params={"x": choice(0, 1, 2)}, checkpoint={"keep": 2})
    sweep.run()
    out = sweep.run("--accept-changes", "--set", "sweep.epochs=4").out
    assert "in 2 earlier trials; 1 more cannot continue without a checkpoint" in out
    assert sweep.trials("sum") == ["3.0", "10.0", "10.0"]
    assert len(sweep.records("reported")) == 10
    assert sweep.best()["checkpoint"].startswith("checkpoints/trial2-epoch4")


@pytest.mark.parametrize("needs_it", [False, True])
def test_an_earlier_trial_gets_a_new_parameter_only_if_its_code_needs_it(sweep, needs_it):
    sweep.python(TRAIN, sweep={"epochs": 2}, params={"x": choice(1)}).run()
    edited = TRAIN.replace('{"sum": 0}', '{"sum": 0}; trial.params["decay"]') if needs_it else TRAIN
    params = {"x": choice(1), "decay": {"choice": [1, 0], "guess": 0}}
    sweep.python(edited, sweep={"epochs": 3}, params=params).run("--accept-changes")
    old = sweep.trials()[0]
    assert (old["state"], old["sum"]) == ("completed", "6.0")
    assert old["params_decay"] == ("0" if needs_it else "")
    assert old.get("note_new_params") == ("decay from epoch 3" if needs_it else None)
    assert sweep.trials("params_decay")[1:] == ["0", "1"]


@full_only
def test_a_replay_of_the_best_gives_an_earlier_trial_what_the_code_now_needs(sweep):
    sweep.python("def train(trial): return trial.params['x']", params={"x": choice(1)}).run()
    params = {"x": choice(5), "decay": {"uniform": [0, 1], "guess": 0.25}}
    source = "def train(trial): return trial.params['x'] + trial.params['decay']"
    sweep.python(source, sweep={"trials": 2}, params=params).run("--accept-changes")
    sweep.command("replay", sweep.directory, "--repeats", "2")
    summary = sweep.table("replay-top/summary.csv")
    assert [(row["count"], row["mean"]) for row in summary] == [("2", "1.25"), ("2", "5.25")]
    assert "other trials" in sweep.command("replay", sweep.directory, "--top", "1", status=2).err


@full_only
def test_accepting_changes_takes_a_new_snapshot(sweep):
    def run(result, **params):
        source = f"def train(trial): return {result}"
        sweep.python(source, params=params).run("--accept-changes")

    run("1", x=choice(1))
    run("2", x=choice(1, 2))
    run("trial.params['y']", x=choice(1), y=choice(3))
    assert sweep.trials("score") == ["1.0", "2.0", "3.0"]


@full_only
def test_a_command_may_follow_its_parameters(sweep):
    source = "import sys; print('hpsweep: loss=%s' % sum(map(float, sys.argv[1:])))"
    sweep.script(source, "{x}", params={"x": choice(1, 2)}).run()
    sweep.script(source, "{x}", "7", params={"x": choice(1, 2)})
    assert "different programs" in sweep.run("--accept-changes", status=2).err
    sweep.script(source, "{x}", "{y}", params={"x": choice(1, 2), "y": choice(10)})
    sweep.run("--accept-changes")
    assert sweep.trials("score") == ["1.0", "2.0", "11.0", "12.0"]
    sweep.command("replay", sweep.directory, "best")
    assert sweep.table("replay-0/trials.csv")[0]["score"] == "1.0"
    sweep.command("replay", sweep.directory, "--top", "3", "--repeats", "1")
    means = [row["mean"] for row in sweep.table("replay-top/summary.csv")]
    assert means == ["1.0", "2.0", "11.0"]


def test_add_reaches_a_live_sweep_ahead_of_the_searcher(sweep):
    source = """
    import os, time

    def train(trial):
        while not os.path.exists("go"):
            time.sleep(0.01)
        return trial.params["x"]
    """
    space = {"x": {"uniform": [0, 1]}, "kind": choice("a", "64"), "twice": {"expr": "2 * x"}}
    sweep.python(source, sweep={"trials": 3}, params=space, search={"algorithm": "random"})
    run = sweep.start()
    sweep.await_records("started")
    assert "has received the request" in sweep.command("add", sweep.config, "x=.25", "kind=64").out
    assert sweep.status()["trials"] == 4
    (sweep.folder / "go").touch()
    run.wait()
    hunch = sweep.trials()[1]
    assert [hunch[f"params_{name}"] for name in space] == ["0.25", "64", "0.5"]
    assert len(sweep.trials()) == 4
    assert list((sweep.directory / "additions").iterdir()) == []


def test_add_waits_in_an_ended_sweep_and_is_taken_once(sweep):
    sweep.write(sweep={"trials": 2}, params={"loss": {"uniform": [0, 1]}}).run()
    assert "resume it" in sweep.command("add", sweep.directory, "--trials", "2").out
    assert "makes 5 trials in all" in sweep.command("add", sweep.directory, "loss=0").out
    assert "resumed: 2 requests" in sweep.command("status", sweep.directory).out
    assert ": 5 trials by" in sweep.command("check", sweep.config).out
    requests = sweep.directory / "additions"
    shutil.copytree(requests, sweep.folder / "copies")
    assert "idle-ranks" not in sweep.run(ranks=3).err
    assert sweep.best()["trial"] == 2
    # As if the launch had been killed before it deleted them.
    shutil.copytree(sweep.folder / "copies", requests, dirs_exist_ok=True)
    (requests / "notes.txt").write_text("mine")
    sweep.run()
    assert len(sweep.trials()) == sweep.status()["trials"] == 5
    assert ": 5 trials by" in sweep.command("check", sweep.config).out
    assert [path.name for path in requests.iterdir()] == ["notes.txt"]

    sweep.command("add", sweep.directory, "--trials", "9")
    sweep.run("--fresh")
    assert len(sweep.trials()) == 2


def test_add_refuses_what_could_not_run(sweep):
    space = {
        "loss": choice(1, 2),
        "momentum": {"choice": [0], "when": {"loss": 2}},
        "twice": {"expr": "2 * loss"},
    }
    sweep.write(params=space).run()
    for words, expected in [
        ([], "give the new trial's values"),
        (["los=1"], "did you mean loss"),
        (["loss=3"], "--accept-changes"),
        (["loss", "=", "1"], "NAME=VALUE"),
        (["loss=1", "loss=2"], "twice"),
        (["twice=2"], "derived"),
        (["loss=1", "momentum=0"], "has no momentum"),
        (["--trials", "0"], "--trials"),
        (["--trials", "1"], "every point of the grid"),
        (["loss=1", "--trials", "1"], "excludes"),
    ]:
        assert expected in sweep.command("add", sweep.directory, *words, status=2).err
    assert "holds no sweep" in sweep.command("add", sweep.folder, "loss=1", status=2).err
    assert not (sweep.directory / "additions").exists()


@full_only
def test_add_loses_no_request_among_many_and_a_kill(sweep):
    params = {"loss": {"uniform": [0, 9]}, "seconds": 0.3}
    sweep.write(sweep={"trials": 8}, params=params, search={"algorithm": "sobol"})
    run = sweep.start(ranks=2)
    sweep.await_records("started")
    adders = [sweep.spawn([HPSWEEP, "add", sweep.directory, f"loss={n}"]) for n in range(4)]
    wait_until(lambda: sweep.records("added"))
    run.kill()
    for adder in adders:
        adder.wait()
    sweep.run(ranks=2)
    losses = [float(value) for value in sweep.trials("params_loss")]
    assert len(losses) == len(set(losses)) == 12 and {0, 1, 2, 3} < set(losses)


def test_a_warm_start_learns_from_several_sweeps(sweep):
    for name, values in [("a", (0.1, 0.5)), ("b", (0.2, 0.9))]:
        sweep.write(sweep={"directory": name}, params={"loss": choice(*values)}).run()
    space = {"loss": {"uniform": [0, 1]}}
    sweep.write(sweep={"trials": 2}, params=space, search={"warm_start": ["a", "b", "a/"]}).run()
    stored = (sweep.directory / "config.toml").read_text()
    assert "good = [{ loss = 0.1 }, { loss = 0.2 }]" in stored
    shutil.rmtree(sweep.folder / "b")
    sweep.run("--set", "sweep.trials=3")
    assert "b, which has no journal" in sweep.run("--set", "sweep.name=new", status=2).err


def test_the_best_are_trained_again_with_new_seeds(sweep):
    space = {"x": choice(5, 1, 1.01, 9), "noise": 0.0001}
    sweep.python(NOISY, sweep={"repeats": 2}, params=space, stop={"sweep": {"loss": "< 0"}}).run()
    top = sweep.directory / "replay-top"
    command = ["replay", sweep.config, "--top", "3", "--repeats", "4"]
    assert "ahead by more than the noise" in sweep.command(*command, ranks=2).out
    summary, trials = sweep.table("replay-top/summary.csv"), sweep.table("replay-top/trials.csv")
    assert [row["params_x"] for row in summary] == ["1", "1.01", "5"]
    assert [row["configuration"] for row in summary] == ["0", "1", "2"]
    assert [row["original_trial"] for row in summary] == ["2", "4", "0"]
    for row in summary:
        scores = [float(it["score"]) for it in trials if it["params_x"] == row["params_x"]]
        assert len(scores) == int(row["count"]) == 4
        assert float(row["mean"]) == pytest.approx(statistics.mean(scores))
        assert float(row["std"]) == pytest.approx(statistics.stdev(scores))
    seeds = {row["note_seed"] for row in trials}
    assert len(seeds) == 4 and not seeds & set(sweep.trials("note_seed"))

    sweep.command(*command[:-1], "5")
    assert sweep.table("replay-top/trials.csv")[:12] == trials
    assert json.loads(sweep.command("status", top, "--json").out)["counts"]["completed"] == 15
    assert "--fresh" in sweep.command(*command, "--set", "params.noise=1", status=2).err
    out = sweep.command(*command, "--set", "params.noise=1", "--fresh").out
    assert "is within the noise of configuration" in out


@full_only
def test_a_replay_of_the_best_keeps_conditions_and_takes_what_there_is(sweep):
    space = {
        "loss": choice(1, 2),
        "momentum": {"choice": [0.5], "when": {"loss": 2}},
        "width": choice(4),
        "twice": {"expr": "2 * width"},
    }
    sweep.write(params=space).run()
    sweep.command("replay", sweep.directory, "--top", "9", "--set", "params.width=8")
    summary = sweep.table("replay-top/summary.csv")
    found = [(it["count"], it["params_momentum"], it["params_twice"]) for it in summary]
    assert found == [("5", "", "16"), ("5", "0.5", "16")]
    assert "--top" in sweep.command("replay", sweep.directory, status=2).err
    assert "excludes" in sweep.command("replay", sweep.directory, "0", "--top", "2", status=2).err


@pytest.mark.parametrize("domain", [{"uniform": [0, 1]}, choice(0.1, 0.2, 0.3)])
def test_a_misspelt_parameter_of_a_command_is_corrected(sweep, domain):
    source = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--weight-decay", type=float, default=7)
        print(f"hpsweep: loss={parser.parse_args().weight_decay}")
    """
    keys = {"trials": 3} if "uniform" in domain else {}
    sweep.script(source, "{args}", sweep=keys, params={"weight_decay": domain}).run(status=1)
    sweep.script(source, "{args}", sweep=keys, params={"weight-decay": domain})
    sweep.run("--retry-failed", "--accept-changes")
    rows = [it for it in sweep.trials() if it["state"] == "completed"]
    assert len({it["score"] for it in rows}) == 3 and "failed" not in sweep.trials("state")
    assert all(it["score"] == it["params_weight-decay"] for it in rows)


@pytest.mark.parametrize(("returned", "status"), [(None, 0), (0, 2)])
def test_add_goes_by_what_has_met_the_sweeps_rule(sweep, returned, status):
    source = f"""
        def train(trial):
            for loss in (9, {5 if status else 0}, 9):
                trial.report(loss=loss)
            return {returned}
    """
    keys = {"params": {"x": {"uniform": [0, 1]}}, "stop": {"sweep": {"loss": "< 1"}}}
    sweep.python(source, sweep={"trials": 2, "window": 1 if status else 2}, **keys).run()
    sweep.command("add", sweep.config, "--trials", "1", status=status)
