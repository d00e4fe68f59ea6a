"""Stores the arrays of PyTorch, NumPy and JAX, each as plain arrays and a JSON node."""

from __future__ import annotations

import ctypes
import importlib
import sys
from typing import Any, Callable, NamedTuple, NoReturn

# The launcher's names for them, with their sizes.
DTYPES = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4,
    "int64": 8, "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
}  # fmt: skip

LARGE_ARRAY_BYTES = 1 << 18


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


Writer = Callable[[str, Array], None]
Reader = Callable[[str], Array]
Node = dict[str, Any]

_COMPRESSED_ROWS = ("crow_indices", "col_indices", "values")
_COMPRESSED_COLUMNS = ("ccol_indices", "row_indices", "values")
_SPARSE_PARTS = {
    "sparse_coo": ("_indices", "_values"),
    "sparse_csr": _COMPRESSED_ROWS,
    "sparse_bsr": _COMPRESSED_ROWS,
    "sparse_csc": _COMPRESSED_COLUMNS,
    "sparse_bsc": _COMPRESSED_COLUMNS,
}


def refuse(path: str, what: str, remedy: str) -> NoReturn:
    raise TypeError(f"hpsweep cannot checkpoint {path}, {what}; {remedy}")


def is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing, since a library that was never imported has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def array_of_bytes(data: bytes | bytearray | memoryview) -> Array:
    return Array("uint8", (memoryview(data).nbytes,), memoryview(data))


def _torch_name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def _dense(
    dtype: str, shape: Any, data: Callable[[], Any], path: str, write: Writer | None
) -> Node:
    if write:
        raw = memoryview(data())
        # HDF5 is given any other type as its bytes.
        write(path, Array(dtype, tuple(shape), raw) if dtype in DTYPES else array_of_bytes(raw))
    return {"path": path, "dtype": dtype, "shape": list(shape)}


def size_in_bytes(value: Any) -> int:
    """Of a dense array. Anything else counts as 0."""
    if is_instance(value, "torch", "Tensor"):
        torch = sys.modules["torch"]
        is_dense = not torch.nn.parameter.is_lazy(value) and value.layout == torch.strided
        return int(value.numel() * value.element_size()) if is_dense else 0
    is_array = is_instance(value, "numpy", "ndarray") or is_instance(value, "jax", "Array")
    return int(value.size * getattr(value.dtype, "itemsize", 0)) if is_array else 0


def pack_tensor(tensor: Any, path: str, write: Writer | None) -> Node:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        return {"kind": "lazy", "parameter": isinstance(tensor, torch.nn.Parameter)}
    if tensor.is_nested or tensor.is_mkldnn or tensor.is_meta:
        what = "a nested" if tensor.is_nested else "a meta" if tensor.is_meta else "an MKL-DNN"
        refuse(path, f"{what} tensor", "give ordinary tensors that hold its values")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        remedy = "a sharded or packed model must save its own checkpoints"
        refuse(path, f"a {type(tensor).__name__}", remedy)
    plain = tensor.detach()
    if plain.layout != torch.strided:
        node = _pack_sparse(plain, path, write)
    elif plain.is_quantized:
        node = _pack_quantized(plain, path, write)
    else:
        node = _pack_strided(plain, path, write)
    node["device"] = tensor.device.type
    if isinstance(tensor, torch.nn.Parameter):
        node["parameter"] = True
    if tensor.requires_grad and tensor.is_leaf:
        node["requires_grad"] = True
    return node


def _pack_strided(tensor: Any, path: str, write: Writer | None) -> Node:
    def data() -> Any:
        # Without NumPy, which the trial may lack, and which has no bfloat16.
        host = tensor.cpu().resolve_conj().resolve_neg().contiguous()
        view = (ctypes.c_char * (host.numel() * host.element_size())).from_address(host.data_ptr())
        view.owner = host
        return view

    node = {"kind": "tensor", **_dense(_torch_name(tensor.dtype), tensor.shape, data, path, write)}
    # The memory format, such as channels_last, decides which kernels run, and so the last bits.
    if not tensor.is_contiguous() and 0 not in tensor.stride():
        node["order"] = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))
    return node


def _pack_parts(tensor: Any, methods: tuple[str, ...], path: str, write: Writer | None) -> Any:
    return [
        _pack_strided(getattr(tensor, it)(), f"{path}/{it.strip('_')}", write) for it in methods
    ]


def _pack_sparse(tensor: Any, path: str, write: Writer | None) -> Node:
    layout = _torch_name(tensor.layout)
    return {
        "kind": "sparse",
        "layout": layout,
        "shape": list(tensor.shape),
        "coalesced": tensor.is_sparse and tensor.is_coalesced(),
        "parts": _pack_parts(tensor, _SPARSE_PARTS[layout], path, write),
    }


def _pack_quantized(tensor: Any, path: str, write: Writer | None) -> Node:
    if _torch_name(tensor.dtype) not in ("qint8", "quint8", "qint32"):
        refuse(path, f"a tensor of {tensor.dtype}", "give the tensor that it was quantized from")
    methods: tuple[str, ...] = ("int_repr",)
    if _torch_name(tensor.qscheme()).startswith("per_tensor"):
        arguments = [tensor.q_scale(), tensor.q_zero_point()]
    else:
        methods += ("q_per_channel_scales", "q_per_channel_zero_points")
        arguments = [tensor.q_per_channel_axis()]
    parts = _pack_parts(tensor, methods, path, write)
    return {"kind": "quantized", "parts": parts, "arguments": arguments}


def tensor_of(data: memoryview, dtype: str, shape: Any) -> Any:
    torch = importlib.import_module("torch")
    if not data.nbytes:
        return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    return torch.frombuffer(data, dtype=getattr(torch, dtype)).reshape(shape)


def unpack_tensor(node: Node, read: Reader, like: Any = None, on_device: bool = False) -> Any:
    """On the CPU, unless `on_device`. Of several GPUs, it takes the one that `like` is on."""
    torch = importlib.import_module("torch")
    parts = [unpack_tensor(part, read) for part in node.get("parts", ())]
    if node["kind"] == "lazy":
        lazy = (
            torch.nn.UninitializedParameter if node["parameter"] else torch.nn.UninitializedBuffer
        )
        return lazy()
    if "dense" in node:  # The first release stored a sparse tensor so.
        tensor = unpack_tensor(node["dense"], read).to_sparse()
    elif node.get("layout") == "sparse_coo":
        tensor = torch.sparse_coo_tensor(*parts, node["shape"], check_invariants=False)
        tensor._coalesced_(node["coalesced"])
    elif "layout" in node:
        tensor = torch.sparse_compressed_tensor(
            *parts, node["shape"], layout=getattr(torch, node["layout"]), check_invariants=False
        )
    elif node["kind"] == "quantized" and len(parts) == 1:
        tensor = torch._make_per_tensor_quantized_tensor(*parts, *node["arguments"])
    elif node["kind"] == "quantized":
        tensor = torch._make_per_channel_quantized_tensor(*parts, *node["arguments"])
    else:
        tensor = tensor_of(read(node["path"]).data, node["dtype"], node["shape"])
        if order := node.get("order"):
            tensor = tensor.permute(order).contiguous()
            tensor = tensor.permute([order.index(axis) for axis in range(len(order))])
    if on_device:
        device = node.get("device")
        if isinstance(like, torch.Tensor) and device in (None, like.device.type):
            device = like.device
        tensor = tensor.to(device or "cpu")
    if node.get("parameter"):
        return torch.nn.Parameter(tensor, "requires_grad" in node)
    return tensor.requires_grad_("requires_grad" in node)


def _bytes_of(array: Any) -> Any:
    """In C order. A large array that is in that order already is not copied."""
    if array.nbytes < LARGE_ARRAY_BYTES:
        return array.tobytes()
    return array.ravel().view("uint8")


def pack_ndarray(value: Any, path: str, write: Writer | None) -> Node:
    """Takes anything with __array__."""
    numpy = importlib.import_module("numpy")
    if is_instance(value, "numpy.ma", "MaskedArray"):
        parts = {"data": value.data, "mask": numpy.ma.getmaskarray(value), "fill": value.fill_value}
        packed = [pack_ndarray(part, f"{path}/{name}", write) for name, part in parts.items()]
        return {"kind": "masked", "parts": packed}
    try:
        array = numpy.asarray(value)
    except Exception as error:
        refuse(path, f"a {type(value).__name__} ({error})", "give it as a NumPy array")
    if array.dtype.hasobject:
        refuse(path, "an array of Python objects", "give it as a list")
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    stored = _dense(array.dtype.name, array.shape, lambda: _bytes_of(native), path, write)
    node = {"kind": "ndarray", **stored}
    is_extension = array.dtype.isbuiltin == 2  # As JAX's bfloat16 is.
    if (array.dtype.kind in "SUV" and not is_extension) or not array.dtype.isnative:
        node["descr"] = repr(numpy.lib.format.dtype_to_descr(array.dtype))  # As in a .npy file.
    if numpy.isfortran(array):
        node["order"] = "F"
    return node


def unpack_ndarray(node: Node, read: Reader) -> Any:
    numpy = importlib.import_module("numpy")
    if node["kind"] == "masked":
        data, mask, fill = (unpack_ndarray(part, read) for part in node["parts"])
        return numpy.ma.MaskedArray(data, mask, fill_value=fill)
    if "descr" in node:
        descr = importlib.import_module("ast").literal_eval(node["descr"])
        dtype = numpy.lib.format.descr_to_dtype(descr)
    elif hasattr(numpy, node["dtype"].partition("[")[0]):
        dtype = numpy.dtype(node["dtype"])
    else:
        dtype = numpy.dtype(getattr(importlib.import_module("ml_dtypes"), node["dtype"]))
    array = numpy.ndarray(node["shape"], dtype.newbyteorder("="), read(node["path"]).data)
    return array.astype(dtype, order=node.get("order", "C"), copy=False)


def pack_jax_array(array: Any, path: str, write: Writer | None) -> Node:
    jax = sys.modules["jax"]
    if array.is_deleted():
        refuse(path, "an array that was donated to a jitted function", "give the array it returned")
    if not (array.is_fully_addressable or array.is_fully_replicated):
        refuse(
            path, "an array that is sharded over ranks", "the code must save its own checkpoints"
        )
    node: Node = {"kind": "jax"}
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        node["key"] = str(jax.random.key_impl(array))
        array = jax.random.key_data(array)

    def data() -> Any:
        return _bytes_of(jax.device_get(array))

    return {
        **node,
        **_dense(array.dtype.name, array.shape, data, path, write),
        "weak": array.weak_type,
    }


def unpack_jax_array(node: Node, read: Reader, like: Any = None) -> Any:
    """It is placed or sharded as `like` is."""
    host = unpack_ndarray(node, read)
    try:
        jax = importlib.import_module("jax")
    except ImportError:
        return host
    array = jax.numpy.asarray(host)
    if node["weak"]:  # It must go on yielding to the type of the other operand.
        array = jax.numpy.full(host.shape, host.dtype.type().item()).at[...].set(array)
    if "key" in node:
        array = jax.random.wrap_key_data(array, impl=node["key"])
    if isinstance(like, jax.Array) and like.committed and like.shape == array.shape:
        return jax.device_put(array, like.sharding)
    return array
