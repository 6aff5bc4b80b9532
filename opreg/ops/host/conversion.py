"""Between tensors and the arrays of NumPy and PyTorch."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from opreg.config import CONFIG
from opreg.decorators import register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError
from opreg.launch import download, host_tensor, read, upload
from opreg.launch.kernels import type_name
from opreg.launch.queue import check_fits_host
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec, Tile, quantize, spread_of
from opreg.tensor.storage import shard

if TYPE_CHECKING:
    import torch
    from torch import Tensor as TorchTensor
else:

    class _Torch(type):
        def __instancecheck__(cls, value):
            return is_torch(value)

    class TorchTensor(metaclass=_Torch):
        """Stands for `torch.Tensor` in a return contract, which is read before PyTorch is imported."""


# The dtype that TT-NN gives each source type when it is not told one.
_NATURAL = {
    "float64": DataType.FLOAT32,
    "float32": DataType.FLOAT32,
    "float16": DataType.BFLOAT16,
    "bfloat16": DataType.BFLOAT16,
    "int64": DataType.UINT32,
    "uint64": DataType.UINT32,
    "uint32": DataType.UINT32,
    "int32": DataType.INT32,
    "int16": DataType.UINT16,
    "uint16": DataType.UINT16,
    "int8": DataType.INT32,
    "uint8": DataType.UINT8,
    "bool": DataType.UINT8,
}


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_array(source: Any) -> Array:
    """A NumPy view of a PyTorch tensor or an array, with no copy where none is needed."""
    if not is_torch(source):
        return np.asarray(source)
    import ml_dtypes
    import torch

    source = source.detach().cpu().resolve_neg()
    if source.dtype is torch.bfloat16:
        return np.asarray(source.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return np.asarray(source.numpy())


@register_operation("ttnn.from_torch")
def from_torch(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    spec: TensorSpec | None = None,
    tile: Tile | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Copy a PyTorch tensor or a NumPy array into a new tensor, on the host or on `device`."""
    if not is_torch(tensor) and not isinstance(tensor, np.ndarray | np.generic):
        raise ArgumentTypeError(f"tensor must be a torch.Tensor or a NumPy array, got {type_name(tensor)}")
    source_type = str(tensor.dtype).removeprefix("torch.")
    if source_type not in _NATURAL:
        raise OpError(f"tensor has dtype {source_type}; the types that convert are {', '.join(_NATURAL)}")
    if spec is None:
        dtype = dtype or _NATURAL[source_type]
        layout = layout or (Layout.TILE if dtype.is_block_float else Layout.ROW_MAJOR)
        spec = TensorSpec(tensor.shape, dtype, layout, memory_config=memory_config, tile=tile)
    elif any(each is not None for each in (dtype, layout, memory_config, tile)) or spec.dims != tuple(tensor.shape):
        raise OpError(
            f"spec must have the tensor's shape, {list(tensor.shape)}, "
            "and stands in for dtype, layout, memory_config and tile"
        )
    values = None
    if CONFIG.compute:
        check_fits_host(spec.host_bytes)
        values = quantize(as_array(tensor), spec.dtype)
    host = host_tensor(spec, values)
    return host if device is None else upload(host, device, spec)


from_numpy = from_torch


def _gathered(tensor: Tensor) -> Array:
    host = tensor if tensor.device() is None else download(tensor)
    spread = spread_of(host)
    if spread is not None and len(spread.coords) > 1:
        raise OpError(
            f"the tensor has a shard on each of {len(spread.coords)} devices; pass mesh_composer to join them"
        )
    return shard(read(host), host._storage.coords[0])


@register_operation("ttnn.to_numpy", golden=lambda tensor: tensor)
def to_numpy(tensor: Tensor, *, mesh_composer: None = None) -> Array:
    """Copy a tensor's values into a NumPy array. Every float dtype comes back as float32."""
    return _gathered(tensor).copy()


@register_operation("ttnn.to_torch", golden=lambda tensor: tensor)
def to_torch(tensor: Tensor, dtype: torch.dtype | None = None, *, mesh_composer: None = None) -> TorchTensor:
    """Copy a tensor's values into a PyTorch tensor. Block floats come back as float32."""
    import torch

    result = torch.from_numpy(_gathered(tensor).copy())
    return result.to(dtype or (torch.bfloat16 if tensor.dtype is DataType.BFLOAT16 else result.dtype))
