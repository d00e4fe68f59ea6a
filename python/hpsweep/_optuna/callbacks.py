"""Calls the callbacks of study.optimize, and carries their plain state from trial to trial.

Each trial has a process of its own, so a count that a callback keeps would always start from 0.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._client.origin import is_users
from .._preload.run_specifics import names_used_by
from .storage import SweepStorage

_SCOPE = "callbacks"
_TRACED_RUN = "HPSWEEP_TRACER_RUN"  # As in launcher/system/file_events.hpp.
_LONGEST_STATE = 100_000


class _Variable(NamedTuple):
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], None]


def _in_table(table: dict[str, Any], name: str) -> _Variable:
    return _Variable(name, lambda: table.get(name), lambda value: table.update({name: value}))


def _in_cell(cell: Any, name: str) -> _Variable:
    return _Variable(
        name, lambda: cell.cell_contents, lambda it: setattr(cell, "cell_contents", it)
    )


def _variables_of(callback: Any, stored: Sequence[str]) -> Iterator[_Variable]:
    """Its object's attributes, its closure and the globals that it names."""
    owner = getattr(callback, "__self__", callback)
    function = getattr(callback, "__func__", callback)
    if not inspect.isfunction(function):
        function = type(callback).__call__
    if not (inspect.isfunction(function) and is_users(function.__code__.co_filename)):
        return
    if not inspect.isfunction(owner) and hasattr(owner, "__dict__"):
        names = {*vars(owner), *(it[1:] for it in stored if it.startswith("."))}
        for name in names:
            yield _in_table(vars(owner), name)._replace(name=f".{name}")
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        yield _in_cell(cell, name)
    for name in set(names_used_by(function)) & function.__globals__.keys():
        yield _in_table(function.__globals__, name)


def _text_of(value: Any) -> str | None:
    """None if it is no plain data, such as a model."""
    try:
        text = json.dumps(value)
    except (TypeError, ValueError):
        return None
    return text if len(text) <= _LONGEST_STATE else None


@contextlib.contextmanager
def _as_no_trial() -> Iterator[None]:
    """A file that each trial's callback writes anew, such as the saved study, is no clash."""
    run = os.environ.pop(_TRACED_RUN, None)
    try:
        yield
    finally:
        if run is not None:
            os.environ[_TRACED_RUN] = run


def call_back(callbacks: Sequence[Any], storage: SweepStorage, study: Any, trial: Any) -> None:
    for index, callback in enumerate(callbacks):
        prefix = f"{index} "
        stored = {
            key[len(prefix) :]: value
            for key, value in storage.attributes(_SCOPE).items()
            if key.startswith(prefix)
        }
        for variable in _variables_of(callback, list(stored)):
            if variable.name in stored:
                variable.set(stored[variable.name])
        before = {it.name: _text_of(it.get()) for it in _variables_of(callback, ())}
        with _as_no_trial():
            callback(study, copy.deepcopy(trial))
        for variable in _variables_of(callback, ()):
            text = _text_of(variable.get())
            if text is not None and text != before.get(variable.name):
                storage.set_attribute(_SCOPE, prefix + variable.name, json.loads(text))
