"""Ops that make tensors or rearrange their elements."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.decorators import register_operation
from opreg.decorators.deprecation import deprecated
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch import device_of, tensors_in
from opreg.ops import creation
from opreg.ops import movement as low
from opreg.ops.host.conversion import from_torch
from opreg.ops.rules import checks
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor, integers
from opreg.ttir.layouts import in_rows, tiled

__all__ = ["broadcast_to", "concat", "constant", "dilate", "pad", "permute", "reshape", "slice", "transpose"]


def reorder(x: Tensor, order: Sequence[int], memory_config: MemoryConfig | None = None) -> Tensor:
    """The cheapest `ttnn` call that puts the axes in `order`, which counts from the front."""
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if not moved:
        return x if memory_config is None else low.to_memory_config(x, memory_config)
    if len(moved) == 2:
        return low.transpose(x, moved[0], moved[1], memory_config=memory_config)
    return low.permute(x, order, memory_config=memory_config)


@register_operation("ttir.permute", golden=lambda x, dims: np.transpose(x, dims), pure=True, writes=())
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    """Axis `i` of the result is axis `dims[i]` of `x`.

    It lowers to `ttnn.transpose` if it swaps two axes, to nothing if it moves none, and otherwise to `ttnn.permute`.
    """
    device_of([x])
    rank, dims = len(x.shape), integers(dims, "dims")
    order = tuple(dim + rank if dim < 0 else dim for dim in dims)
    if sorted(order) != list(range(rank)):
        raise OpError(f"dims must name each of the input's {rank} dimensions once, got {list(dims)}")
    return reorder(x, order)


@deprecated("use ttir.permute, with the two axes swapped in its dims")
@register_operation("ttir.transpose", golden=lambda x, dim0, dim1: np.swapaxes(x, dim0, dim1), pure=True, writes=())
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two axes. A graph shows it as the `ttir.permute` that it calls."""
    order = list(range(len(x.shape)))
    first, second = checks.axis(dim0, len(order), "dim0"), checks.axis(dim1, len(order), "dim1")
    order[first], order[second] = second, first
    return permute(x, order)


@register_operation("ttir.reshape", golden=lambda x, shape: x.reshape(tuple(shape)), pure=True, writes=())
def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    device_of([x])
    return low.reshape(x, shape)


@register_operation("ttir.broadcast_to", golden=lambda x, shape: np.broadcast_to(x, tuple(shape)), pure=True, writes=())
def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` stretched to `shape` by NumPy's rule."""
    device_of([x])
    shape = integers(shape, "shape")
    dims = (1,) * (len(shape) - len(x.shape)) + x.spec.dims
    if len(dims) != len(shape) or any(have not in (1, want) for have, want in zip(dims, shape, strict=True)):
        raise OpError(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
    x = x if dims == x.spec.dims else low.reshape(x, dims)
    counts = [want if have == 1 else 1 for have, want in zip(dims, shape, strict=True)]
    return x if dims == shape else low.repeat(x, counts)


@register_operation("ttir.concat", golden=lambda tensors, dim: np.concatenate(tensors, dim), pure=True, writes=())
def concat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along `dim`, as tiles if their layouts differ."""
    if len({each.layout for each in tensors_in(tensors)}) > 1:
        tensors = [tiled(each) for each in tensors]
    return low.concat(tensors, dim)


def _pad_golden(x: Array, padding: Any, value: float) -> Any:
    return np.pad(x, [(0, 0)] * (x.ndim - len(padding)) + list(padding), constant_values=value)


@register_operation("ttir.pad", golden=_pad_golden, pure=True, writes=())
def pad(x: Tensor, padding: Sequence[Sequence[int]], value: float = 0.0) -> Tensor:
    """Surround `x` with `value`. `padding` has a `(before, after)` pair for each of the last dimensions."""
    device_of([x])
    widths = [integers(pair, "each entry of padding") for pair in padding]
    if len(widths) > 3 and len(x.shape) > 4 and any(map(any, widths[:-3])):
        return _padded_by_axis(x, widths, value)
    fits_tiles = len(x.shape) > 1 and not any(any(pair[:1]) for pair in widths)
    if x.layout is not Layout.TILE or fits_tiles or not any(map(any, widths)):
        return low.pad(x, widths, value)
    rows = low.pad(low.to_layout(x, Layout.ROW_MAJOR), widths, value)  # the card pads tiles only at their ends
    return low.to_layout(rows, Layout.TILE, None if rows.dtype is x.dtype else x.dtype)


def _padded_by_axis(x: Tensor, widths: Sequence[Sequence[int]], value: float) -> Tensor:
    """Above rank 4 the card pads only the last three dimensions, so each of the others takes a turn among them."""
    for axis, pair in enumerate(widths[:-3], -len(widths)):
        if any(pair):
            before, size, after = x.spec.dims[:axis], x.shape[axis], x.spec.dims[axis + 1 :]
            folded = low.reshape(x, (math.prod(before), size, math.prod(after[:-1]), after[-1]))
            x = low.reshape(pad(folded, [pair, (0, 0), (0, 0)], value), (*before, size + sum(pair), *after))
    return pad(x, widths[-3:], value)


def _dilate_golden(x: Array, gaps: Sequence[int], value: float) -> Array:
    result = np.full([size + max(size - 1, 0) * gap for size, gap in zip(x.shape, gaps, strict=True)], float(value))
    result[tuple(builtins.slice(None, None, gap + 1) for gap in gaps)] = x
    return result


@register_operation("ttir.dilate", golden=_dilate_golden, pure=True, writes=())
def dilate(x: Tensor, gaps: Sequence[int], value: float = 0.0) -> Tensor:
    """`x` with `gaps[i]` copies of `value` between every two neighbours along dimension `i`, as tiles."""
    dims, gaps = list(x.shape), integers(gaps, "gaps")
    if len(gaps) != len(dims) or min(gaps, default=0) < 0:
        raise OpError(f"gaps must have a count of 0 or more for each of the {len(dims)} dimensions, got {list(gaps)}")
    ends = [size + max(size - 1, 0) * gap for size, gap in zip(dims, gaps, strict=True)]
    for axis, gap in enumerate(gaps):
        if ends[axis] != dims[axis]:
            # Each slice along the axis is padded at its end, so the last has a gap too many.
            shape = math.prod(dims[: axis + 1]), math.prod(dims[axis + 1 : -1]), math.prod(dims[axis + 1 :][-1:])
            dims[axis] *= gap + 1
            x = low.reshape(low.pad(low.reshape(in_rows(x), shape), [(0, gap * shape[1]), (0, 0)], value), dims)
    return tiled(low.slice(x, [0] * len(dims), ends) if ends != dims else x)


def _slice_golden(x: Array, starts: Sequence[int], ends: Sequence[int], steps: Sequence[int] | None) -> Array:
    return x[tuple(map(builtins.slice, starts, ends, steps or [1] * x.ndim))]


@register_operation("ttir.slice", golden=_slice_golden, pure=True, writes=())
def slice(x: Tensor, starts: Sequence[int], ends: Sequence[int], steps: Sequence[int] | None = None) -> Tensor:
    """The elements from `starts` up to `ends` along each dimension."""
    return low.slice(x, starts, ends, steps)


@register_operation("ttir.constant", golden=lambda values: np.asarray(values), pure=True, writes=())
def constant(values: Array | float, dtype: DataType, device: MeshDevice) -> Tensor:
    """A tiled tensor that holds `values`."""
    array, device = np.asarray(values), device_of([], device)
    if array.size and not any(array.strides) and array.dtype.kind in "fiub":
        return creation.full(array.shape, array.flat[0].item(), dtype, Layout.TILE, device)
    return from_torch(array, dtype, layout=Layout.TILE, device=device)
