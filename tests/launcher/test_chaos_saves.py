"""Real SIGKILLs of trials whose ranks are saving a checkpoint in parts."""

import os
import random
import re
import signal
import sys
import time

import pytest
from support import FULL, send, stat_fields, wait_until

VICTIMS = {"python": ["python", "rank", "job"], "plugin": ["rank", "rank", "job"]}
KILLS = int(os.environ.get("HPSWEEP_CHAOS_KILLS", 24 if FULL else 6))
FUNCTION = """
    import os, pathlib
    import numpy as np

    class State:
        def __init__(self, rank):
            self.mark = pathlib.Path(f"taking-{os.getpid()}")
            draw = np.random.default_rng(rank + 1)
            self.arrays = {
                "common": np.arange(100_000),
                "small": draw.integers(1 << 60, size=10),
                "large": draw.integers(1 << 60, size=530_000),  # It needs a part.
            }
        def state_dict(self):
            if hasattr(self, "has_trained"):
                self.mark.touch()
            return self.arrays
        def load_state_dict(self, arrays):
            self.arrays = arrays

    def train(trial):
        state, first = State(trial.rank), State(trial.rank).arrays
        last = int(open("last").read()) if os.path.exists("last") else 0
        for count, epoch in enumerate(trial.epochs(state=state)):
            state.mark.unlink(missing_ok=True)
            if count == 1:  # After the first epoch, hpsweep looks at the state without saving it.
                state.has_trained = True
            if any((state.arrays[key] != it + epoch - 1).any() for key, it in first.items()):
                open("wrong", "w").close()
            for array in state.arrays.values():
                array += 1
            trial.report(loss=1)
            if epoch == last:
                break
"""


def files_of(sweep):
    """It may run while they are deleted."""
    folder = sweep.directory / "checkpoints"
    walked = ((root, folders + files) for root, folders, files in os.walk(folder))
    return sorted(os.path.relpath(f"{root}/{it}", folder) for root, names in walked for it in names)


def run_of(name):
    return int(found[1]) if (found := re.search(r"-run(\d+)", name)) else 1


def latest_saved(sweep):
    return max((int(fields[1]) for fields in sweep.records("saved")), default=0)


def is_frozen(pid):
    try:
        return all(
            stat_fields(f"{pid}/task/{it}")[0] in "TZ" for it in os.listdir(f"/proc/{pid}/task")
        )
    except OSError:
        return not os.path.exists(f"/proc/{pid}")


def phase_of_save(sweep):
    """Of a job that is frozen. None between two saves."""
    if any(sweep.folder.glob("taking-*")):
        return "taking the state"
    names = [it for it in files_of(sweep) if it.endswith(".hpsweep-tmp")]
    if any(".parts/" in it for it in names):
        return "writing a part"
    return "writing the main file" if names else None


def kill_during_a_save(sweep, run, victim, dice):
    """It freezes the job to look, so that a kill is sure to hit a save. Returns the phase."""
    processes, ranks = list(run.processes()), list(run.ranks().values())
    pythons = [int(it.name[7:]) for it in wait_for_marks(sweep)] if victim == "python" else []
    victims = processes if victim == "job" else [dice.choice(pythons or ranks)]

    def try_once():
        time.sleep(dice.uniform(0, 0.02))
        for pid in processes:
            send(pid, signal.SIGSTOP)
        wait_until(lambda: all(map(is_frozen, processes)), pause=0.002)
        if phase := phase_of_save(sweep):
            assert all([send(pid, signal.SIGKILL) for pid in victims]) or victim == "job"
        for pid in processes:
            send(pid, signal.SIGCONT)
        return phase

    return wait_until(try_once, pause=0)


def wait_for_marks(sweep):
    return wait_until(lambda: list(sweep.folder.glob("taking-*")), pause=0.001)


def await_resume(sweep, run_number, saved):
    """Until the run has saved a few times, and all that the earlier runs left is gone."""
    sweep.await_records("started", run_number)
    wait_until(lambda: sum(run_of(it[2]) == run_number for it in sweep.records("saved")) >= 2)
    journal = (sweep.directory / "journal").read_text().split("\tstarted\t")[run_number]
    assert int(re.search(r"\treported\t0\t\S+\t(\d+)", journal)[1]) > saved, "work was lost"
    wait_until(lambda: all(run_of(name) == run_number for name in files_of(sweep)))


@pytest.mark.parametrize("seed", range(-(-KILLS // 3)))
def test_a_kill_during_a_save_loses_no_checkpoint_and_leaves_no_file(sweep, seed):
    dice, kind = random.Random(seed), "plugin" if seed % 4 == 1 else "python"
    trial = {"ranks": (ranks := dice.choice([2, 2, 3])), "retries": 9}
    tables = {"sweep": {"epochs": 10**6, "give_up_after": 0}, "checkpoint": {"interval": 0}}
    if kind == "python":
        sweep.python(FUNCTION, trial={**trial, "interpreter": sys.executable}, **tables)
    else:
        sweep.write(trial=trial, params={"act": "shards"}, **tables)

    run, saved = None, 0
    victims = [VICTIMS[kind][0], *dice.sample(VICTIMS[kind][1:], 2)]  # The job outlives Python.
    for number, victim in enumerate(victims, 1):
        run = run or sweep.start(ranks=ranks)
        await_resume(sweep, number, saved)
        saved = latest_saved(sweep)
        for mark in sweep.folder.glob("taking-*"):
            mark.unlink(missing_ok=True)
        print(f"killed {victim} of a {kind} trial: {kill_during_a_save(sweep, run, victim, dice)}")
        if victim != "python":
            run.wait(None).await_processes()
            run, saved = None, latest_saved(sweep)

    (sweep.folder / "last").write_text(str(saved + 2))
    sweep.run(ranks=ranks)
    assert not (sweep.folder / "wrong").exists()
    assert not any(re.search("damaged|missing|a bug in", it.err) for it in sweep.runs)
    assert (sweep.trials("state"), len(sweep.records("started"))) == (["completed"], 4)
    name = f"trial0-epoch{saved + 2}-run4"
    parts = [f"{name}.parts/rank{rank}.h5" for rank in range(kind == "python", ranks)]
    assert files_of(sweep) == [f"{name}.h5", f"{name}.parts", *parts]
