"""What a notebook or a main script has set in other modules, which a trial imports afresh."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._client.origin import is_users

Setting = Callable[[], object]

_CHANGING_METHODS = ("add", "append", "clear", "extend", "insert", "pop", "remove", "update")
# A trial has its own streams and arguments, and inherits the path and the environment.
_LEFT_ALONE = ("sys", "os", "builtins", "hpsweep", "matplotlib", "pandas", "IPython")


def _sources() -> Iterator[str]:
    """The cells that have run, or the script."""
    main = vars(sys.modules["__main__"])
    yield from main.get("_ih", ())
    with contextlib.suppress(OSError, KeyError, ValueError):
        yield Path(main["__file__"]).read_text()


def _dotted_name(node: ast.AST) -> list[str]:
    """That of `a.b.c`, or of `a.b.c[0]`. Empty for any other expression."""
    if isinstance(node, ast.Subscript):
        return _dotted_name(node.value)
    if isinstance(node, ast.Attribute):
        inner = _dotted_name(node.value)
        return inner and [*inner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def _changed_names() -> Iterator[list[str]]:
    for source in _sources():
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(source)):
                if isinstance(getattr(node, "ctx", None), ast.Store):
                    yield _dotted_name(node)
                elif isinstance(node, ast.Attribute) and node.attr in _CHANGING_METHODS:
                    yield _dotted_name(node.value)


def _set_attribute(module: str, path: list[str], value: Any) -> None:
    setattr(functools.reduce(getattr, path[:-1], importlib.import_module(module)), path[-1], value)


def _assignments() -> Iterator[Setting]:
    """As in `config.LR = 0.1`, or `config.SIZES["hidden"] = 64`."""
    main = vars(sys.modules["__main__"])
    for first, *path in sorted({tuple(it) for it in _changed_names() if len(it) > 1}):
        owner = main.get(first)
        if isinstance(owner, type) and owner.__module__ != "__main__":
            path = [*owner.__qualname__.split("."), *path]
            owner = sys.modules.get(owner.__module__)
        if not isinstance(owner, types.ModuleType) or owner.__name__.split(".")[0] in _LEFT_ALONE:
            continue
        with contextlib.suppress(AttributeError):
            value = functools.reduce(getattr, path, owner)
            is_plain = isinstance(value, (bool, int, float, str, type(None)))
            if is_plain or is_users(str(getattr(owner, "__file__", None) or "<none>")):
                yield functools.partial(_set_attribute, owner.__name__, path, value)


def _call(module: str, name: str, *arguments: Any, **named: Any) -> None:
    getattr(importlib.import_module(module), name)(*arguments, **named)


def _library_settings() -> Iterator[Setting]:
    """Those that change a model's numbers, where they differ from their defaults."""
    if torch := sys.modules.get("torch"):
        for setter, value, usual in (
            ("set_default_dtype", torch.get_default_dtype(), torch.float32),
            ("set_float32_matmul_precision", torch.get_float32_matmul_precision(), "highest"),
        ):
            if value != usual:
                yield functools.partial(_call, "torch", setter, value)
    if sklearn := sys.modules.get("sklearn._config"):
        usual = sklearn._global_config
        if changed := {key: it for key, it in sklearn.get_config().items() if it != usual[key]}:
            yield functools.partial(_call, "sklearn", "set_config", **changed)


def settings() -> list[Setting]:
    """Calling them in a new process sets the same there."""
    return [*_assignments(), *_library_settings()]
