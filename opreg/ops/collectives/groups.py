"""What every collective is built on: a mesh's devices in groups, and kernels that see a whole group."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from opreg.api import Plan, Run, card_warning, device_of
from opreg.device import MeshKernel
from opreg.device.fabric import Fabric
from opreg.device.steps import Steps
from opreg.errors import OpError
from opreg.ops.devices.fabric import check_fabric
from opreg.ops.rules import card_elementwise, checks, placement
from opreg.ops.rules.shards import kept_if_they_fit
from opreg.tensor import (
    Array,
    DataType,
    Held,
    MeshCoordinate,
    MeshShape,
    PlacementReplicate,
    PlacementShard,
    Shards,
    Spread,
    Tensor,
    TensorSpec,
    TensorTopology,
    coords_of,
    spread_of,
)
from opreg.tensor.packer import pack
from opreg.tensor.topology import Placement, missing

Coords = tuple[MeshCoordinate, ...]

# As on a card, the result of a collective keeps its input's shards unless it is told otherwise or does not fit in them.
result_spec = functools.partial(placement.output_spec, shard_rule=kept_if_they_fit)


class Member(NamedTuple):
    """One device of a group."""

    line: Coords
    place: int

    @property
    def coord(self) -> MeshCoordinate:
        return self.line[self.place]

    def peers(self, shards: Shards) -> list[Array]:
        """What each device of the group holds, this one included."""
        return [shards[coord] for coord in self.line]


@attrs.frozen(eq=False)
class Groups:
    """A tensor's devices, in the lines that exchange values. Tensors that lie alike share one, so a rule can take it.

    Each method that makes a kernel takes a `placement`, which says how a group holds the result.
    """

    spread: Spread
    axis: int | None
    lines: Sequence[Coords]
    fabric: Fabric | None

    @property
    def size(self) -> int:
        return len(self.lines[0])

    @property
    def long_axes(self) -> list[int]:
        """The axes with more than one device, if the tensor fills its mesh."""
        mesh = self.spread.mesh_shape
        return [axis for axis, size in enumerate(mesh) if size > 1 and len(self.spread.coords) == mesh.mesh_size()]

    def along(self, axis: int) -> Groups:
        return _groups(self.spread.mesh_shape, self.spread.coords, self.spread, axis, self.fabric)

    def place_of(self, coord: Sequence[int]) -> int:
        """Where a device comes in its group."""
        for line in self.lines:
            if (member := MeshCoordinate(coord)) in line:
                return line.index(member)
        raise missing("buffer", coord, self.spread.coords)

    def share(self, size: int, axis: int) -> int:
        """Each device's part of a dimension."""
        if size % self.size:
            raise OpError(f"dimension {axis} has size {size}, which {self.size} devices cannot share equally")
        return size // self.size

    def per_group(self, exchange: Callable[[list[Any]], Sequence[Held]], placement: Placement) -> MeshKernel:
        """A kernel of one input. `exchange` takes the arrays of a group, and gives one for each of its devices."""

        def kernel(shards: Shards) -> Shards[Held]:
            results: Shards[Held] = Shards()
            done: dict[tuple[int, ...], Sequence[Held]] = {}  # groups with the same inputs share their results
            for line in self.lines:
                arrays = [shards[coord] for coord in line]
                if (key := tuple(map(id, arrays))) not in done:
                    done[key] = exchange(arrays)
                results.update(zip(line, done[key], strict=True))
            return results

        return MeshKernel(kernel, self.result_spread(placement))

    def per_member(self, compute: Callable[..., Held | Sequence[Held]], placement: Placement) -> MeshKernel:
        """A kernel in which each device works out its own result, or list of them, as `compute(member, *inputs)`."""
        members = [Member(line, place) for line in self.lines for place in range(len(line))]
        coords = [member.coord for member in members]

        def kernel(*inputs: Any) -> Shards | list[Shards]:
            results: list[Any] = [compute(member, *inputs) for member in members]
            if not isinstance(results[0], list):
                return Shards(zip(coords, results, strict=True))
            return [Shards(zip(coords, output, strict=True)) for output in zip(*results, strict=True)]

        return MeshKernel(kernel, self.result_spread(placement))

    def to_one(self, receiver: Sequence[int], compute: Callable[..., list[Array]]) -> MeshKernel:
        """A kernel that gives `receiver` a result for each input. The other devices keep their values, or hold zeros.

        So it is launched on its inputs and then its output tensors, with `None` for each that was not given.
        """
        coord, mesh = MeshCoordinate(receiver), self.spread.mesh_shape
        if not mesh.contains(coord):
            raise OpError(f"a mesh of shape {list(mesh)} has no device at {tuple(coord)}")

        def kernel(*operands: Shards | None) -> list[Shards]:
            count = len(operands) // 2
            return [
                Shards(
                    {**(before or dict.fromkeys(self.spread.coords, np.zeros(value.shape, value.dtype))), coord: value}
                )
                for value, before in zip(compute(*operands[:count]), operands[count:], strict=True)
            ]

        return MeshKernel(kernel, self.result_spread(PlacementShard(0)))

    def result_spread(self, placement: Placement) -> Spread:
        mesh, coords, topology = self.spread.mesh_shape, self.spread.coords, self.spread.topology
        if self.axis is None or len(self.lines) == 1:
            return Spread.along_line(mesh, coords, placement)
        shape, placements = topology.distribution_shape(), topology.placements()
        if len(placements) != len(mesh):
            shape, placements = mesh, (placements or [PlacementReplicate()])[:1] * len(mesh)
        placements[self.axis] = placement
        return Spread(mesh, coords, TensorTopology(shape, placements, coords))


def groups_of(tensor: Tensor, cluster_axis: int | None, *others: Tensor | None) -> Groups:
    """The devices of `tensor` in lines along `cluster_axis`, or all in one. Each must hold the `others` too."""
    device, coords = device_of([tensor]), coords_of(tensor)
    checks.hint("cluster_axis", cluster_axis, int)
    check_covers(coords, *others)
    return _groups(device.shape, coords, spread_of(tensor), cluster_axis, device.fabric)


def linked_groups(tensor: Tensor, cluster_axis: int | None, *others: Tensor | None, alone: bool = False) -> Groups:
    """`groups_of`, for an op that uses the fabric. Few of those can run on a device that is `alone` in its group."""
    groups = groups_of(tensor, cluster_axis, *others)
    if groups.size == 1 and not alone:
        where = "the tensor is on" if cluster_axis is None else f"cluster_axis {cluster_axis} has"
        card_warning(f"the card needs two or more devices in a group, and {where} only one. Skip the call")
    else:
        check_fabric(tensor.device())
    return groups


def group_around(receiver: Sequence[int], tensor: Tensor, *outs: Tensor | None) -> Groups:
    """The devices that hold what `to_one` gives: those of the output tensors, or with none the mesh of `tensor`."""
    device = device_of([tensor])
    check_covers([receiver], *outs)
    check_fabric(device)
    held = next((coords_of(out) for out in outs if out is not None), device.coords)
    return _groups(device.shape, held, None, None, device.fabric)


@functools.lru_cache(maxsize=256)
def _groups(mesh: MeshShape, held: Coords, spread: Spread | None, axis: int | None, fabric: Fabric | None) -> Groups:
    spread = Spread(mesh, held, (spread or Spread.replicated(mesh)).topology)
    if axis is None:
        return Groups(spread, None, [held], fabric)
    if not 0 <= axis < len(mesh):
        raise OpError(f"cluster_axis is {axis}, and a mesh of shape {list(mesh)} has 0 to {len(mesh) - 1}")
    steps = range(max(coord[axis] for coord in held) + 1)
    lines = [tuple(MeshCoordinate(*coord[:axis], step, *coord[axis + 1 :]) for step in steps) for coord in held]
    for coord in {coord for line in lines for coord in line}.difference(held):
        raise missing("buffer", coord, held)
    return Groups(spread, axis, list(dict.fromkeys(lines)), fabric)


def check_covers(coords: Sequence[Sequence[int]], *tensors: Tensor | None) -> None:
    """Each tensor that is given must be on all these devices."""
    for tensor in tensors:
        if tensor is None:
            continue
        checks.hint("each operand and buffer", tensor, Tensor)
        held = coords_of(tensor)
        for coord in () if held == coords else coords:
            if tuple(coord) not in held:
                raise missing("buffer", coord, held)


def total(arrays: list[Array]) -> Array:
    """The sum from the first device to the last: in float32 for floats, and wrapping for integers."""
    return np.asarray(functools.reduce(np.add, arrays))


def summing_plan(
    spec: TensorSpec, source: DataType, kernel_for: Callable[[Callable[..., Array]], MeshKernel], steps: Steps | Run
) -> Plan:
    """`kernel_for` is given the function that sums. On a card each device adds its part and passes the sum on."""

    def hop(so_far: Array, own: Array) -> Array:
        return card_elementwise.binary("add", so_far, source, own, source)

    def on_card(runs: Sequence[Run], shards: Shards) -> Any:
        return kernel_for(lambda arrays: pack(functools.reduce(hop, arrays), spec.dtype)).function(shards)

    return Plan(spec, kernel_for(total), steps, card_kernel=on_card if source.is_float else None)
