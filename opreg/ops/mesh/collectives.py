"""Ops that move values between the devices of a mesh.

Each runs within groups: the lines of devices along `cluster_axis`, or with no axis all the tensor's devices in row
order. The keywords about links, workers, buffers, sub-devices and `topology` are speed hints.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.device import MeshDevice, MeshKernel, SubDeviceId
from opreg.errors import OpError
from opreg.launch import device_of, launch_op
from opreg.ops import checks
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.devices.settings import check_count
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Enum,
    Layout,
    MemoryConfig,
    MeshCoordinate,
    PlacementReplicate,
    PlacementShard,
    Shards,
    Spread,
    Tensor,
    TensorSpec,
    TensorTopology,
    coords_of,
)
from opreg.tensor.topology import Placement, missing

Exchange = Callable[[list[Array]], Sequence[Array]]  # from a group's arrays to one result for each member


class Topology(Enum):
    """The path that data takes between chips. It changes no value here."""

    Linear = 1
    Ring = 2
    Mesh = 3
    Torus = 4


class Groups(NamedTuple):
    """A tensor's devices, in the sets that exchange values."""

    tensor: Tensor
    axis: int | None
    lines: list[tuple[MeshCoordinate, ...]]

    @staticmethod
    def of(tensor: Tensor, cluster_axis: int | None) -> Groups:
        mesh, held = device_of([tensor]).shape, coords_of(tensor)
        checks.hint("cluster_axis", cluster_axis, int)
        if cluster_axis is None:
            return Groups(tensor, None, [held])
        if not 0 <= cluster_axis < len(mesh):
            raise OpError(f"cluster_axis is {cluster_axis}, and a mesh of shape {list(mesh)} has 0 to {len(mesh) - 1}")
        return Groups(tensor, cluster_axis, _lines(held, cluster_axis))

    @property
    def size(self) -> int:
        return len(self.lines[0])

    def share(self, size: int, axis: int) -> int:
        if size % self.size:
            raise OpError(f"dimension {axis} has size {size}, which {self.size} devices cannot share equally")
        return size // self.size

    def resized(self, dim: int, memory_config: MemoryConfig | None, *, gather: bool) -> tuple[int, TensorSpec]:
        """`dim` from the front, and the spec of a result with the group's tensors joined or divided along it."""
        spec = self.tensor.spec
        axis, shape = checks.axis(dim, len(spec.dims)), list(spec.dims)
        shape[axis] = shape[axis] * self.size if gather else self.share(shape[axis], axis)
        return axis, checks.output_spec(spec, memory_config, shape=shape)

    def launch(self, exchange: Exchange, spec: TensorSpec, placement: Placement, out: Tensor | None = None) -> Tensor:
        """Run `exchange` in each group. `placement` says how a group then holds the result."""
        kernel = MeshKernel(functools.partial(_in_each, self.lines, exchange), self._spread(placement))
        _check_covers(out, coords_of(self.tensor))
        return launch_op(kernel, [self.tensor], spec, out=out)

    def _spread(self, placement: Placement) -> Spread:
        mesh, coords = self.tensor.device().shape, coords_of(self.tensor)
        if self.axis is None or len(self.lines) == 1:
            return Spread.along_line(mesh, coords, placement)
        topology = self.tensor.tensor_topology()
        shape, placements = topology.distribution_shape(), topology.placements()
        if len(placements) != len(mesh):
            shape, placements = mesh, (placements or [PlacementReplicate()])[:1] * len(mesh)
        placements[self.axis] = placement
        return Spread(mesh, coords, TensorTopology(shape, placements, coords))


@functools.lru_cache(maxsize=256)
def _lines(held: tuple[MeshCoordinate, ...], axis: int) -> list[tuple[MeshCoordinate, ...]]:
    steps = range(max(coord[axis] for coord in held) + 1)
    lines = [tuple(MeshCoordinate(*coord[:axis], step, *coord[axis + 1 :]) for step in steps) for coord in held]
    for coord in {coord for line in lines for coord in line}.difference(held):
        raise missing("buffer", coord, held)
    return list(dict.fromkeys(lines))


def _check_covers(tensor: Tensor | None, coords: Sequence[Sequence[int]]) -> None:
    checks.hint("output_tensor", tensor, Tensor)
    for coord in coords:
        if tensor is not None and tuple(coord) not in coords_of(tensor):
            raise missing("buffer", coord, coords_of(tensor))


def _in_each(lines: Sequence[Sequence[MeshCoordinate]], exchange: Exchange, shards: Shards) -> Shards:
    results = Shards()
    done: dict[tuple[int, ...], Sequence[Array]] = {}  # groups with the same inputs share their results
    for line in lines:
        arrays = [shards[coord] for coord in line]
        key = tuple(map(id, arrays))
        if key not in done:
            done[key] = exchange(arrays)
        results.update(zip(line, done[key], strict=True))
    return results


def _total(arrays: list[Array]) -> Array:
    """The sum from the first device to the last: in float32 for floats, and wrapping for integers."""
    return np.asarray(functools.reduce(np.add, arrays))


def check_hints(
    tensor: Tensor, subdevice_id: SubDeviceId | None, topology: Topology | None, **counts: int | None
) -> None:
    device_of([tensor]).sub_devices.check([] if subdevice_id is None else [subdevice_id])
    checks.hint("topology", topology, Topology)
    for name, count in counts.items():
        check_count(name, count)


def check_mesh(tensor: Tensor, mesh_device: MeshDevice | None) -> None:
    if mesh_device is not None:
        device_of([tensor], mesh_device)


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

    A group is a line of devices along `cluster_axis`, or the whole mesh. All but `cluster_axis`, `memory_config` and
    `output_tensor` are speed hints.
    """
    check_hints(
        input_tensor, subdevice_id, topology, num_links=num_links, chunks_per_sync=chunks_per_sync,
        num_workers_per_link=num_workers_per_link, num_buffers_per_channel=num_buffers_per_channel,
    )  # fmt: skip
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    check_mesh(input_tensor, mesh_device)
    groups = Groups.of(input_tensor, cluster_axis)
    axis, spec = groups.resized(dim, memory_config, gather=True)
    return groups.launch(
        lambda arrays: [np.concatenate(arrays, axis)] * len(arrays), spec, PlacementReplicate(), output_tensor
    )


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

    All but `cluster_axis`, `memory_config` and `output_tensor` are speed hints.
    """
    check_hints(
        input_tensor, subdevice_id, topology, num_links=num_links, chunks_per_sync=chunks_per_sync,
        num_workers_per_link=num_workers_per_link, num_buffers_per_channel=num_buffers_per_channel,
    )  # fmt: skip
    checks.hint("intermediate_memory_config", intermediate_memory_config, MemoryConfig)
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    groups = Groups.of(input_tensor, cluster_axis)
    axis, spec = groups.resized(dim, memory_config, gather=False)
    return groups.launch(
        lambda arrays: np.split(_total(arrays), len(arrays), axis), spec, PlacementShard(axis), output_tensor
    )


def summed(tensor: Tensor, axis: int | None, memory_config: MemoryConfig | None, dtype: DataType | None) -> Tensor:
    groups, spec = Groups.of(tensor, axis), checks.output_spec(tensor.spec, memory_config, dtype=dtype)
    return groups.launch(lambda arrays: [_total(arrays)] * len(arrays), spec, PlacementReplicate())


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


def _from_member(groups: Groups, place: int, memory_config: MemoryConfig | None) -> Tensor:
    spec = checks.output_spec(groups.tensor.spec, memory_config)
    return groups.launch(lambda arrays: [arrays[place]] * len(arrays), spec, PlacementReplicate())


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
    return [_from_member(groups, place, memory_config) for place in range(groups.size)]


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
    groups, sender = Groups.of(input_tensor, cluster_axis), MeshCoordinate(sender_coord)
    _check_covers(input_tensor, [sender])
    return _from_member(groups, next(line.index(sender) for line in groups.lines if sender in line), memory_config)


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
    sender, receiver, device = MeshCoordinate(sender_coord), MeshCoordinate(receiver_coord), input_tensor.device()
    device.get_device_id(receiver)
    _check_covers(input_tensor, [sender])
    _check_covers(output_tensor, [receiver])
    coords = device.coords if output_tensor is None else coords_of(output_tensor)

    def send(source: Shards, before: Shards | None = None) -> Shards:
        results = Shards(before or dict.fromkeys(coords, np.zeros_like(source[sender])))
        results[receiver] = source[sender]
        return results

    inputs = [input_tensor] if output_tensor is None else [input_tensor, output_tensor]
    kernel = MeshKernel(send, Spread.along_line(device.shape, coords, PlacementShard(0)))
    return launch_op(kernel, inputs, input_tensor.spec, out=output_tensor)
