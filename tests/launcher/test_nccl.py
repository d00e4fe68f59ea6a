"""The NCCL backend's bootstrap, waits and abort, against test doubles of the driver, CUDA and NCCL."""

import json

import pytest
from support import BUILD, DOUBLES, choice

PLUGIN = BUILD / "tests" / "plugins" / "gpu_sum.so"
needs_nccl = pytest.mark.skipif(not PLUGIN.exists(), reason="this build has no NCCL")


def fake_gpus(sweep, count, **more):
    return {
        "LD_PRELOAD": " ".join(
            str(path) for path in (DOUBLES / "nccl.so", DOUBLES / "libcuda.so.1") if path.exists()
        ),
        "FAKE_GPUS": str(count),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(count))),
        "FAKE_NCCL_DIR": str(sweep.folder),
        **more,
    }


def calls(sweep, name):
    lines = [line.split() for line in (sweep.folder / "calls").read_text().splitlines()]
    return [line[1:] for line in lines if line[0] == name]


def write(sweep, **params):
    return sweep.write(sweep={"epochs": 2}, trial={"plugin": PLUGIN, "ranks": 2}, params=params)


@needs_nccl
def test_each_slot_connects_once_by_its_leaders_id(sweep):
    write(sweep, fault_rank={"int": [10, 15]}).run(ranks=4, env=fake_gpus(sweep, 4))
    assert {(row["loss"], row["last"], row["selected"]) for row in sweep.metrics()} == {
        ("3.0", "2.0", "2.0")
    }
    ids = [unique for (unique,) in calls(sweep, "make")]
    assert len(ids) == 2
    assert sorted(call[:2] for call in calls(sweep, "init")) == [
        [unique, rank] for unique in sorted(ids) for rank in "01"
    ]
    assert sorted(call[2] for call in calls(sweep, "init")) == list("0123")
    assert calls(sweep, "abort") == []
    assert calls(sweep, "race") == []


@needs_nccl
def test_each_size_has_communicators_of_its_own(sweep):
    params = {"size": choice(2, 4), "fault_rank": {"int": [10, 12]}}
    trial = {"plugin": PLUGIN, "ranks": {"expr": "size"}}
    sweep.write(sweep={"epochs": 2}, trial=trial, params=params)
    sweep.run(ranks=4, env=fake_gpus(sweep, 4))
    assert {(row["ranks"], row["loss"]) for row in sweep.trials()} == {("2", "3.0"), ("4", "10.0")}
    devices = {unique: set() for (unique,) in calls(sweep, "make")}
    for unique, _, device, *_ in calls(sweep, "init"):
        devices[unique].add(device)
    assert {"".join(sorted(it)) for it in devices.values()} == {"01", "0123", "23"}
    assert calls(sweep, "race") == []


@needs_nccl
def test_the_double_sees_a_collective_that_is_not_ordered_with_its_data(sweep):
    write(sweep, wrong_stream=True).run(ranks=2, env=fake_gpus(sweep, 2))
    races = calls(sweep, "race")
    assert ["upload", "all-reduce"] in races
    assert ["all-reduce", "download"] in races


@needs_nccl
def test_a_failure_aborts_on_every_rank_and_the_next_trial_connects_anew(sweep):
    write(sweep, fault_rank=choice(1, 0, 9)).run(ranks=2, env=fake_gpus(sweep, 2))
    assert sweep.trials("state") == ["failed", "failed", "completed"]
    ids = [unique for (unique,) in calls(sweep, "make")]
    assert len(ids) == 3
    assert sorted(calls(sweep, "abort")) == [[unique, rank] for unique in ids[:2] for rank in "01"]
    assert calls(sweep, "race") == []


@needs_nccl
@pytest.mark.parametrize("fault", ["fault_rank", "returning_rank"])
def test_a_dead_context_retires_the_slot_and_fails_no_other_trial(sweep, fault):
    run = write(sweep, **{fault: choice(1, 8, 9)}).run(
        ranks=2, status=75, env=fake_gpus(sweep, 2, FAKE_CUDA_DEAD="1")
    )
    assert "CUDA context is dead" in run.err
    assert sweep.trials("state") in (["failed"], ["failed", "paused"])


@needs_nccl
def test_a_link_that_never_connects_is_a_finding(sweep):
    env = fake_gpus(sweep, 2, FAKE_NCCL_DEAD_RANK="1", HPSWEEP_STARTUP_TIMEOUT="3")
    err = write(sweep).run(ranks=2, status=3, env=env).err
    assert err.count("error [fabric]") == 1
    assert "NCCL got no answer" in err


def test_shares_of_a_gpu_are_spread_evenly(sweep):
    sweep.write(trial={"gpus_per_rank": 0.5}, params={"loss": choice(1, 2, 3, 4)})
    result = json.loads(
        sweep.command("check", sweep.config, "--json", ranks=4, env=fake_gpus(sweep, 2)).out
    )
    assert sorted(rank["gpus"] for rank in result["ranks"]) == [[0], [0], [1], [1]]
    assert "[gpu-" in sweep.run(ranks=4, status=3, env=fake_gpus(sweep, 1)).err


def test_a_libtorch_without_cuda_never_falls_back_in_silence(sweep, fashion):
    if "with CUDA" in sweep.command("--version").out:
        pytest.skip("this LibTorch has CUDA")
    sweep.write(trial={"plugin": "mlp"}, data={"path": fashion})
    assert "error [gpu-missing]" in sweep.run(status=3, env=fake_gpus(sweep, 1)).err


def test_a_gpu_in_exclusive_mode_is_shared_only_under_mps(sweep):
    def check(gpus, status, **more):
        env = fake_gpus(sweep, gpus, FAKE_COMPUTE_MODE="3", CUDA_MPS_PIPE_DIRECTORY=".", **more)
        run = sweep.command("check", sweep.config, ranks=2, env=env, status=status)
        return run.out + run.err

    sweep.write(trial={"gpus_per_rank": 0.5}, params={"loss": choice(1, 2)})
    assert "error [gpu-exclusive]" in check(1, 3, FAKE_MPS="0")
    check(1, 0, FAKE_MPS="1")
    check(2, 0, FAKE_MPS="0")
    assert "nvidia-cuda-mps-control" in check(1, 3)
    (sweep.folder / "control").touch()
    check(1, 0)
