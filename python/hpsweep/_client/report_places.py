"""Finds out where a report stands in the trial's training. sweep/run/epochs.hpp has the places."""

from __future__ import annotations

import math
from types import FrameType
from typing import TYPE_CHECKING

from .flow import training_follows
from .loop_bounds import ends_at_length
from .loop_passes import LoopPasses
from .training_loop import frames_below

if TYPE_CHECKING:
    from .trial import Trial

UNKNOWN, BEFORE_TRAINING = "unknown", "before_training"
IN_OWN_LENGTH, AFTER_TRAINING = "in_own_length", "after_training"


def _length_reached(trial: Trial) -> float:
    if trial.max_progress is not None and trial.progress >= trial.max_progress:
        return trial.max_progress
    return trial.max_epochs or math.nan


class ReportPlaces:
    """For one run's reports of the sweep's metric. It looks at the code only where that matters."""

    def __init__(self) -> None:
        self._has_trained = self._has_looped = self._awaits_loop = False
        self._passes = LoopPasses()

    def await_loop(self) -> None:
        """The code has made a loop of hpsweep's, or a callback, and has yet to start it."""
        self._awaits_loop = True

    def begin_loop(self) -> None:
        self._has_trained = self._has_looped = True

    def place(self, trial: Trial, top: FrameType | None, caller: FrameType) -> str:
        """`top` calls the trial's function. It is None if the function has called epochs()."""
        # With no length, the code alone says when it ends, and its last report is its score.
        has_length = trial.max_epochs is not None or trial.max_progress is not None
        if self._has_looped and not (top and has_length):
            return UNKNOWN
        if self._awaits_loop and not self._has_trained:
            return BEFORE_TRAINING
        if not (frames := frames_below(top, caller)):  # It is another thread's.
            self._has_trained = True
            return UNKNOWN
        if self._passes.note_report(frames):
            self.begin_loop()
            is_told = trial._is_complete and ends_at_length(frames, _length_reached(trial))
            return IN_OWN_LENGTH if is_told else UNKNOWN
        if not self._has_trained and training_follows(frames, trial):
            return BEFORE_TRAINING
        self._has_trained = True
        is_last_validation = (
            self._passes.take_unreported_training(frames) and not trial._is_complete
        )
        return AFTER_TRAINING if self._has_looped and not is_last_validation else UNKNOWN
