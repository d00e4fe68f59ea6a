"""A job that joins a sweep: how busy its slots are, and what it asks of the file system."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import os
import select
import shutil
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from contenders import DIRECTORY, Tables, command_for, mpirun

EPOCH_SECONDS, EPOCHS = 10, 6
IN_CLOSE_WRITE, IN_CLOSE_NOWRITE, IN_OPEN = 0x8, 0x10, 0x20


def count_opens(seconds: float) -> collections.Counter[tuple[str, bool]]:
    """By the kind of file in jobs/, and whether it was written."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init()
    # With the opens between them, two like events are not merged into one.
    mask = IN_OPEN | IN_CLOSE_WRITE | IN_CLOSE_NOWRITE
    libc.inotify_add_watch(events, os.fsencode(DIRECTORY / "jobs"), mask)
    counts: collections.Counter[tuple[str, bool]] = collections.Counter()
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        data = os.read(events, 1 << 16) if select.select([events], [], [], left)[0] else b""
        while data:
            _, kind, _, length = struct.unpack_from("iIII", data)
            name, data = data[16 : 16 + length].decode(), data[16 + length :]
            if "." in name and not kind & IN_OPEN:
                counts[name.split(".")[1], bool(kind & IN_CLOSE_WRITE)] += 1
    os.close(events)
    return counts


def busy_percent() -> float:
    """Of the joined job's time from its first start to its last end, inside the trials' sleeps."""
    lines = [line.split("\t") for line in (DIRECTORY / "journal").read_text().splitlines()]
    starts = [fields for fields in lines if fields[1] == "started" and fields[4] != "0"]
    ends = {fields[2]: float(fields[3]) for fields in lines if fields[1] == "ended"}
    slept: collections.Counter[str] = collections.Counter()
    first: dict[str, float] = {}
    last: dict[str, float] = {}
    for _, _, trial, began, slot in starts:
        slept[slot] += EPOCH_SECONDS * EPOCHS // 2
        first.setdefault(slot, float(began))
        last[slot] = ends[trial]
    return 100 * sum(slept.values()) / sum(last[slot] - first[slot] for slot in first)


def slow_disk() -> Iterator[tuple[str, float]]:
    """A leader of 16 ranks and 20 jobs of one, until their time limit."""
    epoch_seconds, seconds, ranks, others = 30, 1800, 16, 20
    tables: Tables = {
        "sweep": {"trials": ranks + others, "epochs": 1000, "time_limit": seconds},
        "trial": {"plugin": "synthetic"},
        "params": {"loss": {"uniform": [0, 1]}, "seconds": epoch_seconds},
        "search": {"algorithm": "random"},
        "affinity": {"ignore": ["cpu-overlap"]},
    }
    double = Path(shutil.which("hpsweep") or "").parents[1] / "tests/doubles/broken_system.so"
    command = ["env", f"LD_PRELOAD={double}", "BROKEN_DELAY=200000"]
    command += [*command_for(tables, 0), "--join"]
    with contextlib.ExitStack() as running:
        running.enter_context(
            subprocess.Popen([*mpirun(ranks), *command], stdout=subprocess.DEVNULL)
        )
        while not (DIRECTORY / "journal").exists():
            time.sleep(0.05)
        Path("slow").touch()
        for _ in range(others):
            running.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    Path("slow").unlink()
    lines = [line.split("\t") for line in (DIRECTORY / "journal").read_text().splitlines()]
    starts = {it[2]: it for it in reversed(lines) if it[1] == "started"}
    reports = {it[2]: it for it in lines if it[1] == "reported"}
    saves = {it[2]: it[3] for it in lines if it[1] == "saved"}
    for name, leads in (("the leader", True), ("the other jobs", False)):
        trials = [it for it, start in starts.items() if (int(start[4]) < ranks) == leads]
        slept = sum(epoch_seconds * int(reports[it][4]) for it in trials)
        spent = sum(float(reports[it][3]) - float(starts[it][3]) for it in trials)
        yield f"{name}: % of the time inside the sleep", 100 * slept / spent
    yield (
        "trials that saved their last epoch",
        sum(saves.get(it) == reports[it][4] for it in starts),
    )


def jobs() -> Iterator[tuple[str, float]]:
    for slots in (1, 8, 32):
        tables: Tables = {
            "sweep": {"trials": 2 * (slots + 1), "epochs": EPOCHS // 2},
            "trial": {"plugin": "synthetic"},
            "params": {"loss": {"uniform": [0, 1]}, "seconds": EPOCH_SECONDS},
            "search": {"algorithm": "random"},
            "affinity": {"ignore": ["cpu-overlap"]},
        }
        command = [*command_for(tables, 0), "--join"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as leader:
            while not (DIRECTORY / "journal").exists() and leader.poll() is None:
                time.sleep(0.05)
            with subprocess.Popen([*mpirun(slots), *command], stdout=subprocess.DEVNULL) as job:
                while not (DIRECTORY / "jobs").exists() and job.poll() is None:
                    time.sleep(0.05)
                seconds = EPOCH_SECONDS * (EPOCHS - 1)
                counts = count_opens(seconds)
        own = counts["to-leader", True] + counts["to-job", False]
        yield f"slots = {slots}: % of the time inside the sleep", busy_percent()
        yield f"slots = {slots}: opens a second in jobs/, by the job", own / seconds
        yield f"slots = {slots}: and by the leader", (sum(counts.values()) - own) / seconds
