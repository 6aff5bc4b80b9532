"""The card's programs for rotary embeddings. They work on one row of tiles, a head wide, at a time."""

from __future__ import annotations

from collections.abc import Callable

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs.layouts import tiled
from opreg.ops.programs.tiling import tilize
from opreg.ops.rules.buffers import tile_bytes
from opreg.tensor import TILE_SIZE, DataType, Layout, TensorSpec, ceil_div

TILE = tile_bytes(DataType.BFLOAT16)
MOST_KEPT_ROWS = 8  # over all of a core's heads; with more, Llama's program reads the tables again for each


def after_tilizing(run: Run, out: TensorSpec) -> Callable[..., CardTensor]:
    def steps(card: Card, *inputs: CardTensor) -> CardTensor:
        tiles = [
            x if x.spec.layout is Layout.TILE else tilize(card, x, tiled(x.spec, None, None), pads=True) for x in inputs
        ]
        return card.run(run, tiles, out)

    return steps


def _width(x: TensorSpec) -> int:
    return ceil_div(x.dims[-1], TILE_SIZE)


def _two_rows(x: TensorSpec) -> int:
    """A shard is its own buffer."""
    return 0 if x.memory_config.is_sharded() else 2 * _width(x) * tile_bytes(x)


def swap_halves(x: TensorSpec) -> Run:
    pair = 2 * tile_bytes(x)
    return Run(
        "map", "RotateHalfDeviceOperation", {"second half": pair, "-1": TILE, "first half": pair, "output": pair}
    )


def turn_halves(
    name: str, x: TensorSpec, cos: TensorSpec, sin: TensorSpec, out: TensorSpec, one_token: bool = False
) -> Run:
    width, tile, tables = _width(x), tile_bytes(x), tile_bytes(cos) + tile_bytes(sin)
    by_product = width == 1  # halves of a tile cannot be read apart, so a product turns them
    buffers = {
        "input": _two_rows(x),
        "turned input": min(tile, TILE) if by_product else 2 * width * tile,
        "cos and sin": (1 if one_token else 2) * width * tables,
        "-1": 0 if by_product else TILE,
        "products": 3 * tile if by_product else tile + tables,
        "output": _two_rows(out),
        "the token's cos and sin": width * (tables + 2 * TILE) if one_token else 0,
    }
    return Run("map", name, buffers, config=one_token)


def turn_halves_in_shards(name: str, x: TensorSpec, cos: TensorSpec, sin: TensorSpec) -> Run:
    products = _width(x) * sum(map(tile_bytes, (x, cos, sin)))
    return Run("map", name, {"-1": TILE, "products": products})


def turn_pairs_in_shards(name: str, x: TensorSpec) -> Run:
    return Run("map", name, {"products": 3 * (_width(x) if x.layout is Layout.TILE else 1) * tile_bytes(x)})


def turn_pairs(card: Card, x: TensorSpec, cos: TensorSpec, turn: TensorSpec) -> Run:
    (batch, heads, length, _), row, cores = x.dims, _width(x) * TILE, card.grid.x * card.grid.y
    rows = ceil_div(ceil_div(length, TILE_SIZE), cores // (min(batch, cores) or 1))  # of each head, on a core
    kept = 1 if rows * heads > MOST_KEPT_ROWS or cos.dims[1] == heads else rows
    on_table, on_turn = (
        each.grid.num_cores() if each else 0 for each in (cos.memory_config.shard_spec, turn.memory_config.shard_spec)
    )
    tables = 2 * 2 * kept * row
    if on_table and rows == 1 and batch == 1 and cos.dims[1] == 1:  # only cores with no shard need a buffer
        tables = 0 if on_table >= cores else 2 * TILE
    buffers = {
        "input": 2 * kept * row,
        "cos and sin": tables,
        "trans_mat": 0 if on_turn >= cores else TILE,
        "products": 3 * row,
        "output": 2 * row,
        "zeros": row,
    }
    return Run("map", "RotaryEmbeddingLlamaDeviceOperation", buffers)
