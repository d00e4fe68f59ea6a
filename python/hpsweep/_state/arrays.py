"""Stores a dense array as a piece and a JSON node, and NumPy's arrays as such."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NoReturn

from .pieces import Box, Piece, Reader, Writer, as_stored

LARGE_ARRAY_BYTES = 1 << 18

Node = dict[str, Any]


def refuse(path: str, what: str, remedy: str) -> NoReturn:
    raise TypeError(f"hpsweep cannot checkpoint {path}, {what}; {remedy}")


def is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing, since a library that was never imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def piece_of_bytes(data: bytes | bytearray) -> Piece:
    return Piece("uint8", (len(data),), lambda: memoryview(data))


def pack_dense(piece: Piece, itemsize: int, path: str, write: Writer) -> Node:
    write(path, as_stored(piece, itemsize))
    return {"path": path, "dtype": piece.dtype, "shape": list(piece.shape)}


def bytes_of(array: Any) -> memoryview:
    """In C order. A large array that is in that order already is not copied."""
    if array.nbytes < LARGE_ARRAY_BYTES:
        return memoryview(array.tobytes())
    return memoryview(array.ravel().view("uint8"))


def piece_of(array: Any) -> Piece:
    return Piece(array.dtype.name, array.shape, lambda: bytes_of(array))


def pack_ndarray(value: Any, path: str, write: Writer) -> Node:
    """Takes anything with __array__."""
    numpy = importlib.import_module("numpy")
    if is_instance(value, "numpy.ma", "MaskedArray"):
        parts = {"data": value.data, "mask": numpy.ma.getmaskarray(value), "fill": value.fill_value}
        packed = [pack_ndarray(part, f"{path}/{name}", write) for name, part in parts.items()]
        return {"kind": "masked", "parts": packed}
    try:
        array = numpy.asarray(value)
    except Exception as error:
        refuse(path, f"a {type(value).__name__} ({error})", "give it as a NumPy array")
    if array.dtype.hasobject:
        refuse(path, "an array of Python objects", "give it as a list")
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    stored = pack_dense(piece_of(native), array.itemsize, path, write)
    node = {"kind": "ndarray", **stored}
    is_extension = array.dtype.isbuiltin == 2  # As JAX's bfloat16 is.
    if (array.dtype.kind in "SUV" and not is_extension) or not array.dtype.isnative:
        node["descr"] = repr(numpy.lib.format.dtype_to_descr(array.dtype))  # As in a .npy file.
    if numpy.isfortran(array):
        node["order"] = "F"
    return node


def unpack_ndarray(node: Node, read: Reader, box: Box | None = None) -> Any:
    numpy = importlib.import_module("numpy")
    if node["kind"] == "masked":
        data, mask, fill = (unpack_ndarray(part, read) for part in node["parts"])
        return numpy.ma.MaskedArray(data, mask, fill_value=fill)
    if "descr" in node:
        descr = importlib.import_module("ast").literal_eval(node["descr"])
        dtype = numpy.lib.format.descr_to_dtype(descr)
    elif hasattr(numpy, node["dtype"].partition("[")[0]):
        dtype = numpy.dtype(node["dtype"])
    else:
        dtype = numpy.dtype(getattr(importlib.import_module("ml_dtypes"), node["dtype"]))
    shape = box.shape if box else node["shape"]
    data = bytearray() if 0 in shape else read(node["path"], box).data
    array = numpy.ndarray(shape, dtype.newbyteorder("="), data)
    return array.astype(dtype, order=node.get("order", "C"), copy=False)
