"""Cache writes in which each user has its own position, and perhaps its own blocks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Kernel, Patch
from opreg.errors import OpError
from opreg.launch import launch_op, view
from opreg.ops import checks
from opreg.ops.attention.caches import check_cache, index_below
from opreg.ops.attention.pages import blocks_of, check_block_size, check_indices, check_page_table
from opreg.ops.checks import present
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.normalization.operands import spec_of, spread_out
from opreg.tensor import Array, DataType, MeshCoordinate, Spread, Tensor, TensorMemoryLayout, TensorSpec, spread_of
from opreg.tensor.shape import integers

SKIP = -1
_NOTHING = Patch(slice(0), 0)


def _write(kernel: Kernel, inputs: list[Tensor], cache: Tensor, coords: Collection[MeshCoordinate] | None) -> Tensor:
    """Patch the cache on the devices at `coords`, or on all."""
    if coords is not None:
        spread = spread_of(inputs[0]) or Spread.replicated(cache.device().shape)
        chosen = tuple(coord for coord in spread.coords if coord in coords)
        if len(chosen) != len(set(coords)) or not chosen:
            raise OpError(f"mesh_coords is {list(coords)}, and must be some of {list(spread.coords)}")
        if chosen != spread.coords:
            inputs = [view(inputs[0], spread=attrs.evolve(spread, coords=chosen)), *inputs[1:]]
    return launch_op(kernel, inputs, cache.spec, out=cache)


def _check_positions(positions: Sequence[int], users: int, length: int) -> None:
    if len(positions) != users:
        raise OpError(
            f"update_idxs or update_idxs_tensor must give a position for each of {users} users, got {len(positions)}"
        )
    for position in positions:
        if position != SKIP:
            index_below("an update index", position, length, "tokens for a user")


@cached_rule
def _plan_update(
    cache: TensorSpec, new: TensorSpec, positions: TensorSpec | None, table: TensorSpec | None, share_cache: bool | None
) -> tuple[Kernel, int]:
    """The kernel, which takes the listed positions first, and the tokens that a user can have."""
    check_cache(cache, new, "1", "users", "heads", "head size")
    checks.require_dtype("the input", new, (DataType.BFLOAT16, DataType.FLOAT32))
    checks.require_interleaved("the cache", cache)
    if new.memory_config.memory_layout in (TensorMemoryLayout.INTERLEAVED, TensorMemoryLayout.WIDTH_SHARDED):
        card_limit(
            f"the input is {new.memory_config.memory_layout.name}; the card takes it HEIGHT_SHARDED, a user to a core"
        )
    users, (_, heads, block, _) = new.dims[1], cache.dims
    if positions:
        check_indices("update_idxs_tensor", positions)
        if (positions.dims[-1] if positions.memory_config.is_sharded() else positions.volume) != users:
            raise OpError(f"update_idxs_tensor has shape {list(positions.dims)}, and there are {users} users")
    if table:
        check_page_table("page_table", table, users)
        if share_cache or not positions:
            card_limit("with a page_table the card needs update_idxs_tensor, and takes no share_cache")
    elif cache.dims[0] != (1 if share_cache else users):
        raise OpError(f"the cache has a batch of {cache.dims[0]}, and needs {users}, or 1 with share_cache")
    length = block * (table.dims[1] if table else 1)

    def kernel(places: Sequence[int], values: Array, *others: Array) -> Patch:
        held, pages = spread_out(others, positions, table)
        if held is not None:
            places = held.ravel()[:users].astype(np.int32).tolist()
            _check_positions(places, users, length)
        patches = []
        for user, place in enumerate(places):
            if place != SKIP:
                home = 0 if share_cache else user
                if pages is not None:
                    home = int(blocks_of(pages[user], np.array([place // block]), cache.dims)[0])
                patches.append(Patch((home, slice(None), place % block), values[0, user, :heads]))
        return Patch(patches[0].index, patches[0].values, patches[1:]) if patches else _NOTHING

    return kernel, length


def _update_kernel(
    cache: Tensor, new: Tensor, listed: Sequence[int], positions: Tensor | None, table: Tensor | None,
    share_cache: bool | None, batch_offset: int, compute_kernel_config: object,
) -> Kernel:  # fmt: skip
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    if batch_offset:
        raise OpError(f"batch_offset is {batch_offset}, and must be 0")
    kernel, length = _plan_update(cache.spec, new.spec, spec_of(positions), spec_of(table), share_cache)
    places = integers(listed, "update_idxs") if listed else ()
    if positions is None:
        _check_positions(places, new.spec.dims[1], length)
    elif places:
        raise OpError("update_idxs and update_idxs_tensor are both given; give one")
    return partial(kernel, places)


def _update_golden(
    cache: Array, new: Array, update_idxs: Sequence[int], update_idxs_tensor: Array | None, page_table: Array | None
) -> Any:
    places = update_idxs if update_idxs_tensor is None else update_idxs_tensor.ravel()
    for user, (place, token) in enumerate(zip(places, new[0], strict=False)):
        if place >= 0:
            page, row = divmod(place, cache.shape[2])
            cache[user % len(cache) if page_table is None else page_table[user, page], :, row] = token[: cache.shape[1]]
    return cache


@register_operation("ttnn.experimental.paged_update_cache", golden=_update_golden)
def paged_update_cache(
    cache_tensor: Tensor,
    input_tensor: Tensor,
    *,
    update_idxs: Sequence[int] = (),
    update_idxs_tensor: Tensor | None = None,
    share_cache: bool | None = None,
    page_table: Tensor | None = None,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    mesh_coords: Collection[MeshCoordinate] | None = None,
    block_size: int | None = None,
) -> Tensor:
    """Write each user's token from [1, users, heads, head size] at that user's position; -1 skips the user.

    The cache is [users, heads, tokens, head size], or blocks that `page_table` deals out. `mesh_coords` limits the
    write to some devices. `compute_kernel_config` is a speed hint.
    """
    where = update_idxs, update_idxs_tensor, page_table, share_cache, batch_offset
    kernel = _update_kernel(cache_tensor, input_tensor, *where, compute_kernel_config)
    check_block_size(block_size, cache_tensor.spec)
    return _write(kernel, present(input_tensor, update_idxs_tensor, page_table), cache_tensor, mesh_coords)


def _fused_golden(
    cache1: Array, new1: Array, cache2: Array, new2: Array,
    update_idxs: Sequence[int], update_idxs_tensor: Array | None, page_table: Array | None,
) -> Any:  # fmt: skip
    where = update_idxs, update_idxs_tensor, page_table
    return _update_golden(cache1, new1, *where), _update_golden(cache2, new2, *where)


@register_operation("ttnn.experimental.paged_fused_update_cache", golden=_fused_golden)
def paged_fused_update_cache(
    cache_tensor1: Tensor,
    input_tensor1: Tensor,
    cache_tensor2: Tensor,
    input_tensor2: Tensor,
    *,
    update_idxs: Sequence[int] = (),
    update_idxs_tensor: Tensor | None = None,
    share_cache: bool | None = None,
    page_table: Tensor | None = None,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    mesh_coords: Collection[MeshCoordinate] | None = None,
) -> tuple[Tensor, Tensor]:
    """`paged_update_cache` on two caches, the keys' and the values', at the same positions."""
    where = update_idxs, update_idxs_tensor, page_table, share_cache, batch_offset
    first = _update_kernel(cache_tensor1, input_tensor1, *where, compute_kernel_config)
    second = _update_kernel(cache_tensor2, input_tensor2, *where, compute_kernel_config)
    one, other = (each.memory_config().shard_spec for each in (input_tensor1, input_tensor2))
    if one and other and not set(one.grid.cores()).isdisjoint(other.grid.cores()):
        card_limit("input_tensor1 and input_tensor2 share a core; the card takes them on separate cores")
    others = present(update_idxs_tensor, page_table)
    return (
        _write(first, [input_tensor1, *others], cache_tensor1, mesh_coords),
        _write(second, [input_tensor2, *others], cache_tensor2, mesh_coords),
    )


def _fill_golden(cache: Array, new: Array, page_table: Array, batch_idx_tensor: Array | None, batch_idx: int) -> Any:
    pages = page_table[batch_idx if batch_idx_tensor is None else batch_idx_tensor.item()]
    for token in range(new.shape[2]):
        page, row = divmod(token, cache.shape[2])
        if pages[page] >= 0:
            cache[pages[page], :, row] = new[0, :, token]
    return cache


@register_operation("ttnn.experimental.paged_fill_cache", golden=_fill_golden)
def paged_fill_cache(
    cache_tensor: Tensor,
    input_tensor: Tensor,
    page_table: Tensor,
    *,
    batch_idx_tensor: Tensor | None = None,
    batch_idx: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    mesh_coords: Collection[MeshCoordinate] | None = None,
    block_size: int | None = None,
) -> Tensor:
    """Write [1, heads, tokens, head size] into the blocks in row `batch_idx` of `page_table`; a block of -1 is skipped.

    `batch_idx_tensor` replaces `batch_idx`. `mesh_coords` limits the write to some devices. `compute_kernel_config` is
    a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    cache, new = cache_tensor.spec, input_tensor.spec
    check_cache(cache, new, "1", "heads", "tokens", "head size")
    check_block_size(block_size, cache)
    check_page_table("page_table", page_table.spec, 1)
    checks.require_interleaved("the cache", cache)
    (users, count), block, length = page_table.spec.dims, cache.dims[2], new.dims[2]
    if length > count * block:
        raise OpError(f"the input has {length} tokens, and page_table gives a user {count} blocks of {block}")
    if batch_idx_tensor is None:
        index_below("batch_idx", batch_idx, users, "users in its page table")
    elif batch_idx_tensor.spec.volume != 1:
        raise OpError(f"batch_idx_tensor has shape {list(batch_idx_tensor.shape)}, and must hold one index")

    def kernel(values: Array, table: Array, held: Array | None = None) -> Patch:
        user = (
            batch_idx
            if held is None
            else index_below("batch_idx_tensor", int(held.item()), users, "users in its page table")
        )
        tokens = np.flatnonzero(table[user].repeat(block)[:length] != SKIP)
        index = blocks_of(table[user], tokens // block, cache.dims), slice(None), tokens % block
        return Patch(index, values[0].swapaxes(0, 1)[tokens])

    return _write(kernel, present(input_tensor, page_table, batch_idx_tensor), cache_tensor, mesh_coords)
