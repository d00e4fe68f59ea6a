"""The parts that train fixed configurations, in hpsweep and in its peers."""

from __future__ import annotations

import os
import random
import sys
from typing import Any

from contenders import CORES, HERE, Tables, column, command_for, hpsweep, hydra, peer, timed
from sweeps import (
    DATA,
    FUNCTION,
    GRID,
    GRID_EPOCHS,
    OVERSUBSCRIBED,
    PLUGIN,
    POINTS,
    PRELOAD,
    SLOTS,
    Figures,
    against,
    grid_sweep,
    machine,
)


def grid() -> Figures:
    script = [sys.executable, f"{HERE}/train_script.py", f"--epochs={GRID_EPOCHS}", "{args}"]
    metrics = {"val_loss": r"validation loss (\S+)"}
    trials: dict[str, dict[str, Any]] = {
        "plugin": PLUGIN,
        "Python trial": FUNCTION,
        "script": {"command": script, "metrics": metrics, **PRELOAD},
    }
    ours, theirs = {}, {}
    for name, trial in trials.items():
        ours[name] = hpsweep(grid_sweep(trial), SLOTS)
        yield f"{name}, best loss", min(column("trials.csv", "score"))
    job = {**machine(), "points": POINTS, "epochs": GRID_EPOCHS}
    for name, file in (("Optuna", "optuna_journal.py"), ("Ray Tune", "ray_tune.py")):
        result = peer(file, job)
        theirs[name] = result["seconds"]
        yield f"{name}, best loss", result["best"]
    theirs["Hydra"] = hydra({**GRID, "epochs": [GRID_EPOCHS]}, SLOTS)
    yield from against(ours, theirs, "s")
    yield "script / Python trial", ours["script"] / ours["Python trial"]


def grid16() -> Figures:
    """A process for each point of the grid, however many cores there are."""
    slots = len(POINTS)
    ours = hpsweep({**grid_sweep(FUNCTION, slots), **OVERSUBSCRIBED}, slots)
    optuna = peer("optuna_journal.py", {**machine(slots), "points": POINTS, "epochs": GRID_EPOCHS})
    yield from against({"Python trial": ours}, {"Optuna": optuna["seconds"]}, "s")


def gpu() -> Figures:
    """hpsweep has one core and the whole GPU. The peers have a process on each core."""
    ours, theirs = {}, {}
    for name, trial in ("plugin", PLUGIN), ("Python trial", FUNCTION):
        tables = grid_sweep(trial)
        tables["trial"]["gpus_per_rank"] = 1
        one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
        ours[name] = timed(*one_core, *command_for(tables, 0), GRAPHED="1")[0]
        yield f"{name}, best loss", min(column("trials.csv", "score"))
    slots = min(CORES, len(POINTS))
    job = {**machine(slots), "points": POINTS, "epochs": GRID_EPOCHS}
    for name, script in (("Ray Tune", "ray_tune.py"), ("Optuna", "optuna_journal.py")):
        for label, variables in ((name, {}), (f"{name} with graphed", {"GRAPHED": "1"})):
            result = peer(script, job, None, **variables)
            theirs[label] = result["seconds"]
            yield f"{label}, best loss", result["best"]
    yield from against(ours, theirs, "s")

    epoch = []
    for graphs in (True, False):
        resnet: Tables = {
            "sweep": {"metric": "val_loss", "epochs": 2},
            "trial": {"plugin": "resnet18", "gpus_per_rank": 1},
            "data": DATA,
            "params": {"batch_size": 128, "cuda_graphs": graphs},
        }
        hpsweep(resnet, 0)
        epoch.append(column("metrics.csv", "seconds")[1])
        yield (
            f"resnet18 {'replayed' if graphs else 'eager'}, loss",
            column("trials.csv", "score")[0],
        )
    yield from against({"resnet18 replayed": epoch[0]}, {"resnet18 eager": epoch[1]}, "s an epoch")


def asha() -> Figures:
    dice = random.Random(0)
    sizes = {"layer_1": [32, 64, 128], "layer_2": [64, 128, 256], "batch_size": [32, 64, 128]}
    points = [
        {**{k: dice.choice(v) for k, v in sizes.items()}, "lr": 10 ** dice.uniform(-4, -1)}
        for _ in range(32)
    ]
    tables = {
        **grid_sweep(PLUGIN),
        "sweep": {"metric": "val_loss", "epochs": 10},
        "params": {name: {"choice": sorted({point[name] for point in points})} for name in GRID},
        "search": {"algorithm": "list", "points": points},
        "scheduler": {"algorithm": "asha", "reduction": 2},
    }
    ours = hpsweep(tables, SLOTS) / sum(column("trials.csv", "epochs"))
    ray = peer("ray_tune.py", {**machine(), "points": points, "epochs": 10, "asha": True})
    yield from against({"plugin": ours}, {"Ray Tune": ray["seconds"] / ray["epochs"]}, "s an epoch")


def step() -> Figures:
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    for model, steps in (("mlp", 400), ("resnet18", 12)):
        tables: Tables = {
            "sweep": {"metric": "val_loss", "epochs": 2},
            "trial": {"plugin": model, "ranks": 2, "gpus_per_rank": 0},
            "data": {**DATA, "validation": 2, "limit_batches": steps},
        }
        hpsweep(tables, 2)
        ours = {"plugin": 1e3 * column("metrics.csv", "seconds")[1] / steps}
        ddp = peer("ddp_step.py", {"model": model, "steps": steps, "batch_size": 128}, torchrun)
        yield from (
            (f"{model}: {name}", value)
            for name, value in against(ours, {"DDP": 1e3 * ddp["step"]}, "ms")
        )
