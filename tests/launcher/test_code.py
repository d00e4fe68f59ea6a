"""Which code ran: versions, snapshots, and the config of a queued job."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ACTOR, HPSWEEP, choice, full_only

XS = {"x": choice(1, 2, 3)}
TRAIN = "import model\ndef train(trial): return model.LOSS\n"
SCRIPT = "import model\nprint('hpsweep: loss=' + str(model.LOSS))\n"
PYTHON = [sys.executable, "-S", "-B"]


def write(sweep, **files):
    """In a name, _ stands for the last dot and __ for a slash."""
    for name, text in files.items():
        path = sweep.folder / ".".join(name.replace("__", "/").rsplit("_", 1))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def git(sweep, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.check_output(command, cwd=sweep.folder, text=True, timeout=60).strip()


def version(sweep):
    return sweep.command("check", sweep.config).out.partition("Code: ")[2][:9]


def run_batch_script(sweep, script):
    """With a test double for srun, which runs the one task."""
    write(sweep, bin__srun='#!/bin/bash\nwhile [[ $1 = -* ]]; do shift; done\nexec "$@"\n')
    (sweep.folder / "bin" / "srun").chmod(0o755)
    path = f"{sweep.folder}/bin:{os.environ['PATH']}"
    return sweep.spawn(["bash", "-c", script], {"PATH": path}).wait()


def test_a_version_follows_the_files_that_the_entry_reaches_and_no_others(sweep):
    reached = {
        "train_py": "import model, nets\nopen('conf/a.yaml'); print('data', 'out', model.plot())",
        "model_py": "from lib import (\n layers,\n)",
        "lib__layers_py": "",
        "nets__picked_py": "",
        "conf__more__b_json": "",
        "chosen_py": "",
    }
    others = ["plot_py", "lib__unused_py", "data__train_txt", "out__a_yaml", "out_json"]
    write(sweep, **reached, **dict.fromkeys(others, ""))
    (sweep.folder / "nets" / "__init__.py").touch()
    sweep.write(trial={"command": ["python3", "train.py"]}, params={"kind": "chosen"})
    versions = [version(sweep)]
    write(sweep, **dict.fromkeys(others, "# edited"))
    moved = shutil.copytree(sweep.folder, sweep.folder.with_name(sweep.folder.name + "-moved"))
    sweep.config = moved / "sweep.toml"
    assert version(sweep) == versions[0]
    sweep.config = sweep.folder / "sweep.toml"
    for name, text in reached.items():
        write(sweep, **{name: text + "\n#"})
        versions.append(version(sweep))
    assert len(set(versions)) == len(versions)


@pytest.mark.parametrize("snapshot", [False, True])
@pytest.mark.parametrize("kind", ["function", "command"])
def test_an_edit_during_a_sweep_is_told_or_kept_out(sweep, kind, snapshot):
    edit = f"if os.environ['HPSWEEP_TRIAL'] == '1': open('{sweep.folder}/model.py', 'w').write('LOSS = 1000')"
    if kind == "function":
        write(sweep, train_py=f"import model, os\ndef train(trial):\n {edit}\n return model.LOSS")
        trial = {"python": "train.py:train", "reuse": False}
    else:
        write(sweep, train_py=f"{SCRIPT}import os\n{edit}")
        trial = {"command": [*PYTHON, "train.py"]}
    write(sweep, model_py="LOSS = 1")
    run = sweep.write(trial={**trial, "snapshot": snapshot}, params=XS).run()
    first, second, third = sweep.trials("code_version")
    assert sweep.trials("score") == ["1.0", "1.0", "1.0" if snapshot else "1000.0"]
    assert first == second
    assert (first == third) == snapshot
    assert run.err.count("[code-changed]") == (not snapshot)


def test_a_kept_interpreter_keeps_its_version(sweep):
    write(sweep, model_py="LOSS = 1")
    source = (
        "import model\ndef train(trial):\n open('model.py', 'a').write('0')\n return model.LOSS"
    )
    run = sweep.python(source, params=XS).run()
    assert len(set(sweep.trials("code_version"))) == len(set(sweep.trials("score"))) == 1
    assert "code-changed" not in run.err


def test_a_finished_sweep_warns_after_an_edit_and_knows_its_commit(sweep):
    write(sweep, model_py="LOSS = 1", train_py=SCRIPT)
    sweep.write(trial={"command": [*PYTHON, "train.py"]}, params=XS)
    git(sweep, "init", "--quiet", "--initial-branch=main")
    git(sweep, "add", "model.py", "train.py")
    git(sweep, "commit", "-m", "First")
    sweep.run("--set=sweep.trials=2", "--set=search.algorithm=grid")
    assert "code-changed" not in sweep.run().err
    old = {"version": version(sweep), "commit": git(sweep, "rev-parse", "HEAD"), "dirty": False}
    assert sweep.status()["code"] == [old]

    write(sweep, model_py="LOSS = 2")
    assert "[code-changed]" in sweep.command("check", sweep.config).out
    assert "[code-changed]" in sweep.command("sbatch", sweep.config).err
    assert "[code-changed]" in sweep.command("replay", sweep.config, 0).err
    assert "with uncommitted changes), but 3 earlier trials" in sweep.run().err
    assert "code-changed" not in sweep.run("--set=affinity.ignore=code-changed").err
    assert "code-changed" not in sweep.run("--fresh").err
    assert sweep.status()["code"] == [{**old, "version": version(sweep), "dirty": True}]


@pytest.mark.parametrize(
    ("trial", "stays"),
    [
        ({"python": "train.py:train"}, True),
        ({"command": [*PYTHON, "script.py"]}, True),
        ({"command": [*PYTHON, "-m", "script"]}, False),
        pytest.param(
            {"command": ["sh", "-c", f"{' '.join(PYTHON)} script.py"]}, False, marks=full_only
        ),
        pytest.param({"command": ["./start.sh"]}, False, marks=full_only),
    ],
)
def test_a_queued_job_runs_the_config_and_the_code_as_submitted(sweep, trial, stays):
    model = (
        "import os\nopen('written', 'w')\n"
        "paths = 'data/a', os.path.dirname(__file__) + '/big', '../neighbour/b', 'late'\n"
        "LOSS = sum(int(open(path).read(1)) for path in paths)"
    )
    project = {"model_py": model, "train_py": TRAIN, "script_py": SCRIPT, "data__a": "1"}
    project["start_sh"] = f"#!/bin/sh\n{' '.join(PYTHON)} script.py"
    write(sweep, neighbour__b="3", **{f"my project__{k}": text for k, text in project.items()})
    sweep.folder /= "my project"
    sweep.config, sweep.directory = sweep.folder / "sweep.toml", sweep.folder / "runs" / "sweep"
    (sweep.folder / "start.sh").chmod(0o755)
    with (sweep.folder / "big").open("w") as big:
        big.write("2")
        big.truncate(1 << 30)
    sweep.write(trial={**trial, "snapshot": True}, params={"text": "$HOME `x`\nEND\n"})
    multiline = "[params]\nlines = '''\nEND\n'''"  # It must not end the script's here-document.
    sweep.config.write_text(sweep.config.read_text().replace("[params]", multiline))
    script = sweep.command("sbatch", sweep.config).out
    (snapshot,) = sweep.directory.glob("snapshots/*")

    write(sweep, late="4", **dict.fromkeys(["model_py", "train_py", "script_py", "start_sh"], "?"))
    sweep.config.write_text("half edited")
    told = run_batch_script(sweep, script).err
    assert "the job runs it as it was" in told
    assert "has been edited;" not in told
    (row,) = sweep.trials()
    assert (row["score"], row["code_version"]) == ("10.0", snapshot.name[:9])
    assert row["params_text"] == "$HOME `x`\nEND\n"
    assert (sweep.folder / "written").exists() == stays
    assert sum(path.lstat().st_size for path in sweep.directory.glob("snapshots/*/*/*")) < 1 << 20


def test_a_snapshot_lasts_until_the_user_asks_for_the_new_code(sweep):
    def run_with(loss, *arguments, status=0):
        write(sweep, model_py=f"LOSS = {loss}")
        return sweep.run(*arguments, status=status).err

    write(sweep, train_py=SCRIPT)
    trial = {"command": [*PYTHON, "train.py"], "snapshot": True}
    sweep.write(sweep={"trials": 1}, trial=trial, params={"x": {"uniform": [0, 1]}})
    run_with("?", status=1)
    assert "code-changed" not in run_with(1, "--retry-failed")
    told = run_with(2, "--set=sweep.trials=2")
    assert "[code-changed]" in told
    assert "--set trial.snapshot=false" in told
    sweep.command("replay", sweep.directory, 0)
    assert "score = 1.0" in (sweep.directory / "replay-0" / "best.toml").read_text()
    run_with(3, "--set=sweep.trials=3", "--set=trial.snapshot=false")
    assert sweep.trials("score") == ["1.0", "1.0", "3.0"]
    run_with(4, "--fresh")
    run_with(5, "--set=sweep.trials=2")
    assert sweep.trials("score") == ["4.0", "4.0"]
    for copy in sweep.directory.glob("snapshots/*/*/model.py"):
        copy.write_text("LOSS = 6")
    assert "has been edited" in run_with(4)
    shutil.rmtree(sweep.directory / "snapshots")
    assert "is gone" in run_with(5, status=2)


@full_only
def test_a_snapshot_has_the_tracked_files_and_serves_the_projects_packages(sweep):
    source = "import os, mine\ndef train(trial): return mine.LOSS + int(open(os.path.dirname(__file__) + '/../prompts/p.txt').read())"
    write(sweep, pyproject_toml="", src__mine_py="LOSS = 1", prompts__p_txt="2", exp__t_py=source)
    git(sweep, "init", "--quiet", "--initial-branch=main")
    git(sweep, "add", ".")
    trial = {"python": "exp/t.py:train", "snapshot": True, "env": {"PYTHONPATH": "src"}}
    script = sweep.write(trial=trial).command("sbatch", sweep.config).out
    write(sweep, src__mine_py="LOSS = 10", prompts__p_txt="20")
    run_batch_script(sweep, script)
    assert sweep.trials("score") == ["3.0"]


def test_a_plugin_can_be_rebuilt_while_its_job_waits(sweep):
    plugin = shutil.copy(ACTOR, sweep.folder)
    sweep.write(trial={"plugin": plugin, "snapshot": True}, params={"act": "behave", "losses": [1]})
    script = sweep.command("sbatch", sweep.config).out
    os.remove(plugin)
    run_batch_script(sweep, script)
    assert sweep.trials("state") == ["completed"]


def test_a_snapshot_past_the_limit_is_refused_at_once(sweep):
    with (sweep.folder / "train").open("w") as program:
        program.truncate(257 << 20)
    sweep.write(trial={"command": ["./train"], "snapshot": True})
    assert "256 MiB" in sweep.run(status=2).err
    assert not sweep.directory.exists()


def test_a_jobs_fresh_holds_for_its_first_start_alone(sweep):
    sweep.write(params={"loss": 1}).run()
    assert (
        "cannot resume" in sweep.command("check", sweep.config, "--set=sweep.seed=1", status=2).err
    )
    sweep.command("check", sweep.config, "--set=sweep.seed=1", "--fresh")
    script = sweep.command("sbatch", sweep.config, "--set=sweep.seed=1", "--fresh").out
    assert HPSWEEP in script
    for before in ("export SLURM_JOB_ID=7", "export SLURM_JOB_ID=7", "set resubmitted"):
        run_batch_script(sweep, f"export SLURM_JOB_END_TIME=4000000000; {before}\n{script}")
    assert len(sweep.records("launched")) == 3
    assert len(list(sweep.directory.parent.iterdir())) == 2
