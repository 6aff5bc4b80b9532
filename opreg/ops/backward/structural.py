"""The gradients of ops whose result has another shape than their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.backward.gradients import destination, only_required, require_some, required_flags
from opreg.ops.backward.moreh.programs import Stages
from opreg.ops.programs import slices
from opreg.ops.rules import checks, placement, shapes, statistics
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import (
    TILE_SIZE,
    Array,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    Packed,
    Tensor,
    TensorSpec,
    ceil_div,
    integers,
    packed,
)


@cached_rule
def concat_plan(
    grad: TensorSpec, a: TensorSpec, b: TensorSpec, dim: int, required: Sequence[bool],
    memory_config: MemoryConfig | None, out: Sequence[TensorSpec | None],
) -> Plan[list[TensorSpec | None]]:  # fmt: skip
    require_some(flags := required_flags(required, 2))
    axis = checks.axis(dim, len(a.dims))
    before, seam, after = a.dims[:axis], a.dims[axis], a.dims[axis + 1 :]
    if len(b.dims) != len(a.dims) or (b.dims[:axis], b.dims[axis + 1 :]) != (before, after):
        raise OpError(f"the shapes {list(a.dims)} and {list(b.dims)} must differ only in dimension {axis}")
    checks.require_shape("grad_tensor", grad, *before, seam + b.dims[axis], *after)
    checks.require_rank_4("grad_tensor", grad)
    specs = [
        destination("input_a_grad", out[0], placement.output_spec(a, memory_config)) if flags[0] else None,
        destination("input_b_grad", out[1], placement.output_spec(b, memory_config)) if flags[1] else None,
    ]

    def steps(card: Card, g: CardTensor, *_: CardTensor) -> list[CardTensor | None]:
        starts = [0] * len(a.dims), [0] * axis + [seam] + [0] * len(after)
        return [slices.slice(card, g, at, None, out) if out else None for out, at in zip(specs, starts, strict=True)]

    def kernel(g: Held, *_: Held) -> list[Held | None]:
        g = np.asarray(g) if grad.dtype.is_block_float and not after else g  # the seam may cut a block
        parts = zip(flags, (slice(seam), slice(seam, None)), strict=True)
        return [g[(*[slice(None)] * axis, part)] if flag else None for flag, part in parts]

    return Plan(specs, kernel, steps, packed=True)


def _concat_golden(g: Array, a: Array, b: Array, dim: int, are_required_outputs: Sequence[bool]) -> list[Array | None]:
    places = np.arange(g.shape[dim])
    return only_required(
        are_required_outputs, [g.compress(places < a.shape[dim], dim), g.compress(places >= a.shape[dim], dim)]
    )


@register_operation("ttnn.concat_bw", golden=_concat_golden, pure=True, writes=("input_a_grad", "input_b_grad"))
def concat_bw(
    grad_tensor: Tensor, input_tensor_a: Tensor, input_tensor_b: Tensor, dim: int = 0,
    *, are_required_outputs: Sequence[bool] = (True, True), memory_config: MemoryConfig | None = None,
    input_a_grad: Tensor | None = None, input_b_grad: Tensor | None = None,
) -> list[Tensor | None]:  # fmt: skip
    """The required gradients of joining two tensors along `dim`, which are the two parts of `grad_tensor`."""
    inputs, out = [grad_tensor, input_tensor_a, input_tensor_b], [input_a_grad, input_b_grad]
    grad, a, b = (each.spec for each in inputs)
    plan = concat_plan(grad, a, b, dim, are_required_outputs, memory_config, checks.specs_of(out))
    return launch_plan(plan, inputs, out=out)


@cached_rule
def repeat_plan(grad: TensorSpec, x: TensorSpec, shape: Sequence[int], config: MemoryConfig | None) -> Plan:
    counts, dims = integers(shape, "shape"), x.dims
    if len(counts) < len(dims) or min(counts, default=0) < 0:
        raise OpError(f"shape must have a count of 0 or more for each of {len(dims)} dimensions, got {list(counts)}")
    pairs = list(zip(counts, (1,) * (len(counts) - len(dims)) + dims, strict=True))
    checks.require_shape("grad_tensor", grad, *(count * size for count, size in pairs))

    def kernel(g: Held, _: Held) -> Any:
        copies = g.reshape([size for pair in pairs for size in pair])
        return statistics.total(copies, tuple(range(0, copies.ndim, 2))).reshape(dims)

    def steps(card: Card, g: CardTensor, _: CardTensor) -> CardTensor:
        axes = [axis for axis, count in enumerate(counts) if count > 1]
        return Stages(card, config, None).reduce("Sum", g, axes, spec) if axes else card.allocate(spec)

    return Plan(spec := placement.output_spec(x, config), kernel, steps, packed=True)


def _repeat_golden(g: Array, x: Array, shape: Sequence[int]) -> list[Array]:
    total = g.astype(np.float64)
    for axis, count in enumerate(shape):
        total = np.sum(np.split(total, count, axis), 0)
    return [total.reshape(x.shape)]


@register_operation("ttnn.repeat_bw", golden=_repeat_golden, pure=True, writes=())
def repeat_bw(
    grad_tensor: Tensor, input_tensor: Tensor, shape: Sequence[int], *, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of repeating a tensor `shape` times, in a list: the sum over the copies."""
    plan = repeat_plan(grad_tensor.spec, input_tensor.spec, shape, memory_config)
    return [launch_plan(plan, [grad_tensor, input_tensor])]


@cached_rule
def prod_plan(grad: TensorSpec, x: TensorSpec, dim: int | None, config: MemoryConfig | None) -> Plan:
    dims, given = x.dims, grad.dims
    axis = None if dim is None else checks.axis(dim, len(dims))
    if axis is not None and len(given) < len(dims):
        given = (*given[:axis], 1, *given[axis:])
    if not grad.volume if axis is None else shapes.broadcast(given, dims) != dims:
        raise OpError(f"grad_tensor has shape {list(grad.dims)}, which no product of shape {list(dims)} has")
    checks.require_dtype("input_tensor", x, [DataType.BFLOAT16])
    if axis is not None:
        checks.require_rank_4("input_tensor", x)

    def kernel(g: Array, values: Array) -> Any:
        if axis is None:
            return g.flat[0] * _product_of_the_others(values.ravel()).reshape(dims)
        return g.reshape(given).take([0], axis) * _product_of_the_others(values.swapaxes(axis, -1)).swapaxes(axis, -1)

    return Plan(placement.output_spec(x, config), kernel, "reduce")


def _product_of_the_others(rows: Array) -> Array:
    """Along the last axis. Running products from both ends need no division, which a zero would spoil."""
    before, after = np.ones(rows.shape), np.ones(rows.shape)
    np.cumprod(rows[..., :-1], -1, np.float64, before[..., 1:])
    np.cumprod(rows[..., :0:-1], -1, np.float64, after[..., -2::-1])
    return before * after


def _prod_golden(g: Array, x: Array, dim: int | None) -> list[Array]:
    zeros = x == 0
    nonzero = np.where(zeros, 1, x).astype(np.float64)
    others = np.where(zeros.sum(dim, keepdims=True) > zeros, 0, nonzero.prod(dim, keepdims=True) / nonzero)
    return [(g.flat[0] if dim is None else g.take([0], dim) if g.ndim == x.ndim else np.expand_dims(g, dim)) * others]


@register_operation("ttnn.prod_bw", golden=_prod_golden, pure=True, writes=())
def prod_bw(
    grad_tensor: Tensor, input_tensor: Tensor, *, dim: int | None = None, memory_config: MemoryConfig | None = None
) -> list[Tensor]:
    """The gradient of the product along `dim`, in a list.

    Only index 0 along `dim` of `grad_tensor` counts. With no `dim` the product is of every element, and its gradient is
    the first element of `grad_tensor`.
    """
    plan = prod_plan(grad_tensor.spec, input_tensor.spec, dim, memory_config)
    return [launch_plan(plan, [grad_tensor, input_tensor])]


@cached_rule
def embedding_plan(
    indices: TensorSpec, table: TensorSpec, grad: TensorSpec, dtype: DataType | None,
    memory_config: MemoryConfig | None, out: TensorSpec | None,
) -> Plan:  # fmt: skip
    if len(table.dims) < 2 or not indices.dims:
        raise OpError(f"the table needs rank 2 and the indices rank 1, got {table} and {indices}")
    rows, width = table.dims[-2:]
    if grad.volume != indices.volume * width or grad.dims[-1:] != (width,):
        raise OpError(f"output_gradient_tensor must have {indices.volume} rows of {width}, got shape {list(grad.dims)}")
    checks.require_layout("input_tensor", indices, Layout.ROW_MAJOR)
    checks.require_dtype("input_tensor", indices, (DataType.UINT32, DataType.BFLOAT16))
    checks.require_tiled("output_gradient_tensor", grad, (DataType.BFLOAT16, DataType.BFLOAT8_B))
    if indices.dims[-1] % TILE_SIZE:
        card_limit(f"input_tensor has rows of {indices.dims[-1]} indices; the card takes a multiple of {TILE_SIZE}")
    if grad.dims[:-2] != (1, 1):
        card_limit(
            f"output_gradient_tensor has shape {list(grad.dims)}; the card takes [1, 1, {indices.volume}, {width}]"
        )
    spec = placement.output_spec(grad, memory_config, shape=(1, 1, rows, width), dtype=dtype)
    checks.require_dtype("the result", spec, [grad.dtype])

    def kernel(picks: Held, g: Held) -> Held:
        """Only the rows that were picked are summed in float32, since a table may be large."""
        picked, places = np.unique(np.arange(rows)[picks.astype(np.intp).ravel()], return_inverse=True)
        sums, result = np.zeros((len(picked), width), np.float32), packed.new((rows, width), spec.dtype, np.zeros)
        for place, row in zip(places.tolist(), np.asarray(g).reshape(picks.size, width), strict=True):
            sums[place] += row
        if isinstance(result, Packed):
            result.write(picked, sums)
        else:
            result[picked] = sums
        return result.reshape(1, 1, rows, width)

    def steps(card: Card, picks: CardTensor, g: CardTensor) -> CardTensor:
        columns = ceil_div(ceil_div(width, TILE_SIZE), card.grid.x * card.grid.y) * tile_bytes(grad.dtype)
        buffers = {"gradient": columns, "indices": indices.dtype.bits * 4, "sums so far": columns, "mask": 32}
        buffers |= {"count": 16, "output": columns}
        return card.run(Run("reduce", "EmbeddingBackwardDeviceOperation", buffers), [picks, g], spec)

    return Plan(spec := destination("output_tensor", out, spec), kernel, steps, packed=True)


def _embedding_golden(indices: Array, weight: Array, g: Array) -> Array:
    picks = indices.ravel() == np.arange(weight.shape[-2])[:, None]
    return np.asarray(picks @ g.reshape(indices.size, -1).astype(np.float64))[None, None]


@register_operation("ttnn.embedding_bw", golden=_embedding_golden, pure=True, writes="output_tensor")
def embedding_bw(
    input_tensor: Tensor, weight_tensor: Tensor, output_gradient_tensor: Tensor,
    *, dtype: DataType | None = None, memory_config: MemoryConfig | None = None, output_tensor: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """An embedding table's gradient, of shape `[1, 1, rows, width]`, from the indices and their rows' gradients."""
    grad, out = output_gradient_tensor, checks.spec_of(output_tensor)
    plan = embedding_plan(input_tensor.spec, weight_tensor.spec, grad.spec, dtype, memory_config, out)
    return launch_plan(plan, [input_tensor, grad], out=output_tensor)
