"""The card's views and reshapes. Its other ways to move elements are in `transposes`, `slices` and `joins`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from opreg.api import Card, CardTensor, Run
from opreg.device.chips import L1_ALIGNMENT
from opreg.device.steps import Steps
from opreg.ops.programs import memory
from opreg.ops.programs.elementwise import typecast
from opreg.ops.rules import shards
from opreg.ops.rules.buffers import alignment, element_bytes, tile_bytes
from opreg.ops.rules.shards import interleaved
from opreg.tensor import Array, DataType, Dims, Layout, MemoryConfig, TensorSpec, Tile, ceil_div, round_up

MAP_ENTRY = 4  # words that describe one run of elements
SAMPLE = 64  # tiles, of each of three kinds, that a large reshape's map is sized by


def allocating(spec: TensorSpec) -> Steps:
    """The steps of a call that runs no program, such as one whose result the host writes."""
    return lambda card, *_: card.allocate(spec)


def viewing(spec: TensorSpec) -> Steps:
    """The steps of a call whose result has values of its own here, and on a card is its input's memory."""
    return lambda card, x: x.view(spec)


def spec_like(spec: TensorSpec, dims: Sequence[int], config: MemoryConfig | None = None) -> TensorSpec:
    """`spec` with another shape, in `config` or its own. It is interleaved if those shards cannot hold it."""
    config = config or shards.with_2d_shards(spec).memory_config
    plain = spec.replace(shape=dims, memory_config=interleaved(config))
    return plain.replace(memory_config=config) if shards.can_hold(config, plain) else plain


def view(x: CardTensor, dims: Sequence[int]) -> CardTensor:
    return x if tuple(dims) == x.spec.dims else x.view(spec_like(x.spec, dims))


def unsharded(card: Card, x: CardTensor) -> CardTensor:
    """`x`, interleaved in the memory that it is in."""
    config = x.spec.memory_config
    if not config.is_sharded():
        return x
    return memory.sharded_to_interleaved(card, x, x.spec.replace(memory_config=interleaved(config)))


def keeps_pages(spec: TensorSpec, dims: Dims) -> bool:
    """Whether every page of `spec` holds the same elements under the shape `dims`."""
    (height, width), (new_height, new_width) = (1, 1, *spec.dims)[-2:], (1, 1, *dims)[-2:]
    unit = spec.page_shape[0]
    return width == new_width and (height == new_height or height % unit == new_height % unit == 0)


def reshape(card: Card, x: CardTensor, out: TensorSpec | Sequence[int]) -> CardTensor:
    """`ttnn.reshape` to a spec, or to a shape in the same memory."""
    out = out if isinstance(out, TensorSpec) else spec_like(x.spec, out)
    old, new = x.spec.memory_config, out.memory_config
    stays = (new.is_sharded(), new.buffer_type) == (old.is_sharded(), old.buffer_type)
    if not out.volume or (stays and keeps_pages(x.spec, out.dims)):
        return x.view(out)
    plain = out.replace(memory_config=interleaved(new))
    if x.spec.layout is Layout.ROW_MAJOR:
        source = unsharded(card, x)
        result = _reshape_rows(card, source, plain)
    elif x.spec.dtype is DataType.BFLOAT8_B:
        source = unsharded(card, x) if new.is_sharded() else x
        source = typecast(card, source, DataType.BFLOAT16)
        result = _reshape_tiles(card, source, plain.replace(dtype=DataType.BFLOAT16))
        result = typecast(card, result, x.spec.dtype)
    else:
        return _reshape_tiles(card, x, out)
    return memory.interleaved_to_sharded(card, result, out) if new.is_sharded() else result


def reshape_on_device(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    """TT-NN's older reshape. Rows of odd widths go by way of the host."""
    widths = [(1, *spec.padded_shape)[-1] for spec in (x.spec, out)]
    if widths[0] == out.dims[-1] or (out.layout is Layout.ROW_MAJOR and math.gcd(*widths) % 8):
        return card.allocate(out)
    if out.layout is Layout.TILE:
        buffers = {"tiles": 2 * tile_bytes(out), "realigned": alignment(card, x.spec) * (alignment(card, x.spec) > 32)}
    else:
        buffers = {"rows": ceil_div(out.volume // max(widths), math.prod(card.grid)) * max(widths) * element_bytes(out)}
    advice = "They hold all of a core's rows; ttnn.reshape needs less."
    return card.run(Run("move", "ReshapeDeviceOperation", buffers, advice=advice), [x], out)


def _reshape_rows(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    old, new = ((1, *spec.dims)[-1] * element_bytes(spec) for spec in (x.spec, out))
    buffers = {"input rows": 2 * (round_up(old, 64) + 64), "output row": round_up(new, 64) + 16}
    if max(old, new) % min(old, new) == 0:  # both of a core's movers then take part
        buffers |= {f"second mover's {name}": size for name, size in buffers.items()}
    advice = "They hold whole rows of both shapes; in TILE layout they would not."
    return card.run(Run("move", "ReshapeViewDeviceOperation", buffers, advice=advice), [x], out)


def _reshape_tiles(card: Card, x: CardTensor, out: TensorSpec) -> CardTensor:
    """A map in DRAM tells the program which runs of elements make up each tile of the result."""
    runs = _most_runs((1, 1, *x.spec.dims)[-2:], (1, 1, *out.dims), x.spec.tile)
    table = TensorSpec((out.num_pages, MAP_ENTRY * (runs + runs % L1_ALIGNMENT)), DataType.UINT32, Layout.ROW_MAJOR)
    buffers = {"map": table.page_bytes, "input": tile_bytes(out.dtype), "output": tile_bytes(out.dtype)}
    return card.run(Run("move", "ReshapeViewDeviceOperation", buffers, tables=(table,)), [x], out)


@functools.lru_cache(1024)
def _most_runs(plane: Dims, dims: Dims, tile: Tile) -> int:
    """The longest entry in the map from matrices of shape `plane` to `dims`.

    An entry has as many places for each tile that it reads as the busiest of them needs.
    """
    (high, wide), (face_high, face_wide) = tile.tile_shape, tile.face_shape
    (old_height, old_width), (height, width) = plane, dims[-2:]
    period = old_width * (old_height if old_height % high else high)  # after which the input's tiles repeat

    # Tiles of one size that start at the same point of that period are alike.
    batches = min(math.prod(dims[:-2]), period // math.gcd(period, height * width))
    batch, top, left = np.ogrid[:batches, :height:high, :width:wide]
    sizes = (np.minimum(height - top, high) - 1) * wide + np.minimum(width - left, wide) - 1
    kinds = np.unique(((batch * height + top) * width + left) % period * (high * wide) + sizes)
    if len(kinds) > 3 * SAMPLE:
        spread = np.arange(SAMPLE) * 2654435761 % len(kinds)
        kinds = np.concatenate([kinds[:SAMPLE], kinds[spread], kinds[-SAMPLE:]])
    starts, sizes = np.divmod(kinds[:, None, None], high * wide)

    def offset(row: Array, column: Array) -> Array:
        face = row // face_high * (wide // face_wide) + column // face_wide
        return np.asarray((face * face_high + row % face_high) * face_wide + column % face_wide)

    kind, row, column = np.nonzero((np.arange(high)[:, None] <= sizes // wide) & (np.arange(wide) <= sizes % wide))
    rows, old_column = np.divmod(starts.ravel()[kind] + row * width + column, old_width)
    matrix, old_row = np.divmod(rows, old_height)
    page = ((matrix * old_height + old_row - old_row % high) * old_width + old_column // wide) * len(kinds) + kind
    goes_on = np.diff(offset(old_row % high, old_column % wide)) == 1
    goes_on &= (np.diff(offset(row, column)) == 1) & (np.diff(page) == 0)
    pages, runs = np.unique(page[np.append(True, ~goes_on)], return_counts=True)
    return int((np.bincount(pages % len(kinds))[pages % len(kinds)] * runs).max())
