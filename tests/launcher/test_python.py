"""Python trials that need no PyTorch."""

import json
import re
import signal
import sys

import pytest
from support import DOUBLES, choice, is_alive, wait_until

TWO = {"params": {"loss": choice(1, 2)}}
ASHA = {"algorithm": "asha", "reduction": 2}
COUNTER = """
    import time
    class Counter:
        count = 0
        def state_dict(self): return {"count": self.count}
        def load_state_dict(self, state): self.count = state["count"]
"""


def test_the_interpreter_is_kept_only_under_reuse(sweep):
    source = """
        import os, random, sys
        def train(trial):
            heavy = {"torch", "numpy", "mpi4py", "h5py"} & set(sys.modules)
            seeded = random.random() == random.Random(trial.seed).random()
            return {"loss": trial.params["loss"], "pid": os.getpid(), "heavy": len(heavy), "seeded": seeded}
    """
    sweep.python(source, **TWO).run()
    assert len(set(sweep.trials("pid"))) == 2
    assert (sweep.trials("heavy"), sweep.trials("seeded")) == (["0.0"] * 2, ["1.0"] * 2)
    assert not (sweep.directory / "trials").exists()
    sweep.run("--fresh", "--set", "trial.reuse=true")
    assert (len(set(sweep.trials("pid"))), sweep.trials("seeded")) == (1, ["1.0"] * 2)


def test_numpy_is_seeded_also_when_first_imported_inside_the_trial(sweep):
    source = """
        def train(trial):
            import numpy as np
            drawn = np.random.rand()
            trial.report({"loss": np.float32(1), "more": {"seeded": drawn == np.random.RandomState(trial.seed).rand()}})
    """
    sweep.python(source, **TWO).run()
    assert sweep.trials("more/seeded") == ["1.0"] * 2


def test_a_trial_knows_its_place_and_not_the_jobs(sweep):
    source = """
        import json, os
        def train(trial):
            seen = {k: getattr(trial, k) for k in "id rank world_size local_rank local_world_size num_nodes device max_epochs params seed".split()}
            (trial.dir / f"{trial.rank}.json").write_text(json.dumps([seen, dict(os.environ), os.getcwd()]))
            return 1
    """
    trial = {"ranks": 2, "env": {"MODE": "offline", "WHO": "{trial.id}"}, "cwd": "{trial.dir}"}
    params = {"a.b": [1, "x\ty\\n"], "loss": choice(1, 2)}
    sweep.python(source, trial=trial, params=params).run(ranks=4, env={"SLURM_NTASKS": "4"})
    ports = set()
    for number in (0, 1):
        for rank in (0, 1):
            folder = sweep.directory / "trials" / str(number)
            seen, env, cwd = json.loads((folder / f"{rank}.json").read_text())
            assert seen == {
                "id": number, "rank": rank, "world_size": 2, "local_rank": rank,
                "local_world_size": 2, "num_nodes": 1, "device": "cpu", "max_epochs": None,
                "params": {"a.b": [1, "x\ty\\n"], "loss": number + 1}, "seed": int(env["HPSWEEP_SEED"]),
            }  # fmt: skip
            told = [env[name] for name in ("RANK", "WORLD_SIZE", "MODE", "WHO")]
            assert (told, cwd) == ([str(rank), "2", "offline", str(number)], str(folder))
            assert not [k for k in env if k.startswith(("PMIX_", "OMPI_COMM", "SLURM_NTASKS"))]
            ports.add((number, env["MASTER_PORT"], seen["seed"]))
    assert len(ports) == len({port for _, port, _ in ports}) == 2


@pytest.mark.parametrize("reporters", [1, 2])
def test_code_that_only_reports_is_stopped_on_all_ranks(sweep, reporters):
    source = f"""
        import time
        def train(trial):
            loss = trial.params["loss"]
            if trial.rank >= {reporters}:
                time.sleep(1000 if loss == 2 else 0)
                return
            for _ in range(4):
                try:
                    trial.report(loss=loss)
                except Exception:
                    pass
            trial.report(tested=1)
    """
    params = {"loss": choice(1, 2, 0)}
    sweep.python(source, sweep={"epochs": 4}, trial={"ranks": 2}, params=params, scheduler=ASHA)
    sweep.run(ranks=2)
    assert [(t["state"], t["epochs"], t["tested"]) for t in sweep.trials()] == [
        ("completed", "4", "1.0"), ("stopped", "1", ""), ("completed", "4", "1.0"),
    ]  # fmt: skip


def test_objects_survive_an_interruption_by_a_signal_to_every_process(sweep):
    source = (
        COUNTER
        + """
    def train(trial):
        counter = Counter()
        for epoch in trial.epochs(model=counter):
            time.sleep(0.05)
            counter.count += 1
            trial.report(loss=1, count=counter.count)
    """
    )
    sweep.python(source, sweep={"epochs": 30})
    for number in (signal.SIGUSR1, signal.SIGTERM):
        reports = len(sweep.records("reported"))
        run = sweep.start()
        sweep.await_records("reported", reports + 2)
        run.signal_all(number)
        run.wait(75)
    sweep.run()
    assert sweep.metrics("count") == [f"{epoch}.0" for epoch in range(1, 31)]
    assert len(sweep.records("reported")) == 30


def test_a_break_keeps_the_weights_and_an_exception_does_not(sweep):
    source = (
        COUNTER
        + """
    def train(trial):
        for epoch in trial.epochs(model=Counter()):
            trial.report(loss=trial.params["loss"])
            if epoch == 2 and trial.params["loss"] == 1:
                break
            assert epoch < 2
    """
    )
    sweep.python(source, sweep={"epochs": 5}, trial={"ranks": 2}, **TWO).run(ranks=2)
    assert sweep.trials("state") == ["completed", "failed"]
    assert sweep.checkpoints() == ["trial0-epoch2.h5"]


def test_code_with_its_own_checkpoints_is_paused_within_an_epoch(sweep):
    source = """
        import time
        def train(trial):
            start = int(trial.resume_from.read_text()) if trial.resume_from else 0
            for step in range(start + 1, 400 if start == 0 else start + 2):
                time.sleep(0.05)
                if trial.should_checkpoint:
                    (path := trial.dir / f"step {step}").write_text(str(step))
                    trial.report(checkpoint=path)
            return {"loss": 1, "start": start}
    """
    run = sweep.python(source).start()
    sweep.await_records("started")
    run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    (saved,) = (sweep.directory / "trials" / "0").iterdir()
    step = float(saved.read_text())
    sweep.run()
    assert float(sweep.trials("start")[0]) == step > 0


def test_an_exception_shows_the_users_traceback(sweep):
    source = """
        import os, time
        def train(trial):
            if trial.id == 1 and trial.rank == 1:
                raise ValueError("bad\\nluck")
            time.sleep(1000 if trial.id == 1 else 0)
            return {"loss": 1, "pid": os.getpid()}
    """
    run = sweep.python(source, trial={"ranks": 2}, params={"x": choice(1, 2, 3)}).run(ranks=2)
    assert sweep.trials("state") == ["completed", "failed", "completed"]
    assert sweep.trials("error")[1].startswith("rank 1 on ")
    assert "ValueError: bad luck" in run.err
    assert 'train.py", line 5, in train\n    raise ValueError' in sweep.log(1)
    assert sweep.trials("pid")[0] != sweep.trials("pid")[2]


def test_any_kind_of_death_fails_that_trial_alone_and_leaves_nothing(sweep):
    source = """
        import ctypes, os, subprocess, sys, threading, time
        def train(trial):
            stray = subprocess.check_output("setsid sleep 1000 >/dev/null & echo $!", shell=True)
            (trial.dir / "stray").write_bytes(stray)
            for earlier in trial.dir.parent.glob("*/stray"):
                assert earlier.parent == trial.dir or not os.path.exists(f"/proc/{int(earlier.read_text())}")
            return eval(trial.params["act"])
    """
    acts = {
        "1": "",
        "os._exit(0)": "exited in the middle",
        "os.kill(os.getpid(), 9)": "SIGKILL, as happens when memory runs out",
        "ctypes.string_at(1)": "SIGSEGV",
        "time.sleep(1000)": "stalled",
        "sys.exit(3)": "SystemExit: 3",
        "trial.report(loss='low')": "the metric loss is 'low'",
        "trial.epochs(model=3)": "state_dict()",
        "trial.report(loss=1, checkpoint='train.py')": "not under the trial's directory",
        "2": "",
    }
    sweep.python(source, trial={"stall_timeout": 4}, params={"act": choice(*acts)})
    run = sweep.run()
    for row, words in zip(sweep.trials(), acts.values()):
        assert words in row["error"]
        assert row["state"] == ("failed" if words else "completed")
    assert 'train.py", line 8 in train' in sweep.log(4)
    assert run.processes() == {}


@pytest.mark.parametrize("victim", ["rank", "mpirun"])
def test_no_process_outlives_a_killed_hpsweep(sweep, victim):
    source = """
        import signal, subprocess, time
        def train(trial):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.run("setsid sleep 1000 &", shell=True)
            trial.report(loss=1)
            time.sleep(1000)
    """
    run = sweep.python(source).start(ranks=int(victim == "mpirun"))
    sweep.await_records("reported")
    # A process shows no environment while it is in exec.
    processes = wait_until(lambda: len(found := run.processes()) >= 4 and found)
    run.process.kill()
    wait_until(lambda: not any(map(is_alive, processes)), 20)


@pytest.mark.parametrize(
    ("source", "trial", "words"),
    [
        ("", {"python": "missing.py:train"}, "sweep.toml:2: trial.python names"),
        ("", {"python": "train.py"}, "train.py:train"),
        ("def trian(trial): pass", {}, "did you mean trian?"),
        ("def train(): pass", {}, "def train(trial)"),
        ("import no_such_library", {}, "No module named 'no_such_library'"),
        ("def train(:", {}, "SyntaxError"),
        ("", {"interpreter": "no-such-python"}, "no-such-python cannot be run"),
        (
            "",
            {"wrapper": ["env", "-i"], "interpreter": sys.executable},
            "does not pass HPSWEEP_SEED on",
        ),
        ("", {"wrapper": ["sh", "-c", "echo no image; exit 9"]}, "status 9: no image"),
        ("", {"cwd": "nowhere"}, "correct trial.cwd"),
    ],
)
def test_a_wrong_entry_is_found_before_any_trial_and_by_check(sweep, source, trial, words):
    sweep.python(source, trial=trial)
    assert words in sweep.command("check", sweep.config, status=2).err
    err = sweep.run(ranks=2 * (source == "import no_such_library"), status=2).err
    assert words in err
    assert err.count("hpsweep:") == 1
    assert not sweep.directory.exists()


def test_a_module_is_found_by_name_through_a_wrapper_and_its_output_passes(sweep):
    (sweep.folder / "project").mkdir()
    (sweep.folder / "project" / "fit.py").write_text(
        "import atexit, os\nprint('imported')\natexit.register(lambda: open('bye', 'w'))\n"
        "def run(trial):\n    print('x' * 200_000, os.environ['WRAPPED'])\n    return 1\n"
    )
    wrapper = ["sh", "-c", 'WRAPPED=yes "$@"; exit', "sh"]
    run = sweep.write(trial={"python": "project.fit:run", "wrapper": wrapper}).run()
    assert "imported\n" in run.out
    assert "x yes\n" in run.out
    assert (sweep.folder / "bye").exists()


def test_the_gpus_of_a_trial_are_listed_in_the_order_of_its_ranks(sweep):
    """With a test double for the driver."""
    source = """
        import os
        def train(trial):
            print("seen", trial.rank, trial.device, os.environ["CUDA_VISIBLE_DEVICES"])
            return 1
    """
    env = {"LD_LIBRARY_PATH": str(DOUBLES), "CUDA_VISIBLE_DEVICES": "4,5,6,7", "FAKE_GPUS": "8"}
    sweep.python(source, trial={"ranks": 2}, **TWO).run(ranks=4, env=env)
    seen = [sorted(re.findall("seen (.*)", sweep.log(trial))) for trial in (0, 1)]
    lists = [lines[0].split()[2] for lines in seen]
    assert seen == [[f"0 cuda:0 {gpus}", f"1 cuda:1 {gpus}"] for gpus in lists]
    assert sorted(",".join(lists).split(",")) == ["4", "5", "6", "7"]
