"""SLURM sends SIGTERM to every process of a job. The rank then has the trial save and pause."""

from __future__ import annotations

import contextlib
import os
import signal


class Sigterm:
    """Lets the trial carry on through the signal, and notices if its own handler took it."""

    def __init__(self) -> None:
        self._received = self._ignored = 0
        # Python writes each signal's number here, whichever handler the trial has set.
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._handler = self._carry_on
        signal.signal(signal.SIGTERM, self._handler)
        os.register_at_fork(after_in_child=self._restore_default)

    def watch(self) -> None:
        """Call it before each trial. An event loop of asyncio may have unset the descriptor."""
        self.has_come()
        self._received = self._ignored = 0
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def is_ours(self) -> bool:
        return signal.getsignal(signal.SIGTERM) is self._handler

    def _carry_on(self, number: int, frame: object) -> None:
        self._ignored += self.is_ours()  # Else the trial's handler has called this one too.

    def _restore_default(self) -> None:
        if self.is_ours():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)

    def has_come(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            self._received += os.read(self._reader, 1 << 16).count(signal.SIGTERM)
        return self._received + self._ignored > 0

    def reached_the_trial(self) -> bool:
        return self.has_come() and self._received > self._ignored
