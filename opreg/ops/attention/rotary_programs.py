"""The card's programs for rotary embeddings. They work on one row of tiles, a head wide, at a time."""

from __future__ import annotations

from collections.abc import Callable

from opreg.api import Card, CardTensor, Run
from opreg.ops.attention.operands import row_bytes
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


def _two_rows(x: TensorSpec) -> int:
    """A shard is its own buffer."""
    return 0 if x.memory_config.is_sharded() else 2 * row_bytes(x)


def swap_halves(x: TensorSpec) -> Run:
    pair = 2 * tile_bytes(x)
    return Run(
        "map", "RotateHalfDeviceOperation", {"second half": pair, "-1": TILE, "first half": pair, "output": pair}
    )


def turn_halves(
    name: str, x: TensorSpec, cos: TensorSpec, sin: TensorSpec, out: TensorSpec, one_token: bool = False
) -> Run:
    width, tile, tables = ceil_div(x.dims[-1], TILE_SIZE), tile_bytes(x), tile_bytes(cos) + tile_bytes(sin)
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
    products = sum(map(row_bytes, (x, cos, sin)))
    return Run("map", name, {"-1": TILE, "products": products})


def turn_pairs_in_shards(name: str, x: TensorSpec) -> Run:
    return Run("map", name, {"products": 3 * (row_bytes(x) if x.layout is Layout.TILE else TILE)})


def _holders(spec: TensorSpec) -> int:
    shards = spec.memory_config.shard_spec
    return shards.grid.num_cores() if shards else 0


def turn_pairs(card: Card, x: TensorSpec, cos: TensorSpec, turn: TensorSpec) -> Run:
    (batch, heads, length, _), row, cores = x.dims, row_bytes(x), card.grid.x * card.grid.y
    tiles = ceil_div(length, TILE_SIZE)
    rows = ceil_div(tiles, cores // (min(batch, cores) or 1))  # of each head, on a core
    kept = 1 if rows * heads > MOST_KEPT_ROWS or cos.dims[1] == heads or _holders(cos) else rows
    tables = 4 * kept * row
    if batch * tiles <= _holders(cos):  # each core's shard is its row, and only idle cores need a buffer
        tables = 2 * TILE if _holders(cos) < cores else 0
    buffers = {
        "input": 2 * kept * row,
        "cos and sin": tables,
        "trans_mat": TILE if _holders(turn) < cores else 0,
        "products": 3 * row,
        "output": 2 * row,
        "zeros": row,
    }
    return Run("map", "RotaryEmbeddingLlamaDeviceOperation", buffers)
