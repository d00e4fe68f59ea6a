"""A trial is scored by what it has returned or validated, and ranked on equal terms."""

import pytest
from support import choice


@pytest.mark.parametrize("ranks", [1, 2])
def test_what_a_function_returns_is_its_score_and_a_test_set_changes_nothing(sweep, ranks):
    source = """
        CURVES = {"slow": [0.6, 0.4, 0.3], "fast": [0.5, 0.1, 0.4]}
        def train(trial):
            curve, loop = CURVES[trial.params["kind"]], trial.params["loop"]
            for epoch in trial.epochs(state={}) if loop == "epochs" else range(1, 4):
                trial.report(loss=curve[epoch - 1] + trial.rank, size=1)
            for size in 8, 9:
                trial.report(size=size, tested=size)
            return min(curve) + trial.rank
    """
    tables = {
        "sweep": {"epochs": 3, "constraints": {"size": "<= 1"}},
        "trial": {"ranks": ranks, "combine": "mean"},
        "params": {"loop": choice("epochs", "own"), "kind": choice("slow", "fast")},
        "checkpoint": {"keep": 1},
    }
    sweep.python(source, **tables).run(ranks=ranks)
    scores = [float(it) - (ranks - 1) / 2 for it in sweep.trials("score")]
    assert scores == pytest.approx([0.3, 0.1] * 2)
    assert (sweep.best()["trial"], sweep.checkpoints()[0]) == (1, "trial1-epoch3.h5")
    assert float(sweep.metrics("loss")[5]) == pytest.approx(0.4 + (ranks - 1) / 2)
    for name, value in {"size": "1.0", "final_size": "9.0", "tested": "9.0"}.items():
        assert sweep.trials(name) == [value] * 4


def test_a_test_set_after_an_early_break_is_not_the_score(sweep):
    source = """
        def train(trial):
            for epoch in range(1, trial.max_epochs + 1):
                trial.report(loss=10 - epoch + 2 * trial.rank)
                if epoch == trial.params["last"]:
                    break
            trial.report(loss=0)
    """
    trial, params = {"ranks": 2, "combine": "mean"}, {"last": choice(2, 4)}
    sweep.python(source, sweep={"epochs": 4}, trial=trial, params=params).run(ranks=2)
    assert (sweep.trials("score"), sweep.trials("final_loss")) == (["9.0", "7.0"], ["0.0"] * 2)


def test_a_score_that_is_far_past_the_limit_or_has_no_weights_is_pointed_out(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs(state={}):
                trial.report(loss=1 / epoch, step=40 * epoch - 20)
                trial.report(loss=2, step=40 * epoch)
    """
    head = {"progress": "step", "max_progress": 70, "score": "best"}
    output = sweep.python(source, sweep=head).run().err
    assert "over a tenth past sweep.max_progress" in output
    assert "from the middle of a pass" in output


def test_a_commands_last_line_of_a_test_set_is_not_its_score(sweep):
    source = """
        import sys
        for step in range(0, int(sys.argv[1]) + 1, 10):
            print(f"hpsweep: loss={100 - step} {step=}")
        print("hpsweep: loss=1")
    """
    head = {"progress": "step", "max_progress": 30}
    sweep.script(source, "{trial.max_progress}", sweep=head).run()
    assert sweep.metrics("loss") == ["90.0", "80.0", "70.0"]
    assert (sweep.best()["score"], sweep.trials("final_loss")) == (70, ["1.0"])


def test_a_configuration_does_not_win_on_its_one_seed_that_did_not_crash(sweep):
    source = """
        def train(trial):
            if trial.params["lr"] == 1 and trial.id % 3 > 0:
                raise FloatingPointError
            return 1 - trial.params["lr"]
    """
    sweep.python(source, sweep={"repeats": 3}, params={"lr": choice(0.1, 1)}).run(status=None)
    assert sweep.best()["params"]["lr"] == 0.1


def test_a_raised_limit_continues_the_trials(sweep):
    source = """
        def train(trial):
            for _ in trial.epochs(state={}):
                trial.report(loss=1 / (trial.progress + 1))
                trial.report(tokens=trial.progress + trial.params["batch"])
    """
    head = {"progress": "tokens", "max_progress": 8}
    sweep.python(source, sweep=head, params={"batch": choice(2, 4)}).run()
    assert "--accept-changes" in sweep.run("--set=sweep.max_progress=12", status=2).err
    sweep.run("--set=sweep.max_progress=12", "--accept-changes")
    assert [float(it) for it in sweep.metrics("tokens")] == [2, 4, 6, 8, 10, 12, 4, 8, 12]
    assert len(sweep.records("reported")) == 9


def test_a_misspelt_progress_is_refused_and_can_be_corrected(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs():
                trial.report(loss=1, tokens=epoch)
    """
    sweep.python(source, sweep={"progress": "token", "max_progress": 2})
    assert "did you mean tokens?" in sweep.run(status=2).err
    sweep.run("--set=sweep.progress=tokens")
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["completed"], ["2"])


@pytest.mark.parametrize(("window", "test_line"), [(1, "loss=1 step=30"), (2, "loss=1")])
def test_a_test_set_is_no_score_where_training_ends_short_of_its_limit(sweep, window, test_line):
    source = f"""
        for step in 10, 20, 30:
            print(f"hpsweep: loss={{100 - step}} {{step=}}")
        print("hpsweep: {test_line}")
    """
    sweep.script(source, sweep={"progress": "step", "max_progress": 35, "window": window}).run()
    assert (sweep.best()["score"], sweep.trials("final_loss")) == (65 + 5 * window, ["1.0"])


def test_a_trial_that_stays_at_the_old_limit_ranks_behind_those_that_beat_it_there(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs(state={}):
                trial.report(loss=trial.params["x"] + epoch)
    """
    tables = {"params": {"x": choice(0.1, 0.2)}, "checkpoint": {"keep": 1}}
    sweep.python(source, sweep={"epochs": 2}, **tables).run()
    sweep.run("--set=sweep.epochs=4", "--accept-changes")
    assert (sweep.best()["trial"], sweep.checkpoints()) == (0, ["trial0-epoch4-run2.h5"])
