"""Finds what the user's file makes as it is imported that is meant for one run alone."""

from __future__ import annotations

import contextlib
import datetime
import functools
import os
import sys
import time
import types
from collections.abc import Iterator
from typing import Any

from .._client.origin import is_called_by_user, is_users

_CLOCKS = (time.time, time.monotonic, time.perf_counter, datetime.datetime.now)


def names_used_by(member: Any) -> Iterator[str]:
    """The global names and attributes that a function, or the methods of a class, look up."""
    for it in vars(member).values() if isinstance(member, type) else [member]:
        codes = [it.__code__] if isinstance(it, types.FunctionType) else []
        for code in codes:
            yield from code.co_names
            codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]


class RunSpecifics:
    def __init__(self) -> None:
        self._began: list[Any] = [clock() for clock in _CLOCKS]
        self._modules = set(sys.modules)
        self._temporary_paths: list[str] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        import tempfile

        def noting(make: Any, *arguments: Any, **named: Any) -> Any:
            made = make(*arguments, **named)
            if is_called_by_user():
                self._temporary_paths.append(made[1] if isinstance(made, tuple) else made)
            return made

        originals = {name: getattr(tempfile, name) for name in ("mkdtemp", "mkstemp")}
        vars(tempfile).update({k: functools.partial(noting, it) for k, it in originals.items()})
        try:
            yield
        finally:
            vars(tempfile).update(originals)

    def _is_start_time(self, value: Any, now: list[Any]) -> bool:
        is_comparable = type(value) is float or getattr(value, "tzinfo", True) is None
        spans = zip(self._began, now)
        return is_comparable and any(type(a) is type(value) and a <= value <= b for a, b in spans)

    def _start_time_in_use(self) -> str | None:
        modules = [vars(sys.modules[it]) for it in sys.modules.keys() - self._modules]
        members = [
            pair
            for names in modules
            if is_users(str(names.get("__file__") or "<none>"))
            for pair in names.items()
        ]
        now = [clock() for clock in _CLOCKS]
        times = {name for name, value in members if self._is_start_time(value, now)}
        used = (name for _, it in members if times for name in names_used_by(it))
        return min(times.intersection(used), default=None)

    def why_unforkable(self) -> str | None:
        if any(map(os.path.exists, self._temporary_paths)):
            return "made a temporary file or folder, through which one trial would reach the next"
        if name := self._start_time_in_use():
            return f"noted the time in {name}, from which every trial would count"
        return None
