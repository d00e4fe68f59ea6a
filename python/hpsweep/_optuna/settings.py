"""What an Optuna script adds to the config, and where the two contradict each other.

The other side is launcher/startup/optuna_script.cpp.
"""

from __future__ import annotations

import ast
import contextlib
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import optuna

from .._client.link import Message, json_value
from .._client.origin import is_users
from .._preload.run_specifics import names_used_by
from .distributions import label_of
from .guard import is_invented, stands_in_for_storage
from .reports import STEP, VIOLATION
from .trials import State

if TYPE_CHECKING:
    from .objective import Objective

_MOST_TRIALS = 10_000_000
_ALGORITHM_KEYS = {"search.algorithm": "sampler", "scheduler.algorithm": "pruner"}
# hpsweep has an algorithm in the manner of each of these. It keeps any other.
_SEARCHERS = {"RandomSampler": "random", "QMCSampler": "sobol"} | dict.fromkeys(
    ("TPESampler", "GPSampler", "CmaEsSampler", "NSGAIISampler", "NSGAIIISampler"), "auto"
)
_SCHEDULERS = {
    "NopPruner": "fifo",
    "MedianPruner": "median",
    "SuccessiveHalvingPruner": "asha",
    "HyperbandPruner": "asha",
}
# These say which values may be tried, and not only how to choose among them.
_BINDING_SAMPLERS = ("GridSampler", "PartialFixedSampler", "BruteForceSampler")
# A pruner with one of these arguments above its default spares trials that hpsweep's would stop.
_CAUTIONS = {
    "n_startup_trials": 5,
    "n_min_trials": 1,
    "interval_steps": 1,
    "min_early_stopping_rate": 0,
    "bootstrap_count": 0,
}


class _Refusal(Exception):
    def __init__(self, key: str, text: str) -> None:
        self.key, self.text = key, text


def _words_in_users_code(function: Any) -> set[str]:
    """They hint at what the objective will call. Where a hint is missed, the call says so."""
    words = set(names_used_by(function))  # A pickled function has no file.
    for module in list(sys.modules.values()):
        file = str(getattr(module, "__dict__", {}).get("__file__") or "")
        if file.endswith(".py") and is_users(file):
            with contextlib.suppress(OSError, SyntaxError):
                nodes = ast.walk(ast.parse(Path(file).read_bytes()))
                words.update(str(getattr(it, "attr", getattr(it, "id", ""))) for it in nodes)
    return words


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class _Settings:
    def __init__(self, objective: Objective, config: Message) -> None:
        self._objective, self._study = objective, objective.study
        self._tables, self._overridden = config["tables"], config["overridden"]
        # A sweep that began without its script's settings goes on as it was.
        self._earlier_progress = config["earlier"].get("sweep", {}).get("progress")
        self._is_older = bool(config["earlier"]) and not self._earlier_progress
        self._names = _words_in_users_code(objective.function)
        self._may_prune = any(it == "should_prune" or "Pruning" in it for it in self._names)
        self.added: dict[str, Any] = {}
        self.notes = list(objective.notes)

    def _given(self, key: str) -> Any:
        table, _, name = key.partition(".")
        keys = self._tables.get(table)
        return keys.get(name) if isinstance(keys, dict) else None

    def _default(self, key: str, value: Any) -> None:
        if self._given(key) is None:
            self.added[key] = value

    def _contradict(self, key: str, scripts: str) -> None:
        """A config that names the objective takes the place of the script's own study."""
        text = f"{key} is {self._given(key)!r}, but the script has {scripts}"
        if self._objective.is_whole_script and key not in self._overridden:
            raise _Refusal(key, f"{text}; remove {key}, or pass it with --set")
        self.notes.append(f"{text}; {key} counts")

    def read(self) -> None:
        if self._study and any(it.state != State.WAITING for it in self._study.trials):
            raise _Refusal(
                "trial.optuna",
                "the script's study has finished trials, from add_trial or from a saved study, "
                "which a sweep cannot hold; use enqueue_trial to run them again, or leave them out",
            )
        self._read_goals()
        self._read_length()
        if self._objective.catch:
            self._default("sweep.give_up_after", 0)
        if self._study and stands_in_for_storage(self._study):
            self.notes.append("the script's storage is not opened, and its trials are not read")
        if self._is_older:
            return
        reports = self._may_prune or "report" in self._names or self._given("scheduler.algorithm")
        self._default("sweep.progress", self._earlier_progress or (STEP if reports else "epochs"))
        self._read_constraints()
        self._read_enqueued()
        if "TorchDistributedTrial" in self._names:
            self._default("trial.combine", "first")
        replaced = {**self._read_sampler(), **self._read_pruner()}
        self._check_ranks()
        if replaced:
            self.notes.append(
                f"hpsweep uses {', and '.join(replaced.values())}; to keep "
                f"{'them' if len(replaced) > 1 else 'it'}, set "
                + " and ".join(f'{key} = "optuna"' for key in replaced)
            )

    def _read_goals(self) -> None:
        given = self._given("sweep.mode")
        modes = [str(it).strip().lower() for it in _as_list(given)]
        if self._study and not is_invented(self._study):
            directions = [it.name.lower() for it in self._study.directions]
            if given is not None and modes != [it[:3] for it in directions]:
                raise _Refusal(
                    "sweep.mode",
                    f"sweep.mode is {given!r}, but the script's study has the direction "
                    f"{', '.join(directions)}; remove sweep.mode, or correct create_study",
                )
            modes = [it[:3] for it in directions]
            self._default("sweep.mode", modes if len(modes) > 1 else modes[0])
        elif given is None:
            why = "loads its study from a storage" if self._study else "creates no study"
            raise _Refusal(
                "sweep.mode",
                f'the script {why}, so its direction is not known; add mode = "min" or "max" '
                "under [sweep]",
            )
        names = self._study and self._study.metric_names
        numbered = [f"value_{i}" for i in range(len(modes))] if len(modes) > 1 else "value"
        self._default("sweep.metric", names or numbered)

    def _read_length(self) -> None:
        trials, timeout = (self._objective.options.get(it) for it in ("n_trials", "timeout"))
        if timeout is not None and math.isfinite(timeout):
            if self._given("stop.after") not in (None, timeout):
                self._contradict("stop.after", f"timeout={timeout}")
            self._default("stop.after", max(float(timeout), 1e-3))
        sampler = self._study and self._study.sampler
        if trials is None and isinstance(sampler, optuna.samplers.GridSampler):
            self._default("sweep.trials", len(sampler._all_grids) + len(self._objective.enqueued))
        elif trials is not None:
            if self._given("sweep.trials") not in (None, trials):
                self._contradict("sweep.trials", f"n_trials={trials}")
            self._default("sweep.trials", min(int(trials), _MOST_TRIALS))
        elif self._study and timeout is None and self._given("sweep.budget") is None:
            is_finite = type(sampler).__name__ in _BINDING_SAMPLERS
            if is_finite or self._objective.callbacks or "stop" in self._names:
                self._default("sweep.trials", _MOST_TRIALS)

    def _read_constraints(self) -> None:
        given = self._given("sweep.constraints")
        has_function = self._study and getattr(self._study.sampler, "_constraints_func", None)
        if has_function or (given is None and "set_constraint" in self._names):
            rules = given if isinstance(given, dict) else {}
            self.added["sweep.constraints"] = {VIOLATION: "<= 0", **rules}

    def _read_enqueued(self) -> None:
        points = [label_of(it.system_attrs["fixed_params"]) for it in self._objective.enqueued]
        given = self._given("search.points") or []
        if points and not isinstance(given, list):
            raise _Refusal(
                "search.points",
                "search.points names a file, and the script calls enqueue_trial; keep one",
            )
        if points:
            self.added["search.points"] = points + given

    def _read_sampler(self) -> dict[str, str]:
        key = "search.algorithm"
        given = self._given(key)
        if not self._study or given == "optuna":
            return {}
        name = type(self._study.sampler).__name__
        if given is not None and name in _BINDING_SAMPLERS:
            self._contradict(key, f"a {name}")
            return {}
        algorithm = given or _SEARCHERS.get(name, "optuna")
        if algorithm != "auto":
            self._default(key, algorithm)
        if algorithm in ("optuna", "python"):
            return {}
        return {key: f"its searcher {algorithm} in place of the script's {name}"}

    def _read_pruner(self) -> dict[str, str]:
        key = "scheduler.algorithm"
        given = self._given(key)
        pruner = self._study.pruner if self._study else optuna.pruners.MedianPruner()
        name = type(pruner).__name__
        has_one_goal = len(_as_list(self._given("sweep.mode") or self.added["sweep.mode"])) == 1
        is_mapped = name in _SCHEDULERS
        if given == "optuna" or not has_one_goal or (is_mapped and not self._may_prune):
            return {}
        is_cautious = any(getattr(pruner, f"_{it}", 0) > usual for it, usual in _CAUTIONS.items())
        algorithm = given or ("optuna" if is_cautious else _SCHEDULERS.get(name, "optuna"))
        if given is None and self._given("sweep.repeats") not in (None, 1):
            algorithm = "fifo"  # A scheduler would treat a configuration's repeats differently.
        self._default(key, algorithm)
        if given is None and algorithm in ("median", "asha"):
            self._default("scheduler.when_asked", True)
            grace = getattr(pruner, "_n_warmup_steps", None) or getattr(pruner, "_min_resource", 0)
            if isinstance(grace, int) and grace > 0:
                self._default("scheduler.grace", grace)
            if algorithm == "asha":
                self._default("scheduler.reduction", pruner._reduction_factor)
        if algorithm == "optuna" or _SCHEDULERS.get(name) == algorithm == "fifo":
            return {}
        return {key: f"its scheduler {algorithm} in place of the script's {name}"}

    def _check_ranks(self) -> None:
        """Each rank would ask its own copy of the sampler or the pruner, and get another answer."""
        settings = {key: self.added.get(key, self._given(key)) for key in _ALGORITHM_KEYS}
        is_shared = "TorchDistributedTrial" in self._names
        for key, algorithm in settings.items():
            if (
                algorithm == "optuna"
                and self._given("trial.ranks") not in (None, 1)
                and not is_shared
            ):
                raise _Refusal(
                    "trial.ranks",
                    f"with several ranks, the script's own {_ALGORITHM_KEYS[key]} needs a "
                    f"TorchDistributedTrial; use that, or set {key} to one of hpsweep's",
                )


def settings_for(objective: Objective, config: Message) -> Message:
    settings = _Settings(objective, config)
    try:
        settings.read()
    except _Refusal as refusal:
        return {"refused_key": refusal.key.split("."), "refusal": refusal.text}
    added = [{"key": key.split("."), "value": json_value(it)} for key, it in settings.added.items()]
    return {"settings": added, "notes": settings.notes}
