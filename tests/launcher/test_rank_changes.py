"""Sweeps whose trials' number of ranks, or whose rule for combining their reports, changes."""

import zlib

import h5py
from support import choice

# The first trial has the sweep stopped in its second epoch, unless it has resumed.
INTERRUPTED = """
    import subprocess

    def train(trial):
        state = {{"steps": 0, "position": {position}}}
        for epoch in trial.epochs(state=state):
            state["steps"] += 1
            if (trial.id, epoch, trial.rank) == (0, 2, 0):
                subprocess.run(["hpsweep", "stop", trial.dir.parents[1]], check=True)
            trial.report(loss=trial.params["x"] / epoch, steps=state["steps"], ranks=-1)
"""


def interrupt(sweep, position):
    sweep.python(
        INTERRUPTED.format(position=position),
        sweep={"epochs": 4},
        trial={"ranks": 2},
        params={"x": choice(1, 2)},
    )
    sweep.run(ranks=2, status=75)
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["paused"], ["2"])


def test_a_trial_goes_on_with_other_ranks_and_the_tables_say_so(sweep):
    interrupt(sweep, position=0)
    run = sweep.run("--set", "trial.ranks=1")
    change = "from 2 ranks to 1 after epoch 2"
    assert change in run.err
    assert f"Ranks changed: trial 0 went {change}" in run.out
    assert sweep.metrics("steps") == ["1.0", "2.0", "3.0", "4.0"] * 2
    assert sweep.trials("ranks") == ["-1.0", "-1.0"]
    assert sweep.trials("hpsweep_ranks") == ["1", "1"]
    assert sweep.trials("ranks_changed") == [change, ""]


def test_a_trial_with_state_of_each_rank_waits_for_a_job_of_its_size(sweep):
    interrupt(sweep, position="trial.rank")
    one_rank = ["--set", "trial.ranks=1"]
    wait, remedy = "trial 0 waits for a job with trial.ranks = 2", "--set trial.ranks=2"
    assert wait not in sweep.command("status", sweep.directory).out
    assert wait not in sweep.command("check", sweep.config).out
    assert f"[other-ranks]: {wait}" in sweep.command("check", sweep.config, *one_rank).out

    run = sweep.run(*one_rank, status=75)
    assert (run.err.count(remedy), "same command" in run.err) == (1, False)
    assert f"Waiting: {wait}" in run.out
    assert sweep.trials("state") == ["paused", "completed"]
    text = sweep.command("status", sweep.directory).out
    assert (wait in text, remedy in text, "same command" in text) == (True, True, False)
    status = sweep.status()
    assert (status["reason"], status["waiting"]) == ("ranks", [{"ranks": 2, "trials": [0]}])

    sweep.command(sweep.directory / "config.toml", *remedy.split(), ranks=2)
    assert sweep.metrics("steps") == ["1.0", "2.0", "3.0", "4.0"] * 2
    with h5py.File(sweep.directory / "results.h5") as results:
        assert results.attrs["format_version"] == 2
        assert list(results["trials/hpsweep_ranks"]) == [2, 1]
    assert "ranks_changed" not in sweep.trials()[0]


# Rank 1 reports the parameter `other`.
TWO_REPORTS = """
    def train(trial):
        for epoch in trial.epochs(state={}):
            trial.report(loss=trial.params["other"] if trial.rank else 2.0)
"""


def write_two_reports(sweep, *others):
    params = {"other": choice(*others)}
    sweep.python(TWO_REPORTS, sweep={"epochs": 1}, trial={"ranks": 2}, params=params)


def test_the_remedy_for_a_placeholder_works_and_marks_the_scores_of_the_other_rule(sweep):
    write_two_reports(sweep, 0.0, 4.0)
    sweep.run(ranks=2)
    assert sweep.trials("score") == ["", "3.0"]
    first = ["--set", "trial.combine=first"]
    refusal = sweep.command("check", sweep.config, *first, status=2).err
    assert 'trial.combine (was "mean", now "first"); pass --accept-changes' in refusal

    run = sweep.run(*first, "--retry-failed", ranks=2)
    assert "the old rule has scored 1 trial" in run.out
    assert sweep.trials("score") == ["2.0", "3.0"]
    assert sweep.trials("note_combine") == ["", "mean up to epoch 1"]
    assert 'was "first", now "mean"' in sweep.command("check", sweep.config, status=2).err


def as_format_2(journal):
    """Takes away the fields that later formats have added."""
    added = {"started": 2, "saved": 2, "joined": 4, "reported": 1}
    lines = []
    for line in journal.read_text().splitlines():
        fields = line.split("\t")[1:]
        fields = fields[: len(fields) - added.get(fields[0], 0)]
        body = "\t".join([fields[0], "2"] if fields[0] == "hpsweep-journal" else fields)
        lines.append(f"{zlib.crc32(body.encode()):08x}\t{body}\n")
    journal.write_text("".join(lines))


def test_a_sweep_from_before_trial_combine_stays_with_rank_0_and_so_does_its_replay(sweep):
    write_two_reports(sweep, 2.0, 4.0, 6.0)
    sweep.run("--set", "sweep.trials=1", "--set", "search.algorithm=grid", ranks=2)
    as_format_2(sweep.directory / "journal")
    for trials in (2, 3):
        sweep.run("--set", f"sweep.trials={trials}", "--set", "search.algorithm=grid", ranks=2)
    assert (sweep.trials("score"), sweep.trials("ranks")) == (["2.0"] * 3, ["2"] * 3)
    assert "note_combine" not in sweep.trials()[0]
    mean = ["--set", "trial.combine=mean"]
    assert "trial.combine" in sweep.command("check", sweep.config, *mean, status=2).err

    sweep.command("replay", sweep.directory, "2", ranks=2)
    assert sweep.table("replay-2/trials.csv")[0]["score"] == "2.0"
