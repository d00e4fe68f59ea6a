"""Ends a forked trial's process as Python would, but leaves the preloaded modules as they are.

A forked process copies each page that it writes to, and Python writes to every object that it frees
or merely looks at. So to take PyTorch's modules apart takes many times as long as the fork.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import io
import sys
import types
import weakref
from typing import Any

_ARCHIVES = ("bz2", "gzip", "h5py._hl.files", "lzma", "tarfile", "zipfile")
_STATUS_OF_A_FAILED_FLUSH = 120  # Python's own.


def _flush_files(objects: list[Any]) -> None:
    for it in objects:
        if issubclass(type(it), io.IOBase):
            with contextlib.suppress(Exception):
                it.flush()


def _close_archives(objects: list[Any]) -> None:
    """A flush does not complete these, and a preloaded module may keep them from being freed."""
    for it in reversed(objects):
        inner = it.buffer if type(it) is io.TextIOWrapper else it
        if type(inner).__module__ in _ARCHIVES:
            with contextlib.suppress(Exception):
                it.close()


def _flush_streams() -> bool:
    try:
        for stream in (sys.stderr, sys.stdout):
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
    except Exception:
        return False
    return True


def _clear_globals(names: dict[str, Any]) -> None:
    """As Python does: the private ones go first."""
    for name in sorted(names, key=lambda it: not str(it).startswith("_")):
        if name != "__builtins__":
            names[name] = None


class _WhenDropped:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __del__(self) -> None:
        self._function()


class QuickExit:
    def __init__(self) -> None:
        self.status: int | None = None  # While it is unknown, Python exits in its own slow way.
        self._libc = ctypes.PyDLL(None)
        self._files: list[Any] = []
        self._preloaded: dict[str, Any] = {}
        self._is_forked = False
        # This module comes before any import of the user's, so the handler runs after theirs.
        atexit.register(self._after_exit_handlers)

    def note_imports(self) -> None:
        self._files += [it for it in gc.get_objects() if issubclass(type(it), io.IOBase)]
        _flush_files(self._files)  # Or every trial would write the buffered text again.
        self._preloaded = dict(sys.modules)

    def after_fork(self) -> None:
        self._is_forked, self.status = True, None
        # The modules that this process imports will follow __main__ in sys.modules.
        sys.modules["__main__"] = sys.modules.pop("__main__")
        # C's exit runs the latest handlers first, and these two end it before those of the
        # preloaded libraries, which only free memory.
        self._libc.on_exit(self._libc._exit, None)
        self._libc["__cxa_atexit"](self._libc.fflush, None, None)

    def _after_exit_handlers(self) -> None:
        if not self._is_forked:
            return
        gc.collect()
        own = gc.get_objects()  # Without the imports', which are frozen.
        _flush_files([*self._files, *own])  # A module that stays may hold one.
        _close_archives(own)
        del own
        if self.status is not None:
            # Python drops this once it has stopped all other threads, just before the modules.
            sys.ps2 = _WhenDropped(self._exit)

    def _exit(self) -> None:
        """These are the steps of CPython's finalize_modules, for the script's modules alone."""
        for name in ("last_exc", "last_type", "last_value", "last_traceback", "meta_path"):
            setattr(sys, name, None)
        gc.callbacks.clear()  # Python's last collections call none, as their globals are going.
        is_flushed = _flush_streams()
        sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
        modules = [self._drop_module(name) for name in self._scripts_modules()]
        gc.collect()
        for reference in reversed(modules):
            if (module := reference and reference()) is not None:
                _clear_globals(vars(module))
        gc.collect()
        status = self.status if _flush_streams() and is_flushed else _STATUS_OF_A_FAILED_FLUSH
        self._libc.exit(status)

    def _scripts_modules(self) -> list[str]:
        """In the order of their imports. They follow __main__, so no other needs to be touched."""
        names = []
        for name, module in reversed(sys.modules.items()):
            if module is not self._preloaded.get(name):
                names.append(name)
            if name == "__main__":
                break
        return names[::-1]

    @staticmethod
    def _drop_module(name: str) -> weakref.ref[Any] | None:
        module = sys.modules.pop(name, None)
        return weakref.ref(module) if issubclass(type(module), types.ModuleType) else None


quick_exit = QuickExit()
