"""Checkpoints of trials whose ranks each have state of their own."""

import shutil
import sys

import h5py
import hpsweep
import numpy as np
import pytest
from support import DOUBLES, wait_until

BROKEN = {"LD_PRELOAD": str(DOUBLES / "broken_system.so")}
# `own` is too large to travel to rank 0. The trial stops the sweep once, in its second epoch.
TRIAL = """
    import os, random, subprocess, time
    import numpy as np
    def train(trial):
        random.seed(trial.rank)
        state = {
            "common": np.zeros(300_000, np.float32),
            "own": np.full(trial.params["own"], trial.rank, np.uint8),
            "offset": 1000 * trial.rank,
        }
        for epoch in trial.epochs(state=state):
            assert (state["common"] == epoch - 1).all()
            assert (state["own"] == trial.rank + epoch - 1).all()
            assert state["offset"] == 1000 * trial.rank + epoch - 1
            again = random.Random(trial.rank)
            assert random.random() == [again.random() for _ in range(epoch)][-1]
            for key in state:
                state[key] += 1
            if epoch == 2 and trial.rank == 0 and os.path.exists("stop"):
                os.remove("stop")
                subprocess.run(["hpsweep", "stop", "sweep.toml"], check=True)
                while not trial._must_checkpoint():
                    time.sleep(0.01)
            trial.report(loss=1 / epoch)
"""


def write(sweep, own=5_000_000):
    trial = {"ranks": 2, "interpreter": sys.executable}
    tables = {"sweep": {"epochs": 4}, "checkpoint": {"interval": 0}, "params": {"own": own}}
    return sweep.python(TRIAL, trial=trial, **tables)


def interrupt(sweep, **options):
    (sweep.folder / "stop").touch()
    sweep.run(ranks=2, status=75, **options)
    (main, parts) = sweep.checkpoints()
    return sweep.directory / "checkpoints" / main, sweep.directory / "checkpoints" / parts


def all_files(sweep):
    folder = sweep.directory / "checkpoints"
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("env", [{}, {**BROKEN, "BROKEN_PTRACE": "1"}], ids=["memory", "socket"])
def test_each_rank_resumes_its_own_state_and_only_the_last_parts_stay(sweep, env):
    interrupt(write(sweep), env=env)
    sweep.run(ranks=2, env=env)
    assert sweep.trials("state") == ["completed"]
    assert len(sweep.records("reported")) == 4
    name = "trial0-epoch4-run2"
    assert all_files(sweep) == [f"{name}.h5", f"{name}.parts", f"{name}.parts/rank1.h5"]


def test_a_checkpoint_reads_whole_wherever_it_is_moved_and_never_without_its_parts(
    sweep, monkeypatch
):
    write(sweep).run(ranks=2)
    moved = shutil.move(sweep.directory, sweep.folder / "100% b ü")
    path = moved / "checkpoints" / "trial0-epoch4.h5"
    (link := sweep.folder / "best.h5").symlink_to(path)
    monkeypatch.chdir("/")
    with h5py.File(path) as file:
        assert (file["state/own"][()] == 4).all()
        assert (file["hpsweep/ranks/1/state/own"][()] == 5).all()
        assert "common" not in file["hpsweep/ranks/1/state"]
    assert hpsweep.load_checkpoint(path)["state"]["offset"] == 4
    state = hpsweep.load_checkpoint(link, rank=1)["state"]
    assert (state["offset"], *np.unique(state["own"]), *np.unique(state["common"])) == (1004, 5, 4)
    with pytest.raises(ValueError, match="ranks 0 to 1, and not of 2"):
        hpsweep.load_checkpoint(path, rank=2)

    part = path.with_suffix(".parts") / "rank1.h5"
    part.write_bytes(b"?" + part.read_bytes()[1:])
    with pytest.raises(ValueError, match=r"rank1\.h5 is damaged"):
        hpsweep.load_checkpoint(path)
    part.unlink()
    with pytest.raises(FileNotFoundError, match=r"keep the folder trial0-epoch4\.parts beside"):
        hpsweep.load_checkpoint(path)


def test_a_little_state_of_each_rank_leaves_the_checkpoint_one_file(sweep):
    write(sweep, own=1000).run(ranks=2)
    assert all_files(sweep) == ["trial0-epoch4.h5"]
    alone = shutil.copy(sweep.directory / sweep.best()["checkpoint"], sweep.folder / "best.h5")
    assert alone.stat().st_size < 1_300_000
    assert (hpsweep.load_checkpoint(alone, rank=1)["state"]["own"] == 5).all()


def test_load_checkpoint_explains_a_checkpoint_of_the_trials_own_code(tmp_path):
    (tmp_path / "weights.pt").write_text("1")
    h5py.File(tmp_path / "keras.h5", "w").close()
    for path in tmp_path, tmp_path / "weights.pt", tmp_path / "keras.h5":
        with pytest.raises(ValueError, match="was saved by the trial's own code"):
            hpsweep.load_checkpoint(path)


def test_a_damaged_part_starts_the_trial_again_and_a_stray_one_is_deleted(sweep):
    _, parts = interrupt(write(sweep))
    shutil.copytree(parts, parts.with_name("trial0-epoch1.parts"))
    with (parts / "rank1.h5").open("r+b") as part:
        part.seek(2_000_000)
        part.write(b"?")
    run = sweep.run(ranks=2)
    assert "rank1.h5 is damaged" in run.err
    assert sweep.trials("state") == ["completed"]
    assert sweep.checkpoints() == ["trial0-epoch4-run3.h5", "trial0-epoch4-run3.parts"]


def test_a_checkpoint_counts_only_once_every_part_is_on_the_disk(sweep):
    (hold := sweep.folder / "hold").touch()
    run = write(sweep).start(ranks=2, env={**BROKEN, "BROKEN_PART_SYNC": "hold"})
    sweep.await_records("reported", 2)
    wait_until(lambda: any("parts/.rank1" in name for name in all_files(sweep)))
    assert (sweep.records("saved"), list(sweep.directory.glob("checkpoints/trial*.h5"))) == ([], [])
    hold.unlink()
    run.wait()
    assert sweep.trials("state") == ["completed"]


def test_a_part_that_finds_the_disk_full_pauses_the_sweep_and_leaves_no_file(sweep):
    run = write(sweep).run(ranks=2, status=None, env={**BROKEN, "BROKEN_PART_SYNC": "full"})
    assert "free some space" in run.err
    assert (sweep.trials("state"), all_files(sweep)) == (["paused"], [])
    sweep.run(ranks=2)
    assert sweep.trials("state") == ["completed"]


def test_a_plugins_shards_are_cut_anew_for_another_number_of_ranks(sweep):
    for epochs, ranks in enumerate([2, 3, 1], 1):
        sweep.write(sweep={"epochs": epochs}, trial={"ranks": ranks}, params={"act": "shards"})
        sweep.run("--accept-changes", ranks=ranks)
        with h5py.File(sweep.directory / sweep.best()["checkpoint"]) as file:
            assert (file["w"][()] == np.arange(100_003) + epochs).all()
    assert not (sweep.folder / "wrong").exists()
    assert len(sweep.records("reported")) == 3
    assert sweep.metrics("origins") == ["1.0", "1.0", "0.0"]  # The third rank got rank 0's.
    assert all_files(sweep) == ["trial0-epoch3-run3.h5"]


def test_a_plugins_shards_that_overlap_fail_the_trial_and_leave_no_file(sweep):
    sweep.write(sweep={"epochs": 1}, trial={"ranks": 2}, params={"act": "shards", "shift": -1})
    sweep.run(ranks=2, status=1)
    assert "rank 0's shard of [50001] from [0] overlaps rank 1's" in sweep.trials("error")[0]
    assert all_files(sweep) == []
