"""hpsweep's own policy on tables of real learning curves, beside the peers' figures.

HPSWEEP_CURVES names a folder with a .npz file for each table, and peers.json.
"""

from __future__ import annotations

import json
import math
import random
import subprocess
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# A target is the loss that this share of a table's rows reach, or else that many rows.
SHARES, FEWEST_ROWS = (0.10, 0.03, 0.01), (8, 5, 3)
CAP = 40  # In full trainings. A run that has not reached a target by then has missed it.
# Every third table by name. No constant of the scheduler was tuned on them.
SET_ASIDE = {"deepobs-cifar10", "lcbench-blood", "nmt-ru-en", "taskset-gru64", "yahpo-fashion"}
SLOW_STARTER = "nmt-bloomz"
PEERS = {
    "optuna-median": "Optuna, TPE and median",
    "optuna-hyperband": "Optuna, TPE and Hyperband",
    "optuna-halving": "Optuna, TPE and halving",
    "syne-bohb": "Syne Tune, BOHB",
    "random-asha": "Random search and ASHA",
    "cqr": "ASHA-CQR",
}

Costs = dict[str, list[list[float]]]  # By table and seed: the cost of each target.


@dataclass
class Setting:
    workers: int = 4
    scheduler: str = "auto"
    random_first: bool = False  # In place of the middle of the space.
    keys: tuple[str, ...] = ('sweep.score = "best"', "sweep.trials = 5000")
    to_the_end: bool = False  # Not just to the last target.


class Table:
    def __init__(self, path: Path) -> None:
        file = np.load(path)
        self.name = path.stem
        self.axes = json.loads(str(file["about"]))["axes"]
        losses = file["loss"].astype(float)
        rows, self.epochs = losses.shape
        best = np.sort(np.nan_to_num(losses, nan=np.inf).min(axis=1))
        places = (max(math.ceil(share * rows), least) for share, least in zip(SHARES, FEWEST_ROWS))
        self.targets = [float(best[place - 1]) for place in places]
        costs = file["seconds"].astype(float) / file["seconds"].mean() / self.epochs
        lines = [f"{rows} {self.epochs} {len(self.axes)}"]
        for axis, weight in zip(self.axes, file["weight"]):
            is_choice = int(axis["kind"] == "choice")
            lines.append(f"{axis['name']} {axis.get('count', 0)} {is_choice} {weight}")
        lines += [
            " ".join(map(str, row)) for row in np.column_stack([costs, file["x"], losses]).tolist()
        ]
        self.text = "\n".join(lines) + "\n"

    def config(self, setting: Setting, number: int) -> str:
        seed = number * 1000 + zlib.crc32(self.name.encode()) % 1000
        dice, first = random.Random(seed), []
        lines = [
            'sweep.metric = "loss"\nsweep.mode = "min"\ntrial.plugin = "synthetic"',
            f"sweep.epochs = {self.epochs}\nsweep.seed = {seed}",
            f'scheduler.algorithm = "{setting.scheduler}"',
            *setting.keys,
        ]
        for axis in self.axes:
            name, count = axis["name"], axis.get("count")
            if axis["kind"] == "choice":
                lines.append(f"params.{name}.choice = {list(range(count))}")
            elif count:
                lines.append(f"params.{name}.int = [0, {count - 1}]")
            else:
                lines.append(f"params.{name}.uniform = [0.0, 1.0]")
            first.append(f"{name} = {dice.randrange(count) if count else dice.random()}")
        if setting.random_first:
            lines.append(f"search.points = [{{ {', '.join(first)} }}]")
        return "\n".join(lines)

    def sweeps(self, driver: Path, setting: Setting, seeds: Iterable[int]) -> list[dict[str, Any]]:
        cap = max(CAP, 5 * setting.workers)
        until = "-inf inf" if setting.to_the_end else f"{self.targets[-1]} {cap}"
        requests = (f"{setting.workers} {until}\n{self.config(setting, seed)}\0" for seed in seeds)
        output = subprocess.check_output([driver], input=self.text + "".join(requests), text=True)
        sweeps = [json.loads(line) for line in output.splitlines()]
        for sweep in sweeps:
            sweep["costs"] = [
                min([cap, *(cost for cost, loss in sweep["records"] if loss <= target)])
                for target in self.targets
            ]
        return sweeps


def mean_cost(costs: Costs) -> float:
    return float(np.exp(np.mean([np.log(runs).mean() for runs in costs.values()])))


def unlucky_cost(costs: Costs) -> float:
    """The 90th percentile of the seeds."""
    logs = [np.quantile(np.log(it), 0.9, axis=0, method="median_unbiased") for it in costs.values()]
    return float(np.exp(np.mean(logs)))


def missed_share(costs: Costs) -> float:
    return float(np.mean([np.mean([run[-1] >= CAP for run in runs]) for runs in costs.values()]))


def print_row(name: str, by_workers: dict[int, Costs]) -> None:
    four = by_workers[4]
    cells = [f"{mean_cost(by_workers[it]):.2f}" if it in by_workers else "" for it in (1, 4, 16)]
    cells += [f"{unlucky_cost(four):.1f}", f"{missed_share(four):.1%}"]
    for names in (SET_ASIDE, {SLOW_STARTER}):
        part = {table: runs for table, runs in four.items() if table in names}
        cells.append(f"{mean_cost(part):.2f}" if part else "")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_costs(driver: Path, tables: list[Table], peers: dict[str, Any], seeds: int) -> None:
    print("\n| | 1 worker | 4 | 16 | 90th percentile | Missed | Set aside | Slow starter |")
    print("|---" * 8 + "|")
    for key, name in PEERS.items():
        by_workers = {
            int(workers): {it.name: [run[:3] for run in methods[key][it.name]] for it in tables}
            for workers, methods in peers.items()
            if key in methods
        }
        if 4 in by_workers:
            print_row(name, by_workers)

    def costs(setting: Setting) -> Costs:
        return {
            table.name: [sweep["costs"] for sweep in table.sweeps(driver, setting, range(seeds))]
            for table in tables
        }

    print_row("hpsweep, auto", {it: costs(Setting(it)) for it in (1, 4, 16)})
    print_row(
        "The same, with a random first trial",
        {it: costs(Setting(it, random_first=True)) for it in (1, 4, 16)},
    )
    for scheduler in ("asha", "fifo"):
        print_row(f"hpsweep, {scheduler}", {4: costs(Setting(scheduler=scheduler))})


def print_ends(driver: Path, tables: list[Table], seeds: int) -> None:
    print("\n| 16 slots | Length | Tail | Best trial completed | Slowest decision |")
    print("|---" * 5 + "|")
    settings = {
        "64 trials, fifo": ("fifo", "sweep.trials = 64"),
        "64 trials, asha": ("asha", "sweep.trials = 64"),
        "64 trials, auto": ("auto", "sweep.trials = 64"),
        "A budget of 5 trainings a slot, auto": ("auto", 'sweep.budget = "5s"'),
    }
    for name, (scheduler, key) in settings.items():
        setting = Setting(16, scheduler, keys=(key,), to_the_end=True)
        sweeps = [it for table in tables for it in table.sweeps(driver, setting, range(seeds))]
        length, tail, completed = (
            np.mean([it[figure] for it in sweeps]) for figure in ("time", "tail", "best_completed")
        )
        slowest = 1000 * max(it["slowest_decision"] for it in sweeps)
        print(
            f"| {name} | {length:.2f} | {tail:.1%} | {completed:.1%} | {slowest:.0f} ms |",
            flush=True,
        )


def print_curves(driver: Path, folder: Path, seeds: int) -> None:
    tables = [Table(path) for path in sorted(folder.glob("*.npz"))]
    if not tables:
        raise SystemExit(
            f"HPSWEEP_CURVES is {folder}, which has no .npz file; name the tables' folder"
        )
    peers = folder / "peers.json"
    print_costs(driver, tables, json.loads(peers.read_text()) if peers.exists() else {}, seeds)
    print_ends(driver, tables, max(seeds // 8, 1))
