"""Finds the schedulers and optimizers that act on a trial's objects, but were not passed."""

from __future__ import annotations

import gc
import itertools
import json
import sys
import types
from typing import Any

from .arrays import is_instance
from .modules import is_module
from .optimizers import innermost, is_optimizer, is_zero, weights_of
from .retune import options_of
from .stateful import is_stateful
from .trees import SCALARS


def _fields_of(thing: Any) -> dict[str, Any]:
    """Without getattr, which would wake a lazy proxy."""
    try:
        return dict(object.__getattribute__(thing, "__dict__"))
    except AttributeError:
        return {}


def driven_by(thing: Any) -> Any:
    """The optimizer, if `thing` is a scheduler: it has one and a step(), and holds no model."""
    if not hasattr(type(thing), "step") or is_optimizer(thing):
        return None
    fields = _fields_of(thing).values()
    optimizers = [it for it in fields if is_optimizer(it)]
    return innermost(optimizers[0]) if optimizers and not any(map(is_module, fields)) else None


class Counters:
    """Gives a scheduler that has no state_dict() one, of its numbers."""

    def __init__(self, scheduler: Any) -> None:
        self._fields, self._first = vars(scheduler), _fields_of(scheduler)

    def state_dict(self) -> dict[str, Any]:
        numbers = ((k, it) for k, it in self._fields.items() if isinstance(it, SCALARS))
        return {k: it for k, it in numbers if k not in self._first or self._first[k] != it}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._fields.update(state)


def parts_of(thing: Any) -> dict[str, Any]:
    """The models, optimizers and schedulers that a stateful object holds, and so saves itself."""
    if is_module(thing) or is_optimizer(thing):
        return {}
    fields = _fields_of(thing)
    if driven_by(thing) is not None:
        fields = {k: it for k, it in fields.items() if not is_optimizer(it)}
    for name, value in list(fields.items()):
        if type(value) in (list, tuple) and len(value) <= 100:
            fields.update((f"{name}[{index}]", it) for index, it in enumerate(value))
    return {k: it for k, it in fields.items() if is_module(it) or is_optimizer(it) or driven_by(it)}


def _candidates(variables: dict[str, Any]) -> list[Any]:
    """The collector lists nothing that the file's import made, so the variables are needed too."""
    everything = [*variables.values(), *gc.get_objects()]
    kinds = list(map(type, everything))
    wanted = set(filter(_has_step, set(kinds)))
    found = itertools.compress(everything, map(wanted.__contains__, kinds))
    return list({id(it): it for it in found}.values())


def _has_step(kind: type) -> bool:
    return any(type(vars(it).get("step")) is types.FunctionType for it in kind.__mro__)


def unpassed(passed: list[Any], weights: set[Any], variables: dict[str, Any]) -> dict[str, Any]:
    """By names that a resume gives them too. `passed` includes the parts of what was passed."""
    candidates = _candidates(variables)
    inner = [it.optim for it in candidates if is_zero(it) and hasattr(it, "optim")]
    optimizers = {innermost(it) for it in passed if is_optimizer(it)}
    found = [
        it
        for it in candidates
        if is_optimizer(it) and hasattr(it, "param_groups") and it is innermost(it)
        if it not in optimizers and it not in inner and not weights.isdisjoint(weights_of(it))
    ]
    optimizers.update(found)
    found += [it for it in candidates if driven_by(it) in optimizers]
    if optimizers and "torch.amp" in sys.modules:
        scalers = (it for it in candidates if is_instance(it, "torch.amp", "GradScaler"))
        found += [it for it in scalers if it.is_enabled()]
    saved = {id(part) for it in found if is_stateful(it) for part in parts_of(it).values()}
    saved.update(map(id, passed))
    names = {id(value): name for name, value in sorted(variables.items(), reverse=True)}
    result: dict[str, Any] = {}
    for it in sorted(found, key=lambda it: json.dumps(options_of(it), sort_keys=True)):
        if id(it) not in saved:
            name = names.get(id(it), type(it).__name__)
            while name in result:
                name += "_"
            result[name] = it
    return dict(sorted(result.items()))


def _function_id(function: Any) -> Any:
    """Two lambdas that one line made from the same values do the same."""
    if type(function) is not types.FunctionType:
        return type(function)  # The scheduler saves its fields.
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    values = (*cells, *(function.__defaults__ or ()))
    return function.__code__, [it if isinstance(it, SCALARS) else id(it) for it in values]


class Lambdas:
    """A scheduler's function for each group, which its state dict leaves out."""

    def __init__(self, scheduler: Any) -> None:
        self._first = list(getattr(scheduler, "lr_lambdas", ()))

    def origins(self, scheduler: Any) -> list[int] | None:
        """Which of its first functions each present one is. None if one is new."""
        first, origins = list(map(_function_id, self._first)), []
        for index, it in enumerate(map(_function_id, getattr(scheduler, "lr_lambdas", ()))):
            if it not in first:
                return None
            origins.append(index if first[index : index + 1] == [it] else first.index(it))
        return origins

    def restore(self, scheduler: Any, origins: list[int]) -> None:
        if origins:
            scheduler.lr_lambdas = [self._first[index] for index in origins]
