"""Finds the loop in which a trial's own code trains, and notices when a resumed run enters it."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

Place = tuple[CodeType, int]  # A line of a function.


class Loop(NamedTuple):
    """Names a loop in a way that outlasts a move of the project, and an edit elsewhere in it."""

    file: str
    function: str
    header: str
    occurrence: int  # Among the function's loops with that header.


@functools.cache
def tree_of(path: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):  # It has been edited since it was imported.
        return ast.Module([], [])


@functools.cache
def loops_in_file(path: str) -> list[tuple[ast.For | ast.While, range]]:
    """With the lines of each, outer loops before inner ones."""
    loops = [node for node in ast.walk(tree_of(path)) if isinstance(node, (ast.For, ast.While))]
    return [
        (loop, range(loop.lineno, (loop.body[-1].end_lineno or loop.lineno) + 1))
        for loop in sorted(loops, key=lambda loop: loop.lineno)
    ]


@functools.cache
def _loops_from(code: CodeType) -> dict[Loop, range]:
    """Those of the function, and of all that follows it in its file."""
    found: dict[Loop, range] = {}
    for node, lines in loops_in_file(code.co_filename):
        if lines.start >= code.co_firstlineno:
            header = ast.unparse(node.iter if isinstance(node, ast.For) else node.test)
            loop = Loop(os.path.basename(code.co_filename), code.co_name, header, 0)
            while loop in found:
                loop = loop._replace(occurrence=loop.occurrence + 1)
            found[loop] = lines
    return found


@functools.cache
def _loops_around(code: CodeType, line: int) -> list[Loop]:
    return [loop for loop, lines in _loops_from(code).items() if line in lines]


def frames_below(top: FrameType | None, frame: FrameType | None) -> list[FrameType]:
    """From the one that `top` has called down to `frame`. None of another thread's."""
    frames = []
    while frame is not None and frame is not top:
        frames.append(frame)
        frame = frame.f_back
    return [] if frame is None else frames[::-1]


def training_loop(report: list[Place], resume: list[Place]) -> tuple[int, Loop] | None:
    """The outermost loop around a report, and its depth in the stack.

    `resume` is the stack at which the code asked for its checkpoint. A loop around that too, such
    as one that tries again with a smaller batch, also holds the code that draws the data's split.
    """
    loops = [(depth, loop) for depth, it in enumerate(report) for loop in _loops_around(*it)]
    around_set_up = {loop for it in resume for loop in _loops_around(*it)}
    return next((it for it in loops if it[1] not in around_set_up), loops[-1] if loops else None)


class LoopEntry:
    """Traces the calling thread until it enters the loop, and then calls back with its frame."""

    def __init__(self, loop: Loop, on_entry: Callable[[FrameType], None]) -> None:
        self._loop, self._on_entry = loop, on_entry
        self._earlier_trace = sys.gettrace()
        self._trace = self._on_call
        sys.settrace(self._trace)

    def stop(self) -> None:
        if sys.gettrace() is self._trace:
            sys.settrace(self._earlier_trace)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if code.co_name != self._loop.function or not code.co_filename.endswith(self._loop.file):
            return None
        lines = _loops_from(code).get(self._loop)
        return lines and functools.partial(self._on_line, lines)

    def _on_line(self, lines: range, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and frame.f_lineno in lines and sys.gettrace() is self._trace:
            self.stop()
            frame.f_trace = None
            self._on_entry(frame)
        return frame.f_trace
