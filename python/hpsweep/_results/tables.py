"""Reads a sweep's results, whether it is running, has ended or was killed."""

from __future__ import annotations

import errno
import importlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .hdf5 import open_hdf5

_FORMAT_VERSION = 2  # Of results.h5.

_T = TypeVar("_T")


def directory_of(given: str | os.PathLike[str]) -> Path:
    """A config stands for its sweep's directory."""
    path = Path(given).expanduser()
    if not path.is_file():
        return path
    from .._sweep.program import directory_of_config

    return directory_of_config(path)


def _find(directory: str | os.PathLike[str]) -> Path:
    path = directory_of(directory) / "results.h5"
    # A sweep that has just begun holds its lock, and writes the file a moment later.
    deadline = time.monotonic() + 10
    while not path.exists() and path.with_name("lock").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    if not path.exists():
        has_journal = path.with_name("journal").exists()
        raise FileNotFoundError(
            f"{path} is not written yet; wait a moment, or resume the sweep"
            if has_journal
            else f"{directory} holds no sweep; name the directory that has its journal"
        )
    return path


def _read(directory: str | os.PathLike[str], take: Callable[[Any], _T]) -> _T:
    def attempt() -> _T:
        with open_hdf5(_find(directory), _FORMAT_VERSION) as file:
            return take(file)

    try:
        return attempt()
    except OSError as error:
        if error.errno != errno.ESTALE:
            raise
    return attempt()  # A running sweep has replaced the file, and NFS has dropped the old one.


def _column(pandas: Any, file: Any, column: dict[str, str]) -> Any:
    if "json" in column:
        values = [json.loads(text) for text in file[column["json"]][()]]
        kinds = {type(value) for value in values if value is not None}
        dtype = "Int64" if kinds == {int} else "boolean" if kinds == {bool} else None
        return pandas.Series(values, dtype=dtype)
    dataset = file[column["path"]]
    return dataset.asstr(errors="replace")[()] if dataset.dtype == object else dataset[()]


def _table(directory: str | os.PathLike[str], name: str) -> Any:
    pandas = importlib.import_module("pandas")

    def take(file: Any) -> Any:
        columns = json.loads(file[name].attrs["columns"])
        return pandas.DataFrame({it["name"]: _column(pandas, file, it) for it in columns})

    return _read(directory, take)


def results(directory: str | os.PathLike[str]) -> Any:
    """The trials as a pandas DataFrame, with the columns of trials.csv."""
    return _table(directory, "trials")


def metrics(directory: str | os.PathLike[str]) -> Any:
    """A pandas DataFrame with a row for each trial and epoch, as in metrics.csv."""
    return _table(directory, "metrics")


def best(directory: str | os.PathLike[str], **group: Any) -> dict[str, Any] | None:
    """What best.toml holds, with `checkpoint` as a Path. None if no trial has a score yet.

    With sweep.group_by, `best(directory, width=256)` is the winner of that group. Without such
    values it is the best of all groups, and its `groups` lists the winner of each.
    """
    directory = directory_of(directory)
    found, groups = _read(
        directory,
        lambda file: [json.loads(file.attrs.get(it, "null")) for it in ("best", "groups")],
    )
    winners = [it for it in groups or () if "trial" in it]
    for winner in filter(None, [found, *winners]):
        if "checkpoint" in winner:
            winner["checkpoint"] = directory / winner["checkpoint"]
    if not group:
        return found and ({**found, "groups": winners} if groups else found)
    chosen = [it for it in groups or () if it["group"] == group]
    if not chosen:
        known = ", ".join(str(it["group"]) for it in (groups or ())[:20])
        remedy = f"its groups are {known}" if groups else "it has no sweep.group_by"
        raise ValueError(f"{directory} has no group {group}; {remedy}")
    return chosen[0] if chosen[0] in winners else None


def importance(directory: str | os.PathLike[str]) -> Any:
    """A pandas Series of each searched parameter's share, the greatest first.

    It is empty if the sweep cannot tell, and its `attrs["why_empty"]` then has the reason.
    """
    shares, reason = _read(
        directory, lambda file: (file.attrs.get("importance"), file.attrs.get("why_no_importance"))
    )
    if shares is None:
        raise ValueError(f"an earlier release wrote {directory}; run its config again to update it")
    pandas = importlib.import_module("pandas")
    series = pandas.Series(json.loads(shares), dtype=float, name="importance")
    if reason:
        series.attrs["why_empty"] = reason
    return series
