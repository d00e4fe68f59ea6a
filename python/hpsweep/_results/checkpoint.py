"""Reads a checkpoint outside a trial."""

from __future__ import annotations

import importlib
import os
from typing import Any

from .._state.packing import STRUCTURE, read_structure
from .._state.pieces import Array
from .._state.tensors import tensor_of
from .._state.unpacking import Unpacker

FORMAT_VERSION = 1


def open_hdf5(path: str | os.PathLike[str]) -> Any:
    try:
        h5py = importlib.import_module("h5py")
    except ImportError:
        raise ImportError("hpsweep reads its files with h5py; pip install h5py") from None
    try:
        file = h5py.File(path, "r", locking=False)  # Some cluster file systems have no locks.
    except TypeError:  # Before h5py 3.5.
        file = h5py.File(path, "r")
    version = file.attrs.get("format_version")
    if version is None or version > FORMAT_VERSION:
        file.close()
        raise ValueError(
            f"{path} was not written by hpsweep"
            if version is None
            else f"{path} has format {version}, from a later release; use a newer hpsweep"
        )
    return file


def _read(dataset: Any) -> Array:
    """The bytes as they are stored, since h5py would widen bfloat16."""
    h5py, numpy = importlib.import_module("h5py"), importlib.import_module("numpy")
    stored = dataset.id.get_type()
    raw = numpy.empty(dataset.shape, f"u{stored.get_size()}")
    if raw.size:
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, raw, mtype=stored)
    is_short_float = stored.get_class() == h5py.h5t.FLOAT and stored.get_size() == 2
    dtype = "bfloat16" if is_short_float and stored.get_ebias() == 127 else dataset.dtype.name
    return Array(dtype, dataset.shape, memoryview(bytearray(raw.tobytes())))


def _plugin_state(item: Any) -> Any:
    if hasattr(item, "items"):
        return {int(k) if k.isdigit() else k: _plugin_state(member) for k, member in item.items()}
    dtype, shape, data = _read(item)
    try:
        return tensor_of(data, dtype, shape)
    except ImportError:
        return item[()]


def load_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The state dicts in a checkpoint, by the names that the trial gave: {"model": ..., ...}.

    Tensors are on the CPU. A plugin's arrays are tensors too, where PyTorch is installed.
    """
    with open_hdf5(path) as file:
        if STRUCTURE not in file:
            return {name: _plugin_state(file[name]) for name in file if name != "random"}

        def read(key: str, box: Any = None, into: Any = None) -> Any:
            return _read(file[key])

        states = read_structure(read)["states"]
        return {name: Unpacker(read).unpack(node, name) for name, node in states.items()}
