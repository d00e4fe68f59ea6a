"""Notes what imports take from their process, since the trials' processes may differ in it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from .._client.origin import is_called_by_user, is_users, module_being_imported

_Environment: Any = type(os.environ)

_PER_TRIAL = {
    "HPSWEEP_CHECKPOINT_FLAG", "HPSWEEP_PARAMS", "HPSWEEP_RESUME_FROM", "HPSWEEP_SEED",
    "HPSWEEP_TRIAL", "HPSWEEP_TRIAL_DIR", "MASTER_PORT",
}  # fmt: skip
# With it, torch.cuda.is_available() does not start CUDA.
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"


def _is_in_users_module() -> bool:
    """Libraries look at all of these things in passing, but a user's module means it."""
    return is_users(module_being_imported() or "<none>")


class ImportWatch:
    def __init__(self) -> None:
        self.variables: set[str] = set()
        self._listed_variables = self._read_arguments = self._read_directory = False
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> ImportWatch:
        if _NVML_CHECK not in os.environ:
            os.environ[_NVML_CHECK] = "1"
            self._undo.callback(os.environ.pop, _NVML_CHECK, None)
        self._watch_variables()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def what_differs_by_trial(self) -> str | None:
        """Something of that kind that the imports have read."""
        if self._read_arguments:
            return "the command line"
        if self._read_directory:
            return "the working directory"
        if self._listed_variables:
            return "the whole environment"
        return min(self.variables & _PER_TRIAL, default=None)

    def watch_arguments(self, script: str) -> None:
        watch = self

        class Watched(list[str]):
            def __getitem__(self, index: Any) -> Any:
                watch._read_arguments |= bool(index.start if isinstance(index, slice) else index)
                return super().__getitem__(index)

            def __len__(self) -> int:
                watch._read_arguments |= _is_in_users_module()
                return super().__len__()

            def __iter__(self) -> Iterator[str]:
                watch._read_arguments |= _is_in_users_module()
                return super().__iter__()

            def __contains__(self, word: object) -> bool:
                return any(word == it for it in self)

        sys.argv = Watched([script])

    def watch_directory(self) -> None:
        original = os.getcwd

        def getcwd() -> str:
            is_last_resort = sys._getframe(1).f_globals.get("__name__") == "tempfile"
            self._read_directory |= not is_last_resort and _is_in_users_module()
            return original()

        os.getcwd = getcwd
        self._undo.callback(setattr, os, "getcwd", original)

    def _watch_variables(self) -> None:
        watch = self
        # A copy of the whole environment looks up the very strings that the listing gave it.
        listed: dict[int, str] = {}

        class Watched(_Environment):
            def __iter__(self) -> Iterator[str]:
                watch._listed_variables |= is_called_by_user()
                for name in super().__iter__():
                    yield listed.setdefault(id(name), name)

            def __getitem__(self, name: str) -> Any:
                if id(name) not in listed and isinstance(name, str) and name != _NVML_CHECK:
                    watch.variables.add(name)
                return super().__getitem__(name)

        os.environ.__class__ = Watched
        self._undo.callback(setattr, os.environ, "__class__", _Environment)
