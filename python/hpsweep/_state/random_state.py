"""Gets and sets the state of a random generator of Python, NumPy or PyTorch."""

from __future__ import annotations

import importlib
import random
import sys
from typing import Any

# The modules that have a global generator.
MODULES = ("random", "numpy.random", "torch", "torch.cuda")
_KINDS = (
    ("numpy.random", "Generator"),
    ("numpy.random", "RandomState"),
    ("torch", "Generator"),
)


def is_generator(thing: Any) -> bool:
    """It goes by the type, since isinstance would wake a lazy proxy."""
    kinds = (getattr(sys.modules.get(module), name, ()) for module, name in _KINDS)
    return issubclass(type(thing), (random.Random, *kinds))


def global_generator(name: str) -> Any:
    """Nothing for that of a GPU that the trial does not have."""
    module = importlib.import_module(name)
    if name == "torch.cuda":
        device = module.current_device() if module.is_available() else None  # That starts CUDA.
        return None if device is None else module.default_generators[device]
    if name == "torch":
        return module.default_generator
    return module.random.__self__ if name == "random" else module.mtrand._rand


def global_generators() -> dict[str, Any]:
    """Those that the process may have drawn from, by module."""
    names = [name for name in MODULES if name in sys.modules]
    return {
        name: global_generator(name)
        for name in names
        if name != "torch.cuda" or sys.modules[name].is_initialized()
    }


def generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    if hasattr(generator, "initial_seed"):
        return generator.get_state()
    return generator.get_state(legacy=False)


def _plain_state(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _plain_state(value) for key, value in state.items()}
    if hasattr(state, "numel"):
        return bytes(state.tolist()).hex()
    return state.tolist() if hasattr(state, "tolist") else state


def plain_state(generator: Any) -> Any:
    """In types that JSON takes, and torch.load with weights_only."""
    return _plain_state(generator_state(generator))


def set_generator_state(generator: Any, state: Any) -> None:
    """It takes the result of either function."""
    if isinstance(generator, random.Random):
        is_plain = isinstance(state, list)
        generator.setstate((state[0], tuple(state[1]), state[2]) if is_plain else state)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    elif isinstance(state, str):
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))
    else:
        generator.set_state(state)


def reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif hasattr(generator, "initial_seed"):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)
