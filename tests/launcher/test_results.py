"""status, TensorBoard and pandas, on sweeps that are live, ended and killed."""

import json
import math
import os
import pty
import signal
import subprocess
import sys

import pytest
from support import HPSWEEP, ROOT, TIMEOUT, choice, wait_until

sys.path.insert(0, str(ROOT / "python"))
import hpsweep


def on_terminal(*command, **env):
    ours, theirs = pty.openpty()
    subprocess.run(
        command, stdout=theirs, env={**os.environ, "TERM": "xterm", **env}, timeout=TIMEOUT
    )
    return os.read(ours, 1 << 16).decode()


def test_status_of_a_live_sweep_shows_who_is_silent_and_why_trials_fail(sweep):
    params = {"fault": choice("none", "throw", "hang"), "fault_epoch": 2, "seconds": 0.02}
    sweep.write(sweep={"epochs": 10_000, "time_limit": "1h"}, params=params)
    run = sweep.start(ranks=4)
    status = wait_until(
        lambda: (
            sweep.records("ended")
            and (now := sweep.status())["running"][0]["silent_seconds"] > 3
            and now
        ),
        pause=0.5,
    )
    assert [(it["trial"], it["silent_seconds"] > 3) for it in status["running"]] == [
        (2, True),
        (0, False),
    ]
    assert status["running"][0]["epoch"] == 2
    assert 0.4 < status["busy_share"] < 0.6
    assert 3000 < status["seconds_to_deadline"] < 3600
    assert "idle-ranks" in [finding["code"] for finding in status["findings"]]
    text = sweep.command("status", sweep.directory, env={"COLUMNS": "50"}).out
    assert max(map(len, text.splitlines())) <= 50
    assert all(
        words in text
        for words in ("running as", status["nodes"][0], "synthetic", "s ago", "idle-ranks")
    )
    assert "\033[" not in text
    assert "\033[" in on_terminal(HPSWEEP, "status", sweep.directory)
    assert "\033[" not in on_terminal(HPSWEEP, "status", sweep.directory, NO_COLOR="1")

    watching = sweep.spawn([HPSWEEP, "status", sweep.directory, "--watch"])
    wait_until(lambda: "running as" in watching.out)
    run.kill()
    assert "State: dead" in watching.wait().out
    assert sweep.status()["running"] == []


def test_the_summary_says_where_the_time_went(sweep):
    out = sweep.write(params={"seconds": 0.2, "loss": choice(1, 2)}).run().out
    assert "core-hours; slots were busy" in out
    assert not (sweep.directory / "pulses").exists()


def scalars(sweep, trial):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(sweep.directory / "tensorboard" / str(trial))).Reload()
    return events, {
        tag: [(it.step, it.value) for it in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }


def test_tensorboard_reads_live_files_and_no_epoch_twice(sweep):
    from tensorboard.plugins.hparams import metadata

    params = {"loss": choice(0.5, 2), "seconds": 0.02, "name": "é", "flag": True, "sizes": [1]}
    sweep.write(sweep={"epochs": 50}, params=params, output={"tensorboard": True})
    run = sweep.start()
    sweep.await_records("reported", 25)
    run.process.send_signal(signal.SIGSTOP)
    assert scalars(sweep, 0)[1]["age"][:2] == [(1, 1), (2, 2)]
    run.kill()
    sweep.run()
    for trial, loss in enumerate((0.5, 2)):
        events, found = scalars(sweep, trial)
        assert found["loss"] == [(epoch, loss) for epoch in range(1, 51)]
    content = events.PluginTagToContent("hparams")
    given = metadata.parse_session_start_info_plugin_data(
        content[metadata.SESSION_START_INFO_TAG]
    ).hparams
    assert (given["loss"].number_value, given["name"].string_value) == (2, "é")
    assert (given["flag"].bool_value, given["sizes"].string_value) == (True, "[1]")
    assert (
        metadata.parse_session_end_info_plugin_data(content[metadata.SESSION_END_INFO_TAG]).status
        == 1
    )


def test_a_tensorboard_that_stays_open_follows_a_resume(sweep):
    from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

    sweep.write(sweep={"epochs": 50}, params={"seconds": 0.02}, output={"tensorboard": True})
    run = sweep.start()
    sweep.await_records("reported", 25)
    run.kill()
    folder = str(sweep.directory / "tensorboard" / "0")
    old = event_accumulator.EventAccumulator(folder).Reload()
    new = plugin_event_accumulator.EventAccumulator(folder).Reload()
    assert old.Scalars("loss")
    sweep.run()
    assert [it.step for it in old.Reload().Scalars("loss")] == list(range(1, 51))
    assert [it.step for it in new.Reload().Tensors("loss")] == list(range(1, 51))


def test_metric_names_that_differ_by_trial_get_rows_and_not_columns(sweep):
    sweep.python(
        """
        def train(trial):
            for epoch in trial.epochs():
                own = {f"run{trial.id}/{epoch}/{i}": i for i in range(5)}
                trial.report({**own, **({"late": 2} if trial.id > 150 else {})}, loss=1)
        """,
        sweep={"epochs": 8},
        params={"x": {"int": [1, 200]}},
    )
    run = sweep.run()
    assert "7,901 metrics" in run.out + run.err
    assert len(sweep.metrics()[0]) == 3 + 101
    assert sweep.metrics("late")[-1] == "2.0"
    rare = sweep.table("rare_metrics.csv")
    assert len(rare) == 7901
    assert list(rare[-1].values()) == ["199", "8", "run199/8/4", "4.0"]


def test_paths_that_are_not_utf8_are_kept_as_they_are(sweep):
    folder = sweep.folder / os.fsdecode(b"donn\xe9es")
    folder.mkdir()
    sweep.python("def train(trial): (trial.dir / 'note').touch(); return 1")
    for name in ("sweep.toml", "train.py"):
        (sweep.folder / name).rename(folder / name)
    sweep.command(folder / "sweep.toml", ranks=2)
    directory = folder / "runs" / "sweep"
    sweep.command(directory / "config.toml")
    sweep.command("replay", directory, "0")
    sweep.command("report", directory)
    sweep.command("status", directory, "--json")
    assert (directory / "trials" / "0" / "note").exists()
    assert (directory / "replay-0" / "trials" / "0" / "note").exists()
    assert [path for path in sweep.folder.iterdir() if path.is_dir()] == [folder]


def test_tensorboard_can_be_asked_for_afterwards(sweep):
    sweep.write(params={"loss": 3}).run()
    assert not (sweep.directory / "tensorboard").exists()
    sweep.run("--set", "output.tensorboard=true")
    assert scalars(sweep, 0)[1]["loss"] == [(1, 3)]


def test_a_notebook_follows_a_live_sweep_from_its_first_moment(sweep):
    source = """
        import pathlib, time
        def train(trial):
            while trial.id >= int(pathlib.Path("allowed").read_text() or 0):
                time.sleep(0.02)
            return trial.params["x"]
    """
    (sweep.folder / "allowed").write_text("0")
    params = {"idle": {"uniform": [0, 1]}, "x": {"uniform": [0, 1]}}
    sweep.python(source, sweep={"trials": 50}, params=params, search={"algorithm": "sobol"}).start()
    sweep.await_records("launched")
    assert "completed" not in list(hpsweep.results(sweep.directory).state)
    assert hpsweep.importance(sweep.directory).empty and hpsweep.best(sweep.directory) is None
    (sweep.folder / "allowed").write_text("40")
    wait_until(lambda: len(hpsweep.results(sweep.directory)) == 41, pause=0.1)
    assert list(hpsweep.results(sweep.directory).state) == ["completed"] * 40 + ["running"]
    assert hpsweep.importance(sweep.directory)["x"] > 0.9
    assert sweep.status()["state"] == "running"


def test_pandas_gets_the_right_types(sweep):
    params = {
        "fault": choice("none", "nan", "throw"),
        "loss": 0.1 + 0.2,
        "count": {"choice": [2**53 + 1], "when": {"fault": "nan"}},
        "flag": {"choice": [True], "when": {"fault": "nan"}},
        "text": "=007",
        '"a/b"': [1, "x"],
    }
    sweep.write(sweep={"epochs": 2}, params={**params, "fault_epoch": 2}).run()
    trials = hpsweep.results(sweep.directory)
    assert list(trials.columns) == list(sweep.trials()[0])
    types = [str(trials[name].dtype) for name in ("trial", "score", "params_count", "params_flag")]
    assert types == ["int64", "float64", "Int64", "boolean"]
    assert trials["state"].tolist() == ["completed", "completed", "failed"]
    assert trials["params_count"].isna().tolist() == [True, False, True]
    row = trials.iloc[1]
    assert (row["params_count"], row["params_text"], row["params_a/b"]) == (
        2**53 + 1,
        "=007",
        [1, "x"],
    )
    assert math.isnan(row["score"])
    assert hpsweep.metrics(sweep.directory)["epoch"].tolist() == [1, 2, 1, 2, 1]
    best = hpsweep.best(sweep.directory)
    assert json.dumps({**best, "checkpoint": 0}) == json.dumps({**sweep.best(), "checkpoint": 0})
    assert int(hpsweep.load_checkpoint(best["checkpoint"])["model"]["age"]) == 2
    with pytest.raises(FileNotFoundError, match="holds no sweep"):
        hpsweep.results(sweep.folder)
