"""How a trial's process ends when the user's code has raised, or the rank has gone."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from .entry import WrongEntry
from .link import Link
from .origin import HPSWEEP_FOLDER


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def leave() -> NoReturn:
    flush_output()
    os._exit(1)


def say(text: str) -> None:
    """Into the trial's log, whatever the trial has done to sys.stderr."""
    flush_output()
    with contextlib.suppress(OSError), open(2, "w", errors="replace", closefd=False) as log:
        log.write(text)


def _users_traceback(error: BaseException) -> str:
    trace = error.__traceback__
    ours = HPSWEEP_FOLDER, os.path.dirname(importlib.__file__), "<frozen importlib"
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace))


def _is_on_another_disk(filename: object) -> bool:
    """A node's own disk or shared memory is the trial's affair, and pauses no sweep."""
    directory = os.environ.get("HPSWEEP_TRIAL_DIR")
    if not isinstance(filename, (str, os.PathLike)) or not directory:
        return False
    paths = [Path(it).absolute() for it in (filename, directory)]
    nearest = [next(it for it in (path, *path.parents) if os.path.exists(it)) for path in paths]
    return nearest[0].stat().st_dev != nearest[1].stat().st_dev


def _disk_error(error: BaseException | None) -> int:
    """The errno of the first OSError in the chain, unless it is about another disk."""
    for _ in range(100):  # A chain may be a circle.
        if isinstance(error, OSError) and isinstance(error.errno, int):
            return 0 if _is_on_another_disk(error.filename) else error.errno
        error = error and (error.__cause__ or error.__context__)
    return 0


def _remedy(error: BaseException) -> str:
    """Lightning checks its devices against the ranks, and knows of no trial."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = frames[-1].f_globals.get("__name__", "") if frames else ""
    if "lightning" not in module or frames[-1].f_code.co_name != "validate_settings":
        return ""
    return (
        " Make trial.ranks that product, or with one rank,"
        " pass hpsweep.lightning.Callback(trial) to the Trainer."
    )


def fail(link: Link, error: BaseException) -> NoReturn:
    """Prints the traceback, tells the rank, and waits to be dismissed."""
    message = " ".join(str(error).split())
    if not isinstance(error, WrongEntry):
        say(_users_traceback(error))
        message = ": ".join(filter(None, (type(error).__name__, message))) + _remedy(error)
    link.send("failed", cause=message[:2000], error_number=_disk_error(error))
    while True:
        link.receive()
