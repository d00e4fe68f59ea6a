"""What the owner of a value knows about it, and the value itself does not show."""

from __future__ import annotations

from typing import Any, NamedTuple

ABSENT: Any = object()  # As the value of a dict's key, it leaves that key out.


class Note(NamedTuple):
    """It holds for all that is inside the value."""

    # The parameter that this is an optimizer's state or the gradient of. A tensor of the same shape
    # is sharded and placed as the parameter is, which a resume knows before the tensor exists.
    parameter: Any = None
    # It may differ between ranks, but any rank's will do for a rank that is new.
    is_loose: bool = False
    # The load moves it to its device, which takes less of the GPU's memory.
    is_moved: bool = False
    # A load would copy into this very memory, so the checkpoint may as well be read into it.
    is_live: bool = False
    # One rank alone has the value, and after a resume it may be another. None for other values.
    is_mine: bool | None = None


class Noted:
    """Stands in a state for its value."""

    __slots__ = ("note", "value")

    def __init__(self, value: Any, note: Note) -> None:
        self.value, self.note = value, note
