"""The client for hpsweep's Python trials, and readers for what a sweep has stored."""

import importlib
from typing import TYPE_CHECKING, Any

from ._client.trial import Trial
from ._results.checkpoint import load_checkpoint
from ._results.tables import best, importance, metrics, results

if TYPE_CHECKING:
    from . import lightning as lightning
    from . import transformers as transformers

__all__ = ["Trial", "best", "importance", "load_checkpoint", "metrics", "results"]


def __getattr__(name: str) -> Any:
    if name in ("lightning", "torch", "transformers"):  # On demand, since each imports PyTorch.
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module 'hpsweep' has no attribute {name!r}")
