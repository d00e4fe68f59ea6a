"""What hpsweep adds to the checkpoints that a trial's code saves by itself.

Before a report, each rank writes a note. The trial's rank 0 stores the folder of notes with the
checkpoint, and a run that resumes from that checkpoint is told where the folder is.
"""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Union

from .link import Message
from .loop_generators import LoopGenerators, Note
from .mutation import Mutation

Checkpoint = Union[str, "os.PathLike[str]", None]


class Notes:
    def __init__(self, begin: Message, rank: int, ranks: int) -> None:
        self._stored, self._new = begin["notes"], Path(begin["new_notes"])
        self._rank, self._ranks = rank, ranks
        self._written: Path | None = None

    def read(self) -> tuple[Note, Note | None] | None:
        """Rank 0's note, and this rank's if every rank has one of the same report."""
        folder = Path(self._stored)
        if not (self._stored and (folder / "first").exists()):
            return None
        first = json.loads((folder / "first").read_text())
        names = ["first", *(f"rank{rank}-{first['report']}" for rank in range(1, self._ranks))]
        if first["ranks"] != self._ranks or not set(os.listdir(folder)).issuperset(names):
            return first, None
        return first, json.loads((folder / names[self._rank]).read_text())

    def write(self, report: str, checkpoint: Checkpoint, note: Note) -> None:
        """launcher/store/trial_files.cpp goes by these names."""
        if self._rank == 0:
            assert checkpoint is not None
            name = f"first-{zlib.crc32(os.fsencode(os.path.realpath(checkpoint))):08x}"
        else:
            name = f"rank{self._rank}-{report}"
            if self._written:
                self._written.unlink(missing_ok=True)  # Rank 0 had not saved.
        unfinished = self._new / f"unfinished{self._rank}"
        # If rank 0 has not waited for this rank, it may remove the empty folder in between.
        with contextlib.suppress(FileNotFoundError):
            self._new.mkdir(parents=True, exist_ok=True)
            unfinished.write_text(json.dumps({**note, "ranks": self._ranks, "report": report}))
            self._written = unfinished.replace(self._new / name)

    def close(self) -> None:
        if self._written:
            with contextlib.suppress(OSError):
                self._written.unlink(missing_ok=True)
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

    def before_report(
        self, frame: FrameType, is_epoch: bool, checkpoint: Checkpoint, may_have_saved: bool
    ) -> None:
        if is_epoch:
            self.mutation.before_epoch_is_reported()
        self._epochs += is_epoch
        self._reports_since_epoch = 0 if is_epoch else self._reports_since_epoch + 1
        if note := self.generators.on_report(frame, is_epoch, may_have_saved):
            report = f"{self._epochs}-{self._reports_since_epoch}"
            self._notes.write(
                report, checkpoint, {"generators": note, "mutation": self.mutation.note()}
            )
