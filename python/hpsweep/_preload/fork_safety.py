"""Finds what an import has started that a forked process could not use, or must not share."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import stat
import threading
import time
import warnings

from .thread_pools import thread_ids

# It starts its thread again in a child.
_HARMLESS_THREADS = ("jemalloc_bg_thd",)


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


def access_mode(descriptor: int) -> int | None:
    """Of a regular file."""
    is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE if is_file else None


def _has_started_cuda() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)  # Fails before cuInit.


def has_started_gpu() -> bool:
    return _has_started_cuda() or "/dev/kfd" in open_descriptors().values()


def _other_threads(harmless: set[int]) -> list[str]:
    python_names = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = []
    for task in thread_ids() - harmless - {os.getpid()}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/comm") as file:
            names.append(python_names.get(task) or file.read().strip())
    return sorted(name for name in names if name not in _HARMLESS_THREADS)


def threads_that_a_fork_would_lose(harmless: set[int], patience: float = 0.1) -> list[str]:
    """A library that is ready for a fork, as OpenBLAS is, ends its threads before one."""
    if not _other_threads(harmless):
        return []
    if (probe := fork()) == 0:
        os._exit(0)
    os.waitpid(probe, 0)
    deadline = time.monotonic() + patience
    while (threads := _other_threads(harmless)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return threads


def _has_children() -> bool:
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def _has_shared_memory() -> bool:
    """That of multiprocessing and its locks, of PyTorch's share_memory_(), or of mmap(-1)."""
    names = (b"/pym-", b"/dev/shm/psm_", b"/dev/shm/sem.", b"/dev/shm/torch_", b"/dev/zero")
    with open("/proc/self/maps", "rb") as maps:
        return any(b" rw-s " in line and any(it in line for it in names) for line in maps)


def why_unforkable(earlier: dict[int, str], harmless_threads: set[int]) -> str | None:
    """`earlier` holds the descriptors that were open before the imports."""
    opened = dict(open_descriptors().items() - earlier.items())
    if _has_started_cuda():
        return "started CUDA, which a forked process cannot use"
    if "/dev/kfd" in opened.values():
        return "started ROCm, which a forked process cannot use"
    if threads := threads_that_a_fork_would_lose(harmless_threads):
        names = ", ".join(dict.fromkeys(threads))
        return f"started threads ({names}), which a forked process would not have"
    if _has_shared_memory():
        return "made shared memory, through which one trial would reach the next"
    if _has_children():
        return "started a process, which all trials would share"
    for number, name in opened.items():
        mode = os.fstat(number).st_mode
        if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
            return "opened a socket or a pipe, which all trials would share"
        if access_mode(number) == os.O_RDWR:
            return f"opened {name} to read and write, which all trials would share"
    return None
