"""optuna_journal.py JOB: Optuna in processes that share a journal file, its set-up for clusters."""

from __future__ import annotations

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
    if "points" not in job:
        open_study(path).optimize(
            lambda trial: trial.suggest_float("x", 0, 1), job["trials"] // job["slots"]
        )
        return
    import workload

    def objective(trial: Any) -> float:
        point = job["points"][trial.suggest_int("point", 0, len(job["points"]) - 1)]
        for epoch, loss in enumerate(workload.losses(point, workload.load(), job["epochs"])):
            trial.report(loss, epoch)
        return loss

    # Until the queue is empty, so that no process idles while another has trials left.
    study = open_study(path)
    while study.get_trials(states=[optuna.trial.TrialState.WAITING]):
        study.optimize(objective, 1)


def main(job: dict[str, Any]) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        study = open_study(f"{folder}/journal")
        for index in range(len(job.get("points", ()))):
            study.enqueue_trial({"point": index})
        with multiprocessing.Pool(job["slots"]) as pool:
            pool.starmap(work, [(f"{folder}/journal", job)] * job["slots"])
        print(json.dumps({"best": study.best_value}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
