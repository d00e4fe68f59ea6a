import math

import pytest
from hpsweep._frameworks.callbacks import Wrappers, combined
from hpsweep._frameworks.retuning import retune
from hpsweep._state.retune import options_of


def test_a_metric_is_the_mean_of_the_processes_that_have_it():
    rows = [{"loss": 1.0}, {"loss": 2.0, "bleu": 4.0}, {"loss": 6.0, "bleu": 5.0}]
    assert combined(rows, "mean") == {"loss": 3.0, "bleu": 4.5}
    assert combined(rows, "first") == {"loss": 1.0}


def test_equal_values_keep_their_last_bit():
    assert combined([{"loss": 0.1}] * 3, "mean") == {"loss": 0.1}


@pytest.mark.parametrize("values", [(1.0, math.nan), (math.nan, 1.0), (math.inf, -math.inf)])
def test_nan_in_any_process_is_nan(values):
    assert math.isnan(combined([{"loss": value} for value in values], "mean")["loss"])


def test_wrapped_methods_are_put_back():
    class Loop:
        def advance(self, steps):
            return steps

    loop = Loop()
    with Wrappers() as wrappers:
        wrappers.wrap(Loop, "advance", lambda advance, self, steps: advance(self, steps + 1))
        wrappers.wrap(loop, "advance", lambda advance, steps: 10 * advance(steps))
        assert loop.advance(1) == 20
    assert (loop.advance(1), vars(loop)) == (1, {})


def test_an_added_group_follows_the_first_when_pbt_changes_it():
    torch = pytest.importorskip("torch")

    def made(rate, decay):
        weights = [torch.nn.Parameter(torch.zeros(1))]
        optimizer = torch.optim.SGD(weights, torch.tensor(rate), weight_decay=decay)
        return optimizer, [options_of(optimizer)]

    (optimizer, old), (_, new) = made(1.0, 0.1), made(4.0, 0.2)
    tensor = optimizer.param_groups[0]["lr"].mul_(0.5)
    optimizer.add_param_group({"params": [torch.zeros(1)]})
    optimizer.add_param_group({"params": [torch.zeros(1)], "lr": 0.25, "weight_decay": 0})
    retune([optimizer], old, new)
    options = [(float(it["lr"]), it["weight_decay"]) for it in optimizer.param_groups]
    assert options == [(2.0, 0.2), (2.0, 0.2), (1.0, 0)]
    assert optimizer.param_groups[0]["lr"] is tensor
