"""A sweep's directory, as an object."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from .._results import tables
from .program import call

if TYPE_CHECKING:
    import optuna
    import pandas


class Best(TypedDict):
    trial: int
    score: float
    epochs: int
    progress: float
    checkpoint: Path | None
    params: dict[str, Any]
    metrics: dict[str, float]


def _is_in_queue(job: str) -> bool:
    """Whether SLURM still has the job, or might. It may be between two starts."""
    if not shutil.which("squeue"):
        return False
    asked = subprocess.run(["squeue", "-h", "-o", "%i", "-j", job], capture_output=True, text=True)
    return bool(asked.stdout.strip()) or (
        asked.returncode != 0 and "Invalid job" not in asked.stderr
    )


def _jobs_in(status: dict[str, Any]) -> set[str]:
    return {it[key] for it in status["jobs"] for key in ("job", "array")}


class Sweep:
    """A sweep that is queued, runs or has ended. It is named by its directory or by its config."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory: Path = tables.directory_of(directory).absolute()
        self._submitted: str | None = None  # The job that hpsweep.submit has queued.

    def __repr__(self) -> str:
        return f"hpsweep.Sweep({str(self.directory)!r})"

    def __fspath__(self) -> str:
        return str(self.directory)

    def _has_begun(self) -> bool:
        return not self._submitted or (self.directory / "journal").exists()

    def status(self) -> dict[str, Any]:
        """What `hpsweep status --json` prints. The state is "queued" while its job waits."""
        is_queued = bool(self._submitted and _is_in_queue(self._submitted))
        try:
            status: dict[str, Any] = json.loads(call(["status", self.directory, "--json"]))
        except ValueError:
            if not self._submitted:
                raise
            if not is_queued:
                raise RuntimeError(self._never_began()) from None
            return {"state": "queued", "job": self._submitted}
        is_queued = is_queued and not self._has_done_it(status)
        if (is_queued or status["queued"]) and status["state"] != "running":
            status["state"] = "queued"
        return status

    def _never_began(self) -> str:
        return f"job {self._submitted} has ended before the sweep began; see its output file"

    def _has_done_it(self, status: dict[str, Any]) -> bool:
        """Whether the state is the submitted job's work, and not an earlier one's."""
        return self._submitted in _jobs_in(status) and status["state"] == "done"

    def wait(self) -> Sweep:
        """Until no job runs the sweep or is queued for it. Raises RuntimeError if it has failed."""
        pause = 0.2
        while True:
            status = self.status()
            is_over = status["state"] not in ("running", "queued")
            requeues = status["state"] != "done" and status["job"] and is_over
            if is_over and not (requeues and _is_in_queue(status["job"])):
                break
            time.sleep(pause)
            pause = min(1.2 * pause, 30)  # The queue and the login node are shared.
        if self._submitted and self._submitted not in _jobs_in(status):
            raise RuntimeError(self._never_began())
        if status["error"] or status["state"] == "dead":
            raise RuntimeError(status["error"] or f"the job that ran {self.directory} has died")
        return self

    def stop(self, trial: int | None = None) -> None:
        """Pauses the sweep, with checkpoints, or ends that one trial."""
        if trial is None and self._submitted and self.status()["state"] == "queued":
            call([self._submitted], program="scancel")
            if not self._has_begun():
                return
            self._submitted = None
        call(["stop", self.directory, *([] if trial is None else [str(trial)])])

    def results(self) -> pandas.DataFrame:
        """A row for each trial, with the columns of trials.csv."""
        if not self._has_begun():
            raise RuntimeError(f"job {self._submitted} has not begun the sweep; call wait() first")
        frame: pandas.DataFrame = tables.results(self.directory)
        return frame

    def best(self, **group: Any) -> Best | None:
        """The best trial so far, if one has a score. With sweep.group_by, that of these values."""
        status = self.status()
        groups = [it for it in status.get("groups", ()) if it["group"] == group]
        if group and not groups:
            raise ValueError(f"{self.directory} has no group {group}")
        best: Best | None = (groups[0] if group else status).get("best")
        if best and best["checkpoint"]:
            best["checkpoint"] = self.directory / best["checkpoint"]
        return best

    def to_optuna(self) -> optuna.Study:
        """The trials so far as a study in memory, for Optuna's own functions and plots."""
        from .._optuna.trials import study_of

        return study_of(json.loads(call(["status", self.directory, "--trials"])))
