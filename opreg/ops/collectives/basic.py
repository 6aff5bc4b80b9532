"""Ops that move values between the devices of a mesh.

Each runs within groups: the lines of devices along `cluster_axis`, or with no axis all the tensor's devices in row
order. The keywords about links, workers, buffers, sub-devices and `topology` are speed hints.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.api import card_limit, register_operation
from opreg.device import MeshDevice, SubDeviceId
from opreg.ops.collectives.groups import Groups, check_covers, launch_to, total
from opreg.ops.devices.fabric import Topology, check_hints, check_mesh
from opreg.ops.rules import checks, placement
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    MeshCoordinate,
    PlacementReplicate,
    PlacementShard,
    Tensor,
    TensorSpec,
    round_up,
)


def _in_whole_tiles(spec: TensorSpec, dim: int) -> bool:
    """Whether a tensor is tiled, with no padding along `dim`."""
    back = checks.axis(dim, len(spec.dims)) - len(spec.dims)
    return spec.layout is Layout.TILE and spec.dims[back] == spec.padded_shape[back]


def gathered(
    tensor: Tensor, dim: int, cluster_axis: int | None, memory_config: MemoryConfig | None, out: Tensor | None,
    step: int = 1,
) -> Tensor:  # fmt: skip
    """The work of every all-gather. A `step` of -1 joins the devices from last to first."""
    groups, like = Groups.of(tensor, cluster_axis), tensor.spec
    if memory_config is None and not like.memory_config.is_sharded() and not _in_whole_tiles(like, dim):
        memory_config = DRAM_MEMORY_CONFIG  # the card joins these with `concat`
    axis, spec = groups.resized(dim, memory_config, gather=True)
    return groups.launch(
        lambda arrays: [np.concatenate(arrays[::step], axis)] * len(arrays), spec, PlacementReplicate(), out
    )


def scattered(
    tensor: Tensor, dim: int, cluster_axis: int | None, memory_config: MemoryConfig | None, out: Tensor | None
) -> Tensor:
    """The work of every reduce-scatter."""
    groups = Groups.of(tensor, cluster_axis)
    axis, spec = groups.resized(dim, memory_config, gather=False)
    if spec.dtype is DataType.BFLOAT8_B and out is None and not _in_whole_tiles(spec, axis):
        spec = spec.replace(dtype=DataType.BFLOAT16)  # the card cuts these as rows
    return groups.launch(lambda arrays: np.split(total(arrays), len(arrays), axis), spec, PlacementShard(axis), out)


def summed(tensor: Tensor, axis: int | None, memory_config: MemoryConfig | None, dtype: DataType | None) -> Tensor:
    """The work of every all-reduce."""
    groups, spec = Groups.of(tensor, axis), placement.output_spec(tensor.spec, memory_config, dtype=dtype)
    return groups.launch(lambda arrays: [total(arrays)] * len(arrays), spec, PlacementReplicate())


@register_operation("ttnn.all_gather", pure=True)
def all_gather(
    input_tensor: Tensor,
    dim: int,
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    num_links: int | None = None,
    topology: Topology | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    use_l1_small_for_semaphores: bool = False,
    mesh_device: MeshDevice | None = None,
) -> Tensor:
    """Give every device its group's tensors, joined along `dim`.

    A group is a line of devices along `cluster_axis`, or the whole mesh. Interleaved rows, and tiles that are padded
    along `dim`, go to DRAM unless told. All but `cluster_axis`, `memory_config` and `output_tensor` are speed hints.
    """
    check_hints(
        input_tensor, subdevice_id, topology, num_links=num_links, chunks_per_sync=chunks_per_sync,
        num_workers_per_link=num_workers_per_link, num_buffers_per_channel=num_buffers_per_channel,
    )  # fmt: skip
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    check_mesh(input_tensor, mesh_device)
    return gathered(input_tensor, dim, cluster_axis, memory_config, output_tensor)


@register_operation("ttnn.reduce_scatter", pure=True)
def reduce_scatter(
    input_tensor: Tensor,
    dim: int,
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    intermediate_memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    num_links: int | None = None,
    topology: Topology | None = None,
    chunks_per_sync: int | None = None,
    num_workers_per_link: int | None = None,
    num_buffers_per_channel: int | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    use_l1_small_for_semaphores: bool = False,
) -> Tensor:
    """Sum a group's tensors as `all_reduce` does, and give each device its slice along `dim`.

    A slice of `bfloat8_b` that ends within a tile is `bfloat16`. All but `cluster_axis`, `memory_config` and
    `output_tensor` are speed hints.
    """
    check_hints(
        input_tensor, subdevice_id, topology, num_links=num_links, chunks_per_sync=chunks_per_sync,
        num_workers_per_link=num_workers_per_link, num_buffers_per_channel=num_buffers_per_channel,
    )  # fmt: skip
    checks.hint("intermediate_memory_config", intermediate_memory_config, MemoryConfig)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    return scattered(input_tensor, dim, cluster_axis, memory_config, output_tensor)


@register_operation("ttnn.all_reduce", pure=True)
def all_reduce(
    input_tensor: Tensor,
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = None,
    topology: Topology | None = None,
) -> Tensor:
    """Give every device the sum of its group's tensors, added in device order in float32 and rounded once.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    check_hints(input_tensor, subdevice_id, topology, num_links=num_links)
    return summed(input_tensor, cluster_axis, memory_config, None)


@register_operation("ttnn.mesh_partition", pure=True)
def mesh_partition(
    input_tensor: Tensor, dim: int, cluster_axis: int | None = None, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Have the nth device of each group keep the nth slice of its own tensor along `dim`: `all_gather` undone."""
    groups = Groups.of(input_tensor, cluster_axis)
    axis, spec = groups.resized(dim, memory_config, gather=False)
    if spec.layout is Layout.TILE and groups.size > 1:
        rank, size = len(spec.dims), spec.dims[axis]
        if rank == 1 or (axis >= rank - 2 and size % TILE_SIZE):
            card_limit(f"dimension {axis} gives slices of {size}; the card cuts only whole tiles, of rank 2 or more")

    def keep(arrays: list[Array]) -> list[Array]:
        return [np.split(array, len(arrays), axis)[place] for place, array in enumerate(arrays)]

    return groups.launch(keep, spec, PlacementShard(axis))


def from_member(groups: Groups, place: int, memory_config: MemoryConfig | None, out: Tensor | None = None) -> Tensor:
    """The work of every broadcast."""
    spec = placement.output_spec(groups.tensor.spec, memory_config)
    return groups.launch(lambda arrays: [arrays[place]] * len(arrays), spec, PlacementReplicate(), out)


@register_operation("ttnn.all_broadcast", pure=True)
def all_broadcast(
    input_tensor: Tensor,
    *,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
    memory_config: MemoryConfig | None = None,
    num_links: int | None = 1,
    topology: Topology | None = Topology.Linear,
    use_l1_small_for_semaphores: bool = False,
) -> list[Tensor]:
    """Give every device each tensor of its group. All but `cluster_axis` and `memory_config` are speed hints."""
    check_hints(input_tensor, subdevice_id, topology, num_links=num_links)
    groups = Groups.of(input_tensor, cluster_axis)
    return [from_member(groups, place, memory_config) for place in range(groups.size)]


@register_operation("ttnn.broadcast", pure=True)
def broadcast(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    *,
    num_links: int | None = None,
    memory_config: MemoryConfig | None = None,
    topology: Topology | None = Topology.Ring,
    cluster_axis: int | None = None,
    subdevice_id: SubDeviceId | None = None,
) -> Tensor:
    """Give every device the tensor of the one at the sender's place in its group.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    check_hints(input_tensor, subdevice_id, topology, num_links=num_links)
    groups = Groups.of(input_tensor, cluster_axis)
    return from_member(groups, groups.place_of(sender_coord), memory_config)


@register_operation("ttnn.point_to_point", pure=True)
def point_to_point(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    receiver_coord: Sequence[int],
    *,
    output_tensor: Tensor | None = None,
    intermediate_tensor: Tensor | None = None,
    topology: Topology | None = Topology.Linear,
) -> Tensor:
    """Send one device's tensor to another. The rest keep what `output_tensor` has, or hold zeros.

    `intermediate_tensor` and `topology` are speed hints.
    """
    check_hints(input_tensor, None, topology)
    checks.hint("intermediate_tensor", intermediate_tensor, Tensor)
    sender = MeshCoordinate(sender_coord)
    check_covers(input_tensor, [sender])
    inputs, specs = [input_tensor], [input_tensor.spec]
    return launch_to(receiver_coord, lambda shards: [shards[sender]], inputs, specs, [output_tensor])[0]


def p2p_compute_intermediate_tensor_spec(
    input_tensor: Tensor, sender_coord: Sequence[int], receiver_coord: Sequence[int], topology: Topology
) -> TensorSpec:
    """The spec of `point_to_point`'s `intermediate_tensor`: one row for each packet that the fabric carries."""
    check_hints(input_tensor, None, topology)
    check_covers(input_tensor, [sender_coord, receiver_coord])
    spec, item = input_tensor.spec, input_tensor.element_size()
    page = round_up(spec.page_bytes, input_tensor.device().chip.l1_alignment)
    most = 4096 if spec.dtype is DataType.BFLOAT16 else 4400  # bytes in a packet
    if page > most:
        return spec.replace(shape=[spec.num_pages * math.ceil(page / most), most // item])
    pages = min(most // page, spec.num_pages)
    return spec.replace(shape=[math.ceil(spec.num_pages / pages), pages * page // item])
