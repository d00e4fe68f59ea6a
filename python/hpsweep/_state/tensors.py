"""Stores PyTorch's tensors that are not sharded."""

from __future__ import annotations

import ctypes
import importlib
import sys
from typing import Any

from .arrays import Node, is_instance, pack_dense, refuse
from .pieces import Box, Piece, Reader, Writer

_COMPRESSED_ROWS = ("crow_indices", "col_indices", "values")
_COMPRESSED_COLUMNS = ("ccol_indices", "row_indices", "values")
_SPARSE_PARTS = {
    "sparse_coo": ("_indices", "_values"),
    "sparse_csr": _COMPRESSED_ROWS,
    "sparse_bsr": _COMPRESSED_ROWS,
    "sparse_csc": _COMPRESSED_COLUMNS,
    "sparse_bsc": _COMPRESSED_COLUMNS,
}


def torch_name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def is_dense(value: Any) -> bool:
    """Whether it is a tensor that has its own elements, in strides."""
    if not is_instance(value, "torch", "Tensor"):
        return False
    torch = sys.modules["torch"]
    return (
        type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and not torch.nn.parameter.is_lazy(value)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_meta or value.is_quantized)
    )


def _memory_of(tensor: Any) -> memoryview:
    """Of a contiguous tensor on the CPU. NumPy may be missing, and has no bfloat16."""
    view = (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(
        tensor.data_ptr()
    )
    view.owner = tensor
    return memoryview(view).cast("B") if len(view) else memoryview(b"")


def piece_of_tensor(tensor: Any) -> Piece:
    def data() -> memoryview:
        return _memory_of(tensor.detach().cpu().resolve_conj().resolve_neg().contiguous())

    return Piece(torch_name(tensor.dtype), tuple(tensor.shape), data)


def pack_tensor(tensor: Any, path: str, write: Writer) -> Node:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        return {"kind": "lazy", "parameter": isinstance(tensor, torch.nn.Parameter)}
    if tensor.is_nested or tensor.is_mkldnn or tensor.is_meta:
        what = "a nested" if tensor.is_nested else "a meta" if tensor.is_meta else "an MKL-DNN"
        refuse(path, f"{what} tensor", "give ordinary tensors that hold its values")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        remedy = "give ordinary tensors that hold its values, or save your own checkpoints"
        refuse(path, f"a {type(tensor).__name__}", remedy)
    plain = tensor.detach()
    if plain.layout != torch.strided:
        node = _pack_sparse(plain, path, write)
    elif plain.is_quantized:
        node = _pack_quantized(plain, path, write)
    else:
        node = _pack_strided(plain, path, write)
    return {**node, "device": tensor.device.type, **role_of(tensor)}


def role_of(tensor: Any) -> Node:
    """What autograd makes of it."""
    facts = {
        "parameter": isinstance(tensor, sys.modules["torch"].nn.Parameter),
        "requires_grad": tensor.requires_grad and tensor.is_leaf,
    }
    return {name: True for name, holds in facts.items() if holds}


def in_role(tensor: Any, node: Node) -> Any:
    if node.get("parameter"):
        return sys.modules["torch"].nn.Parameter(tensor, "requires_grad" in node)
    return tensor.requires_grad_() if "requires_grad" in node else tensor


def _pack_strided(tensor: Any, path: str, write: Writer) -> Node:
    stored = pack_dense(piece_of_tensor(tensor), tensor.element_size(), path, write)
    node = {"kind": "tensor", **stored}
    # The memory format, such as channels_last, decides which kernels run, and so the last bits.
    if not tensor.is_contiguous() and 0 not in tensor.stride():
        node["order"] = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))
    return node


def _pack_parts(tensor: Any, methods: tuple[str, ...], path: str, write: Writer) -> Any:
    return [
        _pack_strided(getattr(tensor, it)(), f"{path}/{it.strip('_')}", write) for it in methods
    ]


def _pack_sparse(tensor: Any, path: str, write: Writer) -> Node:
    layout = torch_name(tensor.layout)
    return {
        "kind": "sparse",
        "layout": layout,
        "shape": list(tensor.shape),
        "coalesced": tensor.is_sparse and tensor.is_coalesced(),
        "parts": _pack_parts(tensor, _SPARSE_PARTS[layout], path, write),
    }


def _pack_quantized(tensor: Any, path: str, write: Writer) -> Node:
    if torch_name(tensor.dtype) not in ("qint8", "quint8", "qint32"):
        refuse(path, f"a tensor of {tensor.dtype}", "give the tensor that it was quantized from")
    methods: tuple[str, ...] = ("int_repr",)
    if torch_name(tensor.qscheme()).startswith("per_tensor"):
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


def read_tensor(node: Node, read: Reader, box: Box | None = None) -> Any:
    """A dense tensor, or a box of it, on the CPU."""
    shape = box.shape if box else node["shape"]
    data = memoryview(b"") if 0 in shape else read(node["path"], box).data
    return tensor_of(data, node["dtype"], shape)


def read_into(target: Any, node: Node, read: Reader, box: Box | None = None) -> None:
    """`target` is dense, and has the stored dtype and the shape of what is read."""
    if not target.numel():
        return
    if target.is_cpu and target.is_contiguous() and not (target.is_conj() or target.is_neg()):
        memory = _memory_of(target)
        if (data := read(node["path"], box, memory).data) is not memory:
            memory[:] = data.cast("B")
    else:
        target.detach().copy_(read_tensor(node, read, box))


def unpack_tensor(node: Node, read: Reader) -> Any:
    """On the CPU, and with no role in autograd."""
    torch = importlib.import_module("torch")
    parts = [unpack_tensor(part, read) for part in node.get("parts", ())]
    if "dense" in node:  # The first release stored a sparse tensor so.
        return unpack_tensor(node["dense"], read).to_sparse()
    if node.get("layout") == "sparse_coo":
        tensor = torch.sparse_coo_tensor(*parts, node["shape"], check_invariants=False)
        return tensor._coalesced_(node["coalesced"])
    if "layout" in node:
        return torch.sparse_compressed_tensor(
            *parts, node["shape"], layout=getattr(torch, node["layout"]), check_invariants=False
        )
    if node["kind"] == "quantized" and len(parts) == 1:
        return torch._make_per_tensor_quantized_tensor(*parts, *node["arguments"])
    if node["kind"] == "quantized":
        return torch._make_per_channel_quantized_tensor(*parts, *node["arguments"])
    tensor = read_tensor(node, read)
    if order := node.get("order"):
        tensor = tensor.permute(order).contiguous()
        return tensor.permute([order.index(axis) for axis in range(len(order))])
    return tensor


def unpack_lazy(node: Node) -> Any:
    layers = importlib.import_module("torch").nn
    return layers.UninitializedParameter() if node["parameter"] else layers.UninitializedBuffer()
