"""Serves the user's own searcher to the sweep's leader, in a process of its own.

A request is a line of JSON, [verb, fields], and calls the method of Server that has that name.
The answer is a line that starts with "ok " or "failed ". The other end is
sweep/policy/search/python.cpp.
"""

from __future__ import annotations

import faulthandler
import inspect
import json
import math
import numbers
import signal
import socket
import sys
import traceback
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

from .._client.entry import WrongEntry
from .._optuna.script import import_script

Params = dict[str, Any]
Space = dict[str, dict[str, Any]]


class Misuse(Exception):
    """The message says it all, so no traceback is printed."""


class Searcher(Protocol):
    def ask(self, trial: int) -> Params | None: ...
    def start(self, trial: int, params: Params) -> None:
        """A trial runs with parameters that were not asked for."""

    def withdraw(self, trial: int) -> None:
        """The parameters that were asked for will not be tried."""

    def tell(self, trial: int, scores: list[float], excess: list[float], stopped_at: int) -> None:
        """The scores are NaN if it failed. `stopped_at` is 0 unless it was stopped early."""


def is_active(spec: dict[str, Any], params: Params) -> bool:
    return all(name in params and params[name] in spec["when"][name] for name in spec["when"])


def option_index(options: list[Any], value: Any) -> int | None:
    value = list(value) if isinstance(value, tuple) else value
    equal = [i for i, option in enumerate(options) if option == value]
    # True equals 1, and both may be options.
    return min(equal, key=lambda i: type(options[i]) is not type(value), default=None)


class AskAndTell:
    def __init__(self, searcher: Any) -> None:
        self.searcher = searcher
        self.params: dict[int, Params] = {}

    def ask(self, trial: int) -> Params | None:
        params = self.searcher.ask()
        if params is not None and not isinstance(params, dict):
            raise Misuse(f"ask() returned a {type(params).__name__}; return a dict, or None")
        self.params[trial] = params or {}
        return params

    def start(self, trial: int, params: Params) -> None:
        self.params[trial] = params

    def withdraw(self, trial: int) -> None:
        del self.params[trial]

    def tell(self, trial: int, scores: list[float], excess: list[float], stopped_at: int) -> None:
        if not all(amount <= 0 for amount in excess):
            scores = [math.nan] * len(scores)
        self.searcher.tell(self.params.pop(trial), scores if len(scores) > 1 else scores[0])


class Server:
    def __init__(self, module: str, function: str) -> None:
        self.module, self.function = module, function
        self.open: set[int] = set()  # The searcher awaits their results.
        self.unasked: Counter[str] = Counter()
        self.known: set[int] = set()

    def begin(self, space: Space, maximize: list[bool], seed: int) -> None:
        self.space, self.metrics = space, len(maximize)
        make = getattr(import_script(Path(self.module)), self.function, None)
        if not callable(make):
            raise Misuse(f"its file has no function {self.function}")
        searched = {name: spec for name, spec in space.items() if "constant" not in spec}
        offered = {"space": searched, "seed": seed % 2**32}
        wanted = inspect.signature(make).parameters
        made = make(**{name: value for name, value in offered.items() if name in wanted})
        optuna = sys.modules.get("optuna")
        self.searcher: Searcher
        if optuna and isinstance(made, (optuna.samplers.BaseSampler, optuna.Study)):
            from .optuna_sampler import OptunaSampler

            sampler = made.sampler if isinstance(made, optuna.Study) else made
            self.searcher = OptunaSampler(sampler, space, maximize)
        elif hasattr(made, "ask") and hasattr(made, "tell"):
            self.searcher = AskAndTell(made)
        else:
            raise Misuse(
                f"it returned a {type(made).__name__}; return an Optuna sampler, "
                "or an object with ask() and tell(params, score)"
            )

    def ask(self, trial: int) -> str:
        while (params := self.searcher.ask(trial)) is not None:
            answer = self.encode(params)
            # After a resume, a seeded searcher proposes the earlier launches' points again.
            if self.unasked[answer] == 0:
                self.open.add(trial)
                self.known.add(trial)
                return answer
            self.unasked[answer] -= 1
            self.searcher.withdraw(trial)
        return "none"

    def forbid(self, trial: int) -> None:
        self.open.remove(trial)
        self.known.remove(trial)
        self.searcher.tell(trial, [math.nan] * self.metrics, [], 0)

    def start(self, trial: int, params: Params) -> None:
        if trial in self.open:
            return
        if trial not in self.known:
            self.known.add(trial)
            self.unasked[self.encode(params)] += 1
        self.open.add(trial)
        searched = [name for name, spec in self.space.items() if "constant" not in spec]
        self.searcher.start(trial, {name: params[name] for name in searched if name in params})

    def end(self, trial: int, params: Params, **result: Any) -> None:
        self.start(trial, params)  # A trial that was paused at a rung ends again if it is promoted.
        self.open.remove(trial)
        self.searcher.tell(trial, **result)

    def encode(self, given: Params) -> str:
        """A number for each parameter: the value in a range, or else the option's index."""
        params: Params = {}
        words: list[float] = []
        for name, spec in self.space.items():
            words.append(0)
            if not is_active(spec, params):
                continue
            if "constant" in spec:
                params[name] = spec["constant"]
                continue
            if name not in given:
                raise Misuse(f"ask() gave no value for {name}; give one")
            value = params[name] = given[name]
            if "choice" in spec:
                index = option_index(spec["choice"], value)
                if index is None:
                    raise Misuse(f"ask() gave {name} = {value!r}; give one of {spec['choice']}")
                words[-1], params[name] = index, spec["choice"][index]
                continue
            low, high = spec["low"], spec["high"]
            slack = 1e-9 * (high - low)
            if not isinstance(value, numbers.Real) or not low - slack <= value <= high + slack:
                raise Misuse(f"ask() gave {name} = {value!r}; give a number from {low} to {high}")
            if step := spec["step"]:
                value = params[name] = round(low + round((value - low) / step) * step, 12)
            words[-1] = float(min(max(value, low), high))
        return " ".join(map(repr, words))


def main(module: str, function: str, address: str) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    # SLURM signals every process of the job. The leader ends this one once it has checkpointed.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    server = Server(module, function)
    with socket.socket(socket.AF_UNIX) as link:
        link.connect("\0" + address)
        link.sendall(b"ok\n")
        for request in link.makefile("rb"):
            verb, fields = json.loads(request)
            try:
                answer = f"ok {getattr(server, verb)(**fields) or ''}"
            except (Misuse, WrongEntry) as error:
                answer = f"failed {error}"
            except Exception as error:
                traceback.print_exc()
                answer = f"failed {type(error).__name__}: {error}"
            link.sendall(" ".join(answer.split()).encode(errors="replace") + b"\n")
