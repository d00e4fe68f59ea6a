"""The objects that a checkpoint has, as the loop goes on and binds others to their variables."""

from __future__ import annotations

import weakref
from types import FrameType
from typing import Any, NoReturn

from .arrays import is_instance, refuse
from .implicit import Things, weights_in
from .modules import is_ddp, is_module, layers_of, unwrapped
from .optimizers import innermost, is_optimizer
from .packing import STRUCTURE
from .schedulers import Counters, driven_by, parts_of, unpassed
from .stateful import is_stateful
from .trees import SCALARS, keys_of, walk
from .variables import Variables

_RESERVED = (STRUCTURE, "random", "hpsweep")


def _container_kind(thing: Any) -> type | None:
    kinds = (kind for kind in (dict, list) if isinstance(thing, kind))
    return None if is_stateful(thing) else next(kinds, None)


def _kind(thing: Any) -> Any:
    """Objects of one kind can load each other's state, and then do the same."""
    if is_module(thing):
        kinds = {name: type(it) for name, it in layers_of(thing).items()}
        return {k: (getattr(it, "cls_to_become", None) or it).__name__ for k, it in kinds.items()}
    return type(innermost(thing) if is_optimizer(thing) else thing).__name__


def _wraps(one: Any, other: Any) -> bool:
    """Whether both train the same tensors, as a model and its DDP do."""
    if is_module(one) and is_module(other):
        is_nested = unwrapped(one) in other.modules() or unwrapped(other) in one.modules()
        if not (is_nested or is_instance(other, "torch.jit", "ScriptModule")):
            return False
        return {*one.parameters(), *one.buffers()} == {*other.parameters(), *other.buffers()}
    if is_optimizer(one) and is_optimizer(other):
        return bool(innermost(one) is innermost(other))
    return is_module(one) and callable(other) and not is_stateful(other)  # As a compiled forward.


class Given:
    """Each is a stateful object, or a dict or list of values and such objects."""

    def __init__(self, given: dict[str, Any], frame: FrameType | None) -> None:
        self.objects = {name: thing for name, thing in given.items() if thing is not None}
        for name, thing in self.objects.items():
            if name in _RESERVED or "/" in name:
                raise ValueError(f"a checkpoint cannot have an object named {name}; rename it")
            if not (is_stateful(thing) or _container_kind(thing)):
                raise TypeError(
                    f"epochs() was given a {type(thing).__name__} as {name}; it takes objects with "
                    "state_dict() and load_state_dict(), and dicts: keep the value in a dict, and "
                    "assign each new value to its key"
                )
        self.passed = tuple(self.objects)
        self.variables = Variables(frame if self.objects else None)
        # Why a resume would not go on as the loop does. A dict, to keep their order.
        self.obstacles: dict[str, None] = {}
        self._places: dict[str, tuple[Any, Any]] = {}  # The container and key of watched paths.
        self._watch_arguments()
        things = self.things()
        self._has_torch = any(is_module(it) or is_optimizer(it) for it in things.values())
        if self._has_torch:
            self._add_unpassed(things)
        stateful = {path: it for path, it in self.members().items() if is_stateful(it)}
        self._kinds = {path: _kind(it) for path, it in stateful.items()}
        self._modules = {k: weakref.ref(it) for k, it in stateful.items() if is_module(it)}
        self._late: dict[str, tuple[Any, Any]] = {}  # The schedulers that the loop has made.
        self._wrapped: dict[str, None] = {}  # The variables whose model it has put in DDP.
        self._optimizers = {innermost(it) for it in self.things().values() if is_optimizer(it)}
        variables = self.variables.read() if self._optimizers else {}
        self._early = {id(it): it for it in variables.values() if driven_by(it)}

    def members(self) -> Things:
        """The objects, and all that their dicts and lists hold."""
        return dict(it for name, thing in self.objects.items() for it in walk(thing, name))

    def things(self) -> Things:
        """The members, and the models and the like that those hold."""
        things = self.members()
        seen = set(map(id, things.values()))
        holders = [(path, it) for path, it in things.items() if is_stateful(it)]
        for path, holder in holders:
            for name, part in parts_of(holder).items():
                if id(part) not in seen:
                    seen.add(id(part))
                    things[f"{path}.{name}"] = part
                    holders.append((f"{path}.{name}", part))
        return things

    def _watch_arguments(self) -> None:
        routes = self.variables.routes_to(self.objects)

        def watch(container: Any, key: Any, path: str) -> None:
            thing = container[key]
            found = [route for route, it in routes.items() if it is thing]
            for route in found:
                if len(route) == 1 or not isinstance(thing, SCALARS):
                    self.variables.watch(path, route, thing)
                    self._places[path] = container, key
            # The call made this container, as in nets=[a, b], so the code has only the members.
            for inner in () if found else keys_of(thing):
                watch(thing, inner, f"{path}[{inner!r}]")

        for name in self.objects if routes else ():
            watch(self.objects, name, name)

    def _add_unpassed(self, things: Things) -> None:
        variables, weights = self.variables.read(), set(weights_in(things).values())
        for name, thing in unpassed(list(things.values()), weights, variables).items():
            path = f"{name} (followed)"
            self.objects[path] = thing if is_stateful(thing) else Counters(thing)
            if variables.get(name) is self.objects[path]:
                self.variables.watch(path, (name,), thing)
                self._places[path] = self.objects, path

    def admit(self, thing: Any, path: str) -> None:
        """Of a stateful object, which may have taken another's place."""
        if path not in self._kinds:
            remedy = "put it there before epochs() is called, or keep only its state_dict()"
            refuse(path, f"a {type(thing).__name__} that a resume would not have", remedy)
        is_first = path in self._modules and self._modules[path]() is thing
        if not is_first and _kind(thing) != self._kinds[path]:
            self.obstacles[
                f"{path} was replaced by a differently built {type(thing).__name__}; make "
                "both before epochs() is called, and pass both"
            ] = None

    def follow(self) -> list[Any]:
        """Goes over to what the variables now hold, and returns the objects that are new."""
        variables, new_ones = self.variables.read(), []
        for path, name, new in self.variables.rebound(variables):
            container, key = self._places[path]
            old, is_argument = container[key], container is self.objects
            if is_ddp(new) and not is_ddp(old):
                self._wrapped[name] = None
            if old is new or _wraps(old, new) or (isinstance(old, SCALARS) and old == new):
                continue
            is_unpassed = is_argument and path not in self.passed
            if is_unpassed and (id(new) in map(id, self.things().values()) or not is_stateful(new)):
                continue  # The variable that it was found in serves other ends too.
            if is_stateful(old) and is_stateful(new) and not isinstance(container, tuple):
                self.admit(new, path)
            elif not (
                is_argument
                and _container_kind(old)
                and _container_kind(old) is _container_kind(new)
            ):
                self._refuse_rebinding(path, name, new)
            container[key] = new
            new_ones.append(new)
        if new_ones and self._has_torch:
            self._optimizers = {innermost(it) for it in self.things().values() if is_optimizer(it)}
            self._early.update((id(it), it) for it in new_ones if driven_by(it))
        if self._optimizers:
            self._look_for_late_schedulers(variables)
        return new_ones

    @staticmethod
    def _refuse_rebinding(path: str, name: str, new: Any) -> NoReturn:
        raise TypeError(
            f"the loop has bound another {type(new).__name__} to {name}, which epochs() was given "
            f"as {path}, so a checkpoint would have the old one; change it in place, or keep it in "
            "a dict of your own and assign to its key"
        )

    def _look_for_late_schedulers(self, variables: dict[str, Any]) -> None:
        """One that the loop makes is harmless only if it serves a single epoch."""
        earlier, self._late = self._late, {}
        for name, it in variables.items():
            if driven_by(it) in self._optimizers and id(it) not in self._early:
                self._late[name] = it, getattr(it, "last_epoch", None)
                if name in earlier and earlier[name][0] is it and earlier[name] != self._late[name]:
                    self.obstacles[
                        f"the scheduler {name} was made in the loop; make it before epochs() is "
                        "called, as SequentialLR allows"
                    ] = None

    def made_in_loop(self) -> list[str]:
        """The variables whose value is not saved, and that the loop has to bind after a resume."""
        return [*self._late, *self._wrapped]
