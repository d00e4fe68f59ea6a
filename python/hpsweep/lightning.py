"""Runs a Lightning Trainer as a trial."""

from __future__ import annotations

import importlib
import math
import sys
import time
from typing import Any

from ._link import TrialOver
from ._retune import options_of, retuned
from ._trial import Trial, numbers_in

__all__ = ["Callback"]

_OLD_NAME, _NEW_NAME = "pytorch_lightning", "lightning.pytorch"


def _bases() -> tuple[Any, ...]:
    """A Trainer takes only its own package's callbacks, and both packages may be installed."""
    names = [name for name in (_NEW_NAME, _OLD_NAME) if name in sys.modules]
    try:
        return tuple(importlib.import_module(name).Callback for name in names or [_NEW_NAME])
    except ImportError:
        return (importlib.import_module(_OLD_NAME).Callback,)


class Callback(*_bases()):  # type: ignore[misc]
    """Reports what the module logs after each validation, stops when told to, and checkpoints.

    Pass `ckpt_path=trial.resume_from` to `fit`.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._options: list[Any] = []
        self._stored: dict[str, Any] | None = None
        self._validated = False
        self._reports = trial._epochs_at_start
        self._batches_to_check, self._batches_between, self._checked_at = 1, 1, time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"options": self._options, "reports": self._reports}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._stored = state_dict

    @staticmethod
    def _tunables(trainer: Any) -> list[Any]:
        return [*trainer.optimizers, *(it.scheduler for it in trainer.lr_scheduler_configs)]

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        if self._trial.resume_from and not trainer.ckpt_path:
            raise ValueError(
                "the trial has a checkpoint; pass ckpt_path=trial.resume_from to fit()"
            )
        self._options = [options_of(thing) for thing in self._tunables(trainer)]

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if not (self._stored and self._trial.resume_from):
            return
        for thing, old, new in zip(self._tunables(trainer), self._stored["options"], self._options):
            if old != new:
                thing.load_state_dict(retuned(thing.state_dict(), old, new))
        # A PBT copy keeps its own count of epochs, and Lightning has restored the donor's.
        if self._stored["reports"] == trainer.current_epoch:
            count = trainer.fit_loop.epoch_progress.current
            count.ready = count.started = count.processed = count.completed = self._reports

    def on_validation_batch_end(self, *arguments: Any, **more: Any) -> None:
        self._trial.heartbeat()

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_train_batch_end(self, trainer: Any, *arguments: Any) -> None:
        self._trial.heartbeat()
        self._batches_to_check -= 1
        if self._batches_to_check > 0 or trainer.is_last_batch:
            return
        # About four times a second, since the ranks must agree on the batch.
        now = time.monotonic()
        pace = self._batches_between * 0.25 / max(now - self._checked_at, 1e-6)
        between = math.ceil(min(pace, 2 * self._batches_between))
        wanted = trainer.is_global_zero and self._trial._must_checkpoint()
        wanted, self._batches_between = trainer.strategy.broadcast((wanted, between))
        self._batches_to_check, self._checked_at = self._batches_between, now
        if wanted:
            self._report(trainer, {}, self._save(trainer))

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if trainer.sanity_checking or trainer.state.fn != "fit":
            return
        # The last one waits for the epoch's training metrics.
        self._validated = trainer.is_last_batch
        if not self._validated:
            self._report_epoch(trainer)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        validated, self._validated = self._validated, False
        if validated or not (trainer.enable_validation and sum(trainer.num_val_batches)):
            self._report_epoch(trainer)

    def on_test_end(self, trainer: Any, module: Any) -> None:
        metrics = numbers_in(trainer.callback_metrics)
        metrics.pop(self._trial._metric, None)
        self._report(trainer, metrics)

    def _report_epoch(self, trainer: Any) -> None:
        metrics = numbers_in(trainer.callback_metrics)
        name = self._trial._metric
        if trainer.world_size > 1:
            mine = metrics.get(name, math.nan)
            first = trainer.strategy.broadcast(mine)
            if not math.isnan(first) and not math.isclose(mine, first, rel_tol=1e-5):
                self._trial._warn(
                    f"{name} differs between the trial's ranks, and only rank 0's counts; pass "
                    "sync_dist=True to self.log"
                )
        self._reports += 1
        self._report(trainer, metrics)

    def _save(self, trainer: Any) -> str:
        path = str(self._trial.dir / f"report{self._reports}-step{trainer.global_step}.ckpt")
        trainer.save_checkpoint(path)
        return path

    def _report(self, trainer: Any, metrics: dict[str, float], saved: str | None = None) -> None:
        """Collective. Rank 0 speaks to the launcher, and tells the others what follows."""

        def save() -> str:
            trainer.strategy.broadcast("save")
            return self._save(trainer)

        if trainer.is_global_zero:
            try:
                self._trial._report(metrics, saved, save)
                word = trainer.strategy.broadcast("go on")
            except TrialOver:
                word = trainer.strategy.broadcast("over")
        else:
            while (word := trainer.strategy.broadcast(None)) == "save":
                self._save(trainer)
        if word == "over":
            raise TrialOver
