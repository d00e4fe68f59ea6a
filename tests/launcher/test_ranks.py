"""Every rank of a trial reports, and a checkpoint of the code's own counts only when it is whole."""

import math
import signal

import pytest
from support import choice, wait_until

# Keeps the two ranks in the same epoch, as the gradients' all-reduce would.
TOGETHER = """
        import os, time
        def together(trial, step):
            (trial.dir / f"at-{step}-{trial.rank}").touch()
            while not (trial.dir / f"at-{step}-{1 - trial.rank}").exists(): time.sleep(0.005)
"""
PAIR = {"ranks": 2}


def numbers(cells):
    return [float(cell) for cell in cells]


def test_a_metric_is_the_mean_of_the_ranks_that_report_it(sweep):
    source = """
        def train(trial):
            kind, mine = trial.params["kind"], 1.5 + trial.rank
            if kind == "returned":
                return {"loss": mine, "test": 10 * mine}
            for epoch in range(1, 3) if kind == "own" else trial.epochs():
                if kind == "nan" and trial.rank == 1:
                    trial.report(loss=float("nan"))
                elif kind != "last" or trial.rank == 1:
                    trial.report(loss=mine - 10 * (kind == "nan"))
                if kind == "break":
                    break
            trial.report(test=10 * mine)
    """
    kinds = choice("loop", "own", "returned", "break", "last", "nan")
    sweep.python(source, sweep={"epochs": 2}, trial=PAIR, params={"kind": kinds})
    run = sweep.run(ranks=2)
    *scores, diverged = numbers(sweep.trials("loss"))
    assert scores == [2, 2, 2, 2, 2.5] and math.isnan(diverged)
    assert numbers(sweep.trials("test")) == [20] * 6 and sweep.best()["trial"] == 0
    assert run.err.count("loss differs between a trial's ranks") == 1


def test_a_placeholder_is_refused_and_the_remedy_works(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs():
                trial.report(loss=0.25 if trial.rank == 0 else 0.0)
    """
    sweep.python(source, trial=PAIR).run(ranks=2, status=None)
    assert "may be a placeholder" in sweep.trials("error")[0] and not sweep.metrics()
    sweep.run("--set", "trial.combine=first", "--retry-failed", ranks=2)
    assert numbers(sweep.trials("score")) == [0.25]


def test_a_rank_that_dies_in_its_write_leaves_the_older_checkpoint(sweep):
    source = """
        def train(trial):
            part = f"part-{trial.rank}"
            done = int((trial.resume_from / part).read_text()) if trial.resume_from else 0
            for epoch in range(done + 1, 5):
                path = trial.dir / f"hpsweep-{epoch}"
                path.mkdir(exist_ok=True)
                if (trial.rank, epoch) == (1, 3) and not os.path.exists("died"):
                    open("died", "w").close()
                    while not (path / "part-0").exists(): time.sleep(0.005)
                    time.sleep(0.3)
                    os._exit(1)
                (path / part).write_text(str(epoch))
                trial.report(loss=1 / epoch, checkpoint=path)
    """
    sweep.python(TOGETHER + source, sweep={"epochs": 4}, trial={**PAIR, "retries": 1}).run(ranks=2)
    assert sweep.trials("state") == ["completed"]
    assert [int(it[1]) for it in sweep.records("saved")] == [1, 2, 3, 4]
    assert [it.name for it in sweep.directory.glob("trials/0/hpsweep-*")] == ["hpsweep-4"]


def test_all_ranks_save_at_the_same_step_when_the_job_ends(sweep):
    source = """
        def train(trial):
            trial.report(loss=1)
            for step in range(100_000):
                together(trial, step)
                time.sleep(0.02 * ((step + trial.rank) % 2))
                if trial.should_checkpoint:
                    path = trial.dir / "saved"
                    path.mkdir(exist_ok=True)
                    time.sleep(1.5 * trial.rank)
                    (path / str(trial.rank)).write_text(str(step))
                    trial.report(checkpoint=path)
    """
    sweep.python(TOGETHER + source, sweep={"epochs": 9}, trial=PAIR)
    run = sweep.start(ranks=2)
    wait_until((sweep.directory / "trials/0/at-3-1").exists)
    run.signal_ranks(signal.SIGUSR1)
    run.wait(75)
    steps = [it.read_text() for it in sweep.directory.glob("trials/0/saved/*")]
    assert len(steps) == 2 and steps[0] == steps[1] and len(sweep.records("saved")) == 1


def test_code_that_reports_and_saves_on_rank_0_alone_does_not_hang(sweep):
    source = """
        def train(trial):
            for epoch in (1, 2, 3):
                together(trial, epoch)
                if trial.rank == 0:
                    trial.report(loss=epoch)
                    if trial.should_checkpoint:
                        (path := trial.dir / f"saved-{epoch}").touch()
                        trial.report(checkpoint=path)
    """
    tables = {"sweep": {"epochs": 3}, "checkpoint": {"interval": 0}}
    run = sweep.python(TOGETHER + source, trial=PAIR, **tables).run(ranks=2)
    assert numbers(sweep.metrics("loss")) == [1, 2, 3]
    assert [int(it[1]) for it in sweep.records("saved")] == [1, 2, 3]
    assert "call report on every rank" in run.err


@pytest.mark.parametrize("last_call", ["trial.note(host='a')", "trial.report(peak=1)"])
def test_a_call_in_a_finally_block_does_not_complete_a_trial_that_raised(sweep, last_call):
    source = f"""
        import os
        def train(trial):
            try:
                for epoch in trial.epochs(state={{"step": 0}}):
                    if epoch == 3 and not os.path.exists("failed"):
                        open("failed", "w").close()
                        raise RuntimeError("a passing fault")
                    trial.report(loss=1 / epoch)
            finally:
                {last_call}
    """
    sweep.python(source, sweep={"epochs": 5}, trial={"retries": 1}).run()
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["completed"], ["5"])


def test_ranks_that_leave_the_loop_in_different_epochs_fail_at_once(sweep):
    source = """
        def train(trial):
            for epoch in trial.epochs(state={}):
                together(trial, epoch)
                trial.report(loss=1)
                if trial.rank == 1:
                    break
    """
    sweep.python(TOGETHER + source, sweep={"epochs": 3}, trial=PAIR).run(ranks=2, status=None)
    assert "reached a break from the loop in epoch 1" in sweep.trials("error")[0]


def test_a_commands_ranks_are_averaged_too(sweep):
    source = """
        import os, sys
        rank = int(os.environ["RANK"])
        for epoch in (1, 2):
            value = epoch + rank if sys.argv[1] == "all" or rank == 0 else None
            print(f"hpsweep: loss={value}", flush=True)
    """
    trial = {**PAIR, "combine": "mean"}
    sweep.script(source, "{who}", trial=trial, params={"who": choice("all", "first")})
    assert "warning: loss" not in sweep.run(ranks=2).err
    assert numbers(sweep.metrics("loss")) == [1.5, 2.5, 1, 2]


@pytest.mark.parametrize("scheduler", [{}, {"algorithm": "asha", "promote": True, "reduction": 2}])
def test_code_that_also_saves_within_an_epoch_keeps_the_weights_of_its_score(sweep, scheduler):
    source = """
        def saved(trial, step):
            if trial.should_checkpoint:
                (path := trial.dir / f"hpsweep-{step}").write_text(str(step))
                return path
        def train(trial):
            step = int(trial.resume_from.read_text()) if trial.resume_from else 0
            while step < 16:
                step += 1
                if step % 4 == 0:
                    trial.report(loss=trial.params["x"] - step, checkpoint=saved(trial, step))
                elif path := saved(trial, step):
                    trial.report(checkpoint=path)
    """
    tables = {"sweep": {"epochs": 4}, "params": {"x": choice(3, 0, 1, 2)}, "scheduler": scheduler}
    sweep.python(source, trial={**PAIR, "combine": "mean"}, **tables).run(ranks=2)
    best = sweep.best()
    assert best["score"] == -int((sweep.directory / best["checkpoint"]).read_text())
