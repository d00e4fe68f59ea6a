"""Checks, as a trial runs, that modules imported ahead of it are as it would have imported them.

An import depends on the environment variables that it reads, and on sys.path. If the trial's code
changes one of those before it gets to that import, the run has to start again without the module.
"""

from __future__ import annotations

import builtins
import contextlib
import enum
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from typing import Any, NamedTuple, NoReturn

from .import_watch import ImportWatch

# PyTorch imports it when the first optimizer is made, which takes as long as `import torch`.
TORCH_COMPILER = "torch._dynamo"

# Compiled libraries read these as they are loaded, which Python cannot observe.
_READ_AT_LOAD = ("GOMP_", "KMP_", "MKL_", "OMP_", "OPENBLAS_")


class Reason(enum.IntEnum):
    """Why a module was imported early. As PreloadConflict::Reason, in children/child.hpp."""

    NAMED = 0
    EXTRA_FOR_NODE = 1
    EXTRA_FOR_RANK = 2


class _Early(NamedTuple):
    reason: Reason
    variables: set[str]
    files: dict[str, str]  # Of the top-level modules that it loaded.
    imported: set[str]  # What its own import statements named.


def _names_in(name: str, fromlist: Any) -> Iterator[str]:
    """The modules that an import statement runs, or may run."""
    yield from (f"{name}.{it}" for it in fromlist or ())
    while name:
        yield name
        name = name.rpartition(".")[0]


@contextlib.contextmanager
def _seeing_imports(see: Callable[[set[str]], None]) -> Iterator[None]:
    """Unlike a finder, this sees the import of a module that is loaded already."""
    original, is_active = builtins.__import__, True

    def hook(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if is_active and level == 0:
            see(set(_names_in(name, fromlist)))
        return original(name, globals, locals, fromlist, level)

    builtins.__import__ = hook
    try:
        yield
    finally:
        is_active = False
        if builtins.__import__ is hook:
            builtins.__import__ = original


class EarlyImports:
    def __init__(self) -> None:
        self._pending: dict[str, _Early] = {}  # The trial's code has yet to import these.
        self._all: dict[str, _Early] = {}  # To free one in a forked process would copy its pages.
        self._path: list[str] = []
        self._hooks = contextlib.ExitStack()

    def __bool__(self) -> bool:
        return bool(self._pending)

    @contextlib.contextmanager
    def record(self, module: str, reason: Reason, watch: ImportWatch) -> Iterator[None]:
        """Import the module within it."""
        early = self._pending[module] = self._all.setdefault(
            module, _Early(reason, set(), {}, set())
        )
        loaded, read, watch.variables = set(sys.modules), watch.variables, set()
        try:
            with _seeing_imports(early.imported.update):
                yield
        finally:
            early.variables.update(watch.variables)
            watch.variables |= read
        for name in sys.modules.keys() - loaded:
            spec = None if "." in name else getattr(sys.modules[name], "__spec__", None)
            if spec and spec.has_location:
                early.files[name] = spec.origin
        self._path = list(sys.path)

    def guard(self, give_way: Callable[[Reason, str], NoReturn], done: Callable[[], None]) -> None:
        """Call it in a trial's process. `done` is called once nothing is left to check."""
        self._give_way = give_way
        self._hooks.callback(done)
        self._hooks.enter_context(_seeing_imports(self._on_import))
        self._hook_variables("putenv")
        self._hook_variables("unsetenv")

    def stop(self) -> None:
        self._hooks.close()

    def _hook_variables(self, function: str) -> None:
        original = getattr(os, function)

        def hook(name: Any, *value: Any) -> None:
            self._on_variable(os.fsdecode(name), os.fsdecode(value[0]) if value else None)
            original(name, *value)

        setattr(os, function, hook)  # os.environ calls it by this name.
        self._hooks.callback(setattr, os, function, original)

    def _on_variable(self, name: str, value: str | None) -> None:
        if os.environ.get(name) == value:
            return
        for module, early in list(self._pending.items()):
            is_compiled = early.reason == Reason.NAMED and name.startswith(_READ_AT_LOAD)
            if name in early.variables or is_compiled:
                self._give_way(early.reason, f"sets {name} before it imports {module}")

    def _on_import(self, names: set[str]) -> None:
        if sys.path != self._path:
            self._check_path()
        for module in names & self._pending.keys():
            imported = self._all[module].imported
            for settled in [it for it in self._pending if it == module or it in imported]:
                self._pending.pop(settled, None)
        if not self._pending:
            self.stop()

    def _check_path(self) -> None:
        added, self._path = [it for it in sys.path if it not in self._path], list(sys.path)
        for module, early in list(self._pending.items()) if added else ():
            for name, file in early.files.items():
                found = PathFinder.find_spec(name, added) and PathFinder.find_spec(name)
                if found and found.origin and not os.path.samefile(found.origin, file):
                    cause = f"puts another {name} on sys.path before it imports {module}"
                    self._give_way(early.reason, cause)


early_imports = EarlyImports()
# What a child of the trial sets is no business of the trial's own imports.
os.register_at_fork(after_in_child=early_imports.stop)
