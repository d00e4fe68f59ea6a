"""Keeps what one trial does to the interpreter from reaching the next.

Global settings are put back to what the imports made them. What cannot be put back, such as a
thread that still runs, is named, and the next trial gets a new interpreter.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

_ABSENT: Any = object()
_SECONDS_FOR_THREADS = 0.2  # A data loader's threads end a moment after their work.


class _Settings(NamedTuple):
    """One family of a library's global settings. `write` is given _ABSENT to remove one."""

    module: str
    read: Callable[[Any], dict[Any, Any]]
    write: Callable[[Any, Any, Any], object]


def _write_variable(_: Any, name: bytes, value: bytes) -> None:
    if value is _ABSENT:
        del os.environb[name]
    else:
        os.environb[name] = value


def _read_logging(logging: Any) -> dict[Any, Any]:
    """A library adds its own handler for the console only once, so that kind is left in place."""
    found = {(logging.root, handler): True for handler in logging.root.handlers}
    for logger in list(logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.FileHandler):
                found[logger, handler] = True
    return {**found, (logging.root, None): logging.root.level}


def _write_logging(_: Any, key: tuple[Any, Any], value: Any) -> None:
    logger, handler = key
    if handler is None:
        logger.setLevel(value)
    elif value is _ABSENT:
        logger.removeHandler(handler)
        handler.close()
    else:
        logger.addHandler(handler)


_TORCH_FUNCTIONS = {
    "is_grad_enabled": "set_grad_enabled",
    "get_default_dtype": "set_default_dtype",
    "get_default_device": "set_default_device",
    "get_num_threads": "set_num_threads",
    "get_deterministic_debug_mode": "set_deterministic_debug_mode",
    "is_anomaly_enabled": "set_anomaly_enabled",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
}
# Under torch.backends. The later ways of choosing TF32 come last, since the earlier ones set them.
_TORCH_FLAGS = (
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "cudnn.allow_tf32",
    "fp32_precision",
    "cuda.matmul.fp32_precision",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "mkldnn.matmul.fp32_precision",
)


def _read_torch(torch: Any) -> dict[str, Any]:
    found = {}
    for name in (*_TORCH_FUNCTIONS, *_TORCH_FLAGS):
        # Each release lacks some, and a getter raises once both ways of choosing TF32 were used.
        with contextlib.suppress(AttributeError, RuntimeError):
            is_flag = name in _TORCH_FLAGS
            value = functools.reduce(getattr, name.split("."), torch.backends if is_flag else torch)
            found[name] = value if is_flag else value()
    return found


def _write_torch(torch: Any, name: str, value: Any) -> None:
    if name in _TORCH_FLAGS:
        *owners, flag = name.split(".")
        setattr(functools.reduce(getattr, owners, torch.backends), flag, value)
    else:
        # Any default device, even the CPU, makes each call of PyTorch slower.
        getattr(torch, _TORCH_FUNCTIONS[name])(None if str(value) == "cpu" else value)


def _ends(end: Callable[[Any, Any], object]) -> Callable[[Any, Any, Any], object]:
    """For what a trial opens: one that it has closed cannot be opened again."""
    return lambda module, key, value: value is _ABSENT and end(module, key)


_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGALRM, signal.SIGUSR1)
_SYS_NAMES = ("stdout", "stderr", "stdin", "excepthook")
_FAMILIES = (
    # os.environ.copy() decodes every variable, which takes longer than an empty trial does.
    _Settings("os", lambda os: os.environ._data.copy(), _write_variable),
    _Settings("sys", lambda sys: {name: getattr(sys, name) for name in _SYS_NAMES}, setattr),
    _Settings(
        "sys", lambda sys: {"argv": tuple(sys.argv)}, lambda sys, k, v: setattr(sys, k, [*v])
    ),
    _Settings(
        "_signal",
        lambda it: {number: it.getsignal(number) for number in _SIGNALS},
        lambda it, number, handler: it.signal(number, handler),
    ),
    _Settings("logging", _read_logging, _write_logging),
    _Settings(
        "multiprocessing",
        lambda it: {"method": it.get_start_method(allow_none=True)},
        lambda it, _, method: it.set_start_method(method, force=True),
    ),
    _Settings("numpy", lambda it: it.geterr(), lambda it, name, how: it.seterr(**{name: how})),
    _Settings("torch", _read_torch, _write_torch),
    _Settings("jax", lambda it: dict(it.config.values), lambda it, *new: it.config.update(*new)),
    # Without these three, the next trial would draw or log into the last one's figure or run.
    _Settings(
        "matplotlib.pyplot",
        lambda it: dict.fromkeys(it.get_fignums()),
        _ends(lambda it, number: it.close(number)),
    ),
    _Settings(
        "mlflow",
        lambda it: {run.info.run_id: None for run in it.tracking.fluent._active_run_stack.get()},
        _ends(lambda it, _: it.end_run()),
    ),
    _Settings(
        "wandb", lambda it: {it.run.id: None} if it.run else {}, _ends(lambda it, _: it.finish())
    ),
)


def _read_settings() -> dict[int, dict[Any, Any]]:
    """By index into _FAMILIES, for the libraries that are imported."""
    found = {}
    for index, family in enumerate(_FAMILIES):
        if module := sys.modules.get(family.module):
            try:
                found[index] = family.read(module)
            except AttributeError:  # It is half imported, or a file of the user's with that name.
                continue
    return found


def _changes(old: dict[Any, Any], new: dict[Any, Any]) -> dict[Any, Any]:
    if old == new:
        return {}
    keys = [key for key in {**new, **old} if old.get(key, _ABSENT) != new.get(key, _ABSENT)]
    return {key: new.get(key, _ABSENT) for key in keys}


def _is_harmless(thread: threading.Thread) -> bool:
    """These last as long as the interpreter, and do nothing for a trial that has ended."""
    if type(thread).__name__ in ("_DummyThread", "TMonitor"):  # A C++ library's, and tqdm's.
        return True
    frame = sys._current_frames().get(thread.ident or 0)
    where = frame and (frame.f_globals.get("__name__"), frame.f_code.co_name)
    return where == ("concurrent.futures.thread", "_worker")  # An executor's, waiting for work.


def _streams() -> list[Any]:
    try:
        return [sys.stdout.closed, sys.stderr.closed, os.fstat(1).st_ino, os.fstat(2).st_ino]
    except (OSError, ValueError, AttributeError):
        return []


def _compiled_graphs() -> int:
    utils = sys.modules.get("torch._dynamo.utils")
    return int(utils.counters["stats"]["unique_graphs"]) if utils else 0


class Isolation:
    """Make it when the trial's module has been imported."""

    def __init__(self) -> None:
        self._settings = _read_settings()
        self._threads = set(threading.enumerate())
        self._streams = _streams()
        self._variables: dict[str, str] = {}
        self._graphs, self._holds_graphs = _compiled_graphs(), False
        # Every import that is not yet in sys.modules goes through this function.
        bootstrap: Any = importlib.import_module("importlib._bootstrap")
        self._bootstrap, self._find_and_load = bootstrap, bootstrap._find_and_load
        bootstrap._find_and_load = self._import

    def _import(self, name: str, *arguments: Any) -> Any:
        """A module that a trial imports is never run again, so what it sets has to stay."""
        if name in sys.modules or threading.current_thread() is not threading.main_thread():
            return self._find_and_load(name, *arguments)
        self._bootstrap._find_and_load = self._find_and_load  # For the imports within this one.
        before, threads = _read_settings(), set(threading.enumerate())
        try:
            return self._find_and_load(name, *arguments)
        finally:
            self._bootstrap._find_and_load = self._import
            self._threads |= set(threading.enumerate()) - threads
            for index, after in _read_settings().items():
                known = {**self._settings.get(index, {}), **_changes(before.get(index, {}), after)}
                self._settings[index] = {k: it for k, it in known.items() if it is not _ABSENT}

    def set_variables(self, variables: dict[str, str]) -> None:
        """Those that differ by trial."""
        known = self._settings[0]
        for name, text in variables.items():
            if self._variables.get(name) != text:
                key, value = name.encode(), os.fsencode(text)
                os.environb[key] = known[key] = value
        self._variables = variables

    def clean_up(self, collect: bool) -> str | None:
        """Says what the trial has left that makes the interpreter unfit for another."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            distributed.destroy_process_group()
        changed = self._restore_settings()
        self._forget_compiled_graphs()
        if collect:
            gc.collect()
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        if _streams() != self._streams:
            return "closed or redirected its output"
        if thread := self._running_thread():
            return f"left the thread {thread.name} running"
        return changed and f"changed a setting of {changed} that cannot be put back"

    def _restore_settings(self) -> str | None:
        """Returns the library for which that failed."""
        settings = _read_settings()
        for index, now in settings.items() if settings != self._settings else ():
            family, wanted = _FAMILIES[index], self._settings.setdefault(index, now)
            if now == wanted:
                continue
            module = sys.modules[family.module]
            for _ in range(2):  # Putting one back may change another.
                for key, value in _changes(now, wanted).items():
                    with contextlib.suppress(Exception):
                        family.write(module, key, value)
                if (now := family.read(module)) == wanted:
                    break
            else:
                return family.module
        return None

    def _forget_compiled_graphs(self) -> None:
        """After a few variants of a function, torch.compile gives up and runs it uncompiled.

        Trials that reuse the first one's graphs go on doing so.
        """
        if (graphs := _compiled_graphs()) != self._graphs:
            if self._holds_graphs:
                sys.modules["torch._dynamo"].reset()
            self._graphs, self._holds_graphs = graphs, not self._holds_graphs

    def _running_thread(self) -> threading.Thread | None:
        deadline = time.monotonic() + _SECONDS_FOR_THREADS
        for thread in threading.enumerate():
            while thread not in self._threads and not _is_harmless(thread) and thread.is_alive():
                if time.monotonic() > deadline:
                    return thread
                thread.join(0.005)
        return None
