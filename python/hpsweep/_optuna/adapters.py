"""The sampler and the pruner through which an objective gets hpsweep's decisions."""

from __future__ import annotations

import math
import random
from typing import Any

import optuna

from .._client.launched import LaunchedTrial
from .distributions import (
    from_unit,
    index_of,
    is_categorical,
    is_integer,
    is_number,
    labels_of,
    nearest,
)
from .reports import Reports
from .trials import CONSTRAINTS, State


class SweepSampler(optuna.samplers.BaseSampler):
    """It serves the searcher's proposals, and draws any other value itself, so it never waits."""

    def __init__(self, launched: LaunchedTrial, scripts: Any) -> None:
        self._offered, self._settings = launched.params, launched._begin["optuna"]
        self._scripts = scripts

    def __reduce__(self) -> Any:
        """A study that is saved has the script's sampler."""
        return self._scripts.__reduce_ex__(1)

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        return {}

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        stream = random.Random(f"{self._settings['seed']} {param_name}")
        serve = self._choice if is_categorical(param_distribution) else self._number
        return serve(param_name, param_distribution, stream)

    def after_trial(self, study: Any, trial: Any, state: Any, values: Any) -> None:
        function = getattr(self._scripts, "_constraints_func", None)
        if function and state in (State.COMPLETE, State.PRUNED):
            amounts = [float(it) for it in function(trial)]
            if any(map(math.isnan, amounts)):
                raise ValueError("constraints_func has returned NaN")
            study._storage.set_trial_system_attr(trial.number, CONSTRAINTS, amounts)

    def _number(self, name: str, asked: Any, stream: random.Random) -> float:
        offered: Any = self._offered.get(name)
        if name in self._settings["declared"] and name in self._offered:
            if not is_number(offered) or (is_integer(asked) and offered % 1 != 0):
                kind = "whole number" if is_integer(asked) else "number"
                raise ValueError(
                    f"the objective asks for a {kind}, but params.{name} is {offered!r}"
                )
            return int(offered) if is_integer(asked) else float(offered)
        if not is_number(offered) or math.isnan(offered):
            return from_unit(asked, 0.5 if self._settings["centred"] else stream.random())
        # A range may depend on other parameters. A searcher that learns is served best by the
        # nearest value, and one that does not would pile its trials up at the end of the range.
        if not self._settings["learns"] and not asked.low <= offered <= asked.high:
            return from_unit(asked, stream.random())
        return nearest(asked, offered)

    def _choice(self, name: str, asked: Any, stream: random.Random) -> Any:
        if name not in self._offered:
            return stream.choice(asked.choices)
        offered = self._offered[name]
        if (index := index_of(offered, labels_of(asked.choices))) is not None:
            return asked.choices[index]
        if name not in self._settings["declared"]:
            return stream.choice(asked.choices)
        asked.choices = (*asked.choices, offered)  # [params] overrides the objective's choices.
        return offered


class SweepPruner(optuna.pruners.BasePruner):
    def __init__(self, launched: LaunchedTrial, reports: Reports, scripts: Any) -> None:
        self._launched, self._reports, self._scripts = launched, reports, scripts
        # A script that has chosen NopPruner wants no warning.
        self._should_warn = not (
            launched._begin["optuna"]["prunes"]
            or launched._begin["optuna"]["is_replay"]
            or isinstance(scripts, optuna.pruners.NopPruner)
        )

    def __reduce__(self) -> Any:
        return self._scripts.__reduce_ex__(1)

    def prune(self, study: Any, trial: Any) -> bool:
        if self._should_warn:
            self._should_warn = False
            self._launched._warn(
                "the objective calls should_prune(), but the scheduler fifo prunes no trial; for "
                'Optuna\'s default, set scheduler.algorithm = "median"'
            )
        self._reports.send(asks_verdict=True)
        return self._launched._told_to_stop
