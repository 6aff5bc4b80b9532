"""How a card carries out each collective. Its programs exchange only whole tiles, so all else takes a longer way."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.ops.collectives import programs
from opreg.ops.collectives.programs import Scratch, resized
from opreg.ops.collectives.routes import Route
from opreg.ops.devices.fabric import Topology
from opreg.ops.programs import joins, memory, reductions, shapes, slices, tiling
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import tiled, to_layout, untiled
from opreg.ops.programs.transposes import transpose
from opreg.ops.rules import shards
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.tensor import DRAM_MEMORY_CONFIG, DataType, Layout, MemoryConfig, TensorSpec


def in_whole_tiles(spec: TensorSpec, axis: int) -> bool:
    """Whether a tensor is tiled, with no padding along `axis`."""
    back = axis - len(spec.dims)
    return spec.layout is Layout.TILE and spec.dims[back] == spec.padded_shape[back]


def _unsharded(card: Card, x: CardTensor, result: MemoryConfig) -> CardTensor:
    """`x` interleaved: where the result will be, or if that is sharded in DRAM."""
    if not x.spec.memory_config.is_sharded():
        return x
    return memory.to_memory_config(card, x, DRAM_MEMORY_CONFIG if result.is_sharded() else result)


def _plain(route: Route) -> Route:
    """The longer ways use the plain ops, which make their own semaphores."""
    return attrs.evolve(route, semaphores=None)


def all_gather(card: Card, x: CardTensor, axis: int, config: MemoryConfig, route: Route) -> CardTensor:
    for leg in reversed(route.legs):
        out = resized(x.spec, axis, x.spec.dims[axis] * leg.size, config)
        if in_whole_tiles(x.spec, axis) or programs.is_llama_gather(x.spec, out, leg):
            x = programs.gather_tiles(card, x, axis, out, leg)
        else:
            x = _gather_by_joining(card, x, axis, out.memory_config, leg)
    return x


def _gather_by_joining(card: Card, x: CardTensor, axis: int, config: MemoryConfig, route: Route) -> CardTensor:
    spec = x.spec
    if route.on_sub_grid:
        card_warning("the card takes sub_core_grids only to gather tiles that are not padded along dim")
    is_padded = spec.layout is Layout.TILE and not in_whole_tiles(spec, axis)
    if is_padded and spec.dtype in (DataType.BFLOAT4_B, DataType.UINT8):
        card_warning(f"the card gathers tiles that are padded along dim as rows, which it cannot make of {spec.dtype}")
    widens = spec.dtype is DataType.BFLOAT8_B and spec.dims != spec.padded_shape
    x = _unsharded(card, x, config)
    x = typecast(card, x, DataType.BFLOAT16) if widens else x
    parts = programs.broadcast(card, x, x.spec, attrs.evolve(_plain(route), topology=Topology.Linear))
    whole = joins.concat(card, parts, axis)
    whole = typecast(card, whole, spec.dtype) if widens else whole
    return memory.to_memory_config(card, whole, config) if config.is_sharded() else whole


def reduce_scatter(
    card: Card, x: CardTensor, axis: int, config: MemoryConfig, route: Route, scratch: Scratch
) -> CardTensor:
    for leg in route.legs:
        out = resized(x.spec, axis, x.spec.dims[axis] // leg.size, config)
        if in_whole_tiles(out, axis) or len(out.dims) < 2:
            x = programs.scatter_tiles(card, x, axis, out, leg, scratch)
        else:
            x = _scatter_padded(
                card, x, axis, out, _plain(leg), Scratch(None, None if leg.is_async else scratch.compute)
            )
    return x


def _scatter_padded(
    card: Card, x: CardTensor, axis: int, out: TensorSpec, route: Route, scratch: Scratch
) -> CardTensor:
    """Each device's slice is padded to whole tiles, and the padding is cut from its sum."""
    config, size, is_rows = out.memory_config, out.dims[axis], out.layout is Layout.ROW_MAJOR
    x = _unsharded(card, x, config)
    place = x.spec.memory_config if config.is_sharded() else config
    parts = [_slice(card, x, axis, index * size, size) for index in range(route.size)]
    for index in range(route.size * is_rows):
        parts[index] = tiling.tilize(card, parts[index], tiled(parts[index].spec, None, None), pads=True)
    for index in range(route.size):
        spec = parts[index].spec
        parts[index] = slices.pad(card, parts[index], None, spec.replace(shape=spec.padded_shape))
    if len({part.spec.dtype for part in parts}) > 1:
        card_warning(f"below rank 4, the card scatters {out.dtype} only in whole tiles; got slices of {size}")
    padded = joins.concat(card, parts, axis)
    share = resized(padded.spec, axis, parts[0].spec.dims[axis], place)
    total = programs.scatter_tiles(card, padded, axis, share, route, scratch)
    if is_rows:
        result = tiling.untilize(card, total, untiled(share, place, out.dims), unpads=True)
    else:
        result = slices.slice(card, total, [0] * len(out.dims), None, share.replace(shape=out.dims))
    return memory.to_memory_config(card, result, config)


def _slice(card: Card, x: CardTensor, axis: int, start: int, size: int) -> CardTensor:
    starts = [start * (each == axis) for each in range(len(x.spec.dims))]
    out = resized(x.spec, axis, size, x.spec.memory_config)
    dtype = row_major_dtype(out.dtype) if slices.cuts_tiles(x.spec, starts, ()) else out.dtype
    return slices.slice(card, x, starts, None, out.replace(dtype=dtype))


def all_reduce(card: Card, x: CardTensor, config: MemoryConfig, scatter: Route, gather: Route) -> CardTensor:
    """A reduce-scatter and an all-gather, along the last dimension whose tiles a group can share."""
    if len(x.spec.dims) < 2:
        card_warning(f"the card's all-reduce takes tensors of rank 2 or more, got shape {list(x.spec.dims)}")
        return card.run(Run("collective", "all_reduce"), [x], shapes.spec_like(x.spec, x.spec.dims, config))
    if len(scatter.legs) != len(gather.legs):  # only one half has semaphores
        scatter, gather = _plain(scatter), _plain(gather)
    for there, back in zip(scatter.legs, gather.legs, strict=True):
        x = _reduce_in_line(card, x, config, there, back)
    return x


def _reduce_in_line(card: Card, x: CardTensor, config: MemoryConfig, scatter: Route, gather: Route) -> CardTensor:
    spec, (high, wide) = x.spec, x.spec.tile.tile_shape
    *outer, height, width = spec.padded_shape
    shared = [axis for axis, size in enumerate([*outer, height // high, width // wide]) if size % scatter.size == 0]
    if not shared or not in_whole_tiles(spec, axis := shared[-1]):
        return _reduce_locally(card, x, config, gather)
    x = shapes.unsharded(card, x)
    place = x.spec.memory_config if spec.memory_config.is_sharded() and scatter.is_async else config
    part = reduce_scatter(card, x, axis, place, scatter, Scratch())
    del x
    if part.spec.memory_config.is_sharded() != place.is_sharded():
        card_warning(
            f"the card first sums a slice of shape {list(part.spec.dims)} in the result's shards, which cannot hold "
            "it. Pass an interleaved memory_config"
        )
    whole = all_gather(card, part, axis, place, gather)
    del part
    return memory.to_memory_config(card, whole, config)


def _reduce_locally(card: Card, x: CardTensor, config: MemoryConfig, route: Route) -> CardTensor:
    """Every device gets all the tensors, and sums them itself."""
    spec, dims = x.spec, x.spec.dims
    if spec.dtype not in (DataType.FLOAT32, DataType.BFLOAT16, DataType.BFLOAT8_B, DataType.INT32):
        card_warning(f"the card sums {spec.dtype} only if the devices can share whole tiles of it along some dimension")
    plain = shapes.unsharded(card, x)
    x = shapes.reshape(card, plain, (1, *dims) if len(dims) == 2 else (1, math.prod(dims[:2]), *dims[2:]))
    if config.is_sharded():
        _check_sharded_sum(spec, resized(x.spec, 0, route.size, config), config)
    stack = _gather_by_joining(card, x, 0, DRAM_MEMORY_CONFIG, route)
    del x
    total = (_sum_float32 if spec.dtype is DataType.FLOAT32 else _sum)(card, stack, config)
    del stack
    return shapes.reshape(card, total, dims)


def _check_sharded_sum(x: TensorSpec, stack: TensorSpec, config: MemoryConfig) -> None:
    """The card gives the result's shards to the tensors on the way too: the tiles, and a stack that it makes anew."""
    holds_stack = x.memory_config.is_sharded() or stack.memory_config.is_sharded()
    tiles = x.replace(layout=Layout.TILE, memory_config=DRAM_MEMORY_CONFIG)
    if x.dtype is DataType.FLOAT32 or not holds_stack or not shards.can_hold(config, tiles):
        card_warning(
            "a group cannot share this tensor in whole tiles, so the card gathers it before it sums, and that does "
            "not fit the result's shards. Pass an interleaved memory_config"
        )


def _sum(card: Card, stack: CardTensor, config: MemoryConfig) -> CardTensor:
    spec, tiles = stack.spec, to_layout(card, stack, Layout.TILE)
    widens = spec.dtype is DataType.BFLOAT8_B
    tiles = typecast(card, tiles, DataType.BFLOAT16) if widens else tiles
    tile = tile_bytes(tiles.spec)
    buffers = {"input": 2 * tile, "zeros": tile, "sums": tile * (spec.dtype is not DataType.INT32), "output": 2 * tile}
    total = card.run(Run("reduce", "MorehSumOperation", buffers), [tiles], resized(tiles.spec, 0, 1, config))
    return typecast(card, total, spec.dtype) if widens else to_layout(card, total, spec.layout)


def _sum_float32(card: Card, stack: CardTensor, config: MemoryConfig) -> CardTensor:
    tiles, (count, *dims) = to_layout(card, stack, Layout.TILE), stack.spec.dims
    turned = transpose(card, shapes.view(tiles, (count, 1, *dims)), 0, 1)
    total = reductions.reduce(card, turned, [1], resized(tiles.spec, 0, 1, config))
    return to_layout(card, total, stack.spec.layout)


def all_broadcast(card: Card, x: CardTensor, out: TensorSpec, route: Route) -> Sequence[CardTensor]:
    tensors = [x]
    for leg in route.legs:
        for _ in range(len(tensors)):
            tensors += programs.broadcast(card, tensors.pop(0), out, leg)
    return tensors
