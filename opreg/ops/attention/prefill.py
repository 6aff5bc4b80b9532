"""Attention for many queries at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.attention.heads import require_rank, require_whole_tiles
from opreg.ops.attention.scores import (
    Attention,
    SDPAProgramConfig,
    arithmetic_of,
    attention_golden,
    check_keys,
    check_operand,
    check_window,
    require_dram,
    spans_of,
    value_size_of,
)
from opreg.ops.checks import present
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.normalization.operands import spec_of, spread_out
from opreg.ops.products.arithmetic import Arithmetic
from opreg.tensor import DRAM_MEMORY_CONFIG, Array, MemoryConfig, Tensor, TensorSpec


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
    check_keys(k, v, heads, size)
    if not paged and k.dims[0] != batch:
        raise OpError(f"input_tensor_k has a batch of {k.dims[0]}, and input_tensor_q of {batch}")
    for name, spec in zip("qkv", (q, k, v), strict=True):
        checks.require_interleaved(f"input_tensor_{name}", spec)
    require_whole_tiles(size)
    return checks.output_spec(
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


@cached_rule
def _plan(
    q: TensorSpec,
    k: TensorSpec,
    v: TensorSpec,
    mask: TensorSpec | None,
    sink: TensorSpec | None,
    is_causal: bool,
    scale: float | None,
    window: int | None,
    value_size: int | None,
    arithmetic: Arithmetic,
    memory_config: MemoryConfig | None,
) -> tuple[Kernel, TensorSpec]:
    output = check_prefill(q, k, v, memory_config, value_size)
    (_, heads, queries, _), keys = q.dims, k.dims[2]
    if is_causal and queries != keys:
        card_limit(f"there are {queries} queries and {keys} keys; with is_causal the card takes as many of each")
    check_window(window)
    if mask:
        _check_mask(mask, (*q.dims[:3], keys), is_causal)
    if sink:
        if sink.dims != (1, heads, 1, 1):
            raise OpError(f"attention_sink has shape {list(sink.dims)}, and must be [1, {heads}, 1, 1]")
        check_operand("attention_sink", sink)
        require_dram("attention_sink", sink)
    attention = Attention.of(output, heads, q.dims[3], arithmetic, scale)

    def kernel(query: Array, key: Array, value: Array, *others: Array) -> Array:
        added, sinks = spread_out(others, mask, sink)
        if added is not None and (added.ndim < 4 or added.shape[3] != keys):
            added = np.array(np.broadcast_to(added, (*q.dims[:3], keys)))
        return attention(query, key, value, spans_of(np.arange(queries)[None], keys, is_causal, window), added, sinks)

    return kernel, output


def prefill(operands: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None], *settings: Any) -> Tensor:
    """Launch a prefill. `operands` and `settings` are the arguments of `_plan`, in order."""
    q, k, v, mask, sink = operands
    kernel, spec = _plan(q.spec, k.spec, v.spec, spec_of(mask), spec_of(sink), *settings)
    return launch_op(kernel, present(*operands), spec, rounded=True)


def prefill_golden(
    q: Array, k: Array, v: Array, *, attn_mask: Array | None, is_causal: bool, scale: float | None,
    sliding_window_size: int | None = None, attention_sink: Array | None = None,
) -> Any:  # fmt: skip
    behind = np.subtract.outer(np.arange(q.shape[2]), np.arange(k.shape[2]))
    hidden = (behind < 0) & is_causal
    if sliding_window_size:
        hidden |= behind >= sliding_window_size if is_causal else abs(behind) > sliding_window_size // 2
    return attention_golden(q, k, v, scale, hidden, attn_mask, attention_sink)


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
) -> Tensor:
    """`softmax(q @ kᵀ * scale + attn_mask) @ v` on [batch, heads, sequence, head size]. It is causal unless told.

    Neighbouring query heads may share a key and value head. A sliding window ends at the query if causal, and is
    centred on it if not. `attention_sink`, of [1, heads, 1, 1], is one more score for each head, scaled like the rest,
    that has no value. The products run at HiFi2 unless told. `program_config` is a speed hint.
    """
    operands = input_tensor_q, input_tensor_k, input_tensor_v, attn_mask, attention_sink
    arithmetic = arithmetic_of(program_config, compute_kernel_config)
    return prefill(operands, is_causal, scale, sliding_window_size, None, arithmetic, memory_config)
