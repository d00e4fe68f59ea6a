"""hpsweep.run and hpsweep.submit."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import tempfile
from typing import IO

from .._client.link import PR_SET_PDEATHSIG, prctl
from .config import Config, Source, source_of
from .program import INTERRUPTED, call, environment, error_for, find_program, in_python_terms
from .sweep import Sweep

__all__ = ["Sweep", "run", "submit"]


def _flags(fresh: bool, retry_failed: bool, accept_changes: bool) -> list[str]:
    if "HPSWEEP_SEED" in os.environ:
        raise RuntimeError(
            'a trial cannot start a sweep; put that call under if __name__ == "__main__"'
        )
    given = {"--fresh": fresh, "--retry-failed": retry_failed, "--accept-changes": accept_changes}
    return [flag for flag, is_set in given.items() if is_set]


class _Launch:
    """The running program. It is in a session of its own, so an interrupt reaches only Python."""

    def __init__(self, command: list[str], source: Source) -> None:
        self._source, self.errors = source, ""
        with tempfile.TemporaryFile() as config:
            config.write(source.text.encode(errors="surrogateescape"))
            config.seek(0)
            self.process = subprocess.Popen(
                command,
                stdin=config,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment(),
                start_new_session=True,
                # If the kernel is killed, the sweep pauses as at the end of a job.
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0),
            )
        self._pipes = selectors.DefaultSelector()
        for pipe in (self.process.stdout, self.process.stderr):
            assert pipe
            self._pipes.register(pipe, selectors.EVENT_READ, bytearray())

    def _show(self, pipe: IO[bytes], lines: bytes) -> None:
        text = lines.decode(errors="replace")
        stream = sys.stderr if pipe is self.process.stderr else sys.stdout
        if pipe is self.process.stderr:
            self.errors = self.errors[-(1 << 16) :] + text
        stream.write(in_python_terms(text))
        stream.flush()

    def follow(self) -> int:
        """Shows its output until it has ended, and returns its exit status."""
        while self._pipes.get_map():
            for key, _ in self._pipes.select():
                read, waiting = os.read(key.fd, 1 << 16), key.data
                waiting += read
                end = waiting.rfind(b"\n") + 1 if read else len(waiting)
                lines, waiting[:end] = bytes(waiting[:end]), b""
                self._show(key.fileobj, lines)  # type: ignore[arg-type]
                if not read:
                    self._pipes.unregister(key.fileobj)
                    key.fileobj.close()  # type: ignore[union-attr]
        return self.process.wait()

    def pause(self) -> None:
        """Trials save at the end of their epochs. A second interrupt does not wait for that."""
        print("hpsweep: pausing; interrupt again to stop waiting for checkpoints", file=sys.stderr)
        try:
            is_leading = False
            with contextlib.suppress(ValueError, RuntimeError):
                is_leading = "is stopping" in call(["stop", self._source.directory])
            if not is_leading:
                self.process.terminate()
            self.follow()
        except KeyboardInterrupt:
            self.process.terminate()
            self.follow()


def run(
    config: Config,
    ranks: int = 1,
    *,
    fresh: bool = False,
    retry_failed: bool = False,
    accept_changes: bool = False,
) -> Sweep:
    """Runs a sweep on this machine, with that many ranks. The same call resumes it.

    `config` is a TOML file, or a dict of its tables in which trial.python or trial.optuna may be a
    function. An interrupt pauses the sweep. A mistake in the config raises ValueError, and a sweep
    that fails raises RuntimeError.
    """
    if isinstance(ranks, bool) or not isinstance(ranks, int) or ranks < 1:
        raise ValueError(f"ranks is {ranks!r}; give it a whole number from 1")
    flags = _flags(fresh, retry_failed, accept_changes)
    flags += ["--ranks", str(ranks)]
    with source_of(config) as source:
        launch = _Launch([find_program(), "run", *source.arguments, *flags], source)
        try:
            status = launch.follow()
        except KeyboardInterrupt:
            launch.pause()
            raise
        if status not in (0, INTERRUPTED):
            raise error_for(status, launch.errors)
    return Sweep(source.directory)


def submit(
    config: Config, *, fresh: bool = False, retry_failed: bool = False, accept_changes: bool = False
) -> Sweep:
    """Submits a sweep to SLURM with the resources in its [slurm], and returns at once.

    The arguments are as for hpsweep.run.
    """
    flags = _flags(fresh, retry_failed, accept_changes)
    with source_of(config) as source:
        script = call(["sbatch", *source.arguments, *flags], source.text)
    sweep = Sweep(source.directory)
    sweep._submitted = call(["--parsable"], script, program="sbatch").strip().partition(";")[0]
    print(f"Submitted job {sweep._submitted}, which writes to {sweep.directory}")
    return sweep
