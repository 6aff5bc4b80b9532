"""Cache writes in which each user has its own position, and perhaps its own blocks."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from opreg.api import cached_rule, card_limit, device_of, launch_op, register_operation, view
from opreg.device import Kernel, Patch
from opreg.errors import OpError
from opreg.ops.attention.caches import check_cache, index_below
from opreg.ops.attention.pages import (
    Geometry,
    blocks_of,
    check_indices,
    check_modulo,
    check_page_table,
    regrouped,
    tokens_at,
)
from opreg.ops.attention.rules import require_one_index, warning_rule
from opreg.ops.rules import checks
from opreg.ops.rules.checks import present, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    Array,
    BufferType,
    DataType,
    Layout,
    MeshCoordinate,
    Spread,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    spread_of,
)
from opreg.tensor.shape import integers

SKIP = -1
_OWN = Geometry()


def _only_on(inputs: list[Tensor], coords: Collection[MeshCoordinate] | None) -> list[Tensor]:
    """Inputs for a write that reaches only the devices at `coords`, or all."""
    if coords is None:
        return inputs
    spread = spread_of(inputs[0]) or Spread.replicated(device_of(inputs).shape)
    chosen = tuple(coord for coord in spread.coords if coord in coords)
    if len(chosen) != len(set(coords)) or not chosen:
        raise OpError(f"mesh_coords is {list(coords)}, and must be some of {list(spread.coords)}")
    if chosen == spread.coords:
        return inputs
    return [view(inputs[0], spread=attrs.evolve(spread, coords=chosen)), *inputs[1:]]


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
    cache: TensorSpec, new: TensorSpec, positions: TensorSpec | None, table: TensorSpec | None,
    share_cache: bool | None, geometry: Geometry, modulo: int | None,
) -> tuple[Kernel, int]:  # fmt: skip
    """The kernel, which takes the listed positions first, and the tokens that a user can have."""
    check_cache(cache, new, "1", "users", "heads", "head size")
    seen = geometry.seen(cache, new.dims[3])
    if table is None and seen is not cache:
        raise OpError("block_size and num_kv_heads can differ from the cache's own only with a page_table")
    if new.dims[2] < seen.dims[1]:  # there may be more, since heads that are rows come padded
        raise OpError(f"the input has {new.dims[2]} heads, and the cache {seen.dims[1]}")
    checks.require_dtype("the input", new, (DataType.BFLOAT16, DataType.FLOAT32))
    checks.require_interleaved("the cache", cache)
    if new.memory_config.memory_layout in (TensorMemoryLayout.INTERLEAVED, TensorMemoryLayout.WIDTH_SHARDED):
        card_limit(
            f"the input is {new.memory_config.memory_layout.name}; the card takes it HEIGHT_SHARDED, a user to a core"
        )
    users, (_, heads, block, _) = new.dims[1], seen.dims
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
    check_modulo(modulo, table, block)
    length = sys.maxsize if modulo else block * (table.dims[1] if table else 1)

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
                    home = int(blocks_of(pages[user], np.array([place % (modulo or length) // block]), seen.dims)[0])
                patches.append(Patch(tokens_at(home, place % block, cache, seen), values[0, user, :heads]))
        return Patch(patches[0].index, patches[0].values, patches[1:]) if patches else Patch(slice(0), 0)

    return kernel, length


@warning_rule
def _check_update(
    cache: TensorSpec, new: TensorSpec, positions: TensorSpec | None, table: TensorSpec | None
) -> Iterator[str]:
    users = new.dims[1]
    is_usual = positions and positions.memory_config.buffer_type is BufferType.DRAM and positions.dims[:1] == (users,)
    if positions and not (is_usual or positions.memory_config.is_sharded()):
        yield f"update_idxs_tensor is {positions}; unless sharded, the card takes [{users}] in DRAM"
    if table and not table.memory_config.is_sharded() and table.dims[0] != users:
        yield f"page_table has {table.dims[0]} rows; the card takes one for each of {users} users"
    if table and table.dims[1] > cache.dims[0]:
        yield f"page_table gives a user {table.dims[1]} blocks; the card takes at most the cache's {cache.dims[0]}"


def _update_kernel(
    cache: Tensor, new: Tensor, listed: Sequence[int], positions: Tensor | None, table: Tensor | None,
    share_cache: bool | None, batch_offset: int, compute_kernel_config: object,
    geometry: Geometry = _OWN, modulo: int | None = None,
) -> Kernel:  # fmt: skip
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    if batch_offset:
        raise OpError(f"batch_offset is {batch_offset}, and must be 0")
    specs = cache.spec, new.spec, spec_of(positions), spec_of(table)
    kernel, length = _plan_update(*specs, share_cache, geometry, modulo)
    _check_update(*specs)
    places = integers(listed, "update_idxs") if listed else ()
    if positions is None:
        _check_positions(places, new.spec.dims[1], length)
    elif places:
        raise OpError("update_idxs and update_idxs_tensor are both given; give one")
    return partial(kernel, places)


def _update_golden(
    cache: Array, new: Array, update_idxs: Sequence[int], update_idxs_tensor: Array | None, page_table: Array | None,
    block_size: int | None = None, num_kv_heads: int | None = None, cache_position_modulo: int | None = None,
) -> Any:  # fmt: skip
    places = update_idxs if update_idxs_tensor is None else update_idxs_tensor.ravel()
    seen = regrouped(cache, (num_kv_heads or cache.shape[1], block_size or cache.shape[2], new.shape[3]))
    for user, (place, token) in enumerate(zip(places, new[0], strict=False)):
        if place >= 0:
            page, row = divmod(int(place) % (cache_position_modulo or sys.maxsize), seen.shape[2])
            seen[user % len(seen) if page_table is None else page_table[user, page], :, row] = token[: seen.shape[1]]
    return regrouped(seen, cache.shape[1:])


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
    num_kv_heads: int | None = None,
    cache_position_modulo: int | None = None,
) -> Tensor:
    """Write each user's token from [1, users, heads, head size] at that user's position; -1 skips the user.

    The cache is [users, heads, tokens, head size], or blocks that `page_table` deals out. `block_size` and
    `num_kv_heads` see a block's tiles in another shape, and `cache_position_modulo` makes the cache circular.
    `mesh_coords` limits the write to some devices. `compute_kernel_config` is a speed hint.
    """
    where = update_idxs, update_idxs_tensor, page_table, share_cache, batch_offset
    geometry = Geometry(num_kv_heads, block_size)
    kernel = _update_kernel(cache_tensor, input_tensor, *where, compute_kernel_config, geometry, cache_position_modulo)
    checks.require_layout("the input", input_tensor.spec, Layout.TILE)
    inputs = _only_on(present(input_tensor, update_idxs_tensor, page_table), mesh_coords)
    return launch_op(kernel, inputs, cache_tensor.spec, out=cache_tensor)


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
    """`paged_update_cache` on two caches, the keys' and the values', at the same positions.

    The inputs may also both be row-major, with 8 heads of 128.
    """
    where = update_idxs, update_idxs_tensor, page_table, share_cache, batch_offset
    first = _update_kernel(cache_tensor1, input_tensor1, *where, compute_kernel_config)
    second = _update_kernel(cache_tensor2, input_tensor2, *where, compute_kernel_config)
    forms = {(each.layout, each.spec.dims[2:]) for each in (input_tensor1, input_tensor2)}
    if forms != {(Layout.ROW_MAJOR, (8, 128))}:
        for name, each in ("input_tensor1", input_tensor1), ("input_tensor2", input_tensor2):
            checks.require_layout(f"unless both inputs have 8 heads of 128 in rows, {name}", each.spec, Layout.TILE)
    one, other = (each.memory_config().shard_spec for each in (input_tensor1, input_tensor2))
    if one and other and not set(one.grid.cores()).isdisjoint(other.grid.cores()):
        card_limit("input_tensor1 and input_tensor2 share a core; the card takes them on separate cores")
    return launch_op(
        lambda keys, values, *others: (first(keys, *others), second(values, *others)),
        _only_on(present(input_tensor1, input_tensor2, update_idxs_tensor, page_table), mesh_coords),
        (cache_tensor1.spec, cache_tensor2.spec),
        out=(cache_tensor1, cache_tensor2),
    )


@warning_rule
def _check_fill(cache: TensorSpec, new: TensorSpec) -> Iterator[str]:
    if new.dtype is not cache.dtype:
        yield f"the input is {new.dtype.label} and the cache {cache.dtype.label}; the card copies tiles unconverted"
    if new.memory_config.is_sharded():
        yield f"the input is {new.memory_config.memory_layout.name}; the card takes it interleaved"


def _fill_golden(
    cache: Array, new: Array, page_table: Array, batch_idx_tensor: Array | None, batch_idx: int, block_size: int | None,
    cache_position_modulo: int | None, valid_seq_len_tensor: Array | None,
) -> Any:  # fmt: skip
    seen = regrouped(cache, (new.shape[1], block_size or cache.shape[2], new.shape[3]))
    pages = page_table[batch_idx if batch_idx_tensor is None else batch_idx_tensor.item()]
    for token in range(new.shape[2])[: None if valid_seq_len_tensor is None else valid_seq_len_tensor.item()]:
        page, row = divmod(token % (cache_position_modulo or sys.maxsize), seen.shape[2])
        if pages[page] >= 0:
            seen[pages[page], :, row] = new[0, :, token]
    return regrouped(seen, cache.shape[1:])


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
    cache_position_modulo: int | None = None,
    valid_seq_len_tensor: Tensor | None = None,
) -> Tensor:
    """Write [1, heads, tokens, head size] into the blocks in row `batch_idx` of `page_table`; a block of -1 is skipped.

    `batch_idx_tensor` replaces `batch_idx`. A block's tiles are seen as the input's heads, of `block_size` tokens.
    `cache_position_modulo` makes the cache circular, and `valid_seq_len_tensor` then says where the input ends.
    `mesh_coords` limits the write to some devices. `compute_kernel_config` is a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    cache, new, table, modulo = cache_tensor.spec, input_tensor.spec, page_table.spec, cache_position_modulo
    listed, end = spec_of(batch_idx_tensor), spec_of(valid_seq_len_tensor)
    check_cache(cache, new, "1", "heads", "tokens", "head size")
    checks.require_layout("the input", new, Layout.TILE)
    check_page_table("page_table", table, 1)
    seen = Geometry(new.dims[1], block_size).seen(cache, new.dims[3])
    (users, count), block, length = table.dims, seen.dims[2], new.dims[2]
    check_modulo(modulo, table, block)
    require_one_index("valid_seq_len_tensor", end)
    if end and not modulo:
        raise OpError("valid_seq_len_tensor needs cache_position_modulo")
    if length > count * block and not modulo:
        raise OpError(f"the input has {length} tokens, and page_table gives a user {count} blocks of {block}")
    if listed is None:
        index_below("batch_idx", batch_idx, users, "users in its page table")
    require_one_index("batch_idx_tensor", listed)
    _check_fill(cache, new)

    def kernel(values: Array, pages: Array, *others: Array) -> Patch:
        held, valid = spread_out(others, listed, end)
        user = batch_idx if held is None else int(held.item())
        own = pages[index_below("batch_idx_tensor", user, users, "users in its page table")]
        tokens = np.arange(length)[: None if valid is None else int(valid.item())][-(modulo or length) :]
        page, row = np.divmod(tokens % (modulo or sys.maxsize), block)
        kept = own[page] != SKIP
        index = tokens_at(blocks_of(own, page[kept], seen.dims), row[kept], cache, seen)
        return Patch(index, values[0].swapaxes(0, 1)[tokens[kept]])

    inputs = present(input_tensor, page_table, batch_idx_tensor, valid_seq_len_tensor)
    return launch_op(kernel, _only_on(inputs, mesh_coords), cache, out=cache_tensor)
