"""What the forms of ring attention share: which tokens each device holds, and the launch."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.api import Plan, cached_rule, device_of, launch_plan
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention import chunks, on_card
from opreg.ops.attention.dealing import dealt_to, gathered_at, on_each_device
from opreg.ops.attention.operands import HEADS, require_one_index, require_whole_tiles
from opreg.ops.attention.scores import Attention, Options, attention_of, check_keys, check_sink, result_spec, spans_of
from opreg.ops.rules import checks
from opreg.ops.rules.checks import require_tiled
from opreg.tensor import TILE_SIZE, DataType, Dims, Held, MeshCoordinate, Tensor, TensorSpec, round_up
from opreg.tensor.dtypes import NARROW_FLOATS


class Ring(NamedTuple):
    """The devices that share a sequence: each line along `axis`, or else the whole mesh in row order."""

    mesh: Dims
    axis: int | None
    sharers: int = 1  # how many neighbours have the same run of queries
    is_balanced: bool = False  # a device has the two parts that are equally far from each end
    is_circular: bool = False  # the keys are the latest of a longer sequence

    @property
    def size(self) -> int:
        return math.prod(self.mesh) if self.axis is None else self.mesh[self.axis]

    def rank(self, coord: MeshCoordinate) -> int:
        return int(np.ravel_multi_index(tuple(coord), self.mesh)) if self.axis is None else coord[self.axis]


class Numbers(NamedTuple):
    """What changes from call to call. Each is an integer, `None`, or a tensor that holds one for a trace to replay."""

    logical_n: Any  # how many keys count
    logical_l: Any = 0  # how many joint keys count, or 0 for all
    slot_id: Any = None  # whose cache it is
    kv_actual_isl_tensor: Any = None  # where the queries begin in it
    kv_valid_end_tensor: Any = None  # where it ends
    layers: int = 1  # a user has this many neighbouring caches
    layer: int = 0


def _places(ring: Ring, rank: int, causal: bool, queries: int, keys: int, length: int, start: int | None) -> Any:
    """The positions of a device's queries, and where each position that they might see is among the gathered keys."""
    ranks = ring.size // ring.sharers
    rank, chunk = rank // ring.sharers, queries * ranks
    if not causal or (chunk == keys and start is None and not ring.is_balanced):
        return rank * queries + np.arange(queries), np.arange(length)
    if chunk == keys and start is None:
        parts = np.arange(keys).reshape(2 * ranks, -1)
        held = np.stack([parts[:ranks], parts[ranks:][::-1]], 1).reshape(ranks, queries)
        return held[rank], np.argsort(held.ravel())[:length]
    start = round_up(length, chunk) - chunk if start is None else start
    seen = gathered_at(np.arange(length) % keys, ring.size, queries // ring.sharers, keys)
    return dealt_to(rank, ranks, queries, start, queries), seen


def _check_length(length: int, keys: int, ring: Ring) -> None:
    if length < 0 or (length > keys and not ring.is_circular):
        raise OpError(f"logical_n is {length}, and the ring holds {keys} keys")


@cached_rule
def ring_plan(
    specs: list[TensorSpec], sink: TensorSpec | None, ring: Ring, options: Options, chip: Chip
) -> Plan[tuple[TensorSpec, TensorSpec, TensorSpec]]:
    """`specs` are the query, the gathered key and value, and any joint ones. The kernel takes the `Numbers` first."""
    q, k, v, *joint = specs
    checks.require_rank("input_tensor_q", q, *HEADS)
    require_tiled("input_tensor_q", q, NARROW_FLOATS)
    checks.require_dram("input_tensor_q", q)
    checks.require_values("input_tensor_q", q)
    (batch, heads, queries, size), (users, _, keys, _) = q.dims, k.dims
    check_keys(k, v, heads, size, latent=True)
    check_sink(sink, heads)
    require_whole_tiles("the head size", size)
    require_whole_tiles("the number of queries on a device", queries)
    for name, spec, like in zip("qkv", joint, specs, strict=False):
        checks.require_rank(f"joint_tensor_{name}", spec, *HEADS)
        require_tiled(f"joint_tensor_{name}", spec, NARROW_FLOATS)
        if spec.dims[2]:
            length = joint[name != "q"].dims[2]
            checks.require_shape(f"joint_tensor_{name}", spec, batch, like.dims[1], length, like.dims[3])
            if options.is_causal:
                raise OpError("is_causal is True, which needs the joint sequence to be empty")
    first = result_spec(q, v, options._replace(value_size=options.value_size or v.dims[3]))
    first, more = first.replace(dtype=DataType.BFLOAT16), joint[0].dims[2] if joint else 0
    second = first.replace(shape=(batch, heads, more, first.dims[3]))
    scratch = first.replace(shape=(batch, heads, 2 * (round_up(queries, TILE_SIZE) + round_up(more, TILE_SIZE)), 1))
    attention = attention_of(q, first, options, chip)

    def kernel(
        attention: Attention, coord: MeshCoordinate, fixed: Numbers, q: Held, k: Held, v: Held, *others: Any
    ) -> tuple[Held, ...]:
        *joint, sink = others[len(fixed) :]
        held = Numbers._make(None if each is None else int(each.item()) for each in others[: len(fixed)])
        length, joint_length, slot, start, end, layers, layer = (
            number if read is None else read for number, read in zip(fixed, held, strict=True)
        )
        if held.kv_actual_isl_tensor is not None:
            length = min(start + queries * ring.size // ring.sharers, keys)
        length = length if end is None else min(length, round_up(end, TILE_SIZE))
        _check_length(length, keys, ring)
        if slot is not None:
            if not 0 <= (user := slot * layers + layer) < users:
                raise OpError(f"the cache's batch index is {user}, and it has {users}")
            k, v = k[user : user + 1], v[user : user + 1]
        asking, seen = _places(ring, ring.rank(coord), options.is_causal, queries, keys, length, start)
        k, v = k[:, :, seen], v[:, :, seen]
        if more:
            joint_k, joint_v = (each[:, :, : joint_length or None] for each in joint[1:])
            q, k, v = (np.concatenate(pair, 2) for pair in ((q, joint[0]), (k, joint_k), (v, joint_v)))
            asking = np.arange(queries + more)
        both = attention(q, k, v, spans_of(asking[None], k.shape[2], options.is_causal, options.window), None, sink)
        return both[:, :, :queries], both[:, :, queries:], np.zeros(scratch.dims, np.float32)

    plain = on_each_device(functools.partial(kernel, attention))
    card_kernel = on_card.Prefill(attention, options, chunks.prefill_cut(options)).card_kernel(kernel, per_device=True)
    return Plan((first, second, scratch), plain, "product", packed=True, card_kernel=card_kernel)


def attend_in_ring(
    ring: Ring, operands: Sequence[Tensor], numbers: Numbers, options: Options, sink: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Launch `ring_plan`, after the checks that depend on `numbers`."""
    q, k, v, *joint = operands
    plan = ring_plan([each.spec for each in operands], checks.spec_of(sink), ring, options, device_of([q]).chip)
    if q.shape[0] != (k.shape[0] if numbers.slot_id is None else 1):
        raise OpError(f"the queries have a batch of {q.shape[0]}, and need the keys' {k.shape[0]}, or 1 with an index")
    start = numbers.kv_actual_isl_tensor
    if not options.is_causal and (ring.is_balanced or options.window or start is not None):
        raise OpError("is_balanced, sliding_window_size and kv_actual_isl need is_causal")
    if ring.is_circular and (start is None or not options.window):
        raise OpError("circular_kv_cache needs kv_actual_isl and sliding_window_size")

    held = [each if isinstance(each, Tensor) else None for each in numbers]
    for name, each in zip(Numbers._fields, held, strict=True):
        require_one_index(name, checks.spec_of(each))
    fixed = Numbers._make(None if isinstance(each, Tensor | None) else operator.index(each) for each in numbers)
    if not isinstance(numbers.logical_n, Tensor) and not isinstance(start, Tensor):
        _check_length(fixed.logical_n, k.shape[2], ring)
    return launch_plan(plan, [q, k, v, *held, *joint, sink], args=[fixed])
