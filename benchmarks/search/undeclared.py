"""Runs the problems as Optuna objectives in the real program, with and without [params]."""

from __future__ import annotations

import csv
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from problems import PROBLEMS, Params, Problem

TRIALS = 50


def objective(trial: Any) -> float:
    problem = next(it for it in PROBLEMS if it.name == os.environ["PROBLEM"])
    params: Params = {}
    for p in problem.space:
        if any(params.get(parent) != value for parent, value in p.when.items()):
            continue
        if p.kind == "choice":
            params[p.name] = trial.suggest_categorical(p.name, p.values)
        else:
            suggest = trial.suggest_int if p.kind.endswith("int") else trial.suggest_float
            params[p.name] = suggest(p.name, *p.values, log=p.kind.startswith("log"))
    return problem.regret(params)


def regret(program: Path, problem: Problem, seed: int, declared: bool) -> float:
    lines = [
        f'sweep = {{ metric = "regret", mode = "min", trials = {TRIALS}, seed = {seed} }}',
        f'trial = {{ optuna = "{__file__}:objective", interpreter = "{sys.executable}" }}',
        *(p.declaration() for p in problem.space if declared),
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "sweep.toml"
        config.write_text("\n".join(lines))
        environment = {**os.environ, "PROBLEM": problem.name}
        subprocess.run([program, config], env=environment, check=True, capture_output=True)
        with (Path(folder) / "runs" / "sweep" / "trials.csv").open() as table:
            scores = [float(row["score"]) for row in csv.DictReader(table)]
    return min((score for score in scores if not math.isnan(score)), default=math.inf)
