"""The state of PyTorch's training that is in no state_dict(), and that a resume needs too."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

from . import gradients
from .arrays import is_instance
from .groups import Groups, regroup, regrouped_options
from .layers import Layers, restore_layers
from .modules import is_module, parameters_of
from .notes import Note, Noted
from .optimizers import innermost, is_optimizer, weights_of
from .schedulers import Lambdas, driven_by
from .sharded import memory_id

Things = dict[str, Any]  # All that the trial's objects hold, by path.


def _those(things: Things, is_wanted: Callable[[Any], Any]) -> Things:
    return {path: it for path, it in things.items() if is_wanted(it)}


def optimizers_in(things: Things) -> Things:
    return {path: innermost(it) for path, it in things.items() if is_optimizer(it)}


def weights_in(things: Things) -> dict[str, Any]:
    """A tied parameter is there under each of its names."""
    weights: dict[str, Any] = {}
    for path, thing in things.items():
        if is_module(thing):
            weights.update((f"{path}.{name}", it) for name, it in parameters_of(thing).items())
        elif is_instance(thing, "torch", "Tensor") and thing.is_leaf:
            weights[path] = thing
    return weights


def _names(weights: dict[str, Any]) -> dict[Any, str]:
    """The first name of each."""
    return {it: name for name, it in reversed(weights.items())}


def _ties(things: Things) -> dict[str, str]:
    weights = weights_in(_those(things, is_module))
    names = _names(weights)
    return {name: names[it] for name, it in weights.items() if names[it] != name}


class Implicit:
    """Knows how the objects were set up when epochs() was called, as a resume will set them up.

    The *setup* is what has since been rearranged, and is restored before the state dicts. The
    *values* are restored after them. An object may have been replaced, so each call is given all.
    """

    def __init__(self, things: Things) -> None:
        self._layers = {path: Layers(it) for path, it in _those(things, is_module).items()}
        self._lambdas = {path: Lambdas(it) for path, it in _those(things, driven_by).items()}
        named = set(weights_in(things).values())
        # Those that only an optimizer leads to, such as float32 copies of a model's weights.
        self._strays = {
            f"{path}#{index}": weight
            for path, optimizer in optimizers_in(things).items()
            for index, weight in enumerate(weights_of(optimizer))
            if weight not in named
        }
        self._trainable = {name: it.requires_grad for name, it in self._weights(things).items()}
        self._thawed: set[str] = set()  # The strays that have ever been saved.
        self._groups, self._ties = self._groups_of(things), _ties(things)
        self._driven = self._driven_in(things)
        self.watch(things.values())

    def __bool__(self) -> bool:
        return bool(self._layers or self._trainable)

    @staticmethod
    def watch(things: Iterable[Any]) -> None:
        for optimizer in filter(is_optimizer, things):
            gradients.watch_steps(innermost(optimizer))

    def _weights(self, things: Things) -> dict[str, Any]:
        """Each under one name."""
        names = _names({**weights_in(things), **self._strays})
        return {name: weight for weight, name in reversed(names.items())}

    def _groups_of(self, things: Things) -> dict[str, Groups]:
        names = _names(self._weights(things))
        return {
            path: [[names.get(it, "") for it in group["params"]] for group in its.param_groups]
            for path, its in optimizers_in(things).items()
        }

    @staticmethod
    def _driven_in(things: Things) -> dict[str, str | None]:
        paths = _names(optimizers_in(things))
        return {path: paths.get(driven_by(it)) for path, it in _those(things, driven_by).items()}

    def obstacles(self, things: Things) -> Iterable[str]:
        """The changes that a resume could not make again."""
        for path, module in _those(things, is_module).items():
            for name in self._layers[path].replaced(module) if path in self._layers else ():
                yield (
                    f"{f'{path}.{name}'.rstrip('.')} has got other layers than it began with; "
                    "build them all before the loop, and switch between them with an attribute"
                )
        for path, groups in self._groups_of(things).items():
            if any("" in names for names in groups):
                yield (
                    f"{path} has parameters that are in nothing that epochs() was given; pass the "
                    "model that it trains"
                )
        for path, driven in self._driven_in(things).items():
            if driven != self._driven.get(path, driven):
                yield f"{path} drives an optimizer that was replaced; keep one optimizer for both"
            if path in self._lambdas and self._lambdas[path].origins(things[path]) is None:
                yield f"{path} has got a new function; make it with one that serves all epochs"
        ties = _ties(things)
        for name in sorted(k for k in {*ties, *self._ties} if ties.get(k) != self._ties.get(k)):
            yield f"{name} was tied or untied in the loop; do that before epochs() is called"

    def setup(self, things: Things) -> dict[str, Any]:
        flags = ((name, it.requires_grad) for name, it in self._weights(things).items())
        groups, layers, lambdas = self._groups_of(things), self._layers, self._lambdas
        return {
            "layers": {k: layers[k].changes(it) for k, it in things.items() if k in layers},
            "requires_grad": {k: it for k, it in flags if it != self._trainable.get(k, it)},
            "groups": {k: it for k, it in groups.items() if it != self._groups.get(k, it)},
            "lambdas": {k: lambdas[k].origins(it) for k, it in things.items() if k in lambdas},
        }

    def restore_setup(self, things: Things, setup: dict[str, Any]) -> None:
        for path in self._layers:
            restore_layers(things[path], setup["layers"].get(path, {}))
        weights = self._weights(things)
        for name in setup["requires_grad"].keys() & weights.keys():
            weights[name].requires_grad = setup["requires_grad"][name]
        for path, optimizer in optimizers_in(things).items():
            groups = setup["groups"].get(path, ())
            if missing := [name for names in groups for name in names if name not in weights]:
                raise ValueError(
                    f"the checkpoint's {path} trains {missing[0]}, which the code lacks; "
                    "make it before epochs() is called, and use --fresh"
                )
            if groups:
                regroup(optimizer, [[weights[name] for name in names] for names in groups])
        for path, lambdas in self._lambdas.items():
            lambdas.restore(things[path], setup["lambdas"].get(path, []))

    def options(self, path: str, setup: dict[str, Any], state: Any, old: Any, new: Any) -> Any:
        """The options of two runs for the object at `path`, as they apply to its present groups."""
        optimizer = self._driven.get(path) or path
        if optimizer not in setup.get("groups", ()):
            return old, new
        first, groups = self._groups[optimizer], setup["groups"][optimizer]
        return regrouped_options(state, old, new, first, groups)

    def values(self, things: Things, packed: Iterable[Any]) -> dict[str, Any]:
        """`packed` are the values that the objects' own states have."""
        saved = set(map(memory_id, packed)) if self._strays else set()
        strays = {k: it for k, it in self._strays.items() if memory_id(it) not in saved}
        self._thawed.update(k for k, it in strays.items() if it.requires_grad)
        optimizers = optimizers_in(things).values()
        modules = _those(things, is_module)
        return {
            "weights": {
                name: Noted(it.detach(), Note(is_live=True))
                for name, it in strays.items()
                if name in self._thawed
            },
            "gradients": gradients.pending_gradients(self._weights(things), optimizers),
            "unreduced": {k: gradients.unreduced_gradients(it) for k, it in modules.items()},
        }

    def restore_values(self, things: Things, values: dict[str, Any]) -> None:
        for name in values["weights"].keys() & self._strays.keys():
            self._strays[name].detach().copy_(values["weights"][name])
            self._thawed.add(name)
        gradients.restore_gradients(self._weights(things), values["gradients"])
        for path, module in _those(things, is_module).items():
            gradients.restore_unreduced_gradients(module, values["unreduced"].get(path, {}))
