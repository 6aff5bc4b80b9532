"""The gated delta rule: linear attention with a state of [key size, value size] for each head.

Each token decays the state by `exp(g)`, moves what the state holds for its key towards its value by a share `beta`, and
reads the state with its query. The work is done in float32, and `compute_kernel_config` is a speed hint.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import INDICES, require_rank, require_shape
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    Enum,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    quantize,
)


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


def _sizes(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> tuple[int, int, int, int, int]:
    """The batch, tokens, value heads, key size and value size. Where heads lie side by side, the two sizes are one."""
    require_rank("beta", beta.spec, "batch", "tokens", "value heads")
    batch, tokens, heads = beta.spec.dims
    require_shape("g", g.spec, batch, tokens, heads)
    require_shape("k", k.spec, *q.spec.dims)
    for name, each in ("q", q), ("v", v):
        if len(each.shape) not in (3, 4) or each.spec.dims[:2] != (batch, tokens) or not each.spec.volume:
            raise OpError(f"{name} has shape {list(each.shape)}, and must be [{batch}, {tokens}, heads, head size]")
    width = v.shape[3] if len(v.shape) == 4 else v.shape[2] // heads
    size = q.shape[3] if len(q.shape) == 4 else width
    groups, rest = divmod(q.spec.volume, batch * tokens * size or 1)
    if v.spec.volume != batch * tokens * heads * width or rest or not groups or heads % groups:
        raise OpError(f"q is {list(q.shape)} and v {list(v.shape)}; v needs {heads} heads, and q a divisor of that")
    for name, each in ("q", q), ("k", k), ("v", v), ("g", g), ("beta", beta):
        checks.require_layout(name, each.spec, Layout.TILE)
    return batch, tokens, heads, size, width


def _floats(like: Tensor, memory_config: MemoryConfig | None, *shape: int) -> TensorSpec:
    return placement.output_spec(like.spec, memory_config or DRAM_MEMORY_CONFIG, shape=shape, dtype=DataType.FLOAT32)


def _unit(values: Array) -> Array:
    return np.asarray(values / np.sqrt((values * values).sum(-1, keepdims=True) + np.float32(1e-6)))


def _steps(
    q: Array, k: Array, v: Array, g: Array, beta: Array, state: Array, scale: float | None
) -> Iterator[tuple[Array, Array]]:
    """Each token's output, and the state after it. Queries, keys and values are [batch, tokens, heads, size]."""
    q = q * np.float32(q.shape[3] ** -0.5 if scale is None else scale)
    q, k = (each.repeat(v.shape[2] // each.shape[2], 2) for each in (q, k))
    for query, key, value, decay, share in zip(
        *(each.swapaxes(0, 1) for each in (q, k, v, np.exp(g), beta)), strict=True
    ):
        state = state * decay[..., None, None]
        state += key[..., None] * (share[..., None, None] * (value[..., None, :] - key[..., None, :] @ state))
        yield (query[..., None, :] @ state)[..., 0, :], state


def _all_states(q: Array, k: Array, v: Array, g: Array, beta: Array, initial: Array | None, scale: float | None) -> Any:
    """The goldens' form of the rule, in float64 with a transition matrix for each token: outputs, and every state."""
    q, k = (each.repeat(v.shape[2] // each.shape[2], 2).astype(np.float64) for each in (q, k))
    kept = np.exp(g)[..., None, None] * (np.eye(k.shape[3]) - np.einsum("bth,bthi,bthj->bthij", beta, k, k))
    states = np.einsum("bth,bthk,bthv->bthkv", beta, k, v)
    for token in range(q.shape[1]):
        if token or initial is not None:
            states[:, token] += kept[:, token] @ (states[:, token - 1] if token else initial)
    return np.einsum("bthk,bthkv->bthv", q, states) * (q.shape[3] ** -0.5 if scale is None else scale), states


def _chunk_golden(
    q: Array, k: Array, v: Array, g: Array, beta: Array, *, scale: float | None, initial_state: Array | None,
    output_final_state: bool, use_qk_l2norm: bool, output_head_major: bool,
) -> Any:  # fmt: skip
    v = v.reshape(*beta.shape, -1)
    if q.ndim == 3 or use_qk_l2norm:
        q, k = (_unit(each.reshape(*v.shape[:2], -1, (v if q.ndim == 3 else q).shape[3])) for each in (q, k))
    output, states = _all_states(q, k, v, g, beta, initial_state, scale)
    output = np.concatenate(list(output.swapaxes(1, 2))) if output_head_major else output
    return output, states[:, -1] if output_final_state else None


@register_operation("ttnn.transformer.chunk_gated_delta_rule", golden=_chunk_golden, pure=True)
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
    checks.hint("program_config", program_config, ChunkConfig)
    checks.hint("wy_inverse", wy_inverse, ChunkGdnWyInverse)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    for name, each in ("eye", eye), ("tril", tril), ("ones", ones), ("masks", masks):
        checks.hint(name, each, Tensor)
    batch, tokens, heads, size, width = _sizes(q, k, v, g, beta)
    is_flat = len(q.shape) == 3
    if chunk_size not in (32, 64) or (is_flat and (chunk_size != TILE_SIZE or tokens % TILE_SIZE)):
        card_limit(f"chunk_size is {chunk_size}; the card takes 32 or 64, and for rank 3 only whole chunks of 32")
    if use_qk_l2norm:
        card_limit("use_qk_l2norm is True; the card takes queries and keys that already have length 1")
    last = _floats(q, memory_config, batch, heads, size, width)
    if initial_state is not None:
        require_shape("initial_state", initial_state.spec, *last.dims)
    output = _floats(q, memory_config, batch * heads, tokens, width)
    if isinstance(program_config, ChunkGdnMonoProgramConfig):
        output = output.replace(dtype=DataType.BFLOAT16)
    if not output_head_major:
        output = output.replace(shape=(batch, tokens, heads, width), layout=Layout.ROW_MAJOR)

    def kernel(
        q: Array, k: Array, v: Array, g: Array, beta: Array, state: Array | None = None
    ) -> tuple[Array, Array | None]:
        q, k = (quantize(each, DataType.BFLOAT16).reshape(batch, tokens, -1, size) for each in (q, k))
        if is_flat or use_qk_l2norm:
            q, k = _unit(q), _unit(k)
        v, outputs = quantize(v, DataType.BFLOAT16).reshape(batch, tokens, heads, width), []
        first = np.zeros(last.dims, np.float32) if state is None else state
        for token, after in _steps(q, k, v, g, beta, first, scale):  # not a list, which would keep every state
            outputs.append(token)
            state = after
        joined = np.stack(outputs, 2 if output_head_major else 1).reshape(output.dims)
        return joined, state if output_final_state else None

    result, state = launch_op(
        kernel, checks.present(q, k, v, g, beta, initial_state), (output, last if output_final_state else None)
    )
    return result, state


def _recurrent_golden(
    q: Array, k: Array, v: Array, g: Array, beta: Array, *, scale: float | None, initial_state: Array | None,
    initial_state_block_idx: Array | None, output_final_state: bool, output_per_token_state: bool, use_qk_l2norm: bool,
) -> Any:  # fmt: skip
    first = initial_state
    if first is not None and initial_state_block_idx is not None:
        first = first[initial_state_block_idx.reshape(len(q), -1)]
    if use_qk_l2norm:
        q, k = _unit(q), _unit(k)
    output, states = _all_states(q, k, v, g, beta, first, scale)
    if initial_state_block_idx is not None:
        return output, states.swapaxes(0, 1).reshape(-1, *states.shape[3:])
    return output, states if output_per_token_state else states[:, -1] if output_final_state else None


@register_operation("ttnn.transformer.fused_recurrent_gated_delta_rule", golden=_recurrent_golden)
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
    for name, each in ("q", q), ("v", v):
        require_rank(name, each.spec, "batch", "tokens", "heads", "head size")
    batch, tokens, heads, size, width = _sizes(q, k, v, g, beta)
    if use_qk_l2norm:
        card_limit("use_qk_l2norm is True; the card takes queries and keys that already have length 1")
    shape, blocks = (batch, heads, size, width), tokens * batch * heads
    kept = _floats(q, memory_config, batch, *[tokens] * output_per_token_state, heads, size, width)
    if initial_state_block_idx is not None:
        if initial_state is None or not output_per_token_state or initial_state_block_idx.spec.volume != batch * heads:
            raise OpError(
                f"initial_state_block_idx needs {batch * heads} entries, initial_state and output_per_token_state"
            )
        checks.require_dtype("initial_state_block_idx", initial_state_block_idx.spec, INDICES)
        require_shape("initial_state", kept := initial_state.spec, blocks, size, width)
    elif initial_state is not None:
        require_shape("initial_state", initial_state.spec, *shape)
    wanted = output_final_state or output_per_token_state

    def kernel(
        q: Array, k: Array, v: Array, g: Array, beta: Array, state: Array | None = None, listed: Array | None = None
    ) -> tuple[Array, Array | None]:
        state = np.zeros(shape, np.float32) if state is None else state
        if listed is not None:
            if (listed.astype(np.uint32) >= blocks).any():
                raise OpError(f"initial_state_block_idx is {listed.tolist()}, and initial_state has {blocks} blocks")
            state = state[listed].reshape(shape)
        if use_qk_l2norm:
            q, k = _unit(q), _unit(k)
        outputs, states = zip(*_steps(q, k, v, g, beta, state, scale), strict=True)
        after = np.stack(states, int(listed is None)).reshape(kept.dims) if output_per_token_state else states[-1]
        return np.stack(outputs, 1), after if wanted else None

    result, state = launch_op(
        kernel,
        checks.present(q, k, v, g, beta, initial_state, initial_state_block_idx),
        (_floats(q, memory_config, batch, tokens, heads, width), kept if wanted else None),
        out=(None, None if initial_state_block_idx is None else initial_state),
    )
    return result, state


def _scan(
    L_unit: Array, v_beta_sc: Array, k_bd_sc: Array, intra_attn: Array, q_decay: Array, k_decay_t: Array, dl_exp: Array,
    initial_state: Array | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    lower, outputs = np.tril(L_unit), np.empty_like(v_beta_sc)
    values, keys = np.linalg.solve(lower, v_beta_sc), np.linalg.solve(lower, k_bd_sc)
    state = (
        np.zeros((len(keys), keys.shape[3], values.shape[3]), values.dtype) if initial_state is None else initial_state
    )
    for chunk in range(lower.shape[1]):
        news = values[:, chunk] - keys[:, chunk] @ state
        outputs[:, chunk] = q_decay[:, chunk] @ state + intra_attn[:, chunk] @ news
        state = state * dl_exp[:, chunk] + k_decay_t[:, chunk] @ news
    return outputs, state


@register_operation("ttnn.transformer.gated_delta_attn_seq", golden=_scan, pure=True)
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
    for name, each in ("v_beta_sc", v_beta_sc), ("q_decay", q_decay):
        require_rank(name, each.spec, "heads", "chunks", "chunk size", "head size")
    (heads, chunks, rows, width), size = v_beta_sc.spec.dims, q_decay.shape[3]
    operands = {
        "L_unit": (L_unit, rows, rows),
        "v_beta_sc": (v_beta_sc, rows, width),
        "k_bd_sc": (k_bd_sc, rows, size),
        "intra_attn": (intra_attn, rows, rows),
        "q_decay": (q_decay, rows, size),
        "k_decay_t": (k_decay_t, size, rows),
        "dl_exp": (dl_exp, 1, 1),
        "L_inv": (L_inv, rows, TILE_SIZE),
    }
    for name, (each, *dims) in operands.items():
        require_shape(name, each.spec, heads, chunks, *dims)
        checks.require_dtype(name, each.spec, [DataType.FLOAT32])
    last = _floats(v_beta_sc, memory_config, heads, size, width)
    if initial_state is not None:
        require_shape("initial_state", initial_state.spec, *last.dims)
    inputs = checks.present(L_unit, v_beta_sc, k_bd_sc, intra_attn, q_decay, k_decay_t, dl_exp, initial_state)
    return launch_op(_scan, inputs, (_floats(v_beta_sc, memory_config, heads, chunks, rows, width), last))
