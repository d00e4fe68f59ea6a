"""ray_target.py JOB: Ray Tune until a trial reaches a loss.

Its FAQ, under "Which search algorithm/scheduler should I choose?", advises random search with ASHA
for small models.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from typing import Any

import ray_local
import workload
from ray import tune


class AtLoss(tune.Stopper):
    def __init__(self, loss: float) -> None:
        self.loss, self.reached = loss, False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        self.reached = self.reached or result["loss"] <= self.loss
        return self.reached

    def stop_all(self) -> bool:
        return self.reached


def main(job: dict[str, Any]) -> None:
    def train(config: dict[str, Any], data: Any) -> None:
        for loss in workload.losses(config, data, job["epochs"], job["samples"]):
            tune.report({"loss": loss})

    ray_local.start(job["slots"], job["gpus"])
    trial = tune.with_resources(
        tune.with_parameters(train, data=workload.load()), {"cpu": 1, "gpu": job["gpus"]}
    )
    space = {name: tune.choice(values) for name, values in job["choices"].items()}
    options = tune.TuneConfig(
        metric="loss",
        mode="min",
        num_samples=-1,
        search_alg=tune.search.BasicVariantGenerator(random_state=job["seed"]),
        scheduler=tune.schedulers.ASHAScheduler(max_t=job["epochs"]),
        time_budget_s=job["deadline"] - time.time(),
        reuse_actors=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        results = tune.Tuner(
            trial,
            param_space={**space, "lr": tune.loguniform(*job["lr"])},
            run_config=tune.RunConfig(storage_path=folder, verbose=0, stop=AtLoss(job["loss"])),
            tune_config=options,
        ).fit()
        assert results.num_errors == 0
    print("{}")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
