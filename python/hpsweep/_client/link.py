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

Message = dict[str, Any]

_PR_SET_PTRACER, _MFD_CLOEXEC = 0x59616D61, 1
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode
_libc = ctypes.CDLL(None)
prctl = _libc.prctl
PR_SET_PDEATHSIG = 1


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
        self._made_by = os.getpid()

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

    def send_bytes(self, data: bytes | memoryview) -> None:
        try:
            with self.lock:
                self.socket.sendall(data, socket.MSG_NOSIGNAL)
        except OSError:
            self._on_loss()

    def send(self, kind: str, /, **fields: Any) -> None:
        self.send_bytes(encode(kind, **fields))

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
            while (message := self.receive())["type"] in ("save", "fetch", "load", "save_own"):
                assert serve is not None
                self.send("served", **serve(message))
        if message["type"] == "over":
            raise TrialOver
        return message

    def receive_into(self, data: memoryview) -> None:
        if self._reader.readinto(data) != data.nbytes:
            self._on_loss()

    def is_of_this_process(self) -> bool:
        """Whether the rank would find this process's memory, and not its parent's."""
        return os.getpid() == self._made_by
