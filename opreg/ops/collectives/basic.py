"""Ops that move values between the devices of a mesh.

Each runs within groups: the lines of devices along `cluster_axis`, or with no axis all the tensor's devices in row
order. The keywords about links, workers, buffers, sub-devices and `topology` are speed hints.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, Unpack, cast

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, launch_plan, register_operation, view
from opreg.device import MeshDevice, MeshKernel, SubDeviceId
from opreg.device.chips import L1_ALIGNMENT
from opreg.ops.collectives.groups import Groups, check_covers, group_around, groups_of, result_spec, total
from opreg.ops.devices.fabric import Topology, check_hints, register_collective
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
    ceil_div,
    coords_of,
    round_up,
)


class CollectiveKeywords(TypedDict, total=False):
    """What most collectives take. `topology` is not among them, since its default varies."""

    cluster_axis: int | None
    subdevice_id: SubDeviceId | None
    memory_config: MemoryConfig | None
    num_links: int | None


class WorkerKeywords(CollectiveKeywords, total=False):
    chunks_per_sync: int | None
    num_workers_per_link: int | None
    num_buffers_per_channel: int | None


def _in_whole_tiles(spec: TensorSpec, axis: int) -> bool:
    """Whether a tensor is tiled, with no padding along `axis`."""
    back = axis - len(spec.dims)
    return spec.layout is Layout.TILE and spec.dims[back] == spec.padded_shape[back]


def _sliced(x: TensorSpec, groups: Groups, axis: int, memory_config: MemoryConfig | None) -> TensorSpec:
    """The spec of one device's share of `x` along `axis`."""
    return result_spec(x, memory_config, shape=[*x.dims[:axis], groups.share(x.dims[axis], axis), *x.dims[axis + 1 :]])


def into_buffer(plan: Plan, tensor: Tensor, buffer: Tensor | None) -> Tensor:
    """The result of a collective of one tensor, in the persistent buffer if the card would put it there."""
    if buffer is None:
        return launch_plan(plan, [tensor])
    coords = coords_of(tensor)
    check_covers(coords, buffer)
    # A card ignores the buffer when it moves rows, so programs pass their tiled one.
    is_ignored = (plan.specs.layout, buffer.layout) == (Layout.ROW_MAJOR, Layout.TILE)
    result = launch_plan(plan, [tensor], out=None if is_ignored else buffer)
    # The buffer may be on more devices. As in TT-NN, the result is only on those that took part.
    return result if coords_of(result) == coords else view(result, spread=cast(MeshKernel, plan.kernel).spread)


@cached_rule
def all_gather_plan(x: TensorSpec, groups: Groups, dim: int, memory_config: MemoryConfig | None, step: int) -> Plan:
    axis, shape = checks.axis(dim, len(x.dims)), list(x.dims)
    shape[axis] *= groups.size
    if memory_config is None and not x.memory_config.is_sharded() and not _in_whole_tiles(x, axis):
        memory_config = DRAM_MEMORY_CONFIG  # the card joins these with `concat`
    kernel = groups.per_group(lambda arrays: [np.concatenate(arrays[::step], axis)] * len(arrays), PlacementReplicate())
    return Plan(result_spec(x, memory_config, shape=shape), kernel, Run("collective", "all_gather"))


def gathered(
    x: Tensor, dim: int, axis: int | None, memory_config: MemoryConfig | None, out: Tensor | None, step: int = 1
) -> Tensor:
    """The work of every all-gather along the mesh's `axis`. A `step` of -1 joins the devices from last to first."""
    return into_buffer(all_gather_plan(x.spec, groups_of(x, axis), dim, memory_config, step), x, out)


@register_collective("ttnn.all_gather", writes="output_tensor")
def all_gather(
    input_tensor: Tensor,
    dim: int,
    *,
    output_tensor: Tensor | None = None,
    topology: Topology | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    use_l1_small_for_semaphores: bool = False,
    mesh_device: MeshDevice | None = None,
    **keywords: Unpack[WorkerKeywords],
) -> Tensor:
    """Give every device its group's tensors, joined along `dim`.

    A group is a line of devices along `cluster_axis`, or the whole mesh. Interleaved rows, and tiles that are padded
    along `dim`, go to DRAM unless told. All but `cluster_axis`, `memory_config` and `output_tensor` are speed hints.
    """
    return gathered(input_tensor, dim, keywords["cluster_axis"], keywords["memory_config"], output_tensor)


@cached_rule
def reduce_scatter_plan(
    x: TensorSpec, groups: Groups, dim: int, memory_config: MemoryConfig | None, has_buffer: bool
) -> Plan:
    axis = checks.axis(dim, len(x.dims))
    spec = _sliced(x, groups, axis, memory_config)
    if spec.dtype is DataType.BFLOAT8_B and not has_buffer and not _in_whole_tiles(spec, axis):
        spec = spec.replace(dtype=DataType.BFLOAT16)  # the card cuts these as rows
    kernel = groups.per_group(lambda arrays: np.split(total(arrays), len(arrays), axis), PlacementShard(axis))
    return Plan(spec, kernel, Run("collective", "reduce_scatter"))


def scattered(x: Tensor, dim: int, axis: int | None, memory_config: MemoryConfig | None, out: Tensor | None) -> Tensor:
    """The work of every reduce-scatter along the mesh's `axis`."""
    return into_buffer(reduce_scatter_plan(x.spec, groups_of(x, axis), dim, memory_config, out is not None), x, out)


@register_collective("ttnn.reduce_scatter", writes="output_tensor")
def reduce_scatter(
    input_tensor: Tensor,
    dim: int,
    *,
    intermediate_memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    topology: Topology | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    use_l1_small_for_semaphores: bool = False,
    **keywords: Unpack[WorkerKeywords],
) -> Tensor:
    """Sum a group's tensors as `all_reduce` does, and give each device its slice along `dim`.

    A slice of `bfloat8_b` that ends within a tile is `bfloat16`. All but `cluster_axis`, `memory_config` and
    `output_tensor` are speed hints.
    """
    return scattered(input_tensor, dim, keywords["cluster_axis"], keywords["memory_config"], output_tensor)


@cached_rule
def all_reduce_plan(x: TensorSpec, groups: Groups, memory_config: MemoryConfig | None, dtype: DataType | None) -> Plan:
    kernel = groups.per_group(lambda arrays: [total(arrays)] * len(arrays), PlacementReplicate())
    return Plan(placement.output_spec(x, memory_config, dtype=dtype), kernel, Run("collective", "all_reduce"))


@register_collective("ttnn.all_reduce", writes=())
def all_reduce(
    input_tensor: Tensor, *, topology: Topology | None = None, **keywords: Unpack[CollectiveKeywords]
) -> Tensor:
    """Give every device the sum of its group's tensors, added in device order in float32 and rounded once.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    x = input_tensor
    plan = all_reduce_plan(x.spec, groups_of(x, keywords["cluster_axis"]), keywords["memory_config"], None)
    return launch_plan(plan, [x])


@cached_rule
def mesh_partition_plan(x: TensorSpec, groups: Groups, dim: int, memory_config: MemoryConfig | None) -> Plan:
    rank = len(x.dims)
    axis = checks.axis(dim, rank)
    spec = _sliced(x, groups, axis, memory_config)
    size = spec.dims[axis]
    if spec.layout is Layout.TILE and groups.size > 1 and (rank == 1 or (axis >= rank - 2 and size % TILE_SIZE)):
        card_limit(f"dimension {axis} gives slices of {size}; the card cuts only whole tiles, of rank 2 or more")

    def keep(arrays: list[Array]) -> list[Array]:
        return [np.split(array, len(arrays), axis)[place] for place, array in enumerate(arrays)]

    return Plan(spec, groups.per_group(keep, PlacementShard(axis)), "move")


@register_operation("ttnn.mesh_partition", pure=True, writes=())
def mesh_partition(
    input_tensor: Tensor, dim: int, cluster_axis: int | None = None, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Have the nth device of each group keep the nth slice of its own tensor along `dim`: `all_gather` undone."""
    plan = mesh_partition_plan(input_tensor.spec, groups_of(input_tensor, cluster_axis), dim, memory_config)
    return launch_plan(plan, [input_tensor])


@cached_rule
def broadcast_plan(x: TensorSpec, groups: Groups, place: int, memory_config: MemoryConfig | None) -> Plan:
    kernel = groups.per_group(lambda arrays: [arrays[place]] * len(arrays), PlacementReplicate())
    return Plan(placement.output_spec(x, memory_config), kernel, Run("collective", "broadcast"))


@register_collective("ttnn.all_broadcast", writes=())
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
    x, groups = input_tensor, groups_of(input_tensor, cluster_axis)
    return [launch_plan(broadcast_plan(x.spec, groups, place, memory_config), [x]) for place in range(groups.size)]


@register_collective("ttnn.broadcast", writes=())
def broadcast(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    *,
    topology: Topology | None = Topology.Ring,
    **keywords: Unpack[CollectiveKeywords],
) -> Tensor:
    """Give every device the tensor of the one at the sender's place in its group.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    x, groups = input_tensor, groups_of(input_tensor, keywords["cluster_axis"])
    return launch_plan(broadcast_plan(x.spec, groups, groups.place_of(sender_coord), keywords["memory_config"]), [x])


@cached_rule
def point_to_point_plan(
    x: TensorSpec, group: Groups, sender: MeshCoordinate, receiver: Sequence[int]
) -> Plan[list[TensorSpec]]:
    return Plan([x], group.to_one(receiver, lambda shards: [shards[sender]]), "collective")


@register_operation("ttnn.point_to_point", pure=True, writes="output_tensor")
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
    check_hints(input_tensor, topology=topology)
    checks.hint("intermediate_tensor", intermediate_tensor, Tensor)
    sender, group = MeshCoordinate(sender_coord), group_around(receiver_coord, input_tensor, output_tensor)
    check_covers([sender], input_tensor)
    plan = point_to_point_plan(input_tensor.spec, group, sender, receiver_coord)
    result: Tensor = launch_plan(plan, [input_tensor, output_tensor], out=[output_tensor])[0]
    return result


def p2p_compute_intermediate_tensor_spec(
    input_tensor: Tensor, sender_coord: Sequence[int], receiver_coord: Sequence[int], topology: Topology
) -> TensorSpec:
    """The spec of `point_to_point`'s `intermediate_tensor`: one row for each packet that the fabric carries."""
    check_hints(input_tensor, topology=topology)
    check_covers([sender_coord, receiver_coord], input_tensor)
    spec, item = input_tensor.spec, input_tensor.element_size()
    page = round_up(spec.page_bytes, L1_ALIGNMENT)
    most = 4096 if spec.dtype is DataType.BFLOAT16 else 4400  # bytes in a packet
    if page > most:
        return spec.replace(shape=[spec.num_pages * ceil_div(page, most), most // item])
    pages = min(most // page, spec.num_pages)
    return spec.replace(shape=[ceil_div(spec.num_pages, pages), pages * page // item])
