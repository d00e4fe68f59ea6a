"""hpsweep's searchers and Optuna's samplers behind one interface."""

from __future__ import annotations

import json
import math
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import optuna
from problems import EPOCHS, Parameter, Params

OPTUNA = {"Optuna TPE": optuna.samplers.TPESampler, "Optuna GP": optuna.samplers.GPSampler}
REDUCTION = 3


@dataclass
class Setting:
    space: list[Parameter]
    seed: int
    trials: int
    objectives: int = 1
    constrained: bool = False  # The last value told is then an excess, which must be 0 or less.
    stops_early: bool = False


class Searcher(Protocol):
    def ask(self) -> tuple[int, Params]: ...
    def tell(self, trial: int, values: Sequence[float]) -> None: ...
    def report(self, trial: int, epoch: int, loss: float) -> bool:
        """Whether the trial goes on. It ends at the last epoch."""


class Hpsweep:
    def __init__(self, driver: subprocess.Popen[str]) -> None:
        assert driver.stdin and driver.stdout
        self.requests, self.answers = driver.stdin, driver.stdout

    def request(self, *words: object) -> str:
        print(*words, file=self.requests, flush=True)
        return str(self.answers.readline())

    def ask(self) -> tuple[int, Params]:
        trial, params = self.request("ask").split(" ", 1)
        return int(trial), json.loads(params)

    def tell(self, trial: int, values: Sequence[float]) -> None:
        self.request("report", trial, 1, *values)

    def report(self, trial: int, epoch: int, loss: float) -> bool:
        return self.request("report", trial, epoch, loss).strip() == "proceed"

    def cpu_seconds(self) -> float:
        return float(self.request("clock"))


def config_text(algorithm: str, setting: Setting) -> str:
    lines = [
        f"sweep.metric = {[f'm{i}' for i in range(setting.objectives)]}",
        f"sweep.mode = {['min'] * setting.objectives}",
        f"sweep.trials = {setting.trials}",
        f"sweep.epochs = {EPOCHS if setting.stops_early else 1}",
        f"sweep.seed = {setting.seed}",
        'trial.plugin = "synthetic"',
        f'search.algorithm = "{algorithm}"',
    ]
    if setting.constrained:
        lines.append(f'sweep.constraints.m{setting.objectives} = "<= 0"')
    if setting.stops_early:
        lines.append(f'scheduler = {{ algorithm = "asha", reduction = {REDUCTION} }}')
    lines += [p.declaration() for p in setting.space]
    return "\n".join(lines)


@contextmanager
def driven(driver: Path, config: str) -> Iterator[Hpsweep]:
    command = [str(driver), config]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield Hpsweep(run)


def hpsweep(driver: Path, algorithm: str, setting: Setting) -> AbstractContextManager[Hpsweep]:
    return driven(driver, config_text(algorithm, setting))


class Optuna:
    """A sampler with its defaults, and the Hyperband pruner."""

    def __init__(self, sampler: str, setting: Setting) -> None:
        self.setting = setting
        self.trials: list[optuna.Trial] = []
        self.study = optuna.create_study(
            study_name=str(setting.seed),  # Hyperband draws its brackets from the name.
            sampler=OPTUNA[sampler](seed=setting.seed),
            pruner=optuna.pruners.HyperbandPruner(1, EPOCHS, REDUCTION)
            if setting.stops_early
            else None,
            directions=["minimize"] * setting.objectives,
        )

    def ask(self) -> tuple[int, Params]:
        trial = self.study.ask()
        self.trials.append(trial)
        for p in self.setting.space:
            if any(trial.params.get(parent) != value for parent, value in p.when.items()):
                continue
            if p.kind == "choice":
                trial.suggest_categorical(p.name, p.values)
            else:
                suggest = trial.suggest_int if p.kind.endswith("int") else trial.suggest_float
                suggest(p.name, *p.values, log=p.kind.startswith("log"))
        return len(self.trials) - 1, trial.params

    def tell(self, trial: int, values: Sequence[float]) -> None:
        if self.setting.constrained:
            self.trials[trial].set_constraint("excess", values[-1])
        # Optuna ignores a NaN. From infinity it learns, which is the fairer comparison.
        losses = [math.inf if math.isnan(value) else value for value in values]
        self.study.tell(self.trials[trial], losses[: self.setting.objectives])

    def report(self, trial: int, epoch: int, loss: float) -> bool:
        if epoch == EPOCHS or math.isnan(loss):
            self.tell(trial, [loss])
            return False
        self.trials[trial].report(loss, epoch)
        if self.trials[trial].should_prune():
            self.study.tell(self.trials[trial], state=optuna.trial.TrialState.PRUNED)
            return False
        return True
