"""Runs a Lightning Trainer as a trial."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._client.launched import LaunchedTrial
from ._client.trial import Trial, numbers_in
from ._frameworks import lightning_files
from ._frameworks.callbacks import ProcessesOfOneRank, Ranks, Wrappers
from ._frameworks.course import Counts, Course
from ._frameworks.lightning_devices import start_processes_on_demand
from ._frameworks.lightning_position import Position, length_of
from ._frameworks.retuning import retune
from ._frameworks.unsaved_changes import Optimization
from ._state.retune import options_of

__all__ = ["Callback"]

_OLD_NAME, _NEW_NAME = "pytorch_lightning", "lightning.pytorch"


def _packages() -> list[Any]:
    """A Trainer takes only its own package's callbacks, and both packages may be installed."""
    names = [name for name in (_NEW_NAME, _OLD_NAME) if name in sys.modules]
    try:
        return [importlib.import_module(name) for name in names or [_NEW_NAME]]
    except ImportError:
        return [importlib.import_module(_OLD_NAME)]


def _tunables(trainer: Any) -> list[Any]:
    return [*trainer.optimizers, *(config.scheduler for config in trainer.lr_scheduler_configs)]


def _is_sharded(trainer: Any) -> bool:
    """Such a strategy loads a checkpoint only once it has cut up the model."""
    return bool(trainer.strategy.restore_checkpoint_after_setup)


def _optimizations(trainer: Any) -> Iterator[Optimization]:
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    for optimizer in trainer.optimizers:
        own = [scheduler for scheduler in schedulers if scheduler.optimizer is optimizer]
        yield Optimization(trainer.lightning_module, optimizer, own, _is_sharded(trainer))


class Callback(*(package.Callback for package in _packages())):  # type: ignore[misc]
    """Reports what the module logs after each validation, stops when told to, and checkpoints.

    Pass `ckpt_path=trial.resume_from` to `fit`.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._options: list[Any] = []
        self._stored: dict[str, Any] | None = None
        self._while_saving: dict[str, Any] = {}  # Left out of the trainer's own checkpoints.
        self._validated = self._within_epoch = False
        self._reports = trial._epochs_at_start
        self._course = Course.of(trial)
        self._progress: float | None = None  # Of the latest report.
        self._wrappers = Wrappers()
        if isinstance(trial, LaunchedTrial) and trial.world_size == 1:
            for package in _packages():
                start_processes_on_demand(trial, package)

    def state_dict(self) -> dict[str, Any]:
        counts = {"reports": self._reports, "progress": self._progress}
        return {"options": self._options, **counts, **self._while_saving}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._stored = state_dict

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if self._while_saving and not self._within_epoch:
            checkpoint["epoch"] -= 1  # The one that has just ended, as in ModelCheckpoint's files.

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        trial = self._trial
        kind = ProcessesOfOneRank if trial.world_size == 1 else Ranks
        self._ranks = kind(trial, trainer.global_rank, trainer.world_size)
        lightning_files.allow_trial_as_hyperparameter(trial, trainer, module)
        if stage != "fit":
            return
        if trial.world_size not in (1, devices := trainer.num_devices * trainer.num_nodes):
            raise ValueError(
                f"the trial has {trial.world_size} ranks, and the Trainer is set up for {devices}; "
                "pass it devices=trial.local_world_size and num_nodes=trial.num_nodes"
            )

        # A trial that is resumed after its last epoch gets to no later hook.
        self._course.begin(
            trainer.max_epochs, False, Counts(trainer.current_epoch, trainer.global_step)
        )

        # Not in on_fit_start, where a callback for fine-tuning puts back the checkpoint's groups.
        def make_optimizers(make: Any, trainer: Any) -> None:
            make(trainer)
            self._options = [options_of(thing) for thing in _tunables(trainer)]

        self._wrappers.wrap(trainer.strategy, "setup", make_optimizers)
        if trial.resume_from:
            self._prepare_load(trainer, trial.resume_from)
        # Lightning's own answer to SIGTERM is to exit without a checkpoint. The launcher gets the
        # signal too, and has the trial save and pause.
        if isinstance(trial, LaunchedTrial):
            connector = trainer._signal_connector
            self._wrappers.wrap(connector, "register_signal_handlers", lambda _: None)

    def _prepare_load(self, trainer: Any, path: Path) -> None:
        def load_optimizers(load: Any, *arguments: Any, **more: Any) -> Any:
            if _is_sharded(trainer):
                self._stored = lightning_files.read_callback_state(path, self.state_key)
            stored = (self._stored or {}).get("optimizers", ())
            with contextlib.ExitStack() as stack:
                for optimization, facts in zip(_optimizations(trainer), stored):
                    stack.enter_context(optimization.loading(facts))
                return load(*arguments, **more)

        method = "load_checkpoint" if _is_sharded(trainer) else "load_optimizer_state_dict"
        self._wrappers.wrap(trainer.strategy, method, load_optimizers)

    def on_fit_end(self, *arguments: Any) -> None:
        self._wrappers.close()

    on_exception = on_fit_end

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if self._trial.resume_from and not trainer.ckpt_path:
            raise ValueError(
                "the trial has a checkpoint; pass ckpt_path=trial.resume_from to fit()"
            )
        self._position = position = Position(self._trial, trainer)

        def begin_epoch(begin: Any) -> None:
            position.before_epoch()
            begin()

        # Every hook comes before the plateau schedulers and the module's own end of the epoch. A
        # checkpoint taken in a hook would lack both.
        def end_batch(end: Any, *arguments: Any) -> None:
            self._course.advance(position.counts(within_epoch=True))
            self._stop_if_done(trainer)
            end(*arguments)
            self._after_batch(trainer)

        # The score is that of the model that the training leaves, whatever the interval.
        def should_validate(should: Any, *arguments: Any) -> bool:
            is_last = position.is_at_end() or self._course.must_stop(trainer.callback_metrics)
            return bool(should(*arguments) or (is_last and trainer.enable_validation))

        def end_epoch(end: Any) -> None:
            end()
            self._after_epoch(trainer)

        loop = trainer.fit_loop
        self._wrappers.wrap(loop, "on_advance_start", begin_epoch)
        self._wrappers.wrap(loop, "on_advance_end", end_epoch)
        self._wrappers.wrap(loop.epoch_loop, "on_run_start", position.begin_batches)
        self._wrappers.wrap(loop.epoch_loop, "on_advance_end", end_batch)
        self._wrappers.wrap(loop.epoch_loop, "_should_check_val_fx", should_validate)
        stored, self._stored = self._stored, None
        if stored and self._trial.resume_from:
            self._resume(trainer, stored)
        self._course.begin(*length_of(trainer), position.counts(position.resumes_within_epoch()))
        self._stop_if_done(trainer)

    def _stop_if_done(self, trainer: Any) -> None:
        if self._course.must_stop(trainer.callback_metrics):
            trainer.should_stop = True

    def _resume(self, trainer: Any, stored: dict[str, Any]) -> None:
        retune(_tunables(trainer), stored["options"], self._options)
        self._progress = stored.get("progress")
        if not (positions := stored.get("positions")):
            return
        self._position.resume(positions)
        if self._trial._resumes_copy and (share := self._course.share_of(stored)) != 1:
            self._position.rewind(share)
            self._progress = self._progress and self._trial.progress

    def on_validation_batch_end(self, *arguments: Any, **more: Any) -> None:
        self._trial.heartbeat()

    on_train_batch_end = on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._validated = not trainer.sanity_checking and trainer.state.fn == "fit"
        if trainer.state.fn == "validate":
            self.on_test_end(trainer, module)

    def on_test_end(self, trainer: Any, module: Any) -> None:
        metrics = self._ranks.completed(numbers_in(trainer.callback_metrics))
        self._ranks.report(*self._course.aside(metrics))

    def _after_batch(self, trainer: Any) -> None:
        if trainer.fit_loop.epoch_loop.done:  # The report waits for the epoch's training metrics.
            return
        self._within_epoch = True
        if self._validated:
            self._report_epoch(trainer)
        elif not trainer.fit_loop._should_accumulate() and self._ranks.must_checkpoint():
            self._ranks.report({}, saved=self._save(trainer))

    def _after_epoch(self, trainer: Any) -> None:
        self._within_epoch = False
        if self._validated or not (trainer.enable_validation and sum(trainer.num_val_batches)):
            self._report_epoch(trainer)

    def _report_epoch(self, trainer: Any) -> None:
        metrics, position = self._course.in_training(numbers_in(self._position.own_metrics()))
        self._progress = self._course.progress_of(metrics, position)
        if not _is_sharded(trainer):
            self._position.warn_of_drift(self._ranks)
        self._validated = False
        self._reports += 1
        # The launcher cannot know that this is the last epoch, whose weights may have to be kept.
        at_end = (
            trainer.max_epochs == trainer.current_epoch or trainer.max_steps == trainer.global_step
        )
        if (trainer.should_stop or at_end) and not self._course.is_at_limit(
            trainer.callback_metrics
        ):
            self._ranks.report(metrics, position, self._save(trainer))
        else:
            self._ranks.report(metrics, position, save=lambda: self._save(trainer))
        self._stop_if_done(trainer)

    def _save(self, trainer: Any) -> str | None:
        """Returns the path on those ranks that have written to it."""
        path = self._trial.dir / f"hpsweep-report{self._reports}-step{trainer.global_step}.ckpt"
        with contextlib.ExitStack() as stack:
            stack.callback(self._while_saving.clear)
            self._while_saving.update(
                positions=self._ranks.all_gather(self._position.state(self._within_epoch)),
                optimizers=[
                    stack.enter_context(it.saving(self._ranks)) for it in _optimizations(trainer)
                ],
            )
            lightning_files.write(trainer, path)
        # A place within an epoch counts the batches of one rank.
        is_bound = self._within_epoch or not lightning_files.can_be_cut_anew(path)
        self._trial._needs_same_ranks = is_bound
        return str(path) if trainer.is_global_zero or path.is_dir() else None
