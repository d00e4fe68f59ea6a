"""Shares of a GPU's memory and samples of its use, against test doubles of the driver and NVML."""

import json
import os

import pytest
from support import DOUBLES, choice, wait_until

# It tells the double of NVML that it holds that memory, and waits until the journal says so.
HOLDER = """
    import os, pathlib, re, sys, time
    folder, megabytes = pathlib.Path(sys.argv[1]), sys.argv[2]
    folder.mkdir(exist_ok=True)
    (folder / str(os.getpid())).write_text(megabytes)
    journal, hold = pathlib.Path("runs/sweep/journal"), pathlib.Path("hold")
    while hold.exists() or not re.search(rf"\\tgpu\\t.*\\t{megabytes}", journal.read_text()):
        time.sleep(0.1)
    (folder / str(os.getpid())).unlink()
    print("hpsweep: loss=1")
"""


@pytest.fixture
def gpu(sweep):
    (sweep.folder / "nvml").mkdir()
    (sweep.folder / "nvml" / "percent").write_text("80")
    (sweep.folder / "nvml" / "1").write_text("700")  # Somebody else's.
    return {
        "LD_LIBRARY_PATH": f"{DOUBLES}:{os.environ.get('LD_LIBRARY_PATH', '/nowhere')}",
        "CUDA_VISIBLE_DEVICES": "0",
        "FAKE_GPUS": "1",
        "FAKE_NVML_DIR": str(sweep.folder / "nvml"),
    }


def write_holders(sweep, megabytes, folder="nvml", **trial):
    params = {"megabytes": choice(*megabytes)}
    return sweep.script(HOLDER, folder, "{megabytes}", trial=trial, params=params)


def test_each_trials_own_memory_and_the_gpus_use_reach_every_view(sweep, gpu):
    (sweep.folder / "hold").touch()
    run = write_holders(sweep, (1000, 5000), gpus_per_rank=0.25).start(ranks=2, env=gpu)
    sweep.await_records("gpu", 2)
    status = sweep.status()
    assert [it["gpu_percent"] for it in status["running"]] == [80, 80]
    assert "GPU MiB" in sweep.command("status", sweep.directory).out
    wait_until(lambda: "[gpu-over-share]" in run.err)
    (sweep.folder / "hold").unlink()
    run.wait()
    assert sweep.trials("gpu_memory_mb") == ["1000.0", "5000.0"]
    assert sweep.trials("gpu_percent") == ["80.0", "80.0"]
    assert "GPUs: busy for 80% of the trials' time, up to 5000 MiB" in run.out
    assert run.err.count("[gpu-") == 1
    assert "trial 1 holds 5000 MiB" in run.err
    assert "gpus_per_rank = 0.333" in run.err
    assert sweep.status()["gpu_memory_mb"] == 5000


def test_a_limit_enlarges_only_the_trial_past_its_share_also_under_mps_and_mig(sweep, gpu):
    (sweep.folder / "nvml" / "percent").unlink()
    write_holders(sweep, (5000, 1000), "nvml/mps", gpus_per_rank=0.25, limit_gpu_memory=True)
    sweep.run(ranks=2, env=gpu)
    assert sweep.trials("state") == ["completed", "completed"]
    assert sweep.trials("gpus_per_rank") == ["0.5", "0.25"]
    assert "trial.limit_gpu_memory" in sweep.log(0)
    assert sweep.trials("gpu_percent") == ["", ""]


# A stand-in for a GPU's allocator. The trials list what they hold in files.
ALLOCATOR = """
    import os, pathlib, time
    class OutOfMemoryError(RuntimeError):
        pass
    def train(trial):
        state = {"age": 0}
        for epoch in trial.epochs(state=state):
            own = pathlib.Path(f"held-{trial.id}")
            own.write_text(f"{trial.params['needs']:4}")
            try:
                time.sleep(0.3)
                held = [float(it.read_text() or 0) for it in pathlib.Path().glob("held-*")]
                if epoch > 1 and sum(held) > 1:
                    raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            finally:
                own.write_text("")
            state["age"] += 1
            share = float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75)) / 0.75
            trial.report(loss=1, age=state["age"], share=share, held=sum(held))
"""
CROWDED = {"ignore": ["cpu-overlap"]}


def test_a_trial_fails_for_lack_of_memory_only_on_a_whole_gpu(sweep, gpu):
    tables = {"sweep": {"epochs": 2}, "trial": {"gpus_per_rank": 0.25}, "affinity": CROWDED}
    sweep.python(ALLOCATOR, params={"needs": choice(0.9, 0.2, 0.4, 1.5)}, **tables)
    run = sweep.run(ranks=4, env=gpu)
    assert sweep.trials("state") == ["completed"] * 3 + ["failed"]
    assert sweep.trials("age")[:3] == ["2.0"] * 3
    assert [fields[1] for fields in sweep.records("enlarged") if fields[0] == "3"] == ["0.5", "1"]
    assert "trial 3 goes on with a whole GPU" in run.err
    assert "CUDA out of memory" in sweep.trials("error")[3]


def test_shares_by_a_formula_fill_a_gpu_and_never_overfill_it(sweep, gpu):
    params = {"needs": choice(0.25, 0.5, 1.0), "copy": {"int": [1, 4]}}
    trial = {"gpus_per_rank": {"expr": "needs"}}
    sweep.python(ALLOCATOR, sweep={"epochs": 2}, params=params, trial=trial, affinity=CROWDED)
    sweep.run(ranks=4, env=gpu)
    assert sweep.records("enlarged") == []
    assert sweep.trials("gpus_per_rank") == sweep.trials("params_needs")
    told, needed = (list(map(float, sweep.trials(it))) for it in ("share", "params_needs"))
    assert told == pytest.approx(needed, abs=0.01)
    fullest = {row["params_needs"]: 0.0 for row in sweep.trials()}
    for row in sweep.metrics():
        needs = sweep.trials("params_needs")[int(row["trial"])]
        fullest[needs] = max(fullest[needs], float(row["held"]))
    assert set(fullest.values()) == {1.0}


def test_an_idle_gpu_is_named_with_a_share_that_fits(sweep, gpu):
    (sweep.folder / "nvml" / "percent").write_text("5")
    sweep.write(params={"seconds": 3, "loss": choice(1, 2, 3, 4)})
    run = sweep.run(env=gpu)
    err = run.err
    # NVML lists none of its processes, as in a container, and it has the whole GPU.
    assert "busy for 5% of the time, and no trial held more than 700 of 16000 MiB" in err
    assert "gpus_per_rank = 0.25 and start 4 ranks" in err
    assert "busy for only 5% of the trials' time. To fill them, set trial.gpus_per_rank" in run.out
    assert [it["code"] for it in sweep.status()["findings"]] == ["gpu-underused"]


def test_without_nvml_the_columns_are_empty(sweep, gpu):
    del gpu["FAKE_NVML_DIR"]
    assert "GPUs:" not in sweep.write(params={"seconds": 0.5}).run(env=gpu).out
    assert sweep.trials("gpu_percent") == sweep.trials("gpu_memory_mb") == [""]


def test_frameworks_are_told_their_share_unless_the_user_has_told_them(sweep, gpu):
    def told(exported, **trial):
        source = "import json, os; json.dump(dict(os.environ), open('told', 'w')); print('hpsweep: loss=1')"
        sweep.script(source, trial=trial).run("--fresh", env={**gpu, **exported})
        variables = json.loads((sweep.folder / "told").read_text())
        kinds = ("XLA_", "TF_FORCE", "TF_PER", "PYTORCH_")
        return {k: v for k, v in variables.items() if k.startswith(kinds)}

    assert told({}, gpus_per_rank=1, limit_gpu_memory=True) == {}
    assert told({}, gpus_per_rank=0.5) == {
        "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.375",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    }
    exported = {"TF_FORCE_GPU_ALLOW_GROWTH": "false", "PYTORCH_CUDA_ALLOC_CONF": "a:1"}
    own = {"XLA_CLIENT_MEM_FRACTION": "0.1"}
    assert told(exported, gpus_per_rank=0.5, limit_gpu_memory=True, env=own) == {
        **own,
        "TF_FORCE_GPU_ALLOW_GROWTH": "false",
        "TF_PER_DEVICE_MEMORY_LIMIT_MB": "6976",
        "PYTORCH_CUDA_ALLOC_CONF": "a:1,per_process_memory_fraction:0.436",
    }


def test_a_budget_counts_a_shared_gpu_once_and_each_gpu_that_is_held(sweep, gpu):
    tables = {"sweep": {"epochs": 10_000, "budget": "8 gpu-seconds"}, "params": {"seconds": 0.05}}
    tables["params"]["loss"] = choice(1, 2, 3, 4)
    env = {**gpu, "FAKE_GPUS": "2", "CUDA_VISIBLE_DEVICES": "0,1"}
    sweep.write(**tables, trial={"gpus_per_rank": 0.5}, affinity={"ignore": ["cpu-overlap"]})
    sweep.run(ranks=4, env=env)
    (joined,), (closed,) = sweep.records("joined"), sweep.records("closed")
    held = float(closed[0]) - float(joined[0]) + float(joined[-2])
    assert closed[1:3] == ["done", "budget"]
    assert sweep.status()["budget"]["spent"] * 3600 == pytest.approx(2 * held, rel=0.02)
