"""Collectives fused with the steps around them in a transformer's decode pass, where each row is one user's token.

In each, the semaphore, the scratch tensors, the `use_` flags and the keywords about links are speed hints.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_warning, launch_plan
from opreg.device import Chip, MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.basic import all_reduce_plan
from opreg.ops.collectives.groups import Groups, Member, linked_groups, total
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import Topology, register_collective
from opreg.ops.rules import checks, placement
from opreg.ops.rules.cores import num_cores_to_corerangeset, num_cores_to_corerangeset_in_subcoregrids
from opreg.ops.rules.shapes import resized
from opreg.tensor import (
    TILE_SIZE,
    Array,
    DataType,
    Layout,
    MemoryConfig,
    PlacementReplicate,
    PlacementShard,
    ShardOrientation,
    Shards,
    ShardSpec,
    Tensor,
    TensorSpec,
    round_up,
)


def _require_dim(x: TensorSpec, dim: int, allowed: int) -> None:
    checks.require_rank("input_tensor", x, "N", "C", "H", "W")
    checks.require_values("input_tensor", x)
    if checks.axis(dim, 4) != allowed:
        raise OpError(f"dim must be {allowed}, got {dim}")


def _check_ring_size(groups: Groups) -> None:
    if groups.size not in (1, 2, 4):
        card_warning(f"the card runs this on groups of 2 or 4 devices, got {groups.size}")


@cached_rule
def llama_reduce_scatter_plan(x: TensorSpec, groups: Groups, dim: int, config: MemoryConfig | None, chip: Chip) -> Plan:
    _require_dim(x, dim, 3)
    _check_ring_size(groups)
    shards, (*outer, width) = checks.shard_spec("input_tensor", x), x.dims
    padded = round_up(width, TILE_SIZE * shards.num_cores()) if width % shards.width else width
    share = groups.share(padded, 3)
    if config is None:
        row_wise = shards.orientation is ShardOrientation.ROW_MAJOR
        cores = num_cores_to_corerangeset(share // TILE_SIZE, chip.grid, row_wise)
        config = x.memory_config.with_shard_spec(ShardSpec(cores, [outer[-1], TILE_SIZE], ShardOrientation.ROW_MAJOR))

    def exchange(arrays: list[Array]) -> list[Array]:
        return np.split(resized(total(arrays), (*outer, padded)), len(arrays), 3)

    spec = placement.output_spec(x, config, shape=[*outer, share])
    return Plan(spec, groups.per_group(exchange, PlacementShard(3)), "collective")


@register_collective("ttnn.experimental.llama_reduce_scatter", writes=())
def llama_reduce_scatter(
    input_tensor: Tensor,
    intermediate_packet_buffer: Tensor,
    dim: int,
    cross_device_semaphore: GlobalSemaphore,
    subdevice_id: SubDeviceId | None,
    cluster_axis: int,
    mesh_device: MeshDevice,
    *,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Linear,
    use_noc1_only: bool = False,
) -> Tensor:
    """`ttnn.reduce_scatter` of a sharded tensor along its width. By default each tile of the result has its own core.

    A width that ends within a shard is first padded with zeros, until every core has as many tiles.
    """
    x, groups = input_tensor, linked_groups(input_tensor, cluster_axis)
    return launch_plan(llama_reduce_scatter_plan(x.spec, groups, dim, memory_config, x.device().chip), [x])


def _head_size(spec: TensorSpec, heads: int, kv_heads: int) -> int:
    checks.require_rank("input_tensor", spec, "1", "1", "users", "width")
    checks.require_values("input_tensor", spec)
    if not 1 <= kv_heads <= heads or spec.dims[3] % (heads + 2 * kv_heads):
        raise OpError(
            f"input_tensor must have room for {heads} query heads and twice {kv_heads} more, "
            f"of which there are no more than queries; got shape {list(spec.dims)}"
        )
    return spec.dims[3] // (heads + 2 * kv_heads)


def _head_specs(
    like: TensorSpec, config: MemoryConfig | None, users: int, heads: Sequence[int], size: int, height: int
) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    """Queries, keys and values on successive cores of `config`, one user to a core in shards of `height` rows."""
    if config is None:
        raise OpError("a sharded memory config must say which cores the heads go on, got None")
    grid = checks.shard_spec("the heads' memory config", config).grid
    if grid.num_cores() < 3 * users:
        raise OpError(
            f"the heads of {users} users need {3 * users} cores, and their memory config has {grid.num_cores()}"
        )
    starts = grid.cores(True)[::users]
    cores = [num_cores_to_corerangeset_in_subcoregrids(start, users, grid, True) for start in starts[:3]]
    configs = [config.with_shard_spec(ShardSpec(each, [height, size], ShardOrientation.ROW_MAJOR)) for each in cores]
    queries, keys, values = (
        like.replace(shape=[1, users, count, size], memory_config=each)
        for count, each in zip(heads, configs, strict=True)
    )
    return queries, keys, values


def _split_heads(rows: Array, heads: int, kv_heads: int) -> list[Array]:
    by_head = rows.reshape(1, rows.shape[-2], heads + 2 * kv_heads, -1)
    return np.split(by_head, [heads, heads + kv_heads], 2)


@cached_rule
def scatter_heads_plan(
    x: TensorSpec, groups: Groups, dim: int, heads: int, kv_heads: int, config: MemoryConfig | None
) -> Plan[tuple[TensorSpec, TensorSpec, TensorSpec]]:
    _require_dim(x, dim, 3)
    _check_ring_size(groups)
    size, users = _head_size(x, heads, kv_heads), groups.share(x.dims[2], 2)
    specs = _head_specs(x, config, users, [heads] * 3, size, heads)

    def split(member: Member, rows: Shards) -> list[Array]:
        own = total(member.peers(rows))[:, :, member.place * users :][:, :, :users]
        return [resized(part, specs[0].dims) for part in _split_heads(own, heads, kv_heads)]

    return Plan(specs, groups.per_member(split, PlacementShard(1)), [Run("collective"), Run("move")])


@register_collective("ttnn.experimental.llama_rs_create_heads", writes=())
def llama_rs_create_heads(
    input_tensor: Tensor,
    intermediate_packet_buffer: Tensor,
    dim: int,
    cross_device_semaphore: GlobalSemaphore,
    subdevice_id: SubDeviceId | None,
    cluster_axis: int,
    mesh_device: MeshDevice,
    topology: Topology,
    *,
    num_heads: int,
    num_kv_heads: int,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    qkv_memory_config: MemoryConfig | None = None,
    use_noc1_only: bool = False,
    use_optimal_ccl_for_llama: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum a group's [1, 1, users, width], and give each device its users' queries, keys and values.

    As in TT-NN all three are [1, users, num_heads, head size]: the rows past `num_kv_heads` are zeros here. They go on
    the cores of `qkv_memory_config`, and `memory_config` is a speed hint.
    """
    checks.hint("use_optimal_ccl_for_llama", use_optimal_ccl_for_llama, bool)
    checks.hint("memory_config", memory_config, MemoryConfig)
    x, groups = input_tensor, linked_groups(input_tensor, cluster_axis)
    return launch_plan(scatter_heads_plan(x.spec, groups, dim, num_heads, num_kv_heads, qkv_memory_config), [x])


@cached_rule
def slice_heads_plan(
    x: TensorSpec, offset: TensorSpec, heads: int, kv_heads: int, slice_size: int | None, config: MemoryConfig | None
) -> Plan[tuple[TensorSpec, TensorSpec, TensorSpec]]:
    checks.require_values("batch_offset", offset)
    size, available = _head_size(x, heads, kv_heads), x.dims[2]
    users = slice_size or available

    def split(rows: Array, offset: Array) -> list[Array]:
        first = int(offset.flat[0])
        if not 0 <= first <= available - users:
            raise OpError(f"batch_offset is {first} and slice_size is {users}, and the input has {available} users")
        return _split_heads(rows[:, :, first : first + users], heads, kv_heads)

    specs = _head_specs(x, config, users, [heads, kv_heads, kv_heads], size, round_up(heads, TILE_SIZE))
    return Plan(specs, split, "move")


@register_collective("ttnn.experimental.all_reduce_create_qkv_heads", writes=())
def all_reduce_create_qkv_heads(
    input_tensor: Tensor,
    buffer_tensor: Tensor,
    batch_offset: Tensor,
    cluster_axis: int,
    mesh_device: MeshDevice,
    multi_device_global_semaphore: GlobalSemaphore,
    num_heads: int,
    *,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Linear,
    num_links: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    num_kv_heads: int | None = None,
    slice_size: int | None = None,
    final_memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    use_noc1_only: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A group's sum of [1, 1, users, width], and the queries, keys and values of `slice_size` users of it.

    Each device's `batch_offset` is its first user. The heads go on the cores of `final_memory_config`.
    """
    summing = all_reduce_plan(
        input_tensor.spec, linked_groups(input_tensor, cluster_axis, alone=True), memory_config, dtype
    )
    kv_heads = num_kv_heads or num_heads
    slicing = slice_heads_plan(summing.specs, batch_offset.spec, num_heads, kv_heads, slice_size, final_memory_config)
    whole = launch_plan(summing, [input_tensor])
    query, key, value = launch_plan(slicing, [whole, batch_offset])
    return whole, query, key, value


@cached_rule
def gather_concat_plan(x: TensorSpec, groups: Groups, dim: int, num_heads: int, memory_config: MemoryConfig) -> Plan:
    _require_dim(x, dim, 1)
    steps, own, heads, size = x.dims
    users, shape = own * groups.size, (1, 1, TILE_SIZE, num_heads * size)
    if steps != 1 or users > TILE_SIZE or not 0 < num_heads <= heads:
        raise OpError(
            f"input_tensor must be [1, users, heads, head size], with {num_heads} heads or more and at most "
            f"{TILE_SIZE} users in a group; got shape {list(x.dims)} on each of {groups.size} devices"
        )

    def exchange(arrays: list[Array]) -> list[Array]:
        return [resized(np.concatenate(arrays, 1)[0, :, :num_heads].reshape(users, -1), shape)] * len(arrays)

    spec = placement.output_spec(x, memory_config, shape=shape, layout=Layout.TILE)
    return Plan(spec, groups.per_group(exchange, PlacementReplicate()), [Run("collective"), Run("move")])


@register_collective("ttnn.experimental.all_gather_concat", writes=())
def all_gather_concat(
    input_tensor: Tensor,
    buffer_tensor: Tensor,
    dim: int,
    cluster_axis: int,
    mesh_device: MeshDevice,
    multi_device_global_semaphore: GlobalSemaphore,
    num_heads: int,
    memory_config: MemoryConfig,
    *,
    use_noc1_only: bool = False,
    num_links: int | None = 1,
    topology: Topology | None = Topology.Linear,
    subdevice_id: SubDeviceId | None = None,
) -> Tensor:
    """Gather a group's [1, users, heads, head size], and join each user's first `num_heads` into a row of tiles.

    The result is [1, 1, 32, width], and its rows past the last user are zero.
    """
    x, groups = input_tensor, linked_groups(input_tensor, cluster_axis, alone=True)
    return launch_plan(gather_concat_plan(x.spec, groups, dim, num_heads, memory_config), [x])
