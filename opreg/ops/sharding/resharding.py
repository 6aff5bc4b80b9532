"""Into shards, out of them, and from one way of sharding to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    launch_plan,
    register_operation,
    view,
)
from opreg.device import Patch
from opreg.device.chips import L1_ALIGNMENT, Arch
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.host.anywhere import converted
from opreg.ops.movement.copies import check_width_shards, copied_spec, copying_plan, launch_copy, require_convertible
from opreg.ops.programs import memory
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import either
from opreg.ops.rules.cores import as_core_set, num_cores_to_corerangeset
from opreg.ops.rules.shapes import resized, unchanged
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Array,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
)
from opreg.tensor.paging import flattened

_MORE_SLICES = "They hold a whole shard, since the dtype changes: use more cores or a larger num_slices."


def _config_on(
    grid: CoreCoord | CoreRangeSet,
    matrix: tuple[int, int],
    shard_shape: Sequence[int],
    scheme: TensorMemoryLayout,
    orientation: ShardOrientation,
) -> MemoryConfig:
    """Shards on a set of cores, or on as many cores of a grid of that size as `matrix` needs."""
    shards = ShardSpec(as_core_set(grid, "grid"), shard_shape, orientation)
    if not isinstance(grid, CoreRangeSet) and shards.height and shards.width:
        count = ceil_div(matrix[0], shards.height) * ceil_div(matrix[1], shards.width)
        shards.grid = num_cores_to_corerangeset(count, grid, orientation is ShardOrientation.ROW_MAJOR)
    return MemoryConfig(scheme, BufferType.L1, shards)


def _require_sharded(name: str, config: MemoryConfig) -> None:
    checks.hint(name, config, MemoryConfig)
    if not config.is_sharded():
        card_limit(f"{name} is interleaved, and must be sharded; ttnn.to_memory_config takes either")


def _check_pages(sharded: TensorSpec, report: Callable[[str], None] = card_limit) -> None:
    if not memory.has_aligned_pages(sharded):
        report(f"a row of a shard must be a multiple of {L1_ALIGNMENT} bytes, got {sharded.page_bytes}")
    if not memory.has_whole_tiles(sharded):
        card_warning(f"the card's program takes only 32×32 tiles, got {sharded.tile.height}×{sharded.tile.width}")


@cached_rule
def to_sharded_plan(
    spec: TensorSpec, target: Any, shard_shape: Any, scheme: Any, orientation: Any, dtype: DataType | None
) -> Plan:
    if isinstance(target, MemoryConfig) and not isinstance(shard_shape, Sequence):
        config, dtype = target, either("output_dtype", shard_shape, dtype)
    elif isinstance(shard_shape, Sequence) and scheme and orientation and not isinstance(target, MemoryConfig | None):
        config = _config_on(target, flattened(spec.padded_shape), shard_shape, scheme, orientation)
    else:
        raise ArgumentTypeError("a memory config is needed, or a grid, shard_shape, shard_scheme and shard_orientation")
    checks.require_interleaved("input_tensor", spec)
    _require_sharded("sharded_memory_config", config)
    require_convertible(spec, dtype)
    result = spec.replace(dtype=dtype, memory_config=config)
    if checks.is_nd_sharded(result):
        card_limit("sharded_memory_config has N-d shards with no 2-d form; ttnn.to_memory_config takes those")
    _check_pages(result)
    if config.memory_layout is TensorMemoryLayout.BLOCK_SHARDED and memory.in_dram(result):
        card_warning("sharded_memory_config has block shards in DRAM; ttnn.to_memory_config takes those")
    return copying_plan(spec, result, memory.interleaved_to_sharded)


def _to_sharded_golden(input_tensor: Array, shard_shape: object, output_dtype: DataType | None) -> Array:
    return converted(input_tensor, shard_shape if isinstance(shard_shape, DataType) else output_dtype)


@register_operation("ttnn.interleaved_to_sharded", golden=_to_sharded_golden, pure=True, writes="preallocated_output")
def interleaved_to_sharded(
    input_tensor: Tensor,
    grid: MemoryConfig | CoreCoord | CoreRangeSet | None = None,
    shard_shape: Sequence[int] | DataType | None = None,
    shard_scheme: TensorMemoryLayout | None = None,
    shard_orientation: ShardOrientation | None = None,
    output_dtype: DataType | None = None,
    *,
    sharded_memory_config: MemoryConfig | None = None,
    keep_l1_aligned: bool = False,
    preallocated_output: Tensor | None = None,
) -> Tensor:
    """A sharded copy: `(x, sharded_memory_config, output_dtype)`, or `(x, grid, shard_shape, shard_scheme, ...)`.

    `keep_l1_aligned` is a speed hint.
    """
    checks.hint("keep_l1_aligned", keep_l1_aligned, bool)
    target = either("sharded_memory_config", grid, sharded_memory_config)
    plan = to_sharded_plan(input_tensor.spec, target, shard_shape, shard_scheme, shard_orientation, output_dtype)
    return launch_copy(plan, input_tensor, preallocated_output)


@cached_rule
def to_interleaved_plan(spec: TensorSpec, memory_config: MemoryConfig | None, dtype: DataType | None) -> Plan:
    checks.hint("memory_config", memory_config, MemoryConfig)
    config = memory_config or DRAM_MEMORY_CONFIG
    if checks.is_nd_sharded(spec):
        card_warning("input_tensor has N-d shards with no 2-d form, and stays as it is; ttnn.to_memory_config moves it")
    if not spec.memory_config.is_sharded() or checks.is_nd_sharded(spec):
        return Plan(spec, None)
    if config.is_sharded():
        card_limit("memory_config is sharded, and must be interleaved; ttnn.reshard goes between shards")
    if spec.memory_config.buffer_type is BufferType.DRAM:
        card_warning("input_tensor is sharded in DRAM; the card takes L1, and ttnn.to_memory_config takes either")
    _check_pages(spec, card_warning if config.buffer_type is BufferType.DRAM else card_limit)
    return copying_plan(spec, copied_spec(spec, config, dtype), memory.sharded_to_interleaved)


@register_operation("ttnn.sharded_to_interleaved", golden=converted, pure=True, writes=())
def sharded_to_interleaved(
    input_tensor: Tensor, memory_config: MemoryConfig | None = None, output_dtype: DataType | None = None
) -> Tensor:
    """An interleaved copy, in DRAM unless told. As in TT-NN, an interleaved input gives a view whatever is asked."""
    plan = to_interleaved_plan(input_tensor.spec, memory_config, output_dtype)
    return launch_copy(plan, input_tensor) if plan.kernel else view(input_tensor)


@cached_rule
def reshard_plan(spec: TensorSpec, memory_config: MemoryConfig) -> Plan:
    _require_sharded("input_tensor", spec.memory_config)
    _require_sharded("output_memory_config", memory_config)
    result = placement.output_spec(spec, memory_config)
    if fault := memory.reshard_fault(spec, result):
        card_warning(f"{fault}. ttnn.to_memory_config takes any shards")
    check_width_shards(spec, result)
    return copying_plan(spec, result, memory.reshard)


@register_operation("ttnn.reshard", golden=unchanged, pure=True, writes="output_tensor")
def reshard(input_tensor: Tensor, output_memory_config: MemoryConfig, output_tensor: Tensor | None = None) -> Tensor:
    """A copy of a sharded tensor, in other shards."""
    return launch_copy(reshard_plan(input_tensor.spec, output_memory_config), input_tensor, output_tensor)


def _band(spec: TensorSpec, num_slices: int, slice_index: int) -> slice:
    """Which of the rows that the card stores, padding included, one slice has."""
    checks.require_layout("a tensor that is sharded in slices", spec, Layout.TILE)
    height, _ = flattened(spec.padded_shape)
    if not 0 <= slice_index < num_slices or height % num_slices:
        raise OpError(
            f"num_slices must divide the tensor's {height} padded rows, and slice_index be below it; "
            f"got {num_slices} and {slice_index}"
        )
    return slice(height // num_slices * slice_index, height // num_slices * (slice_index + 1))


@cached_rule
def to_sharded_partial_plan(
    spec: TensorSpec, num_slices: int, slice_index: int, dtype: DataType | None, grid: Any, *shards: Any
) -> Plan:
    checks.require_interleaved("input_tensor", spec)
    band, width = _band(spec, num_slices, slice_index), (1, *spec.dims)[-1]
    height, stored = band.stop - band.start, (*spec.padded_shape[:-1], width)
    config = _config_on(grid, (height, spec.padded_shape[-1]), *shards)
    result = spec.replace(shape=(1, 1, height, width), dtype=dtype, memory_config=config)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        buffers = memory.sharding_buffers(card, spec, result)
        if card.chip.arch is not Arch.BLACKHOLE:  # whose reads from DRAM are aligned further than some tiles are
            del buffers["realignment"]
        return card.run(
            Run("move", "InterleavedToShardedPartialDeviceOperation", buffers, config=slice_index, advice=_MORE_SLICES),
            [x],
            result,
        )

    return Plan(result, lambda values: resized(values, stored).reshape(1, 1, -1, width)[:, :, band], steps, packed=True)


def _read_band_golden(input_tensor: Array, num_slices: int, slice_index: int) -> Array:
    whole = np.pad(
        input_tensor, [(0, 0)] * (input_tensor.ndim - 2) + [(0, -size % 32) for size in input_tensor.shape[-2:]]
    )
    return whole.reshape(num_slices, 1, 1, -1, whole.shape[-1])[slice_index, ..., : input_tensor.shape[-1]]


@register_operation("ttnn.interleaved_to_sharded_partial", golden=_read_band_golden, pure=True, writes=())
def interleaved_to_sharded_partial(
    input_tensor: Tensor,
    grid: CoreCoord | CoreRangeSet,
    shard_shape: Sequence[int],
    num_slices: int,
    slice_index: int,
    shard_scheme: TensorMemoryLayout,
    shard_orientation: ShardOrientation,
    *,
    output_dtype: DataType | None = None,
) -> Tensor:
    """One of `num_slices` equal bands of a tiled tensor's rows, as a sharded `[1, 1, rows, width]`."""
    shards = grid, shard_shape, shard_scheme, shard_orientation
    plan = to_sharded_partial_plan(input_tensor.spec, num_slices, slice_index, output_dtype, *shards)
    return launch_plan(plan, [input_tensor])


@cached_rule
def to_interleaved_partial_plan(source: TensorSpec, cache: TensorSpec, num_slices: int, slice_index: int) -> Plan:
    _require_sharded("input_tensor", source.memory_config)
    checks.require_interleaved("cache_tensor", cache)
    band = _band(cache, num_slices, slice_index)
    if len(cache.dims) < 2 or flattened(source.padded_shape) != (band.stop - band.start, cache.padded_shape[-1]):
        raise OpError(f"input_tensor must be one of {num_slices} bands of the rows of {cache}, got {source}")
    width = cache.dims[-1]

    def kernel(values: Held) -> Patch:
        rows = resized(values, (*source.padded_shape[:-1], width)).reshape(band.stop - band.start, width)
        places = np.unravel_index(np.arange(band.start, band.stop), tuple(cache.padded_shape[:-1]))
        is_logical = places[-1] < cache.dims[-2]
        return Patch(tuple(axis[is_logical] for axis in places), rows[is_logical])

    def steps(card: Card, x: CardTensor) -> CardTensor:
        buffers = memory.unsharding_buffers(card, source, cache)
        return card.run(
            Run("move", "ShardedToInterleavedPartialDeviceOperation", buffers, config=slice_index, advice=_MORE_SLICES),
            [x],
            cache,
        )

    return Plan(cache, kernel, steps, packed=True)


def _write_band_golden(input_tensor: Array, cache_tensor: Array, num_slices: int, slice_index: int) -> Array:
    *_, height, width = cache_tensor.shape
    whole = np.pad(cache_tensor.reshape(-1, height, width), [(0, 0), (0, -height % 32), (0, 0)])
    whole.reshape(num_slices, -1, width)[slice_index] = input_tensor.reshape(-1, width)
    return whole[:, :height].reshape(cache_tensor.shape)


@register_operation("ttnn.sharded_to_interleaved_partial", golden=_write_band_golden, pure=True, writes="cache_tensor")
def sharded_to_interleaved_partial(
    input_tensor: Tensor,
    cache_tensor: Tensor,
    num_slices: int,
    slice_index: int,
    *,
    memory_config: MemoryConfig | None = None,
    output_dtype: DataType | None = None,
) -> Tensor:
    """Write a sharded tensor over one of `num_slices` equal bands of the rows of `cache_tensor`, and return that.

    The cache has its own memory and dtype, so `memory_config` and `output_dtype` are speed hints.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    checks.hint("output_dtype", output_dtype, DataType)
    plan = to_interleaved_partial_plan(input_tensor.spec, cache_tensor.spec, num_slices, slice_index)
    return launch_plan(plan, [input_tensor], out=cache_tensor)
