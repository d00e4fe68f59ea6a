"""What a trial's function is given."""

from __future__ import annotations

import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from .report_places import IN_OWN_LENGTH, UNKNOWN, ReportPlaces

if TYPE_CHECKING:
    from .._frameworks.course import Course


class Position(NamedTuple):
    """Where a report stands in the training. Only a callback knows the epochs and steps."""

    place: str = UNKNOWN
    trained: float | None = None  # In epochs.
    steps: float | None = None
    asks_verdict: bool = False  # An Optuna objective has called should_prune().

    @property
    def progress(self) -> float | None:
        """Without sweep.progress."""
        return self.trained if self.steps is None else self.steps


NOWHERE = Position()


def plain(number: float) -> float:
    """An int if it is whole, so that range() takes it."""
    return int(number) if number % 1 == 0 else number


def count_among(count: Any, objects: dict[str, Any]) -> int | None:
    """The count that epochs() was given. A number named `count` is taken out of the objects."""
    if count is None and isinstance(objects.get("count"), Real):
        count = objects.pop("count")
    if count is None:
        return None
    if not isinstance(count, Real):
        raise TypeError(
            f"epochs() was given a {type(count).__name__} as its count; pass objects by name, as "
            "in epochs(model=model)"
        )
    number = float(count)
    if not (1 <= number <= 1e9 and number % 1 == 0):
        raise ValueError(f"epochs() was given the count {count}; give a whole number from 1 to 1e9")
    return int(number)


def numbers_in(metrics: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """A nested dict's names are joined by /, and None is left out."""
    numbers: dict[str, float] = {}
    for name, value in metrics.items():
        if type(value) in (float, int):  # The usual case, which is quick to tell.
            numbers[f"{prefix}{name}"] = float(value)
        elif isinstance(value, Mapping):
            numbers.update(numbers_in(value, f"{prefix}{name}/"))
        elif value is not None:
            try:
                numbers[f"{prefix}{name}"] = float(
                    value.item() if hasattr(value, "item") else value
                )
            except (TypeError, ValueError, RuntimeError):
                raise TypeError(
                    f"the metric {prefix}{name} is {repr(value)[:60]}; report a single number"
                ) from None
    return numbers


class Trial:
    """One configuration to train.

    hpsweep passes one to your function. Make one yourself to call the function without the
    launcher, as under a debugger: it then prints its reports, and stores nothing. `epochs`,
    `progress` and `max_progress` stand for the keys of [sweep].
    """

    def __init__(
        self,
        params: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        *,
        progress: str = "epochs",
        max_progress: float | None = None,
        seed: int = 0,
        device: str = "cpu",
        dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.params: dict[str, Any] = dict(params or {})
        self.id = 0
        self.seed = seed
        self.max_epochs = epochs
        self.max_progress = None if max_progress is None else plain(max_progress)
        if progress == "epochs" and max_progress is not None:
            self.max_epochs = min(math.ceil(max_progress), epochs or math.ceil(max_progress))
        self.device = device
        self.rank = self.local_rank = 0
        self.world_size = self.local_world_size = self.num_nodes = 1
        self._dir = dir
        self._metric, self._combine = "", "mean"
        self._needs_same_ranks: bool | None = None  # Of the checkpoints that a callback saves.
        self._epochs_at_start = 0
        self._resume_from: str | None = None
        self._counts_seconds, self._began = progress == "seconds", time.monotonic()
        self._progress_name = "" if progress in ("epochs", "seconds") else progress
        self._progress: float = 0
        self._is_complete = self._lacks_progress = False
        self._passes: int | None = None  # Through the loop of epochs().
        self._report_places = ReportPlaces()
        self._course: Course | None = None
        self._result: dict[str, float] = {}  # What a callback knows of the model that is left.

    @property
    def progress(self) -> float:
        """How far the trial had trained at its latest report, also if an earlier run made that."""
        return plain(self._progress)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("suggest_"):
                raise AttributeError(f"{name} is Optuna's; name this function in trial.optuna")
            return object.__getattribute__(self, name)

    @property
    def dir(self) -> Path:
        """A directory for this trial's own files. It is made when first asked for."""
        if self._dir is None:
            import tempfile

            self._dir = tempfile.mkdtemp(prefix="hpsweep-trial-")
        os.makedirs(self._dir, exist_ok=True)
        return Path(self._dir)

    def epochs(self, count: int | None = None, /, **objects: Any) -> Iterator[int]:
        """The epochs to train, from 1. It ends when the trial is told to, or after `count`.

        The objects are checkpointed when needed, and restored in place after a resume. Each has
        state_dict() and load_state_dict(), or is a dict of values and such objects.
        """
        counts = [it for it in (count_among(count, objects), self.max_epochs) if it is not None]
        return self._count_epochs(min(counts, default=1 if self.max_progress is None else None))

    def _count_epochs(self, last: int | None) -> Iterator[int]:
        for epoch in itertools.islice(itertools.count(1), last):
            self._passes = epoch
            yield epoch
            if self._lacks_progress and self._progress == 0:
                raise ValueError(f"no report has {self._progress_name}; report it with the metric")
            if self.max_progress is not None and self._progress >= self.max_progress:
                return

    def report(
        self,
        metrics: Mapping[str, Any] | None = None,
        /,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        **more: Any,
    ) -> None:
        """A report that has the sweep's metric is an epoch. The ranks' values are averaged.

        Outside epochs(), it raises to end a trial that was stopped. `checkpoint` is a file or
        directory that the code has just saved under `dir`.
        """
        numbers = numbers_in({**(metrics or {}), **more})
        self._report(numbers, checkpoint, None, self._before_own_report(numbers, checkpoint))

    def note(self, /, **values: Any) -> None:
        """Records values that are not metrics. Each is a column note_<name> of trials.csv."""
        print("note:", *(f"{name}={value!r}" for name, value in values.items()))

    def skip(self, reason: str = "") -> NoReturn:
        """Ends a trial whose parameters cannot be trained. Another trial takes its place.

        It is `stopped` and has no score, and the searcher avoids such parameters.
        """
        print("skipped:", reason)
        raise SystemExit(0)

    def heartbeat(self) -> None:
        """A sign of life, for a long stretch without reports or output."""

    @property
    def should_checkpoint(self) -> bool:
        """Whether code that saves its own checkpoints should save one, and report it."""
        return False

    @property
    def resume_from(self) -> Path | None:
        """The last checkpoint that the code reported, if the trial is to go on from it."""
        return None

    @property
    def _resumes_copy(self) -> bool:
        """Whether that checkpoint is another trial's, which PBT has copied."""
        path = self._resume_from
        return path is not None and not Path(path).resolve().is_relative_to(self.dir.resolve())

    def retune(self, *optimizers: Any) -> None:
        """Gives PyTorch optimizers, and their schedulers, the values that PBT has changed.

        Code that loads its own checkpoint calls it after that. A decayed learning rate keeps its
        decay. If nothing has changed, it does nothing.
        """

    def _before_own_report(
        self, numbers: dict[str, float], checkpoint: str | os.PathLike[str] | None
    ) -> Position:
        """For the user's own calls, and not for a callback's."""
        return NOWHERE

    def _is_row(self, numbers: Mapping[str, float]) -> bool:
        return self._metric in numbers if self._metric else bool(numbers)

    def _report(
        self,
        numbers: dict[str, float],
        checkpoint: str | os.PathLike[str] | None = None,
        save: Callable[[], str | None] | None = None,
        position: Position = NOWHERE,
    ) -> None:
        """`save` is called on every rank if the verdict calls for a checkpoint."""
        print("report:", *(f"{name}={value:.5g}" for name, value in numbers.items()))
        if self._counts_seconds:
            self._progress = time.monotonic() - self._began
        elif self._progress_name:
            self._lacks_progress = self._progress_name not in numbers
            self._progress = numbers.get(self._progress_name, self._progress)
        elif position.place in (UNKNOWN, IN_OWN_LENGTH):
            self._progress = position.progress or self._passes or self._progress + 1

    def _must_checkpoint(self) -> bool:
        """Whether a checkpoint cannot wait for the end of the epoch."""
        return False

    def _warn(self, text: str) -> None:
        print("warning:", text)
