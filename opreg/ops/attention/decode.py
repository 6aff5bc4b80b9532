"""Attention for one new token per user, against a cache of which only the filled part is read."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opreg.api import cached_rule, card_limit, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.attention.pages import (
    Geometry,
    PagedCacheGeometryOverride,
    check_modulo,
    check_page_table,
    regrouped,
    unpaged_golden,
)
from opreg.ops.attention.rules import warning_rule
from opreg.ops.attention.scores import (
    Attention,
    SDPAProgramConfig,
    arithmetic_of,
    attention_golden,
    check_keys,
    check_operand,
    check_window,
    value_size_of,
)
from opreg.ops.rules import checks, placement
from opreg.ops.rules.arithmetic import Arithmetic
from opreg.ops.rules.checks import present, require_dram, require_rank, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)
from opreg.tensor.dtypes import NARROW_FLOATS
from opreg.tensor.shape import integers


class Options(NamedTuple):
    """A decode's arguments that are neither tensors nor configs."""

    is_causal: bool
    scale: float | None
    window: int | None
    memory_config: MemoryConfig | None
    share_cache: bool | None = None
    value_size: int | None = None  # given in latent attention
    geometry: Geometry | None = None
    modulo: int | None = None
    candidates: int = 0  # how many tiles of heads, each at its own position, a user has


def _check_operands(q: TensorSpec, k: TensorSpec, v: TensorSpec, output: TensorSpec) -> None:
    checks.require_dtype("input_tensor_q", q, NARROW_FLOATS)
    if not q.memory_config.is_sharded():
        require_dram("when interleaved, input_tensor_q", q)
    require_dram("input_tensor_k", k)
    require_dram("input_tensor_v", v)
    if k.dims[1] > 1:
        checks.require_dtype("with several key heads, input_tensor_q", q, [DataType.BFLOAT16])
        checks.require_interleaved("with several key heads, the output", output)


def _check_mask(mask: TensorSpec, users: int, heads: int, length: int, is_causal: bool, paged: bool) -> None:
    require_rank("attn_mask", mask, "users", "one", "heads", "tokens")
    batch, rows, width = mask.dims[0] * mask.dims[1], *mask.dims[2:]
    if (
        batch not in (1, users)
        or 1 != rows < heads
        or width > round_up(length, TILE_SIZE)
        or (width < length and not paged)
    ):
        raise OpError(f"attn_mask has shape {list(mask.dims)}, and must be [{users}, 1, {heads}, {length}]")
    if is_causal:
        card_limit("attn_mask is given and is_causal is True, its default; the card takes one or the other")
    if rows != heads:
        card_limit(f"attn_mask has {rows} rows; the card takes one for each of the {heads} heads")
    check_operand("attn_mask", mask)


def _check_positions(positions: Sequence[int], users: int, length: int) -> None:
    if len(positions) < users:
        raise OpError(f"cur_pos or cur_pos_tensor must give a position for each of {users} users, got {len(positions)}")
    for position in positions[:users]:
        if not -1 <= position < length:
            raise OpError(
                f"a position is {position}, and must be below the cache's {length} tokens, or -1 to skip a user"
            )


@cached_rule
def _plan(
    q: TensorSpec,
    k: TensorSpec,
    v: TensorSpec,
    table: TensorSpec | None,
    positions: TensorSpec | None,
    mask: TensorSpec | None,
    sink: TensorSpec | None,
    options: Options,
    arithmetic: Arithmetic,
) -> tuple[Kernel, TensorSpec, int]:
    """The kernel, which takes the listed positions first; the output's spec; and the tokens that a user can have."""
    is_causal, scale, window, memory_config, share_cache, value_size, geometry, modulo, candidates = options
    require_rank("input_tensor_q", q, "1", "users", "heads", "head size")
    _, users, heads, size = q.dims
    if candidates and not (is_causal and heads == candidates * TILE_SIZE):
        raise OpError(f"spec_multi_pos_tiles is {candidates}, which needs is_causal and as many tiles of heads")
    if geometry:
        require_dram("input_tensor_k", k)
        k, v = geometry.seen(k, size), geometry.seen(v, size)
    check_keys(k, v, TILE_SIZE if candidates else heads, size)
    value_size = value_size_of(v, size, value_size)
    output = placement.output_spec(q, memory_config or DRAM_MEMORY_CONFIG, shape=(1, users, heads, value_size))
    _check_operands(q, k, v, output)
    length = block = k.dims[2]
    if table:
        check_page_table("page_table_tensor", table, users)
        length *= table.dims[1]
    elif k.dims[0] != (1 if share_cache else users):
        raise OpError(f"input_tensor_k has a batch of {k.dims[0]}, and needs {users}, or 1 with share_cache")
    if candidates:
        users, heads = users * candidates, TILE_SIZE
    if mask:
        _check_mask(mask, users, heads, length, is_causal, table is not None)
        length = min(length, mask.dims[3])
    if is_causal and positions and positions.volume < users:
        raise OpError(f"cur_pos_tensor has shape {list(positions.dims)}, and there are {users} users")
    if sink and (len(sink.dims) != 2 or sink.dims[0] < heads):
        raise OpError(f"attention_sink has shape {list(sink.dims)}, and must be [{heads}, 32]")
    check_window(window)
    check_modulo(modulo, table, block)
    if modulo:
        window, length = window or modulo, sys.maxsize
        if window > modulo or mask or not is_causal:
            raise OpError(f"cache_position_modulo is {modulo}, which needs is_causal, and a window no longer than it")
    attention = Attention.of(output, heads, size, arithmetic, scale)

    def kernel(places: Sequence[int], query: Array, keys: Array, values: Array, *others: Array) -> Array:
        pages, held, masks, sinks = spread_out(others, table, positions, mask, sink)
        if not is_causal:
            places = [length - 1] * users
        elif held is not None:
            places = held.ravel().astype(np.int32).tolist()
            _check_positions(places, users, length)
        if geometry:
            keys, values = regrouped(keys, k.dims[1:]), regrouped(values, v.dims[1:])
        if candidates:
            pages = pages.repeat(candidates, 0)
        if modulo:  # a window lies within two turns of the circle
            pages = np.tile(pages[:, : modulo // block], 2)
            places = [min(place, modulo + place % modulo) for place in places]
        if masks is not None:  # TT-NN adds the mask before it scales the scores
            masks = masks.reshape(-1, masks.shape[2], 1, masks.shape[3]) * np.float32(attention.scale)
        spans = [[[max(place + 1 - window, 0) if window else 0, place + 1]] for place in places[:users]]
        query = query.reshape(users, heads, 1, size)
        return attention(query, keys, values, np.array(spans, np.intp), masks, sinks, pages).reshape(output.dims)

    return kernel, output, length


@warning_rule
def _check_program(
    q: TensorSpec, k: TensorSpec, table: TensorSpec | None, options: Options, chunk: int, cores: int | None
) -> Iterator[str]:
    users, kind = q.dims[1], q.memory_config.memory_layout
    if kind not in (TensorMemoryLayout.INTERLEAVED, TensorMemoryLayout.HEIGHT_SHARDED):
        yield f"input_tensor_q is {kind.name}; the card takes it interleaved or HEIGHT_SHARDED"
    if cores is not None and cores < users:
        yield f"program_config has {cores} cores; the card needs one for each of {users} users"
    if chunk & (chunk - 1):
        yield f"k_chunk_size is {chunk}; to decode, the card takes a power of two"
    if table is None and chunk and k.padded_shape[2] % chunk:
        yield f"k_chunk_size is {chunk}; the card takes a divisor of the cache's {k.padded_shape[2]} tokens"
    if table and not table.memory_config.is_sharded() and table.dims[0] != users:
        yield f"page_table_tensor has {table.dims[0]} rows; the card takes one for each of {users} users"
    if table and not (options.is_causal or chunk):
        yield "is_causal is False, for which the card needs a k_chunk_size with a paged cache"
    if options.value_size is not None and not options.is_causal:
        yield "is_causal is False; the card decodes latent attention only if causal"


def decode(
    operands: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor | None],
    cur_pos: Sequence[int] | None,
    options: Options,
    config: SDPAProgramConfig | None,
    compute: DeviceComputeKernelConfig | None,
) -> Tensor:
    """Launch a decode. `operands` are those of `_plan`, in order."""
    q, k, v, table, positions, mask, sink = operands
    specs = q.spec, k.spec, v.spec, spec_of(table), spec_of(positions), spec_of(mask), spec_of(sink)
    kernel, spec, length = _plan(*specs, options, arithmetic_of(q, config, compute, decoding=True))
    chunk, cores = (0, None) if config is None else (config.k_chunk_size, config.compute_with_storage_grid_size)
    if table is None and not chunk and k.spec.dims[2] % TILE_SIZE:
        card_limit(f"input_tensor_k is {list(k.shape)}; with no k_chunk_size the card takes whole tiles of tokens")
    _check_program(q.spec, k.spec, specs[3], options, chunk, None if cores is None else cores.x * cores.y)
    places = integers(cur_pos, "cur_pos") if cur_pos else ()
    if places and min(places) < 0:
        card_limit(f"cur_pos is {list(places)}; the card takes -1 only in cur_pos_tensor")
    if options.is_causal and positions is None:
        _check_positions(places, spec.dims[1], length)
    return launch_op(partial(kernel, places), present(*operands), spec, rounded=True)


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
        k, v = (unpaged_golden(each, table[:users], geometry, q.shape[3]) for each in (k, v))
    length = cache_position_modulo or (None if attn_mask is None else attn_mask.shape[3])
    k, v = k[:, :, :length], v[:, :, :length, :head_dim_v]
    if attn_mask is not None:
        attn_mask = attn_mask.reshape(-1, attn_mask.shape[2], 1, attn_mask.shape[3])[:, :heads, :, : k.shape[2]]
    places = np.ravel(cur_pos if cur_pos_tensor is None else cur_pos_tensor)[:users] if is_causal else k.shape[2] - 1
    behind = np.reshape(places, (-1, 1, 1, 1)).astype(np.int32) - np.arange(k.shape[2])
    hidden = (behind < 0) | (behind % k.shape[2] >= (sliding_window_size or np.inf))
    sinks = None if attention_sink is None else attention_sink[:heads, 0]
    return attention_golden(queries, k, v, scale, hidden, attn_mask, sinks, scales_mask=True).reshape(*q.shape[:3], -1)


@register_operation("ttnn.transformer.scaled_dot_product_attention_decode", golden=decode_golden, pure=True)
def scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos: Sequence[int] = (),
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    share_cache: bool | None = None,
) -> Tensor:
    """Attention of queries [1, users, heads, head size] on caches [users, key heads, tokens, head size].

    A user sees the tokens up to and including its position; at -1 it is skipped, and gives zeros. If not causal it sees
    them all, through `attn_mask` [users, 1, heads, tokens], which is scaled with the scores:
    `softmax((q @ kᵀ + attn_mask) * scale)`. `attention_sink` has a head's sink in column 0 of its row. With
    `share_cache` all users read one cache. `program_config` is a speed hint.
    """
    operands = input_tensor_q, input_tensor_k, input_tensor_v, None, cur_pos_tensor, attn_mask, attention_sink
    options = Options(is_causal, scale, sliding_window_size, memory_config, share_cache)
    return decode(operands, cur_pos, options, program_config, compute_kernel_config)


@register_operation("ttnn.transformer.paged_scaled_dot_product_attention_decode", golden=decode_golden, pure=True)
def paged_scaled_dot_product_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    *,
    is_causal: bool = True,
    attn_mask: Tensor | None = None,
    cur_pos_tensor: Tensor | None = None,
    attention_sink: Tensor | None = None,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    block_size: int | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None,
    cache_position_modulo: int | None = None,
    spec_multi_pos_tiles: int = 0,
) -> Tensor:
    """`scaled_dot_product_attention_decode` on caches of [blocks, key heads, block size, head size].

    Each row of `page_table_tensor` lists one user's blocks. `block_size` or `paged_cache_geometry` sees a block's tiles
    in another shape, and `cache_position_modulo` makes the cache circular. With `spec_multi_pos_tiles`, a user has that
    many tiles of heads, each with its own entry in `cur_pos_tensor`. `program_config` is a speed hint.
    """
    caches = input_tensor_k, input_tensor_v, page_table_tensor
    options = Options(
        is_causal, scale, sliding_window_size, memory_config, geometry=Geometry.of(paged_cache_geometry, block_size),
        modulo=cache_position_modulo, candidates=spec_multi_pos_tiles,
    )  # fmt: skip
    operands = input_tensor_q, *caches, cur_pos_tensor, attn_mask, attention_sink
    return decode(operands, (), options, program_config, compute_kernel_config)
