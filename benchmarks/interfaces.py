"""Times each kind of trial, algorithm, command and Python function, on two sizes of input."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from contenders import DIRECTORY, HERE, Tables, hpsweep, peer, timed
from sweeps import SLOTS, Figures

SPACE: dict[str, Any] = {
    "loss": {"uniform": [0, 1]},
    "lr": {"loguniform": [1e-5, 1e-1]},
    "layers": {"int": [1, 12]},
    "optimizer": {"choice": ["adam", "sgd", "lion"]},
    "momentum": {"uniform": [0, 1], "when": {"optimizer": "sgd"}},
}
METRICS = [f"m{i}" for i in range(16)]
RANDOM = {"algorithm": "random"}
PLUGIN = {"plugin": "synthetic"}


def function(name: str, **keys: Any) -> dict[str, Any]:
    return {"python": f"{HERE}/empty.py:{name}", **keys}


def sweep_of(trials: int, trial: dict[str, Any], epochs: int = 16, **tables: Any) -> Tables:
    sweep = {"trials": trials, "epochs": epochs, **tables.pop("sweep", {})}
    return {"sweep": sweep, "trial": trial, "params": SPACE, "search": RANDOM, **tables}


def scheduled(algorithm: str, **keys: Any) -> Callable[[int], Tables]:
    return lambda trials: sweep_of(trials, PLUGIN, scheduler={"algorithm": algorithm, **keys})


def searched(algorithm: str) -> Callable[[int], Tables]:
    return lambda trials: sweep_of(trials, PLUGIN, 1, search={"algorithm": algorithm})


def many_metrics(trials: int) -> Tables:
    goals = {"metric": METRICS, "mode": ["min"] * len(METRICS)}
    trial = function("many_metrics", reuse=True)
    return sweep_of(trials, trial, 1, sweep=goals, search={"algorithm": "gp"})


def command(trials: int) -> Tables:
    script = "for epoch in $(seq 16); do echo hpsweep: loss={loss}; done"
    return sweep_of(trials, {"command": ["sh", "-c", script]})


def optuna_script(trials: int) -> Tables:
    return {"sweep": {"trials": trials}, "trial": {"optuna": f"{HERE}/empty.py:objective"}}


# By name: the smaller number of trials, and the sweep.
SWEEPS: dict[str, tuple[int, Callable[[int], Tables]]] = {
    "plugin": (1000, lambda trials: sweep_of(trials, PLUGIN)),
    "function": (100, lambda trials: sweep_of(trials, function("curve"))),
    "function of two ranks": (50, lambda trials: sweep_of(trials, function("curve", ranks=2))),
    "command": (100, command),
    "Optuna objective": (50, optuna_script),
    "asha": (1000, scheduled("asha")),
    "asha with promote": (1000, scheduled("asha", promote=True)),
    "median": (1000, scheduled("median")),
    "pbt": (30, scheduled("pbt", interval=4, mutate=["lr"])),
    "the scheduler auto": (100, lambda trials: {**scheduled("auto")(trials), "search": {}}),
    "tpe": (500, searched("tpe")),
    "cmaes": (500, searched("cmaes")),
    "gp": (25, searched("gp")),
    "gp with 16 metrics": (25, many_metrics),
}
COMMANDS = [
    ["status"],
    ["status", "--json"],
    ["logs", "best"],
    ["report"],
    ["clean", "--keep", "1", "--dry-run"],
    ["replay", "best", "--sbatch"],
    ["add", "--trials", "1"],
]
CALLS = ["results", "metrics", "best", "importance", "Sweep({}).best", "Sweep({}).to_optuna"]
TIMER = """
import time, h5py, hpsweep, optuna, pandas
began = time.perf_counter()
hpsweep.{}
print(time.perf_counter() - began)
"""


def with_growth(name: str, small: int, seconds: list[float]) -> Figures:
    yield f"{name}, {small:,} trials, s", seconds[0]
    yield f"{name}, {10 * small:,} trials, s", seconds[1]
    yield f"{name}, the larger / the smaller", seconds[1] / seconds[0]


def sweeps() -> Figures:
    for name, (small, tables) in SWEEPS.items():
        ranks = max(SLOTS, 2)
        yield from with_growth(
            name, small, [hpsweep(tables(it), ranks) for it in (small, 10 * small)]
        )


def read_back(trials: int) -> dict[str, float]:
    """A whole process for a command, and the call alone for a function."""
    hpsweep(sweep_of(trials, PLUGIN), SLOTS)
    seconds = {"a resume": timed("hpsweep", DIRECTORY / "config.toml")[0]}
    for word, *options in COMMANDS:
        seconds[" ".join([word, *options])] = timed("hpsweep", word, DIRECTORY, *options)[0]
    for call in CALLS:
        code = call.format(f"'{DIRECTORY}'") + ("()" if "{}" in call else f"('{DIRECTORY}')")
        seconds[call.format("")] = float(timed(sys.executable, "-c", TIMER.format(code))[1])
    theirs = peer("optuna_results.py", {"trials": trials, "epochs": 16})
    for name in "results", "best", "importance":
        seconds[f"Optuna's {name}"] = theirs[name]
    return seconds


def results() -> Figures:
    small = 1000
    few, many = read_back(small), read_back(10 * small)
    for name in few:
        yield from with_growth(name, small, [few[name], many[name]])
    for name in "results", "best", "importance":
        yield f"{name}, Optuna / hpsweep", many[f"Optuna's {name}"] / many[name]
