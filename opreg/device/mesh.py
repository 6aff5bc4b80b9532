"""A device. One card is a 1×1 mesh."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast, overload

from opreg.device.chips import NOC, Arch, Chip
from opreg.device.fabric import Fabric, FabricNodeId, MeshId
from opreg.device.memory import Memory
from opreg.device.programs import ProgramCache
from opreg.device.subdevices import SubDevice, SubDeviceId, SubDeviceManagerId, SubDeviceManagers
from opreg.errors import ArgumentTypeError, OpError
from opreg.tensor import CoreCoord, CoreGrid, MeshCoordinate, MeshCoordinateRange, MeshShape
from opreg.tensor.seam import ttnn
from opreg.trees import register_leaf

if TYPE_CHECKING:
    from opreg.launch.queue import Queue


class MeshDeviceView:
    """The arrangement of a mesh's devices. They are all local, which means on this host."""

    def __init__(self, shape: MeshShape) -> None:
        self._shape = shape

    def shape(self) -> MeshShape:
        return self._shape

    def num_devices(self) -> int:
        return self._shape.mesh_size()

    def is_local(self, coord: Sequence[int]) -> bool:
        if not self._shape.contains(coord):
            raise OpError(f"a mesh of shape {list(self._shape)} has no device at {tuple(coord)}")
        return True

    def get_local_mesh_coord_range(self) -> MeshCoordinateRange:
        return MeshCoordinateRange(self._shape)


@register_leaf
class MeshDevice:
    """Chips that share one queue and one allocator. `ttnn.open_device` and `ttnn.open_mesh_device` make one."""

    def __init__(self, chip: Chip, shape: MeshShape, ids: Sequence[int], memory: Memory, queue: Queue) -> None:
        self.chip = chip
        self._shape = shape
        self.coords = shape.coordinates()
        self.ids = tuple(ids)
        self.memory = memory
        self.queue = queue
        self.closed = ""  # why it can no longer be used
        self.submeshes: list[MeshDevice] = []
        self.sub_devices = SubDeviceManagers(chip)
        self.programs = ProgramCache()
        self.fabric: Fabric | None = None

    @property
    def shape(self) -> MeshShape:
        return self._shape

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

    def get_fabric_node_id(self, coord: Sequence[int]) -> FabricNodeId:
        return FabricNodeId(MeshId(0), self.get_device_id(coord))

    def get_system_mesh_id(self) -> int:
        return 0

    def get_view(self) -> MeshDeviceView:
        return MeshDeviceView(self.shape)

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
        self._shape, self.coords = shape, shape.coordinates()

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

    def quiesce_devices(self) -> None:
        """Wait for the work of this mesh and its submeshes."""
        self.queue.wait(self)

    def enable_program_cache(self) -> None:
        self.queue.settle(self)
        self.programs.is_enabled = True

    def clear_program_cache(self) -> None:
        self.queue.settle(self)
        with self.queue.allocators():
            self.programs.clear(self.memory)

    def disable_and_clear_program_cache(self) -> None:
        self.clear_program_cache()
        self.programs.is_enabled = False

    def set_program_cache_misses_allowed(self, allowed: bool, /) -> None:
        """With `False`, refuse any call that a card would have to compile a program for."""
        self.queue.settle(self)
        self.programs.misses_allowed = allowed

    def num_program_cache_entries(self) -> int:
        """How many programs a card would have cached: one for each program and set of specs."""
        self.queue.settle(self)
        return len(self.programs.tables)

    @property
    def core_grid(self) -> CoreGrid:
        return CoreGrid(x=self.chip.grid.x, y=self.chip.grid.y)

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return self.chip.grid

    def dram_grid_size(self) -> CoreCoord:
        return CoreCoord(self.chip.dram_banks, 1)

    def worker_core_from_logical_core(self, logical_core: CoreCoord) -> CoreCoord:
        """A compute core's address on the chip's network, which also counts the cores of other kinds."""
        columns, rows = self.chip.worker_columns, self.chip.worker_rows
        if logical_core.x >= len(columns) or logical_core.y >= len(rows):
            raise OpError(f"logical_core is {logical_core}, and the chip has {len(columns)}×{len(rows)} cores")
        return CoreCoord(columns[logical_core.x], rows[logical_core.y])

    def logical_core_from_worker_core(self, virtual_core: CoreCoord) -> CoreCoord:
        """`worker_core_from_logical_core`, undone."""
        columns, rows = self.chip.worker_columns, self.chip.worker_rows
        if virtual_core.x not in columns or virtual_core.y not in rows:
            raise OpError(f"virtual_core is {virtual_core}; compute cores are in columns {columns} of rows {rows}")
        return CoreCoord(columns.index(virtual_core.x), rows.index(virtual_core.y))

    @overload
    def get_optimal_dram_bank_to_logical_worker_assignment(self, noc: NOC) -> list[CoreCoord]: ...
    @overload
    def get_optimal_dram_bank_to_logical_worker_assignment(
        self, noc: NOC, coord: Sequence[int]
    ) -> dict[int, CoreCoord]: ...
    def get_optimal_dram_bank_to_logical_worker_assignment(
        self, noc: NOC, coord: Sequence[int] | None = None
    ) -> list[CoreCoord] | dict[int, CoreCoord]:
        """The compute core nearest to each DRAM bank: as a list, or by bank for the device at `coord`."""
        if not isinstance(noc, NOC):
            raise ArgumentTypeError(f"noc must be a ttnn.NOC, got {noc!r}")
        cores = [CoreCoord(x, y) for x, y in self.chip.dram_readers]
        if coord is None:
            return cores
        self.get_device_id(coord)
        return dict(enumerate(cores))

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
