"""SLURM sends SIGTERM to every process of a job. The rank then has the trial save and pause."""

from __future__ import annotations

import os
import resource
import select
import signal

_MILLISECONDS_TO_FOLLOW = 500


class Sigterm:
    """Lets the trial carry on through the signal, and notices if its own handler took it."""

    def __init__(self) -> None:
        self._received = self._ignored = 0
        # Python writes each signal's number here, whichever handler the trial has set.
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._signals = select.poll()
        self._signals.register(self._reader, select.POLLIN)
        self._children = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._handler = self._carry_on
        signal.signal(signal.SIGTERM, self._handler)
        os.register_at_fork(after_in_child=self._restore_default)

    def watch(self) -> None:
        """Call it before each trial. An event loop of asyncio may have unset the descriptor."""
        if self._received or self._ignored:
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
        if self._signals.poll(0):
            self._received += os.read(self._reader, 1 << 16).count(signal.SIGTERM)
        return self._received + self._ignored > 0

    def has_come_or_follows(self) -> bool:
        """The job's processes are signalled one after another, and a child may be the first."""
        children = resource.getrusage(resource.RUSAGE_CHILDREN)  # It grows when one has ended.
        if children != self._children and not self.has_come():
            self._children = children
            self._signals.poll(_MILLISECONDS_TO_FOLLOW)
        return self.has_come()

    def reached_the_trial(self) -> bool:
        return self.has_come() and self._received > self._ignored
