"""Turns the arrays and the description of a checkpoint back into state dicts."""

from __future__ import annotations

import array
import collections
import copy
import importlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .arrays import Node, unpack_ndarray
from .jax_arrays import spans_ranks, unpack_jax_array
from .notes import ABSENT, Note
from .packing import (
    CODES,
    SEQUENCES,
    Packer,
    class_name,
    member_paths,
    pytree_members,
    read_structure,
)
from .pieces import Reader
from .placing import Layouts, unpack_placed

# For a defaultdict that the trial makes only after it has begun.
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict)}


def _imported_class(name: str) -> Any:
    """A checkpoint cannot make anything be imported."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


class Unpacker:
    """What no file can hold, such as a class or a mesh, comes from `current`.

    That has packed the state as the code has just made it. Without it, all tensors come whole and
    on the CPU. Its values at the paths in `kept` are used in place of the stored ones.
    """

    def __init__(
        self,
        read: Reader,
        current: Packer | None = None,
        layouts: Layouts | None = None,
        kept: Iterable[str] = (),
    ) -> None:
        self._read, self._layouts, self._kept = read, layouts or Layouts({}), set(kept)
        self._current, self._notes = (current.values, current.notes) if current else ({}, {})
        self._on_device = current is not None
        self._note = Note()  # Of the value that is being unpacked.
        self._by_class = {class_name(value): value for value in self._current.values()}
        arrays = filter(spans_ranks, self._current.values())
        self._jax_mesh = next((getattr(it.sharding, "mesh", None) for it in arrays), None)

    def unpack(self, node: Any, path: str) -> Any:
        outer, self._note = self._note, self._notes.get(path, self._note)
        value = ABSENT if self._note.is_mine is False else self._value(node, path)
        self._note = outer
        return value

    def _value(self, node: Any, path: str) -> Any:
        like = self._current.get(path)
        if path in self._kept:
            return like
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if kind == "absent":
            return ABSENT
        if kind == "owned":
            return self._value(read_structure(self._read, node["path"]), path)
        if kind in ("tensor", "sparse", "quantized", "lazy"):
            return unpack_placed(node, self._read, like, self._note, self._layouts, self._on_device)
        if kind in ("ndarray", "masked"):
            unpacked = unpack_ndarray(node, self._read)
            return unpacked[()] if "scalar" in node else unpacked
        if kind == "jax":
            return unpack_jax_array(node, self._read, like, self._jax_mesh)
        if "items" not in node:
            return self._plain(kind, node)
        if class_name(like) != node.get("class"):
            like = self._by_class.get(node.get("class", ""))
        if kind in SEQUENCES:
            return self._sequence(node, path, like)
        keys = [self.unpack(key, "") for key, _ in node["items"]]
        members = zip(keys, node["items"], member_paths(path, keys))
        items = {key: self.unpack(item, where) for key, (_, item), where in members}
        items = {key: item for key, item in items.items() if item is not ABSENT}
        return (self._pytree if kind == "pytree" else self._mapping)(node, items, like)

    def _plain(self, kind: str, node: Node) -> Any:
        if kind == "complex":
            return complex(*node["parts"])
        if kind == "scalar":
            return importlib.import_module("numpy").dtype(node["dtype"]).type(node["value"])
        if kind in ("dtype", "device"):
            torch = importlib.import_module("torch")
            return getattr(torch, node["name"]) if kind == "dtype" else torch.device(node["name"])
        dtype, _, data = self._read(node["path"])
        if kind in ("bytes", "bytearray"):
            return bytes(data) if kind == "bytes" else bytearray(data)
        number, code = next((it, code) for it, (name, code) in CODES.items() if name == dtype)
        numbers = list(map(number, array.array(code, bytes(data))))
        return numbers if kind == "numbers" else numbers[0]

    def _sequence(self, node: Node, path: str, like: Any) -> Any:
        fields, base = node.get("fields"), SEQUENCES[node["kind"]]
        paths = member_paths(path, fields or range(len(node["items"])))
        items = [self.unpack(item, where) for item, where in zip(node["items"], paths)]
        if "maxlen" in node:
            return collections.deque(items, node["maxlen"])
        kind: Any = _imported_class(node.get("class", "")) if like is None else type(like)
        if kind is None or not issubclass(kind, base):
            kind = base if fields is None else collections.namedtuple("State", fields, rename=True)
        return kind(items) if fields is None else kind._make(items)

    @staticmethod
    def _mapping(node: Node, items: dict[Any, Any], like: Any) -> Any:
        if node["versions"] is not None:
            ordered = collections.OrderedDict(items)
            ordered._metadata = node["versions"]  # type: ignore[attr-defined]
            return ordered
        if node["kind"] == "counter":
            return collections.Counter(items)
        if node.get("factory") in _FACTORIES:
            return collections.defaultdict(_FACTORIES[node["factory"]], items)
        if node.get("class") == "collections:OrderedDict":
            return collections.OrderedDict(items)
        if not isinstance(like, dict):
            return items
        made = copy.copy(like)
        made.clear()
        made.update(items)
        return made

    @staticmethod
    def _pytree(node: Node, items: dict[Any, Any], like: Any) -> Any:
        if like is None or not (pytree := pytree_members(like)):
            return items
        members, treedef = pytree
        if list(members) == list(items):
            return treedef.unflatten(items.values())
        if isinstance(like, Mapping):
            return type(like)(items)  # type: ignore[call-arg]
        raise ValueError(
            f"the checkpoint's {type(like).__name__} has {', '.join(items)}, and the code's has "
            f"{', '.join(members)}; undo the change to the code, or use --fresh"
        )
