"""The idle threads that loading data leaves behind. They need not keep a process from forking."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any

from .._client.after_import import after_import

_KMP_NOT_PAUSED, _OMP_PAUSE_HARD = 0, 2
_KEEPERS_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)


def thread_ids() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


class OpenMp:
    """The runtimes of GCC, LLVM and Intel that are loaded, and their numbers of threads."""

    def __init__(self) -> None:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            paths = set(re.findall(r" (/.*/lib[gi]?omp5?(?:-\w+)?\.so[.\d]*)$", maps.read(), re.M))
        runtimes = [it for it in map(ctypes.CDLL, paths) if hasattr(it, "omp_pause_resource_all")]
        self._threads = [(it, it.omp_get_max_threads()) for it in runtimes]

    def restart(self, cpus: list[int] | None = None) -> None:
        """Ends their threads, which start again when next needed.

        LLVM's and Intel's also forget the CPUs on which they started. Otherwise they would put
        their threads, and every forked child, back on those.
        """
        for runtime, _ in self._threads:
            runtime.omp_pause_resource_all(_OMP_PAUSE_HARD)
        if cpus:
            os.sched_setaffinity(0, cpus)
        for runtime, count in self._threads:
            runtime.omp_set_num_threads(count)
            runtime.omp_pause_resource_all(_KMP_NOT_PAUSED)  # Or it would refuse the next pause.


def _stop_progress_bars() -> None:
    """tqdm keeps a thread, and a lock that all runs would share. It makes both anew on demand."""
    if not (module := sys.modules.get("tqdm.std")):
        return
    kinds = [module.tqdm]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if monitor := vars(kind).get("monitor"):
            monitor.exit()
        if isinstance(vars(kind).get("_lock"), module.TqdmDefaultWriteLock):
            del kind._lock
    with contextlib.suppress(AttributeError):
        del module.TqdmDefaultWriteLock.mp_lock


def stop_idle_threads() -> None:
    _stop_progress_bars()
    OpenMp().restart()


@contextlib.contextmanager
def noting_torch_pool(threads: set[int]) -> Iterator[None]:
    """torch.set_num_threads starts a pool that cannot be ended. A forked child replaces it."""
    with contextlib.ExitStack() as undo:
        is_active = [True]
        undo.callback(is_active.clear)

        def wrap(torch: Any) -> None:
            if not (is_active and (original := getattr(torch, "set_num_threads", None))):
                return

            def set_num_threads(count: int) -> None:
                # The threads inherit this mask, and so take none of the keeper's signals.
                before, mask = (
                    thread_ids(),
                    signal.pthread_sigmask(signal.SIG_BLOCK, _KEEPERS_SIGNALS),
                )
                try:
                    original(count)
                finally:
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                threads.update(thread_ids() - before)

            torch.set_num_threads = set_num_threads
            undo.callback(setattr, torch, "set_num_threads", original)

        after_import("torch", wrap)
        yield
