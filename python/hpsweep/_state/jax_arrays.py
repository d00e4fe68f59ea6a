"""Stores JAX's arrays. Of one that is sharded over ranks, each rank stores its own boxes."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from .arrays import Node, bytes_of, is_instance, refuse, unpack_ndarray
from .pieces import Box, Piece, Reader, Shard, Writer, as_stored


def spans_ranks(value: Any) -> bool:
    return is_instance(value, "jax", "Array") and not value.is_fully_addressable


def _box(index: Any, whole: Any) -> Box:
    spans = [range(length)[part] for part, length in zip(index, whole)]
    return Box(tuple(span.start for span in spans), tuple(map(len, spans)))


def _piece(array: Any, shard: Shard | None = None) -> Piece:
    fetch = sys.modules["jax"].device_get
    piece = Piece(array.dtype.name, array.shape, lambda: bytes_of(fetch(array)), shard)
    return as_stored(piece, array.dtype.itemsize)


def pack_jax_array(array: Any, path: str, write: Writer) -> Node:
    jax = sys.modules["jax"]
    if array.is_deleted():
        refuse(path, "an array that was donated to a jitted function", "give the array it returned")
    node: Node = {"kind": "jax", "path": path}
    if spans_ranks(array) and hasattr(array.sharding, "spec"):
        node["spec"] = list(array.sharding.spec)
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        node["key"] = str(jax.random.key_impl(array))
        array = jax.random.key_data(array)
    if array.is_fully_addressable or array.is_fully_replicated:
        write(path, _piece(array))
    else:
        for it in array.addressable_shards:
            if it.replica_id == 0 and it.data.size:
                write(path, _piece(it.data, Shard(array.shape, _box(it.index, array.shape).start)))
    return {**node, "dtype": array.dtype.name, "shape": list(array.shape), "weak": array.weak_type}


def _sharding(node: Node, like: Any, mesh: Any) -> Any:
    """None unless the array is to span ranks. A jitted step may have sharded it unlike `like`."""
    jax = sys.modules["jax"]
    if spans_ranks(like):
        mesh = getattr(like.sharding, "mesh", None)
    if mesh is None or "spec" not in node:
        return like.sharding if spans_ranks(like) else None
    axes = (tuple(it) if isinstance(it, list) else it for it in node["spec"])
    return jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))


def unpack_jax_array(node: Node, read: Reader, like: Any = None, mesh: Any = None) -> Any:
    """It is placed as `like` is. `mesh` is for a sharded array that the code has yet to make."""
    try:
        jax = importlib.import_module("jax")
    except ImportError:
        return unpack_ndarray(node, read)
    whole, sharding = tuple(node["shape"]), _sharding(node, like, mesh)
    if sharding is None:
        array = jax.numpy.asarray(unpack_ndarray(node, read))
    else:
        array = jax.make_array_from_callback(
            whole, sharding, lambda index: unpack_ndarray(node, read, _box(index, whole))
        )
    if node["weak"]:  # It must go on yielding to the type of the other operand.
        array = jax.numpy.full(whole, array.dtype.type(0).item()).at[...].set(array)
    if "key" in node:
        array = jax.random.wrap_key_data(array, impl=node["key"])
    is_placed = isinstance(like, jax.Array) and like.committed and like.shape == array.shape
    return jax.device_put(array, like.sharding) if is_placed and sharding is None else array
