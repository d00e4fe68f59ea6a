"""A trial keeps its split of the data, and a generator that the user has seeded is the user's."""

import json
import random
import signal

import pytest
from numpy.random import RandomState
from support import BUILD, SANITIZED, choice, wait_until

# A trial waits in its third epoch for the time limit, if the file `hold` is there.
HOLD = """
        import json, os, random, time
        def hold(trial, epoch):
            if epoch == 3 and os.path.exists("hold"):
                open(f"held-{trial.rank}", "w").close()
                while not trial._must_checkpoint(): time.sleep(0.01)
        def show(trial, epoch, value):
            print("drew", json.dumps([trial.rank, epoch, value]) + "\\n", end="")
"""


def run_with_a_pause(sweep, ranks):
    (sweep.folder / "hold").touch()
    run = sweep.start("--fresh", ranks=ranks)
    wait_until(lambda: len(list(sweep.folder.glob("held-*"))) == max(ranks, 1))
    run.signal_ranks(signal.SIGUSR1) if ranks else run.process.send_signal(signal.SIGUSR1)
    run.wait(75)
    (sweep.folder / "hold").unlink()
    sweep.run(ranks=ranks)


def draws(sweep, trial=0):
    """By rank and epoch."""
    lines = (it.partition("drew ")[2] for it in sweep.log(trial).splitlines())
    return {(rank, epoch): value for rank, epoch, value in map(json.loads, filter(None, lines))}


def test_a_split_that_the_file_draws_is_the_same_in_every_run_and_on_every_rank(sweep):
    source = """
        import numpy
        rng = numpy.random.default_rng()
        names = list({f"class {it}" for it in range(20)})
        split = [random.random(), numpy.random.rand(), rng.random(), names, random.Random().random(), numpy.random.RandomState().rand()]
        def train(trial):
            for epoch in trial.epochs(state={}):
                hold(trial, epoch)
                show(trial, epoch, [split, random.random(), rng.random()])
                trial.report(loss=1)
    """
    tables = {"sweep": {"epochs": 4}, "trial": {"ranks": 2}, "params": {"x": choice(1, 2)}}
    sweep.python(HOLD + source, **tables).run("--set", "trial.preload=[]", ranks=2)
    unbroken = [draws(sweep, trial) for trial in (0, 1)]
    splits, *in_epochs = zip(*unbroken[0].values(), *unbroken[1].values())
    assert splits == (splits[0],) * 16
    assert [len(set(it)) for it in in_epochs] == [16, 16]

    run_with_a_pause(sweep, ranks=2)
    assert [draws(sweep, trial) for trial in (0, 1)] == unbroken


def test_a_split_that_the_function_draws_survives_a_resume(sweep):
    source = """
        import functools, numpy
        split = functools.cache(lambda: [random.random(), numpy.random.default_rng().random()])
        def train(trial):
            mine = split()
            for epoch in trial.epochs(state={}):
                hold(trial, epoch)
                show(trial, epoch, mine)
                trial.report(loss=1)
    """
    sweep.python(HOLD + source, sweep={"epochs": 4}, params={"x": choice(1, 2)})
    run_with_a_pause(sweep, ranks=0)
    first, second = (list(draws(sweep, trial).values()) for trial in (0, 1))
    assert first == [first[0]] * 4 and second == [second[0]] * 4
    assert all(a != b for a, b in zip(first[0], second[0]))


def test_a_seeded_generator_goes_on_through_epochs_and_resumes_on_each_rank(sweep):
    source = """
        import numpy
        numpy.random.seed(5)
        def train(trial):
            for epoch in trial.epochs(state={}):
                if epoch == 1:
                    random.seed(7 + trial.rank)
                hold(trial, epoch)
                show(trial, epoch, [random.random(), numpy.random.rand()])
                trial.report(loss=1)
    """
    sweep.python(HOLD + source, sweep={"epochs": 5}, trial={"ranks": 2}, params={"x": choice(1, 2)})
    run_with_a_pause(sweep, ranks=2)
    for trial, rank in (0, 0), (0, 1), (1, 0), (1, 1):
        python, numpy = random.Random(7 + rank), RandomState(5)
        expected = [[python.random(), numpy.rand()] for _ in range(5)]
        assert [draws(sweep, trial)[rank, epoch] for epoch in range(1, 6)] == expected


@pytest.mark.skipif(SANITIZED, reason="slow")
def test_pytorchs_generator_is_the_users_even_if_seeded_with_the_trials_seed(sweep):
    source = """
        import torch
        def train(trial):
            torch.manual_seed(trial.seed)
            own = torch.Generator().manual_seed(trial.seed)
            expected = [torch.rand(1, generator=own).item() for _ in range(4)]
            for epoch in trial.epochs(state={}):
                hold(trial, epoch)
                trial.report(loss=torch.rand(1).item() - expected[epoch - 1])
    """
    sweep.python(HOLD + source, sweep={"epochs": 4})
    run_with_a_pause(sweep, ranks=0)
    assert sweep.metrics("loss") == ["0.0"] * 4


def test_repeats_of_a_file_that_fixes_its_seed_get_a_warning(sweep):
    source = "import random\nrandom.seed(0)\ndef train(trial): return random.random()"
    run = sweep.python(source, sweep={"repeats": 2}).run()
    assert sweep.trials("score") == [str(random.Random(0).random())] * 2
    assert run.err.count("every repeat draws the same numbers") == 1


def test_a_plugins_seeded_generator_goes_on_through_epochs_and_resumes_on_each_rank(sweep):
    plugin = BUILD / "tests" / "plugins" / "seeded.so"
    if not plugin.exists():
        pytest.skip("this build has no LibTorch")
    sweep.write(sweep={"epochs": 2}, trial={"plugin": plugin, "ranks": 2}).run(ranks=2)
    sweep.run("--set", "sweep.epochs=4", "--accept-changes", ranks=2)
    assert sweep.metrics("loss") == ["0.0"] * 4
    assert sweep.metrics("first_epoch") == ["1.0", "1.0", "3.0", "3.0"]


@pytest.mark.skipif(SANITIZED, reason="slow")
def test_generators_of_the_users_own_resume_without_being_passed(sweep):
    source = """
        import numpy, torch
        at_top = numpy.random.default_rng(1)
        def train(trial):
            python, legacy = random.Random(2), numpy.random.RandomState(3)
            loader = torch.utils.data.DataLoader(range(99), 4, True, generator=torch.Generator().manual_seed(4))
            for epoch in trial.epochs(state={}):
                hold(trial, epoch)
                show(trial, epoch, [at_top.random(), python.random(), legacy.rand(), next(iter(loader)).tolist()])
                trial.report(loss=1)
    """
    sweep.python(HOLD + source, sweep={"epochs": 5}, trial={"preload": []}).run()
    unbroken = draws(sweep)
    run_with_a_pause(sweep, ranks=0)
    assert draws(sweep) == unbroken and len(unbroken) == 5
