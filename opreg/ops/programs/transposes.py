"""The card's ways to reorder axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import memory
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.shapes import spec_like, view
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.buffers import alignment, element_bytes, l1_room, tile_bytes
from opreg.tensor import (
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    BufferType,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.paging import flattened

# Orders of the axes N, C, H and W that swap two neighbours.
CN, HC, WH = (1, 0, 2, 3), (0, 2, 1, 3), (0, 1, 3, 2)
# The card moves the channels of a sharded image by such swaps, and each makes new shards.
SWAPS: dict[Dims, tuple[Dims, ...]] = {(0, 2, 3, 1): (HC, WH), (0, 3, 1, 2): (WH, HC), (0, 3, 2, 1): (WH, HC, WH)}
FACE = 16


def transpose(card: Card, x: CardTensor, a: int, b: int, config: MemoryConfig | None = None) -> CardTensor:
    """`ttnn.transpose`."""
    rank = len(x.spec.dims)
    order = list(range(max(rank, 4)))
    a, b = a % rank - rank, b % rank - rank
    order[a], order[b] = order[b], order[a]
    return _lowered(_transpose(card, _raised(x), tuple(order), config), rank)


def permute(card: Card, x: CardTensor, dims: Sequence[int], config: MemoryConfig | None = None) -> CardTensor:
    """`ttnn.permute`."""
    rank = len(dims)
    added = max(4 - rank, 0)
    order = (*range(added), *(dim % rank + added for dim in dims))
    return _lowered(_permute(card, _raised(x), order, config), rank)


def _raised(x: CardTensor) -> CardTensor:
    return view(x, x.spec.shape.to_rank(max(len(x.spec.dims), 4)))


def _lowered(x: CardTensor, rank: int) -> CardTensor:
    return view(x, x.spec.dims[len(x.spec.dims) - rank :])


def _moved(order: Dims) -> list[int]:
    return [axis - len(order) for axis, source in enumerate(order) if axis != source]


def _cuts_rows(spec: TensorSpec, config: MemoryConfig | None) -> bool:
    is_cut = config is not None and config.memory_layout in (shards.WIDTH, shards.BLOCK)
    return is_cut and spec.layout is Layout.ROW_MAJOR


def _transpose(card: Card, x: CardTensor, order: Dims, config: MemoryConfig | None) -> CardTensor:
    if _cuts_rows(x.spec, x.spec.memory_config):
        x = memory.to_memory_config(card, x, L1_MEMORY_CONFIG)
    if config is not None and _cuts_rows(x.spec, config):
        result = _transpose(card, x, order, L1_MEMORY_CONFIG)
        even = placement.chip_shards(result.spec, config.memory_layout, card.grid)
        return memory.to_memory_config(card, result, config.with_shard_spec(config.shard_spec or even))
    if len(order) > 4:
        return _permute(card, x, order, config)
    widens = x.spec.dtype is DataType.BFLOAT8_B and order not in (CN, WH)
    x = typecast(card, x, DataType.BFLOAT16) if widens else x
    if all(x.spec.padded_shape[axis] == 1 for axis in _moved(order)):
        stays = config in (None, x.spec.memory_config)
        result = x if stays else memory.clone(card, x, spec_like(x.spec, x.spec.dims, config))
    else:
        result = (_swap if order in (CN, HC, WH) else _permute)(card, x, order, config)
    return typecast(card, result, DataType.BFLOAT8_B) if widens else result


def _permute(card: Card, x: CardTensor, order: Dims, config: MemoryConfig | None) -> CardTensor:
    spec, is_sharded = x.spec, x.spec.memory_config.is_sharded()
    if all(spec.padded_shape[axis] == 1 and axis != -1 for axis in _moved(order)):
        return memory.to_memory_config(card, x, config or spec.memory_config)
    if order == WH or order == (HC if is_sharded else CN):
        return _transpose(card, x, order, config)
    if is_sharded and order in SWAPS:
        stages = [x]  # all live until the last is made
        for swap in SWAPS[order][:-1]:
            stages.append(_transpose(card, stages[-1], swap, None))
        return _transpose(card, stages[-1], SWAPS[order][-1], config)
    widens = spec.dtype is DataType.BFLOAT8_B and len(order) == 4 and order != (1, 0, 3, 2) and not is_sharded
    x = typecast(card, x, DataType.BFLOAT16) if widens else x
    if order == HC:
        result = _transpose(card, x, order, config)
    else:
        result = _permute_program(card, x, order, spec_like(x.spec, [spec.dims[axis] for axis in order], config))
    return typecast(card, result, spec.dtype) if widens else result


def _permute_program(card: Card, x: CardTensor, order: Dims, out: TensorSpec) -> CardTensor:
    spec, last, advice = x.spec, len(order) - 1, ""
    pair, line = 2 * tile_bytes(spec.dtype), FACE * element_bytes(spec)
    padding = line * bool(out.dims[-2] % spec.tile.height)
    if spec.layout is Layout.ROW_MAJOR and order[-1] == last:
        buffers = {"rows": 2 * round_up(spec.dims[-1] * element_bytes(spec), alignment(card, spec))}
        advice = "They hold whole rows; in TILE layout they would not."
    elif spec.layout is Layout.ROW_MAJOR:
        buffers = dict.fromkeys(("input", "output", "tilized"), pair)
    elif order[-1] >= last - 1:
        cuts_tiles = min(order[-2:]) < last - 1
        buffers = {"input": pair, "padding": padding * cuts_tiles, "transposed": pair * (order[-1] != last)}
    else:
        pair += 2 * max(alignment(card, spec) - line, 0)
        buffers = {"input": pair, "tilized": pair, "output": pair, "padding": padding}
    return card.run(Run("move", "PermuteDeviceOperation", buffers, advice=advice, config=order), [x], out)


def _swap(card: Card, x: CardTensor, order: Dims, config: MemoryConfig | None) -> CardTensor:
    spec, like = x.spec, config or x.spec.memory_config
    dims = [spec.dims[axis] for axis in order]
    if (config is None and order != CN and like.shard_spec) or (like.is_sharded() and not checks.has_shards(like)):
        like = shards.after_transpose(spec, spec_like(spec, dims, MemoryConfig()), like, order == WH, card.grid)
    out, is_rows = spec_like(spec, dims, like), spec.layout is Layout.ROW_MAJOR
    height, width = (round_up(size, TILE_SIZE) for size in spec.dims[-2:])
    if is_rows and (
        not spec.memory_config.is_sharded()
        or (order == WH and (2 * width + 2 * height + height * width) * element_bytes(spec) > l1_room(card))
    ):
        return _permute_program(card, x, order, out)
    buffers = _swap_buffers(card, spec, order, out)
    return card.run(Run("move", "TransposeDeviceOperation", buffers, config=order), [x], out)


def _swap_buffers(card: Card, spec: TensorSpec, order: Dims, out: TensorSpec) -> dict[str, int]:
    tile, row = tile_bytes(spec.dtype), spec.dims[-1] * element_bytes(spec)
    in_place = _stays_in_shards(spec, order, out)
    if spec.layout is Layout.TILE:
        if order == WH:
            return {} if in_place else {"input": 2 * tile, "output": 2 * tile}
        is_padded = order == HC and spec.dims[1] % spec.tile.width != 0
        return {"input": 2 * tile, "padding": is_padded * FACE**2 * element_bytes(spec)}
    if order == CN:
        return {"rows": 2 * row}
    if order == HC:
        page = max(round_up(each.page_bytes, alignment(card, each)) for each in (spec, out))
        return {} if in_place else {"rows": ceil_div(math.prod(spec.dims[:-1]), math.prod(card.grid)) * max(row, page)}
    high, wide = (ceil_div(size, TILE_SIZE) for size in spec.dims[-2:])
    staged = high * (not in_place or high > 8)
    tiles = {"input": 2 * wide, "output": 2 * staged, "tilized matrix": high * wide, "transposed": staged}
    return {name: count * tile for name, count in tiles.items()}


def _stays_in_shards(spec: TensorSpec, order: Dims, out: TensorSpec) -> bool:
    """Whether a swap works on the shards where they lie."""
    old, new = spec.memory_config.shard_spec, out.memory_config.shard_spec
    if old is None or new is None or old.grid != new.grid:
        return False
    for config, shard in ((spec.memory_config, old), (out.memory_config, new)):
        is_ragged = spec.layout is Layout.ROW_MAJOR and shard.height * shard.width % TILE_SIZE**2
        if config.buffer_type is BufferType.DRAM or config.memory_layout is shards.BLOCK or is_ragged:
            return False
    *batch, height, width = spec.padded_shape
    if old.width != width or flattened(spec.padded_shape)[0] % old.height:
        return False
    if order == HC:
        return new.width == width
    has_whole_matrices = new.width == height and not (old.height % height or new.height % width)
    return has_whole_matrices or (batch == [1, 1] and new.height == width)
