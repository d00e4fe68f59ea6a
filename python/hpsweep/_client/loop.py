"""Tells whether a `break` or an exception has left the loop over trial.epochs().

A generator gets GeneratorExit in both cases. But at a break all ranks have to save at once, before
they part ways in the code after the loop, and after an exception none may save.
"""

from __future__ import annotations

import opcode
from types import FrameType

_IS_GENERATOR = 0x20  # CO_GENERATOR.
# A break, or a return from inside a loop, drops the iterator with one of these. Neither can raise,
# and an exception drops the iterator while the frame is still at the instruction that raised it.
_DROPS_ITERATOR = ("POP_TOP", "POP_ITER")


def is_closed_by_break(generator: FrameType) -> bool:
    """`generator` is the frame that has got GeneratorExit. False if it may have been otherwise."""
    frame = generator.f_back
    while frame is not None:
        if opcode.opname[frame.f_code.co_code[frame.f_lasti]] in _DROPS_ITERATOR:
            return True
        # A generator that wraps the loop, as a progress bar does, is itself being closed.
        frame = frame.f_back if frame.f_code.co_flags & _IS_GENERATOR else None
    return False
