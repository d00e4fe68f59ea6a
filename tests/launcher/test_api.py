"""hpsweep.run, hpsweep.submit and hpsweep.Sweep, from scripts and from a real Jupyter kernel."""

import json
import os
import signal
import sys
import textwrap

import pytest
from support import BUILD

CLIENT = {"PYTHONPATH": str(BUILD / "lib" / "hpsweep" / "python")}
TRAIN = """
import time, hpsweep, numpy as np

DATA, NAMES = np.arange(3), {"a", "b", "c"}

class Counter:
    epochs = 0
    def state_dict(self): return {"epochs": self.epochs}
    def load_state_dict(self, state): self.epochs = state["epochs"]

def train(trial):
    counter = Counter()
    for _ in trial.epochs(counter=counter):
        time.sleep(PAUSE)
        counter.epochs += 1
        trial.report(loss=trial.params["x"] + DATA.sum() + len(NAMES), count=counter.epochs)

config = {
    "sweep": {"metric": "loss", "mode": "min", "epochs": EPOCHS},
    "trial": {"python": train},
    "params": {"x": {"choice": np.array([2, 1])}},
}
"""


@pytest.fixture(autouse=True)
def program_on_path(sweep, monkeypatch):
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)
    sweep.directory = sweep.folder / "runs" / "train"


def code(rest, epochs=2, pause=0):
    return f"EPOCHS, PAUSE = {epochs}, {pause}\n{TRAIN}\n{textwrap.dedent(rest)}"


def start(sweep, source, prefix=()):
    (sweep.folder / "main.py").write_text(source)
    return sweep.spawn([*prefix, sys.executable, "main.py"], CLIENT)


def test_a_function_of_the_main_script_is_swept_and_read_back(sweep):
    rest = """
    sweep = hpsweep.run(config, ranks=2).wait()
    best = sweep.best()
    assert (best["params"], best["score"], sweep.status()["state"]) == ({"x": 1}, 7, "done")
    assert hpsweep.load_checkpoint(best["checkpoint"])["counter"]["epochs"] == 2
    assert list(sweep.results()["score"]) == list(hpsweep.results(sweep)["score"]) == [8, 7]
    """
    assert "2 ranks in 2 slots" in start(sweep, code(rest)).wait().out


def test_an_interrupt_pauses_and_the_same_call_resumes_but_not_with_another_function(sweep):
    source = code("hpsweep.run(config)", epochs=10, pause=0.1)
    run = start(sweep, source)
    sweep.await_records("reported")
    run.process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in run.wait(-signal.SIGINT).err
    assert sweep.trials("state")[0] == "paused"

    edited = start(sweep, source.replace("np.arange(3)", "np.arange(4)")).wait(1).err
    assert "ValueError: the sweep in" in edited and "accept_changes=True" in edited
    start(sweep, "# Other lines, and another seed for its strings' hashes.\n" + source).wait()
    assert sweep.trials("count") == ["10.0"] * 2
    assert len(sweep.records("reported")) == 20


def test_a_function_of_a_module_is_named_and_snapshotted(sweep):
    (sweep.folder / "package").mkdir()
    (sweep.folder / "package" / "__init__.py").touch()
    (sweep.folder / "package" / "model.py").write_text(code(""))
    start(sweep, "import hpsweep, package.model as it\nhpsweep.run(it.config)").wait()
    assert f'{sweep.folder}/package.model:train"' in (sweep.directory / "config.toml").read_text()
    assert list(sweep.directory.glob("snapshots/*/*/package/model.py"))


def test_what_the_script_has_set_in_a_module_reaches_the_trials(sweep):
    module = """
    SCALE, SIZES = 1, {"hidden": 1}
    def train(trial): return SCALE * SIZES["hidden"] * (trial.params["x"] or 1)
    """
    (sweep.folder / "helper.py").write_text(textwrap.dedent(module))
    rest = """
    import helper
    helper.SCALE = 100
    helper.SIZES["hidden"] = 3
    config.update(trial={"python": helper.train}, params={"x": {"choice": [None, 2]}})
    print(sorted(hpsweep.run(config).results()["score"]))
    """
    assert start(sweep, code(rest)).wait().out.endswith("[300.0, 600.0]\n")


def test_mistakes_are_exceptions_with_the_programs_message(sweep):
    rest = """
    import json, os, threading
    def outcome(**tables):
        try:
            return hpsweep.run({**config, **tables}).best()["score"]
        except Exception as error:
            return f"{type(error).__name__}: {error}"
    lock = threading.Lock()
    print(json.dumps([
        outcome(stop={"patiense": 3}),
        outcome(params={"x": {"choice": [len]}}),
        outcome(trial={"python": lambda trial: lock}),
        os.path.exists("runs/train"),
        outcome(trial={"python": lambda trial: 1 / 0}),
        outcome(sweep={"name": "other", "mode": "max", "trials": 3}, trial={"optuna": lambda trial: trial.number}, params={}),
    ]))
    """
    outcomes = json.loads(start(sweep, code(rest)).wait().out.splitlines()[-1])
    assert outcomes[0].startswith("ValueError: unknown key stop.patiense; did you mean patience")
    assert outcomes[1].startswith("ValueError: params.x.choice holds")
    assert "cannot be sent to another process" in outcomes[2]
    assert outcomes[3] is False
    assert outcomes[4].startswith("RuntimeError: every trial failed")
    assert outcomes[5] == 2


def test_a_sweep_is_submitted_to_slurm_and_awaited(sweep, cluster):
    rest = """
    sweep = hpsweep.submit({**config, "slurm": {"nodes": 2, "ntasks_per_node": 1, "time": 5}})
    assert sweep.status()["state"] in ("queued", "running")
    assert (sweep.wait().best()["score"], sweep.status()["nodes"]) == (7, ["n1", "n2"])
    assert hpsweep.submit({**config, "slurm": {"ntasks": 1}}).wait().best()["score"] == 7
    try:
        hpsweep.submit({**config, "trial": {"python": lambda trial: 1}, "sweep": {**config["sweep"], "name": "train"}, "slurm": {"ntasks": 1}})
        raise SystemExit("a sweep that would be refused was submitted")
    except ValueError as error:
        assert "fresh=True" in str(error)
    held = hpsweep.submit({**config, "slurm": {"ntasks": 1, "begin": "now+1hour"}}, fresh=True)
    assert held.status()["state"] == "queued"
    held.stop()
    assert held.wait().status()["state"] == "done"
    """
    assert start(sweep, code(rest), cluster.on_login()).wait().out.count("Submitted job") == 3


def test_in_a_jupyter_kernel_a_cell_shows_progress_is_interrupted_and_resumes(sweep, frameworks):
    driver = """
    import sys
    from jupyter_client.manager import start_new_kernel

    def run_cell(code, interrupts):
        manager, client = start_new_kernel()
        shown = []
        def show(message):
            shown.append(message["content"].get("text", ""))
            if interrupts and "trial 0 completed" in shown[-1]:
                manager.interrupt_kernel()
        client.execute_interactive(open("cell.py").read(), timeout=60)
        reply = client.execute_interactive(code, output_hook=show, timeout=90)["content"]
        manager.shutdown_kernel()
        return reply.get("ename"), "".join(shown)

    assert run_cell("hpsweep.run(config)", True)[0] == "KeyboardInterrupt"
    error, shown = run_cell("print('best:', hpsweep.run(config).best()['params'])", False)
    assert error is None and "best: {'x': 1}" in shown, shown
    """
    (sweep.folder / "cell.py").write_text(code("", epochs=20, pause=0.1))
    sweep.leave_the_network()
    sweep.spawn([frameworks, "-c", textwrap.dedent(driver)], CLIENT).wait()
    assert [it[1] for it in sweep.records("closed")] == ["interrupted", "done"]
    assert (sweep.trials("count"), len(sweep.records("reported"))) == (["20.0"] * 2, 40)
