"""The socket to the rank. A message is a line of JSON, whose field `type` says what it is.

launcher/worker/children/client_messages.hpp lists the messages and their fields.
"""

from __future__ import annotations

import ctypes
import json
import math
import os
import socket
import struct
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from .._state.arrays import LARGE_ARRAY_BYTES
from .._state.pieces import DTYPES, Array

Message = dict[str, Any]

_PR_SET_PTRACER, _MFD_CLOEXEC = 0x59616D61, 1
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode
_libc = ctypes.CDLL(None)
prctl = _libc.prctl


class TrialOver(BaseException):
    """Unwinds a trial that was stopped or paused. `except Exception` lets it pass."""


def memory_file(name: str) -> int:
    """Conda's Python has no os.memfd_create."""
    return int(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def encode(kind: str, /, **fields: Any) -> bytes:
    return _to_json({"type": kind, **fields}).encode(errors="replace") + b"\n"


def decode(line: bytes) -> Message:
    """A path or an environment variable need not be UTF-8."""
    message: Message = json.loads(line.decode(errors="surrogateescape"))
    return message


def json_number(number: float) -> Any:
    return number if math.isfinite(number) else {"non-finite": repr(number)}


def json_value(value: Any) -> Any:
    """As the launcher reads a parameter's value. One of any other type goes as its text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(json_value, value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    return json_number(float(value)) if isinstance(value, float) else str(value)


def json_bytes(text: str) -> list[int]:
    """For a path or an environment variable, since JSON's text must be UTF-8."""
    return list(os.fsencode(text))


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
    def __init__(self, connection: socket.socket, on_loss: Callable[[], NoReturn]) -> None:
        self.socket, self._on_loss = connection, on_loss
        self.lock = threading.RLock()
        self._reader = connection.makefile("rb")
        self._made_by = os.getpid()  # The process whose memory the rank would read.

    @classmethod
    def to_rank(cls, address: str, on_loss: Callable[[], NoReturn]) -> Link:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect("\0" + address)
        # With Yama's ptrace_scope of 1, only an ancestor may read this process's memory, and a
        # forked trial may descend from another rank. Without Yama the call fails, harmlessly.
        prctl(_PR_SET_PTRACER, ctypes.c_ulong(peer_of(connection).pid), 0, 0, 0)
        link = cls(connection, on_loss)
        link.send("hello", pid=os.getpid(), has_variables="HPSWEEP_SEED" in os.environ)
        return link

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def _write(self, data: bytes | memoryview) -> None:
        try:
            with self.lock:
                self.socket.sendall(data, socket.MSG_NOSIGNAL)
        except OSError:
            self._on_loss()

    def send(self, kind: str, /, **fields: Any) -> None:
        self._write(encode(kind, **fields))

    def receive(self) -> Message:
        try:
            line = self._reader.readline()
        except OSError:
            line = b""
        if not line.endswith(b"\n"):
            self._on_loss()
        return decode(line)

    def ask(
        self, kind: str, serve: Callable[[Message], Message] | None = None, /, **fields: Any
    ) -> Message:
        """Before it answers, the rank may call on `serve` to save or to load."""
        with self.lock:
            self.send(kind, **fields)
            while (message := self.receive())["type"] in ("save", "load", "save_own"):
                assert serve is not None
                self.send("served", **serve(message))
        if message["type"] == "over":
            raise TrialOver
        return message

    def write_array(self, key: str, piece: Any) -> None:
        data = piece.data() if callable(piece.data) else piece.data
        array = Array(piece.dtype, piece.shape, data)
        fields = {"key": key, "dtype": array.dtype, "shape": array.shape}
        address = _address_of(array.data) if os.getpid() == self._made_by else None
        if address is None:
            self.send("array", **fields)
        elif self.ask("array", address=address, **fields)["is_copied"]:
            return
        self._write(array.data)

    def read_array(self, key: str, box: Any = None, into: Any = None) -> Any:
        header = self.ask("read", key=key)
        data = bytearray(DTYPES[header["dtype"]] * math.prod(header["shape"]))
        if self._reader.readinto(data) != len(data):
            self._on_loss()
        return Array(header["dtype"], tuple(header["shape"]), memoryview(data))
