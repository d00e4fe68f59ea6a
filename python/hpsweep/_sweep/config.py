"""Makes the program's arguments and input from a config that is a path or a dict."""

from __future__ import annotations

import contextlib
import datetime
import json
import numbers
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Union

from . import functions, session
from .program import DICT_NAME, directory_of_config

Config = Union[str, "os.PathLike[str]", Mapping[str, Mapping[str, Any]]]


class Source(NamedTuple):
    arguments: list[str]
    text: str  # For the program's standard input.
    directory: Path


def _toml(value: Any, place: str) -> str:
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if value is None:
        return "{none = true}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real):
        return repr(int(value) if isinstance(value, numbers.Integral) else float(value))
    if isinstance(value, datetime.timedelta):
        return f'"{value.total_seconds()}s"'
    if isinstance(value, (str, os.PathLike)):
        return json.dumps(os.fspath(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, Mapping):
        return "{" + ", ".join(_lines(value, f"{place}.")) + "}"
    if isinstance(value, (list, tuple, range)):
        return "[" + ", ".join(_toml(item, place) for item in value) + "]"
    raise ValueError(
        f"{place} holds {value!r:.60}, but a config has only numbers, strings, lists and dicts; "
        "give it a name, and look that up in your function"
    )


def _lines(table: Mapping[Any, Any], prefix: str) -> Iterator[str]:
    for key, value in table.items():
        if value is not None or prefix.startswith("params."):  # Elsewhere None means the default.
            yield f"{_toml(str(key), prefix)} = {_toml(value, f'{prefix}{key}')}"


def _text_of(tables: Mapping[str, Mapping[str, Any]]) -> str:
    sections = ([f"[{_toml(name, name)}]", *_lines(it, f"{name}.")] for name, it in tables.items())
    return "".join(f"{line}\n" for section in sections for line in section)


@contextlib.contextmanager
def source_of(config: Config) -> Iterator[Source]:
    if not isinstance(config, Mapping):
        file = os.path.abspath(os.path.expanduser(config))
        yield Source([file], "", directory_of_config(file))
        return
    for name, table in config.items():
        if not isinstance(table, Mapping):
            raise ValueError(
                f"the config's {name!r} must be a dict; a config is a dict of tables, such as "
                '{"sweep": {"trials": 20}, "trial": {"python": train}}'
            )
    tables: dict[str, dict[str, Any]] = {"sweep": {}, "trial": {}}
    tables |= {name: dict(table) for name, table in config.items()}
    trial = tables["trial"]
    key = "optuna" if "optuna" in trial else "python"
    function = trial[key] if callable(trial.get(key)) else None
    tables["sweep"].setdefault("name", functions.name_of(function) if function else "sweep")
    if key in trial and "wrapper" not in trial:
        trial.setdefault("interpreter", sys.executable)
    settings = session.settings() if function else []
    named = function and not settings and functions.entry_in_module(function)
    if function:
        trial[key] = named or "to-be-stored.pkl"
    directory = directory_of_config(DICT_NAME, _text_of(tables))
    stored = None
    if function and not named:
        # That folder stays in place when a sweep starts afresh.
        folder = directory / "snapshots" / "functions"
        stored = trial[key] = functions.store(function, settings, folder)
    try:
        yield Source([DICT_NAME, "--stdin"], _text_of(tables), directory)
    except ValueError:
        if stored and os.listdir(directory) == ["snapshots"]:
            stored.unlink()
            with contextlib.suppress(OSError):
                os.removedirs(stored.parent)
        raise
