"""Takes the state out of a model, an optimizer or the like, and puts it back."""

from __future__ import annotations

import sys
from typing import Any

from .arrays import is_instance
from .modules import is_module, load_module, module_state
from .optimizers import is_optimizer, load_optimizer, optimizer_state
from .random_state import generator_state, is_generator, set_generator_state


def _has_state_dict(thing: Any) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def _is_nnx(thing: Any) -> bool:
    return any(is_instance(thing, "flax.nnx", name) for name in ("Module", "Optimizer", "Rngs"))


def is_stateful(thing: Any) -> bool:
    """Whether it is restored through its own methods."""
    return _has_state_dict(thing) or _is_nnx(thing) or is_generator(thing)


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
    return generator_state(thing)


def load_state(thing: Any, state: Any) -> None:
    if is_module(thing):
        load_module(thing, state)
    elif is_optimizer(thing):
        load_optimizer(thing, state)
    elif _has_state_dict(thing):
        thing.load_state_dict(state)
    elif _is_nnx(thing):
        sys.modules["flax.nnx"].update(thing, state)
    else:
        set_generator_state(thing, state)
