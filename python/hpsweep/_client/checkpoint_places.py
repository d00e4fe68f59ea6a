"""Lets each place in the code that reads should_checkpoint save once for a request.

Code may read it after each step and again at the end of the epoch. The first step's checkpoint
meets the rank's request, but it is the one at the epoch's end that has the weights of the score.
"""

from __future__ import annotations

from types import CodeType, FrameType

_Place = tuple[tuple[CodeType, int], ...]


def _place_of(frame: FrameType | None) -> _Place:
    """With its callers, since both reads may be in one function."""
    calls = []
    while frame is not None:
        calls.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return tuple(calls)


class CheckpointPlaces:
    """All ranks get the same answers from their rank, and so give the same."""

    def __init__(self) -> None:
        self.begin_epoch()

    def begin_epoch(self) -> None:
        self._is_for_epoch: bool | None = None  # Whether the request was there as the epoch began.
        self._served: set[_Place] = set()

    def answer(self, is_requested: bool, frame: FrameType) -> bool:
        if self._is_for_epoch is None:
            self._is_for_epoch = is_requested
        if not self._is_for_epoch or (place := _place_of(frame)) in self._served:
            return is_requested
        self._served.add(place)
        return True
