"""The examples that are commands: torchrun, accelerate, Hydra, and a script like nanoGPT."""

import signal

import pytest
from support import FULL, ROOT, SANITIZED

EXAMPLES = ROOT / "examples" / "python"
pytestmark = pytest.mark.skipif(SANITIZED or not FULL, reason="slow")
WIDTH = "params.width=32"


def interrupt_and_resume(sweep, name, *cuts):
    """Under ASHA the second trial is stopped. The interruption comes in the first."""
    sweep.config = EXAMPLES / f"{name}.toml"
    points = "search.points=[{lr=0.01},{lr=1e-4}]"
    cuts = ["sweep.epochs=4", "sweep.trials=2", points, f"sweep.directory={sweep.directory}", *cuts]
    arguments = [f"--set={cut}" for cut in cuts]
    first = sweep.start(*arguments)
    sweep.await_records("reported")
    first.process.send_signal(signal.SIGUSR1)
    first.wait(75)
    assert sweep.trials("state") == ["paused"]
    second = sweep.run(*arguments)
    assert sweep.trials("state") == ["completed", "stopped"]
    assert "warning" not in (first.err + second.err).replace("warning [starved]", "")
    assert first.processes() == second.processes() == {}
    return first


def assert_it_resumed_by_itself(sweep):
    epochs = [fields[2] for fields in sweep.records("reported") if fields[0] == "0"]
    assert epochs == ["1", "2", "3", "4"]
    assert sweep.best()["metrics"]["val_accuracy"] > 0.75


def test_torchrun(sweep):
    interrupt_and_resume(sweep, "with_torchrun", WIDTH)
    assert_it_resumed_by_itself(sweep)


def test_accelerate(sweep, frameworks):
    interrupt_and_resume(sweep, "with_accelerate", WIDTH)
    assert_it_resumed_by_itself(sweep)


def test_hydra(sweep):
    run = interrupt_and_resume(sweep, "with_hydra", "params.model.width=32")
    assert "no checkpoint" in run.out
    for trial, lr in enumerate(["0.01", "0.0001"]):
        folder = sweep.directory / "trials" / str(trial)
        assert f"lr: {lr}\n" in (folder / ".hydra" / "config.yaml").read_text()
    assert sweep.best()["metrics"]["val_accuracy"] > 0.75


def test_a_script_like_nanogpt(sweep):
    cuts = ["sweep.max_progress=200", "params.eval_interval=50", "params.bias=false"]
    assert "no checkpoint" in interrupt_and_resume(sweep, "like_nanogpt", *cuts).out
    assert "step 0: train loss" in sweep.log(0)
    assert f"val loss {sweep.best()['score']:.4f}" in sweep.log(0).partition("step 200")[2]
    assert sweep.best()["score"] < 3


@pytest.mark.parametrize(
    "launcher",
    [
        ["torchrun", "--nproc_per_node=2"],
        # Without GPUs too, this flag makes accelerate start its processes as it does on GPUs.
        ["accelerate", "launch", "--multi_gpu", "--num_processes=2"],
    ],
    ids=lambda words: words[0],
)
def test_trials_at_once_have_their_own_ports_and_errors(sweep, frameworks, launcher):
    (sweep.folder / "ddp.py").write_text(
        "import os, sys, time, torch\n"
        "torch.distributed.init_process_group('gloo')\n"
        "open('joined-' + sys.argv[1], 'w')\n"
        "while not all(map(os.path.exists, ['joined-1', 'joined-2'])): time.sleep(0.1)\n"
        "total = torch.tensor(float(sys.argv[1]))\n"
        "torch.distributed.all_reduce(total)\n"
        "assert 20000 <= int(os.environ['MASTER_PORT']) < 29000\n"
        "if os.environ['RANK'] == '0':\n"
        "    print(f'hpsweep: loss={total!r}')\n"
        "    if total == 4: raise KeyError('mine')\n"
    )
    sweep.write(trial={"command": [*launcher, "ddp.py", "{x}"]}, params={"x": {"int": [1, 2]}})
    sweep.run(ranks=2)
    assert sweep.trials("loss") == ["2.0", "4.0"]
    assert sweep.trials("error")[0] == ""
    assert sweep.trials("error")[1].endswith("KeyError: 'mine'")


def test_a_lightning_script_starts_its_own_processes(sweep):
    (sweep.folder / "fit.py").write_text(
        "import lightning, torch\n"
        "class Module(lightning.LightningModule):\n"
        "    def validation_step(self, batch):\n"
        "        self.print(f'hpsweep: loss={self.trainer.world_size}')\n"
        "trainer = lightning.Trainer(accelerator='cpu', devices=2, barebones=True)\n"
        "trainer.validate(Module(), torch.utils.data.DataLoader(range(2)), verbose=False)\n"
    )
    sweep.write(trial={"command": ["python3", "fit.py"]})
    sweep.run("--set=trial.rank_variables=false")
    assert sweep.metrics("loss") == ["2.0"]
