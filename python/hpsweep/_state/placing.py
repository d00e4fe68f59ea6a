"""Brings a tensor back to its device, and to its shards on however many ranks there now are.

No file can hold a mesh. So a tensor follows its *model* in the state as the code has just made it:
its parameter, or else the tensor at the same path. The node of a tensor that is sharded unlike its
model has the placements, and the name under which a resume finds the mesh.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

from . import sharded, tensors
from .arrays import Node, is_instance, refuse
from .notes import Note
from .pieces import Reader, Writer
from .sharded import Layout, is_dtensor, is_sharded_tensor, layout_of, local_of


def _has_shape(value: Any, shape: Any) -> bool:
    is_tensor = tensors.is_dense(value) or is_dtensor(value) or is_sharded_tensor(value)
    return is_tensor and list(value.shape) == list(shape)


def _submesh(mesh: Any, dims: Any) -> Any:
    """None if it has no such slice."""
    if mesh is None or not dims:
        return mesh
    with contextlib.suppress(KeyError, RuntimeError):
        return mesh[tuple(dims)]
    return None


def leads_to_mesh(value: Any) -> bool:
    """By its type, since isinstance would wake a lazy proxy."""
    return issubclass(type(value), sys.modules["torch.distributed.tensor"].DTensor) or issubclass(
        type(value), sys.modules["torch.distributed.device_mesh"].DeviceMesh
    )


class Layouts:
    """How the state is sharded as the code has just made it. It keeps no tensor alive."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        """`values` are tensors, meshes and anything else, by names that a resume has too."""
        self._by_path = {k: layout for k, it in values.items() if (layout := layout_of(it))}
        self._sharded_tensors = {path for path, it in values.items() if is_sharded_tensor(it)}
        self._meshes = {path: layout.mesh for path, layout in self._by_path.items()}
        for name, value in values.items():
            if is_instance(value, "torch.distributed.device_mesh", "DeviceMesh"):
                self._meshes[name] = value

    def describe(self, tensor: Any, path: str, note: Note) -> Node:
        """What the node of a dense or sharded tensor needs, to be sharded like this again."""
        if is_sharded_tensor(tensor):
            if path not in self._sharded_tensors:
                remedy = "have it in the state when epochs() is called, or use a DTensor"
                refuse(path, "a ShardedTensor that a resume would not have", remedy)
            return {}
        layout, follows_parameter = layout_of(tensor), _has_shape(note.parameter, tensor.shape)
        model = layout_of(note.parameter) if follows_parameter else self._by_path.get(path)
        if layout == model or note.is_live:
            return {}
        if layout is None:
            return {"sharding": None}
        return {
            "sharding": {**self._find(layout.mesh, path), **sharded.describe_placements(layout)}
        }

    def _find(self, wanted: Any, path: str) -> Node:
        for dims in (None, wanted.mesh_dim_names):
            for name, mesh in self._meshes.items():
                if _submesh(mesh, dims) == wanted:
                    return {"mesh": name, "dims": dims}
        remedy = "make its mesh before epochs() is called, and keep that in a variable"
        refuse(path, "a DTensor on a mesh that a resume would not have", remedy)

    def layout_for(self, node: Node, model: Any) -> Layout | None:
        if "sharding" not in node:
            return layout_of(model)
        described = node["sharding"]
        mesh = described and _submesh(self._meshes.get(described["mesh"]), described["dims"])
        if mesh is None:  # As on one rank, where the code may shard nothing.
            return None
        if mesh.ndim == len(described["placements"]):
            return sharded.layout_on(mesh, described)
        return Layout(mesh, (sys.modules["torch.distributed.tensor"].Replicate(),) * mesh.ndim)


def pack_placed(tensor: Any, path: str, write: Writer, note: Note, first: Layouts | None) -> Node:
    """`first` has the layouts from when epochs() was called."""
    if is_dtensor(tensor) or is_sharded_tensor(tensor):
        node = sharded.pack_sharded(tensor, path, write)
    else:
        node = tensors.pack_tensor(tensor, path, write)
    if node["kind"] != "tensor":
        return node
    parameter = note.parameter
    if (
        parameter is not None
        and tensor.dim()
        and local_of(tensor).device == local_of(parameter).device
    ):
        node["device"] = None  # It goes where the parameter goes.
    return {**node, **first.describe(tensor, path, note)} if first else node


def _device_for(node: Node, like: Any, note: Note) -> Any:
    """Of several GPUs, it is the one that the parameter or `like` is on."""
    device = node.get("device")
    if note.parameter is not None:
        return "cpu" if node.get("device", "cpu") == "cpu" else local_of(note.parameter).device
    if is_instance(like, "torch", "Tensor") and not is_sharded_tensor(like):
        return local_of(like).device if device in (None, local_of(like).device.type) else device
    return device or "cpu"


def _fills(node: Node, like: Any, note: Note) -> bool:
    if node["kind"] != "tensor" or not _has_shape(like, node.get("shape", ())):
        return False
    if is_sharded_tensor(like):
        return True
    is_alike = tensors.torch_name(like.dtype) == node["dtype"] and 0 not in local_of(like).stride()
    return note.is_live and is_alike and (is_dtensor(like) or "terms" not in node)


def unpack_placed(
    node: Node, read: Reader, like: Any, note: Note, now: Layouts, on_device: bool
) -> Any:
    """`like` is the value that the code has at the same path. Unless `on_device`, a tensor that is
    not sharded stays on the CPU."""
    if node["kind"] == "lazy":
        return tensors.unpack_lazy(node)
    if _fills(node, like, note):
        if tensors.is_dense(like):
            tensors.read_into(like, node, read)
        else:
            sharded.fill_sharded(like, node, read)
        return like
    device = _device_for(node, like, note)
    if node["kind"] == "tensor" and "dense" not in node:
        model = note.parameter if _has_shape(note.parameter, node["shape"]) else like
        if layout := now.layout_for(node, model):
            return tensors.in_role(sharded.new_dtensor(node, read, layout, device), node)
    whole = sharded.read_reduced if "terms" in node else tensors.unpack_tensor
    tensor = whole(node, read)
    return tensors.in_role(tensor.to(device) if on_device and not note.is_moved else tensor, node)
