"""The configs in examples/workloads, cut down. Each asserts what goes wrong with it elsewhere."""

import re
import signal
from pathlib import Path

import pytest
from support import HPSWEEP, ROOT, full_only, send, wait_until

NODES = 4
WORKLOADS = ROOT / "examples" / "workloads"


@pytest.fixture
def cut(sweep, fashion):
    def arguments(name, *more):
        sweep.config = WORKLOADS / f"{name}.toml"
        cuts = ["data.format=idx", f"data.path={fashion}", "data.limit_batches=3"]
        cuts += ["trial.gpus_per_rank=0", f"sweep.directory={sweep.directory}", *more]
        return [f"--set={cut}" for cut in cuts]

    return arguments


@pytest.mark.parametrize("config", sorted(WORKLOADS.glob("*.toml")), ids=lambda path: path.stem)
def test_the_request_fits_the_trials(sweep, config):
    (sweep.folder / "data").mkdir()
    for batch in range(1, 6):
        (sweep.folder / "data" / f"data_batch_{batch}.bin").write_bytes(bytes(3073 * 1001))
    overrides = ["trial.plugin=synthetic", "data.format=cifar10", f"data.path={sweep.folder}/data"]
    run = sweep.command("check", config, *(f"--set={override}" for override in overrides))
    assert "No findings" in run.out


@pytest.mark.parametrize(
    "plugin",
    ["resnet18", *(pytest.param(name, marks=full_only) for name in ("lstm", "transformer"))],
)
def test_memory_is_flat_from_trial_to_trial(sweep, cut, plugin):
    small = ["params.batch_size=8", "data.limit_batches=2", "data.validation=8", "sweep.epochs=1"]
    more = ["params.width=32", "params.hidden=256", "sweep.trials=14", "checkpoint.keep=1"]
    run = sweep.start(*cut("resnet18", f"trial.plugin={plugin}", *small, *more))
    peaks = {}

    def sample():
        status = Path(f"/proc/{run.process.pid}/status").read_text()
        if peak := re.search(r"VmHWM:\s*(\d+)", status):
            peaks[len(sweep.records("ended"))] = int(peak[1])
        return run.process.poll() is not None

    wait_until(sample, pause=0.01)
    run.wait()
    assert sweep.trials("state") == ["completed"] * 14
    early = next(peak for ended, peak in peaks.items() if ended >= 4)
    assert max(peaks.values()) < 1.1 * early


def test_members_of_several_ranks_exploit_and_finish(sweep, cut, cluster):
    small = ["params.width=4", "params.batch_size=16", "data.validation=64", "sweep.epochs=6"]
    small += ["scheduler.interval=1", "scheduler.quantile=0.5"]
    cluster.srun(sweep, "-N2 -n4", *cut("pbt-data-parallel", "trial.ranks=2", *small)).wait()
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["completed"] * 4, ["6"] * 4)
    assert sweep.records("copied")


def test_too_few_cpus_are_refused_and_enough_learn(sweep, cut, cluster):
    small = ["sweep.trials=4", "sweep.epochs=4", "data.limit_batches=20", "params.batch_size=64"]
    arguments = cut("pbt-shared-gpus", *small)
    err = cluster.srun(sweep, "--overcommit -N1 -n4", *arguments).wait(3).err
    assert "cpu-overlap" in err
    assert "--cpus-per-task" in err
    cluster.srun(sweep, "-N1 -n2", *arguments).wait()
    assert sweep.best()["score"] > 0.4
    assert len(sweep.checkpoints()) == 4


def test_trials_of_four_ranks_finish_under_asha(sweep, cut):
    sweep.run(*cut("asha-four-gpus"), ranks=4)
    assert len(sweep.trials()) == 10
    assert set(sweep.trials("state")) == {"completed", "stopped"}


@full_only
def test_trials_of_eight_ranks_finish_and_a_frozen_rank_is_named(sweep, cut, cluster):
    arguments = cut("four-nodes", "sweep.epochs=2")
    cluster.srun(sweep, "-N4 -n8", *arguments, "--set=sweep.trials=2").wait()
    assert sweep.trials("state") == ["completed"] * 2

    run = cluster.srun(sweep, "-N4 -n8", *arguments, "--set=trial.stall_timeout=5")
    sweep.await_records("reported", 6)
    for pid, env in run.processes().items():
        if env.get("SLURM_PROCID") == "5" and Path(f"/proc/{pid}/exe").resolve() == Path(HPSWEEP):
            send(pid, signal.SIGSTOP)
    assert "rank 5 on n3 has not answered" in run.wait(None).err
    assert run.status != 0
    assert sweep.status()["reason"] == "stalled"
