"""Runs hpsweep's searchers beside Optuna's samplers, and prints Markdown tables."""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import warnings
from pathlib import Path

import curves
import groups
import optuna
import speed
import undeclared
from contests import TABLES, Contest
from problems import PROBLEMS
from searchers import OPTUNA, Optuna, Setting, hpsweep

OURS = ["auto", "tpe", "cmaes", "sobol", "random"]
# Two regrets below this count as equal in a ratio, which would otherwise be 0 or infinite.
LEAST_REGRET = 1e-4


class Figures:
    """Optuna is slow, so its figures can be kept in a file, one JSON line each."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        lines = options.cache.read_text().splitlines() if options.cache.exists() else []
        self.kept = {tuple(key): figure for key, figure in map(json.loads, lines)}

    def of(self, table: str, contest: Contest, searcher: str) -> list[float]:
        counts = {"Optuna TPE": self.options.tpe_seeds, "Optuna GP": self.options.gp_seeds}
        seeds = range(counts.get(searcher, self.options.seeds))
        return [self.one(table, contest, searcher, seed) for seed in seeds]

    def one(self, table: str, contest: Contest, searcher: str, seed: int) -> float:
        setting = Setting(contest.space, seed, **contest.options)
        if searcher not in OPTUNA:
            with hpsweep(self.options.driver, searcher, setting) as ours:
                return contest.play(ours, seed)
        key = (optuna.__version__, table, contest.name, searcher, seed)
        if key not in self.kept:
            self.kept[key] = contest.play(Optuna(searcher, setting), seed)
            with self.options.cache.open("a") as file:
                print(json.dumps([key, self.kept[key]]), file=file)
        return float(self.kept[key])


def is_worse_beyond_noise(ours: list[float], theirs: list[float]) -> bool:
    """A one-sided Mann-Whitney test at 5%, by the normal approximation."""
    pairs = len(ours) * len(theirs)
    losses = sum((a > b) + (a == b) / 2 for a in ours for b in theirs)
    return losses - pairs / 2 > 1.645 * math.sqrt(pairs * (len(ours) + len(theirs) + 1) / 12)


def print_quality(table: str, figures: Figures, ours: list[str]) -> None:
    title, contests = TABLES[table]
    peers = ["Optuna TPE"] if table == "asha" else list(OPTUNA)
    columns = ["Problem", *ours, *peers]
    print(f"\n{title}\n\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    ratios, lost = [], []
    for contest in contests:
        row = {name: figures.of(table, contest, name) for name in columns[1:]}
        medians = {name: statistics.median(row[name]) for name in row}
        cells = " | ".join(f"{median:.2g}" for median in medians.values())
        print(f"| {contest.name} | {cells} |", flush=True)
        better = min(peers, key=medians.__getitem__)
        ratios.append(max(medians[ours[0]], LEAST_REGRET) / max(medians[better], LEAST_REGRET))
        if is_worse_beyond_noise(row[ours[0]], row[better]):
            lost.append(contest.name)
    print(
        f"\n{ours[0]} over Optuna's better sampler: {statistics.geometric_mean(ratios):.2g} in the "
        f"geometric mean; worse beyond noise on: {', '.join(lost) or 'none'}"
    )


def print_undeclared(program: Path, seeds: int) -> None:
    print("\n| Problem | Declared | As the trials ask |\n|---|---|---|")
    ratios, lost = [], []
    for problem in (it for it in PROBLEMS if not it.noise):
        declared, asked = (
            [undeclared.regret(program, problem, seed, declares) for seed in range(seeds)]
            for declares in (True, False)
        )
        medians = statistics.median(declared), statistics.median(asked)
        print(f"| {problem.name} | {medians[0]:.2g} | {medians[1]:.2g} |", flush=True)
        ratios.append(max(medians[1], LEAST_REGRET) / max(medians[0], LEAST_REGRET))
        if is_worse_beyond_noise(asked, declared):
            lost.append(problem.name)
    print(
        f"\nAsked over declared: {statistics.geometric_mean(ratios):.2g} in the geometric mean; "
        f"worse beyond noise on: {', '.join(lost) or 'none'}"
    )


def main() -> None:
    parts = ["curves", *TABLES, "speed", "undeclared", "groups"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the search_driver program")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--searchers", nargs="+", default=OURS[:2], choices=[*OURS, "gp"])
    parser.add_argument("--seeds", type=int, default=30, help="for hpsweep's searchers")
    parser.add_argument("--curve-seeds", type=int, default=32, help="on the real curves")
    parser.add_argument("--tpe-seeds", type=int, default=12, help="for Optuna's TPE")
    parser.add_argument("--gp-seeds", type=int, default=3, help="for Optuna's GP")
    parser.add_argument(
        "--cache", type=Path, help="for Optuna's figures; default: beside the driver"
    )
    options = parser.parse_args()
    options.cache = options.cache or options.driver.with_name("optuna-figures.jsonl")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    print("Optuna", optuna.__version__)
    figures = Figures(options)
    for part in options.only:
        if part == "curves" and "HPSWEEP_CURVES" not in os.environ:
            print("\nSkipping the real learning curves, since HPSWEEP_CURVES is not set")
        elif part == "curves":
            folder = Path(os.environ["HPSWEEP_CURVES"])
            curves.print_curves(
                options.driver.with_name("curve_driver"), folder, options.curve_seeds
            )
        elif part == "speed":
            speed.print_speed(options.driver)
        elif part == "groups":
            groups.print_groups(options.driver, options.seeds)
        elif part == "undeclared":
            print_undeclared(options.driver.parents[1] / "bin" / "hpsweep", options.seeds)
        else:
            print_quality(part, figures, options.searchers)


if __name__ == "__main__":
    main()
