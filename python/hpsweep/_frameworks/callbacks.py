"""What the callbacks for Lightning and for Hugging Face's Trainer have in common."""

from __future__ import annotations

import contextlib
import enum
import importlib
import math
import time
from collections.abc import Callable
from typing import Any

from .._client.link import TrialOver
from .._client.trial import NOWHERE, Position, Trial
from .._state.random_state import (
    global_generator,
    global_generators,
    plain_state,
    set_generator_state,
)

_STORED_NAMES = {
    "random": "python",
    "numpy.random": "numpy",
    "torch": "torch",
    "torch.cuda": "cuda",
}

PERSISTENT_WORKERS = (
    "a DataLoader with persistent_workers=True keeps random state that no checkpoint holds, so a "
    "resumed trial differs from an unbroken one; turn the option off if the two must be the same"
)


class _Order(enum.Enum):
    SAVE, GO_ON, END = range(3)


def _mean(values: list[float]) -> float:
    """Equal values, as after Lightning's sync_dist, keep their last bit."""
    return values[0] if len(set(values)) == 1 else sum(values) / len(values)


def combined(rows: list[dict[str, float]], how: str) -> dict[str, float]:
    """The processes' metrics as one row, by the rule that trial.combine names."""
    if how == "first":
        return rows[0]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _mean([row[name] for row in rows if name in row]) for name in names}


class Ranks:
    """The processes of a trainer, each of which is a rank of the trial and reports for itself.

    Every method is collective.
    """

    def __init__(self, trial: Trial, rank: int, size: int) -> None:
        self._trial, self._is_root, self._size = trial, rank == 0, size
        self._steps_to_poll, self._steps_between, self._polled_at = 1, 1, time.monotonic()

    def broadcast(self, value: Any) -> Any:
        box = [value]
        if self._size > 1:
            importlib.import_module("torch.distributed").broadcast_object_list(box)
        return box[0]

    def all_gather(self, value: Any) -> list[Any]:
        values = [value] * self._size
        if self._size > 1:
            importlib.import_module("torch.distributed").all_gather_object(values, value)
        return values

    def barrier(self) -> None:
        self.all_gather(None)

    def must_checkpoint(self) -> bool:
        """Call it after each step. It asks about four times a second, at the same step on all."""
        self._steps_to_poll -= 1
        if self._steps_to_poll > 0:
            return False
        now = time.monotonic()
        pace = self._steps_between * 0.25 / max(now - self._polled_at, 1e-6)
        between = math.ceil(min(pace, 2 * self._steps_between))
        wanted = self._is_root and self._trial._must_checkpoint()
        wanted, self._steps_between = self.broadcast((wanted, between))
        self._steps_to_poll, self._polled_at = self._steps_between, now
        return bool(wanted)

    def combined(self, metrics: dict[str, float]) -> dict[str, float]:
        return combined(self.all_gather(metrics), self._trial._combine)

    def completed(self, metrics: dict[str, float]) -> dict[str, float]:
        """With what only other ranks have logged, so that all agree on which report is an epoch."""
        row = self.combined(metrics)
        return {name: metrics.get(name, value) for name, value in row.items()}

    def report(
        self,
        metrics: dict[str, float],
        position: Position = NOWHERE,
        saved: str | None = None,
        save: Callable[[], str | None] | None = None,
    ) -> None:
        """Calls `save` if the verdict needs a checkpoint, and raises if it ends the trial."""
        try:
            self._trial._report(self.completed(metrics), saved, save, position)
            is_over = False
        except TrialOver:
            is_over = True
        # Within an epoch only rank 0 hears of a pause, and the others' next step would fail.
        if any(self.all_gather(is_over)):
            raise TrialOver


class ProcessesOfOneRank(Ranks):
    """Only the first has a link to the launcher. It reports for all, and passes on the verdict."""

    def report(
        self,
        metrics: dict[str, float],
        position: Position = NOWHERE,
        saved: str | None = None,
        save: Callable[[], str | None] | None = None,
    ) -> None:
        def save_together() -> str | None:
            assert save
            self.broadcast(_Order.SAVE)
            return save()

        row = self.combined(metrics)
        if self._is_root:
            self._warn_of_mean(metrics, row)
            try:
                self._trial._report(row, saved, save and save_together, position)
            except TrialOver:
                self.broadcast(_Order.END)
                raise
            self.broadcast(_Order.GO_ON)
        else:
            while (order := self.broadcast(None)) is _Order.SAVE:
                assert save
                save()
            if order is _Order.END:
                raise TrialOver
        trial = self._trial
        trial._progress, trial._is_complete = self.broadcast((trial._progress, trial._is_complete))

    def _warn_of_mean(self, own: dict[str, float], row: dict[str, float]) -> None:
        """As the launcher does for ranks, since another process may have logged a placeholder."""
        for name, value in () if self._trial._combine else own.items():
            if not (math.isnan(value) or math.isclose(value, row[name], rel_tol=1e-6)):
                self._trial._warn(
                    f"{name} differs between a trial's devices, so their mean is recorded; set "
                    'trial.combine = "mean" if every value is real, or "first" if only that of '
                    "device 0 is"
                )
                return


class Wrappers(contextlib.ExitStack):
    """Stands in for the hooks that a framework lacks. Closing it puts the methods back."""

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` is given the method itself, and then the method's arguments."""
        method = getattr(owner, name)
        if name in vars(owner):
            self.callback(setattr, owner, name, method)
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, lambda *arguments, **more: wrapper(method, *arguments, **more))


def random_states(generators: list[Any]) -> dict[str, Any]:
    """Of the global generators and of these, in types that torch.load reads with weights_only."""
    states = {_STORED_NAMES[name]: plain_state(it) for name, it in global_generators().items()}
    return {**states, "generators": list(map(plain_state, generators))}


def set_random_states(states: dict[str, Any], generators: list[Any]) -> None:
    for name, stored in _STORED_NAMES.items():
        if states.get(stored) is not None and (generator := global_generator(name)) is not None:
            set_generator_state(generator, states[stored])
    for generator, state in zip(generators, states["generators"]):
        set_generator_state(generator, state)
