"""Takes the state dict out of a PyTorch optimizer, and puts it back."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from .arrays import is_instance, refuse
from .notes import ABSENT, Note, Noted
from .sharded import local_of


def is_optimizer(thing: Any) -> bool:
    return is_instance(thing, "torch.optim", "Optimizer")


def is_zero(thing: Any) -> bool:
    return is_instance(thing, "torch.distributed.optim", "ZeroRedundancyOptimizer")


def innermost(optimizer: Any) -> Any:
    """The optimizer inside a wrapper, such as Accelerate's."""
    while is_optimizer(inner := vars(optimizer).get("optimizer")):
        optimizer = inner
    return optimizer


def weights_of(optimizer: Any) -> list[Any]:
    """In the order in which its state dict numbers them."""
    return [it for group in optimizer.param_groups for it in group["params"]]


def _zero_state(zero: Any, path: str) -> dict[str, Any]:
    """As state_dict() would be after consolidation, but each rank has only its own parameters'."""
    if zero._overlap_with_ddp:
        what = "a ZeroRedundancyOptimizer with overlap_with_ddp"
        refuse(path, what, "it can load no state before its third step, so turn that option off")
    torch = sys.modules["torch"]
    # Several groups of ranks may train different weights under the same names.
    is_everyones = zero.world_size == torch.distributed.get_world_size()
    mine = set(weights_of(zero.optim))
    state: dict[Any, Any] = {k: it for k, it in zero.optim.state.items() if not torch.is_tensor(k)}
    for index, weight in enumerate(weights_of(zero)):
        note = Note(weight, is_mine=weight in mine if is_everyones else None)
        state[index] = Noted(zero.optim.state.get(weight, ABSENT), note)
    return {**torch.optim.Optimizer.state_dict(zero), "state": state}


def optimizer_state(optimizer: Any, path: str) -> Any:
    if is_zero(zero := innermost(optimizer)):
        return Noted(_zero_state(zero, path), Note(is_moved=True))
    state = optimizer.state_dict()
    if not (isinstance(state, dict) and isinstance(state.get("state"), dict)):
        return state
    noted = dict(state["state"])
    for index, weight in enumerate(weights_of(optimizer)):
        noted[index] = Noted(noted.get(index, ABSENT), Note(weight))
    return Noted({**state, "state": noted}, Note(is_moved=True))


def _load_zero(zero: Any, state: Any) -> None:
    """Its own load_state_dict needs every rank's state, and keeps a second copy of its own."""
    numbers = {weight: index for index, weight in enumerate(weights_of(zero))}
    groups = [
        {**options, "params": [numbers[it] for it in group["params"]]}
        for options, group in zip(state["param_groups"], zero.optim.param_groups)
    ]
    others = set(numbers.values()).difference(*(group["params"] for group in groups))
    mine = {key: it for key, it in state["state"].items() if key not in others}
    sys.modules["torch"].optim.Optimizer.load_state_dict(zero, {**state, "state": {}})
    zero.optim.load_state_dict({"state": mine, "param_groups": groups})


def load_optimizer(optimizer: Any, state: Any) -> None:
    """A learning rate that is a tensor stays the same tensor, on its device.

    PyTorch would put the checkpoint's copy in its place, which neither a CUDA graph nor the code
    that holds the first tensor would see.
    """
    torch = sys.modules["torch"]
    earlier = [dict(group) for group in optimizer.param_groups]
    if is_zero(zero := innermost(optimizer)):
        _load_zero(zero, state)
    else:
        optimizer.load_state_dict(state)
    filled: set[int] = set()  # Groups begin with the same tensor, and may since have parted.
    for group, before in zip(optimizer.param_groups, earlier):
        for name, tensor in before.items():
            if torch.is_tensor(tensor) and torch.is_tensor(group.get(name)):
                group[name] = group[name].to(tensor.device)
                if id(tensor) not in filled or torch.equal(tensor, group[name]):
                    tensor.detach().copy_(group[name].detach())
                    group[name] = tensor
                    filled.add(id(tensor))


def _holder(optimizer: Any) -> Any:
    """The optimizer whose `state` is in use."""
    return optimizer.optim if is_zero(optimizer) else optimizer


def _is_altered_by_load(value: Any, weight: Any) -> bool:
    if not sys.modules["torch"].is_tensor(value):
        return hasattr(value, "__iter__")
    return bool(value.dtype != weight.dtype or local_of(value).device != local_of(weight).device)


@contextlib.contextmanager
def loading_exactly(optimizer: Any) -> Iterator[None]:
    """Meanwhile, a load leaves each value of its state as it was given.

    PyTorch casts the tensors to their parameter's dtype and device, which rounds float32 master
    weights, and it garbles text. Hooks undo just that, and not what a subclass does around it.
    """
    holder = _holder(optimizer)
    given: dict[Any, Any] = {}
    if not hasattr(holder, "_optimizer_load_state_dict_pre_hooks"):
        yield
        return

    def before(_: Any, state: Any) -> None:
        numbers = (number for group in state["param_groups"] for number in group["params"])
        given.update((it, state["state"].get(n)) for n, it in zip(numbers, weights_of(holder)))

    def after(_: Any) -> None:
        for weight, values in given.items():
            for key, value in values.items() if isinstance(values, dict) else ():
                # A step count is left alone, unless a fused kernel needs it on the GPU.
                if key != "step" and _is_altered_by_load(value, weight):
                    holder.state[weight][key] = value

    with contextlib.ExitStack() as hooks:
        hooks.enter_context(holder.register_load_state_dict_pre_hook(before))
        hooks.enter_context(holder.register_load_state_dict_post_hook(after, prepend=True))
        yield
