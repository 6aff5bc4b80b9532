"""The card's sums, means and extremes. One program reduces rows or columns of tiles, and another adds whole tiles."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Literal, TypeAlias

import attrs

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import elementwise, memory, shapes, slices, tiling, transposes
from opreg.ops.rules import placement, shards
from opreg.ops.rules.buffers import BFLOAT16_TILE, FLOAT32_TILE, tile_bytes
from opreg.ops.rules.checks import has_shards
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.shards import interleaved
from opreg.tensor import TILE_SIZE, CoreRangeSet, DataType, Layout, MemoryConfig, TensorSpec, ceil_div

Kind: TypeAlias = Literal["sum", "mean", "max", "min"]

DEFAULT_COMPUTE = DeviceComputeKernelConfig(fp32_dest_acc_en=True)


@attrs.frozen
class Stage:
    """What one program of a reduction does. Only `kind` makes a card compile it anew; its specs say the rest."""

    kind: Kind | Literal["tiles"]
    axes: tuple[int, ...] = attrs.field(eq=False)  # of the op's input, from the end
    source: DataType = attrs.field(eq=False)
    dtype: DataType = attrs.field(eq=False)


def reduce(
    card: Card,
    x: CardTensor,
    dims: Sequence[int],
    out: TensorSpec,
    kind: Kind = "sum",
    *,
    scalar: float = 1.0,
    compute: DeviceComputeKernelConfig | None = None,
    cores: CoreRangeSet | None = None,
    fill: bool = True,
) -> CardTensor:
    """`ttnn.sum` and its kin. `out` may keep the dimensions or drop them. Without `fill`, padding is left as it is."""
    config, compute, rank = out.memory_config, compute or DEFAULT_COMPUTE, len(x.spec.dims)
    x = tiling.fill_pad(card, x) if fill and x.spec.layout is Layout.TILE else x
    if not x.spec.volume:
        return card.allocate(out)
    if not rank:
        return memory.clone(card, x, out)
    axes = sorted(dim % rank for dim in dims)
    outer = [axis for axis in axes if axis < rank - 2]
    dtype = x.spec.dtype  # between the stages of some sums, bfloat16 is widened
    between = DataType.FLOAT32 if outer and kind == "sum" and dtype is DataType.BFLOAT16 and len(axes) < rank else dtype
    own, is_lone = x.spec.memory_config, math.prod(out.padded_shape[:-1]) == TILE_SIZE
    if is_lone and config.memory_layout is shards.WIDTH and own.shard_spec and not own.created_with_nd_shard_spec:
        config = own  # a lone height shard is called a width shard
    if outer and kind == "sum" and scalar == 1 and dtype in (DataType.BFLOAT16, DataType.BFLOAT8_B):
        axes = axes[len(outer) :]
        x, outer = _summed_as_tiles(card, x, outer, config, compute, (between, between if axes else dtype)), []
    if scalar < 0 and kind in ("max", "min"):
        kind = "max" if kind == "min" else "min"

    def along(x: CardTensor, dtype: DataType, *axes: int) -> CardTensor:
        x = tiled(card, x)
        if len(axes) == 2 and (math.prod(x.spec.padded_shape) > TILE_SIZE**2 or scalar < 0):
            return along(along(x, between, -1), dtype, -2)
        stage, axes = Stage(kind, axes, x.spec.dtype, dtype), tuple(max(axis, -2) for axis in axes)
        return _lines(card, x, axes, tiles_of(x.spec, kept(x.spec.dims, axes), config, dtype), stage, compute, cores)

    y = x
    if outer:
        for axis in reversed(axes):
            y = transposes.transpose(card, y, axis, -2, config) if axis in outer else y
            y = along(y, dtype if axis == axes[0] else between, axis - rank)
            y = transposes.transpose(card, y, axis, -2, config) if axis in outer else y
    elif axes:
        y = along(x, dtype, *(axis - rank for axis in axes))
    return shapes.reshape(card, y, out)


def accumulate(card: Card, x: CardTensor, dim: int, out: TensorSpec, *, config: Hashable = None) -> CardTensor:
    """`ttnn.cumsum` and its kin. They add whole tiles, so one of the last three dimensions is moved to the front."""
    dims, tile = x.spec.dims, tile_bytes(out.dtype)
    if not x.spec.volume or not dims:
        return card.allocate(out)
    rank, back = max(len(dims), 4), dim % len(dims) - len(dims)
    order = swapped(rank, 0, back if back > -4 else 0)
    x = tiled(card, x if x.spec.dtype is out.dtype else elementwise.typecast(card, x, out.dtype))
    x = transposes.permute(card, shapes.view(x, (1, 1, 1, *dims)[-rank:]), order)
    buffers = {"input": 4 * tile, "running totals": FLOAT32_TILE, "output": 4 * tile}
    run = Run("reduce", "AccumulationDeviceOperation", buffers, config=(back, config))
    x = card.run(run, [x], tiles_of(x.spec, x.spec.dims, out.memory_config))
    return transposes.permute(card, x, order).view(out)


def tiled(card: Card, x: CardTensor, config: MemoryConfig | None = None) -> CardTensor:
    """`x`, if it is in tiles, or else a copy that is."""
    if x.spec.layout is Layout.TILE:
        return x
    return tiling.tilize(card, x, tiles_of(x.spec, x.spec.dims, config or x.spec.memory_config), pads=True)


def tiles_of(x: TensorSpec, shape: Sequence[int], config: MemoryConfig, dtype: DataType | None = None) -> TensorSpec:
    """Tiles like those of `x`, in the kind of memory and on the cores of `config`."""
    spec = x.replace(shape=shape, dtype=dtype, layout=Layout.TILE, memory_config=interleaved(config))
    if config.created_with_nd_shard_spec and config.nd_shard_spec:
        config = MemoryConfig(config.buffer_type, placement.nd_shards_like(config.nd_shard_spec, spec))
    elif (given := config.shard_spec) and config.is_sharded():
        config = config.with_shard_spec(
            placement.even_shards(spec, config.memory_layout, given.grid, given.orientation)
        )
    return spec.replace(memory_config=config if has_shards(config) else spec.memory_config)


def kept(shape: Sequence[int], axes: Sequence[int]) -> list[int]:
    """A shape with 1 at each of `axes`."""
    return [1 if axis in axes or axis - len(shape) in axes else size for axis, size in enumerate(shape)]


def swapped(rank: int, a: int, b: int) -> list[int]:
    """The order of dimensions in which two change places."""
    order = list(range(rank))
    order[a], order[b] = order[b], order[a]
    return order


def _lines(
    card: Card,
    x: CardTensor,
    axes: tuple[int, ...],
    out: TensorSpec,
    stage: Stage,
    compute: DeviceComputeKernelConfig,
    cores: CoreRangeSet | None,
) -> CardTensor:
    """Reduce the rows, the columns, or both of a lone tile. A minimum is the negated maximum of the negated input."""
    config, tile = out.memory_config, tile_bytes(x.spec)
    shard = x.spec.memory_config.shard_spec
    in_place = axes == (-2,) and x.spec.memory_config.memory_layout is config.memory_layout is shards.WIDTH
    at_once, negated = 2, int(stage.kind == "min")
    if negated and axes == (-2,):
        *batch, height, width = x.spec.padded_shape
        columns, count = math.prod(batch) * width // TILE_SIZE, cores.num_cores() if cores else math.prod(card.grid)
        if in_place and shard:
            columns, count = math.prod(batch) * shard.width // TILE_SIZE, 1
        else:
            at_once = 8 * (1 + compute.dst_full_sync_en) // (1 + compute.fp32_dest_acc_en)
        negated = height // TILE_SIZE * math.lcm(max(columns // count, 1), ceil_div(columns, count))
        if 2 * negated * tile > card.free_l1:
            x = elementwise.unary(card, x, config="neg")
            return elementwise.unary(
                card, _lines(card, x, axes, out, attrs.evolve(stage, kind="max"), compute, cores), config="neg"
            )
    buffers = {
        "input": at_once * tile,
        "scale": FLOAT32_TILE if x.spec.dtype is DataType.FLOAT32 else BFLOAT16_TILE,
        "output": 0 if in_place else at_once * tile_bytes(out),
        "running maxima": negated * tile,
        "negated input": negated * tile,
    }
    return card.run(Run("reduce", "ReduceDeviceOperation", buffers, config=stage), [x], out)


def _summed_as_tiles(
    card: Card,
    x: CardTensor,
    axes: Sequence[int],
    config: MemoryConfig,
    compute: DeviceComputeKernelConfig,
    dtypes: tuple[DataType, DataType],
) -> CardTensor:
    x = tiled(card, x, config)
    padded = add_tiles(card, x, axes, config, compute, dtypes)
    return slices.slice(
        card, padded, [0] * len(x.spec.dims), None, tiles_of(padded.spec, kept(x.spec.dims, axes), config)
    )


def add_tiles(
    card: Card,
    x: CardTensor,
    axes: Sequence[int],
    config: MemoryConfig,
    compute: DeviceComputeKernelConfig | None,
    dtypes: tuple[DataType, DataType] | None = None,
) -> CardTensor:
    """The sum over dimensions before the last two, with the padding in its shape.

    `dtypes` are those of the sums on the way, and of the last.
    """
    for axis in sorted(axes, reverse=True):
        out = tiles_of(
            x.spec, kept(x.spec.padded_shape[-len(x.spec.dims) :], [axis]), config, dtypes and dtypes[axis == min(axes)]
        )
        out = out.replace(memory_config=config) if config.shard_spec and shards.can_hold(config, out) else out
        buffers = {
            "input": 2 * largest_divisor(x.spec.dims[axis], 8) * tile_bytes(x.spec),
            "zeros": BFLOAT16_TILE,
            "partial sums": FLOAT32_TILE if compute and compute.fp32_dest_acc_en else tile_bytes(out),
            "output": 2 * tile_bytes(out),
        }
        stage = Stage("tiles", (axis - len(x.spec.dims),), x.spec.dtype, out.dtype)
        x = card.run(Run("reduce", "FastReduceNCDeviceOperation", buffers, config=stage), [x], out)
    return x
