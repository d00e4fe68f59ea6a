"""Where sites differ: SLURM's settings, other schedulers, AMD's GPUs. See also test_stacks.py."""

import ctypes
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import time

import pytest
from support import DOUBLES, HPSWEEP, SANITIZED, choice, full_only, mpirun, send, wait_until

SLURM_CONF = """
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=low Nodes=n1 PriorityTier=0 GraceTime=60
"""
ENDLESS = {"sweep": {"epochs": 9999}, "params": {"seconds": 0.05}}
AMD = {"ROCM_PATH": str(DOUBLES / "rocm"), "FAKE_AMD_GPUS": "8"}


def double(sweep, name, script):
    """Writes a TEST DOUBLE of a program, and returns the PATH that finds it."""
    path = sweep.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    return f"{path.parent}:{os.environ['PATH']}"


def reporting(*names, then=""):
    """A command whose log is the values of these variables."""
    values = " ".join(f"${name}" for name in names)
    return ["sh", "-c", f'echo "seen {values}"; {then}echo hpsweep: loss=1']


def seen(sweep, trial=0):
    return sorted(re.findall(r"^seen (.*?)\r?$", sweep.log(trial), re.M))


def await_requeue(sweep, cluster, job):
    ended = cluster.await_job(job, "PENDING", "FAILED", "COMPLETED", "PREEMPTED")
    assert (ended["Restarts"], sweep.trials("state")) == ("1", ["paused"]), sweep.job_log()
    assert sweep.checkpoints()
    cluster.output("scancel", job)


def test_it_uses_no_function_that_glibc_2_28_lacks():
    """Newer versions of these exist, and a build takes the newest that it finds."""
    renewed = r"pthread_|dl|__libc_|__isoc23_|(exp|log|pow|hypot|fmod)\w*@|[fl]?stat(64)?@"
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", HPSWEEP], text=True)
    versions = re.findall(r"(\w+@)GLIBC_2\.(\d+)", symbols)
    assert versions
    new = [name for name, minor in versions if int(minor) > 28 and not re.match(renewed, name)]
    assert new == []


def test_a_bare_time_is_minutes(sweep):
    run = sweep.write(slurm={"time": 90}).command("sbatch", sweep.config)
    assert "--time=01:30:00\n" in run.out and run.err == ""


@pytest.mark.parametrize(
    ("asked", "ranks", "added"),
    [
        ({"gpus": "a100:4"}, 1, ["gpus-per-task=a100:1", "gpu-bind=none"]),
        ({"ntasks": 4, "gpus_per_task": 1}, 2, ["gpu-bind=none"]),
        ({"gpus": 4, "ntasks_per_gpu": 1}, 2, ["gpu-bind=none"]),
    ],
)
def test_the_script_asks_for_gpus_that_nccl_can_use(sweep, asked, ranks, added):
    sweep.write(trial={"ranks": ranks}, params={"loss": {"int": [1, 8]}}, slurm=asked)
    script = sweep.command("sbatch", sweep.config).out
    assert all(f"#SBATCH --{it}\n" in script for it in added)


def test_a_job_is_submitted_from_a_step_and_does_not_start_after_a_stop(sweep, cluster):
    script = sweep.folder / "job.sh"
    script.write_text(sweep.write(**ENDLESS).command("sbatch", sweep.config).out)
    first = cluster.output(
        "srun", "--mpi=none", "-c2", f"--chdir={sweep.folder}", "sbatch", "--parsable", script
    )
    second = cluster.submit(sweep, flags="--hold")
    wait_until(lambda: sweep.records("reported"))
    cluster.output(HPSWEEP, "stop", sweep.directory)
    cluster.await_job(first, "FAILED")
    cluster.output("scontrol", "release", second)
    assert cluster.await_job(second, "FAILED")["ExitCode"] == "75:0"
    assert "submit it again to resume" in sweep.job_log()
    assert len(sweep.records("launched")) == 1


@pytest.mark.parametrize("ending", ["signal", pytest.param("stop", marks=full_only)])
def test_preemption_with_a_grace_time_checkpoints_and_requeues(sweep, cluster, ending):
    job = cluster.submit(sweep.write(**ENDLESS, slurm={"partition": "low", "cpus_per_task": 2}))
    wait_until(lambda: sweep.records("reported"))
    cluster.output("sbatch", "--nodelist=n1", "-c2", "-o", "/dev/null", "--wrap=true")
    ended = cluster.await_job(job, "PENDING", "FAILED", "COMPLETED", "PREEMPTED")
    assert (ended["Restarts"], sweep.status()["signal"]) == ("1", "SIGTERM"), sweep.job_log()
    before = len(sweep.records("reported"))
    cluster.hurry(job)
    wait_until(lambda: len(sweep.records("reported")) > before)
    if ending == "signal":
        cluster.output("scancel", "--signal=TERM", job)  # The same signal, but no preemption.
    else:
        cluster.output(HPSWEEP, "stop", sweep.directory)
    # SLURM 24.11 itself requeues the job once more.
    if cluster.await_job(job, "PENDING", "FAILED")["JobState"] == "PENDING" and ending == "stop":
        cluster.hurry(job)
        assert cluster.await_job(job, "FAILED")["ExitCode"] == "75:0"
    assert sweep.job_log().count("PreemptTime") == 1
    assert len(sweep.records("launched")) == 2
    assert sweep.trials("epochs") == [str(len(sweep.records("reported")))]


@pytest.mark.parametrize(("option", "flags"), [("B:USR1@60", "-bsUSR1"), ("USR2@60", "-sUSR2")])
def test_a_warning_of_the_users_choice_requeues(sweep, cluster, option, flags):
    job = cluster.submit(sweep.write(**ENDLESS, slurm={"signal": option, "time": "10m"}))
    wait_until(lambda: sweep.records("reported"))
    cluster.output("scancel", flags, job)
    await_requeue(sweep, cluster, job)
    assert list(sweep.directory.glob("job-*")) == []


def test_options_on_sbatchs_command_line_reach_the_ranks_and_keep_the_setup(sweep, cluster):
    setup = [f"export PATH={os.environ['PATH']} LOADED=yes", "set -eu"]
    trial = {"command": reporting("LOADED", "OMP_NUM_THREADS")}
    sweep.write(trial=trial, slurm={"cpus_per_task": 1, "setup": setup})
    job = cluster.submit(sweep, flags="--export=NONE -c2")
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0", sweep.job_log()
    assert seen(sweep) == ["yes 2"]


def test_a_step_with_fewer_cpus_for_each_task_than_its_job_is_told_so(sweep, cluster):
    def findings(job, step):
        command = ["salloc", "-N1", *job.split(), "srun", *step.split(), HPSWEEP, "check"]
        run = sweep.spawn(cluster.on_login(*command, sweep.config, "--json")).wait()
        return json.loads(run.out)["findings"]

    sweep.write(params={"loss": choice(1, 2)})
    (finding,) = findings("-n1 -c2", "-c1 -n1")
    assert (finding["code"], "--cpus-per-task=2" in finding["remedy"]) == ("idle-cpus", True)
    assert findings("-n2 -c1", "-n1 -c1") == []


def test_a_suffix_names_the_first_node_of_a_trial(sweep, cluster):
    command = [
        "sh",
        "-c",
        "echo seen $MASTER_ADDR; getent hosts $MASTER_ADDR && sleep 0.3 && echo hpsweep: loss=1",
    ]
    sweep.write(trial={"command": command, "ranks": 2})
    cluster.srun(sweep, "-N2 -n2 --export=ALL,HPSWEEP_HOST_SUFFIX=i").wait()
    assert seen(sweep) == ["n1i", "n1i"]


def test_a_finished_sweep_is_a_success_whatever_srun_says(sweep):
    """srun exits with 1 if any process of its step was killed for its memory."""
    path = double(sweep, "srun", 'while [[ $1 = -* ]]; do shift; done; "$@"; exit 1')
    sweep.write()
    script = sweep.command("sbatch", sweep.config).out
    sweep.spawn(["bash", "-c", script], {"PATH": path}).wait()
    assert sweep.trials("state") == ["completed"]


def test_the_warning_gets_past_an_mpirun_that_is_a_script(sweep):
    double(sweep, "scontrol", '[ "$1" = requeue ] && touch requeued')
    path = double(sweep, "mpirun", f'{shutil.which("mpirun")} -np 1 "$@"; exit $?')
    sweep.write(**ENDLESS, slurm={"launcher": "mpirun"})
    run = sweep.spawn(["bash", "-c", sweep.command("sbatch", sweep.config).out], {"PATH": path})
    sweep.await_records("reported")
    run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    assert (sweep.folder / "requeued").exists()
    assert sweep.trials("state") == ["paused"]


SAVING = """
    import time
    class State:
        def state_dict(self): return {}
        def load_state_dict(self, state): pass
    def train(trial):
        for _ in trial.epochs(state=State()):
            time.sleep(0.05)
            trial.report(loss=1)
"""
RESETS = ["env", "--default-signal"]  # As Apptainer does.


def test_a_function_saves_though_its_wrapper_resets_the_warning(sweep):
    run = sweep.python(SAVING, sweep={"epochs": 9999}, trial={"wrapper": RESETS}).start()
    sweep.await_records("reported")
    run.signal_all(signal.SIGUSR1, children_first=True)
    run.wait(75)
    assert (sweep.trials("state"), len(sweep.checkpoints())) == (["paused"], 1)


@pytest.mark.parametrize(("with_the_rank", "state"), [(True, "paused"), (False, "failed")])
def test_a_command_that_the_jobs_warning_kills_is_paused(sweep, with_the_rank, state):
    command = ["sh", "-c", "echo $$ >pid; echo hpsweep: loss=1; exec sleep 99"]
    run = sweep.write(trial={"command": command, "wrapper": RESETS}).start()
    sweep.await_records("reported")
    send(int((sweep.folder / "pid").read_text()), signal.SIGUSR1)
    if with_the_rank:
        run.process.send_signal(signal.SIGUSR1)
    run.wait(None)
    assert sweep.trials("state") == [state]


def test_data_loader_workers_outlast_a_sigterm_to_the_whole_job(sweep):
    source = """
        import pathlib, time, torch
        def train(trial):
            for epoch in trial.epochs(model=torch.nn.Linear(1, 1)):
                for batch in torch.utils.data.DataLoader(range(60), num_workers=2):
                    if batch == 10:
                        pathlib.Path("began").touch()
                    time.sleep(0.02)
                trial.report(loss=1)
    """
    run = sweep.python(source, sweep={"epochs": 9999}).start()
    wait_until((sweep.folder / "began").exists)
    run.signal_all(signal.SIGTERM, children_first=True)
    run.wait(75)
    assert (sweep.trials("state"), len(sweep.checkpoints())) == (["paused"], 1)


@full_only
def test_lightning_with_more_devices_than_ranks_and_no_callback_gets_the_remedy(sweep):
    source = """
        import lightning
        def train(trial):
            trainer = lightning.Trainer(accelerator="cpu", devices=2, logger=False)
            trainer.fit(lightning.LightningModule())
    """
    assert "trial.ranks" in sweep.python(source).run(status=1).out


# Each scheduler's variables, its command that tells the time left, and its signal at the limit.
SCHEDULERS = {
    "pbs": ({"PBS_JOBID": "7.head"}, "qstat", "Resource_List.walltime = 01:00:00", "SIGTERM"),
    "lsf": ({"LSB_JOBID": "7"}, "bjobs", "1:0 L", "SIGUSR2"),
    "flux": ({"FLUX_JOB_ID": "f7"}, "flux", "3600", "SIGALRM"),
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_under_another_scheduler_the_limit_is_known_and_its_signal_pauses(sweep, name):
    variables, program, answer, signal_name = SCHEDULERS[name]
    env = {**variables, "PATH": double(sweep, program, f"echo '{answer}'")}
    sweep.write(sweep={"epochs": 40}, params={"seconds": 0.05}, trial={"ranks": 2})
    run = sweep.start(ranks=2, env=env)
    sweep.await_records("reported")
    assert re.search(r"time limit in (59m|1h)", sweep.command("status", sweep.directory).out)
    run.signal_ranks(getattr(signal, signal_name))
    run.wait(75)
    assert sweep.status()["signal"] == signal_name
    sweep.run(ranks=2, env=env)
    assert (sweep.trials("state"), len(sweep.records("reported"))) == (["completed"], 40)


@pytest.mark.parametrize("name", ["pbs", "lsf"])
def test_a_node_of_another_schedulers_job_without_a_rank_is_noticed(sweep, name):
    def codes(*hosts):
        (sweep.folder / "nodes").write_text("".join(f"{host}\n{host}\n" for host in hosts))
        lsf = {"LSB_MCPU_HOSTS": "".join(f"{host} 2 " for host in hosts)}
        env = lsf if name == "lsf" else {"PBS_NODEFILE": str(sweep.folder / "nodes")}
        run = sweep.spawn(
            [
                *mpirun(1),
                "env",
                *map("=".join, env.items()),
                HPSWEEP,
                "check",
                sweep.config,
                "--json",
            ]
        )
        return [finding["code"] for finding in json.loads(run.wait().out)["findings"]]

    sweep.write()
    assert codes(socket.gethostname()) == []
    assert codes(socket.gethostname(), "spare") == ["idle-nodes"]


def test_tasks_of_flux_that_mpi_did_not_join_are_refused(sweep):
    # For several nodes Open MPI would load UCX and patch mmap, which crashes under a sanitizer.
    task = {"FLUX_JOB_NNODES": "1", "FLUX_JOB_SIZE": "4", "FLUX_TASK_RANK": "0"}
    assert "world-size" in sweep.write().run(status=3, env=task).err


@pytest.mark.skipif(SANITIZED, reason="the double would come before the sanitizer's library")
def test_a_trial_gets_the_sites_settings_and_no_launchers_ranks(sweep):
    ranks = ["PALS_RANKID", "MV2_COMM_WORLD_RANK", "MPI_LOCALRANKID", "FLUX_TASK_LOCAL_ID"]
    command = ["sh", "-c", "env; echo hpsweep: loss=1"]
    sweep.write(trial={"command": command, "env": {"LD_PRELOAD": ""}})
    cray = {"MPICH_GPU_SUPPORT_ENABLED": "1", "LD_PRELOAD": str(DOUBLES / "broken_system.so")}
    sweep.run(env={**dict.fromkeys(ranks, "0"), **cray})
    assert "MPICH_GPU_SUPPORT_ENABLED=1" in sweep.log(0)
    assert [name for name in ranks if name in sweep.log(0)] == []


@pytest.fixture
def amd(sweep, monkeypatch):
    if os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd"):
        pytest.skip("this machine's own GPUs would hide the double")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "4,6")
    for name, value in AMD.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("cards", [{}, {"FAKE_AMD_NO_UUIDS": "1"}])
def test_each_trial_gets_its_own_amd_gpu(sweep, amd, cards):
    source = """
        import os, time
        def train(trial):
            print("seen", trial.device, *(os.environ[f"{x}_VISIBLE_DEVICES"] for x in ("ROCR", "HIP")))
            time.sleep(0.5)
            return 1
    """
    sweep.python(source, params={"x": choice(1, 2)}).run(ranks=2, env=cards)
    assert sorted(seen(sweep, 0) + seen(sweep, 1)) == ["cuda:0 4 0", "cuda:0 6 0"]


def test_the_ranks_of_a_command_see_each_others_amd_gpus_or_none(sweep, amd):
    command = reporting("LOCAL_RANK", "ROCR_VISIBLE_DEVICES", then="sleep 0.3; ")
    sweep.write(trial={"command": command, "ranks": 2}).run(ranks=2)
    assert seen(sweep) == ["0 4,6", "1 4,6"]
    sweep.run("--fresh", "--set", "trial.gpus_per_rank=0", ranks=2)
    assert seen(sweep) == ["0 ", "1 "]


def test_ranks_that_may_share_a_gpu_each_see_it_once(sweep, amd):
    command = reporting("LOCAL_RANK", "ROCR_VISIBLE_DEVICES", then="sleep 0.3; ")
    trial = {"command": command, "ranks": 2, "gpus_per_rank": 1}
    sweep.write(trial=trial, affinity={"ignore": ["gpu-shared"]})
    sweep.run(ranks=2, env={"ROCR_VISIBLE_DEVICES": "4"})
    assert seen(sweep) == ["0 4", "0 4"]


def test_a_plugin_stays_on_the_cpu_beside_amd_gpus(sweep, amd):
    report = sweep.write().command("check", sweep.config, "--json", ranks=1).out
    assert json.loads(report)["ranks"][0]["gpus"] == []


def test_amd_gpus_are_checked_and_named(sweep, amd):
    sweep.write(trial={"command": ["true"], "gpus_per_rank": 1}, params={"x": choice(1, 2)})
    assert "gpu-shared" in sweep.run(ranks=2, status=3, env={"ROCR_VISIBLE_DEVICES": "4"}).err
    err = sweep.run(status=3, env={"FAKE_AMD_GPUS": "0"}).err
    assert "gpu-missing" in err and "rocm-smi" in err and "nvidia" not in err.lower()


def test_a_chatty_trials_log_is_seldom_opened(sweep):
    chatter = (
        "until [ -e go ]; do sleep 0.01; done; for i in $(seq 60); do echo $i; sleep 0.025; done"
    )
    run = sweep.write(trial={"command": ["sh", "-c", f"{chatter}; echo hpsweep: loss=1"]}).start()
    wait_until((sweep.directory / "logs").exists)
    libc, opened, closed = ctypes.CDLL(None), 0x20, 0x08
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb") as watch:
        # Closings are watched too, since equal events in a row are merged.
        libc.inotify_add_watch(watch.fileno(), bytes(sweep.directory / "logs"), opened | closed)
        began = time.monotonic()
        (sweep.folder / "go").touch()
        run.wait()
        events = [event[1] for event in struct.iter_unpack("iIII16s", watch.read())]
    assert events and events.count(opened) <= 2 + (time.monotonic() - began) / 2
    assert re.findall(r"^\d+", sweep.log(0), re.M) == [str(i) for i in range(1, 61)]
