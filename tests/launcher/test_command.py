"""Trials that are any program."""

import json
import signal
import sys

import pytest
from support import choice

ASHA = {"algorithm": "asha", "reduction": 2}


def shell(script, *arguments, **trial):
    return {"command": ["sh", "-c", script, "sh", *arguments], **trial}


def test_arguments_arrive_exactly(sweep):
    source = """
        import json, os, sys
        json.dump([sys.argv[1:], dict(os.environ), os.getcwd()], open("seen.json", "w"))
        print("hpsweep: loss=1")
    """
    nasty = "; rm -rf \"a b\" 'c' ${HOME} {lr} $(x) é\n"
    params = {
        "text": nasty, "lr": 0.1 + 0.2, "sizes": [1, "a"], "amp": True, "ema": False,
        "opt": "adam", "momentum": {"choice": [0.9], "when": {"opt": "sgd"}},
    }  # fmt: skip
    arguments = (
        "{text} --lr={lr} {sizes} {amp?--amp} {ema?--ema} --m={momentum} --momentum {momentum} "
        "{{x}} ${COLOUR} ${{COLOUR}} {trial.id}/{trial.max_epochs} --resume {trial.resume_from} ~/x"
    )
    sweep.script(
        source, *arguments.split(), params=params, sweep={"epochs": 3}, trial={"cwd": "{trial.dir}"}
    )
    sweep.run(env={"COLOUR": "red", "HOME": "/home/x"})
    folder = sweep.directory / "trials" / "0"
    seen, env, cwd = json.loads((folder / "seen.json").read_text())
    assert seen[:2] + seen[3:] == [
        nasty, "--lr=0.30000000000000004", "--amp", "{x}", "red", "${COLOUR}", "0/3", "/home/x/x",
    ]  # fmt: skip
    assert json.loads(seen[2]) == [1, "a"]
    assert json.loads(env["HPSWEEP_PARAMS"])["text"] == nasty
    assert env["HPSWEEP_TRIAL_DIR"] == cwd == str(folder)
    assert (env["WORLD_SIZE"], env["CUDA_VISIBLE_DEVICES"]) == ("1", "")
    sweep.command(sweep.directory / "config.toml", env={"COLOUR": "red"})


def test_hydra_takes_nested_and_awkward_parameters(sweep):
    texts = ["a b", "1e3", "true", "", "x,y=[z]", "it's \\' ${a} \\${b} \\", "é;"]
    params = {"model.depth": 3, "model.sizes": [1, "a,b", 0.5], "lr": 1e-5, "amp": True}
    params.update({f"t{i}": text for i, text in enumerate(texts)})
    defaults = {"model": {"depth": 0, "sizes": []}, **{k: 0 for k in params if "." not in k}}
    (sweep.folder / "defaults.yaml").write_text(json.dumps(defaults))
    (sweep.folder / "app.py").write_text(
        "import hydra, json, omegaconf\n"
        "@hydra.main('.', 'defaults', version_base=None)\n"
        "def main(config):\n"
        "    json.dump(omegaconf.OmegaConf.to_container(config, resolve=True), open('seen', 'w'))\n"
        "    print('hpsweep: loss=1')\n"
        "main()\n"
    )
    command = [sys.executable, "app.py", "{params}", "hydra.run.dir={trial.dir}"]
    sweep.write(trial={"command": command}, params=params).run()
    seen = json.loads((sweep.folder / "seen").read_text())
    seen.update({f"model.{key}": value for key, value in seen.pop("model").items()})
    assert seen == params


def test_reports_are_found_in_any_output(sweep):
    source = r"""
        import sys
        out = sys.stderr.buffer if sys.argv[1] == "error" else sys.stdout.buffer
        out.write(b"\xff\xfe\0 10%\r 20%\rhpsweep: loss=5, other=nan\r\n")
        out.write(b"+ echo hpsweep: loss=0\n  print(f'hpsweep: loss={x}')\nhpsweep: starting\n")
        out.write(b"Loss: 9,\rLoss: 8,\r\x1b[1mLoss: \x1b[0m4,\nLoss: N/A,\n")
        out.write(b"#" * (100_000_000 if sys.argv[1] == "error" else 3_000_000))
        out.write(b" 99% hpsweep: loss=tensor(3.)\nacc 91%\nhpsweep: loss=+2e0")
    """
    trial = {"metrics": {"loss": r"Loss: (\S+),", "acc": r"acc (\S+)"}}
    sweep.script(source, "{stream}", trial=trial, params={"stream": choice("out", "error")}).run()
    assert sweep.metrics("loss") == ["5.0", "4.0", "3.0", "2.0"] * 2
    assert sweep.metrics("acc") == ["", "", "91.0", ""] * 2
    assert (sweep.directory / "logs" / "1.log").stat().st_size <= 1 << 20
    assert list((sweep.directory / "trials").glob("*")) == []


def test_a_program_that_buffers_is_stopped_by_sigterm_and_then_sigkill(sweep):
    # Perl flushes lines only to a terminal.
    program = """
        $SIG{{TERM}} = sub {{ print "got TERM\\n" }};
        print "hpsweep: loss=$ARGV[0]\\n" for 1..2;
        sleep 1 while $ARGV[0] == 2;
    """
    trial = {"command": ["perl", "-e", program, "{loss}"], "stop_grace": 1.5}
    run = sweep.write(trial=trial, params={"loss": choice(1, 2, 0)}, scheduler=ASHA).run()
    assert sweep.trials("state") == ["completed", "stopped", "completed"]
    assert "got TERM" in sweep.log(1)
    assert run.processes() == {}


def test_a_failure_on_any_rank_ends_the_others_and_names_the_first_cause(sweep):
    script = """
        setsid sleep 1000 &
        if [ "$1$RANK" = 11 ]; then sleep 0.3; echo "IndexError: mine" >&2; echo bye >&2; exit 3; fi
        if [ "$1$RANK" = 10 ]; then echo "Connection reset by peer" >&2; exit 1; fi
        if [ "$1" = 1 ]; then sleep 1000; fi
        echo "hpsweep: loss=$1"
    """
    sweep.write(trial=shell(script, "{x}", ranks=3), params={"x": choice(1, 2)})
    run = sweep.run(ranks=3)
    assert sweep.trials("state") == ["failed", "completed"]
    error = sweep.trials("error")[0]
    assert error.startswith("rank 1 on ")
    assert error.endswith("the command exited with status 3: IndexError: mine")
    assert run.processes() == {}


def test_bad_reports_fail_with_the_remedy(sweep):
    lines = {"loss=low": "not a number", "loss=1 epoch=-1": "from 1", "other=1": "only other"}
    sweep.write(trial=shell('echo "hpsweep: $1"', "{line}"), params={"line": choice(*lines)})
    sweep.run(status=1)
    assert all(words in error for words, error in zip(lines.values(), sweep.trials("error")))


def test_a_command_that_saves_when_asked_resumes_by_itself(sweep):
    script = """
        done=$(cat "$HPSWEEP_RESUME_FROM" 2>/dev/null || echo 0)
        for epoch in $(seq $((done + 1)) 8); do
          sleep 0.5
          saved=
          if [ -e "$HPSWEEP_CHECKPOINT_FLAG" ]; then
            echo $epoch >"$HPSWEEP_TRIAL_DIR/epoch $epoch"
            saved="checkpoint=$HPSWEEP_TRIAL_DIR/epoch $epoch"
          fi
          echo "hpsweep: loss=1 $saved epoch=$epoch"
        done
    """
    run = sweep.write(trial=shell(script), sweep={"epochs": 8}).start()
    sweep.await_records("reported", 2)
    run.signal_all(signal.SIGUSR1)
    run.wait(75)
    sweep.run()
    assert [fields[2] for fields in sweep.records("reported")] == [str(n) for n in range(1, 9)]
    assert sweep.best()["checkpoint"] == "trials/0/epoch 8"
    assert len(list((sweep.directory / "trials" / "0").iterdir())) == 1


@pytest.mark.parametrize("on_sigterm", ["-", "exit 0"])
def test_a_command_that_the_jobs_end_takes_down_is_paused(sweep, on_sigterm):
    script = 'trap "$1" TERM; echo hpsweep: loss=1; sleep 1000 & wait $!'
    run = sweep.write(trial=shell(script, on_sigterm)).start()
    sweep.await_records("reported")
    run.signal_all(signal.SIGTERM, children_first=on_sigterm == "-")
    run.wait(75)
    assert sweep.trials("state") == ["paused"]


@pytest.mark.parametrize(
    ("trial", "words"),
    [
        ({"command": "python train.py"}, "as its own string"),
        ({"command": ["true", "{lrr}"]}, "did you mean lr?"),
        ({"command": ["true", "{lr?--fast}"]}, "not true or false"),
        ({"command": ["true", "{"]}, "write {{"),
        ({"command": ["true", "${NOT_SET}"]}, "export NOT_SET"),
        ({"command": ["no-such-program"]}, "put it on PATH"),
        ({"command": ["./sweep.toml"]}, "chmod +x"),
        ({"command": ["python3", "-u", "missing.py"]}, "script missing.py is not found"),
        ({"command": ["true"], "metrics": {"loss": "loss"}}, "has no group"),
        ({"command": ["true"], "metrics": {"loss": "(a"}}, "is not a valid regular"),
        ({"command": ["true"], "wrapper": ["env", "-i"]}, "does not pass HPSWEEP_SEED on"),
        ({"command": ["true"], "reuse": False}, "is for a python trial"),
        ({"command": ["true"], "plugin": "mlp"}, "keep one"),
    ],
)
def test_check_finds_a_wrong_entry(sweep, trial, words):
    sweep.write(trial=trial, params={"lr": 0.1})
    assert words in sweep.command("check", sweep.config, status=2).err
