"""Times what a newcomer does first, with the wheel in dist, against the same in Optuna."""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

from contenders import DIRECTORY, HERE, hpsweep, timed
from sweeps import Figures, against, empty_sweep

TWO_TRIALS = (
    "import optuna; optuna.create_study().optimize(lambda it: it.suggest_float('x', 0, 1), 2)"
)


def install(home: Path, package: object) -> float:
    """Its packages are downloaded beforehand, so that the network is not timed."""
    timed(sys.executable, "-m", "venv", home)
    timed(home / "bin/pip", "download", "--dest", home / "wheels", package, PYTHONPATH="")
    options = ["--no-index", "--find-links", home / "wheels"]
    return timed(home / "bin/pip", "install", *options, package, PYTHONPATH="")[0]


def first_use() -> Figures:
    wheel = next(HERE.parent.glob("dist/hpsweep-*.whl"), None) or sys.exit("run ./dev wheel first")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "hpsweep"), Path(folder, "optuna")
        installs = {"install": install(ours, wheel)}, {"Optuna's": install(theirs, "optuna")}
        yield from against(*installs, "s")
        program, in_repository = str(ours / "bin/hpsweep"), empty_sweep(2, python=True)
        (project := Path(folder, "project")).mkdir()
        entry = f"{shutil.copy(HERE / 'empty.py', project)}:train"
        tables = {**in_repository, "trial": {"python": entry}}
        for _ in range(5):
            own = {
                "two trials": hpsweep(tables, 0, program),
                "with a snapshot of this repository": hpsweep(in_repository, 0, program),
                "under mpirun": hpsweep(tables, 2, program),
            }
            optuna = timed(theirs / "bin/python", "-c", TWO_TRIALS)[0]
            yield from against(own, {"Optuna": optuna}, "s")
            yield "a plugin under mpirun, s", hpsweep(empty_sweep(2), 2, program)
            yield "status, s", timed(program, "status", DIRECTORY)[0]
