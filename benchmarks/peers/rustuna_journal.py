"""rustuna_journal.py JOB: Rustuna, in processes that share a journal file, on empty trials."""

from __future__ import annotations

import json
import multiprocessing
import sys
import tempfile
from typing import Any

import rustuna


def open_study(path: str) -> Any:
    storage, sampler = rustuna.storages.JournalFileStorage(path), rustuna.samplers.RandomSampler()
    return rustuna.create_study(
        study_name="s", storage=storage, sampler=sampler, load_if_exists=True
    )


def work(path: str, trials: int) -> None:
    open_study(path).optimize(lambda trial: trial.suggest_float("x", 0, 1), trials)


def main(job: dict[str, int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, slots = f"{folder}/journal", job["slots"]
        open_study(path)
        with multiprocessing.get_context("fork").Pool(slots) as pool:
            pool.starmap(work, [(path, job["trials"] // slots)] * slots)
        print(json.dumps({"best": open_study(path).best_trial.values[0]}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
