"""trial.skip(), trial.note(), None as a value, and a returned score that comes too late."""

import sys

import pytest
from support import ROOT, choice

sys.path.insert(0, str(ROOT / "python"))
import hpsweep

SKIPS_LARGE = """
    def train(trial):
        for epoch in trial.epochs(trial.max_epochs or 1, state={}):
            trial.report(loss=-trial.params["x"])
            if trial.params["x"] > 5 and trial.rank == trial.world_size - 1:
                try:
                    trial.skip("too\\nlarge")
                except Exception:
                    pass
"""


def skipped(sweep):
    return [row for row in sweep.trials() if row.get("note_skipped")]


@pytest.mark.parametrize(("ranks", "repeats"), [(1, 1), (2, 1), (1, 2)])
def test_a_skipped_trial_has_no_score_and_costs_none_of_the_budget(sweep, ranks, repeats):
    tables = {
        "sweep": {"trials": 3, "epochs": 2, "repeats": repeats, "score": "best"},
        "search": {"algorithm": "random", "points": [{"x": 7.0}]},
        "params": {"x": {"uniform": [0, 8]}},
    }
    run = sweep.python(SKIPS_LARGE, trial={"ranks": ranks}, **tables).run(ranks=ranks)
    assert "trial 0 was skipped: too" in run.out
    assert {(row["state"], row["score"], row["error"]) for row in skipped(sweep)} == {
        ("stopped", "", "")
    }
    assert sweep.trials("state").count("completed") == 3 * repeats
    assert sweep.best()["params"]["x"] <= 5
    assert not [name for name in sweep.checkpoints() if name.startswith("trial0-")]
    trials = sweep.trials()
    sweep.run(ranks=ranks)
    assert sweep.trials() == trials
    assert sweep.status()["trials"] == len(trials)


def test_a_grid_ends_when_its_points_do(sweep):
    run = sweep.python(SKIPS_LARGE, params={"x": choice(9, 1, 7)}).run()
    assert sweep.trials("state") == ["stopped", "completed", "stopped"]
    assert "fewer trials than" not in run.out + run.err
    assert sweep.status()["trials"] == 3


def test_a_kill_just_after_a_skip_does_not_run_the_trial_again(sweep):
    sweep.python(SKIPS_LARGE, params={"x": choice(1, 9)}).run()
    journal = (sweep.directory / "journal").read_bytes()
    cut = journal.index(b"\n", journal.index(b"\tskipped\t")) + 1
    (sweep.directory / "journal").write_bytes(journal[:cut])
    sweep.run()
    assert (sweep.trials("state"), len(sweep.records("started"))) == (["completed", "stopped"], 2)


def test_a_sweep_that_skips_everything_ends(sweep):
    tables = {"search": {"algorithm": "random"}, "params": {"x": {"uniform": [6, 9]}}}
    run = sweep.python(SKIPS_LARGE, sweep={"trials": 2}, **tables).run()
    assert len(skipped(sweep)) == len(sweep.trials()) == 142
    assert run.err.count("over 140 trials were skipped") == 1


def test_the_searcher_steers_away_from_what_was_skipped(sweep):
    source = """
        def train(trial):
            if trial.params["x"] > 0.3: trial.skip()
            return (trial.params["x"] - 0.1) ** 2
    """
    sweep.python(
        source, sweep={"trials": 40}, search={"algorithm": "tpe"}, params={"x": {"uniform": [0, 1]}}
    ).run()
    # At random, 21 of any 30 would be skipped.
    assert sweep.trials("state")[-30:].count("stopped") <= 10


def test_notes_become_columns_that_keep_their_types(sweep):
    source = """
        import pathlib, numpy
        def train(trial):
            trial.note(text="first", path=pathlib.Path("a/b"), size=numpy.int64(3), none=None, mine=1)
            trial.note(text="=1+1,\\t\\"é\\"\\n", shape=(2, 0.5), flag=trial.params["x"] is None)
            if trial.id == 1: trial.note(**{"only/here": {"a": 1}})
            trial.report(loss=trial.id, note_mine=7)
    """
    sweep.python(source, params={"x": choice({"none": True}, 2)}).run()
    sweep.run()  # The tables are written again from the journal.
    first, second = hpsweep.results(sweep.directory).to_dict("records")
    assert {name: first[f"note_{name}"] for name in ("text", "path", "size", "none", "shape", "flag")} == {
        "text": '=1+1,\t"é"\n', "path": "a/b", "size": 3, "none": None, "shape": [2, 0.5], "flag": True,
    }  # fmt: skip
    assert (first["note_only/here"], second["note_only/here"]) == (None, {"a": 1})
    assert (first["note_mine"], first["hpsweep_note_mine"]) == (7, 1)
    assert sweep.trials("note_text")[0].startswith("'=")
    assert hpsweep.best(sweep.directory)["params"] == {"x": None}


def test_the_limits_of_notes_are_named(sweep):
    source = """
        def train(trial):
            trial.note(**{f"{trial.id}.{i}": i for i in range(60)})
            trial.note(**{"0.0": "x" * 10_001 * (trial.id == 2)})
            return 1
    """
    run = sweep.python(source, params={"x": choice(1, 2, 3)}).run()
    assert sum(name.startswith("note_") for name in sweep.trials()[0]) == 100
    assert run.err.count("limit of 100 names") == 1
    assert "limit of 10,000 characters" in sweep.trials("error")[2]


@pytest.mark.parametrize(("epochs", "returned"), [(2, 5), (2, 2), (3, 5)])
def test_a_returned_score_counts(sweep, epochs, returned):
    source = f"""
        def train(trial):
            trial.report(loss=1), trial.report(loss=2)
            return {returned}
    """
    sweep.python(source, sweep={"epochs": epochs}).run()
    assert sweep.best()["score"] == returned


def test_both_calls_work_without_the_launcher(capsys):
    trial = hpsweep.Trial()
    trial.note(gpu="none")
    with pytest.raises(SystemExit):
        trial.skip("too large")
    assert capsys.readouterr().out == "note: gpu='none'\nskipped: too large\n"
