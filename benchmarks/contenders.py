"""Starts hpsweep and its peers as whole processes, and times them."""

from __future__ import annotations

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Container
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SCRATCH = tempfile.TemporaryDirectory(prefix="hpsweep-bench-")
DIRECTORY = Path(SCRATCH.name) / "runs"
CORES = len(os.sched_getaffinity(0))
PEER_VARIABLES = {"PYTHONPATH": f"{HERE}:{HERE.parent / 'python'}", "OMP_NUM_THREADS": "1"}
Tables = dict[str, dict[str, Any]]


def mpirun(ranks: int) -> list[str]:
    return ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)] if ranks else []


def timed(
    *command: object, statuses: Container[object] = (0,), **variables: str
) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env={**os.environ, **variables},
        timeout=900,
    )
    if done.returncode not in statuses:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began, done.stdout


def peer(
    script: str, job: dict[str, Any], launcher: list[str] | None = None, **variables: str
) -> dict[str, float]:
    command = [*(launcher or [sys.executable]), HERE / "peers" / script, json.dumps(job)]
    seconds, out = timed(*command, **PEER_VARIABLES, **variables)
    return {"seconds": seconds, **json.loads(out.splitlines()[-1])}


def hydra(grid: dict[str, list[Any]], slots: int) -> float:
    """The seconds of a multirun. Hydra's default launcher is serial, so it gets joblib's."""
    overrides = [f"+{name}={','.join(map(str, values))}" for name, values in grid.items()]
    launcher = ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={slots}"]
    command = [sys.executable, HERE / "peers" / "hydra_multirun.py", "--multirun", *launcher]
    with tempfile.TemporaryDirectory() as folder:
        return timed(*command, f"hydra.sweep.dir={folder}", *overrides, **PEER_VARIABLES)[0]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def command_for(tables: Tables, ranks: int, program: str = "hpsweep") -> list[str]:
    """That of a new sweep in DIRECTORY."""
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    sweep = {
        "metric": "loss",
        "mode": "min",
        "directory": str(DIRECTORY),
        **tables.get("sweep", {}),
    }
    config = Path(SCRATCH.name) / "config.toml"
    config.write_text(
        "".join(f"{name} = {_toml(table)}\n" for name, table in {**tables, "sweep": sweep}.items())
    )
    return [*mpirun(ranks), program, str(config)]


def hpsweep(tables: Tables, ranks: int, program: str = "hpsweep", **variables: str) -> float:
    return timed(*command_for(tables, ranks, program), **variables)[0]


def column(table: str, name: str) -> list[float]:
    with (DIRECTORY / table).open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def record_times(tag: str) -> list[float]:
    lines = (line.split("\t") for line in (DIRECTORY / "journal").read_text().splitlines())
    return [float(fields[3]) for fields in lines if fields[1] == tag]
