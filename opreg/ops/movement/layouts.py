"""Between rows and tiles. Kernels see logical elements, so these change the spec and leave the values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from numbers import Real

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError
from opreg.launch import device_of, launch_op, view
from opreg.ops import checks
from opreg.ops.movement import shards
from opreg.ops.movement.copies import converted, launch_copy
from opreg.ops.movement.moving import RETILED, Plan, carry_out, filled_dtype, resized, row_dtype, unchanged
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    integers,
)


def _tiled(spec: TensorSpec, dtype: DataType | None, memory_config: MemoryConfig | None) -> TensorSpec:
    if spec.volume:
        checks.require_dtype("a tensor to tilize", spec, RETILED)
    return shards.output_spec(shards.kept, spec, memory_config, dtype=dtype, layout=Layout.TILE)


def _untiled(spec: TensorSpec, memory_config: MemoryConfig | None, rule: shards.Rule = shards.untilized) -> TensorSpec:
    return shards.output_spec(rule, spec, memory_config, dtype=row_dtype(spec.dtype), layout=Layout.ROW_MAJOR)


@cached_rule
def _layout_plan(
    spec: TensorSpec, layout: Layout, dtype: DataType | None, memory_config: MemoryConfig | None, on_host: bool
) -> Plan:
    if not isinstance(layout, Layout):
        raise ArgumentTypeError(f"layout must be a ttnn.Layout, got {layout!r}")
    checks.hint("dtype", dtype, DataType)
    checks.hint("memory_config", memory_config, MemoryConfig)
    if layout is spec.layout:
        return spec, None
    if on_host:
        if spec.dtype.is_block_float:
            card_limit(f"a host tensor of {spec.dtype.label} has no row-major form; ttnn.to_dtype converts it first")
        result = checks.output_spec(spec, dtype=row_dtype(spec.dtype), layout=layout)
        return result, None if result.dtype is spec.dtype else unchanged
    if layout is Layout.TILE:
        return _tiled(spec, dtype, memory_config), unchanged
    if dtype in (None, spec.dtype) or spec.padded_shape == spec.dims:
        return _untiled(spec, memory_config), unchanged
    card_limit(f"dtype is {dtype}, and the card does not convert a padded {spec.dtype.label} tensor as it untilizes")
    return checks.output_spec(spec, memory_config, dtype=dtype, layout=layout), unchanged


@register_operation("ttnn.to_layout", golden=lambda tensor: tensor, pure=True)
def to_layout(
    tensor: Tensor,
    layout: Layout,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    pad_value: float = 0.0,
    *,
    device: MeshDevice | None = None,
) -> Tensor:
    """A device or host tensor in `layout`. Block floats become bfloat16 in row-major layout.

    As in TT-NN, a tensor that has the layout already gives a view, `memory_config` applies only to a copy on a device,
    and `dtype` only to one into tiles. `sub_core_grids`, `pad_value` and `device` are speed hints.
    """
    if sub_core_grids is not None or device is not None or pad_value:
        checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
        checks.hint("pad_value", pad_value, Real)
        checks.hint("device", device, MeshDevice)
    return carry_out(_layout_plan(tensor.spec, layout, dtype, memory_config, tensor.device() is None), tensor)


def _check_hints(use_multicore: bool, sub_core_grids: CoreRangeSet | None) -> None:
    checks.hint("use_multicore", use_multicore, bool)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)


@register_operation("ttnn.tilize", golden=converted, pure=True)
def tilize(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_multicore: bool = True,
    use_low_perf: bool = False,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Tiles from a row-major tensor that needs no padding. The keywords after `dtype` are speed hints."""
    _check_hints(use_multicore, sub_core_grids)
    checks.hint("use_low_perf", use_low_perf, bool)
    spec = input_tensor.spec
    checks.require_layout("input_tensor", spec, Layout.ROW_MAJOR)
    if any(size % TILE_SIZE for size in (1, *spec.padded_shape)[-2:]):
        card_limit(f"shape {list(spec.dims)} is not whole tiles; ttnn.tilize_with_zero_padding pads it")
    return launch_copy(input_tensor, _tiled(spec, dtype, memory_config))


@register_operation("ttnn.tilize_with_val_padding", golden=converted, pure=True)
def tilize_with_val_padding(
    input_tensor: Tensor,
    output_tensor_shape: Sequence[int],
    pad_value: float,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_multicore: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Tiles whose padded shape is `output_tensor_shape`; the shape stays. A tiled input gives a view.

    `pad_value`, `use_multicore` and `sub_core_grids` are speed hints, since padding holds no values.
    """
    _check_hints(use_multicore, sub_core_grids)
    checks.hint("pad_value", pad_value, Real)
    spec, padded = input_tensor.spec, integers(output_tensor_shape, "output_tensor_shape")
    device_of([input_tensor])
    if spec.layout is Layout.TILE:
        return view(input_tensor)
    if any(size % TILE_SIZE for size in (1, *padded)[-2:]):
        raise OpError(f"output_tensor_shape must be whole tiles, got {list(padded)}")
    return launch_copy(input_tensor, _tiled(spec, dtype, memory_config).replace(padded_shape=padded))


@register_operation(
    "ttnn.tilize_with_zero_padding",
    golden=lambda input_tensor, output_dtype: converted(input_tensor, output_dtype),
    pure=True,
)
def tilize_with_zero_padding(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    output_dtype: DataType | None = None,
    use_multicore: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`to_layout` into tiles, for a device tensor. `use_multicore` and `sub_core_grids` are speed hints."""
    _check_hints(use_multicore, sub_core_grids)
    device_of([input_tensor])
    return to_layout(input_tensor, Layout.TILE, output_dtype, memory_config)


@register_operation("ttnn.untilize", golden=lambda input_tensor: input_tensor, pure=True)
def untilize(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    use_multicore: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Rows from a tiled tensor, still padded if interleaved. `use_multicore` and `sub_core_grids` are speed hints."""
    _check_hints(use_multicore, sub_core_grids)
    spec = input_tensor.spec
    checks.require_layout("input_tensor", spec, Layout.TILE)
    result = _untiled(spec, memory_config, shards.kept)
    return launch_copy(
        input_tensor, result if result.memory_config.is_sharded() else result.replace(padded_shape=spec.padded_shape)
    )


def _unpadding_golden(input_tensor: Array, output_tensor_end: Sequence[int]) -> Array:
    return np.pad(input_tensor, (0, TILE_SIZE))[tuple(slice(end + 1) for end in output_tensor_end)]


@register_operation("ttnn.untilize_with_unpadding", golden=_unpadding_golden, pure=True)
def untilize_with_unpadding(
    input_tensor: Tensor,
    output_tensor_end: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    use_multicore: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Rows from a tiled tensor, up to and including the index `output_tensor_end`. Padding reads as zeros.

    `use_multicore` and `sub_core_grids` are speed hints.
    """
    _check_hints(use_multicore, sub_core_grids)
    spec = input_tensor.spec
    checks.require_layout("input_tensor", spec, Layout.TILE)
    dims = tuple(end + 1 for end in integers(output_tensor_end, "output_tensor_end"))
    if len(dims) != len(spec.dims) or any(map(operator.gt, dims[::-1], spec.padded_shape[::-1])):
        raise OpError(
            f"output_tensor_end must be an index into padded shape {list(spec.padded_shape)}, "
            f"got {list(output_tensor_end)}"
        )
    config = memory_config if dims == spec.dims else shards.unless_inherited(spec, memory_config)
    result = shards.output_spec(
        shards.untilized, spec, config, shape=dims, dtype=row_dtype(spec.dtype), layout=Layout.ROW_MAJOR
    )
    return launch_op(lambda values: resized(values, dims), [input_tensor], result, rounded=True)


@register_operation("ttnn.fill_implicit_tile_padding", golden=lambda input_tensor: input_tensor, pure=True)
def fill_implicit_tile_padding(
    input_tensor: Tensor, fill_value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """A view of a tiled tensor, or a copy of padded block floats.

    Padding holds no values here, so `fill_value` and `memory_config` are speed hints.
    """
    checks.hint("fill_value", fill_value, Real)
    checks.hint("memory_config", memory_config, MemoryConfig)
    device_of([input_tensor])
    spec = input_tensor.spec
    if not any(size % TILE_SIZE for size in (1, 1, *spec.dims)[-2:]):
        return view(input_tensor)
    checks.require_layout("input_tensor", spec, Layout.TILE)
    result = spec.replace(dtype=filled_dtype("input_tensor", spec))
    return launch_copy(input_tensor, result) if spec.dtype.is_block_float else view(input_tensor)
