"""Lightning and Hugging Face's Trainer train their whole length, and are scored by what they leave."""

import json
import struct

import pytest
from support import SANITIZED, choice, full_only
from test_frameworks import assert_resumes_exactly, python
from test_lengths import curves

pytestmark = pytest.mark.skipif(SANITIZED, reason="slow, and the other files cover the launcher")

# In both, an epoch has four steps. The test set's label is 9.
LIGHTNING = """
    import hpsweep.lightning, lightning, torch
    class Module(lightning.LightningModule):
        def __init__(self, trial):
            super().__init__()
            self.trial, self.weight = trial, torch.nn.Parameter(torch.zeros(()))
        def training_step(self, labels):
            if self.global_step in self.trial.params.get("stops", ()):
                interrupt(self.trial, f"{self.trial.id}-{self.global_step}")
            return (self.weight - labels).square().mean()
        def validation_step(self, labels):
            loss = (self.weight - labels).square().mean()
            self.log_dict({"loss": loss, "label": labels.mean(), "done": float(self.global_step)})
        def test_step(self, labels):
            self.log_dict({"label": labels.mean(), "tested": 1.0})
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.trial.params["lr"])
    def train(trial):
        options = {"max_epochs": trial.max_epochs, **eval(f"dict({trial.params['options']})")}
        trainer = lightning.Trainer(
            logger=False, enable_checkpointing=False, enable_progress_bar=False, accelerator="cpu",
            devices=trial.world_size, callbacks=[hpsweep.lightning.Callback(trial)], **options)
        def data(label): return torch.utils.data.DataLoader(torch.full([4 * trial.world_size], label))
        module = Module(trial)
        trainer.validate(module, data(5.0), verbose=False)
        trainer.fit(module, data(5.0), data(5.0), ckpt_path=trial.resume_from)
        trainer.test(module, data(9.0), verbose=False)
        trainer.validate(module, data(9.0), verbose=False)
"""
TRAINER = """
    import hpsweep.transformers, torch, transformers
    class Model(torch.nn.Module):
        main_input_name = "x"
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))
        def forward(self, x, labels):
            return {"loss": (self.weight * x - labels).square().mean(), "logits": self.weight * x}
    def train(trial):
        class Interrupt(transformers.TrainerCallback):
            def on_step_begin(self, args, state, control, **given):
                if state.global_step in trial.params.get("stops", ()):
                    interrupt(trial, f"{trial.id}-{state.global_step}")
        def data(label): return [{"x": torch.ones(1), "labels": torch.full([1], label)}] * 8 * trial.world_size
        def measure(it):
            return {"label": float(it.label_ids.mean()), "done": trainer.state.global_step, "weight": model.weight.item()}
        options = {"num_train_epochs": trial.max_epochs or 99, "eval_strategy": "steps", **eval(f"dict({trial.params['options']})")}
        patience = options.pop("patience", None)
        arguments = transformers.TrainingArguments(
            trial.dir, use_cpu=True, learning_rate=trial.params["lr"], lr_scheduler_type="constant", optim="sgd",
            per_device_train_batch_size=2, report_to=[], disable_tqdm=True, **options)
        callbacks = [Interrupt(), hpsweep.transformers.Callback(trial)]
        callbacks += [transformers.EarlyStoppingCallback(patience)] if patience else []
        trainer = transformers.Trainer(
            model := Model(), arguments, train_dataset=data(5.0), eval_dataset=data(trial.params.get("label", 5.0)),
            compute_metrics=measure, callbacks=callbacks)
        trainer.evaluate()
        trainer.train(resume_from_checkpoint=trial.resume_from)
        trial.note(final=trainer.evaluate()["eval_loss"])
        trainer.evaluate(data(9.0))
        trainer.predict(data(9.0))
        return trial.params.get("returns")
"""
EVERY = {
    "lightning": "val_check_interval={}, check_val_every_n_epoch=None".format,
    "transformers": "eval_steps={}, eval_on_start=True".format,
}
IN_STEPS = {
    "lightning": "max_epochs=-1, max_steps={}".format,
    "transformers": "max_steps={}".format,
}


@pytest.fixture(params=EVERY)
def framework(request):
    if request.param == "transformers":
        request.getfixturevalue("frameworks")
    return request.param


def write(sweep, framework, options, /, **tables):
    source, metric = (LIGHTNING, "loss") if framework == "lightning" else (TRAINER, "eval_loss")
    tables["sweep"] = {"metric": metric, **tables.get("sweep", {})}
    tables["params"] = {"options": choice(*options), "lr": 0.05, **tables.get("params", {})}
    return python(sweep, source, **tables)


def name(framework, metric):
    return metric if framework == "lightning" else f"eval_{metric}"


def steps(sweep, framework):
    return curves(sweep, name(framework, "done"))


def test_the_whole_length_is_trained_whatever_the_interval(sweep, framework):
    every = EVERY[framework]
    too_long = "max_epochs=50" if framework == "lightning" else "num_train_epochs=50"
    options = [every(2), every(8), every(5), f"{every(5)}, {too_long}"]
    write(sweep, framework, options, sweep={"epochs": 3}).run()
    assert steps(sweep, framework) == [[2, 4, 6, 8, 10, 12], [8, 12], [5, 10, 12], [5, 10, 12]]
    assert {json.loads(it)[name(framework, "loss")] for it in sweep.trials("note_untrained")} == {
        25
    }
    assert set(sweep.trials(name(framework, "label"))) == {"5.0"}
    assert set(sweep.trials("final_" + name(framework, "label"))) == {"9.0"}
    assert set(sweep.trials("tested" if framework == "lightning" else "test_label")) > set()
    assert (sweep.directory / sweep.best()["checkpoint"]).exists()


@full_only
def test_lightning_validates_twice_an_epoch_or_every_second(sweep):
    options = [
        "val_check_interval=0.5",
        "check_val_every_n_epoch=2",
        "max_epochs=None, max_steps=7",
    ]
    write(sweep, "lightning", options, sweep={"epochs": 3}).run()
    assert steps(sweep, "lightning") == [[2, 4, 6, 8, 10, 12], [8, 12], [4, 7]]


@full_only
@pytest.mark.parametrize("head", [{"epochs": 2}, {}, {"progress": "step", "max_progress": 13}])
def test_a_length_in_steps_is_trained_and_resumed(sweep, framework, head):
    options = [f"{EVERY[framework](5)}, {IN_STEPS[framework](13)}"]
    write(sweep, framework, options, sweep=head, params={"stops": [6]})
    assert_resumes_exactly(sweep, name(framework, "loss"), "progress")
    assert steps(sweep, framework) == [[5, 10, 13]]


@full_only
def test_the_callback_supplies_the_progress_and_ends_the_training(sweep, framework):
    limits = {"global_step": 7, "epoch": 1.75, "tokens": 14}
    for progress in list(limits)[: 2 if framework == "lightning" else 3]:
        head = {"progress": progress, "max_progress": limits[progress]}
        write(sweep, framework, [EVERY[framework](5)], sweep=head).run("--fresh")
        assert steps(sweep, framework) == [[5, 7]]
        assert float(sweep.metrics("progress")[-1]) == limits[progress]
        assert sweep.trials("final_" + name(framework, "label")) == ["9.0"]


@full_only
@pytest.mark.parametrize(("promote", "ranks"), [(False, 1), (True, 1), (True, 2)])
def test_asha_compares_at_equal_training(sweep, framework, promote, ranks):
    """The best rate comes last, and has trained far less than the others at its first report."""
    every = EVERY[framework]
    points = [(every(4), 0.01), (every(4), 0.011), (every(4), 0.001), (every(1), 0.02)]
    search = {"algorithm": "random", "points": [{"options": a, "lr": b} for a, b in points]}
    tables = {
        "sweep": {"epochs": 3, "trials": 4},
        "search": search,
        "params": {"lr": {"uniform": [0.001, 0.1]}},
        "scheduler": {"algorithm": "asha", "reduction": 2, "promote": promote},
        "trial": {"ranks": ranks},
    }
    write(sweep, framework, [every(4), every(1)], **tables).run(ranks=ranks)
    assert steps(sweep, framework)[2:] == [[4], list(range(1, 13))]
    assert sweep.best()["params"]["lr"] == 0.02


@full_only
@pytest.mark.parametrize("is_in_steps", [False, True])
def test_a_pbt_copy_keeps_its_own_count(sweep, framework, is_in_steps):
    option = EVERY[framework](2) + (f", {IN_STEPS[framework](16)}" if is_in_steps else "")
    tables = {
        "sweep": {"epochs": 4, "trials": 4},
        "params": {"lr": {"loguniform": [1e-3, 1e-1]}},
        "scheduler": {"algorithm": "pbt"},
    }
    write(sweep, framework, [option], **tables).run()
    assert sweep.records("copied")
    assert steps(sweep, framework) == [list(range(2, 17, 2))] * 4


BEST = (
    'eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True, save_total_limit=1'
)


def kept_weight(sweep):
    """The one number in the file, which is little-endian and comes last."""
    file = sweep.directory / sweep.best()["checkpoint"] / "model.safetensors"
    return struct.unpack("<f", file.read_bytes()[-4:])[0]


@pytest.mark.parametrize(
    ("more", "stops", "ranks"), [("", [], 1), ("", [13], 1), (", patience=2", [], 1), ("", [], 2)]
)
def test_the_trainers_best_model_gives_the_score(sweep, frameworks, more, stops, ranks):
    """The weight grows by 0.2 in an epoch, so it is best after the second."""
    params = {"label": 0.41, "stops": stops}
    tables = {"sweep": {"epochs": 5}, "params": params, "trial": {"ranks": ranks}}
    write(sweep, "transformers", [BEST + more], **tables)
    for status in [75] * len(stops) + [0]:
        sweep.run(ranks=ranks, status=status)
    best, (trial,) = sweep.best(), sweep.trials()
    assert steps(sweep, "transformers") == [[4, 8, 12, 16, 20][: 4 if more else 5]]
    assert best["score"] == pytest.approx(float(trial["note_final"]))
    assert (best["metrics"]["eval_done"], best["metrics"]["eval_label"]) == (8, pytest.approx(0.41))
    assert kept_weight(sweep) == pytest.approx(best["metrics"]["eval_weight"])
    if not (more or stops or ranks > 1):
        sweep.run("--set=sweep.epochs=6", "--accept-changes")
        assert curves(sweep, "eval_weight")[0][-1] == pytest.approx(1.2, abs=1e-3)
        assert (sweep.best()["score"], kept_weight(sweep)) == (
            best["score"],
            pytest.approx(0.4, abs=1e-3),
        )


def test_what_the_function_returns_comes_before_the_trainers_best(sweep, frameworks):
    params = {"label": 0.41, "returns": 7.0}
    write(sweep, "transformers", [BEST], sweep={"epochs": 3}, params=params).run()
    assert sweep.best()["score"] == 7
