"""Lets hpsweep set a library up without importing it, since the trial may not want it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class _Finder:
    """For sys.meta_path. It leaves the finding to the others, and adds the calls to the loading."""

    def __init__(self) -> None:
        self.calls: dict[str, list[Callable[[Any], object]]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.calls or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            self._call_after_loading(spec.loader)
        return spec

    def _call_after_loading(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_call(module: Any) -> None:
            execute(module)
            for call in self.calls.pop(module.__name__, ()):
                call(module)

        loader.exec_module = execute_and_call


_finder = _Finder()


def after_import(name: str, call: Callable[[Any], object]) -> None:
    """Calls it with that module once: now, or when the module has been imported."""
    if module := sys.modules.get(name):
        call(module)
        return
    _finder.calls.setdefault(name, []).append(call)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def forget_pending_calls() -> None:
    _finder.calls.clear()
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
