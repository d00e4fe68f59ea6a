"""Saves the gradients that a later step will use, and not those that the last step left behind."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from .arrays import is_instance
from .modules import layers_of
from .notes import ABSENT, Note, Noted
from .optimizers import weights_of

_MARK = "_hpsweep_version_at_step"


class _Steps:
    """Marks one gradient at each step of an optimizer, which shows what the code does with all."""

    def __init__(self) -> None:
        self._weight: Any = None
        # Whether a step has met the same tensor as the one before. The code may never zero it then.
        self.reuses_gradients = False

    def __call__(self, optimizer: Any, *_: Any) -> None:
        if sys.modules["torch"].compiler.is_compiling():  # A mark would break the graph.
            return
        if self._weight is None or self._weight.grad is None:
            self._weight = next((it for it in weights_of(optimizer) if it.grad is not None), None)
        if self._weight is not None:
            gradient = self._weight.grad
            self.reuses_gradients = hasattr(gradient, _MARK)
            setattr(gradient, _MARK, gradient._version)

    def has_spent_gradients(self) -> bool:
        gradient = None if self._weight is None else self._weight.grad
        is_untouched = gradient is not None and getattr(gradient, _MARK, None) == gradient._version
        return is_untouched and not self.reuses_gradients


_steps: weakref.WeakKeyDictionary[Any, _Steps] = weakref.WeakKeyDictionary()


def watch_steps(optimizer: Any) -> None:
    """Of an optimizer that cannot be watched, as before PyTorch 2.3, all gradients are saved."""
    can_watch = hasattr(getattr(sys.modules["torch"], "compiler", None), "is_compiling")
    if can_watch and optimizer not in _steps and hasattr(optimizer, "_optimizer_step_post_hooks"):
        _steps[optimizer] = _Steps()
        optimizer.register_step_post_hook(_steps[optimizer])


def pending_gradients(weights: dict[str, Any], optimizers: Iterable[Any]) -> dict[str, Any]:
    spent = (it for it in optimizers if it in _steps and _steps[it].has_spent_gradients())
    skipped = {weight for optimizer in spent for weight in weights_of(optimizer)}
    return {
        name: Noted(ABSENT if it.grad is None or it in skipped else it.grad, Note(it))
        for name, it in weights.items()
    }


def restore_gradients(weights: dict[str, Any], gradients: dict[str, Any]) -> None:
    for name, weight in weights.items():
        if name in gradients:
            weight.grad = gradients[name]
            setattr(weight.grad, _MARK, None)  # So the next step sees if the code has kept it.
        elif weight.grad is not None:
            weight.grad = None


def _unreduced(module: Any) -> Iterator[tuple[str, Any, str, Any]]:
    """Where FSDP2 accumulates while it is told not to communicate: a name, an object, its field,
    and the present value."""
    for name, layer in layers_of(module).items():
        if not is_instance(layer, "torch.distributed.fsdp", "FSDPModule"):
            continue
        state = layer._get_fsdp_state()
        groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        for number, group in enumerate(filter(None, groups)):
            yield f"{name}:{number}", group, "_partial_reduce_output", group._partial_reduce_output
            for index, it in enumerate(group.fsdp_params):
                gradient = it.unsharded_accumulated_grad
                if gradient is None and hasattr(it, "_unsharded_param"):
                    gradient = it._unsharded_param.grad
                yield f"{name}:{number}:{index}", it, "unsharded_accumulated_grad", gradient


def unreduced_gradients(module: Any) -> dict[str, Any]:
    return {name: value for name, _, _, value in _unreduced(module) if value is not None}


def restore_unreduced_gradients(module: Any, gradients: dict[str, Any]) -> None:
    for name, holder, field, _ in _unreduced(module):
        if name in gradients:
            setattr(holder, field, gradients[name])
