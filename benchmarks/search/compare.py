"""Runs hpsweep's searchers beside Optuna's TPE, and prints Markdown tables of quality and speed."""

from __future__ import annotations

import argparse
import json
import math
import random
import statistics
import subprocess
import time
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import optuna
from problems import PROBLEMS, Parameter, Params, Problem, box

TRIALS = 100
OURS = ["tpe", "cmaes", "sobol", "random"]
OPTUNA_MODES = {"Optuna": False, "Optuna, multivariate": True}


class Searcher(Protocol):
    def ask(self) -> tuple[int, Params]: ...
    def tell(self, trial: int, loss: float) -> None: ...


class Hpsweep:
    def __init__(self, driver: subprocess.Popen[str]) -> None:
        assert driver.stdin and driver.stdout
        self.requests, self.answers = driver.stdin, driver.stdout

    def ask(self) -> tuple[int, Params]:
        print("ask", file=self.requests, flush=True)
        trial, params = self.answers.readline().split(" ", 1)
        return int(trial), json.loads(params)

    def tell(self, trial: int, loss: float) -> None:
        print("tell", trial, loss, file=self.requests)


@contextmanager
def hpsweep(driver: Path, algorithm: str, space: list[Parameter], seed: int) -> Iterator[Hpsweep]:
    lines = [
        f'sweep = {{ metric = "loss", mode = "min", trials = 1_000_000, seed = {seed} }}',
        'trial.plugin = "synthetic"',
        f'search.algorithm = "{algorithm}"',
    ]
    for p in space:
        when = "".join(f', when.{parent} = "{value}"' for parent, value in p.when.items())
        lines.append(f"params.{p.name} = {{ {p.kind} = {json.dumps(p.values)}{when} }}")
    command = [str(driver), "\n".join(lines)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield Hpsweep(run)


class Optuna:
    def __init__(self, space: list[Parameter], seed: int, multivariate: bool, liar: bool) -> None:
        self.space = space
        grouped = multivariate and any(p.when for p in space)
        self.study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(
                seed=seed, multivariate=multivariate, group=grouped, constant_liar=liar
            )
        )

    def ask(self) -> tuple[int, Params]:
        trial = self.study.ask()
        for p in self.space:
            if any(trial.params.get(parent) != value for parent, value in p.when.items()):
                continue
            if p.kind == "choice":
                trial.suggest_categorical(p.name, p.values)
            else:
                suggest = trial.suggest_int if p.kind.endswith("int") else trial.suggest_float
                suggest(p.name, *p.values, log=p.kind.startswith("log"))
        return trial.number, trial.params

    def tell(self, trial: int, loss: float) -> None:
        # Optuna ignores a NaN. From infinity it learns, which is the fairer comparison.
        self.study.tell(trial, math.inf if math.isnan(loss) else loss)


def final_regret(searcher: Searcher, problem: Problem, seed: int, slots: int) -> float:
    """The true regret of the trial that looked best. Trials end in the order they began."""
    noise = random.Random(seed)
    running: deque[tuple[int, Params]] = deque()
    best = (math.inf, math.inf)
    for ended in range(TRIALS):
        while len(running) < min(slots, TRIALS - ended):
            running.append(searcher.ask())
        trial, params = running.popleft()
        regret = problem.regret(params)
        loss = regret + noise.gauss(0, problem.noise)
        searcher.tell(trial, loss)
        if not math.isnan(loss):
            best = min(best, (loss, regret))
    return best[1]


def optuna_regrets(problem: Problem, mode: str, slots: int, options: Any) -> list[float]:
    name = f"{optuna.__version__} {problem.name} {mode} {slots} {options.seeds}.json"
    kept = options.cache / name if options.cache else None
    if kept and kept.exists():
        return list(json.loads(kept.read_text()))
    regrets = [
        final_regret(
            Optuna(problem.space, seed, OPTUNA_MODES[mode], slots > 1), problem, seed, slots
        )
        for seed in range(options.seeds)
    ]
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(regrets))
    return regrets


def print_quality(slots: int, options: Any) -> None:
    columns = ["Function", *OURS, *OPTUNA_MODES]
    print(f"\nMedian regret of {options.seeds} seeds, {TRIALS} trials, {slots} at a time\n")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for problem in PROBLEMS:
        row: list[list[float]] = []
        for algorithm in OURS:
            row.append([])
            for seed in range(options.seeds):
                with hpsweep(options.driver, algorithm, problem.space, seed) as searcher:
                    row[-1].append(final_regret(searcher, problem, seed, slots))
        row += [optuna_regrets(problem, mode, slots, options) for mode in OPTUNA_MODES]
        cells = " | ".join(f"{statistics.median(regrets):.3g}" for regrets in row)
        print(f"| {problem.name} | {cells} |", flush=True)


def bowl(params: Params) -> float:
    return float(sum((x - 0.3) ** 2 for x in params.values()))


def seconds_per_suggestion(searcher: Searcher) -> float:
    times = []
    for _ in range(21):
        start = time.perf_counter()
        trial, params = searcher.ask()
        times.append(time.perf_counter() - start)
        searcher.tell(trial, bowl(params))
    return statistics.median(times)


def print_speed(driver: Path, earlier: int = 10_000) -> None:
    space = box(10, 0, 1)
    ranges = {p.name: optuna.distributions.FloatDistribution(0, 1) for p in space}
    trials = []
    with hpsweep(driver, "tpe", space, 0) as searcher:
        for _ in range(earlier):
            trial, params = searcher.ask()
            loss = bowl(params)
            searcher.tell(trial, loss)
            trials.append(optuna.create_trial(params=params, distributions=ranges, value=loss))
        ours = seconds_per_suggestion(searcher)
    print(f"\nOne suggestion after {earlier:,} trials of 10 parameters\n")
    print(f"| Searcher | ms | Ratio |\n|---|---|---|\n| tpe | {ours * 1e3:.3g} | 1 |")
    for mode, multivariate in OPTUNA_MODES.items():
        peer = Optuna(space, 0, multivariate, liar=False)
        peer.study.add_trials(trials)
        theirs = seconds_per_suggestion(peer)
        print(f"| {mode} | {theirs * 1e3:.3g} | {theirs / ours:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the search_driver program")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--cache", type=Path, help="keep Optuna's regrets here for the next run")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    print("Optuna", optuna.__version__)
    if options.only != "speed":
        for slots in (1, 16):
            print_quality(slots, options)
    if options.only != "quality":
        print_speed(options.driver)


if __name__ == "__main__":
    main()
