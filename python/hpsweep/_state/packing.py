"""Turns state dicts into arrays and a JSON description of their structure. No pickle."""

from __future__ import annotations

import array
import collections
import json
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .arrays import Node, is_instance, pack_ndarray, piece_of_bytes, refuse
from .jax_arrays import pack_jax_array
from .notes import ABSENT, Note, Noted
from .pieces import DTYPES, Piece, Reader, Shard, Writer
from .placing import Layouts, pack_placed

STRUCTURE = "structure"
CODES = {bool: ("bool", "B"), int: ("int64", "q"), float: ("float64", "d")}
SEQUENCES: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": collections.deque,
}


def _numbers(items: list[Any], shape: tuple[int, ...]) -> Piece | None:
    """Nothing unless they are all of one type, and fit it."""
    kinds = set(map(type, items))
    if len(kinds) != 1 or not kinds <= set(CODES):
        return None
    dtype, code = CODES[kinds.pop()]
    try:
        data = array.array(code, items).tobytes()
    except OverflowError:
        return None
    return Piece(dtype, shape, lambda: memoryview(data))


def member_paths(path: str, keys: Iterable[Any]) -> list[str]:
    """One for each key, though two keys may print alike."""
    paths: dict[str, None] = {}
    for key in keys:
        name = str(key).replace("/", "%2F").replace("\0", "%00")
        while f"{path}/{name}" in paths or name in ("", "."):
            name += "_"
        paths[f"{path}/{name}"] = None
    return list(paths)


def class_name(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


def pytree_members(value: Any) -> tuple[dict[str, Any], Any] | None:
    """The children and the treedef of a class that is registered with JAX, such as a TrainState."""
    jax = sys.modules.get("jax")
    if jax is None or type(value).__module__ in ("builtins", "collections"):
        return None
    if isinstance(value, tuple):
        return None
    members, treedef = jax.tree_util.tree_flatten_with_path(value, lambda it: it is not value)
    if members and not members[0][0]:  # It is itself the one leaf.
        return None
    return {jax.tree_util.keystr(key).strip(".[]'"): item for key, item in members}, treedef


class Beginning(NamedTuple):
    """What the state had when epochs() was called, and so what a resume can make again."""

    pytree_classes: set[str]
    layouts: Layouts


class Packer:
    """With no writer it only checks that all can be stored, and takes stock."""

    def __init__(self, write: Writer | None = None, beginning: Beginning | None = None) -> None:
        self._writer, self._beginning = write, beginning
        self._note = Note()  # Of the value that is being packed.
        self.pytree_classes: set[str] = set()
        self.values: dict[str, Any] = {}  # The arrays and containers that it met, by path.
        self.notes: dict[str, Note] = {}
        self.size_in_bytes = 0  # Of all that this rank has.
        self.shard_bytes = 0  # Of the shards among that.

    def _write(self, path: str, piece: Piece) -> None:
        if piece.shard is None and self._note.is_mine:
            piece = piece._replace(shard=Shard(piece.shape, (0,) * len(piece.shape)))
        elif piece.shard is None and self._note.is_loose:
            piece = piece._replace(loose=True)
        size = DTYPES[piece.dtype] * math.prod(piece.shape)
        self.size_in_bytes += size
        self.shard_bytes += size if piece.shard else 0
        if self._writer:
            self._writer(path, piece)

    def pack(self, value: Any, path: str, stored: bool = True) -> Any:
        """Unless `stored`, numbers stay in the description."""
        if isinstance(value, Noted):
            return self._noted(value, path, stored)
        if value is ABSENT:
            return {"kind": "absent"}
        if is_instance(value, "numpy", "generic"):
            return self._numpy_scalar(value, path, stored)
        if stored and (number := _numbers([value], ())):
            return self._leaf("number", number, path)
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, complex):
            return {"kind": "complex", "parts": [value.real, value.imag]}
        if isinstance(value, (bytes, bytearray)):
            kind = "bytes" if isinstance(value, bytes) else "bytearray"
            return self._leaf(kind, piece_of_bytes(value), path)
        if is_instance(value, "torch", "dtype") or is_instance(value, "torch", "device"):
            return {"kind": type(value).__name__, "name": str(value).removeprefix("torch.")}
        self.values[path] = value
        if is_instance(value, "torch", "Tensor"):
            layouts = self._beginning.layouts if self._beginning else None
            return pack_placed(value, path, self._write, self._note, layouts)
        if is_instance(value, "jax", "Array"):
            return pack_jax_array(value, path, self._write)
        if pytree := pytree_members(value):
            return self._pytree(value, pytree[0], path, stored)
        if isinstance(value, Mapping):
            return self._mapping(value, path, stored)
        if stored and type(value) is list and (numbers := _numbers(value, (len(value),))):
            return self._leaf("numbers", numbers, path)
        for kind, sequence in SEQUENCES.items():
            if isinstance(value, sequence):
                return self._sequence(kind, value, path)
        if hasattr(value, "__array__"):
            return pack_ndarray(value, path, self._write)
        remedy = "its state may hold tensors, arrays, numbers and text, in dicts and lists"
        refuse(path, f"a {type(value).__name__}", remedy)

    def _noted(self, noted: Noted, path: str, stored: bool) -> Any:
        outer, self._note = self._note, noted.note
        self.notes[path] = noted.note
        node = self.pack(noted.value, path, stored)
        if noted.note.is_mine is not None:
            # The other ranks cannot describe it, and the description has to be the same on all.
            if noted.note.is_mine:
                write_structure(node, self._write, f"{path} ({STRUCTURE})")
            node = {"kind": "owned", "path": f"{path} ({STRUCTURE})"}
        self._note = outer
        return node

    def _leaf(self, kind: str, piece: Piece, path: str) -> Node:
        self._write(path, piece)
        return {"kind": kind, "path": path}

    def _numpy_scalar(self, value: Any, path: str, stored: bool) -> Node:
        if not stored and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return {"kind": "scalar", "dtype": value.dtype.name, "value": value.item()}
        return {**pack_ndarray(value, path, self._write), "scalar": True}

    def _sequence(self, kind: str, sequence: Any, path: str) -> Node:
        fields = getattr(sequence, "_fields", None)
        paths = member_paths(path, fields or range(len(sequence)))
        items = [self.pack(item, where, False) for item, where in zip(sequence, paths)]
        node: Node = {"kind": kind, "items": items}
        if kind == "deque":
            node["maxlen"] = sequence.maxlen
        elif type(sequence) is not SEQUENCES[kind]:
            node.update({"class": class_name(sequence), "fields": fields})
        return node

    def _items(self, mapping: Mapping[Any, Any], path: str, stored: bool) -> list[Any]:
        items = [
            [self.pack(key, f"{where} (key)", False), self.pack(item, where, stored)]
            for (key, item), where in zip(mapping.items(), member_paths(path, mapping))
        ]
        return [item for item in items if item[1] != {"kind": "absent"}]

    def _mapping(self, mapping: Mapping[Any, Any], path: str, stored: bool) -> Node:
        node = {
            "kind": "counter" if isinstance(mapping, collections.Counter) else "dict",
            "items": self._items(mapping, path, stored),
            # A module's state dict carries the versions of its layers beside its keys.
            "versions": getattr(mapping, "__dict__", {}).get("_metadata"),
        }
        if type(mapping) is not dict:
            node["class"] = class_name(mapping)
        if isinstance(mapping, collections.defaultdict):
            node["factory"] = getattr(mapping.default_factory, "__name__", "")
        return node

    def _pytree(self, tree: Any, members: dict[str, Any], path: str, stored: bool) -> Node:
        name = class_name(tree)
        if self._beginning and name not in self._beginning.pytree_classes:
            refuse(
                path, f"a {type(tree).__name__}", "have one in the state when epochs() is called"
            )
        self.pytree_classes.add(name)
        return {"kind": "pytree", "class": name, "items": self._items(members, path, stored)}


def write_structure(structure: Any, write: Writer, key: str = STRUCTURE) -> None:
    write(key, piece_of_bytes(json.dumps(structure).encode()))


def read_structure(read: Reader, key: str = STRUCTURE) -> Any:
    return json.loads(bytes(read(key).data))
