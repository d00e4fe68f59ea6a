"""sweep.group_by: a search, early stopping, weights and a winner for each group."""

from collections import Counter

import hpsweep
import pytest
from support import choice

WIDTHS = choice(64, 256, 1024)
# A wider model is better at every point, and its best learning rate is lower.
LOSS = {"expr": "(log10(lr * width / 64) + 2) ** 2 + 6400 / width"}


def write(sweep, lr, head, **tables):
    params = {"width": WIDTHS, "lr": {"loguniform": [1e-5, 1], **lr}, "loss": LOSS}
    return sweep.write(sweep={"group_by": ["width"], **head}, params=params, **tables)


def test_every_view_has_each_groups_winner_with_its_weights(sweep):
    write(sweep, {"count": 11}, {"epochs": 4}, scheduler={"algorithm": "asha", "reduction": 2})
    run = sweep.run("--set", "checkpoint.keep=1", ranks=2)
    rows = sweep.table("groups.csv")
    assert [row["params_width"] for row in rows] == ["64", "256", "1024"]
    assert [float(row["params_lr"]) for row in rows] == pytest.approx([1e-2, 10**-2.5, 1e-3])
    assert rows == [sweep.trials()[int(row["trial"])] for row in rows]
    assert {row["state"] for row in rows} == {"completed"}
    stopped = {row["params_width"] for row in sweep.trials() if row["state"] == "stopped"}
    assert stopped == {"64", "256", "1024"}

    winners = hpsweep.best(sweep.directory)["groups"]
    assert [it["trial"] for it in winners] == [int(row["trial"]) for row in rows]
    assert [it["best"]["trial"] for it in sweep.status()["groups"]] == [
        it["trial"] for it in winners
    ]
    assert sorted(it["checkpoint"].name for it in winners) == sweep.checkpoints()
    assert all(str(it["checkpoint"]) in run.out for it in winners)
    assert hpsweep.best(sweep.directory, width=256) == winners[1]
    with pytest.raises(ValueError, match=r"its groups are .*1024"):
        hpsweep.best(sweep.directory, width=128)
    assert "widen" not in run.out.lower()


@pytest.mark.parametrize("algorithm", ["auto", "tpe", "cmaes", "sobol", "random"])
def test_the_groups_get_equal_shares_also_over_a_resume(sweep, algorithm):
    write(sweep, {}, {"trials": 7}, search={"algorithm": algorithm}).run()
    sweep.run("--set", "sweep.trials=24")
    assert Counter(sweep.trials("params_width")) == {"64": 8, "256": 8, "1024": 8}
    assert len({(row["params_width"], row["params_lr"]) for row in sweep.trials()}) == 24


def test_the_searcher_starts_with_the_cheap_group_and_learns_from_it(sweep):
    write(sweep, {}, {"trials": 36}).run()
    assert sweep.trials("params_width")[:2] == ["64", "64"]
    widest = [float(row["score"]) for row in sweep.trials() if row["params_width"] == "1024"]
    assert min(widest[:4]) < 6400 / 1024 + 0.05


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["widht"], "did you mean width"), (["lr"], "give it a count"), (["loss"], "is derived")],
)
def test_what_cannot_make_groups_is_refused(sweep, names, cause):
    assert cause in write(sweep, {}, {"trials": 9, "group_by": names}).run(status=2).err


def test_each_group_has_its_own_patience(sweep):
    params = {"width": choice(1, 2), "x": {"int": [0, 9]}}
    params["loss"] = {"expr": "width == 1 ? x : x == 1 ? 11 : 10 - x"}
    sweep.write(sweep={"group_by": ["width"]}, params=params, stop={"patience": 2}).run()
    assert [(it["trials"], it["best"]["score"]) for it in sweep.status()["groups"]] == [
        (3, 0),
        (10, 1),
    ]
    sweep.run("--set", "stop.patience=99")
    assert sweep.trials("state") == ["completed"] * 20


def test_a_searcher_spends_no_trials_on_a_group_that_has_stopped_improving(sweep):
    source = "def train(trial): return 0 if trial.params['width'] == 1 else -trial.id"
    params = {"width": choice(1, 2), "x": {"uniform": [0, 1]}}
    head = {"group_by": ["width"], "trials": 20}
    sweep.python(source, sweep=head, params=params, stop={"patience": 2}).run()
    first, second = (it["trials"] for it in sweep.status()["groups"])
    assert first == 3 and second >= 15


def write_sizes(sweep, widths, **head):
    params = {"width": choice(*widths), "loss": {"uniform": [0, 1]}, "seconds": 0.05}
    head = {"group_by": ["width"], "epochs": 3, **head}
    return sweep.write(sweep=head, trial={"ranks": {"expr": "width"}}, params=params)


def test_a_small_job_leaves_the_large_group_its_part_of_the_budget(sweep):
    write_sizes(sweep, (1, 3), budget="4s").run(status=75)
    assert sweep.status()["budget"]["spent"] < 0.6 * sweep.status()["budget"]["total"]
    sweep.run(ranks=3)
    assert [row["params_width"] for row in sweep.table("groups.csv")] == ["1", "3"]


def test_the_waiting_trials_of_a_width_go_and_come_with_it(sweep):
    write_sizes(sweep, (1, 2), trials=4).run(status=75)
    err = write_sizes(sweep, (1,), trials=4).run("--accept-changes").err
    assert "wait" not in err
    write_sizes(sweep, (1, 2), trials=4).run("--accept-changes", ranks=2)
    assert [it["trials"] for it in sweep.status()["groups"]] == [2, 2]
