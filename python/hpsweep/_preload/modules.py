"""The imports that a fork server makes, and what each trial's process changes after the fork."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import io
import os
import stat
import subprocess
import sys
import time
import traceback
import weakref
from collections.abc import Iterator
from typing import NamedTuple

from .fork_safety import Unforkable, open_descriptors, openmp_runtimes, why_unforkable
from .import_watch import ImportWatch
from .quick_exit import QuickExit
from .script_imports import Import, Script, may_set_any

_PER_TRIAL = {
    "HPSWEEP_CHECKPOINT_FLAG", "HPSWEEP_PARAMS", "HPSWEEP_RESUME_FROM", "HPSWEEP_SEED",
    "HPSWEEP_TRIAL", "HPSWEEP_TRIAL_DIR", "MASTER_PORT",
}  # fmt: skip
# A trial's code that sets one of these does not mean to configure a library. hpsweep has set the
# rank's variables already, and sysconfig reads HOME for a folder that Python fixed at its start.
_NOT_SETTINGS = {"HOME", "LOCAL_RANK", "RANK", "WORLD_SIZE"}
# Compiled libraries read these as they are loaded, which Python cannot observe.
_READ_AT_LOAD = ("GOMP_", "KMP_", "MKL_", "OMP_", "OPENBLAS_")
# With it, torch.cuda.is_available() does not start CUDA.
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_REMOVE_IT = "remove it from trial.preload"


class Settings(NamedTuple):
    keeper_program: str
    script: str
    choice: str  # A name of Preload::Choice, in launcher/worker/runners/preload.hpp.
    directory_varies: bool  # From trial to trial.
    python: list[str]  # The program and its options.
    path: list[str]  # The script's folder, and for a function the client's.
    modules: list[str]
    sources: list[str]  # The project's files that the trial runs.
    variables: dict[str, str]  # As the rank gave them, before a wrapper's changes.


class TryWithoutExtras(Exception):
    """An import that nobody asked for has spoilt the process."""


def _choose(settings: Settings, script: Script) -> tuple[list[Import], list[Import]]:
    """The imports that must succeed, and those that would only save more time."""
    if settings.choice == "named":
        needed = [Import(name) for name in settings.modules]
        extras = script.imports({it.package for it in needed})
    else:
        used, leading = script.imports(settings.modules), script.leading_imports(settings.modules)
        needed, extras = leading if settings.choice == "leading" else used, []
        all_lead = {it.package for it in used} == {it.package for it in leading}
        if settings.choice == "used_unless_leading" and all_lead:
            needed = []
    if any(it.package == "torch" for it in needed):
        extras.append(Import("torch._dynamo"))  # The first optimizer imports it, which is as slow.
    return needed, extras


def _import(it: Import) -> None:
    module = __import__(it.module, fromlist=it.names)
    for name in it.names:  # A package such as transformers imports each name on demand.
        getattr(module, name, None)


@contextlib.contextmanager
def _no_full_collections() -> Iterator[None]:
    """During imports they find almost no garbage, and take a seventh of PyTorch's import time."""
    never, usual = 2**31 - 1, gc.get_threshold()[2]
    gc.set_threshold(*gc.get_threshold()[:2], never)
    yield
    if gc.get_threshold()[2] == never:  # An import may have chosen its own.
        gc.set_threshold(*gc.get_threshold()[:2], usual)


def _failure_text(it: Import, error: BaseException) -> str:
    text = f"importing {it.module} failed: {type(error).__name__}: {error}"[:2000]
    if isinstance(error, ModuleNotFoundError):
        return f"{text}; install it for {sys.executable}, or correct trial.preload"
    return f"{text}; correct that, or {_REMOVE_IT}\n{traceback.format_exc(limit=-3)[-2000:]}"


def _reopen(descriptor: int) -> None:
    """Gives this process a position of its own in the file."""
    flags, position = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.lseek(descriptor, 0, os.SEEK_CUR)
    own = os.open(f"/proc/self/fd/{descriptor}", flags & (os.O_ACCMODE | os.O_APPEND))
    os.lseek(own, position, os.SEEK_SET)
    os.dup2(own, descriptor, inheritable=os.get_inheritable(descriptor))
    os.close(own)


class Preloaded:
    """Making one imports the modules into this process."""

    def __init__(self, settings: Settings, with_extras: bool) -> None:
        self._settings, self._script = settings, Script(settings.script)
        self._check_keeper()
        needed, extras = _choose(settings, self._script)
        self.modules = list(dict.fromkeys(it.package for it in needed))
        self.exit = QuickExit()

        memfd_create = ctypes.CDLL(None).memfd_create  # Conda's Python has no os.memfd_create.
        logs = [memfd_create(name, 0) for name in (b"stdout", b"stderr")]
        os.dup2(logs[0], 1)
        os.dup2(logs[1], 2)
        self._descriptors, self._variables_before = open_descriptors(), dict(os.environ)
        began = time.monotonic()
        with _no_full_collections():
            self._import_all(needed, extras if with_extras else [])
        self.seconds = time.monotonic() - began

        self.exit.note_imports()
        self.openmp_runtimes = openmp_runtimes()
        self._printed = [os.pread(log, os.fstat(log).st_size, 0) for log in logs]
        for log in logs:
            os.close(log)
        opened = set(open_descriptors()) - set(self._descriptors)
        self._opened = [it for it in opened if stat.S_ISREG(os.fstat(it).st_mode)]
        self.arguments = self._watch.arguments
        self.variables_read = {
            name: "=" + settings.variables[name] if name in settings.variables else ""
            for name in self._watch.variables
        }
        gc.freeze()  # A trial's collections would otherwise copy every page of the modules.

    def _check_keeper(self) -> None:
        with contextlib.suppress(OSError):
            if subprocess.run([self._settings.keeper_program], capture_output=True).returncode == 2:
                return
        raise Unforkable(
            f"{self._settings.keeper_program} does not run where Python does, as in a container"
            " that is older than the node's system; remove trial.preload"
        )

    def _import_all(self, needed: list[Import], extras: list[Import]) -> None:
        sys.path[:1] = self._settings.path  # In place of the client's folder.
        if len(self._settings.path) > 1:
            __import__("hpsweep._client.worker")
        else:  # A script imports the hpsweep that it would have found.
            for name in [it for it in sys.modules if it.partition(".")[0] == "hpsweep"]:
                del sys.modules[name]
        os.environ.setdefault(_NVML_CHECK, "1")
        with ImportWatch(self._settings.script, self._settings.path[0]) as self._watch:
            for it in needed:
                self._import_and_check(it)
            read_by_needed = set(self._watch.variables)
            try:
                for it in extras:
                    self._import_and_check(it)
            except Unforkable:
                raise TryWithoutExtras from None
        # The project may set such a variable before the code that would have made the import.
        read_by_extras = self._watch.variables - read_by_needed - _NOT_SETTINGS
        if may_set_any(read_by_extras, self._settings.sources):
            raise TryWithoutExtras
        self._watch.keep_seeded_state()
        if _NVML_CHECK not in self._variables_before:
            os.environ.pop(_NVML_CHECK, None)

    def _import_and_check(self, it: Import) -> None:
        try:
            _import(it)
        except BaseException as error:
            raise Unforkable(_failure_text(it, error)) from None
        why = why_unforkable(self._descriptors)
        if read := sorted(self._watch.variables & _PER_TRIAL):
            why = f"read {read[0]}, which differs from trial to trial"
        if self._watch.listed_variables:
            why = "read the whole environment, which differs from trial to trial"
        if self._watch.read_directory and self._settings.directory_varies:
            why = "used the working directory, which differs from trial to trial"
        if self._watch.read_arguments:
            why = "read the command line, which differs from trial to trial"
        if why:
            raise Unforkable(f"importing {it.module} {why}; {_REMOVE_IT}")
        for name in self._script.variables_changed_before(it.package):
            if name in self._watch.variables or name.startswith(_READ_AT_LOAD):
                raise Unforkable(
                    f"{os.path.basename(self._script.path)} sets {name} before it imports"
                    f" {it.package}, which is too late for a preloaded module; move {name} to"
                    f" trial.env, or remove {it.package} from trial.preload"
                )

    def adapt_to_trial(self, variables: dict[str, str]) -> None:
        """Call it in the trial's process, when that has the trial's output."""
        given = self._settings.variables
        for name in {*given, *variables}:
            was_set_by_import = os.environ.get(name) != self._variables_before.get(name)
            if given.get(name) == variables.get(name) or was_set_by_import:
                continue
            if name in variables:
                os.environ[name] = variables[name]
            else:
                os.environ.pop(name, None)
        for entry in self._settings.path:
            with contextlib.suppress(ValueError):
                sys.path.remove(entry)
        for descriptor in self._opened:
            with contextlib.suppress(OSError):
                _reopen(descriptor)
        # The next trial needs the imports' temporary folders too.
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False
        self._watch.reseed()
        if isinstance(sys.stdout, io.TextIOWrapper) and os.isatty(1):
            sys.stdout.reconfigure(line_buffering=True)
        for descriptor, text in enumerate(self._printed, 1):
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(text)
        self.exit.skip_handlers_of_libraries()
