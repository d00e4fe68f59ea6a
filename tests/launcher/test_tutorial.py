"""Follows docs/tutorial.md block by block, as its reader does, on the real SLURM cluster."""

import os
import re
from pathlib import Path

import tomllib
from support import HPSWEEP, ROOT

BLOCKS = re.findall(r"(.*?)```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != mark) for mark in "+-")
    text = "\n" + path.read_text()
    assert text.count("\n" + old) == 1, old
    path.write_text(text.replace("\n" + old, "\n" + new)[1:])


def without_numbers(text):
    return set(re.sub(r"\d[\d.]*(e-\d+)?", "N", text).splitlines())


def test_the_tutorial_leads_from_a_script_to_a_report(sweep, cluster):
    # What the reader has from pip.
    installed = {
        "PATH": f"{Path(HPSWEEP).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
    }
    saved, printed = None, ""
    for prose, kind, text in BLOCKS:
        if kind == "sh":
            shell = cluster.on_login("bash", "-e", "-o", "pipefail", "-c", text)
            printed = sweep.spawn(shell, installed).wait().out
            if job := re.search(r"Submitted batch job (\d+)", printed):
                ended = cluster.await_job(job[1], "FAILED", "COMPLETED")
                assert ended["ExitCode"] == "0:0", Path(ended["StdOut"]).read_text()
        elif kind == "text":
            assert without_numbers(text) <= without_numbers(printed), printed
        elif kind == "diff":
            apply_diff(saved, text)
        else:
            saved = sweep.folder / re.search(r"Save \w+ as `(.*?)`", prose)[1]
            saved.write_text(text)

    sweep.directory = sweep.folder / "runs" / "config"
    assert len(sweep.trials()) == tomllib.loads(saved.read_text())["sweep"]["trials"]
    assert set(sweep.trials("state")) == {"completed", "stopped"}
    best = sweep.best()
    assert best["score"] < 0.35  # Chance gives 0.69.
    assert (sweep.directory / best["checkpoint"]).exists()
    assert "val_loss" in (sweep.directory / "report.html").read_text()
