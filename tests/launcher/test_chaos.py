"""Real kills and signals, at random, for every scheduler and every kind of trial."""

import itertools
import os
import random
import signal
import sys
import time

import pytest
from support import FULL, choice, send, wait_until

HITS_A_ROUND = 4
EPOCHS = 6
SCHEDULERS = {
    "fifo": {},
    "asha": {"algorithm": "asha", "reduction": 2},
    "promote": {"algorithm": "asha", "reduction": 2, "promote": True},
    "median": {"algorithm": "median"},
    "pbt": {"algorithm": "pbt", "interval": 2, "mutate": ["loss"]},
}
FUNCTION = """
    import time
    class Model:
        age = 0
        def state_dict(self): return {"age": self.age}
        def load_state_dict(self, state): self.age = state["age"]
    def train(trial):
        model = Model()
        for epoch in trial.epochs(model=model):
            time.sleep(trial.params["seconds"])
            if trial.params["fault"] == "throw" and epoch == 3: raise ValueError("synthetic fault")
            model.age += 1
            trial.report(loss=trial.params["loss"], age=model.age)
"""
SCRIPT = f"""
    age=$(cat "${{HPSWEEP_RESUME_FROM:-/dev/null}}") age=${{age:-0}}
    while [ $age -lt {EPOCHS} ]; do
      sleep $3
      age=$((age + 1)) saved=
      [ $2$age = throw3 ] && echo synthetic fault && exit 1
      if [ -e "$HPSWEEP_CHECKPOINT_FLAG" ]; then
        echo $age > "$HPSWEEP_TRIAL_DIR/$age-$$" && saved="checkpoint=$HPSWEEP_TRIAL_DIR/$age-$$"
      fi
      echo "hpsweep: loss=$1 age=$age epoch=$age $saved"
    done
"""
# PBT refuses commands.
CASES = [
    case
    for case in itertools.product(SCHEDULERS, ["plugin", "python", "command"])
    if case != ("pbt", "command")
]
ROUNDS = int(os.environ.get("HPSWEEP_CHAOS_ROUNDS", len(CASES) if FULL else 2))


def write(sweep, scheduler, kind, dice):
    tables = {
        "sweep": {"trials": 16, "epochs": EPOCHS, "seed": dice.randrange(1000), "give_up_after": 0},
        "params": {
            "loss": {"uniform": [0, 1]},
            "seconds": 0.06,  # Or a busy machine sends its signals after the sweep has ended.
            "state_mb": 0.1,
            "fault_epoch": 3,
            "fault": "none" if scheduler == "pbt" else choice("none", "none", "none", "throw"),
        },
        "search": {"algorithm": "random"},
        "scheduler": SCHEDULERS[scheduler],
        "checkpoint": {"interval": dice.choice([0, 600])},
    }
    if kind == "python":
        sweep.python(FUNCTION, trial={"interpreter": sys.executable}, **tables)
    elif kind == "command":
        (sweep.folder / "train.sh").write_text(SCRIPT)
        sweep.write(
            trial={"command": ["sh", "train.sh", "{loss}", "{fault}", "{seconds}"]}, **tables
        )
    else:
        sweep.write(trial={"ranks": dice.choice([1, 2])}, **tables)


def hit(sweep, dice):
    """Returns whether the signal found the sweep training, and so ended it before it was done."""
    launches, starts = len(sweep.records("launched")), len(sweep.records("started"))
    run = sweep.start(ranks=dice.choice([2, 2, 3]))
    wait_until(lambda: len(sweep.records("started")) > starts or run.process.poll() is not None)
    processes, ranks = list(run.processes()), list(run.ranks().values())
    time.sleep(dice.uniform(0, 0.1))
    number = dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1])
    victims = dice.choice([[run.process.pid], ranks, ranks[:1], ranks[-1:], processes])
    if victims is processes and number == signal.SIGKILL:
        # All at one instant, as when a node goes down.
        for pid in victims:
            send(pid, signal.SIGSTOP)
    delivered = [send(pid, number) for pid in victims]
    run.wait(None)
    run.await_processes()
    assert len(sweep.records("launched")) == launches + 1, run.err
    assert "a bug in hpsweep" not in run.err
    return any(delivered) and not any(fields[1] == "done" for fields in sweep.records("closed"))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_sweep_loses_nothing_to_kills_and_signals(sweep, seed):
    dice = random.Random(seed)
    scheduler, kind = CASES[seed * 5 % len(CASES)]
    write(sweep, scheduler, kind, dice)
    hits = sum(hit(sweep, dice) for _ in range(HITS_A_ROUND))
    print(f"{hits} signals hit a running sweep: {scheduler}, {kind}")
    assert hits >= 2
    sweep.run(ranks=2)

    trials, rows = sweep.trials(), sweep.metrics()
    endings = [int(fields[0]) for fields in sweep.records("ended") if fields[2] != "1"]
    assert sorted(set(endings)) == list(range(16))
    assert len(endings) == 16 + len(sweep.records("reopened"))
    for trial in trials:
        own = [row for row in rows if row["trial"] == trial["trial"]]
        assert [int(row["epoch"]) for row in own] == list(range(1, int(trial["epochs"]) + 1))
        if scheduler != "pbt":
            assert [(row["loss"], row["age"]) for row in own] == [
                (trial["params_loss"], f"{row['epoch']}.0") for row in own
            ]
        throws = trial["params_fault"] == "throw"
        if sweep.records("killed").count([trial["trial"]]) == HITS_A_ROUND:
            continue  # Every hit took its rank alone, just as a lack of memory would.
        if trial["state"] == "failed":
            assert throws, trial["error"]
            assert "synthetic fault" in trial["error"]
        elif trial["state"] == "completed":
            assert (throws, trial["epochs"]) == (False, str(EPOCHS))
        else:
            assert trial["state"] == "stopped"
            assert scheduler not in ("fifo", "pbt")
    if kind != "command":
        assert (sweep.directory / sweep.best()["checkpoint"]).exists()
        failed = tuple(f"trial{it['trial']}-" for it in trials if it["state"] == "failed")
        assert len([it for it in sweep.checkpoints() if not it.startswith(failed)]) <= 3
