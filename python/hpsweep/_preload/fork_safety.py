"""Finds what an import has started that a forked process could not use, and mends what it can."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import stat
import threading
import warnings

# It starts its thread again in a child.
_HARMLESS_THREADS = ("jemalloc_bg_thd",)
_OMP_PAUSE_HARD = 2


class Unforkable(Exception):
    """The text gives the cause and the remedy."""


def fork() -> int:
    with warnings.catch_warnings():  # Python warns of any thread, also of the harmless ones.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def open_descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # The listing's own is closed by now.
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


def _has_started_cuda() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)  # Fails before cuInit.


def _other_threads() -> list[str]:
    python_names = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = []
    for task in set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/comm") as file:
            names.append(python_names.get(task) or file.read().strip())
    return sorted(name for name in names if name not in _HARMLESS_THREADS)


def _threads_that_a_fork_would_lose() -> list[str]:
    """A library that is ready for a fork, as OpenBLAS is, ends its threads before one."""
    if not _other_threads():
        return []
    if (probe := fork()) == 0:
        os._exit(0)
    os.waitpid(probe, 0)
    return _other_threads()


def _has_shared_memory() -> bool:
    """That of multiprocessing, of PyTorch's share_memory_(), or of an anonymous mmap."""
    names = (b"/pym-", b"/dev/shm/psm_", b"/dev/shm/torch_", b"/dev/zero")
    with open("/proc/self/maps", "rb") as maps:
        return any(b" rw-s " in line and any(it in line for it in names) for line in maps)


def why_unforkable(earlier: dict[int, str]) -> str | None:
    """`earlier` holds the descriptors that were open before the imports."""
    opened = {number: name for number, name in open_descriptors().items() if number not in earlier}
    if _has_started_cuda():
        return "started CUDA, which a forked process cannot use"
    if "/dev/kfd" in opened.values():
        return "started ROCm, which a forked process cannot use"
    if threads := _threads_that_a_fork_would_lose():
        names = ", ".join(dict.fromkeys(threads))
        return f"started threads ({names}), which a forked process would not have"
    if _has_shared_memory():
        return "made shared memory, through which one trial would reach the next"
    for number in opened:
        mode = os.fstat(number).st_mode
        if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
            return "opened a socket or a pipe, which all trials would share"
    return None


def openmp_runtimes() -> list[ctypes.CDLL]:
    """Those of LLVM and Intel that are loaded."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = set(re.findall(r" (/.*/libi?omp5?(?:-\w+)?\.so[.\d]*)$", maps.read(), re.M))
    return [it for it in map(ctypes.CDLL, paths) if hasattr(it, "omp_pause_resource_all")]


def move_to_cpus(cpus: list[int], runtimes: list[ctypes.CDLL]) -> None:
    """Call it in a trial's process, after its last fork.

    LLVM's and Intel's OpenMP remember the CPUs on which they started, and put their threads and
    every forked child back on those. A hard pause makes them start again.
    """
    threads = [runtime.omp_get_max_threads() for runtime in runtimes]
    for runtime in runtimes:
        runtime.omp_pause_resource_all(_OMP_PAUSE_HARD)
    os.sched_setaffinity(0, cpus)
    for runtime, count in zip(runtimes, threads):
        runtime.omp_set_num_threads(count)
