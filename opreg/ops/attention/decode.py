"""Attention for one new token per user, against a cache of which only the filled part is read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.attention.heads import require_rank
from opreg.ops.attention.pages import check_block_size, check_page_table, unpaged_golden
from opreg.ops.attention.scores import (
    NARROW_FLOATS,
    Attention,
    SDPAProgramConfig,
    arithmetic_of,
    attention_golden,
    check_keys,
    check_operand,
    check_window,
    require_dram,
    value_size_of,
)
from opreg.ops.checks import present
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.normalization.operands import spec_of, spread_out
from opreg.ops.products.arithmetic import Arithmetic
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, DataType, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.shape import integers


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
    if batch not in (1, users) or 1 != rows < heads or (width > length if paged else width != length):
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
    is_causal: bool,
    scale: float | None,
    window: int | None,
    share_cache: bool | None,
    value_size: int | None,
    arithmetic: Arithmetic,
    memory_config: MemoryConfig | None,
) -> tuple[Kernel, TensorSpec, int]:
    """The kernel, which takes the listed positions first; the output's spec; and the tokens that a user can have."""
    require_rank("input_tensor_q", q, "1", "users", "heads", "head size")
    _, users, heads, size = q.dims
    check_keys(k, v, heads, size)
    value_size = value_size_of(v, size, value_size)
    output = checks.output_spec(q, memory_config or DRAM_MEMORY_CONFIG, shape=(1, users, heads, value_size))
    _check_operands(q, k, v, output)
    length = k.dims[2]
    if table:
        check_page_table("page_table_tensor", table, users)
        length *= table.dims[1]
    elif k.dims[0] != (1 if share_cache else users):
        raise OpError(f"input_tensor_k has a batch of {k.dims[0]}, and needs {users}, or 1 with share_cache")
    if mask:
        _check_mask(mask, users, heads, length, is_causal, table is not None)
        length = mask.dims[3]
    if is_causal and positions and positions.volume < users:
        raise OpError(f"cur_pos_tensor has shape {list(positions.dims)}, and there are {users} users")
    if sink and (len(sink.dims) != 2 or sink.dims[0] < heads):
        raise OpError(f"attention_sink has shape {list(sink.dims)}, and must be [{heads}, 32]")
    check_window(window)
    attention = Attention.of(output, heads, size, arithmetic, scale)

    def kernel(places: Sequence[int], query: Array, keys: Array, values: Array, *others: Array) -> Array:
        pages, held, masks, sinks = spread_out(others, table, positions, mask, sink)
        if not is_causal:
            places = [length - 1] * users
        elif held is not None:
            places = held.ravel().astype(np.int32).tolist()
            _check_positions(places, users, length)
        spans = [[[max(place + 1 - window, 0) if window else 0, place + 1]] for place in places[:users]]
        masks = None if masks is None else masks.reshape(-1, masks.shape[2], 1, length)
        query = query.reshape(users, heads, 1, size)
        return attention(query, keys, values, np.array(spans, np.intp), masks, sinks, pages).reshape(output.dims)

    return kernel, output, length


def decode(
    operands: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor | None],
    cur_pos: Sequence[int] | None,
    is_causal: bool,
    *settings: Any,
) -> Tensor:
    """Launch a decode. `operands`, `is_causal` and `settings` are the arguments of `_plan`, in order."""
    q, k, v, table, positions, mask, sink = operands
    specs = q.spec, k.spec, v.spec, spec_of(table), spec_of(positions), spec_of(mask), spec_of(sink)
    kernel, spec, length = _plan(*specs, is_causal, *settings)
    places = integers(cur_pos, "cur_pos") if cur_pos else ()
    if places and min(places) < 0:
        card_limit(f"cur_pos is {list(places)}; the card takes -1 only in cur_pos_tensor")
    if is_causal and positions is None:
        _check_positions(places, spec.dims[1], length)
    return launch_op(partial(kernel, places), present(*operands), spec, rounded=True)


def decode_golden(
    q: Array, k: Array, v: Array | None, *, is_causal: bool, attn_mask: Array | None, cur_pos_tensor: Array | None,
    attention_sink: Array | None, scale: float | None, sliding_window_size: int | None, cur_pos: Sequence[int] = (),
    page_table_tensor: Array | None = None, head_dim_v: int | None = None,
) -> Any:  # fmt: skip
    _, users, heads, _ = q.shape
    v = (k if v is None else v)[..., :head_dim_v]
    if page_table_tensor is not None:
        k, v = (unpaged_golden(each, page_table_tensor[:users]) for each in (k, v))
    if attn_mask is not None:
        attn_mask = attn_mask.reshape(-1, attn_mask.shape[2], 1, attn_mask.shape[3])[:, :heads]
        k, v = (each[:, :, : attn_mask.shape[3]] for each in (k, v))
    places = np.ravel(cur_pos if cur_pos_tensor is None else cur_pos_tensor)[:users] if is_causal else k.shape[2] - 1
    behind = np.reshape(places, (-1, 1, 1, 1)).astype(np.int32) - np.arange(k.shape[2])
    hidden = (behind < 0) | (behind >= (sliding_window_size or np.inf))
    sinks = None if attention_sink is None else attention_sink[:heads, 0]
    return attention_golden(q[0, :, :, None], k, v, scale, hidden, attn_mask, sinks)[None, :, :, 0]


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
    them all, through `attn_mask` [users, 1, heads, tokens]. `attention_sink` has a head's sink in column 0 of its row.
    With `share_cache` all users read one cache. `program_config` is a speed hint.
    """
    operands = input_tensor_q, input_tensor_k, input_tensor_v, None, cur_pos_tensor, attn_mask, attention_sink
    arithmetic = arithmetic_of(program_config, compute_kernel_config, input_tensor_k)
    return decode(
        operands, cur_pos, is_causal, scale, sliding_window_size, share_cache, None, arithmetic, memory_config
    )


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
) -> Tensor:
    """`scaled_dot_product_attention_decode` on caches of [blocks, key heads, block size, head size].

    Each row of `page_table_tensor` lists one user's blocks. `program_config` is a speed hint.
    """
    check_block_size(block_size, input_tensor_k.spec)
    operands = (
        input_tensor_q,
        input_tensor_k,
        input_tensor_v,
        page_table_tensor,
        cur_pos_tensor,
        attn_mask,
        attention_sink,
    )
    arithmetic = arithmetic_of(program_config, compute_kernel_config, input_tensor_k)
    return decode(operands, (), is_causal, scale, sliding_window_size, None, None, arithmetic, memory_config)
