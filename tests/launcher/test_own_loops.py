"""A function with its own loop and checkpoints resumes as the training that it was."""

import json
import os

import pytest
from support import choice, full_only

# Each way is a trial. If it is cut, it fails in or after its second epoch, and is retried.
WAYS = """
    import json, os, pathlib, pickle, random
    import numpy

    def draw(own):
        return [random.random(), numpy.random.rand(), own.random(), numpy.random.default_rng().random()]

    class Run:
        def __init__(self, trial):
            self.trial, self.way = trial, trial.params["way"]
            self.log = pathlib.Path(f"{self.way}-{os.environ['CUT']}-{trial.rank}")

        def note(self, *values):
            with self.log.open("a") as file:
                print(json.dumps(values), file=file)

        def load(self):
            path = self.trial.resume_from
            return pickle.loads(path.read_bytes()) if path else (0, None)

        def save(self, epoch, state=None):
            if self.trial.rank == 0:
                (path := self.trial.dir / f"hpsweep-{epoch}").write_bytes(pickle.dumps((epoch, state)))
                return path

        def end_epoch(self, epoch, state=None):
            self.trial.report(loss=1, checkpoint=self.save(epoch, state))
            self.cut_at(epoch)

        def cut_at(self, epoch):
            if epoch == 2 and os.environ["CUT"] == "yes" and self.trial.rank == 0:
                raise RuntimeError("cut")

    def plain(run):
        own = random.Random(3)
        run.note("split", draw(own))
        start, _ = run.load()
        run.note("later split", draw(own))
        for epoch in range(start + 1, 5):
            run.note(epoch, draw(own))
            run.end_epoch(epoch)

    def seeded(run):
        random.seed(1)
        numpy.random.seed(run.trial.rank)
        state = random.getstate()
        random.seed(2)
        random.setstate(state)
        plain(run)

    def tried_again(run):
        for attempt in range(3):
            return plain(run)

    def unaware(run):
        # Rank 1 is told not to save, and so keeps no states, though rank 0 saves.
        start, _ = run.load()
        for epoch in range(start + 1, 5):
            run.note(epoch, random.random(), numpy.random.rand())
            run.trial.should_checkpoint
            run.end_epoch(epoch)

    def restores(run):
        own = numpy.random.default_rng(3)
        epoch, states = run.load()
        if states:
            random.setstate(states[0])
            own.bit_generator.state = states[1]
        while epoch < 4:
            if not states:
                states = random.getstate(), own.bit_generator.state
            batches = [[random.random(), own.random()] for _ in range(2)]
            for index in range(2):
                if epoch % 1 == index / 2:
                    epoch += 0.5
                    run.note(epoch, batches[index])
                    if index == 0:
                        run.trial.report(checkpoint=run.save(epoch, states))
                        run.cut_at(epoch + 0.5)
            states = None
            run.trial.report(loss=1)

    def train(trial):
        globals()[trial.params["way"]](Run(trial))
"""


def run_ways(sweep, ways, cut, ranks=1):
    sweep.python(
        WAYS,
        sweep={"epochs": 4, "seed": 1},
        trial={"retries": 1, "ranks": ranks},
        params={"way": choice(*ways)},
    )
    run = sweep.run("--fresh", ranks=ranks if ranks > 1 else 0, env={"CUT": cut})
    assert set(sweep.trials("state")) == {"completed"}
    assert len(sweep.records("started")) == len(ways) * (2 if cut == "yes" else 1)
    assert "could not tell" not in run.err


def draws(sweep, way, cut, rank=0):
    """What a second run has drawn just as the first did is listed once."""
    return sorted(set((sweep.folder / f"{way}-{cut}-{rank}").read_text().splitlines()))


@pytest.mark.parametrize(
    ("ways", "ranks"),
    [(["plain", "seeded", "tried_again", "restores"], 1), (["plain", "seeded"], 2)],
)
def test_a_resumed_loop_draws_the_splits_and_the_batches_of_an_unbroken_one(sweep, ways, ranks):
    for cut in ("no", "yes"):
        run_ways(sweep, ways, cut, ranks)
    for way in ways:
        for rank in range(ranks):
            assert draws(sweep, way, "yes", rank) == draws(sweep, way, "no", rank), way
    kept = list((sweep.directory / "trials").glob("*/*"))
    assert len(os.listdir(sweep.directory / "manifests")) == 2 * len(kept) > 0


def test_ranks_without_all_their_states_still_draw_alike_and_nothing_twice(sweep):
    run_ways(sweep, ["unaware"], "yes", ranks=2)
    first = draws(sweep, "unaware", "yes")
    assert len({json.loads(line)[1] for line in first}) == len(first) == 4
    assert set(first) <= set(draws(sweep, "unaware", "yes", 1))


PBT = """
    import os
    import torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    def made(trial):
        model, way = torch.nn.Linear(2, 2), os.environ["WAY"]
        options = {"lr": trial.params["lr"], "momentum": 0.5}
        if way == "zero":
            from torch.distributed.optim import ZeroRedundancyOptimizer
            return model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, **options)
        if way == "fsdp":
            from torch.distributed.fsdp import fully_shard
            fully_shard(model)
        return model, torch.optim.SGD(model.parameters(), **options)

    def load(path, model, optimizer):
        if os.environ["WAY"] != "fsdp":
            return optimizer.load_state_dict(torch.load(path / "optimizer"))
        state = dict(zip(("model_state_dict", "optim_state_dict"), get_state_dict(model, optimizer)))
        dcp.load(state, checkpoint_id=path)
        set_state_dict(model, optimizer, **state)

    def save(path, model, optimizer, rank):
        path.mkdir(exist_ok=True)
        if os.environ["WAY"] == "fsdp":
            state = zip(("model_state_dict", "optim_state_dict"), get_state_dict(model, optimizer))
            return dcp.save(dict(state), checkpoint_id=path)
        if os.environ["WAY"] == "zero":
            optimizer.consolidate_state_dict()
        if rank == 0:
            torch.save(optimizer.state_dict(), path / "optimizer")

    def train(trial):
        if trial.world_size > 1:
            dist.init_process_group("gloo")
        model, optimizer = made(trial)
        if trial.resume_from:
            load(trial.resume_from, model, optimizer)
            if os.environ["RETUNES"]:
                trial.retune(optimizer)
        start = int(trial.resume_from.name.split("-")[1]) if trial.resume_from else 0
        for epoch in range(start + 1, 4):
            optimizer.zero_grad()
            model(torch.ones(2)).square().sum().backward()
            optimizer.step()
            path = trial.dir / f"hpsweep-{epoch}-{trial.params['lr']}"
            save(path, model, optimizer, trial.rank)
            used = getattr(optimizer, "optim", optimizer).param_groups[0]["lr"]
            trial.report(loss=trial.params["lr"], used=used, checkpoint=path)
"""


@pytest.mark.parametrize("retunes", ["yes", pytest.param("", marks=full_only)])
@pytest.mark.parametrize(
    "way", ["plain", pytest.param("zero", marks=full_only), pytest.param("fsdp", marks=full_only)]
)
def test_under_pbt_each_row_has_the_rate_that_was_used(sweep, way, retunes):
    ranks = 1 if way == "plain" else 2
    sweep.python(
        PBT,
        sweep={"trials": 2, "epochs": 3},
        trial={"ranks": ranks},
        params={"lr": {"loguniform": [1e-3, 1e-1]}},
        scheduler={"algorithm": "pbt", "resample": 1},
    )
    sweep.run(ranks=ranks if ranks > 1 else 0, env={"WAY": way, "RETUNES": retunes})
    assert sweep.records("copied")
    used, recorded = (list(map(float, sweep.metrics(it))) for it in ("used", "params_lr"))
    assert used == pytest.approx(recorded)
    errors = [error for error in sweep.trials("error") if error]
    assert bool(errors) != bool(retunes)
    assert all("call trial.retune(optimizer)" in error for error in errors)
