"""Imports modules once for a node's ranks, and forks each trial's process from the result.

launcher/worker/children/fork_server.hpp has the other side, and the messages. The processes are

    supervisor -> server -> a keeper for each trial -> the trial

The rank that starts the supervisor kills all of them once the supervisor ends. So the supervisor
does nothing but wait, and the trials outlive a server that is killed for its memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import selectors
import signal
import socket
import struct
import time
import weakref
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from .._client.link import Link, decode_fields, encode_fields, peer_of
from .as_main import run_as_main
from .fork_safety import Unforkable, fork, move_to_cpus
from .modules import Preloaded, Settings, TryWithoutExtras

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_BAD_DIRECTORY, _BAD_PROGRAM, _ADOPTED = 1, 2, 5  # As in launcher/system/keeper_events.hpp.
_SECONDS_FOR_A_CLIENT = 5
_READY, _TRY_AGAIN = b"ready", b"again"

_prctl = ctypes.CDLL(None).prctl


class _Request(NamedTuple):
    keeper_socket: int
    out: int
    error: int
    details: int  # A file, since an environment may be too large for a packet.


def _list(fields: Iterator[str]) -> list[str]:
    return [next(fields) for _ in range(int(next(fields)))]


def _table(fields: Iterator[str]) -> dict[str, str]:
    return {next(fields): next(fields) for _ in range(int(next(fields)))}


def _greeting(supervisor: int, refusal: str = "", preloaded: Preloaded | None = None) -> bytes:
    modules, read = (preloaded.modules, preloaded.variables_read) if preloaded else ([], {})
    seconds = preloaded.seconds if preloaded else 0.0
    pairs = [text for pair in read.items() for text in pair]
    return encode_fields(refusal, supervisor, seconds, len(modules), *modules, len(read), *pairs)


def _tell(request: _Request, event: int, value: int | None) -> None:
    with contextlib.suppress(OSError):
        os.write(request.keeper_socket, struct.pack("ii", event, value or 0))


def _serve(listener: socket.socket, greeting: bytes, linger: float) -> _Request | None:
    """Returns a request in the process that is forked for it, and None once no client is left."""
    sockets = selectors.PollSelector()
    sockets.register(listener, selectors.EVENT_READ)
    clients: dict[object, socket.socket] = {}
    leave_at = time.monotonic() + _SECONDS_FOR_A_CLIENT
    while ready := sockets.select(None if clients else leave_at - time.monotonic()):
        for key, _ in ready:
            if key.fileobj is listener:
                client = listener.accept()[0]
                with contextlib.suppress(OSError):
                    if peer_of(client).uid == os.geteuid():  # Any user of the node can connect.
                        client.send(greeting, socket.MSG_NOSIGNAL)
                        sockets.register(client, selectors.EVENT_READ)
                        clients[client] = client
                continue
            descriptors = _receive_descriptors(clients[key.fileobj])
            if not descriptors:
                sockets.unregister(key.fileobj)
                clients.pop(key.fileobj).close()
                leave_at = time.monotonic() + linger
            elif _fork_for(request := _Request(*descriptors)):
                for it in (listener, *clients.values()):
                    it.close()
                return request
    return None


def _receive_descriptors(client: socket.socket) -> list[int]:
    try:
        return socket.recv_fds(client, 1, len(_Request._fields))[1]
    except ConnectionError:
        return []


def _fork_for(request: _Request) -> bool:
    """True in the new process."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:  # The keepers of earlier trials.
            pass
    try:
        if fork() == 0:
            return True
    except OSError as error:
        _tell(request, _BAD_PROGRAM, error.errno)
    for descriptor in request:
        os.close(descriptor)
    return False


def _fork_under_keeper(request: _Request, keeper_program: str) -> None:
    """This process becomes the keeper, and the call returns in its child."""
    keeper = os.getpid()
    _tell(request, _ADOPTED, keeper)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        if trial := fork():
            os.dup2(request.keeper_socket, 0)
            os.execv(keeper_program, ["trial-keeper", "--adopt", str(trial)])
    except OSError as error:
        _tell(request, _BAD_PROGRAM, error.errno)
        os._exit(1)
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != keeper:
        os._exit(1)


def _run_trial(request: _Request, settings: Settings, preloaded: Preloaded) -> None:
    fields = iter(decode_fields(os.pread(request.details, os.fstat(request.details).st_size, 0)))
    directory, arguments, variables = next(fields), _list(fields), _table(fields)
    cpus = [int(cpu) for cpu in _list(fields)]
    os.sched_setaffinity(0, cpus)  # For the keeper.
    _fork_under_keeper(request, settings.keeper_program)
    move_to_cpus(cpus, preloaded.openmp_runtimes)
    try:
        os.chdir(directory)
    except OSError as error:
        _tell(request, _BAD_DIRECTORY, error.errno)
        os._exit(127)
    os.dup2(request.out, 1)
    os.dup2(request.error, 2)
    for descriptor in request:
        os.close(descriptor)
    preloaded.adapt_to_trial(variables)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    run_as_main(settings.python, arguments, preloaded)


def _run_server(listener: socket.socket, outcome: int, settings: Settings, extras: bool) -> None:
    """Returns only in a trial's process, when its script has ended."""
    supervisor = os.getppid()
    try:
        preloaded = Preloaded(settings, extras)
    except (TryWithoutExtras, Unforkable) as error:
        is_refusal = isinstance(error, Unforkable)
        os.write(outcome, _greeting(supervisor, str(error)) if is_refusal else _TRY_AGAIN)
        os._exit(0)
    # A keeper starts with every signal blocked.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.write(outcome, _READY)
    os.close(outcome)
    if request := _serve(listener, _greeting(supervisor, preloaded=preloaded), linger=0):
        return _run_trial(request, settings, preloaded)
    listener.close()
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]  # The imports' temporary folders.
    os._exit(0)


def _refuse(listener: socket.socket, greeting: bytes, server: int) -> NoReturn:
    """Stays a while, so that the node's other ranks get the answer without another import."""
    status = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
    end = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    greeting = greeting or _greeting(os.getpid(), f"Python {end} during the imports")
    _serve(listener, greeting, linger=_SECONDS_FOR_A_CLIENT)
    os._exit(0)


def _listen(address: str) -> tuple[socket.socket, Settings]:
    link = Link(address, lambda: os._exit(1))
    link.send("ready", 1)
    fields = iter(link.receive())
    name, keeper, script, choice, varies = (next(fields) for _ in range(5))
    python, path, modules, sources = (_list(fields) for _ in range(4))
    settings = Settings(
        keeper, script, choice, varies == "1", python, path, modules, sources, _table(fields)
    )
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        listener.bind("\0" + name)
    except OSError:  # Another rank's server came first.
        link.send("listening")
        os._exit(0)
    listener.listen(socket.SOMAXCONN)
    link.send("listening")
    link.close()
    return listener, settings


def main(_module: str, _function: str, address: str) -> None:
    # SLURM sends these to every process of a job, and the ranks decide what follows.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
    listener, settings = _listen(address)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for extras in (True, False):
        reader, writer = os.pipe()
        if (server := fork()) == 0:
            os.close(reader)
            return _run_server(listener, writer, settings, extras)
        os.close(writer)
        outcome = os.read(reader, 1 << 16)
        os.close(reader)
        if outcome not in (_TRY_AGAIN, b""):
            break
    if outcome != _READY:
        _refuse(listener, outcome, server)
    listener.close()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)
