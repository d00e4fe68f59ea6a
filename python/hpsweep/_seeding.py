"""Seeds Python's, NumPy's and PyTorch's generators, and imports neither library."""

from __future__ import annotations

import random
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


class _LateSeeder:
    """Seeds a library that is first imported inside the trial."""

    seed = 0

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _SEEDERS else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_seed(module: Any) -> None:
            execute(module)
            getattr(module, _SEEDERS[name])(self.seed)

        loader.exec_module = execute_and_seed
        return spec


_late_seeder = _LateSeeder()


def seed_all(seed: int) -> None:
    _late_seeder.seed = seed
    if _late_seeder not in sys.meta_path:
        sys.meta_path.insert(0, _late_seeder)
    random.seed(seed)
    for name, function in _SEEDERS.items():
        if name in sys.modules:
            getattr(sys.modules[name], function)(seed)
