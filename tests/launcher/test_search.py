"""What only a real sweep shows of the searchers: a resume, the user's own searcher, importances."""

import re
import shutil
import textwrap

import pytest
import tomllib
from support import FRAMEWORKS, ROOT, choice, is_alive, wait_until

PLANE = {"x": {"uniform": [0, 1]}, "y": {"uniform": [0, 1]}}
BOWL = 'def train(trial): return (trial.params["x"] - 0.8) ** 2 + (trial.params["y"] - 0.3) ** 2'


def stored_search(sweep):
    return (sweep.directory / "config.toml").read_text().partition("[search]")[2].split("\n\n")[0]


def test_a_released_sweep_keeps_its_searcher_and_a_fresh_one_takes_auto(sweep):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1-repeats", sweep.directory)
    text = (sweep.directory / "config.toml").read_text()
    text = re.sub(r"(?m)^directory = .*", f'directory = "{sweep.directory}"', text)
    sweep.config.write_text(text.replace('algorithm = "tpe"', ""))
    for _ in range(2):
        sweep.run()
        assert '"tpe"' in stored_search(sweep)
    sweep.run("--fresh")
    assert '"auto"' in stored_search(sweep)


def test_a_config_that_names_the_sobol_numbers_as_a_release_stored_them_resumes(sweep):
    sweep.write(sweep={"trials": 3, "epochs": 1}, params=PLANE, search={"algorithm": "sobol"}).run()
    stored = sweep.directory / "config.toml"
    stored.write_text(stored.read_text().replace("[search]", '[search]\nsobol_numbers = "legacy"'))
    sweep.command(stored, "--set", "sweep.trials=5")
    assert len(set(sweep.trials("params_x"))) == 5 and "sobol_numbers" not in stored_search(sweep)


def test_points_come_from_a_file_in_any_unicode_form_and_in_no_code_page(sweep, monkeypatch):
    monkeypatch.setenv("POINTS", str(sweep.folder))
    points, cities = sweep.folder / "points.csv", ["Zürich", "Köln"]
    search = {"algorithm": "list", "points": "${POINTS}/points.csv"}
    sweep.write(sweep={"epochs": 1}, params={"city": choice(*cities)}, search=search)
    points.mkdir()
    assert "cannot be read (Is a directory)" in sweep.command("check", sweep.config, status=2).err
    points.rmdir()
    text = "\r\n".join(["city", *cities])
    points.write_bytes(text.encode("cp1252"))
    assert "line 2: the byte 0xFC" in sweep.command("check", sweep.config, status=2).err
    points.write_bytes(text.encode("utf-16"))
    sweep.run()
    assert sweep.trials("params_city") == cities


def test_a_text_that_looks_like_a_range_is_refused_unless_hpsweep_has_stored_it(sweep):
    prior = "uniform(0, 1)"
    sweep.write(sweep={"epochs": 1}, params={"prior": prior})
    assert "looks like a range" in sweep.command("check", sweep.config, status=2).err
    sweep.write(sweep={"epochs": 1}, params={"prior": choice(prior)}).run()
    sweep.command("replay", sweep.directory, "best")
    replayed = sweep.directory / "replay-0" / "config.toml"
    assert f'prior = "{prior}"' in replayed.read_text()
    sweep.command(replayed)


def test_a_used_up_space_ends_the_sweep_and_says_so(sweep):
    params = {"a": choice(1, 2, 3), "b": {"int": [1, 2]}}
    run = sweep.write(sweep={"trials": 20, "epochs": 1}, params=params).run()
    assert len({(row["params_a"], row["params_b"]) for row in sweep.trials()}) == 6
    assert len(sweep.trials()) == 6 and "tried" in run.out + run.err


def own_searcher(sweep, source, trials, params=PLANE, train=BOWL, **search):
    (sweep.folder / "search.py").write_text(textwrap.dedent(source))
    search = {"algorithm": "python", "python": "search.py:make", **search}
    return sweep.python(train, sweep={"trials": trials}, params=params, search=search)


WALKER = """
    import os, time
    class Walker:
        def __init__(self, space):
            self.xs = iter([space["x"]["high"] * i / 10 for i in range(7)])
        def ask(self):
            x = next(self.xs, None)
            if x == 0.3:
                open("pid", "w").write(str(os.getpid()))
                exec(os.environ.get("TROUBLE", ""))
            return None if x is None else {"x": x, "y": 0.3}
        def tell(self, params, score):
            print("told", params["x"], round(score, 2))
    def make(space):
        return Walker(space)
"""


def test_ask_and_tell_within_a_requirement(sweep):
    own_searcher(sweep, WALKER, 20, require=["x != 0.1"]).run()
    assert sweep.trials("params_x") == ["0.0", "0.2", "0.3", "0.4", "0.5", "0.6"]
    assert {"told 0.0 0.64", "told 0.1 nan", "told 0.2 0.36"} <= set(
        sweep.log("search").splitlines()
    )


@pytest.mark.parametrize(
    "trouble, cause",
    [
        ("1 / 0", "ZeroDivisionError"),
        ("os.abort()", "SIGABRT"),
        ("time.sleep(1000)", "gave no answer"),
    ],
)
def test_a_searcher_in_trouble_ends_the_job_and_a_resume_goes_on(sweep, trouble, cause):
    own_searcher(sweep, WALKER, 5, timeout=5 if "sleep" in trouble else None)
    run = sweep.run(status=1, env={"TROUBLE": trouble})
    assert cause in run.err and "search.py:make" in run.err
    assert "in ask" in sweep.log("search")
    wait_until(lambda: not is_alive(int((sweep.folder / "pid").read_text())))
    own_searcher(sweep, WALKER, 5).run()
    assert sweep.trials("params_x") == ["0.0", "0.1", "0.2", "0.3", "0.4"]
    assert sweep.trials("state") == ["completed"] * 5


@pytest.mark.parametrize(
    "source, remedy",
    [
        ("def make(): return 3", "return an Optuna sampler"),
        (WALKER.replace('"y": 0.3', '"y": 7'), "give a number from 0.0 to 1.0"),
    ],
    ids=["no searcher", "out of range"],
)
def test_a_searchers_mistake_is_named(sweep, source, remedy):
    assert remedy in own_searcher(sweep, source, 3).run(status=1).err


@pytest.mark.skipif(not FRAMEWORKS, reason="Optuna is among the heavy frameworks")
def test_optunas_samplers(sweep):
    params = {
        **PLANE,
        "shape": choice([1, 2], "flat", {"none": True}),
        "depth": {"logint": [1, 8], "when": {"shape": "flat"}},
        "fixed": 3,
    }
    source = "import optuna\ndef make(seed): return optuna.samplers.TPESampler(seed=seed)"
    own_searcher(sweep, source, 12, params, interpreter=FRAMEWORKS).run()
    own_searcher(sweep, source, 50, params, interpreter=FRAMEWORKS).run()
    assert len(set(sweep.trials("params_x"))) == 50
    scores = sorted(map(float, sweep.trials("score")[30:]))
    assert scores[10] < 0.08  # The median of random points is 0.25.

    grid = "import optuna\ndef make(): return optuna.samplers.GridSampler(dict(x=[0, 1], y=[0.5]))"
    own_searcher(sweep, grid, 9, interpreter=FRAMEWORKS).run("--fresh")
    assert set(sweep.trials("params_x")) == {"0.0", "1.0"} and len(sweep.trials()) < 9


def test_importance_names_what_matters_once_there_are_enough_configurations(sweep, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    import hpsweep

    params = {
        "kind": choice("a", "b"),
        "child": {"uniform": [0, 1], "when": {"kind": "a"}},
        "x": {"uniform": [0, 1]},
        "idle": {"uniform": [0, 1]},
    }
    train = 'def train(trial): return (trial.params["kind"] == "a") + trial.params["x"]'
    search = {"algorithm": "sobol"}
    sweep.python(train, sweep={"trials": 3, "repeats": 5}, params=params, search=search).run()
    assert hpsweep.importance(sweep.directory).empty
    sweep.python(train, sweep={"trials": 40}, params=params, search=search).run("--fresh")
    shares = hpsweep.importance(sweep.directory)
    assert list(shares.index[:2]) == ["kind", "x"] and shares.sum() == pytest.approx(1)
    assert shares["child"] + shares["idle"] < 0.05


@pytest.mark.parametrize(
    "text",
    [
        "trial_id,loss,config/loss,config/model/width\n00a1,0.4,0.003,64\n",
        ",loss,config/train_loop_config/loss,config/train_loop_config/model/width\n0,9,0.003,64\n",
        '"Name","State","Runtime","loss","model.width","val"\n"run-1","finished","61","0.003","64","2"\n',
        "CONFIG/MODEL/WIDTH,LOSS,CONFIG/LOSS\n64,9,0.003\n",
        "VAL,MODEL.WIDTH,LOSS,STATE,NAME\n2,64,0.003,finished,run-1\n",
    ],
    ids=["ray_tune", "ray_train", "wandb", "ray_tune_edited", "wandb_edited"],
)
def test_another_tuners_export_gives_points(sweep, text):
    (sweep.folder / "points.csv").write_text(text)
    params = {"loss": {"uniform": [0, 1]}, '"model.width"': choice(32, 64)}
    sweep.write(sweep={"trials": 1}, params=params, search={"points": "points.csv"}).run()
    assert (sweep.trials("params_loss"), sweep.trials("params_model.width")) == (["0.003"], ["64"])


def test_no_point_or_value_is_dropped_in_silence(sweep):
    (sweep.folder / "points.csv").write_text("Name,State,loss\na,x,0.1\nb,x,0.2\nc,x,0.3\n")
    params = {"loss": {"uniform": [0, 1]}}
    sweep.write(sweep={"trials": 2}, params=params, search={"points": "points.csv"})
    assert "1 of the 3 in search.points will not be tried" in sweep.run().err
    assert "no column lr" in sweep.run("--set", "params.lr={uniform=[0,1]}", status=2).err


def test_an_inline_table_may_have_several_lines(sweep):
    with sweep.config.open("w") as file:
        file.write('[sweep]\nmetric = "loss"\nmode = "min"\n[trial]\nplugin = "synthetic"\n')
        file.write("[params]\nloss = {\n  choice = [2, 1],  # Both.\n  guess = 1,\n}\n")
    sweep.run()
    assert tomllib.loads((sweep.directory / "config.toml").read_text())["params"]["loss"]["guess"]
    assert sweep.trials("params_loss") == ["1", "2"]


def test_an_exports_none_and_tuples_keep_their_meaning(sweep):
    rows = ["config/drop,config/sizes,id", *(f',"(8, 4)",{it}' for it in range(6))]
    (sweep.folder / "points.csv").write_text("\n".join(rows))
    params = {"drop": choice(0.1, {"none": True}), "sizes": choice([8], [8, 4])}
    source = "def train(trial): return int(trial.params == {'drop': None, 'sizes': [8, 4]})"
    sweep.python(source, params=params, search={"points": "points.csv", "algorithm": "list"}).run()
    assert set(sweep.trials("score")) == {"1.0"}
