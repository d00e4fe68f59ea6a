"""How long training stands still for a large checkpoint, and for frequent reports."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from contenders import HERE, Tables, column, command_for, timed
from stalled_trials import SAVING_EPOCHS

TRIALS = HERE / "stalled_trials.py"


def _checkpoints_on(name: str, cores: list[int], ranks: int) -> Iterator[tuple[str, float]]:
    tables: Tables = {
        "sweep": {"epochs": SAVING_EPOCHS},
        "trial": {"python": f"{TRIALS}:large_state", "gpus_per_rank": 0, "ranks": ranks},
        "checkpoint": {"interval": 0},
    }
    command = command_for(tables, ranks if ranks > 1 else 0)
    command = ["taskset", "-c", ",".join(map(str, cores)), *command]
    timed(*command)
    # The memory for the first copy is mapped during the first epoch.
    mapping, first, further = column("metrics.csv", "lost")
    pauses = column("metrics.csv", "paused")[1:]
    timed(*command, "--accept-changes", "--set", f"sweep.epochs={SAVING_EPOCHS + 1}")

    saves = {"torch.save with an fsync": "peer_save"}
    if ranks > 1:
        saves = {"dcp.save": "peer_save", "dcp.async_save": "peer_async_save"}
    peers = {peer: column("trials.csv", metric)[0] for peer, metric in saves.items()}
    for peer, seconds in peers.items():
        yield f"2 GB, {name}: {peer}, s lost", seconds
    first_try = column("trials.csv", "peer_first_save")[0]
    yield f"2 GB, {name}: {next(iter(peers))} at its first try, s lost", first_try
    for which, lost, pause in zip(("first", "further"), (mapping + first, further), pauses):
        yield f"2 GB, {name}: a trial's {which} checkpoint, s paused for the copy", pause
        yield f"2 GB, {name}: a trial's {which} checkpoint, s lost", lost
        for peer, seconds in peers.items():
            yield f"2 GB, {name}: a trial's {which} checkpoint / {peer}", lost / seconds
    (load,), (peer_load,) = column("trials.csv", "load"), column("trials.csv", "peer_load")
    peer = "dcp.load" if ranks > 1 else "torch.load"
    yield f"2 GB, {name}: {peer}, s", peer_load
    yield f"2 GB, {name}: a resume's load, s", load
    yield f"2 GB, {name}: a resume's load / {peer}", load / peer_load


def checkpoints() -> Iterator[tuple[str, float]]:
    """A rank trains on one thread. The write has a core beside it, or has to share that one."""
    cores = sorted(os.sched_getaffinity(0))
    yield from _checkpoints_on("a spare core", cores[:2], 1)
    yield from _checkpoints_on("no spare core", cores[:1], 1)
    yield from _checkpoints_on("2 ranks on 2 cores", cores[:2], 2)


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
