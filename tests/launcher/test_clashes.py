"""Two trials never write over each other's file in silence."""

import shutil
import sys
import textwrap

import pytest
from support import ACTOR, choice

XS = {"x": choice(1, 10, 3)}
OWN_FOLDER = "--set=trial.cwd='{trial.dir}'"


@pytest.mark.parametrize(
    "save",
    [
        "echo $1 | tr -d '\\n' >out/model.pt",
        "echo $1 >out/new; mv out/new out/model.pt",
        "rm -f out/model.pt; echo $1 >out/new; cp out/new out/model.pt; rm out/new",
    ],
)
def test_a_clash_stops_the_sweep_and_its_remedy_works(sweep, save):
    (sweep.folder / "out").mkdir()
    (sweep.folder / "data.txt").write_text("0")
    (sweep.folder / "train.sh").write_text(f"set -e; {save}; echo hpsweep: loss=$1$(cat data.txt)")
    sweep.write(trial={"command": ["sh", "train.sh", "{x}"]}, params=XS)
    told = sweep.run(status=2).err
    assert "trial 1 has written over the out/model.pt of trial 0" in told
    assert 'cwd = "{trial.dir}"' in told
    sweep.run(OWN_FOLDER)
    assert sweep.trials("score") == ["10.0", "100.0", "30.0"]
    models = [*sweep.directory.glob("trials/*/out/model.pt"), sweep.folder / "out" / "model.pt"]
    assert {int(path.read_text()) for path in models} == {1, 10, 3}


@pytest.mark.parametrize(
    "save", ["torch.save(x, 'model.pt')", "h5py.File('model.pt', 'w').create_dataset('x', data=x)"]
)
def test_a_file_that_compiled_code_opens_is_seen(sweep, save):
    library = save.partition(".")[0]
    source = f"import {library}\ndef train(trial):\n x = trial.params['x']\n {save}\n return x"
    assert "written over the model.pt" in sweep.python(source, params=XS).run(status=2).err
    assert (sweep.directory / "trials" / "0" / "model.pt").stat().st_size > 0


def test_no_trial_is_scored_on_its_neighbours_weights(sweep):
    source = """
        import pathlib, time
        def train(trial):
            pathlib.Path("best.pt").write_text(str(trial.params["x"]))
            (trial.dir / "saved").touch()
            while len(list(trial.dir.parent.glob("*/saved"))) < 2:
                time.sleep(0.02)
            return float(pathlib.Path("best.pt").read_text())
    """
    sweep.python(source, params={"x": choice(1, 2)}).run(ranks=2, status=2)
    assert all(row["score"] in ("", row["params_x"] + ".0") for row in sweep.trials())
    sweep.run(OWN_FOLDER, ranks=2)
    assert sweep.trials("score") == ["1.0", "2.0"]


def test_files_that_trials_share_on_purpose_stop_nothing(sweep):
    source = """
        import os, pathlib, sqlite3, tempfile
        def train(trial):
            with open("log.txt", "a") as log:
                print(trial.id, file=log)
            pathlib.Path("marker").write_text("")
            pathlib.Path("download.bin").write_bytes(b"equal" * 100_000)
            with sqlite3.connect("store.db", timeout=60) as store:
                store.execute("create table if not exists runs (id)")
                store.execute("insert into runs values (?)", [trial.id])
            with tempfile.NamedTemporaryFile(dir=".") as scratch:
                scratch.write(os.urandom(8))
            for epoch in trial.epochs():
                pathlib.Path(f"own-{trial.id}").write_text(str(epoch))
                trial.report(loss=1)
    """
    sweep.python(source, sweep={"epochs": 2}, params={"x": choice(*range(6))}).run(ranks=2)
    assert sweep.trials("state") == ["completed"] * 6
    assert sum(path.stat().st_size for path in sweep.directory.glob("ledger/written/*")) < 1000


def test_a_trial_in_its_own_folder_reads_the_projects_files_and_leaves_them_alone(sweep):
    source = """
        import glob, os, shutil
        total = sum(int(open(name).read()) for name in [*glob.glob("data/*.txt"), "../beside"])
        shutil.rmtree("data")
        print(f"hpsweep: loss={total}")
    """
    (sweep.folder / "beside").write_text("4")
    sweep.folder /= "project"
    sweep.config, sweep.directory = sweep.folder / "sweep.toml", sweep.folder / "runs" / "sweep"
    (sweep.folder / "data").mkdir(parents=True)
    for number in (1, 2):
        (sweep.folder / "data" / f"{number}.txt").write_text(str(number))
    sweep.script(source, trial={"cwd": "{trial.dir}"}, params=XS).run()
    assert sweep.trials("score") == ["7.0"] * 3


def test_a_trial_in_its_own_folder_does_not_resume_from_an_old_result_in_silence(sweep):
    (sweep.folder / "last.pt").write_text("old")
    command = ["sh", "-c", "cat last.pt; echo new >last.pt; echo hpsweep: loss=1"]
    sweep.write(trial={"command": command, "cwd": "{trial.dir}"})
    assert "has read last.pt from trial.inputs" in sweep.run(status=2).err


def test_a_plugins_clash_is_seen_too(sweep):
    plugin = shutil.copy(ACTOR, sweep.folder)
    params = {"act": "write_file", "loss": choice(1, 2, 3)}
    tables = {"sweep": {"epochs": 1}, "trial": {"plugin": plugin}}
    sweep.write(**tables, params={**params, "file": "model.pt"})
    assert "trial 1 has written over the model.pt of trial 0" in sweep.run(status=2).err
    assert (sweep.directory / "trials" / "0" / "model.pt").read_text() == "0"

    sweep.write(**tables, params={**params, "file": "model-"}).run("--fresh")
    assert sweep.trials("state") == ["completed"] * 3


def test_two_trials_that_have_one_file_open_at_once_clash(sweep):
    source = """
        import pathlib, time
        def meet(trial, name):
            (trial.dir / name).touch()
            while len(list(trial.dir.parent.glob("*/" + name))) < 2:
                time.sleep(0.02)
        def train(trial):
            with open("best.pt", "w") as file:
                meet(trial, "opened")
                file.write(str(trial.params["x"]))
            meet(trial, "closed")
            return float(pathlib.Path("best.pt").read_text())
    """
    run = sweep.python(source, params={"x": choice(1, 2)}).run(ranks=2, status=2)
    assert "written over the best.pt" in run.err and sweep.trials("score") == ["", ""]


@pytest.mark.parametrize(
    ("save", "load"),
    [
        ('sed -i "s/.*/$1/" config.yaml', "cat config.yaml"),
        ("echo $1 >best.pt", "cat best.pt; rm -f best.pt"),
    ],
)
def test_a_trial_never_reads_back_what_its_neighbour_wrote(sweep, save, load):
    (sweep.folder / "config.yaml").write_text("0\n")
    script = f"""
        met() {{ until [ -e "$HPSWEEP_TRIAL_DIR/../$1/met" ]; do sleep 0.02; done; }}
        [ $1 = 1 ] || met 0
        {save}
        touch "$HPSWEEP_TRIAL_DIR/met"
        met 1
        [ $1 = 1 ] || sleep 0.5
        echo hpsweep: loss=$({load})
    """
    (sweep.folder / "train.sh").write_text(script)
    sweep.write(trial={"command": ["sh", "train.sh", "{x}"]}, params={"x": choice(1, 2)})
    assert "written over" in sweep.run(ranks=2, status=2).err
    assert sweep.trials("score")[0] == ""
    sweep.run(OWN_FOLDER, ranks=2)
    assert sweep.trials("score")[0] == "1.0"


def test_a_clash_beside_the_trials_own_folders_is_seen(sweep):
    command = ["sh", "-c", "mkdir -p ../out; echo {x} >../out/model.pt; echo hpsweep: loss=1"]
    sweep.write(trial={"command": command, "cwd": "{trial.dir}"}, params=XS)
    told = sweep.run(status=2).err
    assert "out/model.pt of trial 0" in told and "cwd =" not in told
    assert (sweep.directory / "trials" / "0" / "model.pt").read_text() == "1\n"


def test_a_trial_in_its_own_folder_uses_its_inputs_as_if_they_were_there(sweep):
    source = """
        import os, shutil, beside
        shutil.copytree("data", "copy")
        if os.path.exists("old.pt"):
            os.remove("old.pt")
        assert not os.path.exists("old.pt")
        os.rename("first", "second")
        os.chdir("data")
        with open("a", "a") as file:
            file.write("2")
        print("hpsweep: loss=" + "".join(open(it).read() for it in ["a", "../copy/a", "../second"]))
    """
    files = {"data/a": "1", "old.pt": "old", "first": "3", "src/beside.py": ""}
    files["src/train.py"] = textwrap.dedent(source)
    files["inner.sh"] = f"#!/bin/sh\n{sys.executable} -u src/train.py"
    for name, text in files.items():
        (sweep.folder / name).parent.mkdir(exist_ok=True)
        (sweep.folder / name).write_text(text)
    (sweep.folder / "inner.sh").chmod(0o755)
    trial = {"command": ["sh", "-c", "true; ./inner.sh"], "cwd": "{trial.dir}"}
    sweep.write(trial=trial, params=XS).run()
    assert sweep.trials("score") == ["1213.0"] * 3
    assert all((sweep.folder / name).read_text() == text for name, text in files.items())


def test_a_cache_a_growing_table_and_a_rotating_log_stop_nothing(sweep):
    source = """
        import logging.handlers, pathlib
        def train(trial):
            table = pathlib.Path("results.csv")
            table.write_text((table.read_text() if table.exists() else "") + f"{trial.id}\\n")
            log = logging.handlers.RotatingFileHandler("t.log", maxBytes=10, backupCount=2)
            for _ in range(12):
                log.emit(logging.makeLogRecord({"msg": trial.id}))
            cache = pathlib.Path("cache/joblib/features")  # Laid out as joblib does.
            (cache / ("0f" * 16)).mkdir(parents=True, exist_ok=True)
            for file in (cache / "func_code.py", cache / ("0f" * 16) / "metadata.json"):
                file.write_text(str(trial.id))
            return 1
    """
    sweep.python(source, params=XS).run()
    assert (sweep.folder / "results.csv").read_text() == "0\n1\n2\n"
    sweep.run("--fresh")
    assert sweep.trials("score") == ["1.0"] * 3
    assert not list(sweep.directory.rglob("func_code.py"))
