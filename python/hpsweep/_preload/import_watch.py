"""Notes what imports take from their process, since the trials' processes may differ in it."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Iterator
from typing import Any

from .._client.seeding import AfterImport

_Environment: Any = type(os.environ)


class ImportWatch:
    def __init__(self, script: str, project: str) -> None:
        self.variables: set[str] = set()
        self.read_arguments = self.listed_variables = self.read_directory = False
        self._project = os.path.join(project, "")
        self.arguments = self._watched_arguments(script)
        self._seeded: set[str] = set()
        self._torch_seed = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> ImportWatch:
        sys.argv = self.arguments
        self._watch_variables()
        self._watch_directory()
        self._watch_seed(random)
        hook = AfterImport({"numpy.random": self._watch_seed, "torch": self._note_torch_seed})
        sys.meta_path.insert(0, hook)
        self._undo.callback(sys.meta_path.remove, hook)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _is_in_own_module(self) -> bool:
        """Libraries look at all of these things in passing, but a user's module means it."""
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return False
            frame = frame.f_back
        path = frame.f_code.co_filename if frame else ""
        return path.startswith(self._project) and "-packages/" not in path

    def _watched_arguments(self, script: str) -> list[str]:
        watch = self

        class Watched(list[str]):
            def __getitem__(self, index: Any) -> Any:
                watch.read_arguments |= bool(index.start if isinstance(index, slice) else index)
                return super().__getitem__(index)

            def __len__(self) -> int:
                watch.read_arguments |= watch._is_in_own_module()
                return super().__len__()

            def __iter__(self) -> Iterator[str]:
                watch.read_arguments |= watch._is_in_own_module()
                return super().__iter__()

            def __contains__(self, word: object) -> bool:
                return any(word == it for it in self)

        return Watched([script])

    def _watch_directory(self) -> None:
        original = os.getcwd

        def getcwd() -> str:
            is_last_resort = sys._getframe(1).f_globals.get("__name__") == "tempfile"
            self.read_directory |= not is_last_resort and self._is_in_own_module()
            return original()

        os.getcwd = getcwd
        self._undo.callback(setattr, os, "getcwd", original)

    def _watch_variables(self) -> None:
        watch = self
        # A copy of the whole environment looks up the very strings that the listing gave it.
        listed: dict[int, str] = {}

        class Watched(_Environment):
            def __iter__(self) -> Iterator[str]:
                watch.listed_variables |= watch._is_in_own_module()
                for name in super().__iter__():
                    yield listed.setdefault(id(name), name)

            def __getitem__(self, name: str) -> Any:
                if id(name) not in listed:
                    watch.variables.add(name)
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
