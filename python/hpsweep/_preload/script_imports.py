"""Reads from a script's source what it imports, without running it."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from typing import NamedTuple

# These set nothing up for the libraries that are imported after them.
_NEUTRAL = {"PIL", "einops", "h5py", "hpsweep", "matplotlib", "optuna", "tqdm", "yaml"}


class Import(NamedTuple):
    module: str
    names: tuple[str, ...] = ()  # After `from module import`.

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def _imports_of(statement: ast.AST) -> list[Import]:
    if isinstance(statement, ast.Import):
        return [Import(alias.name) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and statement.level == 0:
        return [Import(statement.module, tuple(alias.name for alias in statement.names))]
    return []


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all within it, but for the bodies of functions."""
    yield node
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _run_at_import(child)


def _assignments(node: ast.AST) -> list[tuple[ast.AST | None, ast.AST]]:
    """The expressions for the name and the value of each variable that the node sets."""
    if isinstance(node, ast.Assign):
        items = [it for it in node.targets if isinstance(it, ast.Subscript)]
        return [(it.slice, node.value) for it in items if ast.unparse(it.value).endswith("environ")]
    if not isinstance(node, ast.Call):
        return []
    function = ast.unparse(node.func)
    if function.endswith("environ.update"):
        tables = [it for it in node.args if isinstance(it, ast.Dict)]
        pairs = [pair for table in tables for pair in zip(table.keys, table.values)]
        return [*pairs, *((ast.Constant(it.arg), it.value) for it in node.keywords)]
    if not function.endswith(("environ.setdefault", "putenv")) or len(node.args) != 2:
        return []
    is_kept = function.endswith("setdefault") and _text_of(node.args[0]) in os.environ
    return [] if is_kept else [(node.args[0], node.args[1])]


def _parse(path: str) -> ast.Module:
    """Empty if the file cannot be read. The trial reports that, and any warning, by itself."""
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(file.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _key_read_by(node: ast.AST) -> ast.AST | None:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        return node.slice
    if isinstance(node, ast.Compare):
        return node.left
    if isinstance(node, ast.Call) and node.args:
        function = getattr(node.func, "attr", getattr(node.func, "id", ""))
        return node.args[0] if function in ("get", "getenv") else None
    return None


def _variables_it_may_set(module: ast.Module) -> Iterator[str]:
    """Its keyword arguments, and its strings NAME and NAME=value that do more than look one up."""
    read = set(map(_key_read_by, ast.walk(module)))
    for node in ast.walk(module):
        if isinstance(node, ast.keyword) and node.arg:
            yield node.arg
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in read:
            yield from re.findall(r"^\w+$|\b\w+(?==)", node.value)


def may_set_any(variables: set[str], sources: list[str]) -> bool:
    """In a file that is not Python, such as Hydra's config, any mention of a variable counts."""
    for path in sources:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            named = variables.intersection(re.findall(r"\w+", file.read()))
            if named and path.endswith(".py"):
                named.intersection_update(_variables_it_may_set(_parse(path)))
            if named:
                return True
    return False


def _text_of(node: ast.AST | None) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ""


class Script:
    def __init__(self, path: str) -> None:
        self.path = path
        self._statements = _parse(path).body

    def _is_beside_it(self, package: str) -> bool:
        stem = os.path.join(os.path.dirname(self.path), package)
        return os.path.exists(stem + ".py") or os.path.exists(stem + "/__init__.py")

    def imports(self, packages: Collection[str]) -> list[Import]:
        """The top level's imports from those packages."""
        found = (it for statement in self._statements for it in _imports_of(statement))
        return [it for it in found if it.package in packages and not self._is_beside_it(it.package)]

    def leading_imports(self, packages: Collection[str]) -> list[Import]:
        """Those of them that come before any code which could prepare for them."""
        neutral = {*getattr(sys, "stdlib_module_names", ()), *_NEUTRAL, *packages}
        found: list[Import] = []
        for statement in self._statements:
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                continue
            if not (imports := _imports_of(statement)):
                return found
            for it in imports:
                if it.package not in neutral or self._is_beside_it(it.package):
                    return found
                found += [it] if it.package in packages else []
        return found

    def _brings(self, it: Import, package: str) -> bool:
        own = os.path.join(os.path.dirname(self.path), *it.module.split(".")) + ".py"
        inner = (found for node in Script(own)._statements for found in _imports_of(node))
        return any(found.package == package for found in (it, *inner))

    def variables_changed_before(self, package: str) -> list[str]:
        """Those that the top level changes before it imports the package, if it ever does."""
        names = []
        for node in (it for statement in self._statements for it in _run_at_import(statement)):
            if any(self._brings(it, package) for it in _imports_of(node)):
                break
            for key, value in _assignments(node):
                if (name := _text_of(key)) and os.environ.get(name) != _text_of(value):
                    names.append(name)
        return names
