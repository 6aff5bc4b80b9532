"""Filling a part of a tensor with one value."""

from __future__ import annotations

import numpy as np

from opreg.api import card_warning, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import check_number
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor, integers, quantize


def _corner_golden(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, val_hi: float = 1.0, val_lo: float = 0.0
) -> Array:
    rows, columns = np.indices((N, C, H, W))[2:]
    return np.where((rows < hOnes) & (columns < wOnes), val_hi, val_lo)


def _corner(
    shape: tuple[int, ...],
    corner: tuple[int, int],
    like: Tensor,
    inside: float,
    outside: float,
    config: MemoryConfig | None,
) -> Tensor:
    check_number("val_hi", inside)
    check_number("val_lo", outside)
    checks.require_dtype("any", like.spec, [DataType.BFLOAT16])
    spec = placement.output_spec(like.spec, config, shape=shape, layout=Layout.ROW_MAJOR)
    height, width = integers(corner, "(hOnes, wOnes)")
    if not (0 <= height <= shape[2] and 0 <= width <= shape[3]):
        raise OpError(f"hOnes and wOnes must be from 0 to H and W, which are {shape[2:]}, got {corner}")

    def kernel(_: Array) -> Array:
        values = np.full(shape, outside, np.float32)
        values[..., :height, :width] = inside
        return values

    return launch_op(kernel, [like], spec)


@register_operation("ttnn.fill_rm", golden=_corner_golden, pure=True)
def fill_rm(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, any: Tensor, val_hi: float, val_lo: float,
    *, memory_config: MemoryConfig | None = None,
) -> Tensor:  # fmt: skip
    """A row-major tensor on the device of `any`: `val_hi` in the top left `hOnes` × `wOnes`, and else `val_lo`."""
    return _corner((N, C, H, W), (hOnes, wOnes), any, val_hi, val_lo, memory_config)


@register_operation("ttnn.fill_ones_rm", golden=_corner_golden, pure=True)
def fill_ones_rm(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, any: Tensor, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A row-major tensor on the device of `any`: ones in the top left `hOnes` × `wOnes`, and else zeros."""
    return _corner((N, C, H, W), (hOnes, wOnes), any, 1.0, 0.0, memory_config)


def _index_fill_golden(input: Array, dim: int, index: Array, value: float) -> Array:
    chosen = np.isin(np.indices(input.shape)[dim], index)
    return np.where(chosen, value, input)


def _index_fill(
    input: Tensor, dim: int, index: Tensor, value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A copy of `input` with `value` at the places along `dim` that `index` lists."""
    check_number("value", value)
    checks.require_layout("input", input.spec, Layout.ROW_MAJOR)
    axis, spec = checks.axis(dim, len(input.shape)), placement.output_spec(input.spec, memory_config)
    if input.is_sharded() or spec.memory_config.is_sharded():
        card_warning("input or memory_config is sharded; the card takes both interleaved")
    if len(index.shape) != 1:
        raise OpError(f"index must have rank 1, got shape {list(index.shape)}")
    checks.require_dtype("index", index.spec, [DataType.UINT32])

    def kernel(values: Array, places: Array) -> Array:
        result = values.copy()
        result.swapaxes(0, axis)[places.astype(np.intp)] = quantize(value, spec.dtype)
        return result

    return launch_op(kernel, [input, index], spec, rounded=True)


index_fill = register_operation("ttnn.index_fill", golden=_index_fill_golden, pure=True)(_index_fill)
index_fill_new = register_operation("ttnn.index_fill_new", golden=_index_fill_golden, pure=True)(_index_fill)
