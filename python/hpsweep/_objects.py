"""The objects that Trial.epochs saves and restores."""

from __future__ import annotations

import sys
from typing import Any

from ._link import Link
from ._retune import options_of, retuned
from ._state import STRUCTURE, Packer, read_structure, unpack, write_structure


def _unwrapped(thing: Any) -> Any:
    """The model inside DistributedDataParallel and torch.compile, whose keys have no prefix."""
    torch = sys.modules.get("torch")
    while torch and isinstance(thing, torch.nn.Module):
        if isinstance(thing, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)):
            thing = thing.module
        elif hasattr(thing, "_orig_mod"):
            thing = thing._orig_mod
        else:
            break
    return thing


class Objects:
    def __init__(self, given: dict[str, Any]) -> None:
        self._objects = {k: _unwrapped(thing) for k, thing in given.items() if thing is not None}
        for name, thing in self._objects.items():
            if name in (STRUCTURE, "random") or "/" in name:
                raise ValueError(f"a checkpoint cannot have an object named {name}; rename it")
            if not (hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")):
                raise TypeError(
                    f"epochs() was given a {type(thing).__name__} as {name}; it takes objects with "
                    "state_dict() and load_state_dict()"
                )
            Packer(None).pack(thing.state_dict(), name)  # Refuses it now, not hours later.
        self._options = {name: options_of(thing) for name, thing in self._objects.items()}

    def __bool__(self) -> bool:
        return bool(self._objects)

    def save(self, link: Link) -> None:
        packer = Packer(link.write_array)
        states = {
            name: packer.pack(thing.state_dict(), name) for name, thing in self._objects.items()
        }
        if torch := sys.modules.get("torch"):
            packer.pack(torch.get_rng_state(), "random/torch")
        write_structure({"states": states, "options": self._options}, link.write_array)

    def load(self, link: Link) -> None:
        structure = read_structure(link.read_array)
        for name, thing in self._objects.items():
            if name not in structure["states"]:
                raise ValueError(
                    f"the checkpoint has no {name}; undo the change to the code, or use --fresh"
                )
            state = unpack(structure["states"][name], link.read_array)
            thing.load_state_dict(retuned(state, structure["options"][name], self._options[name]))
