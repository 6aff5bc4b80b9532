"""What a trace takes and overwrites on a card.

A replay writes to the addresses that its capture used, though the allocator has since given some of them to other
tensors. Programs count on that, and rewrite or drop such a tensor before they use it again. So it is reported only if
its values are used after a replay, or if a replay comes between its upload and its first use.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from opreg.calls import thread
from opreg.verdicts import card_warning

if TYPE_CHECKING:
    from opreg.device.allocator import Allocator
    from opreg.device.memory import Memory
    from opreg.tensor.storage import Storage

PROGRAM_BYTES = 2048  # of commands in a trace. This is a low estimate: most programs take several times as much.


class Footprint:
    """What one trace needs."""

    def __init__(self, queue_id: int) -> None:
        self.queue_id = queue_id
        self.programs = 0
        self.extent = 0  # of the largest circular buffers
        self.ranges: set[tuple[Allocator, int, int]] = set()  # the memory, start and end of all that it writes


class Traces:
    """The traces of one mesh, and the tensors that have been allocated since there was any."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.capturing: Footprint | None = None
        self.live: list[Footprint] = []
        # For each: "", or `None` from its upload to its first use, or once a replay has overwritten it, what to say.
        self.exposed: dict[Storage, str | None] = {}

    def note_allocation(self, storage: Storage, allocator: Allocator) -> None:
        storage.whole_on = None  # so that each launch that reads it takes the long way, and says so
        self.exposed[storage] = ""
        if self.capturing is not None:
            self.capturing.ranges.add((allocator, storage.address, storage.address + storage.size))

    def note_upload(self, storage: Storage) -> None:
        if self.capturing is None and storage in self.exposed:
            self.exposed[storage] = None

    def note_read(self, storage: Storage) -> None:
        if self.capturing is None and storage.root in self.exposed and not thread.is_observing:
            message, self.exposed[storage.root] = self.exposed[storage.root], ""
            if message:
                card_warning(message)

    def note_write(self, storage: Storage) -> None:
        if self.capturing is None and self.exposed.get(storage.root):
            self.exposed[storage.root] = ""

    def note_replay(self, footprint: Footprint, read: Iterable[Storage], own: Collection[Storage]) -> None:
        memory = self._memory
        for storage in read:
            self.note_read(storage)
        ranges = [*footprint.ranges, (memory.l1, memory.l1.start, memory.l1.start + footprint.extent)]
        for storage, state in list(self.exposed.items()):
            home, low, high = memory.live.get(storage), storage.address, storage.address + storage.size
            if storage in own and state is not None:
                self.exposed[storage] = ""
            elif not state and any(place is home and start < high and low < end for place, start, end in ranges):
                self.exposed[storage] = (
                    f"a trace's replay overwrites the tensor at {low:,}: {memory.describe(storage)}. It was allocated "
                    "after the capture, where the trace keeps an intermediate; allocate it before the capture"
                )
                if state is None:
                    self.note_read(storage)

    def check_size(self, region: int) -> None:
        """With no trace region, a card puts traces in free DRAM."""
        programs = sum(each.programs for each in self.live)
        if 0 < region < programs * PROGRAM_BYTES:
            card_warning(
                f"the device's traces hold {programs:,} programs, which by a low estimate take "
                f"{programs * PROGRAM_BYTES:,} bytes, and trace_region_size is {region:,}; raise it, or set it to 0"
            )

    def check_event(self, what: str, queue_id: int | None) -> None:
        """`queue_id` is `None` for every queue."""
        if self.capturing is not None and queue_id in (None, self.capturing.queue_id):
            card_warning(f"a card refuses {what} on a queue that is capturing a trace; call it before, or after")
