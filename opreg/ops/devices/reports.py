"""Asking how a device's memory is used, and the profiler calls that models make."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import NamedTuple

from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError
from opreg.launch import device_of
from opreg.tensor import BufferType


class MemoryView(NamedTuple):
    """One memory of a device, at one moment."""

    num_banks: int
    total_bytes_per_bank: int
    total_bytes_allocated_per_bank: int
    total_bytes_free_per_bank: int
    largest_contiguous_bytes_free_per_bank: int
    block_table: list[dict[str, str]]  # each allocated or free range, by address


def get_memory_view(device: MeshDevice, buffer_type: BufferType) -> MemoryView:
    """How full one of the device's memories is, after every call and free that the program has made so far."""
    if not isinstance(buffer_type, BufferType):
        raise ArgumentTypeError(f"ttnn.get_memory_view: buffer_type must be a ttnn.BufferType, got {buffer_type!r}")
    device_of([], device).queue.settle(device)
    with device.queue.lock:
        region = device.memory.allocators[buffer_type]
        edges = list(region.edges)
        blocks = [(each.address, each.size, "yes") for each in device.memory.holders(buffer_type)]
    gaps = [(low, high - low, "no") for low, high in zip(edges[::2], edges[1::2], strict=False)]
    table = [
        {"blockID": str(number), "address": str(address), "size": str(size), "allocated": allocated}
        for number, (address, size, allocated) in enumerate(sorted(blocks + gaps))
    ]
    free = [size for _, size, _ in gaps]
    return MemoryView(
        region.banks, region.capacity, region.capacity - sum(free), sum(free), max(free, default=0), table
    )


def get_allocator_base_address(device: MeshDevice, buffer_type: BufferType) -> int:
    return device_of([], device).memory.allocators[buffer_type].start


def dump_device_memory_state(device: MeshDevice, prefix: str = "") -> None:
    """Write every range of every memory to `generated/reports/<prefix>detailed_memory_usage.csv`."""
    rows = [{"memory": kind.name, **row} for kind in BufferType for row in get_memory_view(device, kind).block_table]
    path = Path("generated", "reports", f"{prefix}detailed_memory_usage.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def ReadDeviceProfiler(device: MeshDevice) -> None:
    """Wait for queued work. A card also empties its cores' profiler buffers, which cannot fill up here."""
    device_of([], device).queue.wait(device)
