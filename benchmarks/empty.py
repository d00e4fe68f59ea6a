"""A Python trial that does nothing."""

from typing import Any


def train(trial: Any) -> None:
    trial.report(loss=trial.params["loss"])
