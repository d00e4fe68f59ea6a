"""What the callbacks for Lightning and for Hugging Face's Trainer have in common."""

from __future__ import annotations

import importlib
import math
import time
from collections.abc import Callable
from typing import Any

from .._client.link import TrialOver
from .._client.trial import Trial

PERSISTENT_WORKERS = (
    "a DataLoader with persistent_workers=True keeps random state that no checkpoint holds, so a "
    "resumed trial differs from an unbroken one; turn the option off if the two must be the same"
)


class Ranks:
    """The processes of a trainer. Rank 0 speaks to the launcher, and tells the others what follows.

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

    def should_checkpoint(self) -> bool:
        return bool(self.broadcast(self._is_root and self._trial.should_checkpoint))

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

    def report(
        self,
        metrics: dict[str, float],
        saved: str | None = None,
        save: Callable[[], str] | None = None,
    ) -> None:
        """Calls `save` if the verdict needs a checkpoint, and raises if it ends the trial."""

        def save_together() -> str:
            assert save
            self.broadcast("save")
            return save()

        if self._is_root:
            try:
                self._trial._report(metrics, saved, save and save_together)
                word = self.broadcast("go on")
            except TrialOver:
                word = self.broadcast("over")
        else:
            while (word := self.broadcast(None)) == "save":
                assert save
                save()
        if word == "over":
            raise TrialOver


def random_states(generators: list[Any]) -> dict[str, Any]:
    """Of the global generators and of these, in types that torch.load reads with weights_only."""
    torch, random = importlib.import_module("torch"), importlib.import_module("random")
    name, key, *rest = importlib.import_module("numpy.random").get_state()
    return {
        "python": random.getstate(),
        "numpy": (name, key.tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
        "generators": [generator.get_state() for generator in generators],
    }


def set_random_states(states: dict[str, Any], generators: list[Any]) -> None:
    torch = importlib.import_module("torch")
    importlib.import_module("random").setstate(states["python"])
    importlib.import_module("numpy.random").set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(states["cuda"])
    for generator, state in zip(generators, states["generators"]):
        generator.set_state(state)
