"""Gives a trainer's loaded optimizers and schedulers the values that PBT has changed.

It changes the groups in place. The state_dict() of a sharded optimizer is collective, or refused.
"""

from __future__ import annotations

import types
from typing import Any

from .._state.retune import follow_cycles, options_of, retuned

Options = dict[str, Any]


def retune(things: list[Any], old: list[Any], new: list[Any]) -> None:
    """`old` and `new` are their options in the run that saved and in this one. Optimizers first."""
    if old == new:
        return
    for thing, then, now in zip(things, old, new):
        if hasattr(thing, "param_groups"):
            _retune_groups(thing.param_groups, then["param_groups"], now["param_groups"])
            continue
        if then != now:
            thing.load_state_dict(retuned(thing.state_dict(), then, now))
        if hasattr(thing, "base_lrs"):
            groups = thing.optimizer.param_groups
            thing.base_lrs = [
                it.get("initial_lr", rate) for it, rate in zip(groups, thing.base_lrs)
            ]
            thing._last_lr = [group["lr"] for group in groups]
    follow_cycles(things)


def _retune_groups(groups: list[Options], old: list[Options], new: list[Options]) -> None:
    added = [_following_first(group, old[0], new[0]) for group in groups[len(old) :]]
    changes = [*map(retuned, groups, old, new), *added]
    filled: dict[int, Any] = {}  # Groups may share a tensor, and a CUDA graph may hold its address.
    for group, changed in zip(groups, changes):
        for name, value in changed.items():
            held = group[name]
            if held is not value:
                can_fill = hasattr(held, "fill_") and filled.setdefault(id(held), value) == value
                group[name] = held.fill_(value) if can_fill else value


def _following_first(group: Options, old: Options, new: Options) -> Options:
    """An added group's rate changes in proportion. An option that it shared, it goes on sharing."""
    options = options_of(types.SimpleNamespace(param_groups=[group]))["param_groups"][0]
    shared = {name: group[name] for name, value in options.items() if value == old.get(name)}
    base = "initial_lr" if "initial_lr" in old else "lr"
    factor = new[base] / old[base] if old.get(base) else 1
    rates = {name: group[name] * factor for name in ("lr", "initial_lr") if name in group}
    return {**retuned(shared, old, new), **rates}
