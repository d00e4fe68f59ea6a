"""One Python trial never leaks into the next, and one that SIGTERM ends is not complete."""

import gzip
import signal

import pytest
from support import DOUBLES, SANITIZED, choice, full_only, send, wait_until

THREE = {"params": {"x": choice(1, 2, 3)}}


# The file notes each time that it is imported.
COUNTED = """
        import os
        with open("imports", "a") as notes:
            print(os.getpid(), file=notes)
"""


def imports(sweep):
    return len((sweep.folder / "imports").read_text().split())


def test_each_run_is_a_new_process_with_what_the_file_has_loaded(sweep):
    source = """
        import atexit, functools, logging, pathlib, resource, tempfile, time
        data, table, log = [1.0] * 4, open(__file__), open("log", "w")
        began, scratch = time.time(), pathlib.Path("scratch")
        scratch.mkdir()
        with tempfile.TemporaryDirectory():
            print("loaded in", time.time() - began)
        atexit.register(scratch.rmdir)
        cached = functools.cache(lambda: [1.0])
        def train(trial):
            x = trial.params["x"]
            data[0] *= x
            cached()[0] *= x
            weights = b"x" * (200 << 20 if x == 2 else 0)
            seen = [os.getenv("NEW"), logging.root.level, table.readline(), table.readline(),
                    scratch.exists()]
            os.environ["NEW"] = "1"
            logging.basicConfig(level=10)
            print(x, file=log)
            trial.note(seen=seen)
            is_large = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 200 << 10
            return {"loss": data[0] * cached()[0], "pid": os.getpid(), "is_large": is_large}
    """
    run = sweep.python(COUNTED + source, **THREE).run()
    assert sweep.trials("score") == ["1.0", "4.0", "9.0"]
    assert sweep.trials("is_large") == ["0.0", "1.0", "0.0"]
    assert set(sweep.trials("note_seen")) == {'[null, 30, "\\n", "import os\\n", true]'}
    assert (len(set(sweep.trials("pid"))), imports(sweep)) == (3, 1)
    assert (sweep.folder / "log").read_text().split() == ["1", "2", "3"]
    assert not (sweep.folder / "scratch").exists()
    assert "warning" not in run.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("threading.Thread(target=time.sleep, args=[99], daemon=True, name='pump').start()", "(pump)"),
        ("lock = multiprocessing.Lock()", "made shared memory"),
        ("server = subprocess.Popen(['sleep', '99'])", "started a process"),
        ("scratch = tempfile.TemporaryFile()", "to read and write"),
        ("scratch = tempfile.mkdtemp(dir='.')", "made a temporary file or folder"),
        ("began = time.time(); is_late = lambda: time.time() > began + 60", "noted the time in began"),
        ("ctypes.CDLL('libcuda.so.1').cuInit(0)", "started CUDA"),
        ("number = os.environ['HPSWEEP_TRIAL']", "read HPSWEEP_TRIAL"),
        ("port = os.environ['MASTER_PORT']", "read MASTER_PORT"),
    ],
)  # fmt: skip
def test_a_file_that_cannot_be_forked_is_imported_by_each_run(sweep, line, cause):
    source = f"""
        import ctypes, multiprocessing, subprocess, tempfile, threading, time
        data, number = [], None
        {line}
        def train(trial):
            data.append(1)
            assert number in (None, str(trial.id))
            return len(data)
    """
    gpus = {"LD_LIBRARY_PATH": str(DOUBLES), "CUDA_VISIBLE_DEVICES": "0", "FAKE_GPUS": "1"}
    run = sweep.python(COUNTED + source, **THREE).run(env=gpus)
    assert sweep.trials("score") == ["1.0"] * 3
    assert imports(sweep) == 3 + cause.startswith(
        "read"
    )  # The first import is a trial's if it can be.
    assert run.err.count("each trial imports train.py for itself") == 1 and cause in run.err
    assert run.processes() == {}


@pytest.mark.skipif(SANITIZED, reason="slow")
def test_data_that_pytorch_has_prepared_on_several_threads_is_loaded_once(sweep):
    source = """
        import torch, tqdm
        torch.set_num_threads(2)
        data = sum(torch.ones(2000, 1000) / 2 for _ in tqdm.trange(2))
        layer = torch.nn.Linear(1000, 1)
        def train(trial):
            optimizer = torch.optim.SGD(layer.parameters(), lr=1e-4)
            for _ in tqdm.trange(2):
                optimizer.zero_grad()
                (loss := layer(data).square().mean()).backward()
                optimizer.step()
            seen = [torch.get_num_threads(), torch.is_autocast_enabled("cpu"), data.sum().item()]
            torch.set_autocast_enabled("cpu", True)
            data.mul_(2)
            trial.note(seen=seen)
            return loss
    """
    sweep.python(COUNTED + source, trial={"env": {"OMP_NUM_THREADS": "1"}}, **THREE).run()
    assert set(sweep.trials("note_seen")) == {"[2, false, 2000000.0]"}
    assert (len(set(sweep.trials("score"))), imports(sweep)) == (1, 1)


def test_nothing_that_a_run_leaves_behind_reaches_the_next(sweep):
    source = """
        import concurrent.futures, gzip, io, multiprocessing, sys, threading, time
        executor, kept = concurrent.futures.ThreadPoolExecutor(), []
        def train(trial):
            print("said by", trial.id)
            exec(trial.params["act"])
            return 1
    """
    acts = [
        "kept.append(gzip.open('archive.gz', 'wt')); kept[0].write('whole')",
        "threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
        "executor.submit(time.sleep, 1000)",
        "sys.stdout.close()",
        "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
        "kept.append(multiprocessing.Pool(1))",
        "os.kill(os.getpid(), 9)",
        "",
    ]
    sweep.python(COUNTED + source, trial={"stop_grace": 1}, params={"act": choice(*acts)})
    run = sweep.run()
    assert "".join(state[0] for state in sweep.trials("state")) == "ccccccfc"
    assert all(f"said by {trial}" in sweep.log(trial) for trial in range(len(acts)))
    assert gzip.decompress((sweep.folder / "archive.gz").read_bytes()) == b"whole"
    assert (imports(sweep), run.processes()) == (1, {})


def test_an_importer_that_is_killed_costs_one_trial(sweep):
    source = """
        importer = os.getpid()
        def train(trial):
            if trial.id == 1:
                os.kill(importer, 9)
                os.read(os.pipe()[0], 1)
            return 1
    """
    sweep.python(COUNTED + source, **THREE).run()
    assert (sweep.trials("state"), imports(sweep)) == (["completed", "failed", "completed"], 2)


def test_under_reuse_state_carries_over_and_an_ended_trial_refuses_every_call(sweep):
    source = """
        earlier = []
        def train(trial):
            refused = 0
            for call in "report(loss=-9)", "epochs()", "heartbeat()", "note(a=1)", "skip()", "should_checkpoint":
                try:
                    earlier and eval("earlier[0]." + call)
                except RuntimeError as error:
                    refused += "trial 0 has ended" in str(error)
            earlier.append(trial)
            return {"loss": 1, "refused": refused}
    """
    sweep.python(source, trial={"reuse": True}, **THREE).run()
    assert (sweep.trials("refused"), sweep.metrics("loss")) == (["0.0", "6.0", "6.0"], ["1.0"] * 3)


@pytest.mark.parametrize("pool", ["multiprocessing.Pool", "concurrent.futures.ProcessPoolExecutor"])
def test_a_pool_of_processes_ends_in_good_order(sweep, pool):
    source = f"""
        import atexit, concurrent.futures, multiprocessing
        kept = []
        def train(trial):
            atexit.register(print, "left in order")
            kept.append({pool}(2))
            return sum(kept[0].map(abs, [1, 2]))
    """
    # An exit that hangs would outlast the test.
    sweep.python(source, trial={"stop_grace": 1000}, params={"x": choice(1, 2)}).run()
    for trial in (0, 1):
        assert "left in order" in sweep.log(trial) and "Traceback" not in sweep.log(trial)


def test_a_trials_child_ends_on_a_sigterm_that_comes_before_it_has_first_run(sweep):
    source = """
        import os, signal, time
        def train(trial):
            for _ in range(20):
                if not (child := os.fork()):
                    time.sleep(10)
                    os._exit(0)
                os.kill(child, signal.SIGTERM)
                assert os.waitpid(child, 0)[1] == signal.SIGTERM
            return 1
    """
    sweep.python(source).run()
    assert sweep.trials("state") == ["completed"]


def test_accelerate_and_jax_begin_anew_in_each_trial(sweep, frameworks):
    source = """
        import accelerate, jax
        def train(trial):
            precision = accelerate.Accelerator(cpu=True, mixed_precision=trial.params["precision"]).mixed_precision
            trial.note(seen=f"{precision} {jax.numpy.ones(1).dtype}")
            jax.config.update("jax_enable_x64", True)
            return 1
    """
    sweep.python(source, params={"precision": choice("bf16", "no")}).run()
    assert sweep.trials("note_seen") == ["bf16 float32", "no float32"]


def test_the_ranks_gpu_is_selected_also_if_the_function_imports_torch(sweep):
    """With test doubles for the driver and for PyTorch."""
    (sweep.folder / "torch.py").write_text(
        "import types\ndef manual_seed(seed): pass\n"
        "cuda = types.SimpleNamespace(set_device=print, is_available=lambda: True)"
    )
    source = "def train(trial):\n    import torch\n    return 1"
    gpus = {"LD_LIBRARY_PATH": str(DOUBLES), "CUDA_VISIBLE_DEVICES": "0,1", "FAKE_GPUS": "2"}
    sweep.python(source, trial={"ranks": 2}, **THREE).run(ranks=2, env=gpus)
    assert all("cuda:0" in sweep.log(it) and "cuda:1" in sweep.log(it) for it in range(3))


ON_SIGTERM = """
    import os, pathlib, signal, subprocess, sys, time
    def wait_for_sigterm(how):
        if pathlib.Path("waiting").exists(): return False
        if how == "child":
            subprocess.run("touch waiting; exec sleep 1000", shell=True)
            return True
        told = []
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0) if how == "exit" else told.append(1))
        pathlib.Path("waiting").write_text(str(os.getpid()))
        while not told: time.sleep(0.01)
        return True
    def train(trial):
        how = trial.params["how"]
        for epoch in trial.epochs() if how == "break" else (1, 2, 3):
            if epoch == 2 and wait_for_sigterm(how): break
            trial.report(loss=epoch)
        if how == "break": trial.report(tested=1)
        if how == "return": return {"loss": 0}
"""


@pytest.mark.parametrize("how", ["exit", "return", "break", "child"])
def test_a_function_that_ends_because_of_sigterm_is_paused(sweep, how):
    run = sweep.python(ON_SIGTERM, sweep={"epochs": 3}, params={"how": how}).start()
    wait_until((sweep.folder / "waiting").exists)
    run.signal_all(signal.SIGTERM, children_first=True)
    run.wait(75)
    assert sweep.trials("state") == ["paused"]
    sweep.run()
    assert (sweep.trials("state"), sweep.metrics("loss")[-1]) == (["completed"], "3.0")
    assert sweep.trials("score") == ["0.0" if how == "return" else "3.0"]


def test_a_function_fails_if_only_its_interpreter_got_sigterm(sweep):
    run = sweep.python(ON_SIGTERM, sweep={"epochs": 3}, params={"how": "exit"}).start()
    path = sweep.folder / "waiting"
    send(int(wait_until(lambda: path.exists() and path.read_text())), signal.SIGTERM)
    run.wait(1)
    assert "ended early, after a SIGTERM" in sweep.trials("error")[0]


def test_a_function_that_carries_on_through_sigterm_and_finishes_is_complete(sweep):
    source = """
        import pathlib, time
        def train(trial):
            pathlib.Path("waiting").touch()
            while not trial._must_checkpoint(): time.sleep(0.01)
            return 1
    """
    run = sweep.python(source).start()
    wait_until((sweep.folder / "waiting").exists)
    run.signal_all(signal.SIGTERM, children_first=True)
    run.wait(None)
    assert sweep.trials("state") == ["completed"]


@pytest.mark.skipif(SANITIZED, reason="slow")
@pytest.mark.parametrize(
    "method", ["forkserver", *(pytest.param(it, marks=full_only) for it in ("fork", "spawn"))]
)
def test_a_loaders_workers_outlive_the_jobs_sigterm(sweep, method):
    source = f"""
        import pathlib, time, torch
        def train(trial):
            loader = torch.utils.data.DataLoader(range(20), num_workers=1, multiprocessing_context="{method}")
            for epoch in trial.epochs(state={{}}):
                for batch in loader:
                    pathlib.Path("began").touch()
                    while not trial._must_checkpoint(): time.sleep(0.01)
                    time.sleep(0.12)
                trial.report(loss=1)
    """
    run = sweep.python(source, sweep={"epochs": 2}, trial={"preload": []}).start()
    wait_until((sweep.folder / "began").exists)
    run.signal_all(signal.SIGTERM, children_first=True)
    run.wait(75)
    assert sweep.checkpoints() == ["trial0-epoch1.h5"]
