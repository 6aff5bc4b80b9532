"""Rotary position embeddings: `x * cos + turned(x) * sin`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opreg.api import cached_rule, card_limit, card_warning, device_of, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.attention.rules import warning_rule
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import require_rank
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import largest_divisor, num_cores_to_corerangeset
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreCoord,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)


def _halves_turned(values: Array) -> Array:
    half = values.shape[-1] // 2
    return np.concatenate([-values[..., half:], values[..., :half]], -1)


def _check_halves(spec: TensorSpec, also: int | None = None) -> None:
    if len(spec.dims) < 2 or spec.dims[-1] % 2:
        raise OpError(
            f"the input has shape {list(spec.dims)}, and must be [..., tokens, head size] with an even head size"
        )
    if spec.dims[-1] % (2 * TILE_SIZE) and spec.dims[-1] != also:
        card_limit(f"the head size is {spec.dims[-1]}; the card takes halves that are whole tiles")


def _check_tables(cos: TensorSpec, sin: TensorSpec, size: int) -> None:
    if cos.dims != sin.dims or cos.dims[-1:] != (size,):
        raise OpError(
            f"cos_cache is {list(cos.dims)} and sin_cache is {list(sin.dims)}; they must be alike, and {size} wide"
        )


def _half_golden(input: Array) -> Any:
    return np.roll(input, input.shape[-1] // 2, -1) * np.repeat([-1, 1], input.shape[-1] // 2)


@register_operation("ttnn.experimental.rotate_half", golden=_half_golden, pure=True)
def rotate_half(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The second half of each row negated, and then the first half."""
    _check_halves(input.spec)
    if input.is_sharded():
        card_warning(f"input is {input.memory_config().memory_layout.name}; the card takes it interleaved")
    return launch_op(_halves_turned, [input], placement.output_spec(input.spec, memory_config, layout=Layout.TILE))


def _turned_spec(x: TensorSpec, shape: tuple[int, ...], config: MemoryConfig | None, grid: CoreCoord) -> TensorSpec:
    """A sharded result has the input's shards, or else as many equal ones as there can be, whatever the shard spec."""
    checks.hint("memory_config", config, MemoryConfig)
    if config is not None and config.memory_layout is TensorMemoryLayout.HEIGHT_SHARDED and x.volume:
        shard = x.memory_config.shard_spec
        if shard is None or x.memory_config.memory_layout is not config.memory_layout or x.layout is not Layout.TILE:
            tiled = x.replace(shape=shape, layout=Layout.TILE, memory_config=MemoryConfig())
            rows = tiled.volume // shape[-1] // TILE_SIZE
            count = largest_divisor(rows, grid.x * grid.y)
            shard = placement.even_shards(tiled, config.memory_layout, num_cores_to_corerangeset(count, grid, True))
        config = MemoryConfig(config.memory_layout, config.buffer_type, shard)
    return placement.output_spec(x, config, shape=shape, layout=Layout.TILE)


@cached_rule
def _plan(
    x: TensorSpec, cos: TensorSpec, sin: TensorSpec, decoding: bool, memory_config: MemoryConfig | None, grid: CoreCoord
) -> tuple[Kernel, TensorSpec]:
    """The kernel, which takes the rows of the tables first, and the output's spec."""
    _check_halves(x, TILE_SIZE)
    rows, size = x.dims[-2:]
    _check_tables(cos, sin, size)
    if len(cos.dims) < 2 or cos.volume != cos.dims[-2] * size or (not decoding and cos.dims[-2] < rows):
        raise OpError(
            f"cos_cache has shape {list(cos.dims)}, and must be [1, 1, positions, {size}] with a row for each token"
        )
    if len(cos.dims) != 4:
        card_limit(f"cos_cache has shape {list(cos.dims)}; the card takes rank 4")
    if decoding and x.padded_shape[0] != 1:
        card_limit(
            f"input_tensor has shape {list(x.dims)}; with token_index the card takes [1, heads, users, head size]"
        )
    shape = (*x.dims[:-2], round_up(rows, TILE_SIZE), size)

    def kernel(positions: slice, values: Array, cosines: Array, sines: Array) -> Array:
        cosines, sines = (each.reshape(each.shape[-2:])[positions] for each in (cosines, sines))
        result = np.zeros(shape, np.float32)
        np.add(values * cosines, _halves_turned(values) * sines, out=result[..., :rows, :])
        return result

    return kernel, _turned_spec(x, shape, memory_config, grid)


def _golden(x: Array, cos: Array, sin: Array, token_index: int | None) -> Any:
    positions = np.arange(x.shape[-2]) if token_index is None else token_index
    result = x.astype(np.float64) * cos[0, 0, positions] + _half_golden(x) * sin[0, 0, positions]
    return np.pad(result, [(0, 0)] * (x.ndim - 2) + [(0, -x.shape[-2] % TILE_SIZE), (0, 0)])


@register_operation("ttnn.experimental.rotary_embedding", golden=_golden, pure=True)
def rotary_embedding(
    input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    token_index: int | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`x * cos + rotate_half(x) * sin`, with a row of the tables for each token, or row `token_index` for all.

    As in TT-NN, the result's rows are rounded up to a multiple of 32; the new ones are zero. `compute_kernel_config` is
    a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    specs, grid = (input_tensor.spec, cos_cache.spec, sin_cache.spec), device_of([input_tensor]).chip.grid
    kernel, spec = _plan(*specs, token_index is not None, memory_config, grid)
    if cos_cache.dtype is not sin_cache.dtype:
        card_warning(
            f"cos_cache is {cos_cache.dtype.label} and sin_cache {sin_cache.dtype.label}; the card takes one dtype"
        )
    if token_index is not None and not 0 <= token_index < cos_cache.shape[-2]:
        raise OpError(f"token_index is {token_index}, and cos_cache has {cos_cache.shape[-2]} positions")
    positions = slice(input_tensor.shape[-2]) if token_index is None else slice(token_index, token_index + 1)
    return launch_op(partial(kernel, positions), [input_tensor, cos_cache, sin_cache], spec)


@cached_rule
def _plan_llama(
    x: TensorSpec,
    cos: TensorSpec,
    sin: TensorSpec,
    matrix: TensorSpec,
    first_user: int | None,
    config: MemoryConfig | None,
) -> tuple[Kernel, TensorSpec]:
    """When decoding, `first_user` is where the input's users start in the tables."""
    decoding = first_user is not None
    require_rank("the input", x, *(("1", "users", "heads") if decoding else ("batch", "heads", "tokens")), "head size")
    require_rank("cos_cache", cos, "1", *(("users", "one") if decoding else ("heads", "positions")), "head size")
    _, second, rows, size = x.dims
    _check_tables(cos, sin, size)
    if size % TILE_SIZE or len(matrix.dims) < 2 or matrix.dims[-1] != TILE_SIZE or matrix.dims[-2] < TILE_SIZE:
        raise OpError(
            f"trans_mat is {list(matrix.dims)} for a head size of {size}; it must be one tile, and the head whole tiles"
        )
    index: tuple[slice, slice, slice]
    if first_user is None:
        fits, index = cos.dims[1] in (1, second), np.s_[:, :, :rows]
    else:
        fits, index = (
            cos.dims[1] >= first_user + second and cos.dims[2] > 0,
            np.s_[:, first_user : first_user + second, :1],
        )
    if not fits:
        raise OpError(f"cos_cache has shape {list(cos.dims)}, which does not cover an input of {list(x.dims)}")
    for name, each in (("the input", x), ("cos_cache", cos), ("sin_cache", sin), ("trans_mat", matrix)):
        checks.require_dtype(name, each, [DataType.BFLOAT16])
        if decoding and each.memory_config.memory_layout is not TensorMemoryLayout.HEIGHT_SHARDED:
            card_limit(f"{name} is {each.memory_config.memory_layout.name}; to decode the card takes it HEIGHT_SHARDED")
        if not decoding:
            checks.require_layout(name, each, Layout.TILE)
    if not decoding:
        checks.require_interleaved("unless decoding, the input", x)

    def kernel(values: Array, cosines: Array, sines: Array, turn: Array) -> Array:
        if not decoding and cos.dims[2] < rows:  # tokens past the tables' end are padding, and give zeros
            padding = (0, 0), (0, 0), (0, rows - cos.dims[2]), (0, 0)
            cosines, sines = np.pad(cosines, padding), np.pad(sines, padding)
        turned = values.reshape(-1, TILE_SIZE) @ turn.reshape(-1, TILE_SIZE)[:TILE_SIZE]
        return np.asarray(values * cosines[index] + turned.reshape(values.shape) * sines[index])

    return kernel, placement.output_spec(x, config)


@warning_rule
def _check_llama(x: TensorSpec, output: TensorSpec, users: int | None, wide_sums: bool) -> Iterator[str]:
    """`users` is how many the tables have for this input, when decoding."""
    if x.dims[3] > (most := 128 if wide_sums else 256):
        yield f"the head size is {x.dims[3]}; {'with fp32_dest_acc_en ' * wide_sums}the card takes at most {most}"
    if users not in (None, x.dims[1]):
        yield f"cos_cache has {users} users for an input with {x.dims[1]}; the card takes as many"
    if (kind := x.memory_config.memory_layout) is not output.memory_config.memory_layout:
        yield f"memory_config is {output.memory_config.memory_layout.name}; the card takes the input's, {kind.name}"


def _llama_golden(x: Array, cos: Array, sin: Array, trans_mat: Array, is_decode_mode: bool = True) -> Any:
    whole = np.kron(np.eye(x.shape[3] // TILE_SIZE), trans_mat.reshape(-1, TILE_SIZE)[:TILE_SIZE])
    cos, sin = (np.pad(each, [(0, 0), (0, 0), (0, x.shape[2]), (0, 0)]) for each in (cos, sin))
    cos, sin = (each[:, : x.shape[1], : 1 if is_decode_mode else x.shape[2]].astype(np.float64) for each in (cos, sin))
    return x * cos + x @ whole * sin


@register_operation("ttnn.experimental.rotary_embedding_llama", golden=_llama_golden, pure=True)
def rotary_embedding_llama(
    input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    trans_mat: Tensor,
    *,
    is_decode_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`x * cos + (x @ trans_mat) * sin`, where the 32 × 32 `trans_mat` acts on each tile of a row.

    The input is [batch, heads, tokens, head size], with a row of the tables for each token. When decoding it is
    [1, users, heads, head size], with a row for each user. `compute_kernel_config` is a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    tables = cos_cache.spec, sin_cache.spec, trans_mat.spec
    kernel, spec = _plan_llama(input_tensor.spec, *tables, 0 if is_decode_mode else None, memory_config)
    wide_sums = compute_kernel_config is not None and bool(compute_kernel_config.fp32_dest_acc_en)
    _check_llama(input_tensor.spec, spec, cos_cache.spec.dims[1] if is_decode_mode else None, wide_sums)
    return launch_op(kernel, [input_tensor, cos_cache, sin_cache, trans_mat], spec)


def _fused_golden(q: Array, k: Array, cos: Array, sin: Array, trans_mat: Array) -> Any:
    users = q.shape[1]
    return _llama_golden(q, cos, sin, trans_mat), _llama_golden(k, cos[:, users:], sin[:, users:], trans_mat)


@register_operation("ttnn.experimental.rotary_embedding_llama_fused_qk", golden=_fused_golden, pure=True)
def rotary_embedding_llama_fused_qk(
    q_input_tensor: Tensor,
    k_input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    trans_mat: Tensor,
    *,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> tuple[Tensor, Tensor]:
    """`rotary_embedding_llama` of decoded queries and keys. The tables hold the queries' users, and then the keys'.

    `compute_kernel_config` is a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    tables = cos_cache.spec, sin_cache.spec, trans_mat.spec
    turn_q, q_spec = _plan_llama(q_input_tensor.spec, *tables, 0, None)
    turn_k, k_spec = _plan_llama(k_input_tensor.spec, *tables, q_spec.dims[1], None)
    inputs = [q_input_tensor, k_input_tensor, cos_cache, sin_cache, trans_mat]
    return launch_op(lambda q, k, *rest: (turn_q(q, *rest), turn_k(k, *rest)), inputs, (q_spec, k_spec))


def _hf_golden(x: Array, cos: Array, sin: Array) -> Any:
    return x.astype(np.float64) * cos[:, :, : x.shape[2]] + _half_golden(x) * sin[:, :, : x.shape[2]]


@register_operation("ttnn.experimental.rotary_embedding_hf", golden=_hf_golden, pure=True)
def rotary_embedding_hf(
    input_tensor: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    is_decode_mode: bool = False,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`x * cos + rotate_half(x) * sin` on [1, heads, tokens, size], or when decoding on [1, users, heads, size].

    The tables are [1, 1, positions, size], or [1, users, 1, size]. `compute_kernel_config` is a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    x, table = input_tensor.spec, cos_cache.spec
    require_rank("input_tensor", x, "batch", "heads", "tokens", "head size")
    require_rank("cos_cache", table, "1", *(("users", "1") if is_decode_mode else ("1", "positions")), "head size")
    checks.require_layout("input_tensor", x, Layout.TILE)
    _check_halves(x, TILE_SIZE)
    _check_tables(table, sin_cache.spec, x.dims[3])
    rows = x.dims[2]
    if table.dims[1] != x.dims[1] if is_decode_mode else table.dims[2] < rows:
        raise OpError(f"cos_cache has shape {list(table.dims)}, and needs a row for each token of {list(x.dims)}")
    if is_decode_mode and not x.memory_config.is_sharded():
        card_limit("input_tensor is interleaved; in decode mode the card takes it sharded")
    if is_decode_mode and not table.memory_config.is_sharded():
        card_warning("cos_cache is interleaved; in decode mode the card takes it sharded")
    return launch_op(
        lambda values, cos, sin: values * cos[:, :, :rows] + _halves_turned(values) * sin[:, :, :rows],
        [input_tensor, cos_cache, sin_cache],
        placement.output_spec(x, memory_config),
    )
