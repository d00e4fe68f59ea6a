"""Makes one of PyTorch's optimizers fit for a CUDA graph, for the length of its `step` alone.

Outside `step` its groups are as the user made them, so schedulers and checkpoints see no change.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import optim

from .._state.optimizers import weights_of

_FUSED = (optim.Adam, optim.AdamW, optim.SGD)
# Any other may keep numbers in Python, which a graph would hold as constants.
KNOWN = (*_FUSED, optim.Adadelta, optim.Adamax, optim.NAdam, optim.RAdam, optim.RMSprop)


def _frozen(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.tolist() if value.is_cpu else value.data_ptr()
    return list(map(_frozen, value)) if isinstance(value, (list, tuple)) else value


class Capturable:
    def __init__(self, optimizer: optim.Optimizer, device: torch.device) -> None:
        self._optimizer, self._device = optimizer, device
        self._rates: list[torch.Tensor] = []  # What the graphs read in place of each group's lr.
        self._held: list[Any] = []
        self._moved: set[str] = set()  # The names in the state of what PyTorch keeps on the CPU.

    def weights(self) -> list[torch.Tensor]:
        return weights_of(self._optimizer)

    def rates(self) -> list[Any]:
        return [_frozen(group["lr"]) for group in self._optimizer.param_groups]

    def constants(self) -> list[Any]:
        """All that a graph of its step would hold as a constant."""
        groups = self._optimizer.param_groups
        return [
            [_frozen(v) for group in groups for k, v in group.items() if k not in ("params", "lr")],
            [(weight.data_ptr(), weight.requires_grad) for weight in self.weights()],
            [
                value.data_ptr()
                for state in self._optimizer.state.values()
                for value in state.values()
                if isinstance(value, torch.Tensor)
            ],
        ]

    def update_rates(self) -> None:
        """Before a step, and outside any capture."""
        for index, group in enumerate(self._optimizer.param_groups):
            if index == len(self._rates):
                self._rates.append(torch.zeros((), dtype=torch.float32, device=self._device))
                self._held.append(None)
            rate = group["lr"]
            if isinstance(rate, torch.Tensor) or rate != self._held[index]:
                self._rates[index].fill_(rate.reshape(()) if torch.is_tensor(rate) else rate)
                self._held[index] = None if torch.is_tensor(rate) else rate

    def move_counters(self, to_device: bool) -> None:
        """PyTorch keeps its counts of steps on the CPU, unless it was told of graphs."""
        for state in self._optimizer.state.values():
            for name, value in state.items():
                if to_device and torch.is_tensor(value) and value.device != self._device:
                    state[name] = value.to(self._device, torch.float32)
                    self._moved.add(name)
                elif not to_device and name in self._moved:
                    state[name] = value.cpu()

    @contextlib.contextmanager
    def switched(self) -> Iterator[None]:
        """Meanwhile, the optimizer's `step` is capturable."""
        saved: list[tuple[dict[str, Any], dict[str, Any]]] = []

        def switch(*_: Any) -> None:
            for group, rate in zip(self._optimizer.param_groups, self._rates):
                changes: dict[str, Any] = {"lr": rate, "capturable": True, "foreach": True}
                if type(self._optimizer) in _FUSED:
                    changes.update(fused=True, foreach=False)
                saved.append((group, {name: group[name] for name in changes if name in group}))
                group.update({name: changes[name] for name in saved[-1][1]})

        def restore(*_: Any) -> None:
            while saved:
                group, options = saved.pop()
                group.update(options)

        # PyTorch would warn that a capturable optimizer runs outside a capture.
        self._optimizer._warned_capturable_if_run_uncaptured = True
        before, after = (
            self._optimizer.register_step_pre_hook(switch),
            self._optimizer.register_step_post_hook(restore),
        )
        try:
            with before, after:
                yield
        finally:
            restore()
