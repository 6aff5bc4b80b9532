"""Asking how a device's memory is used, and the profiler calls that models make."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from opreg.api import device_of
from opreg.device import MeshDevice
from opreg.device.chips import L1_ALIGNMENT
from opreg.device.memory import Memory
from opreg.errors import ArgumentTypeError
from opreg.tensor import BufferType, CoreCoord, TensorMemoryLayout, TensorSpec, ceil_div, nd_shards, round_up
from opreg.tensor.storage import Storage

_FOLDER = Path("generated", "reports")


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
    path = _FOLDER / f"{prefix}detailed_memory_usage.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _log_usage(event: str, memory: Memory, storage: Storage) -> None:
    kind = storage.spec.memory_config.buffer_type
    region = memory.allocators[kind]
    row = {
        "event": event,
        "op": storage.call.name if storage.call else "",
        "memory": kind.name,
        "size": memory.footprint(storage.spec)[1],
        "allocated": region.capacity - region.free,
        "free": region.free,
        "largest_free": region.largest_free,
    }
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with (_FOLDER / "program_memory_usage_summary.csv").open("a", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([row.values()] if file.tell() else [row.keys(), row.values()])


def EnableMemoryReports() -> None:
    """Log each allocation and free, in bytes per bank, to `generated/reports/program_memory_usage_summary.csv`."""
    if _log_usage not in Memory.watchers:
        Memory.watchers.append(_log_usage)


def DisableMemoryReports() -> None:
    if _log_usage in Memory.watchers:
        Memory.watchers.remove(_log_usage)


class DeviceInfo(NamedTuple):
    """A chip's cores, and its L1 in bytes. Every core computes, and is one bank."""

    num_y_cores: int
    num_x_cores: int
    num_y_compute_cores: int
    num_x_compute_cores: int
    num_compute_cores: int
    worker_l1_size: int
    l1_num_banks: int
    l1_bank_size: int
    address_at_first_l1_cb_buffer: int
    total_l1_memory: int
    total_l1_for_interleaved_buffers: int
    total_l1_for_sharded_buffers: int
    cb_limit: int
    address_at_first_l1_bank: int = 0
    num_banks_per_storage_core: int = 1
    num_storage_cores: int = 0
    total_l1_for_tensors: int = 0  # TT-NN never fills it in


def get_device_info(device: MeshDevice) -> DeviceInfo:
    chip, l1 = device_of([], device).chip, device.memory.allocators[BufferType.L1]
    return DeviceInfo(
        num_y_cores=chip.grid.y,
        num_x_cores=chip.grid.x,
        num_y_compute_cores=chip.grid.y,
        num_x_compute_cores=chip.grid.x,
        num_compute_cores=l1.banks,
        worker_l1_size=chip.l1_size,
        l1_num_banks=l1.banks,
        l1_bank_size=l1.capacity,
        address_at_first_l1_cb_buffer=l1.start,
        total_l1_memory=l1.banks * chip.l1_size,
        total_l1_for_interleaved_buffers=l1.banks * l1.capacity,
        total_l1_for_sharded_buffers=l1.banks * l1.capacity,
        cb_limit=chip.l1_size - l1.start,
    )


class BufferInfo(NamedTuple):
    """One allocated tensor."""

    device_id: int
    address: int
    max_size_per_bank: int  # without the bytes that align its pages
    buffer_type: BufferType
    buffer_layout: TensorMemoryLayout


class BufferPageInfo(NamedTuple):
    """One page of a tensor in L1."""

    device_id: int
    address: int
    core_y: int
    core_x: int
    bank_id: int
    page_index: int
    page_address: int
    page_size: int
    buffer_type: BufferType


def _allocated(devices: MeshDevice | Sequence[MeshDevice] | None) -> Iterator[tuple[MeshDevice, int, TensorSpec]]:
    for device in devices if isinstance(devices, Sequence) else [device_of([], devices)]:
        device_of([], device).queue.settle(device)
        with device.queue.lock:
            held = [(device, storage.address, storage.spec) for storage in device.memory.live]
        yield from held


def get_buffers(
    devices: MeshDevice | Sequence[MeshDevice] | None = None, *, device: MeshDevice | None = None
) -> list[BufferInfo]:
    """Every tensor that holds memory on a device, or on any of several."""
    return [buffer_info(*each) for each in _allocated(device or devices)]


def buffer_info(device: MeshDevice, address: int, spec: TensorSpec) -> BufferInfo:
    config, size = spec.memory_config, device.memory.pages_per_bank(spec) * spec.page_bytes
    return BufferInfo(device.id(), address, size, config.buffer_type, config.memory_layout)


def _page_places(spec: TensorSpec, grid: CoreCoord) -> Iterator[tuple[CoreCoord, int]]:
    if spec.memory_config.is_sharded() and (shards := spec.memory_config.nd_shard_spec):
        return nd_shards.page_places(spec.padded_shape, spec.page_shape, shards)
    rounds = itertools.product(range(ceil_div(spec.num_pages, grid.x * grid.y)), range(grid.y), range(grid.x))
    return ((CoreCoord(x, y), place) for place, y, x in itertools.islice(rounds, spec.num_pages))


def get_buffer_pages(
    devices: MeshDevice | Sequence[MeshDevice] | None = None, *, device: MeshDevice | None = None
) -> list[BufferPageInfo]:
    """Every page that is in L1. Banks are numbered along the rows of the grid, where a card shuffles them."""
    return [page for each in _allocated(device or devices) for page in page_infos(*each)]


def page_infos(device: MeshDevice, address: int, spec: TensorSpec) -> Iterator[BufferPageInfo]:
    kind, size, grid = spec.memory_config.buffer_type, spec.page_bytes, device.chip.grid
    if kind in (BufferType.L1, BufferType.L1_SMALL):
        for index, ((x, y), place) in enumerate(_page_places(spec, grid)):
            start = address + place * round_up(size, L1_ALIGNMENT)
            yield BufferPageInfo(device.id(), address, y, x, y * grid.x + x, index, start, size, kind)


def ReadDeviceProfiler(device: MeshDevice) -> None:
    """Wait for queued work. A card also empties its cores' profiler buffers, which cannot fill up here."""
    device_of([], device).queue.wait(device)
