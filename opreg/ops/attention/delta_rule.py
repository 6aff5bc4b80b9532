"""The gated delta rule: linear attention with a state of [key size, value size] for each head.

Each token decays the state by `exp(g)`, moves what the state holds for its key towards its value by a share `beta`, and
reads the state with its query. The work is done in float32, and `compute_kernel_config` is a speed hint.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg.api import Plan, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import INDICES, require_rank, require_shape, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import TILE_SIZE, Array, DataType, Enum, Layout, MemoryConfig, Tensor, TensorSpec, quantize

__all__ = ["chunk_gated_delta_rule", "fused_recurrent_gated_delta_rule", "gated_delta_attn_seq"]


class ChunkGdnWyInverse(Enum):
    """How a card inverts the triangular matrix of each chunk."""

    AUTO = 0
    HORNER = 1
    FORWARD_SUBSTITUTION = 2


@attrs.define
class ChunkGdnMonoProgramConfig:
    """`chunk_gated_delta_rule` on one core for each head, which gives a bfloat16 output."""


@attrs.define(kw_only=True)
class ChunkGdnPhasedProgramConfig:
    """`chunk_gated_delta_rule` as two programs. Every field is a speed hint."""

    use_mcast: bool = True
    scan_serial: bool = False
    prep_serial: bool = False


@attrs.define(kw_only=True)
class ChunkGdnFusedProgramConfig:
    """`chunk_gated_delta_rule` as one program, in which some cores feed others. Every field is a speed hint."""

    num_producers: int | None = None
    num_receivers: int | None = None
    row_local: bool | None = None
    handoff_depth: int | None = None
    unicast: bool = True
    posted: bool = False
    producer_pool: bool | None = None
    pool_extra_share: float | None = None
    handoff_checks: bool = False
    handoff_fault: int = 0


ChunkConfig = ChunkGdnMonoProgramConfig | ChunkGdnPhasedProgramConfig | ChunkGdnFusedProgramConfig


class Options(NamedTuple):
    """The keywords that both forms of the rule have."""

    scale: float | None
    output_final_state: bool
    use_qk_l2norm: bool
    memory_config: MemoryConfig | None


def _checked_sizes(specs: list[TensorSpec], options: Options) -> tuple[int, int, int, int, int]:
    """The batch, tokens, value heads, key size and value size. Where heads lie side by side, the two sizes are one."""
    q, k, v, g, beta = specs
    require_rank("beta", beta, "batch", "tokens", "value heads")
    batch, tokens, heads = beta.dims
    require_shape("g", g, *beta.dims)
    require_shape("k", k, *q.dims)
    for name, each in ("q", q), ("v", v):
        if len(each.dims) not in (3, 4) or each.dims[:2] != (batch, tokens) or not each.volume:
            raise OpError(f"{name} has shape {list(each.dims)}, and must be [{batch}, {tokens}, heads, head size]")
    width = v.dims[3] if len(v.dims) == 4 else v.dims[2] // heads
    size = q.dims[3] if len(q.dims) == 4 else width
    groups, rest = divmod(q.volume, batch * tokens * size or 1)
    if v.volume != batch * tokens * heads * width or rest or not groups or heads % groups:
        raise OpError(f"q is {list(q.dims)} and v {list(v.dims)}; v needs {heads} heads, and q a divisor of that")
    for name, each in zip(("q", "k", "v", "g", "beta"), specs, strict=True):
        checks.require_layout(name, each, Layout.TILE)
    if options.use_qk_l2norm:
        card_limit("use_qk_l2norm is True; the card takes queries and keys that already have length 1")
    return batch, tokens, heads, size, width


def _floats(like: TensorSpec, memory_config: MemoryConfig | None, *shape: int) -> TensorSpec:
    """A result is float32, and in DRAM unless told."""
    return placement.output_spec(like, memory_config or MemoryConfig(), shape=shape, dtype=DataType.FLOAT32)


def _unit(values: Array) -> Array:
    return np.asarray(values / np.sqrt((values * values).sum(-1, keepdims=True) + np.float32(1e-6)))


def _steps(q: Array, k: Array, v: Array, g: Array, beta: Array, state: Any, options: Options) -> Iterator[list[Array]]:
    """Each token's output, and the state after it. Queries, keys and values are [batch, tokens, heads, size]."""
    (batch, _, heads, width), size = v.shape, q.shape[3]
    if options.use_qk_l2norm:
        q, k = _unit(q), _unit(k)
    q = q * np.float32(size**-0.5 if options.scale is None else options.scale)
    q, k = (each.repeat(heads // each.shape[2], 2) for each in (q, k))
    state = np.zeros((batch, heads, size, width), np.float32) if state is None else state
    by_token = (each.swapaxes(0, 1) for each in (q, k, v, np.exp(g), beta))
    for query, key, value, decay, share in zip(*by_token, strict=True):
        state = state * decay[..., None, None]
        state += key[..., None] * (share[..., None, None] * (value[..., None, :] - key[..., None, :] @ state))
        yield [(query[..., None, :] @ state)[..., 0, :], state]


@cached_rule
def chunk_plan(
    specs: list[TensorSpec], state: TensorSpec | None, chunk: int, head_major: bool, config: object, options: Options
) -> Plan[tuple[TensorSpec, TensorSpec | None]]:
    checks.hint("program_config", config, ChunkConfig)
    batch, tokens, heads, size, width = _checked_sizes(specs, options)
    is_flat = len(specs[0].dims) == 3
    if chunk not in (32, 64) or (is_flat and (chunk != TILE_SIZE or tokens % TILE_SIZE)):
        card_limit(f"chunk_size is {chunk}; the card takes 32 or 64, and for rank 3 only whole chunks of 32")
    if is_flat:
        options = options._replace(use_qk_l2norm=True)
    last = _floats(specs[0], options.memory_config, batch, heads, size, width)
    if state:
        require_shape("initial_state", state, *last.dims)
    output = _floats(specs[0], options.memory_config, batch * heads, tokens, width)
    if isinstance(config, ChunkGdnMonoProgramConfig):
        output = output.replace(dtype=DataType.BFLOAT16)
    if not head_major:
        output = output.replace(shape=(batch, tokens, heads, width), layout=Layout.ROW_MAJOR)

    def kernel(q: Array, k: Array, v: Array, g: Array, beta: Array, state: Array | None) -> tuple[Array, Array | None]:
        q, k = (quantize(each, DataType.BFLOAT16).reshape(batch, tokens, -1, size) for each in (q, k))
        v, outputs = quantize(v, DataType.BFLOAT16).reshape(batch, tokens, heads, width), []
        for token, after in _steps(q, k, v, g, beta, state, options):  # not a list, which would keep every state
            outputs.append(token)
            state = after
        joined = np.stack(outputs, 2 if head_major else 1).reshape(output.dims)
        return joined, state if options.output_final_state else None

    return Plan((output, last if options.output_final_state else None), kernel, "product")


def _all_states(q: Array, k: Array, v: Array, g: Array, beta: Array, initial: Array | None, scale: float | None) -> Any:
    """The goldens' form of the rule, in float64 with a transition matrix for each token: outputs, and every state."""
    q, k = (each.repeat(v.shape[2] // each.shape[2], 2).astype(np.float64) for each in (q, k))
    kept = np.exp(g)[..., None, None] * (np.eye(k.shape[3]) - np.einsum("bth,bthi,bthj->bthij", beta, k, k))
    states = np.einsum("bth,bthk,bthv->bthkv", beta, k, v)
    for token in range(q.shape[1]):
        if token or initial is not None:
            states[:, token] += kept[:, token] @ (states[:, token - 1] if token else initial)
    return np.einsum("bthk,bthkv->bthv", q, states) * (q.shape[3] ** -0.5 if scale is None else scale), states


def _unit_golden(x: Array) -> Any:
    return x / np.hypot(np.linalg.norm(x.astype(np.float64), axis=-1, keepdims=True), 1e-3)


def _chunk_golden(
    q: Array, k: Array, v: Array, g: Array, beta: Array, *, scale: float | None, initial_state: Array | None,
    output_final_state: bool, use_qk_l2norm: bool, output_head_major: bool,
) -> Any:  # fmt: skip
    v = v.reshape(*beta.shape, -1)
    if q.ndim == 3 or use_qk_l2norm:
        q, k = (_unit_golden(x.reshape(*v.shape[:2], -1, (v if q.ndim == 3 else q).shape[3])) for x in (q, k))
    output, states = _all_states(q, k, v, g, beta, initial_state, scale)
    output = np.concatenate(list(output.swapaxes(1, 2))) if output_head_major else output
    return output, states[:, -1] if output_final_state else None


@register_operation("ttnn.transformer.chunk_gated_delta_rule", golden=_chunk_golden, pure=True, writes=())
def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    chunk_size: int = 64,
    use_qk_l2norm: bool = False,
    output_head_major: bool = False,
    program_config: ChunkConfig | None = None,
    wy_inverse: ChunkGdnWyInverse = ChunkGdnWyInverse.AUTO,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    eye: Tensor | None = None,
    tril: Tensor | None = None,
    ones: Tensor | None = None,
    masks: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule on [batch, tokens, heads, size] as bfloat16: the outputs and, if asked, the last state.

    Queries and keys of rank 3 have their heads side by side, and are scaled to length 1 here. The outputs are
    row-major, or with `output_head_major` tiles of [batch × heads, tokens, size]. `chunk_size`, `wy_inverse` and the
    four constant tiles are speed hints.
    """
    checks.hint("wy_inverse", wy_inverse, ChunkGdnWyInverse)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    for name, each in ("eye", eye), ("tril", tril), ("ones", ones), ("masks", masks):
        checks.hint(name, each, Tensor)
    inputs, options = (q, k, v, g, beta), Options(scale, output_final_state, use_qk_l2norm, memory_config)
    specs = [each.spec for each in inputs]
    plan = chunk_plan(specs, spec_of(initial_state), chunk_size, output_head_major, program_config, options)
    return launch_plan(plan, [*inputs, initial_state])


@cached_rule
def recurrent_plan(
    specs: list[TensorSpec], state: TensorSpec | None, listed: TensorSpec | None, per_token: bool, options: Options
) -> Plan[tuple[TensorSpec, TensorSpec | None]]:
    for name, each in ("q", specs[0]), ("v", specs[2]):
        require_rank(name, each, "batch", "tokens", "heads", "head size")
    batch, tokens, heads, size, width = _checked_sizes(specs, options)
    blocks, wanted = tokens * batch * heads, options.output_final_state or per_token
    kept = _floats(specs[0], options.memory_config, batch, *[tokens] * per_token, heads, size, width)
    if listed:
        if state is None or not per_token or listed.volume != batch * heads:
            entries = f"{batch * heads} entries"
            raise OpError(f"initial_state_block_idx needs {entries}, initial_state and output_per_token_state")
        checks.require_dtype("initial_state_block_idx", listed, INDICES)
        require_shape("initial_state", kept := state, blocks, size, width)
    elif state:
        require_shape("initial_state", state, batch, heads, size, width)

    def kernel(q: Array, k: Array, v: Array, g: Array, beta: Array, state: Any, listed: Array | None) -> Any:
        if listed is not None:
            if (listed.astype(np.uint32) >= blocks).any():
                raise OpError(f"initial_state_block_idx is {listed.tolist()}, and initial_state has {blocks} blocks")
            state = state[listed].reshape(batch, heads, size, width)
        outputs, states = zip(*_steps(q, k, v, g, beta, state, options), strict=True)
        after = np.stack(states, int(listed is None)).reshape(kept.dims) if per_token else states[-1]
        return np.stack(outputs, 1), after if wanted else None

    output = _floats(specs[0], options.memory_config, batch, tokens, heads, width)
    return Plan((output, kept if wanted else None), kernel, "product")


def _recurrent_golden(
    q: Array, k: Array, v: Array, g: Array, beta: Array, *, scale: float | None, initial_state: Array | None,
    initial_state_block_idx: Array | None, output_final_state: bool, output_per_token_state: bool, use_qk_l2norm: bool,
) -> Any:  # fmt: skip
    first = initial_state
    if first is not None and initial_state_block_idx is not None:
        first = first[initial_state_block_idx.reshape(len(q), -1)]
    if use_qk_l2norm:
        q, k = _unit_golden(q), _unit_golden(k)
    output, states = _all_states(q, k, v, g, beta, first, scale)
    if initial_state_block_idx is not None:
        return output, states.swapaxes(0, 1).reshape(-1, *states.shape[3:])
    return output, states if output_per_token_state else states[:, -1] if output_final_state else None


@register_operation(
    "ttnn.transformer.fused_recurrent_gated_delta_rule", golden=_recurrent_golden, pure=True, writes="initial_state"
)
def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    initial_state_block_idx: Tensor | None = None,
    output_final_state: bool = False,
    output_per_token_state: bool = False,
    use_qk_l2norm: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule on a few tokens: the outputs and, if asked, the last state or the one after each token.

    With `initial_state_block_idx`, `initial_state` is [tokens × batch × heads, key size, value size]. Each head starts
    from the block that is listed for it, and the states after each token are written back there.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    inputs, listed = (q, k, v, g, beta), initial_state_block_idx
    specs, options = [each.spec for each in inputs], Options(scale, output_final_state, use_qk_l2norm, memory_config)
    plan = recurrent_plan(specs, spec_of(initial_state), spec_of(listed), output_per_token_state, options)
    return launch_plan(plan, [*inputs, initial_state, listed], out=(None, None if listed is None else initial_state))


def _scan(
    L_unit: Array, v_beta_sc: Array, k_bd_sc: Array, intra_attn: Array, q_decay: Array, k_decay_t: Array, dl_exp: Array,
    initial_state: Array | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    lower, outputs = np.tril(L_unit), np.empty_like(v_beta_sc)
    values, keys = np.linalg.solve(lower, v_beta_sc), np.linalg.solve(lower, k_bd_sc)
    empty = np.zeros((len(keys), keys.shape[3], values.shape[3]), values.dtype)
    state = empty if initial_state is None else initial_state
    for chunk in range(lower.shape[1]):
        news = values[:, chunk] - keys[:, chunk] @ state
        outputs[:, chunk] = q_decay[:, chunk] @ state + intra_attn[:, chunk] @ news
        state = state * dl_exp[:, chunk] + k_decay_t[:, chunk] @ news
    return outputs, state


@cached_rule
def scan_plan(
    specs: list[TensorSpec], state: TensorSpec | None, memory_config: MemoryConfig | None
) -> Plan[tuple[TensorSpec, TensorSpec]]:
    values, queries = specs[1], specs[4]
    for name, each in ("v_beta_sc", values), ("q_decay", queries):
        require_rank(name, each, "heads", "chunks", "chunk size", "head size")
    (heads, chunks, rows, width), size = values.dims, queries.dims[3]
    shapes = {
        "L_unit": (rows, rows),
        "v_beta_sc": (rows, width),
        "k_bd_sc": (rows, size),
        "intra_attn": (rows, rows),
        "q_decay": (rows, size),
        "k_decay_t": (size, rows),
        "dl_exp": (1, 1),
        "L_inv": (rows, TILE_SIZE),
    }
    for (name, shape), each in zip(shapes.items(), specs, strict=True):
        require_shape(name, each, heads, chunks, *shape)
        checks.require_dtype(name, each, [DataType.FLOAT32])
    last = _floats(values, memory_config, heads, size, width)
    if state:
        require_shape("initial_state", state, *last.dims)
    return Plan((_floats(values, memory_config, *values.dims), last), _scan, "product")


def _scan_golden(
    lower: Array, v: Array, k: Array, within: Array, q: Array, k_t: Array, decay: Array, *, initial_state: Array | None
) -> tuple[Array, Array]:
    """In float64, with each chunk's new values found a row at a time."""
    state = np.zeros((len(k), k.shape[3], v.shape[3])) + (0 if initial_state is None else initial_state)
    outputs = np.zeros(v.shape)
    for at in range(v.shape[1]):
        news = v[:, at] - k[:, at] @ state
        for row in range(v.shape[2]):
            news[:, row] -= np.einsum("hi,hiv->hv", lower[:, at, row, :row], news[:, :row])
            news[:, row] /= lower[:, at, row, row, None]
        outputs[:, at], state = within[:, at] @ news + q[:, at] @ state, k_t[:, at] @ news + decay[:, at] * state
    return outputs, state


@register_operation("ttnn.transformer.gated_delta_attn_seq", golden=_scan_golden, pure=True, writes=())
def gated_delta_attn_seq(
    L_unit: Tensor,
    v_beta_sc: Tensor,
    k_bd_sc: Tensor,
    intra_attn: Tensor,
    q_decay: Tensor,
    k_decay_t: Tensor,
    dl_exp: Tensor,
    L_inv: Tensor,
    *,
    initial_state: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor]:
    """The gated delta rule from chunk to chunk, on prepared [heads, chunks, ...]: the outputs and the last state.

    `L_inv`, the inverses of the tiles on the diagonal of the triangular `L_unit`, is a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    inputs = L_unit, v_beta_sc, k_bd_sc, intra_attn, q_decay, k_decay_t, dl_exp
    plan = scan_plan([each.spec for each in (*inputs, L_inv)], spec_of(initial_state), memory_config)
    return launch_plan(plan, [*inputs, initial_state])
