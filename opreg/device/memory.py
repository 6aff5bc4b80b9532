"""A mesh's DRAM and L1: how much a tensor takes, and who holds what."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from typing import ClassVar

from opreg.device.allocator import Allocator
from opreg.device.chips import L1_ALIGNMENT, Chip
from opreg.device.traces import Traces
from opreg.errors import OpError, OutOfMemoryError
from opreg.tensor import BufferType, TensorSpec, ceil_div, nd_shards, round_up
from opreg.tensor.storage import Storage


class Temporary(Storage):
    """A buffer that a call frees before it returns."""

    __slots__ = ()


class Table(Storage):
    """A buffer that belongs to a compiled program."""

    __slots__ = ()


class _Nowhere(Allocator):
    """Gives every buffer address 0."""

    def take(self, size: int) -> int:
        return 0

    def give_back(self, address: int, size: int) -> None:
        pass


_NOWHERE = _Nowhere(0, 0, banks=1, page_alignment=1, from_top=False)


class Memory:
    """The allocators of one mesh. Every device in it has the same addresses. Its queue says who may change them."""

    # Each is told of every storage that is "allocated", "freed" or "refused", or has "inherited" a freed one's buffer.
    watchers: ClassVar[list[Callable[[str, Memory, Storage], None]]] = []
    pretenders: ClassVar[list[int]] = []  # the threads that are in a `NO_DISPATCH` graph capture

    def __init__(self, chip: Chip, l1_small_size: int = 0, trace_region_size: int = 0, worker_l1_size: int = 0) -> None:
        self.chip = chip
        unit = chip.dram_alignment
        l1_size = worker_l1_size or chip.l1_allocatable
        if not 0 <= l1_small_size <= l1_size <= chip.l1_size:
            raise OpError(
                f"l1_small_size {l1_small_size} and worker_l1_size {l1_size} must satisfy "
                f"0 <= l1_small_size <= worker_l1_size <= {chip.l1_size}"
            )
        if not 0 <= trace_region_size <= chip.dram_allocatable:
            raise OpError(f"trace_region_size must be from 0 to {chip.dram_allocatable}, got {trace_region_size}")
        dram_end = unit + chip.dram_allocatable
        trace_start = dram_end - round_up(trace_region_size, unit)
        small_start = chip.l1_size - round_up(l1_small_size, unit)
        dram = functools.partial(Allocator, banks=chip.dram_banks, page_alignment=unit)
        l1 = functools.partial(Allocator, banks=chip.grid.x * chip.grid.y, page_alignment=L1_ALIGNMENT)
        self.allocators = {
            BufferType.DRAM: dram(unit, trace_start, from_top=False),
            BufferType.TRACE: dram(trace_start, dram_end, from_top=True),
            BufferType.L1: l1(round_up(chip.l1_size - l1_size, unit), small_start, from_top=True),
            BufferType.L1_SMALL: l1(small_start, chip.l1_size, from_top=True),
        }
        self.l1 = self.allocators[BufferType.L1]
        self.traces = Traces(self)
        self.live: dict[Storage, Allocator] = {}  # all that holds memory
        self.lodgers: dict[Storage, Storage] = {}  # each result that lies in another's buffer, and that other
        self.footprint = functools.lru_cache(maxsize=4096)(self._footprint)

    def _footprint(self, spec: TensorSpec) -> tuple[Allocator, int]:
        """The memory that a tensor goes in, and the bytes that it takes in each bank."""
        allocator = self.allocators[spec.memory_config.buffer_type]
        size = self.pages_per_bank(spec) * round_up(spec.page_bytes, allocator.page_alignment)
        return allocator, round_up(size, self.chip.dram_alignment)

    def pages_per_bank(self, spec: TensorSpec) -> int:
        config, shards = spec.memory_config, spec.memory_config.nd_shard_spec
        if not (config.is_sharded() and shards and spec.num_pages):
            return ceil_div(spec.num_pages, self.allocators[config.buffer_type].banks)
        if config.shard_spec is None or len(shards.shard_shape) > 2:
            nd_shards.check_placeable(spec.padded_shape, shards)
        grid, used = self.chip.grid, nd_shards.cores_with_data(spec.padded_shape, shards)
        outside = [core for core in used if core.x >= grid.x or core.y >= grid.y]
        if outside and config.buffer_type is not BufferType.DRAM:
            raise OpError(f"the shard grid reaches core {tuple(outside[-1])}, and the chip has {grid.x}×{grid.y}")
        return nd_shards.pages_per_core(spec.padded_shape, spec.page_shape, shards)

    @property
    def is_pretending(self) -> bool:
        """Whether this thread's new buffers take no room, and its kernels do not run."""
        return threading.get_ident() in self.pretenders

    @property
    def room_for_buffers(self) -> int:
        """The bytes of L1 below the lowest tensor. A card does not keep circular buffers out of L1_SMALL."""
        floor = self.l1.floor()
        return (floor if floor < self.l1.end else self.chip.l1_size) - self.l1.start

    def allocate(self, storage: Storage, spec: TensorSpec, make_room: Callable[[], None]) -> bool:
        """Give `storage` a buffer for `spec`, and say whether it fitted, at once or after `make_room` was called."""
        allocator, size = self.footprint(spec)
        if self.pretenders and self.is_pretending:
            allocator = _NOWHERE
        if self.place(storage, allocator, size):
            return True
        make_room()
        return self.place(storage, allocator, size)

    def place(self, storage: Storage, allocator: Allocator, size: int) -> bool:
        """Give `storage` an address, and say whether there was room."""
        if size:
            address = allocator.take(size)
            if address is None:
                return False
            storage.address, storage.size = address, size
            self.live[storage] = allocator
            if self.traces.live and type(storage) is not Table:
                self.traces.note_allocation(storage, allocator)
            if self.watchers:
                self._tell("allocated", storage)
        return True

    def lodge(self, storage: Storage, beside: Storage) -> bool:
        """Put `storage` in the buffer of `beside`, if it fits there. The buffer lasts until both are freed."""
        owner = self.lodgers.get(beside, beside)
        (allocator, size), (home, _) = self.footprint(storage.spec), self.footprint(owner.spec)
        if fits := owner in self.live and allocator is home and size <= owner.size:
            storage.address, self.lodgers[storage] = owner.address, owner
        return fits

    def _bequeath(self, storage: Storage) -> None:
        """If `storage` has lodgers, its buffer passes to the first of them."""
        self.lodgers.pop(storage, None)
        if storage in self.live and (heirs := [each for each, owner in self.lodgers.items() if owner is storage]):
            self.lodgers.update(dict.fromkeys(heirs, heir := heirs[0]))
            del self.lodgers[heir]
            heir.size, self.live[heir] = storage.size, self.live.pop(storage)
            self._tell("inherited", heir)

    def free(self, storage: Storage) -> None:
        if self.lodgers:
            self._bequeath(storage)
        allocator = self.live.pop(storage, None)
        if allocator is not None:
            allocator.give_back(storage.address, storage.size)
            if self.traces.exposed:
                self.traces.exposed.pop(storage, None)
            if self.watchers:
                self._tell("freed", storage)

    def recover(self, unwanted: Iterable[Storage], wanted: Iterable[Storage] = ()) -> None:
        """Free `unwanted`, give `wanted` back what it had, and mend what an error or Ctrl-C left half changed."""
        for storage in (unwanted := list(unwanted)):
            self._bequeath(storage)
        freed = [storage for storage in unwanted if self.live.pop(storage, None)]
        restored = {storage: self.footprint(storage.spec)[0] for storage in wanted if storage not in self.live}
        self.live.update(restored)
        for kind, allocator in self.allocators.items():
            allocator.reset([(each.address, each.size) for each in self.holders(kind)])
        for event, storages in (("freed", freed), ("allocated", restored)):
            for storage in storages:
                self._tell(event, storage)

    def _tell(self, event: str, storage: Storage) -> None:
        for watcher in self.watchers:
            watcher(event, self, storage)

    def holders(self, buffer_type: BufferType) -> list[Storage]:
        return [storage for storage, allocator in self.live.items() if allocator is self.allocators[buffer_type]]

    def out_of_memory(self, refused: Storage) -> OutOfMemoryError:
        self._tell("refused", refused)
        return OutOfMemoryError(self.shortage(refused.spec))

    def describe(self, storage: Storage) -> str:
        kind = {Temporary: "a temporary, ", Table: "a table, "}.get(type(storage), "")
        return f"{kind}{storage.spec}  from {storage.call or 'no op'}"

    def shortage(self, spec: TensorSpec) -> str:
        allocator, size = self.footprint(spec)
        kind = spec.memory_config.buffer_type
        holders = sorted(self.holders(kind), key=lambda storage: -storage.size)
        lines = [
            f"Out of Memory: {spec} needs {size:,} bytes in each of the {allocator.banks} {kind.name} banks. "
            f"A bank has {allocator.free:,} of {allocator.capacity:,} bytes free, "
            f"and its largest free block is {allocator.largest_free:,} bytes."
        ]
        if holders:
            lines.append(f"The largest of the {len(holders)} tensors there, in bytes per bank:")
            lines += [f"  {each.size:>13,}  {self.describe(each)}" for each in holders[:5]]
        return "\n".join(lines)
