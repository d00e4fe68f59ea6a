"""Under PBT a trial's parameters, weights and optimizer always belong together."""

import pytest
import torch
from test_state import Objects, load, save


def one_cycle(optimizer, rate, top):
    return torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, total_steps=20, base_momentum=top / 2, max_momentum=top
    )


def cyclic(optimizer, rate, top):
    return torch.optim.lr_scheduler.CyclicLR(
        optimizer, 0.01, rate, step_size_up=9, base_momentum=top / 2, max_momentum=top
    )


@pytest.mark.parametrize("schedule", [one_cycle, cyclic])
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
@pytest.mark.parametrize("mutated", [(0.1, 0.6), (0.3, 0.9)], ids=["momentum", "rate"])
def test_a_mutated_cycle_goes_on_at_the_step_reached(schedule, kind, mutated):
    def after(steps, values):
        optimizer = kind([torch.zeros(1, requires_grad=True)], 0.1)
        cycle = schedule(optimizer, *values)
        for _ in range(steps):
            optimizer.step()
            cycle.step()
        return {"cycle": cycle, "optimizer": optimizer}

    def in_force(objects):
        group = objects["optimizer"].param_groups[0]
        momentum = group["betas"][0] if "betas" in group else group["momentum"]
        return group["lr"], momentum, objects["cycle"].get_last_lr()[0]

    donor = after(0, (0.1, 0.9))
    given = Objects(donor)
    for _ in range(4):
        donor["optimizer"].step()
        donor["cycle"].step()
    copy = after(0, mutated)
    load(save(given), **copy)
    assert in_force(copy) == pytest.approx(in_force(after(4, mutated)))
