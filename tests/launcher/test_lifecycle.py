"""Finished work is never thrown away, and blame goes to the right place."""

import os
import signal
import subprocess

import pytest
from support import ACTOR, HPSWEEP, choice, mpirun, send, wait_until

STOPS_IN_EPOCH_2 = """
    import os, signal, time
    class Model:
        def state_dict(self): return {"weight": 1.0}
        def load_state_dict(self, state): pass
    def train(trial):
        for epoch in trial.epochs(model=Model()):
            if epoch == 2 and trial.id == 1 and not os.path.exists("stopped"):
                open("stopped", "w").close()
                open("runs/sweep/requests/sweep", "w").close()
                while os.path.exists("runs/sweep/requests/sweep"): time.sleep(0.02)
            os.makedirs("runs/sweep/requests", exist_ok=True)
            trial.report(loss=1 / epoch)
"""


def test_a_script_that_reports_once_completes_in_a_job_of_under_twice_its_length(sweep):
    command = ["sh", "-c", "sleep 3; echo hpsweep: loss=1; sleep 0.2"]
    sweep.write(sweep={"time_limit": 6.5}, trial={"command": command}, params={"x": choice(1, 2)})
    sweep.run(status=75)
    assert sweep.trials("state") == ["completed"]


@pytest.mark.parametrize(
    "edit", [("model=Model()", ""), ("state): pass", "state): raise KeyError('no such layer')")]
)
def test_code_that_does_not_fit_a_checkpoint_leaves_it_for_a_retry(sweep, edit):
    tables = {"sweep": {"epochs": 4}, "params": {"x": choice(1, 2)}, "checkpoint": {"keep": 1}}
    sweep.python(STOPS_IN_EPOCH_2, **tables).run(status=75)
    before = sweep.checkpoints()
    sweep.python(STOPS_IN_EPOCH_2.replace(*edit), **tables).run("--accept-changes")
    assert (sweep.trials("state"), sweep.checkpoints()) == (["completed", "failed"], before)
    sweep.python(STOPS_IN_EPOCH_2, **tables).run("--retry-failed")
    assert sweep.trials("state") == ["completed"] * 2
    assert len(sweep.records("reported")) == 8
    assert len(sweep.checkpoints()) == 1


def test_a_misspelt_metric_is_corrected_without_training_again(sweep):
    sweep.write(sweep={"metric": "Loss", "epochs": 2}, params={"loss": choice(2, 1)}).run(status=1)
    sweep.run("--set", "sweep.metric=loss")
    assert sweep.trials("state") == ["completed"] * 2
    assert len(sweep.records("started")) == 2
    assert sweep.best()["trial"] == sweep.status()["best"]["trial"] == 1
    assert "sweep.metric" in sweep.run("--set", "sweep.metric=age", status=2).err


@pytest.mark.parametrize("lines", [0, 8])
def test_a_journal_far_behind_is_refused_and_its_remedy_deletes_nothing(sweep, lines):
    def contents():
        files = [*sweep.directory.rglob("*.csv"), *sweep.directory.rglob("trial*.h5")]
        return {path.read_bytes() for path in files}

    sweep.write(sweep={"epochs": 2}, params={"loss": choice(6, 5, 4, 3, 2, 1)}).run()
    before = contents()
    journal = sweep.directory / "journal"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:lines]))
    assert "cut short" in sweep.command("check", sweep.config, status=1).err
    remedy = sweep.run(status=1).err.split("`")[1]
    assert contents() == before
    subprocess.run(remedy, shell=True, check=True, timeout=10)
    assert "unjournalled" in sweep.run().err
    assert sweep.trials("state") == ["completed"] * 6
    assert contents() >= before


@pytest.mark.parametrize("kind", ["function", "plugin"])
def test_an_error_number_shows_that_any_disk_is_full(sweep, kind):
    if kind == "plugin":
        sweep.write(params={"act": "no_space"})
    else:
        sweep.python("""
            def train(trial):
                try:
                    with open("/dev/full", "wb", buffering=0) as file: file.write(b"weights")
                except OSError as error:
                    raise RuntimeError("cannot save") from error
        """)
    assert "free some space" in sweep.run(status=1).err
    assert sweep.trials("state") == ["paused"]
    # The sweep's disk has room, so that one trial must not hold the sweep up for good.
    assert "the trial failed" in sweep.run(status=1).err
    assert sweep.trials("state") == ["failed"]


def test_a_trial_that_fills_another_disk_fails_at_once(sweep):
    source = """
        import errno
        def train(trial):
            if trial.params["x"] == 1:
                raise OSError(errno.ENOSPC, "No space left on device", "/dev/shm/cache.bin")
            return 1
    """
    sweep.python(source, params={"x": choice(1, 2)}).run()
    assert sweep.trials("state") == ["failed", "completed"]


def test_the_words_of_an_error_do_not_make_the_disk_full(sweep):
    sweep.python('def train(trial): raise RuntimeError("a server says: No space left on device")')
    assert "free some space" not in sweep.run(status=1).err
    assert sweep.trials("state") == ["failed"]


def test_a_trial_that_fails_while_the_disk_is_full_is_paused(sweep):
    isolate = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*isolate, "true"], timeout=10).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    fill = "head -c 900000 /dev/zero > $HPSWEEP_TRIAL_DIR/x 2>&-"
    sweep.write(trial={"command": ["sh", "-c", f"{fill} && echo hpsweep: loss=1"]})
    script = """mkdir runs && mount -t tmpfs -o size=300k none runs && "$0" sweep.toml 2>full.txt
        echo $? >>full.txt && mount -o remount,size=50m runs && "$0" sweep.toml &&
        cp -r runs copy"""
    sweep.spawn([*isolate, "sh", "-c", script, HPSWEEP]).wait()
    told = (sweep.folder / "full.txt").read_text()
    assert "free some space" in told
    assert told.endswith("\n1\n")
    sweep.directory = sweep.folder / "copy" / "sweep"
    assert sweep.trials("state") == ["completed"]


def test_two_bad_ranks_do_not_end_a_sweep_whose_other_ranks_are_slow(sweep):
    source = """
        import os, sys, time
        if "BAD" in os.environ: sys.exit("no scratch disk")
        while open("runs/sweep/journal").read().count("no scratch disk") < 5: time.sleep(0.05)
        print("hpsweep: loss=1")
    """
    sweep.script(source, params={"x": {"int": [1, 9]}})
    rank = [HPSWEEP, sweep.config]
    run = sweep.spawn([*mpirun(1), *rank, ":", "-np", "2", "env", "BAD=1", *rank]).wait()
    assert sweep.trials("state") == ["completed"] * 9
    assert run.err.count("gets no more trials") == 2


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_plugin_that_is_killed_for_memory_again_and_again_fails(sweep, ranks):
    sweep.write(sweep={"epochs": 2}, params={"act": choice("behave", "get_killed")})
    for _ in range(4):
        assert sweep.run(ranks=ranks, status=None).status != 0
        wait_until(lambda: list(sweep.directory.glob("crashes/*")))
    sweep.run(ranks=ranks)
    assert sweep.trials("state") == ["completed", "failed"]
    assert "memory" in sweep.trials("error")[1]


@pytest.mark.parametrize("victim", ["job", "launcher"])
def test_a_plugin_that_is_killed_from_outside_is_not_blamed(sweep, victim):
    sweep.write(sweep={"epochs": 2}, params={"act": "nap", "nap": 1000})
    run = sweep.start(ranks=1)
    sweep.await_records("reported")
    if victim == "job":
        processes = list(run.processes())
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in processes:
                send(pid, number)
    else:
        run.process.kill()
    run.wait(None)
    run.await_processes()
    assert not list(sweep.directory.glob("crashes/*"))


def test_a_thread_that_outlives_its_plugin_trial_reports_to_no_other(sweep):
    sweep.write(trial={"plugin": ACTOR}, params={"act": choice("leave_thread", "await_thread")})
    assert "came after its trial had ended" in sweep.run().err
    assert sweep.metrics("loss") == ["0.0", "0.0"]


def test_output_that_nobody_reads_holds_nothing_up(sweep):
    sweep.write(params={"act": "print", "lines": 20_000})
    reader, writer = os.pipe()
    with subprocess.Popen([HPSWEEP, sweep.config], stdout=writer) as process:
        try:
            wait_until(lambda: sweep.records("closed"))
        finally:
            process.kill()
            os.close(reader)
            os.close(writer)
    assert sweep.status()["counts"]["completed"] == 1
