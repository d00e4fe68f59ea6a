"""The CPU time of one suggestion, by how many trials have ended."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable

import optuna
from problems import Params, box
from searchers import Optuna, Searcher, Setting, hpsweep

SPACE = box(10, 0, 1)
# The last trial of each stretch that is timed, and its length, which takes in its share of fits.
STRETCHES = {50: 10, 250: 50, 2000: 200}
PEER_STRETCH = 3


def bumpy_bowl(params: Params) -> float:
    return float(sum((x - 0.3) ** 2 + 0.1 * abs(x - 0.6) for x in params.values()))


def run(searcher: Searcher, trials: int) -> list[Params]:
    tried = []
    for _ in range(trials):
        trial, params = searcher.ask()
        searcher.tell(trial, [bumpy_bowl(params)])
        tried.append(params)
    return tried


def milliseconds(searcher: Searcher, trials: int, clock: Callable[[], float]) -> str:
    start = clock()
    run(searcher, trials)
    return f"{1e3 * (clock() - start) / trials:.3g}"


def print_speed(driver: Path) -> None:
    setting = Setting(SPACE, 0, max(STRETCHES))
    print(f"\nCPU milliseconds for a suggestion, with {len(SPACE)} parameters\n")
    print(
        "| Trials | " + " | ".join(map(str, STRETCHES)) + " |\n|---" + "|---" * len(STRETCHES) + "|"
    )
    for algorithm in ("auto", "gp", "tpe"):
        cells, done = [], 0
        with hpsweep(driver, algorithm, setting) as searcher:
            for last, length in STRETCHES.items():
                run(searcher, last - length - done)
                cells.append(milliseconds(searcher, length, searcher.cpu_seconds))
                done = last
        print(f"| {algorithm} | " + " | ".join(cells) + " |", flush=True)

    with hpsweep(driver, "tpe", setting) as searcher:
        earlier = run(searcher, max(STRETCHES))
    ranges = {p.name: optuna.distributions.FloatDistribution(0, 1) for p in SPACE}
    # Optuna's GP conditions on every trial, and is not timed past 250.
    for sampler, limit in (("Optuna TPE", max(STRETCHES)), ("Optuna GP", 250)):
        cells = []
        for last in STRETCHES:
            if last > limit:
                cells.append("")
                continue
            peer = Optuna(sampler, setting)
            for params in earlier[: last - PEER_STRETCH - 1]:
                value = bumpy_bowl(params)
                peer.study.add_trial(
                    optuna.create_trial(params=params, distributions=ranges, value=value)
                )
            run(peer, 1)  # It imports what it needs.
            cells.append(milliseconds(peer, PEER_STRETCH, time.process_time))
        print(f"| {sampler} | " + " | ".join(cells) + " |", flush=True)
