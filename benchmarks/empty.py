"""A Python trial that does nothing."""

from typing import Any


def train(trial: Any) -> None:
    trial.report(loss=trial.params["loss"])


def curve(trial: Any) -> None:
    for epoch in trial.epochs(state={}):
        trial.report(loss=trial.params["loss"] + 1 / epoch)


def many_metrics(trial: Any) -> dict[str, float]:
    x, y = trial.params["loss"], trial.params["layers"] / 12
    return {f"m{i}": (x - i / 15) ** 2 + (y - i * 7 % 16 / 15) ** 2 for i in range(16)}


def objective(trial: Any) -> float:
    loss: float = trial.suggest_float("loss", 0, 1)
    trial.suggest_int("layers", 1, 12)
    for step in range(16):
        trial.report(loss + 1 / (step + 1), step)
    return loss
