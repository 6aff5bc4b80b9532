"""A capture as TT-NN's report file."""

from __future__ import annotations

import time
from collections import defaultdict
from typing import Any

from opreg.device import MeshDevice
from opreg.observe.capture.nodes import Capture
from opreg.ops.devices import reports

REPORT_VERSION = 1


def report_of(capture: Capture, with_pages: bool) -> dict[str, Any]:
    """What `end_graph_capture_to_file` writes for a capture that has ended."""
    buffers = {placed: _plain(reports.buffer_info(*placed)) for _, placed in capture.placed}
    pages = defaultdict(list)
    for counter, placed in capture.placed if with_pages else ():
        if found := list(map(_plain, reports.page_infos(*placed))):
            pages[str(placed.address)].append({"alloc_counter": counter, "pages": found})
    return {
        "version": REPORT_VERSION,
        "metadata": {"capture_timestamp_ns": time.time_ns(), "total_duration_ns": capture.nodes[-1]["duration_ns"]},
        "devices": list(map(_device, capture.devices)),
        "graph": capture.nodes,
        "python_io": capture.calls,
        "per_operation_buffers": {
            str(counter): [buffers[each] for each in live] for counter, live in capture.live_after.items()
        },
        "buffer_pages_by_address": pages,
    }


def _device(device: MeshDevice) -> dict[str, Any]:
    chip = device.chip
    dram = {"num_dram_channels": chip.dram_banks, "dram_size_per_channel": chip.dram_allocatable + chip.dram_alignment}
    return {"device_id": device.id(), "arch": chip.arch.name, **dram, **_plain(reports.get_device_info(device))}


def _plain(record: Any) -> dict[str, Any]:
    return {name: getattr(value, "value", value) for name, value in record._asdict().items()}  # an enum's number
