"""A process that has made its imports, and from which each run's process is forked."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import weakref
from collections.abc import Iterator

from .._client.generators import generators
from .fork_safety import access_mode, open_descriptors, why_unforkable
from .quick_exit import quick_exit
from .thread_pools import OpenMp, noting_torch_pool, stop_idle_threads


def _reopen(descriptor: int) -> None:
    """Gives this process a position of its own in the file."""
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
    os.lseek(own, position, os.SEEK_SET)
    os.dup2(own, descriptor, inheritable=os.get_inheritable(descriptor))
    os.close(own)


class Template:
    """Make it before the imports."""

    def __init__(self) -> None:
        self._descriptors = open_descriptors()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        # A full collection finds almost no garbage, and takes a seventh of PyTorch's import time.
        never, usual = 2**31 - 1, gc.get_threshold()[2]
        gc.set_threshold(*gc.get_threshold()[:2], never)
        self._harmless_threads: set[int] = set()
        with noting_torch_pool(self._harmless_threads):
            yield
        if gc.get_threshold()[2] == never:  # An import may have chosen its own.
            gc.set_threshold(*gc.get_threshold()[:2], usual)

    def why_unforkable(self) -> str | None:
        stop_idle_threads()
        return why_unforkable(self._descriptors, self._harmless_threads)

    def seal(self) -> None:
        """Call it after the imports. This process then runs no more of the user's code."""
        self._openmp = OpenMp()
        quick_exit.note_imports()
        generators.before_forks()
        # In a file that is only written, such as a log, each run goes on where the last one ended.
        self._files = [it for it in open_descriptors() if it > 2 and access_mode(it) == os.O_RDONLY]
        gc.freeze()  # A run's collections would otherwise copy every page of the modules.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # As a keeper starts.

    def after_fork(self, cpus: list[int]) -> None:
        """Call it in a run's process, after its last fork."""
        self._openmp.restart(cpus)
        for descriptor in self._files:
            with contextlib.suppress(OSError):
                _reopen(descriptor)
        # The next run needs the imports' temporary folders too.
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False
        generators.after_fork()
        quick_exit.after_fork()
