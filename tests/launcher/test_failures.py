"""A trial fails alone."""

import re

import pytest
from support import DOUBLES, SANITIZED, choice, wait_until

TWO_RANKS = {"sweep": {"epochs": 3}, "trial": {"ranks": 2}}


@pytest.mark.parametrize("rank", [0, 2])
def test_a_throw_anywhere_fails_that_trial_with_its_first_cause(sweep, rank):
    places = ["setup", "epoch", "collective"]
    acts = [*(f"throw_in_{place}" for place in places), "throw_after_loop", "behave"]
    params = {"act": choice(*acts), "act_rank": rank}
    sweep.write(sweep={"epochs": 3}, trial={"ranks": 3}, params=params).run(ranks=3)
    assert sweep.trials("state") == ["failed"] * 4 + ["completed"]
    for row in sweep.trials()[:4]:
        assert re.fullmatch(rf"rank {rank} on \S+: the first cause", row["error"])
        assert row["score"] == ""
        assert row["error"] in sweep.log(row["trial"])


def test_a_throw_in_a_checkpoint_leaves_no_file(sweep):
    params = {"act": choice("throw_in_checkpoint", "behave")}
    sweep.write(**TWO_RANKS, params=params, checkpoint={"interval": 0}).run(ranks=2)
    assert "cannot be saved" in sweep.trials("error")[0]
    assert sweep.checkpoints() == ["trial1-epoch3.h5"]


def test_ranks_that_fall_out_of_step_are_told_apart(sweep):
    params = {"act": choice("other_collective", "break", "return", "behave"), "act_rank": 1}
    sweep.write(**TWO_RANKS, params=params).run(ranks=2)
    errors = sweep.trials("error")
    assert re.search(
        r"rank 0 .* all-reduce 2 \(sum of 1 int32\), but rank 1 .* 1 float64", errors[0]
    )
    assert re.search(r"rank 1 .* a break from the loop in epoch 2", errors[1])
    assert re.search(r"rank 1 .* the end of the trial", errors[2])
    assert sweep.trials("state")[3] == "completed"


def test_bad_reports_and_parameters_fail_with_the_remedy(sweep):
    params = {
        "act": choice("other_metric", "too_many_metrics", "print", "throw_formula"),
        "line": 1,
    }
    run = sweep.write(params=params).run(status=1)
    errors = sweep.trials("error")
    assert "never reported the metric loss, only lose, acc" in errors[0]
    assert "limit of 1,000" in errors[1]
    assert "needs the parameter lines; add it under [params], or correct line" in errors[2]
    assert errors[3].endswith('=1+1,"x"\ufffd')
    assert "second line" in sweep.log(3)
    assert "every trial failed" in run.err
    assert not (sweep.directory / "best.toml").exists()


def test_a_retry_goes_on_from_the_last_checkpoint(sweep):
    tables = {"trial": {"retries": 1}, "checkpoint": {"interval": 0}}
    sweep.write(sweep={"epochs": 3}, params={"act": "fail_once"}, **tables).run()
    assert (sweep.trials("state"), sweep.trials("error")) == (["completed"], [""])
    assert [fields[2] for fields in sweep.records("reported")] == ["1", "2", "3"]
    assert sweep.metrics("age") == ["1.0", "2.0", "3.0"]


def test_retries_run_out(sweep):
    sweep.write(trial={"retries": 2}, params={"fault": "throw"}).run(status=1)
    assert len(sweep.records("started")) == 3


def test_retry_failed_runs_only_the_failed_again(sweep):
    sweep.write(sweep={"epochs": 2}, params={"act": choice("fail_once", "behave")}).run()
    sweep.run()
    assert sweep.trials("state") == ["failed", "completed"]
    sweep.run("--retry-failed")
    assert sweep.trials("state") == ["completed"] * 2
    assert [fields[0] for fields in sweep.records("started")] == ["0", "1", "0"]


def test_it_gives_up_when_no_trial_reports(sweep):
    params = {"fault": "throw", "loss": {"int": [1, 50]}}
    run = sweep.write(sweep={"give_up_after": 3}, params=params).run(status=1)
    assert sweep.trials("state") == ["failed"] * 3
    assert "gave up" in run.err
    sweep.run("--set", "sweep.give_up_after=0", status=1)
    assert len(sweep.trials()) == 50


def test_a_timeout_fails_a_trial_that_is_alive(sweep):
    sweep.write(trial={"ranks": 2, "timeout": 1}, params={"seconds": choice(1000, 0)}).run(ranks=2)
    assert sweep.trials("state") == ["failed", "completed"]
    assert "timed out after 1s" in sweep.trials("error")[0]


def test_a_bad_node_is_retired_and_its_trials_run_elsewhere(sweep):
    params = {"act": "fail_on_rank", "bad": "1", "seconds": 0.05, "loss": {"int": [1, 20]}}
    run = sweep.write(params=params).run(ranks=2)
    assert sweep.trials("state") == ["completed"] * 20
    assert re.search(r"slot 1 \(rank 1 on \S+\) gets no more trials", run.err)


def test_stop_ends_one_trial_and_then_the_sweep(sweep):
    params = {"loss": choice(1, 2, 3), "seconds": 0.05}
    sweep.write(sweep={"epochs": 10_000}, trial={"ranks": 2}, params=params)
    run = sweep.start(ranks=2)
    sweep.await_records("reported")
    assert sweep.status()["state"] == "running"
    assert "no trial 7" in sweep.command("stop", sweep.directory, "7", status=2).err
    sweep.command("stop", sweep.directory, "0")
    wait_until(lambda: any(fields[0] == "1" for fields in sweep.records("reported")))
    sweep.command("stop", sweep.directory)
    run.wait(75)
    assert sweep.trials("state") == ["stopped", "paused"]
    assert sweep.checkpoints() == [
        f"trial{row['trial']}-epoch{row['epochs']}.h5" for row in sweep.trials()
    ]
    assert {key: sweep.status()[key] for key in ("state", "reason")} == {
        "state": "interrupted",
        "reason": "stop",
    }
    assert "not running" in sweep.command("stop", sweep.directory).out


@pytest.mark.parametrize(
    ("act", "cause"),
    [("abort", "SIGABRT"), ("exit", "called exit"), ("overflow", "SIGSEGV")],
)
def test_a_crash_is_blamed_on_its_trial_alone(sweep, act, cause):
    params = {"act": choice("behave", act), "act_rank": 1, "losses": [1] * 10, "seconds": 0.2}
    sweep.write(sweep={"epochs": 10}, trial={"ranks": 2}, params=params)
    crashed = sweep.run(ranks=4, status=None)
    assert crashed.status not in (0, 2, 3, 75)
    assert "trial 1 took down rank 3" in crashed.err
    assert sweep.status()["state"] == "dead"
    sweep.run(ranks=4)
    assert sweep.trials("state") == ["completed", "failed"]
    assert re.match(rf"rank 3 on .*{cause}", sweep.trials("error")[1])
    assert ("last words" in sweep.log(1)) == (act == "abort")


def test_a_crash_uses_up_a_retry(sweep):
    sweep.write(trial={"retries": 1}, params={"fault": choice("crash", "none")})
    assert [sweep.run(status=None).status for _ in range(3)] == [-11, -11, 0]
    assert sweep.trials("state") == ["failed", "completed"]


def test_memory_descriptors_and_communicators_stay_flat(sweep):
    params = {"act": "measure", "act_rank": 1, "number": {"int": [1, 10_000]}}
    env = {"LD_PRELOAD": str(DOUBLES / "broken_system.so"), "COUNT_COMMUNICATORS": "1"}
    run = sweep.write(trial={"ranks": 2}, params=params).start(ranks=2, env=env)
    run.wait(seconds=600)
    rows = sweep.trials()
    assert [row["state"] for row in rows].count("failed") == 1000
    early, late = rows[1000:2000], rows[-1000:]

    def least(rows, column):
        return min(float(row[column]) for row in rows if row[column])

    assert least(late, "descriptors") == least(early, "descriptors")
    assert SANITIZED or least(late, "megabytes") < least(early, "megabytes") + 0.5
    assert run.err.count("made a communicator") == 4
    assert not any("communicator" in sweep.log(row["trial"]) for row in rows if row["error"])
