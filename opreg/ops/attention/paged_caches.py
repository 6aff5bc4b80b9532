"""Cache writes in which each user has its own position, and perhaps its own blocks."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.device import Kernel, Patch
from opreg.errors import OpError
from opreg.ops.attention import pages
from opreg.ops.attention.caches import FEWER_USERS, repacked, update_buffers
from opreg.ops.attention.dealing import only_on
from opreg.ops.attention.operands import TOKEN, check_cache, index_below, require_one_index, row_bytes
from opreg.ops.attention.pages import SKIP, Geometry, regrouped
from opreg.ops.programs.memory import aligned_page
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.checks import require_row_major, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    Array,
    BufferType,
    DataType,
    Held,
    Layout,
    MeshCoordinate,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
)
from opreg.tensor.packed import widened
from opreg.tensor.shape import integers

__all__ = ["paged_fill_cache", "paged_fused_update_cache", "paged_update_cache"]


class Update(NamedTuple):
    """What says where a token goes, with specs in place of the tensors."""

    positions: TensorSpec | None
    table: TensorSpec | None
    share_cache: bool | None
    batch_offset: int
    compute_kernel_config: DeviceComputeKernelConfig | None
    heads: int | None = None
    block_size: int | None = None
    modulo: int | None = None


def _check_positions(positions: TensorSpec, users: int) -> None:
    require_row_major("update_idxs_tensor", positions, DataType.INT32)
    config = positions.memory_config
    if (positions.dims[-1] if config.is_sharded() else positions.volume) != users:
        raise OpError(f"update_idxs_tensor has shape {list(positions.dims)}, and there are {users} users")
    if not config.is_sharded() and (config.buffer_type, positions.dims[:1]) != (BufferType.DRAM, (users,)):
        card_warning(f"update_idxs_tensor is {positions}; unless sharded, the card takes [{users}] in DRAM")


def _check_shards(new: TensorSpec, shards: ShardSpec) -> None:
    (_, users, _, size), cores = new.padded_shape, shards.grid.num_cores()
    if shards.orientation is not ShardOrientation.ROW_MAJOR or shards.width != size or cores > users:
        card_warning(
            f"the input has {shards.orientation.name} shards {shards.width} wide on {cores} cores; "
            f"the card takes ROW_MAJOR shards {size} wide, on a core for each of {users} users"
        )


def _update_buffers(cache: TensorSpec, new: TensorSpec, update: Update) -> dict[str, int]:
    seen = Geometry(update.heads, update.block_size).seen(cache, new.dims[3])
    return update_buffers(seen, new, new.dims[1], 1, update.compute_kernel_config)


def _update_kernel(cache: TensorSpec, new: TensorSpec, update: Update) -> Kernel:
    """Check a write to one cache. The kernel takes the positions in `update_idxs` first."""
    positions, table, share_cache, batch_offset, compute_kernel_config, heads, block_size, modulo = update
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    if batch_offset:
        raise OpError(f"batch_offset is {batch_offset}, and must be 0")
    check_cache(cache)
    checks.require_rank("the input", new, *TOKEN)
    seen = Geometry(heads, block_size).seen(cache, new.dims[3])
    users, (blocks, heads, block, _) = new.dims[1], seen.dims
    if table is None and seen is not cache:
        raise OpError("block_size and num_kv_heads can differ from the cache's own only with a page_table")
    if new.dims[2] < heads:  # there may be more, since heads that are rows come padded
        raise OpError(f"the input has {new.dims[2]} heads, and the cache {heads}")
    checks.require_dtype("the input", new, (DataType.BFLOAT16, DataType.FLOAT32))
    checks.require_interleaved("the cache", cache)
    if (kind := new.memory_config.memory_layout) in (TensorMemoryLayout.INTERLEAVED, TensorMemoryLayout.WIDTH_SHARDED):
        card_limit(f"the input is {kind.name}; the card takes it HEIGHT_SHARDED, a user to a core")
    if shards := new.memory_config.shard_spec:
        _check_shards(new, shards)
    if positions:
        _check_positions(positions, users)
    pages.check_users("page_table", table, cache, users, share_cache)
    if table and (share_cache or not positions):
        card_limit("with a page_table the card needs update_idxs_tensor, and takes no share_cache")
    if table and table.dims[1] > blocks:
        card_warning(f"page_table gives a user {table.dims[1]} blocks; the card takes at most the cache's {blocks}")
    length = pages.capacity(block, table, modulo)

    def kernel(listed: Sequence[int], values: Held, held: Array | None, table: Array | None) -> Patch:
        places = np.array(listed if held is None else pages.checked_positions(widened(held), users, length), np.intp)
        (writing,) = (places != SKIP).nonzero()
        page, row = np.divmod(places[writing] % (modulo or length), block)
        if table is None:
            homes = page if share_cache else writing
        else:
            homes = pages.blocks_of(table, writing, page, blocks, block)
        return Patch(pages.tokens_at(homes, row, cache, seen), values[0, writing, :heads])

    return kernel


def _listed(update_idxs: Sequence[int], cache: Tensor, new: Tensor, update: Update) -> Sequence[int]:
    """The positions that come in a list, which are checked at the call."""
    places, users = integers(update_idxs, "update_idxs") if update_idxs else (), new.spec.dims[1]
    if update.positions and places:
        raise OpError("update_idxs and update_idxs_tensor are both given; give one")
    if update.positions:
        return ()
    if len(places) != users:
        raise OpError(f"update_idxs or update_idxs_tensor needs a position for each of {users} users, got {places}")
    length = pages.capacity(update.block_size or cache.spec.dims[2], update.table, update.modulo)
    return pages.checked_positions(places, users, length)


@cached_rule
def paged_update_plan(cache: TensorSpec, new: TensorSpec, update: Update) -> Plan:
    kernel = _update_kernel(cache, new, update)
    checks.require_layout("the input", new, Layout.TILE)
    buffers = _update_buffers(cache, new, update) | {
        "positions": tile_bytes(DataType.INT32) if update.positions else 0,
        "page table": update.table.page_bytes if update.table else 0,
    }

    def card_kernel(runs: Sequence[Run], *operands: Any) -> Patch:
        return repacked(kernel(*operands), cache, update.compute_kernel_config)

    run = Run("move", "PagedUpdateCacheDeviceOperation", buffers, advice=FEWER_USERS)
    return Plan(cache, kernel, run, packed=True, card_kernel=card_kernel)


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


@register_operation("ttnn.experimental.paged_update_cache", golden=_update_golden, pure=True, writes="cache_tensor")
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
    `mesh_coords` limits the write to some devices. `compute_kernel_config` matters only under card arithmetic.
    """
    where = spec_of(update_idxs_tensor), spec_of(page_table), share_cache, batch_offset
    update = Update(*where, compute_kernel_config, num_kv_heads, block_size, cache_position_modulo)
    plan = paged_update_plan(cache_tensor.spec, input_tensor.spec, update)
    inputs = only_on(input_tensor, mesh_coords), update_idxs_tensor, page_table
    return launch_plan(plan, inputs, out=cache_tensor, args=[_listed(update_idxs, cache_tensor, input_tensor, update)])


@cached_rule
def fused_update_plan(
    cache1: TensorSpec, new1: TensorSpec, cache2: TensorSpec, new2: TensorSpec, update: Update
) -> Plan[tuple[TensorSpec, TensorSpec]]:
    first, second = _update_kernel(cache1, new1, update), _update_kernel(cache2, new2, update)
    if {(each.layout, each.dims[2:]) for each in (new1, new2)} != {(Layout.ROW_MAJOR, (8, 128))}:
        for name, each in ("input_tensor1", new1), ("input_tensor2", new2):
            checks.require_layout(f"unless both inputs have 8 heads of 128 in rows, {name}", each, Layout.TILE)
    one, other = new1.memory_config.shard_spec, new2.memory_config.shard_spec
    if one and other and not set(one.grid.cores()).isdisjoint(other.grid.cores()):
        card_limit("input_tensor1 and input_tensor2 share a core; the card takes them on separate cores")

    def kernel(listed: Sequence[int], keys: Held, values: Held, *where: Array | None) -> tuple[Patch, Patch]:
        return first(listed, keys, *where), second(listed, values, *where)

    def card_kernel(runs: Sequence[Run], *operands: Any) -> tuple[Patch, Patch]:
        (keys, values), config = kernel(*operands), update.compute_kernel_config
        return repacked(keys, cache1, config), repacked(values, cache2, config)

    def steps(card: Card, *inputs: CardTensor | None) -> list[CardTensor]:
        buffers = _update_buffers(cache1, new1, update) | {
            name: aligned_page(card, each)
            for name, each in (("positions", update.positions), ("page table", update.table))
            if each and not each.memory_config.is_sharded()
        }
        caches = [card.allocate(cache1), card.allocate(cache2)]  # they stand for the tensors that are written
        card.run(Run("move", "PagedFusedUpdateCacheDeviceOperation", buffers, advice=FEWER_USERS), inputs, *caches)
        return caches

    return Plan((cache1, cache2), kernel, steps, packed=True, card_kernel=card_kernel)


def _fused_golden(
    cache1: Array, new1: Array, cache2: Array, new2: Array,
    update_idxs: Sequence[int], update_idxs_tensor: Array | None, page_table: Array | None,
) -> Any:  # fmt: skip
    where = update_idxs, update_idxs_tensor, page_table
    return _update_golden(cache1, new1, *where), _update_golden(cache2, new2, *where)


@register_operation(
    "ttnn.experimental.paged_fused_update_cache",
    golden=_fused_golden,
    pure=True,
    writes=["cache_tensor1", "cache_tensor2"],
)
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
    update = Update(spec_of(update_idxs_tensor), spec_of(page_table), share_cache, batch_offset, compute_kernel_config)
    plan = fused_update_plan(cache_tensor1.spec, input_tensor1.spec, cache_tensor2.spec, input_tensor2.spec, update)
    listed = _listed(update_idxs, cache_tensor1, input_tensor1, update)
    _listed(update_idxs, cache_tensor2, input_tensor2, update)
    inputs = only_on(input_tensor1, mesh_coords), input_tensor2, update_idxs_tensor, page_table
    return launch_plan(plan, inputs, out=(cache_tensor1, cache_tensor2), args=[listed])


@cached_rule
def paged_fill_plan(
    cache: TensorSpec, new: TensorSpec, table: TensorSpec, index: TensorSpec | None, end: TensorSpec | None,
    block_size: int | None, modulo: int | None,
) -> Plan:  # fmt: skip
    check_cache(cache)
    checks.require_rank("the input", new, "1", "heads", "tokens", "head size")
    checks.require_layout("the input", new, Layout.TILE)
    pages.check_page_table("page_table", table, 1)
    pages.check_row_alignment("page_table", table)
    seen = Geometry(new.dims[1], block_size).seen(cache, new.dims[3])
    block, length = seen.dims[2], new.dims[2]
    if length > pages.capacity(block, table, modulo):
        raise OpError(f"the input has {length} tokens, and page_table gives a user {table.dims[1]} blocks of {block}")
    require_one_index("batch_idx_tensor", index)
    require_one_index("valid_seq_len_tensor", end)
    if end and not modulo:
        raise OpError("valid_seq_len_tensor needs cache_position_modulo")
    if new.dtype is not cache.dtype:
        dtypes = f"the input is {new.dtype.label} and the cache {cache.dtype.label}"
        card_warning(f"{dtypes}; the card copies tiles unconverted")
    if new.memory_config.is_sharded():
        card_warning(f"the input is {new.memory_config.memory_layout.name}; the card takes it interleaved")

    def kernel(user: int, values: Held, table: Array, index: Array | None, end: Array | None) -> Patch:
        if index is not None:
            user = index_below("batch_idx_tensor", int(index.item()), len(table), "users in its page table")
        tokens = np.arange(length)[: None if end is None else int(end.item())][-(modulo or length) :]
        page, row = np.divmod(tokens % (modulo or sys.maxsize), block)
        kept = table[user, page] != SKIP
        places = pages.tokens_at(pages.blocks_of(table, user, page[kept], seen.dims[0], block), row[kept], cache, seen)
        return Patch(places, values[0, :, tokens[kept]])

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        buffers = {"input": 2 * row_bytes(new), "page table": aligned_page(card, table), "user": 4 if index else 0}
        return card.run(Run("move", "PagedFillCacheDeviceOperation", buffers), inputs, cache)

    return Plan(cache, kernel, steps, packed=True)


def _fill_golden(
    cache: Array, new: Array, page_table: Array, batch_idx_tensor: Array | None, batch_idx: int, block_size: int | None,
    cache_position_modulo: int | None, valid_seq_len_tensor: Array | None,
) -> Any:  # fmt: skip
    seen = regrouped(cache, (new.shape[1], block_size or cache.shape[2], new.shape[3]))
    blocks = page_table[batch_idx if batch_idx_tensor is None else batch_idx_tensor.item()]
    for token in range(new.shape[2])[: None if valid_seq_len_tensor is None else valid_seq_len_tensor.item()]:
        page, row = divmod(token % (cache_position_modulo or sys.maxsize), seen.shape[2])
        if blocks[page] >= 0:
            seen[blocks[page], :, row] = new[0, :, token]
    return regrouped(seen, cache.shape[1:])


@register_operation("ttnn.experimental.paged_fill_cache", golden=_fill_golden, pure=True, writes="cache_tensor")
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
    specs = input_tensor.spec, page_table.spec, spec_of(batch_idx_tensor), spec_of(valid_seq_len_tensor)
    plan = paged_fill_plan(cache_tensor.spec, *specs, block_size, cache_position_modulo)
    if batch_idx_tensor is None:
        batch_idx = index_below("batch_idx", batch_idx, page_table.shape[0], "users in its page table")
    inputs = only_on(input_tensor, mesh_coords), page_table, batch_idx_tensor, valid_seq_len_tensor
    return launch_plan(plan, inputs, out=cache_tensor, args=[batch_idx])
