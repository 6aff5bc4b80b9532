"""Following a call's steps through the allocators, and saying where a card would refuse it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from opreg.calls import Call, thread
from opreg.config import CONFIG
from opreg.device.memory import Memory, Table, Temporary
from opreg.device.programs import MAX_PROGRAMS, Move
from opreg.device.steps import ON_HOST, Allocate, Execute, Free, Run, Schedule, Steps, in_turn, schedule_of
from opreg.errors import CardLimitError, ContractError, OutOfMemoryError
from opreg.tensor import BufferType, TensorSpec
from opreg.tensor.storage import Storage
from opreg.verdicts import card_warning

if TYPE_CHECKING:
    from opreg.device.mesh import MeshDevice

MAX_EDGES = 64  # of L1's free ranges. With more, a state is too unlikely to recur for a schedule to be worth keeping.
MAX_NAMED = 6  # buffers, in a message


class Request(NamedTuple):
    """A call, as a card sees it."""

    device: MeshDevice
    call: Call
    key: Hashable  # the same for calls with the same steps and specs
    steps: Steps
    inputs: Sequence[Storage | None]
    outputs: Sequence[Storage]
    fresh: Sequence[Storage]  # the outputs that need memory
    must_fit: bool  # whether circular buffers that do not fit are an error, as a tile program's are
    work: set[str]  # gains the kind of work of each program
    follower: Callable[[Schedule], None] | None = None  # is told the schedule, so such a call never takes the short way


class Ran(NamedTuple):
    """A program, at the moment that it runs."""

    request: Request
    step: Execute
    storages: dict[int, Storage]  # what is at each place of the schedule
    spare: int  # bytes of L1 above its buffers; a card refuses it if this is negative

    @property
    def name(self) -> str:
        return self.step.run.name or self.request.call.name


watchers: list[Callable[[Ran], None]] = []


def admit(request: Request, collect_garbage: Callable[[], None]) -> bool:
    """Allocate a call's outputs, and all that it needs on the way. Say whether a card would run it as it stands.

    If this raises, the memory is as it was.
    """
    walk, memory, outer = _Walk(request, collect_garbage), request.device.memory, (thread.call, thread.warnings)
    thread.call, thread.warnings = request.call, []
    try:
        key, schedule = _schedule(request)
        walk.follow(schedule)
        messages, thread.warnings = thread.warnings, outer[1]
        for message in messages:
            card_warning(message)
    except BaseException:
        walk.undo()
        raise
    finally:
        thread.call, thread.warnings = outer
    programs = request.device.programs
    if messages:
        programs.warned.add(request.call.outermost)
    elif key is not None:
        programs.remember(key, schedule)
        if programs.is_enabled and not (memory.is_pretending or memory.traces.capturing or request.follower):
            programs.moves[key] = walk.moves(schedule)
    return not messages


def admit_again(device: MeshDevice, key: Hashable, fresh: Sequence[Storage]) -> bool:
    """The short way for a repeated call: make the same moves in the allocators, and say whether all fitted.

    If they did not, or this raises, the memory is as it was.
    """
    memory, known = device.memory, device.programs.moves
    moves = known.get(key)
    if moves is None and (key is None or (moves := known.get(_key_with_l1(key, memory))) is None):
        return False
    if watchers or memory.watchers:  # as there are in any graph capture
        return False
    addresses: dict[int, int] = {}
    try:
        for kind, place, allocator, size in moves:
            if kind is Storage:
                if not memory.place(fresh[place], allocator, size):
                    break
            elif kind is Execute:
                if size > allocator.floor():
                    break
            elif kind is Free:
                allocator.give_back(addresses[place], size)
            elif (address := allocator.take(size)) is not None:
                addresses[place] = address
            else:
                break
        else:
            return True
    except BaseException:
        memory.recover(fresh)
        raise
    memory.recover(fresh)
    return False


def _key_with_l1(key: Hashable, memory: Memory) -> Hashable:
    """The key of a call whose steps depend on how much L1 is free."""
    edges = memory.l1.edges
    return (key, *edges) if len(edges) <= MAX_EDGES and not memory.is_pretending else None


def _schedule(request: Request) -> tuple[Hashable, Schedule]:
    """A call's schedule, and the key to keep it by, if it would serve again."""
    memory, known = request.device.memory, request.device.programs.schedules
    with_l1, roots = _key_with_l1(request.key, memory), [each.root for each in request.inputs if each is not None]
    with_addresses = with_l1 and (with_l1, *[(each.address, each.size) for each in roots])
    keys = {"specs": request.key, "free L1": with_l1, "addresses": with_addresses, "all memory": None}
    schedule = known.get(request.key) or known.get(with_l1) or known.get(with_addresses)
    try:
        schedule = schedule or schedule_of(request.steps, memory, request.inputs, len(request.outputs))
    except (CardLimitError, ContractError):
        raise
    except Exception as error:  # the call's values do not depend on its steps, so it can go on
        unknown = in_turn([Run("map")], [each.spec for each in request.outputs])
        schedule = schedule_of(unknown, memory, request.inputs, len(request.outputs))  # raises if an output is at fault
        if all(each.spec.volume for each in request.inputs if each is not None):  # few programs take an empty tensor
            warnings.warn(f"{request.call}: its steps failed, so are not modelled: {error!r}", RuntimeWarning, 1)
        return None, schedule
    if request.follower:
        request.follower(schedule)
    return keys[schedule.depends_on], schedule


class _Walk:
    """One call's way through its schedule.

    What does not fit is reported and left out. An output that does not fit beside the temporaries is tried again once
    they are gone, so a call raises out-of-memory only if its outputs alone would.
    """

    def __init__(self, request: Request, collect_garbage: Callable[[], None]) -> None:
        self.request, self.memory, self.collect_garbage = request, request.device.memory, collect_garbage
        self.storages = dict(enumerate(each.root for each in request.inputs if each is not None))
        self.problems: list[str] = []
        self.made: list[Storage] = []
        self.lodged: list[Storage] = []
        self.freed_inputs: list[Storage] = []
        self.compiled: dict[Hashable, list[Storage]] = {}

    def moves(self, schedule: Schedule) -> list[Move] | None:
        """What it did to the allocators, if another call can do the same without a look at its inputs."""
        memory, fresh, moves = self.memory, list(self.request.fresh), list[Move]()
        for step in schedule.steps:
            if isinstance(step, Execute):
                moves += [(Execute, 0, memory.l1, memory.l1.start + step.extent)] * bool(step.extent)
            elif type(storage := self.storages[step.place]) is Temporary:
                allocator, size = memory.footprint(storage.spec)
                moves += [(type(step), step.place, allocator, size)] * bool(size)
            elif storage in fresh and isinstance(step, Allocate):
                moves.append((Storage, fresh.index(storage), *memory.footprint(step.spec)))
            elif step.place < sum(each is not None for each in self.request.inputs):
                return None
        kinds = [move[0] for move in moves]
        return moves if kinds.count(Storage) == len(fresh) and kinds.count(Allocate) == kinds.count(Free) else None

    def follow(self, schedule: Schedule) -> None:
        request, memory, storages = self.request, self.memory, self.storages
        inputs, outputs = len(storages), dict(zip(schedule.results, request.outputs, strict=True))
        for step in schedule.steps:
            if isinstance(step, Allocate) and step.place < inputs:
                placed = storages[step.place]
                if placed not in memory.live and not self._allocate(placed, step.spec):
                    self.problems.append(f"an operand from the host does not fit. {memory.shortage(step.spec)}")
            elif isinstance(step, Allocate):
                storage = outputs.get(step.place)
                if storage is None or _kind(storage.spec) is not _kind(step.spec):
                    storage = Temporary(step.spec, request.device, call=request.call)
                    if not self._allocate(storage, step.spec):
                        self.problems.append(f"a temporary does not fit. {memory.shortage(step.spec)}")
                elif storage in request.fresh and not self._allocate(storage, step.spec):
                    self.problems.append(f"an output does not fit beside the temporaries. {memory.shortage(step.spec)}")
                storages[step.place] = storage
            elif isinstance(step, Free):
                if step.place < inputs and storages[step.place] in memory.live:
                    self.freed_inputs.append(storages[step.place])
                memory.free(storages[step.place])
            else:
                self._execute(step)
        for storage in self.made:
            if type(storage) is Temporary:
                memory.free(storage)
        for place, storage in outputs.items():  # one that the card makes in an input's memory takes no more
            if place in range(inputs) and storage in request.fresh and memory.lodge(storage, storages[place]):
                self.lodged.append(storage)
        for storage in request.fresh if ON_HOST not in outputs else ():
            is_placed = storage in memory.live or storage in self.lodged
            if not is_placed and not self._allocate(storage, storage.spec, must_fit=True):
                raise memory.out_of_memory(storage)
        for message in self.problems:  # only now, since outputs that cannot fit are the greater problem
            card_warning(message)
        request.device.programs.tables.update(self.compiled)

    def undo(self) -> None:
        for key in self.compiled:
            self.request.device.programs.tables.pop(key, None)
        self.memory.recover(self.made + self.lodged, self.freed_inputs)

    def _allocate(self, storage: Storage, spec: TensorSpec, must_fit: bool = False) -> bool:
        self.made.append(storage)
        return self.memory.allocate(storage, spec, lambda: self._make_room(must_fit))

    def _make_room(self, must_fit: bool) -> None:
        """Free what only reference cycles hold. That is slow, so not just to repeat a line's warning."""
        if must_fit or CONFIG.strict_card or self.request.call.outermost not in self.request.device.programs.warned:
            self.collect_garbage()

    def _execute(self, step: Execute) -> None:
        request, memory, run = self.request, self.memory, step.run
        request.work.add(run.work)
        programs, name = request.device.programs, run.name or request.call.name
        key = name, run.config, run.tables, *(each.spec for each in (*step.inputs, *step.outputs))
        tables: list[Storage] = []
        if (capture := memory.traces.capturing) is not None:
            capture.programs, capture.extent = capture.programs + 1, max(capture.extent, step.extent)
        if key not in programs.tables and key not in self.compiled:
            programs.check_miss(name, capture is not None)
            tables = [Table(spec, request.device, call=request.call) for spec in run.tables]
            if left_out := [table.spec for table in tables if not self._allocate(table, table.spec)]:
                self.problems.append(f"a table of {name} does not fit. {memory.shortage(left_out[0])}\n{_TABLES}")
            elif programs.is_enabled and not memory.is_pretending and len(programs.tables) < MAX_PROGRAMS:
                self.compiled[key], tables = tables, []
        if len(run.buffers or ()) > (limit := memory.chip.circular_buffers) and (count := run.buffer_count()) > limit:
            self.problems.append(f"{name} has {count} circular buffers on a core; the card takes at most {limit}")
        if memory.room_for_buffers < step.extent and not memory.is_pretending:
            if step.extent <= memory.chip.l1_size - memory.l1.start:
                self._make_room(request.must_fit)
            if memory.room_for_buffers < step.extent:
                if request.must_fit:
                    raise OutOfMemoryError(overflow(name, run, memory))
                self.problems.append(overflow(name, run, memory))
        for watcher in tuple(watchers):
            watcher(Ran(request, step, self.storages, memory.room_for_buffers - step.extent))
        for table in tables:
            memory.free(table)


_TABLES = (
    "Tables live as long as the program cache: open the device with a larger l1_small_size, "
    "or call device.clear_program_cache()"
)


def _kind(spec: TensorSpec) -> BufferType:
    return spec.memory_config.buffer_type


def overflow(name: str, run: Run, memory: Memory) -> str:
    """Why a program's circular buffers do not fit. They are stacked up from the bottom of L1, and tensors downwards."""
    chip, bottom, room = memory.chip, memory.l1.start, memory.room_for_buffers
    placed, extent = list(zip(run.offsets(chip.dram_alignment), run.buffers or (), strict=True)), run.extent(chip)
    if bottom + extent > chip.l1_size:
        limit, fault = chip.l1_size, f"overflows L1, which ends at {chip.l1_size:,}"
    else:
        lowest = min(memory.holders(BufferType.L1), key=lambda storage: storage.address)
        limit, fault = lowest.address, f"collides with the L1 tensor at {lowest.address:,}: {memory.describe(lowest)}"
    end, first = next((end, each) for start, each in placed if (end := bottom + start + each.size) > limit)
    x, y = cores.ranges()[0].start if (cores := first.cores or run.cores) else (0, 0)
    largest = sorted(run.buffers or (), key=lambda buffer: -buffer.size)
    sizes = ", ".join(f"{buffer.name!r} {buffer.size:,}" for buffer in largest[:MAX_NAMED])
    more = f" and {len(largest) - MAX_NAMED} smaller" * (len(largest) > MAX_NAMED)
    try:
        advice = run.advice(room) if callable(run.advice) else run.advice
    except Exception as error:
        advice = f"The op's advice failed: {error!r}"
    return (
        f"on core ({x}, {y}), circular buffer {first.name!r} of {name} ends at address {end:,} and {fault}.\n"
        f"The circular buffers take {extent:,} bytes ({sizes}{more}), and there is room for {room:,}. {advice}"
    ).strip()
