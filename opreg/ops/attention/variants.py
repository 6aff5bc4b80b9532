"""Prefill attention on a chunk of a paged sequence, on two sequences joined, and within windows."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.attention.pages import check_indices, check_page_table, unpaged_golden
from opreg.ops.attention.prefill import check_prefill
from opreg.ops.attention.scores import Attention, SDPAProgramConfig, arithmetic_of, attention_golden, spans_of
from opreg.ops.checks import present
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.products.arithmetic import Arithmetic
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor


def attend_to_chunk(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, start: int | None, held: Tensor | None,
    scale: float | None, value_size: int | None, arithmetic: Arithmetic, memory_config: MemoryConfig | None,
) -> Tensor:  # fmt: skip
    """Launch causal attention of queries that begin at position `start`, or at the one in `held`."""
    output = check_prefill(q.spec, k.spec, v.spec, memory_config, value_size, paged=True)
    users, heads, queries, size = q.spec.dims
    check_page_table("page_table_tensor", table.spec, users)
    length, attention = table.shape[1] * k.shape[2], Attention.of(output, heads, size, arithmetic, scale)

    def checked(first: Any) -> int:
        if not 0 <= first <= length - queries:
            raise OpError(f"the chunk is {queries} tokens from {first} on, and the page table gives a user {length}")
        return operator.index(first)

    if (start is None) == (held is None):
        raise OpError("exactly one of chunk_start_idx and chunk_start_idx_tensor must be given")
    if held is None:
        checked(start)
    else:
        check_indices("chunk_start_idx_tensor", held.spec)
        if held.spec.volume != 1:
            raise OpError(f"chunk_start_idx_tensor has shape {list(held.shape)}, and must hold one index")

    def kernel(query: Array, key: Array, value: Array, pages: Array, given: Array | None = None) -> Array:
        positions = checked(start if given is None else int(given.item())) + np.arange(queries)[None]
        return attention(query, key, value, spans_of(positions, length, True, None), table=pages)

    return launch_op(kernel, present(q, k, v, table, held), output, rounded=True)


def chunk_golden(
    q: Array, k: Array, input_tensor_v: Array | None = None, *, page_table_tensor: Array, chunk_start_idx: int | None,
    scale: float | None, chunk_start_idx_tensor: Array | None = None, head_dim_v: int | None = None,
) -> Any:  # fmt: skip
    v = k[..., :head_dim_v] if input_tensor_v is None else input_tensor_v
    k, v = (unpaged_golden(each, page_table_tensor[: len(q)]) for each in (k, v))
    start = chunk_start_idx if chunk_start_idx_tensor is None else chunk_start_idx_tensor.item()
    return attention_golden(q, k, v, scale, ~np.tri(q.shape[2], k.shape[2], start or 0, bool))


@register_operation("ttnn.transformer.chunked_scaled_dot_product_attention", golden=chunk_golden, pure=True)
def chunked_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    chunk_start_idx: int | None = None,
    *,
    chunk_start_idx_tensor: Tensor | None = None,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Causal attention of the queries from position `chunk_start_idx` on, against paged caches that already hold them.

    `program_config` is a speed hint.
    """
    operands = (
        input_tensor_q,
        input_tensor_k,
        input_tensor_v,
        page_table_tensor,
        chunk_start_idx,
        chunk_start_idx_tensor,
    )
    return attend_to_chunk(*operands, scale, None, arithmetic_of(program_config, compute_kernel_config), memory_config)


def _joint_golden(q: Array, k: Array, v: Array, q2: Array, k2: Array, v2: Array, *, scale: float | None) -> Any:
    return tuple(attention_golden(each, np.append(k, k2, 2), np.append(v, v2, 2), scale) for each in (q, q2))


@register_operation("ttnn.transformer.joint_scaled_dot_product_attention", golden=_joint_golden, pure=True)
def joint_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    joint_tensor_q: Tensor,
    joint_tensor_k: Tensor,
    joint_tensor_v: Tensor,
    *,
    joint_strategy: str,
    program_config: SDPAProgramConfig,
    scale: float | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor]:
    """Attention, not causal, of each of two sequences on both. `program_config` is a speed hint."""
    if joint_strategy != "rear":
        raise OpError(f"joint_strategy is {joint_strategy!r}, and must be 'rear'")
    first = check_prefill(input_tensor_q.spec, input_tensor_k.spec, input_tensor_v.spec, None)
    second = check_prefill(joint_tensor_q.spec, joint_tensor_k.spec, joint_tensor_v.spec, None)
    inputs = [input_tensor_q, input_tensor_k, input_tensor_v, joint_tensor_q, joint_tensor_k, joint_tensor_v]
    for name, one, other in zip("qkv", inputs, inputs[3:], strict=False):
        if (one.shape[:2], one.shape[3]) != (other.shape[:2], other.shape[3]):
            shapes = f"input_tensor_{name} is {list(one.shape)} and joint_tensor_{name} is {list(other.shape)}"
            raise OpError(f"{shapes}; only their lengths may differ")
    if len(dtypes := {each.dtype.label for each in inputs}) > 1:
        card_limit(f"the inputs have dtypes {sorted(dtypes)}; the card takes one for all")
    arithmetic = arithmetic_of(program_config, compute_kernel_config)
    attention = Attention.of(first, first.dims[1], input_tensor_q.shape[3], arithmetic, scale)

    def kernel(*arrays: Array) -> tuple[Array, Array]:
        q, k, v = (np.concatenate(arrays[part::3], 2) for part in range(3))
        both = attention(q, k, v, spans_of(np.arange(q.shape[2])[None], k.shape[2], False, None))
        return both[:, :, : first.dims[2]], both[:, :, first.dims[2] :]

    return launch_op(kernel, inputs, (first, second))


def _windowed_golden(q: Array, k: Array, v: Array, cu_window_seqlens: Array, scale: float | None) -> Any:
    hidden = np.ones((q.shape[2], k.shape[2]), bool)
    for start, stop in itertools.pairwise(cu_window_seqlens.ravel()):
        hidden[start:stop, start:stop] = False
    return attention_golden(q, k, v, scale, hidden)


@register_operation("ttnn.transformer.windowed_scaled_dot_product_attention", golden=_windowed_golden, pure=True)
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
    q, k = input_tensor_q.spec, input_tensor_k.spec
    output = check_prefill(q, k, input_tensor_v.spec, memory_config)
    _, heads, length, size = q.dims
    if k.dims[2] != length:
        raise OpError(f"there are {length} queries and {k.dims[2]} keys, and windows need as many of each")
    checks.require_layout("cu_window_seqlens", cu_window_seqlens.spec, Layout.ROW_MAJOR)
    checks.require_dtype("cu_window_seqlens", cu_window_seqlens.spec, (DataType.UINT32, DataType.INT32))
    attention = Attention.of(output, heads, size, arithmetic_of(program_config, compute_kernel_config), scale)

    def kernel(query: Array, key: Array, value: Array, given: Array) -> Array:
        bounds = given.ravel().astype(np.intp)
        if (np.diff([0, *bounds, length]) < 0).any():
            raise OpError(f"cu_window_seqlens is {bounds.tolist()}, and must rise within the {length} tokens")
        spans = np.zeros((1, length, 2), np.intp)
        for start, stop in itertools.pairwise(bounds):
            spans[0, start:stop] = start, stop
        return attention(query, key, value, spans)

    return launch_op(kernel, [input_tensor_q, input_tensor_k, input_tensor_v, cu_window_seqlens], output, rounded=True)
