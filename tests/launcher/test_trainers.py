"""Lightning and Hugging Face's Trainer on several ranks, with sharded models and fine-tuning."""

import pytest
from support import ROOT, SANITIZED, choice, full_only
from test_frameworks import assert_resumes_exactly, python, rows

pytestmark = pytest.mark.skipif(SANITIZED, reason="slow, and the other files cover the launcher")

SHARDED = ["fsdp2", "fsdp2+single_file", "fsdp", "fsdp+single_file"]
STRATEGIES = {"lightning": [*SHARDED, "tensor", "tensor+single_file"], "transformers": SHARDED}
SOURCE = """
    sys.path.append({folder!r})
    import {framework}_cases
    def train(trial):
        {framework}_cases.train(trial, interrupt)
"""


def write(sweep, framework, ranks, params, /, **tables):
    """An epoch has three steps."""
    source = SOURCE.format(folder=str(ROOT / "tests" / "launcher"), framework=framework)
    tables["sweep"] = {"epochs": 4, **tables.get("sweep", {})}
    tables["trial"] = {"ranks": ranks, **tables.get("trial", {})}
    return python(sweep, source, params={"lr": 0.05, **params}, **tables)


def write_failing_once(sweep, framework, ranks, cases):
    """Each case has an unbroken trial, and one that fails in its third epoch and is resumed."""
    params = {"case": choice(*cases), "fails": choice(-1, 7)}
    more = {"trial": {"retries": 1}, "checkpoint": {"interval": "0s"}}
    return write(sweep, framework, ranks, params, **more)


def curves(sweep):
    """Each trial's case and losses."""
    reports = rows(sweep, "loss")
    return [
        (row["params_case"], [loss for trial, _, loss in reports if trial == row["trial"]])
        for row in sweep.trials()
    ]


def assert_twins_agree(sweep, cases):
    assert [row["error"] for row in sweep.trials() if row["state"] != "completed"] == []
    unbroken, resumed = dict(curves(sweep)[::2]), dict(curves(sweep)[1::2])
    assert resumed == unbroken
    assert {case: len(set(losses)) for case, losses in resumed.items()} == dict.fromkeys(cases, 4)
    assert len(sweep.records("started")) == 3 * len(cases)
    assert len(sweep.records("reported")) == 8 * len(cases)  # No epoch was trained twice.


@pytest.fixture(params=STRATEGIES)
def framework(request):
    if request.param == "transformers":
        request.getfixturevalue("frameworks")
    return request.param


def test_lightning_resumes_sharded_models_and_averages_the_ranks(sweep):
    cases = ["fsdp2+add_group", "fsdp+single_file+sgd", "ddp+ema+async+first_only"]
    write_failing_once(sweep, "lightning", 2, cases).run(ranks=2)
    assert_twins_agree(sweep, cases)
    assert (set(sweep.metrics("which")), set(sweep.metrics("broken"))) == ({"0.5"}, {"nan"})


@full_only
@pytest.mark.parametrize(
    ("combine", "which", "broken"), [(None, "0.5", "nan"), ("first", "0.0", "1.0")]
)
def test_the_devices_of_one_rank_are_combined_as_ranks_are(sweep, combine, which, broken):
    params = {"case": "fsdp2+first_only", "devices": 2}
    write(sweep, "lightning", 1, params, trial={"combine": combine}).run()
    assert (sweep.metrics("which"), sweep.metrics("broken")) == ([which] * 4, [broken] * 4)
    assert (sweep.directory / sweep.best()["checkpoint"] / ".metadata").exists()


@full_only
def test_a_resume_does_not_change_the_fine_tuning(sweep, framework):
    cases = ["unfreeze", "freeze", "add_group", "master"]
    cases += ["finetuning", "ema", "async"] if framework == "lightning" else []
    write_failing_once(sweep, framework, 1, cases).run()
    assert_twins_agree(sweep, cases)


@full_only
def test_layers_that_ddp_does_not_average_are_warned_of(sweep, framework):
    params = {"case": choice("ddp+adam", "fsdp2+unfreeze")}
    assert "DDP ignores" not in write(sweep, framework, 2, params).run(ranks=2).err
    run = write(sweep, framework, 2, {"case": "ddp+unfreeze"}).run("--fresh", ranks=2)
    assert run.err.count("DDP ignores") == 1


@full_only
@pytest.mark.parametrize("kind", ["sgd", "add_group", "freeze", "master"])
def test_a_sharded_optimizer_resumes_to_the_same_bits(sweep, framework, kind):
    cases = [f"{strategy}+{kind}" for strategy in STRATEGIES[framework]]
    write_failing_once(sweep, framework, 2, cases).run(ranks=2)
    assert_twins_agree(sweep, cases)


@full_only
def test_a_sharded_model_is_interrupted_within_an_epoch(sweep, framework):
    cases = STRATEGIES[framework]
    write(sweep, framework, 2, {"case": choice(*cases), "stops": [3]})
    assert_resumes_exactly(sweep, "loss", ranks=2, stops=len(cases))
    assert set(sweep.metrics("which")) == {"0.5"}


@full_only
def test_a_sharded_model_is_promoted(sweep, framework):
    cases = STRATEGIES[framework]
    params = {"case": choice(*cases), "lr": choice(1e-6, 0.05)}
    write(sweep, framework, 2, params, sweep={"epochs": 2}).run(ranks=2)
    unbroken = rows(sweep, "loss")
    asha = {"algorithm": "asha", "promote": True, "grace": 1, "reduction": 2}
    write(sweep, framework, 2, params, sweep={"epochs": 2}, scheduler=asha).run("--fresh", ranks=2)
    assert [row for row in rows(sweep, "loss") if row not in unbroken] == []
    assert {case for case, losses in curves(sweep) if len(losses) == 2} == set(cases)
    assert len(sweep.records("started")) == len(sweep.metrics())  # Each epoch had its own run.


@full_only
def test_pbt_trains_a_sharded_model_as_it_does_a_whole_one(sweep, framework):
    def losses(case, ranks=2):
        params = {"case": case, "lr": {"loguniform": [1e-3, 1e-1]}}
        tables = {"sweep": {"trials": 3, "epochs": 3}, "scheduler": {"algorithm": "pbt"}}
        write(sweep, framework, ranks, params, **tables).run("--fresh", ranks=ranks)
        rates = list(map(float, sweep.metrics("params_lr")))
        assert (sweep.trials("epochs"), len(set(rates)) > 3) == (["3"] * 3, True)
        assert list(map(float, sweep.metrics("rate"))) == pytest.approx(rates, rel=1e-5)
        return rates, list(map(float, sweep.metrics("last_rate"))), rows(sweep, "loss")

    whole = losses("ddp+zero" if framework == "lightning" else "ddp+adam")
    for case in SHARDED:
        assert losses(f"{case}+adam") == whole, case
    if framework == "lightning":
        losses("tensor")
    rates, last_rates, _ = losses("add_group", ranks=1)
    assert last_rates[-1] == pytest.approx(rates[-1] / 2)


@full_only
def test_lightning_moves_to_another_number_of_ranks_only_between_epochs(sweep):
    params = {"case": "fsdp2+first_only", "stops": [3, 5]}
    write(sweep, "lightning", 2, params).run(ranks=2, status=75)
    assert "waits for a job" in sweep.run("--set=trial.ranks=1", status=None).err
    sweep.run(ranks=2, status=75)
    sweep.run("--set=trial.ranks=1")
    assert sweep.metrics("which") == ["0.5", "0.5", "0.0", "0.0"]
    losses = list(map(float, sweep.metrics("loss")))
    assert losses == sorted(losses, reverse=True)


@full_only
def test_the_trainer_keeps_its_number_of_ranks(sweep, frameworks):
    write(sweep, "transformers", 1, {"case": "ddp", "stops": [2]}).run(status=75)
    assert "waits for a job" in sweep.run("--set=trial.ranks=2", ranks=2, status=None).err
    assert sweep.trials("epochs") == ["1"]


@full_only
def test_accelerate_resumes_a_sharded_model(sweep, frameworks):
    cases = ["fsdp2", "fsdp", "fsdp2+save_state"]
    write_failing_once(sweep, "accelerate", 2, cases).run(ranks=2)
    assert_twins_agree(sweep, cases)


@full_only
def test_the_trainer_is_refused_a_state_dict_that_it_cannot_load(sweep, frameworks):
    write(sweep, "transformers", 2, {"case": "fsdp+local"}).run(ranks=2, status=None)
    assert "set state_dict_type to SHARDED_STATE_DICT" in sweep.trials("error")[0]
