"""graphed_cases.py GPUS: trains twins, one by hpsweep.torch.graphed and one eagerly, and compares.

With no GPU the graphs are RecordedGraphs. One process runs all cases, as PyTorch is slow to import.
"""

import copy
import json
import random
import sys
import warnings

import hpsweep.torch
import torch
from hpsweep._frameworks import capturable, cuda_graphs
from torch import nn, optim
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = "cuda" if int(sys.argv[1]) else "cpu"
cases = []


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.snapshots = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("called a synchronizing operation")
        for tensor in tensors_in((args, kwargs)):
            self.snapshots.append((tensor.untyped_storage(), tensor.untyped_storage().clone()))
        result = operation(*args, **kwargs or {})
        if operation.namespace == "aten":
            self.calls.append((operation, args, kwargs or {}, result))
        return result


class RecordedGraphs(list):
    """A TEST DOUBLE of CUDA graphs. As a real capture does, it records PyTorch's kernels with their
    plain numbers as constants, leaves every tensor as it was, and refuses item()."""

    seed = staticmethod(torch.initial_seed)

    def warm_up(self, work):
        return work()

    def capture(self, work):
        recorder = Recorder()
        try:
            with recorder:
                result = work()
        finally:
            for storage, earlier in reversed(recorder.snapshots):
                storage.copy_(earlier)
        self.append(recorder.calls)
        return len(self) - 1, result

    @torch.no_grad()
    def replay(self, graph):
        for operation, args, kwargs, result in self[graph]:
            for held, now in zip(tensors_in(result), tensors_in(operation(*args, **kwargs))):
                if held.untyped_storage().data_ptr() != now.untyped_storage().data_ptr():
                    held.data.copy_(now)


class Learner:
    def __init__(self, make_optimizer, inside, dropout):
        torch.manual_seed(0)
        layers = nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(dropout)
        self.model = nn.Sequential(*layers, nn.Linear(8, 3)).to(DEVICE)
        self.optimizer = make_optimizer(self.model.parameters())
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 5, 0.5)
        self.inside, self.calls = inside, 0

    def step(self, inputs, labels, scale=1.0):
        self.calls += 1
        self.optimizer.zero_grad()
        loss = scale * nn.functional.cross_entropy(self.model(inputs), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimizer.step()
        return {"loss": loss, "more": self.inside and self.inside(self, loss)}


def adam(weights):
    return optim.Adam(weights, 0.01)


def check(name, make_optimizer=adam, *, calls=None, reason=None, steps=20, **quirks):
    """`calls` is how often the step may run as Python, and `reason` is in the one warning."""
    seen = []
    for replays in (False, True):
        learner = Learner(make_optimizer, quirks.get("inside"), quirks.get("dropout", 0))
        step = hpsweep.torch.graphed(learner.step, learner.optimizer) if replays else learner.step
        dice, results = torch.Generator().manual_seed(1), []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for i in range(steps):
                size = quirks.get("size", lambda i: 16)(i)
                inputs = torch.randn(size, 6, generator=dice).to(DEVICE)
                more = quirks.get("between", lambda *_: None)(learner, i) or {}
                results.append(step(inputs, inputs[:, :3].argmax(1), **more)["loss"])
                results.append(learner.model[0].weight.grad.clone())
                learner.schedule.step()
        state = learner.optimizer.state_dict()
        seen.append((results, learner.model.state_dict(), state["state"]))
        groups = [repr(group) for group in state["param_groups"]]
        if not replays:
            eager_groups = groups
    torch.testing.assert_close(*seen, atol=1e-4, rtol=1e-3, check_device=False, msg=name.__add__)
    assert groups == eager_groups, name
    said = [str(it.message) for it in caught]
    assert len(said) == bool(reason) and all(reason in text for text in said), (name, said)
    assert calls is None or learner.calls <= calls, (name, learner.calls)
    cases.append(name)


def at(when, action):
    return lambda learner, i: (i == when and action(learner), None)[1]


def reload(learner):
    learner.optimizer.load_state_dict(copy.deepcopy(learner.optimizer.state_dict()))


def check_validation():
    model, calls = Learner(adam, None, 0).model, []
    scores = hpsweep.torch.graphed(torch.no_grad()(lambda x: calls.append(1) or model(x)))
    model.eval()
    for _ in range(12):
        inputs = torch.randn(4, 6, device=DEVICE)
        model[0].weight.data.mul_(1.1)
        torch.testing.assert_close(scores(inputs), model(inputs))
    assert len(calls) == 5
    cases.append("validation")


def main():
    if DEVICE == "cpu":
        check("with no GPU it is called as it is", calls=20)
        cuda_graphs.graphs_for = lambda device: RecordedGraphs()
        for kind in capturable.KNOWN:
            sys.modules[kind.__module__]._get_capturable_supported_devices = lambda **_: ["cpu"]
    for kind in capturable.KNOWN:
        check(kind.__name__, lambda weights, kind=kind: kind(weights, 0.01), calls=6)
    # On a GPU, the default eager kernels add Nesterov's term to the gradients that are compared.
    nesterov = {"nesterov": True, "foreach": False}
    check("momentum", lambda weights: optim.SGD(weights, 0.1, 0.9, **nesterov), calls=6)
    check("amsgrad", lambda weights: optim.Adam(weights, 0.01, amsgrad=True), calls=6)
    rate = {"lr": torch.tensor(0.01, device=DEVICE), "fused": True}
    check(
        "a tensor for a rate", lambda weights: optim.Adam(weights, **copy.deepcopy(rate)), calls=6
    )
    check("short batches", size=lambda i: 5 if i % 4 == 3 else 16, steps=32, calls=10)
    check("a plain argument", between=lambda _, i: {"scale": 1 + i // 10}, calls=10)
    check("eval", between=at(10, lambda it: it.model[1].eval()), calls=10)
    check("frozen", between=at(10, lambda it: it.model[4].requires_grad_(False)), calls=10)
    check("a new state", between=at(10, reload), calls=11)
    check("a new seed", between=at(10, lambda _: torch.manual_seed(5)), calls=10)
    decay = at(10, lambda it: it.optimizer.param_groups[0].update(weight_decay=0.1))
    check("a new option", between=decay, calls=10)
    check_validation()

    check("item", inside=lambda _, loss: (loss.item(), None)[1], reason="cannot wait")
    check("a number returned", inside=lambda *_: 1.5, reason="must return tensors")
    check("scheduler", inside=lambda it, _: it.schedule.step(), reason="step the scheduler")
    check("random", inside=lambda *_: (random.random(), None)[1], reason="random numbers")
    check("two steps", inside=lambda it, _: it.optimizer.step(), reason="one step of the optimizer")
    check("Adagrad", lambda weights: optim.Adagrad(weights), reason="none of Adam")
    check("shapes", size=lambda i: 2 + i, steps=102, reason="keep changing")
    scale = {"scale": torch.ones((), device=DEVICE, requires_grad=True)}
    check("an argument with a gradient", between=lambda *_: scale, reason="need no gradient")
    if DEVICE == "cuda":
        # This wait is one that PyTorch does not catch, so CUDA invalidates the capture.
        wait = torch.cuda.Event()
        check(
            "invalid", inside=lambda *_: wait.record() or wait.synchronize(), reason="cannot wait"
        )
        check("dropout, after an invalid capture", dropout=0.3, calls=6)
    print(json.dumps({"cases": len(cases)}))


main()
