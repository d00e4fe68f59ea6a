"""Lets a loop of the trial's own go on drawing where it was at its checkpoint.

A resumed function has to draw as the first run did until it enters its loop, or it would get
another split of its data. So the generators get their states back only there.
"""

from __future__ import annotations

import contextlib
import functools
import json
import zlib
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._state.random_state import (
    global_generator,
    global_generators,
    plain_state,
    reseed,
    set_generator_state,
)
from .after_import import after_import
from .generators import generators
from .origin import is_users
from .own_generators import generators_in
from .training_loop import Loop, LoopEntry, Place, frames_below, training_loop
from .wrapping import wrap

Note = dict[str, Any]

# The functions that get and set the state of each module's generator.
_ACCESSORS = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
    "torch.cuda": ("get_rng_state", "set_rng_state"),
}
_NO_LOOP = (
    "hpsweep could not tell where a resumed trial's loop begins, so its first epoch may have drawn "
    "the random numbers of epoch 1 again; call report from a for or while loop in the function's "
    "own thread, or restore the generators' states yourself"
)


def _digest(generator: Any) -> int:
    return zlib.crc32(json.dumps(plain_state(generator)).encode())


def _places(frames: list[FrameType]) -> list[Place]:
    return [(frame.f_code, frame.f_lineno) for frame in frames]


def _own_generators(frames: list[FrameType], traced: FrameType | None = None) -> dict[str, Any]:
    return {
        f"{frame.f_code.co_name}: {name}": generator
        for frame in frames
        if is_users(frame.f_code.co_filename)
        for name, generator in generators_in(frame, is_traced=frame is traced).items()
    }


class _Restores:
    """Notes which global generators the user's code gives a state from outside this run."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self.names: set[str] = set()
        self._undo = undo
        self._is_over = False
        self._seen: set[int] = set()  # Code may put a state back after it has drawn its split.
        undo.callback(setattr, self, "_is_over", True)
        for name in _ACCESSORS:
            after_import(name, functools.partial(self._watch, name))

    def _watch(self, name: str, module: Any) -> None:
        if self._is_over:
            return
        for owner in (module, module.random) if name in ("torch", "torch.cuda") else (module,):
            for accessor, call in zip(_ACCESSORS[name], (self._on_get, self._on_set)):
                wrap(self._undo, owner, accessor, functools.partial(call, name))

    def _on_get(self, name: str, get: Any, /, *arguments: Any, **named: Any) -> Any:
        if not self._is_over:
            self._seen.add(_digest(global_generator(name)))
        return get(*arguments, **named)

    def _on_set(self, name: str, put: Any, /, *arguments: Any, **named: Any) -> Any:
        result = put(*arguments, **named)
        if not self._is_over and _digest(global_generator(name)) not in self._seen:
            self.names.add(name)
        return result


class LoopGenerators:
    def __init__(self, top: FrameType, warn: Callable[[str], None]) -> None:
        """`top` is the frame that calls the trial's function."""
        self._top, self._warn = top, warn
        self._resume_read_at: list[Place] | None = None
        self._loop: Loop | None = None
        self._own_at_last_epoch: dict[str, int] = {}
        self._resumed: tuple[Note, bool] | None = None  # Until the loop begins.
        self._waiting = contextlib.ExitStack()

    def close(self) -> None:
        self._waiting.close()

    def resume(self, note: Note, is_exact: bool) -> None:
        """Unless every rank has its own note, each gets rank 0's, and `is_exact` is false."""
        self._resumed = note, is_exact
        self._restores = _Restores(self._waiting)
        if note["loop"]:
            self._loop = Loop(*note["loop"])
            self._waiting.callback(LoopEntry(self._loop, self._on_entry).stop)

    def on_reading_resume_from(self, frame: FrameType) -> None:
        if self._resume_read_at is None:
            self._resume_read_at = _places(frames_below(self._top, frame))

    def _on_entry(self, frame: FrameType) -> None:
        assert self._resumed
        self._restore(_own_generators(frames_below(self._top, frame), frame), *self._resumed)

    def _restore(self, own: dict[str, Any], note: Note, is_exact: bool) -> None:
        self._resumed = None
        self.close()
        generators.made_without_seed = max(generators.made_without_seed, note["made_without_seed"])
        self._own_at_last_epoch = note["own_at_last_epoch"]
        found = []
        for name, state in note["states"].items():
            generator = global_generator(name) if name in _ACCESSORS else own.get(name)
            if generator is None or name in self._restores.names:
                continue
            # Code that saves within an epoch may go back to its start, to draw its shuffle again.
            if (digest := _digest(generator)) != self._own_at_last_epoch.get(name):
                found.append((generator, state, digest))
        for generator, state, digest in found:
            if is_exact:
                set_generator_state(generator, state)
            else:  # Ranks that have drawn alike so far get the same seed, and no others do.
                reseed(generator, zlib.crc32(json.dumps(state).encode(), digest))

    def on_report(self, frame: FrameType, is_epoch: bool, wants_note: bool) -> Note | None:
        frames = frames_below(self._top, frame)
        if found := training_loop(_places(frames), self._resume_read_at or []):
            depth, self._loop = found
            frames = frames[: depth + 1]
        own = _own_generators(frames) if is_epoch or wants_note else {}
        if self._resumed and is_epoch:
            if self._resumed[0]["states"].keys() - self._restores.names:
                self._warn(_NO_LOOP)
            self._restore(own, self._resumed[0], is_exact=False)
        if is_epoch:
            self._own_at_last_epoch = {name: _digest(it) for name, it in own.items()}
        if not wants_note:
            return None
        if self._resumed and self._resumed[1]:  # It has not trained since.
            return self._resumed[0]
        return {
            "loop": self._loop,
            "states": {
                name: plain_state(it) for name, it in {**global_generators(), **own}.items()
            },
            "own_at_last_epoch": self._own_at_last_epoch,
            "made_without_seed": generators.made_without_seed,
        }
