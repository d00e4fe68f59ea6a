"""What a rank hands to a checkpoint, and how it reads from one."""

from __future__ import annotations

from typing import Callable, NamedTuple, Protocol

# The launcher's names for them, with their sizes.
DTYPES = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4,
    "int64": 8, "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
}  # fmt: skip

Shape = tuple[int, ...]


class Shard(NamedTuple):
    """Where a piece lies in the whole array."""

    whole: Shape
    start: Shape


class Box(NamedTuple):
    """A region to read. It spans all of any further axes that the stored array has."""

    start: Shape
    shape: Shape


class Piece(NamedTuple):
    """One rank's array, or its shard of one.

    A plain piece may differ between ranks, and each rank gets its own back. If it does differ, or
    some rank lacks it, the checkpoint needs the same number of ranks. A loose piece lifts that
    need: a rank that the saving run did not have gets rank 0's. The shards of a key must cover the
    whole array without overlap, except that several ranks may hold the same shard with the same
    bytes. A rank may write any number of shards of a key, and they may be empty.
    """

    dtype: str
    shape: Shape
    # Gives the bytes in C order. It is called after the last piece was written, up to twice, and
    # only on some ranks, so it must not be collective. Each result is dropped before the next call.
    data: Callable[[], memoryview]
    shard: Shard | None = None
    loose: bool = False  # Not for a shard.


class Array(NamedTuple):
    dtype: str
    shape: Shape
    data: memoryview


Writer = Callable[[str, Piece], None]


class Reader(Protocol):
    def __call__(self, key: str, box: Box | None = None, into: memoryview | None = None) -> Array:
        """The array as it is stored, or a box of it, on any rank and however it was sharded.

        The bytes go to `into`, which is writable and contiguous, if it has just their size, and to
        new memory otherwise; the result's `data` is `into` in the first case. The caller sees to it
        that the dtype is the stored one. Raises KeyError if this rank has no such array.
        """


def as_stored(piece: Piece, itemsize: int) -> Piece:
    """A dtype that HDF5 lacks, such as complex64, is stored as uint8 with one more axis."""
    if piece.dtype in DTYPES:
        return piece
    shard = piece.shard and Shard((*piece.shard.whole, itemsize), (*piece.shard.start, 0))
    return piece._replace(dtype="uint8", shape=(*piece.shape, itemsize), shard=shard)
