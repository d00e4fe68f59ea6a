"""Code that loads its own checkpoint trains with what PBT has changed, or is refused."""

import contextlib
import copy
import json
import pickle

import pytest
import torch
from hpsweep import Trial
from hpsweep._client.mutation import Mutation
from torch.optim import lr_scheduler

OLD, NEW = {"lr": 0.1, "decay": 0.01}, {"lr": 0.12, "decay": 0.01}
SCHEDULES = {
    "none": lambda optimizer, lr: None,
    "step": lambda optimizer, lr: lr_scheduler.StepLR(optimizer, 1, 0.5),
    "lambda": lambda optimizer, lr: lr_scheduler.LambdaLR(optimizer, lambda step: step / 10),
    "cosine": lambda optimizer, lr: lr_scheduler.CosineAnnealingLR(optimizer, 10),
    "cycle": lambda optimizer, lr: lr_scheduler.OneCycleLR(optimizer, lr, 20),
    "sequence": lambda optimizer, lr: lr_scheduler.SequentialLR(
        optimizer,
        [lr_scheduler.LinearLR(optimizer, 0.1), lr_scheduler.CosineAnnealingLR(optimizer, 9)],
        [4],
    ),
}


class Training:
    def __init__(self, params, schedule="none", rate=float):
        self.weight = torch.ones(1, requires_grad=True)
        self.optimizer = torch.optim.AdamW(
            [self.weight], rate(params["lr"]), weight_decay=params["decay"]
        )
        self.scheduler = SCHEDULES.get(schedule, schedule)(self.optimizer, params["lr"])
        self.things = [it for it in (self.optimizer, self.scheduler) if it]

    def train(self, steps):
        """The options of each step."""
        used = []
        for _ in range(steps):
            self.optimizer.step()
            group = self.optimizer.param_groups[0]
            used += [float(group["lr"]), group["weight_decay"], group["betas"][0]]
            if self.scheduler:
                self.scheduler.step()
        return used

    def load(self, donor):
        for thing, donors in zip(self.things, donor.things):
            thing.load_state_dict(copy.deepcopy(donors.state_dict()))
        return self


@contextlib.contextmanager
def run(params, note=None):
    with contextlib.closing(Mutation(params)) as mutation:
        if note:
            mutation.resume(json.loads(json.dumps(note)))
        mutation.watch()
        yield mutation


@contextlib.contextmanager
def copied(params, *how):
    """A trial that has loaded its donor's checkpoint of step 3."""
    with run(OLD) as mutation:
        donor = Training(OLD, *how)
        donor.train(3)
        note = mutation.note()
    with run(params, note) as mutation:
        yield mutation, Training(params, *how).load(donor)


def unbroken(params, *how):
    return pytest.approx(Training(params, *how).train(7)[9:])


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("params", [NEW, {**OLD, "decay": 0.02}], ids=["rate", "decay"])
class TestAMutatedOption:
    def test_is_used_as_if_it_had_always_been_so_after_retune(self, schedule, params):
        with copied(params, schedule) as (mutation, training):
            mutation.retune((training.optimizer,))
            mutation.retune(tuple(training.things))
            used = training.train(4)
            mutation.before_epoch_is_reported()
        assert used == unbroken(params, schedule)

    def test_fails_the_first_step_and_the_report_without_it(self, schedule, params):
        with copied(params, schedule) as (mutation, training):
            for call in (training.optimizer.step, mutation.before_epoch_is_reported):
                with pytest.raises(RuntimeError, match=r"PBT has changed .* trial\.retune"):
                    call()


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("params", [OLD, {**OLD, "dropout": 0.3}], ids=["resume", "other"])
def test_nothing_is_asked_or_done_if_no_option_has_changed(schedule, params):
    for retunes in (False, True):
        with copied(params, schedule) as (mutation, training):
            mutation.retune(tuple(training.things) * retunes)
            assert training.train(4) == unbroken(OLD, schedule)


@pytest.mark.parametrize("schedule", ["none", "step", "cosine"])
@pytest.mark.parametrize(
    "new_rate",
    [
        lambda lr: 0.12,
        lambda lr: 0.12 * 0.3,
        lambda lr: lr * (0.12 / 0.1),
        lambda lr: lr / 0.1 * 0.12,
    ],
)
def test_code_may_set_the_new_rate_itself(schedule, new_rate):
    with copied(NEW, schedule) as (mutation, training):
        group = training.optimizer.param_groups[0]
        group["lr"] = rate = new_rate(group["lr"])
        assert training.train(2)[0] == rate
        mutation.before_epoch_is_reported()
        assert {type(group["lr"]), type(rate)} == {float}


def test_a_rate_that_the_scheduler_will_take_back_is_refused():
    with copied(NEW, "lambda") as (_, training):
        training.optimizer.param_groups[0]["lr"] = NEW["lr"]
        with pytest.raises(RuntimeError, match="LambdaLR's base_lrs"):
            training.train(1)


@pytest.mark.filterwarnings("ignore:Detected call of")
def test_a_decay_before_the_first_step_does_not_hide_the_donors_rate():
    with copied(NEW, "step") as (_, training):
        training.scheduler.step()
        with pytest.raises(RuntimeError, match="optimizer's lr"):
            training.train(1)


def test_a_report_without_any_step_is_refused_too():
    with copied(NEW) as (mutation, _), pytest.raises(RuntimeError, match="optimizer's lr"):
        mutation.before_epoch_is_reported()


def test_a_rate_that_is_a_tensor():
    with copied(NEW, "step", torch.tensor) as (_, training), pytest.raises(RuntimeError):
        training.train(1)
    with copied(NEW, "step", torch.tensor) as (mutation, training):
        mutation.retune((training.optimizer,))
        assert training.train(4) == unbroken(NEW, "step", torch.tensor)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer, lr: lr_scheduler.StepLR(optimizer, 5, lr),
        lambda optimizer, lr: lr_scheduler.LambdaLR(optimizer, lambda step: lr / (1 + step)),
    ],
)
def test_a_parameter_that_only_the_scheduler_has(schedule):
    how = schedule, lambda _: 1.0
    with copied(NEW, *how) as (_, training), pytest.raises(RuntimeError):
        training.train(1)
    with copied(NEW, *how) as (mutation, training):
        mutation.retune((training.scheduler,))
        assert training.train(4) == unbroken(NEW, *how)


@pytest.mark.parametrize("schedule", ["none", "cosine"])
def test_an_optimizer_that_is_unpickled_whole(schedule):
    with run(OLD) as mutation:
        donor = Training(OLD, schedule)
        donor.train(3)
        note, saved = mutation.note(), pickle.dumps(donor)
    with run(NEW, note), pytest.raises(RuntimeError):
        pickle.loads(saved).train(1)
    with run(NEW, note) as mutation:
        training = pickle.loads(saved)
        mutation.retune((training.optimizer,))
        assert training.train(4) == unbroken(NEW, schedule)


def test_a_scheduler_that_is_made_after_the_load():
    def resumed(mutation, retunes):
        training = Training(NEW).load(donor)
        mutation.retune((training.optimizer,) * retunes)
        training.scheduler = lr_scheduler.LambdaLR(training.optimizer, lambda step: step / 10, 2)
        return training.train(4)

    with run(OLD) as mutation:
        donor = Training(OLD, "lambda")
        donor.train(3)
        note = mutation.note()
    with run(NEW, note) as mutation, pytest.raises(RuntimeError):
        resumed(mutation, False)
    with run(NEW, note) as mutation:
        assert resumed(mutation, True) == unbroken(NEW, "lambda")


def test_a_trial_without_the_launcher_has_nothing_to_retune():
    training = Training(OLD)
    Trial(NEW).retune(training.optimizer)
    assert training.train(1)[0] == OLD["lr"]
