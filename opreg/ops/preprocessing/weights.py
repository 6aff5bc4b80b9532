"""One layer's weights, in the shape and layout that its op takes."""

from __future__ import annotations

from typing import Any

from opreg.errors import OpError
from opreg.ops.host.conversion import from_torch
from opreg.tensor import DataType, Layout, Tensor


def preprocess_linear_weight(
    weight: Any,
    *,
    dtype: DataType,
    layout: Layout = Layout.TILE,
    weights_mesh_mapper: Any = None,
    mesh_mapper: Any = None,
) -> Tensor:
    """PyTorch's `[out, in]` weight as the `[in, out]` host tensor that `ttnn.linear` takes."""
    return from_torch(weight.T, dtype, layout=layout, mesh_mapper=weights_mesh_mapper or mesh_mapper)


def preprocess_linear_bias(
    bias: Any,
    *,
    dtype: DataType,
    layout: Layout = Layout.TILE,
    weights_mesh_mapper: Any = None,
    mesh_mapper: Any = None,
) -> Tensor:
    """A bias as a host tensor of one row."""
    return from_torch(bias.reshape(1, -1), dtype, layout=layout, mesh_mapper=weights_mesh_mapper or mesh_mapper)


def preprocess_layernorm_parameter(parameter: Any, *, dtype: DataType, layout: Layout = Layout.TILE) -> Tensor:
    """A norm's weight or bias as a host tensor of one row."""
    return from_torch(parameter.reshape(1, -1), dtype, layout=layout)


def preprocess_embedding_weight(weight: Any, *, dtype: DataType) -> Tensor:
    """An embedding table as a row-major host tensor."""
    return from_torch(weight, dtype)


def fold_batch_norm2d_into_conv2d(conv: Any, bn: Any) -> tuple[Any, Any]:
    """The PyTorch weight and bias of one convolution that does what `bn(conv(x))` does at inference."""
    if bn.running_mean is None:
        raise OpError("fold_batch_norm2d_into_conv2d: bn must track running statistics")
    scale = (bn.running_var + bn.eps).rsqrt() * (1 if bn.weight is None else bn.weight)
    bias = ((0 if conv.bias is None else conv.bias) - bn.running_mean) * scale + (0 if bn.bias is None else bn.bias)
    return (conv.weight * scale.reshape(-1, 1, 1, 1)).detach(), bias.detach()
