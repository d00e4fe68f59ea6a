"""What a trial's function is given."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn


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
    launcher, as under a debugger: it then prints its reports, and stores nothing.
    """

    def __init__(
        self,
        params: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        *,
        seed: int = 0,
        device: str = "cpu",
        dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.params: dict[str, Any] = dict(params or {})
        self.id = 0
        self.seed = seed
        self.max_epochs = epochs
        self.device = device
        self.rank = self.local_rank = 0
        self.world_size = self.local_world_size = self.num_nodes = 1
        self._dir = dir
        self._metric, self._combine = "", "mean"
        self._needs_same_ranks: bool | None = None  # Of the checkpoints that a callback saves.
        self._epochs_at_start = 0

    @property
    def dir(self) -> Path:
        """A directory for this trial's own files. It is made when first asked for."""
        if self._dir is None:
            import tempfile

            self._dir = tempfile.mkdtemp(prefix="hpsweep-trial-")
        os.makedirs(self._dir, exist_ok=True)
        return Path(self._dir)

    def epochs(self, **objects: Any) -> Iterator[int]:
        """The epochs to train, from 1. It ends when the trial is told to.

        The objects are checkpointed when needed, and restored in place after a resume. Each has
        state_dict() and load_state_dict(), or is a dict of values and such objects.
        """
        return iter(range(1, (self.max_epochs or 1) + 1))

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
        self._before_own_report(numbers, checkpoint)
        self._report(numbers, checkpoint)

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

    def retune(self, *optimizers: Any) -> None:
        """Gives PyTorch optimizers, and their schedulers, the values that PBT has changed.

        Code that loads its own checkpoint calls it after that. A decayed learning rate keeps its
        decay. If nothing has changed, it does nothing.
        """

    def _before_own_report(
        self, numbers: dict[str, float], checkpoint: str | os.PathLike[str] | None
    ) -> None:
        """For the user's own calls, and not for a callback's."""

    def _report(
        self,
        numbers: dict[str, float],
        checkpoint: str | os.PathLike[str] | None = None,
        save: Callable[[], str | None] | None = None,
    ) -> None:
        """`save` is called on every rank if the verdict calls for a checkpoint."""
        print("report:", *(f"{name}={value:.5g}" for name, value in numbers.items()))

    def _must_checkpoint(self) -> bool:
        """Whether a checkpoint cannot wait for the end of the epoch."""
        return False

    def _warn(self, text: str) -> None:
        print("warning:", text)
