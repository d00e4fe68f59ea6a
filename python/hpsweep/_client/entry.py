"""Imports the user's file, and finds the function that the config names in it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any


class WrongEntry(Exception):
    """The message says it all, so no traceback is printed."""


def module_name_for(module: Path) -> str:
    """Its own name where that is free, so that a spawned process can import it again."""
    return module.stem if module.stem not in sys.modules else f"_trial_{module.stem}"


def import_file(module: Path) -> Any:
    sys.path.insert(0, str(module.parent))
    sys.argv = [str(module)]
    if module.suffix != ".py":
        return importlib.import_module(module.name)
    name = module_name_for(module)
    spec = importlib.util.spec_from_file_location(name, module)
    assert spec and spec.loader
    loaded = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def find_function(module: Any, name: str) -> Any:
    try:
        function = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        function = None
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
