"""Turns what an Optuna objective reports, sets and returns into the trial's metrics."""

from __future__ import annotations

import math
from typing import Any

from .._client.launched import LaunchedTrial
from .._client.report_places import IN_OWN_LENGTH
from .._client.trial import NOWHERE, Position
from .trials import CONSTRAINTS

STEP = "step"
VIOLATION = "violation"  # Above 0 if the trial breaks one of its script's constraints.


class Reports:
    def __init__(self, launched: LaunchedTrial) -> None:
        self._launched, self._settings = launched, launched._begin["optuna"]
        self._held: dict[str, float] | None = None
        self._latest = math.nan
        self._measured: dict[str, float] = {}  # The metrics that the config constrains.
        self._constraints: dict[str, float] = {}

    def add(self, step: int, value: float) -> None:
        """The report is held until it is known whether should_prune() follows it."""
        self.send()
        self._launched.heartbeat()
        self._latest = value
        self._held = {self._launched._metric: value, STEP: float(step), **self._measured}

    def send(self, asks_verdict: bool = False) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        position = Position(asks_verdict=True) if asks_verdict else NOWHERE
        if self._launched._is_complete:  # No limit keeps an objective from returning its score.
            position = Position(IN_OWN_LENGTH)
        self._launched._report(held, position=position)

    def note(self, key: str, value: Any) -> None:
        if key in self._settings["constrained"]:
            self._measured[key] = float(value)
        try:
            self._launched.note(**{str(key): value})
        except ValueError as error:
            # Optuna has no limit, and the trial's score matters more than this value.
            self._launched._warn(str(error))

    def note_constraints(self, key: str, value: Any) -> None:
        """For any system attribute. A sampler sets all constraints at once, and a trial each."""
        kind, _, name = key.partition(":")
        if kind != CONSTRAINTS or value is None:
            return
        constrained = self._settings["constrained"]
        if name in constrained and name != VIOLATION:
            self._measured[name] = value
        elif VIOLATION in constrained or self._settings["is_replay"]:
            named = {name: value} if name else {f":{i}": it for i, it in enumerate(value)}
            self._constraints.update(named)
        else:
            error = (
                "the objective sets a constraint that the sweep lacks; start again with --fresh "
                f'and constraints = {{ {VIOLATION} = "<= 0" }} under [sweep]'
            )
            self._launched._send("stop_study", error=error, spoils_results=True)
            raise RuntimeError(error)

    def values_in(self, result: Any) -> list[float]:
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
                f"the objective returned {len(values)} values, but the sweep has {len(names)}; "
                "give the study a direction for each, or the config a metric and a mode"
            )
        return values

    def result(self, values: list[float]) -> dict[str, float]:
        names = list(self._settings["goals"])
        metrics = {**self._measured, **dict(zip(names, values))}
        # The returned value takes the place of the last report, which is kept if it differs.
        if not (math.isnan(self._latest) or self._latest == values[0]):
            metrics[f"reported_{names[0]}"] = self._latest
        if VIOLATION in self._settings["constrained"]:
            amounts = [float(it) for it in self._constraints.values()]
            excess = sum(it for it in amounts if it > 0)
            metrics.setdefault(VIOLATION, excess or max(amounts, default=0))
        return metrics
