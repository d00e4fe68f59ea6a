"""Marks a learning rate that has come from a PBT donor's checkpoint, until the first step."""

from __future__ import annotations

import math
from typing import Any


class DonorsRate(float):
    """The mark outlasts a decay, as by a scheduler's step before the optimizer's. It goes when the
    code scales the rate from the donor's first value, `old`, to its own, `new`."""

    _old: float
    _new: float

    def __new__(cls, value: float, old: float, new: float) -> DonorsRate:
        rate = super().__new__(cls, value)
        rate._old, rate._new = old, new
        return rate

    def __reduce__(self) -> Any:
        return float, (float(self),)

    def _marked(self, result: Any, other: Any) -> Any:
        if result is NotImplemented:
            return result
        is_scaled = math.isclose(result * self._old, float(self) * self._new)
        is_part_of_scaling = other in (self._old, self._new)
        return (
            result if is_scaled or is_part_of_scaling else DonorsRate(result, self._old, self._new)
        )

    def __mul__(self, other: Any) -> Any:
        return self._marked(super().__mul__(other), other)

    def __truediv__(self, other: Any) -> Any:
        return self._marked(super().__truediv__(other), other)

    def __add__(self, other: Any) -> Any:
        return self._marked(super().__add__(other), None)

    def __sub__(self, other: Any) -> Any:
        return self._marked(super().__sub__(other), None)

    __rmul__, __radd__ = __mul__, __add__
