"""Finds the generators that the user has made, so that a resume need not be told of each."""

from __future__ import annotations

import random
import sys
from types import FrameType
from typing import Any

_IS_FUNCTION = 1  # CO_OPTIMIZED.
_KINDS = (
    ("numpy.random", "Generator"),
    ("numpy.random", "RandomState"),
    ("torch", "Generator"),
)


def _is_a(thing: Any, module: str, name: str) -> bool:
    """isinstance would wake a lazy proxy."""
    return issubclass(type(thing), getattr(sys.modules.get(module), name, ()))


def generators_in(frame: FrameType) -> dict[str, Any]:
    """By name: those among the frame's variables and its module's, and those of its loaders."""
    variables = frame.f_locals
    found = {**frame.f_globals, **variables}
    if type(variables) is dict and frame.f_code.co_flags & _IS_FUNCTION:
        variables.clear()  # Before Python 3.13 the frame keeps this copy, and so all its tensors.
    for name, it in list(found.items()):
        if _is_a(it, "torch.utils.data", "DataLoader"):
            found[f"{name}.generator"] = it.generator
            found[f"{name}.sampler.generator"] = getattr(it.sampler, "generator", None)
    return {
        name: it
        for name, it in found.items()
        if type(it) is random.Random or any(_is_a(it, *kind) for kind in _KINDS)
    }


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    if hasattr(generator, "initial_seed"):
        return bytes(generator.get_state().tolist()).hex()
    return generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    """`state` has been through JSON."""
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    elif hasattr(generator, "initial_seed"):
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))
    else:
        generator.set_state(state)
