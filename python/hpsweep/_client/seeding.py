"""Seeds Python's, NumPy's and PyTorch's generators, and imports neither library."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


class AfterImport:
    """For sys.meta_path: calls a module's function with the module, once that is imported."""

    def __init__(self, functions: dict[str, Callable[[Any], object]]) -> None:
        self.functions = functions

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.functions else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_call(module: Any) -> None:
            execute(module)
            self.functions[name](module)

        loader.exec_module = execute_and_call
        return spec


_late_seeder = AfterImport({})  # For a library that is first imported inside the trial.


def seed_all(seed: int) -> None:
    def seed_library(module: Any) -> None:
        getattr(module, _SEEDERS[module.__name__])(seed)

    _late_seeder.functions = dict.fromkeys(_SEEDERS, seed_library)
    if _late_seeder not in sys.meta_path:
        sys.meta_path.insert(0, _late_seeder)
    random.seed(seed)
    for name in _SEEDERS.keys() & sys.modules.keys():
        seed_library(sys.modules[name])
