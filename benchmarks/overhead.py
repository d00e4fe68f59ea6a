"""The parts that time what a tool adds to training: its start, and each further trial."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from contenders import HERE, Tables, hpsweep, hydra, mpirun, peer, timed
from sweeps import (
    OVERSUBSCRIBED,
    PLUGIN,
    POINTS,
    PRELOAD,
    SLOTS,
    Figures,
    against,
    empty_sweep,
    grid_sweep,
    machine,
)

PROPULATE_PYTHON = str(Path(sys.prefix.removesuffix("main") + "propulate") / "bin" / "python")
# By name: the seconds that a number of trials take, and the number to time.
Contenders = dict[str, tuple[Callable[[int], float], int]]


def first_and_further(runs: Contenders, ours: tuple[str, ...]) -> Figures:
    """The time for one trial on each slot, and what each further trial adds to it."""
    first = {name: run(SLOTS) for name, (run, _) in runs.items()}
    further = {
        name: 1e3 * (run(count) - first[name]) / (count - SLOTS)
        for name, (run, count) in runs.items()
    }
    for label, unit, figures in (("start to exit", "s", first), ("further trial", "ms", further)):
        own = {name: figures.pop(name) for name in ours}
        yield from ((f"{label}: {name}", value) for name, value in against(own, figures, unit))


def empty() -> Figures:
    def run_peer(script: str, launcher: list[str] | None = None) -> Callable[[int], float]:
        return lambda trials: peer(script, {**machine(), "trials": trials}, launcher)["seconds"]

    def in_python(trials: int, **keys: bool) -> float:
        tables = empty_sweep(trials, python=True)
        tables["trial"].update(keys)
        return hpsweep(tables, SLOTS)

    # The peers get fewer trials, which favours those that slow down as trials pile up.
    runs: Contenders = {
        "plugin": (lambda trials: hpsweep(empty_sweep(trials), SLOTS), 10_000),
        "Python trial": (in_python, 1000),
        "with reuse": (lambda trials: in_python(trials, reuse=True), 10_000),
        "Ray Tune": (run_peer("ray_tune.py"), 300),
        "Optuna": (run_peer("optuna_journal.py"), 2000),
        "Rustuna": (run_peer("rustuna_journal.py"), 2000),
        "Propulate": (run_peer("propulate_empty.py", [*mpirun(SLOTS), PROPULATE_PYTHON]), 1000),
    }
    yield from first_and_further(runs, ("plugin", "Python trial", "with reuse"))


def script() -> Figures:
    """A function, or an unchanged script, that imports PyTorch and gives a number."""
    command = [sys.executable, f"{HERE}/empty_torch.py"]

    def function(trials: int) -> float:
        trial = {"python": f"{HERE}/empty_torch.py:train"}
        return hpsweep({**empty_sweep(trials), "trial": trial}, SLOTS)

    def preloaded(trials: int) -> float:
        trial = {"command": [*command, "{loss}"], "metrics": {"loss": r"loss (\S+)"}, **PRELOAD}
        return hpsweep({**empty_sweep(trials), "trial": trial}, SLOTS)

    def new_processes(trials: int) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(SLOTS) as pool:
            list(pool.map(lambda loss: timed(*command, loss, OMP_NUM_THREADS="1"), range(trials)))
        return time.perf_counter() - began

    runs: Contenders = {
        "function": (function, 100 * SLOTS),
        "preload": (preloaded, 100 * SLOTS),
        "a new process each": (new_processes, 6 * SLOTS),
        "Hydra": (lambda trials: hydra({"loss": list(range(trials))}, SLOTS), 50 * SLOTS),
    }
    yield from first_and_further(runs, ("function", "preload"))


def startup() -> Figures:
    """From the launch until the last of 16 processes has made its first training step."""
    slots = 16

    def until_last_step(run: Callable[[dict[str, Any]], object]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            began = time.time()
            run({**POINTS[0], "folder": folder, "processes": slots})
            return max(float(path.read_text()) for path in Path(folder).iterdir()) - began

    def in_hpsweep(keys: dict[str, Any]) -> float:
        entry = {"python": f"{HERE}/function.py:start", "gpus_per_rank": machine(slots)["gpus"]}
        tables: Tables = {"trial": {**entry, **keys}, **OVERSUBSCRIBED}
        numbered = {"number": {"choice": list(range(slots))}}
        return until_last_step(lambda it: hpsweep({**tables, "params": {**it, **numbered}}, slots))

    ours = {"hpsweep": in_hpsweep({}), "with preload = []": in_hpsweep({"preload": []})}
    optuna = until_last_step(
        lambda it: peer("optuna_journal.py", {**machine(slots), "first_step": it})
    )
    yield from against(ours, {"Optuna": optuna}, "s")


def baseline(program: Path) -> Figures:
    """This build against another hpsweep program, such as the last release."""

    def further_ms(python: bool, program: str) -> float:
        count = 1000 if python else 100_000
        few, many = (
            hpsweep(empty_sweep(trials, python=python), SLOTS, program=program)
            for trials in (SLOTS, count)
        )
        return 1e3 * (many - few) / (count - SLOTS)

    measures: list[tuple[str, str, Callable[[str], float]]] = [
        ("the plugin's grid", "s", lambda it: hpsweep(grid_sweep(PLUGIN), SLOTS, program=it)),
        ("further trial, plugin", "ms", lambda it: further_ms(False, it)),
        ("further trial, Python", "ms", lambda it: further_ms(True, it)),
    ]
    for label, unit, run in measures:
        figures = against({"this build": run("hpsweep")}, {"baseline": run(str(program))}, unit)
        yield from ((f"{label}: {name}", value) for name, value in figures)
