"""What a device offers an op to work in. A rule takes this in place of the device."""

from __future__ import annotations

from typing import NamedTuple

from opreg.api import card_limit
from opreg.device import MeshDevice
from opreg.tensor import BufferType, CoreCoord
from opreg.trees import register_leaf


@register_leaf
class Room(NamedTuple):
    """The grid of cores, and the bytes of each core's memories, whether or not they are free."""

    grid: CoreCoord
    l1: int
    l1_small: int


def room_of(device: MeshDevice) -> Room:
    regions = device.memory.allocators
    return Room(device.chip.grid, regions[BufferType.L1].capacity, regions[BufferType.L1_SMALL].capacity)


def require_l1_small(room: Room, other_remedy: str = "") -> None:
    if not room.l1_small:
        card_limit(
            "the card keeps this op's tables in L1_SMALL, and the device has none: "
            f"open it with l1_small_size, such as 32768{other_remedy}"
        )
