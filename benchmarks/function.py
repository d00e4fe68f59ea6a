"""The workload as a function for hpsweep, with its data loaded at the top of the file."""

from typing import Any

import workload

DATA = workload.load()


def train(trial: Any) -> None:
    samples = trial.params.get("samples", workload.TRAIN)
    for loss in workload.losses(trial.params, DATA, trial.max_epochs, samples):
        trial.report(val_loss=loss)


def start(trial: Any) -> float:
    workload.first_step(trial.params)
    return 0.0
