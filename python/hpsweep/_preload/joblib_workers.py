"""Makes joblib's workers cheap. joblib starts each as a new Python, which imports the libraries
again. A script pays for that once, but here each trial is a process, and would pay for it anew.

So the workers are forked from the trial where that is safe, and tasks that have proved too short
even for that run in the trial itself, as with n_jobs=1.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from .._client.after_import import after_import
from .._client.generators import generators
from .._client.link import memory_file
from .._client.wrapping import wrap
from .fork_safety import fork, has_started_gpu, threads_that_a_fork_would_lose
from .thread_pools import stop_idle_threads

_UNKNOWN, _SHORT, _LONG = range(3)
_SECONDS_WORTH_WORKERS = 0.5  # Of one trial's parallel calls.


class _ShortTasks:
    """Make it before the runs are forked, since each learns from those before it."""

    def __init__(self) -> None:
        with open(memory_file("joblib"), "r+b") as file:
            file.truncate(1)
            self._shared = mmap.mmap(file.fileno(), 1)
        self._seconds, self._runs_here = 0.0, False

    def patch(self, joblib: Any) -> None:
        self._loky = joblib._parallel_backends.LokyBackend
        self._runs_here = self._shared[0] == _SHORT
        wrap(contextlib.ExitStack(), joblib.Parallel, "__call__", self._call)

    def _call(self, call: Callable[..., Any], parallel: Any, tasks: Iterable[Any]) -> Any:
        is_plain = type(parallel._backend) is self._loky and parallel.timeout is None
        if not is_plain or parallel.n_jobs == 1 or getattr(parallel, "return_generator", False):
            return call(parallel, tasks)
        began, results, tasks = time.monotonic() - self._seconds, [], iter(tasks)
        for function, arguments, named in tasks if self._runs_here else ():
            results.append(function(*arguments, **named))
            if time.monotonic() - began > _SECONDS_WORTH_WORKERS:
                self._runs_here = False
                break
        if not self._runs_here:
            results += call(parallel, tasks)
        self._seconds = time.monotonic() - began
        is_long = self._seconds > _SECONDS_WORTH_WORKERS or self._shared[0] == _LONG
        self._shared[0] = _LONG if is_long else _SHORT
        return results


class _Forker:
    def __init__(self, harmless_threads: set[int]) -> None:
        self._harmless_threads, self._pid = harmless_threads, os.getpid()
        self._workers = 1
        self._undo = contextlib.ExitStack()

    def patch(self, joblib: Any) -> None:
        """Another release of joblib may lack these, and then starts its workers as it does."""
        loky = "joblib.externals.loky"
        process = getattr(sys.modules.get(f"{loky}.backend.process"), "LokyProcess", None)
        self._tracker: Any = sys.modules.get(f"{loky}.backend.resource_tracker")
        if not (process and hasattr(getattr(self._tracker, "_resource_tracker", None), "_fd")):
            return
        wrap(self._undo, joblib._parallel_backends, "get_memmapping_executor", self._get_executor)
        process._Popen = staticmethod(functools.partial(self._start_worker, process._Popen))

    def _is_safe(self) -> bool:
        if os.getpid() != self._pid or has_started_gpu():
            return False
        stop_idle_threads()
        return not threads_that_a_fork_would_lose(self._harmless_threads, patience=0.01)

    def _get_executor(self, get: Callable[..., Any], workers: int, **options: Any) -> Any:
        self._workers = workers
        if self._tracker._resource_tracker._fd is None and self._is_safe():
            self._fork_tracker()
        return get(workers, **options)

    def _fork_tracker(self) -> None:
        """It deletes the workers' temporary files when the trial has gone."""
        reading, writing = os.pipe()
        if (pid := fork()) == 0:
            try:
                gc.disable()
                os.closerange(3, reading)
                os.closerange(reading + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
                self._tracker.main(reading)
            finally:
                os._exit(0)
        os.close(reading)
        tracker = self._tracker._resource_tracker
        tracker._fd, tracker._pid = writing, pid

    def _start_worker(self, start_anew: Callable[[Any], Any], process: Any) -> Any:
        if not self._is_safe():
            return start_anew(process)
        process._target = functools.partial(self._work, process._target, process.env)
        return importlib.import_module("multiprocessing.popen_fork").Popen(process)

    def _work(self, work: Callable[..., None], variables: dict[str, str], *arguments: Any) -> None:
        """It begins as a new Python would."""
        os.environ.update(variables)
        gc.freeze()
        generators.seed_from_entropy()
        threads = max(len(os.sched_getaffinity(0)) // self._workers, 1)
        if parallel := sys.modules.get("sklearn.utils.parallel"):
            with contextlib.suppress(AttributeError):
                parallel._get_threadpool_controller().limit(limits=threads)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
        work(*arguments)


class JoblibWorkers:
    """Make it in the process that the runs are forked from."""

    def __init__(self) -> None:
        self._short_tasks = _ShortTasks()

    def serve_this_process(self, harmless_threads: set[int]) -> None:
        after_import("joblib", _Forker(harmless_threads).patch)
        after_import("joblib", self._short_tasks.patch)
