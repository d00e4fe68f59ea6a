"""XGBoost as a trial. An epoch is five more rounds, and the state is the booster's bytes."""

from __future__ import annotations

from typing import Any

import hpsweep
import xgboost
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

IMAGES, LABELS = load_digits(return_X_y=True)
TRAINING = xgboost.DMatrix(IMAGES[:1400], LABELS[:1400])
VALIDATION = xgboost.DMatrix(IMAGES[1400:], LABELS[1400:])


def train(trial: hpsweep.Trial) -> None:
    params = {
        "objective": "multi:softprob",
        "num_class": 10,
        "max_depth": trial.params["depth"],
        "eta": trial.params["lr"],
        "device": trial.device,
    }
    state: dict[str, Any] = {"booster": None}
    for _ in trial.epochs(state=state):
        booster = xgboost.train(params, TRAINING, 5, xgb_model=state["booster"])
        state["booster"] = booster.save_raw()
        trial.report(val_loss=log_loss(VALIDATION.get_label(), booster.predict(VALIDATION)))
