"""Ops that move values between the devices of a mesh.

Each runs within groups: the lines of devices along `cluster_axis`, or with no axis all the tensor's devices in row
order. The keywords about links, workers, buffers, sub-devices and `topology` are speed hints.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack, cast

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, launch_plan, register_operation, view
from opreg.device import MeshDevice, MeshKernel, SubDeviceId
from opreg.device.chips import L1_ALIGNMENT
from opreg.device.fabric import Fabric
from opreg.ops.collectives import programs, steps
from opreg.ops.collectives.groups import (
    Groups,
    Member,
    check_covers,
    group_around,
    groups_of,
    linked_groups,
    result_spec,
    summing_plan,
)
from opreg.ops.collectives.programs import Scratch
from opreg.ops.collectives.routes import Route, route_of
from opreg.ops.devices.fabric import Topology, check_hints, register_collective
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.moves import joined, share
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    MeshCoordinate,
    PlacementReplicate,
    PlacementShard,
    Tensor,
    TensorSpec,
    coords_of,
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


def _check_shards(x: TensorSpec, out: TensorSpec, memory_config: MemoryConfig | None) -> None:
    if memory_config is None and x.memory_config.shard_spec and not shards.can_hold(x.memory_config, out):
        card_warning(
            f"with no memory_config the card gives the result the input's shards, which cannot hold {list(out.dims)}"
        )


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
def all_gather_plan(
    x: TensorSpec, route: Route | Groups, dim: int, memory_config: MemoryConfig | None, has_buffer: bool, step: int
) -> Plan:
    """Given only groups, it is part of a fused op, whose program is not modelled."""
    groups = route.groups if isinstance(route, Route) else route
    axis, shape = checks.axis(dim, len(x.dims)), list(x.dims)
    shape[axis] *= groups.size
    if memory_config is None and not x.memory_config.is_sharded() and not steps.in_whole_tiles(x, axis):
        memory_config = DRAM_MEMORY_CONFIG  # the card joins these with `concat`
    spec = result_spec(x, memory_config, shape=shape)

    def gather(parts: list[Held]) -> list[Held]:
        return [joined(parts[::step], axis, spec.dims, spec.dtype)] * len(parts)

    kernel = groups.per_group(gather, PlacementReplicate())
    if not isinstance(route, Route):
        return Plan(spec, kernel, Run("collective", "all_gather"), packed=True)
    if not has_buffer:
        _check_shards(x, spec, memory_config)
    return Plan(spec, kernel, lambda card, x: steps.all_gather(card, x, axis, spec.memory_config, route), packed=True)


def gathered(
    x: Tensor, dim: int, route: Route | Groups, memory_config: MemoryConfig | None, out: Tensor | None, step: int = 1
) -> Tensor:
    """The work of every all-gather. A `step` of -1 joins the devices from last to first."""
    return into_buffer(all_gather_plan(x.spec, route, dim, memory_config, out is not None, step), x, out)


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
    groups, on_sub_grid = linked_groups(input_tensor, keywords["cluster_axis"]), sub_core_grids is not None
    route = route_of(groups, topology, keywords["num_links"], None, bool(use_l1_small_for_semaphores), on_sub_grid)
    return gathered(input_tensor, dim, route, keywords["memory_config"], output_tensor)


@cached_rule
def reduce_scatter_plan(
    x: TensorSpec,
    route: Route | Groups,
    dim: int,
    memory_config: MemoryConfig | None,
    has_buffer: bool,
    *options: Any,
) -> Plan:
    """Given only groups, it is part of a fused op, whose program is not modelled. The `options` make a `Scratch`."""
    groups, axis = route.groups if isinstance(route, Route) else route, checks.axis(dim, len(x.dims))
    spec = _sliced(x, groups, axis, memory_config)
    if spec.dtype is DataType.BFLOAT8_B and not has_buffer and not steps.in_whole_tiles(spec, axis):
        spec = spec.replace(dtype=DataType.BFLOAT16)  # the card cuts these as rows

    def kernel_for(total: Callable[..., Array]) -> MeshKernel:
        return groups.per_group(lambda arrays: np.split(total(arrays), len(arrays), axis), PlacementShard(axis))

    plan = partial(summing_plan, spec, x.dtype, kernel_for)
    if not isinstance(route, Route):
        return plan(Run("collective", "reduce_scatter"))
    if not has_buffer:
        _check_shards(x, spec, memory_config)
    config, scratch = spec.memory_config, Scratch(*options)
    return plan(lambda card, x: steps.reduce_scatter(card, x, axis, config, route, scratch))


def scattered(
    x: Tensor, dim: int, route: Route | Groups, memory_config: MemoryConfig | None, out: Tensor | None, *options: Any
) -> Tensor:
    """The work of every reduce-scatter."""
    return into_buffer(reduce_scatter_plan(x.spec, route, dim, memory_config, out is not None, *options), x, out)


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
    groups = linked_groups(input_tensor, keywords["cluster_axis"])
    route = route_of(groups, topology, keywords["num_links"], None, bool(use_l1_small_for_semaphores))
    options = intermediate_memory_config, compute_kernel_config, output_tensor is not None
    return scattered(input_tensor, dim, route, keywords["memory_config"], output_tensor, *options)


@cached_rule
def all_reduce_plan(
    x: TensorSpec, groups: Groups, memory_config: MemoryConfig | None, dtype: DataType | None, *routes: Route
) -> Plan:
    """The `routes` are those of a reduce-scatter and an all-gather, or that of one program which sums in a buffer.

    With none it is part of a fused op, whose program is not modelled.
    """

    def kernel_for(total: Callable[..., Array]) -> MeshKernel:
        return groups.per_group(lambda arrays: [total(arrays)] * len(arrays), PlacementReplicate())

    spec = placement.output_spec(x, memory_config, dtype=dtype)
    plan = partial(summing_plan, spec, x.dtype, kernel_for)
    if not routes or (len(routes) == 2 and spec.dtype is not x.dtype):
        return plan(Run("collective", "all_reduce"))
    if len(routes) == 1:
        return plan(lambda card, x: programs.reduce_shards(card, x, spec, *routes))
    return plan(lambda card, x: steps.all_reduce(card, x, spec.memory_config, *routes))


@register_collective("ttnn.all_reduce", writes=())
def all_reduce(
    input_tensor: Tensor, *, topology: Topology | None = None, **keywords: Unpack[CollectiveKeywords]
) -> Tensor:
    """Give every device the sum of its group's tensors, added in device order in float32 and rounded once.

    Card arithmetic rounds after each device. `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    x, groups = input_tensor, linked_groups(input_tensor, keywords["cluster_axis"])
    route = route_of(groups, topology, keywords["num_links"])
    return launch_plan(all_reduce_plan(x.spec, groups, keywords["memory_config"], None, route, route), [x])


@cached_rule
def mesh_partition_plan(x: TensorSpec, groups: Groups, dim: int, memory_config: MemoryConfig | None) -> Plan:
    rank = len(x.dims)
    axis = checks.axis(dim, rank)
    spec = _sliced(x, groups, axis, memory_config)
    size = spec.dims[axis]
    if spec.layout is Layout.TILE and groups.size > 1 and (rank == 1 or (axis >= rank - 2 and size % TILE_SIZE)):
        card_limit(f"dimension {axis} gives slices of {size}; the card cuts only whole tiles, of rank 2 or more")

    def keep(wholes: list[Held]) -> list[Held]:
        return [share(whole, axis, place, len(wholes)) for place, whole in enumerate(wholes)]

    kernel = groups.per_group(keep, PlacementShard(axis))
    return Plan(spec, kernel, lambda card, x: programs.partition(card, x, axis, spec), packed=True)


@register_operation("ttnn.mesh_partition", pure=True, writes=())
def mesh_partition(
    input_tensor: Tensor, dim: int, cluster_axis: int | None = None, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """Have the nth device of each group keep the nth slice of its own tensor along `dim`: `all_gather` undone."""
    plan = mesh_partition_plan(input_tensor.spec, groups_of(input_tensor, cluster_axis), dim, memory_config)
    return launch_plan(plan, [input_tensor])


@cached_rule
def broadcast_plan(x: TensorSpec, route: Route | Groups, place: int, memory_config: MemoryConfig | None) -> Plan:
    """Given only groups, it is a model's own broadcast, whose program is not modelled."""
    groups, spec = route.groups if isinstance(route, Route) else route, placement.output_spec(x, memory_config)
    kernel = groups.per_group(lambda arrays: [arrays[place]] * len(arrays), PlacementReplicate())
    if not isinstance(route, Route):
        return Plan(spec, kernel, Run("collective", "broadcast"), packed=True)
    layout = list(groups.spread.topology.distribution_shape())
    if groups.axis is None and sum(size > 1 for size in layout) > 1:
        card_warning(f"the card broadcasts along one line, so a tensor laid out as {layout} needs a cluster_axis")
    return Plan(spec, kernel, lambda card, x: programs.broadcast(card, x, spec, route, place), packed=True)


@cached_rule
def all_broadcast_plan(x: TensorSpec, route: Route, memory_config: MemoryConfig | None) -> Plan[list[TensorSpec]]:
    spec, kernel = placement.output_spec(x, memory_config), route.groups.per_member(Member.peers, PlacementReplicate())
    return Plan(
        [spec] * route.size,
        kernel,
        lambda card, x: steps.all_broadcast(card, x, spec, route),
        rounded=True,
        packed=True,
    )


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
    x, groups = input_tensor, linked_groups(input_tensor, cluster_axis)
    route = route_of(groups, topology, num_links, None, bool(use_l1_small_for_semaphores))
    return launch_plan(all_broadcast_plan(x.spec, route, memory_config), [x])


@register_collective("ttnn.broadcast", writes=())
def broadcast(
    input_tensor: Tensor,
    sender_coord: Sequence[int],
    *,
    topology: Topology | None = Topology.Linear,
    **keywords: Unpack[CollectiveKeywords],
) -> Tensor:
    """Give every device the tensor of the one at the sender's place in its group.

    `subdevice_id`, `num_links` and `topology` are speed hints.
    """
    x, groups = input_tensor, linked_groups(input_tensor, keywords["cluster_axis"])
    route = route_of(groups, topology, keywords["num_links"])
    return launch_plan(broadcast_plan(x.spec, route, groups.place_of(sender_coord), keywords["memory_config"]), [x])


@cached_rule
def point_to_point_plan(
    x: TensorSpec, group: Groups, sender: MeshCoordinate, receiver: Sequence[int], has_scratch: bool
) -> Plan[list[TensorSpec]]:
    kernel, ends = group.to_one(receiver, lambda shards: [shards[sender]]), (tuple(sender), tuple(receiver))
    if sum(map(operator.ne, *ends)) != 1:
        card_warning(f"the card sends to another device in the sender's row or column, got {ends[0]} to {ends[1]}")
    if x.memory_config.is_sharded() or x.dtype.is_block_float or x.page_bytes % L1_ALIGNMENT:
        card_warning(
            f"the card sends no shards, no block floats, and only rows of a multiple of {L1_ALIGNMENT} bytes; got {x}"
        )
    route = route_of(group)
    return Plan(
        [x], kernel, lambda card, x, out: programs.send(card, x, route, ends, has_scratch, out is not None), packed=True
    )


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
    plan = point_to_point_plan(input_tensor.spec, group, sender, receiver_coord, intermediate_tensor is not None)
    return launch_plan(plan, [input_tensor, output_tensor], out=[output_tensor])[0]


def p2p_compute_intermediate_tensor_spec(
    input_tensor: Tensor, sender_coord: Sequence[int], receiver_coord: Sequence[int], topology: Topology
) -> TensorSpec:
    """The spec of `point_to_point`'s `intermediate_tensor`: one row for each packet that the fabric carries."""
    check_hints(input_tensor, topology=topology)
    check_covers([sender_coord, receiver_coord], input_tensor)
    count, size = programs.packets_of(input_tensor.spec, input_tensor.device().fabric or Fabric())
    return input_tensor.spec.replace(shape=[count, size // input_tensor.element_size()])
