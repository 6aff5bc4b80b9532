"""Attention for many queries at once."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from opreg.api import cached_rule, card_limit, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.attention.heads import join_golden
from opreg.ops.attention.rules import require_one_index, require_whole_tiles
from opreg.ops.attention.scores import (
    Attention,
    SDPAProgramConfig,
    arithmetic_of,
    attention_golden,
    check_keys,
    check_operand,
    check_sink,
    check_window,
    spans_of,
    value_size_of,
)
from opreg.ops.rules import checks, placement
from opreg.ops.rules.arithmetic import Arithmetic
from opreg.ops.rules.checks import INDICES, present, require_dram, require_rank, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import DRAM_MEMORY_CONFIG, TILE_SIZE, Array, Layout, MemoryConfig, Tensor, TensorSpec


class Options(NamedTuple):
    """A prefill's arguments that are neither tensors nor configs."""

    is_causal: bool
    scale: float | None
    memory_config: MemoryConfig | None
    window: int | None = None
    value_size: int | None = None  # given in latent attention
    offset: int = 0  # the first query's place among the keys
    joins_heads: bool = False


def check_prefill(
    q: TensorSpec,
    k: TensorSpec,
    v: TensorSpec,
    memory_config: MemoryConfig | None,
    value_size: int | None = None,
    paged: bool = False,
) -> TensorSpec:
    """Check the operands, and give the output's spec."""
    require_rank("input_tensor_q", q, "batch", "heads", "sequence", "head size")
    check_operand("input_tensor_q", q)
    batch, heads, _, size = q.dims
    check_keys(k, v, heads, size, latent=value_size is not None)
    if not paged and k.dims[0] != batch:
        raise OpError(f"input_tensor_k has a batch of {k.dims[0]}, and input_tensor_q of {batch}")
    for name, spec in zip("qkv", (q, k, v), strict=True):
        checks.require_interleaved(f"input_tensor_{name}", spec)
    require_whole_tiles(size)
    return placement.output_spec(
        q, memory_config or DRAM_MEMORY_CONFIG, shape=(*q.dims[:3], value_size_of(v, size, value_size))
    )


def _check_mask(mask: TensorSpec, scores: tuple[int, ...], is_causal: bool) -> None:
    if len(mask.dims) > 4 or any(
        size not in (1, full) for size, full in zip(mask.dims[::-1], scores[::-1], strict=False)
    ):
        raise OpError(f"attn_mask has shape {list(mask.dims)}, which does not broadcast to the scores' {list(scores)}")
    if is_causal:
        card_limit("attn_mask is given and is_causal is True, its default; the card takes one or the other")
    if len(mask.dims) != 4 or mask.dims[2:] != scores[2:]:
        card_limit(f"attn_mask has shape {list(mask.dims)}; the card broadcasts only the first two of {list(scores)}")
    check_operand("attn_mask", mask)
    require_dram("attn_mask", mask)


def _within_bounds(spans: Array, positions: Array, given: Array, keys: int) -> Array:
    """Narrow each query's span to the window that it is in. A query in none sees nothing."""
    bounds = given.ravel().astype(np.intp)
    if (np.diff([0, *bounds, keys]) < 0).any():
        raise OpError(f"cu_window_seqlens is {bounds.tolist()}, and must rise within the {keys} tokens")
    windows = np.array([(0, 0), *itertools.pairwise(bounds), (0, 0)], np.intp)[bounds.searchsorted(positions, "right")]
    return np.asarray(spans.clip(windows[..., :1], windows[..., 1:]))


@cached_rule
def _plan(
    q: TensorSpec, k: TensorSpec, v: TensorSpec, mask: TensorSpec | None, sink: TensorSpec | None,
    bounds: TensorSpec | None, start: TensorSpec | None, options: Options, arithmetic: Arithmetic,
) -> tuple[Kernel, TensorSpec]:  # fmt: skip
    is_causal, scale, memory_config, window, value_size, offset, joins_heads = options
    output = check_prefill(q, k, v, None if joins_heads else memory_config, value_size)
    (batch, heads, queries, size), keys = q.dims, k.dims[2]
    check_window(window)
    check_sink(sink, heads)
    if mask:
        _check_mask(mask, (batch, heads, queries, keys), is_causal)
    if bounds:
        checks.require_layout("cu_window_seqlens", bounds, Layout.ROW_MAJOR)
        checks.require_dtype("cu_window_seqlens", bounds, INDICES)
        require_one_index("windowed_q_token_offset_tensor", start)
        if mask or window:
            card_limit("cu_window_seqlens is given; the card then takes no attn_mask or sliding_window_size")
        if offset % TILE_SIZE:
            card_limit(f"windowed_q_token_offset is {offset}; the card takes a multiple of {TILE_SIZE}")
    elif offset or start:
        raise OpError("windowed_q_token_offset needs cu_window_seqlens")
    elif is_causal and queries != keys:
        card_limit(f"there are {queries} queries and {keys} keys; with is_causal the card takes as many of each")
    attention = Attention.of(output, heads, size, arithmetic, scale)
    if joins_heads:
        output = placement.output_spec(output, memory_config, shape=(batch, 1, queries, heads * output.dims[3]))

    def positions_from(first: int) -> Array:
        if bounds and not 0 <= first <= keys - queries:
            raise OpError(f"the queries are {queries} tokens from {first} on, and there are {keys} keys")
        return first + np.arange(queries)[None]

    positions_from(offset)

    def kernel(query: Array, key: Array, value: Array, *others: Array) -> Array:
        added, sinks, edges, held = spread_out(others, mask, sink, bounds, start)
        if added is not None and (added.ndim < 4 or added.shape[3] != keys):
            added = np.array(np.broadcast_to(added, (batch, heads, queries, keys)))
        if added is not None and value_size is not None:  # in latent attention, TT-NN adds it before it scales
            added = added * np.float32(attention.scale)
        positions = positions_from(offset if held is None else int(held.item()))
        spans = spans_of(positions, keys, is_causal, window)
        if edges is not None:
            spans = _within_bounds(spans, positions, edges, keys)
        result = attention(query, key, value, spans, added, sinks)
        return result.swapaxes(1, 2).reshape(output.dims) if joins_heads else result

    return kernel, output


def prefill(
    q: Tensor, k: Tensor, v: Tensor, options: Options, arithmetic: Arithmetic,
    mask: Tensor | None = None, sink: Tensor | None = None, bounds: Tensor | None = None, start: Tensor | None = None,
) -> Tensor:  # fmt: skip
    specs = q.spec, k.spec, v.spec, spec_of(mask), spec_of(sink), spec_of(bounds), spec_of(start)
    kernel, spec = _plan(*specs, options, arithmetic)
    return launch_op(kernel, present(q, k, v, mask, sink, bounds, start), spec, rounded=True)


def prefill_golden(
    q: Array, k: Array, v: Array, *, scale: float | None, attn_mask: Array | None = None, is_causal: bool = False,
    sliding_window_size: int | None = None, attention_sink: Array | None = None, cu_window_seqlens: Array | None = None,
    windowed_q_token_offset: int = 0, windowed_q_token_offset_tensor: Array | None = None,
    output_concat_heads: bool = False,
) -> Any:  # fmt: skip
    first = windowed_q_token_offset if windowed_q_token_offset_tensor is None else windowed_q_token_offset_tensor.item()
    behind = np.subtract.outer(first + np.arange(q.shape[2]), np.arange(k.shape[2]))
    hidden = (behind < 0) & is_causal
    if sliding_window_size:
        hidden |= behind >= sliding_window_size if is_causal else abs(behind) > sliding_window_size // 2
    if cu_window_seqlens is not None:
        apart = np.ones((k.shape[2], k.shape[2]), bool)
        for start, stop in itertools.pairwise(cu_window_seqlens.ravel()):
            apart[start:stop, start:stop] = False
        hidden |= apart[first : first + q.shape[2]]
    result = attention_golden(q, k, v, scale, hidden, attn_mask, attention_sink)
    return join_golden(result)[:, None] if output_concat_heads else result


@register_operation("ttnn.transformer.scaled_dot_product_attention", golden=prefill_golden, pure=True)
def scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    attn_mask: Tensor | None = None,
    is_causal: bool = True,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    attention_sink: Tensor | None = None,
    cu_window_seqlens: Tensor | None = None,
    windowed_q_token_offset: int = 0,
    windowed_q_token_offset_tensor: Tensor | None = None,
    output_concat_heads: bool = False,
    attn_mask_block_map: Tensor | None = None,
) -> Tensor:
    """`softmax(q @ kᵀ * scale + attn_mask) @ v` on [batch, heads, sequence, head size]. It is causal unless told.

    Neighbouring query heads may share a key and value head. A sliding window ends at the query if causal, and if not it
    reaches half its size to each side. `attention_sink`, of [1, heads, 1, 1], is one more score for each head, scaled
    like the rest, that has no value. `cu_window_seqlens` keeps each query between two neighbouring bounds; the queries
    may then be those from `windowed_q_token_offset` on. `output_concat_heads` gives [batch, 1, sequence, width].

    The products run at HiFi2 unless told. `program_config` is a speed hint, and so is `attn_mask_block_map`, which
    names the chunks that `attn_mask` does not wholly hide.
    """
    if attn_mask_block_map is not None:
        checks.hint("attn_mask_block_map", attn_mask_block_map, Tensor)
        checks.require_dtype("attn_mask_block_map", attn_mask_block_map.spec, INDICES)
        if attn_mask is None:
            raise OpError("attn_mask_block_map needs an attn_mask")
    options = Options(
        is_causal, scale, memory_config, sliding_window_size, None, windowed_q_token_offset, output_concat_heads
    )
    arithmetic = arithmetic_of(input_tensor_q, program_config, compute_kernel_config)
    others = attn_mask, attention_sink, cu_window_seqlens, windowed_q_token_offset_tensor
    return prefill(input_tensor_q, input_tensor_k, input_tensor_v, options, arithmetic, *others)


@register_operation("ttnn.transformer.windowed_scaled_dot_product_attention", golden=prefill_golden, pure=True)
def windowed_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    cu_window_seqlens: Tensor,
    *,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Attention within each window between neighbouring bounds of `cu_window_seqlens`. A token in none gives zeros.

    `program_config` is a speed hint.
    """
    if (queries := input_tensor_q.spec.dims[2:3]) != (keys := input_tensor_k.spec.dims[2:3]):
        raise OpError(f"the queries have length {list(queries)} and the keys {list(keys)}; windows need them alike")
    options = Options(False, scale, memory_config)
    arithmetic = arithmetic_of(input_tensor_q, program_config, compute_kernel_config)
    return prefill(input_tensor_q, input_tensor_k, input_tensor_v, options, arithmetic, bounds=cu_window_seqlens)
