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


def generators_in(frame: FrameType, is_traced: bool = False) -> dict[str, Any]:
    """By name: those among the frame's variables and its module's, and those of its loaders."""
    variables = frame.f_locals
    found = {**frame.f_globals, **variables}
    # Before Python 3.13 the frame keeps this copy, and so all its tensors. But when a trace
    # function returns, Python writes the copy back into the frame.
    if type(variables) is dict and frame.f_code.co_flags & _IS_FUNCTION and not is_traced:
        variables.clear()
    for name, it in list(found.items()):
        if _is_a(it, "torch.utils.data", "DataLoader"):
            found[f"{name}.generator"] = it.generator
            found[f"{name}.sampler.generator"] = getattr(it.sampler, "generator", None)
    return {
        name: it
        for name, it in found.items()
        if type(it) is random.Random or any(_is_a(it, *kind) for kind in _KINDS)
    }


def _with_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _with_lists(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def state_of(generator: Any) -> Any:
    """In types that JSON and torch.load's weights_only take."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "bit_generator"):
        return _with_lists(generator.bit_generator.state)
    if hasattr(generator, "initial_seed"):
        return bytes(generator.get_state().tolist()).hex()
    return _with_lists(generator.get_state(legacy=False))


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


def reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif hasattr(generator, "initial_seed"):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)
