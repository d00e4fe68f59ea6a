"""Replayed steps give what eager ones give. Each test runs on the CPU against a test double of CUDA
graphs, and under ./dev cuda against the real ones."""

import json
import sys
from pathlib import Path

import pytest
from support import BUILD, ROOT, choice

PLUGIN = BUILD / "tests" / "plugins" / "graphed.so"
WARNING = "runs as it is"


@pytest.fixture(params=[0, pytest.param(1, marks=pytest.mark.gpu)], ids=["double", "gpu"])
def gpus(request):
    return request.param


def run_twins(sweep, fashion, gpus, batches, ranks=1, epochs=2, **params):
    """Returns how often each trial's steps ran as code in its last epoch."""
    sweep.write(
        sweep={"epochs": epochs},
        trial={"plugin": PLUGIN, "gpus_per_rank": gpus, "ranks": ranks},
        data={"path": fashion, "validation": 100, "limit_batches": batches},
        params=params,
    ).run(ranks=ranks)
    assert set(sweep.trials("state")) == {"completed"}
    for row in sweep.metrics():
        assert float(row["difference"]) < 1e-4, row
        for name in ("loss", "train_loss"):
            assert float(row[name]) == pytest.approx(float(row[f"twins_{name}"]), abs=1e-4)
    return [float(calls) for calls in sweep.trials("train_calls")]


def test_a_plugin_replays_with_a_rate_that_changes_at_every_other_step(sweep, fashion, gpus):
    optimizers = choice("adam", "adamw", "sgd")
    calls = run_twins(sweep, fashion, gpus, 20, optimizer=optimizers, quirk=choice("none", "run"))
    assert calls == [4] * 6  # Three warm up, and one is captured.
    assert sweep.trials("validation_calls") == ["5.0"] * 6  # And the short last batch.


def test_a_plugin_captures_again_for_a_new_shape_mode_or_option(sweep, fashion, gpus):
    calls = run_twins(sweep, fashion, gpus, 30, epochs=1, quirk=choice("shapes", "eval", "decay"))
    assert calls == [9, 9, 9]  # Two captures, after the step that made the optimizer's state.


@pytest.mark.parametrize(
    ("batches", "reasons", "more"),
    [
        (8, {"item": "cannot wait", "random": "random numbers", "rate": "learning rate"}, {}),
        (8, {"none": "hpsweep::Fused"}, {"optimizer": "plain"}),
        (102, {"options": "keep changing"}, {"epochs": 1}),
    ],
)
def test_a_plugins_step_that_cannot_be_captured_says_why_once(
    sweep, fashion, gpus, batches, reasons, more
):
    calls = run_twins(sweep, fashion, gpus, batches, quirk=choice(*reasons), **more)
    assert calls == [batches] * len(reasons)
    for trial, reason in enumerate(reasons.values()):
        assert sweep.log(trial).count(WARNING) == 1
        assert reason in sweep.log(trial)


def test_a_trial_of_two_ranks_stays_eager_and_says_so(sweep, fashion):
    assert run_twins(sweep, fashion, 0, 8, ranks=2, quirk="run") == [8]
    assert "several ranks" in sweep.log(0)


def test_python_steps(sweep, gpus):
    pytest.importorskip("torch")
    script = Path(__file__).with_name("graphed_cases.py")
    run = sweep.spawn([sys.executable, script, gpus], {"PYTHONPATH": str(ROOT / "python")}).wait()
    assert json.loads(run.out.splitlines()[-1])["cases"] > 25
