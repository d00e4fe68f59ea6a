"""Guards the user's Optuna storage in each Python that a script or an objective starts.

This folder is put on PYTHONPATH. Nothing of hpsweep is loaded unless the process imports Optuna.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _BeforeOptuna:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "optuna":
            return None
        sys.meta_path.remove(self)
        sys.path.insert(0, _HERE.rsplit(os.sep, 3)[0])
        try:
            importlib.import_module("hpsweep._optuna.guard").guard_storage()
        finally:
            del sys.path[0]
        return importlib.util.find_spec(name)


sys.meta_path.insert(0, _BeforeOptuna())
sys.path[:] = [it for it in sys.path if it != _HERE]
if (_hidden := PathFinder.find_spec(__name__)) and _hidden.loader:  # The site's own.
    sys.modules[__name__] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
