"""Walks and fills the dicts and lists that hold a trial's objects."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from typing import Any

from .arrays import is_instance
from .sharded import layout_of
from .stateful import is_stateful

SCALARS = (bool, int, float, str, type(None))


def keys_of(value: Any) -> Any:
    """Of a dict, a list or a tuple. Anything else has none."""
    if isinstance(value, list) or type(value) is tuple:
        return range(len(value))
    return value.keys() if isinstance(value, dict) and not is_stateful(value) else ()


def members_of(value: Any, path: str) -> list[tuple[Any, Any, str]]:
    """The key, value and path of each member that is no mere number or text."""
    items = ((key, value[key]) for key in keys_of(value))
    return [(key, it, f"{path}[{key!r}]") for key, it in items if not isinstance(it, SCALARS)]


def walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, value
    for _, member, where in members_of(value, path):
        yield from walk(member, where)


def replaced(container: Any, members: dict[Any, Any]) -> Any:
    if all(container[key] is member for key, member in members.items()):
        return container
    result = list(container) if isinstance(container, tuple) else copy.copy(container)
    for key, member in members.items():
        result[key] = member
    return tuple(result) if isinstance(container, tuple) else result


def fill(target: Any, source: Any) -> Any:
    """`target` with the contents of `source`, or `source` if `target` cannot be changed."""
    if target is source:
        return target
    if is_instance(target, "torch", "Tensor") and target.shape == source.shape:
        is_expanded = target.layout == sys.modules["torch"].strided and 0 in target.stride()
        if layout_of(target) == layout_of(source) and not is_expanded:
            target.detach().copy_(source.detach())
            return target
    elif is_instance(target, "numpy", "ndarray") and target.shape == source.shape:
        if target.flags.writeable:
            target[...] = source
            return target
    elif hasattr(target, "clear"):
        target.clear()
        (target.update if hasattr(target, "update") else target.extend)(source)
        return target
    return source
