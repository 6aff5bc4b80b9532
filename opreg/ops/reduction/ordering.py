"""Ops that rank elements: argmax, topk and sort."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg import tuned
from opreg.api import CardTensor, Plan, cached_rule, card_limit, card_warning, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.reduction.generic import axes_of, reduced_shape, require_elements, widened_if_padded
from opreg.ops.reduction.ordering_steps import SHARED_WIDTHS, argmax_steps, sort_steps, topk_steps
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import either, spec_of
from opreg.ops.rules.statistics import WORTH_A_LOOP
from opreg.tensor import TILE_SIZE, Array, CoreRangeSet, DataType, Held, Layout, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.packed import BLOCK, dense, rows_of, widened

_INDEX_BITS = 31
_ARGMAX_DTYPES = {
    Layout.TILE: (DataType.BFLOAT16, DataType.FLOAT32),
    Layout.ROW_MAJOR: (DataType.BFLOAT16, DataType.FLOAT32, DataType.INT32, DataType.UINT32, DataType.UINT16),
}


@cached_rule
def argmax_plan(
    spec: TensorSpec,
    dim: int | None,
    keepdim: bool,
    multicore: bool,
    config: MemoryConfig | None,
    out: TensorSpec | None,
    grid: CoreRangeSet | None,
) -> Plan:
    checks.hint("sub_core_grids", grid, CoreRangeSet)
    rank = len(spec.dims)
    axes = axes_of(dim, rank)
    require_elements(spec, axes)
    shape, layout = reduced_shape(spec, axes, keepdim), spec.layout
    if spec.volume and rank:
        checks.require_interleaved("input_tensor", spec)
        checks.require_dtype("input_tensor", spec, _ARGMAX_DTYPES[layout])
        if dim is None or multicore:
            reason = "no dim" if dim is None else "use_multicore"
            checks.require_layout(f"with {reason}, input_tensor", spec, Layout.ROW_MAJOR)
        if dim is not None and axes != (rank - 1,):
            card_limit(f"dim is {dim}; the card takes the last dimension or None")
        if multicore and grid is not None and grid.size() > 2:
            card_warning(f"sub_core_grids has {grid.size()} ranges; with use_multicore the card takes at most two")
        layout = Layout.ROW_MAJOR
    if out is not None and out.volume == math.prod(shape):
        shape = out.dims
    output = placement.output_spec(spec, config, shape=shape, dtype=DataType.UINT32, layout=layout)
    checks.require_interleaved("the output", output)
    axis = axes[0] if len(axes) == 1 else None
    steps = partial(argmax_steps, out=output, lone=dim is None or keepdim or rank < 2, multicore=multicore, grid=grid)

    def kernel(values: Held) -> Array:
        if axis == rank - 1 and values.size >= 8 * WORTH_A_LOOP:
            return ranking(values, 1, True).astype(np.uint32).reshape(shape)
        return np.asarray(widened(values).argmax(axis), np.uint32).reshape(shape)

    return Plan(output, kernel, steps, packed=True)


def _argmax_golden(input_tensor: Array, dim: int | None, keepdim: bool, output_tensor: Array | None) -> Any:
    found = np.argmax(input_tensor, dim if input_tensor.ndim else None, keepdims=keepdim)
    return found if output_tensor is None else found.reshape(output_tensor.shape)


@register_operation("ttnn.argmax", golden=_argmax_golden, pure=True, writes="output_tensor")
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
    checks.hint("enable_secondary_dm", enable_secondary_dm, bool)
    plan = argmax_plan(
        input_tensor.spec, dim, keepdim, use_multicore, memory_config, spec_of(output_tensor), sub_core_grids
    )
    return launch_plan(plan, [input_tensor], out=output_tensor)


def ranking(values: Held, count: int, descending: bool) -> Array:
    """The indices of the first `count` elements of each row once sorted. Equals keep their order, and NaN is largest.

    Unless few are wanted, each value and its index are packed into one integer, since NumPy sorts those with SIMD.
    """
    size, width = values.size, values.shape[-1]
    if size >= WORTH_A_LOOP and values.dtype == np.float32 and 0 < count <= width // 8 and width >= BLOCK:
        rows, indices = dense(values), np.empty((size // width, count), np.int64)
        tuned.ranking.best(rows_of(rows), bool(descending), indices, 0, len(indices), tuned.threads.team_for(size))
        return indices.reshape(*values.shape[:-1], count)
    values = np.asarray(values)
    if values.dtype.kind == "f":
        bits = np.where(np.isnan(values), np.float32(np.nan), values + np.float32(0)).view(np.int32)
        values = bits ^ (bits >> 31 & 0x7FFFFFFF)
    keys = values.astype(np.int64, order="C")
    keys = (-keys if descending else keys) << _INDEX_BITS | np.arange(values.shape[-1])
    if 0 < count < values.shape[-1]:
        keys.partition(count - 1)
    return np.asarray(np.sort(keys[..., :count]) & (1 << _INDEX_BITS) - 1)


def _index_type(out: Sequence[Tensor] | None) -> DataType | None:
    if out is not None and len(out) != 2:
        raise OpError(f"there are {len(out)} preallocated outputs, and must be two: the values and the indices")
    return None if out is None else out[1].dtype


def _ranked(
    x: TensorSpec,
    count: int | None,
    dim: int,
    descending: bool,
    widest_uint16: int,
    memory_config: MemoryConfig | None,
    index_type: DataType | None,
    steps: Callable[..., list[CardTensor]],
) -> Plan[list[TensorSpec]]:
    """The first `count` values in order, and their indices, or their labels if there is a second input.

    There is an `index_type` only if the outputs are preallocated.
    """
    dims = x.dims or (1,)
    axis = checks.axis(dim, len(dims))
    size = dims[axis]
    count = size if count is None else operator.index(count)
    if not 0 <= count <= size:
        raise OpError(f"k is {count}, and dimension {dim} has {size} elements")
    shape, count = ((*dims[:axis], count, *dims[axis + 1 :]), count) if x.dims else ((), 1)
    dtype = widened_if_padded(x) if index_type is None and x.dims else x.dtype
    if index_type is None:
        index_type = DataType.UINT16 if size <= widest_uint16 else DataType.UINT32
    elif index_type not in (DataType.UINT16, DataType.UINT32) or size > 1 << index_type.bits:
        raise OpError(f"the indices are {index_type.label}, and must be uint16 or uint32 and able to count to {size}")
    output = placement.output_spec(x, memory_config, shape=shape, dtype=dtype)
    checks.require_interleaved("the output", output)

    def kernel(values: Held, labels: Array | None = None) -> list[Held]:
        values = values.reshape(dims)
        rows = values if axis == len(dims) - 1 else widened(values).swapaxes(axis, -1)
        places: list[Any] = list(np.indices(dims, sparse=True))
        places[axis] = indices = ranking(rows, count, descending).swapaxes(axis, -1)
        named = indices if labels is None else labels.reshape(dims)[tuple(places)]
        return [values[tuple(places)].reshape(shape), named.reshape(shape)]

    outs = [output, output.replace(dtype=index_type)]
    return Plan(outs, kernel, partial(steps, axis=axis, outs=outs), packed=True)


@cached_rule
def topk_plan(
    x: TensorSpec,
    labels: TensorSpec | None,
    k: int,
    dim: int,
    largest: bool,
    config: MemoryConfig | None,
    index_type: DataType | None,
    grid: CoreRangeSet | None,
) -> Plan[list[TensorSpec]]:
    checks.hint("sub_core_grids", grid, CoreRangeSet)
    if k and x.volume and x.dims:
        checks.require_tiled("input_tensor", x, (DataType.BFLOAT16, DataType.BFLOAT8_B))
    if labels is not None:
        checks.require_dtype("indices_tensor", labels, (DataType.UINT16, DataType.UINT32))
    if grid is not None and grid.size() != 1:
        card_warning(f"sub_core_grids has {grid.size()} ranges; the card takes one")
    elif (
        grid is not None
        and k <= 2 * TILE_SIZE
        and x.dims
        and x.padded_shape[checks.axis(dim, len(x.dims)) - len(x.dims)] in SHARED_WIDTHS
    ):
        across, down = grid.bounding_box().grid_size()
        if across == 1 or down <= 2:
            card_warning(
                f"sub_core_grids is {across} × {down}; for rows this long the card keeps a column and two rows back"
            )
    widest = 2**16 - TILE_SIZE  # the card counts the padding too
    return _ranked(
        x, k, dim, largest, widest, config, index_type, partial(topk_steps, grid=grid, is_given=index_type is not None)
    )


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


@register_operation("ttnn.topk", golden=_topk_golden, pure=True, writes=("output_tensor", "out"))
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
    out, labels = either("output_tensor", output_tensor, out), spec_of(indices_tensor)
    plan = topk_plan(input_tensor.spec, labels, k, dim, largest, memory_config, _index_type(out), sub_core_grids)
    is_labelled = labels is not None and labels.dims == input_tensor.spec.dims
    return launch_plan(plan, [input_tensor, indices_tensor] if is_labelled else [input_tensor], out=out)


@cached_rule
def sort_plan(
    x: TensorSpec, dim: int, descending: bool, config: MemoryConfig | None, index_type: DataType | None
) -> Plan[list[TensorSpec]]:
    if x.volume and x.dims not in ((), (1,)):
        checks.require_layout("input_tensor", x, Layout.TILE)
        widened = x.replace(dtype=widened_if_padded(x))
        checks.require_dtype("input_tensor", widened, (DataType.BFLOAT16, DataType.FLOAT32, DataType.UINT16))
    return _ranked(x, None, dim, descending, 2**15, config, index_type, sort_steps)


@register_operation(
    "ttnn.sort", golden=lambda x, dim, descending: _topk_golden(x, None, dim, descending, None), pure=True, writes="out"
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
    plan = sort_plan(input_tensor.spec, dim, descending, memory_config, _index_type(out))
    return launch_plan(plan, [input_tensor], out=out)
