"""Several jobs on one sweep, as real processes that are killed, frozen and stopped."""

import os
import random
import shutil
import signal
import sys
import time

import pytest
from support import FULL, HPSWEEP, choice, full_only, wait_until

ENDLESS = {"sweep": {"epochs": 100_000}, "params": {"seconds": 0.05, "loss": choice(1, 2, 3)}}

# It cannot checkpoint, and trains until its file is there.
GATED = """
    import os, pathlib, time
    def train(trial):
        age = 0
        while not pathlib.Path(f"go-{trial.id}").exists():
            time.sleep(0.05)
            age += 1
            trial.report(loss=1, age=age, pid=os.getpid())
        trial.report(loss=0, age=age + 1, pid=os.getpid())
"""


def gated(sweep, trials):
    return sweep.python(
        GATED, trial={"interpreter": sys.executable}, params={"x": {"int": [1, trials]}}
    )


def open_gates(sweep, *trials):
    for trial in trials:
        (sweep.folder / f"go-{trial}").touch()


def join(sweep, *arguments, **options):
    """Starts a job, and waits until it trains."""
    starts = len(sweep.records("started"))
    run = sweep.start("--join", *arguments, **options)
    sweep.await_records("started", starts + 1)
    return run


def task(number, array="70"):
    job = str(100 + number)
    return {"SLURM_ARRAY_JOB_ID": array, "SLURM_ARRAY_TASK_ID": str(number), "SLURM_JOB_ID": job}


def reports_of(sweep, trial):
    return sum(fields[0] == str(trial) for fields in sweep.records("reported"))


def await_reports(sweep, trial, more=2):
    count = reports_of(sweep, trial)
    wait_until(lambda: reports_of(sweep, trial) >= count + more)


def assert_whole(sweep):
    """Each epoch has one row, trained from the weights of the epoch before."""
    rows = sweep.metrics()
    for trial in sweep.trials():
        own = [row for row in rows if row["trial"] == trial["trial"]]
        epochs = list(range(1, int(trial["epochs"]) + 1))
        assert [int(row["epoch"]) for row in own] == epochs
        assert [float(row["age"]) for row in own] == epochs
    for run in sweep.runs:
        assert "a bug in hpsweep" not in run.err


def test_jobs_that_start_together_share_one_sweep(sweep):
    sweep.write(
        sweep={"trials": 24, "epochs": 4},
        params={"loss": {"uniform": [0, 1]}, "seconds": 0.1},
        scheduler={"algorithm": "asha", "reduction": 2, "promote": True},
    )
    runs = [sweep.start("--join", ranks=ranks) for ranks in (0, 2, 0)]
    for run in runs:
        run.wait()
    assert len(sweep.records("launched")) == 1
    assert len({fields[2] for fields in sweep.records("started")}) == 4
    assert len(sweep.trials()) == 24
    assert set(sweep.trials("state")) == {"completed", "stopped"}
    assert_whole(sweep)
    assert sum("Results:" in run.out for run in runs) == 1
    assert len(sweep.checkpoints()) == 3
    assert not list(sweep.directory.glob("jobs/*"))
    assert "Done" in sweep.run("--join").out


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGTERM, pytest.param(signal.SIGSTOP, marks=full_only)]
)
def test_the_others_trials_go_on_when_the_leader_goes(sweep, number):
    gated(sweep, 3)
    leader, second, third = (join(sweep) for _ in range(3))
    await_reports(sweep, 2)
    leader.signal_all(number) if number != signal.SIGTERM else leader.process.terminate()
    if number == signal.SIGTERM:
        open_gates(sweep, 0)
    sweep.await_records("adopted", 2)
    if number == signal.SIGSTOP:
        leader.signal_all(signal.SIGCONT)
        wait_until(lambda: len(sweep.records("joined")) == 4)
        assert "joins the sweep again" in leader.err
    for trial in (1, 2):
        await_reports(sweep, trial)
    open_gates(sweep, 0, 1, 2)
    for run in (second, third):
        run.wait()
    leader.wait(0 if number == signal.SIGSTOP else None)
    assert sweep.trials("state") == ["completed"] * 3
    assert [fields[0] for fields in sweep.records("started") if fields[0] != "0"] == ["1", "2"]
    assert_whole(sweep)


def test_a_job_with_nothing_left_to_do_leaves_at_once(sweep):
    gated(sweep, 2)
    leader, second = join(sweep), join(sweep)
    assert "nothing left to do" in sweep.run("--join").out
    open_gates(sweep, 0)
    assert "nothing left to do" in leader.wait().out
    assert sweep.status()["state"] == "running"
    await_reports(sweep, 1)
    open_gates(sweep, 1)
    assert "2 completed" in second.wait().out
    assert len(sweep.records("started")) == 2


def test_a_trial_paused_in_one_job_resumes_in_another(sweep):
    sweep.write(sweep={"epochs": 60}, params={"seconds": 0.05, "loss": choice(1, 2)})
    leader, second = join(sweep), join(sweep, env={"SLURM_JOB_ID": "8"})
    await_reports(sweep, 1)
    second.process.send_signal(signal.SIGUSR1)
    second.wait(75)
    answers = [
        sweep.command("status", sweep.directory, "--job", "8", "--get", field).out.strip()
        for field in ("state", "reason", "signal", "progress", "job")
    ]
    assert answers == ["interrupted", "signal", "SIGUSR1", "1", "8"]
    leader.wait()
    assert [(it[0], it[2]) for it in sweep.records("started")] == [
        ("0", "0"),
        ("1", "1"),
        ("1", "0"),
    ]
    assert len(sweep.records("reported")) == 120
    assert_whole(sweep)


def test_each_job_keeps_its_own_time_limit(sweep):
    sweep.write(**ENDLESS)
    leader = join(sweep)
    assert "time limit" in sweep.run("--join", "--set", "sweep.time_limit=3", status=75).err
    assert leader.process.poll() is None
    assert [it[1] for it in sweep.records("saved") if it[0] == "1"] == [str(reports_of(sweep, 1))]


def test_status_lists_the_jobs_and_stop_reaches_them_all(sweep):
    sweep.write(**ENDLESS)
    runs = [join(sweep, env=task(0)), join(sweep, ranks=2, env=task(1))]
    jobs = sweep.status()["jobs"]
    assert [(it["task"], it["slots"], it["leads"]) for it in jobs] == [
        ("0", 1, True),
        ("1", 2, False),
    ]
    text = sweep.command("status", sweep.directory).out
    assert "2 jobs with 3 slots" in text
    assert "70_1" in text
    sweep.command("stop", sweep.directory, 2)
    wait_until(lambda: sweep.status()["counts"]["stopped"] == 1)
    sweep.command("stop", sweep.directory)
    for run in runs:
        assert "hpsweep stop was run" in run.wait(75).err
    assert (sweep.status()["state"], sweep.status()["reason"]) == ("interrupted", "stop")
    assert sweep.trials("state") == ["paused", "paused", "stopped"]
    # A task that was still in the queue does not undo the stop, but a new array does.
    assert "submit it again" in sweep.run("--join", status=75, env=task(2)).err
    join(sweep, env=task(3, array="80"))


def test_only_the_first_task_of_an_array_starts_afresh(sweep):
    sweep.write(sweep={"epochs": 10}, params={"seconds": 0.05, "loss": choice(1, 2, 3)}).run()
    for run in [sweep.start("--join", "--fresh", env=task(number)) for number in range(2)]:
        run.wait()
    sweep.run("--join", "--fresh", env=task(2))
    assert len(list(sweep.directory.parent.glob("sweep.*"))) == 1
    assert len(sweep.records("started")) == 3


def test_a_job_that_does_not_fit_is_refused_and_harms_nothing(sweep):
    sweep.write(**ENDLESS)
    join(sweep)
    assert "--join" in sweep.run(status=1).err
    assert "--fresh cannot" in sweep.run("--join", "--fresh", status=2).err
    for change in ["sweep.seed=4", "checkpoint.keep=1", "params.seconds=1"]:
        assert change.partition("=")[0] in sweep.run("--join", "--set", change, status=2).err
    for command in ("check", "sbatch"):
        asked = sweep.command(command, sweep.config, "--join", "--set", "checkpoint.keep=1")
        assert "cannot join" in asked.err
    assert len(sweep.records("joined")) == 1
    await_reports(sweep, 0)


def test_a_plugin_that_crashes_a_job_fails_its_trial_alone(sweep):
    params = {"fault": choice("none", "crash"), "fault_epoch": 2, "seconds": 0.05}
    sweep.write(sweep={"epochs": 80}, params=params)
    leader = join(sweep)
    assert sweep.start("--join").wait(None).status != 0
    assert "has crashed" in leader.wait().err
    assert sweep.trials("state") == ["completed", "failed"]


def test_a_job_fails_if_the_sweep_is_deleted_under_it(sweep):
    sweep.write(**ENDLESS)
    runs = [join(sweep), join(sweep)]
    shutil.move(sweep.directory, sweep.folder / "moved")
    for run in runs:
        assert "moved or deleted" in run.wait(1).err
    assert not (sweep.directory / "journal").exists()


@full_only
def test_a_frozen_job_loses_its_trial_and_comes_back(sweep):
    sweep.write(
        sweep={"epochs": 200},
        params={"seconds": 0.05, "loss": choice(1, 2)},
        checkpoint={"interval": 0},
    )
    leader, second = join(sweep), join(sweep)
    await_reports(sweep, 1)
    second.signal_all(signal.SIGSTOP)
    sweep.await_records("started", 3)
    second.signal_all(signal.SIGCONT)
    assert "nothing left to do" in second.wait().out
    assert "silent" in leader.wait().err
    assert sweep.trials("epochs") == ["200", "200"]
    assert_whole(sweep)
    assert len(sweep.checkpoints()) == 2


@full_only
def test_a_frozen_job_keeps_a_trial_that_no_other_has_taken(sweep):
    gated(sweep, 2)
    leader, second = join(sweep), join(sweep)
    await_reports(sweep, 1)
    second.signal_all(signal.SIGSTOP)
    sweep.await_records("left")
    second.signal_all(signal.SIGCONT)
    await_reports(sweep, 1)
    open_gates(sweep, 0, 1)
    leader.wait()
    second.wait()
    assert len(sweep.records("started")) == 2
    assert_whole(sweep)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HPSWEEP_CHAOS_ROUNDS", 4 * FULL))))
def test_jobs_come_and_go_at_random(sweep, seed):
    dice = random.Random(seed)
    scheduler = [{}, {"algorithm": "asha", "reduction": 2, "promote": True}][seed % 2]
    sweep.write(
        sweep={"trials": 60, "epochs": 8},
        params={"loss": {"uniform": [0, 1]}, "seconds": 0.1, "state_mb": 0.1},
        search={"algorithm": "random"},
        scheduler=scheduler,
        checkpoint={"interval": dice.choice([0, 600])},
    )
    runs = [join(sweep)]
    for _ in range(12):
        runs.append(sweep.start("--join", ranks=dice.choice([0, 0, 2])))
        time.sleep(dice.uniform(0.3, 1.2))
        live = [run for run in runs if run.process.poll() is None]
        if len(live) > 2:
            victim = dice.choice([live[0], dice.choice(live)])
            victim.signal_all(dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
    for run in runs:
        run.wait(None)
    sweep.run("--join")
    assert len(sweep.records("led")) > 0
    assert len(sweep.trials()) == 60
    assert set(sweep.trials("state")) <= {"completed", "stopped"}
    assert_whole(sweep)
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()
    assert len(sweep.checkpoints()) == 3


def test_a_jobs_files_stay_small_however_much_it_reports(sweep):
    sweep.python(
        """
        import pathlib, time
        def train(trial):
            for epoch in range(0 if trial.id == 0 else 20):
                trial.report(loss=1, **{f"{'m' * 200}{n}": epoch for n in range(900)})
            while not pathlib.Path("go-0").exists():
                time.sleep(0.05)
            trial.report(loss=0)
        """,
        trial={"interpreter": sys.executable},
        params={"x": choice(1, 2)},
    )
    runs = [join(sweep), join(sweep)]
    sweep.await_records("reported", 20)
    assert sum(path.stat().st_size for path in sweep.directory.glob("jobs/*")) < 1.5e6
    open_gates(sweep, 0)
    for run in runs:
        run.wait()
    assert sweep.trials("epochs") == ["1", "21"]


def test_a_leader_whose_clock_differs_is_seen_to_run(sweep):
    sweep.write().run()
    journal = sweep.directory / "journal"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))

    def beat():
        fields = ["n9", "", "0", 1, 1, "", sweep.directory, 0, time.time() - 3600]
        (sweep.directory / "beat").write_text("\t".join(map(str, fields)) + "\nterm\tab\t\n")
        (sweep.directory / "beat").replace(sweep.directory / "lock")

    beat()
    assert sweep.status()["state"] == "dead"
    asking = sweep.spawn([HPSWEEP, "status", sweep.directory, "--get", "state"])
    wait_until(lambda: beat() or asking.process.poll() is not None)
    assert asking.wait().out == "running\n"


# Trial 0 trains until its file is there. In a job with BAD set, every trial fails at once.
FAILS_ON_A_BAD_NODE = """
    import os, pathlib, time
    def train(trial):
        assert not os.environ.get("BAD"), "a bad node"
        for epoch in trial.epochs(state={"x": 0}):
            while trial.id == 0 and epoch == 2 and not pathlib.Path("go-0").exists():
                time.sleep(0.05)
            trial.report(loss=1)
"""


def on_bad_nodes(sweep):
    return sweep.python(
        FAILS_ON_A_BAD_NODE,
        sweep={"epochs": 3},
        trial={"interpreter": sys.executable},
        params={"x": {"int": [1, 12]}},
    )


def test_a_job_on_a_bad_node_leaves_and_its_trials_run_again(sweep):
    good = join(on_bad_nodes(sweep))
    sweep.await_records("reported")
    assert "--exclude" in sweep.run("--join", status=1, env={"BAD": "1"}).err
    open_gates(sweep, 0)
    good.wait()
    assert sweep.trials("state") == ["completed"] * 12


@pytest.mark.parametrize("is_first", [True, False])
def test_a_job_that_is_alone_on_a_bad_node_costs_no_trial(sweep, is_first):
    on_bad_nodes(sweep)
    if not is_first:
        good = join(sweep, env=task(0))
        sweep.await_records("reported")
        good.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: "SIGUSR1" in good.out)
    open_gates(sweep, 0)
    if not is_first:
        good.wait(75)
    sweep.run("--join", status=1, env={**task(1), "BAD": "1"})
    sweep.run("--join", env=task(2))
    assert sweep.trials("state") == ["completed"] * 12


def test_an_array_whose_code_is_broken_ends_after_two_tasks(sweep):
    on_bad_nodes(sweep)
    errors = [sweep.run("--join", status=1, env={**task(n), "BAD": "1"}).err for n in range(3)]
    assert ["does not start" in error for error in errors] == [False, False, True]


def test_a_job_that_is_submitted_after_a_stop_resumes_while_the_old_ones_end(sweep):
    old = join(on_bad_nodes(sweep), env=task(0))
    sweep.await_records("reported")
    assert "PENDING 70" in sweep.command("stop", sweep.directory).out
    assert "stopping" in sweep.command("status", sweep.directory).out
    new = join(sweep, env=task(1, array="80"))
    assert "does not start" in sweep.run("--join", status=75, env=task(2)).err
    open_gates(sweep, 0)
    old.wait(None)
    new.wait()
    assert sweep.trials("state") == ["completed"] * 12


def test_stop_reaches_an_array_whose_tasks_are_all_in_the_queue(sweep):
    run = join(sweep.write(**ENDLESS), env=task(0))
    run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    sweep.command("stop", sweep.directory)
    sweep.run("--join", status=75, env=task(0))
    join(sweep, env=task(1, array="80"))
    sweep.run("--join", status=75, env=task(2))


def test_a_late_task_does_not_move_aside_the_sweep_that_replaced_its_own(sweep):
    sweep.write().run("--join", "--fresh", env=task(0))
    sweep.run("--join", "--fresh", env=task(1, array="80"))
    assert "scancel 70" in sweep.run("--join", "--fresh", status=2, env=task(2)).err
    assert len(list(sweep.directory.parent.glob("sweep.*"))) == 1


def test_a_leader_that_is_warned_long_before_the_limit_leaves_at_once(sweep):
    tables = {"epochs": 10**6, "time_limit": "10h"}
    sweep.write(sweep=tables, params={"loss": choice(1, 2), "seconds": 0.05})
    leader = sweep.start("--join")
    sweep.await_records("started")
    other = sweep.start("--join")
    sweep.await_records("started", 2)
    leader.process.send_signal(signal.SIGUSR1)
    leader.wait(75, seconds=30)
    sweep.await_records("led")
    sweep.command("stop", sweep.directory)
    other.wait(75)
