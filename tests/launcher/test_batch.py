"""The script that `hpsweep sbatch` writes, through real sbatch."""

import json
import os
import re
import shutil

import pytest
import tomllib
from support import HPSWEEP, ROOT, choice, full_only, wait_until

REQUEST = {"nodes": 2, "ntasks_per_node": 2, "cpus_per_task": 1, "time": "0:10:00"}
LONG = {"sweep": {"epochs": 60}, "trial": {"ranks": 4}, "params": {"seconds": 0.05}}


def assert_no_epoch_was_done_twice(sweep):
    assert sweep.trials("state") == ["completed"]
    assert len(sweep.records("reported")) == 60
    assert sweep.trials("age") == ["60.0"]


def await_first_epoch(sweep):
    wait_until(lambda: sweep.records("reported"))


@pytest.mark.parametrize(("launcher", "whom"), [("srun", []), ("mpirun", ["--batch"])])
def test_the_warning_signal_checkpoints_requeues_and_finishes(sweep, cluster, launcher, whom):
    name = """it's a "test" $(false)"""
    sweep.directory = sweep.folder / "runs" / name
    tables = {**LONG, "sweep": {"epochs": 60, "name": name}}
    job = cluster.submit(sweep.write(**tables, slurm={**REQUEST, "launcher": launcher}))
    await_first_epoch(sweep)
    cluster.output("scancel", "--signal=USR1", *whom, job)
    assert cluster.await_job(job, "PENDING", "FAILED", "COMPLETED")["Restarts"] == "1"
    assert sweep.trials("state") == ["paused"]
    cluster.hurry(job)
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0", sweep.job_log()
    assert_no_epoch_was_done_twice(sweep)
    assert cluster.output("squeue", "-h", "-t", "all", "-j", job, "-o", "%j") == name


def test_a_requeued_job_gets_past_what_its_last_step_left_on_a_node(sweep, cluster):
    job = cluster.submit(sweep.write(**LONG, slurm=REQUEST))
    await_first_epoch(sweep)
    cluster.output("scancel", "--signal=USR1", job)
    cluster.hurry(job, leave_stale_step=True)
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0", sweep.job_log()
    assert_no_epoch_was_done_twice(sweep)


def test_where_requeueing_is_refused_it_submits_itself_again(sweep, cluster):
    job = cluster.submit(sweep.write(**LONG, slurm={**REQUEST, "no_requeue": True}))
    await_first_epoch(sweep)
    cluster.output("scancel", "--signal=USR1", job)
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "75:0"
    assert cluster.await_job(int(job) + 1, "FAILED", "COMPLETED")["ExitCode"] == "0:0"
    assert_no_epoch_was_done_twice(sweep)


def test_a_crash_starts_the_step_again(sweep, cluster):
    params = {"loss": 1, "fault": choice("none", "crash"), "seconds": choice(0, 0.01)}
    sweep.write(trial={"ranks": 4}, params=params, slurm=REQUEST)
    job = cluster.await_job(cluster.submit(sweep), "FAILED", "COMPLETED")
    assert (job["ExitCode"], job["Restarts"]) == ("0:0", "0"), sweep.job_log()
    assert sweep.trials("state") == ["completed"] * 2 + ["failed"] * 2


def test_a_job_that_makes_no_progress_is_not_requeued(sweep, cluster):
    sweep.write(sweep={"time_limit": 6}, params={"fault": "hang"}, slurm={"ntasks": 1})
    job = cluster.await_job(cluster.submit(sweep), "FAILED", "COMPLETED", "REQUEUED")
    assert (job["ExitCode"], job["Restarts"]) == ("75:0", "0")
    assert "made no progress" in sweep.job_log()


def test_a_job_that_has_spent_the_budget_is_not_requeued(sweep, cluster):
    head = {"epochs": 9999, "budget": "5s"}
    job = cluster.submit(sweep.write(**{**LONG, "sweep": head}, slurm=REQUEST))
    job = cluster.await_job(job, "FAILED", "COMPLETED", "REQUEUED")
    assert (job["ExitCode"], job["Restarts"]) == ("0:0", "0"), sweep.job_log()
    assert sweep.trials("state") == ["stopped"]
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()


@pytest.mark.parametrize("how", ["stop", "scancel"])
def test_a_job_that_the_user_ends_stays_ended(sweep, cluster, how):
    job = cluster.submit(sweep.write(**{**LONG, "sweep": {"epochs": 9999}}, slurm=REQUEST))
    await_first_epoch(sweep)
    cluster.output(*([HPSWEEP, "stop", sweep.directory] if how == "stop" else ["scancel", job]))
    assert cluster.await_job(job, "FAILED", "CANCELLED", "PENDING")["Restarts"] == "0"
    assert cluster.output("squeue", "-h") == ""
    assert len(sweep.records("launched")) == 1


@full_only
def test_the_real_time_limit_is_outlived(sweep, cluster):
    tables = {**LONG, "params": {"seconds": 1.2}}
    job = cluster.submit(sweep.write(**tables, slurm={**REQUEST, "time": "0:01:00"}))
    wait_until(lambda: cluster.job(job)["Restarts"] == "1")
    assert sweep.status()["reason"] == "deadline"
    cluster.hurry(job)
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0"
    assert_no_epoch_was_done_twice(sweep)


@pytest.mark.parametrize("config", sorted((ROOT / "examples" / "slurm").glob("*.toml")), ids=str)
def test_the_templates_are_what_hpsweep_writes(sweep, config):
    """HPSWEEP_UPDATE=1 writes them anew."""
    copy = shutil.copy(config, sweep.folder)
    run = sweep.command("sbatch", copy, "--commented")
    assert run.err == ""
    script = run.out.replace(HPSWEEP, "hpsweep").replace(f"{sweep.folder}/", "")
    if os.environ.get("HPSWEEP_UPDATE"):
        config.with_suffix(".sbatch").write_text(script)
    assert config.with_suffix(".sbatch").read_text() == script


def test_a_variable_in_the_outputs_path_is_expanded(sweep):
    sweep.write(slurm={"output": "$SCRATCH/job-%j.out"})
    script = sweep.command("sbatch", sweep.config, env={"SCRATCH": str(sweep.folder)}).out
    assert f"#SBATCH --output={sweep.folder}/job-%j.out\n" in script


def test_status_stop_and_the_watchers_know_of_a_queued_job(sweep, cluster):
    def hpsweep(*arguments):
        return sweep.spawn(cluster.on_login(HPSWEEP, *arguments))

    sweep.write(params={"loss": choice(2, 1)}, slurm={"time": "10m"})
    barred = cluster.submit(sweep, flags="--hold")
    assert f"job {barred} is pending (JobHeldUser)" in hpsweep("status", sweep.config).wait().out
    assert re.search(r"runs/sweep +queued", hpsweep("status").wait().out)
    assert f"Job {barred} will not train" in hpsweep("stop", sweep.config).wait().out
    assert "has not begun yet" in hpsweep("status", sweep.config).wait(2).err

    job = cluster.submit(sweep, flags="--hold")
    status = json.loads(hpsweep("status", sweep.config, "--json").wait().out)
    assert (status["state"], status["job"]) == ("queued", job)
    watcher = hpsweep("report", sweep.config, "--watch")
    wait_until(lambda: f"waiting for job {job}" in watcher.err)
    cluster.output("scontrol", "release", f"{barred},{job}")
    watcher.wait()
    assert '"state":"done"' in (sweep.directory / "report.html").read_text()
    assert len(sweep.records("launched")) == 1

    again = cluster.submit(sweep, flags="--hold")
    status = json.loads(hpsweep("status", sweep.config, "--json").wait().out)
    assert (status["state"], [it["job"] for it in status["queued"]]) == ("done", [again])
    assert f"Job {again} will not train" in hpsweep("stop", sweep.config).wait().out
    assert "Queued" not in hpsweep("status", sweep.config).wait().out


def test_a_replay_is_submitted_with_the_size_that_it_needs(sweep, cluster):
    job = cluster.submit(sweep.write(params={"loss": choice(3, 1, 2, 4)}, slurm=REQUEST))
    cluster.await_job(job, "COMPLETED")
    for what, tasks, folder in (
        ("best", "1", "replay-1"),
        ("--top 2 --repeats 3", "4", "replay-top"),
    ):
        pipeline = f'"$0" replay "$1" {what} --set sweep.epochs=2 --sbatch | sbatch --parsable'
        run = sweep.spawn(cluster.on_login("sh", "-c", pipeline, HPSWEEP, sweep.config)).wait()
        ended = cluster.await_job(run.out.strip(), "FAILED", "COMPLETED")
        assert (ended["ExitCode"], ended["NumTasks"], run.err) == ("0:0", tasks, ""), (
            sweep.job_log()
        )
        best = tomllib.loads((sweep.directory / folder / "best.toml").read_text())
        assert (best["score"], best["epochs"]) == (1, 2)


def test_the_advised_command_submits_a_job_with_a_wider_range(sweep, cluster):
    job = cluster.submit(sweep.write(params={"loss": {"int": [20, 39]}}, slurm=REQUEST))
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0", sweep.job_log()
    command = next(line for line in sweep.job_log().splitlines() if line.endswith("| sbatch"))
    path = {"PATH": f"{os.path.dirname(HPSWEEP)}:{os.environ['PATH']}"}
    job = sweep.spawn(cluster.on_login("sh", "-c", command), path).wait().out.split()[-1]
    assert cluster.await_job(job, "FAILED", "COMPLETED")["ExitCode"] == "0:0", sweep.job_log()
    assert sorted(map(int, sweep.trials("params_loss"))) == list(range(11, 40))
