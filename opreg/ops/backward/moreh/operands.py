"""The rules that the moreh ops share."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import DataType, Dims, Layout, MemoryConfig, Tensor, TensorSpec

BFLOAT16 = (DataType.BFLOAT16,)
NARROW_FLOATS = (DataType.BFLOAT16, DataType.BFLOAT8_B)


def check_operands(
    tensors: Mapping[str, Tensor | None],
    config: DeviceComputeKernelConfig | None = None,
    dtypes: Collection[DataType] = BFLOAT16,
) -> None:
    """Each tensor that is given must be tiled, and have one of `dtypes`."""
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    for name, tensor in tensors.items():
        if tensor is not None:
            checks.require_layout(name, tensor.spec, Layout.TILE)
            checks.require_dtype(name, tensor.spec, dtypes)


def require_fit(name: str, tensor: Tensor | None, dims: Dims) -> None:
    """A moreh op overlooks dimensions of 1 in the shapes of its outputs and statistics."""
    if tensor is not None and _squeezed(tensor.spec.dims) != _squeezed(dims):
        raise OpError(f"{name} has shape {list(tensor.shape)}, and must have shape {list(dims)}, dimensions of 1 aside")


def require_volume(name: str, tensor: Tensor | None, dims: Dims) -> None:
    if tensor is not None and tensor.spec.volume != math.prod(dims):
        raise OpError(f"{name} has shape {list(tensor.shape)}, and must have as many elements as {list(dims)}")


def result_spec(
    name: str, preallocated: Tensor | None, like: TensorSpec, config: MemoryConfig | None, dims: Dims | None = None
) -> TensorSpec:
    """The spec of the tensor that the caller gave to write into, or else of a new one that takes after `like`."""
    spec = placement.output_spec(like, config, shape=dims)
    require_fit(name, preallocated, spec.dims)
    return spec if preallocated is None else preallocated.spec


def require_preallocated(name: str, tensor: Tensor | None) -> None:
    if tensor is None:
        card_limit(f"{name} is required and is None; the card needs a tensor to write it into")


def unsigned_axis(dim: int, rank: int) -> int:
    axis = checks.axis(dim, rank)
    if dim < 0:
        card_limit(f"dim is {dim}; the card counts only from the front, where it is {axis}")
    return axis


def _squeezed(dims: Dims) -> Dims:
    return tuple(size for size in dims if size != 1)
