"""Stores a DTensor or a ShardedTensor as the boxes that this rank holds. Nothing is collective."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any, NamedTuple

from .arrays import Node, is_instance, refuse
from .cuts import Cut, Region, share_of
from .pieces import Box, Reader, Shape, Shard, Writer, as_stored
from .tensors import is_dense, piece_of_tensor, read_into, read_tensor, role_of, torch_name

_DTENSOR = "torch.distributed.tensor"
_SHARDED_TENSOR = "torch.distributed._shard.sharded_tensor"
# The method that reduces two terms of a Partial, and the term that leaves the result alone. Where
# there is none, the result itself does.
_REDUCTIONS = {
    "sum": ("add", 0),
    "avg": ("add", None),
    "product": ("mul", 1),
    "max": ("maximum", None),
    "min": ("minimum", None),
}


class Layout(NamedTuple):
    """How a DTensor is spread over the ranks."""

    mesh: Any
    placements: tuple[Any, ...]


def is_dtensor(value: Any) -> bool:
    return is_instance(value, _DTENSOR, "DTensor")


def is_sharded_tensor(value: Any) -> bool:
    return is_instance(value, _SHARDED_TENSOR, "ShardedTensor")


def layout_of(value: Any) -> Layout | None:
    return Layout(value.device_mesh, tuple(value.placements)) if is_dtensor(value) else None


def local_of(tensor: Any) -> Any:
    """The part of a DTensor that is in this rank's memory. Any other tensor is its own."""
    local = tensor._local_tensor if is_dtensor(tensor) else tensor
    return local.wait() if type(local).__name__ == "AsyncCollectiveTensor" else local


def memory_id(value: Any) -> Any:
    """The same for a tensor and its detach(). None unless this rank's part of it is dense."""
    if not is_dense(local := local_of(value)):
        return None
    return local.untyped_storage()._cdata, local.storage_offset(), local.shape, local.stride()


def _share(layout: Layout, whole: Shape) -> tuple[Shape, list[Region]]:
    coordinate = layout.mesh.get_coordinate()
    if coordinate is None:  # The mesh leaves this rank out.
        return (0,), []
    cuts = [
        Cut(it.dim % len(whole), chunks, mine, int(getattr(it, "split_factor", 1)))
        for it, chunks, mine in zip(layout.placements, layout.mesh.shape, coordinate)
        if hasattr(it, "dim")
    ]
    return share_of(whole, cuts)


def _terms(layout: Layout) -> tuple[list[list[Any]], Shape]:
    """The reduction and the count of each Partial placement, and which terms are this rank's."""
    dims = [dim for dim, it in enumerate(layout.placements) if it.is_partial()]
    coordinate = layout.mesh.get_coordinate() or [0] * layout.mesh.ndim
    terms = [[layout.placements[dim].reduce_op, layout.mesh.shape[dim]] for dim in dims]
    return terms, tuple(coordinate[dim] for dim in dims)


def _view(local: Any, region: Region) -> Any:
    spans = zip(region.local_start, region.box.shape)
    return local.detach()[tuple(slice(start, start + length) for start, length in spans)]


def _boxes_of(tensor: Any, path: str) -> list[tuple[Box, Any]]:
    """Each with the tensor that holds it."""
    if is_sharded_tensor(tensor):
        shards = [(it.metadata.shard_offsets, it.tensor) for it in tensor.local_shards()]
        return [(Box(tuple(at), tuple(it.shape)), it) for at, it in shards if it.numel()]
    local, layout = local_of(tensor), Layout(tensor.device_mesh, tensor.placements)
    for it in layout.placements:
        is_known = type(it).__name__ == "Partial" and it.reduce_op in _REDUCTIONS
        if not (is_known or it.is_replicate() or hasattr(it, "dim")):
            refuse(path, f"a DTensor that is placed as {it}", "redistribute it first")
    if not is_dense(local):
        what = "meta tensors" if local.is_meta else f"a {type(local).__name__}"
        refuse(path, f"a DTensor of {what}", "give one whose shards are ordinary dense tensors")
    shape, regions = _share(layout, tuple(tensor.shape))
    if shape != local.shape and (regions or local.numel()):
        what = f"a DTensor whose shard has the shape {tuple(local.shape)} and not {shape}"
        refuse(path, what, "cut it as torch.chunk does, or give its to_local()")
    return [(region.box, _view(local, region)) for region in regions]


def pack_sharded(tensor: Any, path: str, write: Writer) -> Node:
    """The node is the same on all ranks, and reads as that of a whole tensor."""
    whole, layout = tuple(tensor.shape), layout_of(tensor)
    terms, mine = _terms(layout) if layout else ([], ())
    # The terms of a Partial lie along further axes, since only a collective could reduce them.
    stacked = (*(count for _, count in terms), *whole)
    for box, part in _boxes_of(tensor, path):
        piece = piece_of_tensor(part)._replace(
            shape=(1,) * len(mine) + box.shape, shard=Shard(stacked, mine + box.start)
        )
        write(path, as_stored(piece, part.element_size()))
    node = {"kind": "tensor", "path": path, "dtype": torch_name(tensor.dtype), "shape": list(whole)}
    if layout:
        node.update(role_of(tensor), device=local_of(tensor).device.type)
    return {**node, "terms": terms} if terms else node


def _read_terms(node: Node, read: Reader, box: Box, which: Shape) -> Any:
    stacked = Box(which + box.start, (1,) * len(which) + box.shape)
    return read_tensor(node, read, stacked).reshape(box.shape)


def read_reduced(node: Node, read: Reader, box: Box | None = None, which: Shape = ()) -> Any:
    """The value that a tensor's terms add up to. They are read one at a time."""
    box, terms = box or Box((0,) * len(node["shape"]), tuple(node["shape"])), node.get("terms", ())
    if len(which) == len(terms):
        return _read_terms(node, read, box, which)
    reduction, count = terms[len(which)]
    parts = (read_reduced(node, read, box, (*which, index)) for index in range(count))
    total = functools.reduce(getattr(sys.modules["torch"], _REDUCTIONS[reduction][0]), parts)
    return total / count if reduction == "avg" else total


def fill_sharded(tensor: Any, node: Node, read: Reader) -> None:
    """Reads this rank's boxes, however the stored tensor was cut."""
    layout = layout_of(tensor)
    terms, mine = _terms(layout) if layout else ([], ())
    neutral = [_REDUCTIONS[it[0]][1] for it, index in zip(terms, mine) if index]
    for box, part in _boxes_of(tensor, node["path"]):
        if not terms and "terms" not in node:
            read_into(part, node, read, box)
        elif terms == node.get("terms"):
            part.copy_(_read_terms(node, read, box, mine))
        elif found := [it for it in neutral if it is not None]:
            part.fill_(found[0])
        else:
            part.copy_(read_reduced(node, read, box))


def new_dtensor(node: Node, read: Reader, layout: Layout, device: Any) -> Any:
    torch, whole = sys.modules["torch"], tuple(node["shape"])
    local = torch.empty(
        _share(layout, whole)[0], dtype=getattr(torch, node["dtype"]), device=device
    )
    # DTensor.from_local would move a shard that is offloaded to the CPU back to the mesh's device.
    specs = sys.modules[f"{_DTENSOR}._dtensor_spec"]
    strides = tuple(math.prod(max(n, 1) for n in whole[axis + 1 :]) for axis in range(len(whole)))
    meta = specs.TensorMeta(torch.Size(whole), strides, local.dtype)
    spec = specs.DTensorSpec(layout.mesh, layout.placements, meta)
    tensor = sys.modules[_DTENSOR].DTensor(local, spec, requires_grad=False)
    fill_sharded(tensor, node, read)
    return tensor


def describe_placements(layout: Layout) -> Node:
    def describe(it: Any) -> list[Any]:
        if hasattr(it, "dim"):
            return ["shard", it.dim, int(getattr(it, "split_factor", 0))]
        return ["partial", it.reduce_op] if it.is_partial() else ["replicate"]

    return {"placements": list(map(describe, layout.placements)), "sizes": list(layout.mesh.shape)}


def layout_on(mesh: Any, described: Node) -> Layout:
    """The mesh may have other sizes than the one that was described."""
    kinds, placements = sys.modules[f"{_DTENSOR}.placement_types"], described["placements"]

    def make(dim: int, kind: str, argument: Any = None, strides: int = 0) -> Any:
        if kind != "shard":
            return kinds.Partial(argument) if kind == "partial" else kinds.Replicate()
        if strides and list(mesh.shape) != described["sizes"]:
            later = list(zip(placements, mesh.shape))[dim + 1 :]
            strides = math.prod(size for it, size in later if it[:2] == ["shard", argument])
        return (
            kinds._StridedShard(argument, split_factor=strides)
            if strides
            else kinds.Shard(argument)
        )

    return Layout(mesh, tuple(make(dim, *it) for dim, it in enumerate(placements)))
