"""The Trial that the launcher stands behind. The rank counts the epochs, and decides."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from .._frameworks.callbacks import PERSISTENT_WORKERS
from .._state.objects import Objects
from .._state.pieces import Piece
from .checkpoint_places import CheckpointPlaces
from .generators import generators
from .link import Link, Message, TrialOver, json_bytes, json_number, json_value
from .loop import is_closed_by_break
from .own_checkpoints import OwnCheckpoints
from .own_generators import generators_in
from .report_places import IN_OWN_LENGTH, UNKNOWN
from .sigterm import Sigterm
from .transfer import Transfer
from .trial import NOWHERE, Position, Trial, count_among, numbers_in

_Save = Callable[[], "str | None"]

_NO_OBJECTS = Objects({})
_GENERATORS = "random/generators"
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


def _json_metrics(numbers: dict[str, float]) -> dict[str, Any]:
    return {name: json_number(number) for name, number in numbers.items()}


class _Limit:
    """How far the code may go on reporting before it waits for an answer again."""

    def __init__(self, answer: Message) -> None:
        self._until = time.monotonic() + answer.get("seconds", 0)
        self._epochs: int = answer.get("epochs", 0)
        self._progress: float = answer.get("until_progress", math.inf)

    def allows(self, progress: float | None) -> bool:
        """`progress` is that of the report's row, or None if it makes none."""
        if progress is not None:
            self._epochs -= 1
        is_before = progress is None or progress < self._progress
        return is_before and self._epochs >= 0 and time.monotonic() < self._until


class Process(NamedTuple):
    """What the process has for its runs."""

    entry: Message  # The rank's order to import the function.
    link: Link
    sigterm: Sigterm
    fail: Callable[[BaseException], NoReturn]


class LaunchedTrial(Trial):
    def __init__(self, process: Process, begin: Message) -> None:
        told = begin["attributes"]
        super().__init__(
            begin["params"],
            int(told["max_epochs"]) if "max_epochs" in told else None,
            progress=begin["progress_name"],
            max_progress=float(told["max_progress"]) if "max_progress" in told else None,
            seed=int(told["seed"]),
            device=told["device"],
            dir=told["dir"],
        )
        for name in ("id", "rank", "world_size", "local_rank", "local_world_size", "num_nodes"):
            setattr(self, name, int(told[name]))
        self._metric, self._epochs_at_start = begin["metric"], begin["epochs_done"]
        self._combine = begin["combine"]
        self._progress = float(told["progress"])
        self._reported_progress = math.nan  # A report without the sweep's metric may give it.
        self._resume_from = told.get("resume_from")
        self._process, self._link, self._begin = process, process.link, begin
        self._pid = os.getpid()
        self._objects, self._transfer = _NO_OBJECTS, Transfer(process.link)
        self._stored_generators: str | None = None
        self._loop_was_abandoned = self._may_save = self._ended = self._told_to_stop = False
        self._save_own: _Save | None = None
        self._top: FrameType | None = None  # It calls the function. None once epochs() is called.
        self._should_have_saved: bool | None = None
        self._places = CheckpointPlaces()
        self._beat_at = 0.0
        self._limit = _Limit({})
        self._at_end = contextlib.ExitStack()

    def _serve(self, request: Message) -> Message:
        """The rank is in the middle of an exchange, so an error here ends the trial at once."""
        try:
            if request["type"] == "save":
                self._objects.save(self._transfer.write)
                if states := generators.state().encode():
                    piece = Piece("uint8", (len(states),), lambda: memoryview(states), loose=True)
                    self._transfer.write(_GENERATORS, piece)
                return {"pieces": self._transfer.describe()}
            if request["type"] == "fetch":
                self._transfer.fetch(request["indices"], request["is_last"])
                return {}
            if request["type"] == "load":
                self._objects.load(self._transfer.read)
                self._stored_generators = ""
                with contextlib.suppress(KeyError):
                    self._stored_generators = str(self._transfer.read(_GENERATORS).data, "utf-8")
                return {}
            assert self._save_own
            path = self._save_own()
            return {} if path is None else self._checkpoint_fields(path)
        except Exception as error:
            self._process.fail(error)

    def _checkpoint_fields(self, path: str | os.PathLike[str]) -> Message:
        fields: Message = {"checkpoint": json_bytes(os.path.abspath(path))}
        if self._needs_same_ranks is not None:
            fields["needs_same_ranks"] = self._needs_same_ranks
        return fields

    def __deepcopy__(self, memo: object = None) -> LaunchedTrial:
        """A copy of a model that holds the trial, as for a moving average, shares the trial."""
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise TypeError(_OTHER_PROCESS)

    def _refuse_if_ended(self) -> None:
        """Call it with the link's lock held, so that the trial cannot end in between."""
        if self._ended:
            raise RuntimeError(
                f"trial {self.id} has ended; wait for its threads before the function returns"
            )

    def _send(self, kind: str, /, **fields: Any) -> None:
        if os.getpid() == self._pid:
            with self._link.lock:
                self._refuse_if_ended()
                self._link.send(kind, **fields)

    def _ask(self, kind: str, save: _Save | None = None, /, **fields: Any) -> Message:
        if os.getpid() != self._pid:
            raise RuntimeError(_OTHER_PROCESS)
        with self._link.lock:
            self._refuse_if_ended()
            self._save_own, self._limit = save, _Limit({})
            if self._loop_was_abandoned:
                self._loop_was_abandoned = False
                self._link.send("abandon")
            return self._link.ask(kind, self._serve, **fields)

    def epochs(self, count: int | None = None, /, **objects: Any) -> Iterator[int]:
        count = count_among(count, objects)
        self._top, self._objects = None, Objects(objects, sys._getframe(1))
        generators.follow(generators_in(sys._getframe(1)))
        self._report_places.await_loop()
        answer = self._ask("enter", has_state=bool(self._objects), count=count)
        self.max_epochs = answer["max_epochs"]
        return self._loop()

    def _loop(self) -> Iterator[int]:
        self._report_places.begin_loop()
        checksums = {} if self._epochs_at_start or self.rank else self._objects.checksums()
        for count in itertools.count():
            self._objects.follow()
            if count == 1:
                self._check_after_first_epoch(checksums)
            for text in self._objects.new_warnings() if count else ():
                self._warn(text)
            if count <= 1 and self._objects:  # An optimizer makes its state in the first epoch.
                sizes = self._objects.size_in_bytes, self._objects.shard_bytes
                self._send("state_size", bytes=sizes[0], shard_bytes=sizes[1])
            answer = self._ask("next")
            self._progress = answer["progress"]
            if self._stored_generators is None:
                generators.seed(answer["seed"])
            else:
                generators.restore(self._stored_generators, answer["seed"])
                self._stored_generators = None
            if answer["epoch"] == 0:
                return
            try:
                yield answer["epoch"]
            except GeneratorExit:
                self._close_loop(is_closed_by_break(sys._getframe()))
                raise

    def _close_loop(self, by_break: bool) -> None:
        """Python drops an exception from here. If the run is over, the next call says so again."""
        if not by_break:
            # The garbage collector may have closed it, in the middle of another message.
            self._loop_was_abandoned, self._limit = True, _Limit({})
        elif os.getpid() == self._pid and not self._ended:
            with contextlib.suppress(TrialOver):
                self._ask("leave", sigterm=self._process.sigterm.facts())

    def _check_after_first_epoch(self, checksums: dict[str, int]) -> None:
        self._objects.check()
        later = self._objects.checksums() if checksums else {}
        for name, _ in checksums.items() & later.items():
            self._warn(
                f"the {name} that epochs() was given did not change in the first epoch, so a "
                f"resume would start from its first values; assign each new value to {name}[key]"
            )
        if self._epochs_at_start and _has_persistent_workers():
            self._warn(PERSISTENT_WORKERS)

    @functools.cached_property
    def _own(self) -> OwnCheckpoints:
        assert self._top
        own = OwnCheckpoints(self._begin, self.rank, self.world_size, self._top, self._warn)
        return self._at_end.enter_context(contextlib.closing(own))

    def _before_own_report(
        self, numbers: dict[str, float], checkpoint: str | os.PathLike[str] | None
    ) -> Position:
        caller, is_row = sys._getframe(2), self._is_row(numbers)
        place = self._report_places.place(self, self._top, caller) if is_row else UNKNOWN
        has_saved = checkpoint is not None
        self._may_save = self._may_save or has_saved
        if self._top and (self._may_save or self._resume_from) and os.getpid() == self._pid:
            is_epoch = is_row and place in (UNKNOWN, IN_OWN_LENGTH)
            # Rank 0 may have saved without the other ranks' knowledge.
            may_have_saved = has_saved or (self.rank > 0 and self._should_have_saved is not False)
            with self._link.lock:
                self._own.before_report(caller, is_epoch, checkpoint, may_have_saved)
        return NOWHERE if place == UNKNOWN else Position(place)

    def _next_progress(self) -> float:
        """Of a row for which no answer is awaited. An answer says how many seconds have passed."""
        if self._progress_name:
            return self._reported_progress
        return self._progress if self._counts_seconds else self._progress + 1

    def retune(self, *optimizers: Any) -> None:
        if self._top:
            self._own.mutation.retune(optimizers)

    def _report(
        self,
        numbers: dict[str, float],
        checkpoint: str | os.PathLike[str] | None = None,
        save: _Save | None = None,
        position: Position = NOWHERE,
    ) -> None:
        self._may_save = self._may_save or checkpoint is not None
        fields = {"metrics": _json_metrics(numbers), "may_save": self._may_save}
        if position is not NOWHERE:
            fields.update(position._asdict())
        self._reported_progress = numbers.get(self._progress_name, self._reported_progress)
        progress = self._next_progress() if self._is_row(numbers) else None
        if progress is not None:
            self._places.begin_epoch()
        is_plain = checkpoint is None and save is None and position is NOWHERE
        if is_plain and os.getpid() == self._pid and self._limit.allows(progress):
            self._progress = self._progress if progress is None else progress
            return self._send("report", awaits_answer=False, **fields)
        if checkpoint is not None:
            fields.update(self._checkpoint_fields(checkpoint))
        answer = self._ask(
            "report", save, awaits_answer=True, saves_on_request=bool(save), **fields
        )
        self._told_to_stop, self._limit = answer["is_stopped"], _Limit(answer)
        self._progress, self._is_complete = answer["progress"], answer["is_complete"]

    def note(self, /, **values: Any) -> None:
        notes = json_value(values)
        for name, value in notes.items():
            if not (name.isprintable() and 0 < len(name) <= 256):
                raise ValueError(f"a note's name has 1 to 256 printable characters: {name[:60]!r}")
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if len(text) > _LONGEST_NOTE:
                raise ValueError(
                    f"the note {name} is past the limit of {_LONGEST_NOTE:,} characters; write it "
                    "to a file in trial.dir"
                )
        self._ask("note", notes=notes)

    def skip(self, reason: str = "") -> NoReturn:
        self._ask("skip", reason=str(reason)[:_LONGEST_NOTE])
        raise TrialOver

    def heartbeat(self) -> None:
        now = time.monotonic()
        if now - self._beat_at > 0.05 or self._ended:
            self._beat_at = now
            self._send("heartbeat")

    @property
    def should_checkpoint(self) -> bool:
        self._may_save = True
        is_requested = bool(self._ask("should_checkpoint")["save"])
        self._should_have_saved = self._places.answer(is_requested, sys._getframe(1))
        return self._should_have_saved

    @property
    def resume_from(self) -> Path | None:
        self._may_save, self._limit = True, _Limit({})
        if self._top:
            self._own.generators.on_reading_resume_from(sys._getframe(1))
        return None if self._resume_from is None else Path(self._resume_from)

    def _must_checkpoint(self) -> bool:
        return bool(self._ask("must_checkpoint")["save"])

    def _warn(self, text: str) -> None:
        self._send("warn", text=text)

    def run(self, function: Callable[[Trial], Any]) -> None:
        self._top = sys._getframe()
        if self._begin["notes"] or self._begin["changes_params"]:
            self._own.begin()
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
            self._objects, self._save_own, self._top = _NO_OBJECTS, None, None
            self._at_end.close()

    def _finish(self, result: Any, exited: bool) -> None:
        is_number = isinstance(result, (int, float)) or getattr(result, "ndim", None) == 0
        metrics = {self._metric: result} if is_number and self._metric else result
        if isinstance(metrics, Mapping) or self._result:
            own = numbers_in(metrics) if isinstance(metrics, Mapping) else {}
            metrics = _json_metrics({**self._result, **own})
        self._ask(
            "returned",
            metrics=metrics if isinstance(metrics, dict) else None,
            has_result=result is not None,
            exited=exited,
            may_save=self._may_save,
            sigterm=self._process.sigterm.facts(),
        )
