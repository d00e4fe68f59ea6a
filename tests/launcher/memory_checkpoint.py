"""A test double for the launcher's storage: a checkpoint is a list with a dict for each rank."""

import sys

import numpy as np
import torch
from support import ROOT

sys.path.insert(0, str(ROOT / "python"))
from hpsweep._state.objects import Objects
from hpsweep._state.packing import read_structure
from hpsweep._state.pieces import DTYPES, Array
from hpsweep._state.unpacking import Unpacker


def save(objects):
    """One rank's pieces by key, each with its bytes as `data`."""
    pieces = {}
    objects.save(lambda key, piece: pieces.setdefault(key, []).append(piece))
    assert all(len(its) == 1 or its[0].shard for its in pieces.values())
    return {k: [it._replace(data=bytes(it.data())) for it in its] for k, its in pieces.items()}


def needs_same_ranks(parts):
    plain = {key for part in parts for key, (it, *_) in part.items() if not (it.shard or it.loose)}
    return any(part.get(key) != parts[0].get(key) for part in parts for key in plain)


def _elements(piece):
    return np.frombuffer(piece.data, f"u{DTYPES[piece.dtype]}").reshape(piece.shape)


def _slices(start, shape):
    return (*(slice(at, at + length) for at, length in zip(start, shape)), ...)


def _whole(shards):
    whole = np.zeros(shards[0].shard.whole, _elements(shards[0]).dtype)
    is_covered = np.zeros(whole.shape, bool)
    for it in shards:
        box = _slices(it.shard.start, it.shape)
        assert (whole[box] == _elements(it))[is_covered[box]].all(), "replicas differ"
        whole[box], is_covered[box] = _elements(it), True
    assert is_covered.all()
    return whole


def reader(parts, rank=0, log=None):
    """`log` gets the key of each read, its size, and whether it went into the caller's memory."""

    def read(key, box=None, into=None):
        if shards := [it for part in parts for it in part.get(key, ()) if it.shard]:
            piece, array = shards[0], _whole(shards)
        else:
            (piece,) = parts[rank if rank < len(parts) else 0][key]
            array = _elements(piece) if box else np.frombuffer(piece.data, "u1")
        data = (array[_slices(*box)] if box else array).tobytes()
        if log is not None:
            log.append((key, len(data), into is not None))
        if into is None:
            return Array(piece.dtype, piece.shape, memoryview(bytearray(data)))
        into[:] = data
        return Array(piece.dtype, piece.shape, into)

    return read


def whole_states(parts):
    """As hpsweep.load_checkpoint gives them."""
    read = reader(parts)
    return {k: Unpacker(read).unpack(it, k) for k, it in read_structure(read)["states"].items()}


class Trial:
    """Calls the objects as the real loop does. It ends after `last`, with a checkpoint."""

    def __init__(self, last, read=None, done=0, **params):
        self.last, self.read, self.done, self.params = last, read, done, params
        self.warnings, self.reports = [], []

    def epochs(self, **given):
        self.objects = Objects(given, sys._getframe(1))
        return self._loop()

    def _loop(self):
        self.objects.follow()
        if self.read:
            self.objects.load(self.read)
        for epoch in range(self.done + 1, self.last + 1):
            torch.manual_seed(epoch)
            yield epoch
            self.objects.follow()
            if epoch == self.done + 1:
                self.objects.check()
            self.warnings += self.objects.new_warnings()
        self.saved = save(self.objects)

    def run(self, train):
        torch.manual_seed(0)
        self.result = train(self)
        return self
