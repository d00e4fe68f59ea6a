"""Each command that a closing summary advises is pasted into a shell, and must do what it says."""

import os
import re
from pathlib import Path

from support import HPSWEEP

SHELL = {
    "PATH": f"{Path(HPSWEEP).parent}:{os.environ['PATH']}",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",  # Open MPI 4.
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # Open MPI 5.
}


def follow(sweep, run, words):
    advice = run.out.partition("What to do next:\n")[2]
    found = re.search(rf"{words}.*\n    (.*)", advice)
    assert found, run.out
    return sweep.spawn(["bash", "-c", found[1]], SHELL).wait()


def test_widening_a_range_and_fixing_an_idle_parameter(sweep):
    sweep.directory = sweep.folder / "it's $HOME"
    params = {
        '"opt.lr"': {"loguniform": [0.01, 1], "guess": 0.5},
        '"a `b`"': {"choice": ["it's", '"$(x)"']},
        "loss": {"expr": "log(opt.lr)"},
    }
    keys = {"trials": 80, "directory": sweep.directory}
    run = sweep.write(sweep=keys, params=params, search={"algorithm": "sobol"}).run(ranks=2)
    run = follow(sweep, run, "crowd the low end of opt.lr")
    assert "2 ranks" in run.out
    assert len(sweep.trials()) == 120
    assert sweep.best()["params"]["opt.lr"] < 0.01
    kept = sweep.best()["params"]["a `b`"]
    follow(sweep, run, "a `b` made almost no difference")
    assert sweep.trials("params_a `b`")[120:] == [kept] * 60


def test_retrying_failures_and_confirming_a_winner_twice(sweep):
    source = """
        import random
        def train(trial):
            assert trial.id > 1
            return random.Random(trial.id).random()
    """
    params = {"x": {"int": [1, 4]}}
    run = sweep.python(source, sweep={"repeats": 3}, params=params, trial={"snapshot": True}).run()
    assert "2 trials, as in logs/0.log: " in run.out
    code = sweep.folder / "train.py"
    code.write_text(code.read_text().replace("> 1", ">= 0"))
    run = follow(sweep, run, "2 trials failed")
    assert set(sweep.trials("state")) == {"completed"}
    assert "Best configurations" in follow(sweep, run, "within the noise").out
    # The first replay is now in the way.
    follow(sweep, sweep.run("--set=params.x={int=[1,6]}", "--accept-changes"), "within the noise")
    assert {row["count"] for row in sweep.table("replay-top/summary.csv")} == {"6"}
