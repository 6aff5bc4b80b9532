"""What the card does for a pool: it shards the images, gathers each core's windows, and reduces them."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import attrs
import numpy as np

from opreg.api import Card, CardTensor, Run
from opreg.ops.convolution.pool_layout import (
    Options,
    Pool,
    buffers_of,
    cores_of,
    input_shards,
    is_large,
    l1_needed,
    sharded_output,
)
from opreg.ops.convolution.slices import Slice, band_of, choose_slices, write_slice
from opreg.ops.programs import bands, layouts, memory, shapes, slices
from opreg.ops.programs.halo import halo, index_table, reader_table_length, spans_of
from opreg.ops.programs.reductions import reduce, tiles_of
from opreg.ops.rules.image_cores import Cores
from opreg.ops.rules.shards import interleaved
from opreg.ops.rules.windows import Window
from opreg.tensor import DRAM_MEMORY_CONFIG, TILE_SIZE, BufferType, Layout, MemoryConfig, TensorSpec


class PoolConfig(NamedTuple):
    """What a card compiles a pool's program from."""

    pool: Pool
    is_large: bool


def shares_exponents(source: TensorSpec, window: Window) -> bool:
    """Whether images of block floats end within a tile, which keeps them from a plain reduction."""
    return source.dtype.is_block_float and window.pixels // window.batch % TILE_SIZE > 0


def whole_images(card: Card, x: CardTensor, *, window: Window, out: TensorSpec) -> CardTensor:
    """The mean of each image is a plain reduction, once each image starts on a tile of its own."""
    batch, pixels, place = window.batch, window.pixels // window.batch, interleaved(out.memory_config)
    x = memory.to_memory_config(card, x, place)
    if pixels % TILE_SIZE:
        x = layouts.to_layout(card, x, Layout.ROW_MAJOR)
    channels = x.spec.dims[-1]
    images = shapes.reshape(card, x, (batch, 1, pixels, channels))
    y = reduce(card, images, [2], tiles_of(x.spec, (batch, 1, 1, channels), place), "mean", fill=False)
    y = shapes.reshape(card, y, (1, 1, batch, channels))
    y = layouts.to_layout(card, y, out.layout)
    return memory.to_memory_config(card, y, out.memory_config)


@attrs.frozen
class Sliding:
    """The steps of a pool whose window slides, with the result `out`."""

    pool: Pool
    options: Options
    out: TensorSpec
    is_sliced: bool

    def __call__(self, card: Card, x: CardTensor) -> list[CardTensor]:
        window, options = self.pool.window, self.options
        if len(x.spec.dims) == 2 and x.spec.volume == window.pixels and window.channels == 1:
            x = shapes.reshape(card, x, (1, *x.spec.dims, 1))
        images = x  # a reshaped copy lives to the end
        if self.is_sliced:
            return [self._in_slices(card, x)]
        cores, given = cores_of(x.spec, self.pool, options, card.grid), x.spec.memory_config
        if cores != Cores.holding(x.spec):
            x = self._sharded(card, images, cores)
        frees = options.frees_input or given.buffer_type is BufferType.DRAM
        return _in_l1(card, x, self.pool, options, frees, options.memory_config and self.out.memory_config)

    def _sharded(self, card: Card, x: CardTensor, cores: Cores) -> CardTensor:
        """Flatten and shard the images. Stray values beside the channels would spoil a block float's exponents."""
        wanted, (*rows, channels) = input_shards(x.spec, cores, self.pool.window.channels), x.spec.dims
        assert wanted.shard_spec
        given = x.spec.padded_shape[-1] if math.prod(rows[:-1]) == 1 else channels
        x = y = shapes.reshape(card, x, (1, 1, math.prod(rows), channels))
        if self.options.dtype.is_block_float and (missing := wanted.shard_spec.width * cores.cuts()[1] - given) > 0:
            y = slices.pad(
                card,
                x,
                None,
                shapes.spec_like(x.spec, (*x.spec.dims[:3], channels + missing)),
                multicore=x.spec.layout is Layout.TILE,
            )
            del x
        return memory.to_memory_config(card, y, wanted)

    def _in_slices(self, card: Card, x: CardTensor) -> CardTensor:
        window, options = self.pool.window, self.options._replace(moves_halo=True)
        x = memory.to_memory_config(card, x, DRAM_MEMORY_CONFIG)
        if x.spec.volume == window.pixels * window.channels:
            x = shapes.reshape(card, x, (window.batch, window.down.size, window.across.size, window.channels))
        source, out = x.spec, card.allocate(self.out)
        options = options._replace(scheme=cores_of(source, self.pool, options, card.grid).kind)

        def need(part: Slice) -> int:
            return l1_needed(source, self.pool.over(part), options, card.grid)

        parts = choose_slices(window, options.slice_config, options.layout, need, card.free_l1)
        for part in parts or [Slice(window, window.output_size, 0)]:
            flat = source.replace(shape=(1, 1, part.window.pixels, window.channels))
            wanted = input_shards(flat, cores_of(flat, self.pool.over(part), options, card.grid), window.channels)
            band = bands.padded_slice(card, x, band_of(source, part, wanted), config=part.start)
            write_slice(
                card, _in_l1(card, band, self.pool.over(_overpadded(part)), options, True, None).pop(), part, out
            )
        return out


def _overpadded(part: Slice) -> Slice:
    """In padding a slice's lines to whole tiles, the card forgets the padding that comes before them."""
    across = part.window.across
    if across.count == part.size[1]:
        return part
    after = (across.count - 1) * across.stride + across.reach - across.size
    return part._replace(window=part.window._replace(across=across._replace(after=after)))


def _in_l1(
    card: Card, x: CardTensor, pool: Pool, options: Options, frees: bool, place: MemoryConfig | None
) -> list[CardTensor]:
    """Pool a sharded `x`, and put the results in their `place`."""
    window, cores = pool.window, Cores.holding(x.spec)
    assert cores
    unit, in_dram = TILE_SIZE if options.layout is Layout.TILE else 1, options.tables_in_dram
    spans = spans_of(window, cores.cuts()[0], unit)
    if window.positions == 1:  # only then are idle cores sent nothing
        spans = (spans[0], *[(0, 0)] * (len(spans) - 1))
    gathered = halo(card, x, window, unit, in_dram, spans)
    if frees:
        card.free(x)
    if options.moves_halo:
        gathered = memory.move(card, gathered)
    out = sharded_output(pool, options, cores)
    results = [card.allocate(each) for each in (out, out.replace(dtype=pool.index_dtype))[: 1 + pool.indexed]]
    rows = cores.shard_shape((window.positions, 1), (unit, 1))[0]
    tables = [index_table(cores, reader_table_length(window, cores.cuts()[0], unit), in_dram)]
    buffers = buffers_of(pool, options, cores) | {"window starts": in_dram * 2 * tables[0].dims[1]}
    if pool.areas:
        tables.append(index_table(cores, _divisors_length(pool.areas, rows, cores.cuts()[0]), in_dram))
        buffers["divisors"] = in_dram * 6 * rows
    config = PoolConfig(pool, is_large(window, cores))
    card.run(Run("reduce", "Pool2D", buffers, cores=cores.grid, tables=tables, config=config), [gathered], *results)
    if place and place != out.memory_config:
        assert out.memory_config.shard_spec
        width = out.dims[3] if place.is_sharded() else out.memory_config.shard_spec.width * cores.cuts()[1]
        for at in range(len(results)):  # interleaved rows keep the padding of their shards
            results[at] = memory.to_memory_config(card, shapes.view(results[at], (*out.dims[:3], width)), place)
    return results


@functools.lru_cache(maxsize=1024)
def _divisors_length(areas: tuple[tuple[int, ...], tuple[int, ...]], rows: int, cores: int) -> int:
    """Three words for each run of windows with one divisor, on the core that has most."""
    shared = np.resize(np.outer(*areas), (cores, rows))
    return 3 * (1 + int(np.count_nonzero(np.diff(shared), axis=1).max()))
