"""A log of how full a device's memories were when each new program ran."""

from __future__ import annotations

import csv
from pathlib import Path

from opreg.device.memory import Memory
from opreg.device.programs import ProgramCache

_PATH = Path("generated", "reports", "program_memory_usage_summary.csv")


def EnableMemoryReports() -> None:
    """Start `generated/reports/program_memory_usage_summary.csv`, and add to it whenever a card would compile."""
    _write("w", [["op", "memory", "bytes_per_bank", "allocated", "free", "largest_free_block"]])
    ProgramCache.watchers.add(_report)


def DisableMemoryReports() -> None:
    ProgramCache.watchers.discard(_report)


def _report(op: str, memory: Memory) -> None:
    rows = [
        [op, kind.name, region.capacity, region.capacity - region.free, region.free, region.largest_free]
        for kind, region in memory.allocators.items()
    ]
    _write("a", rows)


def _write(mode: str, rows: list[list[object]]) -> None:
    _PATH.parent.mkdir(parents=True, exist_ok=True)
    with _PATH.open(mode, newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
