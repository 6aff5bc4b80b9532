"""What the machine reports: the chip of `CONFIG.arch`, as many times as `CONFIG.mesh_shape` says."""

from __future__ import annotations

import math

from opreg.config import CONFIG
from opreg.device import CHIPS, Arch, MeshDevice
from opreg.tensor import Enum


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
    """An n300 card has two chips, and only one of them is on the bus."""
    paired = get_cluster_type() in (ClusterType.N300, ClusterType.N300_2x2, ClusterType.T3K)
    return get_num_devices() // 2 if paired else get_num_devices()


def get_pcie_device_ids() -> list[int]:
    return list(range(get_num_pcie_devices()))


def GetPCIeDeviceID(device_id: int) -> int:
    return device_id % get_num_pcie_devices()


GetNumAvailableDevices = get_num_devices
GetNumPCIeDevices = get_num_pcie_devices


def using_distributed_env() -> bool:
    """Whether the mesh spans several host processes, which opreg's never does."""
    return False


def get_arch_name() -> str:
    return CHIPS[CONFIG.arch].arch.name.lower()


def is_wormhole_b0(device: MeshDevice | None = None) -> bool:
    return (device.chip if device else CHIPS[CONFIG.arch]).arch is Arch.WORMHOLE_B0


def is_blackhole(device: MeshDevice | None = None) -> bool:
    return (device.chip if device else CHIPS[CONFIG.arch]).arch is Arch.BLACKHOLE


def get_dram_alignment() -> int:
    return CHIPS[CONFIG.arch].dram_alignment


def get_l1_alignment() -> int:
    return CHIPS[CONFIG.arch].l1_alignment


def get_max_worker_l1_unreserved_size() -> int:
    """The largest `worker_l1_size`: all of L1 that is not firmware's, with no room left for kernel binaries."""
    return CHIPS[CONFIG.arch].l1_allocatable + _KERNEL_BUFFER


_KERNEL_BUFFER = 69 * 1024
