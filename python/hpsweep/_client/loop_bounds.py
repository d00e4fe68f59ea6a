"""Tells from the source whether the loop around a report ends at a given length."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .._state.variables import variables_of
from .training_loop import loops_in_file

_COUNTERS = ("range", "trange", "arange", "islice")
_ENDS_ON_THE_RIGHT, _ENDS_ON_THE_LEFT = (ast.Lt, ast.LtE), (ast.Gt, ast.GtE)


def _is_variable(node: ast.AST) -> bool:
    """Such as args.epochs or config["epochs"], which can be read again without any effect."""
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant):
        return False
    is_part = isinstance(node, (ast.Attribute, ast.Subscript))
    return _is_variable(node.value) if is_part else isinstance(node, ast.Name)  # type: ignore[attr-defined]


def _values_in(node: ast.AST, variables: dict[str, Any]) -> Iterator[Any]:
    """Of its variables. A literal is no length that the trial was told."""
    if not (isinstance(node, ast.expr) and _is_variable(node)):
        for child in ast.iter_child_nodes(node):
            yield from _values_in(child, variables)
        return
    try:
        yield eval(compile(ast.Expression(node), "<loop>", "eval"), variables)
    except Exception:  # The loop's body has deleted it.
        return


def _ends_of_test(test: ast.expr) -> Iterator[ast.expr]:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        for part in test.values:
            yield from _ends_of_test(part)
    elif isinstance(test, ast.Compare):
        if isinstance(test.ops[-1], _ENDS_ON_THE_RIGHT):
            yield test.comparators[-1]
        elif isinstance(test.ops[0], _ENDS_ON_THE_LEFT):
            yield test.left


def _ends_of_counters(iterable: ast.expr) -> Iterator[ast.expr]:
    for call in ast.walk(iterable):
        if isinstance(call, ast.Call) and call.args:
            name = getattr(call.func, "attr", getattr(call.func, "id", ""))
            if name in _COUNTERS:
                yield call.args[min(len(call.args), 3 if name == "islice" else 2) - 1]


def _ranges_in(iterable: ast.expr, variables: dict[str, Any]) -> list[range]:
    """Those that were made before the loop, perhaps for a progress bar."""
    values = (
        getattr(it, "__dict__", {}).get("iterable", it) for it in _values_in(iterable, variables)
    )
    return [it for it in values if isinstance(it, range)]


def _ends_at(loop: ast.For | ast.While, variables: dict[str, Any], length: float) -> bool:
    if isinstance(loop, ast.While):
        ends = list(_ends_of_test(loop.test))
    elif any(it.stop - length in (0, 1) for it in _ranges_in(loop.iter, variables)):
        return True
    else:
        ends = list(_ends_of_counters(loop.iter))
    values = (it for end in ends for it in _values_in(end, variables))
    return any(isinstance(it, numbers.Real) and it == length for it in values)


def _is_counted(loop: ast.For | ast.While) -> bool:
    return isinstance(loop, ast.For) and (
        isinstance(loop.iter, (ast.List, ast.Tuple)) or any(_ends_of_counters(loop.iter))
    )


def ends_at_length(frames: list[FrameType], length: float) -> bool:
    """Whether a variable of that value bounds a loop, and no loop around that may be endless."""
    for frame in frames:
        for loop, lines in loops_in_file(frame.f_code.co_filename):
            if frame.f_lineno in lines and lines.start >= frame.f_code.co_firstlineno:
                if _ends_at(loop, variables_of(frame), length):
                    return True
                if not _is_counted(loop):
                    return False
    return False
