"""Reads a checkpoint outside a trial."""

from __future__ import annotations

import os
from typing import Any

from .._state.packing import STRUCTURE, read_structure
from .._state.tensors import tensor_of
from .._state.unpacking import Unpacker
from .checkpoint_file import array_of, is_group, open_checkpoint, own_group, reader_for

_NOT_OBJECTS = ("random", "hpsweep")


def _plugin_state(item: Any, own: Any) -> Any:
    """`own` is what the rank has in place of `item`, or in place of some of its members."""
    if own is not None and (item is None or not (is_group(own) and is_group(item))):
        item, own = own, None
    if is_group(item):
        own = own or {}
        keys = dict.fromkeys((*item, *own))
        members = {key: _plugin_state(item.get(key), own.get(key)) for key in keys}
        return {int(key) if key.isdigit() else key: it for key, it in members.items()}
    dtype, shape, data = array_of(item)
    try:
        return tensor_of(data, dtype, shape)
    except ImportError:
        return item[()]


def _add_stage(state: Any, node: Any, path: str, unpacker: Unpacker) -> None:
    """Adds to each module in `state` the keys that only another rank's module has."""
    if not isinstance(node, dict):
        return
    if node["kind"] == "list" and isinstance(state, list):
        for index, (member, item) in enumerate(zip(state, node["items"])):
            _add_stage(member, item, f"{path}/{index}", unpacker)
    elif node["kind"] == "dict" and isinstance(state, dict):
        is_module = node["versions"] is not None and hasattr(state, "_metadata")
        for packed_key, item in node["items"]:
            key = unpacker.unpack(packed_key, "")
            if key in state:
                _add_stage(state[key], item, f"{path}/{key}", unpacker)
            elif is_module:
                state[key] = unpacker.unpack(item, f"{path}/{key}")
        if is_module:
            state._metadata = {**node["versions"], **state._metadata}  # type: ignore[attr-defined]


def _states(file: Any, rank: int) -> dict[str, Any]:
    read = reader_for(file, rank)
    nodes = read_structure(read)["states"]
    return {name: Unpacker(read).unpack(node, name) for name, node in nodes.items()}


def _merged_states(file: Any, ranks: int) -> dict[str, Any]:
    states = _states(file, 0)
    for rank in range(1, ranks):
        if STRUCTURE not in own_group(file, rank):
            continue
        read = reader_for(file, rank)
        for name, node in read_structure(read)["states"].items():
            if name in states:
                _add_stage(states[name], node, name, Unpacker(read))
            else:
                states[name] = Unpacker(read).unpack(node, name)
    return states


def load_checkpoint(path: str | os.PathLike[str], rank: int | None = None) -> dict[str, Any]:
    """The state dicts in a checkpoint, by the names that the trial gave: {"model": ..., ...}.

    Tensors are whole, and on the CPU. A plugin's arrays are tensors too, where PyTorch is
    installed. What differs between the trial's ranks is rank 0's, but a module gets the keys of all
    ranks, as the stages of a pipeline need. With `rank`, it is just what that rank had.
    """
    with open_checkpoint(path) as file:
        ranks = int(file.attrs.get("ranks", 1))
        if rank is not None and not 0 <= rank < ranks:
            raise ValueError(f"{path} has the state of ranks 0 to {ranks - 1}, and not of {rank}")
        if STRUCTURE in file:
            return _merged_states(file, ranks) if rank is None else _states(file, rank)
        own = own_group(file, rank or 0)
        names = [name for name in (*file, *own) if name not in _NOT_OBJECTS]
        return {name: _plugin_state(file.get(name), own.get(name)) for name in dict.fromkeys(names)}
