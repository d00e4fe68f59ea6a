"""Helpers for trials that use PyTorch. They work without the launcher too."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from unittest import mock

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from ._frameworks import cuda_graphs
from ._frameworks.capturable import KNOWN, Capturable
from ._state.trees import SCALARS

__all__ = ["graphed"]

_Step = TypeVar("_Step", bound=Callable[..., Any])
_WARM_UP_STEPS, _MOST_GRAPHS, _MOST_SHAPES, _MOST_CALLS_WITHOUT_REPLAY = 3, 8, 1000, 100


def graphed(step: _Step, optimizer: torch.optim.Optimizer | None = None) -> _Step:
    """Returns `step`, replayed as a CUDA graph on a GPU, and called as it is elsewhere.

    `step` takes tensors, calls `zero_grad`, `backward` and `optimizer.step` once each, and may
    return tensors, which come back detached. Leave `optimizer` out for a step of validation.

    A replay repeats the step's work on the GPU, and none of its Python. So whatever differs from
    step to step must be an argument, a tensor that is changed in place, or the learning rate. A
    step that cannot be captured runs as it is, after one warning that says why.
    """
    replayer = _Replayer(step, optimizer)

    @functools.wraps(step, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return replayer.call(args, kwargs)

    return cast(_Step, call)


@dataclass
class _Graph:
    number: int
    inputs: list[Any]
    outputs: Any
    gradients: list[Any]


def _host_random_state() -> bytes:
    numpy = sys.modules.get("numpy.random")
    states = (random.getstate(), numpy and numpy.get_state(), torch.get_rng_state().tolist())
    return pickle.dumps(states)


def _is_distributed() -> bool:
    group = torch.distributed
    return bool(group.is_available() and group.is_initialized() and group.get_world_size() > 1)


class _Replayer:
    """For each call, decides to warm up, capture, replay or fall back. It knows no CUDA."""

    def __init__(self, step: Callable[..., Any], optimizer: torch.optim.Optimizer | None) -> None:
        self._step, self._optimizer = step, optimizer
        self._device: torch.device | None = None
        self._backend: Any = None
        self._capturable: Capturable | None = None
        self._modules: dict[torch.nn.Module, None] = {}  # Those that the step has called.
        self._module_tensors: list[torch.Tensor] = []
        self._structures: list[Any] = []  # How the arguments have been nested.
        self._settings: list[Any] = []
        self._warm_ups: Counter[Any] = Counter()  # By the arguments' shapes, as the graphs are.
        self._graphs: dict[Any, _Graph] = {}
        self._calls_without_replay = 0
        self._has_stepped = False

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._device is None:
            self._start(args, kwargs)
        if self._backend is None:
            return self._run(args, kwargs)
        leaves, structure = tree_flatten((args, kwargs))
        shapes = self._shapes_of(leaves)
        if shapes is None:
            self._give_up(
                "its arguments must be plain values, or dense tensors that are on the GPU already "
                "and need no gradient"
            )
            return self._run(args, kwargs)
        if structure not in self._structures:  # Not all versions can hash one.
            self._structures.append(structure)
        shapes += (self._structures.index(structure),)
        self._drop_stale_graphs()

        if shapes not in self._graphs:
            self._calls_without_replay += 1
            if self._calls_without_replay > _MOST_CALLS_WITHOUT_REPLAY:
                self._give_up(
                    "its arguments' shapes or values, or the optimizer's options, keep changing"
                )
                return self._run(args, kwargs)
            is_full = len(self._graphs) == _MOST_GRAPHS or len(self._warm_ups) == _MOST_SHAPES
            if is_full or self._warm_ups[shapes] < _WARM_UP_STEPS:
                self._warm_ups.update([] if is_full else [shapes])
                return self._warm_up(args, kwargs)
            if not self._capture(shapes, leaves, structure):
                return self._run(args, kwargs)
        return self._replay(self._graphs[shapes], leaves)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Autograd's nodes would tie the next step to this one's stream.
        return tree_map_only(torch.Tensor, torch.Tensor.detach, self._step(*args, **kwargs))

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        optimizer = self._optimizer
        leaves = optimizer.param_groups[0]["params"] if optimizer else tree_leaves((args, kwargs))
        self._device = next(
            (it.device for it in leaves if torch.is_tensor(it)), torch.device("cpu")
        )
        self._backend = cuda_graphs.graphs_for(self._device)
        if self._backend is None:
            return
        if _is_distributed():
            self._give_up("the trial has several ranks")
        elif optimizer and type(optimizer) not in KNOWN:
            self._give_up(f"the optimizer is none of {', '.join(it.__name__ for it in KNOWN)}")
        elif optimizer:
            self._capturable = Capturable(optimizer, self._device)

    def _give_up(self, reason: str) -> None:
        self._backend.clear()
        self._backend, self._graphs = None, {}
        if self._capturable:
            self._capturable.move_counters(to_device=False)
        # With no registry, or only the first trial of an interpreter would show the warning.
        code = getattr(self._step, "__code__", graphed.__code__)
        message = f"the step runs as it is, and not as a CUDA graph: {reason}"
        warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)

    def _shapes_of(self, leaves: list[Any]) -> tuple[Any, ...] | None:
        shapes: list[Any] = []
        for leaf in leaves:
            if isinstance(leaf, SCALARS):
                shapes.append((type(leaf), leaf))
            elif self._is_on_device(leaf) and not leaf.requires_grad:
                shapes.append((leaf.shape, leaf.stride(), leaf.dtype))
            else:
                return None
        return tuple(shapes)

    def _is_on_device(self, value: Any) -> bool:
        return (
            isinstance(value, torch.Tensor)
            and value.device == self._device
            and value.layout == torch.strided
        )

    def _drop_stale_graphs(self) -> None:
        """Compares all that a graph holds as a constant, beside the shapes of its arguments."""
        settings = [
            self._backend.seed(),  # A new one makes cuDNN replace the state of an RNN's dropout.
            torch.is_grad_enabled(),
            torch.is_autocast_enabled(),
            [module.training for module in self._modules],
            [tensor.data_ptr() for tensor in self._module_tensors],
            self._capturable and self._capturable.constants(),
        ]
        if settings == self._settings:
            return
        if settings[:1] != self._settings[:1]:
            self._calls_without_replay = 0
        self._backend.clear()
        self._settings, self._warm_ups, self._graphs = settings, Counter(), {}

    @contextlib.contextmanager
    def _watching(self, problems: list[str]) -> Iterator[None]:
        """Prepares a step for a graph, and lists what a replay of it would leave out."""
        stepped: list[Any] = []
        capturable, random_state = self._capturable, _host_random_state()
        rates = capturable and capturable.rates()
        with contextlib.ExitStack() as stack:
            # A graph would keep autocast's cached weights for good.
            stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
            torch.set_autocast_cache_enabled(False)
            stack.enter_context(register_optimizer_step_pre_hook(lambda it, *_: stepped.append(it)))
            stack.enter_context(
                register_module_forward_pre_hook(lambda it, _: self._modules.setdefault(it))
            )
            schedule = stack.enter_context(
                mock.patch.object(LRScheduler, "step", autospec=True, side_effect=LRScheduler.step)
            )
            # The very first step shows whether the gradients suit the capturable kernels.
            if capturable and self._has_stepped:
                stack.enter_context(capturable.switched())
            yield
        if stepped != ([self._optimizer] if self._optimizer else []):
            problems.append("it must take one step of the optimizer that was passed, and no other")
        if schedule.called or (capturable and capturable.rates() != rates):
            problems.append("it changes the learning rate; step the scheduler between steps")
        if _host_random_state() != random_state:
            problems.append(
                "it draws random numbers on the CPU; draw them on the GPU, or pass them"
            )

    def _warm_up(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        problems: list[str] = []
        if self._capturable and self._has_stepped:
            self._capturable.move_counters(to_device=True)
            self._capturable.update_rates()
        with self._watching(problems):
            result = self._backend.warm_up(lambda: self._run(args, kwargs))
        self._has_stepped = True
        self._module_tensors = [
            tensor
            for module in self._modules
            for tensor in (*module.parameters(False), *module.buffers(False))
        ]
        gradients = [it for it in self._gradients() if it is not None]
        if not all(self._is_on_device(it) and it.is_floating_point() for it in gradients):
            problems.append("its gradients must be dense and real, and on one GPU")
        if not all(it is None or self._is_on_device(it) for it in tree_leaves(result)):
            problems.append("it must return tensors on the GPU; call item() on them afterwards")
        if problems:
            self._give_up(problems[0])
        return result

    def _capture(self, shapes: Any, leaves: list[Any], structure: Any) -> bool:
        inputs = [leaf.clone() if torch.is_tensor(leaf) else leaf for leaf in leaves]
        earlier_gradients = self._gradients()
        problems: list[str] = []
        try:
            with self._watching(problems):
                number, outputs = self._backend.capture(
                    lambda: self._run(*tree_unflatten(inputs, structure))
                )
        except Exception as error:  # One that the capture did not cause comes again in the step.
            cause = str(error).strip().partition("\n")[0]
            problems.append(f"{cause}; a captured step cannot wait for the GPU, as item() does")
        if problems:
            self._set_gradients(earlier_gradients)  # The capture's were never computed.
            self._give_up(problems[0])
            return False
        self._graphs[shapes] = _Graph(number, inputs, outputs, self._gradients())
        return True

    def _replay(self, graph: _Graph, leaves: list[Any]) -> Any:
        self._calls_without_replay = 0
        if self._capturable:
            self._capturable.update_rates()
        for held, leaf in zip(graph.inputs, leaves):
            if isinstance(leaf, torch.Tensor):
                held.copy_(leaf)
        self._backend.replay(graph.number)
        self._set_gradients(graph.gradients)
        return tree_map_only(torch.Tensor, torch.Tensor.clone, graph.outputs)

    def _gradients(self) -> list[Any]:
        return [weight.grad for weight in self._capturable.weights()] if self._capturable else []

    def _set_gradients(self, gradients: list[Any]) -> None:
        for weight, gradient in zip(
            self._capturable.weights() if self._capturable else [], gradients
        ):
            if weight.grad is not gradient:
                weight.grad = gradient
