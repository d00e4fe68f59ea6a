"""Calls the callbacks of study.optimize, and carries their state from trial to trial.

Each trial has a process of its own, so a count that a callback keeps would always start from 0.
"""

from __future__ import annotations

import contextlib
import copy
import fcntl
import inspect
import io
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._client.origin import is_users
from .._preload.run_specifics import names_used_by

_TRACED_RUN = "HPSWEEP_TRACER_RUN"  # As in launcher/system/file_events.hpp.
_LONGEST_STATE = 1 << 20
_PACKAGES_OF_DATA = ("builtins", "collections", "datetime", "decimal", "fractions", "numpy")


class _Variable(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _in_table(table: dict[str, Any], name: str) -> _Variable:
    return _Variable(lambda: table.get(name), lambda value: table.update({name: value}))


def _attribute(owner: Any, name: str) -> _Variable:
    return _Variable(lambda: getattr(owner, name, None), lambda it: setattr(owner, name, it))


def _users_class(it: Any) -> type | None:
    kind = it if isinstance(it, type) else type(it)
    module = inspect.getmodule(kind)
    return kind if is_users(str(getattr(module, "__file__", None) or "<none>")) else None


def _variables_of(callback: Any, stored: Sequence[str]) -> dict[str, _Variable]:
    """Its closure, the globals that it names, and the attributes of its object and of those."""
    owner = getattr(callback, "__self__", callback)
    function = getattr(callback, "__func__", callback)
    if not inspect.isfunction(function):
        function = type(callback).__call__
    if not (inspect.isfunction(function) and is_users(function.__code__.co_filename)):
        return {}
    variables = {
        name: _attribute(cell, "cell_contents")
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ())
    }
    used = {*names_used_by(function), *names_used_by(type(owner))}
    for name in used & function.__globals__.keys():
        variables[name] = _in_table(function.__globals__, name)
    holders = {"self": owner, "class": type(owner)} | {k: v.get() for k, v in variables.items()}
    for name, holder in holders.items():
        if _users_class(holder):
            earlier = (it.partition(".")[2] for it in stored if it.startswith(f"{name}."))
            for member in {*getattr(holder, "__dict__", ()), *earlier}:
                if not member.startswith("__"):
                    variables[f"{name}.{member}"] = _attribute(holder, member)
    return variables


class _DataPickler(pickle.Pickler):
    """It gives up at once on a model, a study or a data set."""

    def reducer_override(self, it: Any) -> Any:
        kind = it if isinstance(it, type) or inspect.isroutine(it) else type(it)
        package = str(getattr(kind, "__module__", None) or "builtins").partition(".")[0]
        is_large = (
            package == "numpy" and kind is not it and getattr(it, "nbytes", 0) > _LONGEST_STATE
        )
        if package not in _PACKAGES_OF_DATA or is_large:
            raise TypeError
        return NotImplemented


def _pickled(value: Any) -> bytes | None:
    """None if it is no plain data."""
    buffer = io.BytesIO()
    try:
        _DataPickler(buffer).dump(value)
    except (TypeError, pickle.PicklingError):
        return None
    return buffer.getvalue() if buffer.tell() <= _LONGEST_STATE else None


@contextlib.contextmanager
def _as_no_trial() -> Iterator[None]:
    """A file that each trial's callback writes anew, such as the saved study, is no clash."""
    run = os.environ.pop(_TRACED_RUN, None)
    try:
        yield
    finally:
        if run is not None:
            os.environ[_TRACED_RUN] = run


@contextlib.contextmanager
def _state_in(path: Path) -> Iterator[dict[str, bytes]]:
    """Trials that end together take turns, so that each sees what the last has counted."""
    path.parent.mkdir(exist_ok=True)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.lockf(file, fcntl.LOCK_EX)
        before = file.read()
        state: dict[str, bytes] = pickle.loads(before) if before else {}
        try:
            yield state
        finally:
            if not before.startswith(after := pickle.dumps(state)):
                os.pwrite(file.fileno(), after, 0)  # In place, since the lock is on this file.
                os.fsync(file.fileno())


def _call_with_state(callback: Any, state: dict[str, bytes], *arguments: Any) -> None:
    for name, variable in _variables_of(callback, list(state)).items():
        if name in state:
            variable.set(pickle.loads(state[name]))
    before = {name: _pickled(it.get()) for name, it in _variables_of(callback, ()).items()}
    try:
        callback(*arguments)
    finally:
        for name, variable in _variables_of(callback, ()).items():
            after = _pickled(variable.get())
            if after is not None and after != before.get(name):
                state[name] = after


def call_back(callbacks: Sequence[Any], folder: Path, study: Any, trial: Any) -> None:
    """`folder` is one that all trials of the sweep share."""
    for index, callback in enumerate(callbacks):
        with _as_no_trial():
            if not _variables_of(callback, ()):
                callback(study, copy.deepcopy(trial))
                continue
            with _state_in(folder / f".callback-{index}") as state:
                _call_with_state(callback, state, study, copy.deepcopy(trial))
