"""The socket to the rank. launcher/worker/children/client_messages.hpp has the messages."""

from __future__ import annotations

import ctypes
import itertools
import os
import re
import socket
import struct
import threading
import time
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple, NoReturn

# In the order of the launcher's DType, with their sizes.
DTYPES = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4,
    "int64": 8, "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
}  # fmt: skip

LARGE_ARRAY_BYTES = 1 << 18

_SECONDS_TO_HOLD = 0.02
_PR_SET_PTRACER = 0x59616D61
_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\\": "\\\\"})


class TrialOver(BaseException):
    """Unwinds a trial that was stopped or paused. `except Exception` lets it pass."""


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


def _unescape(field: str) -> str:
    return re.sub(r"\\(.)", lambda found: {"t": "\t", "n": "\n"}.get(found[1], found[1]), field)


def encode_fields(*fields: object) -> bytes:
    line = "\t".join([f.translate(_ESCAPES) if isinstance(f, str) else repr(f) for f in fields])
    return line.encode(errors="surrogateescape")


def decode_fields(line: bytes) -> list[str]:
    fields = line.decode(errors="surrogateescape").split("\t")
    return list(map(_unescape, fields)) if b"\\" in line else fields


def value_fields(value: Any) -> list[object]:
    """As the launcher reads a parameter's value. One of any other type goes as its text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None:
        value = {"none": True}
    if isinstance(value, Mapping):
        entries = ([str(key), *value_fields(item)] for key, item in value.items())
        return ["t", len(value), *itertools.chain.from_iterable(entries)]
    if isinstance(value, (list, tuple)):
        return ["l", len(value), *itertools.chain.from_iterable(map(value_fields, value))]
    if isinstance(value, bool):
        return ["b", int(value)]
    if isinstance(value, int) and abs(value) < 2**63:
        return ["i", int(value)]
    return ["f", float(value)] if isinstance(value, float) else ["s", str(value)]


def _address_of(data: memoryview) -> int | None:
    """Of an array that is large enough to be copied more quickly without the socket."""
    if data.nbytes < LARGE_ARRAY_BYTES or data.readonly:  # ctypes takes no read-only buffer.
        return None
    return ctypes.addressof(ctypes.c_char.from_buffer(data))


class Peer(NamedTuple):
    pid: int
    uid: int
    gid: int


def peer_of(unix_socket: socket.socket) -> Peer:
    found = unix_socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return Peer(*struct.unpack("iII", found))


class Link:
    def __init__(self, name: str, on_loss: Callable[[], NoReturn]) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect("\0" + name)
        self._connected_by = os.getpid()  # The process whose memory the rank would read.
        self._reader = self.socket.makefile("rb")
        self.lock = threading.RLock()
        self._on_loss = on_loss
        self._held, self._sent_at = bytearray(), 0.0

    def let_rank_read_memory(self) -> None:
        """With Yama's ptrace_scope of 1, only an ancestor may, and a forked trial may descend from
        another rank. Without Yama the call fails, and is not needed."""
        rank = ctypes.c_ulong(peer_of(self.socket).pid)
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, rank, 0, 0, 0)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def _write(self, data: bytearray | memoryview) -> None:
        try:
            self.socket.sendall(data, socket.MSG_NOSIGNAL)
        except OSError:
            self._on_loss()

    def send(self, *fields: object, can_wait: bool = False) -> None:
        """A message that can wait may be held until the next one, so that the rank wakes less."""
        line = encode_fields(*fields) + b"\n"
        with self.lock:
            self._held += line
            now = time.monotonic()
            if not can_wait or now - self._sent_at > _SECONDS_TO_HOLD:
                lines, self._held, self._sent_at = self._held, bytearray(), now
                self._write(lines)

    def receive(self) -> list[str]:
        try:
            line = self._reader.readline()
        except OSError:
            line = b""
        if not line.endswith(b"\n"):
            self._on_loss()
        return decode_fields(line[:-1])

    def ask(self, *fields: object, serve: Callable[[str], str] | None = None) -> tuple[int, int]:
        """Before it answers, the rank may call on `serve` to save or to load."""
        with self.lock:
            self.send(*fields)
            while True:
                tag, *answer = self.receive()
                if tag == "answer":
                    return int(answer[0]), int(answer[1])
                if tag == "over":
                    raise TrialOver
                assert serve is not None
                self.send("served", serve(tag))

    def write_array(self, key: str, array: Array) -> None:
        fields = key, list(DTYPES).index(array.dtype), len(array.shape), *array.shape
        address = _address_of(array.data) if os.getpid() == self._connected_by else None
        if address is None:
            self.send("array", *fields)
        elif self.ask("array-at", address, *fields)[0]:
            return
        self._write(array.data)

    def read_array(self, key: str) -> Array:
        self.send("read", key)
        _, _, code, _, *extents = self.receive()
        dtype, size = list(DTYPES.items())[int(code)]
        shape = tuple(map(int, extents))
        for extent in shape:
            size *= extent
        data = bytearray(size)
        if self._reader.readinto(data) != size:
            self._on_loss()
        return Array(dtype, shape, memoryview(data))
