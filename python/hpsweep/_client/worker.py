"""The Python process of a rank. It imports the user's file, and then does one of three things.

By default it forks a process for each run, and so stays as the import has left it. If that is not
safe, it serves one run itself. Under trial.reuse it serves them all.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import gc
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._preload.imported_file import ImportedFile
from .._preload.joblib_workers import JoblibWorkers
from .._preload.quick_exit import quick_exit
from .after_import import after_import
from .entry import find_function, import_file, load_stored_function
from .failure import fail, flush_output, leave
from .generators import generators
from .launched import LaunchedTrial, Process
from .link import Link, Message
from .sigterm import Sigterm

Function = Callable[[Any], Any]


def load_function(entry: Message, use: Callable[[Function], None]) -> None:
    """`use` may be called from inside an Optuna script, whose `with` blocks have to stay open.

    The seed is the same in every process of the sweep, and so is a split that the file draws.
    """
    if not generators.has_seed:  # A fork server has done it before its own imports.
        generators.watch(entry["seed"])
    path, name = Path(entry["module"]), entry["function"]
    if entry["is_optuna"]:
        from .._optuna.script import run_script

        run_script(path, name, entry["arguments"], use)
    elif path.suffix == ".pkl":
        use(load_stored_function(path))
    else:
        use(find_function(import_file(path), name))


def _select_device(device: str, torch: Any) -> None:
    if not torch.cuda.is_available():
        raise RuntimeError(
            "PyTorch cannot use the GPU; install a CUDA build, or set trial.gpus_per_rank = 0"
        )
    torch.cuda.set_device(device)


def call(function: Function, trial: LaunchedTrial) -> None:
    os.chdir(trial._begin["directory"])
    generators.begin_trial(trial.seed, trial.rank)
    if trial._begin["is_repeat"] and generators.users:
        trial._warn(
            f"your file seeds {' and '.join(sorted(generators.users))} as it is imported, so every "
            "repeat draws the same numbers; seed inside the function, from trial.seed"
        )
    if trial.device != "cpu":
        after_import("torch", functools.partial(_select_device, trial.device))
    trial.run(function)
    flush_output()


def _close_process_group() -> None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()


def _free_gpu_cache() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def _kill_children() -> None:
    """Python would wait for these at its exit. It ends the daemons, such as a Pool's, by itself."""
    for child in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
        if not child.daemon:
            child.kill()


def _leave_when_dismissed(process: Process) -> None:
    """On a thread, since no signal handler runs while a trial waits in a collective."""
    closing = select.poll()
    closing.register(process.link.socket, select.POLLRDHUP)
    closing.poll()
    if process.sigterm.is_ours():
        leave()


def _serve_runs(
    process: Process, function: Function, order: Message, joblib: JoblibWorkers
) -> None:
    pid = os.getpid()
    watcher = threading.Thread(target=_leave_when_dismissed, args=(process,), daemon=True)
    watcher.start()
    joblib.serve_this_process({watcher.native_id or 0})
    while order["type"] == "begin":
        os.environ.update(order["variables"])
        process.sigterm.watch()
        call(function, LaunchedTrial(process, order))
        if os.getpid() != pid:
            os._exit(0)
        _close_process_group()
        if order["keeps_process"]:
            _free_gpu_cache()
        process.link.send("done")
        if not order["keeps_process"]:
            return
        order = process.link.receive()


def main(_module: str, _function: str, address: str) -> None:
    sigterm = Sigterm()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    # The warning of the time limit is for the rank, and a wrapper may have undone its ignoring.
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    link, pid = Link.to_rank(address, leave), os.getpid()

    @contextlib.contextmanager
    def telling_of_failure() -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if os.getpid() != pid:
                raise
            fail(link, error)

    @telling_of_failure()
    def serve(function: Function) -> None:
        nonlocal link, pid
        facts = imported.facts()
        if entry["config"] is not None:
            facts["study"] = function.settings_for(entry["config"])  # type: ignore[attr-defined]
        order = link.ask("imported", **facts)
        joblib = JoblibWorkers()
        if order["type"] == "serve_forks":
            with sigterm.kept_in_forks():
                run_address = imported.serve_forks(link)
            if run_address is None:
                return
            link, pid = Link.to_rank(run_address, leave), os.getpid()
            order = link.receive()
        process = Process(entry, link, sigterm, functools.partial(fail, link))
        _serve_runs(process, function, order, joblib)

    with telling_of_failure():
        entry = link.receive()
        imported = ImportedFile(entry)
        imported.load(functools.partial(load_function, entry), serve)
    atexit.register(_kill_children)  # By then the executors have ended their own workers.
    quick_exit.status = 0
