"""One Python trial never leaks into the next, and one that SIGTERM ends is not complete."""

import signal

import pytest
from support import SANITIZED, choice, full_only, send, wait_until

THREE = {"params": {"x": choice(1, 2, 3)}}


def interpreters(sweep):
    """For each trial, the number of the interpreter that it ran in."""
    pids = sweep.trials("pid")
    assert set(sweep.trials("error")) == {""}
    return [list(dict.fromkeys(pids)).index(pid) for pid in pids]


def test_an_ended_trial_refuses_every_call(sweep):
    source = """
        import os
        earlier = []
        def train(trial):
            refused = 0
            for call in "report(loss=-9)", "epochs()", "heartbeat()", "note(a=1)", "skip()", "should_checkpoint":
                try:
                    earlier and eval("earlier[0]." + call)
                except RuntimeError as error:
                    refused += "trial 0 has ended" in str(error)
            earlier.append(trial)
            return {"loss": 1, "refused": refused, "pid": os.getpid()}
    """
    sweep.python(source, **THREE).run()
    assert (sweep.trials("refused"), sweep.metrics("loss")) == (["0.0", "6.0", "6.0"], ["1.0"] * 3)
    assert interpreters(sweep) == [0, 0, 0]


def test_what_cannot_be_put_back_costs_the_interpreter(sweep):
    source = """
        import concurrent.futures, io, multiprocessing, os, sys, threading, time
        executor, kept = concurrent.futures.ThreadPoolExecutor(), []
        def train(trial):
            print("said by", trial.id)
            exec(trial.params["act"])
            return {"loss": 1, "pid": os.getpid()}
    """
    harmless = ["executor.submit(abs, 1).result()", "sys.stdout = io.StringIO()"]
    harmful = [
        "threading.Thread(target=time.sleep, args=[99], daemon=True, name='late').start()",
        "executor.submit(time.sleep, 1000)",
        "sys.stdout.close()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
        "kept.append(multiprocessing.Pool(1))",
    ]
    acts = choice(*harmless, *harmful, "")
    run = sweep.python(source, trial={"stop_grace": 1}, params={"act": acts}).run()
    assert interpreters(sweep) == [0, 0, 0, 1, 2, 3, 4, 5, 6]
    assert all(f"said by {trial}" in sweep.log(trial) for trial in range(9))
    assert "left the thread late running" in sweep.log(2)
    assert run.processes() == {}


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


def assert_settings_are_put_back(sweep, imports, settings, change):
    source = f"""
        import os, {imports}
        def train(trial):
            trial.note(seen=repr([{settings}]))
            exec({change!r})
            trial.note(left=repr([{settings}]))
            return {{"loss": 1, "pid": os.getpid()}}
    """
    sweep.python(source, **THREE).run()
    assert len(set(sweep.trials("note_seen"))) == 1
    assert sweep.trials("note_seen")[0] != sweep.trials("note_left")[0]
    assert interpreters(sweep) == [0, 0, 0]
    assert len(sweep.records("started")) == 3


def test_pythons_global_settings_are_put_back(sweep):
    assert_settings_are_put_back(
        sweep,
        "logging, multiprocessing, signal, sys",
        "os.getenv('NEW'), os.getenv('HOME'), sys.argv, logging.root.handlers, logging.root.level, "
        "logging.getLogger('own').handlers, signal.getsignal(signal.SIGALRM), signal.getitimer(0)[0] > 0",
        "os.environ['NEW'] = '1'; del os.environ['HOME']; sys.argv.append('--flag'); "
        "logging.basicConfig(level=10); logging.getLogger('own').addHandler(logging.FileHandler(trial.dir / 'log')); "
        "signal.signal(signal.SIGALRM, print); signal.alarm(99); multiprocessing.set_start_method('spawn')",
    )


@pytest.mark.skipif(SANITIZED, reason="slow")
@pytest.mark.parametrize(
    "tf32",
    [
        "torch.set_float32_matmul_precision('high'); torch.backends.cudnn.allow_tf32 = False",
        pytest.param(
            "torch.backends.fp32_precision = 'tf32'",
            marks=full_only,
        ),
    ],
)
def test_pytorchs_global_settings_are_put_back(sweep, tf32):
    assert_settings_are_put_back(
        sweep,
        "numpy, torch",
        "torch.ones(1).dtype, torch.ones(1).device, torch.is_grad_enabled(), torch.get_num_threads(), "
        "torch.backends.cudnn.benchmark, torch.backends.cuda.matmul.fp32_precision, numpy.geterr()",
        "torch.set_default_dtype(torch.float64); torch.set_default_device('meta'); torch.set_grad_enabled(False); "
        f"torch.set_num_threads(7); torch.backends.cudnn.benchmark = True; numpy.seterr(all='raise'); {tf32}",
    )


def test_other_frameworks_global_settings_are_put_back(sweep, frameworks, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(sweep.folder / "mlruns"))
    assert_settings_are_put_back(
        sweep,
        "jax, matplotlib.pyplot as plt, mlflow",
        "jax.numpy.ones(1).dtype, plt.get_fignums(), mlflow.active_run() is None",
        "jax.config.update('jax_enable_x64', True); plt.plot([1]); mlflow.log_param('x', trial.id)",
    )


@full_only
def test_torch_compile_does_not_give_up_in_later_trials(sweep):
    source = """
        import os, torch
        def train(trial):
            graphs = []
            def backend(graph, inputs):
                graphs.append(graph)
                return graph
            torch.compile(lambda x: x + 1, backend=backend)(torch.ones(1))
            return {"loss": len(graphs), "pid": os.getpid()}
    """
    sweep.python(source, params={"x": {"int": [1, 12]}}).run()
    assert (sweep.trials("loss"), interpreters(sweep)) == (["1.0"] * 12, [0] * 12)


def test_what_a_module_sets_when_a_trial_imports_it_stays(sweep):
    (sweep.folder / "library.py").write_text(
        "import os, threading, time\nos.environ['SET_BY_IMPORT'] = '1'\n"
        "threading.Thread(target=time.sleep, args=[99], daemon=True).start()\n"
    )
    source = """
        import os
        def train(trial):
            leaked = "SET_BY_TRIAL" in os.environ
            os.environ["SET_BY_TRIAL"] = "1"
            import library
            return {"loss": int(os.environ["SET_BY_IMPORT"]) + leaked, "pid": os.getpid()}
    """
    sweep.python(source, **THREE).run()
    assert (sweep.trials("loss"), interpreters(sweep)) == (["1.0"] * 3, [0, 0, 0])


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
    assert (sweep.trials("state"), sweep.trials("score")) == (["completed"], ["3.0"])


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
