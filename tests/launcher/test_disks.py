"""File systems that are slow, stall or fail, by way of a test double. test_nfs.py has a real one."""

import re
import shutil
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
    leader, other = start_two_jobs_on_a_slow_disk(sweep)
    other.wait()
    assert "[slow-disk]" in leader.wait().err + other.err
    assert sweep.metrics("age") == [f"{it}.0" for it in range(1, 31)] * 2
    assert sum(fields[0] == "1" for fields in sweep.records("saved")) >= 2
    waits = [float(seconds) for trial, seconds in sweep.records("waited") if trial == "1"]
    assert 0 < len(waits) < 10
    assert float(re.search(r"waited (\S+)% for", other.out)[1]) > 0


def test_a_command_trains_on_while_replies_are_slow_and_saves_its_last_epoch(sweep):
    source = """
        import os, time
        for epoch in range(1, 13):
            time.sleep(0.3)
            print("=" * 100_000, flush=True)
            saved = ""
            if os.path.exists(os.environ["HPSWEEP_CHECKPOINT_FLAG"]):
                open(path := f"{os.environ['HPSWEEP_TRIAL_DIR']}/hpsweep-{epoch}", "w").close()
                saved = f"checkpoint={path}"
            print(f"hpsweep: loss=-{os.environ['HPSWEEP_TRIAL']} epoch={epoch} {saved}", flush=True)
    """
    sweep.script(source, "{x}", sweep={"epochs": 12}, params={"x": choice(1, 2)})
    for run in start_two_jobs_on_a_slow_disk(sweep):
        run.wait()
    assert sweep.best()["checkpoint"] == "trials/1/hpsweep-12"
    waited = sum(float(it[1]) for it in sweep.records("waited") if it[0] == "1")
    assert waited < float(sweep.trials("seconds")[1]) / 2


def start_two_jobs_on_a_slow_disk(sweep):
    slow = {**BROKEN, "BROKEN_DELAY": "60000"}
    leader = sweep.start("--join", env=slow)
    sweep.await_records("started")
    (sweep.folder / "slow").touch()
    return leader, sweep.start("--join", env=slow)


def test_a_trial_that_skips_replies_stops_when_asked_and_keeps_its_weights(sweep):
    sweep.write(sweep={"epochs": 10**6}, params={"loss": choice(2, 1), "seconds": 0.25})
    runs = start_two_jobs_on_a_slow_disk(sweep)
    wait_until(lambda: sum(it[0] == "1" for it in sweep.records("reported")) > 4)
    sweep.command("stop", sweep.directory, "1")
    wait_until(lambda: sweep.records("ended"))
    (sweep.folder / "slow").unlink()
    sweep.command("stop", sweep.directory)
    runs[0].wait(75)
    assert sweep.best()["checkpoint"].endswith(f"trial1-epoch{sweep.trials('epochs')[1]}.h5")


@full_only
def test_jobs_that_reach_their_limits_together_on_a_slow_disk_both_save(sweep):
    tables = {"epochs": 10**6, "time_limit": 30}
    sweep.write(sweep=tables, params={"loss": choice(1, 2), "seconds": 1})
    for run in start_two_jobs_on_a_slow_disk(sweep):
        run.wait(75)
    assert sweep.trials("state") == ["paused"] * 2
    assert sorted(it[1] for it in sweep.records("saved")) == sorted(sweep.trials("epochs"))


def test_a_purge_of_the_ledger_is_no_change_and_a_deleted_journal_is_restored(sweep):
    source = "def train(trial):\n    if trial.id == 1: __import__('os').remove('{}')\n    return 1"
    sweep.python(
        source.format(sweep.directory / "journal"),
        sweep={"trials": 1},
        params={"x": {"uniform": [0, 1]}},
    )
    sweep.run()
    shutil.rmtree(sweep.directory / "ledger")
    assert "is restored" in sweep.run("--set", "sweep.trials=3").err
    assert sweep.status()["trials"] == 3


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
