"""What a card does to gather and scatter. Its programs work along rows, so other axes are swapped there and back."""

from __future__ import annotations

import math

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import joins, slices
from opreg.ops.programs.layouts import to_layout
from opreg.ops.programs.rows import WHOLE_ROWS
from opreg.ops.programs.shapes import reshape, spec_like, view
from opreg.ops.programs.tiling import fill_pad
from opreg.ops.programs.transposes import permute, transpose
from opreg.ops.rules import shards
from opreg.ops.rules.buffers import element_bytes, l1_room, tile_bytes
from opreg.ops.rules.shards import interleaved
from opreg.tensor import TILE_SIZE, BufferType, DataType, Layout, MemoryConfig, TensorSpec, round_up
from opreg.tensor.paging import flattened

WIDEST_HELD = 60  # tiles in a row that gather holds all at once


def _swapped(card: Card, x: CardTensor, axis: int) -> CardTensor:
    return x if axis == len(x.spec.dims) - 1 else transpose(card, x, axis, -1)


def _as_4d(x: CardTensor) -> CardTensor:
    dims = (1, 1, 1, *x.spec.dims)
    return view(x, (math.prod(dims[:-3]), *dims[-3:]))


def _corner(card: Card, x: CardTensor, dims: tuple[int, ...]) -> CardTensor:
    return slices.slice(card, x, [0] * len(dims), None, spec_like(x.spec, dims))


def gather(card: Card, x: CardTensor, index: CardTensor, *, axis: int, config: MemoryConfig | None) -> CardTensor:
    config, like = config or x.spec.memory_config, index.spec
    index = _swapped(card, index, axis)
    index = fill_pad(card, _as_4d(index))
    whole = _as_4d(_swapped(card, x, axis))
    x = fill_pad(card, _corner(card, whole, (*index.spec.padded_shape[:3], whole.spec.dims[3])))
    del whole
    width, tile = x.spec.padded_shape[3] // TILE_SIZE, tile_bytes(x.spec.dtype)
    held = width if max(width, index.spec.padded_shape[3] // TILE_SIZE) <= WIDEST_HELD else 2
    buffers = {"input": held * tile, "index": tile_bytes(index.spec.dtype), "output": tile}
    out = spec_like(x.spec, index.spec.dims, config)
    result = card.run(Run("move", "GatherDeviceOperation", buffers), [x, index], out)
    if axis != len(like.dims) - 1:
        result = transpose(card, result, axis + 4 - len(like.dims), -1, like.memory_config)
    return reshape(card, result, like.dims)


def _spread_index(card: Card, index: CardTensor, width: int) -> CardTensor:
    """An index for each element of the rows that `index` names."""
    column = reshape(card, index, (*index.spec.dims, 1))
    return joins.repeat(card, column, spec_like(column.spec, (*index.spec.dims, width)))


def tosa_gather(card: Card, x: CardTensor, index: CardTensor, *, config: MemoryConfig | None) -> CardTensor:
    index = _spread_index(card, index, x.spec.dims[2])
    return gather(card, x, index, axis=1, config=config)


def _scatter_rows(
    card: Card, x: CardTensor, index: CardTensor, src: CardTensor, config: MemoryConfig, reduce: str | None
) -> CardTensor:
    out = card.allocate(spec_like(x.spec, x.spec.dims, config))
    longest = max(round_up(l1_room(card) // 16 * 9 // 10 - 32, 32), 32)  # rows are cut to what free L1 can hold
    specs = {"input": x.spec, "index": index.spec, "src": src.spec, "output": out.spec}
    if reduce and x.spec.dtype is DataType.BFLOAT16:
        specs["float32 totals"] = spec_like(x.spec, x.spec.dims, MemoryConfig()).replace(dtype=DataType.FLOAT32)
    buffers = {name: round_up(min(spec.dims[-1], longest) * element_bytes(spec), 32) for name, spec in specs.items()}
    return card.run(Run("move", "ScatterDeviceOperation", buffers, config=reduce), [x, index, src], out)


def scatter(
    card: Card,
    x: CardTensor,
    index: CardTensor,
    src: CardTensor,
    *,
    axis: int,
    config: MemoryConfig,
    reduce: str | None,
) -> CardTensor:
    def as_rows(tensor: CardTensor, dims: tuple[int, ...]) -> CardTensor:
        if tensor.spec.dims in ((0,), (1,)):
            return tensor
        tensor = _corner(card, tensor, dims)
        tensor = to_layout(card, tensor, Layout.ROW_MAJOR)
        return _swapped(card, tensor, axis)

    rows = as_rows(x, x.spec.dims), as_rows(index, index.spec.dims), as_rows(src, index.spec.dims)
    result = _scatter_rows(card, *rows, config, reduce)
    result = _swapped(card, result, axis)
    return to_layout(card, result, x.spec.layout)


def tosa_scatter(card: Card, x: CardTensor, index: CardTensor, src: CardTensor, *, config: MemoryConfig) -> CardTensor:
    def as_rows(tensor: CardTensor, is_index: bool = False) -> CardTensor:
        if is_index:  # it goes by way of the host, to become uint16
            spec = _spread_index(card, tensor, x.spec.dims[2]).spec
            tensor = card.allocate(spec.replace(dtype=DataType.UINT16))
        tensor = transpose(card, tensor, 1, 2)
        return to_layout(card, tensor, Layout.ROW_MAJOR)

    rows = as_rows(x), as_rows(index, is_index=True), as_rows(src)
    scattered = _scatter_rows(card, *rows, config, None)
    return to_layout(card, transpose(card, scattered, 1, 2), x.spec.layout)


def _fills_own_shards(spec: TensorSpec, ids: TensorSpec) -> bool:
    """Whether each core can fill its shard alone. They must be even, and height shards must be one slice each."""
    shard, (height, width) = spec.memory_config.shard_spec, flattened(spec.padded_shape)
    if shard is None or height % shard.height or width % shard.width:
        return False
    is_one_slice = shard.height * spec.dims[0] == height and ids.memory_config.buffer_type is BufferType.L1
    return is_one_slice or spec.memory_config.memory_layout is not shards.HEIGHT


def indexed_fill(
    card: Card, ids: CardTensor, x: CardTensor, new: CardTensor, *, axis: int, out: TensorSpec
) -> CardTensor:
    """The program copies whole pages, so an axis within a page is first brought to the front."""
    rank, is_tiled = len(out.dims), out.layout is Layout.TILE
    order = axis, *range(axis), *range(axis + 1, rank)
    turns, filled = axis >= rank - 1 - is_tiled, out
    if turns:
        x, new = (permute(card, each, order, interleaved(x.spec.memory_config)) for each in (x, new))
        filled = x.spec
    in_place = axis == 0 and x.spec.memory_config == filled.memory_config and _fills_own_shards(x.spec, ids.spec)
    page = tile_bytes(out.dtype) if is_tiled else round_up(x.spec.dims[-1] * element_bytes(out), 32)
    buffers = {"pages": 0 if in_place else 2 * page, "batch_id": 2 * round_up(4 * ids.spec.volume, 32)}
    run = Run("move", "IndexedFillDeviceOperation", buffers, advice=WHOLE_ROWS * (not is_tiled), config=axis)
    result = card.run(run, [ids, x, new], filled)
    return permute(card, result, [order.index(each) for each in range(rank)], out.memory_config) if turns else result


def isin(card: Card, elements: CardTensor, wanted: CardTensor) -> CardTensor:
    """The program takes two flat rows, and fills four fifths of L1 with pieces of them whatever their length."""
    spec, size = elements.spec, element_bytes(elements.spec)
    elements = to_layout(card, elements, Layout.ROW_MAJOR)
    wanted = to_layout(card, wanted, Layout.ROW_MAJOR)
    elements = reshape(card, elements, [spec.volume])
    wanted = reshape(card, wanted, [wanted.spec.volume])
    piece = card.chip.l1_size * 4 // 5 // (3 * size) // 64 * 64
    buffers = {"elements": piece * size, "test_elements": piece * size, "output": piece * 4}
    run = Run("map", "IsInDeviceOperation", buffers, advice="Their size is fixed; 32-bit elements need the least.")
    result = card.run(run, [elements, wanted], elements.spec.replace(dtype=DataType.UINT32))
    result = reshape(card, result, spec.dims)
    return to_layout(card, result, spec.layout)
