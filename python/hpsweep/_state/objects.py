"""Saves and restores the objects of Trial.epochs."""

from __future__ import annotations

import contextlib
import json
import re
import sys
import zlib
from types import FrameType
from typing import Any

from .arrays import is_instance
from .given import Given
from .implicit import Implicit, optimizers_in, weights_in
from .notes import Note, Noted
from .optimizers import loading_exactly
from .packing import STRUCTURE, Beginning, Packer, read_structure, write_structure
from .pieces import Piece, Reader, Writer
from .placing import Layouts, leads_to_mesh
from .retune import follow_cycles, options_of, retuned
from .stateful import is_stateful, load_state, state_of
from .trees import fill, keys_of, members_of, replaced, walk
from .unpacking import Unpacker

_IMPLICIT = "implicit state"
_SETUP, _VALUES = f"{_IMPLICIT}/setup", f"{_IMPLICIT}/values"
# Where optax.inject_hyperparams keeps a learning rate: in the state, and not in the optimizer.
_OPTAX_OPTION = re.compile(r"/hyperparams/[^/]+$")


class Objects:
    """A state_dict() may be collective. The constructor, `check`, `save` and `load` call each one
    once, in the order of the objects, so all ranks have to call those alike."""

    def __init__(self, given: dict[str, Any], frame: FrameType | None = None) -> None:
        """`frame` is calling epochs(). Its variables are followed."""
        self._given = Given(given, frame)
        members = self._given.members()
        self._ids = {path: id(thing) for path, thing in members.items()}
        self._options = {path: options_of(it) for path, it in members.items() if is_stateful(it)}
        packer = Packer()
        self._pack(packer)  # Refuses it now, not hours later.
        # Only now, since state_dict() has made FSDP put its shards in place of whole parameters.
        self._implicit = Implicit(self._given.things())
        self._pack_implicit(packer)
        self._beginning = Beginning(packer.pytree_classes, self._layouts(packer))
        self._optax_options = {
            path: value.tolist()
            for path, value in packer.values.items()
            if _OPTAX_OPTION.search(path) and is_instance(value, "jax", "Array")
        }
        self.size_in_bytes, self.shard_bytes = packer.size_in_bytes, packer.shard_bytes
        self._made_earlier: list[str] | None = None  # In the loop of the run that it has loaded.
        self._has_said: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._given.objects)

    def _layouts(self, packer: Packer) -> Layouts:
        if "torch.distributed.tensor" not in sys.modules:
            return Layouts(packer.values)
        named = sorted(self._given.variables.read().items())
        variables = {f"variable {name}": it for name, it in named if leads_to_mesh(it)}
        return Layouts({**packer.values, **weights_in(self._given.things()), **variables})

    def _state(self, thing: Any, path: str) -> Any:
        if is_stateful(thing):
            self._given.admit(thing, path)
            return state_of(thing, path)
        members = {key: self._state(it, where) for key, it, where in members_of(thing, path)}
        return replaced(thing, members)

    def _pack(self, packer: Packer) -> dict[str, Any]:
        return {k: packer.pack(self._state(it, k), k) for k, it in self._given.objects.items()}

    def _pack_implicit(self, packer: Packer) -> dict[str, Any]:
        if not self._implicit:
            return {}
        things = self._given.things()
        if not self._given.obstacles:  # One change often makes several.
            self._given.obstacles.update(dict.fromkeys(self._implicit.obstacles(things)))
        values = self._implicit.values(things, packer.values.values())
        return {
            "setup": packer.pack(self._implicit.setup(things), _SETUP, stored=False),
            "values": packer.pack(values, _VALUES),
            "made_in_loop": self._given.made_in_loop(),
        }

    def follow(self) -> None:
        """Call it where an epoch ends. It refuses a rebinding that it cannot follow."""
        self._implicit.watch(self._given.follow())

    def new_warnings(self) -> list[str]:
        """Call it after an epoch. A trial that is never interrupted is still right, and goes on."""
        found = [f"the trial could not resume, since {it}" for it in self._given.obstacles]
        found += (
            f"the loop made {name} in an earlier run, and has not made it again since the resume; "
            "make it before epochs() is called"
            for name in self._made_earlier or ()
            if name not in self._given.made_in_loop()
        )
        new = [text for text in found if text not in self._has_said]
        self._has_said.update(new)
        return new

    def check(self) -> None:
        """After a run's first epoch: refuses what training has added, if it must."""
        packer = Packer(None, self._beginning)
        self._pack(packer)
        self._pack_implicit(packer)
        self.size_in_bytes, self.shard_bytes = packer.size_in_bytes, packer.shard_bytes
        if self._made_earlier is None and (obstacles := list(self._given.obstacles)):
            raise TypeError(f"the trial could not resume, since {obstacles[0]}")

    def checksums(self) -> dict[str, int]:
        """Of each dict or list that holds arrays of its own."""
        sums: dict[str, int] = {}

        def add(path: str, piece: Piece) -> None:
            name = path.partition("/")[0]
            sums[name] = zlib.crc32(piece.data(), sums.get(name, 0))

        for name, thing in self._given.objects.items():
            if any(is_stateful(it) for _, it in walk(thing, name)):
                continue
            packer = Packer(add)
            node = packer.pack(thing, name)
            total = zlib.crc32(json.dumps(node).encode(), sums.pop(name, 0))
            if any(hasattr(value, "shape") for value in packer.values.values()):
                sums[name] = total
        return sums

    def save(self, write: Writer) -> None:
        self.follow()  # A break may have ended the epoch.
        packer, members = Packer(write, self._beginning), self._given.members()
        states = self._pack(packer)
        if implicit := self._pack_implicit(packer):
            # It may differ for no reason that matters, as where rank 0 alone has called eval().
            text = json.dumps(implicit).encode()
            packer.pack(Noted(text, Note(is_loose=True)), f"{_IMPLICIT}/{STRUCTURE}")
        structure = {
            "states": {name: states.pop(name) for name in self._given.passed},
            "followed": states,
            "has_implicit": bool(implicit),
            "obstacles": list(self._given.obstacles),
            "options": {**self._options, **self._optax_options},
            # The code may hold other names for what it has changed in place, and never replaced.
            "in_place": [path for path, it in members.items() if self._ids.get(path) == id(it)],
        }
        if torch := sys.modules.get("torch"):
            packer.pack(Noted(torch.get_rng_state(), Note(is_loose=True)), "random/torch")
        write_structure(structure, write)

    def load(self, read: Reader) -> None:
        structure = read_structure(read)
        if obstacles := structure.get("obstacles"):
            raise ValueError(f"the trial cannot resume, since {obstacles[0]}")
        for name in self._given.passed:
            if name not in structure["states"]:
                raise ValueError(
                    f"the checkpoint has no {name}; undo the change to the code, or use --fresh"
                )
        has_implicit = self._implicit and structure.get("has_implicit")
        implicit = read_structure(read, f"{_IMPLICIT}/{STRUCTURE}") if has_implicit else {}
        self._made_earlier, setup = implicit.get("made_in_loop", []), {}
        layouts, things = self._beginning.layouts, self._given.things()
        if implicit:
            current = Packer()
            current.pack(self._implicit.setup(things), _SETUP)
            setup = Unpacker(read, current, layouts).unpack(implicit["setup"], _SETUP)
            self._implicit.restore_setup(things, setup)

        current, options = Packer(), structure["options"]
        self._pack(current)
        self._pack_implicit(current)
        mutated = [k for k, value in self._optax_options.items() if options.get(k, value) != value]
        unpacker = Unpacker(read, current, layouts, mutated)
        nodes = {**structure["states"], **structure.get("followed", {})}
        in_place = {*structure.get("in_place", ()), *nodes}

        def restore(thing: Any, state: Any, path: str) -> Any:
            if is_stateful(thing):
                old, new = options.get(path), self._options[path]
                old, new = self._implicit.options(path, setup, state, old, new)
                load_state(thing, retuned(state, old, new))
                return thing
            members = (it for it in members_of(thing, path) if it[0] in keys_of(state))
            state = replaced(state, {k: restore(it, state[k], where) for k, it, where in members})
            return fill(thing, state) if path in in_place else state

        with contextlib.ExitStack() as stack:
            for optimizer in set(optimizers_in(things).values()) if implicit else ():
                stack.enter_context(loading_exactly(optimizer))
            for name, thing in self._given.objects.items():
                if name in nodes:
                    restore(thing, unpacker.unpack(nodes[name], name), name)
        if implicit:
            values = unpacker.unpack(implicit["values"], _VALUES)
            self._implicit.restore_values(self._given.things(), values)
        if any(options.get(path) != new for path, new in self._options.items()):
            follow_cycles(self._given.members().values())
