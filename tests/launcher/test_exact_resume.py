"""A resume does not change the training, whatever the loop does to its objects."""

import copy
import gc
import re
import types

import h5py
import pytest
import torch
from memory_checkpoint import Trial, reader, whole_states
from support import SANITIZED
from torch import nn
from torch.optim import SGD, Adam, lr_scheduler

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="no C++ runs here"),
    pytest.mark.filterwarnings("ignore"),
]
EPOCHS = 5
EXACT = []


@pytest.fixture(autouse=True, scope="module")
def frozen_imports():
    """As in a forked trial. The search for schedulers then passes over PyTorch's own objects."""
    SGD(network().parameters())  # It imports much more.
    gc.freeze()
    yield
    gc.unfreeze()


def exact(train):
    EXACT.append(train)
    return train


def network(*middle):
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Linear(4, 1))


def backward(trial, model):
    loss = (model(torch.randn(5, 3).to(next(model.parameters()).dtype)) - 2).square().mean()
    loss.backward()
    trial.reports.append(loss.item())


def step(trial, model, optimizer):
    for _ in range(2):
        optimizer.zero_grad()
        backward(trial, model)
        optimizer.step()


def resumed(train, earlier, last=EPOCHS, **params):
    return Trial(last, reader([earlier.saved]), earlier.last, **params).run(train)


@exact
def freezing(trial):
    model = network()
    model[0].requires_grad_(False)
    optimizer = Adam(model.parameters(), 0.1)
    for epoch in trial.epochs(model=model, optimizer=optimizer):
        if epoch == 2:
            model[0].requires_grad_(True)
        if epoch == 3:
            model[1].bias.requires_grad = False
        step(trial, model, optimizer)


@exact
def groups_that_are_added_reordered_and_removed(trial):
    model = network(nn.Linear(4, 4))
    optimizer = Adam(model[2].parameters(), 0.1)
    for epoch in trial.epochs(optimizer=optimizer, model=model):
        if epoch < 3:
            optimizer.add_param_group({"params": model[2 - epoch].parameters(), "lr": epoch / 50})
        if epoch == 3:
            optimizer.param_groups.reverse()
        if epoch == 4:
            for weight in optimizer.param_groups.pop()["params"]:
                del optimizer.state[weight]
        step(trial, model, optimizer)


@exact
def a_scheduler_that_grows_with_the_groups(trial):
    model = network()
    optimizer = SGD(model[1].parameters(), trial.params.get("lr", 0.1), weight_decay=0.01)
    decay = lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)
    for epoch in trial.epochs(model=model, optimizer=optimizer, decay=decay):
        if epoch == 2:
            rate = decay.base_lrs[0] / 4
            options = {"lr": rate / 2, "initial_lr": rate, "weight_decay": 0}
            optimizer.add_param_group({"params": model[0].parameters(), **options})
            decay.base_lrs.append(rate)
            decay.lr_lambdas.append(decay.lr_lambdas[0])
        step(trial, model, optimizer)
        decay.step()
    return [group[key] for group in optimizer.param_groups for key in ("lr", "weight_decay")]


class Master(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            state = self.state[weight]
            assert state.setdefault("mode", "plain") == "plain"
            state["count"] = state.get("count", torch.tensor(255)) + 1
            exact = state.setdefault("exact", {"copy": weight.float()})["copy"]
            weight.copy_(exact.sub_(weight.grad.float() / state["count"]))


@exact
def master_weights_in_the_state(trial):
    model = network().bfloat16()
    optimizer = Master(model.parameters(), {})
    for _ in trial.epochs(model=model, optimizer=optimizer):
        step(trial, model, optimizer)
        trial.reports.append(optimizer.state[model[0].bias]["exact"]["copy"].tolist())


@exact
def master_weights_that_only_the_optimizer_has(trial):
    model = network().bfloat16()
    masters = [it.detach().float().requires_grad_() for it in model.parameters()]
    optimizer = Adam(masters, 0.01)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        model.zero_grad()
        backward(trial, model)
        for weight, master in zip(model.parameters(), masters):
            master.grad = weight.grad.float()
        optimizer.step()
        for weight, master in zip(model.parameters(), masters):
            weight.data.copy_(master)


class Bundle:
    def __init__(self, model, optimizer):
        self.model, self.optimizer = model, optimizer

    def state_dict(self):
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state):
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])


@exact
def objects_inside_another(trial):
    model = network().bfloat16()
    bundle = Bundle(model, Master(model.parameters(), {}))
    for epoch in trial.epochs(bundle=bundle):
        step(trial, model, bundle.optimizer)
        model.train(epoch < 2)
        trial.reports.append(bundle.optimizer.state[model[0].bias]["exact"]["copy"].tolist())
    assert not any("followed" in key or "weights" in key for key in trial.saved)


class Drifting(nn.Module):
    def __init__(self, scale=1.0):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4), persistent=False)
        self.register_buffer("scale", torch.tensor(scale), persistent=False)
        self.register_buffer("seen", torch.zeros(0))
        self.temperature, self.previous = 1.0, None

    def forward(self, x):
        self.mean.data.add_(x.detach().mean(0) / 9)
        self.seen = torch.cat([self.seen, x.detach()[0, :1]])
        self.temperature *= 0.9
        carried = 0 if self.previous is None else self.previous
        self.previous = x.detach()
        return (x - self.mean + carried / 9 + self.seen.mean()) * self.temperature * self.scale


@exact
def modes_attributes_and_buffers(trial):
    model = network(nn.BatchNorm1d(4), nn.Dropout(0.1), Drifting(trial.params.get("scale", 1.0)))
    optimizer = SGD(model.parameters(), 0.05)
    for epoch in trial.epochs(model=model, optimizer=optimizer):
        if epoch == 2:
            model[1].eval()
            model[2].p = 0.5
        if epoch == 3:
            model.double()
        step(trial, model, optimizer)
    return model[3].scale.item()


class Recurrent(nn.Module):
    """It carries its state over, and builds a table and a function at its first call."""

    def __init__(self):
        super().__init__()
        self.cell, self.state, self.scaling = nn.LSTM(4, 4), None, Scaling()

    def forward(self, x):
        if not hasattr(self, "table"):
            self.register_buffer("table", torch.randn(4), persistent=False)
        x, state = self.cell(x + self.table, self.state)
        self.state = tuple(it.detach() for it in state)
        return self.scaling(x)


class Scaling(nn.Module):
    is_built = False

    def forward(self, x):
        if not self.is_built:
            self.is_built, self.function = True, lambda it: 2 * it
        return self.function(x)


@exact
def layers_that_build_and_carry_things(trial):
    normed = nn.utils.weight_norm(nn.Linear(4, 4)), nn.utils.spectral_norm(nn.Linear(4, 4))
    model = network(Recurrent(), *normed)
    optimizer = SGD(model.parameters(), 0.05)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        step(trial, model, optimizer)
        with torch.no_grad():
            model(torch.ones(5, 3))


@exact
def a_model_that_is_scripted(trial):
    model = network(torch.jit.script(nn.BatchNorm1d(4)))
    optimizer = SGD(model.parameters(), 0.05)
    epochs = trial.epochs(model=model, optimizer=optimizer)
    model = torch.jit.script(model)
    for _ in epochs:
        step(trial, model, optimizer)


def accumulating(zeroes):
    def train(trial):
        model, count = network(), {"batches": 0}
        optimizer = Adam(model.parameters(), 0.1)
        for _ in trial.epochs(model=model, optimizer=optimizer, count=count):
            for _ in range(4):
                if count["batches"] % 3 == 0 and zeroes in ("before", "in place"):
                    optimizer.zero_grad(set_to_none=zeroes == "before")
                backward(trial, model)
                count["batches"] += 1
                if count["batches"] % 3 == 0:
                    optimizer.step()
                    if zeroes == "after":
                        model.zero_grad()

    train.__name__ = f"accumulating_and_zeroing_{zeroes}"
    return train


EXACT += map(accumulating, ["before", "after", "in place", "never"])


@exact
def tied_weights(trial):
    model = network(nn.Linear(4, 4), nn.Linear(4, 4))
    model[2].weight = model[1].weight
    optimizer = Adam(model.parameters(), 0.1)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        step(trial, model, optimizer)


@exact
def a_model_and_an_optimizer_that_are_rebound(trial):
    net = best = network()
    optimizer = Adam(net.parameters(), 0.1)
    for epoch in trial.epochs(model=net, optimizer=optimizer):
        if epoch in (1, 3):
            net = copy.deepcopy(net)
            optimizer = Adam(net[epoch // 2].parameters(), 0.1 / epoch)
        step(trial, net, optimizer)
        best = network(nn.ReLU())
    return net, best


@exact
def an_attribute_and_a_dict_that_are_rebound(trial):
    run, state = types.SimpleNamespace(net=network()), {"total": torch.zeros(1)}
    objects = {"state": state}
    for _ in trial.epochs(nets=[run.net], **objects):
        run.net = copy.deepcopy(run.net)
        run.net[0].bias.data += 1
        state = {"total": state["total"] + run.net(torch.ones(3)).detach()}
        trial.reports.append(state["total"].item())


@exact
def a_model_that_is_wrapped(trial):
    model = network()
    optimizer = Adam(model.parameters(), 0.1)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        model = nn.DataParallel(model)
        step(trial, model, optimizer)


class Noam:
    def __init__(self, optimizer):
        self.optimizer, self.count = optimizer, 0

    def step(self):
        self.count += 1
        self.optimizer.param_groups[0]["weight_decay"] = 1 / self.count


def hidden_schedule(optimizer):
    stages = [lr_scheduler.LinearLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.5)]
    return lr_scheduler.SequentialLR(optimizer, stages, [3]).step


@exact
def schedulers_and_an_optimizer_that_were_not_passed(trial):
    model = network()
    optimizer = Adam(model.parameters(), 0.1)
    decay, noam = hidden_schedule(optimizer), Noam(optimizer)
    plateau = lr_scheduler.ReduceLROnPlateau(optimizer, patience=2)
    for _ in trial.epochs(model=model):
        step(trial, model, optimizer)
        decay(), noam.step(), plateau.step(1.0)


@exact
def a_scheduler_for_each_epoch(trial):
    model = network()
    optimizer = SGD(model.parameters(), 0.1)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        decay = lr_scheduler.ExponentialLR(optimizer, 0.9)
        step(trial, model, optimizer)
        decay.step()


@pytest.mark.parametrize("train", EXACT, ids=lambda it: it.__name__)
def test_a_resume_after_any_epochs_computes_the_same_bits(train):
    whole = Trial(EPOCHS).run(train)
    assert whole.warnings == []
    chained = Trial(1).run(train)
    reports = list(chained.reports)
    for pause in range(1, EPOCHS):
        first = Trial(pause).run(train)
        assert first.reports + resumed(train, first).reports == whole.reports, pause
        chained = resumed(train, chained, pause + 1)
        reports += chained.reports
    assert (reports, chained.warnings) == (whole.reports, [])


def test_the_checkpoint_has_the_model_that_was_bound_last():
    trial = Trial(3).run(a_model_and_an_optimizer_that_are_rebound)
    states = whole_states([trial.saved])
    assert list(states) == ["model", "optimizer"]
    torch.testing.assert_close(states["model"], trial.result[0].state_dict(), rtol=0, atol=0)


def test_the_gradients_of_a_finished_step_take_no_room():
    for last in 1, 2:
        assert [key for key in Trial(last).run(tied_weights).saved if "gradients" in key] == []


def test_a_model_is_read_into_its_own_memory():
    log, first = [], Trial(1).run(tied_weights)
    Trial(1, reader([first.saved], log=log), 1).run(tied_weights)
    assert {is_direct for key, _, is_direct in log if key.startswith("model/")} == {True}


def test_a_mutation_reaches_added_groups_and_buffers_that_never_changed():
    train = a_scheduler_that_grows_with_the_groups
    copied = resumed(train, Trial(3).run(train), lr=0.04)
    assert copied.result == pytest.approx(Trial(EPOCHS, lr=0.04).run(train).result)
    train = modes_attributes_and_buffers
    assert resumed(train, Trial(2).run(train), scale=0.5).result == 0.5


def another_optimizer(trial):
    model = network()
    optimizer = Adam(model.parameters())
    for epoch in trial.epochs(model=model, optimizer=optimizer):
        if epoch == trial.params["at"]:
            optimizer = SGD(model.parameters(), 0.1)


def another_architecture(trial):
    objects = {"model": network(nn.ReLU())}
    for epoch in trial.epochs(objects=objects):
        if epoch == trial.params["at"]:
            objects["model"] = network(nn.Tanh())


def a_copy_that_the_optimizer_does_not_train(trial):
    model = network()
    optimizer = Adam(model.parameters())
    for epoch in trial.epochs(model=model, optimizer=optimizer):
        if epoch == trial.params["at"]:
            model = copy.deepcopy(model)


def another_schedule(trial):
    optimizer = Adam(network().parameters())
    decay = lr_scheduler.LambdaLR(optimizer, lambda _: 1)
    for epoch in trial.epochs(optimizer=optimizer):
        if epoch == trial.params["at"]:
            decay = lr_scheduler.LambdaLR(optimizer, lambda _: 0.5)
        decay.step()


def another_layer_without_weights(trial):
    model = network(nn.Identity())
    for epoch in trial.epochs(model=model):
        if epoch == trial.params["at"]:
            model[1] = nn.Sigmoid()


def a_further_layer_without_weights(trial):
    model = network()
    for epoch in trial.epochs(model=model):
        if epoch == trial.params["at"]:
            model.append(nn.Sigmoid())


def a_late_tie(trial):
    model = network(nn.Linear(4, 4), nn.Linear(4, 4))
    for epoch in trial.epochs(model=model):
        if epoch == trial.params["at"]:
            model[2].weight = model[1].weight


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (another_optimizer, "optimizer was replaced by a differently built SGD"),
        (another_architecture, r"objects\['model'\] was replaced"),
        (a_copy_that_the_optimizer_does_not_train, "optimizer has parameters that are in nothing"),
        (another_schedule, r"decay \(followed\) has got a new function"),
        (another_layer_without_weights, "model.1 has got other layers"),
        (a_further_layer_without_weights, "model has got other layers"),
        (a_late_tie, "model.2.weight was tied"),
    ],
)
def test_what_no_resume_could_repeat_is_refused_in_the_first_epoch_or_at_the_resume(train, cause):
    with pytest.raises(TypeError, match=cause):
        Trial(1, at=1).run(train)
    later = Trial(3, at=2).run(train)
    (warning,) = later.warnings + later.objects.new_warnings()
    assert re.search(f"could not resume, since {cause}", warning)
    with pytest.raises(ValueError, match=cause):
        resumed(train, later, at=2)


def test_a_scheduler_that_the_loop_makes_once_is_not_lost_in_silence():
    def train(trial):
        optimizer, decay = Adam(network().parameters()), None
        for epoch in trial.epochs(optimizer=optimizer, decay=decay):
            if epoch == 2:
                decay = lr_scheduler.StepLR(optimizer, 2)
            if decay:
                decay.step()

    (warning,) = resumed(train, Trial(2).run(train)).warnings
    assert "has not made it again" in warning
    with pytest.raises(ValueError, match="the scheduler decay was made in the loop"):
        resumed(train, Trial(3).run(train))


@pytest.mark.parametrize("first", [0, torch.zeros(1)])
def test_a_value_that_only_a_variable_has_is_refused(first):
    def train(trial):
        total = first
        for _ in trial.epochs(state={"sum": total}):
            total = total + 1

    with pytest.raises(TypeError, match=r"to total, which epochs\(\) was given as state\['sum'\]"):
        Trial(1).run(train)


def test_the_launcher_saves_what_was_bound_before_a_break_and_passes_warnings_on(sweep):
    source = """
        class Box:
            def __init__(self, weight): self.weight = weight
            def state_dict(self): return {"weight": self.weight}
            def load_state_dict(self, state): self.weight = state["weight"]
        class Other(Box): pass
        def train(trial):
            model = Box(0)
            for epoch in trial.epochs(model=model):
                model = (Box if epoch == 1 else Other)(model.weight + 1)
                trial.report(loss=-model.weight)
                if epoch == 3:
                    break
            model = Box(-1)
    """
    run = sweep.python(source, sweep={"epochs": 5}).run()
    assert (
        run.err.count("could not resume, since model was replaced by a differently built Other")
        == 1
    )
    with h5py.File(sweep.directory / sweep.best()["checkpoint"]) as file:
        assert file["model/weight"][()] == 3
