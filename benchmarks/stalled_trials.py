"""The trials of stalls.py. Run as a script, it is the command that reports by printing."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any


def large_state(trial: Any) -> dict[str, float]:
    """The first epoch takes 4 s, and each other lasts until the checkpoint before it is whole.

    The time lost is all that the training thread did not spend computing: between the two epochs,
    and waiting for a core during the write.
    """
    import torch

    torch.set_num_threads(1)
    model = torch.nn.ParameterList(torch.ones(10_000_000) for _ in range(50))
    batch = torch.ones(256, 256)
    folder = trial.dir.parents[1] / "checkpoints"
    epochs = trial.epochs(model=model)
    ended = time.perf_counter()
    for epoch in epochs:
        paused, began = time.perf_counter() - ended, time.thread_time()
        written = folder / f"trial0-epoch{epoch - 1}.h5"
        while time.thread_time() - began < 4 if epoch == 1 else not written.exists():
            for _ in range(20):
                batch @ batch
        lost = time.perf_counter() - ended - (time.thread_time() - began)
        ended = time.perf_counter()
        trial.report(loss=0, lost=lost, paused=paused)

    def torch_save() -> float:
        path = trial.dir / "model.pt"
        began = time.perf_counter()
        with path.open("wb") as file:
            torch.save(model.state_dict(), file)
            file.flush()
            os.fsync(file.fileno())
        seconds = time.perf_counter() - began
        path.unlink()
        return seconds

    return (
        {"torch_save": min(torch_save(), torch_save())} if trial.params["time_torch_save"] else {}
    )


def slowdown(report: Callable[[int], object]) -> float:
    """The time that a report after each step adds, as a share of the steps' own."""

    def seconds_for(steps: int, after_step: Callable[[int], object]) -> float:
        began = time.perf_counter()
        for step in range(steps):
            end = time.thread_time() + 1e-3
            while time.thread_time() < end:
                pass
            after_step(step)
        return (time.perf_counter() - began) / steps

    alone = seconds_for(300, lambda step: None)
    return seconds_for(2000, report) / alone - 1


def many_reports(trial: Any) -> None:
    metric = trial.params["metric"]
    slower = slowdown(lambda step: trial.report({metric: 1 / (step + 1)}, step=step))
    trial.report(loss=0, slower=slower)


if __name__ == "__main__":
    slower = slowdown(lambda step: print(f"hpsweep: {sys.argv[1]}={1 / (step + 1)} step={step}"))
    print(f"hpsweep: loss=0 slower={slower}")
