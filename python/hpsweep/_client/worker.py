"""The interpreter that a rank keeps: it imports the function, and calls it for each trial."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import gc
import importlib
import json
import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .entry import WrongEntry, find_function, import_file
from .isolation import Isolation
from .launched import Interpreter, LaunchedTrial
from .link import Link
from .seeding import seed_all
from .sigterm import Sigterm


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _leave() -> NoReturn:
    _flush()
    os._exit(1)


def _leave_when_dismissed(link: Link, sigterm: Sigterm) -> None:
    """On a thread, since no signal handler runs while a trial waits in a collective."""
    closing = select.poll()
    closing.register(link.socket, select.POLLRDHUP)
    closing.poll()
    if sigterm.is_ours():
        _leave()


def _say(text: str) -> None:
    """Into the trial's log, whatever the trial has done to sys.stderr."""
    _flush()
    with contextlib.suppress(OSError), open(2, "w", errors="replace", closefd=False) as log:
        log.write(text)


def _fail(link: Link, error: BaseException) -> NoReturn:
    """Prints the traceback from the trial's own code on, and waits to be dismissed."""
    trace = error.__traceback__
    ours = (
        str(Path(__file__).parents[1]),
        os.path.dirname(importlib.__file__),
        "<frozen importlib",
    )
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    lines = traceback.format_exception(type(error), error, trace)
    _say("" if isinstance(error, WrongEntry) else "".join(lines))
    message = " ".join(str(error).split())
    if "in Lightning" in message and "does not match the world size" in message:
        message += (
            " Make trial.ranks that product, or with one rank,"
            " pass hpsweep.lightning.Callback(trial) to the Trainer."
        )
    name = "" if isinstance(error, WrongEntry) else type(error).__name__
    cause = ": ".join(filter(None, (name, message)))
    link.send("failed", cause.encode(errors="replace").decode()[:2000])
    while True:
        link.receive()


def _call(function: Any, trial: LaunchedTrial) -> None:
    os.chdir(trial.cwd)
    seed_all(trial.seed)
    if trial.device != "cpu" and (torch := sys.modules.get("torch")):
        if not torch.cuda.is_available():
            raise RuntimeError(
                "PyTorch cannot use the GPU; install a CUDA build, or set trial.gpus_per_rank = 0"
            )
        torch.cuda.set_device(trial.device)
    trial.run(function)
    _flush()


def _serve(interpreter: Interpreter, function: Any) -> None:
    link, process = interpreter.link, os.getpid()
    isolation = Isolation()
    while (fields := link.receive())[0] == "begin":
        began = time.monotonic()
        trial = LaunchedTrial(interpreter, fields[1:])
        isolation.set_variables(trial.variables)
        interpreter.sigterm.watch()
        _call(function, trial)
        if os.getpid() != process:
            os._exit(0)
        # A trial this short has left nothing that is worth a collection.
        if remains := isolation.clean_up(collect=time.monotonic() - began > 0.02):
            _say(f"hpsweep: the trial {remains}, so the next one gets a new interpreter\n")
        link.send("done", int(not remains))


def _kill_children() -> None:
    """Python would wait for these at its exit. It ends the daemons, such as a Pool's, by itself."""
    for child in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
        if not child.daemon:
            child.kill()


def _load(module: Path, function_name: str) -> Any:
    return find_function(import_file(module), function_name)


def main(
    module: str, function_name: str, address: str, load: Callable[[Path, str], Any] = _load
) -> None:
    link, sigterm, process = Link(address, _leave), Sigterm(), os.getpid()
    link.let_rank_read_memory()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    # The warning of the time limit is for the rank, and a wrapper may have undone its ignoring.
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    threading.Thread(target=_leave_when_dismissed, args=(link, sigterm), daemon=True).start()
    fail = functools.partial(_fail, link)
    try:
        has_variables = "HPSWEEP_SEED" in os.environ
        function = load(Path(module), function_name) if has_variables else None
        gc.freeze()  # What the imports made need not be looked at after every trial.
        link.send("ready", int(has_variables))
        _serve(Interpreter((module, function_name), link, sigterm, fail), function)
    except BaseException as error:
        if os.getpid() != process:
            raise
        fail(error)
    atexit.register(_kill_children)  # By then the executors have ended their own workers.


class _NoLink(Link):
    """For a process that the rank does not know: its reports go nowhere."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def send(self, *fields: object, can_wait: bool = False) -> None:
        pass

    def ask(self, *fields: object, serve: object = None) -> tuple[int, int]:
        return 0, 0


def follow() -> NoReturn:
    """Runs a trial's function once more, for a further device. See _lightning_devices.py."""
    module, function_name, fields = json.loads(input())

    def leave_with_the_first() -> None:
        os.read(0, 1)
        _leave()

    def fail(error: BaseException) -> NoReturn:
        raise error

    threading.Thread(target=leave_with_the_first, daemon=True).start()
    trial = LaunchedTrial(Interpreter((module, function_name), _NoLink(), Sigterm(), fail), fields)
    trial.rank = trial.local_rank = int(os.environ["RANK"])
    if trial.device != "cpu":
        trial.device = f"cuda:{trial.rank}"
    try:
        _call(_load(Path(module), function_name), trial)
    except BaseException:
        _say(traceback.format_exc())
        _leave()  # An orderly exit could wait for the other processes.
    os._exit(0)
