"""Sub-devices: groups of cores that a card can keep busy separately. One queue runs them all here."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import attrs

from opreg.device.chips import Chip
from opreg.errors import ArgumentTypeError, OpError
from opreg.tensor import CoreRangeSet


@attrs.frozen
class SubDeviceId:
    """A sub-device's place in the loaded manager."""

    id: int

    def __int__(self) -> int:
        return self.id


class SubDeviceManagerId(int):
    """What `create_sub_device_manager` returns."""


class SubDevice:
    """Sets of cores: the compute cores first, then any Ethernet cores."""

    def __init__(self, cores: Sequence[CoreRangeSet]) -> None:
        if not isinstance(cores, Sequence) or not all(isinstance(each, CoreRangeSet) for each in cores):
            raise ArgumentTypeError(f"SubDevice takes a list of CoreRangeSets, got {cores!r}")
        self.compute_cores = cores[0].cores() if cores else []


class SubDeviceManagers:
    """The ways to divide a mesh's cores that have been declared, and the one in use."""

    def __init__(self, chip: Chip) -> None:
        self.loaded: SubDeviceManagerId | None = None
        self._chip = chip
        self._counts: dict[SubDeviceManagerId, int] = {}
        self._numbers = itertools.count(1)

    def create(self, sub_devices: Sequence[SubDevice], local_l1_size: int) -> SubDeviceManagerId:
        if not all(isinstance(each, SubDevice) for each in sub_devices):
            raise ArgumentTypeError(f"sub_devices must be a list of SubDevices, got {sub_devices!r}")
        cores, grid = [core for each in sub_devices for core in each.compute_cores], self._chip.grid
        if len(set(cores)) != len(cores):
            raise OpError("the sub-devices of one manager must not share a core")
        for core in cores:
            if core.x >= grid.x or core.y >= grid.y:
                raise OpError(f"a sub-device has core ({core.x}, {core.y}), and the chip has {grid.x}×{grid.y}")
        if not 0 <= local_l1_size <= self._chip.l1_allocatable:
            raise OpError(f"local_l1_size must be from 0 to {self._chip.l1_allocatable}, got {local_l1_size}")
        manager = SubDeviceManagerId(next(self._numbers))
        self._counts[manager] = len(sub_devices)
        return manager

    def load(self, manager: SubDeviceManagerId) -> None:
        self._check_known(manager)
        self.loaded = manager

    def remove(self, manager: SubDeviceManagerId) -> None:
        self._check_known(manager)
        if manager == self.loaded:
            raise OpError(f"sub-device manager {manager} is loaded; clear_loaded_sub_device_manager must come first")
        del self._counts[manager]

    def check(self, ids: Iterable[SubDeviceId]) -> None:
        """Refuse an id that the loaded manager lacks. With none loaded, the whole chip is sub-device 0."""
        count = 1 if self.loaded is None else self._counts[self.loaded]
        for each in ids:
            if not isinstance(each, SubDeviceId):
                raise ArgumentTypeError(f"a sub-device id must be a ttnn.SubDeviceId, got {each!r}")
            if not 0 <= each.id < count:
                raise OpError(f"there is no sub-device {each.id}; the loaded manager has {count}")

    def _check_known(self, manager: SubDeviceManagerId) -> None:
        if manager not in self._counts:
            raise OpError(f"this device has no sub-device manager {manager!r}; it has {list(self._counts)}")
