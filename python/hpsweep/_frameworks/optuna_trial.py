"""Runs an unchanged Optuna objective as a trial. It works without importing Optuna.

The objective is served from the values that the searcher has proposed, and draws any other value
itself. It tells the rank what it has asked for, and waits for no answer.
"""

from __future__ import annotations

import copy
import datetime
import functools
import importlib
import json
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .._client.entry import find_function
from .._client.launched import LaunchedTrial
from .._client.link import json_value
from .optuna_distributions import Choices, Range, is_number
from .optuna_storage import import_script

_MOST_PARAMETERS = 1000


class Study:
    """What Optuna's pruning callbacks read of trial.study."""

    def __init__(self, name: str, maximize: list[bool]) -> None:
        self.study_name, self._maximize = name, maximize
        self._storage = None  # The Lightning callback's check_pruned() looks at its type.

    @property
    def directions(self) -> list[Any]:
        kinds = importlib.import_module("optuna.study").StudyDirection
        return [kinds.MAXIMIZE if flag else kinds.MINIMIZE for flag in self._maximize]

    @property
    def direction(self) -> Any:
        return self.directions[0]

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"trial.study has no {name} under hpsweep, only direction, directions and study_name; "
            "remove its use"
        )


class OptunaTrial:
    """The methods of optuna.Trial."""

    def __init__(self, trial: LaunchedTrial) -> None:
        self._trial, self._settings = trial, trial._begin["optuna"]
        self._values: dict[str, Any] = {}
        self._distributions: dict[str, Choices | Range] = {}
        self._user_attrs: dict[str, Any] = {}
        self._constraints: dict[str, float] = {}
        self._measured: dict[str, float] = {}  # The constrained metrics.
        self._reported: dict[int, float] = {}
        self._has_warned = False
        self.number = self._trial_id = trial.id
        self.datetime_start = datetime.datetime.now()
        self.study = Study(self._settings["name"], list(self._settings["goals"].values()))

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        return float(self._suggest(name, lambda: Range.of(low, high, step, log, False)))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        return int(self._suggest(name, lambda: Range.of(low, high, step, log, True)))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        return self._suggest(name, lambda: Choices(choices))

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        return self.suggest_float(name, low, high, step=q)

    def _suggest(self, name: str, make: Callable[[], Choices | Range]) -> Any:
        if name in self._values:
            return self._values[name]
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= 200):
            raise ValueError(f"a parameter's name has 1 to 200 printable bytes: {name!r:.60}")
        if len(self._values) == _MOST_PARAMETERS:
            raise ValueError(f"{name} is past the limit of 1,000 parameters; ask for fewer")
        try:
            distribution = make()
        except ValueError as error:
            raise ValueError(f"cannot suggest {name}: {error}") from None
        stream = random.Random(f"{self._settings['seed']} {name}")
        if isinstance(distribution, Range):
            value = label = self._number(name, distribution, stream)
        else:
            value, label = self._choice(name, distribution, stream)
        self._trial._send("ask", name=name, value=json_value(label), **distribution.fields())
        self._values[name], self._distributions[name] = value, distribution
        return value

    def _number(self, name: str, asked: Range, stream: random.Random) -> float:
        offered: Any = self._trial.params.get(name)
        if name in self._settings["declared"] and name in self._trial.params:
            if not is_number(offered) or (asked.integer and offered % 1 != 0):
                kind = "whole number" if asked.integer else "number"
                raise ValueError(
                    f"the objective asks for a {kind}, but params.{name} is {offered!r}"
                )
            return int(offered) if asked.integer else float(offered)
        if not is_number(offered) or math.isnan(offered):
            return asked.from_unit(0.5 if self._settings["centred"] else stream.random())
        # A range may depend on other parameters. A searcher that learns is served best by the
        # nearest value, and one that does not would pile its trials up at the end of the range.
        if not self._settings["learns"] and not asked.low <= offered <= asked.high:
            return asked.from_unit(stream.random())
        return asked.nearest(offered)

    def _choice(self, name: str, asked: Choices, stream: random.Random) -> tuple[Any, Any]:
        index = None
        if name in self._trial.params:
            offered = self._trial.params[name]
            index = asked.find(offered)
            if index is None and name in self._settings["declared"]:
                return offered, offered
        if index is None:
            index = stream.randrange(len(asked.options))
        return asked.options[index], asked.labels[index]

    def report(self, value: float, step: int) -> None:
        value, step = float(value), int(step)
        if step not in self._reported:  # Optuna keeps the first value too.
            self._reported[step] = value
            self._trial._report({self._trial._metric: value, **self._measured})

    def should_prune(self) -> bool:
        if not self._settings["prunes"] and not self._has_warned:
            self._has_warned = True
            self._trial._warn(
                "the objective calls should_prune(), but the scheduler fifo prunes no trial; for "
                'Optuna\'s default, set scheduler.algorithm = "median"'
            )
        return self._trial._told_to_stop

    def set_user_attr(self, key: str, value: Any) -> None:
        self._user_attrs[key] = value
        if key in self._settings["constrained"]:
            self._measured[key] = float(value)
        try:
            self._trial.note(**{str(key): value})
        except ValueError as error:
            # Optuna has no limit, and the trial's score matters more than this value.
            self._trial._warn(str(error))

    def set_constraint(self, key: str, value: float) -> None:
        self._measured[key] = self._constraints.setdefault(key, float(value))
        if key not in self._settings["constrained"]:
            self._trial._warn(
                f"the objective sets the constraint {key}, which counts only with "
                f'constraints = {{ {json.dumps(key)} = "<= 0" }} under [sweep]'
            )

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._values)

    @property
    def user_attrs(self) -> dict[str, Any]:
        return copy.deepcopy(self._user_attrs)

    @property
    def constraints(self) -> dict[str, float]:
        return dict(self._constraints)

    @property
    def distributions(self) -> dict[str, Any]:
        kinds = importlib.import_module("optuna.distributions")

        def of(own: Choices | Range) -> Any:
            if isinstance(own, Choices):
                return kinds.CategoricalDistribution(own.options)
            kind = kinds.IntDistribution if own.integer else kinds.FloatDistribution
            return kind(own.low, own.high, log=own.log, step=own.step or None)

        return {name: of(own) for name, own in self._distributions.items()}

    def _metrics_in(self, result: Any) -> dict[str, float]:
        names = list(self._settings["goals"])
        is_many = isinstance(result, (list, tuple)) or getattr(result, "ndim", 0) == 1
        try:
            values = [float(value) for value in (result if is_many else [result])]
        except (TypeError, ValueError):
            raise TypeError(
                f"the objective returned {result!r:.60}; return a number for {', '.join(names)}"
            ) from None
        if len(values) != len(names):
            raise ValueError(
                f"the objective returned {len(values)} values, but sweep.metric names "
                f"{len(names)}; list a name and a mode for each value"
            )
        metrics = dict(zip(names, values))
        # The returned value takes the place of the last report, which is kept if it differs.
        last = next(reversed(self._reported.values()), values[0])
        if not (math.isclose(last, values[0], rel_tol=1e-6) or math.isnan(last)):
            metrics[f"reported_{names[0]}"] = last
        return {**self._measured, **metrics}


def _call(objective: Callable[[OptunaTrial], Any], launched: LaunchedTrial) -> dict[str, float]:
    trial = OptunaTrial(launched)
    try:
        result = objective(trial)
    except Exception as error:
        if not any(kind.__name__ == "TrialPruned" for kind in type(error).__mro__):
            raise
        launched._ask("prune", sigterm=launched._process.sigterm.facts())  # It ends the trial.
        raise
    return trial._metrics_in(result)


def load_objective(module: Path, name: str) -> Callable[[LaunchedTrial], dict[str, float]]:
    return functools.partial(_call, find_function(import_script(module), name))
