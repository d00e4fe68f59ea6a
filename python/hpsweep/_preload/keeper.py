"""Forks a process for a rank, under a keeper. launcher/system/keeper has the keeper."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import struct
import subprocess
from typing import NamedTuple, NoReturn

from .._client.link import PR_SET_PDEATHSIG, Message, decode, prctl
from .early_imports import Reason, early_imports
from .fork_safety import fork
from .template import Template

_PR_SET_CHILD_SUBREAPER = 36
# As in launcher/system/keeper_events.hpp.
_BAD_DIRECTORY, _BAD_PROGRAM, _ADOPTED, _PRELOAD_CONFLICT = 1, 2, 5, 6


def adopt_orphans() -> None:
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def why_keeper_cannot_run(program: str) -> str | None:
    with contextlib.suppress(OSError):
        if subprocess.run([program], capture_output=True).returncode == 2:
            return None
    return f"{program} does not run where Python does, as in a container with an older system"


def _tell(keeper_socket: int, event: int, value: int | None, text: str = "") -> None:
    with contextlib.suppress(OSError):
        os.write(keeper_socket, struct.pack("ii", event, value or 0) + os.fsencode(text[:400]))


class Request(NamedTuple):
    """The descriptors that a rank sends. launcher/worker/children/fork_request.cpp makes them."""

    keeper_socket: int
    out: int
    error: int
    details_file: int  # An environment may be too large for a packet.

    @classmethod
    def receive(cls, rank: socket.socket) -> Request | None:
        """Nothing if the rank wants no more."""
        with contextlib.suppress(ConnectionError):
            if descriptors := socket.recv_fds(rank, 1, len(cls._fields))[1]:
                return cls(*descriptors)
        return None

    def fork_under_new_keeper(self, keeper_program: str) -> bool:
        """True in the forked process. Several such processes may run at once."""
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # The keepers of earlier requests.
                pass
        if self._fork() != 0:
            self._close()
            return False
        os.sched_setaffinity(0, self.details()["cpus"])
        if (head := self._fork_as_keeper()) == 0:
            return True
        try:
            if head:
                os.dup2(self.keeper_socket, 0)
                os.execv(keeper_program, ["trial-keeper", "--adopt", str(head)])
        except OSError as error:
            _tell(self.keeper_socket, _BAD_PROGRAM, error.errno)
        os._exit(1)

    def fork_and_keep(self, keeper_library: ctypes.CDLL) -> bool:
        """True in the forked process. This one is its keeper, and returns when it has ended."""
        if (head := self._fork_as_keeper()) == 0:
            return True
        if head:
            keeper_library.hpsweep_keep(self.keeper_socket, head)
        self._close()
        return False

    def _fork(self) -> int | None:
        try:
            return fork()
        except OSError as error:
            _tell(self.keeper_socket, _BAD_PROGRAM, error.errno)
            return None

    def _fork_as_keeper(self) -> int | None:
        keeper = os.getpid()
        _tell(self.keeper_socket, _ADOPTED, keeper)
        adopt_orphans()
        if (head := self._fork()) == 0:
            os.setsid()
            prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            if os.getppid() != keeper:
                os._exit(1)
        return head

    def _close(self) -> None:
        for descriptor in self:
            os.close(descriptor)

    def details(self) -> Message:
        return decode(os.pread(self.details_file, os.fstat(self.details_file).st_size, 0))

    def enter(self, template: Template) -> Message:
        """Call it in the forked process. Returns the details."""
        details = self.details()
        template.after_fork(details["cpus"])
        try:
            os.chdir(details["directory"])
        except OSError as error:
            _tell(self.keeper_socket, _BAD_DIRECTORY, error.errno)
            os._exit(127)
        os.dup2(self.out, 1)
        os.dup2(self.error, 2)
        for descriptor in (self.out, self.error, self.details_file):
            os.close(descriptor)
        return details

    def hand_over(self) -> None:
        """The last step before the user's code."""
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if not early_imports:
            return os.close(self.keeper_socket)

        def give_way(reason: Reason, cause: str) -> NoReturn:
            _tell(self.keeper_socket, _PRELOAD_CONFLICT, reason, cause)
            os._exit(1)

        os.set_inheritable(self.keeper_socket, False)
        early_imports.guard(give_way, lambda: os.close(self.keeper_socket))
