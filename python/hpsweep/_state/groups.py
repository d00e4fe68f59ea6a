"""An optimizer's parameter groups, where training has added, removed or reordered some."""

from __future__ import annotations

from typing import Any

from .optimizers import is_zero
from .retune import plain

Groups = list[list[str]]  # The names of each group's parameters.

_RATES = ("lr", "initial_lr", "max_lr", "min_lr")


def regroup(optimizer: Any, groups: list[list[Any]]) -> None:
    """The options of the new groups are left to the load that follows."""
    present, kept = optimizer.param_groups, 0
    for group, weights in zip(present, groups):
        if list(map(id, group["params"])) != list(map(id, weights)):
            break
        kept += 1
    options = dict(present[0])
    del present[kept:]
    if is_zero(optimizer):
        del optimizer.optim.param_groups[kept:]
        optimizer._clear_cache()
    for weights in groups[kept:]:
        optimizer.add_param_group({**options, "params": weights})


def _followed(value: Any, old: Any, new: Any, is_rate: bool) -> Any:
    """The option of an added group, where that of the first group has gone from `old` to `new`."""
    if is_rate and old and all(isinstance(it, (int, float)) for it in (value, old, new)):
        return value * (new / old)
    if isinstance(value, dict) and isinstance(old, dict) and isinstance(new, dict):
        return {k: _followed(it, old.get(k), new.get(k), k in _RATES) for k, it in value.items()}
    return new if value == old else value


def regrouped_options(
    state: Any, old: Any, new: Any, first: Groups, groups: Groups
) -> tuple[Any, Any]:
    """For `retuned`: the options of two runs' first groups, as they apply to the later `groups`.

    `state` is that of the optimizer or of its scheduler. The rate of a group that was added follows
    the first group's, in proportion.
    """
    if old == new or not all(isinstance(it, dict) for it in (state, old, new)):
        return old, new
    origin_of = {name: index for index, names in enumerate(first) for name in names}
    origins = [origin_of.get(names[0]) if names else None for names in groups]
    old, new = dict(old), dict(new)
    for key in state.keys() & old.keys() & new.keys():
        lists = (state[key], old[key], new[key])
        if [isinstance(it, list) and len(it) for it in lists] != [len(groups), *[len(first)] * 2]:
            continue
        values, olds, news = plain(state[key]), old[key], new[key]
        old[key] = [value if at is None else olds[at] for value, at in zip(values, origins)]
        new[key] = [
            _followed(value, olds[0], news[0], "lr" in key) if at is None else news[at]
            for value, at in zip(values, origins)
        ]
    return old, new
