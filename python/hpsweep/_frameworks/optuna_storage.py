"""Keeps an Optuna script away from its own storage, and from running its own study.

Every rank imports the script, and so does `hpsweep check`. None of them may add to the user's
database or delete from it, so each storage that this process opens is an empty one in memory.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .._client.after_import import after_import
from .._client.entry import StopImport, WrongEntry, import_file
from .._client.origin import noting_exit_handlers

# See optuna_script.py.
SCRIPT_MODULE, SCRIPT_VARIABLE = "hpsweep._frameworks.optuna_script", "HPSWEEP_OPTUNA_SCRIPT"
_EVENTS_WITH_EFFECTS = {
    "os.remove", "os.rename", "os.system", "socket.connect", "sqlite3.connect", "subprocess.Popen",
}  # fmt: skip


def _empty_storage(optuna: Any) -> Any:
    minimize = [optuna.study.StudyDirection.MINIMIZE]

    class Empty(optuna.storages.InMemoryStorage):
        def get_study_id_from_name(self, study_name: str) -> Any:
            """The script may load or delete a study that its real storage has."""
            try:
                return super().get_study_id_from_name(study_name)
            except KeyError:
                return self.create_new_study(minimize, study_name)

    storage = Empty()
    storage.create_new_study(minimize)  # For load_study(study_name=None).
    return storage


def _is_storage_file(path: str) -> bool:
    """Optuna's journal, or an SQLite database with Optuna's tables."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(1 << 17)
            is_database = head.startswith(b"SQLite format 3") and b"TABLE trial_params" in head
            return is_database or head.startswith(b'{"op_code"')
    return False


def _file_lost_to(event: str, arguments: tuple[Any, ...]) -> Any:
    """The path that an audited call would delete, move or empty."""
    if event == "open":
        return arguments[0] if arguments[2] & os.O_TRUNC else None
    if event == "os.remove" and arguments[1] >= 0:  # As shutil.rmtree calls it.
        return f"/proc/self/fd/{arguments[1]}/{os.fsdecode(arguments[0])}"
    return arguments[0] if event in ("os.remove", "os.rename") else None


def _has_effect(event: str, arguments: tuple[Any, ...]) -> bool:
    """Outside this process."""
    if event == "open":
        return bool(arguments[2] & os.O_ACCMODE)
    return event in _EVENTS_WITH_EFFECTS


class _Guard:
    def __init__(self) -> None:
        self.is_importing = self.is_unwinding = self.has_intervened = False
        after_import("optuna", self._patch)
        sys.addaudithook(self._protect_files)

    def _patch(self, optuna: Any) -> None:
        storages = optuna.storages

        def open_storage(kind: type, *_: Any, **__: Any) -> Any:
            if issubclass(kind, storages.InMemoryStorage):
                return object.__new__(kind)
            self.has_intervened = True
            return _empty_storage(optuna)  # Python calls no __init__ for another class's object.

        storages.BaseStorage.__new__ = staticmethod(open_storage)
        for module in (storages, getattr(storages, "journal", storages)):
            for kind in vars(module).values():
                if hasattr(kind, "read_logs"):  # A journal's backend makes its file at once.
                    kind.__init__ = lambda *_, **__: None
        for name in ("optimize", "ask"):
            setattr(optuna.Study, name, self._ending_the_import(getattr(optuna.Study, name)))

    def _ending_the_import(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def guarded(*arguments: Any, **named: Any) -> Any:
            if self.is_importing:
                self.is_unwinding = self.has_intervened = True
                raise StopImport
            return method(*arguments, **named)

        return guarded

    def _protect_files(self, event: str, arguments: tuple[Any, ...]) -> None:
        # The script's `finally` block would save the empty study over the real one.
        if self.is_unwinding and _has_effect(event, arguments):
            raise StopImport
        path = _file_lost_to(event, arguments) if self.is_importing else None
        if isinstance(path, (str, bytes, os.PathLike)) and _is_storage_file(os.fsdecode(path)):
            raise WrongEntry(
                f"importing it would delete the Optuna studies in "
                f"{os.path.basename(os.fsdecode(path))}; remove that line, or put it under "
                'if __name__ == "__main__"'
            )


@functools.cache
def guard_storage() -> _Guard:
    """From now on, for the life of this process."""
    return _Guard()


def import_script(path: Path) -> ModuleType:
    """Imports it as far as the call that would begin its study."""
    guard = guard_storage()
    guard.is_importing = True
    exit_handlers: list[Any] = []
    try:
        with noting_exit_handlers(exit_handlers):
            script = import_file(path, was_stopped=lambda: guard.is_unwinding)
        for handler in exit_handlers if guard.is_unwinding else ():
            atexit.unregister(handler)  # It too would find the study empty.
    finally:
        guard.is_importing = guard.is_unwinding = False
    if guard.has_intervened:
        _guard_later_imports(script, path)
    return script


def _guard_later_imports(script: ModuleType, path: Path) -> None:
    """A worker of joblib or multiprocessing imports the module of each function that it gets."""
    os.environ[SCRIPT_VARIABLE] = str(path)
    for member in list(vars(script).values()):
        if callable(member) and getattr(member, "__module__", None) == script.__name__:
            with contextlib.suppress(AttributeError, TypeError):
                member.__module__ = SCRIPT_MODULE
    script.__name__ = SCRIPT_MODULE
    sys.modules[SCRIPT_MODULE] = script
