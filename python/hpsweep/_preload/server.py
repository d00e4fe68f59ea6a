"""Imports modules once for a node's ranks, and forks their Python processes from the result.

launcher/worker/children/fork_server.hpp has the other side, and the messages. The processes are

    supervisor -> server -> a keeper for each request -> a script, or a rank's worker

The rank that starts the supervisor kills all of them once the supervisor ends. So the supervisor
does nothing but wait, and the trials outlive a server that is killed for its memory.
"""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import socket
import time
import weakref
from typing import NoReturn

from .._client.link import Link, Message, encode, json_bytes, peer_of
from .as_main import run_as_main
from .fork_safety import fork
from .keeper import Request, adopt_orphans
from .modules import Preloaded, TryWithoutExtras, Unforkable

_SECONDS_FOR_A_CLIENT = 5
_READY, _TRY_AGAIN = b"ready", b"again"


def _greeting(supervisor: int, refusal: str = "", preloaded: Preloaded | None = None) -> bytes:
    read = preloaded.variables_read if preloaded else {}
    values = {name: None if it is None else json_bytes(it) for name, it in read.items()}
    return encode("greeting", refusal=refusal, pid=supervisor, variables_read=values)


def _serve(listener: socket.socket, greeting: bytes, keeper: str, linger: float) -> Request | None:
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
            elif not (request := Request.receive(clients[key.fileobj])):
                sockets.unregister(key.fileobj)
                clients.pop(key.fileobj).close()
                leave_at = time.monotonic() + linger
            elif request.fork_under_new_keeper(keeper):
                for it in (listener, *clients.values()):
                    it.close()
                return request
    return None


def _run_server(listener: socket.socket, outcome: int, settings: Message, extras: bool) -> None:
    """Returns only in a forked process, when its script has ended."""
    supervisor = os.getppid()
    try:
        preloaded = Preloaded(settings, extras)
    except (TryWithoutExtras, Unforkable) as error:
        is_refusal = isinstance(error, Unforkable)
        os.write(outcome, _greeting(supervisor, str(error)) if is_refusal else _TRY_AGAIN)
        os._exit(0)
    greeting = _greeting(supervisor, preloaded=preloaded)  # A failure here is still a refusal.
    os.write(outcome, _READY)
    os.close(outcome)
    if request := _serve(listener, greeting, settings["keeper"], 0):
        details = request.enter(preloaded.template)
        preloaded.adapt_to_trial(details["variables"])
        request.hand_over()
        return run_as_main(settings["python"], details["arguments"], preloaded.arguments)
    listener.close()
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]  # The imports' temporary folders.
    os._exit(0)


def _refuse(listener: socket.socket, greeting: bytes, server: int) -> NoReturn:
    """Stays a while, so that the node's other ranks get the answer without another import."""
    status = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
    end = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    greeting = greeting or _greeting(os.getpid(), f"Python {end} during the imports")
    _serve(listener, greeting, "", linger=_SECONDS_FOR_A_CLIENT)
    os._exit(0)


def _listen(address: str) -> tuple[socket.socket, Message]:
    link = Link.to_rank(address, lambda: os._exit(1))
    settings = link.receive()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        listener.bind("\0" + settings["name"])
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
    adopt_orphans()
    for extras in (settings["with_extras"], False):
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
