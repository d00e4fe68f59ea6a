"""Whose the global generators are."""

import pickle
import random

import numpy
import pytest
import torch
from hpsweep._client.generators import Generators


@pytest.fixture
def generators():
    made = Generators()
    made.watch(1)
    made.begin_trial(2, rank=0)
    yield made
    made.stop_watching()


def draw():
    return random.random(), numpy.random.rand(), torch.rand(1).item()


def test_the_same_seed_gives_the_same_draws(generators):
    first = draw()
    generators.seed(2)
    assert draw() == first and generators.state() == ""


@pytest.mark.parametrize(
    ("seed", "index"),
    [
        (lambda: random.seed(2), 0),
        (lambda: numpy.random.seed(seed=2), 1),
        (lambda: torch.manual_seed(2), 2),
        (lambda: torch.default_generator.manual_seed(3), 2),
    ],
)
def test_one_that_the_user_has_seeded_is_saved_and_never_seeded_again(generators, seed, index):
    seed()
    generators.seed(5)
    first, state = draw(), generators.state()
    generators.seed(5)
    second = draw()
    assert [a != b for a, b in zip(first, second)] == [it == index for it in range(3)]

    generators.begin_trial(2, rank=0)
    generators.restore(state, 5)
    assert draw() == second


def test_a_seed_from_the_system_hands_the_generator_back(generators):
    random.seed(1)
    random.seed()
    assert generators.users == set()


def test_what_a_library_seeds_as_it_is_imported_is_not_the_users(generators, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "seeder.py").write_text("import random; random.seed(0)")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    __import__("seeder")
    assert generators.users == set()


def test_a_checkpoint_without_the_state_does_not_repeat_the_first_epoch(generators):
    random.seed(2)
    generators.restore("", 5)
    assert random.random() == random.Random(5).random() and generators.users == {"random"}


def test_unseeded_generators_of_numpy_differ_by_call_and_by_rank_but_not_by_run(generators):
    def draws(rank):
        generators.begin_trial(2, rank)
        return [numpy.random.default_rng().random() for _ in range(2)]

    assert draws(0) == draws(0) and len({*draws(0), *draws(1)}) == 4


def test_a_seeding_function_can_still_be_sent_to_a_worker(generators):
    assert pickle.loads(pickle.dumps(numpy.random.seed)) is numpy.random.seed
