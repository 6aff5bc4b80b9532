"""Attention in which each query lists the keys that it sees. On a card these ops need Blackhole.

A query's list is a page table, so each query is run as a user of a paged cache.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention import chunks, on_card
from opreg.ops.attention.dealing import dealt_to, gathered_at, on_each_device
from opreg.ops.attention.operands import require_whole_tiles
from opreg.ops.attention.scores import Attention, Options, attention_golden, attention_of, check_keys, result_spec
from opreg.ops.rules import checks
from opreg.ops.rules.checks import INDICES, require_rank, require_row_major, require_shape, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    Dims,
    Enum,
    Held,
    MeshCoordinate,
    Tensor,
    TensorSpec,
    round_up,
)
from opreg.tensor.packed import widened

__all__ = ["SparseKVFormat", "sparse_sdpa", "sparse_sdpa_msa"]


class SparseKVFormat(Enum):
    """How the cache of `sparse_sdpa` is stored. opreg has no 8-bit floats, and takes only the first."""

    BF16 = 0
    FP8_E4M3 = 1
    SCALED_FP8 = 2


class Dealing(NamedTuple):
    """The `block_cyclic` keywords: a cache was gathered from devices that held runs of tokens in turn."""

    mesh: Dims
    axis: int | None
    run: int | None
    everywhere: bool = False  # the devices along the other axis shared each run

    def runs(self, queries: int, length: int) -> tuple[int, int]:
        """How many devices `length` tokens were dealt to, and how many at a time."""
        mesh, axis, run, everywhere = self
        if axis is None or run is None:
            if (axis, run, everywhere) != (None, None, False):
                raise OpError("block_cyclic_sp_axis and block_cyclic_chunk_local go together, and are not both given")
            return 1, length
        devices = mesh[checks.axis(axis, len(mesh), "block_cyclic_sp_axis")]
        others = math.prod(mesh) // devices
        if run not in (queries, others * queries):
            card_limit(f"block_cyclic_chunk_local is {run}; the card takes {queries} or {others * queries}")
        if run < 1 or length % (devices * run) or (everywhere and run % others):
            raise OpError(f"block_cyclic_chunk_local is {run}, which deals {length} tokens unevenly to mesh {mesh}")
        return (devices * others, run // others) if everywhere else (devices, run)


def _check_queries(q: TensorSpec, indices: TensorSpec, groups: int) -> None:
    checks.require_values("q", q)
    require_row_major("q", q, DataType.BFLOAT16)
    require_shape("indices", indices, 1, groups, q.dims[2], *indices.dims[-1:])
    require_row_major("indices", indices, *INDICES)


def _user(cache: TensorSpec, index: int | None) -> int:
    if not (cache.dims[0] == 1 if index is None else 0 <= index < cache.dims[0]):
        raise OpError(f"cache_batch_idx is {index}, and must choose from the cache's batch of {cache.dims[0]}")
    return index or 0


def _attend_to_listed(
    attention: Attention, q: Held, k: Held, v: Held, lists: Array, last: Any, block: int, runs: tuple[int, int],
    sink: Held | None = None,
) -> Held:  # fmt: skip
    """Attention of [1, heads, queries, size] on one head's tokens, up to `last`, in the blocks that a query lists."""
    entries = np.sort(lists.astype(np.uint32), -1)  # so each -1 comes last
    counts = entries != np.iinfo(np.uint32).max
    if (entries[counts] >= len(k) // block).any():
        raise OpError(f"indices holds {entries[counts].max()}, and must be below {len(k) // block}, or -1 for none")
    starts = np.where(counts, entries, 0).astype(np.intp) * block
    lengths = (counts * (last + 1 - starts).clip(0, block)).sum(1)
    spans = np.stack([np.zeros_like(lengths), lengths], -1)[:, None].astype(np.intp)
    table = gathered_at(starts, *runs, len(k)) // block
    k, v = (each.reshape(len(each) // block, 1, block, each.shape[1]) for each in (k, v))
    return attention(q.swapaxes(0, 2), k, v, spans, None, sink, table).swapaxes(0, 2)


@cached_rule
def tokens_plan(
    q: TensorSpec, kv: TensorSpec, indices: TensorSpec, sink: TensorSpec | None, chunk: int, dealing: Dealing,
    options: Options, chip: Chip,
) -> Plan:  # fmt: skip
    """The kernel takes the cache's batch index first."""
    require_rank("q", q, "1", "heads", "sequence", "head size")
    require_rank("kv", kv, "batch", "1", "tokens", "head size")
    (_, heads, queries, size), length = q.dims, kv.dims[2]
    _check_queries(q, indices, 1)
    require_shape("kv", kv, *kv.dims[:3], size)
    require_row_major("kv", kv, DataType.BFLOAT16)
    if sink:
        require_shape("attention_sink", sink, 1, 1, 1, heads)
    require_whole_tiles("the number of heads in q", heads)
    if chunk < 1 or chunk % TILE_SIZE or indices.dims[3] % chunk:
        card_limit(f"k_chunk_size is {chunk}; the card takes whole tiles that divide {indices.dims[3]} indices")
    runs, result = dealing.runs(queries, length), result_spec(q, kv, options)
    attention = attention_of(q, result, options, chip)

    def kernel(attention: Attention, user: int, q: Held, kv: Held, indices: Array, sink: Held | None) -> Held:
        sink = None if sink is None else sink.reshape(heads, 1)
        return _attend_to_listed(attention, q, kv[user, 0], kv[user, 0], indices[0, 0], length, 1, runs, sink)

    card_kernel = on_card.Prefill(
        attention, options, chunks.Cut(1, max(round_up(chunk, TILE_SIZE), TILE_SIZE))
    ).card_kernel(kernel)
    return Plan(
        result, functools.partial(kernel, attention), "product", rounded=True, packed=True, card_kernel=card_kernel
    )


def _blocks_golden(
    q: Array, k: Array, v: Array, indices: Array, *, scale: float | None, cache_batch_idx: int | None,
    block_size: int = 1, chunk_start_idx: int | None = None, attention_sink: Array | None = None,
) -> Any:  # fmt: skip
    tokens = np.arange(k.shape[2])
    hidden = ~(indices[..., None] == tokens // block_size).any(-2).repeat(q.shape[1] // k.shape[1], 1)
    if chunk_start_idx is not None:
        hidden |= tokens > chunk_start_idx + np.arange(q.shape[2])[:, None]
    return attention_golden(q, k[cache_batch_idx or 0], v[cache_batch_idx or 0], scale, hidden, None, attention_sink)


def _tokens_golden(
    q: Array, kv: Array, indices: Array, v_dim: int, scale: float | None, cache_batch_idx: Any, attention_sink: Any
) -> Any:
    keywords = {"scale": scale, "cache_batch_idx": cache_batch_idx, "attention_sink": attention_sink}
    return _blocks_golden(q, kv, kv[..., :v_dim], indices, **keywords)


@register_operation("ttnn.transformer.sparse_sdpa", golden=_tokens_golden, pure=True, writes=())
def sparse_sdpa(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    v_dim: int,
    *,
    kv_format: SparseKVFormat = SparseKVFormat.BF16,
    scale: float | None = None,
    k_chunk_size: int = 128,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    cache_batch_idx: int | None = None,
    block_cyclic_sp_axis: int | None = None,
    block_cyclic_chunk_local: int | None = None,
    block_cyclic_cache_tp_sharded: bool = False,
    attention_sink: Tensor | None = None,
) -> Tensor:
    """Latent attention of row-major [1, heads, sequence, size] on the tokens that `indices` lists for each query.

    A value is the first `v_dim` columns of its key, and an index of -1 names none. The `block_cyclic` keywords describe
    a cache that was gathered from devices that held runs of tokens in turn.
    `k_chunk_size` matters only under card arithmetic.
    """
    if kv_format is not SparseKVFormat.BF16:
        raise OpError(f"kv_format is {kv_format!r}; opreg takes only SparseKVFormat.BF16")
    device, options = device_of([q]), Options(scale, None, compute_kernel_config, value_size=v_dim)
    cyclic = block_cyclic_sp_axis, block_cyclic_chunk_local, block_cyclic_cache_tp_sharded
    specs = q.spec, kv.spec, indices.spec, spec_of(attention_sink)
    plan = tokens_plan(*specs, k_chunk_size, Dealing(tuple(device.shape), *cyclic), options, device.chip)
    return launch_plan(plan, [q, kv, indices, attention_sink], args=[_user(kv.spec, cache_batch_idx)])


@cached_rule
def blocks_plan(
    specs: list[TensorSpec], block_size: int, cluster_axis: int | None, dealing: Dealing, options: Options, chip: Chip
) -> Plan:
    """The kernel takes the cache's batch index and `chunk_start_idx` first."""
    q, k, v, indices = specs
    require_rank("q", q, "1", "heads", "sequence", "head size")
    _, heads, queries, size = q.dims
    check_keys(k, v, heads, size)
    _, groups, length, width = v.dims
    _check_queries(q, indices, groups)
    devices, run = dealing.runs(queries, length)
    if block_size < 1 or run % block_size:
        raise OpError(f"block_size is {block_size}, and must divide each run of the cache, {run} tokens")
    require_whole_tiles("block_size", block_size)
    axis = None if cluster_axis is None else checks.axis(cluster_axis, len(dealing.mesh), "cluster_axis")
    result = q.replace(shape=(1, heads, queries, width), memory_config=DRAM_MEMORY_CONFIG)
    attention = attention_of(q, result, options, chip)

    def positions_on(coord: MeshCoordinate, start: int | None) -> Array:
        if start is None:
            return np.full(queries, length)
        if axis is None or dealing.axis is None:
            return start + (0 if axis is None else coord[axis] * queries) + np.arange(queries)
        shares = dealt_to(coord[axis], devices, run, start, run).reshape(-1, queries)
        return np.asarray(shares[coord[1 - axis] % len(shares)])

    def kernel(
        attention: Attention,
        coord: MeshCoordinate,
        user: int,
        start: int | None,
        q: Held,
        k: Held,
        v: Held,
        lists: Array,
    ) -> Any:
        where = positions_on(coord, start)[:, None], block_size, (devices, run)
        by_group = (
            (part, k[user, i], v[user, i], lists[0, i]) for i, part in enumerate(np.split(widened(q), groups, 1))
        )
        return np.concatenate([_attend_to_listed(attention, *operands, *where) for operands in by_group], 1)

    plain, cut = on_each_device(functools.partial(kernel, attention)), chunks.Cut(1, round_up(block_size, TILE_SIZE))
    card_kernel = on_card.Prefill(attention, options, cut).card_kernel(kernel, per_device=True)
    return Plan(result, plain, "product", rounded=True, packed=True, card_kernel=card_kernel)


@register_operation("ttnn.transformer.sparse_sdpa_msa", golden=_blocks_golden, pure=True, writes=())
def sparse_sdpa_msa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    indices: Tensor,
    *,
    scale: float | None = None,
    block_size: int = 128,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    cache_batch_idx: int | None = None,
    chunk_start_idx: int | None = None,
    cluster_axis: int | None = None,
    block_cyclic_sp_axis: int | None = None,
    block_cyclic_chunk_local: int | None = None,
    enable_kv_block_cache: bool = False,
) -> Tensor:
    """Attention of row-major [1, heads, sequence, size] on the blocks that `indices` lists for each key head and query.

    With `chunk_start_idx`, the position of the first query, it is also causal; the devices along `cluster_axis` then
    hold the queries in turn. The rest is as in `sparse_sdpa`. `enable_kv_block_cache` is a speed hint.
    """
    checks.hint("enable_kv_block_cache", enable_kv_block_cache, bool)
    inputs, device, options = (q, k, v, indices), device_of([q]), Options(scale, None, compute_kernel_config)
    dealing = Dealing(tuple(device.shape), block_cyclic_sp_axis, block_cyclic_chunk_local)
    plan = blocks_plan([each.spec for each in inputs], block_size, cluster_axis, dealing, options, device.chip)
    return launch_plan(plan, inputs, args=[_user(k.spec, cache_batch_idx), chunk_start_idx])
