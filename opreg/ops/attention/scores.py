"""What every form of scaled dot-product attention shares: its config, rules, kernel and golden."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple, TypedDict

import attrs
import numpy as np

from opreg import tuned
from opreg.api import card_limit, card_warning
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.attention.operands import CACHE
from opreg.ops.attention.pages import Geometry, checked_pages
from opreg.ops.rules import placement
from opreg.ops.rules.arithmetic import ALL_BITS, Arithmetic, card_arithmetic
from opreg.ops.rules.checks import hint, require_dram, require_rank, require_shape, require_tiled
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import TILE_SIZE, Array, CoreCoord, CoreRangeSet, DataType, MemoryConfig, TensorSpec, quantize
from opreg.tensor.cores import as_core
from opreg.tensor.dtypes import NARROW_FLOATS

FEW_QUERIES = 6  # for one key head: with fewer, packing its keys costs more than it saves


@attrs.define(kw_only=True)
class SDPAProgramConfig:
    """How attention is cut into chunks and spread over cores.

    `matmul_math_fidelity` replaces the fidelity of the compute config. Every other field is a speed hint.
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
    return Attention(arithmetic, scale, result.dims[3], result.dtype is DataType.BFLOAT16)


class Attention(NamedTuple):
    """The settings of one call. Calling it does the work, on the worker."""

    arithmetic: Arithmetic
    scale: float
    value_size: int  # how much of each value is read
    narrow: bool  # the output is bfloat16

    def __call__(
        self, q: Array, k: Array, v: Array, spans: Array,
        mask: Array | None = None, sink: Array | None = None, table: Array | None = None,
    ) -> Array:  # fmt: skip
        """Attention on operands as `opreg.tuned.attention` describes them. With no page table, a block is a user."""
        if k.shape[1] != v.shape[1]:
            k, v = (each.repeat(math.lcm(k.shape[1], v.shape[1]) // each.shape[1], 1) for each in (k, v))
        (users, heads, queries, size), (_, groups, block, _) = q.shape, k.shape
        if not (users and heads and queries and block):
            return np.zeros((users, heads, queries, self.value_size), np.float32)
        pages = _own_blocks(users, len(k)) if table is None else checked_pages(table[:users], spans, k.shape)
        if sink is None:
            sinks = _NO_SINKS
        else:  # TT-NN scales a sink as it does a score
            sinks = (sink.reshape(-1, sink.shape[-1])[:heads, 0] * self.scale).astype(np.float32)
        operands = _stored(q), _stored(k), _stored(v), pages, spans, _NO_MASK if mask is None else _stored(mask), sinks
        if self.arithmetic.fidelity is MathFidelity.HiFi3:  # the one fidelity that is not a single masked product
            return self.by_products(*operands)
        out = np.empty((users, heads, queries, self.value_size), np.float32)
        few = heads // groups * queries < FEW_QUERIES
        loop = tuned.attention.attend_by_rows if few else tuned.attention.attend_by_patches
        run = functools.partial(loop, *operands, self.scale, *_operand_masks(self.arithmetic), self.narrow, out)
        keys = int(spans[0, -1, 1])
        tuned.threads.split(run, users * groups, users * heads * keys * (size // 8 if few else queries * 4))
        return out

    def by_products(self, q: Array, k: Array, v: Array, pages: Array, spans: Array, mask: Array, sinks: Array) -> Array:
        """The same, a head at a time through the arithmetic's own products. The tuned loops are held to this."""
        out = np.empty((*q.shape[:3], self.value_size), np.float32)
        for user, head in np.ndindex(q.shape[:2]):
            span, sink, block = spans[user % len(spans)], sinks[head % len(sinks)], k.shape[2]
            tokens = np.arange(span.min(), span.max())
            seen = pages[user, tokens // block], head * k.shape[1] // q.shape[1], tokens % block
            scores = self.arithmetic.multiply(q[user, head], k[seen].T) * np.float32(self.scale)
            if mask.size:
                scores += mask[user % mask.shape[0], head % mask.shape[1]][:, tokens]
            scores[(tokens < span[:, :1]) | (tokens >= span[:, 1:])] = -np.inf
            top = np.nan_to_num(scores.max(1, keepdims=True, initial=float(sink)), neginf=0)
            weights = np.exp(scores - top)
            total = weights.sum(1, keepdims=True) + np.exp(sink - top)
            mixed = self.arithmetic.multiply(quantize(weights, DataType.BFLOAT16), v[seen][:, : self.value_size])
            out[user, head] = mixed / np.where(total == 0, 1, total)
        return quantize(out, DataType.BFLOAT16) if self.narrow else out


def _stored(values: Array) -> Array:
    """Float32, contiguous and read-only, as a float tensor's values are, so that each loop is compiled once."""
    if values.dtype != np.float32 or values.flags.writeable or not values.flags.c_contiguous:
        values = values.astype(np.float32, order="C")
        values.setflags(write=False)
    return values


_NO_MASK = _stored(np.empty((1, 1, 1, 0)))
_NO_SINKS = np.full(1, -np.inf, np.float32)


@functools.lru_cache(maxsize=64)
def _own_blocks(users: int, blocks: int) -> Array:
    """The page table of a cache that has a block for each user, or one for all."""
    return np.arange(users, dtype=np.intp).reshape(users, 1) % blocks


@functools.cache
def _operand_masks(arithmetic: Arithmetic) -> tuple[int, int]:
    left, right = ((1 << 32) - (1 << ALL_BITS - bits) for bits in arithmetic.bits())
    return left, right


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
