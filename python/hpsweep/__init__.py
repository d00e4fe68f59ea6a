"""Starts hpsweep's sweeps, serves their Python trials, and reads what they have stored."""

import importlib
from typing import TYPE_CHECKING, Any

from ._client.trial import Trial
from ._results.checkpoint import load_checkpoint
from ._results.tables import best, importance, metrics, results

if TYPE_CHECKING:
    from . import lightning as lightning
    from . import torch as torch
    from . import transformers as transformers
    from ._sweep.launching import run, submit
    from ._sweep.sweep import Sweep

__all__ = [
    "Sweep",
    "Trial",
    "best",
    "importance",
    "load_checkpoint",
    "metrics",
    "results",
    "run",
    "submit",
]


def __getattr__(name: str) -> Any:
    if name in ("lightning", "torch", "transformers"):  # On demand, since each imports PyTorch.
        return importlib.import_module(f".{name}", __name__)
    if name in ("Sweep", "run", "submit"):  # No trial needs them.
        return getattr(importlib.import_module("._sweep.launching", __name__), name)
    raise AttributeError(f"module 'hpsweep' has no attribute {name!r}")
