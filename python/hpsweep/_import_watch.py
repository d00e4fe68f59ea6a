"""Notes what imports take from their process, since the trials' processes may differ in it."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Iterator
from typing import Any

from ._seeding import AfterImport

_Environment: Any = type(os.environ)


class _Arguments(list[str]):
    was_parsed = False

    def __getitem__(self, index: Any) -> Any:
        first = index.start if isinstance(index, slice) else index
        self.was_parsed = self.was_parsed or bool(first)
        return super().__getitem__(index)


class ImportWatch:
    def __init__(self, script: str) -> None:
        self.variables: set[str] = set()
        self.arguments = _Arguments([script])
        self._seeded: set[str] = set()
        self._torch_seed = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> ImportWatch:
        sys.argv = self.arguments
        self._watch_variables()
        self._watch_seed(random)
        hook = AfterImport({"numpy.random": self._watch_seed, "torch": self._note_torch_seed})
        sys.meta_path.insert(0, hook)
        self._undo.callback(sys.meta_path.remove, hook)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _watch_variables(self) -> None:
        read = self.variables
        # A copy of the whole environment looks up the very strings that the listing gave it.
        listed: dict[int, str] = {}

        class Watched(_Environment):
            def __iter__(self) -> Iterator[str]:
                for name in super().__iter__():
                    yield listed.setdefault(id(name), name)

            def __getitem__(self, name: str) -> Any:
                if id(name) not in listed:
                    read.add(name)
                return super().__getitem__(name)

        os.environ.__class__ = Watched
        self._undo.callback(setattr, os.environ, "__class__", _Environment)

    def _watch_seed(self, module: Any) -> None:
        original = module.seed

        def seed(*values: Any, **named: Any) -> Any:
            given = [*values, *named.values()]
            is_fixed = bool(given) and given[0] is not None
            (self._seeded.add if is_fixed else self._seeded.discard)(module.__name__)
            return original(*values, **named)

        module.seed = seed
        self._undo.callback(setattr, module, "seed", original)

    def _note_torch_seed(self, torch: Any) -> None:
        self._torch_seed = torch.initial_seed()

    def keep_seeded_state(self) -> None:
        """Python seeds `random` anew in a forked child, even if an import has seeded it."""
        self._random_state = random.getstate()

    def reseed(self) -> None:
        """In a trial's process. A generator that an import has seeded is left as it is."""
        if "random" in self._seeded:
            random.setstate(self._random_state)
        if "numpy.random" in sys.modules and "numpy.random" not in self._seeded:
            sys.modules["numpy.random"].seed()
        if (torch := sys.modules.get("torch")) and torch.initial_seed() == self._torch_seed:
            torch.default_generator.seed()
