"""The objects that Trial.epochs saves and restores."""

from __future__ import annotations

import copy
import json
import re
import sys
import zlib
from collections.abc import Iterator
from typing import Any

from .arrays import Array, Reader, Writer, is_instance, refuse, size_in_bytes
from .packing import STRUCTURE, Packer, Unpacker, read_structure, write_structure
from .retune import follow_cycles, options_of, retuned
from .stateful import is_stateful, load_state, state_of

_SCALARS = (bool, int, float, str, type(None))
# Where optax.inject_hyperparams keeps a learning rate: in the state, and not in the optimizer.
_OPTAX_OPTION = re.compile(r"/hyperparams/[^/]+$")


def _keys(value: Any) -> Any:
    """Of a dict, a list or a tuple. Anything else has none."""
    if isinstance(value, list) or type(value) is tuple:
        return range(len(value))
    return value.keys() if isinstance(value, dict) and not is_stateful(value) else ()


def _members(value: Any, path: str) -> list[tuple[Any, Any, str]]:
    """The key, value and path of each member that is no mere number or text."""
    items = ((key, value[key]) for key in _keys(value))
    return [(key, it, f"{path}[{key!r}]") for key, it in items if not isinstance(it, _SCALARS)]


def _walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, value
    for _, member, where in _members(value, path):
        yield from _walk(member, where)


def _replaced(container: Any, members: dict[Any, Any]) -> Any:
    if all(container[key] is member for key, member in members.items()):
        return container
    result = list(container) if isinstance(container, tuple) else copy.copy(container)
    for key, member in members.items():
        result[key] = member
    return tuple(result) if isinstance(container, tuple) else result


def _fill(target: Any, source: Any) -> Any:
    """`target` with the contents of `source`, or `source` if `target` cannot be changed."""
    if is_instance(target, "torch", "Tensor") and target.shape == source.shape:
        if not (target.layout == sys.modules["torch"].strided and 0 in target.stride()):
            target.detach().copy_(source.detach())
            return target
    elif is_instance(target, "numpy", "ndarray") and target.shape == source.shape:
        if target.flags.writeable:
            target[...] = source
            return target
    elif hasattr(target, "clear"):
        target.clear()
        (target.update if hasattr(target, "update") else target.extend)(source)
        return target
    return source


class Objects:
    """Each is a stateful object, or a dict or list of values and such objects."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._objects = {name: thing for name, thing in given.items() if thing is not None}
        for name, thing in self._objects.items():
            if name in (STRUCTURE, "random") or "/" in name:
                raise ValueError(f"a checkpoint cannot have an object named {name}; rename it")
            if not (is_stateful(thing) or isinstance(thing, (dict, list))):
                raise TypeError(
                    f"epochs() was given a {type(thing).__name__} as {name}; it takes objects with "
                    "state_dict() and load_state_dict(), and dicts: keep the value in a dict, and "
                    "assign each new value to its key"
                )
        things = self._all()
        self._stateful = {path for path, thing in things.items() if is_stateful(thing)}
        self._ids = {path: id(thing) for path, thing in things.items()}
        self._options = {path: options_of(things[path]) for path in self._stateful}
        packer = Packer(None)
        self._pack(packer)  # Refuses it now, not hours later.
        self.size_in_bytes = sum(map(size_in_bytes, packer.values.values()))
        self._pytree_classes = packer.pytree_classes
        self._optax_options = {
            path: value.tolist()
            for path, value in packer.values.items()
            if _OPTAX_OPTION.search(path) and is_instance(value, "jax", "Array")
        }

    def __bool__(self) -> bool:
        return bool(self._objects)

    def _all(self) -> dict[str, Any]:
        return dict(it for name, thing in self._objects.items() for it in _walk(thing, name))

    def _state(self, thing: Any, path: str) -> Any:
        if not is_stateful(thing):
            members = {key: self._state(it, where) for key, it, where in _members(thing, path)}
            return _replaced(thing, members)
        if path not in self._stateful:
            remedy = "put it there before epochs() is called, or keep only its state_dict()"
            refuse(path, f"a {type(thing).__name__} that a resume would not have", remedy)
        return state_of(thing)

    def _pack(self, packer: Packer) -> dict[str, Any]:
        return {k: packer.pack(self._state(thing, k), k) for k, thing in self._objects.items()}

    def check(self) -> None:
        """Refuses what training has since added, if that cannot be stored."""
        packer = Packer(None, self._pytree_classes)
        self._pack(packer)
        self.size_in_bytes = sum(map(size_in_bytes, packer.values.values()))

    def checksums(self) -> dict[str, int]:
        """Of each dict or list that holds arrays of its own."""
        sums: dict[str, int] = {}

        def add(path: str, array: Array) -> None:
            name = path.partition("/")[0]
            sums[name] = zlib.crc32(array.data, sums.get(name, 0))

        for name, thing in self._objects.items():
            if any(is_stateful(it) for _, it in _walk(thing, name)):
                continue
            packer = Packer(add)
            node = packer.pack(thing, name)
            total = zlib.crc32(json.dumps(node).encode(), sums.pop(name, 0))
            if any(hasattr(value, "shape") for value in packer.values.values()):
                sums[name] = total
        return sums

    def save(self, write: Writer) -> None:
        packer = Packer(write, self._pytree_classes)
        structure = {
            "states": self._pack(packer),
            "options": {**self._options, **self._optax_options},
            # The code may hold other names for what it has changed in place, and never replaced.
            "in_place": [path for path, it in self._all().items() if self._ids.get(path) == id(it)],
        }
        if torch := sys.modules.get("torch"):
            packer.pack(torch.get_rng_state(), "random/torch")
        write_structure(structure, write)

    def load(self, read: Reader) -> None:
        structure = read_structure(read)
        options, in_place = structure["options"], set(structure.get("in_place", ()))
        current = Packer(None)
        self._pack(current)
        mutated = [k for k, value in self._optax_options.items() if options.get(k, value) != value]
        for name, thing in self._objects.items():
            if name not in structure["states"]:
                raise ValueError(
                    f"the checkpoint has no {name}; undo the change to the code, or use --fresh"
                )
            # These move each tensor to its device themselves, which takes less of the GPU's memory.
            moves_tensors = is_instance(thing, "torch.nn", "Module") or hasattr(
                thing, "param_groups"
            )
            unpacker = Unpacker(read, current.values, mutated, on_device=not moves_tensors)
            state = unpacker.unpack(structure["states"][name], name)
            self._restore(thing, state, name, options, in_place | {name})
        if any(options.get(path) != new for path, new in self._options.items()):
            follow_cycles(self._all().values())

    def _restore(self, thing: Any, state: Any, path: str, options: Any, in_place: set[str]) -> Any:
        if is_stateful(thing):
            load_state(thing, retuned(state, options.get(path), self._options[path]))
            return thing
        members = {
            key: self._restore(member, state[key], where, options, in_place)
            for key, member, where in _members(thing, path)
            if key in _keys(state)
        }
        state = _replaced(state, members)
        return _fill(thing, state) if path in in_place else state
