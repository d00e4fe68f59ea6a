"""Runs the real program, always with a time-out, and reads back what it wrote."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("HPSWEEP_BUILD", ROOT / "build" / "release"))
INSTALLED = os.environ.get("HPSWEEP_TEST_PROGRAM")  # That of a wheel.
HPSWEEP = INSTALLED or str(BUILD / "bin" / "hpsweep")
DOUBLES = BUILD / "tests" / "doubles"
ACTOR = str(BUILD / "tests" / "plugins" / "actor.so")
FULL = bool(os.environ.get("HPSWEEP_TEST_FULL"))
FRAMEWORKS = os.environ.get("HPSWEEP_TEST_FRAMEWORKS")  # A Python that has the heavy ones.
SANITIZED = bool(os.environ.get("HPSWEEP_SANITIZE"))
TIMEOUT = 120

full_only = pytest.mark.skipif(not FULL, reason="it is slow; run ./dev test --full")


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value)


def choice(*values):
    return {"choice": list(values)}


def mpirun(ranks):
    return ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)] if ranks else []


def wait_until(condition, seconds=TIMEOUT, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


def stat_fields(pid):
    """Those after the name, which may hold spaces: the state, the parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def is_alive(pid):
    """A process keeps its files and locks until its last thread has ended."""
    try:
        return stat_fields(pid)[0] not in "ZX" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def parent_of(pid):
    try:
        return int(stat_fields(pid)[1])
    except OSError:
        return None


class Run:
    """A started command. Its two streams go to files, so that it never blocks on them."""

    def __init__(self, command, folder, env=None):
        number = len(list(folder.glob("*.stdout")))
        self.files = [folder / f"{number}.{name}" for name in ("stdout", "stderr")]
        self.mark = str(self.files[0])
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env={**os.environ, **(env or {}), "TEST_RUN": self.mark},
            )

    @property
    def out(self):
        return self.files[0].read_text(errors="replace")

    @property
    def err(self):
        return self.files[1].read_text(errors="replace")

    def processes(self):
        """The environments of all that this command has started, by process id."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                entries = path.read_bytes().decode(errors="replace").split("\0")
            except OSError:
                continue
            if f"TEST_RUN={self.mark}" in entries:
                found[int(path.parent.name)] = dict(e.partition("=")[::2] for e in entries)
        return found

    def ranks(self):
        """Process ids by rank. A rank's child has the same variables until its exec."""
        name = "OMPI_COMM_WORLD_RANK"
        found = {pid: int(env[name]) for pid, env in self.processes().items() if name in env}
        return {rank: pid for pid, rank in found.items() if parent_of(pid) not in (None, *found)}

    def signal_ranks(self, number):
        for pid in self.ranks().values():
            send(pid, number)

    def signal_all(self, number, children_first=False):
        """As SLURM does."""
        for pid in sorted(self.processes(), reverse=children_first):
            send(pid, number)

    def kill(self):
        while pids := self.processes():
            for pid in pids:
                send(pid, signal.SIGKILL)
            wait_until(lambda: not any(map(is_alive, pids)), pause=0.002)
        self.process.wait(TIMEOUT)

    def await_processes(self):
        """Ranks outlive a launcher that was killed, for a moment."""
        wait_until(lambda: not self.processes())

    def wait(self, status=0, seconds=TIMEOUT):
        """With `status=None` any will do."""
        try:
            self.status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"it hangs:\n{self.out}\n{self.err}") from None
        assert status in (None, self.status), f"status {self.status}:\n{self.out}\n{self.err}"
        return self


def send(pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return False
    return True


class Sweep:
    """A config in a folder of its own. By default `synthetic` minimises `loss`."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "sweep.toml"
        self.directory = folder / "runs" / "sweep"
        self.runs = []
        self.prefix = []

    def leave_the_network(self):
        """Each later command gets a network namespace with nothing but loopback."""
        enter = 'ip link set lo up && exec "$@"'
        self.prefix = ["unshare", "--net", "--map-root-user", "sh", "-c", enter, "sh"]

    def write(self, **tables):
        tables["sweep"] = {"metric": "loss", "mode": "min", **tables.get("sweep", {})}
        trial = tables.setdefault("trial", {})
        if not {"plugin", "python", "command", "optuna"} & set(trial):
            trial["plugin"] = ACTOR if "act" in tables.get("params", {}) else "synthetic"
        if trial.get("plugin") == ACTOR and "max_progress" not in tables["sweep"]:
            tables["sweep"].setdefault("epochs", 1)
        lines = []
        for name, table in tables.items():
            lines.append(f"[{name}]")
            lines += [f"{key} = {toml(value)}" for key, value in table.items() if value is not None]
        self.config.write_text("\n".join(lines) + "\n")
        return self

    def python(self, source, **tables):
        """The trial is `train` in that source."""
        (self.folder / "train.py").write_text(textwrap.dedent(source))
        return self.write(trial={"python": "train.py:train", **tables.pop("trial", {})}, **tables)

    def script(self, source, *arguments, **tables):
        """The trial is a command that runs that Python source."""
        (self.folder / "train.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "-S", "train.py", *arguments]
        return self.write(trial={"command": command, **tables.pop("trial", {})}, **tables)

    def spawn(self, command, env=None):
        self.runs.append(Run([*self.prefix, *command], self.folder, env))
        return self.runs[-1]

    def start(self, *arguments, ranks=0, env=None):
        """With no `ranks` there is no launcher."""
        return self.spawn([*mpirun(ranks), HPSWEEP, self.config, *arguments], env)

    def run(self, *arguments, ranks=0, status=0, env=None):
        return self.start(*arguments, ranks=ranks, env=env).wait(status)

    def command(self, *arguments, ranks=0, status=0, env=None):
        return self.spawn([*mpirun(ranks), HPSWEEP, *arguments], env).wait(status)

    def status(self):
        return json.loads(self.command("status", self.directory, "--json").out)

    def table(self, name):
        with (self.directory / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def trials(self, column=None):
        rows = self.table("trials.csv")
        return [row[column] for row in rows] if column else rows

    def metrics(self, column=None):
        rows = self.table("metrics.csv")
        return [row[column] for row in rows] if column else rows

    def best(self):
        return tomllib.loads((self.directory / "best.toml").read_text())

    def log(self, trial):
        return (self.directory / "logs" / f"{trial}.log").read_text(errors="replace")

    def job_log(self):
        """All that the sweep's batch jobs have printed."""
        return "".join(path.read_text() for path in self.folder.glob("*.out"))

    def checkpoints(self):
        return sorted(path.name for path in (self.directory / "checkpoints").glob("*"))

    def records(self, tag):
        """The fields of the journal's records of one kind."""
        path = self.directory / "journal"
        text = path.read_text(errors="replace") if path.exists() else ""
        return [rest.split("\t") for rest in re.findall(rf"^\w{{8}}\t{tag}\t(.*)\n", text, re.M)]

    def await_records(self, tag, count=1):
        def has_come():
            ended = self.runs[-1].process.poll() is not None
            enough = len(self.records(tag)) >= count
            assert enough or not ended, self.runs[-1].out + self.runs[-1].err
            return enough

        wait_until(has_come)
