"""A toy trial that minimizes weight**2. Replace it with your own model and training loop."""

from __future__ import annotations

import hpsweep


class Model:
    """Stands in for a PyTorch model, which has state_dict() and load_state_dict() already."""

    def __init__(self) -> None:
        self.weight, self.velocity = 3.0, 0.0

    def state_dict(self) -> dict[str, float]:
        return vars(self)

    def load_state_dict(self, state: dict[str, float]) -> None:
        vars(self).update(state)


def train(trial: hpsweep.Trial) -> None:
    params, model = trial.params, Model()
    # epochs() saves the model, restores it on a resume, and ends early if the trial is stopped.
    # Pass it all that changes during training, as in epochs(model=model, optimizer=optimizer).
    for _ in trial.epochs(model=model):
        for _ in range(params["steps"]):
            model.velocity = params["momentum"] * model.velocity - params["lr"] * model.weight
            model.weight += model.velocity
        trial.report(val_loss=model.weight**2)
