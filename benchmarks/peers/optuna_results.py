"""optuna_results.py JOB: the seconds that Optuna takes to read a study from its journal."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import optuna
import pandas  # noqa: F401  So that no call pays for the import.
from optuna.storages.journal import JournalFileBackend, JournalStorage

READERS: dict[str, Callable[[Any], object]] = {
    "results": lambda study: study.trials_dataframe(),
    "best": lambda study: study.best_trial,
    "importance": optuna.importance.get_param_importances,
}


def main(job: dict[str, int]) -> None:
    def objective(trial: Any) -> float:
        loss: float = trial.suggest_float("loss", 0, 1)
        trial.suggest_float("lr", 1e-5, 1e-1, log=True)
        trial.suggest_int("layers", 1, 12)
        if trial.suggest_categorical("optimizer", ["adam", "sgd", "lion"]) == "sgd":
            trial.suggest_float("momentum", 0, 1)
        for epoch in range(job["epochs"]):
            trial.report(loss, epoch)
        return loss

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(study_name="s", sampler=optuna.samplers.RandomSampler())
    study.optimize(objective, job["trials"])
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:

        def storage() -> Any:
            return JournalStorage(JournalFileBackend(f"{folder}/journal"))

        optuna.copy_study(from_study_name="s", from_storage=study._storage, to_storage=storage())
        for name, read in READERS.items():
            began = time.perf_counter()
            read(optuna.load_study(study_name="s", storage=storage()))
            seconds[name] = time.perf_counter() - began
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
