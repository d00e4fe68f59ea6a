"""The parts that have no peer: waiting, leaving, and very large sweeps."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from contenders import DIRECTORY, HERE, Tables, column, command_for, hpsweep, record_times, timed
from sweeps import DATA, OVERSUBSCRIBED, Figures, empty_sweep

BUILD = HERE.parent / "build" / "release"


def cpu_seconds_of_ranks(launcher: int) -> list[float]:
    ranks = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()
    return [
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{rank}/task").glob("*/schedstat")
        )
        / 1e9
        for rank in ranks
    ]


def waiting() -> Figures:
    hpsweep({**empty_sweep(320, seconds=1), **OVERSUBSCRIBED}, 32)
    span = max(record_times("ended")) - min(record_times("started"))
    yield (
        "32 ranks, trials of 1 s: % of the time with a trial",
        100 * sum(column("trials.csv", "seconds")) / 32 / span,
    )
    yield "32 ranks, trials of 1 s: % of the time inside its sleep", 100 * 320 / 32 / span

    with subprocess.Popen(
        command_for(empty_sweep(2, seconds=8), 3),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as run:
        time.sleep(3)
        before = cpu_seconds_of_ranks(run.pid)
        time.sleep(4)
        shares = [
            100 * (now - then) / 4 for now, then in zip(cpu_seconds_of_ranks(run.pid), before)
        ]
    yield "quiet sweep: rank 0, % of a core", shares[0]
    yield "quiet sweep: the busier waiting rank, % of a core", max(shares[1:])


def teardown() -> Figures:
    resnet: Tables = {
        "sweep": {"metric": "val_loss"},
        "trial": {"plugin": "resnet18", "ranks": 2, "gpus_per_rank": 0},
        "data": {**DATA, "validation": 2, "limit_batches": 1},
    }
    large: Tables = {"trial": {"plugin": "synthetic", "ranks": 2}, "params": {"state_mb": 500}}
    for name, tables in (("resnet18", resnet), ("500 MB of state", large)):
        hpsweep(tables, 2)
        saved = max(path.stat().st_ctime for path in (DIRECTORY / "checkpoints").iterdir())
        yield f"{name}: s from the last checkpoint to exit", time.time() - saved


def scale() -> Figures:
    start = hpsweep(empty_sweep(2, 10), 2)
    small = (hpsweep(empty_sweep(10_000, 10), 2) - start) / 10_000
    began = time.perf_counter()
    command = command_for(empty_sweep(100_000, 10), 2)
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(
        os.posix_spawnp(command[0], command, os.environ, file_actions=quiet), 0
    )
    assert status == 0
    large = (time.perf_counter() - began - start) / 100_000
    yield "time a trial, 100,000 trials / 10,000", large / small
    yield "a million reports: MB on rank 0", usage.ru_maxrss * 1024 / 1e6
    yield "a million reports: s to resume and exit", timed(*command)[0]
    yield "a million reports: s for status", timed("hpsweep", "status", DIRECTORY)[0]
    # Ten reports and the trial's end. The ranks' own work is counted in, so it is an upper bound.
    message = large / 11
    yield "a message, microseconds", 1e6 * message
    for line in timed(BUILD / "benchmarks" / "scale_model", message)[1].splitlines():
        name, value = line.split("\t")
        yield f"simulated: {name}", float(value)
    hpsweep(empty_sweep(100_000), 2)
    yield "100,000 trials of one epoch: s for status", timed("hpsweep", "status", DIRECTORY)[0]
