"""Finds the program hpsweep, calls it, and turns its failures into exceptions."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

DICT_NAME = "<config>"  # In place of a file's name, for a config that is a dict.
INTERRUPTED = 75

_BAD_INPUT, _REFUSED = 2, 3
# A notebook may itself be a task of srun or mpirun, of which the sweep is no part.
_OF_A_STEP = ("PMI", "OMPI_COMM_", "SLURM_STEP", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_CPU_BIND")
_WOULD_BE_REFUSED = re.compile(r"warning: the job would be refused: (.*)")
_FLAGS = re.compile(r"--(fresh|retry-failed|accept-changes)\b")


def find_program(name: str = "hpsweep") -> str:
    """That of this package's own installation comes first."""
    package = Path(__file__).absolute().parents[1]
    # The package is in a folder of pip install --target, or in PREFIX/lib/python3/site-packages.
    prefixes = [package.parent, *list(package.parents)[3:4]]
    own = [*(str(it / "bin") for it in prefixes), sysconfig.get_path("scripts")]
    found = shutil.which(name, path=os.pathsep.join(own)) or shutil.which(name)
    if found is None:
        raise FileNotFoundError(
            f"the program {name} is not on PATH; install it, or load its module"
        )
    return found


def environment() -> dict[str, str]:
    variables = {k: v for k, v in os.environ.items() if not k.startswith(_OF_A_STEP)}
    # A kernel's own environment need not be activated, and its Python is to run the trials.
    folder = os.path.dirname(sys.executable)
    variables["PATH"] = os.pathsep.join([folder, variables.get("PATH", os.defpath)])
    if "inline" in variables.get("MPLBACKEND", ""):  # Jupyter's needs a notebook to draw in.
        del variables["MPLBACKEND"]
    return variables


def in_python_terms(text: str) -> str:
    text = re.sub(rf"{DICT_NAME}:\d+: ", "", text)
    return _FLAGS.sub(lambda flag: flag[1].replace("-", "_") + "=True", text)


def error_for(status: int, errors: str) -> Exception:
    """`errors` is all that the program has printed on its standard error."""
    if status != _REFUSED and (last := errors.rfind("\nhpsweep: ")) >= 0:
        errors = errors[last + 1 :]
    # What follows is mpirun's account of the same failure.
    message = re.split(r"\n-{20,}\n", errors)[0].removeprefix("hpsweep: ").strip()
    kind = ValueError if status in (_BAD_INPUT, _REFUSED) else RuntimeError
    return kind(in_python_terms(message) or f"hpsweep has ended with status {status}")


def call(
    arguments: Sequence[str | os.PathLike[str]], text: str = "", program: str = "hpsweep"
) -> str:
    """Returns the program's output. `text` is its input."""
    done = subprocess.run(
        [find_program(program), *arguments],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env=environment(),
    )
    if done.returncode != 0:
        raise error_for(done.returncode, done.stderr)
    # hpsweep sbatch only warns, since its script may be kept until the cause is mended.
    if refusal := _WOULD_BE_REFUSED.search(done.stderr):
        raise ValueError(in_python_terms(refusal[1]))
    sys.stderr.write(in_python_terms(done.stderr))
    return done.stdout


def directory_of_config(file: str | os.PathLike[str], text: str = "") -> Path:
    """With a `text`, the file need not exist."""
    return Path(call(["check", file, "--directory", *["--stdin"] * bool(text)], text)[:-1])
