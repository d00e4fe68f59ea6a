"""Lets Lightning train on several devices in a trial that has one rank.

Lightning would run its script again for each further device. A function has no script, so it is
called again instead, in one more interpreter for each device.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import threading
import traceback
from collections import defaultdict
from pathlib import Path
from typing import Any, NoReturn

from .._client.failure import leave, say
from .._client.launched import LaunchedTrial, Process
from .._client.link import Link, Message
from .._client.sigterm import Sigterm
from .._client.worker import call, load_function
from .callbacks import Wrappers

_SECONDS_TO_EXIT = 5


def start_processes_on_demand(trial: LaunchedTrial, lightning: Any) -> None:
    """Lightning's TorchElasticEnvironment learns the count first, when it has to check it."""

    def start_and_validate(validate: Any, self: Any, num_devices: int, num_nodes: int) -> None:
        if num_devices > 1 and num_nodes == 1 and self.world_size() == 1:
            _start(trial, num_devices)
        validate(self, num_devices, num_nodes)

    def validate_and_set_up(set_up: Any, strategy: Any) -> None:
        """DDP's launcher asks for that check. The sharded strategies have no launcher here."""
        if strategy.launcher is None and getattr(strategy, "cluster_environment", None):
            devices = len(strategy.parallel_devices)
            strategy.cluster_environment.validate_settings(devices, strategy.num_nodes)
        set_up(strategy)

    alone = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "hpsweep"}
    for name, value in alone.items():
        os.environ.setdefault(name, value)
    environments = importlib.import_module(f"{lightning.__name__}.plugins.environments")
    strategies = importlib.import_module(f"{lightning.__name__}.strategies")
    if not hasattr(environments.TorchElasticEnvironment, "validate_settings"):
        raise RuntimeError("hpsweep's callback needs Lightning 2.2 or later; upgrade it")
    wrappers = trial._at_end.enter_context(Wrappers())
    wrappers.wrap(environments.TorchElasticEnvironment, "validate_settings", start_and_validate)
    wrappers.wrap(strategies.Strategy, "setup_environment", validate_and_set_up)


def _start(trial: LaunchedTrial, count: int) -> None:
    torch = sys.modules["torch"]
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    os.environ.update(WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
    code = f"import sys; sys.path[0] = sys.argv[1]; from {__name__} import follow; follow()"
    for rank in range(1, count):
        variables = {"RANK": rank, "LOCAL_RANK": rank, "OMP_NUM_THREADS": torch.get_num_threads()}
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", code, Path(__file__).parents[2]],
            env={**os.environ, **{name: str(value) for name, value in variables.items()}},
            stdin=subprocess.PIPE,
        )
        assert process.stdin
        process.stdin.write(json.dumps([trial._process.entry, trial._begin]).encode() + b"\n")
        process.stdin.flush()
        watcher = threading.Thread(target=_watch, args=(trial, process, rank), daemon=True)
        watcher.start()
        trial._at_end.callback(_end, process, watcher)


def _watch(trial: LaunchedTrial, process: subprocess.Popen[bytes], rank: int) -> None:
    """This process would wait in a collective for one that has died."""
    if process.wait() != 0 and not trial._ended:
        cause = f"Lightning's process for device {rank} ended with status {process.returncode}"
        trial._link.send("failed", cause=f"{cause}; its traceback is in the log")


def _end(process: subprocess.Popen[bytes], watcher: threading.Thread) -> None:
    if sys.exc_info()[0] is None:
        watcher.join(_SECONDS_TO_EXIT)
    process.kill()
    watcher.join()
    assert process.stdin
    process.stdin.close()


class _NoLink(Link):
    """For a process that the rank does not know: its reports go nowhere."""

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def send(self, kind: str, /, **fields: Any) -> None:
        pass

    def ask(self, kind: str, serve: object = None, /, **fields: Any) -> Message:
        return defaultdict(int)


def follow() -> NoReturn:
    """The process of a further device."""
    entry, begin = json.loads(input())

    def leave_with_the_first() -> None:
        os.read(0, 1)
        leave()

    def fail(error: BaseException) -> NoReturn:
        raise error

    threading.Thread(target=leave_with_the_first, daemon=True).start()
    trial = LaunchedTrial(Process(entry, _NoLink(), Sigterm(), fail), begin)
    trial.rank = trial.local_rank = int(os.environ["RANK"])
    if trial.device != "cpu":
        trial.device = f"cuda:{trial.rank}"
    try:
        load_function(entry, lambda function: call(function, trial))
    except BaseException:
        say(traceback.format_exc())
        leave()  # An orderly exit could wait for the other processes.
    os._exit(0)
