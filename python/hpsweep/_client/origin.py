"""Tells the user's own code from that of Python, of an installed library and of hpsweep."""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
HPSWEEP_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_not_libraries = [HPSWEEP_FOLDER]


def claim_for_user(package: str) -> None:
    """The entry's package is the user's, even if pip has installed it."""
    spec = importlib.util.find_spec(package)
    if spec and (place := next(iter(spec.submodule_search_locations or ()), spec.origin)):
        _not_libraries.append(place + os.sep if os.path.isdir(place) else place)


def _is_installed(path: str) -> bool:
    return "-packages/" in path and not path.startswith(tuple(_not_libraries))


def is_users(path: str) -> bool:
    if path.startswith((HPSWEEP_FOLDER, "<")) or _is_installed(path):
        return False
    return "-packages/" in path or not path.startswith(_STANDARD_LIBRARY)


def is_called_by_user(only_through: str = _STANDARD_LIBRARY) -> bool:
    """Directly, or through Python's own modules or just one of them, and not by a library."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_installed(path := frame.f_code.co_filename):
        if is_users(path):
            return True
        is_pythons = path.startswith(only_through) or path.startswith("<frozen ")
        if path.startswith("<frozen importlib") or not (
            is_pythons or path.startswith(HPSWEEP_FOLDER)
        ):
            break
        frame = frame.f_back
    return False


def module_being_imported() -> str | None:
    """The file of the innermost import that is under way."""
    frame: FrameType | None = sys._getframe(1)
    module = None
    while frame:
        path = frame.f_code.co_filename
        if path.startswith("<frozen importlib"):
            return module or path
        if module is None and frame.f_code.co_name == "<module>" and not path.startswith("<"):
            module = path
        frame = frame.f_back
    return None


@contextlib.contextmanager
def noting_exit_handlers(handlers: list[Any]) -> Iterator[None]:
    """The user's own."""
    original = atexit.register

    def register(function: Any, /, *arguments: Any, **named: Any) -> Any:
        if is_called_by_user():
            handlers.append(function)
        return original(function, *arguments, **named)

    atexit.register = register
    try:
        yield
    finally:
        atexit.register = original
