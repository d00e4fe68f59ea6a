"""The global random generators of Python, NumPy and PyTorch. It imports neither library.

hpsweep seeds each of them, until the user's code does. From then on the generator is the user's:
its state goes into checkpoints, and hpsweep never seeds it again.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .after_import import after_import
from .origin import is_called_by_user, is_users, module_being_imported


class _Kind(NamedTuple):
    """`get` and `set` take the module, and a state that JSON can hold."""

    seeders: tuple[str, ...]
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]


def _numpy_state(module: Any) -> Any:
    return json.loads(json.dumps(module.get_state(legacy=False), default=lambda it: it.tolist()))


def _torch_state(module: Any) -> str:
    return bytes(module.get_rng_state().tolist()).hex()


def _set_torch_state(module: Any, state: str | None) -> None:
    torch = sys.modules["torch"]
    if state and (module is torch or module.is_available()):
        module.set_rng_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))


_KINDS = {
    "random": _Kind(
        ("seed",),
        lambda it: it.getstate(),
        lambda it, state: it.setstate((state[0], tuple(state[1]), state[2])),
    ),
    "numpy.random": _Kind(("seed",), _numpy_state, lambda it, state: it.set_state(state)),
    "torch": _Kind(("manual_seed",), _torch_state, _set_torch_state),
    "torch.cuda": _Kind(
        ("manual_seed", "manual_seed_all"),
        lambda it: _torch_state(it) if it.is_initialized() else None,
        _set_torch_state,
    ),
}


class Generators:
    def __init__(self) -> None:
        self.users: set[str] = set()  # The modules whose generator is the user's.
        self._seed: int | None = None
        self._is_seeding = False
        self._torch_seed: int | None = None  # As hpsweep left it.
        self._undo = contextlib.ExitStack()
        self._python_state: Any = None
        # For numpy.random.default_rng() without a seed.
        self._process, self._rank, self._count = os.getpid(), 0, 0
        self._made_at_import: list[Any] = []
        self._users_at_import: set[str] | None = None

    @property
    def has_seed(self) -> bool:
        return self._seed is not None

    def watch(self, seed: int | None) -> None:
        """Call it before the imports. With no seed it only notes which generators they seed."""
        self._seed = seed
        for name in _KINDS:
            after_import(name, functools.partial(self._take_over, name))

    def stop_watching(self) -> None:
        self._undo.close()

    def _take_over(self, name: str, module: Any) -> None:
        for seeder in _KINDS[name].seeders:
            self._wrap(module, seeder, functools.partial(self._on_seeding, name))
        if name == "numpy.random" and self.has_seed:
            self._wrap(module, "default_rng", self._on_default_rng)
        if self._seed is not None:
            self._seed_module(name, self._seed)
        elif name == "torch":
            self._torch_seed = self._initial_torch_seed()

    def _wrap(self, module: Any, name: str, call: Callable[..., Any]) -> None:
        if not (original := getattr(module, name, None)):
            return

        @functools.wraps(original)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            return call(original, *arguments, **named)

        wrapper.__module__, wrapper.__qualname__ = module.__name__, name  # So that it pickles.
        setattr(module, name, wrapper)

        @self._undo.callback
        def unwrap() -> None:
            if getattr(module, name) is wrapper:  # torch._dynamo wraps it in turn.
                setattr(module, name, original)

    def _on_seeding(self, name: str, seed: Any, /, *arguments: Any, **named: Any) -> Any:
        result = seed(*arguments, **named)
        if self._is_seeding:
            return result
        importing = module_being_imported()
        if not (self.has_seed and importing and not is_users(importing)):
            is_fixed = next(iter([*arguments, *named.values()]), None) is not None
            (self.users.add if is_fixed else self.users.discard)(name)
        elif name == "torch":  # A library has seeded it as it was imported.
            self._torch_seed = self._initial_torch_seed()
        return result

    def _on_default_rng(self, make: Any, /, seed: Any = None) -> Any:
        """The system's entropy would give a resumed trial another split of its data."""
        if seed is not None or os.getpid() != self._process or not is_called_by_user():
            return make(seed)
        self._count += 1
        made = make([self._seed, self._rank, self._count])
        if self._users_at_import is None:
            self._made_at_import.append(made)
        return made

    def _note_direct_seeding(self) -> None:
        """As by torch.default_generator.manual_seed, which cannot be wrapped."""
        if self._torch_seed not in (None, self._initial_torch_seed()):
            self.users.add("torch")

    @staticmethod
    def _initial_torch_seed() -> int | None:
        read = getattr(sys.modules.get("torch"), "initial_seed", None)
        return read() if read else None

    def _seed_module(self, name: str, seed: int) -> None:
        module = sys.modules.get(name)
        if module is None or name in self.users:
            return
        self._is_seeding = True
        try:
            if name == "torch" and "torch.cuda" in self.users:
                module.default_generator.manual_seed(seed)
            elif name != "torch.cuda" or "torch" in self.users:  # PyTorch's call seeds both.
                getattr(module, _KINDS[name].seeders[-1])(seed)
        finally:
            self._is_seeding = False
        if name == "torch":
            self._torch_seed = self._initial_torch_seed()

    def seed(self, seed: int) -> None:
        """Seeds those that are not the user's."""
        self._note_direct_seeding()
        self._seed, self._count = seed, 0
        for name in _KINDS:
            self._seed_module(name, seed)
        for index, made in enumerate(self._made_at_import):
            kind = type(made.bit_generator)
            made.bit_generator.state = kind([seed, self._rank, 0, index + 1]).state

    def begin_trial(self, seed: int, rank: int) -> None:
        if self._users_at_import is None:
            self._note_direct_seeding()
            self._users_at_import = set(self.users)
        self.users, self._rank = set(self._users_at_import), rank
        self._torch_seed = None  # An earlier trial of this process may have seeded it.
        self.seed(seed)

    def state(self) -> str:
        """Of the user's generators."""
        self._note_direct_seeding()
        states = {name: _KINDS[name].get(sys.modules[name]) for name in sorted(self.users)}
        return json.dumps(states) if states else ""

    def restore(self, text: str, seed: int) -> None:
        """One that the checkpoint lacks gets `seed`, or it would repeat the first epoch's draws."""
        self._note_direct_seeding()
        states, users, self.users = json.loads(text or "{}"), self.users, set()
        self.seed(seed)
        self.users = users | states.keys()
        for name, state in states.items():
            __import__(name)
            _KINDS[name].set(sys.modules[name], state)

    def before_forks(self) -> None:
        """Python seeds `random` anew in a forked child."""
        self._note_direct_seeding()
        self._python_state = random.getstate()

    def after_fork(self) -> None:
        """Leaves them as a new process that made the same imports would have them."""
        self._process = os.getpid()
        if self.has_seed or "random" in self.users:
            random.setstate(self._python_state)
        if self.has_seed:
            return
        if "numpy.random" in sys.modules and "numpy.random" not in self.users:
            sys.modules["numpy.random"].seed()
        if "torch" in sys.modules and "torch" not in self.users:
            sys.modules["torch"].default_generator.seed()


generators = Generators()
