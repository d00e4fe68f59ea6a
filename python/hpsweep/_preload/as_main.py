"""Runs `python script.py`, `python -m module` or `python -c code` in this interpreter."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
import types
from importlib.machinery import BuiltinImporter, SourceFileLoader
from typing import Any

from .quick_exit import quick_exit


def _put_first_on_path(folder: str) -> None:
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path.insert(0, folder)


def _read_script(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        print(f"{sys.executable}: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        sys.exit(2)


def run_in_main(arguments: list[str], held_argv: list[str]) -> None:
    """`held_argv` is what a preloaded module has got by `from sys import argv`."""
    main: Any = types.ModuleType("__main__")
    main.__builtins__, main.__loader__ = builtins, BuiltinImporter
    # By the second name, multiprocessing finds the script's classes. Both stay at the end of
    # sys.modules, where QuickExit looks for the script's modules.
    for name in ("__main__", "__mp_main__"):
        if sys.modules.pop(name, None):
            sys.modules[name] = main
    # It is what Python itself calls for -m.
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    first, path = arguments[0], os.path.join(os.getcwd(), arguments[0])
    sys.argv = [first, *arguments[2:]] if first in ("-m", "-c") else [*arguments]
    held_argv[:] = [held_argv[0] if first == "-m" else first, *sys.argv[1:]]
    if first == "-m":
        _put_first_on_path(os.getcwd())
        run_module(arguments[1])
    elif first == "-c":
        _put_first_on_path("")
        exec(compile(arguments[1], "<string>", "exec", dont_inherit=True), vars(main))
    elif pkgutil.get_importer(path):  # A folder or a zip file.
        sys.path.insert(0, path)
        run_module("__main__", alter_argv=False)
    else:
        _put_first_on_path(os.path.dirname(os.path.realpath(path)))
        main.__file__, main.__cached__ = path, None
        main.__loader__ = SourceFileLoader("__main__", path)
        exec(compile(_read_script(path), path, "exec", dont_inherit=True), vars(main))


def run_as_main(python: list[str], arguments: list[str], held_argv: list[str]) -> None:
    """An exception goes on to Python, which then exits as it would for the script."""
    sys.orig_argv = [*python, *arguments]
    try:
        run_in_main(arguments, held_argv)
        quick_exit.status = 0
    except SystemExit as exiting:
        code = 0 if exiting.code is None else exiting.code
        quick_exit.status = code & 0xFF if isinstance(code, int) else 1
        raise
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.excepthook = lambda *_: None
        if not isinstance(error, KeyboardInterrupt):  # For that, Python kills itself with SIGINT.
            quick_exit.status = 1
        raise
