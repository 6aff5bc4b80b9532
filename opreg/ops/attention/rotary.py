"""Rotary position embeddings: `x * cos + turned(x) * sin`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg import tuned
from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
)
from opreg.device import Chip, Kernel
from opreg.errors import OpError
from opreg.ops.attention import rotary_programs as programs
from opreg.ops.attention.heads import lengthened
from opreg.ops.attention.operands import HEADS, TOKEN, index_below
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import require_rank
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import largest_divisor, num_cores_to_corerangeset
from opreg.ops.rules.engine import Engine, engine_of, pack
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import HEIGHT
from opreg.tensor import TILE_SIZE, Array, DataType, Dims, Held, Layout, MemoryConfig, Tensor, TensorSpec, round_up
from opreg.tensor.packed import dense, room, rows_of

__all__ = [
    "rotary_embedding",
    "rotary_embedding_hf",
    "rotary_embedding_llama",
    "rotary_embedding_llama_fused_qk",
    "rotate_half",
]

Tables = tuple[TensorSpec, TensorSpec, TensorSpec]  # cos_cache, sin_cache and trans_mat
_HALVES = np.empty(0, np.float32)  # in place of a trans_mat


def _halves_turned(values: Array) -> Array:
    half = values.shape[-1] // 2
    return np.concatenate([-values[..., half:], values[..., :half]], -1)


class _Rotation(NamedTuple):
    kernel: Kernel
    card_kernel: Kernel

    def from_row(self, first: int) -> _Rotation:
        return _Rotation(
            functools.partial(self.kernel, first), lambda runs, *arrays: self.card_kernel(runs, first, *arrays)
        )

    def plan(self, output: TensorSpec, steps: Run | Callable[..., CardTensor]) -> Plan:
        return Plan(output, self.kernel, steps, rounded=True, packed=True, card_kernel=self.card_kernel)


def _rotation(
    x: TensorSpec,
    terms: tuple[DataType, DataType],
    engine: Engine,
    dims: Dims,
    per_head: int,
    per_row: int,
    covered: int,
) -> _Rotation:
    """Kernels of `(first, x, cos, sin, turn)`, for a result of `dims`. `tuned.rotary` describes the last arguments.

    `terms` are the dtypes in which the card keeps the two products.
    """
    dtype, (heads, rows, size) = x.dtype, (1, *x.dims)[-3:]

    def rotate(first: int, values: Held, cos: Held, sin: Held, turn: Held = _HALVES) -> Held:
        values, cos, sin, turn = map(dense, (values, cos, sin, turn))
        out = room(dims, dtype, None, np.empty if dims == x.dims else np.zeros)
        if x.volume:
            places = tuned.rotary.Places(heads, rows, per_head, per_row, covered, dims[-2])
            sources = rows_of(values), rows_of(cos), rows_of(sin), rows_of(turn)
            target, team = rows_of(out, None, dtype is DataType.BFLOAT16), tuned.threads.team_for(2 * x.volume)
            tuned.rotary.rotate(*sources, target, places, first, 0, x.volume // size, team)
        return out

    def on_card(runs: Sequence[Run], first: int, values: Held, cos: Held, sin: Held, turn: Held = _HALVES) -> Array:
        values = np.asarray(values)
        places = first + np.arange(heads)[:, None] * per_head + np.arange(min(rows, covered)) * per_row
        cos, sin = (
            resized(each.reshape(-1, size)[places], (heads, rows, size)) for each in map(np.asarray, (cos, sin))
        )
        if turn.size:
            turned = engine.product(values.reshape(-1, TILE_SIZE), np.asarray(turn).reshape(-1, TILE_SIZE)[:TILE_SIZE])
        else:
            turned = _halves_turned(values)
        pairs = zip((values, pack(turned, dtype)), (cos, sin), terms, strict=True)
        products = (pack(engine.multiply(each.reshape(-1, *table.shape), table), kept) for each, table, kept in pairs)
        return resized(pack(engine.add(*products), dtype).reshape(x.dims), dims)

    return _Rotation(rotate, on_card)


def _check_halves(spec: TensorSpec, takes_one_tile: bool = True) -> None:
    if len(spec.dims) < 2 or spec.dims[-1] % 2:
        raise OpError(f"the input has shape {list(spec.dims)}, and must be [..., tokens, an even head size]")
    if spec.dims[-1] % (2 * TILE_SIZE) and not (takes_one_tile and spec.dims[-1] == TILE_SIZE):
        card_limit(f"the head size is {spec.dims[-1]}; the card takes halves that are whole tiles")


def _check_tables(cos: TensorSpec, sin: TensorSpec, size: int) -> None:
    if cos.dims != sin.dims or cos.dims[-1:] != (size,):
        raise OpError(f"cos_cache is {list(cos.dims)} and sin_cache {list(sin.dims)}; both need one shape, {size} wide")


@cached_rule
def rotate_half_plan(x: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    _check_halves(x, takes_one_tile=False)
    if x.memory_config.is_sharded():
        card_warning(f"input is {x.memory_config.memory_layout.name}; the card takes it interleaved")
    output = placement.output_spec(x, memory_config, layout=Layout.TILE)
    return Plan(output, _halves_turned, programs.after_tilizing(programs.swap_halves(x), output))


def _half_golden(input: Array) -> Any:
    return np.roll(input, input.shape[-1] // 2, -1) * np.repeat([-1, 1], input.shape[-1] // 2)


@register_operation("ttnn.experimental.rotate_half", golden=_half_golden, pure=True, writes=())
def rotate_half(input: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The second half of each row negated, and then the first half."""
    return launch_plan(rotate_half_plan(input.spec, memory_config), [input])


def _turned_spec(x: TensorSpec, shape: Dims, config: MemoryConfig | None, chip: Chip) -> TensorSpec:
    """A sharded result has the input's shards, or else as many equal ones as there can be, whatever the shard spec."""
    checks.hint("memory_config", config, MemoryConfig)
    if config is not None and config.memory_layout is HEIGHT and x.volume:
        shards, grid = x.memory_config.shard_spec, chip.grid
        if shards is None or x.memory_config.memory_layout is not HEIGHT or x.layout is not Layout.TILE:
            tiled = x.replace(shape=shape, layout=Layout.TILE, memory_config=MemoryConfig())
            count = largest_divisor(tiled.volume // shape[-1] // TILE_SIZE, grid.x * grid.y)
            shards = placement.even_shards(tiled, HEIGHT, num_cores_to_corerangeset(count, grid, True))
        config = MemoryConfig(HEIGHT, config.buffer_type, shards)
    return placement.output_spec(x, config, shape=shape, layout=Layout.TILE)


@cached_rule
def rotary_plan(
    x: TensorSpec, cos: TensorSpec, sin: TensorSpec, decoding: bool, memory_config: MemoryConfig | None, chip: Chip
) -> Plan:
    _check_halves(x)
    rows, size = x.dims[-2:]
    _check_tables(cos, sin, size)
    if len(cos.dims) < 2 or cos.volume != cos.dims[-2] * size or (not decoding and cos.dims[-2] < rows):
        raise OpError(f"cos_cache has shape {list(cos.dims)}, and must be [1, 1, a row for each token, {size}]")
    checks.require_rank_4("cos_cache", cos)
    if decoding and x.padded_shape[0] != 1:
        card_limit(f"input_tensor is {list(x.dims)}; with token_index the card takes [1, heads, users, head size]")
    if cos.dtype is not sin.dtype:
        card_warning(f"cos_cache is {cos.dtype.label} and sin_cache {sin.dtype.label}; the card takes one dtype")
    shape = (*x.dims[:-2], round_up(rows, TILE_SIZE), size)

    terms = (x.dtype, x.dtype) if size == TILE_SIZE else (cos.dtype, sin.dtype)
    rotation = _rotation(x, terms, Engine(), shape, 0, 0 if decoding else 1, rows)  # the card ignores a compute config
    output = _turned_spec(x, shape, memory_config, chip)
    run = programs.turn_halves("RotaryEmbeddingDeviceOperation", x, cos, sin, output, decoding)
    return rotation.plan(output, programs.after_tilizing(run, output))


def _golden(x: Array, cos: Array, sin: Array, token_index: int | None) -> Any:
    positions = np.arange(x.shape[-2]) if token_index is None else token_index
    return lengthened(x.astype(np.float64) * cos[0, 0, positions] + _half_golden(x) * sin[0, 0, positions])


@register_operation("ttnn.experimental.rotary_embedding", golden=_golden, pure=True, writes=())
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

    As in TT-NN, the result's rows are rounded up to a multiple of 32; the new ones are zero. `compute_kernel_config`
    is a speed hint.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    specs, chip = (input_tensor.spec, cos_cache.spec, sin_cache.spec), device_of([input_tensor]).chip
    plan = rotary_plan(*specs, token_index is not None, memory_config, chip)
    if token_index is not None:
        token_index = index_below("token_index", token_index, cos_cache.spec.dims[-2], "positions")
    return launch_plan(plan, [input_tensor, cos_cache, sin_cache], args=[token_index or 0])


def _llama_rotation(x: TensorSpec, tables: Tables, first_user: int | None, engine: Engine) -> _Rotation:
    """Check the operands. When decoding, `first_user` is where the input's users start in the tables."""
    (cos, sin, turn), decoding = tables, first_user is not None
    require_rank("the input", x, *(TOKEN if decoding else HEADS))
    require_rank("cos_cache", cos, "1", *(("users", "one") if decoding else ("heads", "positions")), "head size")
    _, count, rows, size = x.dims  # a count of heads, or of users when decoding
    _check_tables(cos, sin, size)
    if size % TILE_SIZE or not turn.volume or turn.dims[-1:] != (TILE_SIZE,) or (0, *turn.dims)[-2] < TILE_SIZE:
        raise OpError(f"trans_mat is {list(turn.dims)} and must be a tile; the head size, {size}, must be whole tiles")
    if not (cos.dims[1] >= (first_user or 0) + count and cos.dims[2] if decoding else cos.dims[1] in (1, count)):
        raise OpError(f"cos_cache has shape {list(cos.dims)}, which does not cover an input of {list(x.dims)}")
    for name, each in ("the input", x), ("cos_cache", cos), ("sin_cache", sin), ("trans_mat", turn):
        checks.require_dtype(name, each, [DataType.BFLOAT16])
        if not decoding:
            checks.require_layout(name, each, Layout.TILE)
        elif each.memory_config.memory_layout is not HEIGHT:
            card_limit(f"{name} is {each.memory_config.memory_layout.name}; to decode the card takes it HEIGHT_SHARDED")
    if not decoding:
        checks.require_interleaved("unless decoding, the input", x)
    length = cos.dims[2]  # tokens past the tables' end are padding, and give zeros
    steps = (length, 0, rows) if decoding else (length if cos.dims[1] > 1 else 0, 1, length)
    return _rotation(x, (x.dtype, x.dtype), engine, x.dims, *steps).from_row((first_user or 0) * length)


@cached_rule
def llama_plan(x: TensorSpec, tables: Tables, decoding: bool, config: MemoryConfig | None, engine: Engine) -> Plan:
    rotation, output = _llama_rotation(x, tables, 0 if decoding else None, engine), placement.output_spec(x, config)
    if x.dims[3] > (most := 128 if engine.fp32_dest_acc_en else 256):
        condition = "with fp32_dest_acc_en " if engine.fp32_dest_acc_en else ""
        card_warning(f"the head size is {x.dims[3]}; {condition}the card takes at most {most}")
    if decoding and (users := tables[0].dims[1]) != x.dims[1]:
        card_warning(f"cos_cache has {users} users for an input with {x.dims[1]}; the card takes as many")
    if (kind := x.memory_config.memory_layout) is not (asked := output.memory_config.memory_layout):
        card_warning(f"memory_config is {asked.name}; the card takes the input's, {kind.name}")
    cos, _, turn = tables
    if decoding:
        return rotation.plan(output, programs.turn_pairs_in_shards("RotaryEmbeddingLlamaDeviceOperation", x))
    if (shards := cos.memory_config.shard_spec) and (shards.height, cos.dims[1]) != (TILE_SIZE, 1):
        found = f"a shard of cos_cache has {shards.height} rows, and it has {cos.dims[1]} heads"
        card_warning(f"{found}; unless decoding, the card takes shards of {TILE_SIZE} rows and one head")

    def steps(card: Card, *inputs: CardTensor) -> CardTensor:
        return card.run(programs.turn_pairs(card, x, cos, turn), inputs, output)

    return rotation.plan(output, steps)


def _llama_golden(x: Array, cos: Array, sin: Array, trans_mat: Array, is_decode_mode: bool = True) -> Any:
    whole = np.kron(np.eye(x.shape[3] // TILE_SIZE), trans_mat.reshape(-1, TILE_SIZE)[:TILE_SIZE])
    cos, sin = (np.pad(each, [(0, 0), (0, 0), (0, x.shape[2]), (0, 0)]) for each in (cos, sin))
    cos, sin = (each[:, : x.shape[1], : 1 if is_decode_mode else x.shape[2]].astype(np.float64) for each in (cos, sin))
    return x * cos + x @ whole * sin


@register_operation("ttnn.experimental.rotary_embedding_llama", golden=_llama_golden, pure=True, writes=())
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
    [1, users, heads, head size], with a row for each user. `compute_kernel_config` matters only under card arithmetic.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    tables = cos_cache.spec, sin_cache.spec, trans_mat.spec
    plan = llama_plan(input_tensor.spec, tables, is_decode_mode, memory_config, engine_of(compute_kernel_config))
    return launch_plan(plan, [input_tensor, cos_cache, sin_cache, trans_mat])


@cached_rule
def fused_llama_plan(
    q: TensorSpec, k: TensorSpec, tables: Tables, engine: Engine
) -> Plan[tuple[TensorSpec, TensorSpec]]:
    turn_q, turn_k = _llama_rotation(q, tables, 0, engine), _llama_rotation(k, tables, q.dims[1], engine)
    specs = placement.output_spec(q), placement.output_spec(k)
    run = programs.turn_pairs_in_shards("RotaryEmbeddingLlamaFusedQKDeviceOperation", q)

    def kernel(q: Held, k: Held, *tables: Held) -> tuple[Held, Held]:
        return turn_q.kernel(q, *tables), turn_k.kernel(k, *tables)

    def card_kernel(runs: Sequence[Run], q: Held, k: Held, *tables: Held) -> tuple[Held, Held]:
        return turn_q.card_kernel(runs, q, *tables), turn_k.card_kernel(runs, k, *tables)

    return Plan(specs, kernel, run, rounded=True, packed=True, card_kernel=card_kernel)


def _fused_golden(q: Array, k: Array, cos: Array, sin: Array, trans_mat: Array) -> Any:
    users = q.shape[1]
    return _llama_golden(q, cos, sin, trans_mat), _llama_golden(k, cos[:, users:], sin[:, users:], trans_mat)


@register_operation("ttnn.experimental.rotary_embedding_llama_fused_qk", golden=_fused_golden, pure=True, writes=())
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

    `compute_kernel_config` matters only under card arithmetic.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    tables = cos_cache.spec, sin_cache.spec, trans_mat.spec
    plan = fused_llama_plan(q_input_tensor.spec, k_input_tensor.spec, tables, engine_of(compute_kernel_config))
    return launch_plan(plan, [q_input_tensor, k_input_tensor, cos_cache, sin_cache, trans_mat])


@cached_rule
def hf_plan(
    x: TensorSpec, cos: TensorSpec, sin: TensorSpec, decoding: bool, config: MemoryConfig | None, engine: Engine
) -> Plan:
    require_rank("input_tensor", x, *HEADS)
    require_rank("cos_cache", cos, "1", *(("users", "1") if decoding else ("1", "positions")), "head size")
    checks.require_layout("input_tensor", x, Layout.TILE)
    _, users, rows, size = x.dims
    _check_halves(x)
    _check_tables(cos, sin, size)
    if cos.dims[1] != users if decoding else cos.dims[2] < rows:
        raise OpError(f"cos_cache has shape {list(cos.dims)}, and needs a row for each token of {list(x.dims)}")
    if decoding and not x.memory_config.is_sharded():
        card_limit("input_tensor is interleaved; in decode mode the card takes it sharded")
    if decoding and not cos.memory_config.is_sharded():
        card_warning("cos_cache is interleaved; in decode mode the card takes it sharded")
    if size == TILE_SIZE:
        card_warning(f"the head size is {size}; the card takes halves that are whole tiles")
    name, output = "RotaryEmbeddingHfDeviceOperation", placement.output_spec(x, config)
    run = (
        programs.turn_halves_in_shards(name, x, cos, sin)
        if decoding
        else programs.turn_halves(name, x, cos, sin, output)
    )
    steps = cos.dims[2] if cos.dims[1] > 1 else 0, 1 if cos.dims[2] > 1 else 0, rows
    return _rotation(x, (cos.dtype, sin.dtype), engine, x.dims, *steps).from_row(0).plan(output, run)


def _hf_golden(x: Array, cos: Array, sin: Array) -> Any:
    return x.astype(np.float64) * cos[:, :, : x.shape[2]] + _half_golden(x) * sin[:, :, : x.shape[2]]


@register_operation("ttnn.experimental.rotary_embedding_hf", golden=_hf_golden, pure=True, writes=())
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

    The tables are [1, 1, positions, size], or [1, users, 1, size]. `compute_kernel_config` matters only under card
    arithmetic.
    """
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    specs = input_tensor.spec, cos_cache.spec, sin_cache.spec
    plan = hf_plan(*specs, is_decode_mode, memory_config, engine_of(compute_kernel_config))
    return launch_plan(plan, [input_tensor, cos_cache, sin_cache])
