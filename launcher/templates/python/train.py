"""Descends a parabola. Put your own model and optimizer in its place."""

from __future__ import annotations

import hpsweep


class Model:
    """PyTorch's models and optimizers have these two methods already."""

    def __init__(self) -> None:
        self.weight, self.velocity = 3.0, 0.0

    def state_dict(self) -> dict[str, float]:
        return vars(self)

    def load_state_dict(self, state: dict[str, float]) -> None:
        vars(self).update(state)


def train(trial: hpsweep.Trial) -> None:
    params, model = trial.params, Model()
    # This restores and checkpoints what it is given, and ends when the trial is stopped.
    for _ in trial.epochs(model=model):
        for _ in range(params["steps"]):
            model.velocity = params["momentum"] * model.velocity - params["lr"] * model.weight
            model.weight += model.velocity
        trial.report(val_loss=model.weight**2)
