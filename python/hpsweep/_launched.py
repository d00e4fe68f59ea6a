"""The Trial that the launcher stands behind."""

from __future__ import annotations

import contextlib
import gc
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ._callbacks import PERSISTENT_WORKERS
from ._link import Link, TrialOver
from ._objects import Objects
from ._seeding import seed_all
from ._trial import Trial, numbers_in


def _has_persistent_workers() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    loaders = sys.modules.get("torch.utils.data.dataloader")
    if not (loaders and multiprocessing and multiprocessing.active_children()):
        return False
    kind = loaders._MultiProcessingDataLoaderIter
    return any(type(it) is kind and it._persistent_workers for it in gc.get_objects())


class LaunchedTrial(Trial):
    _is_launched = True

    def __init__(
        self, link: Link, fields: list[str], fail: Callable[[BaseException], NoReturn]
    ) -> None:
        params, metric, self.cwd, epochs_done = fields[:4]
        rest = iter(fields[4:])
        told, self.variables = (
            {next(rest): next(rest) for _ in range(int(next(rest)))} for _ in range(2)
        )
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
        self._resume_from = told.get("resume_from")
        self._link, self._fail = link, fail
        self._process = os.getpid()
        self._objects = Objects({})
        self._in_loop = self._broke_out = self._may_save = False
        self._beat_at = 0.0
        self._at_end = contextlib.ExitStack()

    def _guarded(self, step: Callable[[], str | None]) -> Callable[[], str | None]:
        """The rank is in the middle of an exchange, so the trial's code cannot go on."""

        def run() -> str | None:
            try:
                return step()
            except Exception as error:
                self._fail(error)

        return run

    def _ask(self, *fields: object, save: Callable[[], str] | None = None) -> tuple[int, int]:
        if os.getpid() != self._process:
            raise RuntimeError("a trial can be used only in the process that it was given to")
        serving = {
            "save": self._guarded(lambda: self._objects.save(self._link.write_array)),
            "load": self._guarded(lambda: self._objects.load(self._link.read_array)),
            "save-own": self._guarded(save or str),
        }
        if self._broke_out:
            self._broke_out = self._in_loop = False
            self._link.ask("leave", serving=serving)
        return self._link.ask(*fields, serving=serving) if fields else (0, 0)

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
            epoch, seed = self._ask("next")
            seed_all(seed)
            if epoch == 0:
                self._in_loop = False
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
        self._ask(
            "report",
            len(numbers),
            *itertools.chain.from_iterable(numbers.items()),
            "" if checkpoint is None else os.path.abspath(checkpoint),
            *map(int, (last, self._may_save, save is not None)),
            save=save,
        )

    def heartbeat(self) -> None:
        now = time.monotonic()
        if now - self._beat_at > 0.05 and os.getpid() == self._process:
            self._beat_at = now
            self._link.send("beat")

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
        self._link.send("warn", text)

    def run(self, function: Callable[[Trial], Any]) -> None:
        try:
            try:
                result = function(self)
            except SystemExit as exiting:
                if exiting.code not in (0, None):
                    raise
                result = None
            self._broke_out = self._in_loop
            self._ask()
            is_number = isinstance(result, (int, float)) or getattr(result, "ndim", None) == 0
            if is_number and self._metric:
                result = {self._metric: result}
            if isinstance(result, Mapping):
                self._report(numbers_in(result), last=True)
        except TrialOver:
            pass
        finally:
            self._objects = Objects({})
            self._at_end.close()
