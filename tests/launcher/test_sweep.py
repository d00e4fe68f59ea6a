"""A sweep in which nothing goes wrong."""

import math

import h5py
import pytest
import tomllib
from support import choice

ASHA = {"algorithm": "asha", "reduction": 2}
ANY_LOSS = {"loss": {"uniform": [0, 1]}}
RANDOM = {"algorithm": "random"}


@pytest.mark.parametrize("ranks", [2, 4])
def test_trials_after_an_early_stop_of_several_ranks_do_not_hang(sweep, ranks):
    params = {"loss": choice(1, 2, 3), "seconds": 0.02}
    sweep.write(sweep={"epochs": 4}, trial={"ranks": 2}, params=params, scheduler=ASHA)
    sweep.run(ranks=ranks)
    states = sweep.trials("state")
    assert (states[0], states[2]) == ("completed", "stopped")
    assert states[1] in ("completed", "stopped")
    assert set(sweep.metrics("ranks")) == {"2.0"}


@pytest.mark.parametrize("ranks", [2, 4])
def test_500_trials_under_asha_all_end(sweep, ranks):
    params = {"loss": {"int": [1, 500]}}
    sweep.write(sweep={"epochs": 4}, trial={"ranks": 2}, params=params, scheduler=ASHA)
    run = sweep.run(ranks=ranks)
    states = sweep.trials("state")
    assert len(states) == 500
    assert set(states) == {"completed", "stopped"}
    assert states[-1] == "stopped"
    assert sweep.best()["trial"] == 0
    assert len(run.out.splitlines()) < 100
    assert len(sweep.checkpoints()) == 3


def test_a_slow_trial_holds_up_no_other_slot(sweep):
    sweep.write(params={"seconds": choice(1000, 0, 0.01, 0.02, 0.03)})
    sweep.start(ranks=2)
    sweep.await_records("ended", 4)
    assert sweep.status()["counts"] == {
        "running": 1,
        "paused": 0,
        "completed": 4,
        "stopped": 0,
        "failed": 0,
    }


def test_a_remainder_of_ranks_idles_with_a_warning(sweep):
    run = sweep.write(trial={"ranks": 2}, params={"loss": choice(1, 2)}).run(ranks=3)
    assert run.err.count("[idle-ranks]") == 1
    assert sweep.trials("state") == ["completed"] * 2


def test_the_files_agree(sweep):
    params = {
        "loss": choice(0.5, 0.25),
        "model.kind": choice("=a,b", "plain"),
        "depth": {"choice": [-3], "when": {"model.kind": "plain"}},
        "sizes": [1, 2],
        "amp": True,
    }
    sweep.write(sweep={"epochs": 2}, params=params).run()
    rows = sweep.trials()
    assert list(rows[0])[:6] == ["trial", "state", "epochs", "score", "seconds", "error"]
    assert [row["params_model.kind"] for row in rows] == ["'=a,b", "plain"] * 2
    assert [row["params_depth"] for row in rows] == ["", "-3"] * 2
    assert list(sweep.metrics()[0]) == ["trial", "epoch", "seconds", "loss", "ranks", "age"]
    with h5py.File(sweep.directory / "results.h5") as results:
        trials = results["trials"]
        assert list(trials) == list(rows[0])
        assert list(trials["params_model.kind"].asstr()) == ["=a,b", "plain"] * 2
        assert list(trials["score"]) == [0.5, 0.5, 0.25, 0.25]
        assert trials["params_amp"][:].dtype == bool
        assert trials["params_sizes"].asstr()[0] == "[1, 2]"
        assert list(results["metrics/epoch"]) == [1, 2] * 4
    best = sweep.best()
    assert (best["trial"], best["score"], best["epochs"]) == (2, 0.25, 2)
    assert best["params"]["model.kind"] == "=a,b"
    with h5py.File(sweep.directory / best["checkpoint"]) as checkpoint:
        assert checkpoint["model/age"][()] == 2
        assert {key: checkpoint.attrs[key] for key in ("format_version", "trial", "epoch")} == {
            "format_version": 2,
            "trial": 2,
            "epoch": 2,
        }
    stored = tomllib.loads((sweep.directory / "config.toml").read_text())
    assert stored["sweep"]["directory"] == str(sweep.directory)
    assert not (sweep.directory / "logs").exists()
    assert not (sweep.directory / "lock").exists()


def test_awkward_metric_names_reach_every_table(sweep):
    sweep.write(params={"act": "names"}).run()
    (row,) = sweep.trials()
    assert (row["score"], row["metric_score"], row["a.b"], row["'=x"]) == (
        "1.0",
        "2.0",
        "nan",
        "-inf",
    )
    with h5py.File(sweep.directory / "results.h5") as results:
        assert results["metrics/val/acc"][0] == 3
        assert results["metrics/loss%2Ftrain"][0] == 4
        assert results["metrics/=x"][0] == -math.inf
    assert sweep.best()["metrics"]["val/acc"] == 3
    assert sweep.status()["best"]["metrics"]["a.b"] is None


def test_nan_is_never_best(sweep):
    params = {"fault": choice("nan", "none"), "loss": -5}
    sweep.write(sweep={"mode": "max"}, params=params).run()
    assert sweep.trials("score") == ["nan", "-5.0"]
    assert sweep.best()["trial"] == 1


def test_reports_without_the_metric_join_the_nearest_epoch(sweep):
    sweep.write(sweep={"epochs": 2}, params={"act": "pieces"}).run()
    columns = ("epoch", "before", "loss", "after", "test")
    assert [[row[name] for name in columns] for row in sweep.metrics()] == [
        ["1", "1.0", "9.0", "1.0", ""],
        ["2", "2.0", "8.0", "2.0", "7.0"],
    ]


@pytest.mark.parametrize("all_report", [True, False])
def test_code_that_owns_its_loop_is_stopped_and_cut_off(sweep, all_report):
    params = {
        "act": "own_loop",
        "all_report": all_report,
        "loss": choice(1, 2),
        "steps": choice(4, 9),
    }
    sweep.write(sweep={"epochs": 4}, trial={"ranks": 2}, params=params, scheduler=ASHA).run(ranks=2)
    assert [(row["state"], row["epochs"], row["test"]) for row in sweep.trials()] == [
        ("completed", "4", "7.0"),
        ("completed", "4", ""),
        ("stopped", "1", ""),
        ("stopped", "1", ""),
    ]


def test_a_break_completes_the_trial_and_keeps_its_weights(sweep):
    sweep.write(sweep={"epochs": 9}, trial={"ranks": 2}, params={"act": "all_break"}).run(ranks=2)
    assert (sweep.trials("state"), sweep.trials("epochs")) == (["completed"], ["2"])
    assert sweep.best()["checkpoint"] == "checkpoints/trial0-epoch2.h5"


def test_stop_rules_end_a_trial_and_the_sweep(sweep):
    stop = {"trial": {"age": ">= 2"}, "sweep": {"loss": "< 2.5"}}
    sweep.write(sweep={"epochs": 5}, params={"loss": choice(3, 2, 1)}, stop=stop).run()
    assert sweep.trials("epochs") == ["2", "1"]
    assert sweep.status()["state"] == "done"


def test_score_best_keeps_the_best_epochs_weights(sweep):
    params = {"act": "behave", "losses": choice([5, 2, 4, 3], [6, 5, 4, 3])}
    tables = {"sweep": {"epochs": 4, "score": "best"}, "checkpoint": {"interval": 0, "keep": 1}}
    sweep.write(params=params, **tables).run()
    assert sweep.trials("score") == ["2.0", "3.0"]
    assert sweep.checkpoints() == ["trial0-epoch2.h5"]
    with h5py.File(sweep.directory / sweep.best()["checkpoint"]) as checkpoint:
        assert checkpoint["model/age"][()] == 2


def test_one_model_needs_no_metric_and_passes_rank_0s_output_through(sweep):
    params = {"act": "print", "lines": 100_000}
    sweep.write(
        sweep={"metric": None, "mode": None, "epochs": 2}, trial={"ranks": 2}, params=params
    )
    out = sweep.run(ranks=2).out
    assert out.count("of rank 0\n") == 100_000
    assert "of rank 1" not in out
    assert sweep.trials("epochs") == ["2"]
    assert sweep.best()["checkpoint"] == "checkpoints/trial0-epoch2.h5"


def test_a_log_keeps_its_head_and_tail(sweep):
    run = sweep.write(params={"act": "print", "lines": choice(2, 1_000_000)}).run()
    assert "of rank 0" not in run.out
    assert sweep.log(0) == "line 0 of rank 0\nline 1 of rank 0\nthe end\n"
    log = sweep.log(1)
    assert log.startswith("line 0 of rank 0\n")
    assert log.endswith("line 999999 of rank 0\nthe end\n")
    assert "left out" in log
    assert len(log) <= 1 << 20


def test_a_searched_parameter_that_no_trial_reads_gets_one_warning(sweep):
    params = {**ANY_LOSS, "lose": {"uniform": [0, 1]}, "constant": 1}
    err = sweep.write(sweep={"trials": 30}, params=params, search=RANDOM).run().err
    assert err.count("no trial has read params.lose,") == 1


def test_random_parameters_depend_on_seed_and_number_alone(sweep):
    sweep.write(sweep={"trials": 12}, params=ANY_LOSS, search=RANDOM).run()
    alone = sweep.trials("params_loss")
    sweep.run("--fresh", ranks=3)
    assert sweep.trials("params_loss") == alone
    sweep.run("--fresh", "--set", "sweep.seed=1")
    assert set(sweep.trials("params_loss")).isdisjoint(alone)
    assert len(list(sweep.directory.parent.glob("sweep.*/trials.csv"))) == 2
