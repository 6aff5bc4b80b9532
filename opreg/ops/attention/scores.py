"""What every form of scaled dot-product attention shares: its config, rules, kernel and golden."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg import tuned
from opreg.config import card_limit
from opreg.errors import OpError
from opreg.ops import checks
from opreg.ops.attention.heads import require_rank
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.normalization.configs import grid_size
from opreg.ops.products.arithmetic import Arithmetic, card_arithmetic
from opreg.tensor import Array, BufferType, CoreCoord, CoreRangeSet, DataType, Layout, TensorSpec
from opreg.tensor.shape import TILE_SIZE

NARROW_FLOATS = (DataType.BFLOAT16, DataType.BFLOAT8_B, DataType.BFLOAT4_B)
BLOCK_QUERIES = 256  # causal attention skips the keys that a whole block cannot see
BLOCK_SCORES = 1 << 17  # about what stays in a core's cache between the two products


@attrs.define(kw_only=True)
class SDPAProgramConfig:
    """How attention is cut into chunks and spread over cores. Every field is a speed hint."""

    compute_with_storage_grid_size: CoreCoord = attrs.field(converter=grid_size)
    sub_core_grids: CoreRangeSet | None = None
    q_chunk_size: int
    k_chunk_size: int
    exp_approx_mode: bool | None = None
    max_cores_per_head_batch: int = 16


def arithmetic_of(config: SDPAProgramConfig | None, compute: DeviceComputeKernelConfig | None) -> Arithmetic:
    """Check a call's two configs, and give the arithmetic of its products. Every operand holds bfloat16 values."""
    if config is not None:
        checks.hint("program_config", config, SDPAProgramConfig)
        if config.q_chunk_size % TILE_SIZE or config.k_chunk_size % TILE_SIZE:
            sizes = f"{config.q_chunk_size} and {config.k_chunk_size}"
            card_limit(f"program_config has chunk sizes {sizes}; the card takes multiples of {TILE_SIZE}")
    return card_arithmetic(compute, DataType.BFLOAT16, DataType.BFLOAT16)


def require_dram(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.buffer_type is not BufferType.DRAM:
        card_limit(f"{name} is in {spec.memory_config.buffer_type.name}; the card takes it in DRAM")


def check_operand(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.TILE)
    checks.require_dtype(name, spec, NARROW_FLOATS)


def check_keys(k: TensorSpec, v: TensorSpec, heads: int, size: int) -> None:
    """Keys and values must suit each other, and queries with `heads` heads of `size`."""
    for name, spec in (("input_tensor_k", k), ("input_tensor_v", v)):
        require_rank(name, spec, "batch or blocks", "heads", "sequence", "head size")
        check_operand(name, spec)
    if k.dims[:3] != v.dims[:3]:
        raise OpError(
            f"input_tensor_k has shape {list(k.dims)} and input_tensor_v {list(v.dims)}; only the last may differ"
        )
    if k.dims[3] != size:
        raise OpError(f"input_tensor_k has head size {k.dims[3]}, and input_tensor_q {size}")
    if not k.dims[1] or heads % k.dims[1]:
        raise OpError(f"input_tensor_k has {k.dims[1]} heads, which must divide the {heads} of input_tensor_q")


class Attention(NamedTuple):
    """The settings of one call."""

    arithmetic: Arithmetic
    scale: float
    narrow: bool  # the output is bfloat16

    @classmethod
    def of(cls, q: TensorSpec, arithmetic: Arithmetic, scale: float | None) -> Attention:
        scale = 1 / math.sqrt(q.dims[-1] or 1) if scale is None else float(scale)
        return cls(arithmetic, scale, q.dtype is DataType.BFLOAT16)

    def block(self, q: Array, k: Array, v: Array, spans: Array, mask: Array | None, sinks: Array) -> Array:
        """Attention of q [heads, queries, size] on k and v [key heads, keys, size].

        Query `i` sees the keys in `range(*spans[i])`. `mask` broadcasts to the scores, and `sinks` has one per head.
        """
        (heads, queries, size), (groups, keys, _) = q.shape, k.shape
        rows, scale = heads * queries, self.scale
        # The heads that share a key head are stacked, so that their keys are read once.
        scores = self.arithmetic.multiply(q.reshape(groups, rows // groups, size), k.swapaxes(1, 2))
        if mask is not None:
            by_head = scores.reshape(heads, queries, keys)
            by_head *= np.float32(scale)
            by_head += mask
            scale = 1.0
        totals = np.empty(rows, np.float32)
        tuned.attention.weigh(scores.reshape(rows, keys), scale, spans, sinks, totals)
        result = self.arithmetic.multiply(scores, v)
        tuned.attention.average(result.reshape(rows, v.shape[2]), totals, self.narrow)
        return result.reshape(heads, queries, v.shape[2])

    def sinks(self, given: Array | None, heads: int) -> Array:
        """One logit per head. TT-NN scales a sink as it does a score."""
        if given is None:
            return np.full(heads, -np.inf, np.float32)
        return np.asarray(given.reshape(-1, given.shape[-1])[:heads, 0] * self.scale, np.float32)

    def batches(
        self, q: Array, k: Array, v: Array, spans: Array, mask: Array | None = None, sink: Array | None = None
    ) -> Array:
        """`block` for operands with a batch dimension, in pieces that fit the cache, on all of the host's cores."""
        (batch, heads, queries, _), (_, groups, keys, _) = q.shape, k.shape
        out = np.empty((batch, heads, queries, v.shape[3]), np.float32)
        if not out.size:
            return out
        sharing, sinks = heads // groups, self.sinks(sink, heads)
        masks = None if mask is None else np.broadcast_to(mask, (batch, heads, queries, keys))
        step = max(BLOCK_SCORES // max(sharing * min(queries, BLOCK_QUERIES) * keys, 1), 1)
        step = -(-groups // -(-groups // step))
        pieces = list(itertools.product(range(batch), range(0, groups, step), range(0, queries, BLOCK_QUERIES)))

        def run(start: int, stop: int) -> None:
            for user, group, query in pieces[start:stop]:
                rows = slice(query, query + BLOCK_QUERIES)
                first, last = spans[rows, 0].min(), spans[rows, 1].max()
                asking = user, slice(group * sharing, (group + step) * sharing), rows
                seen = user, slice(group, group + step), slice(first, last)
                added = None if masks is None else masks[asking][..., first:last]
                out[asking] = self.block(q[asking], k[seen], v[seen], spans[rows] - first, added, sinks[asking[1]])

        tuned.threads.split(run, len(pieces), batch * heads * queries * keys)
        return out


def spans_of(positions: Array, keys: int, causal: bool, window: int | None) -> Array:
    """The first key that a query at each position sees, and the one after its last."""
    before, after = (keys + positions, keys) if not window else (window - 1, 0) if causal else (window // 2,) * 2
    return np.stack([positions - before, positions + 1 + (0 if causal else after)], 1).clip(0, keys)


def attention_golden(
    q: Array, k: Array, v: Array, scale: float | None, hidden: Any = False, mask: Any = None, sinks: Any = None
) -> Any:
    """Attention on [..., heads, tokens, size] in float64. `hidden` is true for each key that a query does not see."""
    k, v = (np.repeat(each, q.shape[-3] // each.shape[-3], -3).astype(np.float64) for each in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    scores = np.where(hidden, -np.inf, q @ k.mT * scale + (0 if mask is None else mask))
    sink = -np.inf if sinks is None else sinks.reshape(-1, 1, 1) * scale
    total = np.logaddexp(np.logaddexp.reduce(scores, -1, keepdims=True), sink)
    return np.where(total == -np.inf, 0, np.exp(scores - total)) @ v
