"""One core of a tile program: its circular buffers, its view of the tensors, and the scheduler of its stages."""

from __future__ import annotations

import operator
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from opreg.device.tile_tensors import TILE, Sink, Source, TileGrid, TileIndex
from opreg.device.tile_traffic import Traffic, counted, stage_line
from opreg.errors import ContractError
from opreg.tensor import Array, CoreCoord, DataType, quantize

Stage: TypeAlias = Callable[["Core"], Coroutine[Any, Any, None]]


class _Wait(NamedTuple):
    """What a stage gives the scheduler when it cannot go on."""

    buffer: Buffer
    tiles: int
    for_room: bool
    line: str = ""  # of the stage's source

    def is_over(self) -> bool:
        return self.tiles <= (self.buffer.capacity - len(self.buffer) if self.for_room else len(self.buffer))

    def __str__(self) -> str:
        buffer = self.buffer
        state = f"holds {len(buffer)} of {buffer.capacity}"
        never = " and can never take so many" * (self.tiles > buffer.capacity)
        return f"{'room for ' * self.for_room}{counted(self.tiles)} in buffer {buffer.name!r}, which {state}{never}"


@types.coroutine
def _until(wait: _Wait) -> Generator[_Wait, None, None]:
    if not wait.is_over():
        yield wait._replace(line=stage_line())


class Buffer:
    """A bounded queue of tiles in one core's L1."""

    def __init__(self, name: str, capacity: int, dtype: DataType) -> None:
        self.name, self.capacity = name, capacity
        # Rounding to a block float here would let padding set the exponent of real values beside it.
        self._dtype = DataType.BFLOAT16 if dtype.is_block_float else dtype
        self._tiles: deque[Array] = deque()
        self._traffic = Traffic()

    def __len__(self) -> int:
        return len(self._tiles)

    async def push(self, *tiles: ArrayLike) -> None:
        """Wait until there is room for all of `tiles`, and add them, rounded to the buffer's dtype."""
        held = [quantize(_one_tile(tile, f"buffer {self.name!r}"), self._dtype) for tile in tiles]
        self._traffic.offered += len(held)
        await _until(_Wait(self, len(held), for_room=True))
        self._traffic.note_push(len(held))
        self._tiles.extend(held)

    async def front(self, count: int) -> list[Array]:
        """Wait for `count` tiles, and look at them. They keep their room until `release`."""
        if count < 0:
            raise ContractError(f"front takes a count of 0 or more, got {count} for buffer {self.name!r}")
        await _until(_Wait(self, count, for_room=False))
        self._traffic.note_wait(count)
        return list(self._tiles)[:count]

    def release(self, count: int) -> None:
        """Free the room of the `count` oldest tiles."""
        if not 0 <= count <= len(self):
            raise ContractError(f"buffer {self.name!r} holds {len(self)} tiles, so {count} cannot be released")
        self._traffic.note_release(count)
        for _ in range(count):
            self._tiles.popleft()

    async def pop(self) -> Array:
        """Wait for one tile, and take it."""
        (tile,) = await self.front(1)
        self.release(1)
        return tile


class Core:
    """What a stage is given. `core["name"]` is one of its circular buffers.

    Attributes:
        coord: Its place in the grid.
        work: The units of work that fall to it.
        inputs: How each input is cut into tiles; `outputs` likewise. An input that is `None` is `None` here too.
    """

    def __init__(
        self,
        coord: CoreCoord,
        work: range,
        buffers: Sequence[Buffer],
        sources: Sequence[Source | None],
        sinks: Sequence[Sink],
    ) -> None:
        self.coord, self.work = coord, work
        # `Any` stands for `None`, so that a program with no optional input need not check for one.
        self.inputs: tuple[TileGrid | Any, ...] = tuple(source and source.grid for source in sources)
        self.outputs: tuple[TileGrid, ...] = tuple(sink.grid for sink in sinks)
        self._buffers = {buffer.name: buffer for buffer in buffers}
        self._sources, self._sinks = sources, sinks
        self._stage = ""
        self._unfilled: dict[str, None] = {}  # the padded tiles that it read with no `fill`

    def __str__(self) -> str:
        return f"core ({self.coord.x}, {self.coord.y})"

    def __getitem__(self, name: str) -> Buffer:
        if name not in self._buffers:
            raise ContractError(f"there is no buffer {name!r}; the program has {list(self._buffers)}")
        return self._buffers[name]

    def read(self, tensor: int, tile: TileIndex, *, fill: float | None = None) -> Array:
        """A tile of input number `tensor`. Its padding lanes hold `fill`, or else poison."""
        source = self._sources[self._reach("input", tensor, len(self._sources))]
        if source is None:
            raise ContractError(f"input {tensor} is None in this call, so it has no tiles: test core.inputs[{tensor}]")
        index = source.grid.locate(tile, f"input {tensor}")
        if fill is None and source.grid.is_padded(index):
            self._unfilled[f"tile {index} of input {tensor}"] = None
        return source.tile(index, fill)

    def write(self, tensor: int, tile: TileIndex, values: ArrayLike) -> None:
        """Store a tile of output number `tensor`. Its padding lanes are dropped."""
        sink = self._sinks[self._reach("output", tensor, len(self._sinks))]
        index = sink.grid.locate(tile, f"output {tensor}")
        if index in sink.writers:
            raise ContractError(f"tile {index} of output {tensor} is written twice, first by {sink.writers[index]}")
        sink.store(index, _one_tile(values, f"output {tensor}"))
        sink.writers[index] = self

    def _switch_to(self, stage: str) -> None:
        self._stage = stage
        for buffer in self._buffers.values():
            buffer._traffic.stage = stage

    def _reach(self, role: str, tensor: int, count: int) -> int:
        if self._stage == "compute":
            raise ContractError(f"the compute stage cannot reach {role} {tensor}: pass tiles through a circular buffer")
        if not 0 <= operator.index(tensor) < count:
            raise ContractError(f"{role} {tensor} is out of range: the call has {count} {role}s")
        return tensor


@np.errstate(all="ignore")
def run(core: Core, stages: Mapping[str, Stage]) -> None:
    """Give each stage in turn the core until it must wait, so every run takes the same steps."""
    running = {name: stage(core) for name, stage in stages.items()}
    waits: dict[str, _Wait] = {}
    try:
        while running:
            ready = [name for name in running if name not in waits or waits[name].is_over()]
            if not ready:
                states = [f"{name} waits for {waits[name]}" for name in running]
                states += [f"{name} is done" for name in stages if name not in running]
                lines = "".join(f"\n  {name} waits at {waits[name].line}" for name in running)
                raise ContractError(f"deadlock on {core}: {'; '.join(states)}{lines}")
            core._switch_to(name := ready[0])
            if (wait := _resume(running[name], core)) is None:
                del running[name]
            else:
                waits[name] = wait
    finally:
        for coroutine in running.values():
            coroutine.close()


def mistakes_of(cores: Sequence[Core]) -> list[str]:
    """Each misuse of a buffer, on the first core that has it."""
    found: dict[tuple[str, str], str] = {}
    for core in cores:
        for name, buffer in core._buffers.items():
            for kind, text in buffer._traffic.mistakes():
                found.setdefault((name, kind), f"on {core}, buffer {name!r} {text}")
    return list(found.values())


def missing_releases(cores: Sequence[Core], with_two_units: Callable[[], Core]) -> list[str]:
    """With one unit of work for each core, a missing release leaves a buffer looking like one of constants.

    If the cores are left with different tiles, a trial tells: more are pushed for two units, and no more are awaited.
    """
    if len(cores) < 2 or len(cores[0].work) > 1:
        return []
    suspects = {
        name: buffer._traffic
        for name, buffer in cores[0]._buffers.items()
        if 0 < buffer._traffic.constants == len(buffer)
        and len({b"".join(tile.tobytes() for tile in core[name]._tiles) for core in cores}) > 1
    }
    trial = {name: buffer._traffic for name, buffer in with_two_units()._buffers.items()} if suspects else {}
    return [
        f"on {cores[0]}, buffer {name!r} {traffic.unreleased()}"
        for name, traffic in suspects.items()
        if traffic.constants == trial[name].constants < trial[name].offered
    ]


def _resume(stage: Coroutine[Any, Any, None], core: Core) -> _Wait | None:
    try:
        wait = stage.send(None)
        if not isinstance(wait, _Wait):
            raise ContractError("a stage can await only the methods of circular buffers")
    except StopIteration:
        return None
    except Exception as error:
        error.__dict__["where"] = f" in the {core._stage} stage of {core}"  # for the worker's report of it
        raise
    return wait


def _one_tile(values: ArrayLike, place: str) -> Array:
    array = np.asarray(values)
    if array.shape != (TILE, TILE):
        raise ContractError(f"{place} takes tiles of shape [{TILE}, {TILE}], got {list(array.shape)}")
    return array
