"""Filling a part of a tensor with one value."""

from __future__ import annotations

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_warning, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.programs.rows import WHOLE_ROWS
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import alignment, tile_bytes
from opreg.ops.rules.checks import check_number
from opreg.tensor import Array, DataType, Dims, Layout, MemoryConfig, Tensor, TensorSpec, integers, quantize, round_up


@cached_rule
def corner_plan(like: TensorSpec, shape: Dims, corner: Dims, memory_config: MemoryConfig | None) -> Plan:
    checks.require_dtype("any", like, [DataType.BFLOAT16])
    result = placement.output_spec(like, memory_config, shape=shape, layout=Layout.ROW_MAJOR)
    height, width = integers(corner, "(hOnes, wOnes)")
    if not (0 <= height <= shape[2] and 0 <= width <= shape[3]):
        raise OpError(f"hOnes and wOnes must be from 0 to H and W, which are {shape[2:]}, got {corner}")

    def kernel(inside: float, outside: float, _: Array) -> Array:
        values = np.full(shape, outside, np.float32)
        values[..., :height, :width] = inside
        return values

    buffers = dict.fromkeys(("inside", "outside"), 16 * tile_bytes(like.dtype))
    return Plan(result, kernel, Run("move", "FillRMDeviceOperation", buffers))


def _corner_golden(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, val_hi: float = 1.0, val_lo: float = 0.0
) -> Array:
    rows, columns = np.indices((N, C, H, W))[2:]
    return np.where((rows < hOnes) & (columns < wOnes), val_hi, val_lo)


@register_operation("ttnn.fill_rm", golden=_corner_golden, pure=True, writes=())
def fill_rm(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, any: Tensor, val_hi: float, val_lo: float,
    *, memory_config: MemoryConfig | None = None,
) -> Tensor:  # fmt: skip
    """A row-major tensor on the device of `any`: `val_hi` in the top left `hOnes` × `wOnes`, and else `val_lo`."""
    check_number("val_hi", val_hi)
    check_number("val_lo", val_lo)
    return launch_plan(corner_plan(any.spec, (N, C, H, W), (hOnes, wOnes), memory_config), [any], args=[val_hi, val_lo])


@register_operation("ttnn.fill_ones_rm", golden=_corner_golden, pure=True, writes=())
def fill_ones_rm(
    N: int, C: int, H: int, W: int, hOnes: int, wOnes: int, any: Tensor, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A row-major tensor on the device of `any`: ones in the top left `hOnes` × `wOnes`, and else zeros."""
    return launch_plan(corner_plan(any.spec, (N, C, H, W), (hOnes, wOnes), memory_config), [any], args=[1.0, 0.0])


@cached_rule
def index_fill_plan(spec: TensorSpec, dim: int, index: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    checks.require_layout("input", spec, Layout.ROW_MAJOR)
    axis, result = checks.axis(dim, len(spec.dims)), placement.output_spec(spec, memory_config)
    if spec.memory_config.is_sharded() or result.memory_config.is_sharded():
        card_warning("input or memory_config is sharded; the card takes both interleaved")
    checks.require_rank("index", index, "places")
    checks.require_dtype("index", index, [DataType.UINT32])

    def kernel(value: float, values: Array, places: Array) -> Array:
        filled = values.copy()
        filled.swapaxes(0, axis)[places.astype(np.intp)] = quantize(value, spec.dtype)
        return filled

    def steps(card: Card, x: CardTensor, places: CardTensor) -> CardTensor:
        row, listed = (round_up(each.page_bytes, alignment(card, each)) for each in (spec, index))
        buffers = {"input": 2 * row, "index": listed, "filled row": row}
        run = Run("move", "IndexFillOperation", buffers, advice=WHOLE_ROWS, config=axis)
        return card.run(run, [x, places], result)

    return Plan(result, kernel, steps, rounded=True)


def _index_fill_golden(input: Array, dim: int, index: Array, value: float) -> Array:
    return np.where(np.isin(np.indices(input.shape)[dim], index), value, input)


def _index_fill(
    input: Tensor, dim: int, index: Tensor, value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A copy of `input` with `value` at the places along `dim` that `index` lists."""
    check_number("value", value)
    if isinstance(value, float) is not input.dtype.is_float:
        kind = "a float" if input.dtype.is_float else "an int"
        card_warning(f"value is {value!r}, and for a {input.dtype.label} input the card takes {kind}")
    return launch_plan(index_fill_plan(input.spec, dim, index.spec, memory_config), [input, index], args=[value])


index_fill = register_operation("ttnn.index_fill", golden=_index_fill_golden, pure=True, writes=())(_index_fill)
index_fill_new = register_operation("ttnn.index_fill_new", golden=_index_fill_golden, pure=True, writes=())(_index_fill)
