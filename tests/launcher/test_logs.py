"""hpsweep logs, and hpsweep status for a folder of sweeps."""

import json
import re

from support import HPSWEEP, choice, wait_until


def test_a_log_is_printed_by_number_or_as_the_best(sweep):
    source = "def train(trial):\n    if trial.id < 2: print('I am', trial.id)\n    return trial.params['x']"
    sweep.python(source, params={"x": choice(2, 1, 3)}).run()
    assert sweep.command("logs", sweep.config, "0").out == "I am 0\n"
    assert sweep.command("logs", sweep.directory, "best", "--follow").out == "I am 1\n"
    assert "printed nothing" in sweep.command("logs", sweep.config, "2").err
    assert "has no trial 3" in sweep.command("logs", sweep.config, "3", "-f", status=2).err


def test_a_followed_log_misses_no_line_when_its_middle_is_cut(sweep):
    source = """
        import os, time
        def train(trial):
            for part in range(8 * trial.id):
                while not os.path.exists(f"go-{part}"):
                    time.sleep(0.01)
                for line in range(2000 * part, 2000 * (part + 1)):
                    print(f"{line:099}")
            while not os.path.exists("go-0"):
                time.sleep(0.01)
            return trial.params["x"]
    """
    run = sweep.python(source, params={"x": choice(1, 2)}).start()
    sweep.await_records("started")
    follower = sweep.spawn([HPSWEEP, "logs", sweep.config, "1", "--follow"])
    for part in range(8):
        (sweep.folder / f"go-{part}").touch()
        wait_until(lambda: follower.out.count("\n") >= 2000 * (part + 1))  # noqa: B023
    run.wait()
    assert "left out" in sweep.log(1)
    assert list(map(int, follower.wait().out.split())) == list(range(16000))


def test_a_folder_has_a_line_for_each_sweep_even_if_one_is_damaged(sweep):
    sweep.write(params={"loss": choice(3, 2)})
    for name in "a", "b":
        sweep.run("--set", f"sweep.name={name}")
    sweep.command("sbatch", sweep.config, "--set", "sweep.name=c")
    journal = sweep.folder / "runs" / "a" / "journal"
    journal.write_text(journal.read_text().replace("created", "cremated", 1))
    no_slurm = {"PATH": "/nowhere"}
    out = sweep.command("status", "runs", env=no_slurm).out
    assert re.search(r"runs/b +done +2 of 2 +0 .* ago +loss 2 \(trial 1\)\n", out)
    assert re.search(r"runs/a +unreadable", out) and "is damaged at line" in out
    assert re.search(r"runs/c +not begun", out)
    listed = json.loads(sweep.command("status", "--json", env=no_slurm).out)
    assert [(it["directory"], it["state"]) for it in listed] == [
        ("runs/a", None),
        ("runs/b", "done"),
        ("runs/c", None),
    ]
