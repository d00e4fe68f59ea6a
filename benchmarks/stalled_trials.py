"""The trials of stalls.py. Run as a script, it is the command that reports by printing."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SAVING_EPOCHS = 3  # Of large_state's first run.


def _model(ranks: int) -> Any:
    """2 GB of weights, which are sharded over several ranks."""
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Shard

    torch.set_num_threads(1)
    weights = [torch.ones(10_000_000 // ranks) for _ in range(50)]
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        mesh = init_device_mesh("cpu", (ranks,))
        weights = [DTensor.from_local(it, mesh, [Shard(0)]) for it in weights]
    return torch.nn.ParameterList(weights)


def _worst(seconds: float) -> float:
    """Of the ranks. It also makes them start the next measurement together."""
    import torch

    value = torch.tensor(seconds)
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(value, torch.distributed.ReduceOp.MAX)
    return float(value)


def _lost_until(is_done: Callable[[], bool], since: float) -> float:
    """Trains until then. The time lost is all in which this thread was not training."""
    import torch

    began, batch = time.thread_time(), torch.ones(256, 256)
    while not is_done():
        for _ in range(20):
            batch @ batch
    return _worst(time.perf_counter() - since - (time.thread_time() - began))


def _seconds_for(call: Callable[[], object]) -> float:
    _worst(0)
    began = time.perf_counter()
    call()
    return _worst(time.perf_counter() - began)


def _time_torch(model: Any, path: Path) -> dict[str, float]:
    import torch

    def save() -> None:
        with path.open("wb") as file:
            torch.save(model.state_dict(), file)
            file.flush()
            os.fsync(file.fileno())

    times = {"peer_save": _seconds_for(save)}
    times["peer_load"] = _seconds_for(lambda: model.load_state_dict(torch.load(path)))
    path.unlink()
    return times


def _time_dcp(model: Any, path: Path) -> dict[str, float]:
    import torch.distributed as dist
    from torch.distributed.checkpoint import state_dict_loader as loader
    from torch.distributed.checkpoint import state_dict_saver as saver

    def clear() -> None:
        if dist.get_rank() == 0:
            shutil.rmtree(path)
        dist.barrier()

    times = {"peer_save": _seconds_for(lambda: saver.save(model.state_dict(), checkpoint_id=path))}
    times["peer_load"] = _seconds_for(lambda: loader.load(model.state_dict(), checkpoint_id=path))
    clear()
    began = time.perf_counter()
    future: Any = saver.async_save(model.state_dict(), checkpoint_id=path)
    times["peer_async_save"] = _lost_until(future.done, began)
    future.result()
    clear()
    return times


def large_state(trial: Any) -> dict[str, float]:
    """The first epoch takes 4 s, and each other lasts until the checkpoint before it is whole.

    A resumed run times its load, and then PyTorch's ways to save and load, at the better of two
    tries. Those load from the page cache.
    """
    model = _model(trial.world_size)
    folder = trial.dir.parents[1] / "checkpoints"
    _worst(0)
    began = time.perf_counter()
    epochs = trial.epochs(model=model)
    load, ended = _worst(time.perf_counter() - began), time.perf_counter()
    for epoch in epochs:
        paused, until = time.perf_counter() - ended, time.thread_time() + 4
        is_written = (folder / f"trial0-epoch{epoch - 1}.h5").exists
        is_done = is_written if epoch > 1 else lambda until=until: time.thread_time() > until
        lost = _lost_until(is_done, ended)
        ended = time.perf_counter()
        trial.report(loss=0, lost=lost, paused=paused)
    if epoch <= SAVING_EPOCHS:
        return {}
    time_peer = _time_dcp if trial.world_size > 1 else _time_torch
    first, second = (time_peer(model, trial.dir / "peer") for _ in range(2))
    best = {name: min(first[name], second[name]) for name in first}
    return {"load": load, "peer_first_save": first["peer_save"], **best}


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
