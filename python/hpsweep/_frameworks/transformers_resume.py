"""What a resume of Hugging Face's Trainer needs, beyond what the Trainer loads by itself."""

from __future__ import annotations

import importlib
import json
import shutil
from pathlib import Path
from typing import Any

from .._client.launched import LaunchedTrial
from .._state.arrays import is_instance
from .._state.retune import options_of
from .callbacks import PERSISTENT_WORKERS, random_states, set_random_states
from .course import Course
from .retuning import retune
from .transformers_best import LATEST
from .unsaved_changes import Optimization

OUR_STATE, _TRAINER_STATE = "hpsweep.json", "trainer_state.json"


def fsdp_settings() -> Any:
    """Accelerate's, whether they come from the Trainer's arguments or from the environment."""
    state = importlib.import_module("accelerate.state").AcceleratorState()
    return getattr(state, "fsdp_plugin", None)


def _unwrapped(optimizer: Any) -> Any:
    while is_instance(optimizer, "accelerate.optimizer", "AcceleratedOptimizer"):
        optimizer = optimizer.optimizer
    return optimizer


def optimization_of(model: Any, optimizer: Any, scheduler: Any) -> Optimization:
    return Optimization(model, _unwrapped(optimizer), [scheduler], bool(fsdp_settings()))


def first_options(optimizer: Any, scheduler: Any) -> dict[str, Any]:
    """Call it before the two are loaded or used. The keys are those of OUR_STATE."""
    return {"options": _before_warm_up(options_of(optimizer)), "schedule": options_of(scheduler)}


def _before_warm_up(options: Any) -> Any:
    for group in options["param_groups"]:
        group["lr"] = group.setdefault("initial_lr", group["lr"])
    return options


def _draws_random_numbers(loader: Any) -> bool:
    """Whether making a batch does. Of a stream, only a batch taken from it could tell."""
    if isinstance(loader.dataset, importlib.import_module("torch.utils.data").IterableDataset):
        return True
    before = random_states([])
    loader.collate_fn([loader.dataset[0]])
    after = random_states([])
    set_random_states(before, [])
    return any(state != after[name] for name, state in before.items())


class Resume:
    """Make it before the trial's code reads trial.resume_from, which it may replace."""

    def __init__(self, trial: LaunchedTrial, checkpoint: Path) -> None:
        self._trial = trial
        if (checkpoint / LATEST).is_dir():
            checkpoint = checkpoint / LATEST
            trial._resume_from = str(checkpoint)
        self.checkpoint = checkpoint
        self._stored = json.loads((checkpoint / OUR_STATE).read_text())
        self._is_copy = trial._resumes_copy
        self._options: dict[str, Any] | None = None
        if self._is_copy:
            self._rewind(checkpoint, Course.of(trial).share_of(self._stored))

    @property
    def best(self) -> dict[str, Any] | None:
        return None if self._is_copy else self._stored.get("best")

    @property
    def switches(self) -> dict[str, bool]:
        return dict(self._stored.get("switches", {}))

    def _rewind(self, checkpoint: Path, share: float) -> None:
        """A PBT copy keeps its own counts, and the Trainer would read the donor's.

        Nor does it get the donor's best model, which the donor may delete.
        """
        copy = self._trial.dir / f"copy-rank{self._trial.rank}"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for file in checkpoint.iterdir():
            if file.name != _TRAINER_STATE:
                (copy / file.name).symlink_to(file)
        state = json.loads((checkpoint / _TRAINER_STATE).read_text())
        state["epoch"] *= share
        for name in state.keys() & {"global_step", "num_input_tokens_seen"}:
            state[name] = round(state[name] * share)
        for name in state.keys() & {"best_metric", "best_global_step", "best_model_checkpoint"}:
            state[name] = None
        (copy / _TRAINER_STATE).write_text(json.dumps(state))
        self._trial._resume_from = str(copy)
        self._trial._at_end.callback(shutil.rmtree, copy, ignore_errors=True)

    def load_optimizer(self, load: Any, trainer: Any, checkpoint: Any) -> None:
        """`load` is the Trainer's own method, which loads the scheduler too."""
        if checkpoint is None or trainer.is_deepspeed_enabled:  # DeepSpeed has loaded it already.
            load(trainer, checkpoint)
            return
        self._options = first_options(trainer.optimizer, trainer.lr_scheduler)
        optimization = optimization_of(trainer.model, trainer.optimizer, trainer.lr_scheduler)
        with optimization.loading(self._stored.get("optimizer", {})):
            if is_instance(trainer.model, "torch.distributed.fsdp", "FullyShardedDataParallel"):
                # Accelerate reads only the state that the optimizer already has, which is none.
                loaders = importlib.import_module("torch.distributed.checkpoint.state_dict")
                loaders._init_optim_state(_unwrapped(trainer.optimizer))
            load(trainer, checkpoint)

    def retune(self, optimizer: Any, scheduler: Any, step: int) -> dict[str, Any]:
        """Call it after the load. Returns this run's first_options()."""
        stored, new = self._stored, self._options
        old = {"options": _before_warm_up(stored["options"]), "schedule": stored.get("schedule")}
        if new is None and self._is_copy:
            raise ValueError(
                "hpsweep cannot give PBT's new values to an optimizer that DeepSpeed or your own "
                "_load_optimizer_and_scheduler loads; let the Trainer load it"
            )
        # A checkpoint without "schedule" has the Trainer's defaults for each group's options.
        if new and (self._is_copy or "schedule" in stored):
            retune([_unwrapped(optimizer), scheduler], list(old.values()), list(new.values()))
        if hasattr(scheduler, "lr_lambdas") and step != self._stored["step"]:
            scheduler.last_epoch = step - 1  # The schedule goes by the copy's count too.
            scheduler.optimizer._opt_called = True  # Or PyTorch warns of the order of the steps.
            scheduler.step()
        return new or old

    def warn_of_differences(self, state: Any, loader: Any) -> None:
        if getattr(loader, "base_dataloader", loader).persistent_workers:
            self._trial._warn(PERSISTENT_WORKERS)
        elif state.epoch % 1 and _draws_random_numbers(loader):
            self._trial._warn(
                "a trial resumed within an epoch, where the Trainer does not restore the random "
                "numbers that the data set or the collator draws; it differs from an unbroken one"
            )
