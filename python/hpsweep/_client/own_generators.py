"""Finds the generators that the user has made, so that a resume need not be told of each."""

from __future__ import annotations

import random
import sys
from types import FrameType
from typing import Any

from .._state.random_state import is_generator
from .._state.variables import variables_of


def _is_a(thing: Any, module: str, name: str) -> bool:
    """isinstance would wake a lazy proxy."""
    return issubclass(type(thing), getattr(sys.modules.get(module), name, ()))


def generators_in(frame: FrameType, is_traced: bool = False) -> dict[str, Any]:
    """By name: those among the frame's variables and its module's, and those of its loaders."""
    found = variables_of(frame, is_traced)
    for name, it in list(found.items()):
        if _is_a(it, "torch.utils.data", "DataLoader"):
            found[f"{name}.generator"] = it.generator
            found[f"{name}.sampler.generator"] = getattr(it.sampler, "generator", None)
    # A subclass of Random, such as SystemRandom, may have no state.
    return {
        name: it
        for name, it in found.items()
        if is_generator(it) and (type(it) is random.Random or not isinstance(it, random.Random))
    }
