"""The card: chips, memory, kernel execution and meshes."""

from opreg.device.chips import CHIPS, Arch, Chip
from opreg.device.executor import Kernel, MeshKernel, Program
from opreg.device.mesh import MeshDevice
from opreg.device.patches import Patch
from opreg.device.steps import Card, CardTensor, Run
from opreg.device.subdevices import SubDevice, SubDeviceId, SubDeviceManagerId

__all__ = [
    "CHIPS",
    "Arch",
    "Card",
    "CardTensor",
    "Chip",
    "Kernel",
    "MeshDevice",
    "MeshKernel",
    "Patch",
    "Program",
    "Run",
    "SubDevice",
    "SubDeviceId",
    "SubDeviceManagerId",
]
