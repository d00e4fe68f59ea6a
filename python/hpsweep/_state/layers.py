"""What training has changed about a module's layers, beside the values in its state dict."""

from __future__ import annotations

import functools
import sys
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

from .arrays import is_instance
from .modules import layers_of, loose_buffers, unwrapped
from .notes import Note, Noted
from .sharded import is_dtensor, memory_id
from .tensors import is_dense, piece_of_tensor
from .trees import SCALARS, fill

# A larger tensor is taken to be unchanged if PyTorch has counted no write to it.
_MOST_COMPARED_BYTES = 1 << 20
# Their attributes are bookkeeping, which a new process has to do for itself.
_WRAPPERS = ("torch.distributed", "torch._dynamo", "torch.jit", "torch.nn.parallel")


@functools.cache
def _base_fields() -> frozenset[str]:
    return frozenset(vars(sys.modules["torch"].nn.Module()))


def _is_derived(value: Any) -> bool:
    """Each step makes it anew: it is part of a graph, or views weights that FSDP has freed."""
    if not is_dense(value):
        return False
    return bool(value.requires_grad or (value.numel() and not value.untyped_storage().nbytes()))


def _is_scalar(value: Any) -> bool:
    return type(value) in SCALARS or is_instance(value, "numpy", "number")


def _is_storable(value: Any) -> bool:
    if type(value) is tuple:  # As an LSTM's state is.
        return all(_is_storable(it) and not _is_derived(it) for it in value)
    return _is_scalar(value) or memory_id(value) is not None


def _fields(layer: Any) -> dict[str, Any]:
    """Its attributes, and the buffers that its state dict leaves out."""
    fields = {"training": layer.training}
    kinds = (
        kind for kind in type(layer).__mro__[:-1] if kind is not sys.modules["torch"].nn.Module
    )
    if not all(kind.__module__.startswith(_WRAPPERS) for kind in kinds):
        fields.update((k, it) for k, it in vars(layer).items() if k not in _base_fields())
        fields.update((k, layer._buffers.get(k)) for k in sorted(layer._non_persistent_buffers_set))
    return {name: value for name, value in fields.items() if not _is_derived(value)}


def _contents(value: Any) -> Any:
    if not is_dense(value):
        return None
    if value.numel() * value.element_size() > _MOST_COMPARED_BYTES:
        return id(value), value.is_inference() or value._version
    return value.dtype, value.shape, zlib.crc32(piece_of_tensor(value).data())


def _types(layer: Any) -> dict[str, tuple[Any, tuple[int, ...]]]:
    tensors = (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False))
    skipped = layer._non_persistent_buffers_set
    is_wrapper = type(layer).__module__.startswith(_WRAPPERS) or hasattr(layer, "_flat_param")
    return {
        name: (it.dtype, tuple(it.shape))
        for name, it in tensors
        if is_dense(it) and name not in skipped and not is_wrapper
    }


def _length(layer: Any) -> int | None:
    is_list = any(is_instance(layer, "torch.nn", it) for it in ("Sequential", "ModuleList"))
    return len(layer) if is_list else None


class _Layer:
    """One layer as it was when epochs() was called."""

    def __init__(self, layer: Any) -> None:
        self._fields = {k: (it, _contents(it)) for k, it in _fields(layer).items()}
        self._types = _types(layer)
        # A lazy layer is about to take another class.
        self._kind = getattr(layer, "cls_to_become", None) or type(layer)
        self._layer, self._length = weakref.ref(layer), _length(layer)

    def is_replaced_by(self, layer: Any) -> bool:
        """By another kind, or by a container of another length. A wrapper hides the kind."""
        if type(layer).__module__.startswith(_WRAPPERS):
            return False
        is_alike = layer is self._layer() or isinstance(layer, self._kind)
        return not is_alike or _length(layer) != self._length

    def _has_changed(self, name: str, value: Any) -> bool:
        if name not in self._fields or is_dtensor(value):  # Another rank's shard may have.
            return True
        first, contents = self._fields[name]
        if _is_scalar(value):
            return type(value) is not type(first) or value != first
        return _contents(value) != contents if is_dense(value) else value is not first

    def changes(self, layer: Any, loose: set[Any]) -> dict[str, Any]:
        changed = {k: it for k, it in _fields(layer).items() if self._has_changed(k, it)}
        if not all(map(_is_storable, changed.values())):
            # The layer has built something that cannot be stored, and its flags may say so.
            changed = {k: it for k, it in changed.items() if k == "training" or k in layer._buffers}
        found: dict[str, Any] = {}
        for name, value in changed.items():
            is_first = memory_id(value) and value is self._fields.get(name, (None,))[0]
            is_loose = name not in layer._buffers or memory_id(value) in loose
            noted = Noted(value, Note(is_loose=is_loose))
            how = "filled" if is_first else "registered" if name in layer._buffers else "assigned"
            found.setdefault(how, {})[name] = noted
        if types := {k: it for k, it in _types(layer).items() if self._types.get(k, it) != it}:
            found["types"] = types
        return found


class Layers:
    """Only what has changed is stored, so that a value which PBT has mutated stays in force."""

    def __init__(self, module: Any) -> None:
        self._first = {name: _Layer(layer) for name, layer in layers_of(module).items()}

    def replaced(self, module: Any) -> Iterator[str]:
        """The names of those that a resume would build differently."""
        for name, layer in layers_of(module).items():
            if name in self._first and self._first[name].is_replaced_by(layer):
                yield name

    def changes(self, module: Any) -> dict[str, Any]:
        loose, layers = loose_buffers(module), layers_of(module)
        both = (name for name in layers if name in self._first)
        return {k: found for k in both if (found := self._first[k].changes(layers[k], loose))}


def restore_layers(module: Any, changes: dict[str, Any]) -> None:
    """Call it before the module loads its state dict."""
    for name, layer in layers_of(module).items():
        found = changes.get(name, {})
        for field, value in found.get("assigned", {}).items():
            setattr(layer, field, value)
        for field, value in found.get("registered", {}).items():
            layer.register_buffer(field, value, persistent=False)
        for field, value in found.get("filled", {}).items():
            setattr(layer, field, fill(getattr(layer, field), value))
        for field, (dtype, shape) in found.get("types", {}).items():
            tensor = getattr(layer, field)
            tensor.data = tensor.new_empty(shape, dtype=dtype)
    module.training = unwrapped(module).training
