"""The ranges and choices of Optuna's suggest functions."""

from __future__ import annotations

import decimal
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._client.link import json_value


def _plain(value: Any) -> Any:
    """As JSON would give it back. A class or a function goes by its name."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    for kind in (bool, float, str):
        if type(value) is kind:
            return value
    if value is None or (type(value) is int and abs(value) < 2**63):
        return value
    # An address differs from process to process.
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", str(value))


class Choices:
    def __init__(self, options: Sequence[Any]) -> None:
        self.options = list(options)
        if not self.options:
            raise ValueError("it has no choices")
        self.labels = [_plain(option) for option in self.options]
        # Two lambdas have the same name.
        for index, label in enumerate(self.labels):
            is_object = isinstance(label, str) and not isinstance(self.options[index], str)
            if is_object and label in self.labels[:index]:
                self.labels[index] = f"{label}#{index}"

    def find(self, label: Any) -> int | None:
        equal = [
            index
            for index, own in enumerate(self.labels)
            if own == label or (own != own and label != label)  # NaN may be a choice.
        ]
        # True equals 1, and both may be choices.
        return min(equal, key=lambda i: type(self.labels[i]) is not type(label), default=None)

    def fields(self) -> dict[str, Any]:
        return {"choices": json_value(self.labels)}


class Range(NamedTuple):
    low: float
    high: float
    step: float  # 0 if it is continuous.
    log: bool
    integer: bool

    @classmethod
    def of(cls, low: float, high: float, step: float | None, log: bool, integer: bool) -> Range:
        """It refuses what Optuna refuses, and like Optuna lowers `high` to the last step."""
        kind = int if integer else float
        low, high = kind(low), kind(high)
        if not (math.isfinite(low) and math.isfinite(high) and low <= high):
            raise ValueError(f"it needs finite ends with low <= high, and has {low} and {high}")
        if step is not None and not kind(step) > 0:
            raise ValueError(f"its step must be above 0, and is {step}")
        if log and (low <= 0 or step != (1 if integer else None)):
            raise ValueError("with log=True it needs a low above 0, and no step")
        made = cls(low, high, 0 if step is None else kind(step), bool(log), integer)
        return made._replace(high=made.at(made.steps())) if made.step else made

    def steps(self) -> int:
        low, high, step = (decimal.Decimal(str(x)) for x in self[:3])
        return int((high - low) / step)

    def at(self, index: int) -> float:
        if self.integer:
            return self.low + index * self.step
        return float(decimal.Decimal(str(self.low)) + index * decimal.Decimal(str(self.step)))

    def nearest(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        return self.at(round((value - self.low) / self.step)) if self.step else float(value)

    def from_unit(self, unit: float) -> float:
        """A uniform `unit` in [0, 1) gives the distribution."""
        low, high = self.low - self.step / 2, self.high + self.step / 2  # Whole cells at the ends.
        if self.log:
            return self.nearest(math.exp(math.log(low) + unit * (math.log(high) - math.log(low))))
        return self.nearest((1 - unit) * low + unit * high)

    def fields(self) -> dict[str, Any]:
        ends = {"low": float(self.low), "high": float(self.high), "step": float(self.step)}
        return {**ends, "integer": self.integer, "log": self.log}


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
