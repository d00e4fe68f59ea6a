"""Takes the state out of a model, an optimizer or the like, and puts it back."""

from __future__ import annotations

import collections
import random
import re
import sys
from typing import Any

from .arrays import is_instance

_COMPILED = re.compile(r"(?<![^.])_orig_mod(\.|$)")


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


def _unwrapped(thing: Any) -> Any:
    """The model inside DistributedDataParallel and torch.compile, whose keys have no prefix."""
    torch = sys.modules.get("torch")
    while torch and isinstance(thing, torch.nn.Module):
        if isinstance(thing, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)):
            thing = thing.module
        elif hasattr(thing, "_orig_mod"):
            thing = thing._orig_mod
        else:
            break
    return thing


def _uncompiled(key: str) -> str:
    """The key as it would be if no submodule were compiled."""
    return _COMPILED.sub("", key).removesuffix(".")


def _renamed(state: Any, current: Any = None) -> Any:
    """A module's state dict without torch.compile's prefixes, or with those of `current`."""
    if not any("_orig_mod" in key for key in (*state, *(current or ()))):
        return state

    def rename(items: Any, keys: Any) -> Any:
        names = {_uncompiled(key): key for key in keys}
        plain = {_uncompiled(key): item for key, item in items.items()}
        return collections.OrderedDict((names.get(key, key), item) for key, item in plain.items())

    result = rename(state, current or ())
    result._metadata = rename(getattr(state, "_metadata", {}), getattr(current, "_metadata", ()))
    return result


def state_of(thing: Any) -> Any:
    if is_instance(thing, "torch.nn", "Module"):
        return _renamed(_unwrapped(thing).state_dict())
    if _has_state_dict(thing):
        return thing.state_dict()
    if _is_nnx(thing):
        nnx = sys.modules["flax.nnx"]
        return nnx.to_pure_dict(nnx.state(thing))
    if isinstance(thing, random.Random):
        return thing.getstate()
    return thing.bit_generator.state if hasattr(thing, "bit_generator") else thing.get_state()


def load_state(thing: Any, state: Any) -> None:
    if is_instance(thing, "torch.nn", "Module"):
        module = _unwrapped(thing)
        module.load_state_dict(_renamed(state, module.state_dict()))
    elif is_instance(thing, "torch.optim", "Optimizer"):
        _load_optimizer(thing, state)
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


def _load_optimizer(optimizer: Any, state: Any) -> None:
    """A learning rate that is a tensor stays the same tensor, on its device.

    PyTorch would put the checkpoint's copy in its place, which neither a CUDA graph nor the code
    that holds the first tensor would see.
    """
    torch = sys.modules["torch"]
    earlier = [dict(group) for group in optimizer.param_groups]
    optimizer.load_state_dict(state)
    filled: set[int] = set()  # Groups begin with the same tensor, and may since have parted.
    for group, before in zip(optimizer.param_groups, earlier):
        for name, tensor in before.items():
            if torch.is_tensor(tensor) and torch.is_tensor(group.get(name)):
                group[name] = group[name].to(tensor.device)
                if id(tensor) not in filled or torch.equal(tensor, group[name]):
                    tensor.detach().copy_(group[name].detach())
                    group[name] = tensor
                    filled.add(id(tensor))
