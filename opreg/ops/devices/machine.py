"""What the machine reports: the chip of `CONFIG.arch`, as many times as `CONFIG.mesh_shape` says."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence

from opreg.config import CONFIG
from opreg.device import CHIPS, Arch, MeshDevice
from opreg.device.chips import L1_ALIGNMENT, NOC
from opreg.device.fabric import MeshId
from opreg.device.mesh import MeshDeviceView
from opreg.tensor import CoreCoord, CoreGrid, Enum, MeshCoordinate, MeshShape


class ClusterType(Enum):
    """A product that Tenstorrent sells."""

    INVALID = 0
    N150 = 1
    N300 = 2
    T3K = 3
    GALAXY = 4
    TG = 5
    P100 = 6
    P150 = 7
    P150_X2 = 8
    P150_X4 = 9
    SIMULATOR_WORMHOLE_B0 = 10
    SIMULATOR_BLACKHOLE = 11
    N300_2x2 = 12
    P150_X8 = 13
    P300 = 14
    SIMULATOR_QUASAR = 15
    BLACKHOLE_GALAXY = 16
    P300_X2 = 17
    CUSTOM = 18


# Made of n300 cards, each with two chips of which one is on the bus.
PAIRED = (ClusterType.N300, ClusterType.N300_2x2, ClusterType.T3K)

_PRODUCTS = {
    "wormhole": {1: "N150", 2: "N300", 4: "N300_2x2", 8: "T3K", 32: "GALAXY"},
    "blackhole": {1: "P150", 2: "P150_X2", 4: "P150_X4", 8: "P150_X8", 32: "BLACKHOLE_GALAXY"},
}


def get_cluster_type() -> ClusterType:
    return ClusterType[_PRODUCTS[CONFIG.arch].get(get_num_devices(), "CUSTOM")]


def get_num_devices() -> int:
    return math.prod(CONFIG.mesh_shape)


def get_device_ids() -> list[int]:
    return list(range(get_num_devices()))


def get_num_pcie_devices() -> int:
    return get_num_devices() // 2 if get_cluster_type() in PAIRED else get_num_devices()


def get_pcie_device_ids() -> list[int]:
    return list(range(get_num_pcie_devices()))


def GetPCIeDeviceID(device_id: int) -> int:
    return device_id % get_num_pcie_devices()


GetNumAvailableDevices = get_num_devices
GetNumPCIeDevices = get_num_pcie_devices


class SystemMeshDescriptor(MeshDeviceView):
    """The arrangement of all the machine's devices, which needs none to be open."""

    def __init__(self) -> None:
        super().__init__(MeshShape(CONFIG.mesh_shape))

    def local_shape(self) -> MeshShape:
        return self.shape()

    def all_local(self) -> bool:
        return True

    def get_device_id(self, coord: Sequence[int]) -> int:
        self.is_local(coord)
        return self.shape().coordinates().index(MeshCoordinate(coord))


def get_all_fabric_mesh_ids() -> list[MeshId]:
    return [MeshId(0)]


def get_physical_mesh_shapes() -> dict[int, list[int]]:
    """The shape of each of the machine's meshes, by id."""
    return {0: list(CONFIG.mesh_shape)}


def serialize_cluster_descriptor() -> str:
    """Write the machine's chips, and those on the bus, to a new YAML file in the temporary folder. Returns its path."""
    lines = ["arch:", *(f"  {chip}: {get_arch_name()}" for chip in get_device_ids())]
    lines += ["chips_with_mmio:", *(f"  - {chip}: {chip}" for chip in get_pcie_device_ids())]
    with tempfile.NamedTemporaryFile("w", prefix="cluster_descriptor_", suffix=".yaml", delete=False) as file:
        print(*lines, sep="\n", file=file)
    return file.name


def get_optimal_dram_bank_to_logical_worker_assignment(device: MeshDevice, noc: NOC) -> list[CoreCoord]:
    """The compute core nearest to each DRAM bank."""
    return device.get_optimal_dram_bank_to_logical_worker_assignment(noc)


def get_arch_name() -> str:
    return CHIPS[CONFIG.arch].arch.name.lower()


def is_wormhole_b0(device: MeshDevice | None = None) -> bool:
    return (device.chip if device else CHIPS[CONFIG.arch]).arch is Arch.WORMHOLE_B0


def is_blackhole(device: MeshDevice | None = None) -> bool:
    return (device.chip if device else CHIPS[CONFIG.arch]).arch is Arch.BLACKHOLE


def get_device_core_grid(device: MeshDevice) -> CoreGrid:
    """An older spelling of `device.core_grid`."""
    return device.core_grid


def get_dram_alignment() -> int:
    return CHIPS[CONFIG.arch].dram_alignment


def get_l1_alignment() -> int:
    return L1_ALIGNMENT


def get_max_worker_l1_unreserved_size() -> int:
    """The largest `worker_l1_size`: all of L1 that is not firmware's, with no room left for kernel binaries."""
    return CHIPS[CONFIG.arch].l1_allocatable + _KERNEL_BUFFER


_KERNEL_BUFFER = 69 * 1024
