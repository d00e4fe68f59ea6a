"""Functions to minimise. Each has its minimum at 0, so a value is a regret."""

from __future__ import annotations

import json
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

    def declaration(self) -> str:
        when = "".join(f', when.{parent} = "{value}"' for parent, value in self.when.items())
        return f"params.{self.name} = {{ {self.kind} = {json.dumps(self.values)}{when} }}"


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


CLIFF = [
    Parameter("lr", "loguniform", [1e-5, 1.0]),
    Parameter("warmup", "uniform", [0.0, 0.3]),
    Parameter("clip", "loguniform", [0.1, 100.0]),
    Parameter("decay", "loguniform", [1e-6, 1e-1]),
]


def cliff(params: Params) -> float:
    """A higher rate is better until training diverges, which a warm-up puts off."""
    limit = 4e-3 * (1 + 4 * min(params["warmup"] / 0.1, 1))
    if params["lr"] > limit:
        return math.nan
    return float(
        0.3 * max(0.0, math.log10(0.016 / params["lr"])) ** 1.3
        + max(0.0, params["warmup"] - 0.1)
        + 0.03 * math.log10(params["clip"]) ** 2
        + 0.02 * math.log10(params["decay"] / 3e-3) ** 2
    )


def idle_axes(params: Params) -> float:
    """Three of the twelve parameters matter."""
    rate, width, dropout = params["x2"] - 0.62, params["x7"] - 0.8, params["x9"] - 0.25
    return float(
        1 - math.exp(-12 * (rate + 0.4 * width) ** 2) + 0.5 * width**2 + 0.3 * abs(dropout) ** 1.5
    )


LANGUAGE_MODEL = [
    Parameter("lr", "loguniform", [1e-6, 1e-1]),
    Parameter("init", "loguniform", [1e-3, 1.0]),
    Parameter("layers", "int", [2, 24]),
    Parameter("beta", "uniform", [0.8, 0.999]),
    Parameter("dropout", "uniform", [0.0, 0.5]),
]


def perplexity(params: Params) -> float:
    """It spans ten decades. A deeper model needs a smaller initialisation."""
    rate = math.log10(params["lr"] / 6e-4)
    init = math.log10(params["init"] / 0.08 * math.sqrt(params["layers"]))
    entropy = (
        (2.5 if rate > 0 else 0.6) * rate**2
        + 1.2 * init**2
        + 0.5 * math.log(params["layers"] / 16) ** 2
        + 15 * (params["beta"] - 0.95) ** 2
        + 4 * (params["dropout"] - 0.1) ** 2
    )
    return math.expm1(entropy)


SHIFTED = [
    Parameter("optimizer", "choice", ["adam", "sgd", "lion", "adagrad"]),
    Parameter("lr", "loguniform", [1e-6, 1.0]),
    Parameter("decay", "loguniform", [1e-6, 1.0]),
    Parameter("dropout", "uniform", [0.0, 0.6]),
]
# The best rate and decay, the loss there, and how sharply a wrong rate is punished.
SHIFTS = {
    "adam": (1e-3, 1e-2, 0.06, 0.15),
    "sgd": (1e-1, 1e-4, 0.0, 0.5),
    "lion": (5e-5, 1e-1, 0.1, 0.3),
    "adagrad": (1e-2, 1e-3, 0.2, 0.1),
}


def shifted(params: Params) -> float:
    """The optimizer moves the best rate, and the best optimizer is the least forgiving."""
    rate, decay, floor, sharpness = SHIFTS[params["optimizer"]]
    return float(
        floor
        + 1.5 * math.tanh(sharpness * math.log10(params["lr"] / rate) ** 2 / 1.5)
        + 0.02 * math.log10(params["decay"] / decay) ** 2
        + 0.5 * (params["dropout"] - 0.2) ** 2
    )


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
    Problem("Cliff", CLIFF, cliff),
    Problem("Idle axes", box(12, 0, 1), idle_axes),
    Problem("Perplexity", LANGUAGE_MODEL, perplexity),
    Problem("Shifted optimum", SHIFTED, shifted),
]


@dataclass
class TradeOff:
    """Two losses, scaled so that the best front runs from (0, 1) to (1, 0)."""

    name: str
    space: list[Parameter]
    losses: Callable[[Params], tuple[float, float]]
    front: Callable[[float], float]  # The least second loss that a first one allows.


def zdt1(params: Params) -> tuple[float, float]:
    x = vector(params)
    distance = 1 + 9 * sum(x[1:]) / len(x[1:])
    return x[0], distance * (1 - math.sqrt(x[0] / distance))


SIZED_NETWORK = [
    Parameter("width", "loguniform", [32, 2048]),
    Parameter("lr", "loguniform", [1e-5, 1.0]),
    Parameter("dropout", "uniform", [0.0, 0.6]),
    Parameter("attention", "choice", ["full", "fused", "linear"]),
]


def latency_and_error(params: Params) -> tuple[float, float]:
    """A wider network is slower and better, and wants a lower rate and more dropout."""
    size = math.log(params["width"] / 32) / math.log(64)
    slower, worse = {"full": (0.15, 0), "fused": (0, 0), "linear": (0, 0.2)}[params["attention"]]
    rate = math.log10(params["lr"] / 1e-2) + 1.5 * size
    mistuned = 0.4 * math.log1p(rate**2) + (params["dropout"] - 0.3 * size) ** 2
    return size**2 + slower, (1 - size) ** 2 + worse + mistuned


TRADE_OFFS = [
    TradeOff("ZDT1-4", box(4, 0, 1), zdt1, lambda first: 1 - math.sqrt(first)),
    TradeOff(
        "Latency and error",
        SIZED_NETWORK,
        latency_and_error,
        lambda first: (1 - math.sqrt(first)) ** 2,
    ),
]


def error_within_latency(params: Params) -> tuple[float, float]:
    """The regret, and an excess that must not be above 0."""
    latency, error = latency_and_error(params)
    return error - 0.25, latency - 0.25


EPOCHS = 27


def learning_curve(problem: Problem, params: Params, epoch: int) -> float:
    """It ends at the problem's regret. A high rate starts faster, so the curves cross."""
    speed = 0.5 * (params["lr"] / 1e-3) ** 0.15
    return float(problem.regret(params) + (epoch**-speed - EPOCHS**-speed) / (1 + speed))


CURVES = [p for p in PROBLEMS if p.name in ("Network", "Optimizers", "Cliff", "Shifted optimum")]
