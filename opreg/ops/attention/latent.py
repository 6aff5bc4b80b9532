"""Multi-head latent attention, in which a value is the first `head_dim_v` columns of its key unless given apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from opreg.api import register_operation
from opreg.errors import ArgumentTypeError
from opreg.ops.attention.decode import DecodeKeywords, decode, decode_golden
from opreg.ops.attention.prefill import prefill, prefill_golden
from opreg.ops.attention.scores import Keywords, Options
from opreg.ops.attention.variants import attend_to_chunk, chunk_golden
from opreg.ops.rules.members import spelled_out, spelled_out_first
from opreg.tensor import Array, Tensor

__all__ = [
    "chunked_flash_mla_prefill",
    "flash_mla_prefill",
    "flash_multi_latent_attention_decode",
    "paged_flash_multi_latent_attention_decode",
]


def _latent_golden(
    q: Array, k: Array, head_dim_v: Any, input_tensor_v: Any, attn_mask: Any, is_causal: bool, scale: float | None
) -> Any:
    given = input_tensor_v if head_dim_v is None else head_dim_v
    v = k[..., :given] if isinstance(given, int) else given
    mask = None if attn_mask is None else attn_mask * (q.shape[3] ** -0.5 if scale is None else scale)
    return prefill_golden(q, k, v, attn_mask=mask, is_causal=is_causal, scale=scale)


@register_operation("ttnn.transformer.flash_mla_prefill", golden=_latent_golden, pure=True, writes=())
@spelled_out
def flash_mla_prefill(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    head_dim_v: int | Tensor | None = None,
    *,
    input_tensor_v: Tensor | None = None,
    attn_mask: Tensor | None = None,
    is_causal: bool = True,
    **keywords: Unpack[Keywords],
) -> Tensor:
    """`scaled_dot_product_attention` with narrower values: the third argument is their head size, or the values.

    Here `attn_mask` is scaled with the scores.
    """
    given = input_tensor_v if head_dim_v is None else head_dim_v
    if given is None or (head_dim_v is not None and input_tensor_v is not None):
        raise ArgumentTypeError("exactly one of head_dim_v and input_tensor_v must be given")
    v, size = (given, given.shape[-1]) if isinstance(given, Tensor) else (input_tensor_k, given)
    options = Options(is_causal=is_causal, value_size=size, **keywords)
    return prefill(input_tensor_q, input_tensor_k, v, options, attn_mask)


@register_operation("ttnn.transformer.chunked_flash_mla_prefill", golden=chunk_golden, pure=True, writes=())
@spelled_out
def chunked_flash_mla_prefill(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    head_dim_v: int,
    page_table_tensor: Tensor,
    chunk_start_idx: int,
    **keywords: Unpack[Keywords],
) -> Tensor:
    """`chunked_scaled_dot_product_attention` with values read from the keys."""
    options = Options(value_size=head_dim_v, **keywords)
    return attend_to_chunk(input_tensor_q, input_tensor_k, input_tensor_k, page_table_tensor, chunk_start_idx, options)


@register_operation("ttnn.transformer.flash_multi_latent_attention_decode", golden=decode_golden, pure=True, writes=())
@spelled_out_first
def flash_multi_latent_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor | None = None,
    head_dim_v: int = 0,
    *,
    cur_pos: Sequence[int] = (),
    **keywords: Unpack[DecodeKeywords],
) -> Tensor:
    """`scaled_dot_product_attention_decode` with values `head_dim_v` wide."""
    v = input_tensor_v or input_tensor_k
    return decode(input_tensor_q, input_tensor_k, v, None, cur_pos, keywords, value_size=head_dim_v)


@register_operation(
    "ttnn.transformer.paged_flash_multi_latent_attention_decode", golden=decode_golden, pure=True, writes=()
)
@spelled_out
def paged_flash_multi_latent_attention_decode(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor | None = None,
    head_dim_v: int = 0,
    page_table_tensor: Tensor | None = None,
    **keywords: Unpack[DecodeKeywords],
) -> Tensor:
    """`paged_scaled_dot_product_attention_decode` with values `head_dim_v` wide."""
    if page_table_tensor is None:
        raise ArgumentTypeError("page_table_tensor is missing")
    v = input_tensor_v or input_tensor_k
    return decode(input_tensor_q, input_tensor_k, v, page_table_tensor, (), keywords, value_size=head_dim_v)
