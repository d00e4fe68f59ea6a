"""What was stored survives damage, neighbours, moves and later releases."""

import shutil
import signal
import subprocess
import time
import zlib
from pathlib import Path

import h5py
import hpsweep
import pytest
from support import DOUBLES, HPSWEEP, choice, full_only, send, wait_until

THREE = {"sweep": {"epochs": 3}, "params": {"loss": choice(3, 1, 2)}}
ENDLESS = {"sweep": {"epochs": 10_000}, "params": {"seconds": 0.05}, "checkpoint": {"interval": 0}}


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def interrupt(sweep, run, reports):
    sweep.await_records("reported", reports)
    run.process.send_signal(signal.SIGUSR1)
    return run.wait(75)


def test_a_torn_tail_is_dropped(sweep):
    sweep.write(**THREE).run()
    before = sweep.metrics("age")
    journal = sweep.directory / "journal"
    journal.write_bytes(journal.read_bytes().rpartition(b"reported")[0] + b"repo")
    sweep.run()
    assert sweep.metrics("age") == before
    assert sweep.trials("state") == ["completed"] * 3
    assert len(sweep.checkpoints()) == 3


def test_a_journal_that_ends_before_its_first_launch_is_no_obstacle(sweep):
    sweep.write(**THREE).run()
    header = (sweep.directory / "journal").read_text().partition("\n")[0]
    shutil.rmtree(sweep.directory)
    sweep.directory.mkdir()
    (sweep.directory / "journal").write_text(header + "\n")
    assert "No findings" in sweep.command("check", sweep.config).out
    assert "would be refused" not in sweep.command("sbatch", sweep.config).err
    sweep.run()
    assert sweep.trials("state") == ["completed"] * 3


def test_damage_in_the_journal_is_named_and_its_remedy_works(sweep):
    sweep.write(**THREE).run()
    journal = sweep.directory / "journal"
    flip(journal, journal.read_bytes().rindex(b"started") + 12)
    damaged = journal.read_bytes()
    err = sweep.run(ranks=2, status=1).err
    assert err.count("journal is damaged at line") == 1
    assert "damaged at line" in sweep.command("status", sweep.directory, status=1).err
    assert "would be refused" in sweep.command("sbatch", sweep.config).err
    assert journal.read_bytes() == damaged
    subprocess.run(err.split("`")[1], shell=True, check=True, timeout=10)
    sweep.run()
    assert sweep.trials("state") == ["completed"] * 3


@pytest.mark.parametrize("damage", [lambda path: flip(path, 3000), Path.unlink])
def test_a_damaged_checkpoint_is_named_and_the_trial_starts_again(sweep, damage):
    sweep.write(sweep={"epochs": 20}, trial={"ranks": 2}, params={"seconds": 0.05})
    interrupt(sweep, sweep.start(ranks=2), 2)
    (name,) = sweep.checkpoints()
    damage(sweep.directory / "checkpoints" / name)
    assert sweep.run(ranks=2).err.count(name) == 1
    assert sweep.metrics("age") == [f"{epoch}.0" for epoch in range(1, 21)]


def test_deleted_tables_come_back(sweep):
    sweep.write(**THREE).run()
    names = ["trials.csv", "metrics.csv", "results.h5", "best.toml", "config.toml"]
    before = [(sweep.directory / name).read_bytes() for name in names if name != "results.h5"]
    for name in names:
        (sweep.directory / name).unlink()
    sweep.run()
    assert [
        (sweep.directory / name).read_bytes() for name in names if name != "results.h5"
    ] == before
    with h5py.File(sweep.directory / "results.h5") as results:
        assert len(results["metrics/loss"]) == 9


@pytest.mark.parametrize(
    "params", [{"state_mb": 0.1, "loss": {"int": [1, 9]}}, {"loss": {"int": [1, 3000]}}]
)
def test_a_full_disk_ends_with_a_message_and_resumes(sweep, params):
    isolate = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*isolate, "true"], timeout=10).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    sweep.write(params=params, checkpoint={"keep": "all" if "state_mb" in params else 0})
    script = """mkdir runs && mount -t tmpfs -o size=300k none runs && "$0" sweep.toml 2>full.txt
        echo $? >>full.txt && mount -o remount,size=50m runs && "$0" sweep.toml &&
        cp -r runs copy"""
    sweep.spawn([*isolate, "sh", "-c", script, HPSWEEP]).wait()
    message, status = (sweep.folder / "full.txt").read_text().splitlines()
    assert "No space left on device; free some space" in message
    assert status == "1"
    sweep.directory = sweep.folder / "copy" / "sweep"
    assert sweep.trials("state") == ["completed"] * params["loss"]["int"][1]


def test_a_reader_of_results_and_a_lack_of_locks_stop_nothing(sweep):
    sweep.write(**THREE, search={"algorithm": "grid"}).run("--set", "sweep.trials=1")
    env = {"LD_PRELOAD": str(DOUBLES / "broken_system.so"), "BROKEN_LOCKS": "1"}
    with h5py.File(sweep.directory / "results.h5") as held:
        sweep.run(env=env)
        assert len(held["trials/score"][:]) == 1
    with h5py.File(sweep.directory / "results.h5") as results:
        assert len(results["trials/score"]) == 3


def test_tables_are_refreshed_and_checkpoints_stay_few_while_it_runs(sweep):
    sweep.write(**ENDLESS).start()
    wait_until(lambda: (sweep.directory / "metrics.csv").exists() and len(sweep.metrics()) > 10)
    assert sweep.trials("state") == ["running"]
    wait_until(lambda: len(sweep.checkpoints()) == 1)


@pytest.mark.parametrize("arguments", [[], ["--fresh"]])
def test_a_second_run_is_refused_naming_the_first(sweep, arguments):
    first = sweep.write(**ENDLESS).start()
    sweep.await_records("reported")
    assert f"in use by process {first.process.pid} on " in sweep.run(*arguments, status=1).err
    sweep.command("stop", sweep.directory)
    first.wait(75)
    assert len(sweep.records("launched")) == 1


def test_a_live_lock_in_an_unknown_form_is_neither_taken_nor_awaited(sweep):
    sweep.directory.mkdir(parents=True)

    def beat():
        (sweep.directory / "beat").write_text(f"n9\t{time.time()}\n")
        (sweep.directory / "beat").replace(sweep.directory / "lock")

    beat()
    run = sweep.write().start()
    wait_until(lambda: beat() or run.process.poll() is not None)
    assert "in use by a job of another release" in run.wait(1).err


@full_only
def test_a_silent_owner_is_replaced_and_writes_no_more(sweep):
    first = sweep.write(**ENDLESS).start()
    sweep.await_records("reported")
    send(first.process.pid, signal.SIGSTOP)
    second = sweep.start()
    sweep.await_records("launched", 2)
    assert "silent" in second.err
    send(first.process.pid, signal.SIGCONT)
    assert f"taken over by process {second.process.pid}" in first.wait(1).err
    interrupt(sweep, second, len(sweep.records("reported")) + 2)
    assert len(sweep.records("closed")) == 1


def test_a_copy_of_a_live_directory_resumes_elsewhere(sweep):
    first = sweep.write(
        sweep={"epochs": 20}, params={"seconds": 0.05}, checkpoint={"interval": 0}
    ).start()
    sweep.await_records("saved", 2)
    send(first.process.pid, signal.SIGSTOP)
    copy = shutil.copytree(sweep.directory, sweep.folder / "a copy")
    journal = (sweep.directory / "journal").read_bytes()
    assert "silent" not in sweep.command(copy / "config.toml").err
    assert (sweep.directory / "journal").read_bytes() == journal
    sweep.directory = copy
    assert sweep.metrics("age") == [f"{epoch}.0" for epoch in range(1, 21)]


def test_a_directory_moved_from_under_a_run_ends_it_and_resumes(sweep):
    run = sweep.write(sweep={"epochs": 40}, params={"seconds": 0.05}).start()
    sweep.await_records("reported")
    sweep.directory = sweep.directory.rename(sweep.folder / "moved")
    assert "moved or deleted" in run.wait(1).err
    sweep.run("--set", "sweep.directory=moved")
    assert sweep.trials("epochs") == ["40"]


def test_other_peoples_files_are_never_written_over(sweep):
    sweep.directory.mkdir(parents=True)
    (sweep.directory / "metrics.csv").write_text("mine")
    assert "metrics.csv" in sweep.write().run(status=2).err
    assert [path.read_text() for path in sweep.directory.iterdir()] == ["mine"]


def test_fresh_moves_everything_aside_but_for_a_project(sweep):
    sweep.write().run()
    (sweep.directory / "notes.txt").write_text("mine")
    sweep.run("--fresh")
    (aside,) = sweep.directory.parent.glob("sweep.*")
    assert (aside / "notes.txt").exists()
    assert (aside / "checkpoints" / "trial0-epoch1.h5").exists()
    for _ in range(2):
        sweep.run("--fresh", "--set", 'sweep.directory="."')
    assert sweep.config.exists()


def test_a_later_format_is_refused_untouched(sweep):
    sweep.write().run()
    body = b"hpsweep-journal\t99"
    with (sweep.directory / "journal").open("ab") as journal:
        journal.write(b"%08x\t%s\n" % (zlib.crc32(body), body))
    before = (sweep.directory / "journal").read_bytes()
    assert "from a later release" in sweep.run(status=1).err
    assert (sweep.directory / "journal").read_bytes() == before


def test_the_stored_sweep_of_format_1_opens_whole_and_resumes(sweep):
    stored = Path(__file__).parents[1] / "fixtures" / "format-1"
    sweep.directory = shutil.copytree(stored, sweep.folder / "old")
    before = sweep.metrics()
    assert sweep.status()["counts"] == {
        "running": 0,
        "paused": 1,
        "completed": 1,
        "stopped": 1,
        "failed": 1,
    }
    run = sweep.command(sweep.directory / "config.toml")
    assert "goes back" not in run.err
    assert sweep.metrics()[: len(before)] == before
    assert sweep.trials("state") == ["completed", "stopped", "failed", "completed"]
    assert sweep.trials("age")[-1] == "4.0"


@pytest.mark.parametrize("name", ["format-1-pbt", "format-1-promote", "format-1-repeats"])
def test_stored_sweeps_of_every_kind_open_whole_and_resume(sweep, name):
    stored = Path(__file__).parents[1] / "fixtures" / name
    sweep.directory = shutil.copytree(stored, sweep.folder / "old")
    before, journal = sweep.metrics(), (stored / "journal").read_bytes()
    assert sweep.status()["counts"]["paused"] > 0
    run = sweep.command(sweep.directory / "config.toml", ranks=2)
    assert "goes back" not in run.err
    assert (sweep.directory / "journal").read_bytes().startswith(journal)
    after = [{column: row[column] for column in before[0]} for row in sweep.metrics()]
    assert [row for row in before if row not in after] == []
    assert set(sweep.trials("state")) <= {"completed", "stopped"}
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()


def test_the_stored_sweep_of_several_jobs_and_a_change_opens_whole_and_resumes(sweep):
    stored = Path(__file__).parents[1] / "fixtures" / "format-2-jobs"
    sweep.directory = old = shutil.copytree(stored, sweep.folder / "old")
    before = sweep.metrics()
    assert [job["state"] for job in sweep.status()["jobs"]] == ["dead", *["interrupted"] * 2]
    moved = ["--set", f"trial.optuna={old}/tune.py:objective", "--set", f"trial.cwd={old}"]
    sweep.command(old / "config.toml", *moved)
    assert sweep.metrics()[:20] == [{**row, "step": ""} for row in before[:20]]
    assert sweep.trials("state") == ["completed"] * 6
    assert sweep.trials("params_x")[2] == "0.25"


def test_the_stored_sweep_of_format_2_opens_whole_and_resumes(sweep):
    stored = Path(__file__).parents[1] / "fixtures" / "format-2"
    sweep.directory = old = shutil.copytree(stored, sweep.folder / "old")
    before = sweep.metrics()
    moved = ["--set", f"trial.python={old}/train.py:train", "--set", f"trial.cwd={old}"]
    assert "goes back" not in sweep.command(old / "config.toml", *moved).err
    assert sweep.metrics()[: len(before)] == before
    assert sweep.trials("state") == ["completed", "stopped", *["completed"] * 5]
    assert sweep.trials("note_kind").count("stored") == 6


def open_format_3(sweep, name):
    """Its trials have two ranks, and the second is paused after its second epoch."""
    stored = Path(__file__).parents[1] / "fixtures" / name
    sweep.directory = old = shutil.copytree(stored, sweep.folder / "old")
    assert (sweep.trials("state"), sweep.trials("ranks")) == (["completed", "paused"], ["2", "2"])
    assert sweep.status()["counts"]["paused"] == 1
    moved = ["--set", f"trial.python={old}/train.py:train", "--set", f"trial.cwd={old}"]
    return [old / "config.toml", *moved]


def test_the_stored_sweep_with_checkpoints_in_parts_opens_whole_and_resumes(sweep):
    resume = open_format_3(sweep, "format-3-parts")
    paused = sweep.directory / "checkpoints" / "trial1-epoch2.h5"
    whole = [[3.0 * row + column + 2 for column in range(3)] for row in range(4)]
    with h5py.File(paused) as file:
        assert file["model/weight"][()].tolist() == whole
    assert hpsweep.load_checkpoint(paused)["model"]["weight"].tolist() == whole
    assert "trial 1 waits" in sweep.command("check", *resume, "--set", "trial.ranks=1").out

    assert "goes back" not in sweep.command(*resume, ranks=2).err
    assert sweep.metrics("total") == ["78.0", "90.0", "102.0"] * 2
    assert sweep.metrics("position") == ["1.5", "3.0", "4.5"] * 2


def test_the_stored_sweep_with_checkpoints_of_its_own_opens_whole_and_resumes(sweep):
    resume = open_format_3(sweep, "format-3-own")
    assert (sweep.directory / sweep.best()["checkpoint"] / "rank1.txt").read_text() == "2 4\n"
    assert "goes back" not in sweep.command(*resume, ranks=2).err
    assert sweep.metrics("position") == ["1.5", "3.0", "4.5"] * 2
    assert [fields[2] for fields in sweep.records("reported") if fields[0] == "1"] == list("123")


def test_the_stored_sweep_with_progress_and_a_budget_opens_whole_and_resumes(sweep):
    stored = Path(__file__).parents[1] / "fixtures" / "format-4"
    sweep.directory = old = shutil.copytree(stored, sweep.folder / "old")
    status = sweep.status()
    assert status["progress_done"] == 90
    assert status["budget"]["spent"] == pytest.approx(0.000367, rel=0.01)
    moved = ["--set", f"trial.python={old}/train.py:train", "--set", f"trial.cwd={old}"]
    assert "goes back" not in sweep.command(old / "config.toml", *moved).err
    assert list(map(float, sweep.metrics("progress"))) == [20, 40, 60, 15, 30, 45, 60]
    assert sweep.trials("score") == ["0.02", "0.015"]


def test_the_stored_sweep_with_sizes_and_groups_opens_whole_and_resumes(sweep):
    stored = Path(__file__).parents[1] / "fixtures" / "format-5"
    sweep.directory = old = shutil.copytree(stored, sweep.folder / "old")
    assert sweep.status()["waiting"] == [{"ranks": 2, "trials": [1, 3]}]
    assert hpsweep.best(old, size=1)["score"] == 1
    assert hpsweep.best(old, size=2) is None
    moved = ["--set", f"trial.python={old}/train.py:train", "--set", f"trial.cwd={old}"]
    sweep.command(old / "config.toml", *moved, ranks=2)
    assert [row["score"] for row in sweep.table("groups.csv")] == ["1.0", "0.5"]
    assert sweep.trials("gpus_per_rank") == ["1.0", "0.5", "0.5", "0.5"]


def test_the_stored_sweep_with_waits_and_a_full_disk_opens_whole_and_resumes(sweep):
    stored = Path(__file__).parents[1] / "fixtures" / "format-6"
    sweep.directory = old = shutil.copytree(stored, sweep.folder / "old")
    assert sweep.records("waited")
    assert sweep.status()["busy_share"] == pytest.approx(0.62, abs=0.01)  # 0.68 with the wait.
    moved = ["--set", f"trial.python={old}/train.py:train", "--set", f"trial.cwd={old}"]
    sweep.command(old / "config.toml", *moved)
    assert sweep.trials("state") == ["completed", "failed"]
    assert sweep.metrics("loss") == ["1.0", "0.5"]


def test_purged_weights_are_named_as_such(sweep):
    sweep.write(**THREE).run()
    (sweep.directory / sweep.best()["checkpoint"]).unlink()
    assert "has been deleted" in sweep.command("status", sweep.directory).out


def test_a_job_of_another_version_does_not_join(sweep):
    leader = sweep.write(**ENDLESS).start()
    sweep.await_records("reported")
    leader.process.send_signal(signal.SIGSTOP)
    lock = sweep.directory / "lock"
    lock.write_text(lock.read_text().rpartition("\t")[0] + "\t0.0.1\n")
    assert "which has 0.0.1" in sweep.run("--join", status=2).err


@pytest.mark.parametrize("change", ["params.loss=0.25", 'search.require=["loss < 0.6"]'])
def test_an_added_point_that_waits_obeys_a_later_change(sweep, change):
    unit = {"uniform": [0, 1]}
    sweep.write(sweep={"trials": 2}, params={"loss": unit, "y": unit}).run()
    sweep.command("add", sweep.directory, "loss=0.9")
    sweep.run("--accept-changes", "--set", change)
    assert float(sweep.trials("score")[2]) < 0.6
