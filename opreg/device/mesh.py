"""A device. One card is a 1×1 mesh."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from opreg.device.chips import Arch, Chip
from opreg.device.memory import Memory
from opreg.device.subdevices import SubDevice, SubDeviceId, SubDeviceManagerId, SubDeviceManagers
from opreg.errors import OpError
from opreg.tensor import CoreCoord, CoreGrid, MeshCoordinate, MeshShape
from opreg.tensor.seam import ttnn
from opreg.tensor.storage import Storage

if TYPE_CHECKING:
    from opreg.launch.queue import Queue


MAX_PROGRAMS = 1 << 16


class ProgramCache:
    """The programs that a card would compile: one for each op and set of specs. Nothing is compiled here."""

    def __init__(self) -> None:
        self.keys: set[tuple[object, ...]] = set()

    def note(self, name: str, sources: Sequence[Storage], targets: Sequence[Storage]) -> None:
        if len(self.keys) < MAX_PROGRAMS:
            self.keys.add((name, *[each.spec for each in sources], *[each.spec for each in targets]))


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
        self.submeshes: list[MeshDevice] = []
        self.sub_devices = SubDeviceManagers(chip)
        self.programs: ProgramCache | None = None  # kept only once the program shows an interest, since it costs time
        self._caching = True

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

    def get_device_id(self, coord: Sequence[int]) -> int:
        if not self.shape.contains(coord):
            raise OpError(f"{self} has no device at {tuple(coord)}")
        return self.ids[self.coords.index(MeshCoordinate(coord))]

    def create_submesh(self, submesh_shape: Sequence[int], offset: Sequence[int] | None = None) -> MeshDevice:
        """A box of these devices as a mesh with its own memory. It shares this mesh's queue, and closes with it."""
        return cast(MeshDevice, ttnn._open_submesh(self, MeshShape(submesh_shape), offset))

    def create_submeshes(self, submesh_shape: Sequence[int]) -> list[MeshDevice]:
        """This mesh cut into equal submeshes, in row-major order."""
        part = MeshShape(submesh_shape)
        if len(part) != len(self.shape) or 0 in part or any(map(operator.mod, self.shape, part)):
            raise OpError(f"submesh_shape {list(part)} must divide the mesh's shape, {list(self.shape)}")
        return [self.create_submesh(part, coord) for coord in self.coords if not any(map(operator.mod, coord, part))]

    def get_submeshes(self) -> list[MeshDevice]:
        return [submesh for submesh in self.submeshes if not submesh.closed]

    def reshape(self, new_shape: Sequence[int]) -> None:
        """Arrange the same devices in another shape. A tensor keeps the coordinates that it was made with."""
        shape = MeshShape(new_shape)
        if shape.mesh_size() != len(self.ids):
            raise OpError(f"{self} cannot take shape {list(shape)}, which has {shape.mesh_size()} devices")
        self.queue.wait(self)
        self.shape, self.coords = shape, shape.coordinates()

    def create_sub_device_manager(self, sub_devices: Sequence[SubDevice], local_l1_size: int) -> SubDeviceManagerId:
        return self.sub_devices.create(sub_devices, local_l1_size)

    def load_sub_device_manager(self, sub_device_manager_id: SubDeviceManagerId) -> None:
        self.sub_devices.load(sub_device_manager_id)

    def clear_loaded_sub_device_manager(self) -> None:
        self.sub_devices.loaded = None

    def remove_sub_device_manager(self, sub_device_manager_id: SubDeviceManagerId) -> None:
        self.sub_devices.remove(sub_device_manager_id)

    def set_sub_device_stall_group(self, sub_device_ids: Sequence[SubDeviceId]) -> None:
        """A speed hint: every wait here covers every sub-device."""
        self.sub_devices.check(sub_device_ids)

    def reset_sub_device_stall_group(self) -> None:
        self.set_sub_device_stall_group([])

    def enable_program_cache(self) -> None:
        self._caching = True
        self.programs = self.programs or ProgramCache()

    def clear_program_cache(self) -> None:
        self.programs = ProgramCache() if self._caching else None

    def disable_and_clear_program_cache(self) -> None:
        self._caching, self.programs = False, None

    def num_program_cache_entries(self) -> int:
        """How many programs a card would have compiled since the cache was first enabled, cleared or counted."""
        self.queue.settle(self)
        if self._caching:
            self.enable_program_cache()
        return len(self.programs.keys) if self.programs else 0

    @property
    def core_grid(self) -> CoreGrid:
        return CoreGrid(x=self.chip.grid.x, y=self.chip.grid.y)

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return self.chip.grid

    def dram_grid_size(self) -> CoreCoord:
        return CoreCoord(self.chip.dram_banks, 1)

    # What the card's vector unit uses for epsilon, infinity and NaN. Tests written for a card pass them to goldens.

    def sfpu_eps(self) -> float:
        return 1.1920899822825959e-07

    def sfpu_inf(self) -> float:
        return 1.7013999693950742e38

    def sfpu_nan(self) -> float:
        return 7.0039998997052e19

    def __repr__(self) -> str:
        if len(self.ids) == 1:
            return f"device {self.ids[0]}"
        return f"the {'×'.join(map(str, self.shape))} mesh of devices {list(self.ids)}"
