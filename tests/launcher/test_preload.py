"""Trials that are forked from a process which has made their imports."""

import gzip
import json
import os
import signal
import sys
import textwrap

import pytest
from support import DOUBLES, choice, full_only, is_alive, wait_until

# It notes each time that it is imported.
LIBRARY = """
    import os, pathlib
    home = pathlib.Path(__file__).parent
    with open(home / "imports", "a") as notes:
        print(os.getpid(), file=notes)
"""


def write(sweep, script, library="", command=("train.py",), trials=2, **trial):
    (sweep.folder / "library.py").write_text(textwrap.dedent(LIBRARY) + textwrap.dedent(library))
    (sweep.folder / "train.py").write_text(textwrap.dedent(script))
    entry = {"command": [sys.executable, *command], "preload": ["library"], **trial}
    return sweep.write(trial=entry, params={"x": choice(*range(trials))})


def importers(sweep):
    return list(map(int, (sweep.folder / "imports").read_text().split()))


def seen(sweep, trials):
    return [json.loads((sweep.folder / f"seen-{trial}").read_text()) for trial in range(trials)]


OBSERVER = """
    import atexit, gc, json, os, signal, sys, threading, time
    import library

    varying = ("MASTER_PORT", "HPSWEEP_TRACER_LOG", "TEST_RUN", "HPSWEEP_CHECKPOINT_FLAG")
    seen = {
        "main": {k: repr(v).split(" at 0x")[0] for k, v in globals().items() if k in (
            "__name__", "__file__", "__package__", "__spec__", "__cached__", "__loader__")},
        "is main": vars(sys.modules["__main__"]) is globals(),
        "argv": [sys.argv, sys.orig_argv, library.argv],
        "path": sys.path,
        "flags": [sys.flags.optimize, sys.warnoptions],
        "collector": [gc.isenabled(), gc.get_threshold()],
        "directory": os.getcwd(),
        "variables": {k: v for k, v in os.environ.items() if not any(map(k.endswith, varying))},
        "signals": [repr(signal.getsignal(it)) for it in range(1, 32)],
        "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        "leads": os.getsid(0) == os.getpid(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "streams": [sys.stdin.read(), sys.stdout.isatty(), sys.stderr.isatty()],
        "hpsweep": "hpsweep" in sys.modules,
        "list": library.shared,
        "line": library.source.readline(),
        "has folder": os.path.isdir(library.folder.name),
    }
    library.shared.append(1)
    never_closed = open(library.home / f"seen-{os.environ['HPSWEEP_TRIAL']}", "w")
    json.dump(seen, never_closed)
    atexit.register(print, "hpsweep: loss=1")
    threading.Thread(target=lambda: time.sleep(0.05) or print("late thread")).start()
"""
STATEFUL = """
    import atexit, gc, tempfile
    from sys import argv
    if "WRAPPED" in os.environ:
        gc.set_threshold(900, 9, 8)
    shared, folder, source = [], tempfile.TemporaryDirectory(), open(__file__)
    os.environ["SET_BY_IMPORT"] = "yes"
    atexit.register(print, "the library's exit handler")
    print("the library's greeting")
"""


@pytest.mark.parametrize(
    ("command", "trial"),
    [
        (["train.py", "--x={x}", "a b\tc"], {"env": {"NAME": "{x}"}, "cwd": "{trial.dir}"}),
        (["-O", "-W", "ignore", "-m", "train", "{x}"], {"wrapper": ["env", "WRAPPED=1"]}),
    ],
)
def test_a_script_sees_what_it_sees_in_a_new_process(sweep, command, trial):
    write(sweep, OBSERVER, STATEFUL, command, trials=3, **trial)
    sweep.run("--set", "trial.preload=[]")
    expected, printed = seen(sweep, 3), sweep.log(2).splitlines()[-4:]
    assert len(importers(sweep)) == 3

    sweep.run("--fresh")
    assert len(importers(sweep)) == 4
    assert seen(sweep, 3) == expected
    assert sweep.log(2).splitlines()[-4:] == printed
    assert printed[0] == "the library's greeting"


def test_a_script_ends_as_it_does_in_a_new_process(sweep):
    script = """
        import ctypes, os, signal, sys
        x = int(sys.argv[1])
        if x == 0: sys.exit(3)
        if x == 1: sys.exit("in words")
        if x == 2: 1 / 0
        if x == 3: raise KeyboardInterrupt
        if x == 4: os.kill(os.getpid(), signal.SIGSEGV)
        if x == 5: ctypes.CDLL(None).exit(7)
        ctypes.CDLL(None).printf(b"hpsweep: loss=2")
    """
    write(sweep, script, command=["train.py", "{x}"], trials=7)
    arguments = ["--fresh", "--set", "sweep.give_up_after=100"]
    sweep.run(*arguments, "--set", "trial.preload=[]")
    expected = sweep.trials("error"), sweep.log(2).partition("Traceback")[2]
    sweep.run(*arguments)
    assert (sweep.trials("error"), sweep.log(2).partition("Traceback")[2]) == expected
    assert "status 3" in expected[0][0] and "SIGINT" in expected[0][3]
    assert sweep.trials("score")[6] == "2.0"


def test_a_scripts_objects_are_finalized_as_they_are_in_a_new_process(sweep):
    helper = """
        import sys
        class Noisy:
            def __init__(self, name):
                self.name, self.cycle = name, self
            def __del__(self, print=print, log=sys.stderr):
                print("finalized", self.name, file=log)
        own = Noisy("a module's")
    """
    script = """
        import atexit, sys, helper, library
        library.module, own = helper, helper.Noisy("the script's")
        atexit.register(print, "exit handler", file=sys.stderr)
        def train(x):
            local = helper.Noisy("a local")
            print("hpsweep: loss=1", file=sys.stderr)
            return sys.exit(256) if x == 1 else 1 / (2 - x)
        train(int(sys.argv[1]))
    """
    (sweep.folder / "helper.py").write_text(textwrap.dedent(helper))
    write(sweep, script, command=["train.py", "{x}"], trials=3)

    def ends(*arguments):
        sweep.run("--fresh", *arguments)
        lines = [sweep.log(trial).splitlines() for trial in range(3)]
        last = [sorted(it for it in log if it.startswith(("finalized", "exit"))) for log in lines]
        return sweep.trials("state"), last

    states, last = ends()
    assert states == ["completed", "completed", "failed"] and list(map(len, last)) == [4] * 3
    assert (states, last) == ends("--set", "trial.preload=[]")


def test_a_callback_of_the_collector_is_not_called_once_its_globals_are_gone(sweep):
    """JAX registers one."""
    script = """
        import gc, sys, library
        library.module = sys.modules[__name__]
        gc.callbacks.append(lambda *_: gc.isenabled())
        print("hpsweep: loss=1")
    """
    write(sweep, script).run()
    assert sweep.log(0).rstrip().endswith("loss=1")


def test_a_node_imports_once_and_each_trial_has_its_ranks_cpus_and_gpu(sweep):
    script = """
        import json, os, time, library
        if child := os.fork():  # As a data loader does.
            os._exit(os.waitpid(child, 0)[1])
        json.dump([os.environ["CUDA_VISIBLE_DEVICES"], sorted(os.sched_getaffinity(0))],
                  open(f"seen-{os.environ['HPSWEEP_TRIAL']}", "w"))
        (library.home / f"began-{os.getpid()}").touch()
        while len(list(library.home.glob("began-*"))) < 2:
            time.sleep(0.01)
        print("hpsweep: loss=1")
    """
    gpus = {"LD_LIBRARY_PATH": str(DOUBLES), "CUDA_VISIBLE_DEVICES": "0,1", "FAKE_GPUS": "2"}
    # Once started, LLVM's OpenMP puts each forked child on the CPUs that it started on.
    library = """
        import ctypes, ctypes.util
        if openmp := ctypes.util.find_library("omp"):
            start = ctypes.CDLL(openmp).omp_get_num_procs
            start()
            os.register_at_fork(after_in_child=start)  # With PyTorch it restarts in a child too.
    """
    run = write(sweep, script, library, gpus_per_rank=1).run(ranks=2, env=gpus)
    assert len(importers(sweep)) == 1
    (gpu_0, cpus_0), (gpu_1, cpus_1) = seen(sweep, 2)
    assert {gpu_0, gpu_1} == {"0", "1"}
    assert len(os.sched_getaffinity(0)) == 1 or not set(cpus_0) & set(cpus_1)
    run.await_processes()


def test_an_import_is_repeated_for_each_value_of_a_variable_that_it_reads(sweep):
    library = "size = os.getenv('SIZE'); os.get_exec_path(os.environ)  # It tries b'PATH' too."
    script = "import library; print(f'hpsweep: loss={library.size}')"
    write(sweep, script, library, trials=3, env={"SIZE": "{x}"}).run()
    assert sweep.trials("score") == ["0.0", "1.0", "2.0"]


DRAW = """
    import json, os, random, sys, library, numpy, torch
    draws = [random.random(), numpy.random.rand(), torch.rand(1).item()]
    json.dump(draws, open(f"seen-{os.environ['HPSWEEP_TRIAL']}", "w"))
    print(f"hpsweep: loss={int('torch._dynamo' in sys.modules)}")
"""


def test_generators_are_fresh_unless_an_import_has_seeded_them(sweep):
    write(sweep, DRAW, "import numpy.random", preload=["torch", "library"]).run()
    assert all(a != b for a, b in zip(*seen(sweep, 2)))
    assert sweep.trials("score") == ["1.0", "1.0"]

    seeder = (
        "import random, numpy, torch; random.seed(1); numpy.random.seed(1); torch.manual_seed(1)"
    )
    write(sweep, DRAW, seeder).run("--fresh")
    assert seen(sweep, 2) == [pytest.approx([0.134364, 0.417022, 0.757632], abs=1e-6)] * 2


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        ("import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", "library started CUDA"),
        ("from threading import *; Thread(target=Event().wait, name='pump').start()", "(pump)"),
        ("import socket; pair = socket.socketpair()", "opened a socket"),
        ("seed = os.environ.get('HPSWEEP_SEED')", "read HPSWEEP_SEED"),
        ("import argparse; argparse.ArgumentParser().parse_args()", "read the command line"),
        ("import sys; debug = '--debug' in sys.argv", "read the command line"),
        ("copy = dict(os.environ)", "read the whole environment"),
        ("out = pathlib.Path('out').resolve()", "read the working directory"),
        ("import multiprocessing; count = multiprocessing.Value('i')", "made shared memory"),
        ("import no_such_module", "No module named 'no_such_module'"),
        ("os.abort()", "died of SIGABRT"),
    ],
)
def test_an_import_that_a_fork_would_break_is_refused_at_once(sweep, library, cause):
    write(sweep, "import library", library, cwd="{trial.dir}")
    gpus = {"LD_LIBRARY_PATH": str(DOUBLES), "CUDA_VISIBLE_DEVICES": "0", "FAKE_GPUS": "1"}
    run = sweep.run(status=2, env=gpus)
    assert run.err.count("cannot preload") == 1 and cause in run.err
    assert not sweep.directory.joinpath("trials.csv").exists()
    run.await_processes()


def test_a_variable_that_the_script_leaves_as_it_is_costs_no_import(sweep):
    script = """
        import os
        os.environ["MODE"] = "a"
        os.environ.setdefault("OMP_NUM_THREADS", "99")
        import model
        os.environ["MKL_NUM_THREADS"] = "99"
        print("hpsweep: loss=1")
    """
    (sweep.folder / "model.py").write_text("import library")
    write(sweep, script, "os.getenv('MODE')", env={"MODE": "a"}).run()
    assert len(importers(sweep)) == 1


def test_a_spawned_process_returns_the_scripts_class_and_its_archive_is_closed(sweep):
    script = """
        import gzip, multiprocessing, library
        class Batch:
            size = 3
        def load():
            return Batch()
        if __name__ == "__main__":
            library.callback, archive = load, gzip.open("archive.gz", "wt")
            archive.write("whole")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(f"hpsweep: loss={pool.apply_async(load).get(60).size}")
    """
    write(sweep, script, "import multiprocessing", trials=1).run()
    assert sweep.trials("score") == ["3.0"]
    assert gzip.decompress((sweep.folder / "archive.gz").read_bytes()) == b"whole"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("os.environ.update(it.split('=') for it in ['MODE=set'])", "sets MODE"),
        ("os.environ['MKL_NUM_THREADS'] = '99'; os.environ['MODE'] = 'set'", "sets MKL_NUM_THREADS"),
        ("sys.path.insert(0, 'vendor')", "puts another library on sys.path"),
    ],
)  # fmt: skip
def test_what_a_script_sets_up_before_a_preloaded_import_has_its_effect(sweep, line, cause):
    (sweep.folder / "vendor").mkdir()
    (sweep.folder / "vendor" / "library.py").write_text("mode = 'set'")
    (sweep.folder / "setup.py").write_text(f"import os, sys; {line}")
    script = "import setup, library; print(f'hpsweep: loss={int(library.mode == \"set\")}')"
    run = write(sweep, script, "mode = os.getenv('MODE')", trials=3).run()
    assert sweep.trials("score") == ["1.0"] * 3
    assert run.err.count(f"trial.preload is not used, since the trial's code {cause}") == 1


# Test doubles of PyTorch, of its compiler, and of a library that the compiler imports.
FAKE_TORCH = {
    "torch/__init__.py": LIBRARY.replace("parent", "parents[2]")
    + "    def manual_seed(seed): pass",
    "torch/_dynamo.py": "import os, sympy\nis_off = bool(os.getenv('COMPILE_OFF')) or sympy.is_own",
    "sympy.py": "is_own = False",
}


def install_fake_torch(sweep):
    for name, source in FAKE_TORCH.items():
        path = sweep.folder / "site-packages" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
    return {"PYTHONPATH": str(sweep.folder / "site-packages")}


@pytest.mark.parametrize("where", ["file", "function"])
@pytest.mark.parametrize(
    "line", ["os.environ['COMPILE_OFF'] = '1'", "sys.path.insert(0, 'vendor')"]
)
def test_what_is_preloaded_unasked_changes_nothing_that_the_code_does(sweep, where, line):
    (sweep.folder / "vendor").mkdir()
    (sweep.folder / "vendor" / "sympy.py").write_text("is_own = True")
    source = f"""
        import os, sys, torch
        {line if where == "file" else ""}
        def train(trial):
            was_preloaded = "torch._dynamo" in sys.modules
            if trial.id > 0:
                {line if where == "function" else "pass"}
            import torch._dynamo
            return {{"loss": torch._dynamo.is_off, "was_preloaded": was_preloaded}}
    """
    sweep.python(source, params={"x": choice(0, 1, 2)})
    run = sweep.run(env=install_fake_torch(sweep))
    is_file = float(where == "file")
    assert list(map(float, sweep.trials("score"))) == [is_file, 1, 1]
    assert list(map(float, sweep.trials("was_preloaded"))) == [1, is_file, is_file]
    assert "warning" not in run.err


def test_a_variable_that_is_set_after_the_import_restarts_nothing(sweep):
    source = """
        import os, torch
        def train(trial):
            import torch._dynamo
            os.environ["COMPILE_OFF"] = "1"
            return torch._dynamo.is_off
    """
    sweep.python(source, params={"x": choice(0, 1)}).run(env=install_fake_torch(sweep))
    assert (sweep.trials("score"), len(sweep.records("started"))) == (["0.0"] * 2, 2)


@full_only
def test_a_module_of_the_project_can_still_configure_the_real_compiler(sweep):
    (sweep.folder / "setup.py").write_text("import os; os.environ['TORCH_COMPILE_DISABLE'] = '1'")
    source = """
        import torch, setup
        def train(trial):
            import torch._dynamo
            return float(torch._dynamo.config.disable)
    """
    sweep.python(source, params={"x": choice(0, 1)}).run()
    assert sweep.trials("score") == ["1.0"] * 2


def test_a_command_that_is_not_python_is_refused(sweep):
    sweep.write(trial={"command": ["torchrun", "train.py"], "preload": ["torch"]})
    assert "trial.wrapper, or remove trial.preload" in sweep.run(status=2).err


WAITER = """
    import os, subprocess, time, library
    child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
    with open("children", "a") as notes:
        print(child.pid, file=notes)
    while (library.home / "hold").exists():
        time.sleep(0.01)
    print("hpsweep: loss=1")
"""


def start_waiters(sweep):
    (sweep.folder / "hold").touch()
    run = write(sweep, WAITER, trials=4).start(ranks=2)
    children = sweep.folder / "children"
    sweep.await_records("launched")
    wait_until(lambda: children.exists() and len(children.read_text().split()) == 2)
    return run, children


def test_trials_outlive_a_killed_server_and_leave_no_process_behind(sweep):
    run, children = start_waiters(sweep)
    os.kill(importers(sweep)[0], signal.SIGKILL)
    wait_until(lambda: not is_alive(importers(sweep)[0]))
    (sweep.folder / "hold").unlink()
    run.wait()
    assert sweep.trials("state") == ["completed"] * 4
    assert len(importers(sweep)) == 2
    assert not any(map(is_alive, children.read_text().split()))


def test_sigterm_to_the_whole_job_pauses_forked_trials(sweep):
    run, _ = start_waiters(sweep)
    run.signal_all(signal.SIGTERM)
    run.wait(None)
    run.await_processes()
    (sweep.folder / "hold").unlink()
    sweep.run(ranks=2)
    assert sweep.trials("state") == ["completed"] * 4


@pytest.mark.parametrize(
    ("head", "imports"), [("import os", 1), ("import os; os.environ['A'] = '1'", 2)]
)
def test_a_functions_leading_imports_are_made_once_for_a_node(sweep, head, imports):
    source = f"{head}\nimport torch\ndef train(trial): return 1 / trial.params['x']"
    sweep.python(source, params={"x": choice(0, 1, 2, 4)})
    sweep.run(ranks=2, status=None, env=install_fake_torch(sweep))
    assert sweep.trials("score") == ["", "1.0", "0.5", "0.25"]
    assert len(importers(sweep)) == imports


def test_trials_share_compile_caches_unless_the_user_has_chosen_one(sweep, monkeypatch):
    names = ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"]
    for name in (*names, "TRITON_HOME"):
        monkeypatch.delenv(name, raising=False)
    script = f"""
        import json, os
        json.dump([os.getenv(it) for it in {names}], open("seen-0", "w"))
        print("hpsweep: loss=1")
    """
    temporary = {"TMPDIR": str(sweep.folder)}
    root = sweep.folder / f"hpsweep-cache-{os.geteuid()}"
    write(sweep, script, trials=1, preload=None).run(env=temporary)
    assert seen(sweep, 1) == [[str(root / it) for it in ("inductor", "triton", "jax")]]
    sweep.run("--fresh", env={**temporary, names[0]: "/mine", names[2]: "/also/mine"})
    assert seen(sweep, 1) == [["/mine", None, "/also/mine"]]
    root.chmod(0o777)
    sweep.run("--fresh", env=temporary)
    assert seen(sweep, 1) == [[None] * 3]


def test_joblibs_workers_are_forked_with_numbers_of_their_own_and_short_tasks_need_none(
    sweep, frameworks
):
    source = """
        import os, time, joblib, numpy
        LOADED_IN = os.getpid()

        def task(pause):
            time.sleep(pause)
            return os.getpid(), numpy.random.random(), LOADED_IN

        def train(trial):
            pause = 0.3 * (trial.params["x"] == 3)
            pids, draws, loaded = zip(*joblib.Parallel(2)(joblib.delayed(task)(pause) for _ in range(6)))
            assert len(set(draws)) == 6 and set(loaded) == {LOADED_IN}
            return pids.count(os.getpid())
    """
    sweep.python(source, params={"x": choice(1, 2, 3, 4)}).run()
    in_the_trial = [float(it) for it in sweep.trials("score")]
    assert in_the_trial in ([0, 6, 2, 0], [0, 0, 0, 0])  # A busy machine makes any task long.
