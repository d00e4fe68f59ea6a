"""How far a framework has trained, in the terms in which hpsweep limits and compares trials."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple

from .._client.report_places import AFTER_TRAINING, BEFORE_TRAINING, IN_OWN_LENGTH, UNKNOWN
from .._client.trial import Position, Trial

TOKENS = ("tokens", "num_input_tokens_seen")
_STEPS = ("step", "steps", "global_step")

Metrics = dict[str, float]


class Counts(NamedTuple):
    """The framework's own."""

    epochs: float = 0
    steps: float = 0
    tokens: float = 0


class Course:
    """One for each trial, which may make several trainers one after another."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._length, self._is_in_steps = 0.0, False
        self._earlier = self._total = Counts()  # Of the earlier trainers, and of all so far.
        self._has_begun = False
        self._has_rows = trial._epochs_at_start > 0

    @classmethod
    def of(cls, trial: Trial) -> Course:
        if trial._course is None:
            trial._course = cls(trial)
            trial._report_places.await_loop()
        return trial._course

    def begin(self, length: float, is_in_steps: bool, start: Counts) -> None:
        """`length` is the framework's own, in steps or else in epochs. An endless one is -1."""
        self._length, self._is_in_steps, self._has_begun = length, is_in_steps, True
        self._earlier = Counts(*(max(a - b, 0) for a, b in zip(self._total, start)))
        self._trial._report_places.begin_loop()
        self.advance(start)

    def advance(self, counts: Counts) -> None:
        self._total = Counts(*(a + b for a, b in zip(self._earlier, counts)))

    @property
    def _trained(self) -> float | None:
        """In epochs. A length in steps stands for all of the sweep's epochs."""
        if not self._is_in_steps or self._length <= 0 or self._trial._progress_name == "epoch":
            return self._total.epochs
        epochs = self._trial.max_epochs
        return None if epochs is None else epochs * self._total.steps / self._length

    @property
    def _supplied(self) -> float | None:
        """The progress that sweep.progress names, if the framework counts it."""
        name, total = self._trial._progress_name, self._total
        if name in TOKENS:
            return total.tokens or None
        return total.steps if name in _STEPS else total.epochs if name == "epoch" else None

    @property
    def _was_told_its_length(self) -> bool:
        trial, length = self._trial, self._length
        if length <= 0 or (trial.max_epochs, trial.max_progress) == (None, None):
            return False
        fits_progress = trial.max_progress in (None, length, trial.max_epochs)
        return fits_progress and (self._is_in_steps or trial.max_epochs in (None, length))

    def is_at_limit(self, logged: Container[str] = ()) -> bool:
        """`logged` has the names of the framework's metrics, which come before its counts."""
        trial = self._trial
        supplied = None if trial._progress_name in logged else self._supplied
        pairs = (self._trained, trial.max_epochs), (supplied, trial.max_progress)
        return any(a is not None and b is not None and a >= b for a, b in pairs)

    def must_stop(self, logged: Container[str] = ()) -> bool:
        """Whether the trial has trained enough, and the framework would go on."""
        is_done = self._trial._is_complete or self.is_at_limit(logged)
        return is_done and not self._was_told_its_length

    def in_training(self, metrics: Metrics) -> tuple[Metrics, Position]:
        """The report to make, with the progress unless the framework has logged that."""
        self._has_rows = self._has_rows or self._trial._is_row(metrics)
        # The launcher takes an epoch from the position, since the tables have such a column.
        if (supplied := self._supplied) is not None and self._trial._progress_name != "epoch":
            metrics = {**metrics}
            metrics.setdefault(self._trial._progress_name, float(supplied))
        place = IN_OWN_LENGTH if self._was_told_its_length else UNKNOWN
        steps = self._total.steps if self._is_in_steps else None
        return metrics, Position(place, self._trained, steps)

    def aside(self, metrics: Metrics) -> tuple[Metrics, Position]:
        """The report to make for an evaluation outside the training."""
        is_row = self._trial._is_row(metrics)
        if not self._has_begun:
            if self._trial._resume_from:  # The trial's first run has reported it.
                return {}, Position()
            return metrics, Position(BEFORE_TRAINING if is_row else UNKNOWN)
        if self._has_rows:
            return metrics, Position(AFTER_TRAINING)
        # The sweep's metric counts here only because the training has never given it.
        return self.in_training(metrics) if is_row else (metrics, Position())

    def progress_of(self, metrics: Metrics, position: Position) -> float | None:
        """What trial.progress is after that report. None if only the launcher knows."""
        if name := self._trial._progress_name:
            return metrics.get(name, self._supplied)
        return None if self._trial._counts_seconds else position.progress

    def share_of(self, stored: dict[str, Any]) -> float:
        """How far this trial has trained, as a share of the checkpoint that PBT has copied."""
        if stored.get("progress"):
            return float(self._trial.progress / stored["progress"])
        return float(self._trial._epochs_at_start / stored["reports"]) if stored["reports"] else 1
