"""optuna_target.py JOB: Optuna until a trial reaches a loss.

Its tutorial, under "Which Sampler and Pruner Should be Used?", advises TPE where few trials run at
once, and Hyperband as the pruner for TPE.
"""

from __future__ import annotations

import json
import multiprocessing
import sys
import tempfile
import time
from typing import Any

import optuna
import workload
from optuna.storages.journal import JournalFileBackend, JournalStorage

FORK = multiprocessing.get_context("fork")
reached = FORK.Event()


def open_study(path: str, job: dict[str, Any], slot: int = 0) -> Any:
    return optuna.create_study(
        study_name=f"seed {job['seed']}",  # The name decides each trial's bracket.
        storage=JournalStorage(JournalFileBackend(path)),
        sampler=optuna.samplers.TPESampler(seed=job["seed"] * job["slots"] + slot),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=job["epochs"]),
        load_if_exists=True,
    )


def work(path: str, job: dict[str, Any], slot: int) -> None:
    def objective(trial: Any) -> float:
        config = {name: trial.suggest_categorical(name, it) for name, it in job["choices"].items()}
        config["lr"] = trial.suggest_float("lr", *job["lr"], log=True)
        losses = workload.losses(config, workload.load(), job["epochs"], job["samples"])
        for epoch, loss in enumerate(losses, 1):
            trial.report(loss, epoch)
            if loss <= job["loss"]:
                reached.set()
            if reached.is_set():
                trial.study.stop()
                break
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    open_study(path, job, slot).optimize(objective, timeout=job["deadline"] - time.time())


def main(job: dict[str, Any]) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/journal"
        open_study(path, job)
        with FORK.Pool(job["slots"]) as pool:
            pool.starmap(work, [(path, job, slot) for slot in range(job["slots"])])
    print("{}")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
