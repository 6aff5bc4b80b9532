"""The arguments of collectives that steer a card's links and workers. They are checked, and change no value here."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.api import device_of
from opreg.device import Arch, MeshDevice, SubDeviceId
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.machine import ClusterType, get_cluster_type
from opreg.ops.devices.settings import FabricConfig, get_fabric_config
from opreg.ops.rules import checks
from opreg.ops.rules.checks import check_count
from opreg.tensor import Enum, Tensor, coords_of

Semaphores = GlobalSemaphore | Sequence[GlobalSemaphore] | None


class Topology(Enum):
    """The path that data takes between chips."""

    Linear = 1
    Ring = 2
    Mesh = 3
    Torus = 4


_FABRIC_TOPOLOGIES = {
    FabricConfig.FABRIC_1D_RING: Topology.Ring,
    FabricConfig.FABRIC_2D: Topology.Mesh,
    FabricConfig.FABRIC_2D_TORUS_X: Topology.Torus,
    FabricConfig.FABRIC_2D_TORUS_Y: Topology.Torus,
    FabricConfig.FABRIC_2D_TORUS_XY: Topology.Torus,
}


def get_usable_topology(tensor: Tensor, topology: Topology | None = None, cluster_axis: int | None = None) -> Topology:
    """`topology` or else the fabric's, without its wrap-around unless the tensor's devices can close the loop."""
    check_hints(tensor, None, topology)
    wanted = topology or _FABRIC_TOPOLOGIES.get(get_fabric_config(), Topology.Linear)
    mesh, coords = tensor.device().shape, coords_of(tensor)
    axes = range(len(mesh)) if cluster_axis is None else [checks.axis(cluster_axis, len(mesh), "cluster_axis")]
    if all(mesh[axis] != 2 and (coords[0][axis], coords[-1][axis]) == (0, mesh[axis] - 1) for axis in axes):
        return wanted
    return {Topology.Ring: Topology.Linear, Topology.Torus: Topology.Mesh}.get(wanted, wanted)


def get_num_links(mesh_device: MeshDevice, cluster_axis: int | None = None) -> int:
    """How many Ethernet links between neighbours a collective can use, on the product that the machine reports."""
    mesh = device_of([], mesh_device).shape
    size = mesh.mesh_size() if cluster_axis is None else mesh[checks.axis(cluster_axis, len(mesh), "cluster_axis")]
    if size == 1:
        return 1
    return 4 if get_cluster_type() is ClusterType.GALAXY else 2 if mesh_device.arch() is Arch.BLACKHOLE else 1


def check_hints(
    tensor: Tensor,
    subdevice_id: SubDeviceId | None,
    topology: Topology | None,
    num_links: int | None = None,
    mesh_device: MeshDevice | None = None,
) -> None:
    """What nearly every collective is told of its route."""
    device = device_of([tensor], mesh_device)
    if subdevice_id is not None:
        device.sub_devices.check([subdevice_id])
    checks.hint("topology", topology, Topology)
    check_count("num_links", num_links)


def check_workers(
    num_workers_per_link: int | None, num_buffers_per_channel: int | None, chunks_per_sync: int | None = None
) -> None:
    """The counts that divide a collective's work."""
    if num_workers_per_link is num_buffers_per_channel is chunks_per_sync is None:
        return
    check_count("num_workers_per_link", num_workers_per_link)
    check_count("num_buffers_per_channel", num_buffers_per_channel)
    check_count("chunks_per_sync", chunks_per_sync)


def check_flags(**given: bool | None) -> None:
    for name, flag in given.items():
        checks.hint(name, flag, bool)


def check_semaphores(**given: Semaphores) -> None:
    for name, value in given.items():
        for each in value if isinstance(value, Sequence) else [] if value is None else [value]:
            if not isinstance(each, GlobalSemaphore):
                raise ArgumentTypeError(f"{name} must come from ttnn.create_global_semaphore, got {type_name(each)}")
            each.buffer.device().check_open()


def check_scratch(tensor: Tensor, **given: Tensor | None) -> None:
    """Tensors that a card keeps partial results in. They must be on the mesh, and are left as they are."""
    for name, scratch in given.items():
        checks.hint(name, scratch, Tensor)
        device_of([tensor, scratch])
