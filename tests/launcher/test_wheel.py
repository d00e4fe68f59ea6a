"""The wheel that HPSWEEP_WHEEL names. `./dev sites wheel` runs this, and test_stacks.py for each MPI."""

import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import hpsweep
import pytest
from support import HPSWEEP, ROOT, choice

WHEEL = os.environ["HPSWEEP_WHEEL"]
STACKS = Path(os.environ["HPSWEEP_TEST_STACKS"])
PREFIX = Path(HPSWEEP).parents[1]
BUNDLED = PREFIX / "share" / "hpsweep" / "mpi" / "bundled"
# Each of two trials ends only once the other has begun.
MEET = """
    import os, sys, time
    def train(trial):
        open(f"here{trial.id}", "w").write(sys.prefix)
        while not os.path.exists(f"here{1 - trial.id}"): time.sleep(0.01)
        return 1
"""
TWO = {"params": {"x": choice(1, 2)}}


@pytest.fixture
def laptop(sweep):
    """Its PATH has a shell, and no mpirun or Python."""
    (sweep.folder / "bin").mkdir()
    (sweep.folder / "bin" / "sh").symlink_to("/bin/sh")
    return {"PATH": str(sweep.folder / "bin")}


def test_a_laptop_with_no_mpi_runs_two_trials_at_once_in_the_environments_python(sweep, laptop):
    checked = sweep.python(MEET, **TWO).command("check", sweep.config, "--ranks=2", env=laptop)
    assert str(BUNDLED / "lib") in checked.out
    sweep.run("--ranks", "2", env=laptop)
    assert (sweep.folder / "here0").read_text() == str(PREFIX)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGUSR2])
def test_a_signal_to_the_command_lets_the_ranks_save(sweep, laptop, number):
    sweep.write(sweep={"epochs": 10**6}, params={"loss": choice(1, 2), "seconds": 0.2})
    run = sweep.spawn([shutil.which("setsid"), HPSWEEP, sweep.config, "--ranks", "2"], laptop)
    sweep.await_records("reported", 2)
    os.killpg(run.process.pid, number)
    run.wait(75)
    assert (sweep.trials("state"), len(sweep.checkpoints())) == (["paused"] * 2, 2)


def test_ranks_stays_within_a_job_of_one_node(sweep, cluster):
    sweep.python(MEET, **TWO)
    ranks = [HPSWEEP, sweep.config, "--ranks", "2"]
    assert "only this machine" in sweep.spawn(cluster.on_login("salloc", "-n2", *ranks)).wait(2).err
    sweep.spawn(cluster.on_login("srun", "-n1", "-c2", *ranks)).wait()
    assert sweep.status()["nodes"] == ["n1"]


def test_a_call_from_python_runs_two_trials_at_once_with_no_mpi(sweep, laptop):
    call = f"import hpsweep; print(hpsweep.run({str(sweep.config)!r}, ranks=2).status()['state'])"
    run = sweep.python(MEET, **TWO).spawn([PREFIX / "bin" / "python", "-c", call], laptop)
    assert run.wait().out.endswith("done\n")


def test_the_bundled_mpi_hides_no_other_and_serves_a_cluster_that_has_none(sweep, cluster):
    assert "Open MPI" in sweep.python(MEET, **TWO).command("check", sweep.config, "--ranks=2").out
    assert not list((PREFIX / "bin").glob("mpi*"))
    command = cluster.on_login("srun", "--mpi=pmi2", "-N2", HPSWEEP, sweep.config)
    sweep.spawn(command, {"HPSWEEP_MPI": str(BUNDLED / "lib" / "libmpi.so.12")}).wait()
    assert sweep.status()["nodes"] == ["n1", "n2"]


@pytest.mark.parametrize("library", ["openmpi4/lib/libmpi.so.40", "mpich/lib/libmpi.so.12"])
def test_a_library_of_another_launcher_is_named(sweep, library):
    error = sweep.write().run(ranks=2, status=3, env={"HPSWEEP_MPI": str(STACKS / library)}).err
    assert (error.count("world-size"), library in error) == (1, True), error


@pytest.mark.parametrize("way", ["target", "uv"])
def test_it_works_from_a_target_folder_and_from_uv(sweep, laptop, way):
    home, uv = sweep.folder / "home", STACKS / "uv" / "bin" / "uv"
    if way == "target":
        sweep.spawn([PREFIX / "bin/pip", "install", "--no-deps", "--target", home, WHEEL]).wait()
        (sweep.folder / "bin" / "python3").symlink_to(sys.executable)
    else:
        sweep.spawn([uv, "venv", "--python", sys.executable, home]).wait()
        sweep.spawn([uv, "pip", "install", "--no-deps", "--python", home, WHEEL]).wait()
    call = f"import hpsweep; hpsweep.run({str(sweep.python(MEET, **TWO).config)!r}, ranks=2)"
    python = sys.executable if way == "target" else home / "bin" / "python"
    sweep.spawn([python, "-c", call], {**laptop, "PYTHONPATH": str(home)}).wait()
    assert sweep.trials("state") == ["completed"] * 2


def test_a_plugin_is_built_against_it_and_counts_exceptions_with_it(sweep):
    sweep.command(
        "init", "plugin", env={"CXX": shutil.which("g++", path=os.defpath), "LDFLAGS": ""}
    )
    source = sweep.folder / "train.cpp"
    throws = """
    if (std::uncaught_exceptions() != 0) std::abort();
    try { (void)trial.param<double>("missing"); } catch (const std::exception&) {}
    if (std::uncaught_exceptions() != 0) std::abort();
    """
    text, count = re.subn(r"(HPSWEEP_TRIAL.*\{)", r"\1" + throws, source.read_text())
    source.write_text(text)
    sweep.spawn(["cmake", "--build", "build"]).wait()
    assert (count, "failed" in sweep.command("config.toml").out) == (1, False)


def test_it_reads_every_stored_format_and_h5py_reads_its_checkpoints(sweep):
    for fixture in (ROOT / "tests" / "fixtures").glob("format-*"):
        journal = next(fixture.rglob("journal"))
        sweep.command("report", journal.parent, "--output", sweep.folder / "report.html")
    sweep.write(sweep={"epochs": 2}, params={"act": "shards", "x": 1}).run()
    assert hpsweep.load_checkpoint(sweep.directory / sweep.best()["checkpoint"])["w"][0] == 2


def test_it_needs_only_the_c_library_and_has_its_licences():
    programs = [HPSWEEP, *(PREFIX / "share" / "hpsweep").rglob("*.so*")]
    dynamic = subprocess.check_output(["readelf", "-d", *programs], text=True)
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_]+)", dynamic))
    assert needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "ld", "file"}
    assert all(
        it.startswith("$ORIGIN")
        for it in re.findall(r"PATH.*\[(.*)\]", dynamic)
        for it in it.split(":")
    )
    names = zipfile.ZipFile(WHEEL).namelist()
    licensed = {Path(it).parent.name for it in names if "/share/hpsweep/licenses/" in it}
    assert {"hdf5", "hwloc", "re2", "liblzf", "zlib", "mpich", "libstdc++", "eigen"} <= licensed
