"""Reads from bytecode whether a call is inside a loop, and what the code after it will do.

Every run asks this once, so it needs no source file, and reads only the functions that it follows.
"""

from __future__ import annotations

import contextlib
import dis
import functools
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from .._state.variables import variables_of
from .origin import is_users

_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_NEVER_GO_ON = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_ALWAYS_JUMP = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")
_LOAD_VARIABLE = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")
_CALLBACK_MODULES = ("hpsweep.lightning", "hpsweep.transformers")
_MOST_FUNCTIONS = 200
_UNKNOWN = object()


class _Flow:
    """Where one function's instructions lead, unless one of them raises."""

    def __init__(self, code: CodeType) -> None:
        self._instructions = list(dis.get_instructions(code))
        self._index = {it.offset: index for index, it in enumerate(self._instructions)}
        # Since Python 3.12 an exception's handler jumps back too, but no jump leads to it.
        self._loops = [
            range(it.argval, it.offset + 1)
            for it in self._instructions
            if it.opcode in _JUMPS and it.argval <= it.offset and it in self.after(it.argval)
        ]

    def is_in_loop(self, offset: int) -> bool:
        return any(offset in loop for loop in self._loops)

    def after(self, offset: int) -> list[dis.Instruction]:
        """The instructions that can be reached from the one at that offset."""
        while offset > 0 and offset not in self._index:  # It may point into an inline cache.
            offset -= 2
        reached: set[int] = set()
        waiting = [self._index[max(offset, 0)]]
        while waiting:
            if (index := waiting.pop()) in reached or index == len(self._instructions):
                continue
            reached.add(index)
            it = self._instructions[index]
            if it.opcode in _JUMPS:
                waiting.append(self._index[it.argval])
            if not it.opname.startswith(_NEVER_GO_ON + _ALWAYS_JUMP):
                waiting.append(index + 1)
        return [self._instructions[index] for index in sorted(reached)]


_flow_of = functools.lru_cache(1024)(_Flow)


@functools.lru_cache(1024)
def is_in_loop(code: CodeType, offset: int) -> bool:
    return _flow_of(code).is_in_loop(offset)


def training_follows(frames: list[FrameType], trial: Any) -> bool:
    """Whether the frames go on to trial.epochs(), to a callback, or to a loop that reports."""
    search = _Search(trial)
    return any(search.in_rest_of(frame) for frame in reversed(frames))


def _is_method_call(load: dis.Instruction) -> bool:
    return load.opname == "LOAD_METHOD" or "NULL|self" in load.argrepr


def _stored_attribute(owner: Any, name: str) -> Any:
    """As getattr, but it runs no property and no __getattr__."""
    if issubclass(type(owner), type):
        tables = [vars(base) for base in owner.__mro__]
    else:
        tables = [vars(base) for base in type(owner).__mro__]
        with contextlib.suppress(AttributeError):
            tables.insert(0, object.__getattribute__(owner, "__dict__"))
    return next((table[name] for table in tables if name in table), _UNKNOWN)


def _variables_of_function(function: FunctionType) -> dict[str, Any]:
    variables = dict(function.__globals__)
    for name in function.__code__.co_varnames:
        variables.pop(name, None)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # It has yet to be assigned.
            variables.pop(name, None)
    return variables


class _Search:
    """Follows the names that the code loads into the user's own functions. It runs none of them."""

    def __init__(self, trial: Any) -> None:
        self._trial = trial
        self._seen: set[tuple[CodeType, bool]] = set()
        self._classes: dict[type, None] = {}  # Those whose methods an unknown object may have.

    def in_rest_of(self, frame: FrameType) -> bool:
        code, variables = frame.f_code, variables_of(frame)
        return self._in_code(code, variables, False, _flow_of(code).after(frame.f_lasti))

    def _in_function(self, code: CodeType, variables: dict[str, Any], repeats: bool) -> bool:
        if (code, repeats) in self._seen or len(self._seen) == _MOST_FUNCTIONS:
            return False
        self._seen.add((code, repeats))
        return self._in_code(code, variables, repeats, _flow_of(code).after(0))

    def _in_code(
        self,
        code: CodeType,
        variables: dict[str, Any],
        repeats: bool,
        instructions: Iterable[dis.Instruction],
    ) -> bool:
        """`repeats` says that a loop calls the code."""
        name, value, variables = "", _UNKNOWN, dict(variables)
        for it in instructions:
            in_loop = repeats or _flow_of(code).is_in_loop(it.offset)
            owner_name, owner, name, value = name, value, "", _UNKNOWN
            if it.opname.startswith(_LOAD_VARIABLE):
                *others, name = it.argval if isinstance(it.argval, tuple) else [it.argval]
                if any(self._in_value(variables.get(k), variables, in_loop) for k in others):
                    return True
                value = variables.get(name, _UNKNOWN)
            elif it.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                name = it.argval
                if owner is self._trial or owner is _UNKNOWN:
                    # Another object's `epochs`, such as that of the options, is a number.
                    is_trials = owner is not _UNKNOWN or owner_name == "trial"
                    if name == "epochs" and (is_trials or _is_method_call(it)):
                        return True
                    if name == "report" and in_loop:
                        return True
                if f"{owner_name}.{name}" in _CALLBACK_MODULES:  # They are imported on demand.
                    return True
                value = self._attribute(owner, name)
            elif it.opname == "IMPORT_NAME" and it.argval in _CALLBACK_MODULES:
                return True
            elif it.opname == "LOAD_CONST" and isinstance(it.argval, CodeType):
                value = it.argval
            elif it.opname.startswith("STORE_") and isinstance(owner, CodeType):
                variables[it.argval] = owner
            elif it.opname in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE", "LOAD_CONST"):
                value = owner if isinstance(owner, CodeType) else _UNKNOWN
                continue
            if value is not _UNKNOWN and self._in_value(value, variables, in_loop):
                return True
        return False

    def _attribute(self, owner: Any, name: str) -> Any:
        for it in self._classes if owner is _UNKNOWN else [owner]:
            if (found := _stored_attribute(it, name)) is not _UNKNOWN:
                return found
        return _UNKNOWN

    def _in_value(self, value: Any, variables: dict[str, Any], repeats: bool) -> bool:
        kind = type(value)  # isinstance would wake a lazy proxy.
        if kind is CodeType:
            # A lambda is handed to a library, whose loop calls it.
            return self._in_function(value, variables, repeats or value.co_name == "<lambda>")
        if kind is FunctionType:
            if wrapped := vars(value).get("__wrapped__"):
                return self._in_value(wrapped, variables, repeats)
            if not is_users(value.__code__.co_filename):
                return value is type(self._trial).report and repeats
            return self._in_value(value.__code__, _variables_of_function(value), repeats)
        if kind is functools.partial:
            return self._in_value(value.func, variables, repeats)
        if kind in (MethodType, staticmethod, classmethod):
            return self._in_value(value.__func__, variables, repeats)
        return self._in_class(value if issubclass(kind, type) else kind, repeats)

    def _in_class(self, kind: type, repeats: bool) -> bool:
        if kind in self._classes or kind.__module__ == "builtins":
            return False
        if any(base.__module__ in _CALLBACK_MODULES for base in kind.__mro__):
            return True
        methods = [
            (name, it)
            for name, it in vars(kind).items()
            if type(it) is FunctionType and is_users(it.__code__.co_filename)
        ]
        if not methods:
            return False
        self._classes[kind] = None
        # A library's loop calls the methods of a callback.
        is_callback = any(base.__name__.endswith("Callback") for base in kind.__mro__)
        return any(
            self._in_value(method, {}, repeats or is_callback)
            for name, method in methods
            if is_callback or name in ("__init__", "__call__")
        )
