"""Reads from a script's source what it imports, without running it."""

from __future__ import annotations

import ast
import importlib.util
import os
import warnings
from collections.abc import Collection
from typing import NamedTuple

from .._client.origin import is_users


class Import(NamedTuple):
    module: str
    names: tuple[str, ...] = ()  # After `from module import`.

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def run(self) -> None:
        module = __import__(self.module, fromlist=self.names)
        for name in self.names:  # A package such as transformers imports each name on demand.
            getattr(module, name, None)


def _imports_of(statement: ast.AST) -> list[Import]:
    if isinstance(statement, ast.Import):
        return [Import(alias.name) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and statement.level == 0:
        return [Import(statement.module, tuple(alias.name for alias in statement.names))]
    return []


def _statements(path: str) -> list[ast.stmt] | None:
    """The trial reports a file that cannot be read, and any warning, by itself."""
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def imports_from(path: str, packages: Collection[str]) -> list[Import]:
    """Those at the script's top level."""
    found = (it for statement in _statements(path) or () for it in _imports_of(statement))
    return [it for it in found if it.package in packages]


def _files_of(module: str) -> list[str] | None:
    """The user's files that importing it runs, in order. None if it is a library's."""
    package, *inner = module.split(".")
    spec = importlib.util.find_spec(package) if package != "__main__" else None
    if spec is None:
        return [""]
    folder = next(iter(spec.submodule_search_locations or ()), "")
    place = spec.origin if spec.has_location else folder
    if not (place and is_users(place)):
        return None
    files = [place] if spec.has_location else []
    for name in inner:
        folder = os.path.join(folder, name)
        candidates = os.path.join(folder, "__init__.py"), folder + ".py"
        files += [it for it in candidates if os.path.isfile(it)][:1]
    return files


def _add_leading(files: list[str], found: list[Import], seen: set[str]) -> bool:
    """Returns whether the files do nothing but import."""
    for path in (it for it in files if it not in seen):
        seen.add(path)
        if (statements := _statements(path)) is None:
            return False
        for statement in statements:
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                continue  # A docstring.
            if not (imports := _imports_of(statement)):
                return False
            for it in imports:
                if (own := _files_of(it.module)) is None:
                    found.append(it)
                elif not _add_leading(own, found, seen) or it.names:  # A name may be a module.
                    return False
    return True


def leading_imports(entry: str) -> list[Import]:
    """The libraries that the entry imports before any line of the user's does anything else.

    To make just these imports beforehand, in their order, changes nothing that the file does.
    """
    found: list[Import] = []
    files = [entry] if entry.endswith(".py") else _files_of(os.path.basename(entry))
    _add_leading(files or [], found, set())
    return found
