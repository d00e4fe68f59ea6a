"""ray_tune.py JOB: Ray Tune with actor reuse. JOB is JSON, and so is the last line printed."""

from __future__ import annotations

import json
import sys
import tempfile
from typing import Any

import ray_local
from ray import tune


def empty(config: dict[str, Any]) -> None:
    tune.report({"loss": config["x"]})


def main(job: dict[str, Any]) -> None:
    slots, gpus = job["slots"], job["gpus"]
    ray_local.start(slots, gpus)
    trial, space = empty, {"x": tune.uniform(0, 1)}
    if "points" in job:
        import workload

        def train(config: dict[str, Any], data: Any) -> None:
            for loss in workload.losses(config["point"], data, job["epochs"]):
                tune.report({"loss": loss})

        trial = tune.with_resources(
            tune.with_parameters(train, data=workload.load()), {"cpu": 1, "gpu": gpus}
        )
        space = {"point": tune.grid_search(job["points"])}
    scheduler = None
    if job.get("asha"):
        scheduler = tune.schedulers.ASHAScheduler(
            max_t=job["epochs"], grace_period=1, reduction_factor=2
        )
    options = tune.TuneConfig(
        metric="loss",
        mode="min",
        num_samples=job.get("trials", 1),
        scheduler=scheduler,
        reuse_actors=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        storage = tune.RunConfig(storage_path=folder, verbose=0)
        results = tune.Tuner(
            trial, param_space=space, run_config=storage, tune_config=options
        ).fit()
        assert results.num_errors == 0
        epochs = sum(result.metrics["training_iteration"] for result in results)
        print(json.dumps({"best": results.get_best_result().metrics["loss"], "epochs": epochs}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
