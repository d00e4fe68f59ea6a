"""What a ${VARIABLE} expands to is in no file of the sweep, and in nothing that hpsweep prints."""

import sys

import pytest
from support import choice

TOKEN = "made-up token's 5b1f0c77e3a9"
ENV = {"TOKEN": TOKEN}
USES = {"wrapper": ["env", "A=${TOKEN}"], "env": {"B": "Bearer ${TOKEN}"}, "cwd": "in-${TOKEN}"}


def assert_hidden(sweep):
    files = [path for path in sweep.directory.rglob("*") if path.is_file()]
    for path in files + [file for run in sweep.runs for file in run.files]:
        assert b"5b1f0c77" not in path.read_bytes(), path


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_value_is_hidden_though_the_trial_prints_it(sweep, kind):
    source = """
        import argparse, os, sys
        def train(trial):
            print(os.environ["A"], os.environ["B"], os.getcwd())
            if os.environ["HPSWEEP_TRIAL"] == "0":
                print("hpsweep: loss=1")
                return 1
            if not trial:
                argparse.ArgumentParser().parse_args()
            raise ValueError(os.environ["B"])
        if __name__ == "__main__":
            train(None)
    """
    (sweep.folder / f"in-{TOKEN}").mkdir()
    tables = {"trial": dict(USES), "params": {"x": choice(1, 2)}}
    if kind == "command":
        sweep.script(source, "--token=${TOKEN}", **tables)
    else:
        sweep.python(source, **tables)
    sweep.command("check", sweep.config, env=ENV)
    sweep.command("sbatch", sweep.config, env=ENV)
    sweep.run(env=ENV)
    for command in ("status", "report"):
        sweep.command(command, sweep.config, env=ENV)
    assert "${TOKEN} Bearer ${TOKEN} " in sweep.log(0)
    assert sweep.trials("error")[1].endswith("${TOKEN}")
    assert_hidden(sweep)


@pytest.mark.parametrize(
    "trial",
    [
        {"command": ["${TOKEN}/train"]},
        {"command": ["true"], "cwd": "${TOKEN}"},
        {"command": ["true"], "wrapper": ["ls", "${TOKEN}", "--literal"]},
    ],
)
def test_a_refusal_names_the_variable(sweep, trial):
    sweep.write(trial=trial).run(status=2, env={"TOKEN": "made-up-5b1f0c77"})
    assert_hidden(sweep)


def test_the_pasted_line_leaves_even_a_short_value_to_the_shell(sweep):
    command = [sys.executable, "-c", "import sys; print('hpsweep: loss=1'); print(sys.argv[1:])"]
    sweep.write(trial={"command": [*command, "a b=${PIN}!", "${RANK}"]}).run(env={"PIN": "q z"})
    line, *_, seen = sweep.log(0).splitlines()
    assert "q z" not in line
    assert sweep.spawn(["sh", "-c", line], {"PIN": "q z"}).wait().out.endswith(seen + "\n")


def test_a_value_is_hidden_in_all_that_a_trial_hands_over(sweep):
    source = """
        import os, urllib.parse
        def train(trial):
            token = os.environ["A"]
            print(urllib.parse.quote(token), urllib.parse.quote_plus(token))
            trial.note(plain=token, nested={token: [token]})
            if trial.id == 1:
                trial.skip(token)
            trial.report({"loss": 1, token: 2, os.environ["B"]: 3})
    """
    (sweep.folder / "settings.yaml").write_text(TOKEN)
    trial = {"env": {"A": "${TOKEN}", "B": "${METRIC}"}}
    sweep.python(source, sweep={"metric": "val_error"}, trial=trial, params={"x": choice(1, 2)})
    sweep.run(env={**ENV, "METRIC": "val_error"})
    assert sweep.trials("score") == ["3.0", ""]
    assert_hidden(sweep)
