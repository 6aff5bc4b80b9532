"""A device. One card is a 1×1 mesh."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opreg.device.chips import Arch, Chip
from opreg.device.memory import Memory
from opreg.errors import OpError
from opreg.tensor import CoreCoord, CoreGrid, MeshShape

if TYPE_CHECKING:
    from opreg.launch.queue import Queue


class MeshDevice:
    """Chips that share one queue and one allocator. `ttnn.open_device` and `ttnn.open_mesh_device` make one."""

    def __init__(self, chip: Chip, shape: MeshShape, ids: Sequence[int], memory: Memory, queue: Queue) -> None:
        self.chip = chip
        self.shape = shape
        self.coords = shape.coordinates()
        self.ids = tuple(ids)
        self.memory = memory
        self.queue = queue
        self.closed = ""  # why it can no longer be used

    def check_open(self) -> None:
        if self.closed:
            raise OpError(f"{self} {self.closed}")

    def id(self) -> int:
        return self.ids[0]

    def arch(self) -> Arch:
        return self.chip.arch

    def get_num_devices(self) -> int:
        return len(self.ids)

    def get_device_ids(self) -> list[int]:
        return list(self.ids)

    @property
    def core_grid(self) -> CoreGrid:
        return CoreGrid(x=self.chip.grid.x, y=self.chip.grid.y)

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return self.chip.grid

    def dram_grid_size(self) -> CoreCoord:
        return CoreCoord(self.chip.dram_banks, 1)

    def __repr__(self) -> str:
        if len(self.ids) == 1:
            return f"device {self.ids[0]}"
        return f"the {'×'.join(map(str, self.shape))} mesh of devices {list(self.ids)}"
