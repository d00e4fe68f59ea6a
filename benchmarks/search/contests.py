"""What is measured. A contest gives one figure for a searcher and a seed; lower is better."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable

import problems
from problems import EPOCHS, Parameter, Params, Problem, TradeOff
from searchers import Searcher

TRIALS = 50
EPOCH_BUDGET = 20 * EPOCHS
REFERENCE = 1.1  # The far corner of the hypervolume, on both axes.


@dataclass
class Contest:
    name: str
    space: list[Parameter]
    play: Callable[[Searcher, int], float]
    options: dict[str, Any]  # Those of a Setting.


def trials(
    searcher: Searcher, measure: Callable[[Params], Sequence[float]], slots: int = 1
) -> Iterator[tuple[Params, Sequence[float]]]:
    """Trials end in the order that they began."""
    running: deque[tuple[int, Params]] = deque()
    for ended in range(TRIALS):
        while len(running) < min(slots, TRIALS - ended):
            running.append(searcher.ask())
        trial, params = running.popleft()
        values = measure(params)
        searcher.tell(trial, values)
        yield params, values


def final_regret(problem: Problem, slots: int, searcher: Searcher, seed: int) -> float:
    """The true regret of the trial that looked best."""
    noise = random.Random(seed)
    ended = trials(searcher, lambda p: [problem.regret(p) + noise.gauss(0, problem.noise)], slots)
    scored = [(loss, problem.regret(params)) for params, (loss,) in ended if not math.isnan(loss)]
    return min(scored)[1]


def hypervolume(points: list[Sequence[float]]) -> float:
    volume, ceiling = 0.0, REFERENCE
    for first, second in sorted(map(tuple, points)):
        if first < REFERENCE and second < ceiling:
            volume += (REFERENCE - first) * (ceiling - second)
            ceiling = second
    return volume


def missed_hypervolume(problem: TradeOff, searcher: Searcher, _seed: int) -> float:
    whole = hypervolume([(i / 10_000, problem.front(i / 10_000)) for i in range(10_001)])
    return whole - hypervolume([losses for _, losses in trials(searcher, problem.losses)])


def feasible_regret(searcher: Searcher, _seed: int) -> float:
    ended = trials(searcher, problems.error_within_latency)
    return min((regret for _, (regret, excess) in ended if excess <= 0), default=math.inf)


def regret_within_epochs(problem: Problem, searcher: Searcher, seed: int) -> float:
    """The least regret among the trials that got to the last epoch within the budget."""
    noise = random.Random(seed)
    best, spent = math.inf, 0
    while spent < EPOCH_BUDGET:
        trial, params = searcher.ask()
        for epoch in range(1, min(EPOCHS, EPOCH_BUDGET - spent) + 1):
            spent += 1
            loss = problems.learning_curve(problem, params, epoch)
            if epoch == EPOCHS and not math.isnan(loss):
                best = min(best, loss)
            if not searcher.report(trial, epoch, loss + noise.gauss(0, 0.02 / epoch)):
                break
    return best


def in_flight(slots: int) -> list[Contest]:
    return [
        Contest(p.name, p.space, partial(final_regret, p, slots), {"trials": TRIALS})
        for p in problems.PROBLEMS
    ]


TABLES = {
    "1": (f"Regret after {TRIALS} trials, one at a time", in_flight(1)),
    "8": (f"Regret after {TRIALS} trials, 8 in flight", in_flight(8)),
    "16": (f"Regret after {TRIALS} trials, 16 in flight", in_flight(16)),
    "objectives": (
        f"Hypervolume missed after {TRIALS} trials",
        [
            Contest(
                p.name, p.space, partial(missed_hypervolume, p), {"trials": TRIALS, "objectives": 2}
            )
            for p in problems.TRADE_OFFS
        ],
    ),
    "constraint": (
        f"Regret of the best feasible trial after {TRIALS} trials",
        [
            Contest(
                "Error within a latency",
                problems.SIZED_NETWORK,
                feasible_regret,
                {"trials": TRIALS, "constrained": True},
            )
        ],
    ),
    "asha": (
        f"Regret after {EPOCH_BUDGET} epochs, with ASHA or Optuna's Hyperband pruner",
        [
            Contest(
                p.name,
                p.space,
                partial(regret_within_epochs, p),
                {"trials": EPOCH_BUDGET, "stops_early": True},
            )
            for p in problems.CURVES
        ],
    ),
}
