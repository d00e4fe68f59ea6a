"""The Trial that the launcher stands behind."""

from __future__ import annotations

import contextlib
import gc
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .._frameworks.callbacks import PERSISTENT_WORKERS
from .._state.objects import Objects
from .link import Link, TrialOver, value_fields
from .seeding import seed_all
from .sigterm import Sigterm
from .trial import Trial, numbers_in

_NO_OBJECTS = Objects({})
_LONGEST_NOTE = 10_000
_OTHER_PROCESS = (
    "a trial can be used only in the process that it was given to; pass on trial.params, or for "
    'Lightning use strategy="ddp"'
)


def _has_persistent_workers() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    loaders = sys.modules.get("torch.utils.data.dataloader")
    if not (loaders and multiprocessing and multiprocessing.active_children()):
        return False
    kind = loaders._MultiProcessingDataLoaderIter
    return any(type(it) is kind and it._persistent_workers for it in gc.get_objects())


class _Pace:
    """Tells when reports come so quickly that a wait for each answer would slow the code."""

    def __init__(self) -> None:
        self._reported_at = self._answered_at = 0.0
        self._quick_in_a_row = 0

    def is_rapid(self) -> bool:
        """Call it at each report. Ten times a second it says no, so that a verdict gets through."""
        now = time.monotonic()
        self._quick_in_a_row = self._quick_in_a_row + 1 if now - self._reported_at < 0.02 else 0
        self._reported_at = now
        return self._quick_in_a_row >= 50 and now - self._answered_at < 0.1

    def answered(self) -> None:
        self._reported_at = self._answered_at = time.monotonic()


class Interpreter(NamedTuple):
    """What the process has for all its trials."""

    entry: tuple[str, str]  # The module and the function.
    link: Link
    sigterm: Sigterm
    fail: Callable[[BaseException], NoReturn]


class LaunchedTrial(Trial):
    def __init__(self, interpreter: Interpreter, fields: list[str]) -> None:
        params, metric, self.cwd, epochs_done = fields[:4]
        end = 5 + 2 * int(fields[4])  # Two tables follow, each its length and then its pairs.
        told = dict(zip(fields[5:end:2], fields[6:end:2]))
        self.variables = dict(zip(fields[end + 1 :: 2], fields[end + 2 :: 2]))
        epochs = int(told["max_epochs"]) if "max_epochs" in told else None
        super().__init__(
            json.loads(params),
            epochs,
            seed=int(told["seed"]),
            device=told["device"],
            dir=told["dir"],
        )
        for name in ("id", "rank", "world_size", "local_rank", "local_world_size", "num_nodes"):
            setattr(self, name, int(told[name]))
        self._metric, self._epochs_at_start = metric, int(epochs_done)
        self._resume_from, self._optuna = told.get("resume_from"), told.get("optuna", "")
        self._interpreter, self._link, self._fields = interpreter, interpreter.link, fields
        self._process = os.getpid()
        self._objects = _NO_OBJECTS
        self._in_loop = self._broke_out = self._may_save = False
        self._left_loop = self._ended = self._told_to_stop = False
        self._epochs_done = self._epochs_at_start
        self._scored_epoch, self._score = -1, math.nan  # The first value for an epoch stands.
        self._save_own: Callable[[], str] | None = None
        self._beat_at = 0.0
        self._pace = _Pace()
        self._at_end = contextlib.ExitStack()

    def _serve(self, request: str) -> str:
        """The rank is in the middle of an exchange, so an error here ends the trial at once."""
        try:
            if request == "save":
                self._objects.save(self._link.write_array)
            elif request == "load":
                self._objects.load(self._link.read_array)
            elif self._save_own:
                return self._save_own()
        except Exception as error:
            self._interpreter.fail(error)
        return ""

    def __reduce__(self) -> NoReturn:
        raise TypeError(_OTHER_PROCESS)

    def _refuse_if_ended(self) -> None:
        """Call it with the link's lock held, so that the trial cannot end in between."""
        if self._ended:
            raise RuntimeError(
                f"trial {self.id} has ended; wait for its threads before the function returns"
            )

    def _send(self, *fields: object, can_wait: bool = False) -> None:
        if os.getpid() == self._process:
            with self._link.lock:
                self._refuse_if_ended()
                self._link.send(*fields, can_wait=can_wait)

    def _ask(self, *fields: object, save: Callable[[], str] | None = None) -> tuple[int, int]:
        if os.getpid() != self._process:
            raise RuntimeError(_OTHER_PROCESS)
        with self._link.lock:
            self._refuse_if_ended()
            self._save_own = save
            if self._broke_out:
                if self._interpreter.sigterm.reached_the_trial():
                    self._end_terminated()
                self._broke_out, self._in_loop, self._left_loop = False, False, True
                self._link.ask("leave", serve=self._serve)
            return self._link.ask(*fields, serve=self._serve) if fields else (0, 0)

    def _end_terminated(self) -> None:
        """The code has stopped training because of SIGTERM, so it is complete only by chance."""
        if self._epochs_done < (self.max_epochs or math.inf):
            self._link.ask("terminated")

    def epochs(self, **objects: Any) -> Iterator[int]:
        self._ask()
        self._objects = Objects(objects)
        self._ask("enter", int(bool(self._objects)))
        self._in_loop = True
        return self._loop()

    def _loop(self) -> Iterator[int]:
        checksums = {} if self._epochs_at_start or self.rank else self._objects.checksums()
        for count in itertools.count():
            if count == 1:
                self._check_after_first_epoch(checksums)
            if count <= 1 and self._objects:  # An optimizer makes its state in the first epoch.
                self._send("state-size", self._objects.size_in_bytes)
            epoch, seed = self._ask("next")
            seed_all(seed)
            if epoch == 0:
                self._in_loop, self._left_loop = False, True
                return
            try:
                yield epoch
            except GeneratorExit:
                # A break looks like an exception from here, and after one nothing may be saved.
                # Only the trial's next call shows that it was a break.
                self._broke_out = self._in_loop
                raise

    def _check_after_first_epoch(self, checksums: dict[str, int]) -> None:
        self._objects.check()
        later = self._objects.checksums() if checksums else {}
        for name, _ in checksums.items() & later.items():
            self._warn(
                f"the {name} that epochs() was given did not change in the first epoch, so a "
                f"resume would start from its first values; assign to {name}[key], not to {name}"
            )
        if self._epochs_at_start and _has_persistent_workers():
            self._warn(PERSISTENT_WORKERS)

    def _report(
        self,
        numbers: dict[str, float],
        checkpoint: str | os.PathLike[str] | None = None,
        save: Callable[[], str] | None = None,
        last: bool = False,
    ) -> None:
        self._may_save = self._may_save or checkpoint is not None
        is_plain = checkpoint is None and save is None and not last
        if self._pace.is_rapid() and is_plain and self._report_without_waiting(numbers):
            return
        self._epochs_done, stops = self._ask(
            "report",
            len(numbers),
            *itertools.chain.from_iterable(numbers.items()),
            "" if checkpoint is None else os.path.abspath(checkpoint),
            *map(int, (last, self._may_save, save is not None)),
            save=save,
        )
        self._pace.answered()
        self._told_to_stop = bool(stops)
        self._note_score(numbers)

    def _report_without_waiting(self, numbers: dict[str, float]) -> bool:
        """Returns False if the code has to stand still until this report is answered.

        The rank drops the reports that follow a verdict to stop, so the results are the same.
        """
        if self._broke_out or self._optuna or os.getpid() != self._process:
            return False
        is_epoch = self._metric in numbers if self._metric else bool(numbers) and not self._in_loop
        if is_epoch:
            # The verdict may call for these very weights, or for all ranks to leave together.
            is_last = self._epochs_done + 1 >= (self.max_epochs or math.inf)
            if is_last or self._in_loop or self._left_loop or self._may_save or self.world_size > 1:
                return False
        elif self.rank > 0 and not self._in_loop:
            return False  # It learns here that rank 0 has paused.
        pairs = itertools.chain.from_iterable(numbers.items())
        self._send("quick-report", len(numbers), *pairs, int(self._may_save), can_wait=not is_epoch)
        self._epochs_done += is_epoch
        self._note_score(numbers)
        return True

    def _note_score(self, numbers: dict[str, float]) -> None:
        if self._metric in numbers and self._scored_epoch != self._epochs_done:
            self._scored_epoch, self._score = self._epochs_done, numbers[self._metric]

    def note(self, /, **values: Any) -> None:
        fields: list[object] = []
        for name, value in values.items():
            if not (name.isprintable() and 0 < len(name) <= 256):
                raise ValueError(f"a note's name has 1 to 256 printable characters: {name[:60]!r}")
            encoded = value_fields(value)
            if sum(len(str(field)) for field in encoded[1:]) > _LONGEST_NOTE:
                raise ValueError(
                    f"the note {name} is past the limit of {_LONGEST_NOTE:,} characters; write it "
                    "to a file in trial.dir"
                )
            fields += [name, *encoded]
        self._ask("note", len(values), *fields)

    def skip(self, reason: str = "") -> NoReturn:
        self._broke_out = False  # A break would complete the trial.
        self._ask("skip", str(reason)[:_LONGEST_NOTE])
        raise TrialOver

    def heartbeat(self) -> None:
        now = time.monotonic()
        if now - self._beat_at > 0.05 or self._ended:
            self._beat_at = now
            self._send("beat")

    @property
    def should_checkpoint(self) -> bool:
        self._may_save = True
        return bool(self._ask("wish")[0])

    @property
    def resume_from(self) -> Path | None:
        self._may_save = True
        return None if self._resume_from is None else Path(self._resume_from)

    def _must_checkpoint(self) -> bool:
        return bool(self._ask("wish")[1])

    def _warn(self, text: str) -> None:
        self._send("warn", text)

    def run(self, function: Callable[[Trial], Any]) -> None:
        try:
            try:
                result, exited = function(self), False
            except SystemExit as exiting:
                if exiting.code not in (0, None):
                    raise
                result, exited = None, True
            with self._link.lock:
                self._finish(result, exited)
                self._ended = True
        except TrialOver:
            pass
        finally:
            with self._link.lock:
                self._ended = True
            self._objects, self._save_own = _NO_OBJECTS, None
            self._at_end.close()

    def _finish(self, result: Any, exited: bool) -> None:
        if self._was_cut_short(result, exited):
            self._end_terminated()
        self._broke_out = self._in_loop
        self._ask()
        if result is None:
            return
        is_number = isinstance(result, (int, float)) or getattr(result, "ndim", None) == 0
        if is_number and self._metric:
            result = {self._metric: result}
        if not isinstance(result, Mapping):
            return
        numbers = numbers_in(result)
        self._report(numbers, last=True)
        returned = numbers.get(self._metric, math.nan)
        if self.rank == 0 and abs(returned - self._score) > 1e-6 * abs(returned):
            self._warn(
                f"the {self._metric} that the function returns does not count, since its last "
                'epoch has been reported; set sweep.score to "mean" or "best", or return the '
                "value under another name"
            )

    def _was_cut_short(self, result: Any, exited: bool) -> bool:
        """By SIGTERM, through the trial's own handler or the end of a program that it ran."""
        sigterm = self._interpreter.sigterm
        if self._left_loop or not (self.rank == 0 or self._in_loop):
            return False
        least_epochs = self.max_epochs or bool(self._metric)
        if result is None and not self._in_loop and self._epochs_done < least_epochs:
            return sigterm.has_come_or_follows()
        return sigterm.has_come() if exited else sigterm.reached_the_trial()
