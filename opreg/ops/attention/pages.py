"""Paged caches: blocks of [heads, block size, head size], and a table of each user's blocks in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.errors import OpError
from opreg.ops import checks
from opreg.tensor import Array, DataType, Layout, TensorSpec


def check_indices(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.ROW_MAJOR)
    checks.require_dtype(name, spec, [DataType.INT32])


def check_page_table(name: str, table: TensorSpec, users: int) -> None:
    if len(table.dims) != 2 or table.dims[0] < users:
        raise OpError(f"{name} has shape {list(table.dims)}, and must be [users, blocks] with {users} users")
    checks.require_layout(name, table, Layout.ROW_MAJOR)
    checks.require_dtype(name, table, [DataType.UINT16 if table.memory_config.is_sharded() else DataType.INT32])


def check_block_size(block_size: int | None, cache: TensorSpec) -> None:
    if block_size is not None and block_size != cache.dims[2]:
        raise OpError(f"block_size is {block_size}; opreg takes only the cache's own, {cache.dims[2]}")


def blocks_of(pages: Array, places: Array, shape: tuple[int, ...]) -> Array:
    """The blocks at `places` in one user's row of the page table, for a cache of `shape`."""
    if places.size and places.max() >= len(pages):
        raise OpError(
            f"the page table has {len(pages)} blocks of {shape[2]} tokens per user, and block {places.max()} is needed"
        )
    blocks = pages[places].astype(np.intp)
    if (outside := (blocks < 0) | (blocks >= shape[0])).any():
        raise OpError(f"the page table holds block {blocks[outside][0]}, and the cache has {shape[0]}")
    return blocks


def checked_pages(table: Array, spans: Array, shape: tuple[int, ...]) -> Array:
    """The page table, once every entry that `spans` reach is known to name a block. The rest may hold anything."""
    for user, pages in enumerate(table):
        span = spans[user % len(spans)]
        blocks_of(pages, np.arange(span.min() // shape[2], -(-span.max() // shape[2])), shape)
    return table.astype(np.intp)


def unpaged_golden(cache: Array, table: Array) -> Any:
    """The cache as [users, heads, tokens, head size]. Entries that are never read may hold anything."""
    return np.stack([np.concatenate(list(cache.take(pages, 0, mode="clip")), 1) for pages in table.astype(int)])
