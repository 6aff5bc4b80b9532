"""Attention in which each query lists the keys that it sees. On a card these ops need Blackhole.

A query's list is a page table, so each query is run as a user of a paged cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.api import card_limit, device_of, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.attention.devices import dealt_to, gathered_at, on_each_device
from opreg.ops.attention.scores import Attention, arithmetic_of, attention_golden, check_keys, value_size_of
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import INDICES, require_rank, require_shape, require_values
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    Enum,
    Layout,
    MeshCoordinate,
    Tensor,
    TensorSpec,
)


class SparseKVFormat(Enum):
    """How the cache of `sparse_sdpa` is stored. opreg has no 8-bit floats, and takes only the first."""

    BF16 = 0
    FP8_E4M3 = 1
    SCALED_FP8 = 2


def _check_queries(q: TensorSpec, indices: TensorSpec, groups: int) -> None:
    require_rank("q", q, "1", "heads", "sequence", "head size")
    require_values("q", q)
    checks.require_layout("q", q, Layout.ROW_MAJOR)
    checks.require_dtype("q", q, [DataType.BFLOAT16])
    require_shape("indices", indices, 1, groups, q.dims[2], *indices.dims[-1:])
    checks.require_layout("indices", indices, Layout.ROW_MAJOR)
    checks.require_dtype("indices", indices, INDICES)


def _user(cache: TensorSpec, index: int | None) -> int:
    if not (cache.dims[0] == 1 if index is None else 0 <= index < cache.dims[0]):
        raise OpError(f"cache_batch_idx is {index}, and must choose from the cache's batch of {cache.dims[0]}")
    return index or 0


def _stripes(q: Tensor, length: int, axis: int | None, run: int | None, everywhere: bool = False) -> tuple[int, int]:
    """How many devices a gathered cache was dealt to, and in what runs."""
    if axis is None or run is None:
        if (axis, run, everywhere) != (None, None, False):
            raise OpError("block_cyclic_sp_axis and block_cyclic_chunk_local go together, and are not both given")
        return 1, length
    mesh, queries = list(device_of([q]).shape), q.shape[2]
    devices = mesh[checks.axis(axis, len(mesh), "block_cyclic_sp_axis")]
    others = int(np.prod(mesh)) // devices
    if run not in (queries, others * queries):
        card_limit(f"block_cyclic_chunk_local is {run}; the card takes {queries} or {others * queries}")
    if run < 1 or length % (devices * run) or (everywhere and run % others):
        raise OpError(
            f"block_cyclic_chunk_local is {run}, which does not deal {length} tokens evenly to a mesh of {mesh}"
        )
    return (devices * others, run // others) if everywhere else (devices, run)


def _listed(indices: Array, limit: int) -> tuple[Array, Array]:
    """Each row's entries in rising order, with 0 in place of the -1s at its end, and whether each entry counts."""
    entries = np.sort(indices.astype(np.uint32), -1)
    counts = entries != np.iinfo(np.uint32).max
    if (entries[counts] >= limit).any():
        raise OpError(f"indices holds {entries[counts].max()}, and must be below {limit}, or -1 for none")
    return np.where(counts, entries, 0).astype(np.intp), counts


def _up_to(lengths: Array) -> Array:
    return np.stack([np.zeros_like(lengths), lengths], -1)[:, None].astype(np.intp)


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
    q: Array,
    kv: Array,
    indices: Array,
    v_dim: int,
    scale: float | None,
    cache_batch_idx: int | None,
    attention_sink: Array | None,
) -> Any:
    return _blocks_golden(
        q, kv, kv[..., :v_dim], indices, scale=scale, cache_batch_idx=cache_batch_idx, attention_sink=attention_sink
    )


@register_operation("ttnn.transformer.sparse_sdpa", golden=_tokens_golden, pure=True)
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
    a cache that was gathered from devices that held runs of tokens in turn. `k_chunk_size` is a speed hint.
    """
    if kv_format is not SparseKVFormat.BF16:
        raise OpError(f"kv_format is {kv_format!r}; opreg takes only SparseKVFormat.BF16")
    _check_queries(q.spec, indices.spec, 1)
    _, heads, _, size = q.spec.dims
    require_rank("kv", kv.spec, "batch", "1", "tokens", "head size")
    require_shape("kv", kv.spec, *kv.spec.dims[:3], size)
    checks.require_layout("kv", kv.spec, Layout.ROW_MAJOR)
    checks.require_dtype("kv", kv.spec, [DataType.BFLOAT16])
    if attention_sink is not None:
        require_shape("attention_sink", attention_sink.spec, 1, 1, 1, heads)
    if heads % TILE_SIZE:
        card_limit(f"q has {heads} heads; the card takes a multiple of {TILE_SIZE}")
    if k_chunk_size < 1 or k_chunk_size % TILE_SIZE or indices.shape[3] % k_chunk_size:
        card_limit(f"k_chunk_size is {k_chunk_size}; the card takes whole tiles that divide {indices.shape[3]} indices")
    user, length = _user(kv.spec, cache_batch_idx), kv.shape[2]
    stripes = _stripes(q, length, block_cyclic_sp_axis, block_cyclic_chunk_local, block_cyclic_cache_tp_sharded)
    output = placement.output_spec(
        q.spec, DRAM_MEMORY_CONFIG, shape=(*q.spec.dims[:3], value_size_of(kv.spec, size, v_dim))
    )
    attention = Attention.of(output, heads, size, arithmetic_of(q, None, compute_kernel_config), scale)

    def kernel(queries: Array, cache: Array, lists: Array, sinks: Array | None = None) -> Array:
        tokens, counts = _listed(lists[0, 0], length)
        blocks, pages = cache[user].reshape(length, 1, 1, size), gathered_at(tokens, *stripes, length)
        sinks = None if sinks is None else sinks.reshape(heads, 1)
        result = attention(queries.transpose(2, 1, 0, 3), blocks, blocks, _up_to(counts.sum(1)), None, sinks, pages)
        return result.transpose(2, 1, 0, 3)

    return launch_op(kernel, checks.present(q, kv, indices, attention_sink), output, rounded=True)


@register_operation("ttnn.transformer.sparse_sdpa_msa", golden=_blocks_golden, pure=True)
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
    require_rank("q", q.spec, "1", "heads", "sequence", "head size")
    _, heads, queries, size = q.spec.dims
    check_keys(k.spec, v.spec, heads, size)
    (_, groups, length, width), user = v.spec.dims, _user(k.spec, cache_batch_idx)
    _check_queries(q.spec, indices.spec, groups)
    devices, run = _stripes(q, length, block_cyclic_sp_axis, block_cyclic_chunk_local)
    if block_size < 1 or run % block_size:
        raise OpError(f"block_size is {block_size}, and must divide each run of the cache, {run} tokens")
    if block_size % TILE_SIZE:
        card_limit(f"block_size is {block_size}; the card takes a multiple of {TILE_SIZE}")
    mesh = list(device_of([q]).shape)
    axis = None if cluster_axis is None else checks.axis(cluster_axis, len(mesh), "cluster_axis")
    output = placement.output_spec(q.spec, DRAM_MEMORY_CONFIG, shape=(1, heads, queries, width))
    attention = Attention.of(output, heads // groups, size, arithmetic_of(q, None, compute_kernel_config), scale)

    def positions_on(coord: MeshCoordinate) -> Array:
        if chunk_start_idx is None:
            return np.full(queries, length)
        if axis is None or block_cyclic_sp_axis is None:
            return chunk_start_idx + (0 if axis is None else coord[axis] * queries) + np.arange(queries)
        shares = dealt_to(coord[axis], devices, run, chunk_start_idx, run).reshape(-1, queries)
        return np.asarray(shares[coord[1 - axis] % len(shares)])

    def kernel(coord: MeshCoordinate, query: Array, keys: Array, values: Array, lists: Array) -> Array:
        blocks, counts = _listed(lists[0], length // block_size)
        lengths = (counts * (positions_on(coord)[:, None] + 1 - blocks * block_size).clip(0, block_size)).sum(2)
        pages = gathered_at(blocks * block_size, devices, run, length) // block_size
        results = []
        for group, asking in enumerate(np.split(query.transpose(2, 1, 0, 3), groups, 1)):
            key, value = (each[user, group].reshape(-1, 1, block_size, each.shape[3]) for each in (keys, values))
            results.append(attention(asking, key, value, _up_to(lengths[group]), table=pages[group]))
        return np.concatenate(results, 1).transpose(2, 1, 0, 3)

    return launch_op(on_each_device(kernel), [q, k, v, indices], output, rounded=True)
