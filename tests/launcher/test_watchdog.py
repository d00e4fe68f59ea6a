"""No wait is without a bound."""

import os
import re
import signal

import pytest
from support import DOUBLES, HPSWEEP, choice, full_only, is_alive, send, wait_until


@pytest.mark.parametrize("rank", [0, 1])
def test_a_hung_plugin_costs_its_slot_only(sweep, rank):
    params = {
        "loss": choice(1),
        "fault": choice("hang", "none", "nan"),
        "fault_rank": rank,
        "fault_epoch": 2,
    }
    sweep.write(sweep={"epochs": 2}, trial={"ranks": 2, "stall_timeout": 3}, params=params)
    run = sweep.run(ranks=4)
    assert sweep.trials("state") == ["failed", "completed", "completed"]
    where = rf"rank {rank} on \S+ never entered all-reduce 2; rank {1 - rank} has waited 3"
    assert re.search(where, sweep.trials("error")[0])
    assert run.err.count("warning: trial 0 has shown no sign of life") == 1


def test_with_no_slot_left_it_exits_75_and_resumes(sweep):
    sweep.write(trial={"stall_timeout": 1}, params={"fault": choice("hang", "none")})
    assert "every slot is stuck or broken" in sweep.run(status=75).err
    assert "was last in the trial's code in epoch 1" in sweep.trials("error")[0]
    assert sweep.status()["reason"] == "stalled"
    sweep.run()
    assert sweep.trials("state") == ["failed", "completed"]


def test_a_slot_that_wakes_up_serves_again(sweep):
    params = {
        "nap": 3.5,
        "act": choice("nap", "behave"),
        "seconds": 0.05,
        "loss": {"int": [1, 60], "when": {"act": "behave"}},
    }
    run = sweep.write(sweep={"epochs": 2}, trial={"stall_timeout": 1}, params=params).run(ranks=2)
    assert "is back at work" in run.out
    assert [fields[2] for fields in sweep.records("started")].count("0") > 1


def test_output_and_heartbeats_are_signs_of_life(sweep):
    sweep.write(
        sweep={"epochs": 2},
        trial={"ranks": 2, "stall_timeout": 2},
        params={"act": "chatter", "act_rank": 1},
    ).run(ranks=2)
    sweep.write(trial={"stall_timeout": 1}, params={"seconds": 2}).run("--fresh")


@pytest.mark.parametrize("rank", [0, 2])
def test_a_frozen_rank_is_named_and_the_job_ends(sweep, rank):
    params = {"loss": choice(1, 2), "seconds": 0.05}
    sweep.write(sweep={"epochs": 40}, trial={"ranks": 2, "stall_timeout": 3}, params=params)
    run = sweep.start(ranks=4)
    sweep.await_records("reported")
    send(run.ranks()[rank], signal.SIGSTOP)
    run.wait(75)
    assert len(re.findall(rf"hpsweep: .*rank {rank} on .* not answered", run.err)) == 1
    run.await_processes()
    sweep.run(ranks=4)
    assert sweep.trials("state") == ["completed"] * 2


def test_a_suspended_job_is_not_taken_for_a_stalled_one(sweep):
    sweep.write(
        sweep={"epochs": 20}, trial={"ranks": 2, "stall_timeout": 3}, params={"seconds": 0.05}
    )
    run = sweep.start(ranks=2)
    sweep.await_records("reported")
    run.signal_ranks(signal.SIGSTOP)
    with pytest.raises(AssertionError):
        wait_until(lambda: run.process.poll() is not None, seconds=5)
    run.signal_ranks(signal.SIGCONT)
    run.wait()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("MPI_Init_thread", "MPI has not started"),
        ("MPI_Comm_split_type", "while forming the slots"),
        pytest.param(
            "MPI_Finalize",
            "MPI does not shut down",
            marks=full_only,
        ),
    ],
)
def test_start_up_and_shut_down_are_bounded(sweep, call, words):
    env = {
        "LD_PRELOAD": str(DOUBLES / "broken_system.so"),
        "BROKEN_CALL": call,
        "BROKEN_RANK": "1",
        "HPSWEEP_STARTUP_TIMEOUT": "3",
    }
    assert sweep.write().run(ranks=2, status=75, env=env).err.count(words) == 1


def test_ranks_exit_when_their_launcher_is_killed(sweep):
    run = sweep.write(params={"seconds": choice(1000, 1001)}).start(ranks=2)
    sweep.await_records("started", 2)
    ranks = run.ranks().values()
    assert len(ranks) == 2
    run.process.kill()
    wait_until(lambda: not any(map(is_alive, ranks)), seconds=20)


def test_ranks_that_share_a_core_with_others_are_starved(sweep):
    sweep.write(sweep={"epochs": 2}, params={"act": "spin"})
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for _ in range(2):
        sweep.spawn([*pinned, "sh", "-c", "while :; do :; done"])
    run = sweep.spawn([*pinned, HPSWEEP, sweep.config])
    wait_until(lambda: "warning [starved]: rank 0" in run.err)
