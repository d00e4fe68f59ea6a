"""Training goes on while a checkpoint is written, and past reports that come quickly."""

import re
import signal

import h5py
import numpy as np
import pytest
from support import DOUBLES, choice, is_alive, wait_until

EVERY_EPOCH = {"checkpoint": {"interval": 0}}
# The double keeps each checkpoint from being synced for as long as the file `hold` exists.
SLOW_DISK = {"LD_PRELOAD": str(DOUBLES / "broken_system.so"), "BROKEN_SYNC": "hold"}
LARGE_STATE = """
    import os, pathlib, time
    import numpy as np
    def train(trial):
        if trial.rank == 0:
            pathlib.Path("pid").write_text(str(os.getpid()))
        state = {"large": np.arange(9_000_001), "small": np.arange(3)}
        for epoch in trial.epochs(state=state):
            assert all((it - np.arange(len(it)) == epoch - 1).all() for it in state.values())
            for array in state.values():
                array += 1
            pathlib.Path(f"trained-{epoch}-{trial.rank}").touch()
            if epoch == 2 and trial.params.get("fails") and not os.path.exists("failed"):
                pathlib.Path("failed").touch()
                os._exit(1)
            trial.report(loss=epoch)
"""


def start_on_a_slow_disk(sweep, ranks=0, **env):
    """Returns when epoch 2 is trained, and the checkpoint of epoch 1 is not yet whole."""
    (sweep.folder / "hold").touch()
    run = sweep.start(ranks=ranks, env={**SLOW_DISK, **env})
    wait_until(lambda: (sweep.folder / "trained-2-0").exists() or run.process.poll() is not None)
    assert run.process.poll() is None, run.err
    assert sweep.records("saved") == []
    return run


def saved_epochs(sweep):
    return [int(fields[1]) for fields in sweep.records("saved")]


@pytest.mark.parametrize("env", [{}, {"BROKEN_PTRACE": "1"}], ids=["copied", "sent"])
def test_training_goes_on_during_a_write_and_does_not_reach_the_file(sweep, env):
    tables = {"sweep": {"epochs": 2, "score": "best"}, "trial": {"ranks": 2}}
    sweep.python(LARGE_STATE, **tables, **EVERY_EPOCH)
    run = start_on_a_slow_disk(sweep, ranks=2, **env)
    sweep.await_records("reported", 2)
    (sweep.folder / "hold").unlink()
    run.wait()
    assert sweep.checkpoints() == ["trial0-epoch1.h5"]
    with h5py.File(sweep.directory / "checkpoints" / "trial0-epoch1.h5") as file:
        for array in (file["state/large"][:], file["state/small"][:]):
            assert (array == np.arange(len(array)) + 1).all()


def test_a_trial_that_dies_during_a_write_goes_on_from_that_checkpoint(sweep):
    tables = {"sweep": {"epochs": 3}, "trial": {"retries": 1}, "params": {"fails": True}}
    sweep.python(LARGE_STATE, **tables, **EVERY_EPOCH)
    run = start_on_a_slow_disk(sweep)
    wait_until(lambda: not is_alive(int((sweep.folder / "pid").read_text())))
    (sweep.folder / "hold").unlink()
    assert "will be tried again" in run.wait().err
    assert [fields[2] for fields in sweep.records("reported")] == ["1", "2", "3"]


def test_sigterm_during_a_write_loses_no_epoch(sweep):
    sweep.python(LARGE_STATE, sweep={"epochs": 9}, **EVERY_EPOCH)
    run = start_on_a_slow_disk(sweep)
    sweep.await_records("reported", 2)
    run.signal_all(signal.SIGTERM)
    wait_until(lambda: "trials pause" in run.out)
    (sweep.folder / "hold").unlink()
    run.wait(75)
    assert saved_epochs(sweep) == [1, 2, 3]
    sweep.run()
    assert len(sweep.records("reported")) == 9


def test_a_write_that_fails_is_told_while_its_trial_trains_on(sweep):
    sweep.write(sweep={"epochs": 9}, params={"fault": "none", "seconds": 0.1}, **EVERY_EPOCH)
    err = sweep.run(status=1, env={**SLOW_DISK, "BROKEN_SYNC": "full"}).err
    assert err.count("No space left on device; free some space") == 1
    assert (sweep.records("saved"), sweep.checkpoints()) == ([], [])
    sweep.run("--set", "checkpoint.interval=600")
    assert sweep.trials("age") == ["9.0"]


def test_quick_reports_all_count_and_none_after_a_stop(sweep):
    source = """
        import itertools
        def train(trial):
            for step in itertools.count(1):
                trial.report(train_loss=step)
                trial.report(loss=-step)
    """
    sweep.python(source, stop={"trial": {"loss": "<= -500"}}, params={"x": choice(1, 2)}).run()
    assert sweep.trials("state") == ["stopped"] * 2
    steps = [f"{step}.0" for step in range(1, 501)] * 2
    assert sweep.metrics("train_loss") == steps
    assert sweep.metrics("loss") == ["-" + step for step in steps]


def test_the_last_of_many_quick_logs_counts_however_the_function_ends(sweep):
    source = """
        def train(trial):
            for loss in [1]:
                trial.report(loss=loss)
            for step in range(300):
                trial.report({f"log{step}": step})
            assert trial.params["x"] == 1
    """
    sweep.python(source, params={"x": choice(1, 2)}, sweep={"give_up_after": 5}).run(status=None)
    assert sweep.trials("state") == ["completed", "failed"]
    assert sweep.metrics("log299")[:2] == ["299.0"] * 2


def test_a_grids_long_trials_start_first_and_the_idle_share_is_told(sweep):
    params = {"seconds": choice(0.05, 0.1, 0.2, 0.21, 0.22, 0.23, 0.24, 0.7)}
    out = sweep.write(sweep={"epochs": 2}, params=params).run(ranks=2).out
    started = [int(fields[0]) for fields in sweep.records("started")]
    assert started.index(7) < started.index(6)
    assert sweep.trials("params_seconds") == list(map(str, params["seconds"]["choice"]))
    idle, tail = map(float, re.search(r"idle (\S+)% of the time, with (\S+)% in the", out).groups())
    assert 0 < tail <= idle < 100
