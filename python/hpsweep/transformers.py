"""Runs Hugging Face's Trainer as a trial."""

from __future__ import annotations

import importlib
import json
import numbers
import os
import shutil
from pathlib import Path
from typing import Any

from ._client.launched import LaunchedTrial
from ._client.trial import Trial
from ._frameworks.callbacks import PERSISTENT_WORKERS, Ranks, random_states, set_random_states
from ._state.retune import follow_cycles, options_of, retuned
from ._state.stateful import load_state

__all__ = ["Callback"]

_OUR_STATE, _TRAINER_STATE = "hpsweep.json", "trainer_state.json"


def _numbers(logs: dict[str, Any]) -> dict[str, float]:
    """The Trainer's `epoch` is left out, since the tables have a column of that name."""
    return {k: float(v) for k, v in logs.items() if isinstance(v, numbers.Real) and k != "epoch"}


def _draws_random_numbers(loader: Any) -> bool:
    """Whether making a batch does. Of a stream, only a batch taken from it could tell."""
    if isinstance(loader.dataset, importlib.import_module("torch.utils.data").IterableDataset):
        return True
    before = random_states([])
    loader.collate_fn([loader.dataset[0]])
    after = random_states([])
    set_random_states(before, [])
    same_torch = before["torch"].equal(after["torch"])
    return not same_torch or any(before[name] != after[name] for name in ("python", "numpy"))


class Callback(importlib.import_module("transformers").TrainerCallback):  # type: ignore[misc]
    """Reports each evaluation, stops when told to, and checkpoints.

    Pass `resume_from_checkpoint=trial.resume_from` to `train`.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._ranks = Ranks(trial, trial.rank, trial.world_size)
        self._reports = trial._epochs_at_start
        self._training = False
        self._first_step = 0
        self._unreported: dict[str, float] = {}
        self._save_is_ours = self._save_is_trainers = False
        self._options: dict[str, Any] | None = None
        self._stored: dict[str, Any] | None = None
        if checkpoint := trial.resume_from:
            self._stored = json.loads((checkpoint / _OUR_STATE).read_text())
            if self._stored and self._stored["reports"] not in (0, self._reports):
                self._rewind(checkpoint, self._reports / self._stored["reports"])

    def _rewind(self, checkpoint: Path, share: float) -> None:
        """A PBT copy keeps its own count of steps, and the Trainer would read the donor's."""
        copy = self._trial.dir / f"copy-rank{self._trial.rank}"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for file in checkpoint.iterdir():
            if file.name != _TRAINER_STATE:
                (copy / file.name).symlink_to(file)
        state = json.loads((checkpoint / _TRAINER_STATE).read_text())
        state.update(global_step=round(state["global_step"] * share), epoch=state["epoch"] * share)
        (copy / _TRAINER_STATE).write_text(json.dumps(state))
        assert isinstance(self._trial, LaunchedTrial)
        self._trial._resume_from = str(copy)
        self._trial._at_end.callback(shutil.rmtree, copy, ignore_errors=True)

    def on_init_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.world_size != self._trial.world_size:
            raise ValueError(
                f"the Trainer uses {args.world_size} of the trial's {self._trial.world_size} "
                "ranks; without GPUs, pass use_cpu=True to TrainingArguments"
            )
        args.restore_callback_states_from_checkpoint = True  # Such as early stopping's count.
        if given["optimizer"] is not None:
            self._options = options_of(given["optimizer"])

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.save_only_model or args.save_strategy == "best":
            raise ValueError(
                "hpsweep cannot checkpoint a Trainer that has save_only_model or "
                'save_strategy="best"; remove it, and set sweep.score = "best" instead'
            )
        if self._stored and state.global_step == 0:
            raise ValueError(
                "the trial has a checkpoint; call train(resume_from_checkpoint=trial.resume_from)"
            )
        self._training, self._first_step = True, state.global_step
        # Trials that share a directory would load each other's checkpoints.
        self._output_dir = args.output_dir
        if not Path(args.output_dir).resolve().is_relative_to(self._trial.dir.resolve()):
            args.output_dir = str(self._trial.dir)
        optimizer, scheduler = given["optimizer"], given["lr_scheduler"]
        self._options = self._options or self._options_from(args, optimizer)
        for group in self._options["param_groups"]:
            group.setdefault("initial_lr", group["lr"])
        if self._stored:
            self._retune(optimizer, scheduler, self._stored["options"], state.global_step)
            self._warn_of_differences(state, given["train_dataloader"])

    @staticmethod
    def _options_from(args: Any, optimizer: Any) -> dict[str, Any]:
        """As the Trainer made the optimizer, whose groups have by now been loaded."""
        count = len(optimizer.param_groups)
        decays = [args.weight_decay] + [0.0] * (count - 1)
        groups = [{**optimizer.defaults, "weight_decay": decay} for decay in decays]
        return {"param_groups": json.loads(json.dumps(groups, default=str))}

    def _retune(self, optimizer: Any, scheduler: Any, old: dict[str, Any], step: int) -> None:
        if old != self._options:
            load_state(optimizer, retuned(optimizer.state_dict(), old, self._options))
            follow_cycles([scheduler])
        if hasattr(scheduler, "base_lrs"):
            scheduler.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
            scheduler._last_lr = [group["lr"] for group in optimizer.param_groups]
        assert self._stored
        if hasattr(scheduler, "lr_lambdas") and step != self._stored["step"]:
            scheduler.last_epoch = step - 1  # The schedule goes by the copy's count too.
            scheduler.optimizer._opt_called = True  # Or PyTorch warns of the order of the steps.
            scheduler.step()

    def _warn_of_differences(self, state: Any, loader: Any) -> None:
        if getattr(loader, "base_dataloader", loader).persistent_workers:
            self._trial._warn(PERSISTENT_WORKERS)
        elif state.epoch % 1 and _draws_random_numbers(loader):
            self._trial._warn(
                "a trial resumed within an epoch, where the Trainer does not restore the random "
                "numbers that the data set or the collator draws; it differs from an unbroken one"
            )

    def on_substep_end(self, *arguments: Any, **given: Any) -> None:
        self._trial.heartbeat()

    on_prediction_step = on_substep_end

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._trial.heartbeat()
        # A resume from the last step of an epoch would leave out that epoch's evaluation.
        if state.epoch % 1 and self._ranks.must_checkpoint():
            self._ask_for_save(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not (control.should_evaluate or control.should_log) and self._ranks.must_checkpoint():
            self._ask_for_save(control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **given: Any) -> None:
        if "train_runtime" in logs:  # The summary of the whole training.
            self._end_training(args)
            self._report_aside(_numbers(logs))
        elif "loss" in logs:
            self._add(args, state, control, _numbers(logs))

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        if not self._training:
            self._report_aside(_numbers(metrics))
        elif state.global_step > self._first_step:  # Else it is that of eval_on_start.
            self._add(args, state, control, _numbers(metrics), is_evaluation=True)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        if not self._training:
            self._report_aside(_numbers(metrics))

    def _end_training(self, args: Any) -> None:
        self._training, args.output_dir = False, self._output_dir

    def _report_aside(self, metrics: dict[str, float]) -> None:
        """Outside the training, the sweep's metric counts only if the training never gave it."""
        metrics, self._unreported = {**self._unreported, **metrics}, {}
        if self._reports > 0:
            metrics.pop(self._trial._metric, None)
        if self._trial._metric or self._reports == 0:
            self._ranks.report(metrics)

    def _add(
        self, args: Any, state: Any, control: Any, metrics: Any, is_evaluation: bool = False
    ) -> None:
        """The Trainer saves only after the callbacks, so a report may have to wait for on_save."""
        self._unreported.update(metrics)
        name = self._trial._metric
        if not (name in metrics if name else is_evaluation):
            if is_evaluation and self._reports == 0:  # So that a misspelt metric is noticed.
                self._ranks.report(metrics)
            return
        self._reports += 1
        if self._ranks.should_checkpoint() or control.should_training_stop:
            self._ask_for_save(control)
        if not self._save_is_ours:
            self._report(None)

    def _ask_for_save(self, control: Any) -> None:
        if not self._save_is_ours:
            self._save_is_ours, self._save_is_trainers = True, control.should_save
        control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not self._save_is_ours:
            return
        self._save_is_ours = False
        self._ranks.all_gather(None)  # Each rank writes its own random state.
        path = self._trial.dir / f"hpsweep-report{self._reports}-step{state.global_step}"
        if state.is_world_process_zero:
            # hpsweep and the Trainer each delete their own checkpoints.
            take = shutil.copytree if self._save_is_trainers else os.rename
            shutil.rmtree(path, ignore_errors=True)  # From a run that was killed before its report.
            take(Path(args.output_dir, f"checkpoint-{state.global_step}"), path)
            ours = {"options": self._options, "reports": self._reports, "step": state.global_step}
            (path / _OUR_STATE).write_text(json.dumps(ours))
        self._report(str(path))

    def _report(self, checkpoint: str | None) -> None:
        metrics, self._unreported = self._unreported, {}
        self._ranks.report(metrics, checkpoint)
