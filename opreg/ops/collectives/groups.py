"""What every collective is built on: a mesh's devices in groups, and launches that see a whole group."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opreg.api import device_of, launch_op, view
from opreg.device import MeshDevice, MeshKernel, SubDeviceId
from opreg.errors import OpError
from opreg.ops.devices.fabric import (
    Semaphores,
    Topology,
    check_hints,
    check_mesh,
    check_scratch,
    check_semaphores,
)
from opreg.ops.rules import checks, placement
from opreg.tensor import (
    Array,
    DataType,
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
Outs = Sequence[Tensor | None]


class Member(NamedTuple):
    """One device of a group."""

    line: tuple[MeshCoordinate, ...]
    place: int

    @property
    def coord(self) -> MeshCoordinate:
        return self.line[self.place]

    def peers(self, shards: Shards) -> list[Array]:
        """What each device of the group holds, this one included."""
        return [shards[coord] for coord in self.line]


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

    def place_of(self, coord: Sequence[int]) -> int:
        """Where a device comes in its group."""
        check_covers(self.tensor, [coord])
        member = MeshCoordinate(coord)
        return next(line.index(member) for line in self.lines if member in line)

    def share(self, size: int, axis: int) -> int:
        if size % self.size:
            raise OpError(f"dimension {axis} has size {size}, which {self.size} devices cannot share equally")
        return size // self.size

    def resized(self, dim: int, memory_config: MemoryConfig | None, *, gather: bool) -> tuple[int, TensorSpec]:
        """`dim` from the front, and the spec of a result with the group's tensors joined or divided along it."""
        spec = self.tensor.spec
        axis, shape = checks.axis(dim, len(spec.dims)), list(spec.dims)
        shape[axis] = shape[axis] * self.size if gather else self.share(shape[axis], axis)
        return axis, result_spec(spec, memory_config, shape)

    def launch(self, exchange: Exchange, spec: TensorSpec, placement: Placement, out: Tensor | None = None) -> Tensor:
        """Run `exchange` in each group. `placement` says how a group then holds the result."""
        spread = self._spread(placement)
        check_covers(out, spread.coords)
        if out is not None and (spec.layout, out.layout) == (Layout.ROW_MAJOR, Layout.TILE):
            out = None  # a card ignores the buffer when it moves rows, so programs pass their tiled one
        kernel = MeshKernel(functools.partial(_in_each, self.lines, exchange), spread)
        result = launch_op(kernel, [self.tensor], spec, out=out)
        # An output that was given may be on more devices. As in TT-NN, the result is only on those that took part.
        return result if coords_of(result) == spread.coords else view(result, spread=spread)

    def launch_each(
        self, compute: Callable[..., Sequence[Array]], inputs: Sequence[Tensor], specs: list[TensorSpec],
        placement: Placement, outs: Outs | None = None,
    ) -> list[Tensor]:  # fmt: skip
        """Have each device work out its own results, as `compute(member, *shards)` with the shards of every input."""
        members = [Member(line, place) for line in self.lines for place in range(len(line))]
        for tensor in (*inputs, *(outs or ())):
            check_covers(tensor, coords_of(self.tensor))

        def kernel(*shards: Shards) -> list[Shards]:
            results = {member.coord: compute(member, *shards) for member in members}
            return [Shards(zip(results, output, strict=True)) for output in zip(*results.values(), strict=True)]

        return launch_op(MeshKernel(kernel, self._spread(placement)), inputs, specs, out=outs)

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


def check_covers(tensor: Tensor | None, coords: Sequence[Sequence[int]]) -> None:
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


def total(arrays: list[Array]) -> Array:
    """The sum from the first device to the last: in float32 for floats, and wrapping for integers."""
    return np.asarray(functools.reduce(np.add, arrays))


def result_spec(
    like: TensorSpec, memory_config: MemoryConfig | None, shape: Sequence[int], dtype: DataType | None = None
) -> TensorSpec:
    """As on a card, a result keeps the input's shards unless told. If it does not fit in them, it keeps their cores."""
    if memory_config is None:
        with contextlib.suppress(OpError):
            return like.replace(shape=shape, dtype=dtype)
    return placement.output_spec(like, memory_config, shape=shape, dtype=dtype)


def launch_to(
    receiver: Sequence[int], compute: Callable[..., Sequence[Array]], inputs: Sequence[Tensor],
    specs: list[TensorSpec], outs: Outs,
) -> list[Tensor]:  # fmt: skip
    """Give one device `compute` of every input's shards. The rest keep what `outs` have, or hold zeros."""
    device, coord, given = device_of(inputs), MeshCoordinate(receiver), checks.present(*outs)
    device.get_device_id(coord)
    for out in outs:
        check_covers(out, [coord])
    coords = coords_of(given[0]) if given else device.coords
    count, is_new = len(inputs), [out is None for out in outs]

    def kernel(*shards: Shards) -> list[Shards]:
        before = iter(shards[count:])
        return [
            Shards({**(dict.fromkeys(coords, np.zeros_like(value)) if new else next(before)), coord: value})
            for value, new in zip(compute(*shards[:count]), is_new, strict=True)
        ]

    spread = Spread.along_line(device.shape, coords, PlacementShard(0))
    return launch_op(MeshKernel(kernel, spread), [*inputs, *given], specs, out=outs)


def decode_groups(
    tensor: Tensor, cluster_axis: int, mesh_device: MeshDevice, semaphore: Semaphores,
    subdevice_id: SubDeviceId | None, topology: Topology | None, num_links: int | None, **scratch: Tensor | None,
) -> Groups:  # fmt: skip
    """Check what all these ops take, and give the groups."""
    check_mesh(tensor, mesh_device)
    check_hints(tensor, subdevice_id, topology, num_links=num_links)
    check_semaphores(semaphore=semaphore)
    check_scratch(tensor, **scratch)
    if len(tensor.shape) != 4 or not tensor.spec.volume:
        raise OpError(f"input_tensor must have rank 4 and some elements, got shape {list(tensor.shape)}")
    return Groups.of(tensor, cluster_axis)
