"""SLURM may send SIGTERM to every process of a job. The rank then has the trial save and pause."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from .link import memory_file
from .loader_workers import shield_loader_workers


class Sigterm:
    """Lets the trial carry on through the signal, and notices if its own handler took it."""

    def __init__(self) -> None:
        self._received = self._ignored = 0
        self._pipe: tuple[int, int] | None = None
        self._flag: int | None = None  # A file in memory, which tells the loaders' workers.
        self._children = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._is_kept_in_forks = False
        self._handler = self._carry_on
        signal.signal(signal.SIGTERM, self._handler)
        self._forking = threading.local()
        os.register_at_fork(
            before=self._hold_back, after_in_parent=self._let_in, after_in_child=self._begin_child
        )

    @contextlib.contextmanager
    def kept_in_forks(self) -> Iterator[None]:
        """For hpsweep's own forks, whose children are runs."""
        self._is_kept_in_forks = True
        yield
        self._is_kept_in_forks = False

    def watch(self) -> None:
        """Call it before each run. An event loop of asyncio may have unset the descriptor."""
        if self._pipe is None:
            # Python writes each signal's number here, whichever handler the trial has set.
            self._pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            self._flag = memory_file("sigterm")
            shield_loader_workers(Path(f"/proc/{os.getpid()}/fd/{self._flag}"))
        self._read_signals()
        self._received = self._ignored = 0
        self._show(has_come=False)
        self._children = resource.getrusage(resource.RUSAGE_CHILDREN)
        signal.set_wakeup_fd(self._pipe[1], warn_on_full_buffer=False)

    def is_ours(self) -> bool:
        return signal.getsignal(signal.SIGTERM) is self._handler

    def _carry_on(self, number: int, frame: object) -> None:
        self._ignored += self.is_ours()  # Else the trial's handler has called this one too.
        self._show(has_come=True)

    def _show(self, has_come: bool) -> None:
        if self._flag is not None:
            os.ftruncate(self._flag, has_come)

    def _hold_back(self) -> None:
        """A child has our handler until it first runs, and would swallow a signal until then.

        A Pool that has sent one to a new worker would wait for that worker for ever.
        """
        self._forking.has_blocked = self.is_ours() and signal.SIGTERM not in signal.pthread_sigmask(
            signal.SIG_BLOCK, {signal.SIGTERM}
        )

    def _let_in(self) -> None:
        if self._forking.has_blocked:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})

    def _begin_child(self) -> None:
        if not self._is_kept_in_forks:
            if self.is_ours():
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
        self._let_in()

    def _read_signals(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if self._pipe:
                self._received += os.read(self._pipe[0], 1 << 16).count(signal.SIGTERM)

    def facts(self) -> dict[str, bool]:
        """From these the rank judges whether the signal is why the code has stopped training."""
        self._read_signals()
        return {
            "has_come": self._received + self._ignored > 0,
            "reached_the_trial": self._received > self._ignored,
            # The figures grow when a child has ended.
            "child_has_ended": resource.getrusage(resource.RUSAGE_CHILDREN) != self._children,
        }
