"""Ops that rank elements: argmax, topk and sort."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import cached_rule, card_limit, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.reduction.generic import axes_of, listed, reduced_shape, refilled_dtype, require_elements
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import either
from opreg.tensor import TILE_SIZE, Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec

_ARGMAX_DTYPES = {
    Layout.TILE: (DataType.BFLOAT16, DataType.FLOAT32),
    Layout.ROW_MAJOR: (DataType.BFLOAT16, DataType.FLOAT32, DataType.INT32, DataType.UINT32, DataType.UINT16),
}


@cached_rule
def _plan_argmax(
    spec: TensorSpec,
    dim: int | None,
    keepdim: bool,
    use_multicore: bool,
    memory_config: MemoryConfig | None,
    out: TensorSpec | None,
) -> tuple[Kernel, TensorSpec]:
    rank = len(spec.dims)
    axes = axes_of(listed(dim), rank)
    require_elements(spec, axes)
    shape, layout = reduced_shape(spec, axes, keepdim), spec.layout
    if spec.volume and rank:
        checks.require_interleaved("input_tensor", spec)
        checks.require_dtype("input_tensor", spec, _ARGMAX_DTYPES[layout])
        if dim is None or use_multicore:
            checks.require_layout(
                f"with {'no dim' if dim is None else 'use_multicore'}, input_tensor", spec, Layout.ROW_MAJOR
            )
        if dim is not None and axes != (rank - 1,):
            card_limit(f"dim is {dim}; the card takes the last dimension or None")
        layout = Layout.ROW_MAJOR
    if out is not None and out.volume == math.prod(shape):
        shape = out.dims
    output = placement.output_spec(spec, memory_config, shape=shape, dtype=DataType.UINT32, layout=layout)
    checks.require_interleaved("the output", output)
    axis = axes[0] if len(axes) == 1 else None
    return lambda values: np.asarray(values.argmax(axis), np.uint32).reshape(shape), output


def _argmax_golden(input_tensor: Array, dim: int | None, keepdim: bool, output_tensor: Array | None) -> Any:
    found = np.argmax(input_tensor, dim if input_tensor.ndim else None, keepdims=keepdim)
    return found if output_tensor is None else found.reshape(output_tensor.shape)


@register_operation("ttnn.argmax", golden=_argmax_golden, pure=True)
def argmax(
    input_tensor: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    sub_core_grids: CoreRangeSet | None = None,
    use_multicore: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    enable_secondary_dm: bool | None = None,
) -> Tensor:
    """The index of the first maximum along the last dimension, or in the flattened tensor, as row-major uint32.

    `output_tensor` may have any shape with as many elements. `sub_core_grids`, `use_multicore` and
    `enable_secondary_dm` are speed hints.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    checks.hint("enable_secondary_dm", enable_secondary_dm, bool)
    out = None if output_tensor is None else output_tensor.spec
    kernel, spec = _plan_argmax(input_tensor.spec, dim, keepdim, use_multicore, memory_config, out)
    return launch_op(kernel, [input_tensor], spec, out=output_tensor)


_INDEX_BITS = 31


def ranking(values: Array, count: int, descending: bool) -> Array:
    """The indices of the first `count` elements of each row once sorted. Equals keep their order, and NaN is largest.

    Each value and its index are packed into one integer, since NumPy sorts and partitions those with SIMD.
    """
    if values.dtype.kind == "f":
        bits = np.where(np.isnan(values), np.float32(np.nan), values + np.float32(0)).view(np.int32)
        values = bits ^ (bits >> 31 & 0x7FFFFFFF)
    keys = values.astype(np.int64, order="C")
    keys = (-keys if descending else keys) << _INDEX_BITS | np.arange(values.shape[-1])
    if 0 < count < values.shape[-1]:
        keys.partition(count - 1)
    return np.asarray(np.sort(keys[..., :count]) & (1 << _INDEX_BITS) - 1)


def _ranked(
    inputs: list[Tensor],
    count: int | None,
    dim: int,
    descending: bool,
    widest_uint16: int,
    memory_config: MemoryConfig | None,
    out: Sequence[Tensor] | None,
) -> list[Tensor]:
    """The first `count` values of `inputs[0]` in order, and their indices, or their labels from `inputs[1]`."""
    given = inputs[0].spec
    dims = given.dims or (1,)
    axis = checks.axis(dim, len(dims))
    size = dims[axis]
    count = size if count is None else operator.index(count)
    if not 0 <= count <= size:
        raise OpError(f"k is {count}, and dimension {dim} has {size} elements")
    shape, count = ((*dims[:axis], count, *dims[axis + 1 :]), count) if given.dims else ((), 1)
    index_type = DataType.UINT16 if size <= widest_uint16 else DataType.UINT32
    dtype = refilled_dtype(given) if out is None and given.dims else given.dtype
    values = placement.output_spec(given, memory_config, shape=shape, dtype=dtype)
    if out is not None:
        if len(out) != 2:
            raise OpError(f"there are {len(out)} preallocated outputs, and must be two: the values and the indices")
        index_type = out[1].dtype
        if index_type not in (DataType.UINT16, DataType.UINT32) or size > 1 << index_type.bits:
            raise OpError(
                f"the indices are {index_type.label}, and must be uint16 or uint32 and able to count to {size}"
            )
    checks.require_interleaved("the output", values)

    def kernel(x: Array, labels: Array | None = None) -> list[Array]:
        x = x.reshape(dims)
        indices = ranking(x.swapaxes(axis, -1), count, descending).swapaxes(axis, -1)
        named = indices if labels is None else np.take_along_axis(labels.reshape(dims), indices, axis)
        return [np.take_along_axis(x, indices, axis).reshape(shape), named.reshape(shape)]

    return launch_op(kernel, inputs, [values, values.replace(dtype=index_type)], out=out)


def _check_ranked(spec: TensorSpec, dtypes: Sequence[DataType]) -> None:
    if spec.volume and spec.dims:
        checks.require_layout("input_tensor", spec, Layout.TILE)
        checks.require_dtype("input_tensor", spec, dtypes)


def _topk_golden(input_tensor: Array, k: int | None, dim: int, largest: bool, indices_tensor: Array | None) -> Any:
    values = np.atleast_1d(input_tensor).astype(np.float64)
    order = np.lexsort((-values, ~np.isnan(values)) if largest else (values,), dim)
    order = order.take(range(values.shape[dim])[: k if input_tensor.ndim else 1], dim)
    is_labelled = indices_tensor is not None and indices_tensor.shape == values.shape
    indices = np.take_along_axis(np.asarray(indices_tensor), order, dim) if is_labelled else order
    return [
        each.reshape(each.shape if input_tensor.ndim else ())
        for each in (np.take_along_axis(values, order, dim), indices)
    ]


@register_operation("ttnn.topk", golden=_topk_golden, pure=True)
def topk(
    input_tensor: Tensor,
    k: int = 32,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    indices_tensor: Tensor | None = None,
    output_tensor: tuple[Tensor, Tensor] | None = None,
    out: tuple[Tensor, Tensor] | None = None,
    stable: bool = False,
) -> list[Tensor]:
    """The `k` largest or smallest values along `dim`, in order, and their indices, which are uint16 if that is enough.

    `indices_tensor` gives each element a label to return in place of its index. One of another shape has no effect,
    which models rely on. `out` is an older name of `output_tensor`. `sorted`, `stable` and `sub_core_grids` are speed
    hints: equal values always keep their order.
    """
    checks.hint("sorted", sorted, bool)
    checks.hint("stable", stable, bool)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    if k:
        _check_ranked(input_tensor.spec, (DataType.BFLOAT16, DataType.BFLOAT8_B))
    inputs = [input_tensor]
    if indices_tensor is not None:
        checks.require_dtype("indices_tensor", indices_tensor.spec, (DataType.UINT16, DataType.UINT32))
        inputs += [indices_tensor] * (indices_tensor.shape == input_tensor.shape)
    # The card counts the padding: it rounds the dimension up to a tile.
    return _ranked(
        inputs, k, dim, largest, 2**16 - TILE_SIZE, memory_config, either("output_tensor", output_tensor, out)
    )


@register_operation(
    "ttnn.sort", golden=lambda x, dim, descending: _topk_golden(x, None, dim, descending, None), pure=True
)
def sort(
    input_tensor: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    out: tuple[Tensor, Tensor] | None = None,
) -> list[Tensor]:
    """The values sorted along `dim`, and their indices, which are uint16 up to 32,768 elements and uint32 beyond.

    `stable` is a speed hint: equal values always keep their order.
    """
    checks.hint("stable", stable, bool)
    spec = input_tensor.spec
    if spec.dims != (1,):
        _check_ranked(spec.replace(dtype=refilled_dtype(spec)), (DataType.BFLOAT16, DataType.FLOAT32, DataType.UINT16))
    return _ranked([input_tensor], None, dim, descending, 2**15, memory_config, out)
