"""Attention for one new token per user, against a cache of which only the filled part is read."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict, Unpack

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
)
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention import chunks, on_card, pages, scores
from opreg.ops.attention.operands import TOKEN
from opreg.ops.attention.pages import Geometry, PagedCacheGeometryOverride
from opreg.ops.attention.scores import Attention, Options, SDPAProgramConfig
from opreg.ops.rules import checks
from opreg.ops.rules.checks import spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import Default, spelled_out_first
from opreg.tensor import (
    TILE_SIZE,
    Array,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)
from opreg.tensor.dtypes import NARROW_FLOATS
from opreg.tensor.packed import widened
from opreg.tensor.shape import integers

__all__ = ["paged_scaled_dot_product_attention_decode", "scaled_dot_product_attention_decode"]


class DecodeKeywords(TypedDict, total=False):
    is_causal: Annotated[bool, Default(True)]
    attn_mask: Tensor | None
    cur_pos_tensor: Tensor | None
    attention_sink: Tensor | None
    scale: float | None
    sliding_window_size: int | None
    memory_config: MemoryConfig | None
    program_config: SDPAProgramConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None


def _check_placement(q: TensorSpec, k: TensorSpec, v: TensorSpec, result: TensorSpec) -> None:
    checks.require_dtype("input_tensor_q", q, NARROW_FLOATS)
    if not q.memory_config.is_sharded():
        checks.require_dram("when interleaved, input_tensor_q", q)
    elif (kind := q.memory_config.memory_layout) is not TensorMemoryLayout.HEIGHT_SHARDED:
        card_warning(f"input_tensor_q is {kind.name}; the card takes it interleaved or HEIGHT_SHARDED")
    checks.require_dram("input_tensor_k", k)
    checks.require_dram("input_tensor_v", v)
    if k.dims[1] > 1:
        checks.require_dtype("with several key heads, input_tensor_q", q, [DataType.BFLOAT16])
        checks.require_interleaved("with several key heads, the output", result)
    elif shards := result.memory_config.shard_spec:
        kind = result.memory_config.memory_layout
        if kind is not TensorMemoryLayout.HEIGHT_SHARDED or shards.height < TILE_SIZE:
            found = f"memory_config is {kind.name} with {shards.height} rows to a shard"
            card_warning(f"{found}; the card takes HEIGHT_SHARDED with a whole tile of heads")


def _check_padding(q: TensorSpec, mask: TensorSpec | None, sink: TensorSpec | None, options: Options) -> None:
    for name, spec in ("attn_mask", mask), ("attention_sink", sink):
        if spec and (rows := spec.padded_shape[-2]) != q.padded_shape[2]:
            card_warning(f"with padding, {name} has {rows} rows; the card takes input_tensor_q's {q.padded_shape[2]}")
    if mask and options.program_config and mask.padded_shape[3] % (chunk := options.program_config.k_chunk_size or 1):
        card_warning(f"k_chunk_size is {chunk}; the card takes a divisor of attn_mask's {mask.padded_shape[3]} tokens")


def _check_paged_positions(positions: TensorSpec, users: int) -> None:
    is_row = positions.memory_config.is_sharded() or positions.dims[-1:] == (users,)
    if not is_row or (positions.dtype, positions.layout) != (DataType.INT32, Layout.ROW_MAJOR):
        card_warning(f"cur_pos_tensor is {positions}; with pages the card takes a ROW_MAJOR int32 row of {users}")


def _check_sub_grids(q: TensorSpec, result: TensorSpec, config: SDPAProgramConfig | None) -> None:
    if config and config.sub_core_grids is not None:
        count, (x, y) = config.sub_core_grids.num_cores(), config.compute_with_storage_grid_size
        if count != x * y:
            card_warning(f"sub_core_grids has {count} cores; the card takes as many as the grid size, {x}×{y}")
        if not (q.memory_config.is_sharded() or result.memory_config.is_sharded()):
            card_warning("sub_core_grids is given, for which the card needs input_tensor_q or the output sharded")


def _check_program(k: TensorSpec, users: int, paged: bool, options: Options) -> None:
    config = options.program_config
    chunk, grid = (config.k_chunk_size, config.compute_with_storage_grid_size) if config else (0, None)
    if grid is not None and grid.x * grid.y < users:
        card_warning(f"program_config has {grid.x * grid.y} cores; the card needs one for each of {users} users")
    if chunk & (chunk - 1):
        card_warning(f"k_chunk_size is {chunk}; to decode, the card takes a power of two")
    if not paged and not chunk and k.dims[2] % TILE_SIZE:
        card_limit(f"input_tensor_k is {list(k.dims)}; with no k_chunk_size the card takes whole tiles of tokens")
    if not paged and chunk and k.padded_shape[2] % chunk:
        card_warning(f"k_chunk_size is {chunk}; the card takes a divisor of the cache's {k.padded_shape[2]} tokens")
    if paged and not chunk and not options.is_causal:
        card_warning("is_causal is False, for which the card needs a k_chunk_size with a paged cache")
    if options.value_size is not None and not options.is_causal:
        card_warning("is_causal is False; the card decodes latent attention only if causal")


def _check_mask(mask: TensorSpec, users: int, heads: int, length: int, paged: bool, options: Options) -> None:
    checks.require_rank("attn_mask", mask, "users", "one", "heads", "tokens")
    batch, rows, width = mask.dims[0] * mask.dims[1], *mask.dims[2:]
    covers_tokens = (0 if paged else length) <= width <= round_up(length, TILE_SIZE)
    if batch not in (1, users) or 1 != rows < heads or not covers_tokens:
        raise OpError(f"attn_mask has shape {list(mask.dims)}, and must be [{users}, 1, {heads}, {length}]")
    scores.check_mask(mask, options)
    if rows != heads:
        card_limit(f"attn_mask has {rows} rows; the card takes one for each of the {heads} heads")


@cached_rule
def decode_plan(
    q: TensorSpec, k: TensorSpec, v: TensorSpec, table: TensorSpec | None, positions: TensorSpec | None,
    mask: TensorSpec | None, sink: TensorSpec | None, options: Options, chip: Chip,
) -> Plan:  # fmt: skip
    """The kernel takes the positions in `cur_pos` first."""
    checks.require_rank("input_tensor_q", q, *TOKEN)
    (_, users, heads, size), candidates, modulo = q.dims, options.candidates, options.modulo
    if candidates and not (options.is_causal and heads == candidates * TILE_SIZE):
        raise OpError(f"spec_multi_pos_tiles is {candidates}, which needs is_causal and as many tiles of heads")
    if options.geometry:
        checks.require_dram("input_tensor_k", k)
        k, v = options.geometry.seen(k, size), options.geometry.seen(v, size)
    scores.check_keys(k, v, TILE_SIZE if candidates else heads, size)
    result = scores.result_spec(q, v, options)
    attention = scores.attention_of(q, result, options, chip, decoding=True)
    # TT-NN adds the mask before it scales the scores.
    attention = attention._replace(mask_scale=attention.scale, blocks=options.geometry and (k.dims[1:], v.dims[1:]))
    _check_placement(q, k, v, result)
    _check_sub_grids(q, result, options.program_config)
    pages.check_users("page_table_tensor", table, k, users, options.share_cache)
    _check_program(k, users, table is not None, options)
    block, window = k.dims[2], options.window or modulo
    length = pages.capacity(block, table, modulo)
    if modulo and ((options.window or 0) > modulo or mask or not options.is_causal):
        raise OpError(f"cache_position_modulo is {modulo}, which needs is_causal, and a window no longer than it")
    if candidates:
        users, heads = users * candidates, TILE_SIZE
    if mask:
        _check_mask(mask, users, heads, length, table is not None, options)
        length = min(length, mask.dims[3])
    if options.is_causal and positions and positions.volume < users:
        raise OpError(f"cur_pos_tensor has shape {list(positions.dims)}, and there are {users} users")
    if sink and (len(sink.dims) != 2 or sink.dims[0] < heads):
        raise OpError(f"attention_sink has shape {list(sink.dims)}, and must be [{heads}, 32]")
    _check_padding(q, mask, sink, options)
    if table and positions and options.is_causal and not candidates:
        _check_paged_positions(positions, users)

    def kernel(
        attention: Attention, places: Sequence[int], query: Held, keys: Held, values: Held, *others: Any
    ) -> Held:
        table, held, mask, sink = others
        if not options.is_causal:
            places = [length - 1] * users
        elif held is not None:
            places = pages.checked_positions(widened(held), users, length)
        if candidates:
            table = table.repeat(candidates, 0)
        if modulo:  # a window lies within two turns of the circle
            table = np.tile(table[:, : modulo // block], 2)
            places = [min(place, modulo + place % modulo) for place in places]
        if mask is not None:
            mask = mask.reshape(-1, mask.shape[2], 1, mask.shape[3])
        spans = np.array([[[max(place + 1 - window, 0) if window else 0, place + 1]] for place in places], np.intp)
        query = query.reshape(users, heads, 1, size)
        return attention(query, keys, values, spans, mask, sink, table).reshape(result.dims)

    operands = chunks.Operands(q, k, v, result, mask, sink, table, positions)

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        return card.run(chunks.decode_program(card, operands, options), inputs, result)

    card_kernel = on_card.Decode(attention, options, chunks.decode_cut(chip, operands, options)).card_kernel(kernel)
    return Plan(result, functools.partial(kernel, attention), steps, rounded=True, packed=True, card_kernel=card_kernel)


def decode(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor | None, cur_pos: Sequence[int], given: DecodeKeywords, **own: Any
) -> Tensor:
    """Launch any form of decoding. `own` is the `Options` that only this form has."""
    positions, mask, sink = given["cur_pos_tensor"], given["attn_mask"], given["attention_sink"]
    configs = given["program_config"], given["compute_kernel_config"], given["memory_config"]
    options = Options(given["scale"], *configs, given["is_causal"], given["sliding_window_size"], **own)
    specs = q.spec, k.spec, v.spec, spec_of(table), spec_of(positions), spec_of(mask), spec_of(sink)
    plan, users = decode_plan(*specs, options, device_of([q]).chip), q.spec.dims[1]
    places: Sequence[int] = integers(cur_pos, "cur_pos") if cur_pos else ()
    if places and min(places) < 0:
        card_limit(f"cur_pos is {list(places)}; the card takes -1 only in cur_pos_tensor")
    if options.is_causal and positions is None:
        if len(places) < users:
            raise OpError(f"cur_pos or cur_pos_tensor needs a position for each of {users} users, got {len(places)}")
        places = pages.checked_positions(places, users, k.spec.dims[2])
    return launch_plan(plan, (q, k, v, table, positions, mask, sink), args=[places])


def decode_golden(
    q: Array, k: Array, v: Array | None, *, is_causal: bool, attn_mask: Array | None, cur_pos_tensor: Array | None,
    attention_sink: Array | None, scale: float | None, sliding_window_size: int | None, cur_pos: Sequence[int] = (),
    page_table_tensor: Array | None = None, head_dim_v: int | None = None, block_size: int | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None, cache_position_modulo: int | None = None,
    spec_multi_pos_tiles: int = 0,
) -> Any:  # fmt: skip
    queries, v = q.reshape(q.shape[1] * (spec_multi_pos_tiles or 1), -1, 1, q.shape[3]), k if v is None else v
    users, heads = queries.shape[:2]
    if page_table_tensor is not None:
        table = page_table_tensor.repeat(spec_multi_pos_tiles or 1, 0)
        geometry = Geometry.of(paged_cache_geometry, block_size)
        k, v = (pages.unpaged_golden(each, table[:users], geometry, q.shape[3]) for each in (k, v))
    length = cache_position_modulo or (None if attn_mask is None else attn_mask.shape[3])
    k, v = k[:, :, :length], v[:, :, :length, :head_dim_v]
    if attn_mask is not None:
        attn_mask = attn_mask.reshape(-1, attn_mask.shape[2], 1, attn_mask.shape[3])[:, :heads, :, : k.shape[2]]
    places = np.ravel(cur_pos if cur_pos_tensor is None else cur_pos_tensor)[:users] if is_causal else k.shape[2] - 1
    behind = np.reshape(places, (-1, 1, 1, 1)).astype(np.int32) - np.arange(k.shape[2])
    hidden = (behind < 0) | (behind % k.shape[2] >= (sliding_window_size or np.inf))
    sinks = None if attention_sink is None else attention_sink[:heads, 0]
    result = scores.attention_golden(queries, k, v, scale, hidden, attn_mask, sinks, scales_mask=True)
    return result.reshape(*q.shape[:3], -1)


@register_operation("ttnn.transformer.scaled_dot_product_attention_decode", golden=decode_golden, pure=True, writes=())
@spelled_out_first
def scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    cur_pos: Sequence[int] = (),
    share_cache: bool | None = None,
    **keywords: Unpack[DecodeKeywords],
) -> Tensor:
    """Attention of queries [1, users, heads, head size] on caches [users, key heads, tokens, head size].

    A user sees the tokens up to and including its position; at -1 it is skipped, and gives zeros. If not causal it sees
    them all, through `attn_mask` [users, 1, heads, tokens], which is scaled with the scores:
    `softmax((q @ kᵀ + attn_mask) * scale)`. `attention_sink` has a head's sink in column 0 of its row. With
    `share_cache` all users read one cache.
    """
    return decode(input_tensor_q, input_tensor_k, input_tensor_v, None, cur_pos, keywords, share_cache=share_cache)


@register_operation(
    "ttnn.transformer.paged_scaled_dot_product_attention_decode", golden=decode_golden, pure=True, writes=()
)
@spelled_out_first
def paged_scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    *,
    block_size: int | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None,
    cache_position_modulo: int | None = None,
    spec_multi_pos_tiles: int = 0,
    **keywords: Unpack[DecodeKeywords],
) -> Tensor:
    """`scaled_dot_product_attention_decode` on caches of [blocks, key heads, block size, head size].

    Each row of `page_table_tensor` lists one user's blocks. `block_size` or `paged_cache_geometry` sees a block's tiles
    in another shape, and `cache_position_modulo` makes the cache circular. With `spec_multi_pos_tiles`, a user has that
    many tiles of heads, each with its own entry in `cur_pos_tensor`.
    """
    operands = input_tensor_q, input_tensor_k, input_tensor_v, page_table_tensor
    geometry, modulo = Geometry.of(paged_cache_geometry, block_size), cache_position_modulo
    return decode(*operands, (), keywords, geometry=geometry, modulo=modulo, candidates=spec_multi_pos_tiles)
