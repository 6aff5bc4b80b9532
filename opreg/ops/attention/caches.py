"""Caches of keys or values, [users, heads, tokens, head size]. A write touches only its own part."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.device import Arch, Patch
from opreg.errors import OpError
from opreg.ops.attention.operands import check_cache, index_below, row_bytes
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import engine_of, pack
from opreg.ops.rules.shards import WIDTH
from opreg.tensor import TILE_SIZE, Array, DataType, Held, Layout, Tensor, TensorSpec, round_up
from opreg.tensor.dtypes import FLOATS

FEWER_USERS = "They grow with the users, the head size and the cache's dtype."


def _check_write(cache: TensorSpec, new: TensorSpec, rows: str) -> None:
    """`rows` says what the input has a row for."""
    check_cache(cache)
    checks.require_rank("the input", new, "1", "heads", rows, "head size")
    (_, heads, _, size), config = new.dims, cache.memory_config
    if (heads, size) != cache.dims[1::2]:
        raise OpError(f"the input has {heads} heads of {size}, and the cache {cache.dims[1]} of {cache.dims[3]}")
    checks.require_layout("the input", new, Layout.TILE)
    for name, spec in ("the cache", cache), ("the input", new):
        if spec.dtype not in checks.MATH_FLOATS:
            card_warning(f"{name} has dtype {spec.dtype.label}; the card takes bfloat16, float32, bfloat8_b")
    if config.is_sharded() and not config.created_with_nd_shard_spec:
        card_warning(f"the cache is {config.memory_layout.name}; the card takes it interleaved or N-d sharded")
    if new.memory_config.memory_layout is WIDTH:
        card_warning("the input is WIDTH_SHARDED; the card takes shards that are as wide as a head")


def _tokens(cache: TensorSpec, start: int, stop: int) -> slice:
    """A run of tokens, less those that fall in the cache's padding."""
    return slice(min(start, cache.dims[2]), min(stop, cache.dims[2]))


def repacked(patch: Patch, cache: TensorSpec, config: DeviceComputeKernelConfig | None) -> Patch:
    """An update as the card writes it: the new rows pass through the registers, and the packer rounds them."""
    if cache.dtype not in FLOATS:
        return patch
    return Patch(patch.index, pack(engine_of(config).unpack(patch.values), cache.dtype))


@cached_rule
def fill_plan(cache: TensorSpec, new: TensorSpec) -> Plan:
    _check_write(cache, new, "tokens")
    checks.require_dtype("beside this cache, the input", new, [cache.dtype])

    def kernel(user: int, start: int, values: Held) -> Patch:
        tokens = _tokens(cache, start, start + new.dims[2])
        return Patch((user, slice(None), tokens), values[0, :, : tokens.stop - tokens.start])

    buffers = {"input": 0 if new.memory_config.is_sharded() else 2 * tile_bytes(new)}
    return Plan(cache, kernel, Run("move", "UpdateKVCacheOperation", buffers, config="fill"), packed=True)


def _fill(cache: Tensor, new: Tensor, user: int, start: int) -> Tensor:
    plan, start = fill_plan(cache.spec, new.spec), operator.index(start)
    if start % TILE_SIZE:
        card_warning(f"update_idx is {start}; the card takes a multiple of {TILE_SIZE}")
    (users, _, length, _), stop = cache.spec.dims, start + new.spec.dims[2]
    if not 0 <= start <= stop <= cache.padded_shape[2]:
        raise OpError(f"the input fills tokens {start} to {stop}, and the cache has {length}")
    return launch_plan(plan, [new], out=cache, args=[index_below("the batch index", user, users, "users"), start])


def _fill_golden(cache: Array, new: Array, user: int, update_idx: int = 0) -> Any:
    cache[user, :, update_idx:][:, : new.shape[2]] = new[0, :, : cache.shape[2] - update_idx]
    return cache


@register_operation("ttnn.fill_cache", golden=_fill_golden, pure=True, writes="cache_tensor")
def fill_cache(cache_tensor: Tensor, input_tensor: Tensor, batch_idx: int, *, update_idx: int = 0) -> Tensor:
    """Write [1, heads, tokens, head size] into the cache of user `batch_idx`, from token `update_idx` on."""
    return _fill(cache_tensor, input_tensor, batch_idx, update_idx)


@register_operation("ttnn.kv_cache.fill_cache_for_user_", golden=_fill_golden, pure=True, writes="cache")
def fill_cache_for_user_(cache: Tensor, input: Tensor, batch_index: int, *, update_idx: int = 0) -> Tensor:
    """`ttnn.fill_cache`, with other names for its arguments."""
    return _fill(cache, input, batch_index, update_idx)


def update_buffers(
    cache: TensorSpec, new: TensorSpec, users: int, at_once: int, config: DeviceComputeKernelConfig | None
) -> dict[str, int]:
    """To write one token, the card untilizes the tiles that hold it, and keeps them tilized again for every user."""
    rows = 2 * at_once * row_bytes(new, DataType.FLOAT32 if config and config.fp32_dest_acc_en else DataType.BFLOAT16)
    return {
        "cache": 2 * at_once * row_bytes(cache),
        "input": 0 if new.memory_config.is_sharded() else 2 * row_bytes(new),
        "untilized cache": rows,
        "untilized input": rows if new.layout is Layout.TILE else 0,
        "output": users * row_bytes(cache),
    }


@cached_rule
def update_plan(
    cache: TensorSpec, new: TensorSpec, offset: int, compute_kernel_config: DeviceComputeKernelConfig | None
) -> Plan:
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    _check_write(cache, new, "users")
    users = cache.dims[0]
    if not 0 <= offset < new.dims[2] or users > new.padded_shape[2]:
        raise OpError(f"the input has {new.dims[2]} users, and the cache needs {users} from batch_offset {offset} on")
    if offset and offset + users > TILE_SIZE:
        card_limit(f"batch_offset is {offset} and the cache has {users} users; the card takes a sum of at most 32")

    def kernel(token: int, values: Held) -> Patch:
        rows = values[0, :, offset : offset + users].swapaxes(0, 1)
        return Patch((slice(len(rows)), slice(None), token), rows)

    def card_kernel(runs: Sequence[Run], *operands: Any) -> Patch:
        return repacked(kernel(*operands), cache, compute_kernel_config)

    buffers = update_buffers(cache, new, new.padded_shape[2], min(users, 2), compute_kernel_config)
    run = Run("move", "UpdateKVCacheOperation", buffers, advice=FEWER_USERS)
    return Plan(cache, kernel, run, packed=True, card_kernel=card_kernel)


def _update(cache: Tensor, new: Tensor, token: int, offset: int, config: DeviceComputeKernelConfig | None) -> Tensor:
    plan = update_plan(cache.spec, new.spec, offset, config)
    token = index_below("the update index", token, cache.spec.dims[2], "tokens")
    return launch_plan(plan, [new], out=cache, args=[token])


def _update_golden(cache: Array, new: Array, token: int, batch_offset: int) -> Any:
    for user, row in zip(cache, range(batch_offset, new.shape[2]), strict=False):
        user[:, token] = new[0, :, row]
    return cache


@register_operation("ttnn.update_cache", golden=_update_golden, pure=True, writes="cache")
def update_cache(
    cache: Tensor,
    input: Tensor,
    update_idx: int,
    *,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Write one token for every user at `update_idx`, from [1, heads, users, head size].

    The cache's first user is the input's row `batch_offset`.
    `compute_kernel_config` matters only under card arithmetic.
    """
    return _update(cache, input, update_idx, batch_offset, compute_kernel_config)


@register_operation("ttnn.kv_cache.update_cache_for_token_", golden=_update_golden, pure=True, writes="cache")
def update_cache_for_token_(
    cache: Tensor,
    input: Tensor,
    update_index: int,
    batch_offset: int = 0,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """`ttnn.update_cache`, with other names for its arguments."""
    return _update(cache, input, update_index, batch_offset, compute_kernel_config)


@cached_rule
def zero_plan(cache: TensorSpec) -> Plan:
    check_cache(cache)
    if not cache.memory_config.created_with_nd_shard_spec:
        card_warning(f"the cache is {cache.memory_config.memory_layout.name}; the card takes it N-d sharded")

    def steps(card: Card) -> CardTensor:
        packet = 16384 if card.chip.arch is Arch.BLACKHOLE else 8192  # the most that a core sends at once
        return card.run(Run("move", "ZeroCacheRangeOperation", {"zeros": packet}), [], cache)

    return Plan(cache, lambda start, stop: Patch((slice(None), slice(None), _tokens(cache, start, stop)), 0), steps)


def _zero_golden(cache: Array, start_token: int, end_token: int) -> Any:
    for tile in range(0, end_token, TILE_SIZE):
        if tile + TILE_SIZE > start_token:
            cache[:, :, tile : tile + TILE_SIZE] = 0
    return cache


@register_operation("ttnn.kv_cache.zero_cache_range", golden=_zero_golden, pure=True, writes="cache")
def zero_cache_range(cache: Tensor, start_token: int, end_token: int) -> Tensor:
    """Zero the tokens from `start_token` up to `end_token`, widened to whole tiles."""
    plan = zero_plan(cache.spec)
    if not 0 <= start_token < end_token <= cache.padded_shape[2]:
        raise OpError(f"tokens {start_token} to {end_token} are not a run of the cache's {cache.shape[2]}")
    widened = start_token - start_token % TILE_SIZE, round_up(end_token, TILE_SIZE)
    return launch_plan(plan, [], out=cache, args=widened)
