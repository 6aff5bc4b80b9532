"""Kernels written the way that the card runs them, and the checks that a card does not make."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from opreg.device.admission import overflow
from opreg.device.executor import Kernel, Program
from opreg.device.steps import Run
from opreg.device.tile_cores import Buffer, Core, Stage, missing_releases, mistakes_of, run
from opreg.device.tile_tensors import POISONS, TILE, Sink, Source
from opreg.errors import ContractError, OpError, OutOfMemoryError
from opreg.tensor import Array, CoreCoord, CoreGrid, CoreRange, CoreRangeSet, DataType, Layout, TensorSpec
from opreg.tensor.shape import DEFAULT_TILE
from opreg.verdicts import card_warning

if TYPE_CHECKING:
    from opreg.device.chips import Chip
    from opreg.device.memory import Memory
    from opreg.device.mesh import MeshDevice

_MISUSE = "the tile program misuses a circular buffer, so it may give wrong values, or hang on a card:"


@attrs.frozen
class CircularBuffer:
    """Room for `tiles` tiles of `dtype` in the L1 of each core."""

    tiles: int
    dtype: DataType

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.tiles, int) or self.tiles < 1 or not isinstance(self.dtype, DataType):
            raise ContractError(f"a circular buffer takes a count of 1 or more and a ttnn dtype, got {self}")

    @property
    def size(self) -> int:
        """In bytes."""
        return self.tiles * DEFAULT_TILE.get_tile_size(self.dtype)


@attrs.frozen(eq=False)
class TileProgram(Program):
    """A kernel for `launch_op`: three `async def` stages that each core runs, each a function of the `Core`.

    Args:
        reader: Reads tiles of the inputs into circular buffers.
        compute: Turns tiles in buffers into tiles in buffers. It cannot reach the tensors, and may be `None`.
        writer: Writes each tile of the outputs, once.
        work: How many units of work there are. Each core gets a run of them, as `core.work`.
        buffers: The circular buffers of each core, by name.
        grid: The cores to use; by default, all.
    """

    reader: Stage
    compute: Stage | None
    writer: Stage
    work: int = attrs.field(kw_only=True)
    buffers: Mapping[str, CircularBuffer] = attrs.field(kw_only=True)
    grid: CoreGrid | CoreRange | CoreRangeSet | None = attrs.field(kw_only=True, default=None)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "buffers", dict(self.buffers))  # a call takes its arguments as they were
        for name, stage in self._stages.items():
            if not inspect.iscoroutinefunction(stage):
                raise ContractError(f"the {name} stage must be an `async def` function of the core, got {stage!r}")
        for name, buffer in self.buffers.items():
            if not isinstance(buffer, CircularBuffer):
                raise ContractError(f"buffer {name!r} must be a CircularBuffer, got {buffer!r}")
        if not isinstance(self.work, int) or self.work < 0:
            raise ContractError(f"work must be a count of 0 or more, got {self.work!r}")

    @property
    def _stages(self) -> dict[str, Stage]:
        middle = {} if self.compute is None else {"compute": self.compute}
        return {"reader": self.reader, **middle, "writer": self.writer}

    def bind(self, device: MeshDevice, inputs: Sequence[TensorSpec | None], outputs: Sequence[TensorSpec]) -> Kernel:
        for role, specs in (("input", inputs), ("output", outputs)):
            for place, spec in enumerate(specs):
                if spec is not None and (spec.layout is not Layout.TILE or spec.tile != DEFAULT_TILE):
                    raise OpError(f"a tile program needs {TILE}×{TILE} TILE layout, and {role} {place} is {spec}")
        return functools.partial(self._kernel, split_work(self.work, self._cores(device.chip)), inputs, outputs)

    def run(self, chip: Chip) -> Run:
        cores = CoreRangeSet([]).merge(CoreRangeSet(CoreRange(core, core) for core in self._cores(chip)))
        return Run("map", buffers={name: each.size for name, each in self.buffers.items()}, cores=cores)

    def admit(self, memory: Memory) -> None:
        """Raise what a launch would, if the buffers do not fit beside what is now allocated."""
        if (run := self.run(memory.chip)).extent(memory.chip) > memory.room_for_buffers:
            raise OutOfMemoryError(overflow("the program", run, memory))

    def _cores(self, chip: Chip) -> list[CoreCoord]:
        grid = CoreGrid(x=chip.grid.x, y=chip.grid.y) if self.grid is None else self.grid
        if isinstance(grid, CoreGrid):
            grid = CoreRange(CoreCoord(0, 0), CoreCoord(grid.x - 1, grid.y - 1))
        if not isinstance(grid, CoreRange | CoreRangeSet) or not (cores := grid.cores()):
            raise ContractError(f"grid must be a CoreGrid, CoreRange or CoreRangeSet with a core in it, got {grid!r}")
        for x, y in cores:
            if x >= chip.grid.x or y >= chip.grid.y:
                raise OpError(f"the program's grid has core ({x}, {y}), and the chip has {chip.grid.x}×{chip.grid.y}")
        return cores

    def _buffers(self) -> list[Buffer]:
        return [Buffer(name, each.tiles, each.dtype) for name, each in self.buffers.items()]

    def _kernel(
        self,
        shares: dict[CoreCoord, range],
        inputs: Sequence[TensorSpec | None],
        outputs: Sequence[TensorSpec],
        *arrays: Array,
    ) -> list[Array]:
        def idle(shares: dict[CoreCoord, range], poison: int) -> tuple[list[Core], list[Sink]]:
            sources = [
                None if spec is None else Source(spec, array, poison)
                for spec, array in zip(inputs, arrays, strict=True)
            ]
            sinks = [Sink(spec) for spec in outputs]
            return [Core(coord, work, self._buffers(), sources, sinks) for coord, work in shares.items()], sinks

        def attempt(poison: int) -> tuple[list[Core], list[Sink]]:
            cores, sinks = idle(shares, poison)
            for core in cores:
                run(core, self._stages)
            _check_written(sinks, cores)
            return cores, sinks

        def with_two_units() -> Core:
            (core,), _ = idle({next(iter(shares)): range(2)}, 0)
            with contextlib.suppress(Exception):  # the program may be right only for the grid that it was given
                run(core, self._stages)
            return core

        cores, sinks = attempt(0)
        if any(core._unfilled for core in cores):
            for poison in range(1, POISONS):
                _check_same(sinks, attempt(poison)[1])
        if mistakes := mistakes_of(cores) or missing_releases(cores, with_two_units):
            card_warning("\n  ".join([_MISUSE, *mistakes]))
        return [sink.array for sink in sinks]


def split_work(count: int, cores: Sequence[CoreCoord]) -> dict[CoreCoord, range]:
    """Deal `count` units to `cores` in runs. The first cores get one more if they must, and idle ones are left out."""
    each, extra = divmod(count, len(cores))
    starts = [place * each + min(place, extra) for place in range(len(cores) + 1)]
    return {core: range(*ends) for core, ends in zip(cores, itertools.pairwise(starts), strict=True) if range(*ends)}


def _check_written(sinks: Sequence[Sink], cores: Sequence[Core]) -> None:
    for number, sink in enumerate(sinks):
        if len(sink.writers) < sink.grid.count:
            missing = [place for place in sink.grid if place not in sink.writers]
            ran = "no core had work" if not cores else f"only {cores[0]} ran"
            ran = f"{len(cores)} cores ran, from {cores[0]} to {cores[-1]}" if len(cores) > 1 else ran
            raise ContractError(
                f"tile {missing[0]} of output {number} is never written: "
                f"{len(missing)} of its {sink.grid.count} tiles are missing, and {ran}"
            )


def _check_same(sinks: Sequence[Sink], others: Sequence[Sink]) -> None:
    """A result that changes with the poison depends on padding."""
    for number, (sink, other) in enumerate(zip(sinks, others, strict=True)):
        if np.array_equal(sink.array, other.array, equal_nan=True):
            continue
        for place, core in sink.writers.items():
            one, another = (sink.grid.window(each.array, place) for each in (sink, other))
            if not np.array_equal(one, another, equal_nan=True):
                unfilled = list(core._unfilled)
                raise ContractError(
                    f"padding leaks into tile {place} of output {number} on {core}, which read the padding of "
                    f"{', '.join(unfilled[:3]) or 'no tile itself'}{' and more' * (len(unfilled) > 3)}: "
                    "pass fill= to read, with a value that leaves the result alone"
                )
