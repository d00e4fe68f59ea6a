"""Runs Hugging Face's Trainer as a trial."""

from __future__ import annotations

import contextlib
import importlib
import json
import numbers
import os
import shutil
from pathlib import Path
from typing import Any

from ._client.launched import LaunchedTrial
from ._client.report_places import BEFORE_TRAINING
from ._client.trial import NOWHERE, Position, Trial
from ._frameworks.callbacks import Ranks, Wrappers
from ._frameworks.course import TOKENS, Counts, Course
from ._frameworks.transformers_best import BestModel, is_best
from ._frameworks.transformers_resume import (
    OUR_STATE,
    Resume,
    first_options,
    fsdp_settings,
    optimization_of,
)
from ._frameworks.unsaved_changes import Switches

__all__ = ["Callback"]

_transformers = importlib.import_module("transformers")

# The Trainer measures these on each rank. None is a placeholder, of which the launcher would warn.
_MEASURED = ("_runtime", "_per_second", "_preparation_time", "_delta", "train_loss")


def _numbers(logs: dict[str, Any]) -> dict[str, float]:
    """The Trainer's `epoch` is left out, since the tables have a column of that name."""
    return {k: float(v) for k, v in logs.items() if isinstance(v, numbers.Real) and k != "epoch"}


def _counts(state: Any) -> Counts:
    return Counts(state.epoch or 0, state.global_step, state.num_input_tokens_seen)


def _refuse_idle_gpus(trial: Trial, args: Any, model: Any) -> None:
    """Under a launcher the Trainer takes one GPU, unless the model is spread over several."""
    own = importlib.import_module("torch").cuda.device_count() // trial.local_world_size
    used = max(args.n_gpu, len({it.device for it in model.parameters() if it.is_cuda}))
    if isinstance(trial, LaunchedTrial) and used == 1 < own:
        raise ValueError(
            f"the Trainer uses one of each rank's {own} GPUs; set trial.gpus_per_rank = 1 and "
            f"trial.ranks = {own * trial.world_size}, or give the model a device_map"
        )


class Callback(_transformers.TrainerCallback):  # type: ignore[name-defined]
    """Reports each evaluation, stops when told to, and checkpoints.

    Pass `resume_from_checkpoint=trial.resume_from` to `train`.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._ranks = Ranks(trial, trial.rank, trial.world_size)
        self._reports = trial._epochs_at_start
        self._training = False
        self._first_step = 0
        self._course, self._best = Course.of(trial), BestModel()
        self._unreported: dict[str, float] = {}
        self._position = NOWHERE  # Of those metrics, once they are an epoch's.
        self._progress: float | None = None  # Of the latest epoch.
        self._latest: Path | None = None  # The latest checkpoint.
        self._logged: set[str] = set()  # The names of the metrics.
        self._save_is_ours = self._save_is_trainers = False
        self._switches: Switches | None = None
        self._resume: Resume | None = None
        self._until_first_epoch, self._until_saved = Wrappers(), contextlib.ExitStack()
        # The Trainer works out its place in the data from the number of steps, and so of ranks.
        trial._needs_same_ranks = True
        if not isinstance(trial, LaunchedTrial):
            return
        trial._at_end.enter_context(self._until_first_epoch)
        if checkpoint := trial.resume_from:
            self._resume = Resume(trial, checkpoint)
            self._best, self._latest = BestModel(self._resume.best), self._resume.checkpoint
            # No hook comes between the making of the optimizer and the loading of its state.
            self._until_first_epoch.wrap(
                _transformers.Trainer, "_load_optimizer_and_scheduler", self._resume.load_optimizer
            )

    def on_init_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.world_size != self._trial.world_size:
            raise ValueError(
                f"the Trainer uses {args.world_size} of the trial's {self._trial.world_size} "
                "ranks; without GPUs, pass use_cpu=True to TrainingArguments"
            )
        args.restore_callback_states_from_checkpoint = True  # Such as early stopping's count.
        counts_tokens = args.include_num_input_tokens_seen
        if self._trial._progress_name in TOKENS and counts_tokens in (False, "no"):
            args.include_num_input_tokens_seen = "all" if counts_tokens == "no" else True

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.save_only_model or args.save_strategy == "best":
            raise ValueError(
                "hpsweep cannot checkpoint a Trainer that has save_only_model or "
                'save_strategy="best"; remove it, and set sweep.score = "best" instead'
            )
        if (fsdp := fsdp_settings()) and fsdp.state_dict_type.name == "LOCAL_STATE_DICT":
            raise ValueError(
                "the Trainer cannot resume from FSDP's LOCAL_STATE_DICT; set state_dict_type to "
                "SHARDED_STATE_DICT"
            )
        _refuse_idle_gpus(self._trial, args, given["model"])
        if self._resume and state.global_step == 0:
            raise ValueError(
                "the trial has a checkpoint; call train(resume_from_checkpoint=trial.resume_from)"
            )
        self._training, self._first_step = True, state.global_step
        is_in_steps = args.max_steps > 0
        length = args.max_steps if is_in_steps else args.num_train_epochs
        self._course.begin(length, is_in_steps, _counts(state))
        # Trials that share a directory would load each other's checkpoints.
        self._output_dir = args.output_dir
        if not Path(args.output_dir).resolve().is_relative_to(self._trial.dir.resolve()):
            args.output_dir = str(self._trial.dir)
        optimizer, scheduler = given["optimizer"], given["lr_scheduler"]
        self._optimization = optimization_of(given["model"], optimizer, scheduler)
        self._watch_switches(given["model"])
        if self._resume:
            self._options = self._resume.retune(optimizer, scheduler, state.global_step)
            self._resume.warn_of_differences(state, given["train_dataloader"])
        else:
            self._options = first_options(optimizer, scheduler)

    def _watch_switches(self, model: Any) -> None:
        """From when all callbacks have had on_train_begin, and none has had on_epoch_begin."""

        def begin_first_epoch(begin: Any, *arguments: Any, **more: Any) -> Any:
            self._until_first_epoch.close()
            # As the last of them, this one sees whether another has stopped the training.
            arguments[0].callbacks.sort(key=lambda callback: callback is self)
            self._switches = Switches(model)
            self._switches.restore(self._resume.switches if self._resume else {})
            return begin(*arguments, **more)

        handler = importlib.import_module("transformers.trainer_callback").CallbackHandler
        self._until_first_epoch.wrap(handler, "on_epoch_begin", begin_first_epoch)

    def on_substep_end(self, *arguments: Any, **given: Any) -> None:
        self._trial.heartbeat()

    on_prediction_step = on_substep_end

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._trial.heartbeat()
        self._course.advance(_counts(state))
        self._stop_if_done(control)
        if control.should_training_stop:  # The score is that of the model that the training leaves.
            control.should_evaluate |= args.eval_strategy == "steps"
            control.should_log |= args.logging_strategy == "steps" and self._trial._metric == "loss"
        # A resume from the last step of an epoch would leave out that epoch's evaluation.
        if state.epoch % 1 and self._ranks.must_checkpoint():
            self._ask_for_save(control)

    def _stop_if_done(self, control: Any) -> None:
        if self._course.must_stop(self._logged):
            control.should_training_stop = True

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not (control.should_evaluate or control.should_log) and self._ranks.must_checkpoint():
            self._ask_for_save(control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **given: Any) -> None:
        if "train_runtime" in logs:  # The summary of the whole training.
            self._end_training(args)
            summary, self._unreported = {**self._unreported, **_numbers(logs)}, {}
            summary.pop(self._trial._progress_name, None)
            if self._trial._metric in summary or not self._trial._metric:
                self._report_aside(summary)
            else:  # The training's own numbers belong to its last epoch.
                self._send(summary)
        elif "loss" in logs:
            self._add(args, state, control, _numbers(logs))

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        # compute_metrics may give its numbers on one rank only.
        completed = self._ranks.completed(_numbers(metrics))
        if not self._training:
            self._report_aside(completed)
        elif state.global_step > self._first_step:
            self._best.on_evaluate(state.global_step, self._measured_together(completed))
            self._add(args, state, control, completed, is_evaluation=True)
        elif state.global_step == 0 and self._trial._is_row(completed):  # It is eval_on_start's.
            self._send(completed, Position(BEFORE_TRAINING))

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        if not self._training:
            self._report_aside(self._ranks.completed(_numbers(metrics)))

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """With load_best_model_at_end, the Trainer has just loaded that model."""
        trial, best = self._trial, dict(self._best.metrics(state))
        if not (args.load_best_model_at_end and best and trial._is_row(best) and self._latest):
            trial._result = {}
            return
        best.pop(trial._progress_name, None)
        trial._result = best
        path = self._best.checkpoint(state, self._latest, state.is_world_process_zero)
        self._send({}, checkpoint=str(path))

    def _end_training(self, args: Any) -> None:
        self._training, args.output_dir = False, self._output_dir

    def _report_aside(self, metrics: dict[str, float]) -> None:
        self._send(*self._course.aside(metrics))

    def _add(
        self, args: Any, state: Any, control: Any, metrics: Any, is_evaluation: bool = False
    ) -> None:
        """The Trainer saves only after the callbacks, so a report may have to wait for on_save."""
        self._unreported.update(metrics)
        self._logged.update(metrics.keys() - {"num_input_tokens_seen"})
        name = self._trial._metric
        if not (name in metrics if name else is_evaluation):
            if is_evaluation and self._reports == 0:  # So that a misspelt metric is noticed.
                self._send(metrics)
            return
        self._reports += 1
        self._unreported, self._position = self._course.in_training(self._unreported)
        self._progress = self._course.progress_of(self._unreported, self._position)
        if self._trial.should_checkpoint or control.should_training_stop:
            self._ask_for_save(control)
        if not self._save_is_ours:
            self._report(None, control)

    def _ask_for_save(self, control: Any) -> None:
        if not self._save_is_ours:
            self._save_is_ours, self._save_is_trainers = True, control.should_save
            saving = self._optimization.saving(self._ranks)
            self._optimizer_facts = self._until_saved.enter_context(saving)
        control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._best.on_save(state)
        if not self._save_is_ours:
            return
        self._save_is_ours = False
        assert self._switches
        ours = {
            **self._options,
            "reports": self._reports,
            "progress": self._progress,
            "best": self._best.state(),
            "step": state.global_step,
            "switches": self._switches.changed(),
            "optimizer": self._optimizer_facts,
        }
        self._until_saved.close()
        if not fsdp_settings():
            self._switches.warn_of_drift(self._trial, self._ranks)
        self._ranks.barrier()  # Each rank writes its random state, and under FSDP its shards.
        path = self._trial.dir / f"hpsweep-report{self._reports}-step{state.global_step}"
        if state.is_world_process_zero:
            # hpsweep and the Trainer each delete their own checkpoints.
            is_trainers = self._save_is_trainers or is_best(state, state.global_step)
            take = shutil.copytree if is_trainers else os.rename
            shutil.rmtree(path, ignore_errors=True)  # From a run that was killed before its report.
            take(Path(args.output_dir, f"checkpoint-{state.global_step}"), path)
            (path / OUR_STATE).write_text(json.dumps(ours))
        self._latest = path
        self._report(str(path), control)  # Its collective waits for rank 0's move.

    def _report(self, checkpoint: str | None, control: Any) -> None:
        metrics, self._unreported = self._unreported, {}
        position, self._position = self._position, NOWHERE
        self._send(metrics, position, checkpoint)
        self._stop_if_done(control)

    def _measured_together(self, metrics: dict[str, float]) -> dict[str, float]:
        measured = {name: value for name, value in metrics.items() if name.endswith(_MEASURED)}
        return {**metrics, **self._ranks.combined(measured)}

    def _send(
        self, metrics: dict[str, float], position: Position = NOWHERE, checkpoint: str | None = None
    ) -> None:
        self._ranks.report(self._measured_together(metrics), position, checkpoint)
