"""The arguments of collectives that steer a card's links and workers. They are checked, and change no value here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opreg.api import card_warning, device_of, register_operation
from opreg.device import Arch, MeshDevice
from opreg.errors import ArgumentTypeError, type_name
from opreg.ops.devices.events import GlobalSemaphore
from opreg.ops.devices.machine import ClusterType, get_cluster_type
from opreg.ops.devices.settings import FabricConfig, get_fabric_config
from opreg.ops.rules import checks
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import Check, P, R, spelled_out
from opreg.tensor import CoreRangeSet, Enum, MemoryConfig, Tensor, coords_of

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


def check_fabric(mesh: MeshDevice) -> None:
    """A card starts its fabric as it opens a mesh, and drops it as soon as it is disabled."""
    if mesh.fabric is None or get_fabric_config() is FabricConfig.DISABLED:
        card_warning(
            "this op sends data over the fabric, and the mesh has none. "
            "Call ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D) before opening it"
        )


def spans_a_ring(mesh: Sequence[int], coords: Sequence[Sequence[int]], cluster_axis: int | None) -> bool:
    """Whether devices reach from end to end of a mesh. Two devices are only ever a line."""
    axes = range(len(mesh)) if cluster_axis is None else [checks.axis(cluster_axis, len(mesh), "cluster_axis")]
    return all(mesh[axis] != 2 and (coords[0][axis], coords[-1][axis]) == (0, mesh[axis] - 1) for axis in axes)


def get_usable_topology(tensor: Tensor, topology: Topology | None = None, cluster_axis: int | None = None) -> Topology:
    """`topology` or else the fabric's, without its wrap-around unless the tensor's devices can close the loop."""
    check_hints(tensor, topology=topology)
    wanted = topology or _FABRIC_TOPOLOGIES.get(get_fabric_config(), Topology.Linear)
    if spans_a_ring(tensor.device().shape, coords_of(tensor), cluster_axis):
        return wanted
    return {Topology.Ring: Topology.Linear, Topology.Torus: Topology.Mesh}.get(wanted, wanted)


def get_num_links(mesh_device: MeshDevice, cluster_axis: int | None = None) -> int:
    """How many Ethernet links between neighbours a collective can use, on the product that the machine reports."""
    mesh = device_of([], mesh_device).shape
    size = mesh.mesh_size() if cluster_axis is None else mesh[checks.axis(cluster_axis, len(mesh), "cluster_axis")]
    if size == 1:
        return 1
    return 4 if get_cluster_type() is ClusterType.GALAXY else 2 if mesh_device.arch() is Arch.BLACKHOLE else 1


def _check_semaphores(name: str, value: Semaphores, _: Tensor) -> None:
    for each in value if isinstance(value, Sequence) else [value]:
        if not isinstance(each, GlobalSemaphore):
            raise ArgumentTypeError(f"{name} must come from ttnn.create_global_semaphore, got {type_name(each)}")
        each.buffer.device().check_open()


def _check_scratch(name: str, scratch: Tensor, tensor: Tensor) -> None:
    """A tensor that a card keeps partial results in. It must be on the mesh, and is left as it is."""
    checks.hint(name, scratch, Tensor)
    device_of([tensor, scratch])


def _each(names: str, check: Check) -> dict[str, Check]:
    return dict.fromkeys(names.split(), check)


def _is(kind: type) -> Check:
    return lambda name, value, _: checks.hint(name, value, kind)


# How each speed hint is checked, under every name that TT-NN has for it.
_HINTS: dict[str, Check] = {
    "mesh_device": lambda _, mesh, tensor: device_of([tensor], mesh),
    "topology": _is(Topology),
    "sub_core_grids": _is(CoreRangeSet),
    "compute_kernel_config": _is(DeviceComputeKernelConfig),
    **_each("use_noc1_only force_transpose read_local_slice_from_input using_persistent_buffers", _is(bool)),
    **_each("subdevice_id sub_device_id", lambda _, id, tensor: device_of([tensor]).sub_devices.check([id])),
    **_each(
        "num_links num_workers_per_link num_buffers_per_channel chunks_per_sync "
        "mm_cores_y mm_block_ht mm_block_wt mm_N_full_block_wt chunk_width_in_mm_blocks",
        lambda name, count, _: checks.check_count(name, count),
    ),
    **_each(
        "multi_device_global_semaphore global_semaphore cross_device_semaphore neighbor_semaphore final_semaphore "
        "barrier_semaphore barrier_semaphores rs_global_semaphores ag_global_semaphores",
        _check_semaphores,
    ),
    **_each(
        "persistent_intermediate_buffer intermediate_packet_buffer intermediate_tensor buffer_tensor stats",
        _check_scratch,
    ),
    **_each(
        "intermediate_memory_config intermediate_memory_config_rs rs_intermediate_mem_config ag_memory_config",
        _is(MemoryConfig),
    ),
}


def register_collective(name: str, writes: str | Sequence[str]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Register a pure op, `spelled_out`. Its parameters that `_HINTS` lists are checked before its body runs."""
    return lambda body: register_operation(name, pure=True, writes=writes)(spelled_out(body, checks=_HINTS))


def check_hints(tensor: Tensor, **given: object) -> None:
    """The checks of `register_collective`, for an op that has to sort out its arguments first."""
    device_of([tensor])
    for name, value in given.items():
        if value is not None:
            _HINTS[name](name, value, tensor)
