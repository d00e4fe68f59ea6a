"""Mistakes are named early, and the advice works."""

import json
import os
import pty
import signal
import subprocess

import pytest
from support import HPSWEEP, TIMEOUT, choice, wait_until


def printing(sweep, lines, /, trial=None, **tables):
    (sweep.folder / "lines").write_text("".join(line + "\n" for line in lines))
    return sweep.write(trial={"command": ["cat", "lines"], **(trial or {})}, **tables)


READ = {
    "  0.31": 0.31, "'0.31'": 0.31, '"3.1e-1"': 0.31, "[0.31]": 0.31, "(0.31,)": 0.31, "88%": 88,
    "0.31 (best)": 0.31, "0.31 |": 0.31, "-1,234.5": -1234.5, "1,234,567": 1234567, "+2.": 2,
    "tensor(0.31, device='cuda:0', grad_fn=<MeanBackward0>)": 0.31, "tensor([[1.2e-05]])": 1.2e-5,
    "tensor(3., dtype=torch.float64)": 3, "np.float32(0.31)": 0.31, "-inf": -float("inf"),
    "Array(0.31, dtype=float32)": 0.31, "tf.Tensor(0.31, shape=(), dtype=float32)": 0.31,
}  # fmt: skip
REFUSED = [
    "1,234", "0,31", "1.234,5", "1 234.5", "1_000", "0.5(2)", "1.2k", "1.2 M", "0.4|0.45", "1e999",
    "0.1, 0.2", "[0.1, 0.2]", "[0.1 0.2]", "tensor([0.1, 0.2])", "3/4", "1.0D-03", "None", "12:30",
]  # fmt: skip


@pytest.mark.parametrize("way", ["marker", "pattern"])
def test_a_printed_number_is_read_whole_or_quoted_in_a_warning(sweep, way):
    lines, patterns = [], {"loss": r"^loss (\S+)"}
    for i, text in enumerate([*READ, *REFUSED]):
        patterns[f"m{i}"] = f" m{i}: (.*);"
        lines.append(f"hpsweep: m{i}={text} loss=1" if way == "marker" else f"loss 1 m{i}: {text};")
    run = printing(sweep, lines, {"metrics": patterns}, params={"x": choice(1, 2)}).run()
    row = sweep.trials()[0]
    assert {text: float(row[f"m{i}"]) for i, text in enumerate(READ)} == READ
    assert row["epochs"] == str(len(lines))
    assert [text for i, text in enumerate(REFUSED, len(READ)) if f"m{i}" in row] == []
    assert [text for text in REFUSED if text not in run.err] == []
    assert run.err.count("warning: trial") == len(REFUSED)


def test_a_pattern_never_cuts_a_number_short(sweep):
    cases = [  # The pattern, the text, the number, and whether a warning quotes the text.
        (r"([\d.]+)", "1.5e-05", 1.5e-5, True),
        (r"([\d.e]+)", "2.5e-05", 2.5e-5, True),
        (r"(\d+)", "3.25", 3.25, True),
        (r"\D*([\d.]+)", "-4.5", -4.5, True),
        (r".*(\d\.\d+)", "52.5", 52.5, True),
        (r"([\d.]+)", "6,234.5", None, True),
        (r"(\S+?),", "7,234.5,", None, True),
        (r"(\S+?),.*acc", "14,234.5, acc", None, True),
        (r".*?(\d+\.\d+)", "8,234.5", None, True),
        (r"(\S+)", "tensor([9.1, 0.2])", None, True),
        (r"(\S+)", "tensor(0.75, device='cpu')", 0.75, False),
        (r"\d+,(\d+),\d+", "10,200,300", 200, False),
        (r"(\d+)/", "11/20", 11, False),
        (r"step-(\d+)", "step-12", 12, False),
        (r"(\S+)", "0.125.", 0.125, False),
    ]
    patterns = {f"m{i}": f"^m{i}: {case[0]}" for i, case in enumerate(cases)}
    lines = [f"m{i}: {case[1]}" for i, case in enumerate(cases)]
    lines += ["50% hpsweep: loss=13,5", "hpsweep: loss=1"]
    run = printing(sweep, lines, {"metrics": patterns}, params={"x": choice(1, 2)}).run()
    row = sweep.trials()[0]
    for i, (_, text, number, is_told) in enumerate(cases):
        assert (float(row[f"m{i}"]) if f"m{i}" in row else None) == number, text
        assert (text.split(",")[0] in run.err and f"metrics.m{i} " in run.err) == is_told, text
    assert "loss=13,5" in run.err


@pytest.mark.parametrize("kind", ["epochs", "own loop", "command", "stop"])
def test_a_misspelt_metric_is_named_in_the_first_epoch(sweep, kind):
    tables = {"sweep": {"metric": "val_loss", "epochs": 9}}
    if kind == "command":
        sweep.write(
            trial={"command": ["sh", "-c", "echo hpsweep: val/loss=1; sleep 999"]}, **tables
        )
    else:
        loop = "range(1, 9)" if kind == "own loop" else "trial.epochs()"
        metrics = {"val/loss": 1, **({"val_loss": 1} if kind == "stop" else {})}
        source = f"""
            import time
            def train(trial):
                for epoch in {loop}:
                    time.sleep(999 * (epoch > 1))
                    trial.report({metrics})
        """
        sweep.python(
            source, stop={"trial": {"vall/loss": "< 0"} if kind == "stop" else {}}, **tables
        )
    run = sweep.start()
    wait_until(lambda: "did you mean val/loss?" in run.err)


def test_other_metrics_before_the_first_epochs_end_are_no_mistake(sweep):
    lines = ["hpsweep: loss=3 train_loss=3 val_acc=0"] * 3 + ["hpsweep: val_loss=1"]
    tables = {"sweep": {"metric": "val_loss"}, "stop": {"sweep": {"val_acc": "> 1"}}}
    assert "warning" not in printing(sweep, lines, **tables).run().err


def test_an_evaluation_at_step_0_is_told_of_and_a_pattern_leaves_it_out(sweep):
    lines = [f"step {step}: loss {9 - step}" for step in range(4)]
    printing(sweep, lines, {"metrics": {"loss": r"loss (\S+)"}}, sweep={"epochs": 3})
    assert "more often than sweep.epochs" in sweep.run().err
    run = sweep.run("--fresh", r"--set=trial.metrics.loss='^step [1-9]\d*: loss (\S+)'")
    assert "warning" not in run.err
    assert sweep.metrics("loss") == ["8.0", "7.0", "6.0"]


def test_a_pause_without_a_checkpoint_says_what_is_done_again(sweep):
    script = "echo hpsweep: loss=2; echo hpsweep: loss=1; sleep 999"
    run = sweep.write(trial={"command": ["sh", "-c", script]}).start()
    sweep.await_records("reported", 2)
    run.signal_all(signal.SIGTERM)
    for text in (run.wait(75).out, sweep.command("status", sweep.config).out):
        assert "no checkpoint" in text
        assert "2 epochs again" in text


def test_the_first_line_of_a_log_runs_the_trial_again(sweep):
    source = """
        import json, os, sys
        seen = [sys.argv[1:], os.getcwd(), *map(os.getenv, ["HPSWEEP_SEED", "MODE", "KEY"])]
        print("hpsweep: loss=1", json.dumps(seen), sep="\\n")
    """
    trial = {"cwd": "{trial.dir}", "env": {"MODE": "a b", "KEY": "${SECRET}"}}
    params = {"text": "it's $(x) *", "on": True, "nothing": {"none": True}, "n": 2.0}
    sweep.script(source, "{args}", "{on}", "-x{on!s}", trial=trial, params=params)
    sweep.run(env={"SECRET": "hidden"})
    line, *_, seen = sweep.log(0).splitlines()
    arguments = ["--text=it's $(x) *", "--on=True", "--nothing=None", "--n=2.0", "true", "-xTrue"]
    assert json.loads(seen)[0] == arguments
    assert "hidden" not in line
    assert sweep.spawn(["sh", "-c", line], {"SECRET": "hidden"}).wait().out.endswith(seen + "\n")


def test_a_parameter_named_args_keeps_its_meaning(sweep):
    params = {"x": choice(1, 2), "args": {"choice": ["mine"], "when": {"x": 1}}}
    command = ["sh", "-c", "echo hpsweep: loss=$#", "sh", "{args}"]
    sweep.write(trial={"command": command}, params=params).run()
    assert sweep.trials("score") == ["1.0", "0.0"]


def test_a_script_like_nanogpt_runs_without_the_rank_variables(sweep):
    source = """
        import ast, os, sys
        ast.literal_eval(sys.argv[1].partition("=")[2])
        assert not {"RANK", "LOCAL_RANK", "WORLD_SIZE"} & set(os.environ)
        print("hpsweep: loss=1")
    """
    sweep.script(source, "--bias={bias!s}", params={"bias": True}).run(status=1)
    sweep.run("--retry-failed", "--set=trial.rank_variables=false")


@pytest.mark.parametrize(
    ("line", "trial", "code"),
    [
        ("torchrun --nproc_per_node=2 t.py --master_port=1", {"gpus_per_rank": 2}, None),
        ("torchrun --nproc_per_node 2 t.py", {"ranks": 2}, "launcher-ranks"),
        ("accelerate launch t.py", {"ranks": 2}, "launcher-ranks"),
        ("torchrun --nnodes=2 --master-port=${MASTER_PORT} t.py", {"ranks": 2}, None),
        ("torchrun --nproc-per-node=4 t.py", {"gpus_per_rank": 2}, "launcher-gpus"),
        ("python -m torch.distributed.run --master-port 29501 t.py", {}, "port-clash"),
        ("torchrun --rdzv-backend=c10d t.py", {}, "port-clash"),
        ("torchrun --rdzv-backend=c10d --rdzv-endpoint=localhost:0 t.py", {}, None),
        ("accelerate launch --main_process_port=1234 t.py", {}, "port-clash"),
        ("python app.py {params}", {}, "hydra-output"),
        ("python app.py {params}", {"cwd": "{trial.dir}"}, None),
        ("python app.py {params} hydra.run.dir='{trial.dir}'", {}, None),
    ],
)
def test_check_says_what_to_change_in_a_launchers_command(sweep, line, trial, code):
    (sweep.folder / "app.py").write_text("import hydra\n@hydra.main()")
    sweep.write(trial={"command": ["env", *line.split()], **trial}, params={"x": choice(1, 2)})
    findings = json.loads(sweep.command("check", sweep.config, "--json").out)["findings"]
    assert [finding["code"] for finding in findings] == [code] * bool(code)


@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_replay_lets_breakpoint_work(sweep, kind):
    body = "loss = 1; breakpoint(); print(f'hpsweep: loss={loss}')"
    trial = {"stall_timeout": 30}
    if kind == "function":
        sweep.python(f"def train(trial):\n {body}\n return loss", trial=trial)
    else:
        sweep.script(f"{body}\npass", trial=trial)
    assert f"hpsweep replay {sweep.directory} 0" in sweep.run(status=1).err

    ours, theirs = pty.openpty()
    shown = sweep.folder / "shown"
    with shown.open("w") as file:
        command = [HPSWEEP, "replay", sweep.config, "0"]
        process = subprocess.Popen(command, stdin=theirs, stdout=file, stderr=file)
    try:
        wait_until(lambda: shown.read_text().endswith("(Pdb) "))
        os.write(ours, b"p loss + 41\nc\n")
        assert process.wait(TIMEOUT) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert "42\n" in shown.read_text()


def test_a_replay_with_another_seed_draws_anew(sweep):
    sweep.write(trial={"command": ["echo", "hpsweep: loss={trial.seed}"]}).run()
    scores = sweep.trials("score")
    directory, sweep.directory = sweep.directory, sweep.directory / "replay-0"
    for seed in (0, 3):
        sweep.command("replay", directory, 0, "--fresh", f"--set=sweep.seed={seed}")
        scores += sweep.trials("score")
    assert scores[0] == scores[1] != scores[2]
