"""Sees to it that PBT's new values are used by code that loads its own checkpoints.

`optimizer.load_state_dict` brings the donor's learning rate back. So hpsweep watches how PyTorch's
optimizers and schedulers are made and loaded, and holds that against the run that saved.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from typing import Any

from .._state.tuning import Tuning
from .after_import import after_import
from .link import json_value
from .wrapping import wrap


def _kind_of(optimizer: Any) -> str:
    groups = optimizer.param_groups
    return f"{type(optimizer).__name__} of {len(groups[0]['params']) if groups else 0}"


def _optimizer_in(thing: Any) -> Any:
    """A scheduler's, or the one inside a wrapper such as accelerate's."""
    while inner := getattr(thing, "optimizer", None) or getattr(thing, "scheduler", None):
        thing = inner
    return thing


class Mutation:
    def __init__(self, params: dict[str, Any]) -> None:
        self._params: dict[str, Any] = json_value(params)
        self._saved: list[dict[str, Any]] = []
        self._changes: dict[str, tuple[Any, Any]] = {}  # The old and the new value, by name.
        self._tunings: weakref.WeakKeyDictionary[Any, Tuning] = weakref.WeakKeyDictionary()
        self._unchecked: weakref.WeakSet[Any] = weakref.WeakSet()
        self._has_stepped = self._is_watching = False
        self._problem: str | None = None
        self._undo = contextlib.ExitStack()

    def resume(self, note: dict[str, Any]) -> None:
        self._saved = note["optimizers"]
        pairs = {name: (note["params"].get(name), new) for name, new in self._params.items()}
        self._changes = {name: (old, new) for name, (old, new) in pairs.items() if old != new}

    def watch(self) -> None:
        self._is_watching = True
        after_import("torch.optim", self._watch)

    def close(self) -> None:
        self._is_watching = False
        self._undo.close()

    def _watch(self, optim: Any) -> None:
        if not self._is_watching:
            return
        wrap(self._undo, optim.Optimizer, "add_param_group", self._on_group)
        wrap(self._undo, optim.Optimizer, "__setstate__", self._on_load)
        schedulers = optim.lr_scheduler
        for kind in (schedulers.LRScheduler, schedulers.ReduceLROnPlateau, schedulers.SequentialLR):
            wrap(self._undo, kind, "__init__", self._on_scheduler)
        if self._changes:
            hook = sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook
            self._undo.callback(hook(self._on_step).remove)

    def _on_group(self, add: Any, optimizer: Any, /, *arguments: Any, **named: Any) -> None:
        add(optimizer, *arguments, **named)
        self._tunings.setdefault(optimizer, Tuning()).on_group(optimizer)
        self._unchecked.add(optimizer)

    def _on_scheduler(self, make: Any, scheduler: Any, /, *arguments: Any, **named: Any) -> None:
        make(scheduler, *arguments, **named)
        if tuning := self._tunings.get(_optimizer_in(scheduler)):
            tuning.on_scheduler(scheduler)

    def _on_load(self, load: Any, optimizer: Any, /, state: Any) -> None:
        """Both load_state_dict and pickle come here."""
        load(optimizer, state)
        if optimizer not in self._tunings:
            saved = self._saved_tuning(optimizer)
            if saved is None:
                return
            self._tunings[optimizer] = Tuning.of_unpickled(saved, list(self._changes.values()))
        self._tunings[optimizer].on_load(optimizer, self._changes and self._saved_tuning(optimizer))
        self._unchecked.add(optimizer)

    def _saved_tuning(self, optimizer: Any) -> Any:
        """Optimizers of one kind are told apart by the order in which they were made."""
        kind = _kind_of(optimizer)
        saved = [it for it in self._saved if it["kind"] == kind]
        made = [it for it in self._tunings if _kind_of(it) == kind]
        index = made.index(optimizer) if optimizer in made else len(made)
        return saved[min(index, len(saved) - 1)] if saved else None

    def note(self) -> dict[str, Any]:
        noted = [{"kind": _kind_of(it), **tuning.note()} for it, tuning in self._tunings.items()]
        return {"params": self._params, "optimizers": noted}

    def retune(self, things: tuple[Any, ...]) -> None:
        for thing in things if self._changes else ():
            optimizer = _optimizer_in(thing)
            if optimizer in self._tunings and (saved := self._saved_tuning(optimizer)):
                self._tunings[optimizer].apply(optimizer, saved, thing)

    def _on_step(self, optimizer: Any, *arguments: Any) -> None:
        # torch.distributed.checkpoint takes a step at a rate of 0 before it loads.
        if optimizer in self._unchecked and any(it.get("lr", 1) for it in optimizer.param_groups):
            self._has_stepped = True
            self._check(optimizer)

    def before_epoch_is_reported(self) -> None:
        """The code may have caught the error of a step, or may train without calling step()."""
        if self._problem:
            raise RuntimeError(self._problem)
        if self._changes and not self._has_stepped:
            for optimizer in list(self._unchecked):
                self._check(optimizer)

    def _check(self, optimizer: Any) -> None:
        self._unchecked.discard(optimizer)
        saved = self._saved_tuning(optimizer)
        if stale := saved and self._tunings[optimizer].stale_option(optimizer, saved):
            self._problem = (
                f"PBT has changed {' and '.join(self._changes)}, but {stale} is still the one from "
                "the checkpoint; call trial.retune(optimizer) after loading the optimizer and its "
                "scheduler"
            )
            raise RuntimeError(self._problem)
