"""Between rows and tiles. Kernels see logical elements, so these change the spec and leave the values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from numbers import Real

import numpy as np

from opreg.api import cached_rule, card_limit, card_warning, device_of, launch_op, register_operation, view
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.host.anywhere import converted
from opreg.ops.movement.copies import launch_copy
from opreg.ops.movement.moving import RETILED, Plan, carry_out, filled_dtype, row_dtype
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.shapes import resized, unchanged
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardOrientation,
    Tensor,
    TensorSpec,
    Tile,
    integers,
    padding_of,
    set_padding,
)
from opreg.tensor.paging import flattened


def _tiled(spec: TensorSpec, dtype: DataType | None, memory_config: MemoryConfig | None) -> TensorSpec:
    if spec.volume:
        checks.require_dtype("a tensor to tilize", spec, RETILED)
    own = spec.memory_config.shard_spec
    whole_tiles = own is not None and not any(size % TILE_SIZE for size in (*own.shape, *(1, *spec.dims)[-2:]))
    if own is not None and whole_tiles and own.orientation is ShardOrientation.ROW_MAJOR:
        memory_config = shards.ignored_if_same_kind(memory_config, spec)
    return placement.output_spec(spec, memory_config, dtype=dtype, layout=Layout.TILE, shard_rule=shards.kept)


def _untiled(
    spec: TensorSpec, memory_config: MemoryConfig | None, rule: placement.ShardRule = shards.kept
) -> TensorSpec:
    return placement.output_spec(
        spec, memory_config, dtype=row_dtype(spec.dtype), layout=Layout.ROW_MAJOR, shard_rule=rule
    )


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
        result = placement.output_spec(spec, dtype=row_dtype(spec.dtype), layout=layout).replace(tile=spec.tile)
        return result, None if result.dtype is spec.dtype else unchanged
    if layout is Layout.TILE:
        return _tiled(spec, dtype, memory_config), unchanged
    if spec.padded_shape == spec.dims:
        return _untiled(spec, memory_config), unchanged
    if dtype in (None, spec.dtype):
        return _untiled(spec, shards.ignored_if_same_kind(memory_config, spec), shards.after_unpadding), unchanged
    card_limit(f"dtype is {dtype}, and the card does not convert a padded {spec.dtype.label} tensor as it untilizes")
    return placement.output_spec(spec, memory_config, dtype=dtype, layout=layout), unchanged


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
    and `dtype` and `pad_value` only to one into tiles. `sub_core_grids` and `device` are speed hints.
    """
    if sub_core_grids is not None or device is not None:
        checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
        checks.hint("device", device, MeshDevice)
    spec, kernel = _layout_plan(tensor.spec, layout, dtype, memory_config, tensor.device() is None)
    if pad_value and layout is not tensor.layout:
        checks.hint("pad_value", pad_value, Real)
        return set_padding(carry_out((spec, unchanged), tensor), pad_value)
    return carry_out((spec, kernel), tensor)


def _check_hints(use_multicore: bool, sub_core_grids: CoreRangeSet | None, use_pack_untilize: bool = True) -> None:
    checks.hint("use_multicore", use_multicore, bool)
    checks.hint("use_pack_untilize", use_pack_untilize, bool)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)


@register_operation("ttnn.tilize", golden=converted, pure=True)
def tilize(
    input_tensor: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_multicore: bool = True,
    use_low_perf: bool = False,
    tile: Tile | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Tiles, 32×32 unless `tile` says, from a row-major tensor that needs no padding.

    `use_multicore`, `use_low_perf` and `sub_core_grids` are speed hints.
    """
    _check_hints(use_multicore, sub_core_grids)
    checks.hint("use_low_perf", use_low_perf, bool)
    checks.hint("tile", tile, Tile)
    spec = input_tensor.spec
    checks.require_layout("input_tensor", spec, Layout.ROW_MAJOR)
    if any(map(operator.mod, (1, *spec.padded_shape)[-2:], (tile or Tile()).tile_shape)):
        card_limit(f"shape {list(spec.dims)} is not whole tiles; ttnn.tilize_with_zero_padding pads it")
    if not use_multicore and spec.memory_config.is_sharded():
        card_warning("use_multicore is False, and the card tilizes a sharded tensor only on all of its cores")
    if tile is not None:
        spec = spec.replace(layout=Layout.TILE, tile=tile)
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
    """Tiles padded with `pad_value` to `output_tensor_shape`; the shape stays. A tiled input gives a view.

    A sharded result has only the padding that it needs, unless the input too is width sharded. `use_multicore` and
    `sub_core_grids` are speed hints.
    """
    _check_hints(use_multicore, sub_core_grids)
    checks.hint("pad_value", pad_value, Real)
    spec, padded = input_tensor.spec, integers(output_tensor_shape, "output_tensor_shape")
    device_of([input_tensor])
    if spec.layout is Layout.TILE:
        return view(input_tensor)
    if any(size % TILE_SIZE for size in (1, *padded)[-2:]):
        raise OpError(f"output_tensor_shape must be whole tiles, got {list(padded)}")
    result = _tiled(spec.replace(memory_config=MemoryConfig()), dtype, None).replace(padded_shape=padded)
    config = shards.ignored_if_same_kind(memory_config, spec) or spec.memory_config
    if config is spec.memory_config and config.memory_layout is shards.WIDTH:
        own = checks.shard_spec("the input", spec)
        config = shards.with_shard_shape(config, own, flattened(result.padded_shape)[0], own.width)
        result = result.replace(memory_config=config, padded_shape=padded)
    elif config.is_sharded():
        result = _tiled(spec, dtype, memory_config)
    else:
        result = result.replace(memory_config=config, padded_shape=padded)
    return set_padding(launch_copy(input_tensor, result), pad_value)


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
    use_pack_untilize: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Rows from a tiled tensor, still padded unless they are in 2-d shards.

    The keywords after `memory_config` are speed hints.
    """
    _check_hints(use_multicore, sub_core_grids, use_pack_untilize)
    spec = input_tensor.spec
    checks.require_layout("input_tensor", spec, Layout.TILE)
    result = _untiled(spec, memory_config)
    if result.memory_config.shard_spec is None:
        result = result.replace(padded_shape=spec.padded_shape)
    return launch_copy(input_tensor, result)


def _unpadding_golden(input_tensor: Array, output_tensor_end: Sequence[int]) -> Array:
    return np.pad(input_tensor, (0, TILE_SIZE))[tuple(slice(end + 1) for end in output_tensor_end)]


@register_operation("ttnn.untilize_with_unpadding", golden=_unpadding_golden, pure=True)
def untilize_with_unpadding(
    input_tensor: Tensor,
    output_tensor_end: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    use_multicore: bool = True,
    use_pack_untilize: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Rows from a tiled tensor, up to and including the index `output_tensor_end`, which may be in the padding.

    The keywords after `memory_config` are speed hints.
    """
    _check_hints(use_multicore, sub_core_grids, use_pack_untilize)
    spec = input_tensor.spec
    checks.require_layout("input_tensor", spec, Layout.TILE)
    dims = tuple(end + 1 for end in integers(output_tensor_end, "output_tensor_end"))
    if len(dims) != len(spec.dims):
        raise OpError(f"output_tensor_end must have the input's rank, {len(spec.dims)}; got {list(output_tensor_end)}")
    if any(map(operator.gt, dims[::-1], spec.padded_shape[::-1])):
        card_warning(
            f"output_tensor_end is {list(output_tensor_end)}, so the card reads past {list(spec.padded_shape)}"
        )
    config, fill = shards.ignored_if_same_kind(memory_config, spec), padding_of(input_tensor)
    result = placement.output_spec(
        spec,
        config,
        shape=dims,
        dtype=row_dtype(spec.dtype),
        layout=Layout.ROW_MAJOR,
        shard_rule=shards.after_unpadding,
    )
    return launch_op(lambda values: resized(values, dims, fill), [input_tensor], result, rounded=not fill)


@register_operation("ttnn.fill_implicit_tile_padding", golden=lambda input_tensor: input_tensor, pure=True)
def fill_implicit_tile_padding(
    input_tensor: Tensor, fill_value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Put `fill_value` in the padding of a tiled tensor: in place, and give a view, or for block floats in a copy.

    `memory_config` is a speed hint.
    """
    checks.hint("fill_value", fill_value, Real)
    checks.hint("memory_config", memory_config, MemoryConfig)
    device_of([input_tensor])
    spec = input_tensor.spec
    if not any(size % TILE_SIZE for size in (1, 1, *spec.dims)[-2:]):
        return view(input_tensor)
    checks.require_layout("input_tensor", spec, Layout.TILE)
    result = spec.replace(dtype=filled_dtype("input_tensor", spec))
    filled = launch_copy(input_tensor, result) if spec.dtype.is_block_float else view(input_tensor)
    return set_padding(filled, fill_value)
