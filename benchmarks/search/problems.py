"""Functions to minimise. Each has its minimum at 0, so a value is a regret."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, field
from typing import Any, Callable

Params = dict[str, Any]


@dataclass
class Parameter:
    name: str
    kind: str  # A range keyword of [params].
    values: list[Any]
    when: dict[str, str] = field(default_factory=dict)


@dataclass
class Problem:
    name: str
    space: list[Parameter]
    regret: Callable[[Params], float]  # NaN where training would diverge.
    noise: float = 0  # The deviation of what the searcher is told.


def box(count: int, low: float, high: float) -> list[Parameter]:
    return [Parameter(f"x{i}", "uniform", [low, high]) for i in range(count)]


def vector(params: Params) -> list[float]:
    return [params[f"x{i}"] for i in range(len(params))]


def branin(params: Params) -> float:
    x, y = vector(params)
    valley = y - 5.1 * x * x / (4 * math.pi**2) + 5 * x / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * (math.cos(x) + 1)


HARTMANN_WELLS = [
    (1.0, [10, 3, 17, 3.5, 1.7, 8], [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886]),
    (1.2, [0.05, 10, 17, 0.1, 8, 14], [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991]),
    (3.0, [3, 3.5, 1.7, 10, 17, 8], [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650]),
    (3.2, [17, 8, 0.05, 10, 0.1, 14], [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381]),
]


def hartmann(params: Params) -> float:
    x = vector(params)
    return 3.32237 - sum(
        depth * math.exp(-sum(a * (v - c) ** 2 for a, v, c in zip(slopes, x, centre)))
        for depth, slopes, centre in HARTMANN_WELLS
    )


def rosenbrock(params: Params) -> float:
    x = vector(params)
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:]))


def styblinski_tang(params: Params) -> float:
    return sum((x**4 - 16 * x * x + 5 * x) / 2 + 39.166166 for x in vector(params))


def ackley(params: Params) -> float:
    x = vector(params)
    radius = math.sqrt(sum(v * v for v in x) / len(x))
    ripple = sum(math.cos(2 * math.pi * v) for v in x) / len(x)
    return 20 + math.e - 20 * math.exp(-0.2 * radius) - math.exp(ripple)


NETWORK = [
    Parameter("lr", "loguniform", [1e-5, 1.0]),
    Parameter("decay", "loguniform", [1e-7, 1e-1]),
    Parameter("batch", "logint", [8, 1024]),
    Parameter("depth", "int", [1, 8]),
    Parameter("dropout", "uniform", [0.0, 0.7]),
    Parameter("activation", "choice", ["relu", "tanh", "gelu", "sigmoid"]),
]


def network(params: Params) -> float:
    """Shaped like a network's loss: the best rate moves with the batch size."""
    rate = math.log10(params["lr"] / 3e-3) - 0.5 * math.log10(params["batch"] / 64)
    return float(
        math.log1p(rate**2 * (3 if rate > 0 else 1))
        + 0.05 * math.log10(params["decay"] / 1e-4) ** 2
        + 0.1 * math.log10(params["batch"] / 64) ** 2
        + 0.03 * (params["depth"] - 5) ** 2
        + (params["dropout"] - 0.04 * params["depth"]) ** 2
        + {"relu": 0.05, "tanh": 0.2, "gelu": 0, "sigmoid": 0.5}[params["activation"]]
    )


OPTIMIZERS = [
    Parameter("optimizer", "choice", ["adam", "sgd", "rmsprop"]),
    Parameter("lr", "loguniform", [1e-5, 1.0]),
    Parameter("width", "logint", [16, 1024]),
    Parameter("momentum", "uniform", [0.0, 0.99], {"optimizer": "sgd"}),
    Parameter("beta", "uniform", [0.5, 0.999], {"optimizer": "adam"}),
    Parameter("epsilon", "loguniform", [1e-10, 1e-3], {"optimizer": "adam"}),
]


def optimizers(params: Params) -> float:
    """Each optimizer has its own best rate, and diverges at 10 times that."""
    best_rate = {"adam": 1e-3, "sgd": 3e-2, "rmsprop": 3e-4}[params["optimizer"]]
    rate = math.log10(params["lr"] / best_rate)
    if rate > 1:
        return math.nan
    own = 0.15
    if params["optimizer"] == "sgd":
        own = (params["momentum"] - 0.9) ** 2
    elif params["optimizer"] == "adam":
        own = 0.05 + (params["beta"] - 0.9) ** 2 + 0.01 * math.log10(params["epsilon"] / 1e-8) ** 2
    return own + 0.2 * rate**2 + 0.2 * math.log10(params["width"] / 256) ** 2


OPERATIONS = ["conv1", "conv3", "pool", "skip", "none"]
CELL = [Parameter(f"edge{i}", "choice", OPERATIONS) for i in range(6)]


def cell_costs() -> list[list[list[float]]]:
    """For each edge, by its operation and the next edge's. One path through them is free."""
    draw = random.Random(0)
    tables = []
    for edge in range(6):
        own = [0 if op == edge % 5 else 0.2 + draw.random() for op in range(5)]
        table = [[own[a] + 0.5 * draw.random() for _ in range(5)] for a in range(5)]
        table[edge % 5][(edge + 1) % 6 % 5] = 0
        tables.append(table)
    return tables


CELL_COSTS = cell_costs()


def cell(params: Params) -> float:
    chosen = [OPERATIONS.index(params[f"edge{i}"]) for i in range(6)]
    return sum(CELL_COSTS[i][chosen[i]][chosen[(i + 1) % 6]] for i in range(6))


PLANE = [Parameter("x0", "uniform", [-5, 10]), Parameter("x1", "uniform", [0, 15])]

PROBLEMS = [
    Problem("Branin", PLANE, branin),
    Problem("Hartmann-6", box(6, 0, 1), hartmann),
    Problem("Rosenbrock-4", box(4, -2, 2), rosenbrock),
    Problem("Styblinski-Tang-5", box(5, -5, 5), styblinski_tang),
    Problem("Ackley-10", box(10, -10, 30), ackley),
    Problem("Network", NETWORK, network),
    Problem("Noisy network", NETWORK, network, noise=0.1),
    Problem("Optimizers", OPTIMIZERS, optimizers),
    Problem("Cell", CELL, cell),
]
