"""Choosing cores from a grid."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, cast

from opreg.api import device_of
from opreg.device.chips import NOC
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.rules import checks
from opreg.tensor import BufferType, CoreCoord, CoreGrid, CoreRange, CoreRangeSet, Tensor, integers, nd_shards
from opreg.tensor.cores import as_core, rectangle


def largest_divisor(number: int, most: int) -> int:
    """The most cores, up to `most`, that can share `number` things equally."""
    return next(each for each in range(most, 0, -1) if number % each == 0)


def _rectangles(box: CoreRange, start: int, stop: int, row_wise: bool) -> Iterator[CoreRange]:
    """Cores `start` to `stop` of `box`: the end of one line, whole lines, and the beginning of another."""
    cores, line = box.cores(row_wise), box.grid_size().x if row_wise else box.grid_size().y
    head = min(start + -start % line, stop)
    for first, end in itertools.pairwise((start, head, max(stop - stop % line, head), stop)):
        if first < end:
            yield CoreRange(cores[first], cores[end - 1])


def _take(grid: CoreRangeSet, start: int, count: int, row_wise: bool) -> CoreRangeSet:
    """`count` cores of `grid`, after its first `start`."""
    if not 0 <= count <= grid.num_cores() - start:
        raise OpError(f"{count} cores were asked for, and the grid has {grid.num_cores() - start} to give")
    taken: list[CoreRange] = []
    for box in grid.ranges():
        size = len(box.cores())
        taken += _rectangles(box, min(max(start, 0), size), min(max(start + count, 0), size), row_wise)
        start -= size
    return CoreRangeSet(taken)


def num_cores_to_corerangeset(target_num_cores: int, grid_size: CoreCoord, row_wise: bool = False) -> CoreRangeSet:
    """The first cores of a grid, column by column or row by row."""
    return _take(as_core_set(grid_size, "grid_size"), 0, target_num_cores, row_wise)


def num_cores_to_corerangeset_in_subcoregrids(
    start_core: CoreCoord, target_num_cores: int, sub_core_grids: CoreRangeSet, row_wise: bool = False
) -> CoreRangeSet:
    """Cores of `sub_core_grids`, from `start_core` on, taking its ranges in turn."""
    cores, first = sub_core_grids.cores(row_wise), as_core(start_core)
    if first not in cores:
        raise OpError(f"start_core must be in sub_core_grids, and {tuple(first)} is not")
    return _take(sub_core_grids, cores.index(first), target_num_cores, row_wise)


def corerange_to_cores(
    core_range_set: CoreRangeSet, max_cores: int | None = None, row_wise: bool = False
) -> list[CoreCoord]:
    """The cores of each range in turn, up to `max_cores`."""
    return core_range_set.cores(row_wise)[:max_cores]


def grid_to_cores(*bounds: Any, row_wise: bool = False, **named: Any) -> list[CoreCoord]:
    """The cores of `(num_cores, grid_size_x, grid_size_y)` or of `(start, end)`, which `row_wise` may follow."""
    bounds += tuple(
        named.pop(name) for name in ("num_cores", "grid_size_x", "grid_size_y", "start", "end") if name in named
    )
    if bounds and isinstance(bounds[-1], bool):
        bounds, row_wise = bounds[:-1], bounds[-1]
    if named or len(bounds) not in (2, 3):
        raise ArgumentTypeError(
            f"grid_to_cores takes a count and a grid's two sizes, or two cores, got {bounds} {named}"
        )
    if len(bounds) == 2:
        return CoreRange(*bounds).cores(row_wise)
    count, *size = bounds
    return _take(as_core_set(size, "the grid size"), 0, count, row_wise).cores(row_wise)


def split_work_to_cores(
    grid_size: CoreCoord | CoreRangeSet | None = None,
    units_to_divide: int | None = None,
    row_wise: bool = False,
    *,
    core_grid: CoreRangeSet | None = None,
) -> tuple[int, CoreRangeSet, CoreRangeSet, CoreRangeSet, int, int]:
    """Deal units of work out as evenly as can be.

    Returns the number of cores used, those cores, the group of them that gets more, the group that gets one unit
    fewer, and the units that a core of each group gets.
    """
    given = [each for each in (grid_size, core_grid) if each is not None]
    if units_to_divide is None or len(given) != 1:
        raise OpError("split_work_to_cores takes units_to_divide, and either grid_size or core_grid")
    grid = as_core_set(given[0], "grid_size")
    count = min(units_to_divide, grid.num_cores())
    used = _take(grid, 0, count, row_wise)
    each, spare = divmod(units_to_divide, max(count, 1))
    if not spare:
        return count, used, used, CoreRangeSet([]), each, 0
    return count, used, _take(grid, 0, spare, row_wise), _take(grid, spare, count - spare, row_wise), each + 1, each


def get_optimal_worker_cores_for_sharded_tensor(tensor: Tensor, noc: NOC = NOC.NOC_0) -> list[CoreCoord]:
    """The cores that hold a tensor's shards, in shard order, or that are nearest to the DRAM banks that do."""
    device, spec = device_of([tensor]), tensor.spec
    cores = nd_shards.cores_with_data(spec.padded_shape, checks.nd_shard_spec("tensor", spec))
    if spec.memory_config.buffer_type is not BufferType.DRAM:
        return cores
    readers = device.get_optimal_dram_bank_to_logical_worker_assignment(noc)
    if any(bank.x >= len(readers) for bank in cores):
        raise OpError(f"tensor is sharded over {len(cores)} DRAM banks, and the chip has {len(readers)}")
    return [readers[bank.x] for bank in cores]


def as_core_set(grid: CoreGrid | CoreCoord | CoreRangeSet | Sequence[int], name: str) -> CoreRangeSet:
    """A set of cores as it is, or those of a grid of this size, or of one grid and a row of a second below it."""
    match cast(Any, grid):
        case [CoreGrid(x=width, y=height), CoreGrid(x=rest)]:
            return CoreRangeSet(
                [CoreRange((0, 0), (width - 1, height - 1)), CoreRange((0, height), (rest - 1, height))]
            )
        case [x, y]:
            grid = CoreCoord(*integers((x, y), name))
    if isinstance(grid, CoreGrid | CoreCoord):
        return rectangle(grid.x, grid.y)
    if not isinstance(grid, CoreRangeSet):
        raise ArgumentTypeError(f"{name} must be a grid size or a ttnn.CoreRangeSet, got {grid!r}")
    return grid
