"""Caches of keys or values, [users, heads, tokens, head size]. A write touches only its own part."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from opreg.api import cached_rule, card_limit, card_warning, device_of, launch_op, register_operation
from opreg.device import Patch
from opreg.errors import OpError
from opreg.ops.attention.heads import lengthened
from opreg.ops.attention.rules import warning_rule
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import MATH_FLOATS, require_rank, require_values
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import num_cores_to_corerangeset
from opreg.tensor import (
    L1_HEIGHT_SHARDED_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)


def check_cache(cache: TensorSpec, new: TensorSpec, *axes: str) -> None:
    """What every write asks of a cache, and of an input whose dimensions are `axes`."""
    require_rank("the cache", cache, "users or blocks", "heads", "tokens", "head size")
    require_rank("the input", new, *axes)
    checks.require_layout("the cache", cache, Layout.TILE)


def _check_heads(cache: TensorSpec, new: TensorSpec, rows: str) -> None:
    check_cache(cache, new, "1", "heads", rows, "head size")
    if new.dims[1::2] != cache.dims[1::2]:
        raise OpError(
            f"the input has {new.dims[1]} heads of {new.dims[3]}, and the cache {cache.dims[1]} of {cache.dims[3]}"
        )
    checks.require_layout("the input", new, Layout.TILE)


@warning_rule
def _check_write(cache: TensorSpec, new: TensorSpec) -> Iterator[str]:
    for name, spec in ("the cache", cache), ("the input", new):
        if spec.dtype not in MATH_FLOATS:
            yield f"{name} has dtype {spec.dtype.label}; the card takes bfloat16, float32, bfloat8_b"
    if cache.memory_config.is_sharded() and not cache.memory_config.created_with_nd_shard_spec:
        yield f"the cache is {cache.memory_config.memory_layout.name}; the card takes it interleaved or N-d sharded"
    if new.memory_config.memory_layout is TensorMemoryLayout.WIDTH_SHARDED:
        yield "the input is WIDTH_SHARDED; the card takes shards that are as wide as a head"


def index_below(name: str, index: int, limit: int, what: str) -> int:
    index = operator.index(index)
    if not 0 <= index < limit:
        raise OpError(f"{name} is {index}, and the cache has {limit} {what}")
    return index


@cached_rule
def _check_fill(cache: TensorSpec, new: TensorSpec) -> None:
    _check_heads(cache, new, "tokens")
    checks.require_dtype("beside this cache, the input", new, [cache.dtype])


def _fill(cache: Tensor, new: Tensor, user: int, start: int = 0) -> Tensor:
    _check_fill(cache.spec, new.spec)
    _check_write(cache.spec, new.spec)
    if start % TILE_SIZE:
        card_warning(f"update_idx is {start}; the card takes a multiple of {TILE_SIZE}")
    (users, _, length, _), stop = cache.spec.dims, start + new.spec.dims[2]
    if not 0 <= start <= stop <= cache.padded_shape[2]:
        raise OpError(f"the input fills tokens {start} to {stop}, and the cache has {length}")
    index = index_below("the batch index", user, users, "users"), slice(None), slice(start, stop)
    return launch_op(lambda values: Patch(index, values[0, :, : max(length - start, 0)]), [new], cache.spec, out=cache)


def _fill_golden(cache: Array, new: Array, user: int, update_idx: int = 0) -> Any:
    cache[user, :, update_idx:][:, : new.shape[2]] = new[0, :, : cache.shape[2] - update_idx]
    return cache


@register_operation("ttnn.fill_cache", golden=_fill_golden)
def fill_cache(cache_tensor: Tensor, input_tensor: Tensor, batch_idx: int, *, update_idx: int = 0) -> Tensor:
    """Write [1, heads, tokens, head size] into the cache of user `batch_idx`, from token `update_idx` on."""
    return _fill(cache_tensor, input_tensor, batch_idx, update_idx)


@register_operation("ttnn.kv_cache.fill_cache_for_user_", golden=_fill_golden)
def fill_cache_for_user_(cache: Tensor, input: Tensor, batch_index: int, *, update_idx: int = 0) -> Tensor:
    """`ttnn.fill_cache`, with other names for its arguments."""
    return _fill(cache, input, batch_index, update_idx)


@cached_rule
def _users_updated(cache: TensorSpec, new: TensorSpec, offset: int) -> int:
    _check_heads(cache, new, "users")
    users = cache.dims[0]
    if not 0 <= offset < new.dims[2] or users > new.padded_shape[2]:
        raise OpError(f"the input has {new.dims[2]} users, and the cache needs {users} from batch_offset {offset} on")
    if offset and offset + users > TILE_SIZE:
        card_limit(f"batch_offset is {offset} and the cache has {users} users; the card takes a sum of at most 32")
    return min(users, new.dims[2] - offset)


def _update(cache: Tensor, new: Tensor, token: int, offset: int, compute_kernel_config: object) -> Tensor:
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    users = _users_updated(cache.spec, new.spec, offset)
    _check_write(cache.spec, new.spec)
    index = slice(users), slice(None), index_below("the update index", token, cache.spec.dims[2], "tokens")

    def kernel(values: Array) -> Patch:
        return Patch(index, values[0, :, offset : offset + users].swapaxes(0, 1))

    return launch_op(kernel, [new], cache.spec, out=cache)


def _update_golden(cache: Array, new: Array, token: int, batch_offset: int) -> Any:
    for user, row in zip(cache, range(batch_offset, new.shape[2]), strict=False):
        user[:, token] = new[0, :, row]
    return cache


@register_operation("ttnn.update_cache", golden=_update_golden)
def update_cache(
    cache: Tensor,
    input: Tensor,
    update_idx: int,
    *,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Write one token for every user at `update_idx`, from [1, heads, users, head size].

    The cache's first user is the input's row `batch_offset`. `compute_kernel_config` is a speed hint.
    """
    return _update(cache, input, update_idx, batch_offset, compute_kernel_config)


@register_operation("ttnn.kv_cache.update_cache_for_token_", golden=_update_golden)
def update_cache_for_token_(
    cache: Tensor,
    input: Tensor,
    update_index: int,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`ttnn.update_cache`, with other names for its arguments."""
    return _update(cache, input, update_index, batch_offset, compute_kernel_config)


def _zero_golden(cache: Array, start_token: int, end_token: int) -> Any:
    for tile in range(0, end_token, TILE_SIZE):
        if tile + TILE_SIZE > start_token:
            cache[:, :, tile : tile + TILE_SIZE] = 0
    return cache


@register_operation("ttnn.kv_cache.zero_cache_range", golden=_zero_golden)
def zero_cache_range(cache: Tensor, start_token: int, end_token: int) -> Tensor:
    """Zero the tokens from `start_token` up to `end_token`, widened to whole tiles."""
    require_rank("cache", cache.spec, "users", "heads", "tokens", "head size")
    checks.require_layout("cache", cache.spec, Layout.TILE)
    if not 0 <= start_token < end_token <= cache.padded_shape[2]:
        raise OpError(
            f"the range is {start_token} to {end_token}, and must hold some of the cache's {cache.shape[2]} tokens"
        )
    index = slice(None), slice(None), slice(start_token - start_token % TILE_SIZE, round_up(end_token, TILE_SIZE))
    return launch_op(lambda: Patch(index, 0), [], cache.spec, out=cache)


@register_operation(
    "ttnn.experimental.nlp_kv_cache_load_slice",
    golden=lambda input_tensor, seq_len_start, seq_len_end: lengthened(input_tensor).take(
        range(seq_len_start, seq_len_end), 2
    ),
    pure=True,
)
def nlp_kv_cache_load_slice(
    input_tensor: Tensor,
    *,
    seq_len_start: int,
    seq_len_end: int,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """A run of a cache's tokens, in L1 with each head of each user on its own core. `memory_config` is a speed hint."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    grid, cache = device_of([input_tensor]).chip.grid, input_tensor.spec
    require_rank("input_tensor", cache, "users", "heads", "tokens", "head size")
    checks.require_layout("input_tensor", cache, Layout.TILE)
    users, heads, length, size = cache.dims
    require_values("input_tensor", cache)
    if not 0 <= seq_len_start < seq_len_end <= round_up(length, TILE_SIZE):
        raise OpError(f"tokens {seq_len_start} to {seq_len_end} are not a run of the cache's {length}")
    if seq_len_start % TILE_SIZE or seq_len_end % TILE_SIZE:
        card_limit(f"the tokens are {seq_len_start} to {seq_len_end}; the card takes multiples of {TILE_SIZE}")
    spec = cache.replace(shape=(users, heads, seq_len_end - seq_len_start, size), memory_config=L1_MEMORY_CONFIG)
    config = L1_HEIGHT_SHARDED_MEMORY_CONFIG
    shards = placement.even_shards(spec, config.memory_layout, num_cores_to_corerangeset(users * heads, grid, True))
    return launch_op(
        lambda values: lengthened(values[:, :, seq_len_start:seq_len_end], spec.dims[2]).copy(),
        [input_tensor],
        spec.replace(memory_config=config.with_shard_spec(shards)),
        out=output_tensor,
        rounded=True,
    )
