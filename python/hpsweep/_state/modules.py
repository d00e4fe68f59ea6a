"""Takes the state dict out of a PyTorch module, and puts it back."""

from __future__ import annotations

import collections
import contextlib
import copy
import re
import sys
from typing import Any

from .arrays import is_instance
from .notes import Note, Noted
from .sharded import memory_id

_COMPILED = re.compile(r"(?<![^.])_orig_mod(\.|$)")


def is_module(thing: Any) -> bool:
    return is_instance(thing, "torch.nn", "Module")


def is_ddp(thing: Any) -> bool:
    return is_instance(thing, "torch.nn.parallel", "DistributedDataParallel")


def unwrapped(thing: Any) -> Any:
    """The model inside DistributedDataParallel and torch.compile, whose keys have no prefix."""
    while is_module(thing):
        if is_ddp(thing) or is_instance(thing, "torch.nn", "DataParallel"):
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


def layers_of(thing: Any) -> dict[str, Any]:
    """The module and its submodules, by names that no wrapper changes."""
    return {_uncompiled(name): it for name, it in unwrapped(thing).named_modules()}


def parameters_of(thing: Any) -> dict[str, Any]:
    """A tied parameter is there under each of its names."""
    named = unwrapped(thing).named_parameters(remove_duplicate=False)
    return {_uncompiled(name): it for name, it in named}


def loose_buffers(thing: Any) -> set[Any]:
    """Those that DDP replaces with rank 0's anyway, and the running statistics of norm layers."""
    found: list[Any] = []
    for layer in thing.modules():
        if is_ddp(layer) and getattr(layer, "forward_sync_buffers", layer.broadcast_buffers):
            ignored = layer.parameters_to_ignore
            found += (it for name, it in layer.module.named_buffers() if name not in ignored)
        elif is_instance(layer, "torch.nn.modules.batchnorm", "_NormBase"):
            found += layer.buffers()
    return set(map(memory_id, found)) - {None}


def _in_shards(module: Any) -> contextlib.AbstractContextManager[Any]:
    """By default the first FSDP would gather the whole model on every rank."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    units = fsdp.FullyShardedDataParallel.fsdp_modules(module) if fsdp else []
    if not (fsdp and units) or any(it.sharding_strategy.name == "NO_SHARD" for it in units):
        return contextlib.nullcontext()
    kind = fsdp.StateDictType.SHARDED_STATE_DICT
    return fsdp.FullyShardedDataParallel.state_dict_type(module, kind)  # type: ignore[no-any-return]


def module_state(thing: Any) -> Noted:
    module = unwrapped(thing)
    with _in_shards(module):
        state = copy.copy(_renamed(module.state_dict()))
    live = set(map(memory_id, (*module.parameters(), *module.buffers()))) - {None}
    loose = loose_buffers(thing)
    for key, value in state.items():
        if (memory := memory_id(value)) in live:
            state[key] = Noted(value, Note(is_loose=memory in loose, is_moved=True, is_live=True))
    return Noted(state, Note(is_moved=True))


def load_module(thing: Any, state: Any) -> None:
    module = unwrapped(thing)
    with _in_shards(module):
        is_compiled = any(hasattr(it, "_orig_mod") for it in module.modules())
        module.load_state_dict(_renamed(state, module.state_dict() if is_compiled else None))
