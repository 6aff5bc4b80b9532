"""The gradients of ops whose result has another shape than their input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.backward.derivative import require_some
from opreg.ops.backward.gradients import broadcast, destination, only_required, require_shape
from opreg.ops.rules import checks, placement
from opreg.tensor import TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor, integers


def _require_rank_4(name: str, tensor: Tensor) -> None:
    if len(tensor.shape) != 4:
        card_limit(f"{name} has shape {list(tensor.shape)}; the card takes rank 4")


def _concat_golden(g: Array, a: Array, b: Array, dim: int, are_required_outputs: Sequence[bool]) -> list[Array | None]:
    places = np.arange(g.shape[dim])
    return only_required(
        are_required_outputs, [g.compress(places < a.shape[dim], dim), g.compress(places >= a.shape[dim], dim)]
    )


@register_operation("ttnn.concat_bw", golden=_concat_golden, pure=True)
def concat_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, dim: int = 0,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of joining two tensors along `dim`, which are the two parts of `grad_tensor`."""
    wants_a, wants_b = require_some(are_required_outputs)
    a, b = input_tensor_a.spec, input_tensor_b.spec
    axis = checks.axis(dim, len(a.dims))
    before, seam, after = a.dims[:axis], a.dims[axis], a.dims[axis + 1 :]
    if len(b.dims) != len(a.dims) or (b.dims[:axis], b.dims[axis + 1 :]) != (before, after):
        raise OpError(f"the shapes {list(a.dims)} and {list(b.dims)} must differ only in dimension {axis}")
    require_shape("grad_tensor", grad_tensor, (*before, seam + b.dims[axis], *after))
    _require_rank_4("grad_tensor", grad_tensor)
    specs = [
        destination("input_a_grad", input_a_grad, placement.output_spec(a, memory_config)) if wants_a else None,
        destination("input_b_grad", input_b_grad, placement.output_spec(b, memory_config)) if wants_b else None,
    ]

    def kernel(g: Array, *_: Array) -> list[Array | None]:
        return only_required((wants_a, wants_b), np.split(g, [seam], axis))

    return launch_op(kernel, [grad_tensor, input_tensor_a, input_tensor_b], specs, out=[input_a_grad, input_b_grad])


def _repeat_golden(g: Array, x: Array, shape: Sequence[int]) -> list[Array]:
    total = g.astype(np.float64)
    for axis, count in enumerate(shape):
        total = np.sum(np.split(total, count, axis), 0)
    return [total.reshape(x.shape)]


@register_operation("ttnn.repeat_bw", golden=_repeat_golden, pure=True)
def repeat_bw(
    grad_tensor: Tensor, input_tensor: Tensor, shape: Sequence[int], *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of repeating a tensor `shape` times, in a list: the sum over the copies."""
    counts, dims = integers(shape, "shape"), input_tensor.spec.dims
    if len(counts) < len(dims) or min(counts, default=0) < 0:
        raise OpError(f"shape must have a count of 0 or more for each of {len(dims)} dimensions, got {list(counts)}")
    pairs = list(zip(counts, (1,) * (len(counts) - len(dims)) + dims, strict=True))
    require_shape("grad_tensor", grad_tensor, tuple(count * size for count, size in pairs))

    def kernel(g: Array, _: Array) -> list[Array]:
        copies = g.reshape([size for pair in pairs for size in pair])
        return [copies.sum(tuple(range(0, copies.ndim, 2)), np.float64).reshape(dims)]

    return launch_op(kernel, [grad_tensor, input_tensor], [placement.output_spec(input_tensor.spec, memory_config)])


def _prod_golden(g: Array, x: Array, dim: int | None) -> list[Array]:
    zeros = x == 0
    nonzero = np.where(zeros, 1, x).astype(np.float64)
    others = np.where(zeros.sum(dim, keepdims=True) > zeros, 0, nonzero.prod(dim, keepdims=True) / nonzero)
    return [(g.flat[0] if dim is None else g.take([0], dim) if g.ndim == x.ndim else np.expand_dims(g, dim)) * others]


def _product_of_the_others(rows: Array) -> Array:
    """Along the last axis. Running products from both ends need no division, which a zero would spoil."""
    before, after = np.ones(rows.shape), np.ones(rows.shape)
    np.cumprod(rows[..., :-1], -1, np.float64, before[..., 1:])
    np.cumprod(rows[..., :0:-1], -1, np.float64, after[..., -2::-1])
    return before * after


@register_operation("ttnn.prod_bw", golden=_prod_golden, pure=True)
def prod_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, dim: int | None = None, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the product along `dim`, in a list.

    Only index 0 along `dim` of `grad_tensor` counts. With no `dim` the product is of every element, and its gradient is
    the first element of `grad_tensor`.
    """
    dims, given = input_tensor.spec.dims, grad_tensor.spec.dims
    axis = None if dim is None else checks.axis(dim, len(dims))
    if axis is not None and len(given) < len(dims):
        given = (*given[:axis], 1, *given[axis:])
    if not grad_tensor.spec.volume if axis is None else broadcast(given, dims) != dims:
        raise OpError(f"grad_tensor has shape {list(grad_tensor.shape)}, which no product of shape {list(dims)} has")
    checks.require_dtype("input_tensor", input_tensor.spec, [DataType.BFLOAT16])
    if axis is not None:
        _require_rank_4("input_tensor", input_tensor)

    def kernel(g: Array, x: Array) -> list[Array]:
        if axis is None:
            return [g.flat[0] * _product_of_the_others(x.ravel()).reshape(dims)]
        return [g.reshape(given).take([0], axis) * _product_of_the_others(x.swapaxes(axis, -1)).swapaxes(axis, -1)]

    return launch_op(kernel, [grad_tensor, input_tensor], [placement.output_spec(input_tensor.spec, memory_config)])


def _embedding_golden(indices: Array, weight: Array, g: Array) -> Array:
    picks = indices.ravel() == np.arange(weight.shape[-2])[:, None]
    return np.asarray(picks @ g.reshape(indices.size, -1).astype(np.float64))[None, None]


@register_operation("ttnn.embedding_bw", golden=_embedding_golden, pure=True)
def embedding_bw(
    input_tensor: Tensor, weight_tensor: Tensor, output_gradient_tensor: Tensor,
    *, dtype: DataType | None = None, memory_config: MemoryConfig | None = None, output_tensor: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """An embedding table's gradient, of shape `[1, 1, rows, width]`, from the indices and their rows' gradients."""
    indices, grad = input_tensor.spec, output_gradient_tensor.spec
    if len(weight_tensor.shape) < 2 or not indices.dims:
        raise OpError(f"the table needs rank 2 and the indices rank 1, got {weight_tensor.spec} and {indices}")
    rows, width = weight_tensor.shape[-2:]
    if grad.volume != indices.volume * width or grad.dims[-1:] != (width,):
        raise OpError(f"output_gradient_tensor must have {indices.volume} rows of {width}, got shape {list(grad.dims)}")
    checks.require_layout("input_tensor", indices, Layout.ROW_MAJOR)
    checks.require_dtype("input_tensor", indices, (DataType.UINT32, DataType.BFLOAT16))
    checks.require_layout("output_gradient_tensor", grad, Layout.TILE)
    checks.require_dtype("output_gradient_tensor", grad, (DataType.BFLOAT16, DataType.BFLOAT8_B))
    if indices.dims[-1] % TILE_SIZE:
        card_limit(f"input_tensor has rows of {indices.dims[-1]} indices; the card takes a multiple of {TILE_SIZE}")
    if grad.dims[:-2] != (1, 1):
        card_limit(
            f"output_gradient_tensor has shape {list(grad.dims)}; the card takes [1, 1, {indices.volume}, {width}]"
        )
    spec = placement.output_spec(grad, memory_config, shape=(1, 1, rows, width), dtype=dtype)
    checks.require_dtype("the result", spec, [grad.dtype])

    def kernel(picks: Array, g: Array) -> Array:
        table = np.zeros((1, 1, rows, width), np.float32)
        np.add.at(table[0, 0], picks.ravel().astype(np.intp), g.reshape(picks.size, width))
        return table

    spec = destination("output_tensor", output_tensor, spec)
    return launch_op(kernel, [input_tensor, output_gradient_tensor], spec, out=output_tensor)
