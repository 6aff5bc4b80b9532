"""What the card asks of the operands of several ops here."""

from __future__ import annotations

import operator

from opreg.api import card_limit
from opreg.errors import OpError
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import INDICES, require_dtype, require_layout, require_rank
from opreg.tensor import TILE_SIZE, DataType, Layout, TensorSpec, ceil_div

# The dimensions of an operand, for `require_rank`.
FUSED = "batch", "1", "sequence", "width"
HEADS = "batch", "heads", "sequence", "head size"
TOKEN = "1", "users", "heads", "head size"
CACHE = "users or blocks", "heads", "tokens", "head size"


def row_bytes(spec: TensorSpec, dtype: DataType | None = None) -> int:
    """The size of one row of a tensor's tiles, in its own dtype or another."""
    return ceil_div(spec.dims[-1], TILE_SIZE) * tile_bytes(dtype or spec)


def require_whole_tiles(name: str, size: int) -> None:
    if size % TILE_SIZE:
        card_limit(f"{name} is {size}; the card takes a multiple of {TILE_SIZE}")


def require_one_index(name: str, spec: TensorSpec | None) -> None:
    """A number that comes in a tensor, so that it can change between the replays of a trace."""
    if spec is not None:
        require_dtype(name, spec, INDICES)
        if spec.volume != 1:
            raise OpError(f"{name} has shape {list(spec.dims)}, and must hold one index")


def check_cache(cache: TensorSpec) -> None:
    require_rank("the cache", cache, *CACHE)
    require_layout("the cache", cache, Layout.TILE)


def index_below(name: str, index: int, limit: int, what: str) -> int:
    index = operator.index(index)
    if not 0 <= index < limit:
        raise OpError(f"{name} is {index}, and the cache has {limit} {what}")
    return index
