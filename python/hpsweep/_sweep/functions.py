"""Names a function for the config: by its module, or else by a file to which it is pickled."""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._client.entry import member_of
from .._preload.run_specifics import names_used_by

Function = Callable[..., Any]

_CODE_FIELDS = ("co_code", "co_consts", "co_names", "co_varnames", "co_argcount")
_ATOMS = (type(None), bool, int, float, complex, str, type(...))


def name_of(function: Function) -> str:
    inner = getattr(function, "func", function)  # Of a partial.
    return re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__)) or "sweep"


def _is_importable(it: Any) -> bool:
    module = sys.modules.get(getattr(it, "__module__", None) or "__main__")
    return (
        module is not None
        and module.__name__ != "__main__"
        and member_of(module, getattr(it, "__qualname__", "<none>")) is it
    )


def entry_in_module(function: Function) -> str | None:
    """As trial.python names it. None if no process could import the function."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None)
    if not (module and file and _is_importable(function)):
        return None
    if not module.__package__:
        return f"{os.path.abspath(file)}:{function.__qualname__}"
    root = Path(file).absolute().parents[module.__package__.count(".") + 1]
    return f"{root / module.__name__}:{function.__qualname__}"


class _Digest:
    """Of what a function does and uses. Its pickle would differ after each restart of a kernel."""

    def __init__(self, function: Any) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, Any] = {}  # It keeps them alive, so that no id is used twice.
        self._add(function)

    def text(self) -> str:
        return self._hash.hexdigest()[:12]

    def _add(self, it: Any) -> None:
        if type(it) in _ATOMS:
            self._hash.update(f"{it!r},".encode(errors="replace"))
        elif isinstance(it, (bytes, bytearray, pickle.PickleBuffer)):
            self._hash.update(it.raw() if isinstance(it, pickle.PickleBuffer) else it)
        elif type(it) is tuple or id(it) not in self._seen:
            self._seen[id(it)] = it
            self._hash.update(f"{type(it).__name__}(".encode())
            for part in self._parts_of(it):
                self._add(part)
            self._hash.update(b")")

    def _parts_of(self, it: Any) -> Any:
        if type(it) in (tuple, list):
            return it
        if type(it) in (dict, types.MappingProxyType):
            return it.items()
        if type(it) in (set, frozenset):
            return sorted(_Digest(item).text() for item in it)
        if isinstance(it, types.ModuleType):
            return [it.__name__]
        if isinstance(it, types.CodeType):
            return [getattr(it, field) for field in _CODE_FIELDS]
        if isinstance(it, (type, types.FunctionType)) and _is_importable(it):
            return [it.__module__, it.__qualname__]
        if isinstance(it, types.FunctionType):
            used = sorted(set(names_used_by(it)) & it.__globals__.keys())
            cells = [cell.cell_contents for cell in it.__closure__ or ()]
            names = {name: it.__globals__[name] for name in used}
            return [it.__code__, it.__defaults__, it.__kwdefaults__, cells, names]
        if isinstance(it, type):
            members = {k: v for k, v in vars(it).items() if callable(v) or not k.startswith("_")}
            return [it.__name__, it.__bases__, members]
        if isinstance(it, (staticmethod, classmethod, property)):
            return [it.fget if isinstance(it, property) else it.__func__]
        if (torch := sys.modules.get("torch")) and isinstance(
            it, torch.Tensor
        ):  # Pickles an address.
            return [
                str(it.dtype),
                tuple(it.shape),
                it.detach().cpu().reshape(-1).view(torch.uint8).numpy(),
            ]
        try:
            reduced = it.__reduce_ex__(5)
        except (TypeError, pickle.PicklingError):
            return []
        return (
            [reduced]
            if isinstance(reduced, str)
            else [list(part) if hasattr(part, "__next__") else part for part in reduced]
        )


def store(function: Function, settings: list[Function], folder: Path) -> Path:
    """Returns the file, which _client/entry.py reads. An equal function gets the same one."""
    import cloudpickle

    try:
        pickled = cloudpickle.dumps((settings, function))
    except Exception as error:
        raise TypeError(
            f"{name_of(function)} uses something that cannot be sent to another process ({error}); "
            "make that inside the function, or move the function to a module"
        ) from error
    file = folder / f"{name_of(function)}-{_Digest((settings, function)).text()}.pkl"
    folder.mkdir(parents=True, exist_ok=True)
    pending = file.with_suffix(f".{os.getpid()}.tmp")
    with pending.open("wb") as stream:
        pickle.dump([os.path.abspath(it) for it in sys.path], stream)
        stream.write(pickled)
        stream.flush()
        os.fsync(stream.fileno())
    return pending.replace(file)
