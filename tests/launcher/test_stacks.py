"""Sweeps on one stack of `./dev sites`, whose environment is HPSWEEP_TEST_STACK."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from cluster import start_cluster
from support import BUILD, DOUBLES, HPSWEEP, INSTALLED, ROOT, choice, wait_until

STACK = Path(os.environ.get("HPSWEEP_TEST_STACK", "openmpi5"))
NAME = STACK.name
# What srun's --mpi must be, and how `hpsweep --version` names the library.
MPIS = {
    "openmpi5": ("pmix", "Open MPI v5"),
    "openmpi4": ("pmix", "Open MPI v4.1"),
    "mpich": ("pmi2", "MPICH Version: +4"),
    "standard": ("pmi2", r"MPICH Version: +5.*libmpi_abi"),
    "intel": ("pmi2", r"Intel\(R\) MPI"),
}
EPOCHS = 30
TRIAL = """
    import time

    class Count:
        epochs = 0
        def state_dict(self): return {"epochs": self.epochs}
        def load_state_dict(self, state): self.epochs = state["epochs"]

    def train(trial):
        count = Count()
        for _ in trial.epochs(count=count):
            time.sleep(0.1)
            count.epochs += 1
            trial.report(loss=count.epochs)
"""


def only(*stacks, from_source=False):
    """Leaves the test out for the other stacks. Under ./dev sites a skip would be a failure."""
    return lambda test: test if NAME in stacks and not (from_source and INSTALLED) else None


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    """What `module load` would set."""
    monkeypatch.setenv("PATH", str(STACK / "bin"), prepend=os.pathsep)
    if NAME == "standard":
        monkeypatch.setenv("HPSWEEP_MPI", str(STACK / "lib" / "libmpi_abi.so.1"))
    if NAME in ("mpich", "intel", "standard"):
        monkeypatch.setenv("FI_PROVIDER", "tcp")
        monkeypatch.setenv("MPIR_CVAR_CH4_NETMOD", "ofi")
    if NAME == "intel":
        monkeypatch.setenv("I_MPI_ROOT", str(STACK))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(STACK / "lib"))
        monkeypatch.setenv("FI_PROVIDER_PATH", str(STACK / "lib"))


def request(launcher):
    slurm = {"nodes": 2, "ntasks_per_node": 2, "cpus_per_task": 1, "time": "10m"}
    return {**slurm, "launcher": launcher, **({"setup": ["true"]} if NAME == "mpich" else {})}


def assert_resumed_without_loss(sweep, trials):
    assert sweep.trials("state") == ["completed"] * trials
    assert sweep.trials("loss") == [f"{EPOCHS}.0"] * trials
    assert len(sweep.records("reported")) == EPOCHS * trials
    assert len(sweep.records("launched")) == 2


def interrupt_and_resume(sweep, cluster, *whom):
    job = cluster.submit(sweep)
    wait_until(lambda: sweep.records("reported") or cluster.job(job)["JobState"] == "FAILED")
    assert sweep.records("reported"), sweep.job_log()
    cluster.output("scancel", "--signal=USR1", *whom, job)
    ended = cluster.await_job(job, "PENDING", "FAILED", "COMPLETED")
    assert (ended["Restarts"], set(sweep.trials("state"))) == ("1", {"paused"}), sweep.job_log()
    cluster.hurry(job)
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0", sweep.job_log()
    assert "warning [" not in sweep.job_log()


def own_mpirun(sweep, *arguments, env=None):
    flags = ["--oversubscribe"] if "openmpi" in NAME else []
    command = ["mpirun", *flags, "--bind-to", "none", "-np", "2", HPSWEEP, *arguments]
    return sweep.spawn(command, env)


@only(*MPIS)
def test_the_script_suits_the_library_that_is_loaded(sweep):
    plugin, library = MPIS[NAME]
    assert re.search(library, sweep.command("--version").out)
    script = sweep.write(slurm={"ntasks": 1}).command("sbatch", sweep.config).out
    assert re.findall(r"--mpi=(\w+)", script) == [plugin]


@only(*MPIS)
@pytest.mark.parametrize(("launcher", "whom"), [("srun", []), ("mpirun", ["--batch"])])
def test_a_job_of_two_nodes_is_interrupted_and_resumes(sweep, cluster, launcher, whom):
    tables = {"sweep": {"epochs": EPOCHS}, "params": {"x": choice(1, 2)}}
    sweep.python(TRIAL, trial={"ranks": 2}, slurm=request(launcher), **tables)
    interrupt_and_resume(sweep, cluster, *whom)
    assert_resumed_without_loss(sweep, 2)
    assert "n2" in sweep.job_log()


@only("openmpi5", from_source=True)
@pytest.mark.parametrize(("tracking", "reaches_the_trial"), [("pgid", False), ("linuxproc", True)])
def test_a_trial_saves_whether_or_not_slurm_signals_it_too(sweep, tracking, reaches_the_trial):
    """Under proctrack/pgid only the ranks are signalled, since a trial has a group of its own."""
    notice = """
    import signal
    def notice_the_warning(trial):
        signal.signal(signal.SIGUSR1, lambda *_: open("warned", "w").close())
        train(trial)
    """
    trial = {"python": "train.py:notice_the_warning"}
    sweep.python(TRIAL + notice, sweep={"epochs": EPOCHS}, trial=trial, slurm={"ntasks": 1})
    with start_cluster(1, f"ProctrackType=proctrack/{tracking}") as cluster:
        interrupt_and_resume(sweep, cluster)
    assert_resumed_without_loss(sweep, 1)
    assert (sweep.folder / "warned").exists() == reaches_the_trial


@only("openmpi5", from_source=True)
def test_the_tasks_of_an_array_share_a_fresh_sweep_and_each_requeues_itself(sweep, cluster):
    sweep.write().run()
    sweep.python(
        TRIAL, sweep={"epochs": 4 * EPOCHS}, params={"x": choice(1, 2)}, slurm={"ntasks": 1}
    )
    (sweep.folder / "job.sh").write_text(sweep.command("sbatch", sweep.config, "--fresh").out)
    submit = cluster.on_login("sbatch", "--parsable", "--array=0-1", "job.sh")
    array = sweep.spawn(submit).wait().out.strip()
    wait_until(lambda: len({row[0] for row in sweep.records("reported")} & {"0", "1"}) == 2)
    cluster.output("scancel", "--signal=USR1", f"{array}_1")  # Its id is the array's too.
    assert cluster.await_job(f"{array}_1", "PENDING", "FAILED")["Restarts"] == "1", sweep.job_log()
    first = cluster.await_job(f"{array}_0", "PENDING", "FAILED", "COMPLETED")
    assert (first["Restarts"], first["ExitCode"]) == ("0", "0:0"), sweep.job_log()
    cluster.hurry(f"{array}_1")
    assert cluster.await_job(f"{array}_1", "FAILED", "COMPLETED")["ExitCode"] == "0:0"
    assert sweep.trials("loss") == [f"{4 * EPOCHS}.0"] * 2
    assert len(list(sweep.directory.parent.iterdir())) == 2


@only(*MPIS)
def test_without_slurm_a_sweep_is_stopped_and_resumes(sweep):
    sweep.python(TRIAL, sweep={"epochs": EPOCHS}, trial={"ranks": 2})
    run = own_mpirun(sweep, sweep.config)
    sweep.await_records("reported")
    sweep.command("stop", sweep.directory)
    run.wait(75)
    own_mpirun(sweep, sweep.config).wait()
    assert_resumed_without_loss(sweep, 1)


@only(*MPIS)
def test_a_crash_ends_the_ranks_and_the_next_run_goes_on(sweep):
    params = {"loss": 1, "fault": choice("crash", "none")}
    sweep.write(trial={"ranks": 2}, params=params)
    run = own_mpirun(sweep, sweep.config).wait(None)
    assert run.status != 0
    run.await_processes()
    own_mpirun(sweep, sweep.config).wait()
    assert sweep.trials("state") == ["failed", "completed"]


@only(*MPIS)
def test_shared_data_is_freed_and_hdf5_stays_out_of_mpi(sweep):
    with h5py.File(sweep.folder / "d.h5", "w") as file:
        file["x"], file["y"] = [[1.0]] * 4, [0, 1] * 2
    plugin = BUILD / "tests" / "plugins" / "data_sum.so"
    data = {"format": "hdf5", "path": "d.h5", "validation": 2}
    sweep.write(trial={"plugin": plugin, "ranks": 2}, data=data)
    site = ["OMPI_MCA_osc=rdma", "OMPI_MCA_pml=ob1,cm", "MPICH_GPU_SUPPORT_ENABLED=1"]
    traced = [f"LD_PRELOAD={DOUBLES / 'broken_system.so'}", "TRACE_MPI=trace"]
    flags = ["--oversubscribe"] if "openmpi" in NAME else []
    sweep.spawn(["mpirun", *flags, "-np", "2", "env", *site, *traced, HPSWEEP, sweep.config]).wait()
    assert sweep.best()["score"] == 6
    level = "MPI_THREAD_MULTIPLE" if NAME == "openmpi4" else "MPI_THREAD_SERIALIZED"
    assert (sweep.folder / "trace").read_text().split() == [level] * 2


@only(*MPIS)
def test_a_refusal_keeps_its_status(sweep):
    assert "too-few-ranks" in own_mpirun(sweep, sweep.write(trial={"ranks": 3}).config).wait(3).err


@only(*MPIS)
def test_the_wrong_plugin_of_srun_is_answered_with_the_right_one(sweep, cluster):
    right = MPIS[NAME][0]
    named = {"HPSWEEP_MPI": re.search(r"\((/\S+),", sweep.command("--version").out)[1]}
    for plugin in {"pmix", "pmi2", "none"} - {right}:
        command = cluster.on_login("srun", f"--mpi={plugin}", "-n2", HPSWEEP, sweep.write().config)
        run = sweep.spawn(command, named).wait(None)
        assert (run.status != 0, f"--mpi={right}" in run.err) == (True, True), run.err
        assert not sweep.directory.exists()


@only("openmpi4", "mpich", from_source=True)
def test_the_program_has_the_stacks_own_hdf5():
    loaded = subprocess.check_output(["ldd", HPSWEEP], text=True)
    assert Path(re.search(r"libhdf5\.so\S* => (\S+)/", loaded)[1]).samefile(STACK / "lib")


@pytest.fixture
def apptainer(sweep):
    """The wrapper. Its image is a folder that borrows this machine's libraries and Python."""
    image = sweep.folder / "image"
    borrowed = ["/usr", sys.prefix, ROOT / "python", BUILD, sweep.folder]
    for folder in ["/etc", "/proc", "/sys", "/dev", "/tmp", "/var/tmp", *borrowed]:
        (image / Path(folder).relative_to("/")).mkdir(parents=True, exist_ok=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    (image / "in-the-image").touch()
    binds = ",".join(map(str, borrowed))
    return ["apptainer", "--silent", "exec", "--no-privs", "--no-home", "--bind", binds, image]


@only("apptainer")
def test_a_python_trial_in_a_container_saves_though_slurm_signals_it(sweep, cluster, apptainer):
    source = TRIAL + "\n    open('/in-the-image').close()\n"
    trial = {"wrapper": apptainer, "interpreter": sys.executable}
    sweep.python(source, sweep={"epochs": EPOCHS}, trial=trial, slurm={"ntasks": 1})
    interrupt_and_resume(sweep, cluster)
    assert_resumed_without_loss(sweep, 1)


@only("apptainer")
def test_a_command_in_a_container_is_paused_by_the_warning(sweep, apptainer):
    script = "test -e /in-the-image && echo hpsweep: loss=1 && (test -e resumed || sleep 99)"
    sweep.write(trial={"wrapper": apptainer, "command": ["sh", "-c", script]})
    run = sweep.start()
    sweep.await_records("reported")
    run.signal_all(signal.SIGUSR1, children_first=True)
    run.wait(75)
    assert sweep.trials("state") == ["paused"]
    (sweep.folder / "resumed").touch()
    sweep.run()
    assert sweep.trials("state") == ["completed"]
