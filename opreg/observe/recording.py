"""Recording a run: its op calls, the worker's time, and every change in device memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, NamedTuple

import attrs

from opreg import verdicts
from opreg.calls import Call, thread
from opreg.decorators import Operation
from opreg.decorators.operation import Args, Kwargs, Proceed, observers
from opreg.device import admission
from opreg.device.allocator import Allocator
from opreg.device.memory import Memory, Table, Temporary
from opreg.device.steps import Buffer
from opreg.forking import new_lock
from opreg.launch import worker
from opreg.observe import marks
from opreg.tensor import BufferType, TensorSpec
from opreg.tensor.packing import packed_size
from opreg.tensor.storage import Storage

MAX_POINTS = 1200  # of a memory's history; past that, neighbours are merged
MAX_SPANS = 1_000_000
MAX_MESSAGES = 8  # for each line
_ROLES: dict[type, str] = {Temporary: "temporary", Table: "table"}


class Block(NamedTuple):
    """A tensor's place in memory, with nothing that would keep its values alive."""

    spec: TensorSpec
    address: int
    size: int  # in each bank
    call: Call | None
    role: str = ""  # "temporary" or "table", if it is no tensor of the program's


class Point(NamedTuple):
    step: float  # op calls so far
    used: int
    stranded: int  # free, but outside the largest free block
    temporary: int = 0  # the part of `used` that the call in progress will free
    circular: int = 0  # the circular buffers of the program that is running

    @property
    def total(self) -> int:
        return self.used + self.circular


class Tightest(NamedTuple):
    """The program with the least L1 to spare, of those that one line has run."""

    call: Call
    name: str
    buffers: tuple[Buffer, ...]
    extent: int
    spare: int


class Span(NamedTuple):
    call: Call
    thread: str
    start: float
    end: float


@attrs.define
class OpTotals:
    """All the calls of one op from one line."""

    call: Call
    calls: int = 0
    caller_seconds: float = 0.0
    worker_seconds: float = 0.0
    allocated: int = 0
    padding: int = 0
    largest: TensorSpec | None = None
    is_modelled: bool = True  # whether the circular buffers of all its programs are


def padding_bytes(spec: TensorSpec) -> int:
    """The stored bytes that hold no element of the tensor."""
    lanes = spec.num_pages * spec.page_shape[0] * spec.page_shape[1]
    return packed_size(spec) * (lanes - spec.volume) // lanes if lanes else 0


class History:
    """One memory of one device across the run. Sizes are bytes in each bank."""

    def __init__(self, device: str, kind: BufferType, allocator: Allocator) -> None:
        self.device, self.kind, self.allocator = device, kind, allocator
        self.points: list[Point] = []
        self.peak = Point(0, 0, 0)
        self.refused: Block | None = None  # the last request that did not fit
        self.at_refusal: list[Block] = []
        self.tightest: Tightest | None = None
        self.at_tightest: list[Block] = []
        self._temporary = 0
        self._live: dict[int, Block] = {}
        self._new_since_peak: set[int] = set()  # addresses
        self._freed_since_peak: list[Block] = []  # blocks that were alive at the peak
        self._changes, self._changes_per_point = 0, 1

    @property
    def at_peak(self) -> list[Block]:
        kept = [block for address, block in self._live.items() if address not in self._new_since_peak]
        return sorted(self._freed_since_peak + kept, key=lambda block: block.address)

    def allocated(self, block: Block, step: int) -> None:
        self._live[block.address] = block
        self._new_since_peak.add(block.address)
        self._temporary += block.size * (block.role == "temporary")
        if (point := self._sample(step)).used > self.peak.used:
            self.peak, self._new_since_peak, self._freed_since_peak = point, set(), []

    def freed(self, block: Block, step: int) -> None:
        if self._live.pop(block.address, None) and block.address not in self._new_since_peak:
            self._freed_since_peak.append(block)
        self._new_since_peak.discard(block.address)
        self._temporary -= block.size * (block.role == "temporary")
        self._sample(step)

    def ran(self, program: Tightest, step: int) -> None:
        self._sample(step, program.extent)
        if self.tightest is None or program.spare < self.tightest.spare:
            self.tightest, self.at_tightest = program, list(self._live.values())

    def refuse(self, block: Block) -> None:
        self.refused, self.at_refusal = block, list(self._live.values())

    def _sample(self, step: int, circular: int = 0) -> Point:
        free = self.allocator.free
        point = Point(
            step, self.allocator.capacity - free, free - self.allocator.largest_free, self._temporary, circular
        )
        if self._changes % self._changes_per_point:
            self.points[-1] = _higher(self.points[-1], point)
        else:
            if len(self.points) == MAX_POINTS:
                self.points = list(map(_higher, self.points[::2], self.points[1::2]))
                self._changes_per_point *= 2
            self.points.append(point)
        self._changes += 1
        return point


def _higher(one: Point, other: Point) -> Point:
    return one if one.total > other.total else other


class Recording:
    """What `record()` collects. Its size is bounded however long the run is."""

    def __init__(self, keep_spans: bool) -> None:
        self.start = perf_counter()
        self.steps = 0
        self.ops: dict[tuple[str, object, int], OpTotals] = {}
        self.memories: dict[Allocator, History] = {}
        self.tightest: dict[tuple[str, object, int], Tightest] = {}
        self.warnings: dict[tuple[str, int], dict[str, None]] = {}  # the first few messages of each file and line
        self.spans: list[Span] = []
        self.marks: list[marks.Mark] = []
        self.spans_lost = 0
        self._keep_spans = keep_spans
        self._lock = new_lock()

    def on_call(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed) -> Any:
        call, start = thread.call, perf_counter()
        is_outermost = call is not None and call.parent is None
        self.steps += is_outermost
        try:
            return proceed(args, kwargs)
        finally:
            if call is not None:
                seconds = self._span(call, start)
                if is_outermost:
                    totals = self._totals(call)
                    totals.calls += 1
                    totals.caller_seconds += seconds

    def on_task(self, call: Call, run: Callable[[], None]) -> None:
        start = perf_counter()
        run()
        self._totals(call).worker_seconds += self._span(call, start)

    def on_mark(self, mark: marks.Mark) -> None:
        if self._keep_spans and len(self.marks) < MAX_SPANS:
            self.marks.append(mark)

    def on_memory(self, event: str, memory: Memory, storage: Storage) -> None:
        spec = storage.spec
        allocator, size = memory.footprint(spec)
        block = Block(spec, storage.address, storage.size or size, storage.call, _ROLES.get(type(storage), ""))
        if memory.is_pretending or (event == "freed" and not storage.address):
            return
        with self._lock:
            history = self._history(storage.device, spec.memory_config.buffer_type, allocator)
            if event == "refused":
                history.refuse(block)
            elif event == "freed":
                history.freed(block, self.steps)
            elif event == "allocated":
                history.allocated(block, self.steps)
                self._add_to_totals(block)

    def on_program(self, ran: admission.Ran) -> None:
        (device, call, *_), (run, _, _, extent) = ran.request, ran.step
        if run.buffers is None:
            self._totals(call).is_modelled = False
        elif extent and not device.memory.is_pretending:
            program, key = Tightest(call, ran.name, run.buffers, extent, ran.spare), _key(call)
            with self._lock:
                self._history(device, BufferType.L1, device.memory.l1).ran(program, self.steps)
                self.tightest[key] = min(self.tightest.get(key, program), program, key=lambda each: each.spare)

    def on_warning(self, message: str, file: str, line: int) -> None:
        if len(messages := self.warnings.setdefault((file, line), {})) < MAX_MESSAGES:
            messages[message] = None

    def _history(self, device: object, kind: BufferType, allocator: Allocator) -> History:
        return self.memories.get(allocator) or self.memories.setdefault(
            allocator, History(str(device), kind, allocator)
        )

    def _add_to_totals(self, block: Block) -> None:
        if block.call is not None and not block.role:
            totals = self._totals(block.call)
            totals.allocated += packed_size(block.spec)
            totals.padding += padding_bytes(block.spec)
            totals.largest = max(totals.largest or block.spec, block.spec, key=packed_size)

    def _totals(self, call: Call) -> OpTotals:
        key = _key(call)
        return self.ops.get(key) or self.ops.setdefault(key, OpTotals(call.outermost))

    def _span(self, call: Call, start: float) -> float:
        end = perf_counter()
        if len(self.spans) >= MAX_SPANS:
            self.spans_lost += 1
        elif self._keep_spans:
            self.spans.append(Span(call, threading.current_thread().name, start, end))
        return end - start


def _key(call: Call) -> tuple[str, object, int]:
    """The same for the calls of one op from one place."""
    return call.outermost[:3]


@contextmanager
def record(*, keep_spans: bool = False) -> Iterator[Recording]:
    """Record every device until the block ends. `keep_spans` also keeps the time of each call, for a profile."""
    recording = Recording(keep_spans)
    watched: list[tuple[list[Any], Any]] = [
        (observers, recording.on_call),
        (worker.watchers, recording.on_task),
        (Memory.watchers, recording.on_memory),
        (admission.watchers, recording.on_program),
        (verdicts.watchers, recording.on_warning),
        (marks.watchers, recording.on_mark),
    ]
    for watchers, watcher in watched:
        watchers.append(watcher)
    try:
        yield recording
    finally:
        for watchers, watcher in watched:
            watchers.remove(watcher)
