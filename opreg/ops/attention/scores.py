"""What every form of scaled dot-product attention shares: its config, rules, kernel and golden."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import attrs
import numpy as np

from opreg import tuned
from opreg.api import card_limit, card_warning
from opreg.calls import thread
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention.operands import CACHE
from opreg.ops.attention.pages import Geometry, checked_pages, regrouped
from opreg.ops.rules import placement
from opreg.ops.rules.arithmetic import Arithmetic, card_arithmetic
from opreg.ops.rules.checks import hint, require_dram, require_rank, require_shape, require_tiled
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreCoord,
    CoreRangeSet,
    DataType,
    Dims,
    Held,
    MemoryConfig,
    TensorSpec,
    ceil_div,
    quantize,
)
from opreg.tensor.cores import as_core
from opreg.tensor.dtypes import NARROW_FLOATS
from opreg.tensor.packed import STRIP, dense, new, rows_of, widened

TALLEST = 64  # queries that share one pass over the keys. More would push their scores out of the cache.


@attrs.define(kw_only=True)
class SDPAProgramConfig:
    """How attention is cut into chunks and spread over cores.

    `matmul_math_fidelity` replaces the fidelity of the compute config. The other fields change values only under
    card arithmetic.
    """

    compute_with_storage_grid_size: CoreCoord = attrs.field(converter=as_core)
    sub_core_grids: CoreRangeSet | None = None
    q_chunk_size: int
    k_chunk_size: int
    exp_approx_mode: bool | None = None
    max_cores_per_head_batch: int = 16
    max_k_splits: int = 1
    matmul_math_fidelity: MathFidelity | None = None
    segmented_accumulation: bool = False


class Keywords(TypedDict, total=False):
    """What most forms of attention take, and hand to `Options`."""

    scale: float | None
    memory_config: MemoryConfig | None
    program_config: SDPAProgramConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None


class Options(NamedTuple):
    """The keywords of attention that are not tensors. No form of it has them all."""

    scale: float | None
    program_config: SDPAProgramConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    memory_config: MemoryConfig | None = None
    is_causal: bool = True
    window: int | None = None
    value_size: int | None = None  # given in latent attention
    geometry: Geometry | None = None
    offset: int = 0  # the first query's place among the keys
    joins_heads: bool = False
    share_cache: bool | None = None
    modulo: int | None = None
    candidates: int = 0  # how many tiles of heads, each at its own position, a user has


def check_keys(k: TensorSpec, v: TensorSpec, heads: int, size: int, latent: bool = False) -> None:
    """Keys and values must suit each other, and queries with `heads` heads of `size`.

    In `latent` attention, the values need not have as many heads as the keys.
    """
    for name, spec in (("input_tensor_k", k), ("input_tensor_v", v)):
        require_rank(name, spec, *CACHE)
        require_tiled(name, spec, NARROW_FLOATS)
        if not spec.dims[1] or heads % spec.dims[1]:
            raise OpError(f"{name} has {spec.dims[1]} heads, which must divide the {heads} of input_tensor_q")
    if k.dims[::2] != v.dims[::2] or (k.dims[1] != v.dims[1] and not latent):
        raise OpError(
            f"input_tensor_k has shape {list(k.dims)} and input_tensor_v {list(v.dims)}; only the last may differ"
        )
    if k.dims[3] != size:
        raise OpError(f"input_tensor_k has head size {k.dims[3]}, and input_tensor_q {size}")


def check_sink(sink: TensorSpec | None, heads: int) -> None:
    if sink:
        require_shape("attention_sink", sink, 1, heads, 1, 1)
        require_tiled("attention_sink", sink, NARROW_FLOATS)
        require_dram("attention_sink", sink)


def check_mask(mask: TensorSpec, options: Options) -> None:
    if options.is_causal:
        card_limit("attn_mask is given and is_causal is True, its default; the card takes one or the other")
    require_tiled("attn_mask", mask, NARROW_FLOATS)


def result_spec(q: TensorSpec, v: TensorSpec, options: Options) -> TensorSpec:
    """A row for each query, as wide as the part of a value that is read. It is in DRAM unless told."""
    size = v.dims[3] if options.value_size is None else options.value_size
    if options.value_size is None and size != q.dims[3]:
        card_limit(f"input_tensor_v has head size {size}; the card takes that of the keys, {q.dims[3]}")
    if options.value_size is not None and not 0 < size <= v.dims[3]:
        raise OpError(f"head_dim_v is {size}, and must be from 1 to {v.dims[3]}")
    return placement.output_spec(q, options.memory_config or MemoryConfig(), shape=(*q.dims[:3], size))


def attention_of(q: TensorSpec, result: TensorSpec, options: Options, chip: Chip, decoding: bool = False) -> Attention:
    """Check the options that every form shares. The operands of the products all hold bfloat16 values."""
    if options.window is not None and operator.index(options.window) < 0:
        raise OpError(f"sliding_window_size is {options.window}, and must not be negative")
    arithmetic = card_arithmetic(options.compute_kernel_config, DataType.BFLOAT16, DataType.BFLOAT16)
    if (config := options.program_config) is not None:
        hint("program_config", config, SDPAProgramConfig)
        if config.k_chunk_size % TILE_SIZE or (not decoding and config.q_chunk_size % TILE_SIZE):
            sizes = f"{config.q_chunk_size} and {config.k_chunk_size}"
            card_limit(f"program_config has chunk sizes {sizes}; the card takes multiples of {TILE_SIZE}")
        if not decoding and min(config.q_chunk_size, config.k_chunk_size) <= 0:
            card_warning(f"program_config has a chunk size of 0; except to decode, the card needs {TILE_SIZE} or more")
        asked, grid = config.compute_with_storage_grid_size, chip.grid
        is_placed = not (decoding and config.sub_core_grids)  # or else its size only counts cores
        if asked.x * asked.y > grid.x * grid.y or (is_placed and (asked.x > grid.x or asked.y > grid.y)):
            card_warning(f"program_config asks for {asked.x}×{asked.y} cores; the card has {grid.x}×{grid.y}")
        if config.matmul_math_fidelity is not None and arithmetic.fidelity is not None:
            hint("matmul_math_fidelity", config.matmul_math_fidelity, MathFidelity)
            arithmetic = arithmetic._replace(fidelity=config.matmul_math_fidelity)
    scale = 1 / math.sqrt(q.dims[3] or 1) if options.scale is None else float(options.scale)
    return Attention(arithmetic, scale, result.dims[3], result.dtype)


class Inputs(NamedTuple):
    """What one call attends to, as `opreg.tuned.attention` describes it."""

    q: Held
    k: Held
    v: Held
    pages: Array
    spans: Array
    mask: Held  # empty if there is none
    sink: Array | None  # for each head, not yet scaled


class Attention(NamedTuple):
    """The settings of one call. Calling it does the work, on the worker."""

    arithmetic: Arithmetic
    scale: float
    value_size: int  # how much of each value is read
    dtype: DataType  # of the result
    mask_scale: float = 1.0
    blocks: tuple[Dims, Dims] | None = None  # the shapes in which paged keys and values are seen, if not their own
    program: Callable[[Inputs], Array] | None = None  # the card's way, in a `card_kernel`

    def __call__(
        self, q: Held, k: Held, v: Held, spans: Array,
        mask: Held | None = None, sink: Held | None = None, table: Array | None = None,
    ) -> Held:  # fmt: skip
        """Attention on operands as `opreg.tuned.attention` describes them. With no page table, a block is a user.

        `mask` broadcasts to [users, heads, queries, keys] along its first three axes.
        """
        users, heads, queries, size = q.shape
        dims, block = (users, heads, queries, self.value_size), self.blocks[0][1] if self.blocks else k.shape[2]
        if not (users and heads and queries and block):
            return np.zeros(dims, np.float32)
        pages = _own_blocks(users, len(k)) if table is None else checked_pages(table[:users], spans, len(k), block)
        if self.blocks and self.blocks != (k.shape[1:], v.shape[1:]):
            used, places = np.unique(pages, return_inverse=True)
            k, v = (regrouped(widened(each[used]), shape) for each, shape in zip((k, v), self.blocks, strict=True))
            pages = places.reshape(pages.shape)
        q, k, v, mask = dense(q), dense(k), dense(v), _NO_MASK if mask is None else dense(mask)
        sink = None if sink is None else widened(sink).reshape(-1, sink.shape[-1])[:heads, 0]
        if self.program:
            return self.program(Inputs(q, k, v, pages, spans, mask, sink))
        sinks = _NO_SINKS if sink is None else (sink * self.scale).astype(np.float32)  # TT-NN scales it as a score
        # The loop multiplies only bfloat16s, and HiFi3 is the one fidelity that is not a single masked product.
        if self.dtype not in NARROW_FLOATS or self.arithmetic.fidelity is MathFidelity.HiFi3 or thread.is_ideal:
            return self.by_products(q, k, v, pages, spans, mask, sinks)
        job, items = _job(self, q.shape, k.shape[1], v.shape[1], block, mask.shape)
        out = new(dims, self.dtype)
        rows = rows_of(q), rows_of(k), rows_of(v), rows_of(mask), rows_of(out, None, self.dtype is DataType.BFLOAT16)
        team = tuned.threads.team_for(items * (2 + job.height // 8) * size * max(spans.item(-1), spans.item(1)))
        pages, spans = np.ascontiguousarray(pages, np.intp), np.ascontiguousarray(spans, np.intp)
        tuned.attention.attend(*rows, pages, spans, sinks, job, 0, items, team)
        return out

    def by_products(self, q: Held, k: Held, v: Held, pages: Array, spans: Array, mask: Held, sinks: Array) -> Array:
        """The same, a few heads at a time through the arithmetic's own products. The tuned loop is held to this."""
        out, (users, count, queries, size) = np.empty((*q.shape[:3], self.value_size), np.float32), q.shape
        step = max(1, STRIP // (max(queries, size) * max(int(spans.max()), 1))) if thread.is_ideal else 1
        for user, first in itertools.product(range(users), range(0, count, step)):
            span, heads, block = spans[user % len(spans)], np.arange(first, min(first + step, count)), k.shape[2]
            tokens, sink = np.arange(span.min(), span.max()), sinks[heads % len(sinks), None, None]
            homes, column = pages[user, tokens // block], heads[:, None]
            keys, values = (widened(each[homes, column * each.shape[1] // count, tokens % block]) for each in (k, v))
            scores = self.arithmetic.multiply(q[user, heads], keys.mT) * np.float32(self.scale)
            if mask.size:
                added = widened(mask[user % mask.shape[0], heads % mask.shape[1]])
                scores += added[..., tokens] * np.float32(self.mask_scale)
            np.copyto(scores, -np.inf, where=(tokens < span[:, :1]) | (tokens >= span[:, 1:]))
            top = np.nan_to_num(np.maximum(scores.max(-1, keepdims=True, initial=-np.inf), sink), neginf=0)
            weights = np.exp(np.subtract(scores, top, out=scores), out=scores)
            total = weights.sum(-1, keepdims=True) + np.exp(sink - top)
            mixed = self.arithmetic.multiply(quantize(weights, DataType.BFLOAT16), values[..., : self.value_size])
            out[user, heads] = mixed / np.where(total == 0, 1, total)
        return quantize(out, self.dtype)


_NO_MASK = np.empty((1, 1, 1, 0), np.float32)
_NO_SINKS = np.full(1, -np.inf, np.float32)


@functools.lru_cache(maxsize=64)
def _own_blocks(users: int, blocks: int) -> Array:
    """The page table of a cache that has a block for each user, or one for all."""
    return np.arange(users, dtype=np.intp).reshape(users, 1) % blocks


@functools.lru_cache(maxsize=256)
def _job(attention: Attention, q: Dims, key_heads: int, value_heads: int, block: int, mask: Dims) -> tuple[Any, int]:
    """What the loop is told, and how many items it has."""
    (users, heads, queries, _), groups = q, math.lcm(key_heads, value_heads)
    rows = heads // groups * queries
    cut = heads, queries, key_heads, value_heads, groups, block, min(rows, TALLEST)
    steps = [math.prod(mask[axis + 1 : 3]) if mask[axis] > 1 else 0 for axis in range(3)]
    job = tuned.attention.Job(*cut, *attention.arithmetic.masks(), attention.scale, attention.mask_scale, *steps)
    return job, users * groups * ceil_div(rows, TALLEST)


def spans_of(positions: Array, keys: int, causal: bool, window: int | None) -> Array:
    """For positions of [users or 1, queries], the first key that each sees, and the one after its last."""
    before, after = (keys + positions, keys) if not window else (window - 1, 0) if causal else (window // 2,) * 2
    return np.stack([positions - before, positions + 1 + (0 if causal else after)], -1).clip(0, keys)


def attention_golden(
    q: Array, k: Array, v: Array, scale: float | None, hidden: Any = False, mask: Any = None, sinks: Any = None,
    scales_mask: bool = False,
) -> Any:  # fmt: skip
    """Attention on [..., heads, tokens, size] in float64. `hidden` is true for each key that a query does not see."""
    k, v = (np.repeat(each, q.shape[-3] // each.shape[-3], -3).astype(np.float64) for each in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    scores = np.where(hidden, -np.inf, q @ k.mT * scale + (0 if mask is None else mask * (scale if scales_mask else 1)))
    sink = -np.inf if sinks is None else sinks.reshape(-1, 1, 1) * scale
    total = np.logaddexp(np.logaddexp.reduce(scores, -1, keepdims=True), sink)
    return np.where(total == -np.inf, 0, np.exp(scores - total)) @ v
