"""The examples for other frameworks, and exact resumes of Lightning and Hugging Face's Trainer."""

import signal
import statistics
import textwrap

import pytest
import tomllib
from support import HPSWEEP, ROOT, SANITIZED, choice, full_only, wait_until

EXAMPLES = ROOT / "examples" / "python"
pytestmark = pytest.mark.skipif(SANITIZED, reason="slow, and the other files cover the launcher")

# Calling interrupt() stops the sweep once for each name, and returns when the trial has heard.
INTERRUPT = f"""
import os, pathlib, subprocess, sys, time
sys.path.append({str(EXAMPLES)!r})
def interrupt(trial, name="once"):
    if trial.rank == 0 and "UNBROKEN" not in os.environ and not pathlib.Path(name).exists():
        pathlib.Path(name).touch()
        subprocess.run([{HPSWEEP!r}, "stop", "runs/sweep"])
        while not trial._must_checkpoint():
            time.sleep(0.01)
"""


def python(sweep, source, /, **tables):
    return sweep.python(INTERRUPT + textwrap.dedent(source), **tables)


def rows(sweep, *columns):
    return [[row[name] for name in ("trial", "epoch", *columns)] for row in sweep.metrics()]


def assert_resumes_exactly(sweep, *columns, ranks=0, stops=1):
    """Returns all that the interrupted runs said."""
    sweep.run(ranks=ranks, env={"UNBROKEN": "1"})
    unbroken = rows(sweep, *columns)
    sweep.directory.rename(sweep.folder / "unbroken")
    said = [sweep.run(ranks=ranks, status=status).err for status in [75] * stops + [0]]
    assert set(sweep.trials("error")) == {""}
    assert rows(sweep, *columns) == unbroken
    assert len(sweep.records("reported")) == len(unbroken)  # No epoch was trained twice.
    return "".join(said)


def run_example(sweep, name, tuned, ranks=1, env=None, **params):
    """Trial 0 is interrupted at its second report, and ASHA stops trial 1."""
    config = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
    metric = config["sweep"]["metric"]
    del config["sweep"]["trials"]
    config["params"].update(params, **tuned)
    config["trial"].update(python="train.py:train", ranks=ranks)
    config["trial"].setdefault("env", {}).update(env or {})
    source = f"""
        import {name}
        def train(trial):
            report, seen = trial._report, []
            def interrupting(numbers, *arguments, **more):
                seen.extend(numbers)
                if seen.count({metric!r}) == 2: interrupt(trial)
                report(numbers, *arguments, **more)
            trial._report = interrupting
            {name}.train(trial)
    """
    python(sweep, source, **config)
    said = assert_resumes_exactly(sweep, metric, ranks=ranks)
    assert "warning:" not in said
    assert sweep.trials("state") == ["completed", "stopped"]
    assert not any("Traceback" in path.read_text() for path in sweep.directory.glob("logs/*"))
    return [float(row[metric]) for row in sweep.metrics() if row["trial"] == "0"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_transformers_example(sweep, frameworks, ranks):
    losses = run_example(
        sweep, "with_transformers", {"lr": choice(0.01, 1e-5)}, ranks, width=32, samples=256
    )
    assert losses[-1] < losses[0] < 4.5
    assert (sweep.directory / sweep.best()["checkpoint"] / "model.safetensors").exists()
    assert not list(sweep.directory.glob("trials/*/checkpoint-*"))


def test_the_jax_example(sweep, frameworks):
    assert run_example(sweep, "with_jax", {"lr": choice(0.01, 1e-5)}, width=32)[-1] < 0.5


def test_the_scikit_learn_example(sweep, frameworks):
    tuned = {"gamma": choice(1e-3, 1e-1)}
    folds = run_example(sweep, "with_sklearn", tuned, env={"OMP_NUM_THREADS": "2"}, models=2)
    assert sweep.best()["score"] == pytest.approx(statistics.mean(folds))
    assert len(set(folds)) > 1 and min(folds) > 0.9


def test_the_xgboost_example(sweep, frameworks):
    assert run_example(sweep, "with_xgboost", {"lr": choice(0.3, 1e-3)}, depth=3)[-1] < 0.5


def test_the_mlflow_example(sweep, frameworks):
    sweep.leave_the_network()
    losses = run_example(sweep, "with_mlflow", {"lr": choice(0.01, 1e-5)}, width=32, samples=1000)
    logged = [
        path.read_text().split()[1::3]
        for path in sweep.directory.glob("mlruns/0/*/metrics/val_loss")
    ]
    assert len(logged) == 2
    assert list(map(float, max(logged, key=len))) == losses


def test_the_wandb_example(sweep, frameworks):
    sweep.leave_the_network()
    run_example(sweep, "with_wandb", {"lr": choice(0.01, 1e-5)}, width=32, samples=1000)
    runs = [
        path.parents[2].name for path in sweep.directory.glob("trials/*/wandb/offline-*/*.wandb")
    ]
    assert sorted(runs) == ["0", "0", "1"]


TRAINER = """
    import hpsweep, torch, transformers
    from with_transformers import samples
    def train(trial):
        class Interrupt(transformers.TrainerCallback):
            def on_step_begin(self, args, state, control, **given):
                if state.global_step in trial.params.get("stops", []): interrupt(trial, str(state.global_step))
        config = transformers.GPT2Config(vocab_size=128, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
        arguments = dict(
            output_dir="shared", num_train_epochs=trial.max_epochs, learning_rate=trial.params["lr"], use_cpu=True,
            eval_strategy="epoch", logging_strategy="epoch", report_to="none", disable_tqdm=True)
        trainer = transformers.Trainer(
            transformers.GPT2LMHeadModel(config),
            transformers.TrainingArguments(**{**arguments, **trial.params.get("arguments", {})}),
            train_dataset=samples(8, trial.params["samples"]), eval_dataset=samples(0, 8),
            callbacks=[Interrupt(), hpsweep.transformers.Callback(trial)])
        trainer.train(resume_from_checkpoint=trial.resume_from)
        trainer.evaluate()
        trainer.evaluate(samples(100, 8), metric_key_prefix="test")
"""


def test_the_trainer_resumes_within_an_epoch_beside_its_own_checkpoints(sweep, frameworks):
    arguments = {
        "num_train_epochs": 2, "eval_strategy": "steps", "eval_steps": 3, "save_steps": 3, "eval_on_start": True,
        "load_best_model_at_end": True, "save_total_limit": 1, "gradient_accumulation_steps": 2,
    }  # fmt: skip
    params = {"lr": 0.01, "samples": 96, "stops": [1, 5, 7], "arguments": choice(arguments)}
    python(sweep, TRAINER, sweep={"metric": "eval_loss", "epochs": 4}, params=params)
    assert "resumed" not in assert_resumes_exactly(sweep, "eval_loss", "test_loss", stops=3)
    assert sweep.trials("epochs") == ["4"] and sweep.metrics("test_loss")[-1]
    assert not list(sweep.folder.glob("shared/*"))


def test_the_trainer_takes_part_in_pbt(sweep, frameworks):
    params = {"lr": {"loguniform": [1e-5, 1e-2]}, "samples": 16}
    tables = {"sweep": {"metric": "eval_loss", "trials": 4, "epochs": 5}, "params": params}
    python(sweep, TRAINER, scheduler={"algorithm": "pbt"}, **tables).run()
    assert (sweep.trials("epochs"), sweep.trials("error")) == (["5"] * 4, [""] * 4)
    assert sweep.records("copied")
    # Each epoch has two steps, and the second one's rate is logged. It falls to 0 in ten steps.
    for row in sweep.metrics():
        left = 1 - (2 * int(row["epoch"]) - 1) / 10
        assert float(row["learning_rate"]) == pytest.approx(float(row["params_lr"]) * left)
    assert not list(sweep.directory.glob("trials/*/copy-*"))


LIGHTNING = """
    import random, hpsweep, lightning, numpy, torch
    class Noisy(torch.utils.data.Dataset):
        def __len__(self): return 12
        def __getitem__(self, index): return torch.rand(2) + index + random.random() + numpy.random.rand()
    class Module(lightning.LightningModule):
        def __init__(self, trial):
            super().__init__()
            self.trial = trial
            self.net = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Dropout(), torch.nn.Linear(4, 1))
        def training_step(self, batch):
            if self.trainer.fit_loop.total_batch_idx in self.trial.params["stops"]:
                interrupt(self.trial, str(self.trainer.fit_loop.total_batch_idx))
            return self.net(batch).square().mean()
        def validation_step(self, batch):
            self.log("loss", self.net(batch).mean(), sync_dist=True)
            self.log("flat", 1.0)
            self.log("rate", self.optimizers().param_groups[0]["lr"])
        def on_train_epoch_end(self):
            self.net[0].bias.data += torch.rand(())
        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), 0.1)
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
            return {"optimizer": optimizer, "lr_scheduler": plateau, "monitor": "flat"}
    def train(trial):
        options = {"devices": trial.local_world_size, "max_epochs": 3, **trial.params["trainer"]}
        trainer = lightning.Trainer(
            logger=False, enable_checkpointing=False, enable_progress_bar=False, accelerator="cpu",
            callbacks=[hpsweep.lightning.Callback(trial)], **options)
        loader = dict(trial.params["loader"], batch_size=2 // trainer.num_devices)
        if loader.pop("own", False): loader["generator"] = torch.Generator().manual_seed(1)
        shuffled = torch.utils.data.DataLoader(Noisy(), shuffle=True, **loader)
        trainer.fit(Module(trial), shuffled, torch.utils.data.DataLoader(Noisy(), 6), ckpt_path=trial.resume_from)
"""


def lightning(sweep, stops, trainer=None, loader=None, ranks=1):
    """An epoch has six batches, and `stops` counts them from 0."""
    params = {
        "stops": stops,
        "trainer": choice(trainer or {"min_epochs": 1}),
        "loader": choice(loader or {"own": False}),
    }
    return python(sweep, LIGHTNING, trial={"ranks": ranks}, params=params)


@pytest.mark.parametrize(
    ("stops", "trainer", "loader", "ranks"),
    [
        ([8], {"val_check_interval": 3}, {}, 1),
        pytest.param([1, 5, 7, 11], {}, {}, 1, marks=full_only),
        pytest.param([2, 5, 8], {"val_check_interval": 3}, {"num_workers": 1}, 2, marks=full_only),
        pytest.param([5, 8], {"max_epochs": -1, "max_steps": 9, "accumulate_grad_batches": 2}, {"own": True}, 1, marks=full_only),
        pytest.param([5, 11], {"reload_dataloaders_every_n_epochs": 2}, {}, 1, marks=full_only),
    ],
)  # fmt: skip
def test_lightning_resumes_to_the_same_bits(sweep, stops, trainer, loader, ranks):
    lightning(sweep, stops, trainer, loader, ranks)
    assert "resumed" not in assert_resumes_exactly(
        sweep, "loss", "rate", ranks=ranks, stops=len(stops)
    )
    assert float(sweep.metrics("rate")[-1]) == pytest.approx(0.05)
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()


@full_only
def test_lightning_says_that_persistent_workers_do_not_resume_exactly(sweep):
    lightning(sweep, [5], loader={"num_workers": 1, "persistent_workers": True})
    assert "persistent_workers=True" not in sweep.run(status=75).err
    assert sweep.run().err.count("persistent_workers=True") == 1


@full_only
def test_a_plain_loop_says_that_persistent_workers_do_not_resume_exactly(sweep):
    source = """
        import torch
        def train(trial):
            loader = torch.utils.data.DataLoader([1], num_workers=1, persistent_workers=True)
            for epoch in trial.epochs(state={}):
                interrupt(trial)
                trial.report(loss=sum(loader))
    """
    python(sweep, source, sweep={"epochs": 3}).run(status=75)
    assert sweep.run().err.count("persistent_workers=True") == 1


def test_a_dict_that_the_code_never_changes_is_warned_of(sweep):
    source = """
        import numpy
        def train(trial):
            stale, fresh = {"w": numpy.zeros(2)}, {"w": numpy.zeros(2)}
            w = stale["w"]
            for epoch in trial.epochs(stale=stale, fresh=fresh):
                w, fresh["w"] = w + 1, fresh["w"] + 1
                trial.report(loss=1)
    """
    said = sweep.python(source, sweep={"epochs": 2}).run().err
    assert "new value to stale[key]" in said and "fresh[key]" not in said


@full_only
def test_lightning_trains_on_several_devices_of_one_rank(sweep):
    lightning(sweep, [2, 5], {"devices": 2})
    assert_resumes_exactly(sweep, "loss", "rate", stops=2)
    on_one_rank = sweep.metrics("loss")
    lightning(sweep, [], ranks=2).run("--fresh", ranks=2)
    assert sweep.metrics("loss") == on_one_rank


@full_only
def test_trials_of_several_devices_run_side_by_side_and_fail_with_any_process(sweep):
    source = LIGHTNING.replace(
        "        options =", "        assert trial.id + trial.rank < 3\n        options ="
    )
    params = {
        "stops": [],
        "trainer": choice({"devices": 2}),
        "loader": choice({"own": False}),
        "x": choice(1, 2, 3),
    }
    run = python(sweep, source, params=params).run(ranks=2)
    assert sweep.trials("state") == ["completed", "completed", "failed"]
    assert "process for device 1 ended" in sweep.trials("error")[2]
    assert "AssertionError" in sweep.log(2)
    assert run.processes() == {}


@full_only
def test_lightning_saves_and_pauses_on_sigterm(sweep):
    source = (
        LIGHTNING
        + """
    def interrupt(trial, name):
        if not pathlib.Path(name).exists():
            pathlib.Path(name).touch()
            while not trial._must_checkpoint(): time.sleep(0.01)
    """
    )
    params = {"stops": [8], "trainer": choice({"devices": 1}), "loader": choice({"own": False})}
    run = python(sweep, source, params=params).start()
    wait_until((sweep.folder / "8").exists)
    run.signal_all(signal.SIGTERM)
    run.wait(75)
    sweep.run()
    assert sweep.trials("epochs") == ["3"] and len(sweep.records("reported")) == 3
