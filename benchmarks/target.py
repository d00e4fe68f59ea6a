"""The wall time to a fixed validation loss, with each tool's advised searcher and pruner."""

from __future__ import annotations

import functools
import itertools
import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from contenders import CORES, Tables, command_for, peer, timed
from sweeps import FUNCTION, SLOTS, Figures, machine

# The task was fixed before any tool ran it. Changing it after a look at the results would make
# the comparison worthless. The space and the epochs are those of examples/fashion.toml. A fifth of
# the training images lets a run of half a minute try dozens of configurations.
CHOICES = {"layer_1": [32, 64, 128], "layer_2": [64, 128, 256], "batch_size": [32, 64, 128]}
LEARNING_RATES = (1e-4, 1e-1)
EPOCHS, SAMPLES = 10, 11_000
# What calibrate() gave, rounded up to three decimals: 5 of 100 random configurations reach it.
LOSS = 0.396
CAP_SECONDS = 45
OUT_OF_TIME = 75  # hpsweep's exit status at its time limit.


def lowest_loss(seed: int) -> float:
    import torch
    import workload

    dice = random.Random(seed)
    config: dict[str, Any] = {name: dice.choice(values) for name, values in CHOICES.items()}
    config["lr"] = math.exp(dice.uniform(*map(math.log, LEARNING_RATES)))
    torch.manual_seed(seed)
    losses = workload.losses(config, workload.load(), EPOCHS, SAMPLES)
    return min(filter(math.isfinite, losses), default=math.inf)


def calibrate() -> Figures:
    """Trains 100 random configurations to their end, with no tuning tool."""
    with ProcessPoolExecutor(CORES) as pool:
        losses = sorted(pool.map(lowest_loss, range(100)))
    for place in (1, 5, 10, 50):
        yield f"the lowest loss of the configuration in place {place}", losses[place - 1]


def in_hpsweep(seed: int, **variables: str) -> None:
    params = {name: {"choice": values} for name, values in CHOICES.items()}
    budget = {"trials": 1000, "epochs": EPOCHS, "time_limit": CAP_SECONDS}
    tables: Tables = {
        "sweep": {"metric": "val_loss", "seed": seed, **budget},
        "trial": {**FUNCTION, "gpus_per_rank": machine()["gpus"]},
        "params": {**params, "lr": {"loguniform": list(LEARNING_RATES)}, "samples": SAMPLES},
        "scheduler": {"algorithm": "auto"},
        "stop": {"sweep": {"val_loss": f"<= {LOSS}"}},
    }
    timed(*command_for(tables, SLOTS), statuses=(0, OUT_OF_TIME), **variables)


def in_peer(script: str, seed: int, **variables: str) -> None:
    task = {"choices": CHOICES, "lr": LEARNING_RATES, "epochs": EPOCHS, "samples": SAMPLES}
    job = {**machine(), **task, "loss": LOSS, "deadline": time.time() + CAP_SECONDS, "seed": seed}
    peer(script, job, None, **variables)


def epochs_of(tool: Callable[..., None], seed: int) -> list[tuple[float, float]]:
    """For each epoch of each trial, the seconds since the tool's launch and the validation loss."""
    with tempfile.NamedTemporaryFile("r") as log:
        began = time.time()
        tool(seed, LOSS_LOG=log.name)
        return sorted((float(at) - began, float(loss)) for at, loss in map(str.split, log))


def target(seeds: int) -> Figures:
    tools: dict[str, Callable[..., None]] = {
        "hpsweep": in_hpsweep,
        "Optuna": functools.partial(in_peer, "optuna_target.py"),
        "Ray Tune": functools.partial(in_peer, "ray_target.py"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in tools}
    for seed, (name, tool) in itertools.product(range(seeds), tools.items()):
        epochs = epochs_of(tool, seed)
        spent = min([CAP_SECONDS, *(at for at, loss in epochs if loss <= LOSS)])
        seconds[name].append(spent)
        yield f"{name}, s", spent
        yield f"{name}, s to the end of the first epoch", epochs[0][0]
        yield f"{name}, epochs trained", sum(at <= spent for at, _ in epochs)
    for name, runs in seconds.items():
        yield f"{name}, runs at the cap of {CAP_SECONDS} s", runs.count(CAP_SECONDS)
    ours = statistics.median(seconds.pop("hpsweep"))
    for name, runs in seconds.items():
        yield f"{name} / hpsweep, of the medians", statistics.median(runs) / ours
