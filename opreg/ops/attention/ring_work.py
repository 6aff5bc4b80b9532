"""What the forms of ring attention share: which tokens each device holds, and the launch."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import card_limit, device_of, launch_op
from opreg.errors import OpError
from opreg.ops.attention.devices import dealt_to, gathered_at, on_each_device
from opreg.ops.attention.rules import require_one_index, require_whole_tiles
from opreg.ops.attention.scores import (
    Attention,
    check_keys,
    check_operand,
    check_sink,
    check_window,
    spans_of,
    value_size_of,
)
from opreg.ops.collectives import all_gather
from opreg.ops.rules import checks, placement
from opreg.ops.rules.arithmetic import Arithmetic
from opreg.ops.rules.checks import require_dram, require_rank, require_shape, require_values
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    MeshCoordinate,
    PlacementShard,
    Tensor,
    TensorSpec,
    round_up,
)


class Ring(NamedTuple):
    """The devices that share a sequence: each line along `axis`, or else the whole mesh in row order."""

    mesh: tuple[int, ...]
    axis: int | None
    sharers: int  # how many neighbours have the same run of queries

    @staticmethod
    def of(q: Tensor, axis: int | None) -> Ring:
        mesh = tuple(device_of([q]).shape)
        if axis is not None:
            return Ring(mesh, checks.axis(axis, len(mesh), "cluster_axis"), 1)
        divides = [isinstance(each, PlacementShard) and each.dim % 4 == 2 for each in q.tensor_topology().placements()]
        return Ring(mesh, None, mesh[1] if divides == [True, False] else 1)

    @property
    def size(self) -> int:
        return int(np.prod(self.mesh)) if self.axis is None else self.mesh[self.axis]

    def rank(self, coord: MeshCoordinate) -> int:
        return int(np.ravel_multi_index(tuple(coord), self.mesh)) if self.axis is None else coord[self.axis]

    def gather(self, part: Tensor, buffer: Tensor | None) -> Tensor:
        checks.hint("a persistent buffer", buffer, Tensor)
        require_rank("a key or value input", part.spec, "batch", "heads", "sequence", "head size")
        batch, heads, length, size = part.spec.dims
        whole = part.spec.replace(shape=(batch, heads, length * self.size, size), memory_config=DRAM_MEMORY_CONFIG)
        out = buffer if buffer is not None and buffer.spec is whole else None
        return all_gather(part, 2, cluster_axis=self.axis, memory_config=DRAM_MEMORY_CONFIG, output_tensor=out)


class Order(NamedTuple):
    """How many keys count, and which of them a query sees."""

    length: int | Tensor
    is_causal: bool = False
    is_balanced: bool = False
    window: int | None = None
    is_circular: bool = False


class Cache(NamedTuple):
    """Where in a cache a chunk of queries belongs. A number comes in a tensor if it changes between replays."""

    user: int | Tensor | None = None
    start: int | Tensor | None = None
    end: Tensor | None = None
    layers: int = 1
    layer: int = 0

    @staticmethod
    def of(
        user: int | None, start: int | None, held_user: Tensor | None, held_start: Tensor | None,
        layers: int | None, layer: int | None, end: Tensor | None,
    ) -> Cache:  # fmt: skip
        if (held_user is None) != (held_start is None) or (held_user is not None and (user, start) != (None, None)):
            raise OpError(
                "slot_id and kv_actual_isl_tensor go together, in place of kv_cache_batch_idx and kv_actual_isl"
            )
        layers, layer = 1 if layers is None else layers, layer or 0
        if not 0 <= layer < layers:
            raise OpError(f"kv_cache_layer_idx is {layer}, and must be below kv_cache_num_layers, {layers}")
        return Cache(
            user if held_user is None else held_user, start if held_start is None else held_start, end, layers, layer
        )


def _places(
    ring: Ring, rank: int, order: Order, queries: int, keys: int, length: int, start: int | None
) -> tuple[Array, Array]:
    """The positions of a device's queries, and where each position that they might see is among the gathered keys."""
    ranks = ring.size // ring.sharers
    rank, chunk = rank // ring.sharers, queries * ranks
    if not order.is_causal or (chunk == keys and start is None and not order.is_balanced):
        asking, seen = rank * queries + np.arange(queries), np.arange(length)
    elif chunk == keys and start is None:
        parts = np.arange(keys).reshape(2 * ranks, -1)
        held = np.stack([parts[:ranks], parts[ranks:][::-1]], 1).reshape(ranks, queries)
        asking, seen = held[rank], np.argsort(held.ravel())[:length]
    else:
        start = round_up(length, chunk) - chunk if start is None else start
        asking, seen = dealt_to(rank, ranks, queries, start, queries), np.arange(length)
        seen = gathered_at(seen % keys, ring.size, queries // ring.sharers, keys)
    return asking, seen


def _check(
    q: TensorSpec, k: TensorSpec, v: TensorSpec, joint: Sequence[TensorSpec], order: Order, cache: Cache
) -> None:
    require_rank("input_tensor_q", q, "batch", "heads", "sequence", "head size")
    check_operand("input_tensor_q", q)
    require_dram("input_tensor_q", q)
    require_values("input_tensor_q", q)
    batch, heads, queries, size = q.dims
    check_keys(k, v, heads, size, latent=True)
    require_whole_tiles(size)
    check_window(order.window)
    if queries % TILE_SIZE:
        card_limit(f"a device has {queries} queries; the card takes a multiple of {TILE_SIZE}")
    if batch != (k.dims[0] if cache.user is None else 1):
        raise OpError(
            f"the queries have a batch of {batch}, and need the keys' {k.dims[0]}, or 1 with an indexed cache"
        )
    if not order.is_causal and (order.is_balanced or order.window or cache.start is not None):
        raise OpError("is_balanced, sliding_window_size and kv_actual_isl need is_causal")
    if order.is_circular and (cache.start is None or not order.window):
        raise OpError("circular_kv_cache needs kv_actual_isl and sliding_window_size")
    for name, spec, like in zip("qkv", joint, (q, k, v), strict=False):
        require_rank(f"joint_tensor_{name}", spec, "batch", "heads", "sequence", "head size")
        check_operand(f"joint_tensor_{name}", spec)
        if spec.dims[2]:
            require_shape(f"joint_tensor_{name}", spec, batch, like.dims[1], joint[name != "q"].dims[2], like.dims[3])
            if order.is_causal:
                raise OpError("is_causal is True, which needs the joint sequence to be empty")


def _check_length(length: int, keys: int, order: Order) -> None:
    if length < 0 or (length > keys and not order.is_circular):
        raise OpError(f"logical_n is {length}, and the ring holds {keys} keys")


def attend_in_ring(
    ring: Ring, q: Tensor, k: Tensor, v: Tensor, order: Order, arithmetic: Arithmetic, scale: float | None,
    cache: Cache, *, joint: Sequence[Tensor] = (), joint_length: int | Tensor = 0, sink: Tensor | None = None,
    value_size: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Launch attention of a device's queries on the gathered `k` and `v`, with the `joint` query, key and value."""
    _check(q.spec, k.spec, v.spec, [each.spec for each in joint], order, cache)
    (batch, heads, queries, size), (users, _, keys, _) = q.spec.dims, k.spec.dims
    check_sink(None if sink is None else sink.spec, heads)
    width, more = value_size_of(v.spec, size, value_size or v.shape[3]), joint[0].shape[2] if joint else 0
    shapes = (queries, width), (more, width), (2 * (round_up(queries, TILE_SIZE) + round_up(more, TILE_SIZE)), 1)
    first, second, scratch = (
        placement.output_spec(q.spec, DRAM_MEMORY_CONFIG, shape=(batch, heads, *shape), dtype=DataType.BFLOAT16)
        for shape in shapes
    )
    attention, joint = Attention.of(first, heads, size, arithmetic, scale), joint if more else ()

    # The kernel gets the numbers that are in tensors as arrays, and must not hold the tensors themselves.
    given = {
        "logical_n": order.length,
        "logical_l": joint_length,
        "slot_id": cache.user,
        "kv_actual_isl_tensor": cache.start,
        "kv_valid_end_tensor": cache.end,
    }
    held = {name: each for name, each in given.items() if isinstance(each, Tensor)}
    for name, each in held.items():
        require_one_index(name, each.spec)
    fixed = {
        name: operator.index(each) for name, each in given.items() if each is not None and not isinstance(each, Tensor)
    }
    names, has_sink, layers, layer = list(held), sink is not None, cache.layers, cache.layer
    order = order._replace(length=0)
    if not {"logical_n", "kv_actual_isl_tensor"} & held.keys():
        _check_length(fixed["logical_n"], keys, order)

    def kernel(coord: MeshCoordinate, query: Array, key: Array, value: Array, *others: Array) -> tuple[Array, ...]:
        numbers = fixed | {name: int(each.item()) for name, each in zip(names, others, strict=False)}
        length, start, rest = numbers["logical_n"], numbers.get("kv_actual_isl_tensor"), others[len(names) :]
        if start is not None and "kv_actual_isl_tensor" in names:
            length = min(start + queries * ring.size // ring.sharers, keys)
        length = min(length, round_up(numbers.get("kv_valid_end_tensor", length), TILE_SIZE))
        _check_length(length, keys, order)
        if "slot_id" in numbers:
            if not 0 <= (user := numbers["slot_id"] * layers + layer) < users:
                raise OpError(f"the cache's batch index is {user}, and it has {users}")
            key, value = key[user, None], value[user, None]
        asking, seen = _places(ring, ring.rank(coord), order, queries, keys, length, start)
        key, value = key[:, :, seen], value[:, :, seen, :width]
        if more:
            joint_q, joint_k, joint_v = rest[:3]
            end, asking = numbers["logical_l"] or None, np.arange(queries + more)
            query = np.concatenate([query, joint_q], 2)
            key, value = np.concatenate([key, joint_k[:, :, :end]], 2), np.concatenate([value, joint_v[:, :, :end]], 2)
        spans = spans_of(asking[None], key.shape[2], order.is_causal, order.window)
        both = attention(query, key, value, spans, None, rest[-1] if has_sink else None)
        return both[:, :, :queries], both[:, :, queries:], np.zeros(scratch.dims, np.float32)

    inputs = checks.present(q, k, v, *held.values(), *joint, sink)
    return launch_op(on_each_device(kernel), inputs, (first, second, scratch))
