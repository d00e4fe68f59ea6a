"""Tells whether a loop that has ended went on training after its last report."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import FrameType

from .._state.variables import counters_of
from .flow import is_in_loop
from .training_loop import Place, loops_in_file, tree_of


def _counter_names(loop: ast.For | ast.While) -> Iterator[str]:
    """The variables that may change once in each pass."""
    targets = [it.target for it in loop.body if isinstance(it, ast.AugAssign)]
    for target in [loop.target] if isinstance(loop, ast.For) else targets:
        yield from (it.id for it in ast.walk(target) if isinstance(it, ast.Name))


def _may_skip(place: Place, first_line: int) -> bool:
    """Whether the code from that line on can pass the place by."""
    code, line = place
    for node in ast.walk(tree_of(code.co_filename)):
        if not first_line <= getattr(node, "lineno", 0) <= line:
            continue
        if isinstance(node, ast.If) and line <= (node.end_lineno or 0):
            return True
        is_in_helper = first_line == code.co_firstlineno
        if isinstance(node, ast.Return if is_in_helper else ast.Continue) and node.lineno < line:
            return True
    return False


class LoopPasses:
    """Keeps the integers of the loop's function, as they were at the loop's last two reports."""

    def __init__(self) -> None:
        self._places: list[Place] = []  # From the loop's function down to the report.
        self._frame_id = 0  # The frame itself would keep the function's tensors alive.
        self._before: dict[str, int] = {}
        self._latest: dict[str, int] = {}

    def note_report(self, frames: list[FrameType]) -> bool:
        """Returns false if it is in no loop."""
        for depth in reversed(range(len(frames))):
            frame = frames[depth]
            if is_in_loop(frame.f_code, frame.f_lasti):
                self._places = [(it.f_code, it.f_lineno) for it in frames[depth:]]
                self._before, self._latest = self._latest, counters_of(frame)
                self._frame_id = id(frame)
                return True
        return False

    def take_unreported_training(self, frames: list[FrameType]) -> bool:
        """For a report after the loop. Only the first of those can follow any training."""
        places, self._places = self._places, []
        if not places:
            return False
        code, line = places[0]
        around = [loop for loop, lines in loops_in_file(code.co_filename) if line in lines]
        if not around:  # There is no source to tell by.
            return True
        skips = _may_skip(places[0], around[-1].lineno) or any(
            _may_skip(it, it[0].co_firstlineno) for it in places[1:]
        )
        names = self._latest.keys() & _counter_names(around[-1])
        if not skips or any(self._before.get(it) == self._latest[it] - 1 for it in names):
            return False  # Each pass has reported.
        frame = next((it for it in frames if id(it) == self._frame_id and it.f_code is code), None)
        if not (frame and names):
            return True
        now = counters_of(frame)
        return any(now.get(it) != self._latest[it] for it in names)
