"""What the card does to rank elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import shapes, slices, tiling, transposes
from opreg.ops.programs.memory import in_dram
from opreg.ops.programs.reductions import tiled, tiles_of
from opreg.ops.rules.buffers import BFLOAT16_TILE, alignment, tile_bytes
from opreg.tensor import (
    TILE_SIZE,
    CoreRange,
    CoreRangeSet,
    DataType,
    Layout,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.cores import rectangle

_NARROWEST = 2 * TILE_SIZE  # the card merges tiles in pairs
SHARED_WIDTHS = 8192, 16384, 32768  # the rows that topk can share among cores


def argmax_steps(
    card: Card, x: CardTensor, *, out: TensorSpec, lone: bool, multicore: bool, grid: CoreRangeSet | None
) -> CardTensor:
    """A core holds a whole row, or its share of one. With `lone`, a row of the result has one element."""
    spec = x.spec
    if not spec.volume or not spec.dims:
        return card.allocate(out)
    width, size, results = spec.padded_shape[-1], spec.dtype.bits // 8, 1 if lone else spec.dims[-2]
    buffers, advice = {"input": width * size, "output": 4 * results}, "use_multicore=True shares each row among cores."
    if spec.layout is Layout.TILE:
        buffers["input"] = tile_bytes(spec)
    elif multicore:
        unit = alignment(card, spec) // 2
        blocks = ceil_div(width, unit)
        cores, advice = grid.num_cores() if grid else min(blocks, math.prod(card.grid)), "keepdim=True needs less."
        buffers = {
            "input": round_up(ceil_div(blocks, cores) * unit * size, 32),
            "output": round_up(4 * results, 32),
            "each core's indices": round_up(4 * results, 32) * cores,
            "each core's maxima": round_up(size * results, 32) * cores,
        }
    return card.run(Run("reduce", "ArgMaxDeviceOperation", buffers, advice=advice), [x], out)


def _resized(spec: TensorSpec, width: int) -> TensorSpec:
    return tiles_of(spec, (*spec.dims[:-1], width), spec.memory_config)


def _widened(card: Card, x: CardTensor, width: int, multicore: bool = True) -> CardTensor:
    return slices.pad(card, x, None, _resized(x.spec, width), multicore=multicore)


def _last(card: Card, x: CardTensor, axis: int) -> CardTensor:
    """`x` with `axis` last, in rank 4 or more."""
    x = transposes.transpose(card, tiled(card, x), axis, -1) if axis != len(x.spec.dims) - 1 else tiled(card, x)
    return shapes.view(x, (1,) * (4 - len(x.spec.dims)) + x.spec.dims)


def _restored(card: Card, results: list[CardTensor], axis: int, outs: Sequence[TensorSpec]) -> list[CardTensor]:
    """Cut the values and the indices to size, and then give the last dimension its place back."""
    rank = len(outs[0].dims)
    for at in 0, 1:
        cut = _resized(results[at].spec, outs[at].dims[axis])
        results[at] = slices.slice(card, results[at], [0] * len(cut.dims), None, cut)
    for at in () if axis == rank - 1 else (0, 1):
        results[at] = transposes.transpose(card, results[at], axis - rank, -1)
    return results


def _allocated(card: Card, x: TensorSpec, width: int, outs: Sequence[TensorSpec]) -> list[CardTensor]:
    values = tiles_of(x, (*x.dims[:-1], width), outs[0].memory_config)
    return [card.allocate(values), card.allocate(values.replace(dtype=outs[1].dtype))]


def topk_steps(
    card: Card,
    x: CardTensor,
    labels: CardTensor | None = None,
    *,
    axis: int,
    outs: Sequence[TensorSpec],
    grid: CoreRangeSet | None,
    is_given: bool,
) -> list[CardTensor]:
    """If the outputs are given, the card writes them as they are."""
    if not outs[0].volume or not x.spec.dims:
        return [card.allocate(each) for each in outs]
    x = y = _last(card, x, axis)
    if x.spec.dims[-1] < _NARROWEST:
        y = _widened(card, x, _NARROWEST, x.spec.dtype is DataType.BFLOAT16 and in_dram(x.spec))
    y = tiling.fill_pad(card, y)
    best = ceil_div(outs[0].dims[axis], TILE_SIZE)
    results = _allocated(card, y.spec, outs[0].dims[axis] if is_given else best * TILE_SIZE, outs)
    card.run(_topk_run(y.spec, results[1].spec, best, grid or rectangle(*card.grid)), [y, labels], *results)
    return _restored(card, results, axis, outs)


def _topk_run(x: TensorSpec, indices: TensorSpec, best: int, grid: CoreRangeSet) -> Run:
    """The program that keeps the `best` tiles of each row. Block floats are sorted as bfloat16."""
    width, value, index = x.padded_shape[-1], tile_bytes(x), tile_bytes(indices)
    wide, workers = max(value, BFLOAT16_TILE), _topk_workers(width, grid) if best <= 2 else None
    if workers is None:
        buffers = {
            "input": 2 * value,
            "indices": 2 * index,
            "transposed values": 4 * wide,
            "transposed indices": 4 * index,
            "best values": 2 * best * wide,
            "best indices": 2 * best * index,
            "output values": best * value,
            "output indices": best * index,
        }
        return Run("reduce", "TopKDeviceOperation", buffers, advice="k governs their size.")
    count, (left, top) = workers.num_cores(), workers.bounding_box().end
    share, last = width // TILE_SIZE // count, CoreRangeSet([CoreRange((left, top + 1), (left, top + 1))])
    shared: dict[str, int | tuple[int, CoreRangeSet]] = {
        "input": 4 * value,
        "indices": 4 * index,
        "gathered values": count * best * wide,
        "gathered indices": count * best * index,
        "output indices": 2 * index,
        "transposed values": (share * wide, workers),
        "transposed indices": (share * index, workers),
        "best values": (2 * wide, workers),
        "output values": (2 * value, last),
        "merged values": (count * best * wide, last),
        "merged indices": (count * best * index, last),
    }
    return Run("reduce", "TopKDeviceOperation", shared, advice="k and sub_core_grids govern their size.")


def _topk_workers(width: int, grid: CoreRangeSet) -> CoreRangeSet | None:
    """The largest rectangle of a power of two cores that leaves a column and two rows of the first range spare."""
    if width not in SHARED_WIDTHS or grid.empty():
        return None
    box = grid.ranges()[0]
    across, down = box.grid_size().x - 1, box.grid_size().y - 2
    if min(across, down) < 1 or across * down < 2:
        return None
    end = [start + (1 << size.bit_length() - 1) - 1 for start, size in zip(box.start, (across, down), strict=True)]
    return CoreRangeSet([CoreRange(box.start, end)])


def sort_steps(card: Card, x: CardTensor, *, axis: int, outs: Sequence[TensorSpec]) -> list[CardTensor]:
    """A row is padded to a power of two, and held by one core, by all of them, or in the outputs."""
    if not x.spec.volume or not x.spec.dims or x.spec.dims[axis] == 1:
        return [card.allocate(each) for each in outs]

    def prepared() -> CardTensor:
        moved = _last(card, x, axis)
        filled, width = tiling.fill_pad(card, moved), moved.spec.padded_shape[-1]
        wanted = max(1 << (width - 1).bit_length(), _NARROWEST)
        return filled if wanted == width else _widened(card, filled, wanted)

    y = prepared()
    results = _allocated(card, y.spec, y.spec.dims[-1], outs)
    width, cores = y.spec.padded_shape[-1] // TILE_SIZE, math.prod(card.grid)
    if width <= 64:
        counts, others = {"input": 4, "transposed": width, "output": 2}, {"signal": 1024}
    elif width <= cores * min(max(width // cores, 2), 128):
        share = min(max(width >> cores.bit_length() - 1, 2), 128)
        counts = {"input": 2, "transposed": share, "output": 2, "exchanged": 2, "received": 2}
        others = {"table of cores": tile_bytes(DataType.UINT32), "signal": BFLOAT16_TILE}
        card.allocate(TensorSpec((1, 2 * ceil_div(width, share)), DataType.UINT32, Layout.ROW_MAJOR))
    else:
        counts, others = {"input": 2, "transposed": 2, "output": 2}, {}
    sizes = {"values": tile_bytes(y.spec), "indices": tile_bytes(results[1].spec)}
    buffers = {f"{stage} {part}": count * size for stage, count in counts.items() for part, size in sizes.items()}
    card.run(Run("reduce", "SortDeviceOperation", buffers | others), [y], *results)
    return _restored(card, results, axis, outs)
