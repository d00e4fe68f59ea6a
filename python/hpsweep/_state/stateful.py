"""Takes the state out of a model, an optimizer or the like, and puts it back."""

from __future__ import annotations

import random
import sys
from typing import Any

from .arrays import is_instance
from .modules import is_module, load_module, module_state
from .optimizers import is_optimizer, load_optimizer, optimizer_state


def _has_state_dict(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _is_nnx(thing: Any) -> bool:
    return any(is_instance(thing, "flax.nnx", name) for name in ("Module", "Optimizer", "Rngs"))


def is_stateful(thing: Any) -> bool:
    """Whether it is restored through its own methods."""
    return (
        _has_state_dict(thing)
        or _is_nnx(thing)
        or isinstance(thing, random.Random)
        or is_instance(thing, "numpy.random", "Generator")
        or is_instance(thing, "torch", "Generator")
    )


def state_of(thing: Any, path: str) -> Any:
    """For a Packer. It calls state_dict() once, which may be collective."""
    if is_module(thing):
        return module_state(thing)
    if is_optimizer(thing):
        return optimizer_state(thing, path)
    if _has_state_dict(thing):
        return thing.state_dict()
    if _is_nnx(thing):
        nnx = sys.modules["flax.nnx"]
        return nnx.to_pure_dict(nnx.state(thing))
    if isinstance(thing, random.Random):
        return thing.getstate()
    return thing.bit_generator.state if hasattr(thing, "bit_generator") else thing.get_state()


def load_state(thing: Any, state: Any) -> None:
    if is_module(thing):
        load_module(thing, state)
    elif is_optimizer(thing):
        load_optimizer(thing, state)
    elif _has_state_dict(thing):
        thing.load_state_dict(state)
    elif _is_nnx(thing):
        sys.modules["flax.nnx"].update(thing, state)
    elif isinstance(thing, random.Random):
        thing.setstate(state)
    elif hasattr(thing, "bit_generator"):
        thing.bit_generator.state = state
    else:
        thing.set_state(state)
