"""Imports the user's file, and finds the function that the config names in it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from .origin import claim_for_user


class WrongEntry(BaseException):
    """The message says it all, so no traceback is printed. `except Exception` lets it pass."""


class StopImport(BaseException):
    """Ends the import of the user's file, and keeps what the file has defined so far."""


def spec_of(module: Path) -> ModuleSpec | None:
    if module.suffix != ".py":
        claim_for_user(module.name.partition(".")[0])
        return importlib.util.find_spec(module.name)
    # Its own name where that is free, so that a spawned process can import it again.
    name = module.stem if module.stem not in sys.modules else f"_trial_{module.stem}"
    return importlib.util.spec_from_file_location(name, module)


def import_file(module: Path) -> ModuleType:
    """`module` is a file, or a folder joined to a name to import."""
    sys.path.insert(0, str(module.parent))
    sys.argv = [str(module)]
    spec = spec_of(module)
    if not (spec and spec.loader) or spec.name in sys.modules:
        return importlib.import_module(module.name)
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    package, _, name = spec.name.rpartition(".")
    if package in sys.modules:
        setattr(sys.modules[package], name, loaded)
    spec.loader.exec_module(loaded)
    return loaded


def load_stored_function(file: Path) -> Any:
    """The other side is _sweep/functions.py."""
    import pickle

    sys.argv = [str(file)]
    try:
        with file.open("rb") as stream:
            sys.path[:0] = [it for it in pickle.load(stream) if it not in sys.path]
            settings, function = pickle.load(stream)
    except FileNotFoundError as error:
        if error.filename != str(file):
            raise
        raise WrongEntry("it is gone; call hpsweep.run or hpsweep.submit again") from None
    for apply in settings:
        apply()
    return function


def member_of(module: Any, name: str) -> Any:
    """None if there is no such member."""
    return functools.reduce(lambda it, part: getattr(it, part, None), name.split("."), module)


def find_function(module: Any, name: str) -> Any:
    function = member_of(module, name)
    if not callable(function):
        import difflib

        own = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        near = difflib.get_close_matches(name, own, 1)
        hint = f"did you mean {near[0]}?" if near else f"it defines {', '.join(own) or 'none'}"
        raise WrongEntry(f"it has no function {name}; {hint}")
    if code := getattr(function, "__code__", None):
        bound = hasattr(function, "__self__")
        needed = code.co_argcount - bound - len(function.__defaults__ or ())
        takes_any, is_deferred = code.co_flags & 0x04, code.co_flags & 0x2A0
        if needed > 1 or (code.co_argcount - bound < 1 and not takes_any) or is_deferred:
            raise WrongEntry(f"write it as def {name}(trial), without yield or async")
    return function
