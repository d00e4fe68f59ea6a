"""The arrays of a checkpoint that hpsweep has written, as each of its ranks had them."""

from __future__ import annotations

import importlib
import math
import os
import resource
import zlib
from pathlib import Path
from typing import Any, NoReturn

from .._state.pieces import Array, Box, Reader
from .hdf5 import NotFromHpsweepError, open_hdf5

FORMAT_VERSION = 2
_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def _refuse_users(path: Path) -> NoReturn:
    raise ValueError(
        f"{path} was saved by the trial's own code, and load_checkpoint reads only what "
        "trial.epochs saves; load it as that code does, as with torch.load"
    ) from None


def _crc_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def _check_parts(file: Any, path: Path) -> None:
    """HDF5 gives the fill value, and no error, for a part that it cannot open."""
    rows = file["hpsweep/parts"][()].tolist()
    folder = path.parent / file.attrs["parts"]
    for rank, size, crc in rows:
        part = folder / f"rank{rank}.h5"
        if not part.is_file():
            raise FileNotFoundError(
                f"{part} is missing; keep the folder {folder.name} beside {path.name}"
            )
        if part.stat().st_size != size or _crc_of(part) != crc:
            raise ValueError(f"{part} is damaged, or belongs to another checkpoint; copy it again")
    # HDF5 has all of an array's parts open at once.
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = len(os.listdir("/dev/fd")) + len(rows) + 16
    if 0 <= most < needed:
        raise OSError(f"{path} has {len(rows)} parts, and ulimit -Hn allows {most} open files")
    if 0 <= allowed < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, most))


def open_checkpoint(given: str | os.PathLike[str]) -> Any:
    path = Path(given).expanduser().resolve()
    if path.is_dir() and path.suffix == ".parts":
        raise ValueError(f"{path} has only a checkpoint's parts; give {path.with_suffix('.h5')}")
    if path.is_dir():
        _refuse_users(path)
    with path.open("rb") as start:
        if start.read(len(_SIGNATURE)) != _SIGNATURE:
            _refuse_users(path)
    try:
        file = open_hdf5(path, FORMAT_VERSION)
    except NotFromHpsweepError:
        _refuse_users(path)
    try:
        if "parts" in file.attrs:
            _check_parts(file, path)
    except BaseException:
        file.close()
        raise
    return file


def array_of(dataset: Any, box: Box | None = None) -> Array:
    """The bytes as they are stored, since h5py would widen bfloat16."""
    h5py, numpy = importlib.import_module("h5py"), importlib.import_module("numpy")
    stored, shape = dataset.id.get_type(), dataset.shape
    in_file = in_memory = h5py.h5s.ALL
    if box and box.shape:
        further = shape[len(box.shape) :]
        shape, in_file = (*box.shape, *further), dataset.id.get_space()
        in_file.select_hyperslab((*box.start, *(0 for _ in further)), shape)
        in_memory = h5py.h5s.create_simple(shape)
    data = bytearray(stored.get_size() * math.prod(shape))
    if data:
        raw = numpy.ndarray(shape, f"u{stored.get_size()}", data)
        dataset.id.read(in_memory, in_file, raw, mtype=stored)
    is_short_float = stored.get_class() == h5py.h5t.FLOAT and stored.get_size() == 2
    dtype = "bfloat16" if is_short_float and stored.get_ebias() == 127 else dataset.dtype.name
    return Array(dtype, shape, memoryview(data))


def own_group(file: Any, rank: int) -> Any:
    """It has that rank's arrays, where they differ from those under the keys themselves."""
    return file.get(f"hpsweep/ranks/{rank}", {})


def is_group(item: Any) -> bool:
    return hasattr(item, "items")


def reader_for(file: Any, rank: int) -> Reader:
    own = own_group(file, rank)

    def read(key: str, box: Box | None = None, into: memoryview | None = None) -> Array:
        item = own[key] if key in own else file[key]
        if is_group(item):
            raise ValueError(
                f"rank {rank}'s shards of {key} are no part of the lower ranks' {key}; read them "
                f"with h5py, from the group {item.name}"
            )
        return array_of(item, box)

    return read
