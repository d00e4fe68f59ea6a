"""Saves and loads sharded state in real gloo processes, with no launcher. test_sharded.py runs it.

Each case trains on 4 ranks with and without a resume, and is then loaded on other numbers of ranks.
"""

import gc
import logging
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path

import torch
import torch._dynamo  # An optimizer imports it, which each process would do anew.
import torch.distributed as dist
from memory_checkpoint import Trial, needs_same_ranks, reader, whole_states
from torch import nn
from torch.distributed import fsdp
from torch.distributed._shard import sharded_tensor
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, parallel
from torch.distributed.tensor.placement_types import _StridedShard

CASES = {}


def case(other_sizes=(), rank_owns_state=False):
    def register(train):
        CASES[train.__name__] = (train, other_sizes, rank_owns_state)
        return train

    return register


def network(*middle, width=7):
    """Its shards are uneven, and those of the last layer are empty on most ranks."""
    return nn.Sequential(nn.Linear(3, width), *middle, nn.Linear(width, 1))


def line():
    return init_device_mesh("cpu", (dist.get_world_size(),))


def grid(*names):
    return init_device_mesh("cpu", (dist.get_world_size() // 2, 2), mesh_dim_names=names)


def backward(trial, model, reader_rank=None):
    batches = torch.randn(4, 5, 3)
    loss = (model(batches[dist.get_rank() if reader_rank is None else reader_rank]) - 2).square()
    loss.mean().backward()
    trial.reports.append(loss.mean().item())


def step(trial, model, optimizer, reader_rank=None):
    optimizer.zero_grad()
    backward(trial, model, reader_rank)
    optimizer.step()


def gathered(model):
    state = model.state_dict()
    return {k: it.full_tensor() if isinstance(it, DTensor) else it for k, it in state.items()}


def fit(trial, model, kind=torch.optim.Adam, reader_rank=None):
    optimizer = kind(model.parameters(), 0.05)
    for _ in trial.epochs(optimizer=optimizer, model=model):
        step(trial, model, optimizer, reader_rank)
        with torch.no_grad():  # This leaves FSDP's root with whole parameters.
            model(torch.ones(2, 3))
    return {"model": gathered(model)}


def sharded(model, **options):
    if dist.get_world_size() > 1:
        options.setdefault("mesh", line())
        fsdp.fully_shard(model[0], **options)
        fsdp.fully_shard(model, **options)
    return model


@case([3, 1])
def fsdp2(trial):
    return fit(trial, sharded(network(nn.BatchNorm1d(7))))


@case([2])
def mixed_precision_and_offload(trial):
    precision = fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    offload = fsdp.CPUOffloadPolicy(pin_memory=False)
    return fit(trial, sharded(network(), mp_policy=precision, offload_policy=offload))


@case([2])
def hsdp_with_states_of_other_shapes(trial):
    class Rows(torch.optim.SGD):
        def step(self):
            for weight in self.param_groups[0]["params"]:
                state = self.state[weight]
                state["rows"] = state.get("rows", 0) + weight.grad.square().sum(-1, keepdim=True)
                state["whole"] = state.get("whole", 0) + weight.grad.full_tensor()
                weight.grad.mul_((state["rows"].full_tensor().sum() + state["whole"].sum()).cos())
            super().step()

    return fit(trial, sharded(network(), mesh=grid("copies", "shards")), Rows)


@case([2])
def fsdp_and_tensor_parallel(trial):
    mesh, model = grid("data", "tensor"), network(nn.Tanh(), width=6)
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    parallel.parallelize_module(model, mesh["tensor"], plan)
    return fit(trial, sharded(model, mesh=mesh["data"]), reader_rank=dist.get_rank() // 2)


@case([3])
def unfreezing_and_accumulating_under_fsdp(trial):
    model = network()
    model[0].requires_grad_(False)
    optimizer = torch.optim.Adam(sharded(model)[1].parameters(), 0.05)
    for epoch in trial.epochs(model=model, optimizer=optimizer):
        if epoch == 2:
            optimizer.add_param_group({"params": model[0].requires_grad_(True).parameters()})
        backward(trial, model)
        optimizer.step()
        optimizer.zero_grad()
        backward(trial, model)
    return {"model": gathered(model)}


@case(rank_owns_state=True)
def accumulating_without_communication(trial):
    model = sharded(network())
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        model.set_requires_gradient_sync(True)
        step(trial, model, optimizer)
        model.set_requires_gradient_sync(False)
        backward(trial, model)
    return {}


@case([2])
def values_that_the_loop_makes(trial):
    mesh, state, rank = grid("a", "b"), {}, dist.get_rank()
    pair = DeviceMesh("cpu", [0, 1])
    for _ in trial.epochs(state=state):
        whole = torch.randn(12, 5)
        made = {
            "columns": distribute_tensor(whole, mesh, [Replicate(), Shard(1)]),
            "twice": distribute_tensor(whole[:5], mesh, [Shard(0), Shard(0)]),
            "strided": distribute_tensor(whole, mesh["b"], [_StridedShard(0, split_factor=3)]),
            "complex": distribute_tensor(whole.to(torch.complex64), mesh, [Shard(0), Shard(1)]),
            "terms": DTensor.from_local(whole.round() * rank, mesh, [Partial(), Partial()]),
            "pair": distribute_tensor(whole, pair, [Shard(0)]),
        }
        for name, value in made.items():
            if name in state:
                assert (state[name].device_mesh, state[name].placements) == (
                    value.device_mesh,
                    value.placements,
                ), name
                value.to_local().add_(state[name].to_local())
            state[name] = value
            trial.reports.append(value.to_local().tolist())
    return {"state": {k: state[k].full_tensor() for k in ("columns", "twice", "terms")}}


@case([3, 1])
def zero(trial):
    # With this option, DDP sums the gradients of its first step in the same order as later ones.
    model = network(nn.BatchNorm1d(7))
    model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    rate = trial.params.get("lr", 0.05)
    optimizer = ZeroRedundancyOptimizer(model.module[:2].parameters(), torch.optim.Adam, lr=rate)
    decay = torch.optim.lr_scheduler.StepLR(optimizer, 100)
    for epoch in trial.epochs(model=model, optimizer=optimizer):
        if epoch == 2:
            optimizer.add_param_group({"params": model.module[2].parameters(), "lr": rate / 2})
        model.train().zero_grad()
        backward(trial, model)
        optimizer.step()
        decay.step()
        if dist.get_rank() == 0:
            model.eval()
    assert [it["lr"] for it in optimizer.optim.param_groups] == [rate, rate / 2]
    optimizer.consolidate_state_dict(to=0)
    return {"optimizer": optimizer.state_dict()} if dist.get_rank() == 0 else {}


class Gathering:
    calls = 0

    def __init__(self):
        self.part = torch.zeros(1)

    def state_dict(self):
        Gathering.calls += 1
        parts = [torch.empty(1) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, self.part)
        return {"whole": torch.stack(parts)}

    def load_state_dict(self, state):
        self.part = state["whole"][dist.get_rank()]


@case(rank_owns_state=True)
def a_collective_state_dict_and_a_position(trial):
    Gathering.calls, model, data = 0, Gathering(), {"position": 100 * dist.get_rank()}
    for _ in trial.epochs(model=model, data=data):
        data["position"] += 1
        model.part += data["position"]
        trial.reports.append(model.part.item())
    assert Gathering.calls == 3 + bool(trial.read)  # At the start, after an epoch, and to save.
    return {}


@case([3])
def old_sharded_tensors(trial):
    places = [f"rank:{rank}/cpu" for rank in range(dist.get_world_size())]
    spec = dist._shard.sharding_spec.ChunkShardingSpec(0, places)
    state = {"table": sharded_tensor.zeros(spec, 9, 2)}
    for _ in trial.epochs(state=state):
        for shard in state["table"].local_shards():
            shard.tensor += torch.randn(shard.tensor.shape) + dist.get_rank()
            trial.reports.append(shard.tensor.tolist())
    return {}


@case(rank_owns_state=True)
def fsdp1(trial):
    model = fsdp.FullyShardedDataParallel(network(), device_id=torch.device("cpu"))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in trial.epochs(model=model, optimizer=optimizer):
        step(trial, model, optimizer)
        with torch.no_grad():
            model(torch.ones(2, 3))
    assert not any(key.startswith("implicit state/setup") for key in trial.saved)
    assert all(it.shard for it in trial.saved["model/0.weight"])
    return {"model": model.state_dict()}


def same(one, other):
    if isinstance(one, dict):
        assert one.keys() == other.keys(), (one.keys(), other.keys())
        for key in one:
            same(one[key], other[key])
    elif isinstance(one, torch.Tensor):
        assert type(one) is type(other) is torch.Tensor
        torch.testing.assert_close(one, other, rtol=0, atol=0)
    else:
        assert one == other, (one, other)


def all_parts(trial):
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, trial.saved)
    return parts


def on_four_ranks(name, folder):
    train, _, rank_owns_state = CASES[name]
    rank, whole, first = dist.get_rank(), Trial(4).run(train), Trial(2).run(train)
    parts, log = all_parts(first), []
    assert needs_same_ranks(parts) == rank_owns_state
    second = Trial(4, reader(parts, rank, log), 2).run(train)
    assert first.reports + second.reports == whole.reports
    assert second.saved == whole.saved
    for key, size, _ in log:  # It reads its own share, and no more.
        assert size <= sum(len(it.data) for it in first.saved[key]), key
    if rank == 0:
        states = whole_states(parts)
        for key, expected in first.result.items():
            same({k: states[key][k] for k in expected}, dict(expected))
        (folder / name).write_bytes(pickle.dumps(parts))
    if train is zero:
        Trial(3, reader(parts, rank), 2, lr=0.2).run(train)


def on_other_ranks(name, folder):
    """What it loads and saves again is the same whole, and it trains on."""
    train, parts = CASES[name][0], pickle.loads((folder / name).read_bytes())
    again = all_parts(Trial(2, reader(parts, dist.get_rank()), 2).run(train))
    assert not needs_same_ranks(again)
    same(whole_states(again), whole_states(parts))
    Trial(3, reader(parts, dist.get_rank()), 2).run(train)


def run_ranks(size, check, names, folder):
    children = set()
    for rank in range(size):
        if pid := os.fork():
            children.add(pid)
            continue
        try:
            store = dist.FileStore(str(folder / f"store-{size}"), size)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
            for name in names:
                check(name, folder)
                dist.barrier()
                if rank == 0:
                    print(f"{name} on {size}", flush=True)
            dist.barrier()
            os._exit(0)
        except BaseException:
            print(f"rank {rank}:", traceback.format_exc(), file=sys.stderr, flush=True)
            os._exit(1)
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * size


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    gc.freeze()  # As hpsweep does before it forks.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    folder, names = Path(sys.argv[1]), sys.argv[2:] or list(CASES)
    run_ranks(4, on_four_ranks, names, folder)
    for size in 3, 2, 1:
        run_ranks(size, on_other_ranks, [it for it in names if size in CASES[it][1]], folder)
