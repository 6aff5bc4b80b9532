"""Paged caches: blocks of [heads, block size, head size], and a table of each user's blocks in order."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg.api import cached_rule, card_warning
from opreg.errors import OpError
from opreg.ops.attention.operands import CACHE
from opreg.ops.rules.checks import hint, require_rank, require_row_major
from opreg.tensor import TILE_SIZE, Array, BufferType, DataType, MemoryConfig, TensorSpec, round_up

SKIP = -1  # in place of a position or a block


@attrs.define(kw_only=True)
class PagedCacheGeometryOverride:
    """The shape in which a call reads the blocks of a cache that was made for another layer. 0 is the cache's own."""

    block_size: int = 0
    num_kv_heads: int = 0

    def active(self) -> bool:
        return bool(self.block_size or self.num_kv_heads)


class Geometry(NamedTuple):
    """The heads and block size that a call sees in a cache. `None` is the cache's own."""

    heads: int | None = None
    block_size: int | None = None

    @staticmethod
    def of(override: PagedCacheGeometryOverride | None, block_size: int | None = None) -> Geometry | None:
        hint("paged_cache_geometry", override, PagedCacheGeometryOverride)
        if override is not None and override.active():
            return Geometry(override.num_kv_heads or None, override.block_size or block_size)
        return None if block_size is None else Geometry(None, block_size)

    def seen(self, cache: TensorSpec, size: int) -> TensorSpec:
        """The spec of the cache as this geometry has it, with heads of `size`."""
        require_rank("the cache", cache, *CACHE)
        block = self.heads or cache.dims[1], cache.dims[2] if self.block_size is None else self.block_size, size
        if block == cache.dims[1:]:
            return cache
        has_part_tiles = any(each % TILE_SIZE for each in (*block[1:], *cache.dims[2:]))
        if has_part_tiles or math.prod(block) != math.prod(cache.dims[1:]):
            raise OpError(
                f"the call has {block[0]} heads of {size} and a block_size of {block[1]}, and the cache has blocks of "
                f"{list(cache.dims[1:])}; they must hold as many whole tiles"
            )
        return cache.replace(shape=(cache.dims[0], *block), memory_config=MemoryConfig())


def regrouped(cache: Array, block: tuple[int, ...]) -> Array:
    """The tiles of each block, in their order, as a block of another shape."""
    if cache.shape[1:] == block:
        return cache
    tiles = cache.reshape(-1, TILE_SIZE, cache.shape[3] // TILE_SIZE, TILE_SIZE).swapaxes(1, 2)
    return tiles.reshape(-1, block[2] // TILE_SIZE, TILE_SIZE, TILE_SIZE).swapaxes(1, 2).reshape(len(cache), *block)


def tokens_at(blocks: Any, rows: Any, cache: TensorSpec, seen: TensorSpec) -> tuple[Any, ...]:
    """The index into a cache of the [..., heads, head size] at `rows` of `blocks`, when it is `seen` in some shape."""
    if seen is cache:
        return blocks, slice(None), rows
    return np.asarray(blocks)[..., None, None], *(axis[rows] for axis in _homes(cache.dims[1:], seen.dims[1:]))


@cached_rule
def _homes(block: tuple[int, ...], seen: tuple[int, ...]) -> tuple[Array, ...]:
    """For each [token, head, column] of a block that is `seen` in another shape, its index in the block itself."""
    places = regrouped(np.arange(math.prod(block)).reshape(1, *block), seen)[0]
    return np.unravel_index(places.swapaxes(0, 1), block)


def check_page_table(name: str, table: TensorSpec, users: int, spare_rows: bool = True) -> None:
    """`spare_rows` is whether the card lets the table have more rows than there are users."""
    if len(table.dims) != 2 or table.dims[0] < users:
        raise OpError(f"{name} has shape {list(table.dims)}, and must be [users, blocks] with {users} users")
    require_row_major(name, table, DataType.UINT16 if table.memory_config.is_sharded() else DataType.INT32)
    if table.dims[0] > users and not spare_rows:
        card_warning(f"{name} has {table.dims[0]} rows; the card takes one for each of {users} users")


def check_row_alignment(name: str, table: TensorSpec, unpadded: bool = False) -> None:
    """Prefill reads a row of the table in runs of 32 bytes. DRAM pads a row to that, and L1 only to half."""
    in_dram = table.memory_config.buffer_type is BufferType.DRAM
    if round_up(table.dims[1], 1 if unpadded else 8 if in_dram else 4) % 8:
        where = "with chunk_start_idx_tensor" if unpadded else "in L1"
        card_warning(f"{name} gives a user {table.dims[1]} blocks; {where} the card takes a multiple of 8")


def check_users(name: str, table: TensorSpec | None, cache: TensorSpec, users: int, share_cache: bool | None) -> None:
    """To decode, each user needs a row of the page table, or else an entry in the cache's batch."""
    if table:
        check_page_table(name, table, users, spare_rows=table.memory_config.is_sharded())
    elif cache.dims[0] != (1 if share_cache else users):
        raise OpError(f"the cache has a batch of {cache.dims[0]}, and needs {users}, or 1 with share_cache")


def capacity(block: int, table: TensorSpec | None, modulo: int | None = None) -> int:
    """How many positions a user has. A circular cache has no end: it holds position `p` at `p % modulo`."""
    tokens = block * table.dims[1] if table else block
    if modulo is not None and not (table and 0 < modulo <= tokens and modulo % block == 0):
        raise OpError(f"cache_position_modulo is {modulo}, and must be whole blocks of {block} in a user's page table")
    return sys.maxsize if modulo else tokens


def checked_positions(positions: Sequence[int] | Array, users: int, length: int) -> Sequence[int]:
    """The position of each user, from a list or from a tensor's values. Any further ones are not read."""
    found = positions.ravel()[:users].astype(np.int32).tolist() if isinstance(positions, np.ndarray) else positions
    for position in found[:users]:
        if not SKIP <= position < length:
            raise OpError(f"a position is {position}, and the cache has {length} tokens for a user; -1 skips one")
    return found[:users]


def blocks_of(table: Array, users: Any, places: Array, count: int, size: int) -> Array:
    """The blocks at `places` in those users' rows of the page table, for a cache of `count` blocks of `size`."""
    if places.size:
        _check_reach(table, places.max(), size)
    return _checked_blocks(table[users, places].astype(np.intp), count)


def checked_pages(table: Array, spans: Array, count: int, size: int) -> Array:
    """The page table, once every entry that `spans` reach is known to name a block. The rest become 0."""
    firsts, ends = spans.min((1, 2))[:, None] // size, -(-spans.max((1, 2))[:, None] // size)
    _check_reach(table, ends.max() - 1, size)
    places = np.arange(table.shape[1])
    return _checked_blocks(table.astype(np.intp) * ((firsts <= places) & (places < ends)), count)


def _check_reach(table: Array, last: int, size: int) -> None:
    if last >= table.shape[1]:
        raise OpError(f"the page table gives a user {table.shape[1]} blocks of {size}, and block {last} is needed")


def _checked_blocks(blocks: Array, count: int) -> Array:
    if (outside := blocks[blocks.view(np.uintp) >= count]).size:  # when unsigned, a negative one is too large
        raise OpError(f"the page table holds block {outside[0]}, and the cache has {count}")
    return blocks


def unpaged_golden(cache: Array, table: Array, geometry: Geometry | None = None, size: int = 0) -> Any:
    """The cache as [users, heads, tokens, head size]. Entries that are never read may hold anything."""
    if geometry:
        cache = regrouped(cache, (geometry.heads or cache.shape[1], geometry.block_size or cache.shape[2], size))
    return np.stack([np.concatenate(list(cache.take(pages, 0, mode="clip")), 1) for pages in table.astype(int)])
