"""Runs an Optuna objective as a trial. It gets a real optuna.Trial, of a real study."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import optuna

from .._client.launched import LaunchedTrial
from .._client.link import Message
from .adapters import SweepPruner, SweepSampler
from .callbacks import call_back
from .distributions import label_of
from .reports import Reports
from .storage import SweepStorage
from .trials import State


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Optuna would log the best trial, for which it reads them all."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@dataclasses.dataclass
class Objective:
    """What the script has given to study.optimize. Calling it runs one trial."""

    function: Callable[[Any], Any]
    study: Any = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those of optimize.
    is_whole_script: bool = False  # The config names no function.
    takes_no_trial: bool = False  # This rank follows rank 0 through a TorchDistributedTrial.
    notes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        catch = self.options.get("catch", ())
        self.catch = (catch,) if isinstance(catch, type) else tuple(catch)
        self.callbacks = list(self.options.get("callbacks") or ())
        self.has_study = self.study is not None
        self.enqueued = self.study.get_trials(states=[State.WAITING]) if self.study else []
        # Under trial.reuse, the script's study is taken over once for each trial.
        self._scripts_study = dict(vars(self.study)) if self.has_study else {}

    def settings_for(self, config: Message) -> Message:
        from .settings import settings_for

        return settings_for(self, config)

    def _own_trial(self, launched: LaunchedTrial) -> Any:
        """An enqueued trial has come back as a point of the search, and is served as it was."""
        offered = launched.params
        fixed, user_attrs = {}, {}
        if launched._begin["optuna"]["keeps_sampler"]:
            fixed = dict(offered)
        for it in self.enqueued:
            params = it.system_attrs["fixed_params"]
            if all(name in offered and offered[name] == label_of(params[name]) for name in params):
                fixed, user_attrs = {**fixed, **params}, it.user_attrs
                break
        system = {"fixed_params": fixed} if fixed else {}
        own = optuna.trial.create_trial(state=State.WAITING, system_attrs=system)
        own.number = own._trial_id = launched.id
        own.user_attrs = dict(user_attrs)
        return own

    def _open_study(self, launched: LaunchedTrial, reports: Reports) -> tuple[Any, SweepStorage]:
        """The script's own study becomes the sweep's, since the objective may use it by name."""
        settings = launched._begin["optuna"]
        directions = ["maximize" if it else "minimize" for it in settings["goals"].values()]
        if self._scripts_study:
            vars(self.study).update(self._scripts_study)
        with _quiet():
            study = (
                self.study
                if self.has_study
                else optuna.create_study(
                    study_name=settings["name"], sampler=optuna.samplers.RandomSampler()
                )
            )
        study._directions = [optuna.study.StudyDirection[it.upper()] for it in directions]
        own = self._own_trial(launched)
        storage = SweepStorage(launched, reports, study, own)
        for key, value in own.user_attrs.items():
            reports.note(key, value)
        sampler, pruner = study.sampler, study.pruner
        if settings["keeps_sampler"]:
            sampler.reseed_rng()  # Each trial's process begins with the same copy of it.
        else:
            sampler = SweepSampler(launched, sampler)
        if not settings["keeps_pruner"]:
            pruner = SweepPruner(launched, reports, pruner)
        vars(study).update(vars(optuna.Study(study.study_name, storage, sampler, pruner)))
        study._thread_local.in_optimize_loop = True  # Or study.stop() would refuse.
        return study, storage

    def _end_study(
        self, launched: LaunchedTrial, what: str, error: BaseException, remedy: str
    ) -> None:
        summary = traceback.format_exception_only(type(error), error)[-1].strip()
        launched._send(
            "stop_study",
            error=f"{what} raised {summary:.200}, which ends an Optuna study; see "
            f"logs/{launched.id}.log. Run the same command to go on, or {remedy}",
        )

    def _call_back(self, launched: LaunchedTrial, storage: SweepStorage, study: Any) -> None:
        """The trial keeps its score, whatever a callback does."""
        try:
            if launched.rank == 0 and self.callbacks:
                trials = Path(str(launched._dir)).parent
                call_back(self.callbacks, trials, study, storage.get_trial(launched.id))
        except Exception as error:
            traceback.print_exc()
            remedy = "change the callback and pass --accept-changes"
            self._end_study(launched, f"a callback after trial {launched.id}", error, remedy)
        if study._stop_flag:
            launched._send("stop_study", error="")

    def _prune(self, launched: LaunchedTrial) -> None:
        launched._ask("prune", sigterm=launched._process.sigterm.facts())  # It ends the trial.

    def __call__(self, launched: LaunchedTrial) -> dict[str, float] | None:
        if self.takes_no_trial:
            # Rank 0 reports the pruning, once it has sent what it has left to send.
            with contextlib.suppress(optuna.TrialPruned):
                self.function(None)
            return None
        reports = Reports(launched)
        study, storage = self._open_study(launched, reports)
        trial = study.ask()
        values: list[float] | None = None
        failure: Exception | None = None
        state = State.FAIL
        try:
            result = self.function(trial)
        except optuna.TrialPruned:
            state = State.PRUNED
        except Exception as error:
            failure = error
        if failure and launched._ended:
            raise failure  # It arose as the trial was unwound, as in a broadcast under `finally`.
        reports.send()
        if failure and self.is_whole_script and not isinstance(failure, self.catch):
            remedy = "fix the cause and pass --retry-failed, or add the error to optimize's catch"
            self._end_study(launched, f"trial {launched.id}", failure, remedy)
            raise failure
        if not failure and state != State.PRUNED:
            values = reports.values_in(result)
            state = State.FAIL if any(map(math.isnan, values)) else State.COMPLETE
        with _quiet():
            study.tell(trial, values if state == State.COMPLETE else None, state)
        self._call_back(launched, storage, study)
        if failure:
            raise failure
        if values is None:
            self._prune(launched)
        return reports.result(values or [])
