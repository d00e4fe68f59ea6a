"""On real GPUs. Each test is skipped where there are too few."""

import json

import numpy as np
import pytest
from support import BUILD, choice
from test_training import arrays, write_mlp

pytestmark = pytest.mark.gpu


def need_gpus(sweep, count):
    sweep.write(trial={"ranks": count, "gpus_per_rank": 1})
    findings = json.loads(
        sweep.command("check", sweep.config, "--json", ranks=count, status=None).out
    )["findings"]
    for finding in findings:
        if finding["code"] in ("gpu-missing", "gpu-shared"):
            pytest.skip(finding["message"])


@pytest.mark.parametrize("ranks", [1, 2])
def test_nccl_sums_and_recovers_from_a_failure(sweep, ranks):
    need_gpus(sweep, ranks)
    trial = {"plugin": BUILD / "tests" / "plugins" / "gpu_sum.so", "ranks": ranks}
    sweep.write(sweep={"epochs": 3}, trial=trial, params={"fault_rank": choice(ranks - 1, 9)}).run(
        ranks=ranks
    )
    assert sweep.trials("state") == ["failed", "completed"]
    assert sweep.best()["metrics"] == {
        "loss": ranks * (ranks + 1) / 2,
        "last": ranks,
        "selected": ranks,
    }


@pytest.mark.parametrize("ranks", [1, 2])
def test_gpus_reach_the_weights_that_the_cpu_does(sweep, fashion, ranks):
    need_gpus(sweep, ranks)
    if "with CUDA" not in sweep.command("--version").out:
        pytest.skip("this LibTorch has no CUDA; run ./dev cuda")
    write_mlp(sweep, fashion, 2, 10, ranks, batch_size=51, optimizer="sgd", lr=0.05)
    sweep.run("--set", "trial.gpus_per_rank=0", ranks=ranks)
    on_cpu = arrays(sweep, "model")
    sweep.run("--fresh", ranks=ranks)
    for key, values in arrays(sweep, "model").items():
        np.testing.assert_allclose(values, on_cpu[key], atol=1e-3)
