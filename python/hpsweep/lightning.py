"""Runs a Lightning Trainer as a trial."""

from __future__ import annotations

import functools
import importlib
import math
import sys
from typing import Any

from ._client.launched import LaunchedTrial
from ._client.trial import Trial, numbers_in
from ._frameworks.callbacks import Ranks
from ._frameworks.lightning_devices import start_processes_on_demand
from ._frameworks.lightning_position import Position
from ._state.retune import follow_cycles, options_of, retuned
from ._state.stateful import load_state

__all__ = ["Callback"]

_OLD_NAME, _NEW_NAME = "pytorch_lightning", "lightning.pytorch"


def _packages() -> list[Any]:
    """A Trainer takes only its own package's callbacks, and both packages may be installed."""
    names = [name for name in (_NEW_NAME, _OLD_NAME) if name in sys.modules]
    try:
        return [importlib.import_module(name) for name in names or [_NEW_NAME]]
    except ImportError:
        return [importlib.import_module(_OLD_NAME)]


class Callback(*(package.Callback for package in _packages())):  # type: ignore[misc]
    """Reports what the module logs after each validation, stops when told to, and checkpoints.

    Pass `ckpt_path=trial.resume_from` to `fit`.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._options: list[Any] = []
        self._stored: dict[str, Any] | None = None
        self._positions: list[Any] | None = None  # By rank, while this callback saves.
        self._validated = self._within_epoch = False
        self._reports = trial._epochs_at_start
        self._wrapped: list[tuple[Any, str]] = []
        if isinstance(trial, LaunchedTrial) and trial.world_size == 1:
            for package in _packages():
                environments = importlib.import_module(f"{package.__name__}.plugins.environments")
                start_processes_on_demand(trial, environments.TorchElasticEnvironment)

    def state_dict(self) -> dict[str, Any]:
        return {"options": self._options, "reports": self._reports, "positions": self._positions}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._stored = state_dict

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if self._positions and not self._within_epoch:
            checkpoint["epoch"] -= (
                1  # The epoch that has just ended, as in ModelCheckpoint's files.
            )

    @staticmethod
    def _tunables(trainer: Any) -> list[Any]:
        return [*trainer.optimizers, *(it.scheduler for it in trainer.lr_scheduler_configs)]

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        self._ranks = Ranks(self._trial, trainer.global_rank, trainer.world_size)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        if self._trial.resume_from and not trainer.ckpt_path:
            raise ValueError(
                "the trial has a checkpoint; pass ckpt_path=trial.resume_from to fit()"
            )
        self._options = [options_of(thing) for thing in self._tunables(trainer)]
        # Lightning's own answer to SIGTERM is to exit without a checkpoint. The launcher gets the
        # signal too, and has the trial save and pause.
        if isinstance(self._trial, LaunchedTrial):
            self._wrap(trainer._signal_connector, "register_signal_handlers", lambda _: None)

    def _wrap(self, owner: Any, name: str, wrapper: Any) -> None:
        setattr(owner, name, functools.partial(wrapper, getattr(owner, name)))
        self._wrapped.append((owner, name))

    def on_fit_end(self, *arguments: Any) -> None:
        while self._wrapped:
            delattr(*self._wrapped.pop())

    on_exception = on_fit_end

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._position = position = Position(self._trial, trainer)

        def begin_epoch(begin: Any) -> None:
            position.before_epoch()
            begin()

        # Every hook comes before the plateau schedulers and the module's own end of the epoch. A
        # checkpoint taken in a hook would lack both.
        def end_batch(end: Any, *arguments: Any) -> None:
            end(*arguments)
            self._after_batch(trainer)

        def end_epoch(end: Any) -> None:
            end()
            self._after_epoch(trainer)

        loop = trainer.fit_loop
        self._wrap(loop, "on_advance_start", begin_epoch)
        self._wrap(loop, "on_advance_end", end_epoch)
        self._wrap(loop.epoch_loop, "on_run_start", position.begin_batches)
        self._wrap(loop.epoch_loop, "on_advance_end", end_batch)
        stored, self._stored = self._stored, None
        if stored and self._trial.resume_from:
            self._resume(trainer, stored)

    def _resume(self, trainer: Any, stored: dict[str, Any]) -> None:
        for thing, old, new in zip(self._tunables(trainer), stored["options"], self._options):
            if old != new:
                load_state(thing, retuned(thing.state_dict(), old, new))
        if stored["options"] != self._options:
            follow_cycles(self._tunables(trainer))
        # A PBT copy keeps its own count of epochs, and Lightning has restored the donor's.
        if stored["reports"] == trainer.current_epoch:
            count = trainer.fit_loop.epoch_progress.current
            ahead = self._reports - count.completed
            for name in ("ready", "started", "processed", "completed"):
                setattr(count, name, getattr(count, name) + ahead)
        if positions := stored.get("positions"):
            self._position.resume(positions[trainer.global_rank % len(positions)])

    def on_validation_batch_end(self, *arguments: Any, **more: Any) -> None:
        self._trial.heartbeat()

    on_train_batch_end = on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._validated = not trainer.sanity_checking and trainer.state.fn == "fit"

    def on_test_end(self, trainer: Any, module: Any) -> None:
        metrics = numbers_in(trainer.callback_metrics)
        metrics.pop(self._trial._metric, None)
        self._ranks.report(metrics)

    def _after_batch(self, trainer: Any) -> None:
        if trainer.fit_loop.epoch_loop.done:  # The report waits for the epoch's training metrics.
            return
        self._within_epoch = True
        if self._validated:
            self._report_epoch(trainer)
        elif not trainer.fit_loop._should_accumulate() and self._ranks.must_checkpoint():
            self._ranks.report({}, self._save(trainer))

    def _after_epoch(self, trainer: Any) -> None:
        self._within_epoch = False
        if self._validated or not (trainer.enable_validation and sum(trainer.num_val_batches)):
            self._report_epoch(trainer)

    def _report_epoch(self, trainer: Any) -> None:
        metrics = numbers_in(trainer.callback_metrics)
        name = self._trial._metric
        mine = metrics.get(name, math.nan)
        first = self._ranks.broadcast(mine)
        if not math.isnan(first) and not math.isclose(mine, first, rel_tol=1e-5):
            self._trial._warn(
                f"{name} differs between the trial's ranks, and only rank 0's counts; pass "
                "sync_dist=True to self.log"
            )
        self._validated = False
        self._reports += 1
        # The launcher cannot know that this is the last epoch, whose weights may have to be kept.
        at_limit = (
            trainer.max_epochs == trainer.current_epoch or trainer.max_steps == trainer.global_step
        )
        if (trainer.should_stop or at_limit) and self._reports != self._trial.max_epochs:
            self._ranks.report(metrics, self._save(trainer))
        else:
            self._ranks.report(metrics, save=lambda: self._save(trainer))

    def _save(self, trainer: Any) -> str:
        path = str(
            self._trial.dir / f"hpsweep-report{self._reports}-step{trainer.global_step}.ckpt"
        )
        self._positions = self._ranks.all_gather(self._position.state(self._within_epoch))
        trainer.save_checkpoint(path)
        self._positions = None
        return path
