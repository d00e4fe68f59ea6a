"""Which code ran: versions, snapshots, and the config of a queued job."""

import compileall
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ACTOR, HPSWEEP, choice, full_only, wait_until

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


def run_batch_script(sweep, script, status=0):
    """With a test double for srun, which runs the one task."""
    write(sweep, bin__srun='#!/bin/bash\nwhile [[ $1 = -* ]]; do shift; done\nexec "$@"\n')
    (sweep.folder / "bin" / "srun").chmod(0o755)
    path = f"{sweep.folder}/bin:{os.environ['PATH']}"
    return sweep.spawn(["bash", "-c", script], {"PATH": path}).wait(status)


def test_a_version_follows_the_code_that_git_lists(sweep):
    code = ["train_py", "lib__layers_py", "conf__more__b_json", "new_yaml"]
    others = ["data__train_txt", "ignored__a_py", "venv__pyvenv_cfg", "venv__b_py", "secrets_yaml"]
    others += [f"samples__{number}_json" for number in range(101)]
    write(sweep, **dict.fromkeys(code + others, ""))
    sweep.write(trial={"command": ["python3", "train.py"]})
    (sweep.folder / ".gitignore").write_text("ignored")
    git(sweep, "init", "--quiet", "--initial-branch=main")
    git(sweep, "add", "train.py", "lib", "conf", "data")
    versions = [version(sweep)]
    write(sweep, **dict.fromkeys(others, "# edited"))
    moved = shutil.copytree(sweep.folder, sweep.folder.with_name(sweep.folder.name + "-moved"))
    sweep.config = moved / "sweep.toml"
    assert version(sweep) == versions[0]
    sweep.config = sweep.folder / "sweep.toml"
    for name in code:
        write(sweep, **{name: "#"})
        versions.append(version(sweep))
    assert len(set(versions)) == len(versions)


# Each way to read the number in a file: the file, its text, and the code that reads it.
READS = {
    "import": ("nets__resnet18_py", "N = {}", "importlib.import_module(f'nets.resnet{18}').N"),
    "vendor": ("vendor__own_py", "N = {}", "sys.path.insert(0, 'vendor') or __import__('own').N"),
    "yaml": ("settings_yaml", "{}", "open('settings.yaml').read()"),
    "shell": ("inner_sh", "echo {}", "subprocess.check_output(['sh', '-c', 'sh inner.sh'])"),
    "own env": ("inner_sh", "echo {}", "subprocess.check_output(['sh', 'inner.sh'], env={})"),
    "env -i": ("inner_sh", "echo {}", "subprocess.check_output(['env', '-i', 'sh', 'inner.sh'])"),
}


def edit_during_the_sweep(sweep, way, *, status=0, **trial):
    """Trial 1 reads the file after it has been edited."""
    name, text, read = READS[way]
    write(sweep, **{name: text.format(1)}, unused_py="")
    source = f"""
        import importlib, os, pathlib, subprocess, sys, time
        def train(trial):
            if trial.id == 0:
                return 1
            pathlib.Path("began").touch()
            while not os.path.exists("edited"):
                time.sleep(0.02)
            return float({read})
    """
    run = sweep.python(source, trial=trial, params=XS).start()
    wait_until((sweep.folder / "began").exists)
    write(sweep, **{name: text.format(5)}, unused_py="# edited", edited="")
    return run.wait(status)


@pytest.mark.parametrize("way", READS)
def test_an_edit_during_a_sweep_is_kept_out(sweep, way):
    edit_during_the_sweep(sweep, way)
    assert sweep.trials("score") == ["1.0"] * 3
    assert len(set(sweep.trials("code_version"))) == 1


@pytest.mark.parametrize("way", ["import", "yaml"])
def test_without_a_snapshot_an_edit_stops_the_sweep_until_it_is_accepted(sweep, way):
    told = edit_during_the_sweep(sweep, way, status=2, snapshot=False).err
    assert "has been edited" in told
    assert "unused" not in told
    assert sweep.trials("score") == ["1.0", ""]
    assert "--accept-changes" in sweep.run(status=2).err
    sweep.run("--accept-changes")
    assert sweep.trials("score") == ["1.0", "5.0", "5.0"]
    first, second, third = sweep.trials("code_version")
    assert first != second == third
    sweep.run()


def test_an_edit_that_no_trial_uses_is_no_change(sweep):
    write(sweep, model_py="LOSS = 1", train_py=SCRIPT, plot_py="")
    trial = {"command": [*PYTHON, "train.py"], "snapshot": False}
    sweep.write(sweep={"trials": 1}, trial=trial, params={"x": {"uniform": [0, 1]}}).run()
    write(sweep, plot_py="# edited", model_py="LOSS = 1")
    assert "code-changed" not in sweep.run("--set=sweep.trials=2").err
    assert len(set(sweep.trials("code_version"))) == 1


def test_code_that_is_not_copied_is_still_watched(sweep):
    """A module beside the project, read from its compiled form, and a program that a script starts."""
    write(sweep, shared__model_py="LOSS = 1")
    compileall.compile_dir(sweep.folder / "shared", quiet=1)
    script = f"import os, sys; sys.path.append('../shared'); os.system('./tool')\n{SCRIPT}"
    write(sweep, project__train_py=script)
    tool = Path(shutil.copy("/bin/true", sweep.folder / "project" / "tool"))
    sweep.config = sweep.folder / "project" / "sweep.toml"
    sweep.write(trial={"command": [*PYTHON, "train.py"]}).run()
    write(sweep, shared__model_py="LOSS = 10")
    shutil.copy("/bin/false", tool)
    assert re.search(r"change of /\S+/shared/model.py, tool,", sweep.run(status=2).err)


def test_a_trial_out_of_the_tracers_reach_cannot_mix_scores(sweep):
    edit = "if [ $HPSWEEP_TRIAL = 0 ]; then echo 'echo hpsweep: loss=5' >loss.sh; fi"
    write(sweep, loss_sh="echo hpsweep: loss=1", train_sh=f". ./loss.sh; sleep 0.3; {edit}")
    trial = {"command": ["sh", "train.sh"], "wrapper": ["env", "-u", "LD_PRELOAD"]}
    assert "loss.sh has been edited" in sweep.write(trial=trial, params=XS).run(status=2).err
    assert "5.0" not in sweep.trials("score")


def test_settings_that_trials_write_are_results(sweep):
    source = """
        import json, pathlib
        def train(trial):
            file = pathlib.Path("results.json")
            file.write_text(json.dumps([*json.loads(file.read_text()), trial.id]))
            return 1
    """
    write(sweep, results_json="[]")
    sweep.python(source, sweep={"trials": 2}, params={"x": {"uniform": [0, 1]}}).run()
    assert "edit" not in sweep.run("--set=sweep.trials=3").err
    assert (sweep.folder / "results.json").read_text() == "[0, 1, 2]"


def test_a_changed_env_is_a_change(sweep):
    trial = {"command": ["sh", "-c", "echo hpsweep: loss=$N"], "env": {"N": "1"}}
    sweep.write(sweep={"trials": 1}, trial=trial, params={"x": {"uniform": [0, 1]}}).run()
    more = ["--set=trial.env.N=2", "--set=sweep.trials=2"]
    assert "change of trial.env.N" in sweep.run(*more, status=2).err
    sweep.run(*more, "--accept-changes")
    assert len(set(sweep.trials("code_version"))) == 2
    sweep.run(*more)


def test_a_finished_sweep_warns_after_an_edit_and_knows_its_commit(sweep):
    write(sweep, model_py="LOSS = 1", train_py=SCRIPT)
    sweep.write(trial={"command": [*PYTHON, "train.py"]}, params=XS)
    git(sweep, "init", "--quiet", "--initial-branch=main")
    git(sweep, "add", "model.py", "train.py")
    git(sweep, "commit", "-m", "First")
    assert "code-changed" not in sweep.run().err
    old = {"version": version(sweep), "commit": git(sweep, "rev-parse", "HEAD"), "dirty": False}
    assert sweep.status()["code"] == [old]

    write(sweep, model_py="LOSS = 2")
    assert "[code-changed]" in sweep.command("check", sweep.config).out
    assert "[code-changed]" in sweep.command("sbatch", sweep.config).err
    assert "[code-changed]" in sweep.run().err
    replay = ["replay", sweep.config, 0]
    assert "[code-changed]" not in sweep.command(*replay).err
    assert "[code-changed]" in sweep.command(*replay, "--fresh", "--set=trial.snapshot=false").err
    assert "code-changed" not in sweep.run("--fresh").err
    assert sweep.status()["code"] == [{**old, "version": version(sweep), "dirty": True}]


@pytest.mark.parametrize(
    "trial",
    [
        {"python": "train.py:train"},
        {"command": [*PYTHON, "-m", "script"]},
        {"command": ["./start.sh"]},
        pytest.param({"command": [*PYTHON, "script.py"]}, marks=full_only),
        pytest.param({"command": ["sh", "-c", f"{' '.join(PYTHON)} script.py"]}, marks=full_only),
    ],
)
def test_a_queued_job_runs_the_config_and_the_code_as_submitted(sweep, trial):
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
    sweep.write(trial=trial, params={"text": "$HOME `x`\nEND\n"})
    multiline = "[params]\nlines = '''\nEND\n'''"  # It must not end the script's here-document.
    sweep.config.write_text(sweep.config.read_text().replace("[params]", multiline))
    script = sweep.command("sbatch", sweep.config).out
    (snapshot,) = sweep.directory.glob("snapshots/*")

    write(sweep, late="4", **dict.fromkeys(["model_py", "train_py", "script_py", "start_sh"], "?"))
    sweep.config.write_text("half edited")
    told = run_batch_script(sweep, script).err
    assert "the job runs it as it was" in told
    (row,) = sweep.trials()
    assert (row["score"], row["code_version"]) == ("10.0", snapshot.name[:9])
    assert row["params_text"] == "$HOME `x`\nEND\n"
    assert (sweep.folder / "written").exists()
    assert sum(path.lstat().st_size for path in sweep.directory.glob("snapshots/*/*/*")) < 1 << 20


def test_a_snapshot_lasts_until_the_user_asks_for_the_new_code(sweep):
    def run_with(loss, *arguments, status=0):
        write(sweep, model_py=f"LOSS = {loss}")
        return sweep.run(*arguments, status=status).err

    write(sweep, train_py=SCRIPT)
    trial = {"command": [sys.executable, "-S", "train.py"]}
    sweep.write(sweep={"trials": 1}, trial=trial, params={"x": {"uniform": [0, 1]}})
    run_with("?", status=1)
    assert "code-changed" not in run_with(1, "--retry-failed")
    assert "[code-changed]" in run_with(2, "--set=sweep.trials=2")
    run_with(2, "--retry-failed", "--set=sweep.trials=2")  # Nothing has failed.
    run_with(3, "--set=sweep.trials=3", "--set=trial.snapshot=false", status=2)
    run_with(3, "--set=sweep.trials=3", "--accept-changes")
    assert sweep.trials("score") == ["1.0", "1.0", "3.0"]
    run_with(4, "--fresh")
    for copy in sweep.directory.glob("snapshots/*/*/model.py"):
        copy.unlink()  # As a purge of scratch space does.
    assert "change of model.py" in run_with(5, "--set=sweep.trials=2", status=2)
    run_with(4, "--set=sweep.trials=2")
    assert sweep.trials("score") == ["4.0", "4.0"]


def test_a_job_from_before_an_accepted_change_is_refused(sweep):
    write(sweep, model_py="LOSS = 1", train_py=SCRIPT)
    sweep.write(trial={"command": [*PYTHON, "train.py"]})
    script = sweep.command("sbatch", sweep.config).out
    write(sweep, model_py="LOSS = 2")
    sweep.run()
    assert "change of model.py" in run_batch_script(sweep, script, status=2).err


def test_a_queued_job_finds_modules_that_have_gone_from_the_project(sweep):
    source = "import mine.net\ndef train(trial): return mine.net.LOSS"
    write(sweep, src__mine__net_py="LOSS = 1", exp__t_py=source)
    trial = {"python": "exp/t.py:train", "env": {"PYTHONPATH": str(sweep.folder / "src")}}
    script = sweep.write(trial=trial).command("sbatch", sweep.config).out
    (sweep.folder / "src" / "mine").rename(sweep.folder / "src" / "ours")
    (sweep.folder / "exp" / "t.py").unlink()
    run_batch_script(sweep, script)
    assert sweep.trials("score") == ["1.0"]


def test_a_plugin_can_be_rebuilt_while_its_job_waits(sweep):
    plugin = shutil.copy(ACTOR, sweep.folder)
    sweep.write(trial={"plugin": plugin}, params={"act": "behave", "losses": [1]})
    script = sweep.command("sbatch", sweep.config).out
    os.remove(plugin)
    run_batch_script(sweep, script)
    assert sweep.trials("state") == ["completed"]
    Path(plugin).write_bytes(Path(ACTOR).read_bytes() + b"rebuilt")
    assert "change of actor.so" in sweep.run("--set=trial.snapshot=false", status=2).err


def test_snapshots_hold_no_credentials_and_do_not_pile_up(sweep):
    (sweep.folder / ".env").write_text("made-up")
    write(sweep, credentials_json="made-up")
    sweep.write(trial={"command": ["sh", "train.sh"]})
    for attempt in range(8):
        write(sweep, train_sh=f"cat .env credentials.json >/dev/null; exit {attempt + 1}")
        sweep.run("--retry-failed", status=1)
    assert len(list(sweep.directory.glob("snapshots/*"))) < 8
    files = [path for path in sweep.directory.rglob("*") if path.is_file()]
    assert not [path for path in files if b"made-up" in path.read_bytes()]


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


@pytest.mark.parametrize("name", ["conf__override_yaml", "override_json"])
def test_code_that_is_added_later_is_an_edit_and_data_is_not(sweep, name):
    script = "cat data/*.json; echo hpsweep: loss=1$(cat conf/*.yaml override.json)"
    write(sweep, train_sh=script)
    trial = {"command": ["sh", "train.sh"]}
    sweep.write(sweep={"trials": 1}, trial=trial, params={"x": {"uniform": [0, 1]}}).run()
    write(sweep, data__late_json="\n")
    sweep.run("--set=sweep.trials=2")
    write(sweep, **{name: "5"})
    assert "has been added" in sweep.run("--set=sweep.trials=3", status=2).err
    sweep.run("--set=sweep.trials=3", "--accept-changes")
    assert sweep.trials("score") == ["1.0", "1.0", "15.0"]
    assert len(set(sweep.trials("code_version"))) == 2


def test_only_whole_words_make_a_name_a_secrets(sweep):
    plain = ["tokenizer_yaml", "keypoints_yaml", "author_yaml", "special_tokens_map_json"]
    secret = ["hf_token_yaml", "api_keys_toml", "serviceAccountKey_json", "oauth2_json"]
    write(sweep, train_sh="echo hpsweep: loss=1", **dict.fromkeys(plain + secret, ""))
    sweep.write(trial={"command": ["sh", "train.sh"]}).run()
    copied = {path.name.replace(".", "_") for path in sweep.directory.glob("snapshots/*/*/*")}
    assert copied == {"train_sh", *plain}


def test_another_value_of_a_variable_is_a_change_except_inside_a_job(sweep):
    trial = {"command": ["sh", "-c", "echo hpsweep: loss=$N", "${HF_TOKEN}"]}
    trial["env"] = {"N": "${N_LAYERS}"}
    sweep.write(sweep={"trials": 1}, trial=trial, params={"x": {"uniform": [0, 1]}})
    sweep.run(env={"N_LAYERS": "1", "HF_TOKEN": "old"})
    more, env = "--set=sweep.trials=2", {"N_LAYERS": "2", "HF_TOKEN": "new"}
    assert "change of ${N_LAYERS}, since" in sweep.run(more, env=env, status=2).err
    sweep.command("sbatch", sweep.config, env=env, status=2)
    sweep.run(env={**env, "PBS_JOBID": "7"})
    sweep.run(more, "--accept-changes", env=env)
    sweep.run(more, env=env)
    assert len(set(sweep.trials("code_version"))) == 2
    (digests,) = sweep.directory.glob("snapshots/*/.variables")
    assert digests.stat().st_mode & 0o77 == 0 and "TOKEN" not in digests.read_text()
