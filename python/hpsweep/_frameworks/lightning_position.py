"""Where Lightning's fit loop stands, beyond what its own checkpoint says.

Lightning resumes with new random numbers, from the first batch of the data, and without the step of
a plateau scheduler. It has no hooks for mending that, so this file works on its loops.
"""

from __future__ import annotations

import importlib
import time
from typing import Any

from .._client.trial import Trial
from .callbacks import PERSISTENT_WORKERS, random_states, set_random_states

# Reading an epoch's batches again must not use up the job that is to train on the rest.
_MOST_SECONDS_TO_SKIP = 300


class Position:
    """One rank's, during one call of fit()."""

    def __init__(self, trial: Trial, trainer: Any) -> None:
        self._trial, self._trainer = trial, trainer
        self._fit_loop = trainer.fit_loop
        self._epoch_loop = trainer.fit_loop.epoch_loop
        self._states_at_first_batch: dict[str, Any] = {}
        self._to_resume: dict[str, Any] | None = None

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

    def state(self, within_epoch: bool) -> dict[str, Any]:
        trainer, results = self._trainer, self._epoch_loop._results.values()
        return {
            "random": random_states(self._generators()),
            "random_at_first_batch": self._states_at_first_batch if within_epoch else None,
            "metrics": {name: it.detach().cpu() for name, it in trainer.callback_metrics.items()},
            "epochs_since_reload": trainer.current_epoch
            - self._fit_loop._last_train_dl_reload_epoch,
            "loses_gradients": within_epoch and self._fit_loop._should_accumulate(),
            "loses_means": within_epoch and any(it.meta.on_epoch for it in results),
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Call it once Lightning has loaded the checkpoint, before the first epoch."""
        trainer, self._to_resume = self._trainer, state
        # Plateau schedulers and EarlyStopping read these.
        device = trainer.strategy.root_device
        trainer.callback_metrics.update({k: it.to(device) for k, it in state["metrics"].items()})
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
