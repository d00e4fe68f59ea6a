"""File systems that are slow, stall or fail, by way of a test double. test_nfs.py has a real one."""

import re
import time

import hpsweep
import pytest
from support import DOUBLES, choice, full_only, wait_until

THREE = {"sweep": {"epochs": 3}, "params": {"loss": choice(3, 1, 2)}}
BROKEN = {"LD_PRELOAD": str(DOUBLES / "broken_system.so")}


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("pwrite", "/journal"),
        ("fsync", "/journal"),
        ("pwrite", "/lock"),
        ("pwrite", "to-leader"),
        ("pwrite", "to-job"),
        ("pwrite", "/checkpoints/"),
        ("fsync", "/checkpoints/"),
    ],
)
def test_a_write_that_fails_once_costs_nothing(sweep, call, name):
    params = {"act": "shards", "seconds": 0.1, "x": choice(1, 2)}
    sweep.write(sweep={"epochs": 10**6}, params=params, checkpoint={"interval": 0, "keep": 2})
    runs = [sweep.start("--join", env={**BROKEN, "BROKEN_ONCE": call}) for _ in range(2)]
    sweep.await_records("started", 2)
    (sweep.folder / "armed").write_text(name)
    wait_until((sweep.folder / "fired").exists)
    sweep.await_records("saved", len(sweep.records("saved")) + 4)
    sweep.command("stop", sweep.directory)
    assert [run.wait(75).err.count("\n") for run in runs] == [1, 1]
    assert len(sweep.records("reported")) == sweep.status()["epochs_done"]
    assert len(sweep.records("started")) == 2
    for name in sweep.checkpoints():
        saved = hpsweep.load_checkpoint(sweep.directory / "checkpoints" / name)
        assert saved["w"][0] == int(re.search(r"epoch(\d+)", name)[1])


def test_on_a_slow_disk_trials_go_on_without_replies_and_the_wait_is_told(sweep):
    params = {"loss": choice(1, 2), "seconds": 0.25}
    sweep.write(sweep={"epochs": 30}, params=params, checkpoint={"interval": 3})
    slow = {**BROKEN, "BROKEN_DELAY": "60000"}
    leader = sweep.start("--join", env=slow)
    sweep.await_records("started")
    (sweep.folder / "slow").touch()
    other = sweep.start("--join", env=slow).wait()
    assert "[slow-disk]" in leader.wait().err + other.err
    assert sweep.metrics("age") == [f"{it}.0" for it in range(1, 31)] * 2
    assert sum(fields[0] == "1" for fields in sweep.records("saved")) >= 2
    waits = [float(seconds) for trial, seconds in sweep.records("waited") if trial == "1"]
    assert 0 < len(waits) < 10
    assert float(re.search(r"waited (\S+)% for", other.out)[1]) > 0


def test_a_checkpoint_that_cannot_be_written_pauses_the_sweep(sweep):
    broken = {**BROKEN, "BROKEN_SYNC": "io"}
    assert "Input/output error" in sweep.write(**THREE).run(env=broken, status=1).err
    assert "failed" not in sweep.trials("state")
    sweep.run()
    assert len(sweep.checkpoints()) == 3


def test_a_table_that_fails_at_its_close_replaces_no_other(sweep):
    sweep.write(**THREE).run()
    before = (sweep.directory / "trials.csv").stat().st_ino
    broken = {**BROKEN, "BROKEN_CLOSE": "trials.csv"}
    assert "quota" in sweep.run(env=broken, status=1).err
    assert (sweep.directory / "trials.csv").stat().st_ino == before


@full_only
def test_a_stall_of_five_minutes_changes_no_leader_and_costs_no_epoch(sweep):
    stall = sweep.folder / "stall"
    env = {**BROKEN, "BROKEN_OPEN": str(stall)}
    params = {"loss": choice(1, 2, 3, 4), "seconds": 0.5}
    sweep.write(sweep={"epochs": 40}, params=params, checkpoint={"interval": 2})
    runs = [sweep.start("--join", ranks=2, env=env) for _ in range(2)]
    sweep.await_records("started", 4)
    stall.touch()
    time.sleep(300)
    stall.unlink()
    for run in runs:
        run.wait()
    assert (len(sweep.records("started")), len(sweep.records("reported"))) == (4, 160)
