"""The imports that a node's fork server makes, and what each forked process then changes."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import traceback
from collections.abc import Iterator

from .._client.after_import import forget_pending_calls
from .._client.generators import generators
from .._client.link import Message, memory_file
from .early_imports import TORCH_COMPILER, Reason, early_imports
from .import_watch import ImportWatch
from .keeper import why_keeper_cannot_run
from .script_imports import Import, imports_from, leading_imports
from .template import Template

_REMOVE_IT = "remove it from trial.preload"


class Unforkable(Exception):
    """The text gives the cause and the remedy."""


class TryWithoutExtras(Exception):
    """An import that nobody asked for has spoilt the process."""


def _failure_text(it: Import, error: BaseException) -> str:
    text = f"importing {it.module} failed: {type(error).__name__}: {error}"[:2000]
    if isinstance(error, ModuleNotFoundError):
        return f"{text}; install it for {sys.executable}, or correct trial.preload"
    return f"{text}; correct that, or {_REMOVE_IT}\n{traceback.format_exc(limit=-3)[-2000:]}"


@contextlib.contextmanager
def _keeping_output(printed: list[bytes]) -> Iterator[None]:
    logs = [memory_file("stdout"), memory_file("stderr")]
    os.dup2(logs[0], 1)
    os.dup2(logs[1], 2)
    yield
    sys.stdout.flush()
    for log in logs:
        printed.append(os.pread(log, os.fstat(log).st_size, 0))
        os.close(log)


class Preloaded:
    """Making one imports the modules. `settings` is the rank's message `serve_node`."""

    def __init__(self, settings: Message, with_extras: bool) -> None:
        self._settings, self._function = settings, settings["function"]
        if why := why_keeper_cannot_run(settings["keeper"]):
            raise Unforkable(f"{why}; remove trial.preload")
        self._variables_before = dict(os.environ)
        self._printed: list[bytes] = []
        self._prepare()
        with _keeping_output(self._printed):
            self.template = Template()
            with ImportWatch() as self._watch, self.template.importing():
                self._import_all(with_extras)
            self.template.seal()
        self.arguments = sys.argv
        self.variables_read = {it: settings["variables"].get(it) for it in self._watch.variables}
        if not self._function:
            generators.stop_watching()
            forget_pending_calls()

    def _prepare(self) -> None:
        sys.path[:1] = self._settings["path"]  # In place of the client's folder.
        if not self._function:  # A script imports the hpsweep that it would have found.
            for name in [it for it in sys.modules if it.partition(".")[0] == "hpsweep"]:
                del sys.modules[name]
            return generators.watch(None)
        __import__("hpsweep._client.worker")
        generators.watch(self._function["seed"])
        if self._function["is_optuna"]:
            from .._optuna.guard import guard_storage

            guard_storage()

    def _import_all(self, with_extras: bool) -> None:
        script, named = self._settings["script"], self._settings["modules"]
        if self._function:
            sys.argv = [script]
        else:
            self._watch.watch_arguments(script)
        if self._settings["directory_varies"]:
            self._watch.watch_directory()
        if not named:
            self._import_and_check(*leading_imports(script))
        for name in named:
            with early_imports.record(name, Reason.NAMED, self._watch):
                self._import_and_check(Import(name))
        if with_extras:
            try:
                self._import_extras(script, {Import(name).package for name in named})
            except Unforkable:
                raise TryWithoutExtras from None

    def _import_extras(self, script: str, packages: set[str]) -> None:
        """They only save more time."""
        extras = imports_from(script, packages)
        for it in (*extras, Import(TORCH_COMPILER)):
            is_loaded = it.module in sys.modules and not it.names
            if it.package in sys.modules and not is_loaded:
                with early_imports.record(it.module, Reason.EXTRA_FOR_NODE, self._watch):
                    self._import_and_check(it)

    def _import_and_check(self, *imports: Import) -> None:
        for it in imports:
            try:
                it.run()
            except BaseException as error:
                raise Unforkable(_failure_text(it, error)) from None
        why = self.template.why_unforkable()
        if differing := self._watch.what_differs_by_trial():
            why = f"read {differing}, which differs from trial to trial"
        if why:
            names = ", ".join(it.module for it in imports)
            raise Unforkable(f"importing {names} {why}; {_REMOVE_IT}")

    def adapt_to_trial(self, variables: dict[str, str]) -> None:
        """Call it in the trial's process, when that has the trial's output."""
        given = self._settings["variables"]
        for name in {*given, *variables}:
            if given.get(name) == variables.get(name):
                continue
            if os.environ.get(name) != self._variables_before.get(name):  # An import has set it.
                continue
            if name in variables:
                os.environ[name] = variables[name]
            else:
                os.environ.pop(name, None)
        for entry in self._settings["path"]:
            with contextlib.suppress(ValueError):
                sys.path.remove(entry)
        if isinstance(sys.stdout, io.TextIOWrapper) and os.isatty(1):
            sys.stdout.reconfigure(line_buffering=True)
        for descriptor, text in enumerate(self._printed, 1):
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(text)
