"""Sees when the code binds another object to a variable that it passed to epochs()."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

_IS_FUNCTION = 1  # CO_OPTIMIZED.
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")
_LONGEST_ROUTE = 4
_GONE: Any = object()

# A variable's name, and the attributes and keys that lead on from it, as in self.nets["a"].
Route = tuple[Any, ...]


class _Arguments(NamedTuple):
    """What the source of a call mentions."""

    variables: set[str]
    words: set[Any]  # Attributes and constants.
    is_spread: bool  # Whether it has **, so that the objects were named elsewhere.


@functools.lru_cache
def _arguments(code: CodeType, offset: int) -> _Arguments:
    """Of the call of epochs() that is at this offset.

    An object often has several names, such as `model` and `best`, and only the one that was passed
    says which object the loop trains.
    """
    variables: set[str] = set()
    words: set[Any] = set()
    has_begun = is_spread = False
    for it in dis.get_instructions(code):
        if it.offset > offset:
            break
        values = it.argval if isinstance(it.argval, tuple) else (it.argval,)
        if it.opname in ("LOAD_ATTR", "LOAD_METHOD") and it.argval == "epochs":
            variables, words, has_begun = set(), set(), True
        elif it.opname.startswith(_LOADS):
            variables.update(values)
        elif it.opname.startswith("LOAD_"):
            words.update(value for value in values if isinstance(value, (str, int)))
        is_spread = it.opname == "CALL_FUNCTION_EX"
    return _Arguments(variables, words, is_spread) if has_begun else _Arguments(set(), set(), True)


def _drop_copy(frame: FrameType, variables: Any) -> None:
    """Before Python 3.13 the frame keeps the copy that f_locals makes, and so all its tensors."""
    if type(variables) is dict and frame.f_code.co_flags & _IS_FUNCTION:
        variables.clear()


def variables_of(frame: FrameType, is_traced: bool = False) -> dict[str, Any]:
    """The frame's own, and those of its module."""
    variables = frame.f_locals
    found = {**frame.f_globals, **variables}
    if not is_traced:  # When a trace function returns, Python writes the copy back into the frame.
        _drop_copy(frame, variables)
    return found


def counters_of(frame: FrameType) -> dict[str, int]:
    """The frame's own variables that hold integers."""
    variables = frame.f_locals
    found = {name: it for name, it in variables.items() if type(it) is int}
    _drop_copy(frame, variables)
    return found


def _member(holder: Any, key: Any) -> Any:
    """It runs none of the user's code, such as a property."""
    if issubclass(type(holder), dict):
        return dict.get(holder, key, _GONE)
    if type(holder) in (list, tuple):
        return holder[key] if isinstance(key, int) and -len(holder) <= key < len(holder) else _GONE
    try:
        fields = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return _GONE
    layers = fields.get("_modules")  # Where a PyTorch module keeps its submodules.
    return fields.get(key, layers.get(key, _GONE) if isinstance(layers, dict) else _GONE)


class Variables:
    """Those of the function that called epochs(), and of its file."""

    def __init__(self, frame: FrameType | None) -> None:
        self._frame = frame
        self._seen: dict[tuple[str, Route], Any] = {}  # By the path of the object that it held.

    def read(self) -> dict[str, Any]:
        return {} if self._frame is None else variables_of(self._frame)

    def routes_to(self, given: dict[str, Any]) -> dict[Route, Any]:
        """What the arguments of the call lead to. Call it while epochs() is being called."""
        if self._frame is None:
            return {}
        variables, arguments = self.read(), _arguments(self._frame.f_code, self._frame.f_lasti)
        names = set(arguments.variables)
        for keyword, thing in given.items() if arguments.is_spread else ():
            holders = [name for name, it in variables.items() if it is thing]
            names.update(holders if len(holders) == 1 else {keyword}.intersection(holders))
        routes: dict[Route, Any] = {(k,): it for k, it in variables.items() if k in names}
        ends = routes
        for _ in range(_LONGEST_ROUTE - 1):
            steps = ((route, key) for route in ends for key in arguments.words)
            members = {(*route, key): _member(ends[route], key) for route, key in steps}
            ends = {route: it for route, it in members.items() if it is not _GONE}
            routes = {**routes, **ends}
        return routes

    def watch(self, path: str, route: Route, value: Any) -> None:
        self._seen[path, route] = value

    def rebound(self, variables: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
        """The path, the variable's name and its new value, for each change since the last call."""
        for (path, route), seen in self._seen.items():
            value: Any = variables
            for key in route:
                value = _member(value, key)
            if value is not seen and value is not _GONE and value is not None:
                self._seen[path, route] = value
                yield path, ".".join(map(str, route)), value
