"""Drives an Optuna sampler through a study that lives in memory."""

from __future__ import annotations

import importlib
import json
import math
from typing import Any

from .server import Params, Space, is_active

optuna = importlib.import_module("optuna")


def _label(option: Any) -> Any:
    """Optuna's choices are scalars, so a list or a table goes by its text."""
    return json.dumps(option) if isinstance(option, (list, dict)) else option


def _suggest(trial: Any, name: str, spec: dict[str, Any]) -> Any:
    if "constant" in spec:
        return spec["constant"]
    if "choice" in spec:
        labels = [_label(option) for option in spec["choice"]]
        chosen = trial.suggest_categorical(name, labels)
        return chosen if chosen in spec["choice"] else spec["choice"][labels.index(chosen)]
    low, high, step, log = spec["low"], spec["high"], spec["step"], spec["log"]
    # Optuna has no steps on a log scale. The value is rounded to one afterwards.
    if isinstance(low, int):
        return trial.suggest_int(name, low, high, step=1 if log else step, log=log)
    return trial.suggest_float(name, low, high, step=None if log else step or None, log=log)


class OptunaSampler:
    def __init__(self, sampler: Any, space: Space, maximize: list[bool]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.space = space
        self.trials: dict[int, Any] = {}
        self.finished = False
        directions = ["maximize" if flag else "minimize" for flag in maximize]
        self.study = optuna.create_study(sampler=sampler, directions=directions)
        # A grid calls stop() at its end, which Optuna allows only inside optimize().
        self.study.stop = lambda: setattr(self, "finished", True)

    def _draw(self, trial: int) -> Params:
        self.trials[trial] = self.study.ask()
        params: Params = {}
        for name, spec in self.space.items():
            if is_active(spec, params):
                params[name] = _suggest(self.trials[trial], name, spec)
        return params

    def ask(self, trial: int) -> Params | None:
        return None if self.finished else self._draw(trial)

    def start(self, trial: int, params: Params) -> None:
        self.study.enqueue_trial({name: _label(value) for name, value in params.items()})
        self._draw(trial)

    def withdraw(self, trial: int) -> None:
        self.study.tell(self.trials.pop(trial), state=optuna.trial.TrialState.FAIL)

    def tell(self, trial: int, scores: list[float], excess: list[float], stopped_at: int) -> None:
        asked = self.trials.pop(trial)
        for index, amount in enumerate(excess):
            asked.set_constraint(str(index), math.inf if math.isnan(amount) else amount)
        # Samplers pass over a failed trial. TPE ranks a pruned one with no value last.
        if any(map(math.isnan, scores)):
            self.study.tell(asked, state=optuna.trial.TrialState.PRUNED)
        elif stopped_at and len(scores) == 1:
            asked.report(scores[0], stopped_at)
            self.study.tell(asked, state=optuna.trial.TrialState.PRUNED)
        else:
            self.study.tell(asked, scores)
