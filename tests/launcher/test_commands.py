"""The command line, and mistakes in it and in the config."""

import gzip
import json
import struct

import pytest
from support import DOUBLES, choice

LOSSES = {"loss": choice(1, 2)}


@pytest.mark.parametrize(
    ("tables", "line", "words"),
    [
        ({"sweep": {"trails": 3}}, 4, "did you mean trials"),
        ({"params": {"lr": {"uniform": [2, 1]}}}, 2, "params.lr"),
        ({"trial": {"plugin": "synthetik"}}, 2, "did you mean synthetic"),
        ({"trial": {"plugin": "./missing.so"}}, 2, "missing.so"),
        ({"data": {"path": "nowhere"}}, 2, "nowhere"),
        ({"affinity": {"ignore": ["cpu-overlapp"]}}, 2, "did you mean cpu-overlap"),
        ({"affinity": {"ignore": ["world-size"]}}, 2, "cannot be ignored"),
        ({"slurm": {"wrap": "x"}}, 2, "wrap"),
    ],
)
def test_a_mistake_is_told_once_and_nothing_is_written(sweep, tables, line, words):
    run = sweep.write(**tables).run(ranks=3, status=2)
    (message,) = [text for text in run.err.splitlines() if text.startswith("hpsweep: ")]
    assert f"sweep.toml:{line}:" in message
    assert words in message
    assert not sweep.directory.parent.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["stauts", "x"], "did you mean status"),
        (["missing.toml"], "cannot read the config missing.toml"),
        (["sweep.toml", "--frsh"], "--frsh"),
        (["sweep.toml", "--set", "trials"], "KEY=VALUE"),
        (["status", "."], "holds no sweep"),
        (["/dev/zero"], "4 MiB"),
    ],
)
def test_bad_usage_is_told_once(sweep, arguments, words):
    err = sweep.write().command(*arguments, ranks=2, status=2).err
    assert err.count("hpsweep: ") == 1
    assert words in err


def test_the_version_is_printed_once(sweep):
    version = sweep.command("--version", ranks=2).out
    assert [
        version.count(f"\n{part}: ") for part in ("MPI", "HDF5", "LibTorch", "CUDA", "NCCL")
    ] == [1] * 5


def test_a_library_that_is_no_plugin_is_refused(sweep):
    sweep.write(trial={"plugin": DOUBLES / "libcuda.so.1"})
    assert "HPSWEEP_TRIAL" in sweep.run(status=2).err
    assert "HPSWEEP_TRIAL" in sweep.command("check", sweep.config, status=2).err


def test_a_truncated_data_file_is_named_before_anything_is_written(sweep):
    images = gzip.compress(struct.pack(">4I", 0x803, 50, 4, 4) + bytes(50 * 16 - 1))
    (sweep.folder / "train-images-idx3-ubyte.gz").write_bytes(images)
    (sweep.folder / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, 50) + bytes(50)
    )
    sweep.write(data={"path": "."})
    assert sweep.run(ranks=2, status=2).err.count("train-images-idx3-ubyte.gz") == 1
    assert "train-images-idx3-ubyte.gz" in sweep.command("check", sweep.config, status=2).err
    assert not sweep.directory.exists()


def test_check_prints_the_plan_and_writes_nothing(sweep):
    params = {**LOSSES, "seconds": 3}
    sweep.write(sweep={"epochs": 5}, trial={"ranks": 2}, params=params, slurm={"ntasks": 4})
    out = sweep.command("check", sweep.config).out
    for words in (
        "2 trials",
        "Searched:\n  loss",
        "Constant:\n  seconds = 3",
        "2 slots",
        "10 epochs",
    ):
        assert words in out
    assert not sweep.directory.parent.exists()


def test_check_and_sbatch_refuse_a_request_that_fits_no_trial(sweep):
    sweep.write(trial={"ranks": 4}, params=LOSSES, slurm={"ntasks": 2})
    result = json.loads(sweep.command("check", sweep.config, "--json", status=3).out)
    assert [finding["code"] for finding in result["findings"]] == ["too-few-ranks"]
    assert sweep.command("sbatch", sweep.config, status=3).out == ""


def test_check_finds_a_change_that_a_resume_would_refuse(sweep):
    sweep.write(params=LOSSES).run()
    assert (
        "sweep.seed" in sweep.command("check", sweep.config, "--set", "sweep.seed=1", status=2).err
    )


def test_check_under_mpirun_lists_the_ranks(sweep):
    sweep.write(trial={"ranks": 2}, params=LOSSES, affinity={"ignore": ["cpu-overlap"]})
    result = json.loads(sweep.command("check", sweep.config, "--json", ranks=3).out)
    assert [rank["slot"] for rank in result["ranks"]] == [0, 0, None]
    assert all(rank["cpus"] and rank["gpus"] == [] for rank in result["ranks"])
    assert "idle-ranks" in [finding["code"] for finding in result["findings"]]


@pytest.mark.parametrize(
    ("tables", "code"),
    [
        ({"trial": {"ranks": 3}}, "too-few-ranks"),
        ({"trial": {"gpus_per_rank": 1}}, "gpu-missing"),
        ({"sweep": {"directory": "sweep.toml/runs"}}, "directory"),
    ],
)
def test_a_finding_that_is_an_error_refuses_the_run(sweep, tables, code):
    assert sweep.write(**tables).run(ranks=2, status=3).err.count(f"error [{code}]") == 1
    assert not sweep.directory.exists()


def test_the_test_collective_names_who_does_not_answer(sweep):
    env = {
        "LD_PRELOAD": str(DOUBLES / "broken_system.so"),
        "BROKEN_CALL": "MPI_Iallreduce",
        "BROKEN_RANK": "3",
        "HPSWEEP_STARTUP_TIMEOUT": "4",
    }
    sweep.write(trial={"ranks": 2}, params=LOSSES)
    result = json.loads(
        sweep.command("check", sweep.config, "--json", ranks=4, status=3, env=env).out
    )
    assert result["findings"][0]["code"] == "fabric"
    assert "rank 3 on " in result["findings"][0]["message"]


def test_a_config_stands_for_its_directory(sweep):
    sweep.write(sweep={"directory": "elsewhere"}, params=LOSSES).run()
    assert sweep.command("status", sweep.config, "--get", "state").out == "done\n"
    assert "elsewhere/report.html" in sweep.command("report", sweep.config).out
    assert "not running" in sweep.command("stop", sweep.config).out
