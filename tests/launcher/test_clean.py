"""hpsweep clean."""

import signal
import subprocess

import hpsweep
import pytest
from support import HPSWEEP, choice, wait_until

SOURCE = """
    import os, time
    def train(trial):
        x = trial.params["x"]
        (trial.dir / "notes.txt").write_text("x" * 1000)
        state = {"age": 0}
        for epoch in trial.epochs(state=state):
            state["age"] += 1
            while epoch == 2 and os.path.exists(f"hold-{x}"):
                time.sleep(0.01)
            assert epoch == 1 or not os.path.exists(f"fail-{x}")
            trial.report(loss=x, size=abs(x - 3), age=state["age"])
"""


def write(sweep, keep="all", **keys):
    tables = {"params": {"x": choice(3, 1, 4, 2, 5)}, "checkpoint": {"keep": keep, "interval": 0}}
    return sweep.python(SOURCE, sweep={"epochs": 3, **keys}, **tables)


def clean(sweep, *options):
    return sweep.command("clean", sweep.config, *options).out


def with_weights(sweep):
    return sorted({int(name.split("-")[0][5:]) for name in sweep.checkpoints()})


def with_files(sweep):
    return sorted(int(path.name) for path in (sweep.directory / "trials").iterdir())


def contents(sweep):
    return {path: path.read_bytes() for path in sweep.directory.rglob("*") if path.is_file()}


def test_the_best_keep_their_files_and_the_sweep_goes_on_without_the_others(sweep):
    (sweep.folder / "fail-4").touch()
    out = write(sweep).run().out
    assert f"Files: {sweep.directory}/trials/1\n" in out
    before = contents(sweep)
    listed = clean(sweep, "--keep", "2", "--dry-run")
    assert "Would delete 3 checkpoints, the folders of 3 trials" in listed
    assert contents(sweep) == before

    assert "Kept as the best: 2 trials (1, 3)" in clean(sweep, "--keep", "2")
    assert with_weights(sweep) == with_files(sweep) == [1, 3]
    after = contents(sweep)
    assert all(str(it) in listed or str(it.parent) in listed for it in set(before) - set(after))
    assert [path.name for path in after if after[path] != before[path]] == ["journal"]

    (sweep.folder / "fail-4").unlink()
    run = sweep.run("--set", "sweep.epochs=4", "--accept-changes", "--retry-failed")
    assert "missing" not in run.err + run.out
    assert sweep.trials("epochs") == ["3", "4", "4", "4", "3"]
    assert sweep.trials("age") == ["3.0", "4.0", "4.0", "4.0", "3.0"]


def test_by_default_it_goes_by_the_configs_keep(sweep):
    (sweep.folder / "fail-4").touch()
    write(sweep).run()
    assert "pass --keep K" in clean(sweep) and len(with_files(sweep)) == 5
    write(sweep, keep=1).run()
    assert "from the beginning in 1 failed trial" in clean(sweep)
    assert with_weights(sweep) == with_files(sweep) == [1]
    clean(sweep, "--keep", "0")
    assert with_weights(sweep) == with_files(sweep) == []
    assert "checkpoint" not in sweep.best() and not hpsweep.best(sweep.directory).get("checkpoint")


def test_the_front_comes_before_better_first_metrics(sweep):
    source = SOURCE.replace("abs(x - 3)", "{1: 5, 5: 0}.get(x, 9)")
    sweep.python(
        source,
        sweep={"epochs": 1, "metric": ["loss", "size"], "mode": ["min"] * 2},
        params={"x": choice(3, 1, 4, 2, 5)},
    ).run()
    clean(sweep, "--keep", "2")
    assert with_weights(sweep) == with_files(sweep) == [1, 4]


def test_each_group_keeps_its_best(sweep):
    params = {"g": choice("a", "b"), "x": choice(2, 1)}
    out = sweep.python(SOURCE, sweep={"epochs": 1, "group_by": ["g"]}, params=params).run().out
    clean(sweep, "--keep", "1")
    winners = sorted(int(it["trial"]) for it in sweep.table("groups.csv"))
    assert with_weights(sweep) == with_files(sweep) == winners
    assert all(f"/trials/{it}\n" in out for it in winners)


@pytest.mark.parametrize("ending", ["none", "kill"])
def test_it_spares_what_a_live_or_paused_trial_needs(sweep, ending):
    (sweep.folder / "hold-5").touch()
    run = write(sweep, keep=2).start()
    wait_until(lambda: any(it[0] == "4" for it in sweep.records("saved")))
    if ending == "kill":
        run.signal_all(signal.SIGKILL)
        run.kill()
    out = clean(sweep, "--keep", "1")
    assert with_files(sweep) == with_weights(sweep) == ([1, 4] if ending == "kill" else [1, 3, 4])
    assert ("hpsweep stop" in out) == (ending == "none")
    (sweep.folder / "hold-5").unlink()
    sweep.run() if ending == "kill" else run.wait()
    assert len(sweep.records("reported")) == 15 and sweep.trials("age") == ["3.0"] * 5


def test_a_checkpoint_in_another_trials_folder_stays_for_its_borrower(sweep):
    source = """
        def train(trial):
            epoch = int(trial.progress)
            if trial.resume_from:
                trial.resume_from.read_text()
            for epoch in range(epoch + 1, 5):
                (path := trial.dir / f"{epoch}.txt").touch()
                trial.report(loss=trial.params["x"], checkpoint=path)
    """
    tables = {"params": {"x": {"uniform": [0, 1]}}, "scheduler": {"algorithm": "pbt"}}
    sweep.python(source, sweep={"trials": 4, "epochs": 4}, **tables).run()
    assert sweep.records("copied")
    clean(sweep, "--keep", "1")
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()
    assert len(with_files(sweep)) < 4


def test_old_snapshots_go_and_a_link_is_not_followed(sweep):
    write(sweep).run()
    (sweep.folder / "data").mkdir()
    (sweep.folder / "data" / "precious").touch()
    (sweep.directory / "trials" / "0" / "data").symlink_to(sweep.folder / "data")
    with (sweep.folder / "train.py").open("a") as file:
        file.write("# An edit.\n")
    sweep.run("--accept-changes")
    assert "and 1 snapshot:" in clean(sweep, "--keep", "1")
    assert (sweep.folder / "data" / "precious").exists()
    sweep.command("replay", sweep.directory, "best")


def test_a_journal_that_is_behind_the_tables_deletes_nothing(sweep):
    write(sweep, epochs=6).run()
    journal = sweep.directory / "journal"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[: len(lines) // 3]))
    before = contents(sweep)
    assert "restore it" in sweep.command("clean", sweep.config, "--keep", "0", status=1).err
    assert contents(sweep) == before


def test_it_frees_a_disk_that_is_quite_full(sweep):
    sweep.prefix = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*sweep.prefix, "true"], timeout=10).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    write(sweep)
    script = """mkdir runs && mount -t tmpfs -o size=1m none runs && "$0" sweep.toml >/dev/null &&
        ! cat /dev/zero >runs/filler && "$0" clean sweep.toml --keep 1 && cp -r runs copy"""
    assert "Deleted 4 checkpoints" in sweep.spawn(["sh", "-c", script, HPSWEEP]).wait().out
    sweep.directory = sweep.folder / "copy" / "sweep"
    assert with_weights(sweep) == with_files(sweep) == [1]
    assert len(sweep.records("saved")) - len(sweep.records("released")) == 1


def test_the_best_configuration_keeps_all_its_repeats_and_trains_on(sweep):
    write(sweep, repeats=2).run()
    clean(sweep, "--keep", "1")
    sweep.run("--set", "sweep.epochs=4", "--accept-changes")
    assert [it["params_x"] for it in sweep.trials() if it["epochs"] == "4"] == ["1", "1"]
