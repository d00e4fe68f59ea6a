"""Tells whether a loop that has ended went on training after its last report."""

from __future__ import annotations

import ast
import functools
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


def _texts_of(loop: ast.For | ast.While) -> list[str]:
    """Those of a loop such as `for phase in ["train", "val"]`, whose passes are no epochs."""
    items = getattr(getattr(loop, "iter", None), "elts", ())
    return [it.value for it in items if isinstance(getattr(it, "value", None), str)]


def _loops_around(place: Place) -> list[ast.For | ast.While]:
    code, line = place
    return [loop for loop, lines in loops_in_file(code.co_filename) if line in lines]


@functools.cache
def _tests_after(place: Place, earlier: Place) -> bool:
    """Whether a report in a loop is on the test set, after the last epoch's earlier one."""
    around, around_earlier = _loops_around(place), _loops_around(earlier)
    if not around or not around_earlier:
        return False
    if around[0] is not around_earlier[0]:
        return any("test" in text.lower() for text in _texts_of(around[0]))
    return (
        around == around_earlier
        and earlier[1] < place[1]
        and any(
            isinstance(node, ast.If)
            and isinstance(node.body[-1], (ast.Break, ast.Return))
            and earlier[1] < node.lineno <= place[1] <= node.body[-1].lineno
            for node in ast.walk(around[-1])
        )
    )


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
        self._has_ended = False
        self._before: dict[str, int] = {}
        self._latest: dict[str, int] = {}

    def _ends_training(self, frame: FrameType) -> bool:
        place = frame.f_code, frame.f_lineno
        if not self._places or place == self._places[0] or not _tests_after(place, self._places[0]):
            return False
        now, loop = counters_of(frame), _loops_around(place)[-1]
        if names := self._latest.keys() & _counter_names(loop):
            return all(now.get(it) == self._latest[it] for it in names)
        return bool(_texts_of(loop)) or not _may_skip(self._places[0], loop.lineno)

    def note_report(self, frames: list[FrameType]) -> bool:
        """Returns false if it is in no loop that trains."""
        for depth in reversed(range(len(frames))):
            frame = frames[depth]
            if is_in_loop(frame.f_code, frame.f_lasti):
                if self._ends_training(frame):
                    return False
                self._places = [(it.f_code, it.f_lineno) for it in frames[depth:]]
                self._before, self._latest = self._latest, counters_of(frame)
                self._frame_id, self._has_ended = id(frame), False
                return True
        return False

    def take_unreported_training(self, frames: list[FrameType]) -> bool:
        """For a report after the loop. Only the first of those can follow any training."""
        places = self._places
        if not places or self._has_ended:
            return False
        self._has_ended = True
        code, around = places[0][0], _loops_around(places[0])
        around = [loop for loop in around if not _texts_of(loop)] or around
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
