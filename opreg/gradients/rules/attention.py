"""Attention, its heads and rotary embeddings."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opreg.gradients.declaring import derivative, derivatives, equivalent
from opreg.gradients.rules.products import PRECISE, Config, product
from opreg.gradients.tensors import filled, part, placed, resized, scaled, shaped, stretched, ttnn
from opreg.tensor import TILE_SIZE, DataType, Tensor

_WIDEST_ROW = 16384  # in bytes: `nlp_concat_heads` holds 64 rows in L1


@derivative(
    ttnn.transformer.concatenate_heads,
    ttnn.experimental.concatenate_heads,
    ttnn.experimental.nlp_concat_heads,
    ignores=["compute_with_storage_grid_size"],
    as_given=True,
)
def _split_again(g: Tensor, x: Tensor) -> Tensor:
    batch, heads, tokens, size = x.shape
    if size % TILE_SIZE:
        return ttnn.transpose(shaped(g, (batch, tokens, heads, size)), 1, 2)
    rows = shaped(g, (batch, 1, tokens, heads * size))
    return ttnn.experimental.nlp_create_qkv_heads(rows, num_heads=heads, num_kv_heads=0, transpose_k_heads=False)[0]


def _joined_again(g: Sequence[Tensor], x: Tensor, which: slice, is_transposed: bool) -> Tensor:
    """The rows that some of a query, key and value were cut from. If sharded, those have a group for each key head."""
    parts = [g[0], ttnn.transpose(g[1], 2, 3) if is_transposed else g[1], g[2]][which]
    (batch, _, tokens, size), groups = g[0].shape, g[2].shape[1] if x.is_sharded() else 1
    heads = ttnn.concat([shaped(each, (batch * groups, each.shape[1] // groups, tokens, size)) for each in parts], 1)
    heads = shaped(heads, (batch, groups * heads.shape[1], tokens, size))
    is_wide = heads.shape[1] * size * heads.element_size() > _WIDEST_ROW
    return ttnn.transpose(heads, 1, 2) if is_wide else ttnn.experimental.nlp_concat_heads(heads)


derivatives(
    [ttnn.transformer.split_query_key_value_and_split_heads, ttnn.experimental.nlp_create_qkv_heads],
    lambda g, x, kv, *, transpose_key=False, transpose_k_heads=False: _joined_again(
        g, x, slice(3 if kv is None else 1), transpose_key or transpose_k_heads
    ),
    lambda g, x, *, transpose_key=False, transpose_k_heads=False: _joined_again(
        g, x, slice(1, 3), transpose_key or transpose_k_heads
    ),
    ignores=["num_heads", "num_kv_heads", "use_falcon7b_backend"],
    as_given=True,
)


@equivalent(
    ttnn.transformer.scaled_dot_product_attention,
    ignores=["attn_mask_block_map", "program_config"],
)
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    sliding_window_size: int | None,
    attention_sink: Tensor | None,
    output_concat_heads: bool,
    compute_kernel_config: Config,
) -> Tensor:
    """The scores are made again, in float32, so the forward pass keeps only its operands."""
    heads, scale = q.shape[1], q.shape[-1] ** -0.5 if scale is None else scale
    k, v = (ttnn.repeat_interleave(each, heads // each.shape[1], 1) for each in (k, v))
    scores = scaled(product(q, k, False, True, compute_kernel_config, DataType.FLOAT32), scale)
    scores = scores if attn_mask is None else scores + attn_mask
    if is_causal or sliding_window_size:
        scores = ttnn.where(_is_seen(scores, is_causal, sliding_window_size), scores, -math.inf)
    if attention_sink is not None:
        sinks = shaped(ttnn.typecast(attention_sink, DataType.FLOAT32) * scale, (heads, 1, 1))
        scores = ttnn.concat([scores, stretched(sinks, resized(scores.spec.dims, -1, 1))], -1)
    if attn_mask is not None or sliding_window_size:  # a query that sees no key gets zeros
        sees_any = ttnn.isfinite(ttnn.max(scores, -1, keepdim=True))
        weights = ttnn.softmax(ttnn.where(sees_any, scores, 0), -1) * sees_any
    else:
        weights = ttnn.softmax(scores, -1)
    mixed = product(part(weights, -1, 0, k.shape[2]), v, config=compute_kernel_config)
    return ttnn.experimental.nlp_concat_heads(mixed) if output_concat_heads else mixed


def _is_seen(scores: Tensor, is_causal: bool, window: int | None) -> Tensor:
    seen = filled(scores, scores.spec.dims[-2:], 1)
    if not window:
        return ttnn.tril(seen)
    ahead, behind = (0, window - 1) if is_causal else (window // 2, window // 2)
    return ttnn.triu(ttnn.tril(seen, diagonal=ahead), diagonal=-behind)


derivatives(ttnn.experimental.rotate_half, lambda g: -ttnn.experimental.rotate_half(g))


def _rotated(x: Tensor, turned: Tensor, cos: Tensor, sin: Tensor, first: int, count: int) -> Tensor:
    """With `count` rows of the tables from `first` on, and as many heads as `x` has."""
    cos, sin = (placed(placed(each, -2, -first, count), 1, 0, min(each.shape[1], x.shape[-3])) for each in (cos, sin))
    return x * cos + turned * sin


@equivalent(ttnn.experimental.rotary_embedding)
def _rotary(x: Tensor, cos: Tensor, sin: Tensor, token_index: int | None, *, result: Tensor) -> Tensor:
    rows = (0, x.shape[-2]) if token_index is None else (token_index, 1)
    return placed(_rotated(x, ttnn.experimental.rotate_half(x), cos, sin, *rows), -2, 0, result.shape[-2])


@equivalent(ttnn.experimental.rotary_embedding_hf)
def _rotary_hf(x: Tensor, cos: Tensor, sin: Tensor, *, is_decode_mode: bool) -> Tensor:
    return _rotated(x, ttnn.experimental.rotate_half(x), cos, sin, 0, 1 if is_decode_mode else x.shape[2])


@equivalent(ttnn.experimental.rotary_embedding_llama)
def _rotary_llama(x: Tensor, cos: Tensor, sin: Tensor, turn: Tensor, *, is_decode_mode: bool) -> Tensor:
    turn = part(shaped(turn, (turn.spec.volume // TILE_SIZE, TILE_SIZE)), 0, 0, TILE_SIZE)
    turned = product(shaped(x, (x.spec.volume // TILE_SIZE, TILE_SIZE)), turn, config=PRECISE)
    return _rotated(x, shaped(turned, x.spec.dims), cos, sin, 0, 1 if is_decode_mode else x.shape[2])
