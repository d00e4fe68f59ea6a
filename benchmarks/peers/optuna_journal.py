"""optuna_journal.py JOB: Optuna in processes that share a journal file, its set-up for clusters."""

from __future__ import annotations

import importlib
import json
import multiprocessing
import sys
import tempfile
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage


def open_study(path: str) -> Any:
    storage, sampler = JournalStorage(JournalFileBackend(path)), optuna.samplers.RandomSampler()
    return optuna.create_study(
        study_name="s", storage=storage, sampler=sampler, load_if_exists=True
    )


def work(path: str, job: dict[str, Any]) -> None:
    study = open_study(path)
    if "trials" in job:
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), job["trials"] // job["slots"])
        return
    import workload

    def first_step(_: Any) -> float:
        workload.first_step(job["first_step"])
        return 0.0

    def next_point(trial: Any) -> float:
        # GridSampler may give two processes the same point. The trial's number never does.
        if trial.number >= len(job["points"]):
            study.stop()
            raise optuna.TrialPruned
        point = job["points"][trial.number]
        for epoch, loss in enumerate(workload.losses(point, workload.load(), job["epochs"])):
            trial.report(loss, epoch)
        return loss

    if "first_step" in job:
        study.optimize(first_step, 1)
    else:
        study.optimize(next_point)


def main(job: dict[str, Any]) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if "trials" not in job:
        # Once for all processes, as in a script that has its imports and its data at the top.
        importlib.import_module("workload").load()
    with tempfile.TemporaryDirectory() as folder:
        study = open_study(f"{folder}/journal")
        with multiprocessing.get_context("fork").Pool(job["slots"]) as pool:
            pool.starmap(work, [(f"{folder}/journal", job)] * job["slots"])
        print(json.dumps({"best": study.best_value}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
