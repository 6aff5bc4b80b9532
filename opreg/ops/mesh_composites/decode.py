"""Collectives fused with the steps around them in a transformer's decode pass, where each row is one user's token.

In each, the semaphore, the scratch tensors, the `use_` flags and the keywords about links are speed hints.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opreg.api import launch_op, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import OpError
from opreg.ops.collectives.basic import summed
from opreg.ops.collectives.groups import Member, decode_groups, result_spec, total
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.fabric import (
    Topology,
    check_flags,
)
from opreg.ops.rules import checks, placement
from opreg.ops.rules.cores import num_cores_to_corerangeset, num_cores_to_corerangeset_in_subcoregrids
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


def _require_dim(dim: int, allowed: int) -> None:
    if checks.axis(dim, 4) != allowed:
        raise OpError(f"dim must be {allowed}, got {dim}")


@register_operation("ttnn.experimental.llama_reduce_scatter", pure=True)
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
    check_flags(use_noc1_only=use_noc1_only)
    groups = decode_groups(
        input_tensor, cluster_axis, mesh_device, cross_device_semaphore, subdevice_id, topology, num_links,
        intermediate_packet_buffer=intermediate_packet_buffer,
    )  # fmt: skip
    _require_dim(dim, 3)
    like = input_tensor.spec
    shards, (*outer, width) = checks.shard_spec("input_tensor", like), like.dims
    padded = round_up(width, TILE_SIZE * shards.num_cores()) if width % shards.width else width
    share = groups.share(padded, 3)
    if memory_config is None:
        row_wise = shards.orientation is ShardOrientation.ROW_MAJOR
        cores = num_cores_to_corerangeset(share // TILE_SIZE, mesh_device.chip.grid, row_wise)
        memory_config = like.memory_config.with_shard_spec(
            ShardSpec(cores, [outer[-1], TILE_SIZE], ShardOrientation.ROW_MAJOR)
        )

    def exchange(arrays: list[Array]) -> list[Array]:
        return np.split(np.pad(total(arrays), [(0, 0)] * 3 + [(0, padded - width)]), len(arrays), 3)

    return groups.launch(exchange, result_spec(like, memory_config, [*outer, share]), PlacementShard(3))


def _head_size(spec: TensorSpec, heads: int, kv_heads: int) -> int:
    if spec.dims[:2] != (1, 1) or not 1 <= kv_heads <= heads or spec.dims[3] % (heads + 2 * kv_heads):
        raise OpError(
            f"input_tensor must be [1, 1, users, width] with room for {heads} query heads and twice {kv_heads} more, "
            f"of which there are no more than queries; got shape {list(spec.dims)}"
        )
    return spec.dims[3] // (heads + 2 * kv_heads)


def _head_specs(
    like: TensorSpec, config: MemoryConfig | None, users: int, heads: Sequence[int], size: int, height: int
) -> list[TensorSpec]:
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
    shards = [ShardSpec(each, [height, size], ShardOrientation.ROW_MAJOR) for each in cores]
    return [
        like.replace(shape=[1, users, count, size], memory_config=config.with_shard_spec(each))
        for count, each in zip(heads, shards, strict=True)
    ]


def _split_heads(rows: Array, heads: int, kv_heads: int) -> list[Array]:
    by_head = rows.reshape(1, rows.shape[-2], heads + 2 * kv_heads, -1)
    return np.split(by_head, [heads, heads + kv_heads], 2)


@register_operation("ttnn.experimental.llama_rs_create_heads", pure=True)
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
    check_flags(use_noc1_only=use_noc1_only, use_optimal_ccl_for_llama=use_optimal_ccl_for_llama)
    groups = decode_groups(
        input_tensor, cluster_axis, mesh_device, cross_device_semaphore, subdevice_id, topology, num_links,
        intermediate_packet_buffer=intermediate_packet_buffer,
    )  # fmt: skip
    _require_dim(dim, 3)
    checks.hint("memory_config", memory_config, MemoryConfig)
    like = input_tensor.spec
    size, users = _head_size(like, num_heads, num_kv_heads), groups.share(like.dims[2], 2)
    specs = _head_specs(like, qkv_memory_config, users, [num_heads] * 3, size, num_heads)

    def split(member: Member, rows: Shards) -> list[Array]:
        own = total(member.peers(rows))[:, :, member.place * users :][:, :, :users]
        parts = _split_heads(own, num_heads, num_kv_heads)
        return [np.pad(part, [(0, 0), (0, 0), (0, num_heads - part.shape[2]), (0, 0)]) for part in parts]

    query, key, value = groups.launch_each(split, [input_tensor], specs, PlacementShard(1))
    return query, key, value


@register_operation("ttnn.experimental.all_reduce_create_qkv_heads", pure=True)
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
    check_flags(use_noc1_only=use_noc1_only)
    decode_groups(
        input_tensor, cluster_axis, mesh_device, multi_device_global_semaphore, subdevice_id, topology, num_links,
        buffer_tensor=buffer_tensor,
    )  # fmt: skip
    kv_heads, available = num_kv_heads or num_heads, input_tensor.shape[2]
    size, users = _head_size(input_tensor.spec, num_heads, kv_heads), slice_size or available
    like = input_tensor.spec.replace(dtype=dtype)
    counts = num_heads, kv_heads, kv_heads
    specs = _head_specs(like, final_memory_config, users, counts, size, round_up(num_heads, TILE_SIZE))

    def split(rows: Array, offset: Array) -> list[Array]:
        first = int(offset.flat[0])
        if not 0 <= first <= available - users:
            raise OpError(f"batch_offset is {first} and slice_size is {users}, and the input has {available} users")
        return _split_heads(rows[:, :, first : first + users], num_heads, kv_heads)

    whole = summed(input_tensor, cluster_axis, memory_config, dtype)
    query, key, value = launch_op(split, [whole, batch_offset], specs)
    return whole, query, key, value


@register_operation("ttnn.experimental.all_gather_concat", pure=True)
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
    check_flags(use_noc1_only=use_noc1_only)
    groups = decode_groups(
        input_tensor, cluster_axis, mesh_device, multi_device_global_semaphore, subdevice_id, topology, num_links,
        buffer_tensor=buffer_tensor,
    )  # fmt: skip
    _require_dim(dim, 1)
    steps, own, heads, size = input_tensor.shape
    users = own * groups.size
    if steps != 1 or users > TILE_SIZE or not 0 < num_heads <= heads:
        raise OpError(
            f"input_tensor must be [1, users, heads, head size], with {num_heads} heads or more and at most "
            f"{TILE_SIZE} users in a group; got shape {list(input_tensor.shape)} on each of {groups.size} devices"
        )

    def exchange(arrays: list[Array]) -> list[Array]:
        rows = np.concatenate(arrays, 1)[0, :, :num_heads].reshape(users, -1)
        return [np.pad(rows, [(0, TILE_SIZE - users), (0, 0)])[None, None]] * len(arrays)

    shape = 1, 1, TILE_SIZE, num_heads * size
    spec = placement.output_spec(input_tensor.spec, memory_config, shape=shape, layout=Layout.TILE)
    return groups.launch(exchange, spec, PlacementReplicate())
