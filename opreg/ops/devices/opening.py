"""Opening, waiting for and closing a device."""

from __future__ import annotations

from opreg.config import CONFIG
from opreg.device import CHIPS, MeshDevice
from opreg.device.memory import Memory
from opreg.launch import lifetime
from opreg.tensor import MeshShape


def open_device(device_id: int = 0, l1_small_size: int = 0, trace_region_size: int = 0) -> MeshDevice:
    """Open one card of the chip that `CONFIG.arch` names, and start its worker."""
    chip = CHIPS[CONFIG.arch]
    return lifetime.start(chip, MeshShape(1, 1), [device_id], Memory(chip, l1_small_size, trace_region_size))


def synchronize_device(device: MeshDevice) -> None:
    """Wait for queued work, and raise any error of it that no read has raised."""
    lifetime.synchronize(device)


def close_device(device: MeshDevice) -> None:
    """Finish queued work, free the device's memory, and raise any error that no read has raised."""
    lifetime.stop(device)
