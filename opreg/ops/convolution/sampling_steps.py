"""What the card does to read images at other places: for `upsample`, `grid_sample` and `rotate`."""

from __future__ import annotations

import functools
import math

import numpy as np

from opreg.api import Card, CardTensor, Run
from opreg.device import Arch
from opreg.ops.programs import memory
from opreg.ops.programs.halo import Spans, halo, index_table
from opreg.ops.programs.memory import aligned_page
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.cores import num_cores_to_corerangeset
from opreg.ops.rules.image_cores import Cores, tiles
from opreg.ops.rules.placement import shard_unit
from opreg.ops.rules.shards import HEIGHT, WIDTH
from opreg.ops.rules.windows import window_of
from opreg.tensor import TILE_SIZE, BufferType, CoreCoord, Dims, Layout, TensorSpec, ceil_div, round_up

MOST_BLENDED = 8 * TILE_SIZE  # the channels of a pixel that the card can blend at once
_FACE = TILE_SIZE // 2


def _pixel_bytes(spec: TensorSpec, channels: int | None = None) -> int:
    return (channels or spec.padded_shape[-1]) * spec.dtype.bits // 8


def nearest(card: Card, x: CardTensor, *, scales: tuple[float, float], out: TensorSpec) -> CardTensor:
    """Whole scales repeat pixels, from a table if they are in shards. Others look each pixel up."""
    spec, cores, shard = x.spec, Cores.holding(x.spec), x.spec.memory_config.shard_spec
    is_whole, buffers, tables = not (scales[0] % 1 or scales[1] % 1), {}, []
    if is_whole and not spec.memory_config.is_sharded():
        rows, row = math.prod(spec.padded_shape[:-1]), round_up(_pixel_bytes(spec), card.chip.dram_alignment)
        if spec.layout is Layout.TILE:
            rows, width = rows // TILE_SIZE, tiles(spec.dims[-1])
            row, buffers["output"] = width * tile_bytes(spec), width * tile_bytes(out.dtype)
        depth = 1 if rows <= math.prod(card.grid) else 2
        buffers = {name: depth * size for name, size in ({"input": row} | buffers).items()}
    elif is_whole and cores and shard and cores.kind is not WIDTH and not spec.memory_config.created_with_nd_shard_spec:
        tables.append(index_table(cores, _runs_length(spec.padded_shape[:3], shard.height, int(scales[0])), False))
    else:
        buffers["output"] = 4 * aligned_page(card, out)
    return card.run(Run("move", "UpsampleOperation", buffers, tables=tables), [x], out)


@functools.lru_cache(maxsize=1024)
def _runs_length(images: Dims, height: int, scale: int) -> int:
    """Four words for each run of pixels within a shard of `height`, for both readers that share a core's work."""
    source = np.arange(math.prod(images)).reshape(-1, images[2]).repeat(scale, 0).ravel()
    core, place = np.divmod(np.arange(len(source)), height * scale)
    reader = 2 * core + (place >= ceil_div(height * scale, 2))
    is_first = (np.diff(source, prepend=-2) != 1) | (source % height == 0) | (np.diff(reader, prepend=-1) != 0)
    return 8 * int(np.bincount(reader, is_first, minlength=1).max())


def bilinear_cores(source: TensorSpec, grid: CoreCoord) -> Cores:
    count = min(math.prod(source.dims[:3]), grid.x * grid.y)
    return Cores.holding(source) or Cores(HEIGHT, num_cores_to_corerangeset(count, grid, row_wise=True))


def bilinear(card: Card, x: CardTensor, *, scales: tuple[float, float], out: TensorSpec) -> CardTensor:
    """A halo gives each core the four pixels around each of its places."""
    dims, cores = x.spec.dims, bilinear_cores(x.spec, card.grid)
    pixels, channels = math.prod(x.spec.padded_shape[:3]), dims[3]
    if not Cores.holding(x.spec):
        x = memory.to_memory_config(card, x, cores.memory_config((pixels, channels), shard_unit(x.spec)))
    window, spans = window_of(dims, (2, 2), (1, 1), (1, 1), (1, 1)), _spans(dims, out.dims, scales, cores.cuts()[0])
    gathered = halo(card, x, window, 1, spans=spans)
    buffers = {
        "pixels": 8 * _pixel_bytes(x.spec, min(channels, MOST_BLENDED)),
        "second pixels": 8 * _pixel_bytes(x.spec),
        "weights": 4 * tile_bytes(x.spec),
    }
    own = out.replace(memory_config=cores.memory_config((math.prod(out.dims[:3]), channels), (1, 1)))
    y = card.run(Run("reduce", "UpsampleOperation", buffers, cores=cores.grid), [gathered], own)
    return memory.to_memory_config(card, y, out.memory_config)


@functools.lru_cache(maxsize=1024)
def _spans(dims: Dims, scaled: Dims, scales: tuple[float, float], cores: int) -> Spans:
    """What each core reads of the images, with a border of one pixel. The card adds its steps up in float32."""

    def firsts(count: int, scale: float) -> np.ndarray:
        steps = np.full(count, 1 / scale, np.float32)
        steps[0] = steps[0] / 2 + 0.5
        return steps.cumsum().astype(np.int64)

    rows, columns = map(firsts, scaled[1:3], scales)
    line = dims[2] + 2
    corners = ((np.arange(dims[0])[:, None] * (dims[1] + 2) + rows)[..., None] * line + columns).ravel()
    share = ceil_div(len(corners), cores)
    parts = (corners[core * share :][:share] for core in range(cores))
    return tuple((int(part.min()), int(part.max()) + line + 2) if part.size else (0, 0) for part in parts)


def _blending(source: TensorSpec, out: TensorSpec, readers: int, in_place: bool) -> dict[str, int]:
    return {
        "pixels": readers * 2 * tiles(source.padded_shape[-1]) * tile_bytes(source),
        "weights": readers * 2 * tile_bytes(source),
        "output": 0 if in_place else 2 * _pixel_bytes(out, round_up(out.dims[-1], _FACE)),
    }


def grid_sample_steps(
    card: Card, x: CardTensor, grid: CardTensor, *, mode: str, precomputed: bool, out: TensorSpec
) -> CardTensor:
    is_sharded = grid.spec.memory_config.is_sharded()
    points = 0 if is_sharded else aligned_page(card, grid.spec)
    if mode == "nearest":
        run = Run("move", "GridSampleOperation", {"points": 2 * points, "zeros": _pixel_bytes(out)})
    else:  # a second reader pays, unless the first spends its time waiting for pixels
        is_slow = card.chip.arch is Arch.BLACKHOLE and x.spec.dims[-1] > MOST_BLENDED - TILE_SIZE
        waits = precomputed and (is_slow or x.spec.memory_config.buffer_type is BufferType.DRAM)
        buffers = {"points": points} | _blending(x.spec, out, 1 + (is_sharded and not waits), is_sharded)
        run = Run("reduce", "GridSampleOperation", buffers, config=precomputed)
    return card.run(run, [x, grid], out)


def rotate_steps(card: Card, x: CardTensor, *, mode: str, out: TensorSpec) -> CardTensor:
    spec, is_sharded = x.spec, x.spec.memory_config.is_sharded()
    if mode == "bilinear":
        in_place = is_sharded or out.memory_config.is_sharded()
        buffers = {"fill": _pixel_bytes(spec)} | _blending(spec, out, 1, in_place)
    elif is_sharded:
        buffers = {"fill": _pixel_bytes(spec)}
    else:  # pixels pass in batches of up to five, as many as half of eight tiles hold
        pixel, share = aligned_page(card, spec) or 1, ceil_div(math.prod(spec.dims[:3]), math.prod(card.grid))
        count = min(share, 4 * tile_bytes(spec) // pixel)
        buffers = {"fill": pixel, "output": 2 * pixel * (count - count % 5 or count)}
    return card.run(Run("reduce" if mode == "bilinear" else "move", "RotateDeviceOperation", buffers), [x], out)
