"""Reads a sweep's results, whether it is running, has ended or was killed."""

from __future__ import annotations

import importlib
import json
import os
from pathlib import Path
from typing import Any

from ._checkpoint import open_hdf5


def _open(directory: str | os.PathLike[str]) -> Any:
    path = Path(directory).expanduser() / "results.h5"
    if not path.exists():
        has_journal = path.with_name("journal").exists()
        raise FileNotFoundError(
            f"{path} is not written yet; wait a moment, or resume the sweep"
            if has_journal
            else f"{directory} holds no sweep; name the directory that has its journal"
        )
    return open_hdf5(path)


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
    with _open(directory) as file:
        columns = json.loads(file[name].attrs["columns"])
        return pandas.DataFrame({it["name"]: _column(pandas, file, it) for it in columns})


def results(directory: str | os.PathLike[str]) -> Any:
    """The trials as a pandas DataFrame, with the columns of trials.csv."""
    return _table(directory, "trials")


def metrics(directory: str | os.PathLike[str]) -> Any:
    """A pandas DataFrame with a row for each trial and epoch, as in metrics.csv."""
    return _table(directory, "metrics")


def best(directory: str | os.PathLike[str]) -> dict[str, Any] | None:
    """What best.toml holds, with `checkpoint` as a Path. None if no trial has a score yet."""
    with _open(directory) as file:
        found: dict[str, Any] | None = json.loads(file.attrs.get("best", "null"))
    if found and "checkpoint" in found:
        found["checkpoint"] = Path(directory).expanduser() / found["checkpoint"]
    return found


def importance(directory: str | os.PathLike[str]) -> Any:
    """A pandas Series of each searched parameter's share, the greatest first.

    It is empty under PBT, and while too few configurations have a score.
    """
    with _open(directory) as file:
        shares = file.attrs.get("importance")
    if shares is None:
        raise ValueError(f"an earlier release wrote {directory}; run its config again to update it")
    series = importlib.import_module("pandas").Series
    return series(json.loads(shares), dtype=float, name="importance")
