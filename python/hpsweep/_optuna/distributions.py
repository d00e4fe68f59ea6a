"""Optuna's distributions as the launcher knows them, and the values that are served from them."""

from __future__ import annotations

import decimal
import importlib
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._client.link import json_value

kinds = importlib.import_module("optuna.distributions")


def label_of(value: Any) -> Any:
    """As JSON would give it back. A class or a function goes by its name."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): label_of(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [label_of(item) for item in value]
    for kind in (bool, float, str):
        if type(value) is kind:
            return value
    if value is None or (type(value) is int and abs(value) < 2**63):
        return value
    # An address differs from process to process.
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", str(value))


def labels_of(choices: Sequence[Any]) -> list[Any]:
    labels = [label_of(choice) for choice in choices]
    # Two lambdas have the same name.
    for index, label in enumerate(labels):
        is_object = isinstance(label, str) and not isinstance(choices[index], str)
        if is_object and label in labels[:index]:
            labels[index] = f"{label}#{index}"
    return labels


def index_of(label: Any, labels: Sequence[Any]) -> int | None:
    # NaN may be a choice. True equals 1, and both may be choices.
    equal = [i for i, own in enumerate(labels) if own == label or (own != own and label != label)]
    return min(equal, key=lambda i: type(labels[i]) is not type(label), default=None)


def is_categorical(distribution: Any) -> bool:
    return isinstance(distribution, kinds.CategoricalDistribution)


def is_integer(distribution: Any) -> bool:
    return isinstance(distribution, kinds.IntDistribution)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def fields_of(distribution: Any) -> dict[str, Any]:
    if is_categorical(distribution):
        return {"choices": json_value(labels_of(distribution.choices))}
    low, high, step = distribution.low, distribution.high, distribution.step or 0
    ends = {"low": float(low), "high": float(high), "step": float(step)}
    return {**json_value(ends), "integer": is_integer(distribution), "log": bool(distribution.log)}


def from_fields(fields: Mapping[str, Any]) -> Any:
    if "choices" in fields:
        # Its constructor would warn of each list among them.
        distribution = kinds.CategoricalDistribution([None])
        distribution.choices = tuple(fields["choices"])
        return distribution
    low, high, step, log = fields["low"], fields["high"], fields["step"], fields["log"]
    if fields["integer"]:
        return kinds.IntDistribution(int(low), int(high), log, 1 if log else int(step))
    return kinds.FloatDistribution(low, high, log, None if log else step or None)


def nearest(distribution: Any, value: float) -> float:
    low, step = distribution.low, distribution.step
    value = min(max(value, low), distribution.high)
    if not step:
        return float(value)
    steps = round((value - low) / step)
    if is_integer(distribution):
        return int(low + steps * step)
    return float(decimal.Decimal(str(low)) + steps * decimal.Decimal(str(step)))


def from_unit(distribution: Any, unit: float) -> float:
    """A uniform `unit` in [0, 1) gives the distribution."""
    half_cell = (distribution.step or 0) / 2  # So the two ends are as likely as the other values.
    low, high = distribution.low - half_cell, distribution.high + half_cell
    if distribution.log:
        return nearest(distribution, low * math.exp(unit * (math.log(high) - math.log(low))))
    return nearest(distribution, (1 - unit) * low + unit * high)
