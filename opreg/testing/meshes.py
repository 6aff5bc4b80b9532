"""A call on a mesh, against the same call on each device alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import attrs

from opreg.device import MeshDevice
from opreg.device.memory import Memory
from opreg.errors import ContractError, OpError
from opreg.launch import host_tensor, lifetime, map_tensors
from opreg.launch.buffers import stored, stored_padding
from opreg.launch.failures import failure_behind
from opreg.tensor import BufferType, MeshCoordinate, MeshShape, Shards, Spread, Tensor
from opreg.tensor.storage import shard
from opreg.tensor.topology import PlacementShard
from opreg.testing.effects import Effects
from opreg.testing.replays import Run
from opreg.testing.trials import Outcome, raised
from opreg.trees import map_leaves

SHAPE = MeshShape(1, 2)
_REMEDY = "a kernel runs once for each device, so it must keep no state, and the body must not single out a device"


def mesh_fault(runs: list[Run]) -> str | None:
    """`runs` are on one device. The first is repeated on every device of a mesh, and then each gets a device."""
    trial = runs[0][0]
    if [len(device.coords) for device in trial.devices] != [1]:
        return None
    with _mesh_like(trial.devices[0]) as mesh:
        args, kwargs = map_leaves(MeshDevice, lambda _: mesh, (trial.args, trial.kwargs))
        replicated = attrs.evolve(trial, args=args, kwargs=kwargs, devices=[mesh])
        ways = {"replicated tensors": (replicated, [runs[0], runs[0]])}
        if runs[1:]:
            shards = list(map(_side_by_side, trial.tensors, trial.values, runs[1][0].values))
            ways["different shards"] = attrs.evolve(replicated, values=shards), runs
        for way, (on_mesh, alone) in ways.items():
            effects = Effects(on_mesh)
            try:
                got = on_mesh.run(effects.call)
            except Exception as error:
                if _is_refusal(error):
                    continue
                return f"with {way}, {raised(error)}; {_REMEDY}"
            if effects.is_collective:
                return None
            # A kernel that draws from a generator goes on from there for the next device.
            for coord, (_, expected) in zip(mesh.coords[: 1 if effects.draws else 2], alone, strict=False):
                try:
                    found = trial.mismatch(_part(got, coord), expected)
                except OpError as error:  # the device has no such tensor
                    found = str(error)
                if found:
                    return f"with {way}, device {tuple(coord)}: {found}; {_REMEDY}"
    return None


@contextmanager
def _mesh_like(device: MeshDevice) -> Iterator[MeshDevice]:
    chip, regions = device.chip, device.memory.allocators
    l1_size = chip.l1_size - regions[BufferType.L1].start
    memory = Memory(chip, regions[BufferType.L1_SMALL].capacity, regions[BufferType.TRACE].capacity, l1_size)
    mesh = lifetime.start(chip, SHAPE, [device.id(), device.id() ^ 1], memory)
    try:
        yield mesh
    finally:
        with suppress(OpError):
            lifetime.stop(mesh)


def _side_by_side(tensor: Tensor, *hosts: Tensor) -> Tensor:
    if tensor.device() is None:
        return hosts[0]
    coords = SHAPE.coordinates()
    shards = Shards(zip(coords, map(stored, hosts), strict=True))
    return host_tensor(tensor.spec, shards, Spread.along_line(SHAPE, coords, PlacementShard(0)), stored_padding(tensor))


def _part(outcome: Outcome, coord: MeshCoordinate) -> Outcome:
    result, inputs = map_tensors(
        lambda x: host_tensor(x.spec, shard(stored(x), coord)), (outcome.result, outcome.inputs)
    )
    return Outcome(result, inputs, outcome.owners)


def _is_refusal(error: Exception) -> bool:
    """Whether the call said that it cannot run there, as when its body holds a tensor of the caller's device."""
    return isinstance(error, OpError) and not isinstance(error, ContractError) and failure_behind(error) is None
