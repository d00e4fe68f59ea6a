"""The sweep as an Optuna storage, for the one trial that this process runs."""

from __future__ import annotations

import copy
import datetime
import json
from collections.abc import Container
from typing import Any, NoReturn

import optuna

from .._client.launched import LaunchedTrial
from .._client.link import Message, json_value
from .distributions import fields_of, is_categorical, is_integer, labels_of
from .reports import Reports
from .trials import STUDY_SYSTEM, STUDY_USER, TRIAL, State, attributes_in, frozen_trial

_MOST_PARAMETERS = 1000
_STUDY_ID = 0


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"an objective or a callback cannot {what} under hpsweep; remove that"
    )


class SweepStorage(optuna.storages.BaseStorage):
    """It reads the other trials only when they are asked for, since most objectives never do."""

    def __init__(self, launched: LaunchedTrial, reports: Reports, study: Any, own: Any) -> None:
        """`study` is the script's, and `own` is this trial as it waits to begin."""
        self._launched, self._reports, self._own = launched, reports, own
        self._declared: list[str] = launched._begin["optuna"]["declared"]
        self._name, self._directions = study.study_name, study.directions
        self._attributes = {
            STUDY_USER: dict(study.user_attrs),
            STUDY_SYSTEM: dict(study._storage.get_study_system_attrs(study._study_id)),
        }
        self._stored: set[tuple[str, str]] = set()
        self._revision = 0
        self._listed: dict[int, Message] = {}
        self._distributions: Message = {}
        self._others: dict[int, Any] = {}
        if own.number == 0:
            for scope, table in self._attributes.items():
                for key, value in table.items():
                    self._store(scope, key, value)

    def __deepcopy__(self, memo: object) -> SweepStorage:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A script may save its study, or send it to another process."""
        storage = optuna.storages.InMemoryStorage()
        storage.create_new_study(self._directions, self._name)
        for key, value in self.attributes(STUDY_USER).items():
            storage.set_study_user_attr(_STUDY_ID, key, value)
        for trial in self.get_all_trials(_STUDY_ID, deepcopy=False):
            storage.create_new_trial(_STUDY_ID, trial)
        return type(storage), (), storage.__getstate__()

    def _refresh(self) -> None:
        sweep = self._launched._ask("list_trials", revision=self._revision)["sweep"]
        self._revision, self._distributions = sweep["revision"], sweep["distributions"]
        for trial in sweep["trials"]:
            self._listed[trial["number"]] = trial
            self._others.pop(trial["number"], None)
        for scope, texts in sweep["attributes"].items():
            # What this trial has set may not have reached the journal yet.
            table = self._attributes.setdefault(scope, {})
            own = {key: table[key] for it, key in self._stored if it == scope}
            table.update(attributes_in(texts), **own)

    def _store(self, scope: str, key: str, value: Any) -> None:
        self._stored.add((scope, key))
        text = json.dumps(value, default=json_value)
        self._launched._send("set_attribute", scope=scope, key=key, json=text)

    def attributes(self, scope: str) -> dict[str, Any]:
        self._refresh()
        return self._attributes.setdefault(scope, {})

    def set_attribute(self, scope: str, key: str, value: Any) -> None:
        self._attributes.setdefault(scope, {})[key] = value
        self._store(scope, key, value)

    def _running(self, trial_id: int) -> Any:
        if trial_id != self._own.number:
            _refuse("change another trial")
        self.check_trial_is_updatable(trial_id, self._own.state)
        return self._own

    # The rest is Optuna's interface.

    def create_new_study(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("add a study to the sweep's storage")

    def delete_study(self, study_id: int) -> NoReturn:
        _refuse("delete its study")

    def create_new_trial(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("call study.ask, add_trial or enqueue_trial")

    def get_all_studies(self) -> NoReturn:
        _refuse("list the studies")

    def get_study_id_from_name(self, study_name: str) -> int:
        return _STUDY_ID

    def get_study_name_from_id(self, study_id: int) -> Any:
        return self._name

    def get_study_directions(self, study_id: int) -> Any:
        return self._directions

    def get_study_user_attrs(self, study_id: int) -> dict[str, Any]:
        return self.attributes(STUDY_USER)

    def get_study_system_attrs(self, study_id: int) -> dict[str, Any]:
        return self.attributes(STUDY_SYSTEM)

    def set_study_user_attr(self, study_id: int, key: str, value: Any) -> None:
        self.set_attribute(STUDY_USER, key, value)

    def set_study_system_attr(self, study_id: int, key: str, value: Any) -> None:
        self.set_attribute(STUDY_SYSTEM, key, value)

    def get_trial(self, trial_id: int) -> Any:
        if trial_id == self._own.number:
            return copy.copy(self._own)
        self._refresh()
        return self._other(trial_id)

    def _other(self, number: int) -> Any:
        if number not in self._others:
            self._others[number] = frozen_trial(
                self._listed[number], self._distributions, self._own.distributions
            )
        return self._others[number]

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[Any] | None = None
    ) -> list[Any]:
        if states == (State.WAITING,):  # That is how study.ask() finds this trial.
            return [self._own] if self._own.state == State.WAITING else []
        self._refresh()
        numbers = sorted({*self._listed, self._own.number})
        trials = [self._own if it == self._own.number else self._other(it) for it in numbers]
        trials = [it for it in trials if states is None or it.state in states]
        return copy.deepcopy(trials) if deepcopy else trials

    def set_trial_state_values(self, trial_id: int, state: Any, values: Any = None) -> bool:
        trial = self._running(trial_id)
        trial.state, trial.values = state, values
        if state.is_finished():
            trial.datetime_complete = datetime.datetime.now()
        else:
            trial.datetime_start = datetime.datetime.now()
        return True

    def set_trial_param(
        self, trial_id: int, param_name: str, param_value_internal: float, distribution: Any
    ) -> None:
        trial, name = self._running(trial_id), param_name
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= 200):
            raise ValueError(f"a parameter's name has 1 to 200 printable bytes: {name!r:.60}")
        if len(trial.params) == _MOST_PARAMETERS:
            raise ValueError(f"{name} is past the limit of 1,000 parameters; ask for fewer")
        value = label = distribution.to_external_repr(param_value_internal)
        if is_categorical(distribution):
            labels = labels_of(distribution.choices)
            label = labels[int(param_value_internal)]
            if labels != list(distribution.choices):
                self._others.clear()  # They have labels in place of these objects.
        elif not is_integer(distribution):
            value = label = float(value)
        # Optuna asks no sampler about a distribution of one value.
        given = self._launched.params.get(name, label)
        if distribution.single() and name in self._declared and given != label:
            raise ValueError(f"the objective allows only {name} = {label!r}; remove params.{name}")
        self._launched._send("ask", name=name, value=json_value(label), **fields_of(distribution))
        trial.params[name], trial.distributions[name] = value, distribution

    def set_trial_intermediate_value(
        self, trial_id: int, step: int, intermediate_value: float
    ) -> None:
        self._running(trial_id).intermediate_values[step] = intermediate_value
        self._reports.add(step, intermediate_value)

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._running(trial_id).user_attrs[key] = value
        self._reports.note(key, value)

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._running(trial_id).system_attrs[key] = value
        self._reports.note_constraints(key, value)
        self._store(TRIAL, key, value)
