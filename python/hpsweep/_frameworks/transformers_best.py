"""With load_best_model_at_end, the Trainer's best model gives the trial its score and weights."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

# In a checkpoint of the best model: the trial's latest checkpoint, from which it would train on.
LATEST = "latest"


def is_best(state: Any, step: int) -> bool:
    return Path(state.best_model_checkpoint or "").name == f"checkpoint-{step}"


class BestModel:
    """The Trainer says which model is its best. This keeps what was measured on that model."""

    def __init__(self, stored: dict[str, Any] | None = None) -> None:
        self._step: int = stored["step"] if stored else 0
        self._metrics: dict[str, float] = stored["metrics"] if stored else {}
        self._evaluated_step = 0
        self._evaluated: dict[str, float] = {}

    def state(self) -> dict[str, Any] | None:
        return {"step": self._step, "metrics": self._metrics} if self._metrics else None

    def on_evaluate(self, step: int, metrics: dict[str, float]) -> None:
        """A step has an evaluation for each data set."""
        earlier = self._evaluated if step == self._evaluated_step else {}
        self._evaluated_step, self._evaluated = step, {**earlier, **metrics}

    def on_save(self, state: Any) -> None:
        if is_best(state, self._evaluated_step):
            self._step, self._metrics = self._evaluated_step, self._evaluated

    def metrics(self, state: Any) -> dict[str, float]:
        """Nothing if the Trainer ends with the model of its last step."""
        return (
            self._metrics if is_best(state, self._step) and self._step != state.global_step else {}
        )

    def checkpoint(self, state: Any, latest: Path, is_writer: bool) -> Path:
        """Makes a folder that from_pretrained() loads the best model from."""
        if latest.name == LATEST:  # This run has resumed from such a folder, and trained no more.
            return latest.parent
        path = latest.with_name(f"hpsweep-best-step{self._step}-of{state.global_step}")
        if is_writer:
            shutil.rmtree(path, ignore_errors=True)  # From a run that was killed before its report.
            shutil.copytree(state.best_model_checkpoint, path)
            shutil.copytree(latest, path / LATEST)
        return path
