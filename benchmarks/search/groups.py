"""What one sweep with groups costs, beside a separate sweep for each group."""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from searchers import driven

WIDTHS = [128, 256, 512, 1024]
NOISE, NEAR_ENOUGH = 0.002, 0.01
# The trials of each group, by the number of parameters.
BUDGETS = {1: 12, 2: 20, 4: 32}


class Drifting:
    """A valley with one steep side, as for a learning rate. It moves with the width's logarithm."""

    def __init__(self, parameters: int, seed: int) -> None:
        self.seed, self.random = seed, random.Random(seed * 100 + parameters)
        draw = self.random.uniform
        self.middle = [draw(0.25, 0.75) for _ in range(parameters)]
        distances = [0.3] + [draw(0, 0.15) for _ in range(parameters - 1)]
        self.drift = [self.random.choice([-1, 1]) * it for it in distances]
        self.weights = [draw(0.4, 2.4) for _ in range(parameters - 1)]
        self.tilt = draw(-0.5, 0.5)

    def regret(self, width: int, point: list[float]) -> float:
        place = WIDTHS.index(width) / (len(WIDTHS) - 1)
        first, *others = (
            x - middle - drift * (place - 0.5)
            for x, middle, drift in zip(point, self.middle, self.drift, strict=True)
        )
        bowl = sum(
            w * (x + self.tilt * first) ** 2 for w, x in zip(self.weights, others, strict=True)
        )
        return (1 + place / 2) * (bowl + (math.expm1(4 * first) - 4 * first) / 2)

    def sweep(self, driver: Path, widths: list[int]) -> Iterator[int]:
        """Yields each trial's width, until every width has a trial near enough to its optimum."""
        axes = range(len(self.middle))
        trials = BUDGETS[len(axes)] * len(widths)
        lines = [
            f'sweep = {{ metric = "m0", mode = "min", epochs = 1, trials = {trials}, '
            f"seed = {self.seed + widths[0]}" + (', group_by = "width" }' if widths[1:] else " }"),
            'trial.plugin = "synthetic"',
            'search.algorithm = "auto"',
            f"params.width = {f'{{ choice = {widths} }}' if widths[1:] else widths[0]}",
            *(f"params.x{axis}.uniform = [0, 1]" for axis in axes),
        ]
        lacking = set(widths)
        with driven(driver, "\n".join(lines)) as searcher:
            for _ in range(trials):
                trial, params = searcher.ask()
                width = int(params["width"])
                regret = self.regret(width, [params[f"x{axis}"] for axis in axes])
                searcher.tell(trial, [10 * width**-0.2 + regret + self.random.gauss(0, NOISE)])
                yield width
                if regret < NEAR_ENOUGH:
                    lacking.discard(width)
                if not lacking:
                    return


def print_groups(driver: Path, seeds: int) -> None:
    print("\nOne sweep with four groups, over four separate sweeps\n")
    print("| Parameters | Trials | Cost, by the width | Cost, by its square |\n|---|---|---|---|")
    for parameters in BUDGETS:
        problems = [Drifting(parameters, seed) for seed in range(seeds)]
        as_one = [list(it.sweep(driver, WIDTHS)) for it in problems]
        apart = [[w for width in WIDTHS for w in it.sweep(driver, [width])] for it in problems]
        cells = []
        for power in 0, 1, 2:
            ours, theirs = (
                statistics.mean(sum(width**power for width in widths) for widths in runs)
                for runs in (as_one, apart)
            )
            cells.append(f"{ours / theirs:.2f}")
        print(f"| {parameters} | {' | '.join(cells)} |", flush=True)
