"""Keeps a DataLoader's workers alive through a SIGTERM that goes to the whole job.

A worker that died of it would cost the trial its checkpoint.
"""

from __future__ import annotations

import functools
import importlib
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

from .after_import import after_import

_WORKER_MODULE = "torch.utils.data._utils.worker"
_SECONDS_FOR_TRIAL_TO_FOLLOW = 2
_SPARE_FORK_SERVER = (
    "import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM}); "
    "os.register_at_fork(after_in_child="
    "lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})); "
)


def _stay_while_needed(parent: int, flag: Path) -> None:
    # A signal that the trial does not get too is meant for this worker alone.
    until = time.monotonic() + _SECONDS_FOR_TRIAL_TO_FOLLOW
    try:
        while os.getppid() == parent and (time.monotonic() < until or flag.stat().st_size):
            time.sleep(0.02)
    finally:
        os._exit(0)


def _work(flag: Path, *arguments: Any) -> None:
    """The worker's main function. A spawned worker finds it by its name."""
    handling: Any = importlib.import_module("torch.utils.data._utils.signal_handling")
    set_handlers = handling._set_worker_signal_handlers
    stay = functools.partial(_stay_while_needed, os.getppid(), flag)

    def set_handlers_and_shield() -> None:
        set_handlers()
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stay, daemon=True).start())

    handling._set_worker_signal_handlers = set_handlers_and_shield
    loop = importlib.import_module(_WORKER_MODULE)._worker_loop
    getattr(loop, "original", loop)(*arguments)


class _ShieldedLoop:
    def __init__(self, original: Any, flag: Path) -> None:
        self.original, self._flag = original, flag

    def __call__(self, *arguments: Any) -> None:
        _work(self._flag, *arguments)

    def __reduce__(self) -> Any:
        return functools.partial, (_work, self._flag)


def _spare_fork_server(util: Any) -> None:
    """That of multiprocessing, whose workers leave when it has gone."""
    spawn = util.spawnv_passfds

    def spawn_spared(path: Any, arguments: list[Any], descriptors: Any) -> Any:
        *first, code = arguments
        if isinstance(code, str) and code.startswith("from multiprocessing.forkserver"):
            code = _SPARE_FORK_SERVER + code
        return spawn(path, [*first, code], descriptors)

    util.spawnv_passfds = spawn_spared


def shield_loader_workers(flag: Path) -> None:
    """The file `flag` is empty until the trial's own process has got the signal."""

    def shield(module: Any) -> None:
        module._worker_loop = _ShieldedLoop(module._worker_loop, flag)

    after_import(_WORKER_MODULE, shield)
    after_import("multiprocessing.util", _spare_fork_server)
