"""Where Lightning's fit loop stands, beyond what its own checkpoint says.

Lightning resumes with new random numbers, from the first batch of the data, and without the step of
a plateau scheduler. It has no hooks for mending that, so this file works on its loops.
"""

from __future__ import annotations

import importlib
import math
import time
from typing import Any

from .._client.trial import Trial
from .callbacks import PERSISTENT_WORKERS, Ranks, random_states, set_random_states
from .course import Counts
from .unsaved_changes import Switches

# Reading an epoch's batches again must not use up the job that is to train on the rest.
_MOST_SECONDS_TO_SKIP = 300


def length_of(trainer: Any) -> tuple[float, bool]:
    """The Trainer's own length, and whether it counts steps rather than epochs."""
    if trainer.max_epochs <= 0 < trainer.max_steps:
        return trainer.max_steps, True
    # The share of an epoch is unknown if its data has no length.
    if math.isinf(trainer.num_training_batches) and trainer.val_check_batch != math.inf:
        return -1, True
    return trainer.max_epochs, False


def _add_to(tracker: Any, amount: int) -> None:
    for name in vars(tracker):
        setattr(tracker, name, getattr(tracker, name) + amount)


class Position:
    """One rank's, during one call of fit()."""

    def __init__(self, trial: Trial, trainer: Any) -> None:
        self._trial, self._trainer = trial, trainer
        self._fit_loop = trainer.fit_loop
        self._epoch_loop = trainer.fit_loop.epoch_loop
        self._states_at_first_batch: dict[str, Any] = {}
        self._to_resume: dict[str, Any] | None = None
        self._switches: Switches | None = None
        self._borrowed_metrics: dict[str, Any] = {}
        self._moved_to_batch = 0

    def _train_loaders(self) -> list[Any]:
        return list(self._fit_loop._combined_loader.flattened)

    def _generators(self) -> list[Any]:
        """Those that the data loaders were given."""
        torch = importlib.import_module("torch")
        owners = [
            it
            for loader in self._train_loaders()
            for it in (loader, getattr(loader, "sampler", None))
        ]
        found = [getattr(owner, "generator", None) for owner in owners]
        return [it for it in found if isinstance(it, torch.Generator)]

    def _has_had_last_batch(self) -> bool:
        return bool(self._epoch_loop._num_ready_batches_reached())

    def counts(self, within_epoch: bool) -> Counts:
        """Call it after a batch, or as training begins."""
        trainer, batches = self._trainer, self._epoch_loop.batch_progress.current.completed
        share = batches / trainer.num_training_batches if within_epoch else 0
        is_whole = within_epoch and self._has_had_last_batch()
        return Counts(trainer.current_epoch + (1 if is_whole else share), trainer.global_step)

    def is_at_end(self) -> bool:
        """Whether the batch that has just been trained on is the last of the Trainer's length."""
        trainer = self._trainer
        is_last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        has_last_step = 0 < trainer.max_steps <= trainer.global_step
        return has_last_step or (is_last_epoch and self._has_had_last_batch())

    def resumes_within_epoch(self) -> bool:
        return bool(self._to_resume and self._to_resume["random_at_first_batch"])

    def rewind(self, share: float) -> None:
        """A PBT copy keeps its own counts, and Lightning has restored the donor's."""
        assert self._to_resume
        trainer, loop = self._trainer, self._epoch_loop
        own = self.counts(self.resumes_within_epoch()).epochs * share
        epoch, batch = round(own), 0
        if not math.isinf(size := trainer.num_training_batches):
            epoch, batch = divmod(round(own * size), size)
        _add_to(self._fit_loop.epoch_progress.current, epoch - trainer.current_epoch)
        for tracker in (
            loop.batch_progress.total,
            loop.automatic_optimization.optim_progress.optimizer.step.total,
            loop.manual_optimization.optim_step_progress.total,
        ):
            _add_to(tracker, round(tracker.completed * share) - tracker.completed)
        self._moved_to_batch, state = batch, self._to_resume
        at_first_batch = state["random_at_first_batch"] or state["random"]
        self._to_resume = {**state, "random_at_first_batch": at_first_batch if batch else None}

    def own_metrics(self) -> dict[str, Any]:
        """Those that this rank has logged."""
        metrics = self._trainer.callback_metrics.items()
        return {name: it for name, it in metrics if it is not self._borrowed_metrics.get(name)}

    def state(self, within_epoch: bool) -> dict[str, Any]:
        assert self._switches
        trainer, results = self._trainer, self._epoch_loop._results.values()
        return {
            "random": random_states(self._generators()),
            "random_at_first_batch": self._states_at_first_batch if within_epoch else None,
            "metrics": {name: it.detach().cpu() for name, it in self.own_metrics().items()},
            "switches": self._switches.changed(),
            "epochs_since_reload": trainer.current_epoch
            - self._fit_loop._last_train_dl_reload_epoch,
            "loses_gradients": within_epoch and self._fit_loop._should_accumulate(),
            "loses_means": within_epoch and any(it.meta.on_epoch for it in results),
        }

    def warn_of_drift(self, ranks: Ranks) -> None:
        assert self._switches
        self._switches.warn_of_drift(self._trial, ranks)

    def resume(self, states: list[dict[str, Any]]) -> None:
        """Call it with all ranks' states once Lightning has loaded them, before the first epoch."""
        trainer = self._trainer
        is_new_rank = trainer.global_rank >= len(states)
        self._to_resume = state = states[0 if is_new_rank else trainer.global_rank]
        if state["random_at_first_batch"] and len(states) != trainer.world_size:
            raise ValueError(
                f"the checkpoint was taken within an epoch on {len(states)} devices, and the "
                f"Trainer has {trainer.world_size}; resume the trial on {len(states)}"
            )
        # Plateau schedulers and EarlyStopping read these.
        device = trainer.strategy.root_device
        metrics = {name: it.to(device) for name, it in state["metrics"].items()}
        trainer.callback_metrics.update(metrics)
        self._borrowed_metrics = metrics if is_new_rank else {}
        reloaded = trainer.current_epoch - state["epochs_since_reload"]
        self._fit_loop._last_train_dl_reload_epoch = reloaded
        if state["loses_gradients"]:
            self._trial._warn(
                "a trial resumed between two optimizer steps, without the gradients accumulated so "
                "far; make val_check_interval a multiple of accumulate_grad_batches"
            )
        if state["loses_means"]:
            self._trial._warn(
                "a trial resumed within an epoch, so what its training_step logs with "
                "on_epoch=True covers only the rest of that epoch"
            )

    def _forget_restart(self) -> None:
        """The checkpoint was taken between two batches, so Lightning has nothing to make up for."""
        for loop in (self._fit_loop, self._epoch_loop, self._epoch_loop.val_loop):
            loop._restarting = False
            if hasattr(loop, "on_iteration_done"):  # Since Lightning 2.5, with more such flags.
                loop.on_iteration_done()

    def before_epoch(self) -> None:
        if self._switches is None:  # Only now has every on_train_start frozen its layers.
            self._switches = Switches(self._trainer.lightning_module)
            self._switches.restore((self._to_resume or {}).get("switches", {}))
        if self._to_resume and not self._to_resume["random_at_first_batch"]:
            self._forget_restart()
            set_random_states(self._to_resume["random"], self._generators())

    def begin_batches(self, begin: Any, fetcher: Any) -> None:
        """`begin` is Lightning's own step, which makes the epoch's iterator."""
        state, self._to_resume = self._to_resume, None
        if state:
            self._warn_of_persistent_workers()
        if not (state and state["random_at_first_batch"]):
            self._states_at_first_batch = random_states(self._generators())
            begin(fetcher)
            return
        self._states_at_first_batch = state["random_at_first_batch"]
        if self._moved_to_batch:
            batches = self._epoch_loop.batch_progress
            batches.reset_on_run()
            _add_to(batches.current, self._moved_to_batch)
        if all(hasattr(loader, "load_state_dict") for loader in self._train_loaders()):
            begin(fetcher)  # Lightning has put such a loader where it was.
            self._forget_restart()
        else:
            self._forget_restart()
            set_random_states(self._states_at_first_batch, self._generators())
            begin(fetcher)
            self._skip_batches(fetcher)
        set_random_states(state["random"], self._generators())

    def _skip_batches(self, fetcher: Any) -> None:
        done = self._epoch_loop.batch_progress.current.completed
        fetcher.fetched -= done  # Lightning counts them as read.
        deadline = time.monotonic() + _MOST_SECONDS_TO_SKIP
        while done > 0 and time.monotonic() < deadline:
            batch: Any = next(fetcher)
            if hasattr(fetcher, "iterator_wrapper"):  # training_step takes the iterator itself.
                next(batch)
            done -= 1
            self._trial.heartbeat()
        fetcher.fetched += done
        if done:
            self._trial._warn(
                "a resumed trial trains on some batches twice and leaves others out, since reading "
                "up to its place in the epoch took too long; use torchdata's StatefulDataLoader"
            )

    def _warn_of_persistent_workers(self) -> None:
        validation = self._epoch_loop.val_loop._combined_loader
        loaders = [
            *self._train_loaders(),
            *(validation.flattened if validation is not None else ()),
        ]
        if any(getattr(loader, "persistent_workers", False) for loader in loaders):
            self._trial._warn(PERSISTENT_WORKERS)
