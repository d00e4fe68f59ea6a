"""Moves a checkpoint's arrays between this process and its rank."""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
from typing import Any

from .._state.pieces import DTYPES, Array, Box, Piece
from .link import Link, Message

_LARGE_BYTES = 1 << 18  # From here on, the rank copies an array more quickly without the socket.
_HUGE_PAGE_BYTES, _MADV_HUGEPAGE = 2 << 20, 14


def _size_of(dtype: str, shape: Any) -> int:
    return int(DTYPES[dtype] * math.prod(shape))


def _new_memory(size: int) -> memoryview:
    """The first touch of small pages would take longer than the read."""
    if size < _HUGE_PAGE_BYTES:
        return memoryview(bytearray(size))
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # A kernel may have no huge pages.
        pages.madvise(_MADV_HUGEPAGE)
    return memoryview(pages)


class Transfer:
    """A save is `write` for each piece, `describe`, and then a `fetch` for each pass."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._pieces: list[tuple[str, Piece]] = []

    def _is_copied_by_rank(self, data: memoryview) -> bool:
        """If not, the bytes have to go through the socket. ctypes takes no read-only buffer."""
        if data.nbytes < _LARGE_BYTES or data.readonly or not self._link.is_of_this_process():
            self._link.send("memory")
            return False
        address = ctypes.addressof(ctypes.c_char.from_buffer(data))
        return bool(self._link.ask("memory", address=address)["is_copied"])

    def write(self, key: str, piece: Piece) -> None:
        self._pieces.append((key, piece))

    def describe(self) -> list[Message]:
        return [
            {"key": key, "dtype": it.dtype, "shape": it.shape, "is_loose": it.loose}
            | (it.shard._asdict() if it.shard else {})
            for key, it in self._pieces
        ]

    def fetch(self, indices: list[int], is_last: bool) -> None:
        for index in indices:
            self._send(*self._pieces[index])
        if is_last:
            self._pieces = []

    def _send(self, key: str, piece: Piece) -> None:
        data = piece.data()
        if data.nbytes != _size_of(piece.dtype, piece.shape):
            raise RuntimeError(
                f"{key} changed its size during a checkpoint; let no other thread change the state"
            )
        if not self._is_copied_by_rank(data):
            self._link.send_bytes(data)

    def read(self, key: str, box: Box | None = None, into: memoryview | None = None) -> Array:
        found = self._link.ask("read", key=key, **(box._asdict() if box else {}))
        if (dtype := found["dtype"]) is None:
            raise KeyError(f"the checkpoint has no {key}")
        size = _size_of(dtype, found["shape"])
        data = into if into is not None and into.nbytes == size else _new_memory(size)
        if size and not (found["is_large"] and self._is_copied_by_rank(data)):
            self._link.receive_into(data)
        return Array(dtype, tuple(found["shape"]), data)
