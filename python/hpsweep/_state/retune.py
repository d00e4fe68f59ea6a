"""Lets the values that an optimizer or scheduler was made with win over those in a checkpoint.

A checkpoint holds the options as they were at construction beside their later state. Where this run
was constructed alike, the state stands. Where it was not, as after a mutation, the new value does.
"""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from .trees import SCALARS


def plain(value: Any) -> Any:
    """As JSON, without the weights of an optimizer's group."""
    if isinstance(value, dict):
        return {k: plain(v) for k, v in value.items() if isinstance(k, str) and k != "params"}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        return value.item()
    return value if isinstance(value, SCALARS) else None


def options_of(thing: Any) -> Any:
    """As JSON. Nothing unless it is an optimizer or a learning-rate scheduler."""
    if hasattr(thing, "param_groups"):
        return plain({"param_groups": thing.param_groups})
    if (
        hasattr(thing, "optimizer")
        and hasattr(thing, "state_dict")
        and not hasattr(thing, "parameters")
    ):
        return plain(thing.state_dict())
    return None


def _like(state: Any, new: Any) -> Any:
    """A value that was a tensor stays one."""
    return state.new_full(state.shape, new) if hasattr(state, "new_full") else new


def _rate(rate: Any, old: float, new: float) -> Any:
    """The new rate, decayed as far as the old one had."""
    return rate * (new / old) if old else _like(rate, new)


def retuned(state: Any, old: Any, new: Any) -> Any:
    """`old` and `new` are the options of the run that saved `state`, and of this one."""
    if old == new or old is None or new is None:
        return state
    if isinstance(state, dict) and isinstance(old, dict) and isinstance(new, dict):
        result = {key: retuned(item, old.get(key), new.get(key)) for key, item in state.items()}
        base = "initial_lr" if "initial_lr" in old and "initial_lr" in new else "lr"
        if "lr" in state and base in old and old[base] != new.get(base, old[base]):
            result["lr"] = _rate(state["lr"], old[base], new[base])
        if "_last_lr" in state and old.get("base_lrs") != new.get("base_lrs"):
            result["_last_lr"] = list(
                map(_rate, state["_last_lr"], old["base_lrs"], new["base_lrs"])
            )
        return result
    if isinstance(state, (list, tuple)) and isinstance(old, list) and isinstance(new, list):
        if not len(old) == len(new) <= len(state):
            return type(state)(new)
        # What training has added, such as a parameter group, stays.
        return type(state)([*map(retuned, state, old, new), *state[len(old) :]])
    return _like(state, new)


def set_rate(group: dict[str, Any], rate: Any) -> None:
    if hasattr(group["lr"], "fill_"):
        group["lr"].fill_(float(rate))  # A CUDA graph may hold the tensor's address.
    else:
        group["lr"] = rate


def follow_cycles(things: Iterable[Any]) -> None:
    """Call it after a load in which some options were new.

    A cyclic schedule sets the rate and the momentum from several options and the step, so neither
    can be scaled. The scheduler works both out again, at the step that it has reached.
    """
    schedulers = sys.modules.get("torch.optim.lr_scheduler")
    if schedulers is None:
        return
    for thing in things:
        while isinstance(thing, schedulers.SequentialLR):
            passed = sum(milestone <= thing.last_epoch for milestone in thing._milestones)
            thing = thing._schedulers[passed]
        if not isinstance(thing, (schedulers.OneCycleLR, schedulers.CyclicLR)):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns of a call from outside step().
            rates = thing.get_lr()
        for group, rate in zip(thing.optimizer.param_groups, rates):
            set_rate(group, rate)
        thing._last_lr = list(rates)
