"""What hpsweep adds to the checkpoints that a trial's code saves by itself.

Before a report, each rank writes a note. The trial's rank 0 stores the folder of notes with the
checkpoint, and a run that resumes from that checkpoint is told where the folder is.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from .link import Message
from .loop_generators import LoopGenerators
from .mutation import Mutation


class Notes:
    def __init__(self, begin: Message, rank: int, ranks: int) -> None:
        self._stored, self._new = begin["notes"], Path(begin["new_notes"])
        self._rank, self._ranks = rank, ranks
        self._written: Path | None = None

    def read(self) -> tuple[dict[str, Any], dict[str, Any] | None] | None:
        """Rank 0's note, and this rank's if every rank has one."""
        folder = Path(self._stored)
        if not (self._stored and (folder / "0").exists()):
            return None
        first = json.loads((folder / "0").read_text())
        names = [self._name(rank, first["report"]) for rank in range(self._ranks)]
        if first["ranks"] != self._ranks or not set(os.listdir(folder)).issuperset(names):
            return first, None
        return first, json.loads((folder / names[self._rank]).read_text())

    @staticmethod
    def _name(rank: int, report: str) -> str:
        """Another rank's counts only if it is of the same report as rank 0's."""
        return f"{rank}-{report}" if rank else "0"

    def write(self, report: str, note: dict[str, Any]) -> None:
        self.remove()
        path = self._new / self._name(self._rank, report)
        unfinished = path.with_name(f"unfinished-{self._rank}")
        # If rank 0 has not waited for this rank, it may take the folder away in between.
        with contextlib.suppress(FileNotFoundError):
            self._new.mkdir(parents=True, exist_ok=True)
            unfinished.write_text(json.dumps({**note, "ranks": self._ranks, "report": report}))
            self._written = unfinished.replace(path)

    def remove(self) -> None:
        """The last note, unless it has been stored."""
        if self._written:
            self._written.unlink(missing_ok=True)

    def close(self) -> None:
        self.remove()
        if self._written:
            with contextlib.suppress(OSError):
                self._new.rmdir()


class OwnCheckpoints:
    def __init__(
        self, begin: Message, rank: int, ranks: int, top: FrameType, warn: Callable[[str], None]
    ) -> None:
        self._notes = Notes(begin, rank, ranks)
        self._epochs, self._reports_since_epoch = begin["epochs_done"], 0
        self._changes_params = begin["changes_params"]
        self.mutation = Mutation(begin["params"])
        self.generators = LoopGenerators(top, warn)

    def begin(self) -> None:
        """Before the function is called, in a run that resumes or whose parameters may change."""
        if notes := self._notes.read():
            first, own = notes
            self.mutation.resume(first["mutation"])
            self.generators.resume((own or first)["generators"], is_exact=own is not None)
        if self._changes_params:
            self.mutation.watch()

    def close(self) -> None:
        self.generators.close()
        self.mutation.close()
        self._notes.close()

    def before_report(self, frame: FrameType, is_epoch: bool, may_have_saved: bool) -> None:
        if is_epoch:
            self.mutation.before_epoch_is_reported()
        self._epochs += is_epoch
        self._reports_since_epoch = 0 if is_epoch else self._reports_since_epoch + 1
        if note := self.generators.on_report(frame, is_epoch, may_have_saved):
            report = f"{self._epochs}-{self._reports_since_epoch}"
            self._notes.write(report, {"generators": note, "mutation": self.mutation.note()})
