"""An unchanged script resumes through trial.checkpoint, at the right epoch and from a whole file."""

import json
import os
import signal
import subprocess

import pytest
from support import choice, wait_until

# Its weights are the number of epochs trained, so a row shows whether its epoch is the true one.
SCRIPT = """
    import argparse, json, os, pathlib, signal, sys, time

    parser = argparse.ArgumentParser()
    for name in ("out", "resume", "habit", "x"):
        parser.add_argument("--" + name)
    options = parser.parse_args()
    habit, rank = options.habit.split(), int(os.environ["RANK"])
    out = pathlib.Path(options.out, f"run-{os.getpid()}" if "stamped" in habit else "")
    out.mkdir(exist_ok=True)
    last = out / "last.pth"
    if "finds" in habit and last.exists():
        options.resume = last

    def happens(event):
        '''Waits there until the test lets it go on, if the test has asked for that.'''
        if os.path.exists(event) and rank == 0:
            os.rename(event, "waiting")
            while os.path.exists("waiting"):
                time.sleep(0.01)

    def write(path):
        with open(path, "w") as file:
            print(json.dumps({"epoch": epoch})[:5], end="", file=file, flush=True)
            happens(f"save-{epoch}")
            if os.path.exists(f"fail-{epoch}"):
                os.remove(f"fail-{epoch}")
                raise OSError
            print(json.dumps({"epoch": epoch})[5:], file=file)

    def save():
        if "shards" in habit:
            last.mkdir(exist_ok=True)
            write(last / str(rank))
        elif rank > 0:
            return
        elif "renames" in habit:
            write(out / "tmp.pth")
            last.unlink(missing_ok=True)
            os.replace(out / "tmp.pth", last)
        else:
            write(last)

    def evaluate():
        if rank == 0 or "chorus" in habit:
            loss = float(options.x) + abs(epoch - 3)
            print(f"{'Test' if 'stamped' in habit else f'epoch {epoch}'}: loss {loss} age {epoch}")

    def meet():
        (out / f"at-{os.environ['MASTER_PORT']}-{epoch}-{rank}").touch()
        while not (out / f"at-{os.environ['MASTER_PORT']}-{epoch}-{1 - rank}").exists():
            time.sleep(0.005)

    epoch = 0
    if options.resume:
        path = pathlib.Path(options.resume, str(rank) if "shards" in habit else "")
        epoch = json.loads(path.read_text())["epoch"]
        if "reevaluates" in habit:
            evaluate()
    elif "baseline" in habit:
        evaluate()
    with open(f"starts-{rank}", "a") as file:
        print(epoch, file=file)
    if "hurries" in habit:
        signal.signal(signal.SIGTERM, lambda *_: (last.write_text("{"), sys.exit()))
    while epoch < 6:
        epoch += 1
        if os.environ["WORLD_SIZE"] != "1":
            meet()
        happens(f"train-{epoch}")
        time.sleep(0.2 * ("trains" in habit))
        is_due = "sparse" not in habit or epoch % 2 == 0
        if is_due and "before" in habit:
            save()
        evaluate()
        if is_due and "after" in habit:
            save()
"""


def write(sweep, habit, order=None, /, resume=("--resume", "{trial.resume_from}"), **tables):
    """Timing tells the order only to within the load of this machine, so some tests give it."""
    trial = {
        "checkpoint": "**/last.pth",
        "checkpoint_order": order,
        "metrics": {"loss": r"loss (\S+)", "age": r"age (\S+)"},
        **tables.pop("trial", {}),
    }
    tables["sweep"] = {"epochs": 6, **tables.get("sweep", {})}
    tables.setdefault("params", {"x": 0})
    arguments = ("--out={trial.dir}", "--x={x}", f"--habit={habit}", *resume)
    return sweep.script(SCRIPT, *arguments, trial=trial, **tables)


def run_until(sweep, event, **options):
    (sweep.folder / event).touch()
    run = sweep.start(**options)
    wait_until(lambda: (sweep.folder / "waiting").exists() or run.process.poll() is not None)
    assert run.process.poll() is None, run.out + run.err
    return run


def await_checkpoint(sweep, epoch):
    wait_until(lambda: any(record[1] == str(epoch) for record in sweep.records("saved")))


def starts(sweep, rank=0):
    return list(map(int, (sweep.folder / f"starts-{rank}").read_text().split()))


def assert_true_rows(sweep, epochs=6):
    assert sweep.metrics("epoch") == [str(it + 1) for it in range(epochs)]
    assert list(map(float, sweep.metrics("age"))) == list(range(1, epochs + 1))


def best_weights(sweep, name=""):
    return json.loads((sweep.directory / sweep.best()["checkpoint"] / name).read_text())["epoch"]


@pytest.mark.parametrize("order", ["after", "before"])
def test_a_line_of_the_untrained_model_is_paired_with_no_save(sweep, order):
    head = {"epochs": None, "progress": "age", "max_progress": 6}
    run = run_until(write(sweep, f"{order} baseline reevaluates", order, sweep=head), "save-4")
    await_checkpoint(sweep, 3)
    run.kill()
    sweep.run()
    assert starts(sweep) == [0, 3]
    assert_true_rows(sweep)
    assert best_weights(sweep) == 6


@pytest.mark.parametrize(
    ("habit", "order"),
    [
        ("after renames stamped", "after"),  # timm
        ("after reevaluates finds sparse", "after"),  # nanoGPT
        ("before", "before"),
        ("before sparse", "before"),
    ],
)
def test_a_kill_in_a_save_costs_only_that_save(sweep, habit, order):
    saved = 2 if "sparse" in habit else 3
    run = run_until(write(sweep, habit, order), "save-4")
    await_checkpoint(sweep, saved)
    run.kill()
    sweep.run()
    assert starts(sweep) == [0, saved]
    assert_true_rows(sweep)
    assert best_weights(sweep) == 6
    assert len(os.listdir(sweep.directory / "trials/0/.kept")) == 1
    # A manifest and a folder of notes. The kill may have come as those of another were deleted.
    assert 2 <= len(os.listdir(sweep.directory / "manifests")) <= 4


@pytest.mark.parametrize("habit", ["after", "before"])
def test_the_order_is_found_out_and_the_winner_has_the_weights_of_its_best_epoch(sweep, habit):
    write(sweep, f"{habit} trains", sweep={"score": "best"}).run()
    assert (sweep.best()["best_epoch"], best_weights(sweep)) == (3, 3)


def test_a_save_that_an_exception_has_closed_is_not_resumed_from(sweep):
    (sweep.folder / "fail-4").touch()
    write(sweep, "after", "after", trial={"retries": 1}).run()
    assert starts(sweep) == [0, 3]
    assert_true_rows(sweep)


def test_a_copy_that_cannot_be_made_pauses_the_sweep_and_fails_no_trial(sweep):
    sweep.prefix = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*sweep.prefix, "true"], timeout=10).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    run = run_until(write(sweep, "after", "after"), "train-1")
    copies = sweep.directory / "trials" / "0" / ".kept"
    copies.mkdir(exist_ok=True)
    enter = [
        "nsenter",
        f"--target={run.process.pid}",
        "--user",
        "--mount",
        "--preserve-credentials",
    ]
    subprocess.run([*enter, "mount", "-rt", "tmpfs", "none", copies], timeout=10, check=True)
    (sweep.folder / "waiting").unlink()
    assert "Read-only file system" in run.wait(1).err and sweep.trials("state") == ["paused"]
    sweep.run()
    assert_true_rows(sweep)


def test_a_stop_waits_for_the_save_that_follows_the_line(sweep):
    run = run_until(write(sweep, "after hurries finds", "after", resume=()), "train-3")
    await_checkpoint(sweep, 2)
    (sweep.folder / "train-6").touch()
    sweep.command("stop", sweep.directory)
    wait_until(lambda: not list((sweep.directory / "requests").iterdir()))
    (sweep.folder / "waiting").unlink()
    run.wait(75)
    reached = len(sweep.metrics())
    (sweep.folder / "train-6").unlink(missing_ok=True)
    sweep.run()
    assert starts(sweep) == [0, reached]
    assert_true_rows(sweep)


def test_what_is_saved_because_the_job_is_ending_is_no_epochs_checkpoint(sweep):
    run = run_until(write(sweep, "after sparse hurries finds", "after", resume=()), "train-4")
    sweep.await_records("reported", 3)
    await_checkpoint(sweep, 2)
    run.signal_all(signal.SIGTERM)
    run.wait(75)
    sweep.run()
    assert starts(sweep) == [0, 2]
    assert_true_rows(sweep)


@pytest.mark.parametrize("habit", ["after renames", "before sparse"])
def test_asha_promotes_a_script(sweep, habit):
    write(
        sweep,
        habit,
        habit.split()[0],
        params={"x": choice(3, 2, 1, 0)},
        scheduler={"algorithm": "asha", "promote": True, "reduction": 2},
    ).run()
    assert max(starts(sweep)) > 0
    assert list(map(float, sweep.metrics("epoch"))) == list(map(float, sweep.metrics("age")))
    assert sweep.best()["epochs"] == best_weights(sweep) > 2


def test_a_trial_that_a_rule_stops_has_the_weights_that_met_it(sweep):
    write(sweep, "after", "after", stop={"trial": {"loss": "<= 0"}}).run()
    assert (sweep.best()["epochs"], best_weights(sweep)) == (3, 3)


@pytest.mark.parametrize("habit", ["after chorus", "after shards", "before shards chorus"])
def test_several_ranks_resume_from_the_same_epoch(sweep, habit):
    write(sweep, habit, habit.split()[0], trial={"ranks": 2})
    run = run_until(sweep, "save-4", ranks=2)
    await_checkpoint(sweep, 3)
    run.kill()
    sweep.run(ranks=2)
    assert starts(sweep) == starts(sweep, 1) == [0, 3]
    assert_true_rows(sweep)
    names = ["0", "1"] if "shards" in habit else [""]
    assert {best_weights(sweep, name) for name in names} == {6}


def test_a_script_that_is_not_given_its_checkpoint_counts_from_the_start(sweep):
    run = run_until(write(sweep, "before", "before", resume=()), "train-3")
    await_checkpoint(sweep, 2)
    run.kill()
    assert "pass it {trial.resume_from}" in sweep.run().err
    assert_true_rows(sweep)


def test_a_pattern_that_matches_nothing_is_named_in_the_first_trial(sweep):
    run = run_until(write(sweep, "before", trial={"checkpoint": "last.pt"}), "train-4")
    wait_until(lambda: "if the checkpoint is last.pth" in run.err)


def test_a_shell_script_that_links_its_newest_file(sweep):
    source = """
        age=$(cat "${1:-/dev/null}")
        cd "$HPSWEEP_TRIAL_DIR"
        for epoch in $(seq $((${age:-0} + 1)) 6); do
            if [ $epoch = 4 ] && [ -z "$age" ]; then exit 1; fi
            echo $epoch >model-$epoch; ln -sf model-$epoch latest; rm -f model-$((epoch - 1))
            echo "hpsweep: loss=1 age=$epoch"
            until grep -q "saved.0.$epoch" ../../journal; do sleep 0.02; done
        done
    """
    (sweep.folder / "train.sh").write_text(source)
    trial = {"checkpoint": "{trial.dir}/latest", "checkpoint_order": "before", "retries": 1}
    command = ["sh", "train.sh", "{trial.resume_from}"]
    sweep.write(sweep={"epochs": 6}, trial={"command": command, **trial}).run()
    assert len(sweep.records("reported")) == 6
    assert_true_rows(sweep)


@pytest.mark.parametrize(
    ("trial", "words"),
    [
        ({"command": ["true"], "checkpoint": "/scratch/last.pth"}, "a path under {trial.dir}"),
        ({"command": ["true"], "checkpoint": "../last.pth"}, "a path under {trial.dir}"),
        ({"command": ["true"], "checkpoint": "{x}.pth"}, "write * for the part"),
        ({"command": ["true"], "checkpoint_order": "after"}, "needs trial.checkpoint"),
        ({"checkpoint": "last.pth"}, "is for a command trial"),
    ],
)
def test_a_key_that_cannot_work_is_refused(sweep, trial, words):
    assert words in sweep.write(trial=trial).command("check", sweep.config, status=2).err
