"""Reads from a script's source what it imports, without running it."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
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


def _variables_set_by(node: ast.AST) -> list[ast.AST | None]:
    """The expressions for their names."""
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return [node.slice] if ast.unparse(node.value).endswith("environ") else []
    if not isinstance(node, ast.Call):
        return []
    function = ast.unparse(node.func)
    if function.endswith(("environ.setdefault", "putenv")):
        return [*node.args[:1]]
    if not function.endswith("environ.update"):
        return []
    keys = [key for it in node.args if isinstance(it, ast.Dict) for key in it.keys]
    return [*keys, *(ast.Constant(keyword.arg) for keyword in node.keywords)]


class Script:
    def __init__(self, path: str) -> None:
        self.path, self.text = path, ""
        self._statements: list[ast.stmt] = []
        # The trial itself reports a file that cannot be read.
        with contextlib.suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
            source = file.read()
            self.text, self._statements = source.decode(errors="replace"), ast.parse(source).body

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

    def variables_set_before(self, package: str) -> list[str]:
        """Those that the top level sets before it imports the package, if it ever does."""
        names = []
        for node in (it for statement in self._statements for it in _run_at_import(statement)):
            if any(it.package == package for it in _imports_of(node)):
                break
            keys = _variables_set_by(node)
            names += [str(key.value) for key in keys if isinstance(key, ast.Constant)]
        return names
