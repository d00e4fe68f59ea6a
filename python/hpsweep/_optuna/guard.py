"""Keeps an Optuna script away from its own storage, and from running its own study.

Every rank imports the script, and so does `hpsweep check`. None of them may add to the user's
database or delete from it, so each storage that this process opens is an empty one in memory.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._client.after_import import after_import
from .._client.entry import StopImport, WrongEntry

# It takes the name of the study's method that the script has called, and that call's arguments.
AtStudy = Callable[[str, tuple[Any, ...], dict[str, Any]], None]

_IN_CHILDREN = str(Path(__file__).with_name("in_children"))
_IMPORTING = "HPSWEEP_OPTUNA_IMPORTING"  # For the processes that the script starts.
_EVENTS_WITH_EFFECTS = {
    "os.remove", "os.rename", "os.rmdir", "os.system", "socket.connect", "sqlite3.connect",
    "subprocess.Popen",
}  # fmt: skip


def _empty_storage(optuna: Any) -> Any:
    minimize = [optuna.study.StudyDirection.MINIMIZE]

    class Empty(optuna.storages.InMemoryStorage):
        def invent(self, study_name: str | None = None) -> Any:
            study_id = self.create_new_study(minimize, study_name)
            self.invented_studies.append(study_id)
            return study_id

        def get_study_id_from_name(self, study_name: str) -> Any:
            """The script may load or delete a study that its real storage has."""
            try:
                return super().get_study_id_from_name(study_name)
            except KeyError:
                return self.invent(study_name)

        def __reduce__(self) -> tuple[Any, ...]:
            return optuna.storages.InMemoryStorage, (), self.__getstate__()

    storage = Empty()
    storage.invented_studies = []
    storage.invent()  # For load_study(study_name=None).
    return storage


def stands_in_for_storage(study: Any) -> bool:
    return hasattr(study._storage, "invented_studies")


def is_invented(study: Any) -> bool:
    """Whether only the user's storage knows the study's directions."""
    return study._study_id in getattr(study._storage, "invented_studies", ())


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


class Guard:
    def __init__(self) -> None:
        self.is_unwinding = False
        self._at_study: AtStudy | None = None
        self._importer = 0, 0  # Its process and its thread.
        after_import("optuna", self._patch)
        after_import("optuna_integration.pytorch_distributed", self._patch_shared_trial)
        sys.addaudithook(self._protect_files)

    def _patch(self, optuna: Any) -> None:
        storages = optuna.storages

        def open_storage(kind: type, *_: Any, **__: Any) -> Any:
            if issubclass(kind, storages.InMemoryStorage) or kind.__module__.startswith("hpsweep."):
                return object.__new__(kind)
            return _empty_storage(optuna)  # Python calls no __init__ for another class's object.

        storages.BaseStorage.__new__ = staticmethod(open_storage)
        for module in (storages, getattr(storages, "journal", storages)):
            for kind in vars(module).values():
                if hasattr(kind, "read_logs"):  # A journal's backend makes its file at once.
                    kind.__init__ = lambda *_, **__: None
        for name in ("optimize", "ask"):
            self._intercept(optuna.Study, name)

    def _patch_shared_trial(self, module: Any) -> None:
        """Under TorchDistributedTrial, the other ranks call the objective without a study."""
        self._intercept(module.TorchDistributedTrial, "__init__")

    def _intercept(self, kind: type, name: str) -> None:
        method = getattr(kind, name)

        @functools.wraps(method)
        def guarded(*arguments: Any, **named: Any) -> Any:
            if self.is_unwinding:
                raise StopImport
            if _IMPORTING not in os.environ:
                return method(*arguments, **named)
            if not self._at_study or self._importer != (os.getpid(), threading.get_ident()):
                raise RuntimeError(
                    f"the script calls {kind.__name__}.{name} in another process or thread; "
                    "call it once in the script itself, since hpsweep runs trials in parallel"
                )
            at_study = self._at_study
            self._end_import()
            at_study(name, arguments, named)
            self.is_unwinding = True
            raise StopImport

        setattr(kind, name, guarded)

    def _end_import(self) -> None:
        self._at_study = None
        os.environ.pop(_IMPORTING, None)

    @contextlib.contextmanager
    def importing(self, at_study: AtStudy) -> Iterator[None]:
        """The script gets no further than the call that would begin its study."""
        path = os.environ.get("PYTHONPATH", "")
        if _IN_CHILDREN not in path:
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_IN_CHILDREN, path]))
        os.environ[_IMPORTING] = "1"
        self._at_study, self._importer = at_study, (os.getpid(), threading.get_ident())
        try:
            yield
        except BaseException:
            if not self.is_unwinding:  # The script's handlers may have raised another error.
                raise
        finally:
            self._end_import()
            self.is_unwinding = False

    def _protect_files(self, event: str, arguments: tuple[Any, ...]) -> None:
        # The script's `finally` block would save the empty study over the real one.
        if self.is_unwinding and _has_effect(event, arguments):
            raise StopImport
        path = _file_lost_to(event, arguments) if self._at_study else None
        if isinstance(path, (str, bytes, os.PathLike)) and _is_storage_file(os.fsdecode(path)):
            raise WrongEntry(
                f"running it would delete the Optuna studies in "
                f"{os.path.basename(os.fsdecode(path))}; remove that line"
            )


@functools.cache
def guard_storage() -> Guard:
    """From now on, for the life of this process."""
    return Guard()
