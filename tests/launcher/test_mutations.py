"""Under PBT a trial's parameters, weights and optimizer always belong together."""

import h5py
import pytest
import torch
from support import choice, wait_until
from test_state import Objects, load, save

PBT = {"algorithm": "pbt", "mutate": ["lr"]}
FAMILIES = {"lr": {"uniform": [0.1, 0.9]}, "family": {"uniform": [0, 1]}}


@pytest.mark.parametrize("interval", [1, 3])
def test_a_member_that_reports_twice_an_epoch_gets_the_donors_weights(sweep, interval):
    source = """
        def train(trial):
            state = {"family": trial.params["family"]}
            for epoch in trial.epochs(state=state):
                for half in range(2):
                    trial.report(loss=trial.params["lr"], family=state["family"])
    """
    scheduler = {**PBT, "interval": interval}
    sweep.python(source, sweep={"trials": 4, "epochs": 12}, params=FAMILIES, scheduler=scheduler)
    sweep.run()
    assert sweep.metrics("family") == sweep.metrics("params_family")
    assert len(set(sweep.trials("family"))) < 4


@pytest.mark.parametrize("scheduler", [PBT, {"algorithm": "asha", "promote": True}])
def test_the_untrained_model_may_be_reported_before_the_loop(sweep, scheduler):
    source = """
        def train(trial):
            state = {"loss": 9.0}
            trial.report(loss=state["loss"])
            for epoch in trial.epochs(state=state):
                state["loss"] *= trial.params["lr"]
                trial.report(loss=state["loss"])
    """
    sweep.python(source, sweep={"trials": 4, "epochs": 4}, params=FAMILIES, scheduler=scheduler)
    sweep.run()
    assert "failed" not in sweep.trials("state")
    assert (sweep.best()["epochs"], sweep.best()["score"] < 9) == (4, True)


# Trial 0 ties for the best score in epoch 2, and in that epoch it is replaced.
BEST_THEN_REPLACED = """
    import pathlib, time
    LOSSES = [[0.5, 0.0, 0.7, 0.7], [0.0, 0.0, 0.6, 0.6]]
    def train(trial):
        state = {"loss": 1.0}
        for epoch in trial.epochs(state=state):
            state["loss"] = LOSSES[trial.id][epoch - 1]
            trial.report(loss=state["loss"])
            if (trial.id, epoch) == (0, 2) and not pathlib.Path("cut").exists():
                pathlib.Path("cut").touch()
                time.sleep(100 if trial.params["cut"] == "kill" else 0)
                raise RuntimeError
"""


@pytest.mark.parametrize("cut", ["kill", "failure"])
def test_the_best_weights_outlive_a_cut_between_a_copy_and_their_checkpoint(sweep, cut):
    sweep.python(
        BEST_THEN_REPLACED,
        sweep={"trials": 2, "epochs": 4, "score": "best"},
        trial={"retries": 1},
        params={**FAMILIES, "cut": cut},
        scheduler=PBT,
    )
    if cut == "kill":
        run = sweep.start()
        wait_until((sweep.folder / "cut").exists)
        sweep.await_records("copied")
        run.kill()
    sweep.run()
    assert sweep.best()["trial"] == 0
    with h5py.File(sweep.directory / sweep.best()["checkpoint"]) as file:
        assert file["state/loss"][()] == 0


def test_code_that_saves_after_its_report_keeps_its_best_weights(sweep):
    source = """
        LOSSES = [[0.5, 0.0, 0.7, 0.7], [0.0, 0.0, 0.6, 0.6]]
        def train(trial):
            for epoch in range(trial.resume_from and int(trial.resume_from.read_text()) or 0, 4):
                trial.report(loss=LOSSES[trial.id][epoch])
                if trial.should_checkpoint:
                    (path := trial.dir / str(epoch + 1)).write_text(str(epoch + 1))
                    trial.report(checkpoint=path)
    """
    keys = {"trials": 2, "epochs": 4, "score": "best"}
    sweep.python(source, sweep=keys, params=FAMILIES, scheduler=PBT).run()
    assert sweep.records("copied")[0][:2] == ["0", "1"]
    assert sweep.best()["checkpoint"] == "trials/0/2"


def test_several_metrics_spare_both_ends_and_derived_values_follow_a_mutation(sweep):
    source = """
        MODELS = {"small": (3, 1), "good": (1, 3), "poor": (4, 4), "middle": (2, 2)}
        def train(trial):
            for epoch in trial.epochs(state={"epochs": 0}):
                loss, size = MODELS[trial.params["kind"]]
                trial.report(loss=loss, size=size, ratio=trial.params["lr"] / trial.params["low"])
    """
    kinds = ["small", "good", "poor", "middle"]
    sweep.python(
        source,
        sweep={"metric": ["loss", "size"], "mode": ["min", "min"], "trials": 4, "epochs": 4},
        params={"kind": choice(*kinds), "lr": FAMILIES["lr"], "low": {"expr": "lr / 4"}},
        search={"algorithm": "random", "points": [{"kind": kind} for kind in kinds]},
        scheduler=PBT,
    ).run()
    assert sweep.trials("params_kind")[:2] == ["small", "good"]
    assert sweep.trials("params_kind")[2] in ("small", "good")
    assert set(sweep.metrics("ratio")) == {"4.0"}


def one_cycle(optimizer, rate, top):
    return torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, total_steps=20, base_momentum=top / 2, max_momentum=top
    )


def cyclic(optimizer, rate, top):
    return torch.optim.lr_scheduler.CyclicLR(
        optimizer, 0.01, rate, step_size_up=9, base_momentum=top / 2, max_momentum=top
    )


@pytest.mark.parametrize("schedule", [one_cycle, cyclic])
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
@pytest.mark.parametrize("mutated", [(0.1, 0.6), (0.3, 0.9)], ids=["momentum", "rate"])
def test_a_mutated_cycle_goes_on_at_the_step_reached(schedule, kind, mutated):
    def after(steps, values):
        optimizer = kind([torch.zeros(1, requires_grad=True)], 0.1)
        cycle = schedule(optimizer, *values)
        for _ in range(steps):
            optimizer.step()
            cycle.step()
        return {"cycle": cycle, "optimizer": optimizer}

    def in_force(objects):
        group = objects["optimizer"].param_groups[0]
        momentum = group["betas"][0] if "betas" in group else group["momentum"]
        return group["lr"], momentum, objects["cycle"].get_last_lr()[0]

    donor = after(0, (0.1, 0.9))
    given = Objects(donor)
    for _ in range(4):
        donor["optimizer"].step()
        donor["cycle"].step()
    copy = after(0, mutated)
    load(save(given), **copy)
    assert in_force(copy) == pytest.approx(in_force(after(4, mutated)))
