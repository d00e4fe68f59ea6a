"""Models and optimizers that are sharded over a trial's ranks resume to the same bits."""

import itertools
import re
import runpy
import sys

import h5py
import pytest
import tomllib
import torch
from support import ROOT, SANITIZED, TIMEOUT, full_only
from test_frameworks import EXAMPLES, python

sys.path.insert(0, str(ROOT / "python"))
import hpsweep
from hpsweep._state.cuts import Cut, share_of

pytestmark = pytest.mark.skipif(SANITIZED, reason="slow, and the other files cover the launcher")
UNBROKEN = {"UNBROKEN": "1"}


def indices(length, *cuts):
    _, regions = share_of((length,), cuts)
    return [it for (box, _) in regions for it in range(box.start[0], box.start[0] + box.shape[0])]


def chunk(items, count, index):
    chunks = torch.tensor(items).chunk(count)
    return chunks[index].tolist() if index < len(chunks) else []


def test_an_axis_is_cut_by_tensor_parallelism_first_and_then_by_fsdp():
    for length, data, tensor in itertools.product(range(12), (1, 2, 4), (1, 2, 3)):
        for i, j in itertools.product(range(data), range(tensor)):
            expected = chunk(chunk(range(length), tensor, j), data, i)
            assert indices(length, Cut(0, data, i, tensor), Cut(0, tensor, j)) == expected


def test_a_strided_shard_is_several_boxes():
    assert indices(12, Cut(0, 2, 1, strides=3)) == [2, 3, 6, 7, 10, 11]


@pytest.mark.parametrize(
    "cases", [("fsdp2", "zero"), pytest.param((), marks=full_only)], ids=["common", "all"]
)
def test_sharded_state_in_gloo_processes(sweep, cases):
    script = ROOT / "tests" / "launcher" / "sharded_cases.py"
    run = sweep.spawn([sys.executable, script, sweep.folder, *cases]).wait(seconds=5 * TIMEOUT)
    assert {"fsdp2 on 4", "fsdp2 on 1", "zero on 3"} <= set(run.out.splitlines())


def write_example(sweep):
    """One small trial of it, which is interrupted in its second epoch."""
    source = """
        import fsdp, torch
        def train(trial):
            if trial.device != "cpu":
                torch.use_deterministic_algorithms(True)
            report, epochs = trial.report, iter(range(1, 9))
            def interrupt_and_report(**metrics):
                if next(epochs) == 2:
                    interrupt(trial)
                report(**metrics)
            trial.report = interrupt_and_report
            fsdp.train(trial)
    """
    tables = tomllib.loads((EXAMPLES / "fsdp.toml").read_text())
    return python(
        sweep,
        source,
        sweep={**tables["sweep"], "trials": 1},
        trial={"ranks": tables["trial"]["ranks"]},
        params={**tables["params"], "steps": 2, "depth": 1, "width": 12, "lr": 0.03},
    )


def outcome(sweep):
    """The reports and the final state. The directory is then moved out of the way."""
    losses, name = sweep.metrics("val_loss"), sweep.best()["checkpoint"]
    moved = sweep.directory.rename(sweep.folder / f"moved-{len(sweep.runs)}")
    return losses, hpsweep.load_checkpoint(moved / name), moved / name


def assert_same_states(one, other):
    assert one["optimizer"]["param_groups"] == other["optimizer"]["param_groups"]
    for states in (one["model"], other["model"]), (it["optimizer"]["state"] for it in (one, other)):
        torch.testing.assert_close(*states, rtol=0, atol=0)


@full_only
def test_the_example_is_interrupted_on_two_nodes_and_ends_with_the_same_bits(sweep, cluster):
    cluster.srun(write_example(sweep), "-N2 -n2 --export=ALL,UNBROKEN=1").wait()
    losses, whole, _ = outcome(sweep)
    cluster.srun(sweep, "-N2 -n2").wait(75)
    assert sweep.trials("epochs") == ["2"]
    cluster.srun(sweep, "-N2 -n2").wait()
    resumed_losses, resumed, path = outcome(sweep)
    assert resumed_losses == losses and float(losses[-1]) < float(losses[0])
    assert_same_states(resumed, whole)

    model = runpy.run_path(str(EXAMPLES / "fsdp.py"))["LanguageModel"](12, 1)
    model.load_state_dict(resumed["model"])
    torch.optim.AdamW(model.parameters()).load_state_dict(resumed["optimizer"])
    with h5py.File(path) as file:
        assert file["model/tokens.weight"][()].tolist() == model.tokens.weight.tolist()


@full_only
def test_the_example_goes_on_with_another_number_of_ranks(sweep):
    write_example(sweep).run(ranks=2, env=UNBROKEN)
    losses, _, _ = outcome(sweep)
    sweep.run(ranks=2, status=75)
    sweep.run("--set=trial.ranks=3", ranks=3)
    # Each rank draws its own dropout, so only the trend is the same.
    resumed = sweep.metrics("val_loss")
    assert list(map(float, resumed)) == pytest.approx(list(map(float, losses)), abs=0.05)


SHARDED = """
    import torch
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.optim import ZeroRedundancyOptimizer
    def train(trial):
        torch.distributed.init_process_group("gloo")
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Linear(5, 1))
        if trial.params["kind"] == "zero":
            model = torch.nn.parallel.DistributedDataParallel(model)
            optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=trial.params["lr"])
        else:
            optimizer = torch.optim.Adam(fully_shard(model).parameters(), trial.params["lr"])
        inner = getattr(optimizer, "optim", optimizer)
        def mine():
            tensors = [*model.state_dict().values(), *(it["exp_avg"] for it in inner.state.values())]
            return sorted(getattr(it, "_local_tensor", it).sum().item() for it in tensors)
        left = {"sums": mine()}
        for epoch in trial.epochs(model=model, optimizer=optimizer, left=left):
            assert left["sums"] == mine()
            rate = inner.param_groups[0]["lr"]
            loss = (model(torch.randn(2, 4, 3)[trial.rank]) - 3).square().mean()
            optimizer.zero_grad(), loss.backward(), optimizer.step()
            left["sums"] = mine()
            trial.report(loss=loss, rate=rate)
"""


def write_sharded(sweep, kind, **scheduler):
    return sweep.python(
        SHARDED,
        sweep={"trials": 4, "epochs": 4},
        trial={"ranks": 2},
        params={"kind": kind, "lr": {"loguniform": [1e-3, 1e-1]}},
        search={"algorithm": "sobol"},
        scheduler=scheduler,
    )


@full_only
@pytest.mark.parametrize("kind", ["fsdp", "zero"])
def test_a_promoted_trial_computes_what_an_unbroken_one_does(sweep, kind):
    def losses():
        return {(row["trial"], row["epoch"]): row["loss"] for row in sweep.metrics()}

    write_sharded(sweep, kind, algorithm="fifo").run(ranks=2)
    unbroken = losses()
    write_sharded(sweep, kind, algorithm="asha", reduction=2, promote=True).run("--fresh", ranks=2)
    assert len(sweep.records("started")) > 4
    assert losses().items() <= unbroken.items()


@full_only
@pytest.mark.parametrize("kind", ["fsdp", "zero"])
def test_pbt_copies_the_shards_and_its_rates_reach_the_optimizer(sweep, kind):
    write_sharded(sweep, kind, algorithm="pbt", interval=1, mutate=["lr"]).run(ranks=2)
    assert sweep.records("copied") and sweep.trials("state") == ["completed"] * 4
    for row in sweep.metrics():
        assert float(row["rate"]) == pytest.approx(float(row["params_lr"]))


def test_jax_arrays_that_are_sharded_over_ranks(sweep, frameworks):
    source = """
        def train(trial):
            import jax, numpy
            address = "127.0.0.1:" + os.environ["MASTER_PORT"]
            jax.distributed.initialize(address, trial.world_size, trial.rank, cluster_detection_method="deactivate")
            rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
            first = numpy.arange(12, dtype="float32").reshape(6, 2)
            state = {"w": jax.make_array_from_callback(first.shape, rows, first.__getitem__)}
            for epoch in trial.epochs(state=state):
                state["w"] = state["w"] * 2
                state["sum"] = state["w"] + state.get("sum", 0)
                assert state["sum"].sharding.is_equivalent_to(rows, 2)
                loss = float(state["sum"].sum())
                if epoch == 2:
                    interrupt(trial)
                trial.report(loss=loss)
    """
    sweep.leave_the_network()
    python(sweep, source, sweep={"epochs": 3}, trial={"ranks": 2})
    sweep.run(ranks=2, status=75)
    sweep.run("--set=trial.ranks=3", ranks=3)
    assert list(map(float, sweep.metrics("loss"))) == [66 * 2, 66 * 6, 66 * 14]
    with h5py.File(sweep.directory / sweep.best()["checkpoint"]) as file:
        assert file["state/w"][()].flatten().tolist() == [8 * it for it in range(12)]


@full_only
def test_the_guides_script_runs(sweep):
    page = (ROOT / "docs" / "sharded.md").read_text()
    source, config = (re.search(f"```{it}\n(.*?)```", page, re.S)[1] for it in ("python", "toml"))
    (sweep.folder / "train.py").write_text(source)
    sweep.config.write_text(config)
    sweep.run("--set=sweep.trials=1", "--set=sweep.epochs=1", ranks=2)
    assert sweep.trials("state") == ["completed"]
