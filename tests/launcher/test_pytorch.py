"""Python trials with real PyTorch and Lightning, and the examples."""

import signal
import sys

import h5py
import pytest
import torch
from support import ROOT, SANITIZED, choice, full_only

sys.path.insert(0, str(ROOT / "python"))
import hpsweep

EXAMPLES = ROOT / "examples" / "python"
pytestmark = pytest.mark.skipif(SANITIZED, reason="slow, and the other files cover the launcher")


def cut_down(sweep, *more):
    cuts = ["params.samples=2000", "sweep.epochs=2", "sweep.trials=3", "params.width=32"]
    cuts += ["search.points=[{lr=0.01},{lr=1e-4},{lr=0.02}]", f"sweep.directory={sweep.directory}"]
    return [f"--set={cut}" for cut in (*cuts, *more)]


def assert_it_learned_and_stopped_the_worst(sweep):
    assert sweep.trials("state")[:2] == ["completed", "stopped"]
    assert sweep.trials("error") == [""] * 3
    assert sweep.best()["metrics"]["val_accuracy"] > 0.65


@pytest.mark.parametrize("name", ["plain", "unchanged"])
def test_the_examples_of_one_rank(sweep, fashion, name):
    sweep.command(EXAMPLES / f"{name}.toml", *cut_down(sweep))
    assert_it_learned_and_stopped_the_worst(sweep)


@pytest.mark.parametrize(
    ("name", "flags", "ranks"),
    [
        ("ddp", "-N2 -n2", 2),
        ("with_lightning", "-N2 -n2", 2),
        pytest.param("with_lightning", "-n1", 1, marks=full_only),
    ],
)
def test_the_examples_under_slurm(sweep, fashion, cluster, name, flags, ranks):
    sweep.config = EXAMPLES / f"{name}.toml"
    run = cluster.srun(sweep, flags, *cut_down(sweep, f"trial.ranks={ranks}")).wait()
    assert_it_learned_and_stopped_the_worst(sweep)
    assert "differs between" not in run.err
    assert len(sweep.records("reported")) == sum(map(int, sweep.trials("epochs")))
    path = sweep.directory / sweep.best()["checkpoint"]
    if name == "ddp":
        assert list(hpsweep.load_checkpoint(path)["model"]) == [
            "0.weight",
            "0.bias",
            "2.weight",
            "2.bias",
        ]
    else:
        assert torch.load(path)["epoch"] == 1


def test_a_function_runs_without_the_launcher(capsys):
    trial = hpsweep.Trial(params={"lr": 0.1}, epochs=2)
    for epoch in trial.epochs(model=torch.nn.Linear(1, 1)):
        trial.report(loss=torch.tensor(trial.params["lr"] * epoch))
    assert capsys.readouterr().out == "report: loss=0.1\nreport: loss=0.2\n"


def test_an_interrupted_trial_ends_with_the_same_bits(sweep):
    source = """
        import collections, time, numpy, torch
        class Odd:
            state = {"a/b": [1, 2.5, None, "x"], 1: (True, b"\\0"), "": {2**70}, "list": [1, 2],
                     "array": numpy.arange(3, dtype=">u2"), "complex": torch.tensor([1j]),
                     "empty": torch.empty(0, 2), "type": torch.float16}
            def state_dict(self): return self.state
            def load_state_dict(self, state): self.state = state
        def train(trial):
            model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout())
            model.register_buffer("short", torch.tensor([1.5, 3e30], dtype=torch.bfloat16))
            optimizer = torch.optim.Adam(model.parameters(), 0.1)
            decay = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 15])
            scaler = torch.amp.GradScaler("cpu", growth_interval=3)
            for _ in trial.epochs(model=model, optimizer=optimizer, decay=decay, scaler=scaler, odd=Odd()):
                loss = model(torch.randn(5, 4)).square().mean()
                scaler.scale(loss).backward(), scaler.step(optimizer), scaler.update(), decay.step()
                optimizer.zero_grad()
                time.sleep(0.03)
                trial.report(loss=loss, scale=scaler.get_scale())
    """
    sweep.python(source, sweep={"epochs": 20}).run()
    quiet = hpsweep.load_checkpoint(sweep.directory / sweep.best()["checkpoint"])
    rows = (sweep.metrics("loss"), sweep.metrics("scale"))
    sweep.directory.rename(sweep.folder / "quiet")
    run = sweep.start()
    sweep.await_records("reported", 2)
    run.signal_all(signal.SIGUSR1)
    run.wait(75)
    sweep.run()
    assert (sweep.metrics("loss"), sweep.metrics("scale")) == rows
    path = sweep.directory / sweep.best()["checkpoint"]
    resumed = hpsweep.load_checkpoint(path)
    torch.testing.assert_close(resumed["model"], quiet["model"], rtol=0, atol=0)
    assert resumed["model"]["short"].dtype == torch.bfloat16
    odd = resumed["odd"]
    assert (odd["a/b"], odd[1], odd[""], odd["list"]) == (
        [1, 2.5, None, "x"],
        (True, b"\0"),
        {2**70},
        [1, 2],
    )
    assert (odd["array"].tolist(), odd["complex"].item(), odd["empty"].shape) == (
        [0, 1, 2],
        1j,
        (0, 2),
    )
    with h5py.File(path) as file:
        assert file["model/short"][0] == 1.5
        assert file["model/0.weight"][()].tolist() == quiet["model"]["0.weight"].tolist()
        assert file["optimizer/state/0/exp_avg"].shape == (8, 4)


def test_a_failure_in_a_collective_names_its_cause_and_leaves_no_worker(sweep):
    source = """
        import torch, torch.distributed as dist
        kept = []
        def train(trial):
            dist.init_process_group("gloo")
            kept.append(torch.utils.data.DataLoader([1], num_workers=1, persistent_workers=True))
            list(kept[-1])
            if trial.id == 0 and trial.rank == 1:
                __import__("os").abort()
            dist.barrier()
            return 1
    """
    run = sweep.python(source, trial={"ranks": 2}, params={"x": choice(1, 2)}).run(ranks=2)
    assert sweep.trials("state") == ["failed", "completed"]
    assert sweep.trials("error")[0].startswith("rank 1 on ")
    assert "SIGABRT" in sweep.trials("error")[0]
    assert run.processes() == {}


LIGHTNING = """
    import time, hpsweep, lightning, torch
    class Module(lightning.LightningModule):
        def __init__(self, trial):
            super().__init__()
            self.trial, self.weight = trial, torch.nn.Parameter(torch.zeros(1))
        def training_step(self, batch):
            time.sleep(self.trial.params["seconds"])
            return -self.weight.sum()
        def validation_step(self, batch):
            self.log("loss", self.trial.params["lr"] + self.global_rank)
            self.log("weight", self.weight.item())
            self.log("rate", self.optimizers().param_groups[0]["lr"])
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.trial.params["lr"])
    def train(trial):
        trainer = lightning.Trainer(
            max_epochs=trial.max_epochs, devices=trial.local_world_size, logger=False,
            callbacks=[hpsweep.lightning.Callback(trial)], enable_checkpointing=False)
        load = lambda count: torch.utils.data.DataLoader(range(count * trial.world_size))
        trainer.fit(Module(trial), load(trial.params["steps"]), load(1), ckpt_path=trial.resume_from)
"""


@full_only
def test_lightning_is_paused_within_an_epoch_and_averages_an_unreduced_metric(sweep):
    params = {"lr": 1.0, "seconds": 0.03, "steps": 60}
    sweep.python(LIGHTNING, sweep={"epochs": 2}, trial={"ranks": 2}, params=params)
    run = sweep.start(ranks=2)
    sweep.await_records("reported")
    run.signal_ranks(signal.SIGUSR1)
    run.wait(75)
    assert (sweep.trials("epochs"), sweep.metrics("loss")) == (["1"], ["1.5"])
    sweep.run(ranks=2)
    assert sweep.metrics("weight") == ["60.0", "120.0"]
    assert len(sweep.records("reported")) == 2


def test_after_a_copy_the_optimizer_and_its_scheduler_use_the_new_values(sweep):
    source = """
        import torch
        def train(trial):
            model = torch.nn.Linear(1, 1, bias=False).double()
            torch.nn.init.zeros_(model.weight)
            optimizer = torch.optim.SGD(model.parameters(), trial.params["lr"], weight_decay=trial.params["decay"])
            halving = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda steps: 0.5**steps)
            for _ in trial.epochs(model=model, optimizer=optimizer, halving=halving):
                before = model.weight.item()
                model.weight.grad = -1 - trial.params["decay"] * model.weight.detach()
                optimizer.step()
                trial.report(loss=-model.weight.item(), base=(model.weight.item() - before) * 2**halving.last_epoch)
                halving.step()
    """
    params = {"lr": {"uniform": [0.1, 10]}, "decay": {"uniform": [0.1, 1]}}
    sweep.python(
        source, sweep={"trials": 4, "epochs": 6}, params=params, scheduler={"algorithm": "pbt"}
    )
    sweep.run()
    rates = list(map(float, sweep.metrics("params_lr")))
    assert list(map(float, sweep.metrics("base"))) == pytest.approx(rates)
    assert len(set(rates)) > 5


def test_lightning_takes_part_in_pbt(sweep):
    params = {"lr": {"uniform": [0.1, 10]}, "seconds": 0, "steps": 2}
    sweep.python(
        LIGHTNING, sweep={"trials": 3, "epochs": 4}, params=params, scheduler={"algorithm": "pbt"}
    )
    sweep.run()
    assert sweep.trials("epochs") == ["4"] * 3
    rates = list(map(float, sweep.metrics("params_lr")))
    assert list(map(float, sweep.metrics("rate"))) == pytest.approx(rates, rel=1e-5)
    assert len(set(rates)) > 3
