"""Turns state dicts into arrays and a JSON description of their structure, and back. No pickle."""

from __future__ import annotations

import array
import collections
import copy
import importlib
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from . import arrays
from .arrays import Array, Node, Reader, Writer, array_of_bytes, is_instance, refuse

STRUCTURE = "structure"
_CODES = {bool: ("bool", "B"), int: ("int64", "q"), float: ("float64", "d")}
_SEQUENCES: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": collections.deque,
}
# For a defaultdict that the trial makes only after it has begun.
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict)}


def _numbers(items: list[Any], shape: tuple[int, ...]) -> Array | None:
    """Nothing unless they are all of one type, and fit it."""
    kinds = set(map(type, items))
    if len(kinds) != 1 or not kinds <= set(_CODES):
        return None
    dtype, code = _CODES[kinds.pop()]
    try:
        return Array(dtype, shape, memoryview(array.array(code, items).tobytes()))
    except OverflowError:
        return None


def _member_paths(path: str, keys: Iterable[Any]) -> list[str]:
    """One for each key, though two keys may print alike."""
    paths: dict[str, None] = {}
    for key in keys:
        name = str(key).replace("/", "%2F").replace("\0", "%00")
        while f"{path}/{name}" in paths or name in ("", "."):
            name += "_"
        paths[f"{path}/{name}"] = None
    return list(paths)


def _class_name(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


def _imported_class(name: str) -> Any:
    """A checkpoint cannot make anything be imported."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


def _pytree_members(value: Any) -> tuple[dict[str, Any], Any] | None:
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


class Packer:
    """With no writer it only checks that all can be stored."""

    def __init__(self, write: Writer | None, pytree_classes: set[str] | None = None) -> None:
        """`pytree_classes` are those of the state as it begins, which a resume can make again."""
        self._write, self._known_pytrees = write, pytree_classes
        self.pytree_classes: set[str] = set()
        self.values: dict[str, Any] = {}  # The arrays and containers that it met, by path.

    def pack(self, value: Any, path: str, stored: bool = True) -> Any:
        """Unless `stored`, numbers stay in the description."""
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
            return self._leaf(kind, array_of_bytes(value), path)
        if is_instance(value, "torch", "dtype") or is_instance(value, "torch", "device"):
            return {"kind": type(value).__name__, "name": str(value).removeprefix("torch.")}
        self.values[path] = value
        if is_instance(value, "torch", "Tensor"):
            return arrays.pack_tensor(value, path, self._write)
        if is_instance(value, "jax", "Array"):
            return arrays.pack_jax_array(value, path, self._write)
        if pytree := _pytree_members(value):
            return self._pytree(value, pytree[0], path, stored)
        if isinstance(value, Mapping):
            return self._mapping(value, path, stored)
        if stored and type(value) is list and (numbers := _numbers(value, (len(value),))):
            return self._leaf("numbers", numbers, path)
        for kind, sequence in _SEQUENCES.items():
            if isinstance(value, sequence):
                return self._sequence(kind, value, path)
        if hasattr(value, "__array__"):
            return arrays.pack_ndarray(value, path, self._write)
        remedy = "its state may hold tensors, arrays, numbers and text, in dicts and lists"
        refuse(path, f"a {type(value).__name__}", remedy)

    def _leaf(self, kind: str, data: Array, path: str) -> Node:
        if self._write:
            self._write(path, data)
        return {"kind": kind, "path": path}

    def _numpy_scalar(self, value: Any, path: str, stored: bool) -> Node:
        if not stored and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return {"kind": "scalar", "dtype": value.dtype.name, "value": value.item()}
        return {**arrays.pack_ndarray(value, path, self._write), "scalar": True}

    def _sequence(self, kind: str, sequence: Any, path: str) -> Node:
        fields = getattr(sequence, "_fields", None)
        paths = _member_paths(path, fields or range(len(sequence)))
        items = [self.pack(item, where, False) for item, where in zip(sequence, paths)]
        node: Node = {"kind": kind, "items": items}
        if kind == "deque":
            node["maxlen"] = sequence.maxlen
        elif type(sequence) is not _SEQUENCES[kind]:
            node.update({"class": _class_name(sequence), "fields": fields})
        return node

    def _items(self, mapping: Mapping[Any, Any], path: str, stored: bool) -> list[Any]:
        return [
            [self.pack(key, f"{where} (key)", False), self.pack(item, where, stored)]
            for (key, item), where in zip(mapping.items(), _member_paths(path, mapping))
        ]

    def _mapping(self, mapping: Mapping[Any, Any], path: str, stored: bool) -> Node:
        node = {
            "kind": "counter" if isinstance(mapping, collections.Counter) else "dict",
            "items": self._items(mapping, path, stored),
            # A module's state dict carries the versions of its layers beside its keys.
            "versions": getattr(mapping, "__dict__", {}).get("_metadata"),
        }
        if type(mapping) is not dict:
            node["class"] = _class_name(mapping)
        if isinstance(mapping, collections.defaultdict):
            node["factory"] = getattr(mapping.default_factory, "__name__", "")
        return node

    def _pytree(self, tree: Any, members: dict[str, Any], path: str, stored: bool) -> Node:
        name = _class_name(tree)
        if self._known_pytrees is not None and name not in self._known_pytrees:
            refuse(
                path, f"a {type(tree).__name__}", "have one in the state when epochs() is called"
            )
        self.pytree_classes.add(name)
        return {"kind": "pytree", "class": name, "items": self._items(members, path, stored)}


class Unpacker:
    """What no file can hold, such as a class or a pytree's static fields, comes from `current`.

    That has the values of the state as the code has just made it, by path. Those at the paths in
    `kept` are used in place of the stored ones.
    """

    def __init__(
        self,
        read: Reader,
        current: Mapping[str, Any] | None = None,
        kept: Iterable[str] = (),
        on_device: bool = False,
    ) -> None:
        self._read, self._current = read, current or {}
        self._kept, self._on_device = set(kept), on_device
        self._by_class = {_class_name(value): value for value in self._current.values()}

    def unpack(self, node: Any, path: str) -> Any:
        like = self._current.get(path)
        if path in self._kept:
            return like
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if kind in ("tensor", "sparse", "quantized", "lazy"):
            return arrays.unpack_tensor(node, self._read, like, self._on_device)
        if kind in ("ndarray", "masked"):
            unpacked = arrays.unpack_ndarray(node, self._read)
            return unpacked[()] if "scalar" in node else unpacked
        if kind == "jax":
            return arrays.unpack_jax_array(node, self._read, like)
        if "items" not in node:
            return self._plain(kind, node)
        if _class_name(like) != node.get("class"):
            like = self._by_class.get(node.get("class", ""))
        if kind in _SEQUENCES:
            return self._sequence(node, path, like)
        keys = [self.unpack(key, "") for key, _ in node["items"]]
        members = zip(keys, node["items"], _member_paths(path, keys))
        items = {key: self.unpack(item, where) for key, (_, item), where in members}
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
        number, code = next((it, code) for it, (name, code) in _CODES.items() if name == dtype)
        numbers = list(map(number, array.array(code, bytes(data))))
        return numbers if kind == "numbers" else numbers[0]

    def _sequence(self, node: Node, path: str, like: Any) -> Any:
        fields, base = node.get("fields"), _SEQUENCES[node["kind"]]
        paths = _member_paths(path, fields or range(len(node["items"])))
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
        if like is None or not (pytree := _pytree_members(like)):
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


def write_structure(structure: Any, write: Writer) -> None:
    write(STRUCTURE, array_of_bytes(json.dumps(structure).encode()))


def read_structure(read: Reader) -> Any:
    return json.loads(bytes(read(STRUCTURE).data))
