"""Opens the HDF5 files that hpsweep writes."""

from __future__ import annotations

import importlib
import os
from typing import Any


class NotFromHpsweepError(ValueError):
    pass


def open_hdf5(path: str | os.PathLike[str], latest_format: int) -> Any:
    try:
        h5py = importlib.import_module("h5py")
    except ImportError:
        raise ImportError("hpsweep reads its files with h5py; pip install h5py") from None
    try:
        file = h5py.File(path, "r", locking=False)  # Some cluster file systems have no locks.
    except TypeError:  # Before h5py 3.5.
        file = h5py.File(path, "r")
    version = file.attrs.get("format_version")
    if version is None:
        file.close()
        raise NotFromHpsweepError(f"{path} was not written by hpsweep")
    if version > latest_format:
        file.close()
        raise ValueError(f"{path} has format {version}, from a later release; use a newer hpsweep")
    return file
