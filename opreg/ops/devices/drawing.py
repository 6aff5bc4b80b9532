"""Printing a mesh as a table, with what each device holds."""

from __future__ import annotations

from collections.abc import Callable

from opreg.api import device_of
from opreg.device import MeshDevice
from opreg.ops.devices.machine import SystemMeshDescriptor
from opreg.tensor import MeshCoordinate, MeshShape, PlacementShard, Tensor, coords_of, spread_of


def _print_table(title: str, shape: MeshShape, describe: Callable[[MeshCoordinate], str]) -> None:
    cells = [f"{tuple(coord)} {describe(coord)}" for coord in shape.coordinates()]
    width = max(map(len, cells))
    print(title)
    for start in range(0, len(cells), shape[-1]):
        print("|", " | ".join(cell.ljust(width) for cell in cells[start : start + shape[-1]]), "|")


def visualize_mesh_device(mesh_device: MeshDevice) -> None:
    """Print each device's coordinate and id."""
    shape = device_of([], mesh_device).shape
    _print_table(f"Mesh of shape {list(shape)}", shape, lambda coord: f"device {mesh_device.get_device_id(coord)}")


def visualize_system_mesh() -> None:
    """Print the coordinate and id of each of the machine's devices."""
    machine = SystemMeshDescriptor()
    shape = machine.shape()
    _print_table(f"Machine of shape {list(shape)}", shape, lambda coord: f"device {machine.get_device_id(coord)}")


def visualize_tensor(tensor: Tensor) -> None:
    """Print the slice of the whole tensor that each device holds, or will hold once it has left the host."""
    topology, spread, device = tensor.tensor_topology(), spread_of(tensor), tensor.device()
    places = dict(zip(topology.mesh_coords(), topology.distribution_shape().coordinates(), strict=False))

    def describe(coord: MeshCoordinate) -> str:
        if coord not in coords_of(tensor):
            return "nothing"
        slices = [":"] * len(tensor.shape)
        for placement, number in zip(topology.placements(), places[coord], strict=True):
            if isinstance(placement, PlacementShard) and placement.dim < len(slices):
                size = tensor.shape[placement.dim]
                slices[placement.dim] = f"{number * size}:{(number + 1) * size}"
        return f"[{', '.join(slices)}]"

    shape = spread.mesh_shape if spread else device.shape if device else MeshShape(1, 1)
    _print_table(f"Shards of {tensor.spec}", shape, describe)
