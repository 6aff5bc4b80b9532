"""What every form of scaled dot-product attention shares: its config, rules, kernel and golden."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg import tuned
from opreg.api import card_limit, card_warning, device_of
from opreg.errors import OpError
from opreg.ops.attention.pages import checked_pages
from opreg.ops.rules import checks
from opreg.ops.rules.arithmetic import ALL_BITS, Arithmetic, card_arithmetic
from opreg.ops.rules.checks import require_dram, require_rank, require_shape
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.tensor import TILE_SIZE, Array, CoreCoord, CoreRangeSet, DataType, Layout, Tensor, TensorSpec, quantize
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


def arithmetic_of(
    q: Tensor, config: SDPAProgramConfig | None, compute: DeviceComputeKernelConfig | None, *, decoding: bool = False
) -> Arithmetic:
    """Check a call's two configs, and give the arithmetic of its products, whose operands all hold bfloat16 values."""
    arithmetic = card_arithmetic(compute, DataType.BFLOAT16, DataType.BFLOAT16)
    if config is None:
        return arithmetic
    checks.hint("program_config", config, SDPAProgramConfig)
    if config.k_chunk_size % TILE_SIZE or (not decoding and config.q_chunk_size % TILE_SIZE):
        sizes = f"{config.q_chunk_size} and {config.k_chunk_size}"
        card_limit(f"program_config has chunk sizes {sizes}; the card takes multiples of {TILE_SIZE}")
    asked, grid = config.compute_with_storage_grid_size, device_of([q]).chip.grid
    if asked.x * asked.y > grid.x * grid.y:
        card_warning(f"program_config asks for {asked.x}×{asked.y} cores; the card has {grid.x}×{grid.y}")
    if config.matmul_math_fidelity is None or arithmetic.fidelity is None:
        return arithmetic
    checks.hint("matmul_math_fidelity", config.matmul_math_fidelity, MathFidelity)
    return arithmetic._replace(fidelity=config.matmul_math_fidelity)


def check_operand(name: str, spec: TensorSpec) -> None:
    checks.require_layout(name, spec, Layout.TILE)
    checks.require_dtype(name, spec, NARROW_FLOATS)


def check_keys(k: TensorSpec, v: TensorSpec, heads: int, size: int, latent: bool = False) -> None:
    """Keys and values must suit each other, and queries with `heads` heads of `size`.

    In `latent` attention, the values need not have as many heads as the keys.
    """
    for name, spec in (("input_tensor_k", k), ("input_tensor_v", v)):
        require_rank(name, spec, "batch or blocks", "heads", "sequence", "head size")
        check_operand(name, spec)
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
        check_operand("attention_sink", sink)
        require_dram("attention_sink", sink)


def _frozen(values: Array) -> Array:
    """Float32, contiguous and read-only, as a float tensor's values are, so that each loop is compiled once."""
    if values.dtype != np.float32 or values.flags.writeable or not values.flags.c_contiguous:
        values = values.astype(np.float32, order="C")
        values.setflags(write=False)
    return values


_NO_MASK = _frozen(np.empty((1, 1, 1, 0)))


def value_size_of(v: TensorSpec, size: int, head_dim_v: int | None) -> int:
    """How much of each value is read. It may differ from `size` only in latent attention, which gives `head_dim_v`."""
    if head_dim_v is None:
        if v.dims[3] != size:
            card_limit(f"input_tensor_v has head size {v.dims[3]}; the card takes that of the keys, {size}")
        return v.dims[3]
    if not 0 < head_dim_v <= v.dims[3]:
        raise OpError(f"head_dim_v is {head_dim_v}, and must be from 1 to {v.dims[3]}")
    return head_dim_v


def check_window(window: int | None) -> None:
    if window is not None and operator.index(window) < 0:
        raise OpError(f"sliding_window_size is {window}, and must not be negative")


class Attention(NamedTuple):
    """The settings of one call. Calling it does the work, on the worker."""

    arithmetic: Arithmetic
    scale: float
    value_size: int  # how much of each value is read
    narrow: bool  # the output is bfloat16
    no_sinks: Array

    @classmethod
    def of(cls, output: TensorSpec, heads: int, size: int, arithmetic: Arithmetic, scale: float | None) -> Attention:
        scale = 1 / math.sqrt(size or 1) if scale is None else float(scale)
        return cls(
            arithmetic, scale, output.dims[3], output.dtype is DataType.BFLOAT16, np.full(heads, -np.inf, np.float32)
        )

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
        # TT-NN scales a sink as it does a score.
        sinks = (
            self.no_sinks
            if sink is None
            else (sink.reshape(-1, sink.shape[-1])[:heads, 0] * self.scale).astype(np.float32)
        )
        operands = _frozen(q), _frozen(k), _frozen(v), pages, spans, _NO_MASK if mask is None else _frozen(mask), sinks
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
            span, block = spans[user % len(spans)], k.shape[2]
            tokens = np.arange(span.min(), span.max())
            seen = pages[user, tokens // block], head * k.shape[1] // q.shape[1], tokens % block
            scores = self.arithmetic.multiply(q[user, head], k[seen].T) * np.float32(self.scale)
            if mask.size:
                scores += mask[user % mask.shape[0], head % mask.shape[1]][:, tokens]
            scores[(tokens < span[:, :1]) | (tokens >= span[:, 1:])] = -np.inf
            top = np.nan_to_num(scores.max(1, keepdims=True, initial=float(sinks[head])), neginf=0)
            weights = np.exp(scores - top)
            total = weights.sum(1, keepdims=True) + np.exp(sinks[head] - top)
            mixed = self.arithmetic.multiply(quantize(weights, DataType.BFLOAT16), v[seen][:, : self.value_size])
            out[user, head] = mixed / np.where(total == 0, 1, total)
        return quantize(out, DataType.BFLOAT16) if self.narrow else out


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
