"""How long training stands still for a large checkpoint, and for frequent reports."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from contenders import HERE, Tables, column, command_for, timed

TRIALS = HERE / "stalled_trials.py"


def checkpoints() -> Iterator[tuple[str, float]]:
    """Training has one thread. The write has a core beside it, or has to share that one."""
    cores = sorted(os.sched_getaffinity(0))
    peer = 0.0
    for name, allowed in (("a spare core", cores[:2]), ("no spare core", cores[:1])):
        tables: Tables = {
            "sweep": {"epochs": 3},
            "trial": {"python": f"{TRIALS}:large_state", "gpus_per_rank": 0},
            "params": {"time_torch_save": not peer},
            "checkpoint": {"interval": 0, "keep": 0},
        }
        timed("taskset", "-c", ",".join(map(str, allowed)), *command_for(tables, 0))
        if not peer:
            peer = column("trials.csv", "torch_save")[0]
            yield "2 GB: torch.save with an fsync, s", peer
        # The memory for the first copy is mapped during the first epoch.
        mapping, first, further = column("metrics.csv", "lost")
        pauses = column("metrics.csv", "paused")[1:]
        for which, seconds, pause in zip(("first", "further"), (mapping + first, further), pauses):
            yield f"2 GB, {name}: a trial's {which} checkpoint, s paused for the copy", pause
            yield f"2 GB, {name}: a trial's {which} checkpoint, s lost", seconds
            yield f"2 GB, {name}: a trial's {which} checkpoint / torch.save", seconds / peer


def reports() -> Iterator[tuple[str, float]]:
    """A step takes a millisecond. Each of two slots has a core, and the worse of them counts."""
    entries: Tables = {
        "function": {"python": f"{TRIALS}:many_reports"},
        "command": {"command": [sys.executable, str(TRIALS), "{metric}"]},
    }
    for kind, trial in entries.items():
        for what, metric in (("logs", "train_loss"), ("epochs", "loss")):
            tables: Tables = {
                "trial": {**trial, "gpus_per_rank": 0},
                "params": {"metric": metric, "slot": {"choice": [0, 1]}},
            }
            timed(*command_for(tables, 2))
            slower = max(column("trials.csv", "slower"))
            yield f"1,000 {what} a second from a {kind}: % slower", 100 * slower


def stalls() -> Iterator[tuple[str, float]]:
    yield from checkpoints()
    yield from reports()
