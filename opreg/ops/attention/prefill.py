"""Attention for many queries at once."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any, Unpack

import numpy as np

from opreg.api import Card, CardTensor, Plan, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention import chunks, on_card, pages, scores
from opreg.ops.attention.heads import join_golden
from opreg.ops.attention.operands import HEADS, require_one_index, require_whole_tiles
from opreg.ops.attention.scores import Attention, Keywords, Options, SDPAProgramConfig
from opreg.ops.programs.elementwise import binary
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import INDICES, require_row_major, require_tiled, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import spelled_out
from opreg.tensor import Array, DataType, Dims, Held, MemoryConfig, Tensor, TensorSpec
from opreg.tensor.dtypes import NARROW_FLOATS

__all__ = ["scaled_dot_product_attention", "windowed_scaled_dot_product_attention"]


def check_prefill(q: TensorSpec, k: TensorSpec, v: TensorSpec, options: Options, paged: bool = False) -> TensorSpec:
    """Check the operands, and give the result's spec."""
    checks.require_rank("input_tensor_q", q, *HEADS)
    require_tiled("input_tensor_q", q, NARROW_FLOATS)
    batch, heads, _, size = q.dims
    scores.check_keys(k, v, heads, size, latent=options.value_size is not None)
    if not paged and k.dims[0] != batch:
        raise OpError(f"input_tensor_k has a batch of {k.dims[0]}, and input_tensor_q of {batch}")
    for name, spec in zip("qkv", (q, k, v), strict=True):
        checks.require_interleaved(f"input_tensor_{name}", spec)
    require_whole_tiles("the head size", size)
    return scores.result_spec(q, v, options)


def check_start(first: int, queries: int, keys: int) -> None:
    if not 0 <= first <= keys - queries:
        raise OpError(f"the queries are {queries} tokens from {first} on, and a user has {keys} keys")


def _check_mask(mask: TensorSpec, full: Dims, options: Options) -> None:
    fits = all(size in (1, most) for size, most in zip(mask.dims[::-1], full[::-1], strict=False))
    if len(mask.dims) > 4 or not fits:
        raise OpError(f"attn_mask has shape {list(mask.dims)}, which does not broadcast to the scores' {list(full)}")
    scores.check_mask(mask, options)
    if len(mask.dims) != 4 or mask.dims[2:] != full[2:]:
        card_limit(f"attn_mask has shape {list(mask.dims)}; the card broadcasts only the first two of {list(full)}")
    checks.require_dram("attn_mask", mask)


def _within_bounds(spans: Array, positions: Array, given: Array, keys: int) -> Array:
    """Narrow each query's span to the window that it is in. A query in none sees nothing."""
    bounds = given.ravel().astype(np.intp)
    if (np.diff([0, *bounds, keys]) < 0).any():
        raise OpError(f"cu_window_seqlens is {bounds.tolist()}, and must rise within the {keys} tokens")
    windows = np.array([(0, 0), *itertools.pairwise(bounds), (0, 0)], np.intp)[bounds.searchsorted(positions, "right")]
    return np.asarray(spans.clip(windows[..., :1], windows[..., 1:]))


@cached_rule
def prefill_plan(
    q: TensorSpec, k: TensorSpec, v: TensorSpec, mask: TensorSpec | None, sink: TensorSpec | None,
    bounds: TensorSpec | None, start: TensorSpec | None, table: TensorSpec | None, options: Options, chip: Chip,
) -> Plan:  # fmt: skip
    """The kernel takes the first query's place among the keys, which the tensor `start` replaces."""
    if options.geometry:
        k, v = (options.geometry.seen(each, q.shape[-1]) for each in (k, v))
    unjoined = options._replace(memory_config=None) if options.joins_heads else options
    result = check_prefill(q, k, v, unjoined, paged=table is not None)
    attention, (batch, heads, queries, _) = scores.attention_of(q, result, options, chip), q.dims
    if options.geometry:
        attention = attention._replace(blocks=(k.dims[1:], v.dims[1:]))
    if options.value_size is not None:  # in latent attention, TT-NN adds the mask before it scales the scores
        attention = attention._replace(mask_scale=attention.scale)
    if table:
        pages.check_page_table("page_table_tensor", table, batch, spare_rows=False)
        pages.check_row_alignment("page_table_tensor", table, unpadded=start is not None)
    keys = pages.capacity(k.dims[2], table)
    scores.check_sink(sink, heads)
    if mask:
        _check_mask(mask, (batch, heads, queries, keys), options)
    if bounds:
        require_row_major("cu_window_seqlens", bounds, *INDICES)
        require_one_index("windowed_q_token_offset_tensor", start)
        if mask or options.window:
            card_limit("cu_window_seqlens is given; the card then takes no attn_mask or sliding_window_size")
        require_whole_tiles("windowed_q_token_offset", options.offset)
        check_start(options.offset, queries, keys)
    elif table and start:
        require_row_major("chunk_start_idx_tensor", start, DataType.INT32)
        require_one_index("chunk_start_idx_tensor", start)
    elif operator.index(options.offset) or start:
        raise OpError("windowed_q_token_offset needs cu_window_seqlens")
    elif options.is_causal and queries != keys and not table:
        card_limit(f"there are {queries} queries and {keys} keys; with is_causal the card takes as many of each")
    if options.joins_heads:
        result = placement.output_spec(result, options.memory_config, shape=(batch, 1, queries, heads * result.dims[3]))

    @functools.lru_cache(maxsize=1)  # every layer of a model asks for the same
    def spans_from(first: int) -> Array:
        return scores.spans_of(first + np.arange(queries)[None], keys, options.is_causal, options.window)

    def kernel(attention: Attention, first: int, query: Held, key: Held, value: Held, *others: Any) -> Held:
        mask, sink, bounds, start, table = others
        if mask is not None and (mask.ndim < 4 or mask.shape[3] != keys):
            mask = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, (1, 1, 1, keys)))
        if start is not None:
            first = int(start.item())
            check_start(first, queries, keys)
        spans = spans_from(first)
        if bounds is not None:
            spans = _within_bounds(spans, first + np.arange(queries)[None], bounds, keys)
        mixed = attention(query, key, value, spans, mask, sink, table)
        return mixed.swapaxes(1, 2).reshape(result.dims) if options.joins_heads else mixed

    program = chunks.WINDOWED if bounds else chunks.PLAIN
    divides_mask = options.value_size is None and attention.scale != 1  # as the program scales it with the scores

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        query, key, value, given, *others = inputs
        if given and divides_mask:
            given = binary(card, given, None, config="multiply")
        operands = chunks.Operands(q, k, v, result, mask, sink, table, start)
        run = chunks.prefill_program(card, program, operands, options)
        return card.run(run, [query, key, value, given, *others], result)

    cut = chunks.prefill_cut(options, program, bool(mask or sink))
    card_kernel = on_card.Prefill(attention, options, cut, mask.dtype if mask and divides_mask else None).card_kernel(
        kernel
    )
    return Plan(result, functools.partial(kernel, attention), steps, rounded=True, packed=True, card_kernel=card_kernel)


def prefill(
    q: Tensor, k: Tensor, v: Tensor, options: Options,
    mask: Tensor | None = None, sink: Tensor | None = None, bounds: Tensor | None = None, start: Tensor | None = None,
) -> Tensor:  # fmt: skip
    specs = q.spec, k.spec, v.spec, spec_of(mask), spec_of(sink), spec_of(bounds), spec_of(start)
    plan = prefill_plan(*specs, None, options, device_of([q]).chip)
    return launch_plan(plan, (q, k, v, mask, sink, bounds, start, None), args=[options.offset])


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
    result = scores.attention_golden(q, k, v, scale, hidden, attn_mask, attention_sink)
    return join_golden(result)[:, None] if output_concat_heads else result


@register_operation("ttnn.transformer.scaled_dot_product_attention", golden=prefill_golden, pure=True, writes=())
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

    The products run at HiFi2 unless told. `attn_mask_block_map`, which names the chunks that `attn_mask` does not
    wholly hide, is a speed hint.
    """
    if attn_mask_block_map is not None:
        checks.hint("attn_mask_block_map", attn_mask_block_map, Tensor)
        checks.require_dtype("attn_mask_block_map", attn_mask_block_map.spec, INDICES)
        if attn_mask is None:
            raise OpError("attn_mask_block_map needs an attn_mask")
    options = Options(
        scale, program_config, compute_kernel_config, memory_config, is_causal, sliding_window_size,
        offset=windowed_q_token_offset, joins_heads=output_concat_heads,
    )  # fmt: skip
    others = attn_mask, attention_sink, cu_window_seqlens, windowed_q_token_offset_tensor
    return prefill(input_tensor_q, input_tensor_k, input_tensor_v, options, *others)


@register_operation(
    "ttnn.transformer.windowed_scaled_dot_product_attention", golden=prefill_golden, pure=True, writes=()
)
@spelled_out
def windowed_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    cu_window_seqlens: Tensor,
    **keywords: Unpack[Keywords],
) -> Tensor:
    """Attention within each window between neighbouring bounds of `cu_window_seqlens`. A token in none gives zeros."""
    if (queries := input_tensor_q.spec.dims[2:3]) != (keys := input_tensor_k.spec.dims[2:3]):
        raise OpError(f"the queries have length {list(queries)} and the keys {list(keys)}; windows need them alike")
    options = Options(is_causal=False, **keywords)
    return prefill(input_tensor_q, input_tensor_k, input_tensor_v, options, bounds=cu_window_seqlens)
