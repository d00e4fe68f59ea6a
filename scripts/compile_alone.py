"""Checks that each C++ file compiles by itself, which a build by folders cannot show.

Its argument is a build directory that was configured with HPSWEEP_UNITY=OFF.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("core", "sweep", "slurm", "launcher")


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    """The compiler flags of each source file, and of each header that has no source file."""
    found: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        if source.relative_to(ROOT).parts[0] not in FOLDERS:
            continue
        pairs = zip(["", *words], words)
        found[source] = [
            w for before, w in pairs if "-isystem" in (before, w) or w[:2] in ("-I", "-D")
        ]
        for header in source.parent.glob("*.hpp"):
            if not header.with_suffix(".cpp").exists():
                found.setdefault(header, found[source])
    return found


def main(build: Path) -> int:
    prefix, triplet = os.environ["CONDA_PREFIX"], os.environ["CXX"].removesuffix("-g++")
    clang = ["clang-22", "--driver-mode=g++", "-std=c++20", "-w", f"--target={triplet}"]
    clang += [f"--gcc-toolchain={prefix}", f"--sysroot={prefix}/{triplet}/sysroot"]
    clang += ["-isystem", f"{prefix}/include"]
    files = flags_by_file(build)

    def compiles(file: Path) -> bool:
        return subprocess.call([*clang, *files[file], "-fsyntax-only", "-xc++", str(file)]) == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = [file for file, sound in zip(files, pool.map(compiles, files)) if not sound]
    for file in failed:
        print(f"{file.relative_to(ROOT)} does not compile alone; include what it uses")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
