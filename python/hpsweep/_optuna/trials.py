"""Makes Optuna's trials from a sweep's. launcher/store/trial_list.cpp describes those."""

from __future__ import annotations

import datetime
import json
import math
from collections.abc import Mapping
from typing import Any

import optuna

from .._client.link import Message
from .distributions import from_fields, index_of, is_categorical, is_number, kinds, labels_of

State = optuna.trial.TrialState

CONSTRAINTS = "constraints"  # Optuna's system attribute, and the prefix of those of set_constraint.
STUDY_USER, STUDY_SYSTEM, TRIAL = "study", "study-system", "trial"  # The scopes of attributes.
_STATES = {"completed": State.COMPLETE, "stopped": State.PRUNED, "failed": State.FAIL}


def attributes_in(texts: Mapping[str, str]) -> dict[str, Any]:
    return {key: json.loads(text) for key, text in texts.items()}


def _covering(fields: Mapping[str, Any] | None, value: Any) -> Any:
    """Optuna wants each value inside its distribution, and a constant to have one too."""
    if fields and "choices" in fields and index_of(value, fields["choices"]) is not None:
        return from_fields(fields)
    if not (fields and "low" in fields and is_number(value) and math.isfinite(value)):
        return from_fields({"choices": [*(fields or {}).get("choices", ()), value]})
    declared = from_fields(fields)
    if declared._contains(value):
        return declared
    low, high = min(fields["low"], value), max(fields["high"], value)
    log = fields["log"] and low > 0
    if fields["integer"] and value % 1 == 0:
        return kinds.IntDistribution(int(low), int(high), log)
    return kinds.FloatDistribution(low, high, log)


def frozen_trial(
    trial: Message, declared: Mapping[str, Any], known: Mapping[str, Any] | None = None
) -> Any:
    """`known` has distributions of this process, whose choices may be objects and not labels."""
    params = dict(trial["params"])
    distributions = {}
    for name, value in params.items():
        distributions[name] = _covering(trial["distributions"].get(name, declared.get(name)), value)
        own = (known or {}).get(name)
        if own is not None and is_categorical(own) and is_categorical(distributions[name]):
            labels = labels_of(own.choices)
            if labels == list(distributions[name].choices):
                params[name], distributions[name] = own.choices[index_of(value, labels)], own

    state, values = _STATES.get(trial["state"], State.RUNNING), trial["values"]
    has_values = not any(map(math.isnan, values))
    if state == State.COMPLETE and not has_values:
        state = State.FAIL
    system = attributes_in(trial["attributes"])
    if trial["excess"] and not any(key.startswith(CONSTRAINTS) for key in system):
        system[CONSTRAINTS] = [math.inf if math.isnan(it) else it for it in trial["excess"]]
    began, ended = (
        datetime.datetime.fromtimestamp(time or trial["last_seen"])
        for time in (trial["began"], trial["last_seen"])
    )
    return optuna.trial.FrozenTrial(
        number=trial["number"],
        trial_id=trial["number"],
        state=state,
        value=None,
        values=values if has_values and state in (State.COMPLETE, State.PRUNED) else None,
        datetime_start=began,
        datetime_complete=ended if state.is_finished() else None,
        params=params,
        distributions=distributions,
        user_attrs=trial["notes"],
        system_attrs=system,
        intermediate_values={round(step): value for step, value in trial["reports"]},
    )


def study_of(sweep: Message) -> Any:
    """It lives in memory."""
    if "" in sweep["goals"]:
        raise ValueError(f"{sweep['name']} has no sweep.metric, so it makes no study")
    storage = optuna.storages.InMemoryStorage()
    directions = optuna.study.StudyDirection
    study_id = storage.create_new_study(
        [directions.MAXIMIZE if it else directions.MINIMIZE for it in sweep["goals"].values()],
        sweep["name"],
    )
    for key, value in attributes_in(sweep["attributes"].get(STUDY_USER, {})).items():
        storage.set_study_user_attr(study_id, key, value)
    for key, value in attributes_in(sweep["attributes"].get(STUDY_SYSTEM, {})).items():
        storage.set_study_system_attr(study_id, key, value)
    for trial in sweep["trials"]:
        storage.create_new_trial(study_id, frozen_trial(trial, sweep["distributions"]))
    return optuna.load_study(study_name=sweep["name"], storage=storage)
