"""Which MPI the program loads, and when. test_stacks.py and test_wheel.py try other libraries."""

import os
import shutil
import signal
import subprocess
import venv

import pytest
from support import BUILD, HPSWEEP, choice


def test_one_rank_and_the_other_commands_load_no_mpi(sweep):
    assert "libmpi" not in subprocess.check_output(["ldd", HPSWEEP], text=True)
    missing = {"HPSWEEP_MPI": "/missing/libmpi.so"}
    sweep.write().run(ranks=1, env=missing)
    sweep.command("status", sweep.directory, env=missing)
    assert "MPI: HPSWEEP_MPI is /missing/libmpi.so" in sweep.command("--version", env=missing).out


@pytest.mark.parametrize(
    ("library", "cause"), [("/missing/libmpi.so", "no such library"), ("libm.so.6", "not an MPI")]
)
def test_a_wrong_library_is_named(sweep, library, cause):
    error = sweep.write().run(ranks=2, status=3, env={"HPSWEEP_MPI": library}).err
    assert (library in error, cause in error, sweep.directory.exists()) == (True, True, False)


def test_ranks_starts_them_and_the_trials_see_no_setting_that_was_meant_for_mpi(sweep, monkeypatch):
    monkeypatch.delenv("UCX_MEM_EVENTS", raising=False)
    source = """
    import os
    def train(trial): return sum(it.startswith(("UCX_MEM_E", "MPICH_GPU")) for it in os.environ)
    """
    sweep.python(source, params={"x": choice(1, 2)})
    assert "beside the launcher" in sweep.command("check", sweep.config, "--ranks=2").out
    assert "2 ranks in 2 slots" in sweep.run("--ranks", "2").out
    assert sweep.trials("score") == ["0.0"] * 2
    assert "leave --ranks out" in sweep.run("--ranks", "2", ranks=2, status=2).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGUSR2])
def test_a_signal_to_the_command_lets_the_ranks_save(sweep, number):
    sweep.write(sweep={"epochs": 10**6}, params={"loss": choice(1, 2), "seconds": 1.2})
    run = sweep.spawn(["setsid", HPSWEEP, sweep.config, "--ranks", "2"])
    sweep.await_records("reported", 2)
    os.killpg(run.process.pid, number)
    run.wait(75)
    assert (sweep.trials("state"), len(sweep.checkpoints())) == (["paused"] * 2, 2)


def test_an_environment_that_is_not_activated_runs_the_trials(sweep):
    home = sweep.folder / "environment"
    venv.create(home)
    program = shutil.copy(HPSWEEP, home / "bin")
    (home / "lib" / "hpsweep").symlink_to(BUILD / "lib" / "hpsweep")
    (next(home.glob("lib/python3*/site-packages")) / "installed_here.py").touch()
    sweep.python("import installed_here\ndef train(trial): return 1")
    sweep.spawn([program, sweep.config]).wait()
    (home / "uv-receipt.toml").touch()
    assert "installed_here" in sweep.spawn([program, sweep.config, "--fresh"]).wait(2).err
