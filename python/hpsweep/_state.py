"""Turns state dicts into arrays and a JSON description of their structure, and back. No pickle."""

from __future__ import annotations

import array
import collections
import ctypes
import importlib
import json
import sys
from collections.abc import Mapping
from typing import Any, Callable

from ._link import DTYPES, Array

STRUCTURE = "structure"
_CODES = {bool: ("bool", "B"), int: ("int64", "q"), float: ("float64", "d")}
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}

Writer = Callable[[str, Array], None]
Reader = Callable[[str], Array]


def _of_bytes(data: bytes) -> Array:
    return Array("uint8", (len(data),), memoryview(data))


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


def _member_name(key: object, taken: set[str]) -> str:
    name = str(key).replace("/", "%2F").replace("\0", "%00")
    while name in taken or name in ("", "."):
        name += "_"
    taken.add(name)
    return name


class Packer:
    """With no writer it only checks that all can be stored."""

    def __init__(self, write: Writer | None) -> None:
        self._write = write

    def pack(self, value: Any, path: str, stored: bool = True) -> Any:
        """Unless `stored`, numbers stay in the description."""
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if torch and isinstance(value, torch.Tensor):
            return self._tensor(torch, value, path)
        if numpy and isinstance(value, numpy.generic):
            return self.pack(value.item(), path, stored)
        if numpy and isinstance(value, numpy.ndarray) and value.dtype.kind in "biufc":
            native = value.astype(value.dtype.newbyteorder("="), copy=False)
            return self._dense("ndarray", value.dtype.name, value.shape, native.tobytes, path)
        if torch and isinstance(value, (torch.dtype, torch.device)):
            return {"kind": type(value).__name__, "name": str(value).removeprefix("torch.")}
        if isinstance(value, bytes):
            return self._leaf("bytes", _of_bytes(value), path)
        if isinstance(value, Mapping):
            return self._mapping(value, path, stored)
        if stored and type(value) is list and (numbers := _numbers(value, (len(value),))):
            return self._leaf("numbers", numbers, path)
        for kind, sequence in _SEQUENCES.items():
            if isinstance(value, sequence):
                items = [self.pack(item, f"{path}/{i}", False) for i, item in enumerate(value)]
                return {"kind": kind, "items": items}
        if stored and (number := _numbers([value], ())):
            return self._leaf("number", number, path)
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        raise TypeError(
            f"hpsweep cannot checkpoint {path}, a {type(value).__name__}; have state_dict() give "
            "tensors, arrays, numbers and text, in dicts and lists"
        )

    def _leaf(self, kind: str, data: Array, path: str) -> dict[str, Any]:
        if self._write:
            self._write(path, data)
        return {"kind": kind, "path": path}

    def _dense(self, kind: str, dtype: str, shape: Any, data: Callable[[], Any], path: str) -> Any:
        if self._write:
            raw = memoryview(data())
            known = dtype in DTYPES  # Any other type is stored as its bytes.
            self._write(path, Array(dtype, tuple(shape), raw) if known else _of_bytes(bytes(raw)))
        return {"kind": kind, "path": path, "dtype": dtype, "shape": list(shape)}

    def _tensor(self, torch: Any, tensor: Any, path: str) -> Any:
        if tensor.is_sparse:
            return {"kind": "sparse", "dense": self._tensor(torch, tensor.to_dense(), path)}

        def data() -> Any:
            # Without NumPy, which the trial may lack, and which has no bfloat16.
            host = tensor.detach().cpu().contiguous()
            view = (ctypes.c_char * (host.numel() * host.element_size())).from_address(
                host.data_ptr()
            )
            view.owner = host
            return view

        dtype = str(tensor.dtype).removeprefix("torch.")
        return self._dense("tensor", dtype, tensor.shape, data, path)

    def _mapping(self, mapping: Mapping[Any, Any], path: str, stored: bool) -> Any:
        taken: set[str] = set()
        items = [
            [
                self.pack(key, f"a key of {path}", False),
                self.pack(item, f"{path}/{_member_name(key, taken)}", stored),
            ]
            for key, item in mapping.items()
        ]
        kind = "counter" if isinstance(mapping, collections.Counter) else "dict"
        # A module's state dict carries the versions of its layers beside its keys.
        return {"kind": kind, "items": items, "versions": getattr(mapping, "_metadata", None)}


def tensor_of(data: memoryview, dtype: str, shape: Any) -> Any:
    torch = importlib.import_module("torch")
    if not data.nbytes:
        return torch.empty(shape, dtype=getattr(torch, dtype))
    return torch.frombuffer(data, dtype=getattr(torch, dtype)).reshape(shape)


def unpack(node: Any, read: Reader) -> Any:
    if not isinstance(node, dict):
        return node
    kind = node["kind"]
    if kind in ("dict", "counter"):
        items = {unpack(key, read): unpack(item, read) for key, item in node["items"]}
        if node["versions"] is None:
            return collections.Counter(items) if kind == "counter" else items
        ordered = collections.OrderedDict(items)
        ordered._metadata = node["versions"]  # type: ignore[attr-defined]
        return ordered
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](unpack(item, read) for item in node["items"])
    if kind == "sparse":
        return unpack(node["dense"], read).to_sparse()
    if kind in ("dtype", "device"):
        torch = importlib.import_module("torch")
        return getattr(torch, node["name"]) if kind == "dtype" else torch.device(node["name"])
    dtype, _, data = read(node["path"])
    if kind == "tensor":
        return tensor_of(data, node["dtype"], node["shape"])
    if kind == "ndarray":
        return (
            importlib.import_module("numpy").frombuffer(data, node["dtype"]).reshape(node["shape"])
        )
    if kind == "bytes":
        return bytes(data)
    number, code = next((number, code) for number, (name, code) in _CODES.items() if name == dtype)
    numbers = list(map(number, array.array(code, bytes(data))))
    return numbers if kind == "numbers" else numbers[0]


def write_structure(structure: Any, write: Writer) -> None:
    write(STRUCTURE, _of_bytes(json.dumps(structure).encode()))


def read_structure(read: Reader) -> Any:
    return json.loads(bytes(read(STRUCTURE).data))
