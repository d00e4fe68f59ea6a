"""Functions, commands and plugins train for their whole length, in the unit of sweep.progress."""

import pytest
from support import ROOT, SANITIZED, choice
from test_frameworks import python

EXAMPLES = ROOT / "examples" / "python"


def curves(sweep, column="loss"):
    found = {trial: [] for trial in sweep.trials("trial")}
    for row in sweep.metrics():
        found[row["trial"]].append(float(row[column]))
    return list(found.values())


def has_saved(sweep):
    return [(sweep.directory / f"trials/{it}/model").exists() for it in sweep.trials("trial")]


def test_a_function_gets_to_its_end_only_if_it_was_told_its_length(sweep):
    source = """
        import itertools
        def fit(trial, epochs):
            for epoch in range(1, epochs + 1):
                trial.report(loss=epoch)
        def train(trial):
            kind = trial.params["kind"]
            if kind != "inside":
                trial.report(loss=9)
            if kind == "epochs":
                for loss, _ in enumerate(trial.epochs(state={}), 1):
                    trial.report(loss=loss)
            elif kind == "count":
                for epoch in trial.epochs(2):
                    trial.report(loss=epoch, length=trial.max_epochs)
            elif kind == "own":
                fit(trial, trial.max_epochs)
                trial.report(loss=7)
            elif kind == "inside":
                for epoch in range(trial.max_epochs + 1):
                    trial.report(loss=epoch)
            else:
                for epoch in itertools.count(1):
                    trial.report(loss=epoch)
            (trial.dir / "model").touch()
    """
    params = {"kind": choice("epochs", "count", "own", "inside", "endless")}
    sweep.python(source, sweep={"epochs": 3}, params=params).run()
    assert curves(sweep) == [[1, 2, 3], [1, 2], [1, 2, 3], [0, 1, 2, 3], [1, 2, 3]]
    assert has_saved(sweep) == [True, True, True, True, False]
    assert sweep.trials("note_untrained") == ['{"loss": 9.0}'] * 3 + ["", '{"loss": 9.0}']
    assert (sweep.trials("final_loss")[2], sweep.trials("length")[1]) == ("7.0", "2.0")


def test_a_search_with_no_length_is_refused_and_goes_on_once_it_has_one(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs():
                trial.report(loss=epoch)
    """
    sweep.python(source, params={"x": choice(1, 2)})
    assert "sweep.epochs" in sweep.run(status=2).err
    assert "failed" not in sweep.trials("state")
    sweep.run("--set=sweep.epochs=2")
    assert curves(sweep) == [[1, 2], [1, 2]]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_function_trains_to_its_own_limit_and_knows_its_progress_after_a_resume(sweep, ranks):
    source = """
        def train(trial):
            assert type(trial.max_progress) is type(trial.progress) is int
            for epoch in trial.epochs(state={}):
                before = trial.progress
                if before == 20 and trial.id == 0:
                    interrupt(trial)
                trial.report(loss=before, tokens=before + 10)
                assert trial.world_size > 1 or trial.progress == before + 10
    """
    head = {"progress": "tokens", "max_progress": {"expr": "25 * width"}}
    python(sweep, source, sweep=head, trial={"ranks": ranks}, params={"width": choice(2, 1)})
    sweep.run(ranks=ranks, status=75)
    sweep.run(ranks=ranks)
    assert curves(sweep) == [[0, 10, 20, 30, 40], [0, 10, 20]]
    assert len(sweep.records("reported")) == 8


def test_rapid_reports_end_exactly_at_the_limit(sweep):
    source = """
        def train(trial):
            while trial.params["is_endless"] or trial.progress < trial.max_progress:
                trial.report(loss=1, step=trial.progress + 3)
            (trial.dir / "model").touch()
    """
    head = {"progress": "step", "max_progress": 1000}
    sweep.python(source, sweep=head, params={"is_endless": choice(False, True)}).run()
    assert curves(sweep, "step") == [list(range(3, 1003, 3))] * 2
    assert has_saved(sweep) == [True, False]


SCRIPT = """
    import os, pathlib, sys
    length, form = int(sys.argv[1]), sys.argv[3]
    for count in range(length + 1):
        print(form.format(count), f"loss={count}", flush=True)
    print("hpsweep: limit=" + (os.environ["HPSWEEP_MAX_PROGRESS"] or "-1"))
    pathlib.Path(sys.argv[2], "model").touch()
"""


def test_a_command_that_was_told_its_length_gets_to_its_end(sweep):
    params = {"form": choice("hpsweep:", "hpsweep: epoch={}")}
    arguments = "{trial.max_epochs}", "{trial.dir}", "{form}"
    run = sweep.script(SCRIPT, *arguments, sweep={"epochs": 3}, params=params).run()
    assert (curves(sweep), has_saved(sweep)) == ([[0, 1, 2, 3], [1, 2, 3]], [True, True])
    assert sweep.trials("note_untrained") == ["", '{"loss": 0.0}']
    assert "cut off" not in run.err


def test_a_command_is_told_its_own_limit_as_a_whole_number(sweep):
    arguments = "{trial.max_progress}", "{trial.dir}", "step {{}}:"
    trial = {"metrics": {"loss": r"loss=(\S+)", "step": r"step (\d+)"}}
    head = {"progress": "step", "max_progress": {"expr": "1.5 * width"}}
    sweep.script(SCRIPT, *arguments, sweep=head, trial=trial, params={"width": choice(2, 4)}).run()
    assert curves(sweep) == [[1, 2, 3], [1, 2, 3, 4, 5, 6]]
    assert (sweep.trials("limit"), has_saved(sweep)) == (["3.0", "6.0"], [True, True])
    sweep.script("", "{trial.max_progress}", sweep={"progress": "step", "max_progress": 2e21})
    sweep.run("--fresh", status=None)
    assert "train.py 2000000000000000000000" in sweep.log(0)
    sweep.script("", "{trial.max_progress}")
    assert "sweep.max_progress is not set" in sweep.run("--fresh", status=2).err


def test_a_plugin_trains_for_its_length_after_a_report_of_the_untrained_model(sweep):
    acts = choice("baseline", "baseline_and_count", "own_length", "asks_and_never_ends")
    sweep.write(sweep={"epochs": 3}, params={"act": acts}).run()
    assert curves(sweep) == [[1, 2, 3], [1, 2], [0, 1, 2, 3], [1, 2, 3, 4]]
    assert has_saved(sweep) == [True, True, True, False]
    assert sweep.trials("note_untrained") == ['{"loss": 9.0, "other": 9.0}'] * 2 + ["", ""]
    head = {"progress": "tokens", "max_progress": 25}
    sweep.write(sweep=head, params={"act": "tokens"}).run("--fresh")
    assert curves(sweep) == [[0, 10 / 25, 20 / 25]]


# Its weights are the number of epochs trained. Its first run fails after the third epoch.
RESUMES_ITSELF = """
    import pathlib, sys
    def main(folder, kind, report):
        latest, cache = pathlib.Path(folder, "latest"), pathlib.Path(folder, "cache")
        is_first_run = not cache.exists()
        if is_first_run:
            cache.write_text("data")
        if kind == "cache":
            cache.read_text()
        done = int(latest.read_text()) if latest.exists() else 0
        for epoch in range(done + 1, 7):
            if kind == "saves" or (kind == "sparse" and epoch % 2 == 0):
                latest.write_text(str(epoch))
            report(loss=100 - epoch, step=10 * epoch)
            if epoch == 3 and is_first_run:
                sys.exit(1)
        pathlib.Path(folder, "model").touch()
    def train(trial):
        main(trial.dir, trial.params["kind"], trial.report)
    if __name__ == "__main__":
        main(*sys.argv[1:], lambda loss, step: print(f"hpsweep: {loss=} {step=}"))
"""


@pytest.mark.parametrize("progress", [None, "step"])
@pytest.mark.parametrize("is_command", [True, False])
def test_code_that_resumes_by_itself_gets_a_true_curve(sweep, is_command, progress):
    tables = {
        "sweep": {"epochs": 6, "progress": progress},
        "trial": {"retries": 1},
        "params": {"kind": choice("saves", "sparse", "cache", "nothing")},
    }
    if is_command:
        sweep.script(RESUMES_ITSELF, "{trial.dir}", "{kind}", **tables)
    else:
        sweep.python(RESUMES_ITSELF, **tables)
    run = sweep.run()
    assert curves(sweep) == [[99, 98, 97, 96, 95, 94]] * 4
    assert (sweep.metrics("epoch"), has_saved(sweep)) == (list("123456") * 4, [True] * 4)
    assert run.err.count("continued by itself") == (progress is None)


def test_a_script_that_resumes_by_itself_after_a_stop_gets_a_true_curve(sweep):
    source = """
        import pathlib, signal, sys, time
        latest = pathlib.Path(sys.argv[1], "latest")
        for epoch in range(int(latest.read_text()) + 1 if latest.exists() else 1, 7):
            while epoch == 4 and not pathlib.Path("go").exists():
                time.sleep(0.01)
            latest.write_text(str(epoch))
            print(f"hpsweep: loss={100 - epoch}")
            if epoch == 4:
                signal.pause()
    """
    run = sweep.script(source, "{trial.dir}", sweep={"epochs": 6}).start()
    sweep.await_records("reported", 3)
    sweep.command("stop", sweep.directory)
    sweep.await_records("stopping", 1)
    (sweep.folder / "go").touch()
    run.wait(75)
    sweep.run()
    assert curves(sweep) == [[99, 98, 97, 96, 95, 94]]


def run_example(sweep, name, *settings):
    settings = (f"sweep.directory={sweep.directory}", *settings)
    return sweep.command(EXAMPLES / f"{name}.toml", "--fresh", *(f"--set={it}" for it in settings))


@pytest.mark.skipif(SANITIZED, reason="slow, and the other tests cover the launcher")
def test_asha_keeps_the_best_batch_size_of_a_language_model(sweep):
    run_example(sweep, "language_model", "scheduler={algorithm='fifo'}")
    assert set(sweep.trials("tokens")) == {"65536.0"}
    winner = sweep.best()
    run_example(sweep, "language_model")
    assert (sweep.best()["params"], sweep.best()["score"]) == (winner["params"], winner["score"])
    assert "stopped" in sweep.trials("state")


def test_a_script_like_cleanrl_is_scored_by_its_last_episodes_and_saves_its_model(sweep):
    points = "search.points=[{lr=0.5},{lr=0.001}]"
    run = run_example(sweep, "like_cleanrl", points, "sweep.trials=2")
    assert sweep.trials("state") == ["completed", "stopped"]
    assert (sweep.directory / "trials/0/policy.npy").exists()
    steps, returns = curves(sweep, "global_step")[0], curves(sweep, "episodic_return")[0]
    assert len(returns) == sweep.log(0).count("episodic_return=")
    assert len(set(steps)) < len(steps)
    assert sweep.best()["score"] == pytest.approx(sum(returns[-20:]) / 20)
    assert "cut off" not in run.err
