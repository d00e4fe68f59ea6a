"""Stands between the user's code and a library's function, for as long as that is needed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any


def wrap(undo: contextlib.ExitStack, owner: Any, name: str, call: Callable[..., Any]) -> None:
    """`call` gets the module's or class's own function, and then the arguments."""
    if not (original := getattr(owner, name, None)):
        return

    @functools.wraps(original)
    def wrapper(*arguments: Any, **named: Any) -> Any:
        return call(original, *arguments, **named)

    if not isinstance(owner, type):  # So that it pickles.
        wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    setattr(owner, name, wrapper)

    @undo.callback
    def unwrap() -> None:
        if getattr(owner, name) is wrapper:  # torch._dynamo wraps it in turn.
            setattr(owner, name, original)
