"""Between rows and tiles. Kernels see logical elements, so these change the spec and leave the values."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
    view,
)
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.host.anywhere import converted, run_plan
from opreg.ops.movement import layout_limits
from opreg.ops.movement.copies import copying_plan, launch_copy
from opreg.ops.movement.moving import with_pad_value
from opreg.ops.programs import tiling
from opreg.ops.programs.layouts import change_layout, tiled, untiled
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.dtypes import TILIZABLE, dtype_after_padding_fill, row_major_dtype
from opreg.ops.rules.shapes import resized, unchanged
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    StorageType,
    Tensor,
    TensorSpec,
    Tile,
    integers,
    padding_of,
    paging,
    set_padding,
)


def _tiled(spec: TensorSpec, dtype: DataType | None, config: MemoryConfig | None, in_place: bool = True) -> TensorSpec:
    if spec.volume:
        checks.require_dtype("a tensor to tilize", spec, TILIZABLE)
    checks.hint("memory_config", config, MemoryConfig)
    return tiled(spec, dtype, config, in_place=in_place)


@cached_rule
def to_layout_plan(
    spec: TensorSpec,
    layout: Layout,
    dtype: DataType | None,
    config: MemoryConfig | None,
    storage: StorageType,
    cores: CoreRangeSet | None,
) -> Plan:
    if not isinstance(layout, Layout):
        raise ArgumentTypeError(f"layout must be a ttnn.Layout, got {layout!r}")
    checks.hint("dtype", dtype, DataType)
    checks.hint("memory_config", config, MemoryConfig)
    if layout is spec.layout:
        return Plan(spec, None)
    if storage is StorageType.HOST:
        if spec.dtype.is_block_float:
            card_limit(f"a host tensor of {spec.dtype.label} has no row-major form; ttnn.to_dtype converts it first")
        result = placement.output_spec(spec, dtype=row_major_dtype(spec.dtype), layout=layout).replace(tile=spec.tile)
        return Plan(result, None) if result.dtype is spec.dtype else Plan(result, unchanged, "move", packed=True)
    if layout is Layout.TILE:
        result = _tiled(spec, dtype, config, cores is None)
    elif spec.padded_shape == spec.dims:
        result = untiled(spec, config)
    elif dtype in (None, spec.dtype):
        result = untiled(spec, config, spec.dims)
    else:
        card_limit(
            f"dtype is {dtype}, and the card does not convert a padded {spec.dtype.label} tensor as it untilizes"
        )
        result = placement.output_spec(spec, config, dtype=dtype, layout=layout)
    layout_limits.check_to_layout(spec, result, cores, config)
    return copying_plan(spec, result, change_layout, cores=cores)


@register_operation("ttnn.to_layout", golden=unchanged, pure=True, writes=())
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
    plan = to_layout_plan(tensor.spec, layout, dtype, memory_config, tensor.storage_type(), sub_core_grids)
    if not pad_value or layout is tensor.layout:
        return run_plan(plan, tensor)
    if not plan.kernel:  # a view would share the input's padding
        plan = Plan(plan.specs, unchanged, rounded=True, packed=True)
    return with_pad_value(plan, run_plan(plan, tensor), pad_value)


def _check_hints(use_multicore: bool, sub_core_grids: CoreRangeSet | None, use_pack_untilize: bool = True) -> None:
    checks.hint("use_multicore", use_multicore, bool)
    checks.hint("use_pack_untilize", use_pack_untilize, bool)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)


@cached_rule
def tilize_plan(
    spec: TensorSpec,
    memory_config: MemoryConfig | None,
    dtype: DataType | None,
    tile: Tile | None,
    use_multicore: bool,
    use_low_perf: bool,
    cores: CoreRangeSet | None,
) -> Plan:
    checks.hint("tile", tile, Tile)
    checks.require_layout("input_tensor", spec, Layout.ROW_MAJOR)
    if any(map(operator.mod, (1, *spec.padded_shape)[-2:], (tile or Tile()).tile_shape)):
        card_limit(f"shape {list(spec.dims)} is not whole tiles; ttnn.tilize_with_zero_padding pads it")
    if not use_multicore and spec.memory_config.is_sharded():
        card_warning("use_multicore is False, and the card tilizes a sharded tensor only on all of its cores")
    layout_limits.check_tilize(spec, pads=False)
    like = spec if tile is None else spec.replace(layout=Layout.TILE, tile=tile)
    result = _tiled(like, dtype, memory_config, cores is None)
    return copying_plan(
        spec, result, tiling.tilize, pads=False, multicore=use_multicore, frugal=use_low_perf, cores=cores
    )


@register_operation("ttnn.tilize", golden=converted, pure=True, writes=())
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
    plan = tilize_plan(input_tensor.spec, memory_config, dtype, tile, use_multicore, use_low_perf, sub_core_grids)
    return launch_copy(plan, input_tensor)


@cached_rule
def combine_tilize_plan(spec: TensorSpec, memory_config: MemoryConfig) -> Plan:
    checks.require_interleaved("input_tensor", spec)
    checks.require_dtype("input_tensor", spec, [DataType.BFLOAT16])
    if not memory_config.is_sharded():
        card_limit("output_memory_config is interleaved; the card takes it sharded, and ttnn.tilize takes either")
    result = tilize_plan(spec, memory_config, None, None, True, False, None).specs
    own = result.memory_config.nd_shard_spec
    buffers = {"input": (own.shard_shape if own else result.padded_shape)[-1] // TILE_SIZE * result.page_bytes}
    return Plan(
        result,
        unchanged,
        Run("move", "DeepseekMoEPostCombineTilizeDeviceOperation", buffers),
        rounded=True,
        packed=True,
    )


@register_operation("ttnn.experimental.deepseek_moe_post_combine_tilize", golden=unchanged, pure=True, writes=())
def deepseek_moe_post_combine_tilize(input_tensor: Tensor, *, output_memory_config: MemoryConfig) -> Tensor:
    """`tilize` of interleaved bfloat16 rows, straight into shards."""
    return launch_copy(combine_tilize_plan(input_tensor.spec, output_memory_config), input_tensor)


@cached_rule
def tilize_with_padding_plan(
    spec: TensorSpec,
    shape: Any,
    asked: MemoryConfig | None,
    dtype: DataType | None,
    multicore: bool,
    cores: CoreRangeSet | None,
) -> Plan:
    padded = integers(shape, "output_tensor_shape")
    if spec.layout is Layout.TILE:
        return Plan(spec, None)
    if any(size % TILE_SIZE for size in (1, *padded)[-2:]):
        raise OpError(f"output_tensor_shape must be whole tiles, got {list(padded)}")
    layout_limits.check_tilize(spec, pads=True)
    result = _tiled(spec.replace(memory_config=MemoryConfig()), dtype, None).replace(padded_shape=padded)
    checks.hint("memory_config", asked, MemoryConfig)
    config, own = asked or spec.memory_config, spec.memory_config
    is_in_place = shards.ignored_if_same_kind(asked, spec) is None and (
        cores is None or not shards.can_hold(config, result)
    )
    if is_in_place and own.memory_layout is shards.WIDTH and own.shard_spec and own.shard_spec.width % TILE_SIZE == 0:
        # The shards grow with the padding below them.
        padded = (*padded[:-1], min(padded[-1], spec.padded_shape[-1]))
        config = shards.with_shard_shape(own, own.shard_spec, math.prod(padded[:-1]), own.shard_spec.width)
    elif config.is_sharded() and not (config.created_with_nd_shard_spec and shards.can_hold(config, result)):
        config, padded = tiled(spec, dtype, asked, in_place=False).memory_config, spec.dims
    result = result.replace(memory_config=config, padded_shape=padded)
    return copying_plan(spec, result, tiling.tilize, pads=True, multicore=multicore, cores=cores)


@register_operation("ttnn.tilize_with_val_padding", golden=converted, pure=True, writes=())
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
    plan = tilize_with_padding_plan(
        input_tensor.spec, output_tensor_shape, memory_config, dtype, use_multicore, sub_core_grids
    )
    result = launch_plan(plan, [input_tensor])
    return set_padding(result, pad_value) if plan.kernel else result


@cached_rule
def zero_padding_plan(
    spec: TensorSpec, config: MemoryConfig | None, dtype: DataType | None, multicore: bool, cores: CoreRangeSet | None
) -> Plan:
    padded = paging.padded(spec.padded_shape, Layout.TILE, Tile(), MemoryConfig())
    return tilize_with_padding_plan(spec, padded, config, dtype, multicore, cores)


@register_operation("ttnn.tilize_with_zero_padding", golden=converted, pure=True, writes=())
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
    plan = zero_padding_plan(input_tensor.spec, memory_config, output_dtype, use_multicore, sub_core_grids)
    return launch_plan(plan, [input_tensor])


@cached_rule
def untilize_plan(
    spec: TensorSpec, memory_config: MemoryConfig | None, multicore: bool, cores: CoreRangeSet | None
) -> Plan:
    checks.require_layout("input_tensor", spec, Layout.TILE)
    result = untiled(spec, memory_config)
    layout_limits.check_untilize(spec, result, multicore, cores)
    padded = None if result.memory_config.shard_spec else spec.padded_shape
    return copying_plan(
        spec, result.replace(padded_shape=padded), tiling.untilize, unpads=False, multicore=multicore, cores=cores
    )


@register_operation("ttnn.untilize", golden=unchanged, pure=True, writes=())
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
    return launch_copy(untilize_plan(input_tensor.spec, memory_config, use_multicore, sub_core_grids), input_tensor)


@cached_rule
def unpadding_plan(
    spec: TensorSpec,
    ends: Any,
    memory_config: MemoryConfig | None,
    fill: float,
    multicore: bool,
    cores: CoreRangeSet | None,
) -> Plan:
    checks.require_layout("input_tensor", spec, Layout.TILE)
    dims = tuple(end + 1 for end in integers(ends, "output_tensor_end"))
    if len(dims) != len(spec.dims):
        raise OpError(f"output_tensor_end must have the input's rank, {len(spec.dims)}; got {list(ends)}")
    if any(map(operator.gt, dims[::-1], spec.padded_shape[::-1])):
        card_warning(f"output_tensor_end is {list(ends)}, so the card reads past {list(spec.padded_shape)}")
    if len(dims) > 4 and dims != spec.dims:
        card_warning(f"above rank 4 the card ignores output_tensor_end, and gives all of {list(spec.dims)}")
    result = untiled(spec, memory_config, dims)
    layout_limits.check_unpadding(spec, result, cores)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        return tiling.untilize(card, x, result, unpads=True, multicore=multicore, cores=cores)

    return Plan(result, lambda values: resized(values, dims, fill), steps, rounded=not fill, packed=True)


def _unpadding_golden(input_tensor: Array, output_tensor_end: Sequence[int]) -> Array:
    return np.pad(input_tensor, (0, TILE_SIZE))[tuple(slice(end + 1) for end in output_tensor_end)]


@register_operation("ttnn.untilize_with_unpadding", golden=_unpadding_golden, pure=True, writes=())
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
    plan = unpadding_plan(
        input_tensor.spec, output_tensor_end, memory_config, padding_of(input_tensor), use_multicore, sub_core_grids
    )
    return launch_plan(plan, [input_tensor])


@cached_rule
def fill_padding_plan(spec: TensorSpec) -> Plan:
    checks.require_layout("input_tensor", spec, Layout.TILE)
    result = spec.replace(dtype=dtype_after_padding_fill("input_tensor", spec))
    return Plan(result, unchanged if spec.dtype.is_block_float else None, tiling.fill_pad, rounded=True, packed=True)


@register_operation("ttnn.fill_implicit_tile_padding", golden=unchanged, pure=True, writes="input_tensor")
def fill_implicit_tile_padding(
    input_tensor: Tensor, fill_value: float, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Put `fill_value` in the padding of a tiled tensor: in place, and give a view, or for block floats in a copy.

    `memory_config` is a speed hint.
    """
    checks.hint("fill_value", fill_value, Real)
    checks.hint("memory_config", memory_config, MemoryConfig)
    device_of([input_tensor])
    if not any(size % TILE_SIZE for size in (1, 1, *input_tensor.spec.dims)[-2:]):
        return view(input_tensor)
    return set_padding(launch_plan(fill_padding_plan(input_tensor.spec), [input_tensor]), fill_value)
