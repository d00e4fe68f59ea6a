"""Runs hpsweep and its peers in turn on the same cores, and prints medians with their range."""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from alone import scale, teardown, waiting
from contenders import CORES
from first_use import first_use
from interfaces import results, sweeps
from jobs import jobs, slow_disk
from overhead import baseline, empty, script, startup
from stalls import checkpoints, stalls
from sweeps import HAS_GPU, Figures
from target import calibrate, target
from training import asha, gpu, grid, grid16, step

Part = Callable[[argparse.Namespace], Figures]


def repeated(once: Callable[[], Figures]) -> Part:
    return lambda options: (figure for _ in range(options.repeats) for figure in once())


PARTS: dict[str, Part] = {
    "target": lambda options: target(options.seeds),
    **{part.__name__: repeated(part) for part in (grid, grid16, startup, script, stalls)},
    **{it.__name__: repeated(it) for it in (empty, asha, step, waiting, teardown, scale, jobs)},
    **{it.__name__: repeated(it) for it in (sweeps, results)},
    **({"gpu": repeated(gpu)} if HAS_GPU else {}),
}
ONLY_BY_NAME: dict[str, Part] = {
    "baseline": lambda options: repeated(lambda: baseline(options.baseline))(options),
    "checkpoints": repeated(checkpoints),
    "first-use": repeated(first_use),
    "slow-disk": repeated(slow_disk),
    "calibrate": lambda _: calibrate(),
}


def print_part(name: str, figures: Figures) -> None:
    """Each figure goes to standard error as it comes, and the medians to standard output."""
    runs: dict[str, list[float]] = {}
    for label, value in figures:
        print(f"{name}: {label}: {value:.4g}", file=sys.stderr)
        runs.setdefault(label, []).append(value)
    print(f"\n| {name} | Median | Range |\n|---|---|---|")
    for label, values in runs.items():
        spread = f"{min(values):.4g} to {max(values):.4g}"
        print(f"| {label} | {statistics.median(values):.4g} | {spread} |", flush=True)


def main() -> None:
    parts = {**PARTS, **ONLY_BY_NAME}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join(parts)}; by default all but {', '.join(ONLY_BY_NAME)}",
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs of each part; 3 by default")
    parser.add_argument("--seeds", type=int, default=10, help="for target; 10 by default")
    parser.add_argument(
        "--baseline", type=Path, metavar="PROGRAM", help="for baseline: another hpsweep program"
    )
    options = parser.parse_args()
    if "gpu" in options.parts and not HAS_GPU:
        parser.error("PyTorch finds no GPU; on a machine with one, run ./dev cuda bench")
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}; ./dev bench search compares the searchers")
    if min(options.repeats, options.seeds) < 1:
        parser.error("--repeats and --seeds must be at least 1")
    if "baseline" in options.parts and not (options.baseline and options.baseline.is_file()):
        parser.error("baseline needs another hpsweep program, as in --baseline ~/old/bin/hpsweep")
    print(f"{CORES} cores, {'a' if HAS_GPU else 'no'} GPU, {options.repeats} repeats", flush=True)
    for name in options.parts or PARTS:
        print_part(name, parts[name](options))


if __name__ == "__main__":
    main()
