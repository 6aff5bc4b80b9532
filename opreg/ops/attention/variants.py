"""Prefill attention on a chunk of a paged sequence, on one device's share of a sequence, and on two joined."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, Unpack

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
from opreg.ops.attention import chunks, on_card
from opreg.ops.attention.dealing import on_each_device
from opreg.ops.attention.pages import Geometry, PagedCacheGeometryOverride, check_page_table, unpaged_golden
from opreg.ops.attention.prefill import check_prefill, check_start, prefill_golden, prefill_plan
from opreg.ops.attention.scores import (
    Attention,
    Keywords,
    Options,
    SDPAProgramConfig,
    attention_golden,
    attention_of,
    spans_of,
)
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import spelled_out, spelled_out_first
from opreg.tensor import TILE_SIZE, Array, BufferType, DataType, Dims, Held, MeshCoordinate, Tensor, TensorSpec
from opreg.tensor.packed import widened

__all__ = [
    "chunked_scaled_dot_product_attention",
    "joint_scaled_dot_product_attention",
    "ring_distributed_scaled_dot_product_attention",
]


def attend_to_chunk(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, first: int | None, options: Options,
    start: Tensor | None = None, sink: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Launch causal attention of queries that begin at position `first`, or at the one in `start`."""
    if (first is None) == (start is None):
        raise OpError("exactly one of chunk_start_idx and chunk_start_idx_tensor must be given")
    specs = q.spec, k.spec, v.spec, None, spec_of(sink), None, spec_of(start), table.spec
    plan = prefill_plan(*specs, options, device_of([q]).chip)
    if first is not None:
        first, config = operator.index(first), options.program_config
        block = (options.geometry and options.geometry.block_size) or k.shape[2]
        check_start(first, q.shape[2], table.shape[1] * block)
        if config and first % (math.lcm(config.q_chunk_size, config.k_chunk_size) or 1):
            sizes = f"{config.q_chunk_size} and {config.k_chunk_size}"
            card_warning(f"chunk_start_idx is {first}; the card takes a multiple of both chunk sizes, {sizes}")
    return launch_plan(plan, (q, k, v, None, sink, None, start, table), args=[first])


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


@register_operation("ttnn.transformer.chunked_scaled_dot_product_attention", golden=chunk_golden, pure=True, writes=())
@spelled_out
def chunked_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    page_table_tensor: Tensor,
    chunk_start_idx: int | None = None,
    *,
    chunk_start_idx_tensor: Tensor | None = None,
    paged_cache_geometry: PagedCacheGeometryOverride | None = None,
    sliding_window_size: int | None = None,
    attention_sink: Tensor | None = None,
    **keywords: Unpack[Keywords],
) -> Tensor:
    """Causal attention of the queries from position `chunk_start_idx` on, against paged caches that already hold them.

    `paged_cache_geometry` sees a block's tiles in another shape.
    """
    options = Options(window=sliding_window_size, geometry=Geometry.of(paged_cache_geometry), **keywords)
    operands = input_tensor_q, input_tensor_k, input_tensor_v, page_table_tensor
    return attend_to_chunk(*operands, chunk_start_idx, options, chunk_start_idx_tensor, attention_sink)


@cached_rule
def share_plan(
    q: TensorSpec, k: TensorSpec, v: TensorSpec, table: TensorSpec | None, ring_size: int, ring_id: int | None,
    options: Options, mesh: Dims, chip: Chip,
) -> Plan:  # fmt: skip
    whole = check_prefill(q, k, v, options._replace(memory_config=None), paged=table is not None)
    attention = attention_of(q, whole, options, chip)
    checks.require_values("input_tensor_q", q)
    (users, heads, queries, _), keys, start = q.dims, k.dims[2], options.offset
    if table:
        check_page_table("page_table", table, users)
        keys *= table.dims[1]
        check_start(start, queries, keys)
    elif (queries, start) != (keys, 0):
        raise OpError(f"the queries are {queries} tokens from {start} on, and with no page_table must be all {keys}")
    if ring_size < 1 or queries % (2 * ring_size):
        raise OpError(f"ring_size is {ring_size}, and twice that must divide the {queries} queries")
    if ring_size not in mesh if ring_id is None else not 0 <= ring_id < ring_size:
        raise OpError(f"ring_id is {ring_id}, and must be below {ring_size}, or None if that is a side of mesh {mesh}")
    part = queries // (2 * ring_size)
    chunk = options.program_config.q_chunk_size if options.program_config else TILE_SIZE
    if ring_size % 2 or part % (chunk or 1) or start % (chunk or 1):
        card_limit(
            f"ring_size is {ring_size}, for parts of {part} queries from {start} on; "
            f"the card takes an even ring, and whole chunks of {chunk}"
        )
    for name, spec in zip("qkv", (q, k, v), strict=True):
        checks.require_dram(f"input_tensor_{name}", spec)
        checks.require_dtype(f"beside these queries, input_tensor_{name}", spec, [q.dtype])
    result = placement.output_spec(whole, options.memory_config, shape=(users, heads, 2 * part, whole.dims[3]))

    def kernel(attention: Attention, coord: MeshCoordinate, q: Held, k: Held, v: Held, table: Array | None) -> Held:
        rank = coord[mesh.index(ring_size)] if ring_id is None else ring_id
        rows = np.arange(queries).reshape(-1, part)[[rank, ~rank]].ravel()
        return attention(q[:, :, rows], k, v, spans_of(start + rows[None], keys, True, None), table=table)

    def steps(card: Card, *inputs: CardTensor | None) -> CardTensor:
        operands = chunks.Operands(q, k, v, result, table=table)
        return card.run(chunks.prefill_program(card, chunks.SHARED, operands, options), inputs, result)

    plain, cut = on_each_device(functools.partial(kernel, attention)), chunks.prefill_cut(options, chunks.SHARED)
    card_kernel = on_card.Prefill(attention, options, cut).card_kernel(kernel, per_device=True)
    return Plan(result, plain, steps, rounded=True, packed=True, card_kernel=card_kernel)


def _share_golden(
    q: Array, k: Array, v: Array, ring_size: int, ring_id: int | None, scale: float | None, page_table: Array | None,
    chunk_start_idx: int | None,
) -> Any:  # fmt: skip
    if page_table is not None:
        k, v = unpaged_golden(k, page_table), unpaged_golden(v, page_table)
    whole = prefill_golden(q, k, v, scale=scale, is_causal=True, windowed_q_token_offset=chunk_start_idx or 0)
    parts = np.split(whole, 2 * ring_size, 2)
    return np.concatenate([parts[ring_id or 0], parts[~(ring_id or 0)]], 2)


@register_operation(
    "ttnn.transformer.ring_distributed_scaled_dot_product_attention", golden=_share_golden, pure=True, writes=()
)
@spelled_out_first
def ring_distributed_scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    ring_size: int,
    ring_id: int | None = None,
    *,
    page_table: Tensor | None = None,
    chunk_start_idx: int | None = None,
    **keywords: Unpack[Keywords],
) -> Tensor:
    """One device's share of causal attention: of `2 * ring_size` equal parts, the `ring_id`th from each end.

    With no `ring_id`, a device takes its place along the mesh's first axis that is `ring_size` long. With a
    `page_table`, the queries begin at `chunk_start_idx`.
    """
    inputs, device = (input_tensor_q, input_tensor_k, input_tensor_v, page_table), device_of([input_tensor_q])
    specs = input_tensor_q.spec, input_tensor_k.spec, input_tensor_v.spec, spec_of(page_table)
    options = Options(offset=chunk_start_idx or 0, **keywords)
    return launch_plan(share_plan(*specs, ring_size, ring_id, options, tuple(device.shape), device.chip), inputs)


def check_joint_strategy(strategy: str) -> None:
    if strategy != "rear":
        raise OpError(f"joint_strategy is {strategy!r}, and must be 'rear'")


@cached_rule
def joint_plan(specs: list[TensorSpec], options: Options, chip: Chip) -> Plan[tuple[TensorSpec, TensorSpec]]:
    q, k, v, joint_q, joint_k, joint_v = specs
    first, second = check_prefill(q, k, v, options), check_prefill(joint_q, joint_k, joint_v, options)
    for name, one, other in zip("qkv", specs, specs[3:], strict=False):
        if (one.dims[:2], one.dims[3]) != (other.dims[:2], other.dims[3]):
            shapes = f"input_tensor_{name} is {list(one.dims)} and joint_tensor_{name} is {list(other.dims)}"
            raise OpError(f"{shapes}; only their lengths may differ")
    if len(dtypes := {each.dtype.label for each in specs}) > 1:
        card_limit(f"the inputs have dtypes {sorted(dtypes)}; the card takes one for all")
    if q.dims[1] != k.dims[1]:
        card_warning(f"there are {q.dims[1]} query heads and {k.dims[1]} key heads; the card takes as many")
    if any(each.memory_config.buffer_type is not BufferType.DRAM for each in specs):
        card_warning("an input is in L1; the card takes all six in DRAM")
    attention = attention_of(q, first, options, chip)
    if first.dtype is not second.dtype:  # each part is then rounded to its own
        attention = attention._replace(dtype=DataType.FLOAT32)

    def kernel(attention: Attention, *arrays: Array) -> list[Array]:
        q, k, v = (np.concatenate(arrays[part::3], 2) for part in range(3))
        both = attention(q, k, v, spans_of(np.arange(q.shape[2])[None], k.shape[2], False, None))
        return np.split(widened(both), [first.dims[2]], 2)

    def steps(card: Card, *inputs: CardTensor) -> list[CardTensor]:
        outputs, operands = (
            [card.allocate(first), card.allocate(second)],
            chunks.Operands(q, k, v, first, joint=joint_q),
        )
        card.run(chunks.prefill_program(card, chunks.JOINT, operands, options), inputs, *outputs)
        return outputs

    card_kernel = on_card.Prefill(attention, options, chunks.prefill_cut(options, chunks.JOINT)).card_kernel(kernel)
    return Plan((first, second), functools.partial(kernel, attention), steps, card_kernel=card_kernel)


def _joint_golden(q: Array, k: Array, v: Array, q2: Array, k2: Array, v2: Array, *, scale: float | None) -> Any:
    return tuple(attention_golden(each, np.append(k, k2, 2), np.append(v, v2, 2), scale) for each in (q, q2))


@register_operation("ttnn.transformer.joint_scaled_dot_product_attention", golden=_joint_golden, pure=True, writes=())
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
    """Attention, not causal, of each of two sequences on both."""
    check_joint_strategy(joint_strategy)
    inputs = input_tensor_q, input_tensor_k, input_tensor_v, joint_tensor_q, joint_tensor_k, joint_tensor_v
    options = Options(scale, program_config, compute_kernel_config, is_causal=False)
    return launch_plan(joint_plan([each.spec for each in inputs], options, device_of(inputs).chip), inputs)
