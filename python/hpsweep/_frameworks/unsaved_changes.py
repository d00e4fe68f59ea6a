"""What training changes in a model and its optimizers, and a trainer's checkpoint leaves out.

Fine-tuning unfreezes layers, and adds their parameters to an optimizer. Neither Lightning nor the
Trainer stores that, so a resume would freeze the layers again, or refuse the optimizer's state.
"""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from .._client.trial import Trial
from .._state.arrays import is_instance
from .._state.optimizers import weights_of
from .callbacks import Ranks, Wrappers

_PLACEHOLDER = "hpsweep_placeholder"


def _parameters(model: Any) -> dict[str, Any]:
    """Those that optimizers hold. After a validation, FSDP2 leaves gathered ones in their place."""
    for module in model.modules():
        if is_instance(module, "torch.distributed.fsdp", "FSDPModule"):
            module.reshard()
    return dict(model.named_parameters())


class Switches:
    """The flags that freeze a layer. Make it just before the first batch of a run.

    Only what has changed since then is stored, so a PBT copy that freezes other layers does so.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._at_start = {key: getattr(*place) for key, place in self._places().items()}

    def _places(self) -> dict[str, tuple[Any, str]]:
        owners = [*_parameters(self._model).items(), *self._model.named_modules()]
        return {
            f"{name}:{flag}": (owner, flag)
            for name, owner in owners
            for flag in ("requires_grad", "training", "track_running_stats")
            if isinstance(getattr(owner, flag, None), bool)
        }

    def changed(self) -> dict[str, bool]:
        now = {key: getattr(*place) for key, place in self._places().items()}
        return {key: value for key, value in now.items() if value != self._at_start.get(key)}

    def warn_of_drift(self, trial: Trial, ranks: Ranks) -> None:
        """Collective, and for a model of which each rank has a whole copy."""
        sums = [
            repr(parameter.detach().sum().item())
            for name, parameter in _parameters(self._model).items()
            if parameter.requires_grad and not self._at_start.get(f"{name}:requires_grad", True)
        ]
        if any(others != sums for others in ranks.all_gather(sums)):
            trial._warn(
                "the ranks have trained different weights in the layers that were unfrozen, and a "
                "checkpoint holds only rank 0's, since DDP ignores what was frozen when it began; "
                "freeze the layers only once the training has started, and have DDP find unused "
                "parameters"
            )

    def restore(self, changed: dict[str, bool]) -> None:
        for key, place in self._places().items():
            if key in changed:
                setattr(*place, changed[key])


class Optimization:
    """One optimizer of a model with its schedulers, as a trainer saves and loads them."""

    def __init__(self, model: Any, optimizer: Any, schedulers: list[Any], is_sharded: bool) -> None:
        self._model, self._optimizer, self._is_sharded = model, optimizer, is_sharded
        self._functions = [it.lr_lambdas for it in schedulers if hasattr(it, "lr_lambdas")]

    def _held(self) -> list[Any]:
        return weights_of(self._optimizer)

    @contextlib.contextmanager
    def saving(self, ranks: Ranks) -> Iterator[dict[str, Any]]:
        """Collective. Gives what `loading` will need, as JSON."""
        optimizer = self._optimizer
        if not is_instance(
            optimizer, "torch.optim", "Optimizer"
        ):  # DeepSpeed's looks after itself.
            yield {}
            return
        names = {id(parameter): name for name, parameter in _parameters(self._model).items()}
        usual_keys = {*optimizer.defaults, "params", "param_names"}
        # Under the first FSDP, a rank has state only for the parameters that its shard covers.
        by_rank = ranks.all_gather([bool(optimizer.state.get(it)) for it in self._held()])
        have_state = list(map(any, zip(*by_rank)))
        groups = [
            {
                "params": [names.get(id(parameter)) for parameter in group["params"]],
                "own_keys": sorted(group.keys() - usual_keys),
            }
            for group in optimizer.param_groups
        ]
        schedules = [list(map(functions.index, functions)) for functions in self._functions]
        with self._some_state(have_state):
            yield {"groups": groups, "have_state": have_state, "schedules": schedules}

    @contextlib.contextmanager
    def loading(self, stored: dict[str, Any]) -> Iterator[None]:
        """Meanwhile the trainer can load the state that it saved when `saving` gave `stored`."""
        with Wrappers() as undo:
            if stored:
                undo.wrap(self._optimizer, "load_state_dict", self._load_unrounded)
                self._add_groups(stored["groups"])
                self._add_schedules(stored["schedules"])
                undo.enter_context(self._some_state(stored["have_state"]))
            if stored and self._is_sharded:
                # PyTorch's loaders ask for the state of just the parameters that are not frozen.
                for parameter, has_state in zip(self._held(), stored["have_state"]):
                    undo.callback(parameter.requires_grad_, parameter.requires_grad)
                    parameter.requires_grad_(has_state or parameter in self._optimizer.state)
            yield

    def _load_unrounded(self, load: Any, state_dict: Any) -> None:
        """PyTorch gives the state its parameter's type, which rounds float32 master weights."""
        load(state_dict)
        # ZeroRedundancyOptimizer has another optimizer hold this rank's share.
        held = getattr(self._optimizer, "optim", self._optimizer).state
        numbers = (number for group in state_dict["param_groups"] for number in group["params"])
        for number, parameter in zip(numbers, self._held()):
            state = held.get(parameter, {})
            for key, value in (state_dict["state"].get(number) or {}).items():
                is_cast = key != "step" and is_instance(state.get(key), "torch", "Tensor")
                if is_cast and state[key].dtype != value.dtype:
                    state[key] = value.to(state[key].device)

    @contextlib.contextmanager
    def _some_state(self, have_state: list[bool]) -> Iterator[None]:
        """The loaders for FSDP fail on an optimizer that has no state, such as plain SGD."""
        if any(have_state) or not self._is_sharded:
            yield
            return
        torch, held = importlib.import_module("torch"), self._held()
        self._optimizer.state.update({it: {_PLACEHOLDER: torch.zeros(())} for it in held})
        # FSDP2's loader takes the device from a tensor that has dimensions.
        for it in [it for it in held if is_instance(it, "torch.distributed.tensor", "DTensor")][
            -1:
        ]:
            self._optimizer.state[it][_PLACEHOLDER] = torch.zeros_like(it)
        yield
        self._optimizer.state.clear()

    def _add_groups(self, stored: list[dict[str, Any]]) -> None:
        groups, named = self._optimizer.param_groups, _parameters(self._model)
        for index, group in enumerate(stored):
            is_new = index >= len(groups)
            names = group["params"][0 if is_new else len(groups[index]["params"]) :]
            if not all(name in named for name in names):
                raise ValueError(
                    "the training gave the optimizer a parameter that the model does not have at "
                    "the start; make it with the model, and freeze it until it is needed"
                )
            parameters = [named[name] for name in names]
            if not is_new:
                groups[index]["params"] += parameters
                continue
            given = list(zip(names, parameters)) if "param_names" in groups[0] else parameters
            # A distributed checkpoint fills only the keys that the group has.
            self._optimizer.add_param_group({**dict.fromkeys(group["own_keys"]), "params": given})

    def _add_schedules(self, stored: list[list[int]]) -> None:
        """No checkpoint holds a LambdaLR's functions, but an added group may share another's."""
        for functions, firsts in zip(self._functions, stored):
            for first in firsts[len(functions) :]:
                if first >= len(functions):
                    raise ValueError(
                        "the training added a function to a scheduler's lr_lambdas, which no "
                        "checkpoint can hold; give the scheduler that group from the start"
                    )
                functions.append(functions[first])
