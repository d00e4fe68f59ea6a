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
from typing import Any

from .._state.random_state import global_generator, plain_state, set_generator_state
from .after_import import after_import
from .origin import is_called_by_user, is_users, module_being_imported
from .wrapping import wrap

# The functions that seed each module's generator.
_SEEDERS = {
    "random": ("seed",),
    "numpy.random": ("seed",),
    "torch": ("manual_seed",),
    "torch.cuda": ("manual_seed", "manual_seed_all"),
}


class Generators:
    def __init__(self) -> None:
        self.users: set[str] = set()  # The modules whose generator is the user's.
        self._seed: int | None = None
        self._is_seeding = False
        self._torch_seed: int | None = None  # As hpsweep left it.
        self._undo = contextlib.ExitStack()
        self._python_state: Any = None
        self._own: dict[str, Any] = {}  # Those that the user has made, by name.
        # For those that are made without a seed.
        self._process, self._rank, self.made_without_seed = os.getpid(), 0, 0
        self._made_at_import: list[Any] = []
        self._users_at_import: set[str] | None = None

    @property
    def has_seed(self) -> bool:
        return self._seed is not None

    def watch(self, seed: int | None) -> None:
        """Call it before the imports. With no seed it only notes which generators they seed."""
        self._seed = seed
        for name in _SEEDERS:
            after_import(name, functools.partial(self._take_over, name))

    def stop_watching(self) -> None:
        self._undo.close()

    def _take_over(self, name: str, module: Any) -> None:
        for seeder in _SEEDERS[name]:
            wrap(self._undo, module, seeder, functools.partial(self._on_seeding, name))
        if name == "numpy.random" and self.has_seed:
            wrap(self._undo, module, "default_rng", self._on_default_rng)
            wrap(self._undo, module.bit_generator, "randbits", self._on_entropy)
        if name == "random" and self.has_seed:
            wrap(self._undo, module.Random, "seed", self._on_new_random)
        if self._seed is not None:
            self._seed_module(name, self._seed)
        elif name == "torch":
            self._torch_seed = self._initial_torch_seed()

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

    def _entropy(self) -> int | None:
        """For a generator that the user makes without a seed. With the system's entropy, a resumed
        trial would get another split of its data."""
        if os.getpid() != self._process or not is_called_by_user(only_through=random.__file__):
            return None
        self.made_without_seed += 1
        return (self._seed or 0) << 64 | self._rank << 32 | self.made_without_seed

    def _on_entropy(self, draw: Any, /, bits: int) -> Any:
        return self._entropy() or draw(bits)

    def _on_new_random(self, seed: Any, made: Any, /, a: Any = None, version: int = 2) -> Any:
        return seed(made, self._entropy() if a is None else a, version)

    def _on_default_rng(self, make: Any, /, seed: Any = None) -> Any:
        count, made = self.made_without_seed, make(seed)
        if self.made_without_seed != count and self._users_at_import is None:
            self._made_at_import.append(made)  # Or every trial would draw the same numbers from it.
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
                getattr(module, _SEEDERS[name][-1])(seed)
        finally:
            self._is_seeding = False
        if name == "torch":
            self._torch_seed = self._initial_torch_seed()

    def seed(self, seed: int) -> None:
        """Seeds those that are not the user's."""
        self._note_direct_seeding()
        self._seed, self.made_without_seed = seed, 0
        for name in _SEEDERS:
            self._seed_module(name, seed)
        for index, made in enumerate(self._made_at_import):
            kind = type(made.bit_generator)
            made.bit_generator.state = kind([seed, self._rank, 0, index + 1]).state

    def begin_trial(self, seed: int, rank: int) -> None:
        if self._users_at_import is None:
            self._note_direct_seeding()
            self._users_at_import = set(self.users)
        self.users, self._own, self._rank = set(self._users_at_import), {}, rank
        self._torch_seed = None  # An earlier trial of this process may have seeded it.
        self.seed(seed)

    def follow(self, own: dict[str, Any]) -> None:
        """Has these generators of the user's saved and restored too."""
        reseeded = set(map(id, self._made_at_import))
        self._own = {f"own {name}": it for name, it in own.items() if id(it) not in reseeded}

    def state(self) -> str:
        """Of the user's generators."""
        self._note_direct_seeding()
        users = {name: global_generator(name) for name in sorted(self.users)}
        states = {k: plain_state(it) for k, it in {**users, **self._own}.items() if it is not None}
        return json.dumps(states) if states else ""

    def restore(self, text: str, seed: int) -> None:
        """One that the checkpoint lacks gets `seed`, or it would repeat the first epoch's draws."""
        self._note_direct_seeding()
        states, users, self.users = json.loads(text or "{}"), self.users, set()
        self.seed(seed)
        self.users = users | (states.keys() & _SEEDERS.keys())
        for name, state in states.items():
            generator = global_generator(name) if name in _SEEDERS else self._own.get(name)
            if generator is not None:
                set_generator_state(generator, state)

    def seed_from_entropy(self) -> None:
        """For a forked worker, which would otherwise draw the same numbers as its siblings."""
        self.users = set()
        self.seed(int.from_bytes(os.urandom(4), "little"))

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
