"""Trials for test_trainers.py: one small network under each way in which a trainer can run it.

The parameter `case` has words that are joined by "+", such as "fsdp2+single_file+unfreeze".
"""

import contextlib

import torch
from torch import nn
from torch.distributed.fsdp._flat_param import FlatParamHandle

BATCHES = 3


class MasterWeights(torch.optim.Optimizer):
    """Steps that are too small for bfloat16 add up in a float32 copy."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        if closure:
            with torch.enable_grad():
                closure()
        for group in self.param_groups:
            for it in (it for it in group["params"] if it.grad is not None):
                exact = self.state[it].setdefault("exact", it.float())
                it.copy_(exact.sub_(it.grad, alpha=group["lr"] / 16))


class Network(nn.Module):
    def __init__(self, case):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2))
        self.head = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 2))
        if case & {"unfreeze", "add_group"}:
            self.backbone.requires_grad_(False).eval()
        if "master" in case:
            self.bfloat16()

    def forward(self, x):
        outputs = self.head(self.backbone(x.to(self.head[0].weight.dtype)))
        return {"loss": (outputs.float() - x[:, :2]).square().mean()}


def samples(count):
    return torch.randn(count, 4, generator=torch.Generator().manual_seed(count))


def optimizer_for(case, network, rate):
    parameters = [it for it in network.parameters() if it.requires_grad or "unfreeze" in case]
    if "master" in case:
        return MasterWeights(parameters, rate)
    if "sgd" in case:
        return torch.optim.SGD(parameters, rate)
    if "zero" in case:
        from torch.distributed.optim import ZeroRedundancyOptimizer

        return ZeroRedundancyOptimizer(parameters, torch.optim.Adam, lr=rate)
    return torch.optim.Adam(parameters, rate, foreach=False)


def fine_tune(case, network, optimizer, scheduler):
    """What some cases do as their second epoch begins."""
    for module in network.modules():
        getattr(module, "reshard", lambda: None)()
    if case & {"unfreeze", "add_group"}:
        network.backbone.requires_grad_(True).train()
    if "add_group" in case:
        rate = optimizer.param_groups[0]["initial_lr"] / 2
        group = {"params": list(network.backbone.parameters()), "lr": rate, "initial_lr": rate}
        optimizer.add_param_group(group)
        scheduler.base_lrs.append(rate)
        scheduler.lr_lambdas.append(scheduler.lr_lambdas[0])
    if "freeze" in case:
        network.backbone.requires_grad_(False)


def begin(trial):
    case = set(trial.params["case"].split("+"))
    if "fsdp" in case and trial.device == "cpu":
        # The first FSDP takes a move to the CPU for a copy, and frees or reuses the original.
        FlatParamHandle.to_cpu = lambda self: contextlib.nullcontext()
        torch.Tensor.cpu = torch.Tensor.clone
    torch.manual_seed(0)
    return case


def before_step(trial, step, interrupt):
    """A trial with `fails` is run again from its checkpoint, which spares the start of a job."""
    if step == trial.params.get("fails") and trial._epochs_at_start == 0:
        raise RuntimeError("failing on purpose")
    if step in trial.params.get("stops", ()):
        interrupt(trial, f"{trial.id}-{step}")
