"""Prefill attention on a chunk of a paged sequence, on one device's share of a sequence, and on two joined."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from opreg.api import card_limit, card_warning, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.attention.devices import on_each_device
from opreg.ops.attention.pages import (
    Geometry,
    PagedCacheGeometryOverride,
    check_indices,
    check_page_table,
    regrouped,
    unpaged_golden,
)
from opreg.ops.attention.prefill import Options, check_prefill, prefill_golden
from opreg.ops.attention.rules import require_one_index
from opreg.ops.attention.scores import (
    Attention,
    SDPAProgramConfig,
    arithmetic_of,
    attention_golden,
    check_sink,
    check_window,
    spans_of,
)
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import present, require_dram, require_values, spec_of, spread_out
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    MemoryConfig,
    MeshCoordinate,
    Tensor,
)


def attend_to_chunk(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, start: int | None, options: Options,
    config: SDPAProgramConfig | None, compute: DeviceComputeKernelConfig | None,
    held: Tensor | None = None, sink: Tensor | None = None, geometry: Geometry | None = None,
) -> Tensor:  # fmt: skip
    """Launch causal attention of queries that begin at position `start`, or at the one in `held`."""
    keys, values = (geometry.seen(each.spec, q.shape[-1]) if geometry else each.spec for each in (k, v))
    output = check_prefill(q.spec, keys, values, options.memory_config, options.value_size, paged=True)
    users, heads, queries, size = q.spec.dims
    check_page_table("page_table_tensor", table.spec, users)
    check_window(options.window)
    check_sink(spec_of(sink), heads)
    length, optional = table.shape[1] * keys.dims[2], (spec_of(held), spec_of(sink))
    attention = Attention.of(output, heads, size, arithmetic_of(q, config, compute), options.scale)

    def checked(first: Any) -> int:
        if not 0 <= first <= length - queries:
            raise OpError(f"the chunk is {queries} tokens from {first} on, and the page table gives a user {length}")
        return operator.index(first)

    if (start is None) == (held is None):
        raise OpError("exactly one of chunk_start_idx and chunk_start_idx_tensor must be given")
    if held is not None:
        check_indices("chunk_start_idx_tensor", held.spec)
        require_one_index("chunk_start_idx_tensor", held.spec)
    elif checked(start) and config and checked(start) % (math.lcm(config.q_chunk_size, config.k_chunk_size) or 1):
        sizes = f"{config.q_chunk_size} and {config.k_chunk_size}"
        card_warning(f"chunk_start_idx is {start}; the card takes a multiple of both chunk sizes, {sizes}")
    if table.shape[0] != users:
        card_warning(f"page_table_tensor has {table.shape[0]} rows; the card takes one for each of {users} users")

    def kernel(query: Array, key: Array, value: Array, pages: Array, *others: Array) -> Array:
        given, sinks = spread_out(others, *optional)
        positions = checked(start if given is None else int(given.item())) + np.arange(queries)[None]
        key, value = regrouped(key, keys.dims[1:]), regrouped(value, values.dims[1:])
        return attention(query, key, value, spans_of(positions, length, True, options.window), None, sinks, pages)

    return launch_op(kernel, present(q, k, v, table, held, sink), output, rounded=True)


def chunk_golden(
    q: Array, k: Array, input_tensor_v: Array | None = None, *, page_table_tensor: Array, chunk_start_idx: int | None,
    scale: float | None, chunk_start_idx_tensor: Array | None = None, head_dim_v: int | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None, sliding_window_size: int | None = None,
    attention_sink: Array | None = None,
) -> Any:  # fmt: skip
    v, geometry = k[..., :head_dim_v] if input_tensor_v is None else input_tensor_v, Geometry.of(paged_cache_geometry)
    k, v = (unpaged_golden(each, page_table_tensor[: len(q)], geometry, q.shape[3]) for each in (k, v))
    start = chunk_start_idx if chunk_start_idx_tensor is None else chunk_start_idx_tensor.item()
    return prefill_golden(
        q, k, v, scale=scale, is_causal=True, sliding_window_size=sliding_window_size, attention_sink=attention_sink,
        windowed_q_token_offset=start or 0,
    )  # fmt: skip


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
    paged_cache_geometry: PagedCacheGeometryOverride | None = None,
    sliding_window_size: int | None = None,
    attention_sink: Tensor | None = None,
) -> Tensor:
    """Causal attention of the queries from position `chunk_start_idx` on, against paged caches that already hold them.

    `paged_cache_geometry` sees a block's tiles in another shape. `program_config` is a speed hint.
    """
    return attend_to_chunk(
        input_tensor_q, input_tensor_k, input_tensor_v, page_table_tensor, chunk_start_idx,
        Options(True, scale, memory_config, sliding_window_size), program_config, compute_kernel_config,
        chunk_start_idx_tensor, attention_sink, Geometry.of(paged_cache_geometry),
    )  # fmt: skip


def _share_golden(
    q: Array, k: Array, v: Array, ring_size: int, ring_id: int | None, scale: float | None, page_table: Array | None,
    chunk_start_idx: int | None,
) -> Any:  # fmt: skip
    if page_table is not None:
        k, v = unpaged_golden(k, page_table), unpaged_golden(v, page_table)
    whole = prefill_golden(q, k, v, scale=scale, is_causal=True, windowed_q_token_offset=chunk_start_idx or 0)
    parts = np.split(whole, 2 * ring_size, 2)
    return np.concatenate([parts[ring_id or 0], parts[~(ring_id or 0)]], 2)


@register_operation("ttnn.transformer.ring_distributed_scaled_dot_product_attention", golden=_share_golden, pure=True)
def ring_distributed_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    ring_size: int,
    ring_id: int | None = None,
    *,
    scale: float | None = None,
    memory_config: MemoryConfig | None = None,
    program_config: SDPAProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    page_table: Tensor | None = None,
    chunk_start_idx: int | None = None,
) -> Tensor:
    """One device's share of causal attention: of `2 * ring_size` equal parts, the `ring_id`th from each end.

    With no `ring_id`, a device takes its place along the mesh's first axis that is `ring_size` long. With a
    `page_table`, the queries begin at `chunk_start_idx`. `program_config` is a speed hint.
    """
    inputs, start = present(input_tensor_q, input_tensor_k, input_tensor_v, page_table), chunk_start_idx or 0
    q, k, v = (each.spec for each in inputs[:3])
    whole, mesh = check_prefill(q, k, v, None, paged=page_table is not None), list(device_of(inputs).shape)
    require_values("input_tensor_q", q)
    (users, heads, queries, size), keys = q.dims, k.dims[2]
    if page_table is not None:
        check_page_table("page_table", page_table.spec, users)
        keys *= page_table.shape[1]
    if not (0 <= start <= keys - queries if page_table is not None else (queries, start) == (keys, 0)):
        raise OpError(
            f"the queries are {queries} tokens from {start} on, and must end the {keys} keys or lie in a page_table"
        )
    if ring_size < 1 or queries % (2 * ring_size):
        raise OpError(f"ring_size is {ring_size}, and twice that must divide the {queries} queries")
    if ring_size not in mesh if ring_id is None else not 0 <= ring_id < ring_size:
        raise OpError(
            f"ring_id is {ring_id}, and must be below {ring_size}, or None if that is a side of the mesh, {mesh}"
        )
    part, chunk = queries // (2 * ring_size), program_config.q_chunk_size if program_config else TILE_SIZE
    if ring_size % 2 or part % (chunk or 1) or start % (chunk or 1):
        card_limit(
            f"ring_size is {ring_size}, for parts of {part} queries from {start} on; "
            f"the card takes an even ring, and whole chunks of {chunk}"
        )
    for name, spec in zip("qkv", (q, k, v), strict=True):
        require_dram(f"input_tensor_{name}", spec)
        checks.require_dtype(f"beside these queries, input_tensor_{name}", spec, [q.dtype])
    output = placement.output_spec(whole, memory_config, shape=(users, heads, 2 * part, whole.dims[3]))
    arithmetic = arithmetic_of(input_tensor_q, program_config, compute_kernel_config)
    attention = Attention.of(output, heads, size, arithmetic, scale)

    def kernel(coord: MeshCoordinate, query: Array, key: Array, value: Array, pages: Array | None = None) -> Array:
        rank = coord[mesh.index(ring_size)] if ring_id is None else ring_id
        rows = np.arange(queries).reshape(-1, part)[[rank, ~rank]].ravel()
        return attention(query[:, :, rows], key, value, spans_of(start + rows[None], keys, True, None), table=pages)

    return launch_op(on_each_device(kernel), inputs, output, rounded=True)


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
    if first.dims[1] != input_tensor_k.shape[1]:
        card_warning(
            f"there are {first.dims[1]} query heads and {input_tensor_k.shape[1]} key heads; the card takes as many"
        )
    if any(each.memory_config().buffer_type is not BufferType.DRAM for each in inputs):
        card_warning("an input is in L1; the card takes all six in DRAM")
    arithmetic = arithmetic_of(input_tensor_q, program_config, compute_kernel_config)
    attention = Attention.of(first, first.dims[1], input_tensor_q.shape[3], arithmetic, scale)

    def kernel(*arrays: Array) -> tuple[Array, Array]:
        q, k, v = (np.concatenate(arrays[part::3], 2) for part in range(3))
        both = attention(q, k, v, spans_of(np.arange(q.shape[2])[None], k.shape[2], False, None))
        return both[:, :, : first.dims[2]], both[:, :, first.dims[2] :]

    return launch_op(kernel, inputs, (first, second))
